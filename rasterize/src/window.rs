//! From map coordinates to pixels, and to the edges that matter there. `outlines.cuh` is the twin.

use std::ops::Range;

use tilery_geo::Bounds;
use tilery_gpu::shared_struct;
use tilery_vector::Point;

use crate::outlines::{Extent, Outlines, POINTS, Path, RUN_BITS, RUN_LEVELS};

/// Positions are clamped to this many pixels, within which no product overflows and errors stay
/// small.
const MAX_COORDINATE: f64 = (1_u64 << 46) as f64;
/// The maximum world copies that one window shows.
const MAX_COPIES: f64 = 8.0;

/// An unbounded north-up grid of pixels, with rows that count southwards.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RasterGrid {
    /// The north-west corner of pixel (0, 0).
    pub origin: (f64, f64),
    /// A pixel's width and height.
    pub pixel: (f64, f64),
}

impl RasterGrid {
    /// The coordinates of a rectangle of pixels, widened on each side.
    pub fn bounds(&self, corner: (i64, i64), size: (u32, u32), margin: f64) -> Bounds {
        let x = |column: f64| self.origin.0 + (corner.0 as f64 + column) * self.pixel.0;
        let y = |row: f64| self.origin.1 - (corner.1 as f64 + row) * self.pixel.1;
        let (right, bottom) = (f64::from(size.0) + margin, f64::from(size.1) + margin);
        Bounds { west: x(-margin), south: y(bottom), east: x(right), north: y(-margin) }
    }
}

shared_struct! {
    /// A rectangle of a grid, and the copies of the world that reach it.
    pub(crate) struct Window {
        scale: [f64; 2],
        offset: [f64; 2],
        /// The world's width in pixels.
        period: f64,
        /// How many pixels beyond its geometry a feature may show.
        margin: f64,
        corner: [f64; 2],
        size: [u32; 2],
        first_copy: i32,
        end_copy: i32,
    }
}

/// The range of world copies in which `extent` touches `bounds`.
pub(crate) fn copies(extent: Extent, bounds: &Bounds, period: Option<f64>) -> Range<i32> {
    let Some(period) = period else { return 0..1 };
    let first = ((bounds.west - f64::from(extent[2])) / period).ceil().clamp(-1e6, 1e6);
    let last = ((bounds.east - f64::from(extent[0])) / period).floor().clamp(-1e6, 1e6);
    let central = (bounds.centre().0 / period).round();
    first.max(central - MAX_COPIES / 2.0) as i32..last.min(central + MAX_COPIES / 2.0) as i32 + 1
}

/// A rectangle of pixels with integer edges. The right and bottom edges are exclusive.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cell {
    pub(crate) left: f64,
    pub(crate) top: f64,
    pub(crate) right: f64,
    pub(crate) bottom: f64,
}

impl Cell {
    pub(crate) fn width(&self) -> usize {
        (self.right - self.left) as usize
    }

    pub(crate) fn height(&self) -> usize {
        (self.bottom - self.top) as usize
    }

    /// The indices within the cell of the grid's columns from `first` up to `end`.
    #[inline(always)]
    pub(crate) fn columns(&self, first: f64, end: f64) -> Range<usize> {
        index_within(first, self.left, self.right)..index_within(end, self.left, self.right)
    }

    /// The indices within the cell of the grid's rows from `first` up to `end`.
    #[inline(always)]
    pub(crate) fn rows(&self, first: f64, end: f64) -> Range<usize> {
        index_within(first, self.top, self.bottom)..index_within(end, self.top, self.bottom)
    }

    #[inline(always)]
    fn overlap(&self, other: &Self) -> Option<Self> {
        let (left, right) = (larger(self.left, other.left), smaller(self.right, other.right));
        let (top, bottom) = (larger(self.top, other.top), smaller(self.bottom, other.bottom));
        (left < right && top < bottom).then_some(Self { left, top, right, bottom })
    }

    #[inline(always)]
    fn union(self, other: Self) -> Self {
        Self {
            left: smaller(self.left, other.left),
            top: smaller(self.top, other.top),
            right: larger(self.right, other.right),
            bottom: larger(self.bottom, other.bottom),
        }
    }
}

