//! Rasters that requests name by their address, with no layer.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::UNIX_EPOCH;

use moka::future::Cache;
use moka::policy::EvictionPolicy;

use super::style::Styles;
use crate::Error;
use crate::engine::Engine;
use crate::layer::{Content, LayerOptions, LayerSource, Record};
use crate::schedule::{blocking, lost_work};
use crate::source::{RasterSource, is_repointed};

/// An open file holds its table of blocks. Each also counts for its styles and its views.
const KEPT_BYTES: u64 = 256 << 20;
const BYTES_FOR_A_FILE: usize = 128 << 10;
const BYTES_FOR_A_BLOCK: usize = 24;

/// An open raster.
#[derive(Debug)]
pub(crate) struct UrlSource {
    pub(crate) rasters: Arc<RasterSource>,
    pub(crate) styles: Styles,
    /// The second in which it was last compared with what its address names.
    checked: AtomicU64,
}

/// Those that were named last.
#[derive(Debug)]
pub(crate) struct UrlSources(Cache<String, Arc<UrlSource>, foldhash::fast::RandomState>);

impl Default for UrlSources {
    fn default() -> Self {
        let weight = |_: &String, named: &Arc<UrlSource>| {
            let blocks: usize = named.rasters.first().images().map(|own| own.blocks().len()).sum();
            (BYTES_FOR_A_FILE + blocks * BYTES_FOR_A_BLOCK).min(KEPT_BYTES as usize / 2) as u32
        };
        let builder = Cache::builder().max_capacity(KEPT_BYTES).weigher(weight);
        let builder = builder.eviction_policy(EvictionPolicy::lru());
        Self(builder.build_with_hasher(foldhash::fast::RandomState::default()))
    }
}

impl Engine {
    /// The raster at an address that the operator allows. It is checked for changes once a second.
    pub(crate) async fn by_url(self: &Arc<Self>, url: &str) -> Result<Arc<UrlSource>, Error> {
        if let Some(named) = self.named.0.get(url).await {
            let second = second();
            let is_due = named.checked.load(Ordering::Relaxed) != second
                && named.checked.swap(second, Ordering::Relaxed) != second;
            if is_due {
                named.rasters.watch.check().await;
            } else if !named.rasters.watch.has_changed() {
                return Ok(named);
            }
            let (engine, own, address) = (Arc::clone(self), Arc::clone(&named), url.to_owned());
            if !blocking(move || Ok(engine.retire_if_stale(&own, &address))).await? {
                return Ok(named);
            }
            self.named.0.invalidate(url).await;
        }
        let (engine, address) = (Arc::clone(self), url.to_owned());
        let open = Box::pin(blocking(move || engine.open_named(&address)));
        self.named.0.try_get_with_by_ref(url, open).await.map_err(|error| Error::clone(&error))
    }

    fn open_named(&self, url: &str) -> Result<Arc<UrlSource>, Error> {
        let content = Content::Source { url: url.into() };
        let record = Record { content, options: LayerOptions::default() };
        let LayerSource::Raster(opened) =
            self.catalog.opener.open(&record, |_| Err(lost_work()))?
        else {
            return Err(Error::Unusable("url: it names a vector file, not a GeoTIFF".into()));
        };
        // A file that is open under another name shares its cached blocks and its built overviews.
        let layers = self.layers().into_iter();
        let served = layers.filter_map(|(_, layer)| layer.ok()?.data.rasters().cloned());
        let mut known = self.named.0.iter().map(|(_, own)| Arc::clone(&own.rasters)).chain(served);
        let is_same = |own: &Arc<RasterSource>| {
            own.fingerprint == opened.fingerprint && !own.watch.has_changed()
        };
        let rasters = known.find(is_same).unwrap_or(opened);
        Ok(Arc::new(UrlSource { rasters, styles: Styles::default(), checked: second().into() }))
    }

    /// Whether the file has changed, or a link in its address now leads elsewhere.
    fn retire_if_stale(&self, named: &UrlSource, url: &str) -> bool {
        let raster = named.rasters.first();
        if raster.has_changed() {
            named.rasters.datasets[0].discard_derived();
            self.forget(&LayerSource::Raster(Arc::clone(&named.rasters)));
            return true;
        }
        is_repointed(url, raster.source().path())
    }
}

fn second() -> u64 {
    UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs())
}
