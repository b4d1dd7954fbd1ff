//! The `.prj` files of ArcInfo Workstation: lines such as `Projection UTM` and `Zone 10`, and then
//! `Parameters` and one value on each line.

use crate::datum::{Datum, Ellipsoid};
use crate::error::excerpt;
use crate::projection::Parameter::{
    self, Easting, FirstParallel, Latitude, Longitude, Northing, Scale, SecondParallel,
};
use crate::projection::{Method, ParameterValues, Projection};
use crate::spec::{Axes, CrsSpec};
use crate::{Crs, GeoError, epsg};

/// ArcInfo numbers the State Plane zones 3101, 3126, 3151 and so on. These are their FIPS codes, in
/// that order.
const FIPS_ZONES: [u32; 134] = [
    101, 102, 201, 202, 203, 301, 302, 401, 402, 403, 404, 405, 406, 407, 501, 502, 503, 600, 700,
    903, 901, 902, 1001, 1002, 1101, 1102, 1103, 1201, 1202, 1301, 1302, 1401, 1402, 1501, 1502,
    1601, 1602, 1701, 1702, 1801, 1802, 1900, 2001, 2002, 2101, 2102, 2103, 2201, 2202, 2203, 2301,
    2302, 2401, 2402, 2403, 2501, 2502, 2503, 2601, 2602, 2701, 2702, 2703, 2800, 2900, 3001, 3002,
    3003, 3101, 3102, 3103, 3104, 3200, 3301, 3302, 3401, 3402, 3501, 3502, 3601, 3602, 3701, 3702,
    3800, 3901, 3902, 4001, 4002, 4100, 4201, 4202, 4203, 4204, 4205, 4301, 4302, 4303, 4400, 4501,
    4502, 4601, 4602, 4701, 4702, 4801, 4802, 4803, 4901, 4902, 4903, 4904, 5101, 5102, 5103, 5104,
    5105, 5201, 5200, 5201, 5200, 5001, 5002, 5003, 5004, 5005, 5006, 5007, 5008, 5009, 5010, 2111,
    2112, 2113, 1703,
];

const US_FOOT: u32 = 9003;
const BRITISH_NATIONAL_GRID: u32 = 27700;
/// The false northing of a southern UTM zone, which files give as `Yshift`.
const SOUTHERN_SHIFT: f64 = 1e7;

/// A file's words, in capitals and without comments.
struct Keywords {
    /// Each keyword with the words after it, up to and including `Parameters`.
    header: Vec<Vec<String>>,
    /// Degrees, metres or plain numbers, whatever `Units` says.
    parameters: Vec<f64>,
}

/// Whether a line of the text starts with the keyword `Projection`, followed by a name.
pub(crate) fn is_keyword_file(text: &str) -> bool {
    text.split(['\n', '\r']).any(|line| {
        let mut words = line.split_whitespace();
        words.next().is_some_and(|word| word.eq_ignore_ascii_case("projection"))
            && words.next().is_some_and(|name| name.starts_with(char::is_alphabetic))
    })
}

pub(crate) fn read(text: &str) -> Result<Crs, GeoError> {
    let file = Keywords::parse(text)?;
    let name = file.word("PROJECTION").unwrap_or("");
    let shifts = [file.number("XSHIFT")?, file.number("YSHIFT")?].map(Option::unwrap_or_default);
    let is_south = name == "UTM" && shifts[1].abs() == SOUTHERN_SHIFT;
    // ArcInfo adds other shifts to the coordinates, while GDAL ignores them.
    if shifts[0] != 0.0 || (shifts[1] != 0.0 && !is_south) {
        return Err(GeoError::Unsupported("an Xshift or Yshift in a .prj file".into()));
    }
    let registered = match name {
        "GEOGRAPHIC" => return Crs::from_spec(CrsSpec::geographic(file.datum()?, file.degrees()?)),
        "STATEPLANE" => file.state_plane()?,
        "GREATBRITAIN_GRID" | "GREATBRITIAN_GRID" => BRITISH_NATIONAL_GRID,
        "MERCATOR_AUXILIARY_SPHERE" => epsg::WEB_MERCATOR,
        _ => {
            let projection = if name == "UTM" { file.utm(is_south) } else { file.projection(name) };
            return Crs::from_spec(CrsSpec {
                projection: Some(projection?),
                datum: file.datum()?,
                unit: file.metres()?,
                axes: Axes::EastNorth,
            });
        }
    };
    Crs::with_code(CrsSpec { unit: file.metres()?, ..epsg::spec(registered)? }, Some(registered))
}

