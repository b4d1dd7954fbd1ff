//! A request's keys, and how the two versions differ in them.

use tilery_engine::{Engine, Error, Format, Query, StyleUse, served_size};
use tilery_geo::Crs;

use crate::routes::forwarded_query::ForwardedQuery;
use crate::routes::numbers;
use crate::routes::ows::{
    CLIENT_OPTIONS, Exception, InfoFormat, Keys, in_axis_order, is_northing_first,
};

/// The keys that are read. All other parameters are the layers' style.
pub(super) const KEYS: &[&str] = &[
    "Service",
    "Request",
    "Version",
    "Layers",
    "Styles",
    "CRS",
    "SRS",
    "BBox",
    "Width",
    "Height",
    "Format",
    "Transparent",
    "BGColor",
    "Exceptions",
    "Time",
    "Elevation",
    "DPI",
    "Query_Layers",
    "Info_Format",
    "Feature_Count",
    "I",
    "J",
    "X",
    "Y",
    "Layer",
    "Style",
];
/// Keys that clients send as hints, or for other servers.
const IGNORED_KEYS: &[&str] = &[
    "UpdateSequence",
    "WMTVer",
    "SLD_Version",
    "Tiled",
    "TilesOrigin",
    "Map_Resolution",
    "Format_Options",
    "Legend_Options",
    "Scale",
    "Rule",
    "Buffer",
    "With_Geometry",
];
/// The formats of maps, each under every name that clients have for it. The first is advertised.
pub(super) const FORMATS: [(Format, &[&str]); 4] = [
    (Format::Png, &["image/png", "image/png8", "image/png24", "image/png32"]),
    (Format::Jpeg, &["image/jpeg", "image/jpg"]),
    (Format::WebP, &["image/webp"]),
    (Format::Cog, &["image/geotiff", "image/tiff"]),
];
pub(super) const DEFAULT_STYLE: &str = "default";
/// The resolution at which a pixel of a style is a pixel of the image.
const USUAL_DPI: f64 = 96.0;
const MAX_PIXEL_RATIO: f64 = 4.0;
/// The most features that a point query gives for one layer.
const MAX_FEATURE_COUNT: u64 = 10_000;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Version {
    V111,
    V130,
}

impl Version {
    /// What 1.1.1 has, or what 1.3.0 has.
    pub(super) fn pick<T>(self, older: T, newer: T) -> T {
        if self == Self::V111 { older } else { newer }
    }

    pub(super) fn name(self) -> &'static str {
        self.pick("1.1.1", "1.3.0")
    }

    /// The name of the key, the element and the attribute that hold a CRS.
    pub(super) fn crs_key(self) -> &'static str {
        self.pick("SRS", "CRS")
    }

    /// Whether a bounding box has the northing first. In 1.1.1 none has.
    pub(super) fn is_northing_first(self, name: &str, crs: &Crs) -> bool {
        self == Self::V130 && is_northing_first(name, crs)
    }
}

#[derive(Clone, Copy)]
pub(super) enum Operation {
    Capabilities,
    Map,
    FeatureInfo,
    Legend,
}

/// What a map shows.
pub(super) struct Window<'a> {
    pub(super) crs_name: &'a str,
    pub(super) crs: Crs,
    /// West, south, east and north.
    pub(super) bounds: [f64; 4],
    pub(super) size: (u32, u32),
}

pub(super) struct WmsParams<'a>(pub(super) Keys<'a>);

impl<'a> WmsParams<'a> {
    pub(super) fn of_query(query: Query<'a>) -> Self {
        Self(Keys::of_query(query))
    }

    /// The version to answer in: the highest that is not above the client's, or else the lowest.
    pub(super) fn version(&self) -> Version {
        let numbers = |text: &str| text.split('.').map(|it| it.parse().ok()).collect();
        let sent: Option<Vec<u32>> = self.0.get("Version").and_then(numbers);
        if sent.is_some_and(|sent| sent[..] < [1, 3][..]) { Version::V111 } else { Version::V130 }
    }

