//! Reads a variable's CRS: from a CF grid mapping, from GeoZarr's `proj:` or from GDAL's attributes.

use std::fmt::Write;

use tilery_geo::{Crs, GeoError, RotatedPole};

use super::lookup::{number, numbers};
use crate::{Attribute, Attributes};

/// The attributes that hold a whole CRS, the most exact first.
const DEFINITIONS: [&str; 9] = [
    "crs_wkt",
    "spatial_ref",
    "proj:wkt2",
    "proj:code",
    "proj:epsg",
    "proj:projjson",
    "_CRS",
    "esri_pe_string",
    "crs",
];
/// The attributes that are read only if CF's parameters give no CRS.
const INFORMAL_DEFINITIONS: [&str; 9] = [
    "proj4",
    "proj4text",
    "proj4_params",
    "proj4string",
    "proj4_string",
    "pyproj_srs",
    "epsg_code",
    "epsg",
    "EPSG_code",
];

/// CF's name for a projection, PROJ's, and whether it needs a standard parallel as `lat_1`.
const PROJECTIONS: [(&str, &str, bool); 14] = [
    ("albers_conical_equal_area", "aea", true),
    ("azimuthal_equidistant", "aeqd", false),
    ("geostationary", "geos", false),
    ("lambert_azimuthal_equal_area", "laea", false),
    ("lambert_conformal_conic", "lcc", true),
    ("lambert_cylindrical_equal_area", "cea", false),
    ("mercator", "merc", false),
    ("oblique_mercator", "omerc", false),
    ("orthographic", "ortho", false),
    ("polar_stereographic", "stere", false),
    ("sinusoidal", "sinu", false),
    ("stereographic", "stere", false),
    ("transverse_mercator", "tmerc", false),
    ("vertical_perspective", "nsper", false),
];
/// Datums that CF may name, without their punctuation, and PROJ's names for them.
const DATUMS: [(&str, &str); 4] = [
    ("osgb1936", "OSGB36"),
    ("ordnancesurveyofgreatbritain1936", "OSGB36"),
    ("northamericandatum1927", "NAD27"),
    ("nad27", "NAD27"),
];
/// No false easting or northing is larger than this many metres.
const MAX_FALSE_ORIGIN: f64 = 7e7;

/// What a variable's x and y mean.
#[derive(Clone, Debug)]
pub(super) struct Mapping {
    pub(super) crs: Crs,
    pub(super) pole: Option<RotatedPole>,
    /// Whether the CRS was put together from CF's parameters, which often leave something out.
    pub(super) is_assembled: bool,
}

impl Mapping {
    pub(super) fn plain(crs: Crs) -> Self {
        Self { crs, pole: None, is_assembled: false }
    }

    /// The mapping that some attributes give. `metres` is the size of the unit of x and y.
    pub(super) fn read(attributes: &Attributes, metres: f64) -> Option<Result<Self, GeoError>> {
        let name = attributes.text("grid_mapping_name").map(|name| name.trim().to_lowercase());
        if name.as_deref() == Some("rotated_latitude_longitude") {
            return Some(rotated(attributes));
        }
        let defined =
            |name: &&str| Some(Crs::parse(&definition(attributes.get(name)?)?).map(Self::plain));
        let assembled = name.iter().map(|name| {
            let crs = assemble(name, attributes, metres)?;
            Ok(Self { crs, pole: None, is_assembled: true })
        });
        let all = DEFINITIONS.iter().filter_map(defined).chain(assembled);
        let mut failure = None;
        for found in all.chain(INFORMAL_DEFINITIONS.iter().filter_map(defined)) {
            match found {
                Ok(mapping) => return Some(Ok(mapping)),
                Err(error) => drop(failure.get_or_insert(error)),
            }
        }
        failure.map(Err)
    }
}

/// The text of a CRS in an attribute. GDAL's Zarr driver writes an object with several forms.
fn definition(attribute: &Attribute) -> Option<String> {
    match attribute {
        // Some files name their grid mapping variable in an attribute `crs`.
        Attribute::Text(text) => Some(text.clone())
            .filter(|text| text.contains(|it: char| it.is_ascii_digit() || it == '=')),
        Attribute::Numbers { values, .. } => Some(values.first()?.to_f64().to_string()),
        Attribute::Json(json) => {
            let text = json["wkt"].as_str().or(json["url"].as_str()).map(str::to_owned);
            text.or_else(|| {
                json.is_object().then(|| json.get("projjson").unwrap_or(json).to_string())
            })
        }
    }
}

fn required(attributes: &Attributes, names: &[&str]) -> Result<f64, GeoError> {
    let found = names.iter().find_map(|name| number(attributes, name));
    found.ok_or_else(|| GeoError::InvalidCrs(format!("its grid mapping has no {}", names[0])))
}

fn rotated(attributes: &Attributes) -> Result<Mapping, GeoError> {
    let pole = RotatedPole::new(
        required(attributes, &["grid_north_pole_longitude"])?,
        required(attributes, &["grid_north_pole_latitude"])?,
        number(attributes, "north_pole_grid_longitude").unwrap_or(0.0),
    );
    Ok(Mapping { crs: Crs::wgs84(), pole: Some(pole), is_assembled: true })
}

