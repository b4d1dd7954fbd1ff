//! Reads a CRS from GeoKeys as GDAL does: codes first, then the keys that override them.

use super::{GeoKeys, key};
use crate::datum::{Datum, Ellipsoid, Helmert};
use crate::projection::{Method, Parameter, ParameterValues, Projection};
use crate::spec::{Axes, CrsSpec, normalised_name};
use crate::{Crs, GeoError, code, epsg};

pub(crate) fn read(keys: &GeoKeys) -> Result<Option<Crs>, GeoError> {
    let model = keys.short(key::MODEL_TYPE);
    let has_projection = [key::PROJECTED_CRS, key::PROJECTION, key::METHOD]
        .iter()
        .any(|&key| keys.code(key).is_some());
    match (model, embedded_wkt(keys)) {
        (Some(key::GEOCENTRIC_MODEL), _) => Err(GeoError::Unsupported("a geocentric CRS".into())),
        (Some(key::GEOGRAPHIC_MODEL), _) => geographic(keys),
        (Some(key::PROJECTED_MODEL), _) if has_projection && !cites_web_mercator(keys) => {
            projected(keys).map(Some)
        }
        (_, Some(wkt)) if keys.code(key::PROJECTED_CRS).is_none() => Crs::parse(wkt).map(Some),
        _ if cites_web_mercator(keys) => Ok(Some(Crs::web_mercator())),
        _ if has_projection => projected(keys).map(Some),
        (None, _) if keys.code(key::GEOGRAPHIC_CRS).is_some() => geographic(keys),
        _ => cited_code(keys).map(Crs::from_epsg).transpose(),
    }
}

/// A citation that is a code with its authority, as keys cannot hold most of ESRI's.
fn cited_code(keys: &GeoKeys) -> Option<u32> {
    citations(keys).filter(|text| text.contains(':')).find_map(code::key_in)
}

fn citations(keys: &GeoKeys) -> impl Iterator<Item = &str> {
    [key::PROJECTED_CITATION, key::CITATION].into_iter().filter_map(|key| keys.text(key))
}

/// The WKT in a citation. It is found without offsets, which are wrong if text in another encoding
/// precedes it.
fn embedded_wkt(keys: &GeoKeys) -> Option<&str> {
    keys.ascii.split_once(key::WKT_PREFIX)?.1.split('|').next()
}

/// Whether a name or code says Web Mercator. The keys have no method for it, so writers put plain
/// Mercator.
fn cites_web_mercator(keys: &GeoKeys) -> bool {
    let names_it = |text: &str| {
        text.contains("Mercator_Auxiliary_Sphere") || text.ends_with("WGS 84 / Pseudo-Mercator")
    };
    match keys.code(key::PROJECTED_CRS).map(epsg::horizontal) {
        Some(code) => code == epsg::WEB_MERCATOR,
        None => citations(keys).any(names_it),
    }
}

fn geographic(keys: &GeoKeys) -> Result<Option<Crs>, GeoError> {
    let of_projected = || keys.code(key::PROJECTED_CRS).map(|c| epsg::base_of(c).unwrap_or(c));
    let code = keys.code(key::GEOGRAPHIC_CRS).or_else(of_projected);
    if let Some(misfiled) = code.filter(|&code| epsg::base_of(code).is_some()) {
        return Crs::from_epsg(misfiled).map(Some);
    }
    let Some(mut spec) = base(keys, code)? else { return Ok(None) };
    // GDAL does not let the unit key change this one CRS.
    if code == Some(epsg::WGS84) {
        spec.unit = 1.0;
    }
    Crs::with_code(spec, code).map(Some)
}

fn projected(keys: &GeoKeys) -> Result<Crs, GeoError> {
    let overriding =
        [key::PROJECTION, key::METHOD, key::GEOGRAPHIC_CRS, key::DATUM, key::ELLIPSOID];
    let is_overridden = overriding.iter().any(|&key| keys.entry(key).is_some());
    // ESRI's codes lie in GeoTIFF's private range, where other writers have codes of their own.
    let is_label =
        |&code: &u32| code > key::USER_DEFINED.into() && keys.code(key::METHOD).is_some();
    let stated_code = keys.code(key::PROJECTED_CRS).filter(|code| !is_label(code));
    let code = stated_code.map(if is_overridden { epsg::horizontal } else { epsg::current });
    let registered = match code.map(epsg::spec).transpose() {
        // A private code is only a label when the keys spell the CRS out.
        Err(GeoError::UnknownCode { .. }) if keys.code(key::METHOD).is_some() => None,
        other => other?,
    };
    let stated_unit = match keys.code(key::LINEAR_UNIT) {
        Some(unit) => Some(epsg::unit(unit)?),
        None => keys.number(key::LINEAR_UNIT_SIZE).or_else(|| cited_unit(keys)),
    };
    // The coordinates stay in a deprecated code's unit when its replacement has another.
    let coded_unit = || epsg::linear_unit_of(epsg::horizontal(stated_code?));
    let unit = stated_unit.or_else(coded_unit).unwrap_or(1.0);
    if let Some(spec) = registered.as_ref().filter(|s| !is_overridden || s.projection.is_none()) {
        let unit = if spec.projection.is_some() { unit } else { spec.unit };
        return Crs::with_code(CrsSpec { unit, ..spec.clone() }, code);
    }

    let base_code = keys.code(key::GEOGRAPHIC_CRS).or(code.and_then(epsg::base_of));
    let base = base(keys, base_code)?.ok_or_else(|| {
        invalid("the GeoKeys give a projection but no geographic system, datum or ellipsoid")
    })?;
    let registered_projection = registered.and_then(|spec| Some((spec.projection?, spec.axes)));
    let (projection, axes) =
        match (keys.code(key::METHOD), registered_projection, keys.code(key::PROJECTION)) {
            (Some(method), ..) => from_parameters(keys, method as u16, base.unit, unit)?,
            (None, Some(registered_projection), _) => registered_projection,
            (None, None, Some(conversion)) => epsg::conversion(conversion)?,
            (None, None, None) => return Err(invalid("the GeoKeys give no projection")),
        };
    Crs::with_code(CrsSpec { datum: base.datum, projection: Some(projection), unit, axes }, code)
}

