//! Assembles the engine's parts, and exposes them to the routes.

use std::sync::Arc;

use tilery_config::{Limits, Settings};
use tilery_geo::TileGrid;

use crate::Error;
use crate::catalog::{Catalog, LiveCatalog};
use crate::layer::{Layer, Services};
use crate::metrics::Metrics;
use crate::params::{Format, Query};
use crate::threads::blocking;
use crate::tile::{
    Admission, Grids, ImageRequest, Permit, Region, TileContent, TileRenderer, Viewport, parse_crs,
    served_size,
};

const PREVIEW_SIZE: u64 = 1024;

/// The catalog, the renderer and the shared services behind the routes.
#[derive(Debug)]
pub struct Engine {
    catalog: Arc<LiveCatalog>,
    services: Services,
    tiles: TileRenderer,
    sets: Grids,
    long_requests: Admission,
    limits: Limits,
}

impl Engine {
    /// Opens the store, the files and the back ends.
    pub fn open(settings: &Settings) -> Result<Arc<Self>, Error> {
        let engine = Self::with(settings, Catalog::open)?;
        engine.catalog.start_sync()?;
        engine.catalog.start_following()?;
        Ok(engine)
    }

    /// An engine for a command. It has no layers and only reads the store, which a server may be using.
    pub fn for_command(settings: &Settings) -> Result<Arc<Self>, Error> {
        Self::with(settings, Catalog::for_command)
    }

    fn with(
        settings: &Settings,
        catalog: fn(&Settings) -> Result<Catalog, Error>,
    ) -> Result<Arc<Self>, Error> {
        let (sets, catalog, limits) =
            (Grids::load(&settings.grid)?, catalog(settings)?, settings.limits);
        let services = Services::start(settings)?;
        Ok(Arc::new(Self {
            catalog: LiveCatalog::new(catalog, &services)?,
            tiles: TileRenderer::new(settings, Arc::clone(&services.planner))?,
            long_requests: Admission::new(
                limits.max_long_requests,
                ["long requests", "--max-long-requests"],
            ),
            services,
            sets,
            limits,
        }))
    }

    /// The catalog of layers.
    pub fn catalog(&self) -> &Arc<LiveCatalog> {
        &self.catalog
    }

    /// The services that a layer needs in order to answer a query.
    pub fn services(&self) -> &Services {
        &self.services
    }

    /// The renderer, which serves what [`Self::request`] has validated.
    pub fn tiles(&self) -> &TileRenderer {
        &self.tiles
    }

    /// The limits on requests.
    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// Every tile matrix set, Web Mercator first.
    pub fn tile_matrix_sets(&self) -> &[TileGrid] {
        self.sets.all()
    }

    /// The tile matrix set with this id.
    pub fn tile_matrix_set(&self, id: &str) -> Result<&TileGrid, Error> {
        self.sets.get(Some(id))
    }

    /// The engine's Prometheus metrics.
    pub fn metrics(&self) -> &Arc<Metrics> {
        self.services.scheduler().metrics()
    }

    /// Updates the gauges that are sampled only when the metrics are read.
    pub async fn measure(&self) {
        self.tiles.measure().await;
        let overlays = &self.services.planner.features().overlays;
        for (name, budget) in
            [("vector", &self.catalog.files().vector_memory), ("overlay", &overlays.memory)]
        {
            self.metrics().budget_bytes.with_label_values(&[name]).set(budget.leased() as i64);
        }
    }

    /// The name of the GPU that is in use.
    pub fn gpu_name(&self) -> Option<&str> {
        self.services.scheduler().gpu().map(|gpu| gpu.device.name())
    }

    /// Why the GPU is no longer used, if it has failed since the start.
    pub fn gpu_fault(&self) -> Option<&str> {
        self.services.scheduler().gpu_fault()
    }

    /// A permit for a long-running request, to be held until it is answered.
    pub fn admit_long_request(&self) -> Result<Permit, Error> {
        self.long_requests.admit(1)
    }

    /// Validates a request for an image, and compiles its style.
    pub async fn request(
        &self,
        layer: &Layer,
        region: Region<'_>,
        format: Format,
        query: Query<'_>,
    ) -> Result<ImageRequest, Error> {
        let viewport = Viewport::of_region(region, &self.sets, &self.limits)?;
        layer.image_request(&self.services, (region, viewport), format, query).await
    }

    /// Validates a request for a whole layer in at most `max_size` pixels a side, in `crs` or its own.
    pub async fn preview(
        &self,
        layer: &Arc<Layer>,
        (crs, max_size): (Option<&str>, Option<u64>),
        format: Format,
        query: Query<'_>,
    ) -> Result<ImageRequest, Error> {
        let max_size = max_size.unwrap_or(PREVIEW_SIZE.min(self.limits.max_image_side as u64));
        if max_size == 0 {
            return Err(Error::parameter("max_size", "it must be at least 1"));
        }
        let (max_size, _) = served_size([max_size; 2], &self.limits)?;
        let crs = crs.map(|text| parse_crs(Some(text))).transpose()?;
        let (whole, text) = (Arc::clone(layer), query.0.to_owned());
        let viewport =
            blocking(move || whole.preview_viewport(crs, max_size, Query(&text))).await?;
        let style = layer.tile_style(&self.services, format, query).await?;
        Ok(ImageRequest::new(TileContent::Rendered(style), viewport))
    }

    /// Checks that a layer's tiles can be rendered in a format and a style.
    pub async fn check_style(
        &self,
        layer: &Layer,
        format: Format,
        query: Query<'_>,
    ) -> Result<(), Error> {
        let first = Region::Tile { grid: None, coord: [0; 3], scale: 1 };
        self.request(layer, first, format, query).await.map(drop)
    }
}
