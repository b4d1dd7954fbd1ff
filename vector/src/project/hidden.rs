//! The areas of the globe that a projection cannot show, in degrees from its central meridian.

use tilery_geo::{Bounds, Crs, Layout, Transformer};

use super::clip::moved;
use crate::Point;
use crate::plane::{bounds_of, encloses, outline};

/// Half the width of the strip that stands for a cut in the map: a tenth of a millimetre.
pub(super) const CUT: f64 = 1e-9;
/// The radius hidden around a point that a map sends to infinity or smears round its rim.
const SINGULAR_RADIUS: f64 = 10.0;
/// The radius hidden around the two points furthest from a transverse map's meridian.
const TRANSVERSE_RADIUS: f64 = 25.0;
/// The number of segments in half of a circle's rim.
const RIM_STEPS: u32 = 360;
/// An upper bound, in degrees, on how far a rim's segments stray from its circle.
const RIM_SLACK: f64 = 0.5;

/// How much of a bounding box is hidden.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Hidden {
    Nothing,
    Perhaps,
    All,
}

enum Shape {
    Rectangle,
    Circle { centre: Point, radius: f64 },
}

/// One hidden area, which repeats every 360 degrees.
pub(super) struct HiddenArea {
    shape: Shape,
    ring: Vec<Point>,
    bounds: Bounds,
}

/// The areas that a CRS cannot show, which do not overlap.
pub(super) fn hidden_areas(crs: &Crs, forward: &Transformer) -> Vec<HiddenArea> {
    let meridian = |x: f64, a: f64, b: f64| HiddenArea::strip(x - CUT, a.min(b), x + CUT, a.max(b));
    let cap = |pole: f64| HiddenArea::circle([0.0, pole], SINGULAR_RADIUS);
    match crs.layout() {
        Layout::Unrolled => {
            let is_endless = |pole: f64| {
                let ends = forward.apply(0.0, pole).zip(forward.apply(0.0, 0.0));
                ends.is_none_or(|(a, b)| (a.0 - b.0).hypot(a.1 - b.1) > 3600.0 * crs.degree())
            };
            let end = |pole: f64| {
                if is_endless(pole) { pole - SINGULAR_RADIUS.copysign(pole) } else { pole }
            };
            let caps = [-90.0, 90.0].into_iter().filter(|&pole| is_endless(pole)).map(cap);
            caps.chain([meridian(180.0, end(-90.0), end(90.0))]).collect()
        }
        Layout::Outline { interruptions } => {
            let cuts = interruptions.iter().map(|&(x, pole)| meridian(x, pole, 0.0));
            cuts.chain([meridian(180.0, -90.0, 90.0)]).collect()
        }
        Layout::Disc { latitude } => vec![HiddenArea::circle([180.0, -latitude], SINGULAR_RADIUS)],
        Layout::Patch { latitude } => {
            vec![HiddenArea::circle([180.0, -latitude], 180.0 - horizon(forward, latitude))]
        }
        Layout::Band => {
            let [west, east] =
                [90.0, 270.0].map(|x| HiddenArea::circle([x, 0.0], TRANSVERSE_RADIUS));
            // The cut reaches into both circles, so that no thread of the equator is left between.
            let reach = 90.0 - TRANSVERSE_RADIUS + CUT;
            vec![west, east, HiddenArea::strip(180.0 - reach, -CUT, 180.0 + reach, CUT)]
        }
    }
}

/// The radius, under 90 degrees, within which every point around a centre can be projected.
fn horizon(forward: &Transformer, latitude: f64) -> f64 {
    let is_projectable = |&radius: &f64| {
        (0..=18)
            .map(|step| rim_point(latitude, radius, f64::from(step) * 10.0))
            .all(|[x, y]| forward.apply(x, y).is_some() && forward.apply(-x, y).is_some())
    };
    let radii = (2..180).map(|step| f64::from(step) / 2.0);
    radii.take_while(is_projectable).last().unwrap_or(1.0) - RIM_SLACK / 2.0
}

/// The point at a distance and an azimuth of up to 180 degrees from a point on the meridian zero.
fn rim_point(latitude: f64, radius: f64, azimuth: f64) -> Point {
    let [(up, out), (away, along), (east, north)] =
        [latitude, radius, azimuth].map(|angle| angle.to_radians().sin_cos());
    let (x, y) = (out * along - up * away * north, away * east);
    let z = up * along + out * away * north;
    [y.atan2(x).to_degrees(), z.atan2(x.hypot(y)).to_degrees()]
}

