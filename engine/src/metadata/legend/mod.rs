//! The legend of a style: what its colours mean, as a document and as a picture of that.

mod features;
mod image;
mod map;
mod notice;
mod numbers;
mod sizes;
mod values;

use serde::{Serialize, Serializer};
use serde_json::Value;
use tilery_decode::{BandMeaning, Class};
use tilery_render::{Rgba, Stage, Terrain};
use utoipa::ToSchema;

use self::features::{is_filtered, shown_values};
pub use self::notice::notice_image;
use self::numbers::{rounded_breaks, spelled, ticks};
use self::sizes::Sizes;
use self::values::{class_codes, extremes, present_values};
use crate::Error;
use crate::analysis::RasterStatistics;
use crate::features::FeatureServices;
use crate::style::{ColouredBreaks, CompiledStyle, Legend, RenderSource, class_of, painted};

const RAMP_COLOURS: usize = 256;

/// What a style's colours mean.
#[derive(Debug, Default, Serialize, ToSchema)]
#[schema(as = Legend)]
pub struct LegendDocument {
    /// What is shown: the layer's title, and its field, band or variable.
    pub title: String,
    /// The unit of the values.
    pub units: Option<String>,
    /// The classes or categories. Beside a `ramp`, they are all the values that it colours.
    #[serde(skip_serializing_if = "Option::is_none")]
    entries: Option<Vec<Entry>>,
    /// Whether there are more classes than are listed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schema(required = false)]
    has_more: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    ramp: Option<Ramp>,
    /// The colour of features that have no value, if some have none.
    #[serde(skip_serializing_if = "Option::is_none")]
    missing: Option<Entry>,
    /// The fields that size circles and lines.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    sizes: Vec<Sizes>,
    /// The legends of a stack's layers, from the top down, or of a colour image's bands.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(no_recursion, required = false)]
    parts: Vec<LegendDocument>,
}

/// One class or category.
#[derive(Debug, Default, Serialize, ToSchema)]
#[schema(as = LegendEntry)]
struct Entry {
    label: String,
    color: Colour,
    /// The one number or text that has this colour.
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<Value>,
    /// The ends of a range of values, unrounded.
    #[serde(skip_serializing_if = "Option::is_none")]
    min: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max: Option<f64>,
}

/// A continuous scale.
#[derive(Debug, Serialize, ToSchema)]
#[schema(as = LegendRamp)]
struct Ramp {
    /// The values of the first and the last colour.
    min: f64,
    max: f64,
    /// Whether there is data beyond `min` and beyond `max`, which has the colour of that end.
    clamped: [bool; 2],
    /// Evenly spaced colours.
    colors: Vec<Colour>,
    /// Round values to mark, each with its label.
    ticks: Vec<(f64, String)>,
}

/// A CSS colour: `#rrggbb`, or `#rrggbbaa` if it is not opaque.
#[derive(Clone, Copy, Debug, Default, ToSchema)]
#[schema(value_type = String, as = LegendColour)]
struct Colour(Rgba);

impl Serialize for Colour {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let digits = if self.0[3] == 255 { 6 } else { 8 };
        serializer.serialize_str(&format!("#{:08x}", u32::from_be_bytes(self.0))[..=digits])
    }
}

impl Entry {
    fn labelled(label: impl Into<String>, colour: Rgba) -> Self {
        Self { label: label.into(), color: Colour(colour), ..Self::default() }
    }

    /// The entry of one value or of a range, with the name of its class if it has one.
    fn of_values([low, high]: [f64; 2], colour: Rgba, class: Option<&Class>) -> Self {
        // The end of an attribute table's bin lies just under the next bin's start.
        let [from, to] = [low, high].map(|end| spelled(end, end.abs() * 1e-12));
        let numbers = if low == high { low.to_string() } else { format!("{from} to {to}") };
        let name = class.map(|class| &class.name).filter(|name| !name.is_empty());
        let entry = Self::labelled(name.cloned().unwrap_or(numbers), colour);
        if low == high {
            Self { value: Some(low.into()), ..entry }
        } else {
            Self { min: Some(low), max: Some(high), ..entry }
        }
    }
}

