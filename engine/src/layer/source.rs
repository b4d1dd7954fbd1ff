//! The interface that every kind of layer implements.

use std::sync::Arc;

use async_trait::async_trait;
use tilery_config::Settings;
use tilery_geo::{Bounds, Crs, TileGrid};

use super::Layer;
use super::map::MapLayer;
use super::stack::Stack;
use crate::Error;
use crate::analysis::{FeatureSet, RasterStatistics, Sampling, Statistics};
use crate::features::InMemoryLayer;
use crate::metadata::{SourceSummary, VectorLayer};
use crate::metrics::Metrics;
use crate::params::{Format, Parameters};
use crate::schedule::Scheduler;
use crate::source::{FeatureTable, LonLat, RasterSource, SourceFiles, TileArchive, VectorSource};
use crate::style::{CompiledStyle, FeatureStyle};
use crate::threads::blocking;
use crate::tile::Planner;

/// A layer's source, shared between the versions of the layer that differ only in style.
pub type SharedSource = Arc<dyn LayerSource>;

/// What a layer shows: a raster, vectors, a tile archive, a stack, an overlay or a map.
///
/// The defaults suit a kind that lacks the capability in question.
#[async_trait(?Send)]
pub trait LayerSource: std::fmt::Debug + Send + Sync {
    /// The kind in words, for messages, such as "a raster".
    fn kind_name(&self) -> &'static str;

    /// The extent, zoom range and details for the layer's description. Zooms are those of `tms`.
    fn summary(&self, tms: &TileGrid) -> SourceSummary;

    /// Whether a rendering parameter applies to this kind.
    fn accepts(&self, parameter: &str) -> bool;

    /// Checks that accepted parameters make a valid style.
    fn check_style(&self, parameters: &Parameters) -> Result<(), Error>;

    /// The raster source, if the layer is a raster file or a mosaic.
    fn rasters(&self) -> Option<&Arc<RasterSource>> {
        None
    }

    /// The features, if the layer is a vector layer that is held in memory.
    fn vectors(&self) -> Option<&Arc<VectorSource>> {
        None
    }

    /// The features batch by batch, if the layer is a vector layer, whether in memory or not.
    fn table(&self) -> Option<Arc<dyn FeatureTable>> {
        self.vectors().map(|vectors| Arc::new(InMemoryLayer(Arc::clone(vectors))) as _)
    }

    /// The features in memory, if the layer is a vector layer. A table is read whole for this. Blocks.
    fn load_vectors(&self) -> Result<Option<Arc<VectorSource>>, Error> {
        Ok(self.vectors().cloned())
    }

    /// The rows, if the layer is a table with no geometry.
    fn rows(&self) -> Option<&Arc<VectorSource>> {
        None
    }

    /// Computes what [`Self::table`] and [`Self::load_vectors`] would otherwise block on, or fail without.
    async fn prepare(&self, _services: &Services) -> Result<(), Error> {
        Ok(())
    }

    /// The archive, if the layer serves pre-rendered tiles.
    fn archive(&self) -> Option<&Arc<TileArchive>> {
        None
    }

    /// The stack, if the layer is one.
    fn stack(&self) -> Option<&Stack> {
        None
    }

    /// The map, if the layer is a MapLibre style.
    fn map(&self) -> Option<&MapLayer> {
        None
    }

    /// The layers that this one is made of.
    fn members(&self) -> Vec<&Arc<Layer>> {
        Vec::new()
    }

    /// The layer's own files, which exclude its members'.
    fn files(&self) -> Option<&dyn SourceFiles> {
        None
    }

    /// Whether the source implements [`Self::feature_style`] and [`Self::features`].
    fn has_features(&self) -> bool {
        false
    }

    /// A point that a style shows, if that depends on the style.
    fn styled_centre(&self, _style: &Parameters) -> Option<LonLat> {
        None
    }

    /// How many metres a style may draw outside [`Self::summary`]'s bounds.
    fn margin(&self, _style: &Parameters) -> Result<f64, Error> {
        Ok(0.0)
    }

    /// The layers of the source's vector tiles, in which it is called `name`.
    fn vector_layers(&self, _name: &str, _style: &Parameters) -> Result<Vec<VectorLayer>, Error> {
        Ok(Vec::new())
    }

    /// Compiles the style for images.
    async fn image_style(
        &self,
        request: &StyleRequest<'_>,
        _format: Format,
    ) -> Result<Arc<CompiledStyle>, Error> {
        Err(request.layer.lacks("an image"))
    }

    /// Compiles the style for vector tiles and point queries.
    async fn feature_style(&self, request: &StyleRequest<'_>) -> Result<Arc<FeatureStyle>, Error> {
        Err(request.layer.lacks(".mvt"))
    }

    /// All the source's features. It may omit those that are far from the bounding box `near`.
    async fn features(
        &self,
        request: &StyleRequest<'_>,
        _near: Option<(Bounds, &Crs)>,
    ) -> Result<FeatureSet, Error> {
        Err(request.layer.needs_vectors("features"))
    }

    /// The statistics of the source's bands or, by default, of its fields.
    async fn statistics(
        &self,
        request: &StyleRequest<'_>,
        sampling: Sampling,
    ) -> Result<Statistics, Error> {
        field_statistics(self.features(request, None).await?, request, sampling).await
    }
}

/// A request's parameters for one layer, with the services needed to compile them.
pub struct StyleRequest<'a> {
    pub(crate) services: &'a Services,
    pub(crate) layer: &'a Layer,
    /// The request's parameters, without the layer's saved style.
    pub(crate) overrides: Parameters,
}

pub(crate) async fn field_statistics(
    features: FeatureSet,
    request: &StyleRequest<'_>,
    sampling: Sampling,
) -> Result<Statistics, Error> {
    let overrides = request.overrides.clone();
    blocking(move || Statistics::of_fields(&features.vectors, &overrides, sampling.bins)).await
}

/// The parts of the engine that layers use to compile styles and to answer queries.
#[derive(Clone, Debug)]
pub struct Services {
    /// Makes plans, and owns the scheduler.
    pub planner: Arc<Planner>,
    /// Measures rasters, for default stretches and for `/statistics`.
    pub(crate) statistics: RasterStatistics,
}

impl Services {
    /// Starts the back ends that the settings ask for.
    pub(crate) fn start(settings: &Settings) -> Result<Self, Error> {
        let scheduler = Scheduler::start(settings, &Arc::new(Metrics::new()?))?;
        let planner = Arc::new(Planner::new(settings, Arc::new(scheduler)));
        Ok(Self { statistics: RasterStatistics::new(Arc::clone(&planner)), planner })
    }

    /// The scheduler that runs plans.
    pub fn scheduler(&self) -> &Arc<Scheduler> {
        self.planner.scheduler()
    }
}
