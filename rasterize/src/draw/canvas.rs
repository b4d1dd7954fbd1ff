//! The pixels of one part of an image while features are drawn into it. `draw.cu` is the twin.
//!
//! Most of a map is empty or inside a polygon. Such groups of pixels share one accumulator, which is
//! composited once for each feature, and a group gets its own only when an edge comes near it.

use std::ops::Range;

use fearless_simd::Simd;
use tilery_buffer::{RasterBuffer, grow, pack_triples};

use super::coverage::Coverage;
use super::fill::CrossingQueue;
use super::planes::{CoverageSink, Group, Planes};
use super::symbol::{Accumulator, GROUP, Shader, Symbol};
use crate::plan::{PART_SIDE, Part};
use crate::window::{Cell, Window};

/// A feature of up to this many groups of pixels is first tested for being hidden.
const FEW_GROUPS: usize = 128;
/// The accumulators before this index are the shared ones. The first is empty.
const MAX_SHARED: usize = 1024;

/// The shared accumulator that another becomes when a symbol covers it with an area.
#[derive(Clone, Copy, Debug, Default)]
struct Successor {
    /// The number of the symbol, counted from 1 in the order of drawing, and the area.
    after: (u64, i32),
    slot: u32,
}

#[derive(Debug, Default)]
pub(crate) struct Buffers {
    slots: Vec<u32>,
    accumulators: Vec<Accumulator>,
    successors: Vec<Successor>,
    /// The finished pixels of each accumulator.
    words: Vec<[u32; GROUP]>,
    planes: Planes,
    crossings: Box<CrossingQueue>,
}

pub(super) struct Canvas<'a> {
    cell: Cell,
    pixels: Pixels<'a>,
    words: &'a mut Vec<[u32; GROUP]>,
    planes: &'a mut Planes,
    crossings: &'a mut CrossingQueue,
}

struct Pixels<'a> {
    /// The groups in a row.
    across: usize,
    /// The index of each group's accumulator.
    slots: &'a mut [u32],
    accumulators: &'a mut [Accumulator],
    /// The end of the accumulators that groups own.
    owned_end: usize,
    /// One for each shared accumulator that is in use.
    successors: &'a mut Vec<Successor>,
    symbols_drawn: u64,
}

impl<'a> Canvas<'a> {
    pub(super) fn new(window: &Window, buffers: &'a mut Buffers) -> Self {
        let (cell, Buffers { slots, accumulators, successors, words, planes, crossings }) =
            (window.cell(), buffers);
        let across = cell.width().div_ceil(GROUP);
        let slots = grow(slots, across * cell.height());
        slots.fill(0);
        let accumulators = grow(accumulators, MAX_SHARED + slots.len());
        successors.clear();
        successors.push(Successor::default());
        let pixels = Pixels {
            across,
            slots,
            accumulators,
            owned_end: MAX_SHARED,
            successors,
            symbols_drawn: 0,
        };
        Self { cell, pixels, words, planes, crossings }
    }

    #[inline(always)]
    fn first_group(&self, cell: &Cell) -> usize {
        (cell.top - self.cell.top) as usize * self.pixels.across
            + (cell.left - self.cell.left) as usize / GROUP
    }

    /// A feature's cell widened to whole groups, unless it is small and already opaque.
    #[inline(always)]
    pub(super) fn unless_hidden(&self, cell: &Cell) -> Option<Cell> {
        let cell = align_to_groups(cell, &self.cell);
        let (across, down) = (cell.width() / GROUP, cell.height());
        let is_hidden = across * down <= FEW_GROUPS
            && self.pixels.is_opaque(self.first_group(&cell), (across, down));
        (!is_hidden).then_some(cell)
    }