/// The index of a row or a column among those from `start` to `end`, or of the nearest of those.
#[inline(always)]
fn index_within(position: f64, start: f64, end: f64) -> usize {
    // Adding this leaves a whole number in the low bits, which takes a fraction of a checked cast's time.
    const SHIFT: f64 = (3_u64 << 51) as f64;
    (clamped(position, start, end) - start + SHIFT).to_bits() as u32 as usize
}

/// What a rasterizer does with a feature's edges, in pixels.
pub(crate) trait EdgeSink {
    /// Called before a path's edges.
    fn start_path(&mut self, path: &Path);
    fn edge(&mut self, from: Point, to: Point);
    /// As [`Self::edge`], with the index of the edge's first point.
    #[inline(always)]
    fn edge_at(&mut self, _index: usize, from: Point, to: Point) {
        self.edge(from, to);
    }
    /// Called for a run of edges wholly left of the cell, where only the y of its ends matters.
    fn edges_to_left(&mut self, from: f64, to: f64);
}

impl Window {
    pub(crate) fn new(
        grid: &RasterGrid,
        (corner, size): ((i64, i64), (u32, u32)),
        margin: f64,
        (period, copies): (Option<f64>, Range<i32>),
    ) -> Self {
        // The same terms as GDAL's inverse geotransform, so that ties fall the same way.
        let (width, height) = grid.pixel;
        Self {
            scale: [1.0 / width, -1.0 / height],
            offset: [-grid.origin.0 / width, grid.origin.1 / height],
            period: period.map_or(0.0, |period| period / width),
            margin,
            corner: [corner.0 as f64, corner.1 as f64],
            size: size.into(),
            first_copy: copies.start,
            end_copy: copies.end,
        }
    }

    pub(crate) fn cell(&self) -> Cell {
        let ([left, top], [width, height]) = (self.corner, self.size.map(f64::from));
        Cell { left, top, right: left + width, bottom: top + height }
    }

    #[inline(always)]
    fn pixel(&self, copy: i32, [x, y]: Point) -> Point {
        let across = self.offset[0] + f64::from(copy) * self.period;
        [across + x * self.scale[0], self.offset[1] + y * self.scale[1]]
            .map(|position| clamped(position, -MAX_COORDINATE, MAX_COORDINATE))
    }

    /// The pixels that geometry within a bounding box can change.
    #[inline(always)]
    fn reach(&self, copy: i32, [west, south, east, north]: [f64; 4]) -> Cell {
        let ([left, top], [right, bottom]) =
            (self.pixel(copy, [west, north]), self.pixel(copy, [east, south]));
        Cell {
            left: (left - self.margin).floor(),
            top: (top - self.margin).floor(),
            right: (right + self.margin).floor() + 1.0,
            bottom: (bottom + self.margin).floor() + 1.0,
        }
    }

    /// The part of the window that a feature can change, and the kinds of geometry in it.
    #[inline(always)]
    pub(crate) fn locate(&self, outlines: &Outlines, feature: usize) -> Option<(Cell, u32)> {
        let (corners, dimensions) = outlines.features.get(feature).map_or_else(
            || {
                let [x, y] = outlines.shapes.points()[feature];
                ([x, y, x, y], POINTS)
            },
            |feature| (feature.extent.map(f64::from), feature.dimensions),
        );
        let (window_cell, mut covered) = (self.cell(), None);
        for copy in self.first_copy..self.end_copy {
            if let Some(pixels) = self.reach(copy, corners).overlap(&window_cell) {
                covered = Some(covered.map_or(pixels, |before| pixels.union(before)));
            }
        }
        covered.map(|cell| (cell, dimensions))
    }

