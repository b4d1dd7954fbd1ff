//! Unpacks a gzip file, of one member or several, into memory.

use std::io::{self, Read};

use flate2::bufread::MultiGzDecoder;

use super::meter::Meter;
use super::sniff::HEAD_BYTES;
use crate::VectorError;
use crate::error::{Result, invalid};

pub(super) const SIGNATURE: [u8; 3] = [0x1f, 0x8b, 8];
/// How much is unpacked between checks of the limits.
const STEP_BYTES: u64 = 1 << 20;

/// Enough of the content to tell its format.
pub(super) fn head(packed: impl io::BufRead) -> Result<Vec<u8>> {
    let mut head = Vec::new();
    MultiGzDecoder::new(packed).take(HEAD_BYTES as u64).read_to_end(&mut head).map_err(damaged)?;
    Ok(head)
}

/// As much of the content as the first bytes of a file give, up to `max_bytes`.
pub(super) fn start(packed: &[u8], max_bytes: u64) -> Vec<u8> {
    let mut start = Vec::new();
    // The input is cut short, so an error is expected. What came before it is kept.
    let _ = MultiGzDecoder::new(packed).take(max_bytes).read_to_end(&mut start);
    start
}

/// The whole content. The memory that was leased for `packed` is returned.
pub(super) fn unpack(packed: Vec<u8>, meter: &Meter) -> Result<Vec<u8>> {
    // The size in the trailer is only the last member's, and may lie. Measuring the content first
    // lets a file be refused before it takes any memory.
    let (mut decoder, mut size) = (MultiGzDecoder::new(&packed[..]), 0);
    while let step @ 1.. =
        io::copy(&mut decoder.by_ref().take(STEP_BYTES), &mut io::sink()).map_err(damaged)?
    {
        size += step as usize;
        meter.check_unpacked("the gzip file", size)?;
    }
    meter.hold(size)?;
    let mut bytes = Vec::with_capacity(size);
    MultiGzDecoder::new(&packed[..]).read_to_end(&mut bytes).map_err(damaged)?;
    meter.release(packed.len());
    drop(packed);
    Ok(bytes)
}

/// A file's name without a last `.gz`, in any letter case.
pub(super) fn inner_name(name: &str) -> &str {
    let split = name.rsplit_once('.');
    split
        .filter(|(_, extension)| extension.eq_ignore_ascii_case("gz"))
        .map_or(name, |split| split.0)
}

fn damaged(cause: impl std::fmt::Display) -> VectorError {
    invalid!("the gzip file cannot be unpacked ({cause}); it is damaged or cut short")
}