impl HiddenArea {
    fn strip(west: f64, south: f64, east: f64, north: f64) -> Self {
        let bounds = Bounds { west, south, east, north };
        Self { shape: Shape::Rectangle, ring: outline(&bounds), bounds }
    }

    fn circle(centre @ [x, latitude]: Point, radius: f64) -> Self {
        if latitude.abs() == 90.0 {
            let rim = latitude - radius.copysign(latitude);
            return Self::strip(-180.0, rim.min(latitude), 180.0, rim.max(latitude));
        }
        let azimuths = (0..=RIM_STEPS).map(|step| 180.0 * f64::from(step) / f64::from(RIM_STEPS));
        let mut half: Vec<Point> = azimuths.map(|at| rim_point(latitude, radius, at)).collect();
        // Both ends are on the centre's meridian, or opposite it beyond a pole that the circle holds.
        for (end, pole) in [(half.len() - 1, -90.0), (0, 90.0)] {
            half[end][0] = if half[end][0] > 90.0 { 180.0 } else { 0.0 };
            if half[end][0] == 180.0 {
                half.insert(if end == 0 { 0 } else { end + 1 }, [180.0, pole]);
            }
        }
        let western = half.iter().rev().map(|&[dx, y]| [-dx, y]);
        let ring: Vec<Point> = half.iter().copied().chain(western).chain([half[0]]).collect();
        let ring = moved(&ring, x);
        Self { shape: Shape::Circle { centre, radius }, bounds: bounds_of(&ring), ring }
    }

    /// Whether the area only stands for a cut in the map, and hides no point.
    pub(super) fn is_cut(&self) -> bool {
        let Bounds { west, south, east, north } = self.bounds;
        (east - west).min(north - south) < 4.0 * CUT
    }

    /// The x offsets of the area's copies whose bounds intersect `other`.
    fn offsets(&self, other: &Bounds) -> impl Iterator<Item = f64> + use<> {
        let area = &self.bounds;
        let is_level = other.south <= area.north && other.north >= area.south;
        let first = ((other.west - area.east) / 360.0).ceil() as i32;
        let last = ((other.east - area.west) / 360.0).floor() as i32;
        (first..=last).filter(move |_| is_level).map(|turn| 360.0 * f64::from(turn))
    }

    /// The rings of the area's copies that may intersect `bounds`.
    pub(super) fn rings(&self, bounds: &Bounds) -> impl Iterator<Item = Vec<Point>> {
        self.offsets(bounds).map(|dx| moved(&self.ring, dx))
    }

    /// A fast, conservative test of how much of `bounds` the area hides.
    pub(super) fn hides(&self, bounds: &Bounds) -> Hidden {
        if self.offsets(bounds).next().is_none() {
            return Hidden::Nothing;
        }
        let Shape::Circle { centre, radius } = self.shape else {
            let is_within = bounds.south >= self.bounds.south && bounds.north <= self.bounds.north;
            let is_cap = self.bounds.east - self.bounds.west == 360.0;
            return if is_cap && is_within { Hidden::All } else { Hidden::Perhaps };
        };
        let (x, y) = bounds.centre();
        let [(up, out), (centre_up, centre_out)] =
            [y, centre[1]].map(|at| at.to_radians().sin_cos());
        let cosine = up * centre_up + out * centre_out * (x - centre[0]).to_radians().cos();
        let beyond_rim = cosine.clamp(-1.0, 1.0).acos().to_degrees() - radius;
        let reach = (bounds.east - x).hypot(bounds.north - y) + RIM_SLACK;
        if beyond_rim > reach {
            Hidden::Nothing
        } else if beyond_rim < -reach {
            Hidden::All
        } else {
            Hidden::Perhaps
        }
    }

    /// Whether the area contains a point, exactly.
    pub(super) fn contains(&self, [x, y]: Point) -> bool {
        let bounds = bounds_of(&[[x, y]]);
        match self.hides(&bounds) {
            Hidden::Perhaps => self.offsets(&bounds).any(|dx| encloses(&self.ring, [x - dx, y])),
            certain => certain == Hidden::All,
        }
    }
}
