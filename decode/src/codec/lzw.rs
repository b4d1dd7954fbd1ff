use std::io::{self, BufRead, Read};

use weezl::decode::{Configuration, Decoder};
use weezl::{BitOrder, LzwStatus};

/// Whether `stored` is a current-style stream that fills `out` exactly and then ends.
pub(super) fn decode_regular(stored: &[u8], out: &mut [u8]) -> bool {
    let Ok(mut stream) = Stream::new(stored) else { return false };
    !is_old_style(stored)
        && stream.read_exact(out).is_ok()
        && matches!(stream.read(&mut [0]), Ok(0))
        && stream.closed
}

/// Before TIFF 5.0 codes were packed from the lowest bit, which shows in the first clear code.
fn is_old_style(start: &[u8]) -> bool {
    matches!(start, [0, second, ..] if second & 1 == 1)
}

pub(super) struct Stream<R> {
    stored: R,
    decoder: Decoder,
    /// Whether the end code was seen. Some writers leave it out.
    closed: bool,
}

impl<R: BufRead> Stream<R> {
    pub(super) fn new(mut stored: R) -> io::Result<Self> {
        let configuration = if is_old_style(stored.fill_buf()?) {
            Configuration::new(BitOrder::Lsb, 8)
        } else {
            Configuration::with_tiff_size_switch(BitOrder::Msb, 8)
        };
        Ok(Self {
            stored,
            decoder: configuration.with_yield_on_full_buffer(true).build(),
            closed: false,
        })
    }
}

impl<R: BufRead> Read for Stream<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while !self.closed && !out.is_empty() {
            let step = self.decoder.decode_bytes(self.stored.fill_buf()?, out);
            self.stored.consume(step.consumed_in);
            let status = step.status.map_err(io::Error::other)?;
            self.closed = matches!(status, LzwStatus::Done);
            if step.consumed_out > 0
                || (step.consumed_in == 0 && matches!(status, LzwStatus::NoProgress))
            {
                return Ok(step.consumed_out);
            }
        }
        Ok(0)
    }
}