fn invalid(subject: &str, found: &str, expected: &str) -> GeoError {
    GeoError::InvalidCrs(format!(
        "{subject} in the .prj is {}; expected {expected}",
        excerpt(found)
    ))
}

fn finite(word: &str) -> Option<f64> {
    word.parse().ok().filter(|number: &f64| number.is_finite())
}

/// A number, or an angle as degrees, minutes and seconds.
fn parameter(words: &[String]) -> Option<f64> {
    match words.iter().map(|word| finite(word)).collect::<Option<Vec<_>>>()?[..] {
        [number] => Some(number),
        [degrees, minutes, seconds] => {
            // Some published files have nonsense for seconds, which GDAL drops too.
            let seconds = if (0.0..60.0).contains(&seconds) { seconds } else { 0.0 };
            Some((degrees.abs() + minutes / 60.0 + seconds / 3600.0).copysign(degrees))
        }
        _ => None,
    }
}

impl Keywords {
    fn parse(text: &str) -> Result<Keywords, GeoError> {
        let words = |line: &str| -> Vec<String> {
            let content = line.split("/*").next().unwrap_or("");
            content.split_whitespace().map(str::to_ascii_uppercase).collect()
        };
        let mut file = Keywords { header: Vec::new(), parameters: Vec::new() };
        let mut in_parameters = false;
        for line in text.split(['\n', '\r']).map(words).filter(|line| !line.is_empty()) {
            if in_parameters && !line[0].starts_with(char::is_alphabetic) {
                let expected = "a number, or degrees, minutes and seconds";
                let problem = || invalid("a parameter", &line.join(" "), expected);
                file.parameters.push(parameter(&line).ok_or_else(problem)?);
            } else {
                in_parameters |= line[0] == "PARAMETERS";
                file.header.push(line);
            }
        }
        Ok(file)
    }

    fn words(&self, keyword: &str) -> &[String] {
        self.header.iter().find(|line| line[0] == keyword).map_or(&[], |line| &line[1..])
    }

    fn word(&self, keyword: &str) -> Option<&str> {
        self.words(keyword).first().map(String::as_str)
    }

    fn number(&self, keyword: &str) -> Result<Option<f64>, GeoError> {
        let read = |word| finite(word).ok_or_else(|| invalid(keyword, word, "a number"));
        self.word(keyword).map(read).transpose()
    }

    fn degrees(&self) -> Result<f64, GeoError> {
        match self.word("UNITS") {
            None | Some("DD" | "DEGREES") => Ok(1.0),
            Some("DM") => Ok(1.0 / 60.0),
            Some("DS") => Ok(1.0 / 3600.0),
            Some("RADIANS") => Ok(1_f64.to_degrees()),
            Some(other) => Err(invalid("UNITS", other, "DD, DM, DS or RADIANS")),
        }
    }

    fn metres(&self) -> Result<f64, GeoError> {
        match self.word("UNITS") {
            None | Some("METERS" | "METER" | "METRES" | "METRE" | "M") => Ok(1.0),
            Some("FEET") => epsg::unit(US_FOOT),
            Some(other) => finite(other)
                .map(f64::recip)
                .ok_or_else(|| invalid("UNITS", other, "METERS, FEET or the units in a metre")),
        }
    }

    fn datum(&self) -> Result<Datum, GeoError> {
        let (name, spheroid) = (self.word("DATUM"), self.word("SPHEROID"));
        let ellipsoid = match (name, spheroid) {
            (Some("NAD27"), _) => return epsg::datum(6267),
            (Some("NAD83"), _) => return epsg::datum(6269),
            (Some("WGS72"), _) => return epsg::datum(6322),
            (Some("EUR" | "ED50"), _) => return epsg::datum(6230),
            (Some("GDA94"), _) => return epsg::datum(6283),
            (Some("WGS84"), _) | (_, Some("WGS84")) => return epsg::datum(6326),
            (_, Some("INT1909" | "INTERNATIONAL1909")) => 7022,
            (_, Some("AIRY")) => 7001,
            (_, Some("CLARKE1866")) => 7008,
            (_, Some("GRS80" | "GRS1980")) => 7019,
            (_, Some("KRASOVSKY" | "KRASSOVSKY" | "KRASSOWSKY")) => 7024,
            (_, Some("BESSEL")) => 7004,
            (_, Some("SPHERE")) => 7052,
            _ => {
                let axes = self.words("PARAMETERS").iter().map(|word| finite(word));
                if let [Some(major), Some(minor)] = axes.collect::<Vec<_>>()[..] {
                    return Ok(Datum::unnamed(Ellipsoid::from_axes(major, minor)));
                }
                return Err(match (name, spheroid) {
                    (Some(name), _) => {
                        GeoError::Unsupported(format!("the datum {}", excerpt(name)))
                    }
                    (_, Some(name)) => {
                        GeoError::Unsupported(format!("the spheroid {}", excerpt(name)))
                    }
                    _ => GeoError::InvalidCrs("the .prj names no Datum and no Spheroid".into()),
                });
            }
        };
        Ok(Datum::unnamed(epsg::ellipsoid(ellipsoid)?))
    }

