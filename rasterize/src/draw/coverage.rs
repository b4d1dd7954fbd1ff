//! How much of each pixel a feature fills, and how far its edges are. `draw.cu` is the twin.
//!
//! The minimum distance to any edge gives strokes their round joins and caps, and points their
//! circles.

use tilery_vector::Point;

use super::symbol::{GROUP, Symbol};
use crate::areas::{Precision, winding};
use crate::outlines::Path;
use crate::window::{Cell, EdgeSink, clamped, larger, smaller};

const PRECISION: Precision = Precision { steps: 4096.0, area_per_step: 16.0 };
pub(super) const FULL_AREA: f32 = (PRECISION.steps * PRECISION.area_per_step) as f32;
pub(super) const FAR: f32 = f32::INFINITY;

pub(super) struct Coverage<'a> {
    cell: Cell,
    width: usize,
    reach: f64,
    /// How each pixel's signed area differs from that of the one to its left.
    areas: &'a mut [i32],
    /// Each pixel's squared distance to the nearest edge.
    nearest: &'a mut [f32],
    winding: i32,
}

impl<'a> Coverage<'a> {
    /// Starts a feature in a cell, whose width must be a multiple of `GROUP`.
    #[inline(always)]
    pub(super) fn new(
        cell: Cell,
        symbol: &Symbol,
        areas: &'a mut [i32],
        nearest: &'a mut [f32],
    ) -> Self {
        let (width, pixels) = (cell.width(), cell.width() * cell.height());
        let (areas, nearest) = (&mut areas[..pixels], &mut nearest[..pixels]);
        Self { cell, width, reach: symbol.reach.into(), areas, nearest, winding: 0 }
    }

    /// Calls `group` with the row, index, areas and distances of each non-empty group, and clears
    /// them.
    #[inline(always)]
    pub(super) fn drain(self, mut group: impl FnMut(usize, usize, &[i32; GROUP], &[f32; GROUP])) {
        let rows =
            self.areas.chunks_exact_mut(self.width).zip(self.nearest.chunks_exact_mut(self.width));
        for (row, (changes, nearest)) in rows.enumerate() {
            let mut area = 0_i32;
            let groups =
                changes.as_chunks_mut::<GROUP>().0.iter_mut().zip(nearest.as_chunks_mut().0);
            for (index, (changes, nearest)) in groups.enumerate() {
                let mut areas = [area; GROUP];
                let is_uniform = changes.iter().fold(0, |any, change| any | change) == 0;
                if !is_uniform {
                    for (pixel_area, change) in areas.iter_mut().zip(std::mem::take(changes)) {
                        area = area.wrapping_add(change);
                        *pixel_area = area;
                    }
                }
                let nearest = std::mem::replace(nearest, [FAR; GROUP]);
                if !is_uniform
                    | (area != 0)
                    | nearest.iter().fold(false, |any, &square| any | (square < FAR))
                {
                    group(row, index, &areas, &nearest);
                }
            }
        }
    }

    /// Adds the area to the right of an edge, row by row.
    #[inline(always)]
    fn fill(&mut self, from: Point, to: Point) {
        PRECISION.sweep(&self.cell, (from, to, self.winding), |row, column, change| {
            let delta = &mut self.areas[row * self.width + column];
            *delta = delta.wrapping_add(change as i32);
        });
    }

    /// Adds an edge. `measure` gives a pixel's squared distance from the stroke's centre line, given its
    /// offset from `from`, the edge as a vector, and the fraction of the edge at which it lies.
    #[inline(always)]
    pub(super) fn add_edge(
        &mut self,
        (from, to): (Point, Point),
        measure: impl Fn(Point, Point, f64) -> f64,
    ) {
        if self.winding != 0 {
            self.fill(from, to);
        }
        if self.reach > 0.0 {
            self.update_distances(from, to, measure);
        }
    }

    /// Lowers the distance of each pixel that is within reach of an edge.
    #[inline(always)]
    fn update_distances(
        &mut self,
        [x0, y0]: Point,
        [x1, y1]: Point,
        measure: impl Fn(Point, Point, f64) -> f64,
    ) {
        let (dx, dy, reach) = (x1 - x0, y1 - y0, self.reach);
        let length = dx * dx + dy * dy;
        let inverse = if length > 1e-18 { 1.0 / length } else { 0.0 };
        let centres = |a: f64, b: f64| {
            ((smaller(a, b) - reach - 0.5).ceil(), (larger(a, b) + reach + 0.5).floor())
        };
        let (first, end) = centres(y0, y1);
        for row in self.cell.rows(first, end) {
            let y = self.cell.top + row as f64 + 0.5 - y0;
            let (first, end) = if dx.abs() > 4.0 && dy.abs() > 1.0 {
                let x_at = |y: f64| x0 + clamped(y / dy, 0.0, 1.0) * dx;
                centres(x_at(y - reach), x_at(y + reach))
            } else {
                centres(x0, x1)
            };
            for column in self.cell.columns(first, end) {
                let x = self.cell.left + f64::from(column as i32) + 0.5 - x0;
                let square = measure([x, y], [dx, dy], (x * dx + y * dy) * inverse);
                let nearest = &mut self.nearest[row * self.width + column];
                *nearest = smaller(*nearest, square as f32);
            }
        }
    }
}

/// The squared distance from `offset` to the point at a fraction of an edge.
#[inline(always)]
pub(super) fn squared_distance([x, y]: Point, [dx, dy]: Point, along: f64) -> f64 {
    let (x, y) = (x - along * dx, y - along * dy);
    x * x + y * y
}

impl EdgeSink for Coverage<'_> {
    #[inline(always)]
    fn start_path(&mut self, path: &Path) {
        self.winding = winding(path);
    }

    #[inline(always)]
    fn edge(&mut self, from: Point, to: Point) {
        self.add_edge(
            (from, to),
            #[inline(always)]
            |offset, edge, along| squared_distance(offset, edge, clamped(along, 0.0, 1.0)),
        );
    }

    #[inline(always)]
    fn edges_to_left(&mut self, from: f64, to: f64) {
        if self.winding != 0 {
            self.fill([self.cell.left - 1.0, from], [self.cell.left - 1.0, to]);
        }
    }
}
