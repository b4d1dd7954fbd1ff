//! Reads MapInfo's `CoordSys` clause, which names a CRS by numbers.

use std::fmt::Write;

use crate::spec::CrsSpec;
use crate::{Crs, GeoError, epsg, proj_string};

const ORIGIN: &str = "lon_0 lat_0 x_0 y_0";
const SCALED: &str = "lon_0 lat_0 k x_0 y_0";
const CONIC: &str = "lon_0 lat_0 lat_1 lat_2 x_0 y_0";

/// MapInfo's number of a projection, PROJ's name for it, and its parameters in MapInfo's order.
const PROJECTIONS: [(u32, &str, &str); 13] = [
    (1, "longlat", ""),
    (3, "lcc", CONIC),
    (6, "eqdc", CONIC),
    (8, "tmerc", SCALED),
    (9, "aea", CONIC),
    (10, "merc", "lon_0"),
    (18, "nzmg", ORIGIN),
    (20, "stere", SCALED),
    (25, "somerc", ORIGIN),
    (26, "merc", "lon_0 lat_ts"),
    (27, "poly", ORIGIN),
    (30, "cass", ORIGIN),
    (31, "sterea", SCALED),
];

/// MapInfo's number of a datum, and EPSG's.
#[rustfmt::skip]
const DATUMS: [(u32, u32); 46] = [
    (1, 6201), (3, 6204), (5, 6209), (6, 6210), (12, 6202), (13, 6203), (16, 6218), (17, 6221),
    (19, 6222), (21, 6223), (24, 6225), (28, 6230), (31, 6272), (37, 6658), (42, 6299), (55, 6261),
    (57, 6263), (62, 6267), (74, 6269), (76, 6229), (79, 6277), (82, 6248), (87, 6265), (92, 6618),
    (97, 6301), (103, 6322), (104, 6326), (107, 6275), (109, 6289), (110, 6313), (112, 6124),
    (115, 6258), (116, 6283), (117, 6167), (128, 6312), (150, 6148), (152, 6612), (154, 6214),
    (158, 6150), (1000, 6314), (1001, 6284), (1003, 6149), (1004, 6237), (1016, 6123), (1019, 6313),
    (1028, 1168),
];
/// The datum of Web Mercator: WGS 84, projected as if it were a sphere.
const POPULAR_VISUALISATION: u32 = 157;
/// Coordinates that are only the GRS 80 ellipsoid's.
const GRS_80: u32 = 33;
/// A datum that is given by an ellipsoid and a shift along three axes.
const CUSTOM_DATUM: u32 = 999;
/// MapInfo's number of an ellipsoid, and PROJ's name for it.
#[rustfmt::skip]
const ELLIPSOIDS: [(u32, &str); 8] = [
    (0, "GRS80"), (2, "aust_SA"), (3, "krass"), (4, "intl"), (7, "clrk66"), (9, "airy"),
    (10, "bessel"), (28, "WGS84"),
];

impl Crs {
    /// Parses a clause such as `CoordSys Earth Projection 8, 104, "m", 15, 0, 0.9996, 500000, 0`.
    /// With `in_degrees`, the result is the geographic CRS on the clause's datum.
    pub fn from_mapinfo(clause: &str, in_degrees: bool) -> Result<Crs, GeoError> {
        let lower = clause.to_ascii_lowercase();
        let list = lower.split_once("projection").map(|(_, list)| list).unwrap_or_default();
        let list = list.split_once("bounds").map_or(list, |(list, _)| list);
        read(list, in_degrees).unwrap_or_else(|| {
            let shown: String = clause.trim().chars().take(100).collect();
            Err(GeoError::InvalidCrs(format!(
                "MapInfo's `{shown}` is not one that is known here; supply the CRS with \
                 ?crs=EPSG:... or in a .prj file"
            )))
        })
    }
}

fn read(list: &str, in_degrees: bool) -> Option<Result<Crs, GeoError>> {
    let items = &mut list.split(',').map(|item| item.trim().trim_matches('"'));
    // 2000 is added to the number of a projection that has bounds.
    let projection = items.next()?.parse::<u32>().ok()? % 2000;
    let &(_, name, parameters) = lookup(&PROJECTIONS, |entry| entry.0, projection)?;
    let (datum, mut text) = (items.next()?.parse().ok()?, String::new());
    let number = |item: Option<&str>| item?.parse::<f64>().ok();
    let code = match datum {
        POPULAR_VISUALISATION => {
            return Some(Ok(if in_degrees || projection == 1 {
                Crs::wgs84()
            } else {
                (projection == 10).then(Crs::web_mercator)?
            }));
        }
        GRS_80 => write!(text, "+ellps=GRS80 ").ok().map(|()| None)?,
        CUSTOM_DATUM => {
            let ellipsoid = lookup(&ELLIPSOIDS, |entry| entry.0, items.next()?.parse().ok()?)?.1;
            let [x, y, z] = [number(items.next())?, number(items.next())?, number(items.next())?];
            write!(text, "+ellps={ellipsoid} +towgs84={x},{y},{z} ").ok().map(|()| None)?
        }
        _ => {
            text += "+datum=WGS84 ";
            Some(lookup(&DATUMS, |entry| entry.0, datum)?.1)
        }
    };
    if projection == 1 || in_degrees {
        text += "+proj=longlat";
    } else {
        let (unit, metres) = match items.next()? {
            "m" => ("m", 1.0),
            "km" => ("km", 1000.0),
            "ft" => ("ft", 0.3048),
            "survey ft" => ("us-ft", 1200.0 / 3937.0),
            _ => return None,
        };
        write!(text, "+proj={name} +units={unit}").ok()?;
        for parameter in parameters.split(' ') {
            // PROJ takes false eastings and northings in metres, whatever the unit.
            let factor = if matches!(parameter, "x_0" | "y_0") { metres } else { 1.0 };
            write!(text, " +{parameter}={}", number(items.next())? * factor).ok()?;
        }
    }
    Some(proj_string::spec(&text).and_then(|spec| {
        let datum = code.map_or(Ok(spec.datum), epsg::datum)?;
        Crs::from_spec(CrsSpec { datum, ..spec })
    }))
}

fn lookup<T>(table: &[T], key: fn(&T) -> u32, wanted: u32) -> Option<&T> {
    table.iter().find(|entry| key(entry) == wanted)
}
