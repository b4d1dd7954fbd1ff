//! A window of any CRS as bounding boxes in degrees, by which features on disk are found.

use tilery_geo::{Bounds, Crs, Transformer};

use super::layout::{ChunkEntry, Flags, Row, STEPS};
use crate::{Shapes, bounds_in, extent_in};

const WORLD: Bounds = Bounds { west: -1e30, south: -1e30, east: 1e30, north: 1e30 };

/// How many degrees a point may be from where the way through WGS 84 puts it, when it goes from one CRS
/// straight to another. That is rounding, unless a datum grid joins the two.
pub(super) fn detour_degrees(from: &Crs, to: &Crs) -> f64 {
    let is_wgs84 = |crs: &Crs| *crs == Crs::wgs84() || *crs == Crs::web_mercator();
    match (is_wgs84(from) || is_wgs84(to), from == to) {
        (true, _) => 1e-7,
        (false, true) => 1e-6,
        (false, false) => 2e-3,
    }
}

/// A window in degrees, on each copy of the world that a feature's bounding box may reach.
#[derive(Clone, Debug)]
pub struct DegreeWindow(Vec<Bounds>);

impl DegreeWindow {
    /// A window that touches every feature of a layer in `layer_crs` that touches `bounds` in `crs`.
    pub fn around((bounds, crs): (&Bounds, &Crs), layer_crs: &Crs) -> Self {
        let padding = detour_degrees(layer_crs, crs);
        let degrees =
            is_on_globe(bounds, crs).then(|| bounds_in(bounds, crs, &Crs::wgs84())).flatten();
        Self::of(degrees.map_or(WORLD, |degrees| degrees.padded(padding, padding)))
    }

    /// The window with no margin, which in Mercator and in degrees is exact.
    pub(super) fn tight((bounds, crs): (&Bounds, &Crs)) -> Self {
        Self::of(extent_in(bounds, crs, &Crs::wgs84()).unwrap_or(WORLD))
    }

    fn of(degrees: Bounds) -> Self {
        if degrees.east - degrees.west >= 360.0 {
            return Self(vec![Bounds { west: WORLD.west, east: WORLD.east, ..degrees }]);
        }
        let turns = (degrees.centre().0 / 360.0).round();
        Self([-1.0, 0.0, 1.0].map(|copy| degrees.moved(360.0 * (copy - turns))).into())
    }

    /// The window on each copy of the world.
    pub fn copies(&self) -> &[Bounds] {
        &self.0
    }

    /// A test of whether a row of a chunk touches the window.
    pub(super) fn row_test(&self, chunk: &ChunkEntry) -> impl Fn(&Row) -> bool + use<> {
        let Bounds { west, south, east, north } = chunk.bounds();
        let touches = |copy: &&Bounds| {
            copy.west <= east && copy.east >= west && copy.south <= north && copy.north >= south
        };
        // A side of no length has only step 0, which the casts make of NaN and of minus infinity.
        let steps = |value: f64, start: f64, end: f64| (value - start) / (end - start) * STEPS;
        let in_steps = |copy: &Bounds| {
            let low =
                [steps(copy.west, west, east), steps(copy.south, south, north)].map(f64::floor);
            let high =
                [steps(copy.east, west, east), steps(copy.north, south, north)].map(f64::ceil);
            [low[0], low[1], high[0], high[1]].map(|steps| steps as u16)
        };
        let copies: Vec<_> = self.0.iter().filter(touches).map(in_steps).collect();
        move |row| {
            let [left, bottom, right, top] = row.bounds;
            let overlaps = |copy: &[u16; 4]| {
                (left <= copy[2]) & (right >= copy[0]) & (bottom <= copy[3]) & (top >= copy[1])
            };
            row.flags.has(Flags::HAS_GEOMETRY) && copies.iter().any(overlaps)
        }
    }
}

/// Whether all of a window's outline has a longitude and latitude, which then bound those inside it.
fn is_on_globe(bounds: &Bounds, crs: &Crs) -> bool {
    if crs.period().is_some() {
        return true;
    }
    let (inverse, forward) =
        (Transformer::new(crs, &Crs::wgs84()), Transformer::new(&Crs::wgs84(), crs));
    let (mut outline, size) =
        (Shapes::default(), (bounds.east - bounds.west).max(bounds.north - bounds.south));
    outline.push_bounds(bounds, 8);
    // A round trip through a datum shift loses some millimetres.
    let tolerance = 0.01 * size + 1e-6 * crs.degree();
    outline.points().iter().all(|&[x, y]| {
        let back = inverse.apply(x, y).and_then(|(lon, lat)| forward.apply(lon, lat));
        back.is_some_and(|back| (back.0 - x).hypot(back.1 - y) <= tolerance)
    })
}
