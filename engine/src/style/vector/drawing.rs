//! The parameters that draw features, and the style that applies when there are none.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;
use tilery_decode::SampleType;
use tilery_rasterize::{Drawing, FeatureColours};
use tilery_render::{Kind, RasterBuffer, RasterShape, Rgba, apply_stages};
use tilery_vector::{Field, PathKind};

use crate::Error;
use crate::band_statistics::BandStatistics;
use crate::params::Parameters;
use crate::source::{FilterMask, VectorSource, attribute, field_kind, numbers, ranks, texts};
use crate::style::raster::{Colouring, Colours, Legend, json_colour, named_ramp, parse_colour};

const AREA: Rgba = [74, 144, 217, 130];
const INK: Rgba = [28, 84, 150, 255];
const CIRCLE: Rgba = [226, 88, 52, 255];
/// Between features that are coloured by a field, where a dark line would drown the colours.
const PALE_OUTLINE: Rgba = [255, 255, 255, 150];
pub(crate) const NO_VALUE: Rgba = [176, 176, 176, 255];
const WIDEST_STROKE: f64 = 64.0;
const MAX_RADIUS: f64 = 128.0;
/// Ramps of distinct colours, with how many each has. The first that has enough is used.
const CATEGORY_RAMPS: [(&str, usize); 2] = [("tab10", 10), ("tab20", 20)];

pub(crate) fn drawing_of(
    parameters: &Parameters,
    vectors: &VectorSource,
) -> Result<(Drawing, Legend), Error> {
    let colour = |name: &str| {
        let parse = |text: &str| {
            parse_colour(text).ok_or_else(|| {
                let forms =
                    "a CSS colour such as ff8800, ff880080, orange or none (in a URL, # is %23)";
                Error::parameter(name, format!("\"{text}\" is not {forms}"))
            })
        };
        parameters.one(name).map(parse).transpose()
    };
    let size =
        |name, most| parameters.number(name, 0.0..=most).map(|own| own.map(|own| own as f32));
    let (fill, stroke) = (colour("fill_color")?, colour("stroke_color")?);
    let width = size("stroke_width", WIDEST_STROKE)?;
    let (field, chosen) = (attribute(parameters, vectors)?, FilterMask::new(parameters, vectors)?);
    let outline = |usual, usual_width| (stroke.unwrap_or(usual), width.unwrap_or(usual_width));
    let mut drawing = Drawing {
        colours: None,
        area_colour: fill.unwrap_or(AREA),
        circle_colour: fill.unwrap_or(CIRCLE),
        line: outline(fill.filter(|own| own[3] > 0).unwrap_or(INK), 1.5),
        area_outline: if field.is_some() && stroke.is_none() {
            outline(PALE_OUTLINE, 0.4)
        } else {
            outline(INK, 0.75)
        },
        thins_outlines: field.is_some() && stroke.is_none() && width.is_none(),
        circle_outline: outline([255; 4], 1.0),
        radius: size("radius", MAX_RADIUS)?.unwrap_or(4.0),
        opacity: size("opacity", 1.0)?.unwrap_or(1.0),
    };
    let count = vectors.shapes.len();
    let Some(field) = field else {
        drawing.colours = (!chosen.is_all())
            .then(|| Arc::new(FeatureColours::from_filter((0..count).map(|own| chosen.has(own)))));
        let legend = plain_legend(&drawing, vectors);
        return Ok((drawing, legend));
    };
    let (colours, legend) = if is_drawn_by_value(parameters, field) {
        by_value(parameters, field, count)?
    } else {
        by_category(parameters, field)?
    };
    let shown = |(feature, own): (usize, Option<Rgba>)| {
        // A value that a colour map leaves out is not drawn, as in a raster.
        Some(own.or(fill).unwrap_or(NO_VALUE)).filter(|own| own[3] > 0 && chosen.has(feature))
    };
    drawing.colours =
        Some(Arc::new(FeatureColours::new(colours.into_iter().enumerate().map(shown))));
    Ok((drawing, legend))
}

