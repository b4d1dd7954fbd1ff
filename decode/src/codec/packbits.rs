use std::io::{self, BufRead, Read};

pub(super) struct Stream<R> {
    stored: R,
    /// Bytes left in the current packet.
    left: usize,
    /// The byte that the packet repeats; `None` for a literal packet.
    repeated: Option<u8>,
}

impl<R: BufRead> Stream<R> {
    pub(super) fn new(stored: R) -> Self {
        Self { stored, left: 0, repeated: None }
    }

    fn byte(&mut self) -> io::Result<Option<u8>> {
        let byte = self.stored.fill_buf()?.first().copied();
        self.stored.consume(usize::from(byte.is_some()));
        Ok(byte)
    }
}

impl<R: BufRead> Read for Stream<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.left == 0 {
            (self.left, self.repeated) = match self.byte()? {
                None => return Ok(0),
                Some(128) => continue,
                Some(header @ ..128) => (usize::from(header) + 1, None),
                Some(header) => (257 - usize::from(header), self.byte()?),
            };
        }
        let len = self.left.min(out.len());
        let written = match self.repeated {
            Some(byte) => {
                out[..len].fill(byte);
                len
            }
            None => self.stored.read(&mut out[..len])?,
        };
        self.left -= written;
        Ok(written)
    }
}
