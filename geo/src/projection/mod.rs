//! Map projections: their methods, their parameters and their formulas.

mod formulas;
mod homolosine;
mod method;
mod national;
mod parameter;
mod projector;

use std::ops::Index;

pub(crate) use homolosine::interruptions;
pub(crate) use method::{Family, Method};
pub(crate) use parameter::{Parameter, ParameterValues};
pub(crate) use projector::Projector;

use crate::GeoError;
use crate::datum::{Datum, Ellipsoid};
use crate::plane::{nearly_equal, wrap};
use Parameter::{Azimuth, FirstParallel, GridAngle, Latitude, Scale, SecondParallel};

/// A method with all of its parameters, in degrees and metres.
///
/// The variants that formats tell apart by name are reduced to one form, so that equal
/// projections compare equal.
#[derive(Debug, Clone)]
pub(crate) struct Projection {
    pub(crate) method: Method,
    values: [f64; Parameter::ALL.len()],
}

impl Projection {
    pub(crate) fn new(method: Method, mut stated: ParameterValues) -> Result<Projection, GeoError> {
        let method = fill_in(method, &mut stated);
        let mut values = Parameter::ALL.map(Parameter::default_value);
        for parameter in method.parameters() {
            if let Some(value) = stated[parameter] {
                values[parameter as usize] = parameter.checked(value)?;
            }
        }
        Ok(Projection { method, values })
    }

    /// The parameters to print, without those that would select another variant of the method.
    pub(crate) fn essential_parameters(&self) -> impl Iterator<Item = (Parameter, f64)> {
        let all = self.method.parameters().map(|parameter| (parameter, self[parameter]));
        all.filter(|&(parameter, value)| match (self.method, parameter) {
            (Method::LambertConic, FirstParallel | SecondParallel) => !self.is_tangent_cone(),
            (Method::LambertConic, Scale) => self.is_tangent_cone() || value != 1.0,
            (Method::Mercator, Scale) => self[FirstParallel] == 0.0,
            (Method::Mercator, FirstParallel) | (Method::Orthographic, Azimuth | Scale) => {
                value != parameter.default_value()
            }
            _ => true,
        })
    }

    /// The projection's part of a PROJ string.
    pub(crate) fn proj_options(&self) -> String {
        let mut words = vec![format!("+proj={}", self.method.proj_name())];
        if self.method == Method::PolarStereographic {
            words.push(format!("+lat_0={}", 90f64.copysign(self[FirstParallel])));
        } else if self.method == Method::LambertConic && self.is_tangent_cone() {
            words.push(format!("+lat_1={}", self[Latitude]));
        }
        let essential = self.essential_parameters();
        words.extend(essential.map(|(p, value)| format!("+{}={value}", p.proj_name(self.method))));
        words.join(" ")
    }

    /// Web Mercator, if this is its older spelling: Mercator on a sphere as wide as WGS 84.
    pub(crate) fn as_web_mercator(&self, datum: &Datum) -> Option<Projection> {
        let sphere = Ellipsoid { inverse_flattening: 0.0, ..Ellipsoid::WGS84 };
        let is_plain = self.method == Method::Mercator
            && (self[Scale], self[FirstParallel], datum.meridian) == (1.0, 0.0, 0.0)
            && datum.stated.is_none_or(|shift| shift.0 == [0.0; 7]);
        (is_plain && datum.ellipsoid.agrees_within(1e-3, sphere))
            .then_some(Projection { method: Method::WebMercator, values: self.values })
    }

    /// Whether the method differs, or a parameter does by more than rounding.
    pub(crate) fn contradicts(&self, other: &Projection) -> bool {
        let differs = |parameter: Parameter| {
            let gap = self[parameter] - other[parameter];
            match parameter {
                // ESRI's WKT leaves out the grid angle.
                GridAngle => false,
                Scale => gap.abs() > 1e-6,
                _ if parameter.is_angle() => wrap(gap, 0.0, 360.0).abs() > 1e-4,
                _ => gap.abs() > 0.5,
            }
        };
        self.method != other.method || Parameter::ALL.into_iter().any(differs)
    }

    /// Whether this is a conic that touches the globe along its latitude of origin.
    pub(crate) fn is_tangent_cone(&self) -> bool {
        self[FirstParallel] == self[Latitude] && self[SecondParallel] == self[Latitude]
    }
}

/// Supplies the parameters that follow from others, and picks the variant of the method.
fn fill_in(method: Method, stated: &mut ParameterValues) -> Method {
    match method {
        Method::LambertConic if stated[SecondParallel].is_none() => {
            stated[FirstParallel] = stated[FirstParallel].or(stated[Latitude]);
            stated[SecondParallel] = stated[FirstParallel];
            stated[Latitude] = stated[Latitude].or(stated[FirstParallel]);
        }
        Method::Mercator => {
            let unscaled = stated[Scale].is_none_or(|scale| scale == 1.0);
            stated[FirstParallel] = stated[FirstParallel].or(stated[Latitude].filter(|_| unscaled));
            if stated[FirstParallel].is_some_and(|parallel| parallel != 0.0) {
                stated[Scale] = None;
            }
        }
        Method::PolarStereographic => {
            let parallel = stated[FirstParallel].or(stated[Latitude]).unwrap_or(90.0);
            let scaled = stated[Scale].is_some_and(|scale| scale != 1.0);
            if nearly_equal(parallel.abs(), 90.0) || (scaled && stated[FirstParallel].is_none()) {
                stated[Latitude] = Some(parallel);
                return Method::Stereographic;
            }
            stated[FirstParallel] = Some(parallel);
        }
        Method::HotineNatural | Method::HotineCentre => {
            stated[GridAngle] = stated[GridAngle].or(stated[Azimuth]);
        }
        Method::NewZealand => {
            // The series hold for this origin only.
            (stated[Latitude], stated[Parameter::Longitude]) = (Some(-41.0), Some(173.0));
            stated[Parameter::Easting] = Some(2_510_000.0);
            stated[Parameter::Northing] = Some(6_023_150.0);
        }
        Method::Krovak | Method::KrovakModified => {
            stated[Latitude].get_or_insert(49.5);
            stated[Parameter::Longitude].get_or_insert(24.0 + 50.0 / 60.0);
            stated[Scale].get_or_insert(0.9999);
        }
        _ => {}
    }
    method
}

impl Index<Parameter> for Projection {
    type Output = f64;

    fn index(&self, parameter: Parameter) -> &f64 {
        &self.values[parameter as usize]
    }
}

impl PartialEq for Projection {
    fn eq(&self, other: &Projection) -> bool {
        self.method == other.method
            && self.values.iter().zip(other.values).all(|(a, b)| nearly_equal(*a, b))
    }
}
