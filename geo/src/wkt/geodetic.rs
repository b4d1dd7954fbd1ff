//! The datum, units and bound shift in WKT.

use super::tree::Node;
use crate::datum::{Datum, Ellipsoid, Helmert};
use crate::error::excerpt;
use crate::spec::{CrsSpec, normalised_name};
use crate::{GeoError, epsg};

const UNITS: &[&str] = &["UNIT", "ANGLEUNIT", "LENGTHUNIT", "SCALEUNIT"];

/// The size, in metres or radians, of the unit that a node or its first axis states.
pub(super) fn unit(node: &Node) -> Result<Option<f64>, GeoError> {
    let stated = node.child(UNITS).or_else(|| node.child(&["AXIS"])?.child(UNITS));
    stated.map(|unit| unit.number(1)).transpose()
}

/// The size in degrees of a node's angular unit.
pub(super) fn angular_unit(node: &Node) -> Result<Option<f64>, GeoError> {
    // The usual units are printed in radians, with as few as six digits.
    let exact = |size: f64| {
        [1.0, 0.9, 1.0 / 3600.0].into_iter().find(|usual| (size / usual - 1.0).abs() < 1e-5)
    };
    Ok(unit(node)?.map(f64::to_degrees).map(|size| exact(size).unwrap_or(size)))
}

/// Reads a geographic CRS. `is_bound` says that an enclosing `BOUNDCRS` states the datum shift.
pub(super) fn geographic(node: &Node, is_bound: bool) -> Result<CrsSpec, GeoError> {
    if node.child(&["CS"]).is_some_and(|cs| !cs.name().eq_ignore_ascii_case("ellipsoidal")) {
        return Err(GeoError::Unsupported("a geocentric CRS".into()));
    }
    if let Some(conversion) = node.child(&["DERIVINGCONVERSION"]) {
        let name = excerpt(conversion.child(&["METHOD"]).unwrap_or(conversion).name());
        return Err(GeoError::Unsupported(format!("a geographic system derived by {name}")));
    }
    let datum_node = node.required(&["DATUM", "GEODETICDATUM", "TRF", "ENSEMBLE"])?;
    let ellipsoid_node = datum_node.required(&["SPHEROID", "ELLIPSOID"])?;
    let radius = ellipsoid_node.number(1)? * unit(ellipsoid_node)?.unwrap_or(1.0);
    let ellipsoid = Ellipsoid { radius, inverse_flattening: ellipsoid_node.number(2)? };
    let stated_unit = angular_unit(node)?;
    let meridian = meridian(node, stated_unit.unwrap_or(1.0))?;

    let coded = node.code().and_then(|code| epsg::spec(code).ok()).map(|spec| spec.datum);
    let named = || {
        let crs_name = node.name().strip_prefix("GCS_").unwrap_or(node.name());
        let mut names = [datum_node.name(), crs_name].into_iter();
        names.find_map(|name| epsg::datum_named(name, ellipsoid, meridian))
    };
    let known = match coded {
        Some(datum) => Some(datum),
        // A stated shift is used in place of the published ones, whatever those are.
        None if is_bound || datum_node.child(&["TOWGS84"]).is_some() => {
            epsg::known_datum(datum_node.code().or_else(named)).unwrap_or(None)
        }
        None => epsg::known_datum(datum_node.code().or_else(named))?,
    };
    let mut datum = known.unwrap_or(Datum::unnamed(ellipsoid));
    datum.set_ellipsoid(ellipsoid);
    datum.set_meridian(meridian);
    if let Some(shift) = datum_node.child(&["TOWGS84"]) {
        datum.set_shift(helmert(&shift.numbers()?)?);
    }
    if let Some(grids) = datum_node.all(&["EXTENSION"]).find(|node| node.name() == "PROJ4_GRIDS") {
        datum.set_grids(grids.text(1))?;
    }
    Ok(CrsSpec::geographic(datum, stated_unit.unwrap_or(1.0)))
}

fn meridian(crs: &Node, crs_unit: f64) -> Result<f64, GeoError> {
    let Some(node) = crs.child(&["PRIMEM", "PRIMEMERIDIAN"]) else { return Ok(0.0) };
    // Writers of WKT 1 disagree about the unit, so a known name is safer than the number.
    if let Some(degrees) = epsg::meridian_named(node.name()).filter(|&degrees| degrees != 0.0) {
        return Ok(degrees);
    }
    let implied = if crs.is(&["GEOGCS"]) { 1.0 } else { crs_unit };
    Ok(node.number(1)? * angular_unit(node)?.unwrap_or(implied))
}

fn helmert(values: &[f64]) -> Result<Helmert, GeoError> {
    Helmert::new(values).ok_or_else(|| {
        let problem =
            format!("the datum shift has {} values; expected 3 or 7 numbers", values.len());
        GeoError::InvalidCrs(problem)
    })
}

/// The shift of a `BOUNDCRS`, if it is a Helmert shift to WGS 84.
pub(super) fn bound_shift(node: &Node) -> Result<Option<Helmert>, GeoError> {
    let is_to_wgs84 = is_wgs84(node.required(&["TARGETCRS"])?);
    let transformation = node.required(&["ABRIDGEDTRANSFORMATION"])?;
    let method = normalised_name(transformation.required(&["METHOD"])?.name());
    let is_helmert = ["geocentrictranslation", "positionvector", "coordinateframe"]
        .iter()
        .any(|name| method.starts_with(name));
    if !is_helmert || !is_to_wgs84 {
        return Ok(None);
    }
    let parameters = transformation.all(&["PARAMETER"]).map(|parameter| parameter.number(1));
    let mut values = parameters.collect::<Result<Vec<f64>, _>>()?;
    if let [_, _, _, rotations @ .., scale] = &mut values[..] {
        // An abridged transformation holds the scale itself, not parts per million.
        *scale = (*scale - 1.0) * 1e6;
        if method.starts_with("coordinateframe") {
            for rotation in rotations {
                *rotation = -*rotation;
            }
        }
    }
    helmert(&values).map(Some)
}

/// The grid files of a `BOUNDCRS`, if they hold horizontal offsets to WGS 84.
pub(super) fn bound_grids<'t>(node: &Node<'t>) -> Option<&'t str> {
    let transformation = node.child(&["ABRIDGEDTRANSFORMATION"])?;
    let method = normalised_name(transformation.child(&["METHOD"])?.name());
    let is_horizontal = matches!(&*method, "ntv2" | "ctable2" | "horizontalshiftgtiff");
    let file = transformation.child(&["PARAMETERFILE"])?;
    (is_horizontal && is_wgs84(node.child(&["TARGETCRS"])?)).then(|| file.text(1))
}

fn is_wgs84(target: &Node) -> bool {
    target.children.first().is_some_and(|crs| normalised_name(crs.name()) == "wgs84")
}
