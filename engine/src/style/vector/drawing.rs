//! The symbolizer that draws features, and its default colours and sizes.

use std::sync::Arc;

use tilery_rasterize::{Drawing, FeatureColours, LineCap, LinePattern};
use tilery_render::Rgba;
use tilery_vector::{Field, PathKind, Shapes};

use super::attribute_colours::AttributeColours;
use super::field_values::FieldValues;
use crate::Error;
use crate::params::{Parameters, list_items, number_within};
use crate::source::{FilterMask, Schema, SchemaColumn};
use crate::style::legend::Legend;
use crate::style::raster::colour_parameter;
use crate::style::sizes::{FieldSizes, RADIUS, WIDTH};

const POLYGON_FILL: Rgba = [74, 144, 217, 130];
const STROKE: Rgba = [28, 84, 150, 255];
const CIRCLE_FILL: Rgba = [226, 88, 52, 255];
/// The outline of features that are coloured by a field, where a dark line would drown the colours.
const PALE_OUTLINE: Rgba = [255, 255, 255, 150];
const NULL_FILL: Rgba = [176, 176, 176, 255];
const MAX_DASH: f64 = 1024.0;

/// How features are drawn, apart from the colour of each.
#[derive(Debug)]
pub(crate) struct DrawSymbolizer {
    /// The rasterizer's colours and sizes, with no colours for single features yet.
    pub(super) drawing: Drawing,
    /// The column that colours features, and how it does.
    pub(super) attribute: Option<(usize, AttributeColours)>,
    /// The fields that size features.
    pub(super) sizes: FieldSizes,
    /// The colour of a feature whose attribute is null.
    pub(crate) null_colour: Rgba,
}

impl DrawSymbolizer {
    pub(super) fn parse(
        parameters: &Parameters,
        schema: &Schema<'_>,
        attribute: Option<SchemaColumn<'_>>,
    ) -> Result<Self, Error> {
        let colour = |name| colour_parameter(parameters, name);
        let (fill, stroke) = (colour("fill_color")?, colour("stroke_color")?);
        let (width, width_scale) = WIDTH.parse(parameters, schema)?;
        let (radius, radius_scale) = RADIUS.parse(parameters, schema)?;
        let sizes = FieldSizes { radius: radius_scale, width: width_scale };
        let outline = |colour, pixels| (stroke.unwrap_or(colour), width.unwrap_or(pixels));
        let is_pale = attribute.is_some() && stroke.is_none();
        let drawing = Drawing {
            area_colour: fill.unwrap_or(POLYGON_FILL),
            circle_colour: fill.unwrap_or(CIRCLE_FILL),
            line: outline(fill.filter(|fill| fill[3] > 0).unwrap_or(STROKE), 1.5),
            area_outline: if is_pale { outline(PALE_OUTLINE, 0.4) } else { outline(STROKE, 0.75) },
            thins_outlines: is_pale && width.is_none(),
            circle_outline: outline([255; 4], 1.0),
            radius: radius.unwrap_or(4.0),
            pattern: parameters.one("stroke_dash").map(dashes).transpose()?.flatten(),
            ..Drawing::default()
        };
        let attribute = match attribute {
            Some(column) => Some((column.index, AttributeColours::parse(parameters, column)?)),
            None if parameters.one("classes").is_some() => {
                return Err(Error::parameter("classes", "it needs an attribute, or a merge"));
            }
            None => None,
        };
        Ok(Self { drawing, attribute, sizes, null_colour: fill.unwrap_or(NULL_FILL) })
    }

    /// Gives each feature its colour from `field`, and leaves out those that do not pass.
    pub(super) fn bind(
        &self,
        field: Option<&Field>,
        passing: &FilterMask,
        shapes: &Shapes,
    ) -> Result<(Drawing, Legend), Error> {
        let (colours, legend) =
            if let Some((field, (_, attribute))) = field.zip(self.attribute.as_ref()) {
                let (palette, legend) = attribute.palette(&FieldValues::InMemory(field))?;
                let colours = palette.colours(field, shapes.len());
                // A value that a colour map leaves out is not drawn, as in a raster.
                let shown = colours.into_iter().enumerate().map(|(feature, colour)| {
                    Some(colour.unwrap_or(self.null_colour))
                        .filter(|colour| colour[3] > 0 && passing.has(feature))
                });
                (Some(FeatureColours::new(shown)), legend)
            } else {
                let shown =
                    passing.flags().map(|flags| FeatureColours::from_filter(flags.iter().copied()));
                (shown, self.plain_legend(|kind| shapes.path_kinds().contains(&kind)))
            };
        Ok((Drawing { colours: colours.map(Arc::new), ..self.drawing.clone() }, legend))
    }

    /// One entry for each kind of geometry that the layer has.
    pub(super) fn plain_legend(&self, has: impl Fn(PathKind) -> bool) -> Legend {
        let kinds = [
            (PathKind::Points, "points", self.drawing.circle_colour),
            (PathKind::Line, "lines", self.drawing.line.0),
            (PathKind::Shell, "polygons", self.drawing.area_colour),
        ];
        let present = kinds.into_iter().filter(|(kind, ..)| has(*kind));
        Legend::Symbols(present.map(|(_, name, colour)| (name, colour)).collect())
    }
}

/// Parses `stroke_dash`. Commas or spaces part its lengths, as in SVG.
fn dashes(text: &str) -> Result<Option<LinePattern>, Error> {
    if text.eq_ignore_ascii_case("none") {
        return Ok(None);
    }
    let length =
        |text| number_within("stroke_dash", text, &(0.0..=MAX_DASH)).map(|pixels| pixels as f32);
    let lengths: Vec<_> =
        list_items(text).flat_map(str::split_whitespace).map(length).collect::<Result<_, _>>()?;
    let has = |first: usize| {
        lengths.iter().cycle().take(2 * lengths.len()).skip(first).step_by(2).any(|&it| it > 0.0)
    };
    match LinePattern::new(&lengths, LineCap::Butt) {
        Some(_) if has(0) && !has(1) => Ok(None),
        Some(pattern) if has(0) => Ok(Some(pattern)),
        _ => {
            let form = "the pixels of up to four dashes and their gaps, such as 4,2";
            Err(Error::parameter("stroke_dash", format!("\"{text}\" is not {form}")))
        }
    }
}
