//! Clips polygons with `i_overlay`, leaving the vertices that remain exactly as they were.

use foldhash::HashMap;
use i_overlay::core::fill_rule::FillRule;
use i_overlay::core::overlay::{IntOverlayOptions, Overlay, ShapeType};
use i_overlay::core::overlay_rule::OverlayRule;
use i_overlay::core::solver::{Precision, Solver};
use i_overlay::i_float::int::point::IntPoint;

use crate::Point;

/// Coordinates are scaled to integers of this many bits.
const BITS: i32 = 52;
/// How `i_overlay` snaps on a fine grid. Crossings are rounded once. Any new ones that this causes go to
/// the nearest vertex, however far along the edge that is, which bends the edge no more than the
/// rounding did. Rounding those too multiplies nearly coincident edges until memory runs out.
pub const SNAPPING: Precision = Precision { start: 0, progression: 128 };

/// An exterior ring and its holes, each closed.
pub(super) type Polygon = Vec<Vec<Point>>;

/// A path moved along x.
pub(super) fn moved(path: &[Point], dx: f64) -> Vec<Point> {
    path.iter().map(|&[x, y]| [x + dx, y]).collect()
}

/// A polygon minus some rings. Both are filled by the even-odd rule.
pub(super) fn without(polygon: &[Vec<Point>], rings: &[Vec<Point>]) -> Vec<Polygon> {
    overlay(polygon, rings, OverlayRule::Difference)
}

/// The intersection of a polygon and a ring.
pub(super) fn within(polygon: &[Vec<Point>], ring: Vec<Point>) -> Vec<Polygon> {
    overlay(polygon, &[ring], OverlayRule::Intersect)
}

fn overlay(subject: &[Vec<Point>], clip: &[Vec<Point>], rule: OverlayRule) -> Vec<Polygon> {
    let values = subject.iter().chain(clip).flatten().flatten();
    let largest = values.fold(1.0_f64, |largest, value| largest.max(value.abs()));
    let scale = 2_f64.powi(BITS - largest.log2().ceil() as i32);
    // A point on a straight stretch may be where two neighbours meet, so all are kept.
    let options = IntOverlayOptions { ogc: true, ..IntOverlayOptions::keep_all_points() };
    let count = subject.iter().chain(clip).map(Vec::len).sum();
    let mut overlay = Overlay::<i64>::new_custom(count, options, Solver::with_precision(SNAPPING));
    let mut originals = HashMap::default();
    for (rings, role) in [(clip, ShapeType::Clip), (subject, ShapeType::Subject)] {
        for ring in rings {
            let snap = |&point: &Point| {
                let [x, y] = point.map(|value| (value * scale).round() as i64);
                if [x, y].map(|value| value as f64 / scale) != point {
                    originals.insert([x, y], point);
                }
                IntPoint::new(x, y)
            };
            let mut contour: Vec<_> = ring.iter().map(snap).collect();
            contour.dedup();
            overlay.add_contour(&contour, role);
        }
    }
    let restore = |point: &IntPoint<i64>| {
        let snapped = [point.x, point.y];
        originals.get(&snapped).copied().unwrap_or(snapped.map(|value| value as f64 / scale))
    };
    let close = |ring: &Vec<IntPoint<i64>>| ring.iter().chain(ring.first()).map(restore).collect();
    let polygons = overlay.overlay(rule, FillRule::EvenOdd);
    polygons.iter().map(|rings| rings.iter().map(close).collect()).collect()
}
