//! The two sources of a code-block's bits: the MQ arithmetic decoder (T.800, annex C), and raw bits.

use std::hint::select_unpredictable;

/// For each state, the probability of the less probable symbol (LPS), and the states that follow
/// the more probable one (MPS) and the LPS.
#[rustfmt::skip]
const ESTIMATES: [(u16, u8, u8); 47] = [
    (0x5601, 1, 1), (0x3401, 2, 6), (0x1801, 3, 9), (0x0ac1, 4, 12), (0x0521, 5, 29),
    (0x0221, 38, 33), (0x5601, 7, 6), (0x5401, 8, 14), (0x4801, 9, 14), (0x3801, 10, 14),
    (0x3001, 11, 17), (0x2401, 12, 18), (0x1c01, 13, 20), (0x1601, 29, 21), (0x5601, 15, 14),
    (0x5401, 16, 14), (0x5101, 17, 15), (0x4801, 18, 16), (0x3801, 19, 17), (0x3401, 20, 18),
    (0x3001, 21, 19), (0x2801, 22, 19), (0x2401, 23, 20), (0x2201, 24, 21), (0x1c01, 25, 22),
    (0x1801, 26, 23), (0x1601, 27, 24), (0x1401, 28, 25), (0x1201, 29, 26), (0x1101, 30, 27),
    (0x0ac1, 31, 28), (0x09c1, 32, 29), (0x08a1, 33, 30), (0x0521, 34, 31), (0x0441, 35, 32),
    (0x02a1, 36, 33), (0x0221, 37, 34), (0x0141, 38, 35), (0x0111, 39, 36), (0x0085, 40, 37),
    (0x0049, 41, 38), (0x0025, 42, 39), (0x0015, 43, 40), (0x0009, 44, 41), (0x0005, 45, 42),
    (0x0001, 45, 43), (0x5601, 46, 46),
];

/// Each [`Context`], at twice its state plus its MPS. The length lets any byte index it.
static CONTEXTS: [Context; 256] = {
    let (mut contexts, mut index) = ([Context(0); 256], 0);
    while index < 2 * ESTIMATES.len() {
        let ((probability, after_mps, after_lps), mps) = (ESTIMATES[index / 2], index as u64 & 1);
        let switch = matches!(index / 2, 0 | 6 | 14) as u64;
        let (after_mps, after_lps) =
            (2 * after_mps as u64 + mps, 2 * after_lps as u64 + (mps ^ switch));
        contexts[index] =
            Context((probability as u64) << 48 | after_lps << 16 | after_mps << 8 | mps);
        index += 1;
    }
    contexts
};

/// An adaptive estimate. From the top: 16 bits of probability; and in the lowest three bytes the
/// indices in [`CONTEXTS`] after an LPS and after an MPS, and the MPS.
#[derive(Clone, Copy)]
pub(super) struct Context(u64);

impl Context {
    pub(super) fn in_state(state: usize) -> Self {
        CONTEXTS[2 * state]
    }
}

/// Yields the decisions of a coding pass, as 0 or 1.
pub(super) trait Decisions: Copy {
    /// Whether signs are stored as they are, not relative to their prediction.
    const IS_RAW: bool;

    fn next(&mut self, context: &mut Context, input: &mut Input<'_>) -> u32;
}

/// The bytes of a codeword segment. Ones follow its end.
pub(super) struct Input<'a> {
    bytes: &'a [u8],
    follows_ff: bool,
}

impl<'a> Input<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, follows_ff: false }
    }

    /// The next byte, and how many bits it adds: 7 after 0xFF, where its top bit is a carry.
    fn byte(&mut self) -> (u64, u32) {
        match self.bytes.split_first() {
            Some((&byte, rest)) if !self.follows_ff || byte <= 0x8f => {
                let bits = 8 - u32::from(self.follows_ff);
                (self.bytes, self.follows_ff) = (rest, byte == 0xff);
                (byte.into(), bits)
            }
            _ => (0xff, 8),
        }
    }

    /// The next four bytes as a number, and how many bits they add.
    #[inline(never)]
    fn word(&mut self) -> (u64, u32) {
        if let Some((&bytes, rest)) = self.bytes.split_first_chunk() {
            let word = u32::from_be_bytes(bytes);
            let has_ff = (!word).wrapping_sub(0x0101_0101) & word & 0x8080_8080 != 0;
            if !has_ff && !self.follows_ff {
                self.bytes = rest;
                return (word.into(), 32);
            }
        }
        (0..4).fold((0, 0), |(word, count), _| {
            let (byte, bits) = self.byte();
            ((word << bits) + byte, count + bits)
        })
    }
}

/// The arithmetic decoder's registers. They are apart from [`Input`] so that they stay in the CPU's.
#[derive(Clone, Copy)]
pub(super) struct Arithmetic {
    /// The standard's A, in the top 16 bits.
    interval: u64,
    /// The standard's C, from the top bit down.
    code: u64,
    /// Bits of `code` that have been read, below its top 16.
    spare: i32,
}

impl Arithmetic {
    pub(super) fn new() -> Self {
        Self { interval: 1 << 63, code: 0, spare: -15 }
    }
}

impl Decisions for Arithmetic {
    const IS_RAW: bool = false;

    /// Decisions are close to random, so this selects where the standard branches.
    #[inline(always)]
    fn next(&mut self, context: &mut Context, input: &mut Input<'_>) -> u32 {
        if self.spare < 0 {
            let (word, bits) = input.word();
            self.spare += bits as i32;
            self.code = self.code.wrapping_add(word << (48 - self.spare));
        }
        let state = context.0;
        let lower = state & 0xffff << 48;
        let upper = self.interval.wrapping_sub(lower);
        let is_lower = self.code < lower;
        // The smaller of the two parts is the LPS.
        let is_lps = is_lower != (upper < lower);
        let interval = select_unpredictable(is_lower, lower, upper);
        let code = select_unpredictable(is_lower, self.code, self.code.wrapping_sub(lower));
        let following =
            CONTEXTS[usize::from(select_unpredictable(is_lps, state >> 16, state >> 8) as u8)];
        *context = select_unpredictable(interval >> 63 == 0, following, *context);
        let shift = (interval | 1).leading_zeros();
        (self.interval, self.code) = (interval << shift, code << shift);
        self.spare = self.spare.wrapping_sub(shift as i32);
        (state as u32 & 1) ^ u32::from(is_lps)
    }
}

/// Reads the passes that bypass the arithmetic coder.
#[derive(Clone, Copy, Default)]
pub(super) struct Raw {
    byte: u64,
    left: u32,
}

impl Decisions for Raw {
    const IS_RAW: bool = true;

    #[inline(always)]
    fn next(&mut self, _: &mut Context, input: &mut Input<'_>) -> u32 {
        if self.left == 0 {
            (self.byte, self.left) = input.byte();
        }
        self.left -= 1;
        (self.byte >> self.left) as u32 & 1
    }
}
