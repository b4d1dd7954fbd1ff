//! Cylindrical CRSs, which repeat along x. A turn is one period: 360 degrees of longitude.

use tilery_geo::{Crs, Transformer};

use crate::Point;

/// Where a map that cannot reach the poles ends: for Mercator, four times as far out as its square.
const LAST_LATITUDE: f64 = 89.9999;
/// The fraction of a period that rounding may account for.
pub(super) const ROUNDING: f64 = 1e-9;

/// A CRS with a period, and the extent of its central copy of the world.
pub(super) struct Cylinder {
    pub(super) crs: Crs,
    pub(super) period: f64,
    pub(super) middle: f64,
    /// The y of the south pole and the north pole, or of what stands in for them.
    pub(super) poles: [f64; 2],
    /// The y of [`LAST_LATITUDE`] in the south and the north.
    pub(super) last_parallels: [f64; 2],
}

/// A point and the whole periods to add to its x, kept apart so that they can cancel exactly.
#[derive(Clone, Copy)]
pub(super) struct Vertex {
    pub(super) point: Point,
    pub(super) turn: f64,
}

impl Cylinder {
    pub(super) fn new(crs: &Crs) -> Option<Self> {
        let period = crs.period()?;
        let forward = Transformer::new(&crs.centred_degrees(), crs);
        let y = |latitude| forward.apply(0.0, latitude).map(|(_, y)| y);
        let last_parallels = [y(-LAST_LATITUDE)?, y(LAST_LATITUDE)?];
        let poles = y(-90.0).zip(y(90.0)).filter(|(south, north)| north - south < 4.0 * period);
        let (poles, (middle, _)) =
            (poles.map_or(last_parallels, Into::into), forward.apply(0.0, 0.0)?);
        Some(Self { crs: crs.clone(), period, middle, poles, last_parallels })
    }

    /// The cylinder of a geographic CRS whose unit is the degree.
    pub(super) fn degrees(crs: Crs) -> Self {
        let last_parallels = [-LAST_LATITUDE, LAST_LATITUDE];
        Self { crs, period: 360.0, middle: 0.0, poles: [-90.0, 90.0], last_parallels }
    }

    pub(super) fn reaches_poles(&self) -> bool {
        self.poles != self.last_parallels
    }

    pub(super) fn is_at_pole(&self, y: f64) -> bool {
        let slack = self.period * ROUNDING;
        y <= self.poles[0] + slack || y >= self.poles[1] - slack
    }

    /// An x in periods from the middle of the map.
    #[inline]
    pub(super) fn turns(&self, x: f64) -> f64 {
        (x - self.middle) / self.period
    }

    /// Where a vertex lies when moved by `shift` periods.
    #[inline]
    pub(super) fn position(&self, Vertex { point: [x, y], turn }: Vertex, shift: f64) -> Point {
        [x + (turn + shift) * self.period, y]
    }

    /// The west and east ends of a path, in periods from the middle of the map.
    pub(super) fn extent(&self, path: &[Vertex]) -> (f64, f64) {
        let xs = path.iter().map(|&vertex| self.position(vertex, 0.0)[0]);
        let ends = (f64::INFINITY, f64::NEG_INFINITY);
        let (west, east) = xs.fold(ends, |(west, east), x| (west.min(x), east.max(x)));
        (self.turns(west), self.turns(east))
    }
}

/// The integer to add to `turns` to bring it within -0.5 to 0.5, inclusive.
#[inline]
pub(super) fn wrap_shift(turns: f64) -> f64 {
    if turns.abs() <= 0.5 + ROUNDING {
        0.0
    } else {
        -(turns.abs() - 0.5 - ROUNDING).ceil().copysign(turns)
    }
}