/// The CRS that CF's parameters describe.
fn assemble(name: &str, attributes: &Attributes, metres: f64) -> Result<Crs, GeoError> {
    let (datum, is_shifted) = datum_options(attributes);
    let projection = match name {
        // A model's sphere is no datum: its longitudes and latitudes are meant as the usual ones.
        "latitude_longitude" if !is_shifted => return Ok(Crs::wgs84()),
        "latitude_longitude" => "+proj=longlat".into(),
        "universal_transverse_mercator" => {
            let zone = required(attributes, &["utm_zone_number"])?;
            format!("+proj=utm +zone={}{}", zone.abs(), if zone < 0.0 { " +south" } else { "" })
        }
        _ => projection_options(name, attributes, metres)?,
    };
    Crs::parse(&format!("{projection} {datum}"))
}

fn projection_options(
    name: &str,
    attributes: &Attributes,
    metres: f64,
) -> Result<String, GeoError> {
    let &(_, proj, is_conic) =
        PROJECTIONS.iter().find(|known| known.0 == name).ok_or_else(|| {
            GeoError::Unsupported(format!("the grid mapping \"{}\"", name.escape_debug()))
        })?;
    let get = |name| number(attributes, name);
    let meridian = required(
        attributes,
        &[
            "straight_vertical_longitude_from_pole",
            "longitude_of_central_meridian",
            "longitude_of_projection_origin",
        ][usize::from(name != "polar_stereographic")..],
    )?;
    let parallels = numbers(attributes, "standard_parallel").unwrap_or_default();
    let (mut origin, mut options) = (get("latitude_of_projection_origin"), Vec::new());
    let scale = ["scale_factor_at_projection_origin", "scale_factor_at_central_meridian"];
    let mut scale = scale.into_iter().find_map(get);
    if is_conic {
        let first = required(attributes, &["standard_parallel", "latitude_of_projection_origin"])?;
        options.extend([("lat_1", first), ("lat_2", parallels.last().copied().unwrap_or(first))]);
        origin = origin.or(Some(first));
    } else if let Some(&parallel) =
        parallels.first().filter(|_| ["cea", "merc", "stere"].contains(&proj))
    {
        options.push(("lat_ts", parallel));
        scale = None;
    }
    match name {
        "polar_stereographic" => {
            let side =
                required(attributes, &["latitude_of_projection_origin", "standard_parallel"])?;
            origin = Some(90.0_f64.copysign(side));
        }
        "geostationary" | "vertical_perspective" => {
            options.push(("h", required(attributes, &["perspective_point_height"])?));
        }
        "oblique_mercator" => {
            options.push(("alpha", required(attributes, &["azimuth_of_central_line"])?));
            options.push(("gamma", get("rectified_grid_angle").unwrap_or(0.0)));
        }
        _ => {}
    }
    options.push(("lon_0", (meridian + 180.0).rem_euclid(360.0) - 180.0));
    options.extend(origin.map(|origin| ("lat_0", origin)));
    options.extend(scale.map(|scale| ("k_0", scale)));
    for (option, name) in [("x_0", "false_easting"), ("y_0", "false_northing")] {
        // CF gives these in the unit of the axes, but some files keep metres beside kilometres.
        let stated = get(name).unwrap_or(0.0);
        let is_in_metres = (stated * metres).abs() > MAX_FALSE_ORIGIN;
        options.push((option, if is_in_metres { stated } else { stated * metres }));
    }
    let mut text = format!("+proj={proj}");
    options.iter().for_each(|(name, value)| _ = write!(text, " +{name}={value}"));
    let is =
        |name, axis: &str| attributes.text(name).is_some_and(|it| it.eq_ignore_ascii_case(axis));
    if proj == "geos" && (is("sweep_angle_axis", "x") || is("fixed_angle_axis", "y")) {
        text += " +sweep=x";
    }
    Ok(text)
}

/// PROJ's options for the datum, and whether they give other degrees than WGS 84's.
fn datum_options(attributes: &Attributes) -> (String, bool) {
    // Some writers give the radius in kilometres.
    let length = |name| {
        let stated = number(attributes, name).filter(|length| *length > 0.0)?;
        Some(if stated < 1e4 { stated * 1e3 } else { stated })
    };
    let mut name = attributes.text("horizontal_datum_name").unwrap_or_default().to_lowercase();
    name.retain(|letter| letter.is_ascii_alphanumeric());
    let named = DATUMS.iter().find(|datum| datum.0 == name);
    let major = length("semi_major_axis").or(length("earth_radius"));
    let flattening = number(attributes, "inverse_flattening").filter(|inverse| inverse.is_normal());
    let mut text = match (major, flattening, length("semi_minor_axis")) {
        _ if let Some((_, datum)) = named => format!("+datum={datum}"),
        (None, ..) => "+datum=WGS84".into(),
        (Some(major), Some(inverse), _) => format!("+a={major} +rf={inverse}"),
        (Some(major), None, Some(minor)) if minor != major => format!("+a={major} +b={minor}"),
        (Some(radius), ..) => format!("+R={radius}"),
    };
    let plain_len = text.len();
    if let Some(meridian) =
        number(attributes, "longitude_of_prime_meridian").filter(|it| *it != 0.0)
    {
        write!(text, " +pm={meridian}").ok();
    }
    if let Some(mut shift) =
        numbers(attributes, "towgs84").filter(|all| all.iter().any(|it| *it != 0.0))
    {
        shift.resize(7, 0.0);
        let shift: Vec<_> = shift.iter().map(f64::to_string).collect();
        write!(text, " +towgs84={}", shift.join(",")).ok();
    }
    let is_other_body = major.is_some_and(|radius| !(6.2e6..6.5e6).contains(&radius));
    let is_shifted = named.is_some() || text.len() > plain_len || is_other_body;
    (text, is_shifted)
}
