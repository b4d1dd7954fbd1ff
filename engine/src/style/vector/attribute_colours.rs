//! Colours features by a field: numbers through a colour map, strings and booleans as categories.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;
use tilery_decode::SampleType;
use tilery_render::{ColourMap, Paint, Rgba, Stage};
use tilery_vector::{Field, FieldType};

use super::field_values::{FieldValues, finish_colours};
use crate::Error;
use crate::params::Parameters;
use crate::source::{SchemaColumn, numbers, texts};
use crate::style::legend::Legend;
use crate::style::raster::{Colouring, Colours, json_colour, named_ramp};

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

/// The colours of one layer's values.
#[derive(Debug)]
pub(crate) struct Palette {
    lookup: Lookup,
    /// Whether some values may have no colour.
    pub(crate) hides_values: bool,
}

#[derive(Debug)]
enum Lookup {
    Values(Arc<Paint>),
    Categories(foldhash::HashMap<Arc<str>, Rgba>),
}

/// A palette and its legend.
type Coloured = Result<(Palette, Legend), Error>;

impl Palette {
    /// The colour of each of the `count` values of a field, which is `None` where that is null.
    pub(crate) fn colours(&self, field: &Field, count: usize) -> Vec<Option<Rgba>> {
        match &self.lookup {
            Lookup::Values(paint) => {
                let values: Vec<_> = numbers(field, count).collect();
                let colours = paint.colours_of(&values).into_iter().zip(values);
                colours.map(|(colour, value)| (!value.is_nan()).then_some(colour)).collect()
            }
            Lookup::Categories(classes) => texts(field)
                .map(|name| Some(classes.get(name?).copied().unwrap_or_default()))
                .collect(),
        }
    }
}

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
        if parameters.one("classes").is_some() {
            if column.is_only_text() {
                let cause = format!("\"{}\" holds text, and only numbers have ranges", column.name);
                return Err(Error::parameter("classes", cause));
            }
            return by_value().map(Self::ByValue);
        } else if !column.has_numeric_reading {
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

    /// Fixes the colours for a layer's values.
    pub(super) fn palette(&self, values: &FieldValues<'_>) -> Coloured {
        match self {
            Self::ByValue(colouring) => colour_by_value(colouring.clone(), values),
            Self::ByCategory(categories) => colour_by_category(categories, values),
            Self::Ambiguous { listed, by_category, by_value } => {
                if values.any(&|string| listed.contains_key(string))? {
                    colour_by_category(by_category, values)
                } else {
                    colour_by_value(by_value.clone()?, values)
                }
            }
        }
    }
}

fn colour_by_value(mut colouring: Colouring, values: &FieldValues<'_>) -> Coloured {
    values.classify(&mut colouring)?;
    let Colours { stages, legend, has_classes, .. } =
        finish_colours(colouring, || values.stretch())?;
    // Only a colour formula adds further stages.
    let [Stage::Paint(paint)] = &stages[..] else {
        return Err(Error::parameter("color_formula", "it is for rasters"));
    };
    Ok((Palette { lookup: Lookup::Values(Arc::clone(paint)), hides_values: has_classes }, legend))
}

fn colour_by_category(categories: &Categories, values: &FieldValues<'_>) -> Coloured {
    let classes: Vec<_> = match categories {
        Categories::Listed(listed) => {
            listed.iter().map(|(name, &colour)| (Arc::from(&**name), colour)).collect()
        }
        Categories::Ramp(ramp) => {
            let names = values.categories()?;
            let steps = names.len();
            spread(names, ramp, steps)
        }
        Categories::Default => {
            let names = values.categories()?;
            let (ramp, steps) = if names.len() <= 10 { ("tab10", 10) } else { ("tab20", 20) };
            spread(names, &named_ramp(ramp)?, steps)
        }
    };
    let legend = Legend::Categories(classes.clone());
    let hides_values = matches!(categories, Categories::Listed(_));
    Ok((
        Palette { lookup: Lookup::Categories(classes.into_iter().collect()), hides_values },
        legend,
    ))
}

/// Gives the names the middle colours of a ramp's `steps` equal parts in turn.
fn spread(names: Vec<Arc<str>>, ramp: &ColourMap, steps: usize) -> Vec<(Arc<str>, Rgba)> {
    let colours = (0..steps).cycle().map(|step| ramp.at((256 * step + 128) / steps));
    names.into_iter().zip(colours).collect()
}

fn listed_categories(json: &str) -> Result<BTreeMap<String, Rgba>, Error> {
    let entries = serde_json::from_str::<BTreeMap<String, Value>>(json).ok();
    let entry = |(name, colour): (String, Value)| Some((name, json_colour(&colour)?));
    entries.and_then(|entries| entries.into_iter().map(entry).collect()).ok_or_else(|| {
        Error::parameter("colormap", r##"for a field of text it is {"TEXT":"#rrggbb",...}"##)
    })
}
