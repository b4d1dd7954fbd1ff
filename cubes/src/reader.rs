//! Reads a header of unknown length in few requests.

use std::io::{self, Read, Seek, SeekFrom};

use tilery_decode::Source;

const FIRST_READ: u64 = 64 << 10;
const MAX_READ: u64 = 4 << 20;

/// A buffered reader, each of whose reads is four times as long as the one that it continues.
pub(crate) struct SourceReader<'a> {
    source: &'a Source,
    position: u64,
    buffer_start: u64,
    buffer: Vec<u8>,
}

impl<'a> SourceReader<'a> {
    pub(crate) fn new(source: &'a Source) -> Self {
        Self { source, position: 0, buffer_start: 0, buffer: Vec::new() }
    }

    /// The bytes from here to the end of the file.
    pub(crate) fn left(&self) -> u64 {
        self.source.size().saturating_sub(self.position)
    }
}

impl Read for SourceReader<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.left() == 0 {
            return Ok(0);
        }
        let (held, offset) =
            (self.buffer.len() as u64, self.position.wrapping_sub(self.buffer_start));
        if offset >= held {
            let len =
                if offset == held { (4 * held).clamp(FIRST_READ, MAX_READ) } else { FIRST_READ };
            let mut buffer = vec![0; len.min(self.left()) as usize];
            self.source.read_at(self.position, &mut buffer).map_err(io::Error::other)?;
            (self.buffer_start, self.buffer) = (self.position, buffer);
        }
        let len = (&self.buffer[(self.position - self.buffer_start) as usize..]).read(into)?;
        self.position += len as u64;
        Ok(len)
    }
}

impl Seek for SourceReader<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(step) => self.position.checked_add_signed(step),
            SeekFrom::End(step) => self.source.size().checked_add_signed(step),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
