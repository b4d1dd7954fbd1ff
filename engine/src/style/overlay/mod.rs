//! The style of an overlay of two vector layers.

mod per_pixel;
mod pieces;

use std::sync::Arc;

pub(crate) use self::per_pixel::PerPixel;
pub(crate) use self::pieces::PieceStyle;
use super::compiled::{CompiledStyle, RenderSource};
use super::raster::parse_colour;
use super::vector::{NO_VALUE, compile_vector_style};
use crate::Error;
use crate::cache_key::CacheKey;
use crate::features::VectorOverlay;
use crate::params::Format;
use crate::source::{FilterMask, ShownFields, attribute};

/// The style of the side that `attribute` is from, as if that were alone, and which side it is.
pub(crate) fn style_of_side(
    overlay: &VectorOverlay,
    format: Format,
) -> Result<(CompiledStyle, usize), Error> {
    let (blank, mut side) = (overlay.blank(), 0);
    let mut parameters = overlay.parameters.clone().without(&["filter", "fields"]);
    FilterMask::new(&overlay.parameters, &blank)?;
    ShownFields::new(&overlay.parameters, &blank)?;
    // A result that keeps the left layer's ids has its key too, which is none of its fields.
    if let Some(field) = attribute(&parameters, &blank)?
        && let Some(found) = overlay.fields().into_iter().find(|result| result.name == field.name)
    {
        (side, parameters) = (found.side, parameters.with("attribute", &found.source.name));
    }
    Ok((compile_vector_style(&parameters, &overlay.sides[side], format)?, side))
}

/// Compiles an overlay's images. It visits every feature of one side.
pub(crate) fn compile_overlay_style(
    overlay: Arc<VectorOverlay>,
    format: Format,
) -> Result<CompiledStyle, Error> {
    let (alone, side) = style_of_side(&overlay, format)?;
    let RenderSource::Rasterize(_, method) = alone.source else { return Ok(alone) };
    let identity = CacheKey::for_style(&alone.identity).field(&*overlay).finish();
    let no_value = overlay.parameters.one("fill_color").and_then(parse_colour).unwrap_or(NO_VALUE);
    let (mut style, mut blending) = (PieceStyle { side, method, no_value }, alone.blending);
    if overlay.sides.iter().any(|side| side.pending.is_some()) {
        style = style.with_fixed_outlines();
    }
    let source = match PerPixel::new(&overlay, &style)? {
        Some(per_pixel) => {
            blending = overlay.parameters.blending()?;
            RenderSource::PerPixel(per_pixel, overlay, style)
        }
        None => RenderSource::Pieces(overlay, style.with_fixed_outlines()),
    };
    Ok(CompiledStyle { source, blending, identity, ..alone })
}
