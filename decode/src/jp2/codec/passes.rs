//! Decodes a code-block's coefficients, one bit-plane at a time (T.800, annex D).
//!
//! The passes scan stripes of four rows, column by column. A column's state is one word:
//!
//! | Bits | Hold |
//! |---|---|
//! | 0 to 17 | Which samples are significant: three across, for the six rows from the one above |
//! | 18 to 23 | Which of the column's own samples in those rows are negative |
//! | 24 to 27 | Which of its four samples have been refined |
//! | 28 to 31 | Which of them the significance pass has visited in this bit-plane |

use super::CodeBlock;
use super::mq::{Arithmetic, Context, Decisions, Input, Raw};
use crate::DecodeError;
use crate::jp2::coding::Modes;
use crate::jp2::{damaged, unsupported};

const NEGATIVE: u32 = 18;
const REFINED: u32 = 24;
const VISITED: u32 = 28;
/// A sample's own bit among the nine around it, and those bits of a column's four samples.
const CENTRE: u32 = 1 << 4;
const CENTRES: u32 = CENTRE * 0b001_001_001_001;
const AROUND: u32 = 0x1ff;

/// The first context of each kind. Those for significance start at 0.
const SIGN_CONTEXTS: u8 = 9;
const REFINEMENT_CONTEXTS: usize = 14;
const RUN_CONTEXT: usize = 17;
const UNIFORM_CONTEXT: usize = 18;

/// More than the columns of any code-block and its border. Indices wrap, which spares their checks.
const COLUMNS: usize = 4096;
/// A coefficient has a sign bit, and one bit of fraction.
const MAX_PLANES: u32 = 30;

/// For each orientation, the significance context from the nine bits around a sample.
static SIGNIFICANCE: [[u8; 512]; 4] = {
    let (mut table, mut index) = ([[0; 512]; 4], 0_usize);
    while index < 4 * 512 {
        let (orientation, around) = (index / 512, index % 512);
        let (across, down) = ((around & 0o050).count_ones(), (around & 0o202).count_ones());
        let diagonal = (around & 0o505).count_ones();
        let (along, against) = if orientation == 1 { (down, across) } else { (across, down) };
        table[orientation][around] = if orientation == 3 {
            match (diagonal, across + down) {
                (3.., _) => 8,
                (2, 1..) => 7,
                (_, 2..) => 3 * diagonal + 2,
                (_, straight) => 3 * diagonal + straight,
            }
        } else {
            match (along, against, diagonal) {
                (2, ..) => 8,
                (1, 1.., _) => 7,
                (1, _, 1..) => 6,
                (1, ..) => 5,
                (_, 1.., _) => 2 + against,
                (_, _, 2..) => 2,
                _ => diagonal,
            }
        } as u8;
        index += 1;
    }
    table
};

/// Twice the sign context, plus the predicted sign. The index has two bits for each of the samples
/// above, left, right and below: negative, then significant.
static SIGNS: [u8; 256] = {
    const VOTES: [i32; 4] = [0, 0, 1, -1];
    let (mut table, mut index) = ([0; 256], 0);
    while index < 256 {
        let across = (VOTES[index >> 2 & 3] + VOTES[index >> 4 & 3]).signum();
        let vote = 3 * across + (VOTES[index & 3] + VOTES[index >> 6]).signum();
        table[index] = 2 * (SIGN_CONTEXTS + vote.unsigned_abs() as u8) + (vote < 0) as u8;
        index += 1;
    }
    table
};

/// Runs a statement for each of a stripe's rows, unrolled so that its shifts are constants.
macro_rules! for_rows {
    ($row:ident < $rows:expr, $body:block) => {
        for_rows!($row, $rows, $body, 0 1 2 3)
    };
    ($row:ident, $rows:expr, $body:block, $($number:literal)*) => {
        $({
            let $row: u32 = $number;
            if $row == 0 || $row < $rows $body
        })*
    };
}

/// Working memory for one code-block at a time.
pub(super) struct BlockDecoder {
    states: Box<[u32; COLUMNS]>,
    /// The sign in the top bit, and twice the magnitude: the middle of what it may still be.
    values: Box<[[u32; 4]; COLUMNS]>,
    contexts: [Context; 32],
    significance: &'static [u8; 512],
    width: usize,
    height: usize,
    is_causal: bool,
}

impl BlockDecoder {
    pub(super) fn new() -> Self {
        Self {
            states: bytemuck::zeroed_box(),
            values: bytemuck::zeroed_box(),
            contexts: initial_contexts(),
            significance: &SIGNIFICANCE[0],
            width: 0,
            height: 0,
            is_causal: false,
        }
    }

