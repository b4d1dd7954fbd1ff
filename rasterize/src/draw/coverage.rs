//! How much of each pixel a feature fills, and how far its edges are. `draw.cu` is the twin.
//!
//! The minimum distance to any edge gives strokes their round joins and caps, and points their
//! circles.

use std::ops::Range;

use fearless_simd::f64x4;
use fearless_simd::prelude::*;
use tilery_vector::Point;

use super::fill::CrossingQueue;
use super::planes::{CoverageSink, Planes};
use super::symbol::{GROUP, Symbol};
use crate::areas::winding;
use crate::outlines::Path;
use crate::window::{Cell, EdgeSink, clamped, larger, smaller};

/// An edge that reaches no more groups across, or no more rows, is measured in all of its bounding box.
const FEW_GROUPS: usize = 2;
const FEW_ROWS: usize = 4;

pub(super) struct Coverage<'a, S> {
    simd: S,
    cell: Cell,
    reach: f64,
    planes: &'a mut Planes,
    crossings: &'a mut CrossingQueue,
    winding: f64,
}

impl<'a, S: Simd> Coverage<'a, S> {
    /// Starts a feature in a cell, whose width must be a multiple of `GROUP`.
    #[inline(always)]
    pub(super) fn new(
        simd: S,
        (cell, symbol): (Cell, &Symbol),
        (planes, crossings): (&'a mut Planes, &'a mut CrossingQueue),
    ) -> Self {
        planes.start(&cell);
        Self { simd, cell, reach: symbol.reach.into(), planes, crossings, winding: 0.0 }
    }

    /// Passes everything that is covered to `sink`.
    #[inline(always)]
    pub(super) fn drain(self, sink: &mut impl CoverageSink) {
        self.crossings.flush((self.simd, &self.cell, self.planes));
        self.planes.drain(self.simd, sink);
    }

    /// Adds the area to the right of an edge, if it is part of a ring.
    #[inline(always)]
    fn fill(&mut self, from: Point, to: Point) {
        if self.winding != 0.0 {
            self.crossings.add((self.simd, &self.cell, self.planes), (from, to, self.winding));
        }
    }

    /// Adds an edge of a stroke. `measure` gives a pixel's squared distance from the stroke's centre line,
    /// given its offset from `from`, the edge as a vector, and the fraction of the edge at which it lies.
    #[inline(always)]
    pub(super) fn add_edge(
        &mut self,
        (from, to): (Point, Point),
        measure: impl Fn(Point, Point, f64) -> f64,
    ) {
        self.fill(from, to);
        let (edge, cell) = (Edge::new(from, to, self.reach), self.cell);
        let Edge { vector: [dx, dy], inverse, .. } = edge;
        for row in edge.rows(&cell) {
            let y = centre(cell.top, row) - from[1];
            for column in edge.columns_at(&cell, y) {
                let x = centre(cell.left, column) - from[0];
                let square = measure([x, y], [dx, dy], (x * dx + y * dy) * inverse);
                let nearest = &mut self.planes.nearest(row, column / GROUP)[column % GROUP];
                *nearest = smaller(*nearest, square as f32);
            }
        }
    }

    /// Lowers the distances of one group in each of some rows to those from a solid edge. The distances
    /// of pixels that are out of its reach change no colour.
    #[inline(always)]
    fn measure_groups(&mut self, edge: &Edge, index: usize, rows: Range<usize>) {
        let offsets = f64x4::simd_from(self.simd, [0.0, 1.0, 2.0, 3.0]);
        let centres = offsets + centre(self.cell.left, index * GROUP);
        let (low, high) = (centres - edge.from[0], centres + 4.0 - edge.from[0]);
        let mut row_centre = centre(self.cell.top, rows.start);
        for row in rows {
            let y = row_centre - edge.from[1];
            let squares = edge.squared_distances(low, y).narrow(edge.squared_distances(high, y));
            let nearest = self.planes.nearest(row, index);
            *nearest = squares.min(*nearest).into();
            row_centre += 1.0;
        }
    }
}

