//! Bounding boxes in an output CRS that hold a raster.

use super::sample_grid;
use crate::{Bounds, Crs};

/// The footprint on a cylindrical map, whose x is longitude and whose y depends on latitude alone.
pub(super) fn on_cylinder(degrees: Bounds, target: &Crs) -> Option<Vec<Bounds>> {
    let (period, meridian) = (target.period()?, target.central_meridian());
    let (middle, _) = target.project((meridian, 0.0))?;
    let x = |lon: f64| middle + (lon - meridian) / 360.0 * period;
    let y = |lat: f64| {
        let point = target.project((meridian, lat.clamp(-90.0, 90.0)));
        point.map_or(f64::INFINITY.copysign(lat), |(_, y)| y)
    };
    let Bounds { west, south, east, north } = degrees;
    let unwrapped = Bounds { west: x(west), south: y(south), east: x(east), north: y(north) };
    Some(split(unwrapped, middle, period))
}

/// Wraps bounds into the world copy centred on `middle`, splitting them in two at its edge.
pub(super) fn split(bounds: Bounds, middle: f64, period: f64) -> Vec<Bounds> {
    let rounding = period * 1e-13;
    let (world_west, world_east) = (middle - period / 2.0, middle + period / 2.0);
    let turns = (bounds.west - world_west + rounding).div_euclid(period) * period;
    let (west, east) = (bounds.west - turns, bounds.east - turns);
    let ranges = if east - west >= period - rounding {
        vec![(world_west, world_east)]
    } else if east > world_east + rounding {
        vec![(west, world_east), (world_west, east - period)]
    } else {
        vec![(west, east)]
    };
    let boxed = |(west, east)| Bounds { west, east, ..bounds }.padded(rounding, rounding);
    ranges.into_iter().map(boxed).collect()
}

/// The bounds of an image's projected points, or `None` unless they vary smoothly. `point` takes
/// fractions of the image's size.
///
/// A cut or a singular point of the output map shows as a sharp bend between samples.
pub(super) fn sampled(point: impl Fn(f64, f64) -> Option<(f64, f64)>) -> Option<Bounds> {
    const GENTLE_BEND: f64 = 0.05;
    [6, 24].into_iter().find_map(|cells| {
        let points: Vec<_> = sample_grid(cells).map(|(u, v)| point(u, v)).collect::<Option<_>>()?;
        let stride = cells as usize + 1;
        let bend_at = |index: usize, step: usize| {
            let [a, b, c] = [index - step, index, index + step].map(|at| points[at]);
            (a.0 - 2.0 * b.0 + c.0).hypot(a.1 - 2.0 * b.1 + c.1)
        };
        let mut bend: f64 = 0.0;
        for line in 0..stride {
            for inner in 1..stride - 1 {
                bend = bend.max(bend_at(line * stride + inner, 1));
                bend = bend.max(bend_at(inner * stride + line, stride));
            }
        }
        let bounds = Bounds::around(points)?;
        let size = (bounds.east - bounds.west).max(bounds.north - bounds.south);
        // A smooth curve strays from its chords by an eighth of its bend. The rest covers the
        // mismatch between a datum shift and its inverse.
        let margin = bend + size * 1e-3;
        (bend <= GENTLE_BEND * size).then(|| bounds.padded(margin, margin))
    })
}