    /// A function from feature to window pixel, if each feature is a point that shows at most once.
    #[inline(always)]
    pub(crate) fn point_pixels(
        &self,
        outlines: &Outlines,
    ) -> Option<impl Fn(usize) -> Option<usize>> {
        let (points, [width, height]) = (outlines.shapes.points(), self.size.map(f64::from));
        (outlines.features.is_empty() && self.end_copy == self.first_copy + 1).then_some(
            #[inline(always)]
            move |feature: usize| {
                let [x, y] = self.pixel(self.first_copy, points[feature]);
                let (column, row) = (x.floor() - self.corner[0], y.floor() - self.corner[1]);
                ((0.0..width).contains(&column) && (0.0..height).contains(&row))
                    .then_some((row * width + column) as u32 as usize)
            },
        )
    }

    /// Passes to `sink` the edges of a feature's `dimensions` that can change `cell`.
    #[inline(always)]
    pub(crate) fn trace(
        &self,
        outlines: &Outlines,
        (feature, dimensions): (usize, u32),
        cell: &Cell,
        sink: &mut impl EdgeSink,
    ) {
        let points = outlines.shapes.points();
        for copy in self.first_copy..self.end_copy {
            let Some(feature) = outlines.features.get(feature) else {
                let point = self.pixel(copy, points[feature]);
                sink.start_path(&Path { dimension: POINTS as u16, ..bytemuck::Zeroable::zeroed() });
                sink.edge(point, point);
                continue;
            };
            for path in outlines.paths_of(feature) {
                if u32::from(path.dimension) & dimensions == 0
                    || self.reach(copy, path.extent.map(f64::from)).overlap(cell).is_none()
                {
                    continue;
                }
                // Each world copy of a polygon is filled as a separate polygon.
                sink.start_path(&Path { part: path.part ^ (copy as u32) << 28, ..*path });
                let (step, edges) =
                    (usize::from(u32::from(path.dimension) != POINTS), path.edges());
                let mut next = edges.start;
                while next < edges.end {
                    let (end, side) = self.next_run(outlines, copy, next..edges.end, cell);
                    let mut from = self.pixel(copy, points[next]);
                    match side {
                        Side::Near => {
                            for (index, &point) in (next..).zip(&points[next + step..end + step]) {
                                let to = self.pixel(copy, point);
                                sink.edge_at(index, if step == 0 { to } else { from }, to);
                                from = to;
                            }
                        }
                        Side::Left if step == 1 => {
                            sink.edges_to_left(from[1], self.pixel(copy, points[end])[1]);
                        }
                        _ => {}
                    }
                    next = end;
                }
            }
        }
    }

    /// The end of the longest run at the start of `edges` that can be handled at once, and its side
    /// of the cell.
    #[inline(always)]
    fn next_run(
        &self,
        outlines: &Outlines,
        copy: i32,
        edges: Range<usize>,
        cell: &Cell,
    ) -> (usize, Side) {
        if edges.len() <= 1 << RUN_BITS {
            return (edges.end, Side::Near);
        }
        let (mut end, mut side) = (edges.start, Side::Near);
        for level in 0..RUN_LEVELS {
            let shift = RUN_BITS * (level + 1);
            let run = edges.start >> shift;
            let reach = self.reach(copy, outlines.runs[level][run].map(f64::from));
            let run_side =
                if reach.bottom <= cell.top || reach.top >= cell.bottom || reach.left >= cell.right
                {
                    Side::Apart
                } else if reach.right <= cell.left {
                    Side::Left
                } else {
                    Side::Near
                };
            if level == 0 || run_side != Side::Near {
                (end, side) = (edges.end.min((run + 1) << shift), run_side);
            }
            if run_side == Side::Near {
                break;
            }
        }
        (end, side)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Near,
    Left,
    Apart,
}

/// The minimum. This and [`larger`] compile to one instruction, which `f64::min` and `f64::max` do
/// not.
#[inline(always)]
pub(crate) fn smaller<T: PartialOrd>(a: T, b: T) -> T {
    if b < a { b } else { a }
}

#[inline(always)]
pub(crate) fn larger<T: PartialOrd>(a: T, b: T) -> T {
    if a < b { b } else { a }
}

#[inline(always)]
pub(crate) fn clamped<T: PartialOrd>(value: T, low: T, high: T) -> T {
    smaller(larger(low, value), high)
}
