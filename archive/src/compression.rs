//! The compression of directories, metadata and vector tiles.

use std::io::{self, Read, Write};

use crate::ArchiveError;

/// The compression codes of a `PMTiles` header.
pub(crate) const NONE: u8 = 1;
pub(crate) const GZIP: u8 = 2;
pub(crate) const BROTLI: u8 = 3;
pub(crate) const ZSTD: u8 = 4;

/// Level 6 takes twice as long for about 1% fewer bytes.
const LEVEL: u32 = 4;

/// Gzips a vector tile, a directory or metadata.
pub fn gzip(bytes: &[u8]) -> io::Result<Vec<u8>> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::new(LEVEL));
    encoder.write_all(bytes)?;
    encoder.finish()
}

/// Whether bytes start with gzip's signature, which no image or vector tile does.
pub fn is_gzipped(bytes: &[u8]) -> bool {
    bytes.starts_with(&[0x1f, 0x8b])
}

/// Decompresses a stored tile, if it is compressed.
pub fn unpack_tile(bytes: Vec<u8>) -> Result<Vec<u8>, ArchiveError> {
    unpack(bytes, "a tile", crate::reader::MAX_TILE)
}

/// Decompresses by signature, since writers often declare the wrong compression and no image or vector
/// tile starts with one of these. The result may have up to `limit` bytes; `what` is for errors.
pub(crate) fn unpack(bytes: Vec<u8>, what: &str, limit: usize) -> Result<Vec<u8>, ArchiveError> {
    let reader: Box<dyn Read> = match bytes[..] {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::GzDecoder::new(&bytes[..])),
        [0x78, 0x01 | 0x5e | 0x9c | 0xda, ..] => {
            Box::new(flate2::bufread::ZlibDecoder::new(&bytes[..]))
        }
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Box::new(zstd::Decoder::with_buffer(&bytes[..])?),
        _ => return Ok(bytes),
    };
    let mut unpacked = Vec::new();
    match reader.take(limit as u64 + 1).read_to_end(&mut unpacked) {
        Ok(len) if len <= limit => Ok(unpacked),
        Ok(_) => Err(too_large(what, limit)),
        Err(error) => Err(ArchiveError::damaged(format_args!("{what} does not unpack ({error})"))),
    }
}

pub(crate) fn too_large(what: &str, limit: usize) -> ArchiveError {
    ArchiveError::Unusable(format!(
        "{what} in the archive is over the limit of {} MiB",
        limit >> 20
    ))
}
