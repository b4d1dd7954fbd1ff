//! Rasters that requests name by their address, with no layer.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::UNIX_EPOCH;

use moka::future::Cache;
use moka::policy::EvictionPolicy;
use tilery_engine::{
    Error, FileSource, LayerOptions, LiveCatalog, RasterLayer, RasterSource, SharedSource,
    blocking, is_repointed,
};

use crate::Titiler;
use crate::style::Styles;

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
#[derive(Clone, Debug)]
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

impl Titiler {
    /// The raster at an address that the operator allows. It is checked for changes once a second.
    pub(crate) async fn by_url(&self, url: &str) -> Result<Arc<UrlSource>, Error> {
        if let Some(named) = self.named.0.get(url).await {
            let second = second();
            let is_due = named.checked.load(Ordering::Relaxed) != second
                && named.checked.swap(second, Ordering::Relaxed) != second;
            if is_due {
                named.rasters.watch.check().await;
            } else if !named.rasters.watch.has_changed() {
                return Ok(named);
            }
            let (catalog, own, address) =
                (Arc::clone(self.engine.catalog()), Arc::clone(&named), url.to_owned());
            if !blocking(move || Ok(retire_if_stale(&catalog, &own, &address))).await? {
                return Ok(named);
            }
            self.named.0.invalidate(url).await;
        }
        let (catalog, named, address) =
            (Arc::clone(self.engine.catalog()), self.named.clone(), url.to_owned());
        let open = Box::pin(blocking(move || open_named(&catalog, &named, &address)));
        self.named.0.try_get_with_by_ref(url, open).await.map_err(|error| Error::clone(&error))
    }
}

fn second() -> u64 {
    UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs())
}

fn open_named(
    catalog: &LiveCatalog,
    named: &UrlSources,
    url: &str,
) -> Result<Arc<UrlSource>, Error> {
    let FileSource::Raster(dataset) = catalog.files().open(url, &LayerOptions::default())? else {
        return Err(Error::Unusable("url: it names a vector file, not a GeoTIFF".into()));
    };
    // A file that is open under another name shares its cached blocks and its built overviews.
    let opened = RasterSource::of_file(dataset);
    let layers = catalog.layers().into_iter();
    let served = layers.filter_map(|(_, layer)| layer.ok()?.source.rasters().cloned());
    let mut known = named.0.iter().map(|(_, own)| Arc::clone(&own.rasters)).chain(served);
    let is_same =
        |own: &Arc<RasterSource>| own.fingerprint == opened.fingerprint && !own.watch.has_changed();
    let rasters = known.find(is_same).unwrap_or(opened);
    Ok(Arc::new(UrlSource { rasters, styles: Styles::default(), checked: second().into() }))
}

/// Whether the file has changed, or a link in its address now leads elsewhere.
fn retire_if_stale(catalog: &LiveCatalog, named: &UrlSource, url: &str) -> bool {
    let raster = named.rasters.first();
    if raster.has_changed() {
        named.rasters.datasets[0].discard_derived();
        catalog.forget(&(Arc::new(RasterLayer(Arc::clone(&named.rasters))) as SharedSource));
        return true;
    }
    is_repointed(url, raster.source().path())
}
