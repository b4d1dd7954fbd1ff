//! A projection ready to compute, with the checks that keep it one-to-one.

use std::f64::consts::{FRAC_PI_2, PI};

use proj4rs::Proj;

use super::formulas::Formula;
use super::{Family, Method, Parameter, Projection, national};
use crate::GeoError;
use crate::datum::Ellipsoid;
use crate::plane::{nearly_equal, wrap};

/// Radians, or radii, around a projection's origin within which every formula is valid.
const NEAR: f64 = 0.1;
/// The round-trip error allowed, in radians or radii. Robinson's table and Cassini's series need
/// this much; a point that folds back onto the map is off by far more.
const ROUND_TRIP_TOLERANCE: f64 = 1e-4;

enum Implementation {
    Proj4rs { projected: Box<Proj>, geographic: Box<Proj>, krovak_correction: bool },
    BuiltIn(Formula),
}

/// Converts between degrees from the prime meridian and metres east and north.
pub(crate) struct Projector {
    implementation: Implementation,
    family: Family,
    radius: f64,
    central_meridian: f64,
    /// The latitude of origin, in radians.
    origin_latitude: f64,
    false_origin: (f64, f64),
    period: Option<f64>,
}

impl Projector {
    pub(crate) fn new(projection: &Projection, ellipsoid: Ellipsoid) -> Result<Self, GeoError> {
        let ellipsoid = if projection.method.is_authalic() {
            Ellipsoid { radius: ellipsoid.authalic_radius(), inverse_flattening: 0.0 }
        } else if projection.method == Method::SphericalOrthographic {
            Ellipsoid { inverse_flattening: 0.0, ..ellipsoid }
        } else {
            ellipsoid
        };
        let implementation = match Formula::new(projection, ellipsoid) {
            Some(formula) => Implementation::BuiltIn(formula),
            None => proj4rs_implementation(projection, ellipsoid)?,
        };
        // Krovak's false origin is measured along its south and west axes.
        let is_krovak = matches!(projection.method, Method::Krovak | Method::KrovakModified);
        let sign = if is_krovak { -1.0 } else { 1.0 };
        let mut projector = Projector {
            implementation,
            family: projection.method.family(),
            radius: ellipsoid.radius,
            central_meridian: projection[Parameter::Longitude],
            origin_latitude: projection[Parameter::Latitude].to_radians(),
            false_origin: (
                sign * projection[Parameter::Easting],
                sign * projection[Parameter::Northing],
            ),
            period: None,
        };
        if projector.family == Family::Cylinder {
            projector.period = projector.raw_forward(PI, 0.0).map(|(x, _)| 2.0 * x);
        }
        Ok(projector)
    }

    pub(crate) fn family(&self) -> Family {
        self.family
    }

    pub(crate) fn central_meridian(&self) -> f64 {
        self.central_meridian
    }

    /// The width of a cylindrical map in metres.
    pub(crate) fn period(&self) -> Option<f64> {
        self.period
    }

    #[inline]
    pub(crate) fn forward(&self, lon: f64, lat: f64) -> Option<(f64, f64)> {
        let lambda = wrap(lon - self.central_meridian, 0.0, 360.0).to_radians();
        let phi = lat.to_radians();
        let (x, y) = self.raw_forward(lambda, phi)?;
        let may_fold = match self.family {
            Family::Transverse => lambda.abs() > 1.0,
            Family::Local => lambda.abs().max((phi - self.origin_latitude).abs()) > NEAR,
            _ => false,
        };
        if may_fold {
            let (back_lambda, back_phi) = self.raw_inverse(x, y)?;
            let across = wrap(back_lambda - lambda, 0.0, 2.0 * PI) * phi.cos();
            if across.hypot(back_phi - phi) > ROUND_TRIP_TOLERANCE {
                return None;
            }
        }
        Some((x + self.false_origin.0, y + self.false_origin.1))
    }

