//! A CRS as plain data: what every reader produces and every writer prints.

use crate::GeoError;
use crate::datum::Datum;
use crate::plane::nearly_equal;
use crate::projection::Projection;

/// Where x and y point.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Axes {
    EastNorth,
    WestSouth,
    SouthWest,
}

impl Axes {
    /// Parses the initials of the two axis directions, such as `en`.
    pub(crate) fn from_initials(initials: &str) -> Result<Axes, GeoError> {
        match initials {
            // Easting comes first in a geotransform, whatever the definition's order.
            "en" | "ne" => Ok(Axes::EastNorth),
            "ws" => Ok(Axes::WestSouth),
            "sw" => Ok(Axes::SouthWest),
            _ => Err(GeoError::Unsupported(format!("the axis orientation {initials:?}"))),
        }
    }

    /// Turns easting and northing into x and y, and back.
    #[inline]
    pub(crate) fn orient(self, (x, y): (f64, f64)) -> (f64, f64) {
        match self {
            Axes::EastNorth => (x, y),
            Axes::WestSouth => (-x, -y),
            Axes::SouthWest => (-y, -x),
        }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct CrsSpec {
    pub(crate) datum: Datum,
    /// `None` for a geographic CRS.
    pub(crate) projection: Option<Projection>,
    /// Metres per unit, or degrees per unit in a geographic CRS.
    pub(crate) unit: f64,
    pub(crate) axes: Axes,
}

impl CrsSpec {
    pub(crate) fn geographic(datum: Datum, unit: f64) -> CrsSpec {
        CrsSpec { datum, projection: None, unit, axes: Axes::EastNorth }
    }

    /// Whether this definition differs from the registered one by more than rounding, or WKT 1's
    /// lack of some methods, can explain.
    pub(crate) fn contradicts(&self, registered: &CrsSpec) -> bool {
        const METRES: f64 = 1.0;
        const DEGREES: f64 = 1e-3;
        const UNIT_RATIO: f64 = 1e-6;
        let projections_differ = match (&self.projection, &registered.projection) {
            // WKT 1 lacks the method, and writers substitute another ellipsoid too.
            (Some(_), Some(registered)) if registered.method.wkt_name().is_none() => return false,
            (Some(stated), Some(registered)) => stated.contradicts(registered),
            (None, None) => false,
            _ => true,
        };
        projections_differ
            || (self.unit / registered.unit - 1.0).abs() > UNIT_RATIO
            || (self.datum.meridian - registered.datum.meridian).abs() > DEGREES
            || !self.datum.ellipsoid.agrees_within(METRES, registered.datum.ellipsoid)
    }

    /// Refuses numbers that no formula can work with.
    pub(crate) fn validate(&self) -> Result<(), GeoError> {
        let ellipsoid = self.datum.ellipsoid;
        let ranges = [
            ("semi-major axis", ellipsoid.radius, 1e-3, 1e10),
            ("flattening", ellipsoid.flattening(), 0.0, 0.5),
            ("prime meridian", self.datum.meridian, -360.0, 360.0),
            ("unit's size", self.unit, 1e-9, 1e9),
        ];
        for (name, value, min, max) in ranges {
            if !(min..=max).contains(&value) {
                let problem = format!("the {name} is {value}; expected {min} to {max}");
                return Err(GeoError::InvalidCrs(problem));
            }
        }
        Ok(())
    }
}

impl PartialEq for CrsSpec {
    fn eq(&self, other: &CrsSpec) -> bool {
        self.datum.coincides_with(&other.datum)
            && nearly_equal(self.datum.meridian, other.datum.meridian)
            && self.projection == other.projection
            && nearly_equal(self.unit, other.unit)
            && self.axes == other.axes
    }
}

/// Normalises a name for comparison: lower-case letters and digits only.
pub(crate) fn normalised_name(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect()
}