    /// Decodes a code-block of a subband that has `planes` magnitude bit-planes.
    pub(super) fn decode(
        &mut self,
        block: &CodeBlock,
        planes: u32,
        modes: Modes,
    ) -> Result<(), DecodeError> {
        let planes = planes.saturating_sub(block.zero_planes.into());
        if planes > MAX_PLANES {
            return Err(unsupported("coefficients of over 30 bits"));
        }
        (self.width, self.height) = (block.bounds.width(), block.bounds.height());
        (self.contexts, self.is_causal) = (initial_contexts(), modes.is_causal());
        self.significance = &SIGNIFICANCE[usize::from(block.orientation)];
        let used = (self.width + 2) * (self.height.div_ceil(4) + 2);
        self.states[..used].fill(0);
        self.values[..used].fill([0; 4]);
        let (mut chunks, mut bytes, mut first) = (block.chunks.iter(), &block.bytes[..], 0);
        while chunks.len() > 0 {
            let (mut end, mut len) = (first, 0);
            while end < modes.segment_end(first)
                && let Some(chunk) = chunks.next()
            {
                (end, len) = (end + u32::from(chunk.passes), len + chunk.len as usize);
            }
            let input = &mut Input::new(bytes.split_off(..len).unwrap_or_default());
            let (mut coded, mut raw) = (Arithmetic::new(), Raw::default());
            // The highest bit-plane has only a cleanup pass, and each other has all three.
            for pass in first..end.min((3 * planes).saturating_sub(2)) {
                let plane = planes - 1 - pass.div_ceil(3);
                match (pass % 3, modes.is_raw(pass)) {
                    (1, true) => raw = self.propagate(raw, input, plane),
                    (1, false) => coded = self.propagate(coded, input, plane),
                    (2, true) => raw = self.refine(raw, input, plane),
                    (2, false) => coded = self.refine(coded, input, plane),
                    _ => {
                        coded = self.clean_up(coded, input, plane);
                        if modes.has_segmentation_symbols()
                            && self.uniform(&mut coded, input, 4) != 0b1010
                        {
                            return Err(damaged("a code-block fails its segmentation check"));
                        }
                    }
                }
                if modes.resets_contexts() {
                    self.contexts = initial_contexts();
                }
            }
            first = end;
        }
        Ok(())
    }

    /// Twice the coefficients of one row of the last code-block, from column `x` on.
    pub(super) fn row(&self, x: usize, y: usize) -> impl Iterator<Item = i32> {
        let columns = &self.values[self.stripe(y / 4).0][x..];
        columns.iter().map(move |column| {
            let (sign, magnitude) = (column[y % 4] as i32 >> 31, column[y % 4] as i32 & i32::MAX);
            (magnitude ^ sign).wrapping_sub(sign)
        })
    }

    /// The indices of a stripe's columns, and its number of rows.
    fn stripe(&self, stripe: usize) -> (std::ops::Range<usize>, u32) {
        let first = (stripe + 1) * (self.width + 2) + 1;
        (first..first + self.width, (self.height - 4 * stripe).min(4) as u32)
    }

    /// The significance pass: samples that are not significant, but have a neighbour that is.
    #[inline(never)]
    fn propagate<D: Decisions>(&mut self, mut bits: D, input: &mut Input<'_>, plane: u32) -> D {
        for stripe in 0..self.height.div_ceil(4) {
            let (columns, rows) = self.stripe(stripe);
            for at in columns {
                let mut state = self.states[at % COLUMNS];
                if state == 0 || state & CENTRES == CENTRES {
                    continue;
                }
                for_rows!(row < rows, {
                    let around = state >> (3 * row) & AROUND;
                    if around != 0 && around & CENTRE == 0 {
                        if bits.next(self.significance_context(around), input) == 1 {
                            state =
                                self.make_significant(&mut bits, input, (at, row), state, plane);
                        }
                        state |= 1 << (VISITED + row);
                    }
                });
                self.states[at % COLUMNS] = state;
            }
        }
        bits
    }

    /// The refinement pass: one more bit of each sample that was significant in a higher plane.
    #[inline(never)]
    fn refine<D: Decisions>(&mut self, mut bits: D, input: &mut Input<'_>, plane: u32) -> D {
        for stripe in 0..self.height.div_ceil(4) {
            for at in self.stripe(stripe).0 {
                let mut state = self.states[at % COLUMNS];
                if state & CENTRES == 0 {
                    continue;
                }
                for_rows!(row < 4, {
                    let own = CENTRE << (3 * row);
                    if state & (own | 1 << (VISITED + row)) == own {
                        let has_neighbour = state & (AROUND ^ CENTRE) << (3 * row) != 0;
                        let is_first = state & 1 << (REFINED + row) == 0;
                        let context = if is_first { usize::from(has_neighbour) } else { 2 };
                        let bit =
                            bits.next(&mut self.contexts[REFINEMENT_CONTEXTS + context], input);
                        let value = &mut self.values[at % COLUMNS][row as usize];
                        *value = value.wrapping_add((2 * bit).wrapping_sub(1) << plane);
                        state |= 1 << (REFINED + row);
                    }
                });
                self.states[at % COLUMNS] = state;
            }
        }
        bits
    }

