//! PROJJSON, which is WKT 2 in another syntax, and is read as that.

use std::f64::consts::PI;

use serde_json::Value as Json;

use crate::error::excerpt;
use crate::{Crs, GeoError, code, wkt};

/// The CRS with the object's code, or failing that the one that it spells out.
pub(crate) fn read(text: &str) -> Result<Crs, GeoError> {
    let crs: Json = serde_json::from_str(text)
        .map_err(|error| GeoError::InvalidCrs(format!("its PROJJSON is not JSON: {error}")))?;
    let coded = id(&crs).map(|(authority, code)| {
        let unknown = || GeoError::Unsupported(format!("the authority {}", excerpt(authority)));
        Crs::from_epsg(code::key_in(&format!("{authority}:{code}")).ok_or_else(unknown)?)
    });
    match coded {
        Some(Ok(crs)) => Ok(crs),
        _ if crs["type"].is_string() => wkt::read(&to_wkt(&crs)),
        Some(Err(error)) => Err(error),
        None => Err(GeoError::InvalidCrs("its PROJJSON has no type and no id".into())),
    }
}

fn id(object: &Json) -> Option<(&str, String)> {
    let id = object.get("id").unwrap_or(&object["ids"][0]);
    let code = id["code"].as_str().map_or_else(|| id["code"].to_string(), str::to_owned);
    Some((id["authority"].as_str()?, code))
}

fn to_wkt(crs: &Json) -> String {
    match crs["type"].as_str().unwrap_or("GeographicCRS") {
        "CompoundCRS" => node("COMPOUNDCRS", crs, [to_wkt(&crs["components"][0])]),
        "BoundCRS" => format!(
            "BOUNDCRS[SOURCECRS[{}],TARGETCRS[{}],{}]",
            to_wkt(&crs["source_crs"]),
            to_wkt(&crs["target_crs"]),
            operation("ABRIDGEDTRANSFORMATION", &crs["transformation"], abridged)
        ),
        "ProjectedCRS" => {
            let stated = |parameter: &Json| measure(parameter, "");
            let conversion = operation("CONVERSION", &crs["conversion"], stated);
            let parts = [to_wkt(&crs["base_crs"]), conversion].into_iter().chain(axes(crs));
            node("PROJCRS", crs, parts.chain([node("REMARK", &crs["remarks"], [])]))
        }
        "GeographicCRS" | "GeodeticCRS" => node("GEOGCRS", crs, datum(crs).chain(axes(crs))),
        // The reader of WKT refuses it by this name.
        other => node(other, crs, []),
    }
}

/// A keyword with an object's name, some parts and its id.
fn node(keyword: &str, object: &Json, parts: impl IntoIterator<Item = String>) -> String {
    let name = quoted(object["name"].as_str().or(object.as_str()).unwrap_or_default());
    let id =
        id(object).map(|(authority, code)| format!("ID[{},{}]", quoted(authority), quoted(&code)));
    let parts: Vec<_> = [name].into_iter().chain(parts).chain(id).collect();
    format!("{keyword}[{}]", parts.join(","))
}

fn datum(crs: &Json) -> impl Iterator<Item = String> {
    let datum = crs.get("datum").unwrap_or(&crs["datum_ensemble"]);
    let ellipsoid = &datum["ellipsoid"];
    let metres = |key| {
        let length: &Json = ellipsoid.get(key)?;
        let stated = || Some(length["value"].as_f64()? * unit_size(&length["unit"])?);
        length.as_f64().or_else(stated)
    };
    let radius = metres("semi_major_axis").or_else(|| metres("radius")).unwrap_or(f64::NAN);
    let minor = metres("semi_minor_axis").filter(|&minor| minor != radius);
    let inverse_flattening = (ellipsoid["inverse_flattening"].as_f64())
        .unwrap_or_else(|| minor.map_or(0.0, |minor| radius / (radius - minor)));
    let ellipsoid = node("ELLIPSOID", ellipsoid, [format!("{radius},{inverse_flattening}")]);
    let meridian = datum.get("prime_meridian");
    let meridian = meridian.map(|at| node("PRIMEM", at, [measure(&at["longitude"], "degree")]));
    [node("DATUM", datum, [ellipsoid])].into_iter().chain(meridian)
}

fn axes(crs: &Json) -> impl Iterator<Item = String> {
    let cs = &crs["coordinate_system"];
    let axes = items(&cs["axis"]).map(|axis| {
        let direction = axis["direction"].as_str().unwrap_or_default().to_owned();
        node("AXIS", axis, [direction].into_iter().chain(unit(&axis["unit"])))
    });
    cs.get("subtype").map(|subtype| node("CS", subtype, [])).into_iter().chain(axes)
}

fn operation(keyword: &str, operation: &Json, value: impl Fn(&Json) -> String) -> String {
    let parameters =
        items(&operation["parameters"]).map(|parameter| match parameter["value"].as_str() {
            Some(file) => node("PARAMETERFILE", parameter, [quoted(file)]),
            None => node("PARAMETER", parameter, [value(parameter)]),
        });
    let method = node("METHOD", &operation["method"], []);
    node(keyword, operation, [method].into_iter().chain(parameters))
}

/// A shift's parameter with no unit: in metres, in arc-seconds, or as the scale itself.
fn abridged(parameter: &Json) -> String {
    let unit = &parameter["unit"];
    let value = parameter["value"].as_f64().zip(unit_size(unit));
    let value = value.map_or(f64::NAN, |(value, size)| value * size);
    match unit["type"].as_str().or(unit.as_str()) {
        Some("AngularUnit" | "degree") => value.to_degrees() * 3600.0,
        Some("ScaleUnit" | "unity") => 1.0 + value,
        _ => value,
    }
    .to_string()
}

/// A number and its unit, which is the usual one if the number is bare.
fn measure(measure: &Json, usual: &str) -> String {
    let value = measure.get("value").unwrap_or(measure).as_f64().unwrap_or(f64::NAN);
    let unit = unit(measure.get("unit").unwrap_or(&usual.into()));
    unit.map_or_else(|| value.to_string(), |unit| format!("{value},{unit}"))
}

fn unit(unit: &Json) -> Option<String> {
    unit_size(unit).map(|size| format!("UNIT[\"\",{size}]"))
}

/// The size of a unit in metres or radians.
fn unit_size(unit: &Json) -> Option<f64> {
    match unit.as_str() {
        Some("degree") => Some(PI / 180.0),
        Some("metre" | "unity") => Some(1.0),
        _ => unit["conversion_factor"].as_f64(),
    }
}

fn items(array: &Json) -> impl Iterator<Item = &Json> {
    array.as_array().into_iter().flatten()
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('"', "\"\""))
}
