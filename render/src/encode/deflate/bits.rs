//! A bit writer in Deflate's order: least significant bit first.

/// The bits of a code, and their number.
pub(super) type Code = (u64, u32);

/// One code followed by another.
#[inline(always)]
pub(super) fn join((first, first_len): Code, (second, second_len): Code) -> Code {
    (first | second << first_len, first_len + second_len)
}

/// A burst writes fewer bytes than this.
const BURST_BYTES: usize = 512;
/// What a buffer needs beyond the bytes that are written to it.
pub(super) const SPARE_BYTES: usize = BURST_BYTES + 8;

pub(super) struct Bits<'a> {
    out: &'a mut [u8],
    written: usize,
    /// The bits not yet written, fewer than eight.
    pending: Code,
}

/// Writes to a window of fixed size, so that no write needs a check.
pub(super) struct Burst<'a> {
    out: &'a mut [u8; SPARE_BYTES],
    written: usize,
    pending: Code,
}

impl<'a> Bits<'a> {
    #[inline(always)]
    pub(super) fn new(out: &'a mut [u8]) -> Self {
        Self { out, written: 0, pending: (0, 0) }
    }

    #[inline(always)]
    pub(super) fn burst(&mut self, write: impl FnOnce(&mut Burst<'_>)) {
        let out = &mut self.out[self.written..].as_chunks_mut().0[0];
        let mut burst = Burst { out, written: 0, pending: self.pending };
        write(&mut burst);
        debug_assert!(burst.written < BURST_BYTES);
        (self.written, self.pending) = (self.written + burst.written, burst.pending);
    }

    /// The number of complete bytes written.
    #[inline(always)]
    pub(super) fn written(&self) -> usize {
        self.written
    }
}

impl Burst<'_> {
    /// The maximum bits that one call can append.
    pub(super) const MAX_BITS: u64 = 56;

    #[inline(always)]
    pub(super) fn put(&mut self, code: Code) {
        let (bits, len) = join(self.pending, code);
        self.out[self.written % BURST_BYTES..][..8].copy_from_slice(&bits.to_le_bytes());
        self.written += len as usize / 8;
        self.pending = (bits >> (len & !7), len % 8);
    }

    /// Fills the last byte with zeros.
    #[inline(always)]
    pub(super) fn align(&mut self) {
        self.put((0, (8 - self.pending.1) % 8));
    }
}
