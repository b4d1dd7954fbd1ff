use std::f64::consts::TAU;
use std::sync::Arc;

use fastrand::Rng;
use tilery_geo::{Bounds, Crs, Transformer};
use tilery_vector::{GeometryType, PathKind, Point, Shapes, project};

pub(crate) type Path = (PathKind, Vec<Point>);

pub(crate) fn crs(text: &str) -> Crs {
    Crs::parse(text).unwrap()
}

pub(crate) fn layer(features: impl IntoIterator<Item = Vec<Path>>) -> Arc<Shapes> {
    let mut shapes = Shapes::default();
    for paths in features {
        let geometry_type = match paths.first() {
            None => GeometryType::Null,
            Some((PathKind::Points, _)) => GeometryType::MultiPoint,
            Some((PathKind::Line, _)) => GeometryType::LineString,
            Some(_) => GeometryType::Polygon,
        };
        paths.into_iter().for_each(|(kind, points)| shapes.push_path(kind, points));
        shapes.end_feature(geometry_type);
    }
    Arc::new(shapes)
}

pub(crate) fn line(points: &[Point]) -> Arc<Shapes> {
    layer([vec![(PathKind::Line, points.to_vec())]])
}

pub(crate) fn polygon(rings: &[Vec<Point>]) -> Arc<Shapes> {
    let kind = |at| if at == 0 { PathKind::Shell } else { PathKind::Hole };
    layer([rings.iter().enumerate().map(|(at, ring)| (kind(at), ring.clone())).collect()])
}

pub(crate) fn rectangle(west: f64, south: f64, east: f64, north: f64) -> Vec<Point> {
    vec![[west, south], [east, south], [east, north], [west, north]]
}

pub(crate) fn bounds(west: f64, south: f64, east: f64, north: f64) -> Bounds {
    Bounds { west, south, east, north }
}

/// A simple ring whose radius wavers between half of `radius` and all of it.
pub(crate) fn blob(rng: &mut Rng, [x, y]: Point, radius: f64, corners: u32) -> Vec<Point> {
    let corner = |at| {
        let (sin, cos) = (TAU * f64::from(at) / f64::from(corners)).sin_cos();
        let radius = radius * rng.f64().midpoint(1.0);
        [x + radius * cos, y + radius * sin]
    };
    (0..corners).map(corner).collect()
}

/// Up to three parts of any kind, which may cross themselves.
pub(crate) fn scribble(rng: &mut Rng, mut point: impl FnMut(&mut Rng) -> Point) -> Vec<Path> {
    let kinds = [PathKind::Points, PathKind::Line, PathKind::Shell, PathKind::Hole];
    let count = rng.usize(0..4);
    let path = |_| (kinds[rng.usize(0..4)], (0..rng.usize(1..8)).map(|_| point(rng)).collect());
    (0..count).map(path).collect()
}

pub(crate) fn projected(shapes: &Arc<Shapes>, from: &str, to: &str) -> Arc<Shapes> {
    project(shapes, &crs(from), &crs(to))
}

pub(crate) fn image([x, y]: Point, from: &str, to: &str) -> Point {
    Transformer::new(&crs(from), &crs(to)).apply(x, y).unwrap().into()
}

pub(crate) fn xs(shapes: &Shapes) -> Vec<f64> {
    shapes.points().iter().map(|point| point[0]).collect()
}

pub(crate) fn signed_area(ring: &[Point]) -> f64 {
    ring.windows(2).map(|at| at[0][0] * at[1][1] - at[1][0] * at[0][1]).sum::<f64>() / 2.0
}

/// The area of a feature's exterior rings less that of its holes.
pub(crate) fn area(shapes: &Shapes, feature: usize) -> f64 {
    let share = |(kind, ring)| match kind {
        PathKind::Shell => signed_area(ring).abs(),
        PathKind::Hole => -signed_area(ring).abs(),
        _ => 0.0,
    };
    shapes.paths(feature).map(share).sum()
}

/// The distance from a point to a path: to a vertex, or square on to an edge.
pub(crate) fn gap(path: &[Point], [x, y]: Point) -> f64 {
    let to_edges = path.windows(2).filter_map(|at| {
        let (dx, dy, px, py) =
            (at[1][0] - at[0][0], at[1][1] - at[0][1], x - at[0][0], y - at[0][1]);
        let is_beside = (0.0..dx * dx + dy * dy).contains(&(px * dx + py * dy));
        is_beside.then(|| (px * dy - py * dx).abs() / dx.hypot(dy))
    });
    let to_vertices = path.iter().map(|at| (at[0] - x).hypot(at[1] - y));
    to_vertices.chain(to_edges).fold(f64::INFINITY, f64::min)
}

#[track_caller]
pub(crate) fn assert_near(actual: f64, wanted: f64, slack: f64) {
    assert!((actual - wanted).abs() <= slack, "found {actual}, wanted {wanted}");
}
