//! The parameters that turn values into colours, and what applies when there are none.

use std::sync::Arc;

use serde_json::Value;
use tilery_decode::{Class, Palette, SampleType};
use tilery_render::{ColourMap, Formula, Paint, Rgba, Selection, Stage, Terrain};

use super::meaning::class_of;
use super::stretch::{BYTES, byte_ranges, percentile_ranges};
use super::values::Values;
use crate::Error;
use crate::band_statistics::BandStatistics;
use crate::cache_key::CacheKey;
use crate::params::{Parameters, list_items};
use crate::source::RasterSource;

/// Which statistics the default stretch needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StretchNeed {
    None,
    /// Only whether bytes are too dark, or too alike, to tell apart.
    Brightness,
    Percentiles,
}

/// What a legend shows.
#[derive(Clone, Debug)]
pub enum Legend {
    /// For each band, the values at the ends of its scale; and the stages that colour them.
    Scales(Vec<[f64; 2]>, Vec<Stage>),
    /// Labels and their colours.
    Classes(Vec<(String, Rgba)>),
    /// The palette's entries that occur.
    Palette(Palette),
    /// Those classes of an attribute table that occur, each with a colour.
    Table(Vec<Class>),
}

impl Legend {
    /// The most that are shown.
    pub(crate) const MAX_CLASSES: usize = 256;
}

/// The way from values to colours.
#[derive(Debug)]
pub struct Colours {
    /// The stages that paint values.
    pub stages: Vec<Stage>,
    /// What the colours mean.
    pub(crate) legend: Legend,
    /// A hash of all that decides the stages, apart from the layer's content.
    pub key: blake3::Hash,
}

/// A request's colour parameters, checked against its values.
#[derive(Clone, Debug)]
pub struct Colouring {
    /// Empty until the default stretch is known.
    ranges: Vec<[f64; 2]>,
    is_rescaled: bool,
    formula: Option<Formula>,
    map: Option<ColourMap>,
    legend: Option<Legend>,
    bands: usize,
    sample: SampleType,
    inverted: bool,
    premultiplied: bool,
    /// The colour parameters as they were given.
    parameters: Parameters,
}

impl Colouring {
    pub fn new(parameters: &Parameters, bands: usize, sample: SampleType) -> Result<Self, Error> {
        if !matches!(bands, 1 | 3) {
            return Err(Error::BadParameter(format!(
                "an image shows 1 or 3 bands, not {bands}; choose them with bidx, or ask for .tif"
            )));
        }
        let mut ranges = parameters.all("rescale").map(range).collect::<Result<Vec<_>, _>>()?;
        if ranges.len() != bands {
            ranges = ranges.first().map_or_else(Vec::new, |&first| vec![first; bands]);
        }
        let formula = parameters
            .one("color_formula")
            .map(Formula::parse)
            .transpose()
            .map_err(|error| Error::parameter("color_formula", error))?;
        let (map, legend) = colour_map(parameters)?;
        if map.is_some() && bands != 1 {
            return Err(Error::parameter(
                "colormap",
                format_args!("a colour map needs one band, not {bands}; choose it with bidx"),
            ));
        }
        Ok(Self {
            is_rescaled: !ranges.is_empty(),
            inverted: false,
            premultiplied: false,
            parameters: parameters.clone().only(&["color_formula", "colormap_name", "colormap"]),
            ranges,
            formula,
            map,
            legend,
            bands,
            sample,
        })
    }

    pub fn of_raster(
        parameters: &Parameters,
        values: &Values,
        rasters: &RasterSource,
    ) -> Result<Self, Error> {
        let (shape, layer) = (values.shape(rasters, (1, 1)), rasters.bands());
        let mut own = Self::new(parameters, shape.bands as usize, shape.sample)?;
        let is_plain = own.map.is_none() && !own.is_rescaled;
        if let Some(palette) =
            layer.palette.as_ref().filter(|_| is_plain && values.is_palette(rasters))
        {
            own.map = Some(ColourMap::discrete((0..).map(f64::from).zip(palette.iter().copied())));
            own.legend = Some(Legend::Palette(Arc::clone(palette)));
        }
        let is_as_stored = values.is_stored() && own.map.is_none();
        own.inverted = is_as_stored && layer.min_is_white && own.bands == 1;
        own.premultiplied = is_as_stored && layer.premultiplied;
        own.stages(&vec![BYTES; own.bands])?;
        Ok(own.with_known_range(values, rasters))
    }