    /// Draws a symbol under what is there, in a cell from [`Self::unless_hidden`]. `trace` adds its edges.
    #[inline(always)]
    pub(super) fn draw<S: Simd>(
        &mut self,
        simd: S,
        (cell, symbol, feature_colour): (&Cell, &Symbol, Option<u32>),
        trace: impl FnOnce(&mut Coverage<'_, S>),
    ) {
        let (first, shader) = (self.first_group(cell), Shader::new(symbol, feature_colour));
        let mut coverage = Coverage::new(simd, (*cell, symbol), (self.planes, self.crossings));
        trace(&mut coverage);
        self.pixels.symbols_drawn += 1;
        coverage.drain(&mut Compositor { pixels: &mut self.pixels, first, shader });
    }

    #[inline(always)]
    pub(super) fn finish(&mut self, opacity: f32, part: &Part, image: &mut RasterBuffer) {
        let (pixels, finished) = (&self.pixels, grow(self.words, self.pixels.owned_end));
        for used in [0..pixels.successors.len(), MAX_SHARED..pixels.owned_end] {
            for (words, group) in finished[used.clone()].iter_mut().zip(&pixels.accumulators[used])
            {
                *words = group.words(opacity);
            }
        }
        let (width, stride) = (part.window.size[0] as usize, image.shape().width as usize);
        let (values, alpha) = image.parts_mut::<u8>();
        let mut words = [[0; GROUP]; PART_SIDE as usize / GROUP];
        for (row, slots) in pixels.slots.chunks_exact(pixels.across).enumerate() {
            for (words, &slot) in words.iter_mut().zip(slots) {
                *words = finished[slot as usize];
            }
            let (start, words) = (part.first_pixel + row * stride, words.as_flattened());
            pack_triples(words, &mut values.as_chunks_mut().0[start..][..width]);
            for (alpha, word) in alpha[start..][..width].iter_mut().zip(words) {
                *alpha = (word >> 24) as u8;
            }
        }
    }
}

impl Pixels<'_> {
    /// Whether a rectangle of groups is opaque, given its first group and its size.
    #[inline(always)]
    fn is_opaque(&self, first: usize, (across, down): (usize, usize)) -> bool {
        let rows = self.slots[first..].chunks(self.across).take(down);
        let mut slots = rows.flat_map(|row| &row[..across]);
        slots.all(|&slot| self.accumulators[slot as usize].is_opaque())
    }

    /// A group's own accumulator, which is first copied if it is shared.
    #[inline(always)]
    fn owned(&mut self, group: usize) -> &mut Accumulator {
        let slot = self.slots[group] as usize;
        let is_shared = slot < MAX_SHARED;
        // Copying one onto itself costs less than a branch that cannot be predicted.
        let own = if is_shared { self.owned_end } else { slot };
        self.owned_end += usize::from(is_shared);
        (self.slots[group], self.accumulators[own]) = (own as u32, self.accumulators[slot]);
        &mut self.accumulators[own]
    }

    /// The shared accumulator that another becomes when the current symbol covers it with an area.
    /// `None` if it is not shared, or no more can be.
    #[inline(always)]
    fn successor(&mut self, slot: u32, area: i32, shader: &Shader) -> Option<u32> {
        let (after, next) = ((self.symbols_drawn, area), self.successors.len());
        let known = *self.successors.get(slot as usize)?;
        if known.after == after {
            return Some(known.slot);
        } else if self.accumulators[slot as usize].is_opaque() {
            return Some(slot);
        } else if next == MAX_SHARED {
            return None;
        }
        self.accumulators[next] = self.accumulators[slot as usize];
        shader.composite_under(&mut self.accumulators[next], &Group::uniform(area));
        self.successors[slot as usize] = Successor { after, slot: next as u32 };
        self.successors.push(Successor::default());
        Some(next as u32)
    }
}

/// Composites one symbol's coverage under the pixels.
struct Compositor<'a, 'b> {
    pixels: &'a mut Pixels<'b>,
    /// The first group of the feature's cell.
    first: usize,
    shader: Shader,
}

impl CoverageSink for Compositor<'_, '_> {
    #[inline(always)]
    fn group(&mut self, row: usize, index: usize, group: &Group) {
        let at = self.first + row * self.pixels.across + index;
        self.shader.composite_under(self.pixels.owned(at), group);
    }

    #[inline(always)]
    fn span(&mut self, row: usize, groups: Range<usize>, area: i32) {
        let first = self.first + row * self.pixels.across;
        let (mut at, end) = (first + groups.start, first + groups.end);
        while at < end {
            let slot = self.pixels.slots[at];
            let Some(successor) = self.pixels.successor(slot, area, &self.shader) else {
                self.shader.composite_under(self.pixels.owned(at), &Group::uniform(area));
                at += 1;
                continue;
            };
            for alike in self.pixels.slots[at..end].iter_mut().take_while(|other| **other == slot) {
                (*alike, at) = (successor, at + 1);
            }
        }
    }
}

/// A cell widened to the groups that it touches.
#[inline(always)]
fn align_to_groups(cell: &Cell, window_cell: &Cell) -> Cell {
    let columns = window_cell.columns(cell.left, cell.right);
    Cell {
        left: window_cell.left + (columns.start / GROUP * GROUP) as f64,
        right: window_cell.left + columns.end.next_multiple_of(GROUP) as f64,
        ..*cell
    }
}
