//! Ellipsoids, and the Helmert shifts between a datum and WGS 84.

use std::fmt;

use crate::GeoError;
use crate::plane::{Bounds, nearly_equal, wrap};
use crate::shift_grids::{DatumGrids, StatedGrids};
use crate::table::Row;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Ellipsoid {
    /// The semi-major axis in metres.
    pub(crate) radius: f64,
    /// The inverse flattening, or zero for a sphere.
    pub(crate) inverse_flattening: f64,
}

impl Ellipsoid {
    pub(crate) const WGS84: Ellipsoid =
        Ellipsoid { radius: 6_378_137.0, inverse_flattening: 298.257_223_563 };

    pub(crate) fn from_axes(radius: f64, minor: f64) -> Ellipsoid {
        let inverse_flattening =
            if nearly_equal(radius, minor) { 0.0 } else { radius / (radius - minor) };
        Ellipsoid { radius, inverse_flattening }
    }

    pub(crate) fn flattening(self) -> f64 {
        if self.inverse_flattening == 0.0 { 0.0 } else { 1.0 / self.inverse_flattening }
    }

    pub(crate) fn eccentricity_squared(self) -> f64 {
        self.flattening() * (2.0 - self.flattening())
    }

    /// The radius of the sphere with the same area.
    pub(crate) fn authalic_radius(self) -> f64 {
        let e = self.eccentricity_squared().sqrt();
        let polar_term = if e == 0.0 { 1.0 } else { (1.0 - e * e) * e.atanh() / e };
        self.radius * f64::midpoint(1.0, polar_term).sqrt()
    }

    /// Whether both axes agree within `metres`.
    pub(crate) fn agrees_within(self, metres: f64, other: Ellipsoid) -> bool {
        (self.radius - other.radius).abs() <= metres
            && (self.flattening() - other.flattening()).abs() * self.radius <= metres
    }

    /// Earth-centred (ECEF) coordinates of a point on the surface.
    pub(crate) fn cartesian(self, lon: f64, lat: f64) -> [f64; 3] {
        let squared = self.eccentricity_squared();
        let (sin_lon, cos_lon) = lon.to_radians().sin_cos();
        let (sin_lat, cos_lat) = lat.to_radians().sin_cos();
        let normal = self.radius / (1.0 - squared * sin_lat * sin_lat).sqrt();
        [normal * cos_lat * cos_lon, normal * cos_lat * sin_lon, normal * (1.0 - squared) * sin_lat]
    }

    /// Converts ECEF coordinates to degrees by Bowring's formula. The longitude is within 180° of
    /// `near`.
    pub(crate) fn degrees(self, [x, y, z]: [f64; 3], near: f64) -> (f64, f64) {
        let (squared, ratio) = (self.eccentricity_squared(), 1.0 - self.flattening());
        let from_axis = (x * x + y * y).sqrt();
        let length = (z * z + (from_axis * ratio).powi(2)).sqrt();
        let (sin, cos) = (z / length, from_axis * ratio / length);
        let up = z + squared * self.radius / ratio * sin.powi(3);
        let out = (from_axis - squared * self.radius * cos.powi(3)).max(0.0);
        (wrap(y.atan2(x).to_degrees(), near, 360.0), up.atan2(out).to_degrees())
    }
}

/// A Helmert shift to WGS 84: three translations in metres, three rotations in arc seconds
/// (position vector convention) and a scale in parts per million.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Helmert(pub(crate) [f64; 7]);

impl Helmert {
    /// A shift from three or seven finite parameters.
    pub(crate) fn new(values: &[f64]) -> Option<Helmert> {
        let mut all = [0.0; 7];
        all.get_mut(..values.len())?.copy_from_slice(values);
        let is_valid = matches!(values.len(), 3 | 7) && all.iter().all(|value| value.is_finite());
        is_valid.then_some(Helmert(all))
    }

    fn rotate(&self, [x, y, z]: [f64; 3], sign: f64) -> [f64; 3] {
        let [rx, ry, rz] = [3, 4, 5].map(|at| (sign / 3600.0 * self.0[at]).to_radians());
        [x - rz * y + ry * z, y + rz * x - rx * z, z - ry * x + rx * y]
    }