    /// Whether neither the request nor a palette has chosen colours.
    pub(crate) fn is_default(&self) -> bool {
        self.map.is_none() && self.formula.is_none() && !self.is_rescaled
    }

    /// With an attribute table's colours. `present` are the band's values, if they are a few whole
    /// numbers.
    ///
    /// Names alone get contrasting colours, unless they only label some flags among measurements.
    pub(crate) fn with_table(self, classes: &[Class], present: Option<&[i64]>) -> Self {
        let mut classes = classes.to_vec();
        if classes.iter().all(|class| class.colour.is_none()) {
            let values = present.unwrap_or_default().iter().map(|&value| value as f64);
            let unnamed: Vec<_> =
                values.filter(|&value| class_of(&classes, value).is_none()).collect();
            let (name, steps) =
                if classes.len() + unnamed.len() <= 10 { ("tab10", 10) } else { ("tab20", 20) };
            let Some(ramp) =
                ColourMap::named(name).filter(|_| present.is_some() && unnamed.len() <= 1)
            else {
                return self;
            };
            classes.extend(unnamed.iter().map(|&value| Class {
                values: [value; 2],
                name: String::new(),
                colour: None,
            }));
            for (rank, class) in classes.iter_mut().enumerate() {
                class.colour = Some(ramp.at((256 * (rank % steps) + 128) / steps));
            }
        }
        let interval =
            |class: &Class| Some(([class.values[0], class.values[1].next_up()], class.colour?));
        // Later intervals win, and earlier classes.
        let map =
            ColourMap::intervals(&classes.iter().rev().filter_map(interval).collect::<Vec<_>>());
        Self {
            map: Some(map),
            legend: Some(Legend::Table(classes)),
            ranges: vec![BYTES],
            inverted: false,
            ..self
        }
    }

    /// With this colour map, unless it has one.
    pub fn or_coloured(self, map: ColourMap) -> Self {
        Self { map: self.map.or(Some(map)), ..self }
    }

    /// Sets the default stretch where the kind of values decides it.
    fn with_known_range(mut self, values: &Values, rasters: &RasterSource) -> Self {
        let is_bytes = self.sample == SampleType::U8;
        let known = match values.terrain_kind() {
            _ if self.is_rescaled => None,
            _ if self.has_classes() => Some(BYTES),
            Some(Terrain::Slope) => Some([0.0, 90.0]),
            Some(_) => Some(BYTES),
            None if values.selection == Some(Selection::Count) && values.calculation.is_none() => {
                Some([0.0, rasters.datasets.len().min(10) as f64])
            }
            None if is_bytes && rasters.first().bits < 8 => {
                Some([0.0, f64::from((1 << rasters.first().bits) - 1)])
            }
            None => (is_bytes && (self.formula.is_some() && self.bands == 3 || self.map.is_some()))
                .then_some(BYTES),
        };
        self.ranges.extend(known.into_iter().flat_map(|range| vec![range; self.bands]));
        self
    }

    /// Whether values are looked up as they are, so that one between two classes has no colour.
    pub fn has_classes(&self) -> bool {
        matches!(self.map, Some(ColourMap::Classes { .. }))
    }

    pub fn need(&self) -> StretchNeed {
        match self.sample {
            _ if !self.ranges.is_empty() => StretchNeed::None,
            SampleType::U8 => StretchNeed::Brightness,
            _ => StretchNeed::Percentiles,
        }
    }

    /// The stages and the legend, given the statistics that [`Self::need`] asked for.
    pub fn finish(
        self,
        statistics: &[BandStatistics],
        selection: Option<Selection>,
    ) -> Result<Colours, Error> {
        let stretch = |range: [f64; 2]| match range {
            [low, high] if selection == Some(Selection::Stdev) => [0.0, (high - low) / 2.0],
            range => range,
        };
        let mut ranges = match self.need() {
            StretchNeed::None => self.ranges.clone(),
            StretchNeed::Brightness => byte_ranges(statistics),
            StretchNeed::Percentiles => {
                percentile_ranges(statistics).into_iter().map(stretch).collect()
            }
        };
        ranges.resize(self.bands, BYTES);
        self.finish_over(ranges)
    }

