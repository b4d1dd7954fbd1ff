//! The names of the rendering parameters, by what they apply to.

use super::accepted::{Accepted, StyleUse, normalised};
use crate::Error;

/// The parameters that every rendered layer accepts, even one that has no use for them, since
/// clients send them to every layer.
pub(crate) const FOR_ALL_RENDERED: &[&str] =
    &["rescale", "colormap_name", "colormap", "classes", "resampling", "opacity", "blend"];
pub(crate) const FOR_RASTERS: &[&str] = &[
    "bidx",
    "bands",
    "expression",
    "mask",
    "nodata",
    "alpha",
    "unscale",
    "algorithm",
    "algorithm_params",
    "z_exaggeration",
    "interval",
    "color_formula",
    "pixel_selection",
];
/// The parameters that pick and order a mosaic's scenes.
pub(crate) const FOR_SCENES: &[&str] = &["datetime", "sortby", "filter"];
/// The parameters that choose from a cube.
pub(crate) const FOR_CUBES: &[&str] = &["variable", "sel"];
pub(crate) const FOR_VECTORS: &[&str] =
    &["attribute", "filter", "merge", "all_touched", "fill", "dtype", "fields"];
pub(crate) const FOR_DRAWING: &[&str] =
    &["fill_color", "stroke_color", "stroke_width", "stroke_dash", "radius"];
pub(crate) const FOR_LABELS: &[&str] =
    &["label", "label_size", "label_color", "label_halo", "label_font", "label_priority"];
/// The parameters for drawing and labelling that a raster's contours take too.
pub(crate) const FOR_CONTOURS: &[&str] = &[
    "stroke_color",
    "stroke_width",
    "label",
    "label_size",
    "label_color",
    "label_halo",
    "label_font",
];
pub(crate) const FOR_OVERLAYS: &[&str] = &[
    "predicate",
    "keep",
    "left_buffer",
    "right_buffer",
    "min_area",
    "left.filter",
    "right.filter",
];
/// The parameters that decide which of a raster's pixels are its data.
pub(crate) const FOR_DATA: &[&str] =
    &["nodata", "alpha", "mask", "datetime", "sortby", "filter", "variable", "sel"];
pub(crate) const SIDE_FILTERS: [&str; 2] = ["left.filter", "right.filter"];
pub(crate) const REPEATABLE: [&str; 4] = ["bidx", "rescale", "variable", "sel"];
/// A request that gives one of a group replaces them all in the saved style.
pub(super) const ALTERNATIVES: &[&[&str]] =
    &[&["bidx", "bands", "expression"], &["colormap_name", "colormap"], &["classes", "colormap"]];
/// Names that are never suggested, since ordinary words such as `file` are one letter away.
const NEVER_SUGGESTED: &[&str] =
    &["interval", "classes", "sel", "bands", "mask", "fill", "dtype", "keep", "alpha", "fields"];

pub(crate) fn parameter_names() -> impl Iterator<Item = &'static str> {
    // `filter` is among those for vectors.
    [
        FOR_RASTERS,
        &FOR_SCENES[..2],
        FOR_CUBES,
        FOR_ALL_RENDERED,
        FOR_VECTORS,
        FOR_DRAWING,
        FOR_LABELS,
        FOR_OVERLAYS,
    ]
    .into_iter()
    .flatten()
    .copied()
}

/// The rendering parameter that a name stands for.
pub(crate) fn parameter_name(name: &str) -> Option<&'static str> {
    // TiTiler has two names for the resampling kernel.
    parameter_names().find(|&known| known == name || (known, name) == ("resampling", "reproject"))
}

/// As [`parameter_name`], with an error that gives advice for an unknown name.
pub(super) fn require_name(name: &str) -> Result<&'static str, Error> {
    parameter_name(name).ok_or_else(|| {
        let style = Accepted { style: StyleUse::Whole, route: &[] };
        if let Some(cause) = style.objection(&normalised(name)) {
            return Error::parameter(name, cause);
        }
        let all = parameter_names().collect::<Vec<_>>().join(", ");
        Error::BadParameter(format!("there is no parameter \"{name}\"; the parameters are {all}"))
    })
}

/// The parameter that an unknown name is probably a misspelling of.
pub(super) fn suggestion(name: &str) -> Option<&'static str> {
    let name = name.to_ascii_lowercase();
    let distance = |known: &str| strsim::osa_distance(known, &name);
    parameter_names()
        .filter(|known| !NEVER_SUGGESTED.contains(known))
        .filter(|known| {
            known.len().abs_diff(name.len()) <= 2 && distance(known) <= known.len() / 8 + 1
        })
        .min_by_key(|known| distance(known))
}
