//! Compiles a vector layer's style.

mod burning;
mod drawing;
mod filter;
mod shown_fields;

use std::sync::Arc;

use tilery_rasterize::Method;

pub(crate) use self::burning::burn_of;
use self::burning::colours_of;
pub(crate) use self::drawing::NO_VALUE;
use self::drawing::drawing_of;
use self::filter::is_only_text;
pub(crate) use self::filter::{FilterMask, attribute, field_index, numbers, texts};
pub(crate) use self::shown_fields::{Listing, ShownFields};
use super::Format;
use super::compiled::{CompiledStyle, Features, RenderSource};
use super::params::{FOR_DRAWING, Parameters};
use crate::Error;
use crate::source::VectorSource;

/// A request's parameters, with those of the saved style that do not work against them.
pub(crate) fn merged(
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

pub(crate) fn identity(
    parameters: &Parameters,
    vectors: &VectorSource,
    name: &str,
    format: Format,
) -> blake3::Hash {
    if format == Format::Mvt {
        CompiledStyle::identify(
            &vectors.fingerprint,
            &(parameters.one("filter"), parameters.one("fields"), name),
        )
    } else {
        CompiledStyle::identify(&vectors.fingerprint, &(parameters, format))
    }
}

/// It goes through every feature.
pub(crate) fn compile(
    parameters: &Parameters,
    vectors: &Arc<VectorSource>,
    name: &str,
    format: Format,
) -> Result<CompiledStyle, Error> {
    let identity = identity(parameters, vectors, name, format);
    let fields = ShownFields::new(parameters, vectors)?;
    let rasterize =
        |method| CompiledStyle::new(RenderSource::Rasterize(Arc::clone(vectors), method), identity);
    Ok(match format {
        Format::Mvt => {
            let (chosen, vectors) = (FilterMask::new(parameters, vectors)?, Arc::clone(vectors));
            CompiledStyle::new(
                RenderSource::Features(
                    Features::Layer(vectors, chosen),
                    Listing { name: name.into(), fields },
                ),
                identity,
            )
        }
        Format::Cog => rasterize(Method::Burn(Arc::new(burn_of(parameters, vectors)?))),
        _ if parameters.one("merge").is_some() => {
            let burn = burn_of(parameters, vectors)?;
            let (colours, legend) = colours_of(&burn, parameters)?;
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
