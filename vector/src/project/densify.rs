//! Densification: adds vertices where a straight edge becomes a curve in the target CRS.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::plane::Chord;
use crate::{Point, Shapes};

/// An edge is halved when its midpoint strays by more than this fraction of its length.
const BEND: f64 = 1e-3;
/// An edge is not halved for straying less than this many degrees of the equator: about half a metre.
const MIN_BEND: f64 = 5e-6;
/// Edges shorter than this many degrees are taken to be straight.
const SHORT: f64 = 0.02;
/// Edges longer than this many degrees are always halved: the middle of an S does not stray.
const LONG: f64 = 8.0;

/// How many times an edge may be halved, and how many vertices a layer may gain.
pub(super) struct VertexBudget {
    depth: u32,
    max_vertices: usize,
    used: AtomicUsize,
}

impl VertexBudget {
    pub(super) fn none() -> Self {
        Self { depth: 0, max_vertices: 0, used: AtomicUsize::new(0) }
    }

    /// The result of the finest attempt that stays within the budget for a layer of this size.
    ///
    /// Only an attempt's total decides that, so the order of threads cannot change the result.
    pub(super) fn finest(shapes: &Shapes, attempt: impl Fn(&Self) -> Shapes) -> Shapes {
        let count = shapes.points().len();
        let max_vertices = (4 * count + (1 << 23)).min(Shapes::MAX_POINTS.saturating_sub(count));
        let within_budget = [12, 6, 4, 2].into_iter().find_map(|depth| {
            let budget = Self { depth, max_vertices, used: AtomicUsize::new(0) };
            Some(attempt(&budget)).filter(|_| !budget.is_spent())
        });
        within_budget.unwrap_or_else(|| attempt(&Self::none()))
    }

    pub(super) fn is_none(&self) -> bool {
        self.depth == 0
    }

    fn is_spent(&self) -> bool {
        self.used.load(Relaxed) > self.max_vertices
    }
}

/// A source point and its projection, if it has one.
type Sample = (Point, Option<Point>);

/// Projects paths, and subdivides the edges that bend.
pub(super) struct Densifier<'a, Projection> {
    pub(super) project: Projection,
    /// The length of a degree in the source's units and in the target's.
    pub(super) degree: [f64; 2],
    /// Set if projected points are known only up to this period in x.
    pub(super) period: Option<f64>,
    pub(super) budget: &'a VertexBudget,
}

impl<Projection: Fn(Point) -> Option<Point>> Densifier<'_, Projection> {
    /// The projected path, without the points that cannot be projected.
    pub(super) fn follow(&self, path: &[Point]) -> Vec<Point> {
        let mut out = Vec::with_capacity(path.len());
        let mut previous = None;
        for &point in path {
            let (sample, count) = ((point, (self.project)(point)), out.len());
            if let Some(previous) = previous.filter(|_| !self.budget.is_spent()) {
                self.halve(previous, sample, self.budget.depth, &mut out);
            }
            if out.len() > count {
                self.budget.used.fetch_add(out.len() - count, Relaxed);
            }
            out.extend(sample.1);
            previous = Some(sample);
        }
        out
    }

    /// Adds the projected points that belong between two samples.
    fn halve(&self, a: Sample, b: Sample, depth: u32, out: &mut Vec<Point>) {
        let length = (b.0[0] - a.0[0]).abs().max((b.0[1] - a.0[1]).abs()) / self.degree[0];
        let ends = a.1.zip(b.1);
        // Beside a pole even a short edge sweeps through many longitudes.
        let sweeps = |(a, b): (Point, Point)| {
            self.period.is_some() && (b[0] - a[0]).abs() > SHORT * self.degree[1]
        };
        if depth == 0 || (length < SHORT && !ends.is_some_and(sweeps)) {
            return;
        }
        let point = [0, 1].map(|axis| a.0[axis].midpoint(b.0[axis]));
        let middle = (point, (self.project)(point));
        let is_needed = match (ends, middle.1) {
            (Some((a, b)), Some(middle)) => length > LONG || self.bends(a, middle, b),
            // Halving closes in on where the edge leaves the map.
            _ => a.1.or(b.1).or(middle.1).is_some(),
        };
        if is_needed {
            self.halve(a, middle, depth - 1, out);
            out.extend(middle.1);
            self.halve(middle, b, depth - 1, out);
        }
    }

    fn bends(&self, a: Point, middle: Point, b: Point) -> bool {
        let [a, b] = [a, b].map(|end| {
            let x = end[0] - middle[0];
            [self.period.map_or(x, |period| x - period * (x / period).round()), end[1] - middle[1]]
        });
        let length = (b[0] - a[0]).hypot(b[1] - a[1]);
        let limit = (BEND * length).max(MIN_BEND * self.degree[1]);
        Chord::new(a, b).squared_distance([0.0; 2]) > limit * limit
    }
}
