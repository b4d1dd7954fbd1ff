//! Unlisted layers: rasters that a request names by path or URL.

use std::path::Path;
use std::sync::Arc;

use moka::future::Cache;
use moka::policy::EvictionPolicy;

use super::LiveCatalog;
use super::entry::{Entry, Origin};
use crate::Error;
use crate::layer::{Content, Layer, RasterLayer, Record, SharedSource, SourceDefinition};
use crate::source::{FileSource, LayerOptions, RasterSource};
use crate::style::StyleCache;
use crate::threads::blocking;

/// The memory budget of all open files.
const MAX_BYTES: usize = 256 << 20;
/// What an open file is taken to cost: for its styles and views, and for each entry of its block
/// table.
const BYTES_PER_FILE: usize = 128 << 10;
const BYTES_PER_BLOCK: usize = 24;
/// The copy of a file that arrived whole counts at 1/N of its size, which keeps all within 16 GiB of disk.
const DISK_BYTES_PER_BYTE: u64 = 64;
const STYLES_PER_FILE: usize = 16;

/// LRU cache of the layers that were opened by URL.
#[derive(Debug)]
pub(super) struct UrlLayers(Cache<String, Arc<Entry>, foldhash::fast::RandomState>);

impl Default for UrlLayers {
    fn default() -> Self {
        let weigh = |_: &String, entry: &Arc<Entry>| {
            let rasters = entry.layer.iter().filter_map(|layer| layer.source.rasters());
            let blocks: usize = rasters
                .filter_map(|rasters| rasters.raster())
                .flat_map(|raster| raster.images())
                .map(|image| image.blocks().len())
                .sum();
            let files = entry.layer.iter().filter_map(|layer| layer.source.files());
            let copied: u64 = files.map(|files| files.watch().copied_bytes()).sum();
            (BYTES_PER_FILE + blocks * BYTES_PER_BLOCK + (copied / DISK_BYTES_PER_BYTE) as usize)
                .min(MAX_BYTES / 2) as u32
        };
        let builder = Cache::builder()
            .max_capacity(MAX_BYTES as u64)
            .weigher(weigh)
            .eviction_policy(EvictionPolicy::lru());
        Self(builder.build_with_hasher(foldhash::fast::RandomState::default()))
    }
}

/// A layer that caches up to `styles` styles.
pub(super) fn unlisted_layer(url: &str, source: SharedSource, styles: usize) -> Layer {
    // The id is the file's stem, which stays the same when a signed URL is renewed.
    let stem = Path::new(url.split('?').next().unwrap_or(url)).file_stem();
    let id = stem.map_or("default".into(), |stem| stem.to_string_lossy());
    let image_styles = StyleCache::with_capacity(styles);
    Layer { image_styles, ..Layer::new(&id, LayerOptions::default(), source) }
}

impl LiveCatalog {
    /// The unlisted layer of the raster at a path or URL that `--allow` allows. Like a listed
    /// layer, it is checked for changes at most once a second.
    pub async fn layer_at(self: &Arc<Self>, url: &str) -> Result<Arc<Layer>, Error> {
        let layer = self.unlisted(url).await?;
        let refusal = || Error::Unusable("url: it names a cube, which /zarr reads".into());
        layer.source.single_raster().is_some().then_some(layer).ok_or_else(refusal)
    }

    /// Like [`Self::layer_at`], for a NetCDF file, a Zarr store or a GRIB file.
    pub async fn cube_at(self: &Arc<Self>, url: &str) -> Result<Arc<Layer>, Error> {
        let layer = self.unlisted(url).await?;
        layer.source.rasters().ok_or_else(Error::task_failed)?.cube_file()?;
        Ok(layer)
    }

    async fn unlisted(self: &Arc<Self>, url: &str) -> Result<Arc<Layer>, Error> {
        if let Some(entry) = self.by_url.0.get(url).await {
            let layer = entry.layer.clone()?;
            let has_remote_change =
                layer.source.files().is_some_and(|files| files.watch().has_changed());
            if !(entry.needs_check() || has_remote_change)
                || !Box::pin(self.retire_if_stale(entry)).await?
            {
                return Ok(layer);
            }
            self.by_url.0.invalidate(url).await;
        }
        let (live, owned_url) = (Arc::clone(self), url.to_owned());
        let open = blocking(move || live.open_unlisted(owned_url).map(Arc::new));
        let entry = Box::pin(self.by_url.0.try_get_with_by_ref(url, open)).await;
        entry.map_err(|error| Error::clone(&error))?.layer.clone()
    }

    /// Whether the entry must be opened again. What is cached of a changed file is freed.
    async fn retire_if_stale(self: &Arc<Self>, entry: Arc<Entry>) -> Result<bool, Error> {
        let (live, source) = (Arc::clone(self), Arc::clone(&entry.layer.clone()?.source));
        for watch in source.watches() {
            watch.check().await;
        }
        blocking(move || {
            if !source.has_changed() {
                return Ok(entry.is_stale());
            }
            source.single_raster().inspect(|dataset| dataset.discard_derived());
            live.forget(&source);
            Ok(true)
        })
        .await
    }

    fn open_unlisted(&self, url: String) -> Result<Entry, Error> {
        let options = LayerOptions::default();
        let rasters = match self.catalog.files().for_links().open(&url, &options)? {
            // As in TiTiler, a file's name implies nothing.
            FileSource::Raster(dataset) => RasterSource::of_file(dataset),
            FileSource::Scenes(rasters) if rasters.is_cube() => rasters,
            _ => {
                let cause = "url: it names a vector file or a catalog, not a GeoTIFF";
                return Err(Error::Unusable(cause.into()));
            }
        };
        let source: SharedSource = Arc::new(RasterLayer(rasters));
        let source = self.same_source(&source).unwrap_or(source);
        let layer = unlisted_layer(&url, source, STYLES_PER_FILE);
        let record = Record { content: Content::Source(SourceDefinition { url }), options };
        let entry = Entry::new(Origin::Stored(Some(record)), Ok(Arc::new(layer)));
        // Opening counts as this second's check.
        entry.needs_check();
        Ok(entry)
    }

    /// A source of the same raster that is open under another name, so that cached blocks and built
    /// overviews are shared.
    fn same_source(&self, source: &SharedSource) -> Option<SharedSource> {
        let unlisted = self.by_url.0.iter().map(|(_, entry)| entry.layer.clone());
        let mut layers =
            unlisted.chain(self.layers().into_iter().map(|(_, layer)| layer)).flatten();
        let is_same = |rasters: &Arc<RasterSource>| {
            rasters.fingerprint == source.fingerprint() && !rasters.watch.has_changed()
        };
        layers
            .find(|layer| layer.source.rasters().is_some_and(is_same))
            .map(|layer| Arc::clone(&layer.source))
    }
}
