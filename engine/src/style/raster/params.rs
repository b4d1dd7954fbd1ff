//! The typed parameters of a raster style. Tilery's own parameters and TiTiler's are both parsed
//! into these.

use serde_json::Value;
use tilery_decode::Nodata;
use tilery_render::{ColourMap, Formula, Resampling, Rgba, Selection, StyleError, Terrain};

use super::classes::Classes;
use super::terrain::TerrainProduct;
use crate::Error;
use crate::cache_key::{CacheKey, KeyField};
use crate::params::{Parameters, list_items};
use crate::style::legend::Legend;

/// The parameters that decide a raster's values, before they are checked against a source.
#[derive(Clone, Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "each is an independent option")]
pub struct ValueParams {
    /// Band indices from 0. If empty, the source decides.
    pub bands: Vec<u32>,
    /// Bands by name, which replace `bands`.
    pub names: Vec<String>,
    /// Whether an expression may use bands' names, which TiTiler's may not.
    pub knows_names: bool,
    /// Band maths, which replaces both.
    pub expression: Option<String>,
    /// Replaces the source's nodata value.
    pub nodata: Option<Nodata>,
    /// Whether to apply each band's scale and offset.
    pub unscale: bool,
    /// Whether to convert heights that are declared in another unit to metres.
    pub to_metres: bool,
    /// By default nearest, or bilinear for a terrain product.
    pub resampling: Option<Resampling>,
    /// How many times coarser than the output an overview may be for nearest resampling; by default
    /// 1.
    pub nearest_coarsening: Option<f64>,
    /// How the alpha band is used.
    pub alpha: AlphaUse,
    /// How a mosaic's files are merged; by default the first wins.
    pub selection: Option<Selection>,
    /// The expression whose value `selection` compares, in place of the last band's.
    pub score: Option<String>,
    /// A condition that hides pixels of each scene, before scenes are merged.
    pub mask: Option<String>,
    /// Whether the expression runs on each scene before they are merged, as in TiTiler's mosaics.
    pub computes_each_scene: bool,
    /// Hillshade, slope or encoded heights.
    pub terrain: Option<TerrainProduct>,
    /// Whether the values become colours, so that at most three bands are read by default.
    pub for_display: bool,
    /// Whether the values feed statistics, whose spread averaged overviews would narrow.
    pub is_measured: bool,
}

impl ValueParams {
    pub(crate) fn parse(parameters: &Parameters, for_display: bool) -> Result<Self, Error> {
        let terrain = parameters.choice("algorithm", &Terrain::ALL, Terrain::name)?;
        if parameters.one("bands").is_some() && parameters.one("bidx").is_some() {
            return Err(Error::parameter("bands", "give either it or bidx"));
        }
        let band = |text: &str| text.parse().map_or(Err(not_a_band(text)), Self::band_index);
        let nodata = |text: &str| {
            text.parse().map_err(|_| {
                Error::parameter("nodata", format_args!("\"{text}\" is not a number, nan or inf"))
            })
        };
        let (selection, score) =
            parameters.one("pixel_selection").map(pixel_selection).transpose()?.unzip();
        Ok(Self {
            alpha: parameters.choice("alpha", &AlphaUse::ALL, AlphaUse::name)?.unwrap_or_default(),
            bands: parameters
                .all("bidx")
                .flat_map(list_items)
                .map(band)
                .collect::<Result<_, _>>()?,
            names: parameters
                .all("bands")
                .flat_map(|list| list.split(','))
                .map(|name| name.trim().to_owned())
                .collect(),
            knows_names: true,
            expression: parameters.one("expression").map(str::to_owned),
            nodata: parameters.one("nodata").map(nodata).transpose()?,
            unscale: parameters.boolean("unscale")?,
            selection,
            score: score.flatten(),
            mask: parameters.one("mask").map(str::to_owned),
            resampling: parameters.choice("resampling", &Resampling::ALL, Resampling::name)?,
            terrain: TerrainProduct::parse(terrain, parameters, for_display)?,
            for_display,
            ..Self::default()
        })
    }

    /// The index of the band that `bidx` names, counting from 1.
    pub fn band_index(number: i64) -> Result<u32, Error> {
        u32::try_from(number)
            .ok()
            .and_then(|number| number.checked_sub(1))
            .ok_or_else(|| not_a_band(number))
    }
}