    /// The cleanup pass: all other samples. A column with nothing significant near it is a run.
    #[inline(never)]
    fn clean_up(&mut self, mut bits: Arithmetic, input: &mut Input<'_>, plane: u32) -> Arithmetic {
        for stripe in 0..self.height.div_ceil(4) {
            let (columns, rows) = self.stripe(stripe);
            for at in columns {
                let mut state = self.states[at % COLUMNS];
                // The row that ends a run, which is known to be significant.
                let mut run_end = u32::MAX;
                if state == 0 && rows == 4 {
                    if bits.next(&mut self.contexts[RUN_CONTEXT], input) == 0 {
                        continue;
                    }
                    run_end = self.uniform(&mut bits, input, 2);
                    state = ((1 << run_end) - 1) << VISITED;
                }
                if state & CENTRES != CENTRES {
                    for_rows!(row < rows, {
                        let around = state >> (3 * row) & AROUND;
                        if state & (CENTRE << (3 * row) | 1 << (VISITED + row)) == 0
                            && (row == run_end
                                || bits.next(self.significance_context(around), input) == 1)
                        {
                            state =
                                self.make_significant(&mut bits, input, (at, row), state, plane);
                        }
                    });
                }
                self.states[at % COLUMNS] = state & !(15 << VISITED);
            }
        }
        bits
    }

    #[inline(always)]
    fn significance_context(&mut self, around: u32) -> &mut Context {
        &mut self.contexts[usize::from(self.significance[around as usize]) % 32]
    }

    #[inline(always)]
    fn uniform(&mut self, bits: &mut Arithmetic, input: &mut Input<'_>, count: u32) -> u32 {
        let mut value = 0;
        for _ in 0..count {
            value = value << 1 | bits.next(&mut self.contexts[UNIFORM_CONTEXT], input);
        }
        value
    }

    /// Reads a sample's sign, tells the columns around it, and returns its own column's new state.
    #[inline(always)]
    fn make_significant<D: Decisions>(
        &mut self,
        bits: &mut D,
        input: &mut Input<'_>,
        (at, row): (usize, u32),
        state: u32,
        plane: u32,
    ) -> u32 {
        let (states, stride) = (&mut *self.states, self.width + 2);
        let (left, right) = (at.wrapping_sub(1), at.wrapping_add(1));
        let sign = |state: u32, row: u32| state >> (NEGATIVE + row) & 1;
        let neighbours = state >> (3 * row) & 0o252
            | sign(state, row)
            | sign(states[left % COLUMNS], row + 1) << 2
            | sign(states[right % COLUMNS], row + 1) << 4
            | sign(state, row + 2) << 6;
        let entry = SIGNS[neighbours as usize];
        let predicted = if D::IS_RAW { 0 } else { u32::from(entry & 1) };
        let negative =
            bits.next(&mut self.contexts[usize::from(entry / 2) % 32], input) ^ predicted;
        self.values[at % COLUMNS][row as usize] = negative << 31 | 3 << plane;
        // Marks the sample in the columns beside `at`, where it is in the `row`th of the six rows,
        // and returns its bits for that column itself.
        let mark = |states: &mut [u32; COLUMNS], at: usize, row: u32| {
            states[at.wrapping_sub(1) % COLUMNS] |= 4 << (3 * row);
            states[at.wrapping_add(1) % COLUMNS] |= 1 << (3 * row);
            2 << (3 * row) | negative << (NEGATIVE + row)
        };
        if row == 0 && !self.is_causal {
            let above = at.wrapping_sub(stride);
            states[above % COLUMNS] |= mark(states, above, 5);
        } else if row == 3 {
            let below = at.wrapping_add(stride);
            states[below % COLUMNS] |= mark(states, below, 0);
        }
        state | mark(states, at, row + 1)
    }
}

fn initial_contexts() -> [Context; 32] {
    let mut contexts = [Context::in_state(0); 32];
    for (context, state) in [(0, 4), (RUN_CONTEXT, 3), (UNIFORM_CONTEXT, 46)] {
        contexts[context] = Context::in_state(state);
    }
    contexts
}