    pub(super) fn operation(&self) -> Result<Operation, Exception> {
        let request = match self.0.get("Service") {
            Some(other) if !other.eq_ignore_ascii_case("WMS") => {
                return Err(Exception::not_among("Service", other, &["WMS"]));
            }
            // Someone has opened the bare address.
            None if self.0.get("Layers").is_none() => {
                self.0.get("Request").unwrap_or("GetCapabilities")
            }
            _ => self.0.needed("Request")?,
        };
        match &*request.to_ascii_lowercase() {
            "getcapabilities" => Ok(Operation::Capabilities),
            "getmap" => Ok(Operation::Map),
            "getfeatureinfo" => Ok(Operation::FeatureInfo),
            "getlegendgraphic" => Ok(Operation::Legend),
            _ => {
                let known = ["GetCapabilities", "GetMap", "GetFeatureInfo", "GetLegendGraphic"];
                Err(Exception::not_among("Request", request, &known).coded("OperationNotSupported"))
            }
        }
    }

    /// The rendering parameters, with their names in lower case. A layer's id before one keeps its case.
    pub(super) fn style(&self) -> Result<ForwardedQuery, Error> {
        let mut all = ForwardedQuery::default();
        for (name, value) in &self.0.0 {
            let (prefix, plain) = name.split_at(name.rfind('.').map_or(0, |dot| dot + 1));
            let name = prefix.to_owned() + &plain.to_ascii_lowercase();
            if !(prefix.is_empty() && name.starts_with("dim_")) {
                all = all.with(&name, value);
            }
        }
        ForwardedQuery::of(all.query(), KEYS.iter().chain(IGNORED_KEYS).chain(CLIENT_OPTIONS))
            .checked(StyleUse::Whole)
    }

    /// The named style of each of `count` layers, or `None` for the default.
    pub(super) fn styles(&self, count: usize) -> Result<Vec<Option<&str>>, Exception> {
        let mut styles: Vec<_> = (self.0.get("Styles").unwrap_or_default().split(','))
            .map(|name| Some(name).filter(|name| is_named_style(name)))
            .collect();
        if styles.len() != count && styles.iter().any(Option::is_some) {
            let cause = format!("there are {} styles for {count} layers", styles.len());
            return Err(Exception::invalid("Styles", cause));
        }
        styles.resize(count, None);
        Ok(styles)
    }

    pub(super) fn legend_style(&self) -> Option<&str> {
        self.0.get("Style").filter(|name| is_named_style(name))
    }

