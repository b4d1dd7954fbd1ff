//! Hit tests: a feature's distance from a point, and whether it intersects a bounding box.

use tilery_geo::Bounds;

use crate::parts::{Part, parts};
use crate::plane::{Chord, clip_edge, edges, encloses, sides_beyond};
use crate::{PathKind, Point, Shapes};

/// How far a point is from a feature: zero inside any of its polygons, infinite if it has no paths.
pub fn distance(shapes: &Shapes, feature: usize, point: Point) -> f64 {
    if parts(shapes, feature).any(|part| covers(part, point)) {
        return 0.0;
    }
    let at_scale = |scale: f64| {
        let scaled = |point: Point| point.map(|value| value * scale);
        let squares = segments(shapes, feature)
            .map(|(a, b)| Chord::new(scaled(a), scaled(b)).squared_distance(scaled(point)));
        squares.fold(f64::INFINITY, f64::min).sqrt() / scale
    };
    // Squares of huge coordinates overflow unless they are scaled down first.
    Some(at_scale(1.0)).filter(|distance| distance.is_finite()).unwrap_or_else(|| at_scale(1e-160))
}

/// How far a feature's edges and points are from the origin, once an affine `map` has moved them.
pub fn mapped_distance(shapes: &Shapes, feature: usize, map: impl Fn(Point) -> Point) -> f64 {
    let squares = segments(shapes, feature)
        .map(|(a, b)| Chord::new(map(a), map(b)).squared_distance([0.0; 2]));
    squares.fold(f64::INFINITY, f64::min).sqrt()
}

/// Whether a feature intersects `bounds`, border included.
pub fn touches(shapes: &Shapes, feature: usize, bounds: &Bounds) -> bool {
    let reaches = |(a, b)| sides_beyond(bounds, a) == 0 || clip_edge(a, b, bounds).is_some();
    // Bounds that no edge reaches are wholly inside a polygon or wholly outside it.
    segments(shapes, feature).any(reaches)
        || parts(shapes, feature).any(|part| covers(part, [bounds.west, bounds.south]))
}

fn covers(part: Part, point: Point) -> bool {
    part.kind.is_ring() && part.paths().filter(|ring| encloses(ring, point)).count() % 2 == 1
}

/// Every edge of a feature, with each isolated point as an edge of zero length.
fn segments(shapes: &Shapes, feature: usize) -> impl Iterator<Item = (Point, Point)> {
    shapes.paths(feature).flat_map(|(kind, points)| {
        let are_lone = kind == PathKind::Points || points.len() == 1;
        let (lone, joined) = points.split_at(if are_lone { points.len() } else { 0 });
        lone.iter().map(|&point| (point, point)).chain(edges(joined))
    })
}
