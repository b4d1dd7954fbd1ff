//! A coordinate system to WKT 1, in GDAL's dialect.

use crate::datum::Datum;
use crate::projection::{Method, Parameter, Projection};
use crate::system::{Axes, System};
use crate::{epsg, proj_string};

pub(crate) fn write(system: &System) -> String {
    let Some(projection) = &system.projection else {
        return geographic(&system.datum, system.unit);
    };
    let name = method_name(projection, system.axes);
    let mut parts = vec![
        geographic(&system.datum, 1.0),
        format!(r#"PROJECTION["{}"]"#, name.unwrap_or("custom_proj4")),
    ];
    if name.is_some() {
        parts.extend(projection.essential_parameters().map(|(parameter, value)| {
            let value = if parameter.is_length() { value / system.unit } else { value };
            format!(r#"PARAMETER["{}",{value}]"#, parameter.wkt_name(projection.method))
        }));
    }
    if name == Some("Krovak") {
        // The method fixes these two, but GDAL expects them.
        parts.push(r#"PARAMETER["azimuth",30.2881397527778]"#.into());
        parts.push(r#"PARAMETER["pseudo_standard_parallel_1",78.5]"#.into());
    }
    let unit_name = if system.unit == 1.0 { "metre" } else { "unknown" };
    parts.push(format!(r#"UNIT["{unit_name}",{}]"#, system.unit));
    parts.push(String::from(match system.axes {
        Axes::EastNorth => r#"AXIS["Easting",EAST],AXIS["Northing",NORTH]"#,
        Axes::WestSouth => r#"AXIS["Westing",WEST],AXIS["Southing",SOUTH]"#,
        Axes::SouthWest => r#"AXIS["Southing",SOUTH],AXIS["Westing",WEST]"#,
    }));
    if name.is_none() {
        parts.push(format!(r#"EXTENSION["PROJ4","{}"]"#, proj_string::write(system, projection)));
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
    let mut frame = vec![format!(r#"SPHEROID["unknown",{radius},{inverse_flattening}]"#)];
    frame.extend(datum.stated.map(|shift| format!("TOWGS84[{shift}]")));
    frame.extend(datum.code.map(|code| format!(r#"AUTHORITY["EPSG","{code}"]"#)));
    let name = datum.code.and_then(epsg::datum_name).unwrap_or("unknown");
    let meridian_name = if datum.meridian == 0.0 { "Greenwich" } else { "unknown" };
    let unit_name = if degrees_per_unit == 1.0 { "degree" } else { "unknown" };
    format!(
        r#"GEOGCS["unknown",DATUM["{name}",{}],PRIMEM["{meridian_name}",{}],UNIT["{unit_name}",{}]]"#,
        frame.join(","),
        datum.meridian,
        degrees_per_unit.to_radians()
    )
}
