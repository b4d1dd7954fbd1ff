//! PROJ strings, such as `+proj=utm +zone=33 +datum=WGS84`.

use crate::datum::{Datum, Ellipsoid, Helmert};
use crate::error::excerpt;
use crate::projection::{Method, Parameter, ParameterValues, Projection};
use crate::spec::{Axes, CrsSpec};
use crate::{Crs, GeoError, code, epsg};

/// PROJ's names for datums, with their EPSG codes.
const DATUMS: [(&str, u32); 10] = [
    ("WGS84", 6326),
    ("NAD83", 6269),
    ("NAD27", 6267),
    ("GGRS87", 6121),
    ("potsdam", 6314),
    ("carthage", 6223),
    ("hermannskogel", 6312),
    ("ire65", 6299),
    ("nzgd49", 6272),
    ("OSGB36", 6277),
];

/// Options that do not move a horizontal position, or that select a variant of a method.
const ACCEPTED_OPTIONS: &str = "proj type no_defs wktext over lon_wrap approx algo vunits vto_meter \
    geoidgrids geoid_crs title datum ellps a b rf f es e R R_A pm towgs84 nadgrids units to_meter \
    axis czech zone south sweep no_uoff no_off guam hyperbolic";

/// The key-value pairs of a PROJ string. A flag has an empty value.
struct Options<'t>(Vec<(&'t str, &'t str)>);

pub(crate) fn read(text: &str) -> Result<Crs, GeoError> {
    let options = Options::new(text);
    match options.text("init") {
        Some(name) if options.0.iter().all(|(name, _)| is_decoration(name)) => {
            let key = name.split_once(':').and_then(|(authority, code)| code::key(authority, code));
            let unknown = || unsupported("+init", "with anything but epsg:CODE or esri:CODE");
            Crs::from_epsg(key.ok_or_else(unknown)?)
        }
        _ => Crs::from_spec(spec(text)?),
    }
}

fn is_decoration(option: &str) -> bool {
    matches!(option, "init" | "type" | "no_defs" | "wktext")
}

pub(crate) fn spec(text: &str) -> Result<CrsSpec, GeoError> {
    let options = Options::new(text);
    let name = options.text("proj").unwrap_or("");
    let is_geographic = matches!(name, "longlat" | "latlong" | "lonlat" | "latlon");
    let projection = if is_geographic { None } else { Some(options.projection(name)?) };
    let is_known = |name: &str| {
        Parameter::from_proj(name).is_some()
            || ACCEPTED_OPTIONS.split(' ').any(|known| known == name)
    };
    if let Some((name, _)) = options.0.iter().find(|(name, _)| !is_known(name)) {
        return Err(unsupported("the PROJ option", &excerpt(name)));
    }
    let datum = options.datum()?;
    if is_geographic {
        return Ok(CrsSpec::geographic(datum, 1.0));
    }
    let axes = match options.text("axis") {
        Some(axis) => Axes::from_initials(axis.get(..2).unwrap_or(""))?,
        None if options.has("czech") => Axes::WestSouth,
        None => Axes::EastNorth,
    };
    Ok(CrsSpec { datum, projection, unit: options.unit()?, axes })
}

fn unsupported(kind: &str, name: &str) -> GeoError {
    GeoError::Unsupported(format!("{kind} {name}"))
}

fn invalid(name: &str, value: &str, expected: &str) -> GeoError {
    GeoError::InvalidCrs(format!("+{name} is {}; expected {expected}", excerpt(value)))
}

impl<'t> Options<'t> {
    fn new(text: &'t str) -> Options<'t> {
        let words = text.split_whitespace().map(|word| word.trim_start_matches('+'));
        Options(words.map(|word| word.split_once('=').unwrap_or((word, ""))).collect())
    }

    fn text(&self, name: &str) -> Option<&'t str> {
        self.0.iter().find(|option| option.0 == name).map(|option| option.1)
    }

    fn has(&self, name: &str) -> bool {
        self.text(name).is_some()
    }

    fn number(&self, name: &str) -> Result<Option<f64>, GeoError> {
        let read = |value| number(value).ok_or_else(|| invalid(name, value, "a number"));
        self.text(name).map(read).transpose()
    }

