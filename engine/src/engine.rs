//! The engine's parts, and the writes to its catalog. `reading.rs` has the reads.

use std::sync::Arc;

use tilery_config::{Limits, Settings};

use crate::Error;
use crate::analysis::{OverlayExecutor, StatisticsCache};
use crate::catalog::{Catalog, CatalogSync, Change, IfExists, WarmupQueue, warmup};
use crate::cog::UrlSources;
use crate::layer::{Layer, LayerOptions, LayerSource};
use crate::metrics::Metrics;
use crate::schedule::{Scheduler, blocking};
use crate::source::{Dataset, ProjectedCache};
use crate::store::Upload;
use crate::style::Parameters;
use crate::tile::{Admission, Grids, Permit, RemoteAdmission, TileCache};

/// Everything behind the routes.
#[derive(Debug)]
pub struct Engine {
    pub(crate) catalog: Catalog,
    pub(crate) named: UrlSources,
    pub(crate) warmup: WarmupQueue,
    pub(crate) catalog_sync: CatalogSync,
    long_requests: Admission,
    pub(crate) renders: Admission,
    pub(crate) remote_renders: RemoteAdmission,
    pub(crate) overlays: OverlayExecutor,
    pub(crate) limits: Limits,
    pub(crate) grids: Grids,
    pub(crate) scheduler: Arc<Scheduler>,
    pub(crate) tiles: TileCache,
    pub(crate) geometries: ProjectedCache,
    pub(crate) statistics: StatisticsCache,
    pub(crate) metrics: Arc<Metrics>,
}

impl Engine {
    /// Opens the store, the files and the back ends.
    pub fn open(settings: &Settings) -> Result<Arc<Self>, Error> {
        let engine = Self::with(settings, Catalog::open)?;
        engine.start_catalog_sync()?;
        Ok(engine)
    }

    /// For a command: it has no layers, and a server may be using the store.
    pub(crate) fn alone(settings: &Settings) -> Result<Arc<Self>, Error> {
        Self::with(settings, Catalog::for_command)
    }

    fn with(
        settings: &Settings,
        catalog: fn(&Settings) -> Result<Catalog, Error>,
    ) -> Result<Arc<Self>, Error> {
        let metrics = Arc::new(Metrics::new()?);
        let (grids, catalog) = (Grids::load(&settings.grid)?, catalog(settings)?);
        let scheduler = Arc::new(Scheduler::start(settings, &metrics)?);
        let geometries = ProjectedCache::new(
            settings.geometry_cache,
            Arc::clone(&scheduler.pools().background),
            metrics.host_geometry.clone(),
        );
        let warmup = WarmupQueue::start(Arc::clone(&scheduler), geometries.clone())?;
        let tiles = TileCache::new(settings, &metrics)?;
        let engine = Self {
            catalog,
            named: UrlSources::default(),
            warmup,
            catalog_sync: CatalogSync::new(),
            long_requests: Admission::new(
                settings.limits.max_long_requests,
                ["long requests", "--max-long-requests"],
            ),
            remote_renders: RemoteAdmission::new(settings),
            renders: Admission::new(settings.limits.max_queue, ["waiting tiles", "--max-queue"]),
            overlays: OverlayExecutor::new(Arc::clone(&scheduler), &settings.limits),
            limits: settings.limits,
            grids,
            scheduler,
            tiles,
            geometries,
            statistics: StatisticsCache::default(),
            metrics,
        };
        for layer in engine.layers().into_iter().filter_map(|(_, layer)| layer.ok()) {
            engine.warmup.add(&layer.data);
        }
        Ok(Arc::new(engine))
    }

    /// The metrics.
    pub fn metrics(&self) -> &Metrics {
        &self.metrics
    }

    /// Brings the gauges that are not kept current up to date.
    pub async fn measure(&self) {
        self.tiles.measure().await;
        for (name, budget) in
            [("vector", self.catalog.vector_memory()), ("overlay", &self.overlays.memory)]
        {
            self.metrics.budget_bytes.with_label_values(&[name]).set(budget.leased() as i64);
        }
    }

    /// The name of the GPU that is in use.
    pub fn gpu_name(&self) -> Option<&str> {
        self.scheduler.gpu().map(|gpu| gpu.device.name())
    }

    /// Why the GPU is no longer used, if it has failed since the start.
    pub fn gpu_fault(&self) -> Option<&str> {
        self.scheduler.gpu_fault()
    }

    /// A place for a request that may take long, to be held until it is answered.
    pub fn admit_long_request(&self) -> Result<Permit, Error> {
        self.long_requests.admit(1)
    }