/// Text that could equally be numbers is drawn as categories, unless the style is made for numbers.
fn is_drawn_by_value(parameters: &Parameters, field: &Field) -> bool {
    let names_a_category = |colormap: &str| {
        let Ok(listed) = listed_categories(colormap) else { return false };
        let listed: foldhash::HashSet<_> = listed.iter().map(|(text, _)| &**text).collect();
        texts(field).flatten().any(|text| listed.contains(text))
    };
    let is_for_numbers = || match parameters.one("colormap") {
        Some(colormap) => !names_a_category(colormap),
        None => parameters.has_any(&["rescale", "colormap_name"]),
    };
    field_kind(field) == Kind::Number || (field.numeric_reading().is_some() && is_for_numbers())
}

fn plain_legend(drawing: &Drawing, vectors: &VectorSource) -> Legend {
    let kinds = [
        (PathKind::Points, "points", drawing.circle_colour),
        (PathKind::Line, "lines", drawing.line.0),
        (PathKind::Shell, "polygons", drawing.area_colour),
    ];
    let present = kinds.into_iter().filter(|own| vectors.shapes.path_kinds().contains(&own.0));
    Legend::Classes(present.map(|(_, name, colour)| (name.into(), colour)).collect())
}

/// Each feature's colour, or nothing where its value is null.
type Coloured = Result<(Vec<Option<Rgba>>, Legend), Error>;

/// Values go through the stages that colour a raster.
fn by_value(parameters: &Parameters, field: &Field, count: usize) -> Coloured {
    let mut picture = RasterBuffer::new(RasterShape::new((count as u32, 1), 1, SampleType::F64));
    let (values, alpha) = picture.parts_mut::<f64>();
    values.iter_mut().zip(numbers(field, count)).for_each(|(value, own)| *value = own);
    alpha.fill(255);
    let Colours { stages, legend, .. } = Colouring::new(parameters, 1, SampleType::F64)?
        .or_coloured(named_ramp("viridis")?)
        .finish_with(|| BandStatistics::of(values, 0).stretch())?;
    let painted = apply_stages(picture, &stages);
    let pixels = painted.values::<u8>().as_chunks::<3>().0.iter().zip(painted.alpha());
    let colours =
        pixels.zip(numbers(field, count)).map(|((&[red, green, blue], &alpha), value)| {
            (!value.is_nan()).then_some([red, green, blue, alpha])
        });
    Ok((colours.collect(), legend))
}

fn by_category(parameters: &Parameters, field: &Field) -> Coloured {
    let listed = parameters.one("colormap").filter(|_| parameters.one("colormap_name").is_none());
    let listed = listed.map(listed_categories).transpose()?;
    let mut classes = BTreeMap::new();
    if let Some(listed) = &listed {
        classes.extend(listed.iter().map(|(text, colour)| (&**text, *colour)));
    } else {
        let ranks = ranks(texts(field).flatten());
        let [few, many] = CATEGORY_RAMPS;
        let (name, steps) = match parameters.one("colormap_name") {
            Some(name) => (name, ranks.len()),
            None => {
                if ranks.len() <= few.1 {
                    few
                } else {
                    many
                }
            }
        };
        let ramp = named_ramp(name)?;
        classes.extend(
            ranks
                .into_iter()
                .map(|(text, rank)| (text, ramp.at((256 * (rank % steps) + 128) / steps))),
        );
    }
    let colours =
        texts(field).map(|text| text.map(|text| classes.get(text).copied().unwrap_or_default()));
    let labelled = classes
        .iter()
        .take(Legend::MAX_CLASSES + 1)
        .map(|(&text, &colour)| (text.to_owned(), colour));
    Ok((colours.collect(), Legend::Classes(labelled.collect())))
}

fn listed_categories(json: &str) -> Result<Vec<(String, Rgba)>, Error> {
    let entries = serde_json::from_str::<BTreeMap<String, Value>>(json).ok();
    let entry = |(text, colour): (String, Value)| Some((text, json_colour(&colour)?));
    entries.and_then(|entries| entries.into_iter().map(entry).collect()).ok_or_else(|| {
        Error::parameter("colormap", r##"for a field of text it is {"TEXT":"#rrggbb",...}"##)
    })
}
