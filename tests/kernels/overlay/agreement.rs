//! Whether two overlays gave the same pieces.

use std::sync::Arc;

use tilery_overlay::Outcome;
use tilery_vector::{PathKind, Point, Shapes};

type Polygon<'a> = Vec<&'a [Point]>;

/// Requires the same sources in the same order, and for each the same exterior rings with the same
/// holes, to within a step of the grid along each axis. Rings may come in any order and start
/// anywhere.
pub(crate) fn check(
    layers: &[Arc<Shapes>; 2],
    actual: &Outcome,
    expected: &Outcome,
) -> Result<(), String> {
    if actual.sources != expected.sources {
        let at = actual.sources.iter().zip(&expected.sources).take_while(|(a, b)| a == b).count();
        let [actual, expected] = [actual, expected].map(|outcome| outcome.sources.get(at));
        return Err(format!("piece {at} is from {actual:?}, not {expected:?}"));
    }
    let step = grid_step(layers);
    let same_polygon = |a: &Polygon, b: &Polygon| {
        same_ring(a[0], b[0], step) && pair_off(&a[1..], &b[1..], |a, b| same_ring(a, b, step))
    };
    for (piece, sources) in actual.sources.iter().enumerate() {
        let [a, b] = [actual, expected].map(|outcome| polygons(&outcome.shapes, piece));
        if !pair_off(&a, &b, same_polygon) {
            return Err(format!("the piece from {sources:?} is\n{a:?}, not\n{b:?}"));
        }
    }
    Ok(())
}

/// The step of a 50-bit grid over both layers, which lie about the origin.
fn grid_step(layers: &[Arc<Shapes>; 2]) -> f64 {
    let extent = |axis: usize| {
        let values = layers.iter().flat_map(|layer| layer.points()).map(|point| point[axis]);
        values.clone().fold(0.0, f64::max) - values.fold(0.0, f64::min)
    };
    (extent(0).max(extent(1)).log2().floor() + 1.0 - 50.0).exp2()
}

fn polygons(shapes: &Shapes, feature: usize) -> Vec<Polygon<'_>> {
    let mut all: Vec<Polygon> = Vec::new();
    for (kind, closed) in shapes.paths(feature) {
        match all.last_mut() {
            Some(polygon) if kind == PathKind::Hole => polygon.push(&closed[1..]),
            _ => all.push(vec![&closed[1..]]),
        }
    }
    all
}

fn pair_off<T>(a: &[T], b: &[T], same: impl Fn(&T, &T) -> bool) -> bool {
    let mut rest: Vec<_> = b.iter().collect();
    a.len() == b.len()
        && a.iter().all(|item| {
            rest.iter().position(|other| same(item, other)).map(|at| rest.swap_remove(at)).is_some()
        })
}

/// Whether two rings agree. Either may have more vertices along a straight edge: where a hole
/// touches its exterior ring, the CPU adds one only if it had to cut the feature.
fn same_ring(a: &[Point], b: &[Point], step: f64) -> bool {
    let near = |p: Point, q: Point| (p[0] - q[0]).abs() <= step && (p[1] - q[1]).abs() <= step;
    let lies_on = |p: Point, from: Point, to: Point| {
        let [across, up] = [0, 1].map(|axis| to[axis] - from[axis]);
        let offset = across * (p[1] - from[1]) - up * (p[0] - from[0]);
        let is_between = |axis: usize| {
            (from[axis].min(to[axis]) - step..=from[axis].max(to[axis]) + step).contains(&p[axis])
        };
        offset.abs() <= step * (across.abs() + up.abs()) && is_between(0) && is_between(1)
    };
    let follows = |[first_a, first_b]: [usize; 2]| {
        let (mut i, mut j) = (0, 0);
        let vertex = |at: usize| a[(first_a + at) % a.len()];
        let other = |at: usize| b[(first_b + at) % b.len()];
        while i < a.len() && j < b.len() {
            if near(vertex(i + 1), other(j + 1)) {
                (i, j) = (i + 1, j + 1);
            } else if lies_on(vertex(i + 1), other(j), other(j + 1)) {
                i += 1;
            } else if lies_on(other(j + 1), vertex(i), vertex(i + 1)) {
                j += 1;
            } else {
                return false;
            }
        }
        i == a.len() && j == b.len()
    };
    // The furthest vertex in an unusual direction is a corner of both.
    let reach = |at: usize| a[at][0] + std::f64::consts::LN_2 * a[at][1];
    let corner = (0..a.len()).max_by(|&p, &q| reach(p).total_cmp(&reach(q)));
    a == b || corner.is_some_and(|i| (0..b.len()).any(|j| near(a[i], b[j]) && follows([i, j])))
}
