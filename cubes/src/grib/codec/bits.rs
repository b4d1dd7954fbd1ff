//! Reads integers of any width from a stream of bits, highest bit first.

/// A position in a stream. Bits past the end read as 0, and [`Self::check`] then fails.
#[derive(Clone, Copy)]
pub(super) struct Bits<'a> {
    bytes: &'a [u8],
    position: usize,
}

impl<'a> Bits<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, position: 0 }
    }

    /// At least the next 57 bits, from the top of a word.
    #[inline(always)]
    fn peek(&self) -> u64 {
        let rest = self.bytes.get(self.position / 8..).unwrap_or_default();
        let word = rest.first_chunk().copied().unwrap_or_else(|| padded(rest));
        u64::from_be_bytes(word) << (self.position % 8)
    }

    /// An integer of up to 32 bits.
    #[inline(always)]
    pub(super) fn read(&mut self, width: u32) -> u32 {
        let value = self.peek() >> 32 >> (32 - width);
        self.position += width as usize;
        value as u32
    }

    /// Fills `out` with integers of up to 32 bits.
    pub(super) fn read_all(&mut self, width: u32, out: &mut [u32]) {
        let mut bits = *self;
        out.iter_mut().for_each(|value| *value = bits.read(width));
        *self = bits;
    }

    /// Counts the zeros before the next one, and passes over both.
    #[inline(always)]
    pub(super) fn unary(&mut self) -> u32 {
        let start = self.position;
        loop {
            let zeros = self.peek().leading_zeros() as usize;
            if zeros < 56 || self.position > 8 * self.bytes.len() {
                self.position += zeros + 1;
                return (self.position - start - 1) as u32;
            }
            self.position += 56;
        }
    }

    /// Moves to the start of a byte.
    pub(super) fn align(&mut self) {
        self.position = self.position.next_multiple_of(8);
    }

    /// A stream of the next `count` integers, which this one passes over with their padding.
    pub(super) fn list(&mut self, count: usize, width: u32) -> Result<Self, String> {
        let list = *self;
        self.position += count * width as usize;
        self.align();
        self.check().map(|()| list)
    }

    /// Fails if more has been read than there is.
    pub(super) fn check(&self) -> Result<(), String> {
        if self.position <= 8 * self.bytes.len() { Ok(()) } else { Err(TOO_SHORT.into()) }
    }
}

pub(super) const TOO_SHORT: &str = "its data ends too soon";

#[cold]
fn padded(bytes: &[u8]) -> [u8; 8] {
    std::array::from_fn(|index| bytes.get(index).copied().unwrap_or(0))
}

/// Checks that integers of this many bits can be read.
pub(super) fn width(bits: impl Into<u64>) -> Result<u32, String> {
    match bits.into() {
        bits @ ..=32 => Ok(bits as u32),
        bits => Err(format!("it claims integers of {bits} bits")),
    }
}
