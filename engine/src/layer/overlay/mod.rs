//! Overlays: a vector layer or a raster, cut by or joined with a vector layer.

mod centre;
mod definition;
mod sides;
mod summary;

use std::sync::Arc;

use async_trait::async_trait;
use tilery_geo::{Bounds, Crs, TileGrid};
use tilery_overlay::{Cut, Operation};
use tilery_vector::bounds_in;

pub(crate) use self::definition::OverlayDefinition;
pub use self::definition::operation_names;
use self::summary::{overlay_details, overlay_vector_layer};
use super::Layer;
use super::source::{LayerSource, StyleRequest, field_statistics};
use crate::Error;
use crate::analysis::{FeatureSet, Sampling, Statistics};
use crate::cache_key::CacheKey;

use crate::metadata::{SourceSummary, VectorLayer};
use crate::metrics::Backend;
use crate::params::{FOR_OVERLAYS, Format, Parameters};
use crate::source::{LonLat, VectorSource};
use crate::style::{
    CompiledStyle, FeatureLayer, FeatureStyle, Values, compile_overlay_style,
    merge_vector_parameters,
};
use crate::threads::blocking;

/// A layer that is an operation on two others.
#[derive(Debug)]
pub(crate) struct Overlay {
    pub(crate) operation: Operation,
    /// A raster or a vector layer.
    pub(crate) left: Arc<Layer>,
    /// The left layer's features, unless it is a raster.
    left_vectors: Option<Arc<VectorSource>>,
    /// A vector layer, and its features.
    pub(crate) right: (Arc<Layer>, Arc<VectorSource>),
    /// The overlay parameters of the definition, which a request may override.
    pub(crate) settings: Parameters,
}

impl Overlay {
    pub(crate) fn right(&self) -> &Arc<VectorSource> {
        &self.right.1
    }

    /// The left layer's features, for what needs an overlay of vector layers.
    fn left_features(&self) -> Result<&Arc<VectorSource>, Error> {
        self.left_vectors.as_ref().ok_or_else(|| self.left.needs_vectors("this"))
    }

    pub(crate) fn layers(&self) -> [&Arc<Layer>; 2] {
        [&self.left, &self.right.0]
    }
}