    pub(super) fn window(&self, engine: &Engine) -> Result<Window<'_>, Exception> {
        // The order of the axes depends on the version, so that is never guessed.
        self.0.among("Version", ["1.3.0", "1.1.1", "1.1.0"], |name| name)?;
        let version = self.version();
        let (key, code) = (version.crs_key(), version.pick("InvalidSRS", "InvalidCRS"));
        let crs_name = (self.0.get(key).or(self.0.get(version.pick("CRS", "SRS"))))
            .ok_or_else(|| Exception::missing(key))?;
        let crs = Crs::parse(crs_name)
            .map_err(|error| Exception::new(code, key, format!("{key}: {error}")))?;
        let sent = numbers(self.0.needed("BBox")?, "four numbers: minx,miny,maxx,maxy")
            .map_err(|problem| Exception::invalid("BBox", format!("BBox: {}", problem.detail())))?;
        if sent[0] >= sent[2] || sent[1] >= sent[3] {
            let cause = "BBox: each minimum must be below its maximum, as in minx,miny,maxx,maxy";
            return Err(Exception::invalid("BBox", cause));
        }
        let bounds = in_axis_order(sent, version.is_northing_first(crs_name, &crs));
        Ok(Window { crs_name, crs, bounds, size: self.size(engine)? })
    }

    pub(super) fn size(&self, engine: &Engine) -> Result<(u32, u32), Exception> {
        let size = [self.positive("Width")?, self.positive("Height")?];
        served_size(size, engine.limits())
            .map_err(|error| Exception::invalid("Width", error.to_string()))
    }

    /// A map's format. Parameters of the media type, such as `mode=8bit`, are hints.
    pub(super) fn format(&self) -> Result<Format, Exception> {
        let sent = self.0.needed("Format")?;
        let plain = sent.split(';').next().unwrap_or(sent).trim().to_ascii_lowercase();
        let known = FORMATS.into_iter().find(|(_, names)| names.contains(&&*plain));
        known.map(|(format, _)| format).ok_or_else(|| {
            let names = FORMATS.map(|(_, names)| names[0]);
            Exception::not_among("Format", sent, &names).coded("InvalidFormat")
        })
    }

    /// The colour under the layers. A transparent image has none, and neither has a GeoTIFF of values.
    pub(super) fn background(&self, format: Format) -> Result<Option<[u8; 3]>, Exception> {
        let is_transparent = match self.0.get("Transparent") {
            Some(yes) if yes.eq_ignore_ascii_case("TRUE") => true,
            Some(other) if !other.eq_ignore_ascii_case("FALSE") => {
                return Err(Exception::not_among("Transparent", other, &["TRUE", "FALSE"]));
            }
            _ => false,
        };
        let sent = self.0.get("BGColor").unwrap_or("0xFFFFFF");
        let digits = ["0x", "0X", "#"].iter().find_map(|it| sent.strip_prefix(it)).unwrap_or(sent);
        let is_colour = digits.len() == 6 && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
        let [_, colour @ ..] = (u32::from_str_radix(digits, 16).ok().filter(|_| is_colour))
            .ok_or_else(|| Exception::not_among("BGColor", sent, &["a colour such as 0xFFFFFF"]))?
            .to_be_bytes();
        Ok(Some(colour)
            .filter(|_| format == Format::Jpeg || !(is_transparent || format == Format::Cog)))
    }

    /// How many times their size strokes, markers and labels are drawn, for a dense screen or for print.
    pub(super) fn pixel_ratio(&self) -> u32 {
        let options = self.0.get("Format_Options").unwrap_or_default().split(';');
        let as_option = options.into_iter().find_map(|option| option.strip_prefix("dpi:"));
        let sent = self.0.get("DPI").or(self.0.get("Map_Resolution")).or(as_option);
        let dpi = sent.and_then(|text| text.parse::<f64>().ok()).filter(|dpi| dpi.is_finite());
        dpi.map_or(1, |dpi| (dpi / USUAL_DPI).round().clamp(1.0, MAX_PIXEL_RATIO) as u32)
    }

    pub(super) fn info_format(&self) -> Result<Option<InfoFormat>, Exception> {
        match self.0.get("Info_Format") {
            None => Ok(None),
            // A `+` that a client has not encoded is a space.
            Some("application/geo+json" | "application/geo json") => Ok(Some(InfoFormat::Json)),
            Some(_) => (self.0.among("Info_Format", InfoFormat::ALL, InfoFormat::media_type))
                .map(Some)
                .map_err(|failure| failure.coded("InvalidFormat")),
        }
    }

    pub(super) fn is_legend_json(&self) -> Result<bool, Exception> {
        let known = ["image/png", "application/json"];
        match self.0.get("Format") {
            Some(sent) if sent == known[1] => Ok(true),
            // A client may name the format of its maps.
            Some(sent) if self.format().is_err() => {
                Err(Exception::not_among("Format", sent, &known).coded("InvalidFormat"))
            }
            _ => Ok(false),
        }
    }

    /// The column and row that feature information is wanted for, under either version's keys.
    pub(super) fn pixel(&self, (width, height): (u32, u32)) -> Result<[u32; 2], Exception> {
        let [usual, other] =
            self.version().pick([["X", "Y"], ["I", "J"]], [["I", "J"], ["X", "Y"]]);
        let is_other = self.0.get(usual[0]).is_none() && self.0.get(other[0]).is_some();
        let [column, row] = if is_other { other } else { usual };
        let index = |key, count| {
            self.0.index(key, count, "InvalidPoint").map_err(|it| it.coded("InvalidPoint"))
        };
        Ok([index(column, width)?, index(row, height)?])
    }

    /// The most features to give for each layer.
    pub(super) fn feature_count(&self) -> Result<u64, Exception> {
        let sent = self.0.get("Feature_Count").map(|_| self.positive("Feature_Count"));
        Ok(sent.transpose()?.unwrap_or(1).min(MAX_FEATURE_COUNT))
    }

    fn positive(&self, key: &str) -> Result<u64, Exception> {
        let text = self.0.needed(key)?;
        (text.parse().ok().filter(|&number| number > 0))
            .ok_or_else(|| Exception::not_among(key, text, &["a whole number from 1"]))
    }
}

fn is_named_style(name: &str) -> bool {
    !name.is_empty() && name != DEFAULT_STYLE
}
