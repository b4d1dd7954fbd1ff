//! Dashes and line caps. `pattern.cuh` is the twin.
//!
//! A pixel in a gap, or beyond a cap, is given a distance from the line that puts it outside the stroke.
//! Dashes are measured from the start of the whole path, so they continue from tile to tile.

use fearless_simd::Simd;
use tilery_gpu::shared_struct;
use tilery_vector::Point;

use super::coverage::Coverage;
use super::symbol::Symbol;
use crate::outlines::{LINES, Path};
use crate::window::{EdgeSink, clamped, larger, smaller};

const MAX_LENGTHS: usize = 8;
/// A line runs this many pixels past a flat end, so that no seam shows where the next line begins.
const END_OVERLAP: f64 = 0.5;

/// The shape of the ends of lines and dashes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LineCap {
    /// A half circle around the end.
    #[default]
    Round,
    /// Flat, at the end.
    Butt,
    /// Flat, half the width beyond the end.
    Square,
}

shared_struct! {
    pub(crate) struct Pattern {
        /// Where each dash and each gap ends, from the start of the pattern.
        ends: [f32; MAX_LENGTHS],
        /// The number of dashes and gaps: even, and zero for a solid line.
        count: u32,
        cap: u32,
        is_in_widths: u32,
    }
}

/// The dashes and the caps of a stroke.
#[derive(Clone, Copy, Debug)]
pub struct LinePattern(pub(super) Pattern);

impl LinePattern {
    /// Takes the lengths of dashes and gaps in turn, in pixels, or none for a solid line. An odd number
    /// is repeated, as in SVG. `None` if that makes over eight, one is negative, or all are zero.
    pub fn new(lengths: &[f32], cap: LineCap) -> Option<Self> {
        let (count, mut ends, mut total) =
            (lengths.len() << (lengths.len() % 2), [0.0; MAX_LENGTHS], 0.0);
        for (end, length) in ends.get_mut(..count)?.iter_mut().zip(lengths.iter().cycle()) {
            total += length;
            *end = total;
        }
        let is_valid =
            lengths.iter().all(|&length| length >= 0.0) && (count == 0 || total.is_normal());
        is_valid.then_some(Self(Pattern {
            ends,
            count: count as u32,
            cap: cap as u32,
            is_in_widths: 0,
        }))
    }

    /// Takes the lengths as multiples of the stroke's width.
    pub fn in_widths(self) -> Self {
        Self(Pattern { is_in_widths: 1, ..self.0 })
    }

    pub(super) fn scaled(self, by: f32) -> Self {
        let by = if self.0.is_in_widths == 0 { by } else { 1.0 };
        Self(Pattern { ends: self.0.ends.map(|end| end * by), ..self.0 })
    }

    /// How many times further a cap's corner is from the line's end than a round cap's edge.
    pub(super) fn stretch(&self) -> f32 {
        if self.0.cap == LineCap::Square as u32 { 1.75 } else { 1.0 }
    }
}

/// A pattern on one path.
struct Stroke<'a> {
    pattern: &'a Pattern,
    half_width: f64,
    radius: f64,
    is_open: bool,
    /// The path's length in pixels.
    total: f64,
}

impl Stroke<'_> {
    /// How far a position along the path is from the nearest dash. It is negative within one.
    #[inline(always)]
    fn gap(&self, position: f64) -> f64 {
        let Pattern { ends, count, is_in_widths, .. } = self.pattern;
        let unit = if *is_in_widths == 0 { 1.0 } else { 2.0 * self.half_width };
        let end = |index: u32| f64::from(ends[index as usize]) * unit;
        let period = end(count - 1);
        let phase = position - (position / period).floor() * period;
        let mut gap = smaller(period - phase, phase + period - end(count - 2));
        for dash in (0..*count).step_by(2) {
            let start = if dash == 0 { 0.0 } else { end(dash - 1) };
            gap = smaller(gap, larger(start - phase, phase - end(dash)));
        }
        gap
    }

    /// The squared distance that stands for a pixel near the edge from `start` to `end` along the path.
    #[inline(always)]
    fn measure(&self, [start, end]: [f64; 2], offset: Point, edge: Point, along: f64) -> f64 {
        if end <= start {
            return f64::INFINITY;
        }
        let (is_round, is_square) =
            (self.pattern.cap == LineCap::Round as u32, self.pattern.cap == LineCap::Square as u32);
        let is_beyond_end = (start == 0.0 && along < 0.0) || (end == self.total && along > 1.0);
        let is_extended = is_square && self.is_open && is_beyond_end;
        let square = squared_distance(
            offset,
            edge,
            if is_extended { along } else { clamped(along, 0.0, 1.0) },
        );
        let position = start + along * (end - start);
        let gap = match self.pattern.count {
            0 => f64::NEG_INFINITY,
            _ if self.is_open => self.gap(clamped(position, 0.0, self.total)),
            _ => self.gap(position),
        };
        let past_end = larger(-position, position - self.total) - END_OVERLAP;
        let outside = if self.is_open { larger(gap, past_end) } else { gap };
        if self.radius > 0.0 {
            // Between the two sides of a casing, a greater distance would be stroked.
            return if outside > 0.0 { f64::INFINITY } else { square };
        } else if is_round {
            return square + larger(gap, 0.0) * larger(gap, 0.0);
        }
        let least = larger(if is_square { outside } else { outside + self.half_width }, 0.0);
        larger(square, least * least)
    }
}

/// The squared distance from `offset` to the point at a fraction of an edge.
#[inline(always)]
fn squared_distance([x, y]: Point, [dx, dy]: Point, along: f64) -> f64 {
    let (x, y) = (x - along * dx, y - along * dy);
    x * x + y * y
}

/// The coverage of a stroke that has dashes, or caps that are not round.
pub(super) struct PatternedCoverage<'a, 'b, S> {
    coverage: &'a mut Coverage<'b, S>,
    stroke: Stroke<'a>,
    /// Each point's distance along its path, and the pixels in a unit of that.
    lengths: (&'a [f64], f64),
}

impl<'a, 'b, S> PatternedCoverage<'a, 'b, S> {
    #[inline(always)]
    pub(super) fn new(
        coverage: &'a mut Coverage<'b, S>,
        (symbol, pattern): (&Symbol, &'a Pattern),
        lengths: (&'a [f64], f64),
    ) -> Self {
        let (half_width, radius) = (symbol.half_width.into(), symbol.radius.into());
        let stroke = Stroke { pattern, half_width, radius, is_open: false, total: 0.0 };
        Self { coverage, stroke, lengths }
    }
}

impl<S: Simd> EdgeSink for PatternedCoverage<'_, '_, S> {
    #[inline(always)]
    fn start_path(&mut self, path: &Path) {
        self.coverage.start_path(path);
        self.stroke.is_open = u32::from(path.dimension) == LINES;
        self.stroke.total = self.lengths.0[path.end as usize - 1] * self.lengths.1;
    }

    #[inline(always)]
    fn edge(&mut self, from: Point, to: Point) {
        self.coverage.edge(from, to);
    }

    #[inline(always)]
    fn edge_at(&mut self, index: usize, from: Point, to: Point) {
        let (stroke, ends) =
            (&self.stroke, [index, index + 1].map(|at| self.lengths.0[at] * self.lengths.1));
        self.coverage.add_edge(
            (from, to),
            #[inline(always)]
            |offset, edge, along| stroke.measure(ends, offset, edge, along),
        );
    }

    #[inline(always)]
    fn edges_to_left(&mut self, from: f64, to: f64) {
        self.coverage.edges_to_left(from, to);
    }
}
