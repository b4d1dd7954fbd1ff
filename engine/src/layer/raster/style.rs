//! Compiles a raster layer's style.

use std::sync::Arc;

use tilery_render::{Resampling, Selection, Terrain};

use super::alpha::{drop_false_transparency, find_opaque};
use super::brightness::brightness;
use super::probe::{APPROXIMATE_SIDE, Probe};
use crate::Error;
use crate::analysis::Sampling;
use crate::band_statistics::BandStatistics;
use crate::cache_key::CacheKey;
use crate::layer::source::Services;
use crate::params::{FOR_SCENES, Format, Parameters};
use crate::source::{FeatureFilter, RasterSource};
use crate::style::{
    ColourParams, Colouring, Colours, CompiledStyle, FieldLabels, LabelLayer, Mask, StretchNeed,
    ValueParams, Values,
};
use crate::threads::blocking;
use crate::tile::ContourFeatures;

const COLOURS: [&str; 5] = ["rescale", "classes", "color_formula", "colormap", "colormap_name"];
/// The parameters that need a black and white scan's own values.
const VALUES: [&str; 7] =
    ["expression", "mask", "algorithm", "nodata", "unscale", "resampling", "pixel_selection"];
const COLOUR_MAPS: [&str; 3] = ["classes", "colormap", "colormap_name"];

/// Checks `params` against a source. It may read the alpha band, to learn which value is opaque.
pub async fn raster_values(
    services: &Services,
    rasters: &Arc<RasterSource>,
    params: &ValueParams,
) -> Result<Values, Error> {
    let mut values = Values::new(params, rasters)?;
    find_opaque(&Probe { services, rasters }, &mut values).await?;
    Ok(values)
}

/// The statistics of each band, from which a percentile stretch is taken.
pub async fn stretch_statistics(
    services: &Services,
    rasters: &Arc<RasterSource>,
    values: &Values,
) -> Result<Arc<Vec<BandStatistics>>, Error> {
    Probe { services, rasters }.statistics(values, stretch_side(rasters)).await
}

/// The longest side of the level that a stretch or class breaks are taken from.
fn stretch_side(rasters: &RasterSource) -> u32 {
    // The first tile waits for these, and such scenes are large or remote.
    let is_archive = rasters.model.has_band_files() || rasters.has_items();
    if is_archive { APPROXIMATE_SIDE } else { Sampling::DEFAULT_SIDE }
}

/// Compiles a request's parameters over a layer's saved style. Only a layer with an `id` has overviews.
pub(crate) async fn compile_raster(
    services: &Services,
    (id, rasters): (Option<&str>, &Arc<RasterSource>),
    (requested, saved): (&Parameters, &Parameters),
    (format, mask): (Format, Option<Mask>),
) -> Result<CompiledStyle, Error> {
    let (mut parameters, is_image) = (requested.over(saved), format != Format::Cog);
    let mut params = ValueParams::parse(&parameters, is_image)?;
    let subset = picked_scenes(rasters, &parameters).await?;
    let rasters = &rasters.with_variables(&parameters)?;
    let is_plain =
        is_image && !COLOURS.iter().chain(&VALUES).any(|name| parameters.one(name).is_some());
    // Only shades of grey can show a line that is thinner than a pixel.
    let grey = rasters.grey().filter(|_| is_plain);
    let subset = subset.map(|all| all.grey().filter(|_| grey.is_some()).cloned().unwrap_or(all));
    params.resampling = params.resampling.or(grey.map(|_| Resampling::Average));
    let rasters = grey.unwrap_or(rasters);
    let mut values = raster_values(services, rasters, &params).await?;
    if values.encodes_heights() && format == Format::Jpeg {
        return Err(Error::parameter(
            "algorithm",
            "JPEG would corrupt the encoded heights; ask for .png or .webp",
        ));
    }
    // A saved style's colours were chosen for its own values, and would corrupt encoded heights.
    let is_other = |algorithm| Some(algorithm) != saved.one("algorithm");
    if values.encodes_heights() {
        parameters = requested.over(&saved.clone().without(&COLOURS).without(&["opacity"]));
    } else if requested.one("algorithm").is_some_and(is_other) {
        parameters = requested.over(&saved.clone().without(&COLOURS));
    } else if values.names.len() != 1 {
        parameters = requested.over(&saved.clone().without(&COLOUR_MAPS));
    }
    if is_image && values.contours().is_some_and(|style| style.interval.is_none()) {
        let [low, high] = stretch_statistics(services, rasters, &values).await?[0].raster_stretch();
        let style = values.terrain.as_mut().and_then(|product| product.contours.as_mut());
        style.into_iter().for_each(|style| style.height_range = high - low);
    }
    let mut colours = None;
    if is_image {
        colours =
            Some(compile_colours(&Probe { services, rasters }, &parameters, &mut values).await?);
    }
    // Dates and the mask come after the colours, so that each part of a layer looks as it does in the whole.
    let whole_layer = subset.as_ref().map(|_| Box::new((Arc::clone(rasters), values.clone())));
    subset.iter().for_each(|subset| values.narrow_to(subset));
    let rasters = subset.as_ref().unwrap_or(rasters);
    id.inspect(|id| values.use_overviews((id, rasters), (&parameters, saved)));
    let (style, blending) =
        (CompiledStyle::of_raster(rasters, values.masked(mask), colours), parameters.blending()?);
    let identity = CacheKey::new(&style.identity)
        .field((blending.0.name(), blending.1))
        .field(format.extension())
        .finish();
    let style = CompiledStyle { whole_layer, blending, identity, ..style };
    if is_image { with_contour_labels(services, style, &parameters).await } else { Ok(style) }
}