impl<S: Simd> EdgeSink for Coverage<'_, S> {
    #[inline(always)]
    fn start_path(&mut self, path: &Path) {
        self.winding = winding(path).into();
    }

    #[inline(always)]
    fn edge(&mut self, from: Point, to: Point) {
        self.fill(from, to);
        if self.reach == 0.0 {
            return;
        }
        let (edge, cell) = (Edge::new(from, to, self.reach), self.cell);
        let (rows, groups) = (edge.rows(&cell), groups_of(edge.columns(&cell)));
        if (groups.len() <= FEW_GROUPS) | (rows.len() <= FEW_ROWS) {
            for index in groups {
                self.measure_groups(&edge, index, rows.clone());
            }
            return;
        }
        for row in rows {
            for index in groups_of(edge.columns_at(&cell, centre(cell.top, row) - from[1])) {
                self.measure_groups(&edge, index, row..row + 1);
            }
        }
    }

    #[inline(always)]
    fn edges_to_left(&mut self, from: f64, to: f64) {
        self.fill([self.cell.left - 1.0, from], [self.cell.left - 1.0, to]);
    }
}

/// An edge of a stroke, which can change the pixels whose centres are within `reach` of it.
struct Edge {
    from: Point,
    to: Point,
    vector: Point,
    /// One over the squared length.
    inverse: f64,
    reach: f64,
}

impl Edge {
    #[inline(always)]
    fn new(from: Point, to: Point, reach: f64) -> Self {
        let vector @ [dx, dy] = [to[0] - from[0], to[1] - from[1]];
        let length = dx * dx + dy * dy;
        Self { from, to, vector, inverse: if length > 1e-18 { 1.0 / length } else { 0.0 }, reach }
    }

    /// The first and the end of the rows or columns that are within reach of a stretch of their axis.
    #[inline(always)]
    fn near(&self, a: f64, b: f64) -> (f64, f64) {
        ((smaller(a, b) - self.reach - 0.5).ceil(), (larger(a, b) + self.reach + 0.5).floor())
    }

    #[inline(always)]
    fn rows(&self, cell: &Cell) -> Range<usize> {
        let (first, end) = self.near(self.from[1], self.to[1]);
        cell.rows(first, end)
    }

    #[inline(always)]
    fn columns(&self, cell: &Cell) -> Range<usize> {
        let (first, end) = self.near(self.from[0], self.to[0]);
        cell.columns(first, end)
    }

    /// The columns within reach in the row whose centre is `y` below the start of the edge.
    #[inline(always)]
    fn columns_at(&self, cell: &Cell, y: f64) -> Range<usize> {
        let [dx, dy] = self.vector;
        if dx.abs() <= 4.0 || dy.abs() <= 1.0 {
            return self.columns(cell);
        }
        let x_at = |y: f64| self.from[0] + clamped(y / dy, 0.0, 1.0) * dx;
        let (first, end) = self.near(x_at(y - self.reach), x_at(y + self.reach));
        cell.columns(first, end)
    }

    /// The squared distances of four points, given their offsets from the start of the edge.
    #[inline(always)]
    fn squared_distances<S: Simd>(&self, x: f64x4<S>, y: f64) -> f64x4<S> {
        let [dx, dy] = self.vector;
        let along = ((x * dx + y * dy) * self.inverse).max(0.0).min(1.0);
        let (x, y) = (x - along * dx, y - along * dy);
        x * x + y * y
    }
}

/// The position of the centre of a row or a column, given that of the first one's side.
#[inline(always)]
fn centre(first: f64, index: usize) -> f64 {
    first + f64::from(index as i32) + 0.5
}

/// The groups that hold some columns.
#[inline(always)]
fn groups_of(columns: Range<usize>) -> Range<usize> {
    columns.start / GROUP..columns.end.div_ceil(GROUP)
}