    fn projection(&self, name: &str) -> Result<Projection, GeoError> {
        let mut stated = ParameterValues::default();
        for &(name, value) in &self.0 {
            let Some(parameter) = Parameter::from_proj(name) else { continue };
            let read = if parameter.is_angle() { angle(value) } else { number(value) };
            stated[parameter].get_or_insert(read.ok_or_else(|| invalid(name, value, "a number"))?);
        }
        let is_polar = stated[Parameter::Latitude].is_some_and(|latitude| latitude.abs() == 90.0);
        let method = match name {
            "utm" => return self.utm(),
            "ups" => {
                stated[Parameter::Latitude] = Some(if self.has("south") { -90.0 } else { 90.0 });
                stated[Parameter::Scale] = Some(0.994);
                (stated[Parameter::Easting], stated[Parameter::Northing]) = (Some(2e6), Some(2e6));
                Method::Stereographic
            }
            "etmerc" => Method::TransverseMercator,
            "somerc" => {
                (stated[Parameter::Azimuth], stated[Parameter::GridAngle]) =
                    (Some(90.0), Some(90.0));
                Method::HotineCentre
            }
            "stere" if is_polar && self.has("lat_ts") => {
                let sides = stated[Parameter::FirstParallel].zip(stated[Parameter::Latitude]);
                stated[Parameter::FirstParallel] = sides.map(|(lat, pole)| lat.copysign(pole));
                Method::PolarStereographic
            }
            _ => {
                let is_set = |option: &str| match option.split_once('=') {
                    Some((name, value)) => self.text(name) == Some(value),
                    None => self.has(option) || (option == "no_uoff" && self.has("no_off")),
                };
                Method::from_proj(name, is_set)
                    .ok_or_else(|| unsupported("the projection", &excerpt(name)))?
            }
        };
        match method {
            Method::Mercator => stated[Parameter::Latitude] = None,
            Method::HotineCentre | Method::HotineNatural
                if stated[Parameter::Azimuth].is_none() =>
            {
                return Err(unsupported("the projection", "omerc without +alpha"));
            }
            Method::CylindricalEqualArea if stated[Parameter::Scale].is_some_and(|k| k != 1.0) => {
                return Err(unsupported("the projection", "cea with +k in place of +lat_ts"));
            }
            _ if self.has("R_A") && !method.is_authalic() => {
                return Err(unsupported("+R_A with the projection", &excerpt(name)));
            }
            _ => {}
        }
        Projection::new(method, stated)
    }

    fn utm(&self) -> Result<Projection, GeoError> {
        let text = self.text("zone").unwrap_or("");
        let zone = text.parse::<u32>().ok().filter(|zone| (1..=60).contains(zone));
        let zone = zone.ok_or_else(|| invalid("zone", text, "1 to 60"))?;
        Ok(epsg::conversion(zone + if self.has("south") { 16100 } else { 16000 })?.0)
    }

    fn datum(&self) -> Result<Datum, GeoError> {
        let ellipsoid = self.ellipsoid()?;
        let mut datum = match (self.text("datum"), ellipsoid) {
            (Some(name), _) => {
                let known = DATUMS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
                epsg::datum(known.ok_or_else(|| unsupported("the datum", &excerpt(name)))?.1)?
            }
            (None, Some(ellipsoid)) => Datum::unnamed(ellipsoid),
            (None, None) => Crs::wgs84().datum().clone(),
        };
        if let Some(ellipsoid) = ellipsoid {
            datum.set_ellipsoid(ellipsoid);
        }
        if let Some(name) = self.text("pm") {
            let degrees = epsg::meridian_named(name).or_else(|| angle(name));
            datum.set_meridian(degrees.ok_or_else(|| invalid("pm", name, "a city or degrees"))?);
        }
        // In PROJ the null grid, which shifts nothing, wins over +towgs84.
        let has_null_grid = matches!(self.text("nadgrids"), Some("@null" | "null"));
        if let Some(list) = self.text("towgs84").filter(|_| !has_null_grid) {
            let values: Option<Vec<f64>> = list.split(',').map(number).collect();
            let shift = values.and_then(|values| Helmert::new(&values));
            datum.set_shift(shift.ok_or_else(|| invalid("towgs84", list, "3 or 7 numbers"))?);
        }
        if let Some(list) = self.text("nadgrids") {
            datum.set_grids(list)?;
        }
        Ok(datum)
    }