    fn scale(&self) -> f64 {
        1.0 + self.0[6] * 1e-6
    }

    /// Shifts geocentric coordinates.
    pub(crate) fn apply(&self, point: [f64; 3]) -> [f64; 3] {
        let rotated = self.rotate(point, 1.0);
        [0, 1, 2].map(|axis| rotated[axis] * self.scale() + self.0[axis])
    }

    /// Shifts geocentric coordinates back.
    pub(crate) fn undo(&self, point: [f64; 3]) -> [f64; 3] {
        self.rotate([0, 1, 2].map(|axis| (point[axis] - self.0[axis]) / self.scale()), -1.0)
    }

    pub(crate) fn forward(&self, from: Ellipsoid, (lon, lat): (f64, f64)) -> (f64, f64) {
        Ellipsoid::WGS84.degrees(self.apply(from.cartesian(lon, lat)), lon)
    }

    pub(crate) fn backward(&self, to: Ellipsoid, (lon, lat): (f64, f64)) -> (f64, f64) {
        to.degrees(self.undo(Ellipsoid::WGS84.cartesian(lon, lat)), lon)
    }
}

impl fmt::Display for Helmert {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0.map(|value| value.to_string()).join(","))
    }
}

/// A published datum shift and its area of use.
#[derive(Debug, Clone)]
pub(crate) struct AreaShift<T> {
    /// The area of use in degrees; west exceeds east across the antimeridian.
    area: Bounds,
    /// The accuracy in metres; negative when unknown.
    pub(crate) accuracy: f64,
    offshore: bool,
    /// Whether a more local shift of the same accuracy does not replace it.
    has_priority: bool,
    /// EPSG's or ESRI's name; empty for a ballpark shift.
    pub(crate) name: &'static str,
    pub(crate) shift: T,
}

/// The shifts that PROJ keeps when a more local one is as accurate.
const PRIORITY_SHIFTS: [&str; 6] = [
    "GDA94 to WGS 84 (1)",
    "GDA2020 to WGS 84 (2)",
    "NAD83 to NAD83(HARN) (47)",
    "NAD83 to NAD83(HARN) (48)",
    "NAD83 to NAD83(HARN) (49)",
    "NAD83 to NAD83(HARN) (50)",
];

impl<T> AreaShift<T> {
    /// Reads a row of `shifts.tsv` or `grid_operations.tsv`, whose fifth column gave `shift`.
    pub(crate) fn from_row(row: Row, shift: T) -> Option<Self> {
        let [west, south, east, north] = row.list(1).collect::<Vec<f64>>().try_into().ok()?;
        let name = row.text(5);
        Some(AreaShift {
            area: Bounds { west, south, east, north },
            accuracy: row.get(2)?,
            offshore: row.text(3) == "1",
            has_priority: PRIORITY_SHIFTS.iter().any(|priority| name.contains(priority)),
            name,
            shift,
        })
    }