    /// The stages and the legend of one band, with its default `range` if that is needed.
    pub(crate) fn finish_with(self, range: impl FnOnce() -> [f64; 2]) -> Result<Colours, Error> {
        let known = self.ranges.first().copied().or(self.has_classes().then_some(BYTES));
        self.finish_over(vec![known.unwrap_or_else(range)])
    }

    /// The stages and the legend, with these ranges.
    pub fn finish_over(self, ranges: Vec<[f64; 2]>) -> Result<Colours, Error> {
        let stages = self.stages(&ranges)?;
        // A palette or an attribute table follows from the layer's content, which the style's key
        // holds.
        let key = CacheKey::new(&blake3::hash(bytemuck::cast_slice(&ranges)))
            .field(&self.parameters)
            .field((self.is_rescaled, self.has_classes()))
            .field((self.inverted, self.premultiplied))
            .finish();
        let legend = self.legend.unwrap_or_else(|| Legend::Scales(ranges, stages.clone()));
        Ok(Colours { stages, legend, key })
    }

    fn stages(&self, ranges: &[[f64; 2]]) -> Result<Vec<Stage>, Error> {
        let mut paint = Paint::stretching(ranges.to_vec());
        if self.premultiplied {
            paint = paint.unmultiplied();
        }
        if self.inverted {
            paint.add_curve(0, |level| 255 - level);
        }
        let mut stages = Vec::new();
        if let Some(formula) = &self.formula {
            (stages, paint) =
                formula.after(paint).map_err(|error| Error::parameter("color_formula", error))?;
        }
        if let Some(map) = &self.map {
            // As in TiTiler, classes apply to the stretched levels when there is a stretch.
            let of_levels = self.is_rescaled || self.sample == SampleType::U8;
            paint = paint.with_colours(if of_levels { map.for_bytes() } else { map.clone() });
        }
        if !(paint.keeps_bytes() && (self.sample == SampleType::U8 || !stages.is_empty())) {
            stages.push(Stage::Paint(Arc::new(paint)));
        }
        Ok(stages)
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

/// Such text, or three or four levels.
pub(crate) fn json_colour(value: &Value) -> Option<Rgba> {
    match serde_json::from_value::<Vec<u8>>(value.clone()).as_deref() {
        Ok(&[red, green, blue]) => Some([red, green, blue, 255]),
        Ok(levels) => levels.try_into().ok(),
        Err(_) => parse_colour(value.as_str()?),
    }
}

pub fn colour_map(parameters: &Parameters) -> Result<(Option<ColourMap>, Option<Legend>), Error> {
    if let Some(name) = parameters.one("colormap_name") {
        return Ok((Some(named_ramp(name)?), None));
    }
    let Some(text) = parameters.one("colormap") else { return Ok((None, None)) };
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
                .map(|(key, own)| Ok((value(key)?, colour(own)?)))
                .collect::<Result<Vec<_>, Error>>()?;
            entries.sort_by(|a, b| a.0.total_cmp(&b.0));
            (
                ColourMap::discrete(entries.iter().copied()),
                entries.iter().map(|(value, colour)| (value.to_string(), *colour)).collect(),
            )
        }
        Value::Array(entries) if !entries.is_empty() => {
            let interval =
                |entry: &Value| match serde_json::from_value::<([f64; 2], Value)>(entry.clone()) {
                    Ok((ends, own)) if ends[0] <= ends[1] => Ok((ends, colour(&own)?)),
                    _ => Err(bad(entry)),
                };
            let entries = entries.iter().map(interval).collect::<Result<Vec<_>, _>>()?;
            (
                ColourMap::intervals(&entries),
                entries
                    .iter()
                    .map(|([low, high], colour)| (format!("{low} .. {high}"), *colour))
                    .collect(),
            )
        }
        other => return Err(bad(&other)),
    };
    Ok((Some(map), Some(Legend::Classes(classes))))
}