/// Parses `pixel_selection`: a method, and the expression that it compares if it has one.
fn pixel_selection(text: &str) -> Result<(Selection, Option<String>), Error> {
    let (method, score) = text.split_once(':').map_or((text, None), |(a, b)| (a, Some(b.into())));
    let method = method.trim().to_ascii_lowercase();
    let percent = method.strip_prefix('p').and_then(|digits| digits.parse().ok());
    let selection = match (&*method, &score) {
        ("highest", Some(_)) => Some(Selection::LastBandHigh),
        ("lowest", Some(_)) => Some(Selection::LastBandLow),
        (_, Some(_)) => None,
        (name, None) => (Selection::ALL.into_iter().find(|known| known.name() == name))
            .or(percent.filter(|&percent| percent <= 100).map(Selection::Percentile)),
    };
    selection.map(|selection| (selection, score)).ok_or_else(|| {
        let known = Selection::ALL.map(Selection::name).join(", ");
        let cause = format!(
            "\"{text}\" is not one of {known}, a percentile from p0 to p100, highest:EXPRESSION or lowest:EXPRESSION"
        );
        Error::parameter("pixel_selection", cause)
    })
}

fn not_a_band(text: impl std::fmt::Display) -> Error {
    Error::parameter("bidx", format_args!("\"{text}\" is not a band number; the first is 1"))
}

/// The `alpha` parameter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum AlphaUse {
    /// The band is alpha, unless its values look like infrared.
    #[default]
    Auto,
    /// The band is alpha.
    Band,
    /// The band is data.
    None,
}

impl AlphaUse {
    pub(crate) const ALL: [Self; 3] = [Self::Auto, Self::Band, Self::None];

    pub(crate) fn name(self) -> &'static str {
        ["auto", "band", "none"][self as usize]
    }
}

/// The parameters that turn values into colours, before they are checked against the values.
#[derive(Clone, Debug, Default)]
pub struct ColourParams {
    /// The values that become 0 and 255. Unless there is one range for each band, the first serves
    /// all.
    pub ranges: Vec<[f64; 2]>,
    pub(super) formula: Option<Formula>,
    pub(super) map: Option<ColourMap>,
    /// The classes of a `colormap`.
    pub(super) legend: Option<Legend>,
    /// How values are divided, if each class is to have one colour of the map.
    pub(super) classes: Option<Classes>,
    /// The source text of the formula and of the map, for cache keys.
    texts: [String; 2],
}

impl ColourParams {
    pub(crate) fn parse(parameters: &Parameters) -> Result<Self, Error> {
        let mut params =
            Self::rescaling(parameters.all("rescale").map(range).collect::<Result<_, _>>()?);
        if let Some(text) = parameters.one("color_formula") {
            params.set_formula(text).map_err(|error| Error::parameter("color_formula", error))?;
        }
        params.set_map(parameters.one("colormap_name"), parameters.one("colormap"))?;
        if let Some(text) = parameters.one("classes") {
            if params.legend.is_some() || params.has_formula() {
                return Err(Error::parameter(
                    "classes",
                    "give either it, colormap or color_formula",
                ));
            }
            let range = std::mem::take(&mut params.ranges).first().copied();
            params.classes = Some(Classes::parse(text, range)?);
        }
        Ok(params)
    }

    /// Parameters with these `rescale` ranges, and no formula or colour map.
    pub fn rescaling(ranges: Vec<[f64; 2]>) -> Self {
        Self { ranges, ..Self::default() }
    }

    /// Parses a `color_formula`.
    pub fn set_formula(&mut self, text: &str) -> Result<(), StyleError> {
        (self.formula, self.texts[0]) = (Some(Formula::parse(text)?), text.into());
        Ok(())
    }

    /// Looks up a `colormap_name`, or else parses the JSON of a `colormap`.
    pub fn set_map(&mut self, name: Option<&str>, json: Option<&str>) -> Result<(), Error> {
        (self.map, self.legend) = match name {
            Some(name) => (Some(named_ramp(name)?), None),
            None => json.map(json_map).transpose()?.unzip(),
        };
        self.texts[1] = name.or(json).unwrap_or_default().into();
        Ok(())
    }

    /// Whether a colour formula is set.
    pub fn has_formula(&self) -> bool {
        self.formula.is_some()
    }

    /// Whether a colour map is set.
    pub fn has_map(&self) -> bool {
        self.map.is_some() || self.classes.is_some()
    }
}

