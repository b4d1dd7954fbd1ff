//! Exact area coverage of pixels by rings, in integers. `areas.cuh` is the twin.
//!
//! Heights are rounded to steps, so a ring's rises and falls cancel exactly, in any order and any
//! cell.

use fearless_simd::f64x4;
use fearless_simd::prelude::*;
use tilery_vector::Point;

use crate::outlines::{AREAS, Path};
use crate::window::{Cell, clamped, larger, smaller};

/// The fixed-point resolution of areas.
#[derive(Clone, Copy)]
pub(crate) struct Precision {
    /// The steps in a pixel's height.
    pub(crate) steps: f64,
    pub(crate) area_per_step: f64,
}

impl Precision {
    /// Sweeps an edge: calls `change` with each pixel's row, column and the difference in covered
    /// area from the pixel to its left.
    #[inline(always)]
    pub(crate) fn sweep(
        self,
        cell: &Cell,
        (from, to, winding): (Point, Point, i32),
        mut change: impl FnMut(usize, usize, i64),
    ) {
        let Self { steps, area_per_step } = self;
        let [from, to] = [from, to].map(|[x, y]| [x, (y * steps + 0.5).floor()]);
        let (([x0, y0], [x1, y1]), winding) =
            if from[1] < to[1] { ((from, to), winding) } else { ((to, from), -winding) };
        if y0 == y1 {
            return;
        }
        let slope = (x1 - x0) / (y1 - y0);
        for row in cell.rows((y0 / steps).floor(), (y1 / steps).ceil()) {
            let row_top = (cell.top + row as f64) * steps;
            let (top, bottom) = (larger(y0, row_top), smaller(y1, row_top + steps));
            let ends = [top, bottom].map(|y| x0 + (y - y0) * slope);
            let (left, right) = (smaller(ends[0], ends[1]), larger(ends[0], ends[1]));
            let crossing = Crossing { left, right, full_area: (bottom - top) * area_per_step };
            crossing.sweep(cell, |column, area| change(row, column, i64::from(winding) * area));
        }
    }
}

/// The part of an edge that lies in one row of pixels, or in each of several.
#[derive(Clone, Copy)]
pub(crate) struct Crossing<T> {
    /// The least and the greatest x.
    pub(crate) left: T,
    pub(crate) right: T,
    /// The area that it adds to a pixel that lies wholly to its right.
    pub(crate) full_area: T,
}

impl Crossing<f64> {
    /// Calls `change` with each pixel's column, and the difference in covered area from the pixel to its left.
    #[inline(always)]
    pub(crate) fn sweep(self, cell: &Cell, mut change: impl FnMut(usize, i64)) {
        let Self { left, right, full_area } = self;
        let (columns, mut before) = (cell.columns(left.floor(), right.floor() + 2.0), 0);
        for column in columns.start..columns.end.max(1) {
            let x = cell.left + column as f64;
            let area = (full_area * fraction_to_the_right(left - x, right - x) + 0.5) as i64;
            change(column, area - before);
            before = area;
        }
    }
}

impl<S: Simd> Crossing<f64x4<S>> {
    /// The area that each crossing covers in the pixel whose left side is at `x`, exactly as `sweep` finds it.
    #[inline(always)]
    pub(crate) fn areas(self, x: f64x4<S>) -> f64x4<S> {
        let (left, right) = (self.left - x, self.right - x);
        let (from, to) = (left.max(0.0).min(1.0), right.max(0.0).min(1.0));
        let within = 1.0 - (from + to) * 0.5;
        let across = ((to - from) * within - left.min(0.0)) / (right - left);
        let is_within =
            right.simd_le(0.0) | (left.simd_ge(0.0) & right.simd_le(1.0)) | left.simd_ge(1.0);
        (self.full_area * is_within.select(within, across) + 0.5).floor()
    }
}

/// The sign of a path's area: 1 or -1, so that exterior rings add and holes subtract; 0 if it is no
/// ring.
#[inline(always)]
pub(crate) fn winding(path: &Path) -> i32 {
    let sign = if path.is_clockwise == path.is_hole { 1 } else { -1 };
    if u32::from(path.dimension) == AREAS { sign } else { 0 }
}

/// The fraction of a pixel, spanning x from 0 to 1, that lies right of a line from `left` to
/// `right`.
#[inline(always)]
fn fraction_to_the_right(left: f64, right: f64) -> f64 {
    let (from, to) = (clamped(left, 0.0, 1.0), clamped(right, 0.0, 1.0));
    let within = 1.0 - (from + to) * 0.5;
    if right <= 0.0 || (left >= 0.0 && right <= 1.0) || left >= 1.0 {
        within
    } else {
        ((to - from) * within - smaller(left, 0.0)) / (right - left)
    }
}
