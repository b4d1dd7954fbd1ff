//! The labels of a style, and the parameters `label`, `label_size` and so on.

use std::sync::Arc;

use tilery_label::{Anchor, Justify, Label, LabelGrid, Placement, fonts_identity, has_font};
use tilery_render::Rgba;
use tilery_vector::{Dimension, Value};

use super::raster::{ContourStyle, colour_parameter, parse_colour};
use super::sizes::SizeScale;
use crate::Error;
use crate::cache_key::CacheKey;
use crate::features::FeatureSource;
use crate::params::{Parameters, number_within};
use crate::source::{FeatureFilter, Schema, VectorSource, number};

const SIZES: std::ops::RangeInclusive<f64> = 4.0..=72.0;
const DEFAULT_SIZE: f32 = 12.0;
const CONTOUR_SIZE: f32 = 10.0;
const DEFAULT_COLOUR: Rgba = [34, 34, 34, 255];
const HALO_WIDTHS: std::ops::RangeInclusive<f64> = 0.0..=8.0;
/// The default halo's width, as a fraction of the text's size.
const HALO_FRACTION: f32 = 0.125;
/// The pixels between a circle and its label.
pub(super) const MARKER_GAP: f32 = 3.0;
const SIGNIFICANT_DIGITS: f64 = 6.0;

/// Gives each feature of a layer its label.
pub(crate) trait Labeller: std::fmt::Debug + Send + Sync {
    /// The columns that it reads, as indices into [`VectorSource::columns`].
    fn columns(&self) -> Vec<usize>;

    /// Of two labels that meet, the one with the higher priority is shown. It is asked of every feature.
    fn priority(&self, vectors: &VectorSource, row: usize) -> f64;

    /// A feature's label, if it has one. It is asked only of features whose label may find room.
    fn label(&self, vectors: &VectorSource, row: usize) -> Option<Label>;

    /// The labels of the parameters, if these are such.
    fn of_fields(&self) -> Option<&FieldLabels> {
        None
    }
}

/// The labels of one source of features.
#[derive(Debug)]
pub struct LabelLayer {
    /// Where the features come from.
    pub source: Arc<dyn FeatureSource>,
    pub(crate) filter: FeatureFilter,
    pub(crate) placement: Placement,
    pub(crate) labeller: Arc<dyn Labeller>,
    /// Whether labels may overlap, so that a crowd of them is thinned less.
    pub(crate) allows_overlap: bool,
    /// The largest size of its text, in pixels.
    pub(crate) max_size: f32,
    /// A hash of the data and of all the above, under which placed labels are cached.
    pub(crate) identity: blake3::Hash,
}

impl LabelLayer {
    /// The layer of the simple parameters. `style` is the identity of the style that it labels. Blocks.
    pub(crate) fn of_parameters(
        (source, filter): (Arc<dyn FeatureSource>, FeatureFilter),
        labels: FieldLabels,
        style: &blake3::Hash,
    ) -> Arc<Self> {
        Arc::new(Self {
            source,
            filter,
            placement: Placement::Auto,
            allows_overlap: false,
            max_size: labels.label.size,
            labeller: Arc::new(labels),
            identity: CacheKey::new(style).field(fonts_identity()).finish(),
        })
    }

    /// How many pixels beyond its feature a label may show.
    pub fn reach(&self) -> f64 {
        LabelGrid::reach_of(self.max_size)
    }
}

/// Labels that are the values of one field, all in one font and colour.
#[derive(Clone, Debug)]
pub(crate) struct FieldLabels {
    pub(super) text: usize,
    /// The column of priorities, and 1 or -1.
    pub(super) priority: Option<(usize, f64)>,
    /// A boolean column that says which features have a label.
    pub(super) condition: Option<usize>,
    /// The label of a line or a polygon, with no text yet.
    pub(super) label: Label,
    /// The radius of the circle that is drawn for a point, and the field that scales it.
    pub(super) marker: (f32, Option<SizeScale>),
}

impl FieldLabels {
    /// `None` without `label`.
    pub(crate) fn parse(
        parameters: &Parameters,
        schema: &Schema<'_>,
    ) -> Result<Option<Self>, Error> {
        let label = appearance(parameters, DEFAULT_SIZE, DEFAULT_COLOUR)?;
        let Some(name) = parameters.one("label") else { return Ok(None) };
        let priority = |name: &str| {
            let column = |name| schema.numeric_column("label_priority", name);
            match (column(name), name.strip_prefix('-')) {
                (Err(_), Some(name)) => Ok((column(name)?.index, -1.0)),
                (column, _) => Ok::<_, Error>((column?.index, 1.0)),
            }
        };
        Ok(Some(Self {
            text: schema.column("label", name)?.index,
            priority: parameters.one("label_priority").map(priority).transpose()?,
            condition: None,
            label,
            marker: (0.0, None),
        }))
    }

    /// The heights of index contours, whose columns are `elevation` and `index`. `None` without `label`.
    pub(crate) fn of_contours(
        parameters: &Parameters,
        style: &ContourStyle,
    ) -> Result<Option<Self>, Error> {
        let darker = style.colour.map(|level| (f32::from(level) * 0.75) as u8);
        let label = appearance(parameters, CONTOUR_SIZE, [darker[0], darker[1], darker[2], 255])?;
        Ok(parameters.choice("label", &["elevation"], |name| name)?.map(|_| Self {
            text: 0,
            priority: None,
            condition: Some(1),
            label,
            marker: (0.0, None),
        }))
    }

