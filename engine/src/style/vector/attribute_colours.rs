//! Colours features by a field: numbers through a colour map, strings and booleans as categories.

use std::collections::BTreeMap;

use serde_json::Value;
use tilery_decode::SampleType;
use tilery_render::{ColourMap, Rgba, Stage};
use tilery_vector::{Field, FieldType};

use crate::Error;
use crate::band_statistics::BandStatistics;
use crate::params::Parameters;
use crate::source::{SchemaColumn, numbers, texts};
use crate::style::raster::{Colouring, Colours, Legend, json_colour, named_ramp};

/// How a field's values become colours.
#[derive(Debug)]
pub(super) enum AttributeColours {
    ByValue(Colouring),
    ByCategory(Categories),
    /// For strings that could equally be numbers, under a `colormap`. They are categories if one of
    /// `listed` occurs in the data, so a fault in `by_value` is an error only if none does.
    Ambiguous {
        listed: BTreeMap<String, Rgba>,
        by_category: Categories,
        by_value: Result<Colouring, Error>,
    },
}

/// Where the colours of categories come from.
#[derive(Debug)]
pub(super) enum Categories {
    /// A category that is not listed is transparent.
    Listed(BTreeMap<String, Rgba>),
    /// The sorted categories are spread over a ramp.
    Ramp(ColourMap),
    /// The sorted categories take the colours of `tab10`, or beyond ten those of `tab20`,
    /// repeating.
    Default,
}

/// Each feature's colour, which is `None` where its value is null, and the legend.
type Coloured = Result<(Vec<Option<Rgba>>, Legend), Error>;

impl AttributeColours {
    pub(super) fn parse(parameters: &Parameters, column: SchemaColumn<'_>) -> Result<Self, Error> {
        let by_value = || {
            Ok(Colouring::new(parameters, 1, SampleType::F64)?.or_coloured(named_ramp("viridis")?))
        };
        let by_category = || match (parameters.one("colormap_name"), parameters.one("colormap")) {
            (Some(name), _) => named_ramp(name).map(Categories::Ramp),
            (None, Some(json)) => listed_categories(json).map(Categories::Listed),
            (None, None) => Ok(Categories::Default),
        };
        let is_number = matches!(column.field_type, FieldType::Integer | FieldType::Real);
        if !column.has_numeric_reading {
            return if is_number {
                by_value().map(Self::ByValue)
            } else {
                by_category().map(Self::ByCategory)
            };
        }
        match parameters.one("colormap").map(listed_categories) {
            Some(Ok(listed)) => {
                Ok(Self::Ambiguous { listed, by_category: by_category()?, by_value: by_value() })
            }
            None if !parameters.has_any(&["rescale", "colormap_name"]) => {
                by_category().map(Self::ByCategory)
            }
            _ => by_value().map(Self::ByValue),
        }
    }

    /// Colours the `count` values of a field.
    pub(super) fn bind(&self, field: &Field, count: usize) -> Coloured {
        match self {
            Self::ByValue(colouring) => colour_by_value(colouring.clone(), field, count),
            Self::ByCategory(categories) => colour_by_category(categories, field),
            Self::Ambiguous { listed, by_category, by_value } => {
                if texts(field).flatten().any(|string| listed.contains_key(string)) {
                    colour_by_category(by_category, field)
                } else {
                    colour_by_value(by_value.clone()?, field, count)
                }
            }
        }
    }
}

fn colour_by_value(colouring: Colouring, field: &Field, count: usize) -> Coloured {
    let values: Vec<_> = numbers(field, count).collect();
    let Colours { stages, legend, .. } =
        colouring.finish_with(|| BandStatistics::of(&values, 0).stretch())?;
    // Only a colour formula adds further stages.
    let [Stage::Paint(paint)] = &stages[..] else {
        return Err(Error::parameter("color_formula", "it is for rasters"));
    };
    let colours = paint.colours_of(&values).into_iter().zip(values);
    Ok((colours.map(|(colour, value)| (!value.is_nan()).then_some(colour)).collect(), legend))
}

fn colour_by_category(categories: &Categories, field: &Field) -> Coloured {
    let sorted = || {
        let mut distinct = Vec::from_iter(texts(field).flatten().collect::<foldhash::HashSet<_>>());
        distinct.sort_unstable();
        distinct
    };
    let classes: BTreeMap<_, _> = match categories {
        Categories::Listed(listed) => {
            listed.iter().map(|(name, &colour)| (&**name, colour)).collect()
        }
        Categories::Ramp(ramp) => {
            let names = sorted();
            spread(&names, ramp, names.len())
        }
        Categories::Default => {
            let names = sorted();
            let (ramp, steps) = if names.len() <= 10 { ("tab10", 10) } else { ("tab20", 20) };
            spread(&names, &named_ramp(ramp)?, steps)
        }
    };
    let colours = texts(field).map(|name| Some(classes.get(name?).copied().unwrap_or_default()));
    let labelled = classes
        .iter()
        .take(Legend::MAX_CLASSES + 1)
        .map(|(&name, &colour)| (name.to_owned(), colour));
    Ok((colours.collect(), Legend::Classes(labelled.collect())))
}

/// Gives the names the middle colours of a ramp's `steps` equal parts in turn.
fn spread<'a>(names: &[&'a str], ramp: &ColourMap, steps: usize) -> BTreeMap<&'a str, Rgba> {
    let colours = (0..steps).cycle().map(|step| ramp.at((256 * step + 128) / steps));
    names.iter().copied().zip(colours).collect()
}

fn listed_categories(json: &str) -> Result<BTreeMap<String, Rgba>, Error> {
    let entries = serde_json::from_str::<BTreeMap<String, Value>>(json).ok();
    let entry = |(name, colour): (String, Value)| Some((name, json_colour(&colour)?));
    entries.and_then(|entries| entries.into_iter().map(entry).collect()).ok_or_else(|| {
        Error::parameter("colormap", r##"for a field of text it is {"TEXT":"#rrggbb",...}"##)
    })
}
