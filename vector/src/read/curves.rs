//! Approximates circular arcs by straight edges, with the vertices that GDAL gives them.

use std::f64::consts::TAU;

use super::geometries::Geometries;
use crate::Point;
use crate::error::{Result, invalid};

/// The codes of the types that WKB, WKT and FlatGeobuf make curves of.
pub(super) const LINE_STRING: u32 = 2;
pub(super) const CIRCULAR_STRING: u32 = 8;
pub(super) const COMPOUND_CURVE: u32 = 9;
pub(super) const CURVE_POLYGON: u32 = 10;

/// The angle that one edge spans, in radians. An edge then strays by 0.06% of the radius.
const STEP: f64 = TAU / 90.0;
/// GDAL gives every arc an odd number of edges, and at least this many.
const MIN_EDGES: u32 = 7;
/// Three points are on a line if the cross product of their chords, scaled to 1, is below this.
const COLLINEAR: f64 = 1e-8;

/// Whether a type may have arcs of its own, and not only as the member of a collection.
pub(super) fn is_curved(code: u32) -> bool {
    matches!(code, CIRCULAR_STRING | COMPOUND_CURVE | CURVE_POLYGON)
}

/// Adds a LineString or a CircularString to a path. A point where the two meet is not repeated.
pub(super) fn append(
    path: &mut Vec<Point>,
    code: u32,
    mut points: impl ExactSizeIterator<Item = Point>,
    out: &Geometries,
) -> Result<()> {
    let count = points.len();
    if !matches!(code, LINE_STRING | CIRCULAR_STRING) {
        return Err(invalid!("found geometry type {code} in a curve; expected lines and arcs"));
    }
    let Some(mut start) = points.next() else { return Ok(()) };
    if path.last() != Some(&start) {
        path.push(start);
    }
    if code == LINE_STRING {
        out.check_path(path.len() + count - 1)?;
        path.extend(points);
        return Ok(());
    }
    if count < 3 || count.is_multiple_of(2) {
        return Err(invalid!(
            "found a CircularString of {count} points; expected an odd number, at least 3"
        ));
    }
    while let (Some(middle), Some(end)) = (points.next(), points.next()) {
        // Each arc is computed from the same end, so that neighbours keep a shared border.
        if start < end {
            let first = path.len();
            push_between(path, [end, middle, start]);
            path[first..].reverse();
        } else {
            push_between(path, [start, middle, end]);
        }
        path.push(end);
        out.check_path(path.len())?;
        start = end;
    }
    Ok(())
}

/// Adds the vertices between the ends of the arc through three points.
fn push_between(path: &mut Vec<Point>, [start, middle, end]: [Point; 3]) {
    let Some((centre, sweep)) = centre_and_sweep(minus(middle, start), minus(end, start)) else {
        path.extend([middle].into_iter().filter(|point| ![start, end].contains(point)));
        return;
    };
    let edges = ((sweep.abs() / STEP).round() as u32).max(MIN_EDGES) | 1;
    path.extend((1..edges).map(|edge| {
        let (sin, cos) = (sweep * f64::from(edge) / f64::from(edges)).sin_cos();
        let [x, y] = centre;
        [start[0] + (x - x * cos + y * sin), start[1] + (y - y * cos - x * sin)]
    }));
}

/// The centre and the anticlockwise angle of an arc that starts at the origin; `None` if it is straight.
fn centre_and_sweep(middle: Point, end: Point) -> Option<(Point, f64)> {
    // An arc that ends where it starts is a whole circle, and its middle point is opposite.
    if end == [0.0; 2] {
        return (middle != end).then_some((middle.map(|value| value / 2.0), TAU));
    }
    let chords = [middle, minus(end, middle)];
    let scale = chords.as_flattened().iter().fold(0.0, |max: f64, value| max.max(value.abs()));
    let [a, b] = [middle, end].map(|point| point.map(|value| value / scale));
    let turn = cross(a, b);
    if !turn.is_finite() || turn.abs() < COLLINEAR {
        return None;
    }
    let (aa, bb) = (dot(a, a), dot(b, b));
    let centre = [b[1] * aa - a[1] * bb, a[0] * bb - b[0] * aa].map(|value| value / (2.0 * turn));
    // The arc spans twice the angle by which its two chords turn.
    let sweep = 2.0 * turn.atan2(dot(a, minus(b, a)));
    Some((centre.map(|value| value * scale), sweep))
}

fn minus(a: Point, b: Point) -> Point {
    [a[0] - b[0], a[1] - b[1]]
}

fn cross(a: Point, b: Point) -> f64 {
    a[0] * b[1] - a[1] * b[0]
}

fn dot(a: Point, b: Point) -> f64 {
    a[0] * b[0] + a[1] * b[1]
}
