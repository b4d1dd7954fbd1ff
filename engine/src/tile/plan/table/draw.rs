//! Draws what is gathered from a table for the rendering parameters.

use std::sync::Arc;

use tilery_rasterize::{Drawing, FeatureColours};
use tilery_vector::{Dimension, ImageWindow, Shapes};

use super::gather::{Gathered, Item};
use crate::Error;
use crate::style::{FieldLook, FieldSymbolizer};

/// The shapes to draw, in the image's CRS and in order, and `drawing` with their colours and sizes.
pub(super) fn drawn(
    gathered: &Gathered<FieldSymbolizer>,
    symbolizer: &FieldSymbolizer,
    window: &ImageWindow,
    drawing: &Drawing,
) -> Result<(Shapes, Drawing), Error> {
    let has_attribute = symbolizer.colours.is_some();
    let plain_colour = |dimension| match dimension {
        Some(Dimension::Points) => drawing.circle_colour,
        Some(Dimension::Lines) => drawing.line.0,
        _ => drawing.area_colour,
    };
    let (mut shapes, mut looks, mut needs_colours) = (Shapes::default(), Vec::new(), has_attribute);
    for (_, item) in gathered.items()? {
        let look = match item {
            Item::Feature(source, feature) => {
                let row = feature.row as usize;
                shapes.push_feature(source, row);
                let (look, plain) = (feature.look, || plain_colour(Dimension::of(source, row)));
                if has_attribute { look } else { FieldLook { colour: plain(), ..look } }
            }
            Item::Cell(rule, cell) => {
                // The outlines in a full pixel already cover it.
                let darkens =
                    !drawing.thins_outlines && cell.count > 1 && !gathered.is_full(rule, cell);
                cell.push_shapes(window, darkens, &mut shapes);
                let plain = plain_colour(Some(cell.top.dimension));
                let single = if has_attribute { cell.look.colour } else { plain };
                let stacked = cell.stacked(single);
                needs_colours |= stacked != single;
                FieldLook { colour: stacked, ..cell.look }
            }
        };
        looks.resize(shapes.len(), look);
    }
    let colours = looks.iter().map(|look| Some(look.colour));
    let colours = needs_colours.then(|| Arc::new(FeatureColours::new(colours)));
    let sizes = symbolizer.sizes.columns(looks.iter().map(|look| look.sizes));
    Ok((shapes, Drawing { colours, sizes, ..drawing.clone() }))
}
