//! Writes a CRS as WKT 1, in GDAL's dialect.

use crate::datum::Datum;
use crate::projection::{Method, Parameter, Projection};
use crate::spec::{Axes, CrsSpec};
use crate::{code, epsg, proj_string};

pub(crate) fn write(spec: &CrsSpec) -> String {
    let Some(projection) = &spec.projection else {
        return geographic(&spec.datum, spec.unit);
    };
    let name = method_name(projection, spec.axes);
    let mut parts = vec![
        geographic(&spec.datum, 1.0),
        format!(r#"PROJECTION["{}"]"#, name.unwrap_or("custom_proj4")),
    ];
    if name.is_some() {
        parts.extend(projection.essential_parameters().map(|(parameter, value)| {
            let value = if parameter.is_length() { value / spec.unit } else { value };
            format!(r#"PARAMETER["{}",{value}]"#, parameter.wkt_name(projection.method))
        }));
    }
    if name == Some("Krovak") {
        // The method fixes these two, but GDAL expects them.
        parts.push(r#"PARAMETER["azimuth",30.2881397527778]"#.into());
        parts.push(r#"PARAMETER["pseudo_standard_parallel_1",78.5]"#.into());
    }
    let unit_name = if spec.unit == 1.0 { "metre" } else { "unknown" };
    parts.push(format!(r#"UNIT["{unit_name}",{}]"#, spec.unit));
    parts.push(String::from(match spec.axes {
        Axes::EastNorth => r#"AXIS["Easting",EAST],AXIS["Northing",NORTH]"#,
        Axes::WestSouth => r#"AXIS["Westing",WEST],AXIS["Southing",SOUTH]"#,
        Axes::SouthWest => r#"AXIS["Southing",SOUTH],AXIS["Westing",WEST]"#,
    }));
    if name.is_none() {
        parts.push(format!(r#"EXTENSION["PROJ4","{}"]"#, proj_string::write(spec, projection)));
    }
    format!(r#"PROJCS["unnamed",{}]"#, parts.join(","))
}

/// GDAL's name for the projection, or `None` if only a PROJ string can express it.
fn method_name(projection: &Projection, axes: Axes) -> Option<&'static str> {
    match projection.method {
        Method::TransverseMercator if axes == Axes::WestSouth => {
            Some("Transverse_Mercator_South_Orientated")
        }
        Method::Krovak if axes != Axes::WestSouth => Some("Krovak"),
        _ if axes != Axes::EastNorth => None,
        Method::LambertConic if projection.is_tangent_cone() => Some("Lambert_Conformal_Conic_1SP"),
        Method::LambertConic | Method::Orthographic if projection[Parameter::Scale] != 1.0 => None,
        Method::Orthographic if projection[Parameter::Azimuth] != 0.0 => None,
        Method::Mercator if projection[Parameter::FirstParallel] != 0.0 => Some("Mercator_2SP"),
        method => method.wkt_name(),
    }
}

fn geographic(datum: &Datum, degrees_per_unit: f64) -> String {
    let (radius, inverse_flattening) = (datum.ellipsoid.radius, datum.ellipsoid.inverse_flattening);
    let mut datum_parts = vec![format!(r#"SPHEROID["unknown",{radius},{inverse_flattening}]"#)];
    datum_parts.extend(datum.stated.map(|shift| format!("TOWGS84[{shift}]")));
    datum_parts
        .extend(datum.grids.stated().map(|grids| format!(r#"EXTENSION["PROJ4_GRIDS","{grids}"]"#)));
    let id = datum.code.map(code::split);
    datum_parts.extend(id.map(|(authority, code)| format!(r#"AUTHORITY["{authority}","{code}"]"#)));
    let name = datum.code.and_then(epsg::datum_name).unwrap_or("unknown");
    let meridian_name = if datum.meridian == 0.0 { "Greenwich" } else { "unknown" };
    let unit_name = if degrees_per_unit == 1.0 { "degree" } else { "unknown" };
    format!(
        r#"GEOGCS["unknown",DATUM["{name}",{}],PRIMEM["{meridian_name}",{}],UNIT["{unit_name}",{}]]"#,
        datum_parts.join(","),
        datum.meridian,
        degrees_per_unit.to_radians()
    )
}
