//! The parameters that draw features, and their default colours and sizes.

use tilery_rasterize::{Drawing, LineCap, LinePattern};
use tilery_render::Rgba;
use tilery_vector::PathKind;

use super::attribute_colours::AttributeColours;
use super::field_values::FieldValues;
use crate::Error;
use crate::params::{Parameters, list_items, number_within};
use crate::source::{Schema, SchemaColumn};
use crate::style::legend::Legend;
use crate::style::raster::colour_parameter;
use crate::style::sizes::{FieldSizes, Highest, RADIUS, WIDTH};
use crate::style::symbolizer::{FieldColours, FieldSymbolizer};

const POLYGON_FILL: Rgba = [74, 144, 217, 130];
const STROKE: Rgba = [28, 84, 150, 255];
const CIRCLE_FILL: Rgba = [226, 88, 52, 255];
/// The outline of features that are coloured by a field, where a dark line would drown the colours.
const PALE_OUTLINE: Rgba = [255, 255, 255, 150];
const NULL_FILL: Rgba = [176, 176, 176, 255];
const MAX_DASH: f64 = 1024.0;

/// How features are drawn, before any layer's values are known.
#[derive(Debug)]
pub(super) struct DrawParams {
    drawing: Drawing,
    dashes: Vec<f32>,
    /// The column that colours features, and how it does.
    pub(super) attribute: Option<(usize, AttributeColours)>,
    sizes: FieldSizes,
    /// The colour of a feature whose attribute is null.
    pub(super) null_colour: Rgba,
    /// These two are as in [`FieldColours`].
    are_listed: bool,
    level_range: Option<[f64; 2]>,
}

impl DrawParams {
    pub(super) fn parse(
        parameters: &Parameters,
        schema: &Schema<'_>,
        attribute: Option<SchemaColumn<'_>>,
        lists_levels: bool,
    ) -> Result<Self, Error> {
        let colour = |name| colour_parameter(parameters, name);
        let (fill, stroke) = (colour("fill_color")?, colour("stroke_color")?);
        let (width, width_scale) = WIDTH.parse(parameters, schema)?;
        let (radius, radius_scale) = RADIUS.parse(parameters, schema)?;
        let sizes = FieldSizes { radius: radius_scale, width: width_scale };
        let outline = |colour, pixels| (stroke.unwrap_or(colour), width.unwrap_or(pixels));
        let is_pale = attribute.is_some() && stroke.is_none();
        let dashes = parameters.one("stroke_dash").map(dashes).transpose()?.unwrap_or_default();
        let drawing = Drawing {
            area_colour: fill.unwrap_or(POLYGON_FILL),
            circle_colour: fill.unwrap_or(CIRCLE_FILL),
            line: outline(fill.filter(|fill| fill[3] > 0).unwrap_or(STROKE), 1.5),
            area_outline: if is_pale { outline(PALE_OUTLINE, 0.4) } else { outline(STROKE, 0.75) },
            thins_outlines: is_pale && width.is_none(),
            circle_outline: outline([255; 4], 1.0),
            radius: radius.unwrap_or(4.0),
            pattern: LinePattern::new(&dashes, LineCap::Butt).filter(|_| !dashes.is_empty()),
            ..Drawing::default()
        };
        let attribute = match attribute {
            Some(column) => Some((column.index, AttributeColours::parse(parameters, column)?)),
            None if parameters.one("classes").is_some() => {
                return Err(Error::parameter("classes", "it needs an attribute, or a merge"));
            }
            None => None,
        };
        Ok(Self {
            drawing,
            dashes,
            attribute,
            sizes,
            null_colour: fill.unwrap_or(NULL_FILL),
            are_listed: parameters.has_any(&["colormap"]),
            level_range: parameters.one("rescale").filter(|_| lists_levels).and_then(range_of),
        })
    }

    /// The symbolizer and the legend for a layer. `values` are those of the attribute, and `has` tells
    /// whether the layer has a kind of geometry.
    pub(super) fn fit(
        &self,
        (values, highest): (Option<FieldValues<'_>>, &Highest<'_>),
        has: impl Fn(PathKind) -> bool,
        opacity: f32,
    ) -> Result<(FieldSymbolizer, Legend), Error> {
        let &Self { null_colour, are_listed, level_range, .. } = self;
        let sizes = self.sizes.measured(highest)?;
        let (colours, legend) = match values.zip(self.attribute.as_ref()) {
            Some((values, &(column, ref attribute))) => {
                let (palette, legend) = attribute.palette(&values)?;
                let colours =
                    FieldColours { column, palette, null_colour, are_listed, level_range };
                (Some(colours), legend)
            }
            None => (None, self.plain_legend(has)),
        };
        let drawing = Drawing { opacity, ..self.drawing.clone() };
        Ok((FieldSymbolizer { drawing, dashes: self.dashes.clone(), colours, sizes }, legend))
    }

    /// One entry for each kind of geometry that the layer has.
    fn plain_legend(&self, has: impl Fn(PathKind) -> bool) -> Legend {
        let kinds = [
            (PathKind::Points, "points", self.drawing.circle_colour),
            (PathKind::Line, "lines", self.drawing.line.0),
            (PathKind::Shell, "polygons", self.drawing.area_colour),
        ];
        let present = kinds.into_iter().filter(|(kind, ..)| has(*kind));
        Legend::Symbols(present.map(|(_, name, colour)| (name, colour)).collect())
    }
}

/// The two ends in a `rescale`.
fn range_of(text: &str) -> Option<[f64; 2]> {
    let mut ends = list_items(text).map(|end| end.parse().ok());
    Some([ends.next()??, ends.next()??])
}

/// Parses `stroke_dash`, in which commas or spaces part the lengths, as in SVG. A solid line has none.
fn dashes(text: &str) -> Result<Vec<f32>, Error> {
    if text.eq_ignore_ascii_case("none") {
        return Ok(Vec::new());
    }
    let length =
        |text| number_within("stroke_dash", text, &(0.0..=MAX_DASH)).map(|pixels| pixels as f32);
    let lengths: Vec<_> =
        list_items(text).flat_map(str::split_whitespace).map(length).collect::<Result<_, _>>()?;
    let has = |first: usize| {
        lengths.iter().cycle().take(2 * lengths.len()).skip(first).step_by(2).any(|&it| it > 0.0)
    };
    match LinePattern::new(&lengths, LineCap::Butt) {
        Some(_) if has(0) && !has(1) => Ok(Vec::new()),
        Some(_) if has(0) => Ok(lengths),
        _ => {
            let form = "the pixels of up to four dashes and their gaps, such as 4,2";
            Err(Error::parameter("stroke_dash", format!("\"{text}\" is not {form}")))
        }
    }
}