impl LegendDocument {
    /// The legend of a layer's style. `titles` gives a layer's own title by its id.
    pub(crate) async fn of(
        readers: (&RasterStatistics, &FeatureServices),
        (id, style): (&str, &CompiledStyle),
        titles: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Self, Error> {
        let (mut parts, is_stack) = (Vec::new(), matches!(style.source, RenderSource::Stack(_)));
        for (member, style) in style.layers().into_iter().rev() {
            let mut part = Self::of_one(readers, style).await?;
            // Alone, a layer's id says less than its field's name does.
            let layer = match member {
                "" => titles(id).or_else(|| part.title.is_empty().then(|| id.into())),
                member => titles(member).or_else(|| Some(member.into())),
            };
            let subject =
                Some(part.title).filter(|it| !it.is_empty() && Some(it) != layer.as_ref());
            part.title = layer.into_iter().chain(subject).collect::<Vec<_>>().join(": ");
            if !is_stack {
                return Ok(part);
            }
            parts.push(part);
        }
        Ok(Self { title: titles(id).unwrap_or_default(), parts, ..Self::default() })
    }

    /// The legend of a style that is no stack, with only its subject as the title.
    async fn of_one(
        (statistics, features): (&RasterStatistics, &FeatureServices),
        style: &CompiledStyle,
    ) -> Result<Self, Error> {
        if let RenderSource::Map(map) = &style.source {
            return Self::of_map((statistics, features), map).await;
        }
        let no_scale = || Error::parameter("algorithm", "encoded heights have no colour scale");
        let (legend, meanings) = (style.legend.as_ref().ok_or_else(no_scale)?, meanings(style));
        let named = meanings.first().and_then(|band| band.classes.as_deref()).unwrap_or_default();
        let intervals = intervals_of(legend);
        let shown = shown_values(features, style, intervals.clone()).await?;
        let mut document = Self::about(meanings.first().filter(|_| meanings.len() == 1));
        if let Some(subject) = &style.subject {
            document.title.clone_from(&subject.title);
            document.sizes = subject.sizes.iter().map(Sizes::of).collect();
            let colour = subject.null_colour.filter(|_| shown.is_some_and(|shown| shown.has_null));
            document.missing = colour.map(|colour| Entry::labelled("No data", colour));
        }
        let of_value =
            |value: f64, colour| Entry::of_values([value; 2], colour, class_of(named, value));
        let mut entries: Vec<_> = match legend {
            // A black and white scan is drawn from shades of grey, but its values are 0 and 1.
            _ if let Some((scan, _)) = style.raster_values().filter(|it| it.0.model.is_grey) => {
                let level =
                    |value| if (value == 0.0) == scan.bands().min_is_white { 255 } else { 0 };
                let grey = |value| of_value(value, [level(value), level(value), level(value), 255]);
                [0.0, 1.0].map(grey).into()
            }
            Legend::Scales(ranges, colours) => {
                let extremes = extremes(statistics, style, shown).await?;
                document = document.with_ramps((ranges, colours), &meanings, &extremes);
                let is_plain = matches!(&meanings[..], [band] if band.scaling == (1.0, 0.0));
                let codes = if is_plain { class_codes(statistics, style).await? } else { None };
                let Some(codes) = codes else { return Ok(document) };
                let values: Vec<_> = codes.into_iter().map(|code| code as f64).collect();
                let coloured = values.iter().zip(painted(&values, 1, colours));
                coloured.map(|(&value, colour)| of_value(value, colour)).collect()
            }
            Legend::Breaks(classes) => {
                let extremes = extremes(statistics, style, shown).await?;
                of_breaks(classes, meanings.first(), extremes.first().copied().flatten())
            }
            Legend::Symbols(symbols) => {
                symbols.iter().map(|&(label, colour)| Entry::labelled(label, colour)).collect()
            }
            Legend::Categories(all) => {
                let kept =
                    all.iter().filter(|it| shown.is_none_or(|shown| shown.names.contains(&it.0)));
                let entry = |(name, colour): &(std::sync::Arc<str>, Rgba)| Entry {
                    value: Some((**name).into()),
                    ..Entry::labelled(&**name, *colour)
                };
                kept.take(Legend::MAX_CLASSES + 1).map(entry).collect()
            }
            Legend::Values(listed) => {
                let entry = |&(ends @ [low, high], colour): &([f64; 2], Rgba)| {
                    Entry::of_values(ends, colour, class_of(named, low).filter(|_| low == high))
                };
                listed.iter().map(entry).collect()
            }
            Legend::Palette(palette) => {
                let present = present_values(statistics, style).await?;
                let entry = |index: i64| {
                    Some(of_value(index as f64, *palette.get(usize::try_from(index).ok()?)?))
                };
                let indices = present.unwrap_or_else(|| (0..palette.len() as i64).collect());
                indices.into_iter().filter_map(entry).take(Legend::MAX_CLASSES + 1).collect()
            }
            Legend::Table(classes) => {
                let present = present_values(statistics, style).await?;
                let entry = |class: &Class| {
                    let holds = |&value: &i64| {
                        (class.values[0]..=class.values[1]).contains(&(value as f64))
                    };
                    let occurs = present.as_ref().is_none_or(|values| values.iter().any(holds));
                    Some(Entry::of_values(
                        class.values,
                        class.colour.filter(|_| occurs)?,
                        Some(class),
                    ))
                };
                classes.iter().filter_map(entry).take(Legend::MAX_CLASSES + 1).collect()
            }
        };
        // A class that is empty by chance stays, so that the scale has no gap. A filter takes it out.
        if let Some(shown) = shown.filter(|_| !intervals.is_empty() && is_filtered(style)) {
            let mut are_held = shown.in_intervals.iter();
            entries.retain(|_| are_held.next() == Some(&true));
        }
        document.has_more = entries.len() > Legend::MAX_CLASSES;
        entries.truncate(Legend::MAX_CLASSES);
        Ok(Self { entries: Some(entries), ..document })
    }

    /// A legend that has only a band's name and unit.
    fn about(band: Option<&BandMeaning>) -> Self {
        let units = band.map(|band| band.unit.clone()).filter(|unit| !unit.is_empty());
        Self {
            title: band.map(|band| band.name.clone()).unwrap_or_default(),
            units,
            ..Self::default()
        }
    }

    /// Adds a ramp, or a part for each of several bands. A band's colours are those of the style's stages
    /// with the other bands at their minimum, and its values are physical, after its scale and offset.
    fn with_ramps(
        self,
        (ranges, stages): (&[[f64; 2]], &[Stage]),
        meanings: &[BandMeaning],
        extremes: &[Option<[f64; 2]>],
    ) -> Self {
        let ramp = |band: usize| {
            let [low, high] = ranges[band];
            let samples = (0..RAMP_COLOURS).flat_map(|level| {
                let value = low + (high - low) * (level as f64 + 0.5) / (RAMP_COLOURS - 1) as f64;
                ranges
                    .iter()
                    .enumerate()
                    .map(move |(at, range)| if at == band { value } else { range[0] })
            });
            let colours = painted(&samples.collect::<Vec<_>>(), ranges.len(), stages);
            let [min, max] = [low, high].map(|end| physical(end, meanings.get(band)));
            let [least, most] = extremes.get(band).copied().flatten().unwrap_or([low, high]);
            let mut clamped = [least < low.min(high), most > low.max(high)];
            clamped.rotate_left(usize::from(low > high));
            let colors = colours.into_iter().map(Colour).collect();
            Some(Ramp { min, max, clamped, colors, ticks: ticks([min, max]) })
        };
        if ranges.len() == 1 {
            return Self { ramp: ramp(0), ..self };
        }
        let part = |band| Self { ramp: ramp(band), ..Self::about(meanings.get(band)) };
        Self { parts: (0..ranges.len()).map(part).collect(), ..self }
    }
}

/// The meaning of each band of a raster's result. What is computed is named by its expression or its product.
fn meanings(style: &CompiledStyle) -> Vec<BandMeaning> {
    let Some((rasters, values)) = style.raster_values() else { return Vec::new() };
    let mut meanings = values.meanings(rasters);
    for (band, name) in meanings.iter_mut().zip(values.result_names(rasters)) {
        let is_computed =
            values.is_expression || values.terrain_kind().is_some_and(Terrain::needs_gradient);
        if band.name.is_empty() && (is_computed || values.names.len() > 1) {
            band.name = name;
        }
    }
    meanings
}

fn physical(value: f64, band: Option<&BandMeaning>) -> f64 {
    band.map_or(value, |band| value * band.scaling.0 + band.scaling.1)
}

/// The half-open range of values of each entry, if the legend's entries are numbers.
fn intervals_of(legend: &Legend) -> Vec<[f64; 2]> {
    match legend {
        Legend::Breaks(classes) => classes.intervals().into_iter().map(|(ends, _)| ends).collect(),
        Legend::Values(listed) => {
            listed.iter().map(|&([low, high], _)| [low, high.max(low.next_up())]).collect()
        }
        _ => Vec::new(),
    }
}

/// The entries of classes. An outer class is open where the data goes beyond its break.
fn of_breaks(
    classes: &ColouredBreaks,
    band: Option<&BandMeaning>,
    extremes: Option<[f64; 2]>,
) -> Vec<Entry> {
    let breaks: Vec<_> = classes.breaks.iter().map(|&value| physical(value, band)).collect();
    let exact = || breaks.iter().map(|&value| spelled(value, value.abs() * 1e-12)).collect();
    let (labels, last): (Vec<_>, _) =
        (if classes.are_given { exact() } else { rounded_breaks(&breaks) }, breaks.len() - 1);
    let [least, most] = extremes.unwrap_or([f64::NAN; 2]);
    let entry = |(at, &colour): (usize, &Rgba)| {
        let min = Some(breaks[at]).filter(|_| !(at == 0 && least < classes.breaks[0]));
        let max = Some(breaks[at + 1]).filter(|_| !(at + 1 == last && most > classes.breaks[last]));
        let (from, to) = (&labels[at], &labels[at + 1]);
        let label = match (min, max) {
            (None, _) => format!("up to {to}"),
            (_, None) => format!("over {from}"),
            _ if from == to => from.clone(),
            _ => format!("{from} to {to}"),
        };
        Entry { min, max, ..Entry::labelled(label, colour) }
    };
    classes.colours.iter().enumerate().map(entry).collect()
}
