//! Raster layers: one file, a list of bands, or a mosaic of a folder, a bucket prefix or other layers.

mod alpha;
mod band_list;
mod brightness;
mod cube;
mod mosaic;
mod probe;
mod style;
mod summary;

use std::sync::Arc;

use async_trait::async_trait;
use tilery_geo::TileGrid;

pub(crate) use self::band_list::{BandDefinition, BandsDefinition};
pub(crate) use self::mosaic::MosaicDefinition;
pub(crate) use self::style::compile_raster;
use self::style::picked_scenes;
pub use self::style::{raster_values, stretch_statistics};
use self::summary::raster_summary;
pub(crate) use self::summary::{MAX_DATES, sample_details};
use super::source::{LayerSource, StyleRequest};
use crate::Error;
use crate::analysis::{Sampling, Statistics};
use crate::cache_key::CacheKey;
use crate::metadata::{SourceSummary, VectorLayer};
use crate::params::{FOR_ALL_RENDERED, FOR_CUBES, FOR_RASTERS, FOR_SCENES, Format, Parameters};
use crate::source::{RasterSource, SourceFiles};
use crate::style::{
    ColourParams, Colouring, CompiledStyle, FeatureLayer, FeatureStyle, FieldLabels, ValueParams,
    Values,
};
use crate::threads::blocking;
use crate::tile::{CONTOUR_FIELDS, ContourFeatures};

/// A layer of one [`RasterSource`].
#[derive(Debug)]
pub(crate) struct RasterLayer(pub(crate) Arc<RasterSource>);

#[async_trait(?Send)]
impl LayerSource for RasterLayer {
    fn kind_name(&self) -> &'static str {
        if self.0.is_cube() { "a cube" } else { "a raster" }
    }

    fn summary(&self, grid: &TileGrid) -> SourceSummary {
        raster_summary(&self.0, grid)
    }

    fn accepts(&self, parameter: &str) -> bool {
        FOR_ALL_RENDERED.contains(&parameter)
            || FOR_RASTERS.contains(&parameter)
            || (FOR_CUBES.contains(&parameter) && self.0.is_cube())
            || (FOR_SCENES.contains(&parameter) && self.0.check_picking(parameter).is_ok())
    }

    fn check_style(&self, parameters: &Parameters) -> Result<(), Error> {
        let rasters = self.0.narrowed(parameters)?;
        let values = Values::new(&ValueParams::parse(parameters, true)?, &rasters)?;
        values.contours().map(|style| FieldLabels::of_contours(parameters, style)).transpose()?;
        Colouring::of_raster(ColourParams::parse(parameters)?, &values, &rasters).map(drop)
    }

    fn rasters(&self) -> Option<&Arc<RasterSource>> {
        Some(&self.0)
    }

    fn files(&self) -> Option<&dyn SourceFiles> {
        Some(&*self.0)
    }

    async fn image_style(
        &self,
        request: &StyleRequest<'_>,
        format: Format,
    ) -> Result<Arc<CompiledStyle>, Error> {
        let parameters = (&request.overrides, &request.layer.style);
        compile_raster(
            request.services,
            (Some(&request.layer.id), &self.0),
            parameters,
            (format, None),
        )
        .await
        .map(Arc::new)
    }

    fn vector_layers(&self, name: &str, style: &Parameters) -> Result<Vec<VectorLayer>, Error> {
        let fields = CONTOUR_FIELDS.map(|(name, kind)| (name.into(), kind)).into();
        let layer = VectorLayer { id: name.into(), fields, dimension: Some(1) };
        Ok(Vec::from_iter(style.has_contours().then_some(layer)))
    }

    /// The contour lines of the image with the same parameters.
    async fn feature_style(&self, request: &StyleRequest<'_>) -> Result<Arc<FeatureStyle>, Error> {
        let (name, kind) = (request.layer.id.clone(), self.kind_name());
        if !request.overrides.over(&request.layer.style).has_contours() {
            return Err(Error::BadParameter(format!(
                "\"{name}\" is {kind}, and .mvt needs a vector layer or algorithm=contours"
            )));
        }
        let image = self.image_style(request, Format::Png).await?;
        let (rasters, values) = image.raster_values().ok_or_else(Error::task_failed)?;
        let identity = CacheKey::for_style(&rasters.fingerprint).field((values, &*name)).finish();
        let (planner, rasters, values) =
            (Arc::clone(&request.services.planner), Arc::clone(rasters), values.clone());
        let source =
            blocking(move || Ok(Arc::new(ContourFeatures::new(planner, rasters, values)))).await?;
        let (fields, filter) = Default::default();
        Ok(Arc::new(FeatureStyle {
            layers: vec![FeatureLayer { name, source, fields, filter }],
            identity,
        }))
    }

    async fn statistics(
        &self,
        request: &StyleRequest<'_>,
        sampling: Sampling,
    ) -> Result<Statistics, Error> {
        let parameters = request.layer.with_saved_data(&request.overrides);
        let rasters =
            picked_scenes(&self.0, &parameters).await?.unwrap_or_else(|| Arc::clone(&self.0));
        let values = Values::for_statistics(&parameters, &rasters)?;
        request.services.statistics.by_name(&rasters, values, sampling).await
    }
}
