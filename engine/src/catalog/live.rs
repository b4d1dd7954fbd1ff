//! The catalog of a running server: kept current, with caches that follow its changes.

use std::path::Path;
use std::sync::Arc;

use super::Catalog;
use super::by_url::UrlLayers;
use super::cube_arrays::CubeArrays;
use super::documents::Documents;
use super::overviews::OverviewQueue;
use super::refresh::Swap;
use super::scope::Scope;
use super::sync::CatalogSync;
use super::warmup::{WarmupQueue, verify_raster};
use crate::Error;
use crate::layer::{Layer, Services, SharedSource};
use crate::params::Parameters;
use crate::source::{Dataset, FileOpener, LayerOptions, RemoteProxy};
use crate::store::{IfExists, Upload};
use crate::threads::blocking;
use crate::tile::Planner;

/// Finds, adds and removes layers. It warms up new sources, and evicts old ones from the caches.
#[derive(Debug)]
pub struct LiveCatalog {
    pub(super) catalog: Catalog,
    pub(super) sync: CatalogSync,
    pub(super) warmup: WarmupQueue,
    pub(super) overviews: OverviewQueue,
    pub(super) by_url: UrlLayers,
    pub(super) documents: Documents,
    pub(super) cube_arrays: CubeArrays,
    planner: Arc<Planner>,
}

impl LiveCatalog {
    pub(crate) fn new(catalog: Catalog, services: &Services) -> Result<Arc<Self>, Error> {
        let (planner, overviews) =
            (Arc::clone(&services.planner), OverviewQueue::start(services.clone())?);
        if planner.scheduler().gpu().is_some() {
            let scheduler = Arc::clone(planner.scheduler());
            catalog.files().wkb_decoder.set(scheduler).ok();
        }
        let warmup = WarmupQueue::start(Arc::clone(&planner))?;
        for layer in catalog.list().into_iter().filter_map(|(_, layer)| layer.ok()) {
            warmup.add(&layer.source);
            overviews.add(&layer);
        }
        Ok(Arc::new(Self {
            catalog,
            sync: CatalogSync::new(),
            warmup,
            overviews,
            by_url: UrlLayers::default(),
            documents: Documents::default(),
            cube_arrays: CubeArrays::default(),
            planner,
        }))
    }

    /// The opener of files outside the store, which enforces `--allow`.
    pub(crate) fn files(&self) -> &FileOpener {
        self.catalog.files()
    }

    /// Opens a command's source argument: a file, a folder, a URL or stored layers.
    pub fn open_named(&self, source: &Path, options: &LayerOptions) -> Result<Arc<Layer>, Error> {
        self.catalog.open_named(source, options)
    }

    /// A proxy for the layer's file, if that is remote or in the shared store.
    pub(super) async fn remote_source(&self, layer: &Layer) -> Result<Option<RemoteProxy>, Error> {
        let Some(entry) = self.catalog.entry(&layer.id) else { return Ok(None) };
        // A catalog's document is not its data, and may hold signed URLs.
        if layer.source.rasters().is_some() {
            layer.source_path()?;
        }
        self.catalog.opener.proxy(&entry).await
    }

    /// One layer, reopened first if its files have changed. A large mosaic is reopened afterwards.
    pub(super) async fn current(self: &Arc<Self>, id: &str) -> Result<Arc<Layer>, Error> {
        for id in self.catalog.ids_to_refresh(id) {
            let live = Arc::clone(self);
            let is_slow =
                self.catalog.entry(&id).is_some_and(|entry| entry.is_checked_in_background());
            let refresh = move || {
                // A long check must not take the cores from tiles.
                let threads = is_slow.then(|| &*live.planner.scheduler().pools().background);
                let changes = live.catalog.refresh(&id, threads);
                changes.iter().for_each(|change| live.update_caches(change));
                Ok(())
            };
            if is_slow {
                tokio::task::spawn_blocking(refresh);
            } else {
                blocking(refresh).await?;
            }
        }
        match self.catalog.get(id) {
            Ok(layer) if layer.source.watches().is_empty() => Ok(layer),
            layer => Box::pin(self.revalidated(id, layer.ok())).await,
        }
    }

