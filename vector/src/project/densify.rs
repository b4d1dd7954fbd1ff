//! Adding vertices where a straight edge bends on its way to another map.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::plane::Chord;
use crate::{Point, Shapes};

/// An edge is halved when its middle strays by more than this share of its length,
const BEND: f64 = 1e-3;
/// and by more than this many degrees of the equator: about half a metre.
const MIN_BEND: f64 = 5e-6;
/// Edges shorter than this many degrees are straight enough without a look.
const SHORT: f64 = 0.02;
/// Edges longer than this many degrees are always halved: the middle of an S does not stray.
const LONG: f64 = 8.0;

/// How many times an edge may be halved, and how many vertices a layer may gain.
pub(super) struct Allowance {
    depth: u32,
    most: usize,
    used: AtomicUsize,
}

impl Allowance {
    pub(super) fn none() -> Self {
        Self { depth: 0, most: 0, used: AtomicUsize::new(0) }
    }

    /// The result of the finest attempt that stays within bounds for a layer of this size.
    ///
    /// Whether an attempt does is a matter of its total alone, so threads cannot change the result.
    pub(super) fn finest(shapes: &Shapes, attempt: impl Fn(&Self) -> Shapes) -> Shapes {
        let count = shapes.points().len();
        let most = (4 * count + (1 << 23)).min(Shapes::MAX_POINTS.saturating_sub(count));
        let within_bounds = [12, 6, 4, 2].into_iter().find_map(|depth| {
            let allowance = Self { depth, most, used: AtomicUsize::new(0) };
            Some(attempt(&allowance)).filter(|_| !allowance.is_spent())
        });
        within_bounds.unwrap_or_else(|| attempt(&Self::none()))
    }

    pub(super) fn is_none(&self) -> bool {
        self.depth == 0
    }

    fn is_spent(&self) -> bool {
        self.used.load(Relaxed) > self.most
    }
}

/// A point, and its image if it has one.
type Sample = (Point, Option<Point>);

/// Follows straight edges through a mapping.
pub(super) struct Densifier<'a, Image> {
    pub(super) image: Image,
    /// The length of a degree before and after the mapping.
    pub(super) degree: [f64; 2],
    /// Set if images are known only up to this period in x.
    pub(super) period: Option<f64>,
    pub(super) allowance: &'a Allowance,
}

impl<Image: Fn(Point) -> Option<Point>> Densifier<'_, Image> {
    /// The image of a path, without the points that have none.
    pub(super) fn follow(&self, path: &[Point]) -> Vec<Point> {
        let mut out = Vec::with_capacity(path.len());
        let mut previous = None;
        for &point in path {
            let (sample, count) = ((point, (self.image)(point)), out.len());
            if let Some(previous) = previous.filter(|_| !self.allowance.is_spent()) {
                self.halve(previous, sample, self.allowance.depth, &mut out);
            }
            if out.len() > count {
                self.allowance.used.fetch_add(out.len() - count, Relaxed);
            }
            out.extend(sample.1);
            previous = Some(sample);
        }
        out
    }

    /// Adds the images that belong between two samples.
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
        let middle = (point, (self.image)(point));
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