    /// PROJ's choice at a point: the most accurate shift whose area of use contains it.
    pub(crate) fn best_at<'s>(
        shifts: impl Iterator<Item = &'s Self>,
        point: (f64, f64),
    ) -> Option<&'s Self> {
        let candidates = shifts.filter(|shift| shift.contains(point));
        candidates.reduce(|best, next| if next.is_better_than(best) { next } else { best })
    }

    fn width(&self) -> f64 {
        let width = self.area.east - self.area.west;
        if width < 0.0 { width + 360.0 } else { width }
    }

    fn contains(&self, (lon, lat): (f64, f64)) -> bool {
        (self.area.south..=self.area.north).contains(&lat)
            && (lon - self.area.west).rem_euclid(360.0) <= self.width()
    }

    fn size(&self) -> f64 {
        self.width() * (self.area.north.to_radians().sin() - self.area.south.to_radians().sin())
    }

    fn is_better_than(&self, other: &Self) -> bool {
        let more_accurate = (0.0..other.accuracy).contains(&self.accuracy);
        let more_local =
            self.accuracy == other.accuracy && !other.has_priority && self.size() < other.size();
        !self.offshore && (more_accurate || more_local)
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Datum {
    /// The key of the datum's EPSG or ESRI code.
    pub(crate) code: Option<u32>,
    pub(crate) ellipsoid: Ellipsoid,
    /// The prime meridian, in degrees east of Greenwich.
    pub(crate) meridian: f64,
    /// An explicit shift (`TOWGS84`). A datum that has one has no code or published shifts.
    pub(crate) stated: Option<Helmert>,
    /// The shifts that need no grid. `None` leaves longitude and latitude unchanged.
    pub(crate) published: Vec<AreaShift<Option<Helmert>>>,
    /// The grids that are used instead, where they apply.
    pub(crate) grids: DatumGrids,
}

impl Datum {
    /// A datum that is known only by its ellipsoid. Its degrees are taken as those of WGS 84.
    pub(crate) fn unnamed(ellipsoid: Ellipsoid) -> Datum {
        let (published, grids) = (Vec::new(), DatumGrids::NONE);
        Datum { code: None, ellipsoid, meridian: 0.0, stated: None, published, grids }
    }

    /// Adopts the ellipsoid that a definition spells out beside the datum's name.
    pub(crate) fn set_ellipsoid(&mut self, ellipsoid: Ellipsoid) {
        // Rounded digits, and GRS 1980 written for WGS 84, do not make another datum.
        if !self.ellipsoid.agrees_within(0.01, ellipsoid) {
            *self = Datum { meridian: self.meridian, ..Datum::unnamed(ellipsoid) };
        }
    }

    /// Adopts the prime meridian that a definition states, unless it differs only by rounding.
    pub(crate) fn set_meridian(&mut self, degrees: f64) {
        if (degrees - self.meridian).abs() > 1e-7 || degrees.is_nan() {
            self.meridian = degrees;
        }
    }

    pub(crate) fn set_shift(&mut self, shift: Helmert) {
        // Zeros on WGS 84's own ellipsoid are how older writers say that there is no shift.
        let is_identity =
            shift.0 == [0.0; 7] && self.ellipsoid.agrees_within(0.01, Ellipsoid::WGS84);
        if !is_identity {
            (self.code, self.stated, self.published) = (None, Some(shift), Vec::new());
            self.grids = DatumGrids::NONE;
        }
    }

    /// Adopts the grids in a list such as that of `+nadgrids`, in preference to any other shift.
    pub(crate) fn set_grids(&mut self, list: &str) -> Result<(), GeoError> {
        let has_helmert = self.code.is_some() || self.stated.is_some();
        if let Some(grids) = StatedGrids::parse(list, has_helmert)? {
            self.grids = DatumGrids::Stated(grids);
        }
        Ok(())
    }

    /// Leaves points outside every area of use unshifted, as PROJ does for a projected CRS that has
    /// no area of use itself.
    pub(crate) fn confine_shifts(&mut self) {
        let area = Bounds { west: -180.0, south: -90.0, east: 180.0, north: 90.0 };
        self.published.push(AreaShift {
            area,
            accuracy: -1.0,
            offshore: false,
            has_priority: false,
            name: "",
            shift: None,
        });
    }

    /// The shift that PROJ without grids uses at a point: the most accurate whose area of use
    /// contains it, or else the first.
    pub(crate) fn shift_at(&self, point: (f64, f64)) -> Option<Helmert> {
        self.stated.or_else(|| self.published_at(point)?.shift)
    }

    pub(crate) fn published_at(&self, point: (f64, f64)) -> Option<&AreaShift<Option<Helmert>>> {
        AreaShift::best_at(self.published.iter(), point).or(self.published.first())
    }

    /// Whether degrees from Greenwich mean the same on both datums.
    pub(crate) fn coincides_with(&self, other: &Datum) -> bool {
        self.code == other.code
            && self.stated == other.stated
            && self.grids.stated() == other.grids.stated()
            && self.ellipsoid.agrees_within(1e-3, other.ellipsoid)
    }
}