/// Adds the labels that `label` asks for, if the style draws contours.
async fn with_contour_labels(
    services: &Services,
    style: CompiledStyle,
    parameters: &Parameters,
) -> Result<CompiledStyle, Error> {
    let Some((rasters, values)) = style.raster_values() else { return Ok(style) };
    let labels = values.contours().map(|contours| FieldLabels::of_contours(parameters, contours));
    let Some(labels) = labels.transpose()?.flatten() else { return Ok(style) };
    let (planner, rasters, values) =
        (Arc::clone(&services.planner), Arc::clone(rasters), values.clone());
    let identity = CacheKey::new(&style.identity).field(parameters).finish();
    let layer = blocking(move || {
        let source = Arc::new(ContourFeatures::new(planner, rasters, values));
        Ok(LabelLayer::of_parameters((source, FeatureFilter::default()), labels, &identity))
    });
    Ok(style.labelled(layer.await?))
}

/// The scenes that `datetime`, `filter` and `sortby` pick, or `None` if that is all of them.
pub(crate) async fn picked_scenes(
    rasters: &Arc<RasterSource>,
    parameters: &Parameters,
) -> Result<Option<Arc<RasterSource>>, Error> {
    if !parameters.has_any(FOR_SCENES) && !rasters.is_cube() {
        return Ok(None);
    }
    let (rasters, parameters) = (Arc::clone(rasters), parameters.clone());
    blocking(move || rasters.narrowed(&parameters).map(Some)).await
}

/// The colours of an image. It also adjusts the alpha and the resampling of `values` to suit them.
async fn compile_colours(
    probe: &Probe<'_>,
    parameters: &Parameters,
    values: &mut Values,
) -> Result<Colours, Error> {
    drop_false_transparency(probe, values).await?;
    let mut colouring =
        Colouring::of_raster(ColourParams::parse(parameters)?, values, probe.rasters)?;
    if let Some(classes) = values.classes(probe.rasters).filter(|_| colouring.is_default()) {
        let has_colours = classes.iter().any(|class| class.colour.is_some());
        let statistics =
            if has_colours { Arc::default() } else { probe.approximate_statistics(values).await? };
        colouring = colouring
            .with_table(classes, statistics.first().and_then(|band| band.classes.as_deref()));
    }
    colouring = colouring.or_default_ramp(values, probe.rasters);
    let is_measurable = values.terrain_kind().is_none_or(Terrain::keeps_heights)
        && !matches!(values.selection, Some(Selection::Count | Selection::Stdev));
    if let classifier @ Some(_) = colouring.classifier().filter(|_| is_measurable) {
        let (statistics, sampling) =
            (&probe.services.statistics, Sampling::for_stretch(stretch_side(probe.rasters)));
        let measured =
            statistics.measure_with_breaks(probe.rasters, values, sampling, classifier).await?;
        colouring.set_breaks(measured[0].breaks.clone());
    }
    let is_discrete = colouring.has_classes()
        && parameters.one("classes").is_none()
        && values.contours().is_none()
        && !parameters.one("colormap").is_some_and(|json| json.starts_with('['));
    if is_discrete && parameters.one("rescale").is_none() {
        values.resampling = values.resampling.for_classes();
    }
    let statistics = match colouring.need() {
        StretchNeed::None => Arc::default(),
        StretchNeed::Brightness => brightness(probe, values).await?,
        StretchNeed::Percentiles => {
            stretch_statistics(probe.services, probe.rasters, values).await?
        }
    };
    colouring.finish(&statistics, values.selection)
}