    /// Puts the labels of points beside their circles.
    pub(crate) fn beside(self, radius: f32, scale: Option<SizeScale>) -> Self {
        Self { marker: (radius, scale), ..self }
    }
}

impl Labeller for FieldLabels {
    fn of_fields(&self) -> Option<&FieldLabels> {
        Some(self)
    }

    fn columns(&self) -> Vec<usize> {
        let sized = self.marker.1.as_ref().map(|scale| scale.column);
        let columns =
            [Some(self.text), self.priority.map(|(column, _)| column), self.condition, sized];
        columns.into_iter().flatten().collect()
    }

    fn priority(&self, vectors: &VectorSource, row: usize) -> f64 {
        let of =
            |(column, sign): (usize, f64)| Some(sign * number(vectors.columns().nth(column)?, row));
        self.priority.and_then(of).unwrap_or(0.0)
    }

    fn label(&self, vectors: &VectorSource, row: usize) -> Option<Label> {
        let value = |column: usize| vectors.columns().nth(column).map(|field| field.value(row));
        if self.condition.is_some_and(|column| value(column) != Some(Value::Boolean(true))) {
            return None;
        }
        let mut label = Label { text: spelled(value(self.text)?)?, ..self.label.clone() };
        let (radius, scale) = &self.marker;
        if *radius > 0.0 && Dimension::of(&vectors.shapes, row) == Some(Dimension::Points) {
            label.marker_radius =
                radius * scale.as_ref().map_or(1.0, |scale| scale.of_row(vectors, row));
            label.radial_offset = (label.marker_radius + MARKER_GAP) / label.size;
            label.anchors = vec![Anchor::Left, Anchor::Right, Anchor::Bottom, Anchor::Top];
        }
        Some(label)
    }
}

/// A value as a label. A fraction is rounded, since its last digits are usually noise.
fn spelled(value: Value<'_>) -> Option<String> {
    Some(match value {
        Value::Null => return None,
        Value::Boolean(boolean) => boolean.to_string(),
        Value::Integer(integer) => integer.to_string(),
        Value::Real(real) if real.fract() == 0.0 || !real.is_finite() => (real + 0.0).to_string(),
        Value::Real(real) => {
            let decimals =
                (SIGNIFICANT_DIGITS - 1.0 - real.abs().log10().floor()).max(1.0) as usize;
            format!("{real:.decimals$}").trim_end_matches('0').trim_end_matches('.').into()
        }
        Value::Text(text) => text.into(),
    })
}

/// The size, colours and font of labels, given the defaults for the first two.
fn appearance(parameters: &Parameters, size: f32, colour: Rgba) -> Result<Label, Error> {
    let size = parameters.number("label_size", SIZES)?.map_or(size, |size| size as f32);
    let colour = colour_parameter(parameters, "label_color")?.unwrap_or(colour);
    let font: Vec<_> =
        parameters.one("label_font").into_iter().flat_map(|names| names.split(',')).collect();
    if let Some(name) = font.iter().find(|name| !has_font(name)) {
        let cause = "it is neither DejaVu Sans, nor on the server's system, nor in its --fonts";
        return Err(Error::parameter(
            "label_font",
            format!("there is no font \"{}\": {cause}", name.trim()),
        ));
    }
    let is_light =
        0.3 * f32::from(colour[0]) + 0.59 * f32::from(colour[1]) + 0.11 * f32::from(colour[2])
            > 160.0;
    let (halo, width) = parameters.one("label_halo").map(halo).transpose()?.unwrap_or_default();
    let halo = halo.unwrap_or(if is_light { [0, 0, 0, 200] } else { [255, 255, 255, 220] });
    Ok(Label {
        font: font.into_iter().map(str::to_owned).collect(),
        size,
        colour,
        halo: (halo, width.unwrap_or(size * HALO_FRACTION)),
        max_width: 8.0,
        line_height: 1.15,
        justify: Justify::Auto,
        padding: 3.0,
        max_angle: 30.0,
        ..Label::default()
    })
}

/// Parses `label_halo`: a colour, a width, or both with a comma between.
fn halo(text: &str) -> Result<(Option<Rgba>, Option<f32>), Error> {
    // Three digits or more are a colour, as 000 is.
    let is_width =
        |text: &str| text.parse::<f64>().is_ok() && (text.len() < 3 || text.contains('.'));
    let (colour, width) =
        match text.rsplit_once(',').map(|(first, last)| (first.trim(), last.trim())) {
            Some((colour, width)) if is_width(width) => (Some(colour), Some(width)),
            Some((width, colour)) if is_width(width) => (Some(colour), Some(width)),
            _ if is_width(text) => (None, Some(text)),
            _ => (Some(text), None),
        };
    let forms = "a CSS colour, a width in pixels, or both, as in white,2";
    let unknown = || Error::parameter("label_halo", format!("\"{text}\" is not {forms}"));
    let width = width.map(|width| number_within("label_halo", width, &HALO_WIDTHS)).transpose()?;
    Ok((
        colour.map(|colour| parse_colour(colour).ok_or_else(unknown)).transpose()?,
        width.map(|it| it as f32),
    ))
}
