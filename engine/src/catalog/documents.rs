//! STAC items and MosaicJSON files that a request names by path or URL, and layers of their assets.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::UNIX_EPOCH;

use moka::future::Cache;
use moka::policy::EvictionPolicy;
use tilery_catalogs::{Catalog, Content};
use tokio::sync::OnceCell;

use super::LiveCatalog;
use super::by_url::unlisted_layer;
use crate::Error;
use crate::cache_key::CacheKey;
use crate::layer::{Layer, RasterLayer};
use crate::source::{CatalogOptions, NamedBand, RasterSource, SourceFiles, Version, Watch};
use crate::threads::blocking;

/// The documents that are kept have this many items in all, where each counts as some more.
const MAX_ITEMS: u64 = 1 << 20;
const ITEMS_FOR_DOCUMENT: usize = 256;
/// Layers of several assets keep their files open, so only the latest are kept.
const MAX_BAND_LAYERS: u64 = 256;
/// Each list of files that a mosaic's tiles have needs a style of its own.
const STYLES_PER_MOSAIC: usize = 512;
const STYLES_PER_ITEM: usize = 16;

/// A STAC item or a MosaicJSON that a request names.
#[derive(Debug)]
pub struct NamedDocument {
    /// What the file holds.
    pub content: Content,
    url: String,
    version: Version,
    /// When the files were last checked for changes, in Unix seconds.
    checked: AtomicU64,
    mosaic: OnceCell<Arc<Layer>>,
}

/// LRU caches of documents by their address, and of layers by their bands.
#[derive(Debug)]
pub(super) struct Documents {
    by_url: Cache<String, Arc<NamedDocument>>,
    by_bands: Cache<blake3::Hash, Arc<Layer>>,
}

impl Default for Documents {
    fn default() -> Self {
        let weigh = |_: &String, document: &Arc<NamedDocument>| {
            let items = document.catalog().map_or(0, |catalog| catalog.items.len());
            (ITEMS_FOR_DOCUMENT + items).min(MAX_ITEMS as usize / 2) as u32
        };
        let by_url = Cache::builder().max_capacity(MAX_ITEMS).weigher(weigh);
        let by_bands = Cache::builder().max_capacity(MAX_BAND_LAYERS);
        Self {
            by_url: by_url.eviction_policy(EvictionPolicy::lru()).build(),
            by_bands: by_bands.eviction_policy(EvictionPolicy::lru()).build(),
        }
    }
}

impl NamedDocument {
    fn catalog(&self) -> Option<&Catalog> {
        match &self.content {
            Content::Item(catalog) | Content::Items(catalog) => Some(catalog),
            Content::Mosaic(mosaic) => Some(&mosaic.catalog),
            Content::Api(_) => None,
        }
    }

    /// Whether the document or its mosaic's files have changed. That is checked once a second.
    async fn is_stale(self: &Arc<Self>) -> Result<bool, Error> {
        let second = UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs());
        if self.checked.swap(second, Ordering::Relaxed) == second {
            return Ok(self.version.watch.has_changed());
        }
        self.version.watch.check().await;
        let document = Arc::clone(self);
        blocking(move || {
            let Self { version, mosaic, .. } = &*document;
            let rasters = mosaic.get().and_then(|layer| layer.source.rasters());
            Ok(version.watch.has_changed()
                || version.has_local_change()
                || rasters.is_some_and(|rasters| rasters.has_changed()))
        })
        .await
    }
}

impl LiveCatalog {
    /// The STAC item or MosaicJSON at a path or URL that `--allow` allows.
    pub async fn document_at(self: &Arc<Self>, url: &str) -> Result<Arc<NamedDocument>, Error> {
        let cache = &self.documents.by_url;
        if let Some(document) = cache.get(url).await {
            if !document.is_stale().await? {
                return Ok(document);
            }
            cache.invalidate(url).await;
        }
        let (live, owned_url) = (Arc::clone(self), url.to_owned());
        let read = blocking(move || {
            let (content, version) = live.catalog.files().read_document(&owned_url)?;
            let (checked, mosaic) = Default::default();
            Ok(Arc::new(NamedDocument { content, url: owned_url, version, checked, mosaic }))
        });
        Box::pin(cache.try_get_with_by_ref(url, read)).await.map_err(|error| Error::clone(&error))
    }

    /// The unlisted layer of all a document's items, whose scenes keep the items' order.
    pub async fn mosaic_of(
        self: &Arc<Self>,
        document: &Arc<NamedDocument>,
    ) -> Result<Arc<Layer>, Error> {
        let open = || {
            let (live, document) = (Arc::clone(self), Arc::clone(document));
            blocking(move || {
                let options = CatalogOptions {
                    is_mosaic: true,
                    is_physical: false,
                    is_sorted_by_date: false,
                    fingerprint: document.version.fingerprint,
                    watch: Watch::default(),
                    has_changed: None,
                    snapshot_stem: None,
                    search: None,
                };
                let catalog = document.catalog().cloned().unwrap_or_default();
                let rasters = live.catalog.files().for_links().catalog_source(catalog, options)?;
                let source = Arc::new(RasterLayer(rasters));
                Ok(Arc::new(unlisted_layer(&document.url, source, STYLES_PER_MOSAIC)))
            })
        };
        document.mosaic.get_or_try_init(open).await.cloned()
    }

    /// The unlisted layer of some bands of files, each with its index from 0. `url` names it.
    pub async fn layer_of_bands(
        &self,
        url: &str,
        bands: &[(&Arc<RasterSource>, u32)],
    ) -> Result<Arc<Layer>, Error> {
        let mut key = CacheKey::new(&blake3::hash(url.as_bytes()));
        for (file, band) in bands {
            // A file that was opened again has the same content, but not the same blocks.
            key.field(Arc::as_ptr(file.single_file().ok_or_else(Error::task_failed)?).addr() as u64);
            key.field(*band);
        }
        let make = async {
            let named = bands.iter().zip(1..).filter_map(|((file, band), number): (_, u32)| {
                Some(NamedBand::of_file(
                    &format!("b{number}"),
                    Arc::clone(file.single_file()?),
                    *band,
                ))
            });
            let source = Arc::new(RasterLayer(RasterSource::of_bands(named.collect())));
            Arc::new(unlisted_layer(url, source, STYLES_PER_ITEM))
        };
        Ok(self.documents.by_bands.get_with(key.finish(), make).await)
    }
}