/// The feet that ERDAS IMAGINE names only in its citation.
fn cited_unit(keys: &GeoKeys) -> Option<f64> {
    let citation = citations(keys).find(|text| text.starts_with("IMAGINE GeoTIFF Support"))?;
    match citation.lines().find_map(|line| line.strip_prefix("Units = "))?.trim() {
        "feet" | "us_survey_feet" => epsg::unit(9003).ok(),
        "international_feet" => epsg::unit(9002).ok(),
        _ => None,
    }
}

fn invalid(problem: &str) -> GeoError {
    GeoError::InvalidCrs(problem.into())
}

/// The geographic CRS, or `None` if the keys do not even give an ellipsoid.
fn base(keys: &GeoKeys, code: Option<u32>) -> Result<Option<CrsSpec>, GeoError> {
    let registered = match code.map(|code| epsg::spec(epsg::horizontal(code))).transpose() {
        Err(GeoError::UnknownCode { .. }) if keys.number(key::SEMI_MAJOR_AXIS).is_some() => None,
        other => other?,
    };
    if registered.as_ref().is_some_and(|spec| spec.projection.is_some()) {
        return Err(invalid("GeographicTypeGeoKey holds a projected system's code"));
    }
    let unit = match keys.code(key::ANGULAR_UNIT) {
        // These are ways to print degrees, and files that name them hold plain degrees.
        Some(9107 | 9108 | 9110 | 9111 | 9115..=9122) => Some(1.0),
        Some(unit) => Some(epsg::unit(unit)?),
        None => keys.number(key::ANGULAR_UNIT_SIZE).map(f64::to_degrees),
    };
    let unit = unit.or(registered.as_ref().map(|spec| spec.unit)).unwrap_or(1.0);
    let stated_shift = keys.numbers(key::TO_WGS84).and_then(Helmert::new);
    let lookup =
        |code| epsg::known_datum(code).or_else(|error| stated_shift.map(|_| None).ok_or(error));
    let known = match (keys.code(key::DATUM), registered.map(|spec| spec.datum)) {
        (Some(code), Some(datum)) if datum.code == Some(code) => Some(datum),
        (Some(code), datum) => lookup(Some(code))?.or(datum),
        (None, datum) => datum,
    };
    let Some(ellipsoid) = ellipsoid(keys, known.as_ref().map(|datum| datum.ellipsoid))? else {
        return Ok(None);
    };
    let meridian = match keys.code(key::MERIDIAN) {
        Some(code) => Some(epsg::meridian(code)?),
        None => cited(keys, "Primem = ")
            .and_then(epsg::meridian_named)
            .filter(|&degrees| degrees != 0.0)
            .or(keys.number(key::MERIDIAN_LONGITUDE).map(|longitude| longitude * unit)),
    };
    let named = || epsg::datum_named(cited(keys, "Datum = ")?, ellipsoid, meridian.unwrap_or(0.0));
    let known = if known.is_some() { known } else { lookup(named())? };
    let mut datum = known.unwrap_or(Datum::unnamed(ellipsoid));
    datum.set_ellipsoid(ellipsoid);
    if let Some(degrees) = meridian {
        datum.set_meridian(degrees);
    }
    // Older GDAL wrote one shift beside every known datum; the published ones are better.
    if let Some(shift) = stated_shift.filter(|_| datum.code.is_none()) {
        datum.set_shift(shift);
    }
    Ok(Some(CrsSpec::geographic(datum, unit)))
}

/// A name from the list that GDAL and ESRI keep in the geographic citation.
fn cited<'k>(keys: &'k GeoKeys, label: &str) -> Option<&'k str> {
    let name = keys.text(key::GEOGRAPHIC_CITATION)?.split_once(label)?.1.split('|').next()?;
    Some(name).filter(|name| !normalised_name(name).is_empty())
}

