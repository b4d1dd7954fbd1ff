//! What clients are told about an overlay.

use tilery_overlay::Operation;

use super::Overlay;
use crate::Error;

use crate::layer::raster::sample_details;
use crate::metadata::{Details, VectorLayer, described, dimension, vector_layer};
use crate::params::Parameters;

pub(super) fn overlay_details(overlay: &Overlay) -> Details {
    let vectors = overlay.unprepared(&Parameters::default()).ok().flatten();
    Details::Overlay {
        op: overlay.operation.name(),
        left: overlay.left.id.clone(),
        right: overlay.right.0.id.clone(),
        settings: overlay.settings.to_json(),
        fields: vectors.map(|vectors| {
            vectors.fields().iter().map(|field| described(&field.name, field.source)).collect()
        }),
        samples: overlay.left.source.rasters().map(|rasters| sample_details(rasters)),
    }
}

/// The layer in the overlay's vector tiles, or `None` if the left side is a raster.
pub(super) fn overlay_vector_layer(
    id: &str,
    overlay: &Overlay,
    style: &Parameters,
) -> Result<Option<VectorLayer>, Error> {
    let Some(vectors) = overlay.unprepared(style)? else { return Ok(None) };
    let (_, [buffer, right_buffer]) = overlay.options(style)?;
    let [left, right] = vectors.sides.each_ref().map(|side| dimension(side));
    let left = if buffer == 0.0 { left } else { Some(2) };
    // Polygons that are intersected with lines or points give those.
    let is_cut_down = overlay.operation == Operation::Intersection && right_buffer == 0.0;
    vector_layer(
        id,
        &vectors.empty_result(),
        style,
        if is_cut_down { left.min(right) } else { left },
    )
    .map(Some)
}