    /// Converts metres to degrees. The longitude is within 180° of the central meridian, except on
    /// a cylindrical map.
    #[inline]
    pub(crate) fn inverse(&self, x: f64, y: f64) -> Option<(f64, f64)> {
        let (x, y) = (x - self.false_origin.0, y - self.false_origin.1);
        let (mut lambda, phi) = self.raw_inverse(x, y)?;
        let may_be_off_the_map = match self.family {
            Family::Cylinder => phi.abs() >= FRAC_PI_2,
            Family::Transverse => x.abs() > 0.5 * self.radius || y.abs() > 1.5 * self.radius,
            _ => true,
        };
        if may_be_off_the_map {
            if self.family != Family::Cylinder {
                lambda = wrap(lambda, 0.0, 2.0 * PI);
            }
            let (back_x, back_y) = self.raw_forward(lambda, phi.clamp(-FRAC_PI_2, FRAC_PI_2))?;
            if (back_x - x).hypot(back_y - y) > ROUND_TRIP_TOLERANCE * self.radius {
                return None;
            }
        }
        Some((lambda.to_degrees() + self.central_meridian, phi.to_degrees()))
    }

    #[inline]
    fn raw_forward(&self, lambda: f64, phi: f64) -> Option<(f64, f64)> {
        match &self.implementation {
            Implementation::BuiltIn(formula) => {
                let (x, y) = formula.forward(lambda, phi)?;
                finite((x * self.radius, y * self.radius))
            }
            Implementation::Proj4rs { projected, geographic, krovak_correction } => {
                let point = convert(geographic, projected, (lambda, phi))?;
                Some(if *krovak_correction { national::modify_krovak(point, 1.0) } else { point })
            }
        }
    }

    #[inline]
    fn raw_inverse(&self, x: f64, y: f64) -> Option<(f64, f64)> {
        let point = finite((x, y))?;
        match &self.implementation {
            Implementation::BuiltIn(formula) => {
                finite(formula.inverse(x / self.radius, y / self.radius)?)
            }
            Implementation::Proj4rs { projected, geographic, krovak_correction } => {
                let point =
                    if *krovak_correction { national::modify_krovak(point, -1.0) } else { point };
                convert(projected, geographic, point)
            }
        }
    }
}

#[inline]
fn finite(point: (f64, f64)) -> Option<(f64, f64)> {
    (point.0.is_finite() && point.1.is_finite()).then_some(point)
}

#[inline]
fn convert(from: &Proj, to: &Proj, (x, y): (f64, f64)) -> Option<(f64, f64)> {
    let mut point = (x, y, 0.0);
    proj4rs::transform::transform(from, to, &mut point).ok()?;
    finite((point.0, point.1))
}

/// Sets up `proj4rs` for the bare projection: datum, meridian, origin and unit are handled here.
fn proj4rs_implementation(
    projection: &Projection,
    ellipsoid: Ellipsoid,
) -> Result<Implementation, GeoError> {
    let mut bare = projection.clone();
    for parameter in [Parameter::Longitude, Parameter::Easting, Parameter::Northing] {
        bare.values[parameter as usize] = 0.0;
    }
    let krovak_correction = bare.method == Method::KrovakModified;
    if krovak_correction {
        bare.method = Method::Krovak;
    }
    let is_right = |angle| nearly_equal(bare[angle], 90.0);
    // PROJ reads a Hotine projection along a parallel as the Swiss one.
    let words = if is_right(Parameter::Azimuth) && is_right(Parameter::GridAngle) {
        format!("+proj=somerc +lat_0={} +k_0={}", bare[Parameter::Latitude], bare[Parameter::Scale])
    } else {
        bare.proj_options()
    };
    let ellipsoid_text = crate::proj_string::ellipsoid_options(ellipsoid);
    let build = |words: &str| {
        Proj::from_proj_string(&format!("{words} {ellipsoid_text} +over")).map(Box::new).map_err(
            |error| {
                GeoError::InvalidCrs(format!(
                    "{} is no projection: {error}",
                    projection.proj_options()
                ))
            },
        )
    };
    Ok(Implementation::Proj4rs {
        projected: build(&words)?,
        geographic: build("+proj=longlat")?,
        krovak_correction,
    })
}