    fn state_plane(&self) -> Result<u32, GeoError> {
        let zone = self.number("ZONE")?.filter(|&zone| zone != 0.0).or(self.number("FIPSZONE")?);
        let zone = zone.unwrap_or(0.0) as u32;
        let own_number = (3101..).step_by(25).zip(FIPS_ZONES).find(|(number, _)| *number == zone);
        // 3101 and a few more are both kinds of number, and under `Zone` they are ArcInfo's own.
        let is_own = self.number("ZONE")? == Some(f64::from(zone));
        let fips = own_number.filter(|_| is_own).map_or(zone, |(_, fips)| fips);
        let is_nad27 = self.word("DATUM") == Some("NAD27");
        epsg::state_plane(fips, is_nad27).ok_or_else(|| {
            let expected = if is_nad27 { "a zone of NAD27" } else { "a zone of NAD83" };
            invalid("the State Plane zone", &zone.to_string(), expected)
        })
    }

    fn utm(&self, is_shifted_south: bool) -> Result<Projection, GeoError> {
        // Without a zone, the parameters are a point in it.
        let (zone, is_south) = match (self.number("ZONE")?.unwrap_or(0.0), &self.parameters[..]) {
            (0.0, [lon, lat, ..]) => ((lon + 183.0) / 6.0 + 0.5, *lat < 0.0),
            (zone, _) => (zone.abs(), zone < 0.0 || is_shifted_south),
        };
        if !(1.0..61.0).contains(&zone) {
            return Err(invalid("the UTM zone", &zone.to_string(), "1 to 60"));
        }
        Ok(epsg::conversion(zone as u32 + if is_south { 16100 } else { 16000 })?.0)
    }

    fn projection(&self, name: &str) -> Result<Projection, GeoError> {
        const SECANT: &[Parameter] = &[FirstParallel, SecondParallel, Longitude, Latitude];
        const CENTRED: &[Parameter] = &[Longitude, Latitude];
        let all = &self.parameters[..];
        let (method, order, values): (_, &[Parameter], _) = match (name, all) {
            ("ALBERS", _) => (Method::Albers, SECANT, all),
            ("LAMBERT", _) => (Method::LambertConic, SECANT, all),
            // The first value counts the standard parallels.
            ("EQUIDISTANT_CONIC", [1.0, rest @ ..]) => {
                (Method::EquidistantConic, &[FirstParallel, Longitude, Latitude], rest)
            }
            ("EQUIDISTANT_CONIC", _) => {
                (Method::EquidistantConic, SECANT, all.get(1..).unwrap_or(&[]))
            }
            ("LAMBERT_AZIMUTHAL", [_, _, _, _, _]) => {
                return Err(GeoError::Unsupported("LAMBERT_AZIMUTHAL with a radius".into()));
            }
            ("LAMBERT_AZIMUTHAL", _) => (Method::LambertAzimuthal, CENTRED, all),
            ("TRANSVERSE", _) => (Method::TransverseMercator, &[Scale, Longitude, Latitude], all),
            ("POLAR", _) => (Method::PolarStereographic, CENTRED, all),
            ("MERCATOR", _) => (Method::Mercator, &[Longitude, FirstParallel], all),
            ("POLYCONIC", _) => (Method::Polyconic, CENTRED, all),
            _ => return Err(GeoError::Unsupported(format!("the projection {}", excerpt(name)))),
        };
        if !(order.len()..=order.len() + 2).contains(&values.len()) {
            let expected = order.len() + 2 + all.len() - values.len();
            return Err(GeoError::InvalidCrs(format!(
                "{name} in the .prj has {} parameters; expected {expected}",
                all.len()
            )));
        }
        let mut stated = ParameterValues::default();
        for (&parameter, &value) in order.iter().chain(&[Easting, Northing]).zip(values) {
            stated[parameter] = Some(value);
        }
        stated[SecondParallel] = stated[SecondParallel].or(stated[FirstParallel]);
        Projection::new(method, stated)
    }
}
