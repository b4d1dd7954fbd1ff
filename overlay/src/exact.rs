//! Predicates on floating-point coordinates whose answers are exact.

use tilery_vector::Point;

/// Rounding changes the plain determinant by less than this fraction of its two products.
const ERROR_BOUND: f64 = 2.0 * f64::EPSILON;
/// Products below this may have lost bits by underflow.
const UNDERFLOW_BOUND: f64 = 1e-290;

/// About twice the area of a triangle, with the exact sign: positive if it turns left.
#[inline]
pub(crate) fn orient2d(a: Point, b: Point, c: Point) -> f64 {
    let (left, right) = ((b[0] - a[0]) * (c[1] - a[1]), (b[1] - a[1]) * (c[0] - a[0]));
    let plain = left - right;
    if plain.abs() > ERROR_BOUND * (left.abs() + right.abs()) + UNDERFLOW_BOUND {
        plain
    } else if c == a || c == b || a == b {
        0.0
    } else {
        exact_orient2d(a, b, c)
    }
}

/// 1 if `c` is left of the line from `a` to `b`, -1 if it is right of it, and 0 if it is on it.
#[inline]
pub(crate) fn side(a: Point, b: Point, c: Point) -> i8 {
    let turn = orient2d(a, b, c);
    i8::from(turn > 0.0) - i8::from(turn < 0.0)
}

/// Whether two edges whose bounding boxes meet share a point. Either may have no length.
#[inline]
pub(crate) fn edges_meet([a, b]: [Point; 2], [c, d]: [Point; 2]) -> bool {
    side(a, b, c) * side(a, b, d) <= 0 && side(c, d, a) * side(c, d, b) <= 0
}

/// `robust` is exact only while its products neither overflow nor underflow, so extreme coordinates
/// are first scaled by a power of two.
#[cold]
fn exact_orient2d(a: Point, b: Point, c: Point) -> f64 {
    let largest = [a, b, c].as_flattened().iter().fold(0.0, |max, value| value.abs().max(max));
    let scale = match largest {
        1e150.. => 2.0_f64.powi(-530),
        ..1e-50 => 2.0_f64.powi(600),
        _ => 1.0,
    };
    let [a, b, c] = [a, b, c].map(|[x, y]| robust::Coord { x: x * scale, y: y * scale });
    robust::orient2d(a, b, c)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sides_are_those_of_integers_at_every_scale() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let a = [random.i64(0..1 << 50), random.i64(0..1 << 50)];
            let step = [random.i64(0..1 << 49), random.i64(0..1 << 49)];
            let b = [0, 1].map(|axis| a[axis] + step[axis] + random.i64(0..2));
            let c = [0, 1].map(|axis| a[axis] + 2 * step[axis] + random.i64(0..3));
            let scale = 2.0_f64.powi(random.i32(-1000..960));
            let [p, q, r] = [a, b, c].map(|node| node.map(|value| value as f64 * scale));
            assert_eq!(i128::from(side(p, q, r)), crate::areas::orient2d(a, b, c).signum());
        }
    }
}
