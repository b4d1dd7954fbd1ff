//! Writes a CRS as GeoKeys: by its code, else key by key, else as WKT in a citation.

use std::collections::BTreeMap;

use super::{ASCII_TAG, DOUBLES_TAG, GeoKeys, key};
use crate::datum::Datum;
use crate::projection::{Method, Parameter, Projection};
use crate::spec::{Axes, CrsSpec};
use crate::{Crs, epsg, wkt};

enum Value {
    Short(u16),
    Numbers(Vec<f64>),
    Text(String),
}

/// Keys in the ascending order that the directory needs.
#[derive(Default)]
struct Directory(BTreeMap<u16, Value>);

pub(crate) fn write(crs: &Crs) -> GeoKeys {
    let (model, code_key) = if crs.is_geographic() {
        (key::GEOGRAPHIC_MODEL, key::GEOGRAPHIC_CRS)
    } else {
        (key::PROJECTED_MODEL, key::PROJECTED_CRS)
    };
    let (mut by_code, mut by_keys) = (Directory::new(model), Directory::new(model));
    by_code.code(code_key, crs.epsg());
    by_keys.spec(crs.spec());
    // A deprecated code reads back as its replacement, and many methods have no keys.
    let round_trips =
        |keys: &GeoKeys| super::read(keys).is_ok_and(|read| read.as_ref() == Some(crs));
    if let Some(keys) = [by_code, by_keys].into_iter().map(Directory::pack).find(round_trips) {
        return keys;
    }
    let mut directory = Directory::new(key::USER_DEFINED);
    let citation = format!("{}{}", key::WKT_PREFIX, wkt::write(crs.spec()));
    directory.0.insert(key::PROJECTED_CITATION, Value::Text(citation));
    directory.pack()
}

impl Directory {
    fn new(model: u16) -> Directory {
        let mut directory = Directory::default();
        directory.short(key::MODEL_TYPE, model);
        directory.short(key::RASTER_TYPE, key::PIXEL_IS_AREA);
        directory
    }

    fn short(&mut self, key: u16, value: u16) {
        self.0.insert(key, Value::Short(value));
    }

    fn code(&mut self, key: u16, code: Option<u32>) {
        self.short(key, code.and_then(|code| code.try_into().ok()).unwrap_or(key::USER_DEFINED));
    }

    fn number(&mut self, key: u16, value: f64) {
        self.0.insert(key, Value::Numbers(vec![value]));
    }

    fn spec(&mut self, spec: &CrsSpec) {
        let Some(projection) = &spec.projection else {
            return self.datum(&spec.datum, spec.unit);
        };
        self.datum(&spec.datum, 1.0);
        self.short(key::PROJECTED_CRS, key::USER_DEFINED);
        self.short(key::PROJECTION, key::USER_DEFINED);
        self.code(key::LINEAR_UNIT, epsg::unit_sized(9001..9100, spec.unit));
        if spec.unit != 1.0 {
            self.number(key::LINEAR_UNIT_SIZE, spec.unit);
        }
        self.projection(projection, spec);
    }

    fn datum(&mut self, datum: &Datum, degrees_per_unit: f64) {
        let usual = datum.code.and_then(epsg::geographic_crs_of).filter(|&code| {
            epsg::spec(code).is_ok_and(|usual| {
                usual.unit == degrees_per_unit && usual.datum.meridian == datum.meridian
            })
        });
        self.code(key::GEOGRAPHIC_CRS, usual);
        let unit = epsg::unit_sized(9101..9106, degrees_per_unit);
        self.code(key::ANGULAR_UNIT, unit);
        if unit.is_none() {
            self.number(key::ANGULAR_UNIT_SIZE, degrees_per_unit.to_radians());
        }
        if usual.is_none() {
            self.code(key::DATUM, datum.code);
            self.short(key::ELLIPSOID, key::USER_DEFINED);
            self.number(key::SEMI_MAJOR_AXIS, datum.ellipsoid.radius);
            if datum.ellipsoid.inverse_flattening == 0.0 {
                self.number(key::SEMI_MINOR_AXIS, datum.ellipsoid.radius);
            } else {
                self.number(key::INVERSE_FLATTENING, datum.ellipsoid.inverse_flattening);
            }
            self.short(key::MERIDIAN, key::USER_DEFINED);
            self.number(key::MERIDIAN_LONGITUDE, datum.meridian / degrees_per_unit);
        }
        if let Some(shift) = datum.stated {
            self.0.insert(key::TO_WGS84, Value::Numbers(shift.0.to_vec()));
        }
    }

