//! Edges that a file declares to be great circles, as GeoParquet's `spherical` does.

use super::meter::Meter;
use crate::error::Result;
use crate::parts::map_features;
use crate::plane::unit_vector;
use crate::{PathKind, Point, Shapes};

/// The spacing of added vertices, in radians: about 6 km, over which an edge strays by a metre or so.
const STEP: f64 = 1e-3;
/// A layer that would gain more vertices than this, and as many as it has, gets longer steps.
const MAX_ADDED: usize = 1 << 20;

/// Adds enough vertices to geometry in degrees for straight edges to follow the great circles.
pub(super) fn densified(shapes: &Shapes, meter: &Meter) -> Result<Shapes> {
    let paths = (0..shapes.len()).flat_map(|feature| shapes.paths(feature));
    let edges =
        paths.filter(|(kind, _)| *kind != PathKind::Points).flat_map(|path| path.1.windows(2));
    let length: f64 = edges.map(|edge| angle(edge[0], edge[1])).sum();
    let step = STEP.max(length / (MAX_ADDED + shapes.points().len()) as f64);
    let added = (length / step) as usize;
    meter.check_vertices(shapes.points().len() + added)?;
    meter.hold(shapes.bytes() + added * size_of::<Point>())?;
    Ok(map_features(shapes, |feature, out| {
        for (kind, points) in shapes.paths(feature) {
            let mut path = vec![points[0]];
            for edge in points.windows(2) {
                if kind != PathKind::Points {
                    path.extend(between(edge[0], edge[1], step));
                }
                path.push(edge[1]);
            }
            out.push_path(kind, path);
        }
    }))
}

fn angle(a: Point, b: Point) -> f64 {
    let squares = unit_vector(a).into_iter().zip(unit_vector(b)).map(|(a, b)| (a - b).powi(2));
    2.0 * (squares.sum::<f64>().sqrt() / 2.0).min(1.0).asin()
}

/// The vertices to add on an edge: the same in either direction, so that neighbours keep a shared border.
fn between(from: Point, to: Point, step: f64) -> impl Iterator<Item = Point> {
    let (arc, [a, b]) = (angle(from, to), [from, to].map(unit_vector));
    // No one great circle joins opposite points.
    let count = if arc.sin() < 1e-6 { 1 } else { (arc / step).ceil() as u32 };
    (1..count).map(move |index| {
        let weight = |steps: u32| (arc * f64::from(steps) / f64::from(count)).sin();
        let [x, y, z] =
            [0, 1, 2].map(|axis| a[axis] * weight(count - index) + b[axis] * weight(index));
        [y.atan2(x).to_degrees(), z.atan2(x.hypot(y)).to_degrees()]
    })
}