#[async_trait(?Send)]
impl LayerSource for Overlay {
    fn kind_name(&self) -> &'static str {
        if self.has_features() { "an overlay of vector layers" } else { "an overlay of a raster" }
    }

    fn summary(&self, grid: &TileGrid) -> SourceSummary {
        let sides = 1 + usize::from(self.operation.cuts().contains(&Cut::RightOutside));
        let members = self.layers().into_iter().take(sides).map(|layer| layer.source.summary(grid));
        SourceSummary::of_members(members.collect(), overlay_details(self))
    }

    fn accepts(&self, parameter: &str) -> bool {
        parameter == "filter"
            || FOR_OVERLAYS.contains(&parameter)
            || self.left.source.accepts(parameter)
    }

    fn check_style(&self, parameters: &Parameters) -> Result<(), Error> {
        self.side_masks(parameters)?;
        let Some(overlay) = self.unprepared(parameters)? else {
            self.right().schema().filter(parameters)?;
            return self.left.source.check(&self.left.source.suiting(&for_raster(parameters)));
        };
        compile_overlay_style(&Arc::new(overlay), parameters, Format::Png).map(drop)
    }

    fn members(&self) -> Vec<&Arc<Layer>> {
        self.layers().into()
    }

    fn has_features(&self) -> bool {
        self.left.has_features()
    }

    fn styled_centre(&self, style: &Parameters) -> Option<LonLat> {
        let mut key = CacheKey::new(&self.left.source.fingerprint());
        key.field(self.operation.name())
            .field(style.over(&self.settings).only(FOR_OVERLAYS))
            .field(style.one("filter"));
        for filter in self.side_filters(style) {
            key.field(filter.as_ref().map(|filter| &*filter.text));
        }
        self.right().centres.get(key.finish(), || self.centre(style))
    }

    fn margin(&self, style: &Parameters) -> Result<f64, Error> {
        let [left, right] = self.options(style)?.1;
        let shows_right =
            matches!(self.operation, Operation::Union | Operation::SymmetricDifference);
        Ok(left.max(if shows_right { right } else { 0.0 }))
    }

    fn vector_layers(&self, name: &str, style: &Parameters) -> Result<Vec<VectorLayer>, Error> {
        overlay_vector_layer(name, self, style).map(Vec::from_iter)
    }

    async fn image_style(
        &self,
        request: &StyleRequest<'_>,
        format: Format,
    ) -> Result<Arc<CompiledStyle>, Error> {
        let StyleRequest { services, layer, overrides } = request;
        let style = if let Some(rasters) = self.left.source.rasters() {
            let mask = self.mask(services, overrides.over(&layer.style)).await?;
            let saved = for_raster(&layer.style).over(&self.left.style).without(FOR_OVERLAYS);
            super::raster::compile_raster(
                services,
                (None, rasters),
                (&for_raster(overrides), &saved),
                (format, Some(mask)),
            )
            .await
        } else {
            let parameters =
                merge_vector_parameters(overrides, &layer.style, self.left_features()?, format);
            let overlay = self.prepared(services, &parameters).await?;
            blocking(move || compile_overlay_style(&overlay, &parameters, format)).await
        };
        style.map(Arc::new)
    }

    async fn feature_style(&self, request: &StyleRequest<'_>) -> Result<Arc<FeatureStyle>, Error> {
        let Some(left) = &self.left_vectors else {
            return Err(request.layer.lacks(".mvt"));
        };
        let parameters =
            merge_vector_parameters(&request.overrides, &request.layer.style, left, Format::Mvt);
        let (overlay, name) =
            (self.prepared(request.services, &parameters).await?, request.layer.id.clone());
        let empty = overlay.empty_result();
        let schema = empty.schema();
        let (filter, fields) = (schema.filter(&parameters)?, schema.shown_fields(&parameters)?);
        schema.attribute(&parameters)?;
        let identity = CacheKey::for_style(&left.fingerprint)
            .field(&*overlay)
            .field(&parameters)
            .field(&*name)
            .finish();
        Ok(Arc::new(FeatureStyle {
            layers: vec![FeatureLayer { name, source: overlay, fields, filter }],
            identity,
        }))
    }

    async fn features(
        &self,
        request: &StyleRequest<'_>,
        near: Option<(Bounds, &Crs)>,
    ) -> Result<FeatureSet, Error> {
        let StyleRequest { services, layer, overrides } = request;
        if !self.has_features() {
            return Err(layer.needs_vectors("features"));
        }
        let overlay = self
            .prepared(services, &overrides.over(&layer.style.clone().only(FOR_OVERLAYS)))
            .await?;
        // Faulty parameters are refused before the overlay is computed, which may take long.
        let empty = overlay.empty_result();
        empty.schema().filter(overrides)?;
        empty.schema().shown_fields(overrides)?;
        let within = match near.map(|(bounds, crs)| bounds_in(&bounds, crs, &empty.crs)) {
            Some(None) => return Ok(empty.into()),
            within => within.flatten(),
        };
        let outcome = services.planner.features().overlays.overlay(&overlay, within).await?;
        let (repaired, backend) =
            (Some(outcome.repaired), if outcome.on_device { Backend::Gpu } else { Backend::Cpu });
        Ok(FeatureSet {
            vectors: blocking(move || overlay.result(outcome)).await?.0,
            repaired,
            backend,
        })
    }

    async fn statistics(
        &self,
        request: &StyleRequest<'_>,
        sampling: Sampling,
    ) -> Result<Statistics, Error> {
        let Some(rasters) = self.left.source.rasters() else {
            return field_statistics(self.features(request, None).await?, request, sampling).await;
        };
        let mask = self.mask(request.services, request.overrides.clone()).await?;
        let parameters = self
            .left
            .with_saved_data(&for_raster(&request.layer.with_saved_data(&request.overrides)));
        let rasters = &rasters.narrowed(&parameters)?;
        let values = Values::for_statistics(&parameters, rasters)?.masked(Some(mask));
        request.services.statistics.by_name(rasters, values, sampling).await
    }
}

/// An overlay's parameters for its raster. Its `filter` is for the polygons, and not for the scenes.
fn for_raster(parameters: &Parameters) -> Parameters {
    parameters.clone().without(&["filter"])
}