/// The ranges are left out: a key holds those that are finally used.
impl KeyField for ColourParams {
    fn write(&self, key: &mut CacheKey) {
        key.field(&*self.texts[0]).field(&*self.texts[1]).field(self.ranges.is_empty());
    }
}

fn range(text: &str) -> Result<[f64; 2], Error> {
    let numbers: Option<Vec<f64>> = list_items(text)
        .map(|item| item.parse().ok().filter(|number: &f64| number.is_finite()))
        .collect();
    numbers.and_then(|numbers| numbers.try_into().ok()).ok_or_else(|| {
        Error::parameter("rescale", format_args!("\"{text}\" is not two numbers such as 0,3000"))
    })
}

/// The colour map that `colormap_name` names.
pub(crate) fn named_ramp(name: &str) -> Result<ColourMap, Error> {
    ColourMap::named(name).ok_or_else(|| {
        let known = ColourMap::names().collect::<Vec<_>>().join(", ");
        let cause = format!(
            "there is no \"{name}\"; these exist, each also with _r for its reverse: {known}"
        );
        Error::parameter("colormap_name", cause)
    })
}

/// A CSS colour, whose `#` may be left out, or `none`.
pub(crate) fn parse_colour(text: &str) -> Option<Rgba> {
    let text = if text.eq_ignore_ascii_case("none") { "transparent" } else { text };
    ColourMap::parse_colour(text).or_else(|| Some(csscolorparser::parse(text).ok()?.to_rgba8()))
}

/// The colour that a parameter names.
pub(crate) fn colour_parameter(parameters: &Parameters, name: &str) -> Result<Option<Rgba>, Error> {
    let parse = |text: &str| {
        parse_colour(text).ok_or_else(|| {
            let forms =
                "a CSS colour such as ff8800, ff880080, orange or none (in a URL, # is %23)";
            Error::parameter(name, format!("\"{text}\" is not {forms}"))
        })
    };
    parameters.one(name).map(parse).transpose()
}

/// A colour in JSON: a string for [`parse_colour`], or an array of three or four levels.
pub(crate) fn json_colour(value: &Value) -> Option<Rgba> {
    match serde_json::from_value::<Vec<u8>>(value.clone()).as_deref() {
        Ok(&[red, green, blue]) => Some([red, green, blue, 255]),
        Ok(levels) => levels.try_into().ok(),
        Err(_) => parse_colour(value.as_str()?),
    }
}

/// Parses a `colormap` of exact values or of intervals.
fn json_map(text: &str) -> Result<(ColourMap, Legend), Error> {
    let bad = |found: &dyn std::fmt::Display| {
        let forms = r##"{"VALUE":COLOUR,...} or [[[LOW,HIGH],COLOUR],...], where a colour is [r,g,b], [r,g,b,a] or "#rrggbb""##;
        Error::parameter("colormap", format_args!("found {found}; expected {forms}"))
    };
    let colour = |value: &Value| json_colour(value).ok_or_else(|| bad(value));
    let (map, classes) = match serde_json::from_str(text)
        .map_err(|error| bad(&format_args!("text that is not JSON ({error})")))?
    {
        Value::Object(entries) if !entries.is_empty() => {
            let value = |key: &str| {
                key.trim()
                    .parse::<f64>()
                    .ok()
                    .filter(|value| value.is_finite())
                    .ok_or_else(|| bad(&format_args!("the key \"{key}\"")))
            };
            let mut entries = entries
                .iter()
                .map(|(key, json)| Ok((value(key)?, colour(json)?)))
                .collect::<Result<Vec<_>, Error>>()?;
            entries.sort_by(|a, b| a.0.total_cmp(&b.0));
            (
                ColourMap::discrete(entries.iter().copied()),
                entries.iter().map(|&(value, colour)| ([value; 2], colour)).collect(),
            )
        }
        Value::Array(entries) if !entries.is_empty() => {
            let interval =
                |entry: &Value| match serde_json::from_value::<([f64; 2], Value)>(entry.clone()) {
                    Ok((ends, json)) if ends[0] <= ends[1] => Ok((ends, colour(&json)?)),
                    _ => Err(bad(entry)),
                };
            let entries = entries.iter().map(interval).collect::<Result<Vec<_>, _>>()?;
            (ColourMap::intervals(&entries), entries)
        }
        other => return Err(bad(&other)),
    };
    Ok((map, Legend::Values(classes)))
}
