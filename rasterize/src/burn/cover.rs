//! Which pixels one feature covers, by GDAL's rules. `cover.cuh` is the twin.
//!
//! GDAL walks along a line from where it enters the raster. Here each row or step is worked out
//! from the line's own ends, which gives the same pixels wherever the image starts.

use std::ops::Range;

use tilery_vector::Point;

use crate::outlines::{AREAS, LINES, Path};
use crate::plan::PART_SIDE;
use crate::window::{Cell, EdgeSink, larger, smaller};

const ROW_WORDS: usize = PART_SIDE as usize / 64;
/// With `all_touched`, an edge that is narrower or lower than this runs along an axis.
const THIN: f64 = 0.01;
/// The distance within which an axis-aligned edge counts as on a pixel's border.
const ON_BORDER: f64 = 0.0001;

/// Rows of bits, all clear between features.
#[derive(Debug, Default)]
pub(super) struct Masks {
    /// Where the polygon in progress changes between outside and inside.
    crossings: Vec<[u64; ROW_WORDS]>,
    covered: Vec<[u64; ROW_WORDS]>,
}

pub(super) struct Cover<'a> {
    cell: Cell,
    all_touched: bool,
    masks: &'a mut Masks,
    path: Path,
    /// The rows that have crossings.
    crossed: Range<usize>,
}

impl<'a> Cover<'a> {
    #[inline(always)]
    pub(super) fn new(cell: Cell, all_touched: bool, masks: &'a mut Masks) -> Self {
        if masks.covered.is_empty() {
            masks.covered = vec![[0; ROW_WORDS]; PART_SIDE as usize];
            masks.crossings = masks.covered.clone();
        }
        Self { cell, all_touched, masks, path: bytemuck::Zeroable::zeroed(), crossed: 0..0 }
    }

    /// Calls `run` with the row and columns of each run of covered pixels, and clears them.
    #[inline(always)]
    pub(super) fn drain(mut self, mut run: impl FnMut(usize, Range<usize>)) {
        self.end_polygon();
        let width = self.cell.width();
        for (row, words) in self.masks.covered[..self.cell.height()].iter_mut().enumerate() {
            for (word, first) in words.iter_mut().zip((0..width).step_by(64)) {
                let mut bits = std::mem::take(word);
                while bits != 0 {
                    let start = bits.trailing_zeros();
                    let end = start + (bits >> start).trailing_ones();
                    bits &= u64::MAX.checked_shl(end).unwrap_or(0);
                    run(row, width.min(first + start as usize)..width.min(first + end as usize));
                }
            }
        }
    }

    #[inline(always)]
    fn end_polygon(&mut self) {
        let words = self.cell.width().div_ceil(64);
        for row in std::mem::take(&mut self.crossed) {
            let mut inside = 0;
            let crossings = &mut self.masks.crossings[row][..words];
            for (crossings, covered) in crossings.iter_mut().zip(&mut self.masks.covered[row]) {
                let bits = [1, 2, 4, 8, 16, 32]
                    .iter()
                    .fold(std::mem::take(crossings), |bits, by| bits ^ bits << by);
                *covered |= bits ^ inside;
                inside ^= (bits as i64 >> 63) as u64;
            }
        }
    }

    /// The rows whose centre lines lie from `top` to before `bottom`.
    #[inline(always)]
    fn crossed_rows(&mut self, top: f64, bottom: f64) -> Range<usize> {
        let rows = self.cell.rows((top - 0.5).ceil(), (bottom - 0.5).ceil());
        if self.crossed.is_empty() {
            self.crossed = rows.clone();
        } else if !rows.is_empty() {
            self.crossed = self.crossed.start.min(rows.start)..self.crossed.end.max(rows.end);
        }
        rows
    }

    /// Marks a rectangle of pixels, given by integer ranges of columns and rows.
    #[inline(always)]
    fn mark(&mut self, columns: Range<f64>, rows: Range<f64>) {
        let columns = self.cell.columns(columns.start, columns.end);
        for row in self.cell.rows(rows.start, rows.end) {
            for column in columns.clone() {
                self.masks.covered[row][column / 64] |= 1 << (column % 64);
            }
        }
    }

    #[inline(always)]
    fn fill_edge(&mut self, from: Point, to: Point) {
        let ([x0, y0], [x1, y1]) = if from[1] < to[1] { (from, to) } else { (to, from) };
        let runs_west = if self.path.is_clockwise == 0 { from[0] < to[0] } else { to[0] < from[0] };
        if y0 == y1 && y0 == y0.floor() + 0.5 && runs_west {
            let columns = (smaller(x0, x1) + 0.5).floor()..(larger(x0, x1) + 0.5).floor();
            self.mark(columns, y0 - 0.5..y0 + 0.5);
        }
        let width = self.cell.width();
        for row in self.crossed_rows(y0, y1) {
            let x = (self.cell.top + row as f64 + 0.5 - y0) * (x1 - x0) / (y1 - y0) + x0;
            let column = self.cell.columns((x + 0.5).floor(), 0.0).start;
            if column < width {
                self.masks.crossings[row][column / 64] ^= 1 << (column % 64);
            }
        }
    }

