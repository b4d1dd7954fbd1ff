//! What clients are told about an overlay.

use tilery_overlay::Operation;

use super::Overlay;
use crate::Error;
use crate::features::overlay_result_fields;
use crate::layer::raster::sample_details;
use crate::metadata::{Details, VectorLayer, described, dimension, vector_layer};
use crate::params::Parameters;

pub(super) fn overlay_details(overlay: &Overlay) -> Details {
    Details::Overlay {
        op: overlay.operation.name(),
        left: overlay.left.id.clone(),
        right: overlay.right.0.id.clone(),
        settings: overlay.settings.to_json(),
        fields: overlay_fields(overlay).map(described),
        samples: overlay.left.source.rasters().map(|rasters| sample_details(rasters)),
    }
}

/// The names and types of the result's fields, if it is of features.
fn overlay_fields(overlay: &Overlay) -> Option<Vec<(String, &'static str)>> {
    let (sides, (options, _)) = (
        [overlay.left.source.vectors()?, overlay.right()],
        overlay.options(&Parameters::default()).ok()?,
    );
    let fields = overlay_result_fields(sides.map(|side| &**side), &options).into_iter();
    Some(fields.map(|field| (field.name, field.source.type_name())).collect())
}

pub(super) fn overlay_vector_layer(
    id: &str,
    overlay: &Overlay,
    style: &Parameters,
) -> Result<Option<VectorLayer>, Error> {
    let Some(exact) = overlay.unprepared(style)? else { return Ok(None) };
    let (_, [buffer, right_buffer]) = overlay.options(style)?;
    let [left, right] = exact.sides.each_ref().map(|side| dimension(side));
    let left = if buffer == 0.0 { left } else { Some(2) };
    // Polygons that are intersected with lines or points give those.
    let is_cut_down = overlay.operation == Operation::Intersection && right_buffer == 0.0;
    vector_layer(id, &exact.blank(), style, if is_cut_down { left.min(right) } else { left })
        .map(Some)
}
