//! Web Mercator in WKT that has no method for it.
//!
//! Older writers put plain Mercator on the WGS 84 ellipsoid, and only a name shows that the
//! sphere's formula is meant. The two are up to 43 km apart.

use super::tree::Node;
use crate::GeoError;
use crate::datum::{Datum, Ellipsoid};
use crate::error::excerpt;
use crate::projection::{Method, ParameterValues, Projection};
use crate::spec::normalised_name;

/// Parts of the names that Web Mercator has had.
const NAMES: [&str; 6] = [
    "pseudomercator",
    "webmercator",
    "google",
    "popularvisuali",
    "simplemercator",
    "sphericalmercator",
];

/// Returns Web Mercator where GDAL reads the WKT as that, an error where only a name or hint
/// suggests it, and otherwise `projection` unchanged.
pub(super) fn resolve(
    node: &Node,
    projection: Projection,
    datum: &Datum,
) -> Result<Projection, GeoError> {
    if projection.method != Method::Mercator
        || !datum.ellipsoid.agrees_within(0.01, Ellipsoid::WGS84)
    {
        return Ok(projection);
    }
    let name = normalised_name(node.name());
    let is_esri = node.child(&["PROJECTION"]).is_some_and(|method| method.name() == "Mercator");
    let is_known_name = match &*name {
        "wgs84pseudomercator" => true,
        "wgs1984webmercator" => !is_esri,
        "wgs1984webmercatorauxiliarysphere" => is_esri,
        _ => false,
    };
    if is_known_name && projection == Projection::new(Method::Mercator, ParameterValues::default())?
    {
        return Projection::new(Method::WebMercator, ParameterValues::default());
    }
    let has_code = |id: &Node| matches!(id.text(1), "102100" | "102113");
    let has_sphere = |parameter: &Node| {
        normalised_name(parameter.name()) == "semiminor"
            && parameter.number(1).is_ok_and(|metres| metres == Ellipsoid::WGS84.radius)
    };
    if NAMES.iter().any(|part| name.contains(part))
        || node.all(&["AUTHORITY", "ID"]).any(has_code)
        || node.all(&["PARAMETER"]).any(has_sphere)
    {
        return Err(GeoError::InvalidCrs(format!(
            "{} is labelled as Web Mercator, EPSG:3857, but defined as Mercator on the ellipsoid, \
             EPSG:3395, which is up to 43 km from it",
            excerpt(node.name())
        )));
    }
    Ok(projection)
}
