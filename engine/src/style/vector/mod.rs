//! Compiles a vector layer's style.

mod burning;
mod drawing;

use std::sync::Arc;

use tilery_rasterize::Method;

pub(crate) use self::burning::burn_of;
use self::burning::colours_of;
pub(crate) use self::drawing::NO_VALUE;
use self::drawing::drawing_of;
use super::compiled::{CompiledStyle, RenderSource};
use super::raster::Colours;
use crate::Error;
use crate::cache_key::CacheKey;
use crate::params::{FOR_DRAWING, Format, Parameters};
use crate::source::{ShownFields, VectorSource, attribute, is_only_text};

/// A request's parameters, with those of the saved style that do not work against them.
pub(crate) fn merge_vector_parameters(
    given: &Parameters,
    saved: &Parameters,
    vectors: &VectorSource,
    format: Format,
) -> Parameters {
    let mut replaced = Vec::new();
    let is_other = |name| given.one(name).is_some_and(|own| Some(own) != saved.one(name));
    if is_other("attribute") || is_other("merge") {
        replaced.extend(["rescale", "colormap"]);
    }
    if format != Format::Cog && given.has_any(FOR_DRAWING) {
        replaced.push("merge");
        replaced.extend(given.one("fill_color").map(|_| "attribute"));
    }
    let is_text = matches!(attribute(saved, vectors), Ok(Some(field)) if is_only_text(field));
    if is_text && (format == Format::Cog || given.one("merge").is_some()) {
        replaced.extend(["attribute", "colormap"]);
    }
    given.over(&saved.clone().without(&replaced))
}

/// A hash of a vector layer's content and of the parameters that decide its images.
pub(crate) fn vector_style_key(
    parameters: &Parameters,
    vectors: &VectorSource,
    format: Format,
) -> blake3::Hash {
    CacheKey::for_style(&vectors.fingerprint).field(parameters).field(format.extension()).finish()
}

/// It goes through every feature.
pub(crate) fn compile_vector_style(
    parameters: &Parameters,
    vectors: &Arc<VectorSource>,

    format: Format,
) -> Result<CompiledStyle, Error> {
    let identity = vector_style_key(parameters, vectors, format);
    ShownFields::new(parameters, vectors)?;
    let rasterize =
        |method| CompiledStyle::new(RenderSource::Rasterize(Arc::clone(vectors), method), identity);
    Ok(match format {
        Format::Cog => rasterize(Method::Burn(Arc::new(burn_of(parameters, vectors)?))),
        _ if parameters.one("merge").is_some() => {
            let burn = burn_of(parameters, vectors)?;
            let Colours { stages: colours, legend, .. } = colours_of(&burn, parameters)?;
            let compiled = rasterize(Method::Burn(Arc::new(burn)));
            CompiledStyle {
                colours,
                legend: Some(legend),
                is_exact: true,
                blending: parameters.blending()?,
                ..compiled
            }
        }
        _ => {
            let (drawing, legend) = drawing_of(parameters, vectors)?;
            let compiled = rasterize(Method::Draw(Arc::new(drawing)));
            // Drawing applies the opacity itself.
            CompiledStyle {
                legend: Some(legend),
                is_exact: true,
                blending: (parameters.blending()?.0, 1.0),
                ..compiled
            }
        }
    })
}
