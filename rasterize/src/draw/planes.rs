//! One feature's areas and distances for each pixel of its cell.
//!
//! Only the groups of pixels that an edge comes near are ever visited, so a feature's time follows its
//! perimeter and not its area.

use std::ops::Range;

use fearless_simd::i32x8;
use fearless_simd::prelude::*;

use super::symbol::GROUP;
use crate::plan::PART_SIDE;
use crate::window::Cell;

const FAR: [f32; GROUP] = [f32::INFINITY; GROUP];
const _: () =
    assert!(PART_SIDE <= GROUP as u32 * u64::BITS, "a word has a bit for each group of a row");

/// How a feature covers one group of pixels.
#[derive(Clone, Copy, Debug)]
pub(super) struct Group {
    /// Each pixel's signed area.
    pub(super) areas: [i32; GROUP],
    /// Each pixel's squared distance to the nearest edge.
    pub(super) nearest: [f32; GROUP],
}

impl Group {
    /// A group that no edge comes near.
    #[inline(always)]
    pub(super) fn uniform(area: i32) -> Self {
        Self { areas: [area; GROUP], nearest: FAR }
    }
}

/// What takes a feature's finished coverage. Groups are counted from the left of the feature's cell.
pub(super) trait CoverageSink {
    /// Takes a group that an edge comes near.
    fn group(&mut self, row: usize, index: usize, group: &Group);
    /// Takes groups between edges, whose pixels all have one area.
    fn span(&mut self, row: usize, groups: Range<usize>, area: i32);
}

/// The planes are clear between features.
#[derive(Debug, Default)]
pub(super) struct Planes {
    /// The groups in a row, and the rows.
    size: (usize, usize),
    /// For each row, a bit for each group that an edge comes near.
    touched: Vec<u64>,
    /// How each pixel's signed area differs from that of the one to its left.
    changes: Vec<[i32; GROUP]>,
    nearest: Vec<[f32; GROUP]>,
}

impl Planes {
    /// Starts a feature in a cell, whose width must be a multiple of `GROUP`.
    #[inline(always)]
    pub(super) fn start(&mut self, cell: &Cell) {
        let (across, down) = (cell.width() / GROUP, cell.height());
        self.size = (across, down);
        if self.touched.len() < down || self.changes.len() < across * down {
            self.touched.resize(PART_SIDE as usize, 0);
            self.changes.resize(self.changes.len().max(across * down), [0; GROUP]);
            self.nearest.resize(self.changes.len(), FAR);
        }
    }

    /// Adds to the changes of area of up to `GROUP` pixels, from a column on.
    #[inline(always)]
    pub(super) fn add_changes<const N: usize>(
        &mut self,
        row: usize,
        column: usize,
        added: [i32; N],
    ) {
        let changes =
            &mut self.changes.as_flattened_mut()[row * self.size.0 * GROUP + column..][..N];
        for (change, added) in changes.iter_mut().zip(added) {
            *change = change.wrapping_add(added);
        }
        self.touched[row] |= 1 << (column / GROUP) | 1 << ((column + N - 1) / GROUP);
    }

    /// A group's squared distances, for lowering.
    #[inline(always)]
    pub(super) fn nearest(&mut self, row: usize, index: usize) -> &mut [f32; GROUP] {
        self.touched[row] |= 1 << index;
        &mut self.nearest[row * self.size.0 + index]
    }

    /// Passes everything that is covered to `sink`, and clears the planes.
    #[inline(always)]
    pub(super) fn drain(&mut self, simd: impl Simd, sink: &mut impl CoverageSink) {
        let (across, down) = self.size;
        for (row, touched) in self.touched[..down].iter_mut().enumerate() {
            let (mut touched, mut area, mut next) = (std::mem::take(touched), 0, 0);
            loop {
                let index = (touched.trailing_zeros() as usize).min(across);
                if (area != 0) & (next < index) {
                    sink.span(row, next..index, area);
                }
                if touched == 0 {
                    break;
                }
                let at = row * across + index;
                let mut areas = i32x8::simd_from(simd, std::mem::take(&mut self.changes[at]));
                areas += areas.shift_elements_right::<1>(0);
                areas += areas.shift_elements_right::<2>(0);
                areas += areas.shift_elements_right::<4>(0);
                let (areas, nearest) =
                    ((areas + area).to_array(), std::mem::replace(&mut self.nearest[at], FAR));
                sink.group(row, index, &Group { areas, nearest });
                (touched, area, next) = (touched & (touched - 1), areas[GROUP - 1], index + 1);
            }
        }
    }
}