    fn projection(&mut self, projection: &Projection, spec: &CrsSpec) {
        let is_polar = projection[Parameter::Latitude].abs() == 90.0;
        let code = match projection.method {
            Method::TransverseMercator if spec.axes == Axes::WestSouth => Some(27),
            Method::LambertConic if projection.is_tangent_cone() => Some(9),
            Method::Stereographic if is_polar => Method::PolarStereographic.geotiff_code(),
            method => method.geotiff_code(),
        };
        let Some(code) = code else { return };
        self.short(key::METHOD, code);
        for (parameter, value) in projection.essential_parameters() {
            if let Some(key) = parameter_key(parameter, code) {
                self.number(key, if parameter.is_length() { value / spec.unit } else { value });
            }
        }
    }

    fn pack(self) -> GeoKeys {
        let directory = vec![1, 1, 0, self.0.len() as u16];
        let mut keys = GeoKeys { directory, ..GeoKeys::default() };
        for (key, value) in self.0 {
            let (tag, count, at) = match value {
                Value::Short(value) => (0, 1, usize::from(value)),
                Value::Numbers(numbers) => {
                    keys.doubles.extend(&numbers);
                    (DOUBLES_TAG, numbers.len(), keys.doubles.len() - numbers.len())
                }
                Value::Text(text) => {
                    let start = keys.ascii.len();
                    keys.ascii.extend([&text, "|"]);
                    (ASCII_TAG, text.len() + 1, start)
                }
            };
            keys.directory.extend([key, tag, count as u16, at as u16]);
        }
        keys
    }
}

/// The key that the GeoTIFF method with this code keeps a parameter in.
fn parameter_key(parameter: Parameter, method: u16) -> Option<u16> {
    const SECANT_CONIC: u16 = 8;
    const POLAR: u16 = 15;
    let has_centre = matches!(method, 3 | 4 | 10 | 12 | 14 | 17 | 19..=21 | 23..=25 | 9815);
    Some(match (parameter, method) {
        (Parameter::Latitude, SECANT_CONIC) => key::FALSE_ORIGIN_LATITUDE,
        (Parameter::Longitude, SECANT_CONIC) => key::FALSE_ORIGIN_LONGITUDE,
        (Parameter::Easting, SECANT_CONIC) => key::FALSE_ORIGIN_EASTING,
        (Parameter::Northing, SECANT_CONIC) => key::FALSE_ORIGIN_NORTHING,
        (Parameter::Longitude, POLAR) => key::POLE_LONGITUDE,
        (Parameter::Latitude, _) if has_centre => key::CENTRE_LATITUDE,
        (Parameter::Longitude, _) if has_centre => key::CENTRE_LONGITUDE,
        (Parameter::Latitude, _) | (Parameter::FirstParallel, POLAR) => key::ORIGIN_LATITUDE,
        (Parameter::Longitude, _) => key::ORIGIN_LONGITUDE,
        (Parameter::FirstParallel, _) => key::FIRST_PARALLEL,
        (Parameter::SecondParallel, _) => key::SECOND_PARALLEL,
        (Parameter::Azimuth, _) => key::AZIMUTH,
        (Parameter::GridAngle, _) => key::GRID_ANGLE,
        (Parameter::Scale, 3 | 4 | 9815) => key::CENTRE_SCALE,
        (Parameter::Scale, _) => key::ORIGIN_SCALE,
        (Parameter::Easting, _) => key::FALSE_EASTING,
        (Parameter::Northing, _) => key::FALSE_NORTHING,
        (Parameter::Height, _) => return None,
    })
}
