//! The style of an overlay of two vector layers.

mod per_pixel;
mod pieces;

use std::sync::Arc;

pub(crate) use self::per_pixel::PerPixel;
pub(crate) use self::pieces::PieceStyle;
use super::compiled::{CompiledStyle, RenderSource};
use super::sizes::highest_of;
use super::vector::VectorStyle;
use crate::Error;
use crate::cache_key::CacheKey;
use crate::features::{OverlaySide, VectorOverlay};
use crate::params::{Format, Parameters};
use crate::source::{FilterMask, numbers};

/// Compiles the style of an overlay's images.
///
/// The style is parsed for the result's schema, but is bound to the input layer that its
/// attribute is from. So a stretch or a set of categories is the same in every tile.
pub(crate) fn compile_overlay_style(
    overlay: &Arc<VectorOverlay>,
    parameters: &Parameters,
    format: Format,
) -> Result<CompiledStyle, Error> {
    let style = VectorStyle::parse(parameters, &overlay.empty_result().schema(), format)?;
    let (fields, left) = (overlay.fields(), &overlay.sides[OverlaySide::Left]);
    let mut key = CacheKey::for_style(&left.fingerprint);
    key.field(&**overlay).field(parameters).field(format.extension());
    let source_of = |index: usize| match fields.get(index) {
        Some(field) => (field.side, Some(field.source)),
        // The column after the fields is the key, which only a result with the left layer's ids has.
        None => (OverlaySide::Left, left.key()),
    };
    let highest = |index| {
        let values =
            source_of(index).1.into_iter().flat_map(|field| numbers(field, field.column.len()));
        Ok(highest_of(values))
    };
    let (side, field) = style.attribute().map_or((OverlaySide::Left, None), source_of);
    let (method, mut fitted) =
        style.method_for((&overlay.sides[side].shapes, field), &FilterMask::default(), &highest)?;
    let mut pieces = PieceStyle {
        side,
        method,
        null_colour: style.null_colour().unwrap_or_default(),
        filter: style.filter.clone(),
        sizes: fitted.symbolizer.as_ref().map(|it| it.sizes.clone()).unwrap_or_default(),
    };
    if overlay.sides.iter().any(|side| side.pending.is_some()) {
        pieces = pieces.with_fixed_outlines();
    }
    let source = match PerPixel::new(overlay, &pieces)? {
        Some(per_pixel) => {
            // The parts are drawn opaque, and the opacity applies to their combination.
            fitted.opacity = style.opacity;
            RenderSource::PerPixel(per_pixel, Arc::clone(overlay), pieces)
        }
        None => RenderSource::Pieces(Arc::clone(overlay), pieces.with_fixed_outlines()),
    };
    Ok(style.compiled((source, fitted), Arc::clone(overlay) as _, key.finish()))
}