fn ellipsoid(keys: &GeoKeys, of_datum: Option<Ellipsoid>) -> Result<Option<Ellipsoid>, GeoError> {
    let radius = keys.number(key::SEMI_MAJOR_AXIS).filter(|&radius| radius != 0.0);
    // Sentinel-1 files give the code of WGS 84's CRS in place of its ellipsoid's.
    let code = keys.code(key::ELLIPSOID).map(|code| if code == 4326 { 7030 } else { code });
    let coded = match code.map(epsg::ellipsoid).transpose() {
        Err(_) if radius.is_some() => None,
        other => other?.or(of_datum),
    };
    let Some(radius) = radius.or(coded.map(|spheroid| spheroid.radius)) else { return Ok(None) };
    let minor = keys.number(key::SEMI_MINOR_AXIS).filter(|&minor| minor != 0.0);
    let inverse_flattening = keys
        .number(key::INVERSE_FLATTENING)
        .or(minor.map(|minor| Ellipsoid::from_axes(radius, minor).inverse_flattening))
        .or(coded.map(|spheroid| spheroid.inverse_flattening));
    Ok(Some(Ellipsoid { radius, inverse_flattening: inverse_flattening.unwrap_or(0.0) }))
}

fn from_parameters(
    keys: &GeoKeys,
    code: u16,
    degrees_per_unit: f64,
    metres_per_unit: f64,
) -> Result<(Projection, Axes), GeoError> {
    let (method, axes) = Method::from_geotiff(code).ok_or_else(|| {
        let name = match code {
            2 => " (modified Alaska transverse Mercator)",
            5 => " (Rosenmund oblique Mercator)",
            6 => " (spherical oblique Mercator)",
            _ => "",
        };
        GeoError::Unsupported(format!("the GeoTIFF projection method {code}{name}"))
    })?;
    let mut stated = ParameterValues::default();
    for parameter in Parameter::ALL {
        let unit = match parameter {
            Parameter::Scale => 1.0,
            Parameter::Azimuth => {
                keys.code(key::AZIMUTH_UNIT).and_then(|code| epsg::unit(code).ok()).unwrap_or(1.0)
            }
            _ if parameter.is_angle() => degrees_per_unit,
            _ => metres_per_unit,
        };
        let mut values = candidates(parameter, method).iter().filter_map(|&key| keys.number(key));
        stated[parameter] = values.next().map(|value| value * unit);
    }
    // Writers leave keys behind that the method does not use.
    match (method, code) {
        (Method::LambertConic, 8) => {
            stated[Parameter::Scale] = None;
            stated[Parameter::SecondParallel].get_or_insert(0.0);
        }
        (Method::LambertConic | Method::PolarStereographic, _) => {
            (stated[Parameter::FirstParallel], stated[Parameter::SecondParallel]) = (None, None);
        }
        (Method::HotineNatural | Method::HotineCentre, _) => {
            stated[Parameter::GridAngle].get_or_insert(90.0);
        }
        (Method::Orthographic, _) => {
            (stated[Parameter::Azimuth], stated[Parameter::Scale]) = (None, None);
        }
        _ => {}
    }
    Ok((Projection::new(method, stated)?, axes))
}

/// The keys that may hold a parameter, in order of preference. Writers mix them up freely.
fn candidates(parameter: Parameter, method: Method) -> &'static [u16] {
    const LONGITUDES: [u16; 4] = [
        key::POLE_LONGITUDE,
        key::ORIGIN_LONGITUDE,
        key::FALSE_ORIGIN_LONGITUDE,
        key::CENTRE_LONGITUDE,
    ];
    match parameter {
        Parameter::Latitude => {
            &[key::ORIGIN_LATITUDE, key::FALSE_ORIGIN_LATITUDE, key::CENTRE_LATITUDE]
        }
        Parameter::Longitude if method == Method::PolarStereographic => &LONGITUDES,
        Parameter::Longitude => &LONGITUDES[1..],
        Parameter::FirstParallel => &[key::FIRST_PARALLEL],
        Parameter::SecondParallel => &[key::SECOND_PARALLEL],
        Parameter::Azimuth => &[key::AZIMUTH],
        Parameter::GridAngle => &[key::GRID_ANGLE],
        Parameter::Scale if method.is_hotine() || method == Method::Laborde => {
            &[key::ORIGIN_SCALE, key::CENTRE_SCALE]
        }
        Parameter::Scale => &[key::ORIGIN_SCALE],
        Parameter::Height => &[],
        Parameter::Easting => &[key::FALSE_EASTING, key::CENTRE_EASTING, key::FALSE_ORIGIN_EASTING],
        Parameter::Northing => {
            &[key::FALSE_NORTHING, key::CENTRE_NORTHING, key::FALSE_ORIGIN_NORTHING]
        }
    }
}
