//! Points from one CRS to another.

use crate::Crs;
use crate::datum::{Ellipsoid, Helmert};
use crate::plane::wrap;
use crate::shift_grids::{DatumGrids, DirectShift};

/// Converts points between two CRSs, choosing the datum shift for each point as PROJ does.
#[derive(Debug, Clone)]
pub struct Transformer {
    from: Crs,
    to: Crs,
    same_crs: bool,
    same_datum: bool,
    direct: Option<DirectShift>,
}

impl Transformer {
    /// Prepares the conversion.
    pub fn new(from: &Crs, to: &Crs) -> Transformer {
        let same_datum = from.datum().coincides_with(to.datum());
        let direct = DirectShift::between(from.datum(), to.datum());
        Transformer { from: from.clone(), to: to.clone(), same_crs: from == to, same_datum, direct }
    }

    /// The point in the second CRS, or `None` where either CRS is undefined.
    ///
    /// Between two geographic CRSs longitudes keep their range, such as 0 to 360.
    pub fn apply(&self, x: f64, y: f64) -> Option<(f64, f64)> {
        if self.same_crs && !self.from.is_geographic() {
            return (x.is_finite() && y.is_finite()).then_some((x, y));
        }
        let mut lon_lat = self.from.unproject(x, y)?;
        if let Some(shifted) = self.direct.and_then(|direct| direct.apply(lon_lat)) {
            lon_lat = shifted;
        } else if !self.same_datum {
            lon_lat = DatumShift::at(&self.from, lon_lat).shift_to_wgs84(lon_lat);
            lon_lat = DatumShift::at(&self.to, lon_lat).shift_from_wgs84(lon_lat);
        }
        if self.to.is_geographic() && !self.from.is_geographic() {
            lon_lat.0 = wrap(lon_lat.0, self.to.central_meridian(), 360.0);
        }
        self.to.project(lon_lat)
    }
}

/// The shift between a CRS's datum and WGS 84: a grid where one applies, and elsewhere one fixed
/// Helmert shift, so that neighbouring points jump apart only at a grid's edge.
#[derive(Debug, Clone, Copy)]
pub(crate) struct DatumShift {
    ellipsoid: Ellipsoid,
    shift: Option<Helmert>,
    grids: DatumGrids,
}

impl DatumShift {
    pub(crate) fn at(crs: &Crs, lon_lat: (f64, f64)) -> DatumShift {
        let datum = crs.datum();
        DatumShift {
            ellipsoid: datum.ellipsoid,
            shift: datum.shift_at(lon_lat),
            grids: datum.grids,
        }
    }

    pub(crate) fn is_wgs84(&self) -> bool {
        self.shift.is_none() && !self.grids.may_apply()
    }

    #[inline]
    pub(crate) fn shift_to_wgs84(&self, lon_lat: (f64, f64)) -> (f64, f64) {
        let by_helmert = || Some(self.shift?.forward(self.ellipsoid, lon_lat));
        self.grids.shift(lon_lat, true).or_else(by_helmert).unwrap_or(lon_lat)
    }

    #[inline]
    pub(crate) fn shift_from_wgs84(&self, lon_lat: (f64, f64)) -> (f64, f64) {
        let by_helmert = || Some(self.shift?.backward(self.ellipsoid, lon_lat));
        self.grids.shift(lon_lat, false).or_else(by_helmert).unwrap_or(lon_lat)
    }
}

/// The length on the ellipsoid, in metres, of the small step (`dx`, `dy`) at (`x`, `y`).
pub fn ground_metres(crs: &Crs, x: f64, y: f64, dx: f64, dy: f64) -> Option<f64> {
    let ellipsoid = crs.datum().ellipsoid;
    let ecef = |fraction: f64| {
        let (lon, lat) = crs.unproject(x + fraction * dx, y + fraction * dy)?;
        Some(ellipsoid.cartesian(lon, lat))
    };
    // A step centred on the point is the most exact; at the map's edge only one side exists.
    let spans = [(-0.5, 0.5), (0.0, 1.0), (-1.0, 0.0)];
    let (a, b) = spans.into_iter().find_map(|(start, end)| ecef(start).zip(ecef(end)))?;
    let chord = a.iter().zip(b).map(|(a, b)| (a - b).powi(2)).sum::<f64>().sqrt();
    let diameter = 2.0 * ellipsoid.radius;
    Some(diameter * (chord / diameter).min(1.0).asin())
}
