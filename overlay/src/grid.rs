//! The integer grid that polygons are computed on.

use tilery_vector::{PathKind, Point, Shapes};

use crate::areas::{Areas, GRID_BITS, Node};
use crate::rect::Rect;

/// The finest step whose inverse is still finite, as a power of two.
const MIN_EXPONENT: i32 = -1022;

/// A snapping grid whose step is a power of two. Every node is exactly an `f64`, so polygons that
/// are valid on the grid stay valid as coordinates.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Grid {
    step: f64,
    inverse_step: f64,
    /// The origin, in steps.
    origin: [i64; 2],
}

impl Grid {
    /// The finest grid that covers a bounding box.
    pub(crate) fn covering(extent: Rect<f64>) -> Self {
        let Rect { min, max } = if extent.is_empty() { Rect::around(&[[0.0; 2]]) } else { extent };
        // Halves cannot overflow when subtracted.
        let half_side = (max[0] / 2.0 - min[0] / 2.0).max(max[1] / 2.0 - min[1] / 2.0);
        let furthest = min.iter().chain(&max).fold(0.0, |far, value| value.abs().max(far));
        let bits_above = |value: f64| (value.to_bits() >> 52) as i32 - 1022;
        // The margin leaves room for rounding at both ends.
        let for_extent = bits_above(half_side * (1.0 + 1e-12)) + 1 - GRID_BITS as i32;
        let for_doubles = bits_above(furthest) - f64::MANTISSA_DIGITS as i32;
        let exponent = for_extent.max(for_doubles).max(MIN_EXPONENT);
        let step = f64::from_bits(((exponent + 1023) as u64) << 52);
        let mut grid = Self { step, inverse_step: 1.0 / step, origin: [0; 2] };
        grid.origin = grid.node(min);
        grid
    }

    /// A length rounded to an integer number of steps.
    #[inline]
    fn steps(&self, length: f64) -> i64 {
        // `round` is a library call on plain x86-64.
        let exact = length * self.inverse_step;
        let truncated = exact as i64;
        let rest = exact - truncated as f64;
        truncated + i64::from(rest >= 0.5) - i64::from(rest < -0.5)
    }

    /// The nearest column of nodes.
    pub(crate) fn column(&self, x: f64) -> i64 {
        self.steps(x) - self.origin[0]
    }

    /// The node nearest to a point of the covered bounding box.
    #[inline]
    pub(crate) fn node(&self, [x, y]: Point) -> Node {
        [self.steps(x) - self.origin[0], self.steps(y) - self.origin[1]]
    }

    #[inline]
    pub(crate) fn point(&self, node: Node) -> Point {
        // The outermost node may lie just past the largest number.
        let coordinate = |axis: usize| (node[axis] + self.origin[axis]) as f64 * self.step;
        [0, 1].map(|axis| coordinate(axis).clamp(f64::MIN, f64::MAX))
    }

    /// Adds a feature's rings to the feature in progress.
    pub(crate) fn push_rings(&self, areas: &Areas, feature: usize, out: &mut Shapes) {
        for ring in areas.rings(feature) {
            let kind = if areas.are_holes[ring] { PathKind::Hole } else { PathKind::Shell };
            out.push_path(kind, areas.ring(ring).iter().map(|&node| self.point(node)));
        }
    }
}
