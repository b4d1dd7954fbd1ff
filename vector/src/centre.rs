//! A point on a layer's features, at which a map can open.

use crate::parts::{Part, parts};
use crate::plane::{bounds_of, crossing, doubled_area, edges, unit_vector};

use crate::{PathKind, Point, Shapes};

/// Enough features to tell where most of a layer lies.
const SAMPLES: usize = 1024;

/// A point on the feature nearest to the median of all features, so that outliers do not move it.
///
/// `degrees` is the result of [`crate::project`] to WGS 84.
pub fn centre(degrees: &Shapes) -> Option<Point> {
    let located = (0..degrees.len()).filter(|&feature| !degrees.path_range(feature).is_empty());
    let step = located.clone().count().div_ceil(SAMPLES).max(1);
    let on_feature = |feature| {
        let size = |part: &Part| (part.kind.is_ring(), extent(*part));
        let largest = parts(degrees, feature).map(|part| (size(&part), part));
        largest.reduce(|a, b| if b.0 > a.0 { b } else { a }).and_then(|(_, part)| point_on(part))
    };
    let points: Vec<Point> = located.step_by(step).filter_map(on_feature).collect();
    // On the unit sphere, the antimeridian is no edge.
    let directions: Vec<[f64; 3]> = points.iter().map(|&point| unit_vector(point)).collect();
    let median = |axis: usize| {
        let mut values: Vec<f64> = directions.iter().map(|direction| direction[axis]).collect();
        values.sort_unstable_by(f64::total_cmp);
        values.get(values.len() / 2).copied()
    };
    let middle = [median(0)?, median(1)?, median(2)?];
    let distance = |index: &usize| -> f64 {
        directions[*index].iter().zip(middle).map(|(a, b)| (a - b).powi(2)).sum()
    };
    let [lon, lat] =
        points[(0..points.len()).min_by(|a, b| distance(a).total_cmp(&distance(b)))?];
    Some([if lon.abs() > 180.0 { (lon + 180.0).rem_euclid(360.0) - 180.0 } else { lon }, lat])
}

/// A polygon's area, or else the number of vertices.
fn extent(part: Part) -> f64 {
    if part.kind.is_ring() { doubled_area(part.points).abs() } else { part.points.len() as f64 }
}

fn point_on(part: Part) -> Option<Point> {
    match (part.kind, part.points) {
        (PathKind::Line, &[a, b]) => Some([0, 1].map(|axis| a[axis].midpoint(b[axis]))),
        (kind, points) => {
            let inside = kind.is_ring().then(|| interior_point(part)).flatten();
            inside.or_else(|| points.get(points.len() / 2).copied())
        }
    }
}

/// The midpoint of a polygon's widest horizontal span at half its height.
fn interior_point(polygon: Part) -> Option<Point> {
    let y = bounds_of(polygon.points).centre().1;
    let crossed = polygon.paths().flat_map(edges).filter(|(a, b)| (a[1] > y) != (b[1] > y));
    let mut xs: Vec<f64> = crossed.map(|(a, b)| crossing(a, b, 1, y)[0]).collect();
    xs.sort_unstable_by(f64::total_cmp);
    let spans = xs.as_chunks::<2>().0.iter();
    let [west, east] = spans.max_by(|a, b| (a[1] - a[0]).total_cmp(&(b[1] - b[0])))?;
    Some([west.midpoint(*east), y])
}
