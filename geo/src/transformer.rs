//! Points from one coordinate system to another.

use crate::Crs;
use crate::datum::{Ellipsoid, Helmert};
use crate::plane::wrap;

/// Converts points between two systems, choosing the datum shift for each point as PROJ does.
#[derive(Debug, Clone)]
pub struct Transformer {
    from: Crs,
    to: Crs,
    same_system: bool,
    same_datum: bool,
}

impl Transformer {
    /// Prepares the conversion.
    pub fn new(from: &Crs, to: &Crs) -> Transformer {
        let same_datum = from.datum().coincides_with(to.datum());
        Transformer { from: from.clone(), to: to.clone(), same_system: from == to, same_datum }
    }

    /// The point in the second system, or `None` where either system is undefined.
    ///
    /// Between two geographic systems longitudes keep their range, such as 0 to 360.
    pub fn apply(&self, x: f64, y: f64) -> Option<(f64, f64)> {
        if self.same_system && !self.from.is_geographic() {
            return (x.is_finite() && y.is_finite()).then_some((x, y));
        }
        let mut place = self.from.unproject(x, y)?;
        if !self.same_datum {
            place = Frame::at(&self.from, place).shift_to_wgs84(place);
            place = Frame::at(&self.to, place).shift_from_wgs84(place);
        }
        if self.to.is_geographic() && !self.from.is_geographic() {
            place.0 = wrap(place.0, self.to.central_meridian(), 360.0);
        }
        self.to.project(place)
    }
}

/// A system's tie to WGS 84 by one shift, so that neighbouring points never jump apart.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Frame {
    ellipsoid: Ellipsoid,
    shift: Option<Helmert>,
}

impl Frame {
    pub(crate) fn at(crs: &Crs, place: (f64, f64)) -> Frame {
        Frame { ellipsoid: crs.datum().ellipsoid, shift: crs.datum().shift_at(place) }
    }

    pub(crate) fn is_wgs84(&self) -> bool {
        self.shift.is_none()
    }

    #[inline]
    pub(crate) fn shift_to_wgs84(&self, place: (f64, f64)) -> (f64, f64) {
        self.shift.as_ref().map_or(place, |shift| shift.forward(self.ellipsoid, place))
    }

    #[inline]
    pub(crate) fn shift_from_wgs84(&self, place: (f64, f64)) -> (f64, f64) {
        self.shift.as_ref().map_or(place, |shift| shift.backward(self.ellipsoid, place))
    }
}

/// The length on the ellipsoid, in metres, of the small step (`dx`, `dy`) at (`x`, `y`).
pub fn ground_metres(crs: &Crs, x: f64, y: f64, dx: f64, dy: f64) -> Option<f64> {
    let ellipsoid = crs.datum().ellipsoid;
    let place = |share: f64| {
        let (lon, lat) = crs.unproject(x + share * dx, y + share * dy)?;
        Some(ellipsoid.cartesian(lon, lat))
    };
    // A step centred on the point is the most exact; at the map's edge only one side exists.
    let spans = [(-0.5, 0.5), (0.0, 1.0), (-1.0, 0.0)];
    let (a, b) = spans.into_iter().find_map(|(start, end)| place(start).zip(place(end)))?;
    let chord = a.iter().zip(b).map(|(a, b)| (a - b).powi(2)).sum::<f64>().sqrt();
    let diameter = 2.0 * ellipsoid.radius;
    Some(diameter * (chord / diameter).min(1.0).asin())
}