    fn ellipsoid(&self) -> Result<Option<Ellipsoid>, GeoError> {
        if let Some(radius) = self.number("R")? {
            return Ok(Some(Ellipsoid { radius, inverse_flattening: 0.0 }));
        }
        let named = self.text("ellps").map(named_ellipsoid).transpose()?;
        let Some(radius) = self.number("a")?.or(named.map(|spheroid| spheroid.radius)) else {
            return Ok(None);
        };
        let squared = self.number("es")?.or(self.number("e")?.map(|e| e * e));
        let ratio = self.number("f")?.map(|f| 1.0 - f).or(squared.map(|es| (1.0 - es).sqrt()));
        let minor = self.number("b")?.or(ratio.map(|ratio| radius * ratio));
        let inverse_flattening = self
            .number("rf")?
            .or(minor.map(|minor| Ellipsoid::from_axes(radius, minor).inverse_flattening))
            .or(named.map(|spheroid| spheroid.inverse_flattening));
        Ok(Some(Ellipsoid { radius, inverse_flattening: inverse_flattening.unwrap_or(0.0) }))
    }

    fn unit(&self) -> Result<f64, GeoError> {
        if let Some(size) = self.number("to_meter")? {
            return Ok(size);
        }
        let name = self.text("units").unwrap_or("m");
        let sample = proj4rs::Proj::from_proj_string(&format!("+proj=merc +units={name}"));
        match name {
            "us-ft" => epsg::unit(9003),
            _ => Ok(sample.map_err(|_| unsupported("the unit", &excerpt(name)))?.to_meter()),
        }
    }
}

fn named_ellipsoid(name: &str) -> Result<Ellipsoid, GeoError> {
    let sample = proj4rs::Proj::from_proj_string(&format!("+proj=longlat +ellps={name}"));
    let sample = sample.map_err(|_| unsupported("the ellipsoid", &excerpt(name)))?;
    let (radius, minor) = sample.ellipse_parameters();
    Ok(Ellipsoid::from_axes(radius, minor))
}

/// A decimal number, or a fraction of two.
fn number(text: &str) -> Option<f64> {
    let (numerator, denominator) = text.split_once('/').unwrap_or((text, "1"));
    Some(numerator.parse::<f64>().ok()? / denominator.parse::<f64>().ok()?)
}

/// Degrees from a decimal or from the form `17d40'0"W`.
fn angle(text: &str) -> Option<f64> {
    if let Ok(degrees) = text.parse() {
        return Some(degrees);
    }
    let is_negative = text.starts_with('-') != text.ends_with(['W', 'S', 'w', 's']);
    let digits = text.trim_start_matches('-').trim_end_matches(|c| "NESWnesw".contains(c));
    let mut degrees = None;
    for (part, per_degree) in digits.split_terminator(['d', '\'', '"']).zip([1.0, 60.0, 3600.0]) {
        *degrees.get_or_insert(0.0) += part.parse::<f64>().ok()? / per_degree;
    }
    degrees.map(|degrees| if is_negative { -degrees } else { degrees })
}

pub(crate) fn ellipsoid_options(ellipsoid: Ellipsoid) -> String {
    match ellipsoid {
        Ellipsoid { radius, inverse_flattening: 0.0 } => format!("+R={radius}"),
        Ellipsoid { radius, inverse_flattening } => format!("+a={radius} +rf={inverse_flattening}"),
    }
}

/// A projected CRS as a PROJ string.
pub(crate) fn write(spec: &CrsSpec, projection: &Projection) -> String {
    let datum = &spec.datum;
    // With +R_A, PROJ would shift a named datum's coordinates onto the sphere.
    let code = datum.code.filter(|_| !projection.method.is_authalic());
    let named = DATUMS.iter().find(|known| Some(known.1) == code);
    let mut words = vec![
        projection.proj_options(),
        named.map_or_else(
            || ellipsoid_options(datum.ellipsoid),
            |(name, _)| format!("+datum={name}"),
        ),
        format!("+to_meter={}", spec.unit),
    ];
    // A PROJ string cannot name other datums, so it gets the shift at the projection's origin.
    let origin = (projection[Parameter::Longitude], projection[Parameter::Latitude]);
    if let Some(shift) = datum.shift_at(origin).filter(|_| named.is_none()) {
        words.push(format!("+towgs84={shift}"));
    }
    words.extend(datum.grids.stated().map(|grids| format!("+nadgrids={grids}")));
    if datum.meridian != 0.0 {
        words.push(format!("+pm={}", datum.meridian));
    }
    match spec.axes {
        Axes::EastNorth => {}
        Axes::WestSouth => words.push("+axis=wsu".into()),
        Axes::SouthWest => words.push("+axis=swu".into()),
    }
    words.join(" ")
}