    /// Bresenham's line between the ends' pixels.
    #[inline(always)]
    fn bresenham(&mut self, from: Point, to: Point) {
        let corner = [self.cell.left, self.cell.top];
        let [start, end] =
            [from, to].map(|point| [0, 1].map(|axis| (point[axis].floor() - corner[axis]) as i64));
        let (size, change) =
            ([self.cell.width(), self.cell.height()], [end[0] - start[0], end[1] - start[1]]);
        let major = usize::from(change[0].abs() < change[1].abs());
        let (steps, rise) = (change[major].abs(), change[1 - major].abs());
        let (last, sign) =
            (size[major] as i64 - 1, change.map(|change| if change < 0 { -1 } else { 1 }));
        let (first_step, last_step) = if sign[major] > 0 {
            (-start[major], last - start[major])
        } else {
            (start[major] - last, start[major])
        };
        let (first_step, denominator) = (first_step.max(0), 2 * steps.max(1));
        let total = 2 * i128::from(first_step) * i128::from(rise) + i128::from(denominator / 2 - 1);
        let (mut risen, mut error) = if first_step == 0 {
            (0, total as i64)
        } else {
            ((total / i128::from(denominator)) as i64, (total % i128::from(denominator)) as i64)
        };
        for step in first_step..=last_step.min(steps) {
            let mut pixel = start;
            pixel[major] += sign[major] * step;
            pixel[1 - major] += sign[1 - major] * risen;
            let [column, row] = pixel.map(|index| index as usize);
            if column < size[0] && row < size[1] {
                self.masks.covered[row][column / 64] |= 1 << (column % 64);
            }
            error += 2 * rise;
            if error >= denominator {
                (risen, error) = (risen + 1, error - denominator);
            }
        }
    }

    /// Marks every pixel that an edge passes through, for `all_touched`.
    #[inline(always)]
    fn mark_touched(&mut self, from: Point, to: Point, is_ring: bool) {
        let ([x0, y0], [x1, y1]) = if to[0] < from[0] { (to, from) } else { (from, to) };
        let (top, bottom) = (smaller(y0, y1), larger(y0, y1));
        let is_dropped = |ends: [f64; 2]| {
            is_ring && ends.iter().all(|end| (end - (end + 0.5).floor()).abs() < ON_BORDER)
        };
        let pixels = |first: f64, last: f64| first.floor()..last.floor() + 1.0;
        if x1 - x0 < THIN {
            if !is_dropped([x0, x1]) {
                self.mark(pixels(x1, x1), pixels(top, bottom - ON_BORDER));
            }
        } else if bottom - top < THIN {
            if !is_dropped([y0, y1]) {
                self.mark(pixels(x0, x1 - ON_BORDER), pixels(y0, y0));
            }
        } else {
            let x_at = |y: f64| x0 + (y - y0) * (x1 - x0) / (y1 - y0);
            // A line that ends on a border does not enter the pixel beyond.
            let end = if y0 < y1 { bottom.ceil() } else { bottom.floor() + 1.0 };
            for row in self.cell.rows(top.floor(), end) {
                let y = self.cell.top + row as f64;
                let (first, end) = if y0 < y1 {
                    let leaves = if y + 1.0 >= y1 { x1 } else { x_at(y + 1.0) };
                    (if y <= y0 { x0 } else { x_at(y) }, leaves.ceil())
                } else {
                    let end = if y <= y1 { x1.ceil() } else { x_at(y).floor() + 1.0 };
                    (if y + 1.0 > y0 { x0 } else { x_at(y + 1.0) }, end)
                };
                self.mark(first.floor()..larger(end, first.floor() + 1.0), y..y + 1.0);
            }
        }
    }
}

impl EdgeSink for Cover<'_> {
    #[inline(always)]
    fn start_path(&mut self, path: &Path) {
        if path.part != self.path.part {
            self.end_polygon();
        }
        self.path = *path;
    }

    #[inline(always)]
    fn edge(&mut self, from: Point, to: Point) {
        match u32::from(self.path.dimension) {
            AREAS => {
                self.fill_edge(from, to);
                if self.all_touched {
                    self.mark_touched(from, to, true);
                }
            }
            LINES if self.all_touched => self.mark_touched(from, to, false),
            // GDAL visits a line's vertices backwards, which decides ties.
            LINES => self.bresenham(to, from),
            _ => {
                let [x, y] = to.map(f64::floor);
                self.mark(x..x + 1.0, y..y + 1.0);
            }
        }
    }

    #[inline(always)]
    fn edges_to_left(&mut self, from: f64, to: f64) {
        if u32::from(self.path.dimension) == AREAS {
            for row in self.crossed_rows(smaller(from, to), larger(from, to)) {
                self.masks.crossings[row][0] ^= 1;
            }
        }
    }
}