    pub(super) fn update_caches(&self, swap: &Swap) {
        swap.retired.iter().for_each(|source| self.forget(source));
        if let Some(layer) = &swap.added {
            self.warmup.add(&layer.source);
            self.overviews.add(layer);
        }
    }

    /// Every id in order, with its layer or the reason why that cannot be served.
    pub(super) fn layers(&self) -> Vec<(String, Result<Arc<Layer>, Error>)> {
        self.catalog.list()
    }

    /// Starts an upload of at least `size` bytes for the layer `id`. Blocks on the disk.
    pub(super) fn begin_upload(
        &self,
        id: &str,
        size: usize,
        if_exists: IfExists,
    ) -> Result<Upload, Error> {
        self.catalog.begin_upload(id, size, if_exists)
    }

    /// Stores an upload as a layer, atomically and durably. Also returns whether the id is new.
    pub(super) async fn put(
        self: &Arc<Self>,
        id: &str,
        upload: Upload,
        options: LayerOptions,
        (if_exists, scope): (IfExists, Scope),
    ) -> Result<(Arc<Layer>, bool), Error> {
        let (live, id) = (Arc::clone(self), id.to_owned());
        blocking(move || {
            let verify = |dataset: &Dataset| live.verify(dataset);
            let change = live.catalog.put(&id, upload, options, (if_exists, &scope), verify)?;
            let added = Some(Arc::clone(&change.layer));
            live.update_caches(&Swap { added, retired: change.retired });
            tracing::info!(layer = id, created = change.created, "layer stored");
            Ok((change.layer, change.created))
        })
        .await
    }

    /// Removes a stored layer.
    pub(super) async fn delete(self: &Arc<Self>, id: &str) -> Result<(), Error> {
        let (live, id) = (Arc::clone(self), id.to_owned());
        blocking(move || {
            live.catalog.delete(&id)?.iter().for_each(|source| live.forget(source));
            live.catalog.store().remove_stale_tombstones();
            tracing::info!(layer = id, "layer deleted");
            Ok(())
        })
        .await
    }

    /// Saves a JSON object of rendering parameters as a layer's style.
    pub(super) async fn set_style(
        self: &Arc<Self>,
        id: &str,
        json: &[u8],
        if_exists: IfExists,
    ) -> Result<Arc<Layer>, Error> {
        self.current(id).await?;
        let (live, id, style) = (Arc::clone(self), id.to_owned(), Parameters::from_json(json)?);
        let layer = blocking(move || live.catalog.set_style(&id, style, if_exists)).await?;
        self.overviews.add(&layer);
        Ok(layer)
    }

    /// Decodes every block of an uploaded raster. Building overviews verifies the levels that it rewrites.
    fn verify(&self, upload: &Dataset) -> Result<(), Error> {
        let pools = self.planner.scheduler().pools();
        upload.original.check_decoded_size()?;
        let raster = upload.ready_blocking(pools)?;
        verify_raster(&raster, self.planner.scheduler())?;
        upload.save_verifications(&raster)
    }

    /// Evicts a source from the caches. A mosaic's blocks are left to age out.
    pub(crate) fn forget(&self, source: &SharedSource) {
        let scheduler = self.planner.scheduler();
        if let Some(vectors) = source.vectors() {
            self.planner.features().projected.forget(vectors);
            self.planner.features().overlays.forget();
        }
        for raster in source.single_raster().iter().flat_map(|dataset| dataset.rasters()) {
            scheduler.pools().blocks.forget(raster);
            scheduler.gpu().iter().for_each(|gpu| gpu.decoder.forget(raster));
        }
    }
}
