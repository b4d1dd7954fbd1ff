//! What is done to each scene before scenes are merged: its mask, its score, and reading its bands
//! from other layers.

use std::sync::Arc;

use tilery_render::{BandNames, Calculation, Expression};

use super::bands::check_bands;
use super::params::ValueParams;
use super::values::{Values, scaling};
use crate::Error;
use crate::cache_key::{CacheKey, KeyField};
use crate::source::{BandSource, RasterSource};

/// A calculation on each scene's own pixels.
#[derive(Clone, Debug)]
pub(crate) struct SceneCalculation {
    /// The source's bands that it reads.
    pub(crate) bands: Vec<u32>,
    pub(crate) calculation: Arc<Calculation>,
}

/// The steps that make a scene's image, where a warp of one file does not.
#[derive(Clone, Debug)]
pub(crate) struct Composite {
    /// The `mask` expression. A scene's pixel is hidden where this expression's output has data.
    pub(crate) mask: Option<SceneCalculation>,
    /// The expression of `pixel_selection=highest:` or `lowest:`, which ranks the scenes at each pixel.
    pub(crate) score: Option<SceneCalculation>,
    /// Whether the expression runs on each scene, and not on the merged bands.
    pub(crate) computes_each_scene: bool,
    /// Whether a scene has a pixel only where all its files have it.
    pub(crate) needs_every_file: bool,
    /// For each band that is another layer's, the values that are read from that layer.
    pub(crate) layers: Vec<(u32, Values)>,
}

impl Composite {
    /// The steps for reading `bands`, or `None` if each scene is one warp.
    pub(super) fn new(
        params: &ValueParams,
        (bands, names): (&[u32], &BandNames<'_>),
        rasters: &RasterSource,
    ) -> Result<Option<Self>, Error> {
        let compile = |name: &str, text: &Option<String>, is_condition: bool| {
            let Some(text) = text else { return Ok(None) };
            let invalid = |error| Error::parameter(name, error);
            let expression =
                Expression::parse(text, names, &rasters.model.limits).map_err(invalid)?;
            let bands = expression.bands().to_vec();
            check_bands(name, &bands, rasters)?;
            let scaling = if params.unscale { scaling(rasters, &bands) } else { Vec::new() };
            let calculation = if is_condition {
                expression.compile_condition(&scaling)
            } else {
                expression.compile(&scaling, false)
            };
            let calculation = Arc::new(calculation.map_err(invalid)?);
            if calculation.shape((1, 1)).bands != 1 {
                return Err(Error::parameter(name, "its expression must give one band"));
            }
            Ok(Some(SceneCalculation { bands, calculation }))
        };
        let mask = compile("mask", &params.mask, true)?;
        let score = compile("pixel_selection", &params.score, false)?.filter(|_| rasters.is_mosaic);
        let is_expression = params.expression.is_some();
        // The highest wind speed of a month is not the speed of its highest components.
        let merges_steps = rasters.is_cube() && params.selection.is_some() && score.is_none();
        let computes_each_scene =
            (params.computes_each_scene || merges_steps) && is_expression && rasters.is_mosaic;
        if !rasters.model.has_band_files()
            && mask.is_none()
            && score.is_none()
            && !computes_each_scene
        {
            return Ok(None);
        }
        let mut used = bands.to_vec();
        used.extend(mask.iter().chain(&score).flat_map(|step| &step.bands));
        used.sort_unstable();
        used.dedup();
        let mut layers = Vec::new();
        for band in used {
            let first = rasters.scenes.first().and_then(|scene| scene.band(band));
            if let Some(BandSource::Layer(layer, style)) = first.map(|band| band.source) {
                let mut own = ValueParams::parse(&style, false)?;
                own.resampling = own.resampling.or(params.resampling);
                own.nodata = params.nodata.or(own.nodata);
                layers.push((band, Values::new(&own, &layer)?));
            }
        }
        // A pixel that lacks a band would show a false colour, or hide a later scene's whole pixel.
        let picks_pixels = params.selection.is_none_or(tilery_render::Selection::picks_pixels);
        let needs_every_file = params.for_display && !is_expression
            || (picks_pixels && is_expression)
            || score.is_some();
        Ok(Some(Self { mask, score, computes_each_scene, needs_every_file, layers }))
    }
}

/// The mask and the score are left out: a key holds their text.
impl KeyField for Composite {
    fn write(&self, key: &mut CacheKey) {
        key.field((self.computes_each_scene, self.needs_every_file));
        for (_, values) in &self.layers {
            key.field(values);
        }
    }
}
