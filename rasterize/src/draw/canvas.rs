//! The pixels of one part of an image while features are drawn into it. `draw.cu` is the twin.

use tilery_buffer::{RasterBuffer, grow, pack_triples};

use super::coverage::{Coverage, FAR};
use super::symbol::{Accumulator, GROUP, OPAQUE, Shader, Symbol};
use crate::plan::{PART_SIDE, Part};
use crate::window::{Cell, Window};

/// A feature of up to this many groups of pixels is first tested for being hidden.
const FEW_GROUPS: usize = 128;

#[derive(Debug, Default)]
pub(crate) struct Buffers {
    pixels: Vec<Accumulator>,
    /// The area and distance planes, both clear between features.
    areas: Vec<i32>,
    nearest: Vec<f32>,
}

pub(super) struct Canvas<'a> {
    cell: Cell,
    /// The groups of pixels in a row.
    groups: usize,
    pixels: &'a mut [Accumulator],
    areas: &'a mut [i32],
    nearest: &'a mut [f32],
}

impl<'a> Canvas<'a> {
    pub(super) fn new(window: &Window, buffers: &'a mut Buffers) -> Self {
        let cell = window.cell();
        let groups = cell.width().div_ceil(GROUP);
        let pixels = grow(&mut buffers.pixels, groups * cell.height());
        pixels.fill(Accumulator::default());
        let areas = grow(&mut buffers.areas, pixels.len() * GROUP);
        buffers.nearest.resize(buffers.nearest.len().max(areas.len()), FAR);
        Self { cell, groups, pixels, areas, nearest: &mut buffers.nearest }
    }

    #[inline(always)]
    fn first_group(&self, cell: &Cell) -> usize {
        (cell.top - self.cell.top) as usize * self.groups
            + (cell.left - self.cell.left) as usize / GROUP
    }

    /// A feature's cell widened to whole groups, unless it is small and already opaque.
    #[inline(always)]
    pub(super) fn unless_hidden(&self, cell: &Cell) -> Option<Cell> {
        let cell = align_to_groups(cell, &self.cell);
        let (under, across) = (&self.pixels[self.first_group(&cell)..], cell.width() / GROUP);
        let is_hidden = across * cell.height() <= FEW_GROUPS
            && is_opaque(under, self.groups, (across, cell.height()));
        (!is_hidden).then_some(cell)
    }

    /// Draws a symbol under what is there, in a cell from [`Self::unless_hidden`]. `trace` adds its edges.
    #[inline(always)]
    pub(super) fn draw(
        &mut self,
        (cell, symbol, feature_colour): (&Cell, &Symbol, Option<u32>),
        trace: impl FnOnce(&mut Coverage<'_>),
    ) {
        let (first, groups) = (self.first_group(cell), self.groups);
        let mut coverage = Coverage::new(*cell, symbol, self.areas, self.nearest);
        trace(&mut coverage);
        let (shader, under) = (Shader::new(symbol, feature_colour), &mut self.pixels[first..]);
        coverage.drain(
            #[inline(always)]
            |row, group, areas, nearest| {
                shader.composite_under(&mut under[row * groups + group], areas, nearest);
            },
        );
    }

    #[inline(always)]
    pub(super) fn finish(&self, opacity: f32, part: &Part, image: &mut RasterBuffer) {
        let (width, stride) = (part.window.size[0] as usize, image.shape().width as usize);
        let (values, alpha) = image.parts_mut::<u8>();
        let mut words = [[0; GROUP]; PART_SIDE as usize / GROUP];
        for (row, groups) in self.pixels.chunks_exact(self.groups).enumerate() {
            for (words, group) in words.iter_mut().zip(groups) {
                *words = group.to_words(opacity);
            }
            let (start, words) = (part.first_pixel + row * stride, words.as_flattened());
            pack_triples(words, &mut values.as_chunks_mut().0[start..][..width]);
            for (alpha, word) in alpha[start..][..width].iter_mut().zip(words) {
                *alpha = (word >> 24) as u8;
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

#[inline(always)]
fn is_opaque(pixels: &[Accumulator], stride: usize, (across, down): (usize, usize)) -> bool {
    let mut groups = pixels.chunks(stride).take(down).flat_map(|row| &row[..across]);
    groups.all(|group| group.alpha.iter().fold(true, |all, &alpha| all & (alpha >= OPAQUE)))
}