    /// The layer with an id, or the stack of a list of ids.
    pub async fn layer(self: &Arc<Self>, id: &str) -> Result<Arc<Layer>, Error> {
        if !id.contains(',') {
            return self.current(id).await;
        }
        let count = id.split(',').count();
        let listed = self
            .limits
            .max_stack_layers()
            .check(count, format_args!("the stack has {count} layers"));
        listed.map_err(|excess| Error::BadParameter(excess.0))?;
        let mut layers = Vec::new();
        for id in id.split(',') {
            layers.push(self.current(id).await?);
        }
        self.catalog.unsaved(None, layers)
    }

    /// The overlay of two layers.
    pub async fn overlay(
        self: &Arc<Self>,
        operation: &str,
        [left, right]: [&str; 2],
    ) -> Result<Arc<Layer>, Error> {
        self.catalog
            .unsaved(Some(operation), vec![self.layer(left).await?, self.layer(right).await?])
    }

    /// Files that have changed are opened again first.
    async fn current(self: &Arc<Self>, id: &str) -> Result<Arc<Layer>, Error> {
        for id in self.catalog.due(id) {
            let engine = Arc::clone(self);
            let refresh = move || {
                engine.catalog.refresh(&id).iter().for_each(|change| engine.follow(change));
                Ok(())
            };
            blocking(refresh).await?;
        }
        match self.catalog.get(id) {
            Ok(layer) if layer.data.watches().is_empty() => Ok(layer),
            found => Box::pin(self.renewed(id, found.ok())).await,
        }
    }

    fn follow(&self, change: &Change) {
        change.retired.iter().for_each(|data| self.forget(data));
        self.warmup.add(&change.layer.data);
    }

    /// Every id in order, with its layer or why that cannot be served.
    pub fn layers(&self) -> Vec<(String, Result<Arc<Layer>, Error>)> {
        self.catalog.list()
    }

    /// Starts to take a body for the layer `id`, of at least `size` bytes. It blocks on the disk.
    pub fn begin_upload(
        &self,
        id: &str,
        size: usize,
        if_exists: IfExists,
    ) -> Result<Upload, Error> {
        self.catalog.begin_upload(id, size, if_exists)
    }

    /// Makes the body a layer, durably, or changes nothing. Also says whether the id is new.
    pub async fn put(
        self: &Arc<Self>,
        id: &str,
        upload: Upload,
        options: LayerOptions,
        if_exists: IfExists,
    ) -> Result<(Arc<Layer>, bool), Error> {
        let (engine, id) = (Arc::clone(self), id.to_owned());
        blocking(move || {
            let change = engine
                .catalog
                .put(&id, upload, options, if_exists, |dataset| engine.verify(dataset))?;
            engine.follow(&change);
            tracing::info!(layer = id, created = change.created, "layer stored");
            Ok((change.layer, change.created))
        })
        .await
    }

    /// Removes a stored layer.
    pub async fn delete(self: &Arc<Self>, id: &str) -> Result<(), Error> {
        let (engine, id) = (Arc::clone(self), id.to_owned());
        blocking(move || {
            engine.catalog.delete(&id)?.iter().for_each(|data| engine.forget(data));
            engine.catalog.finish_deletions();
            tracing::info!(layer = id, "layer deleted");
            Ok(())
        })
        .await
    }

    /// Saves a JSON object of rendering parameters as a layer's style.
    pub async fn set_style(
        self: &Arc<Self>,
        id: &str,
        json: &[u8],
        if_exists: IfExists,
    ) -> Result<Arc<Layer>, Error> {
        self.layer(id).await?;
        let (engine, id, style) = (Arc::clone(self), id.to_owned(), Parameters::from_json(json)?);
        blocking(move || engine.catalog.set_style(&id, style, if_exists)).await
    }

    /// Building reads, and so verifies, the levels that it replaces.
    fn verify(&self, upload: &Dataset) -> Result<(), Error> {
        let pools = self.scheduler.pools();
        upload.original.check_decoded_size()?;
        let raster = upload.ready_blocking(pools)?;
        warmup::verify(&raster, &self.scheduler)?;
        upload.save_verifications(&raster)
    }

    /// Frees what is cached of a file that is gone. A mosaic's blocks are left to be evicted.
    pub(crate) fn forget(&self, data: &LayerSource) {
        if let Some(vectors) = data.vectors() {
            self.geometries.forget(vectors);
            self.overlays.buffers.forget();
        }
        for raster in data.lone_raster().iter().flat_map(|dataset| dataset.rasters()) {
            self.scheduler.pools().blocks.forget(raster);
            self.scheduler.gpu().iter().for_each(|gpu| gpu.decoder.forget(raster));
        }
    }
}
