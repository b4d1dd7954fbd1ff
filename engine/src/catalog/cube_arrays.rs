//! Unlisted layers of the variables of cubes that a request names by path or URL.

use std::sync::Arc;

use moka::future::Cache;
use moka::policy::EvictionPolicy;

use super::LiveCatalog;
use super::by_url::unlisted_layer;
use crate::Error;
use crate::cache_key::CacheKey;
use crate::layer::{Layer, RasterLayer};
use crate::source::CubeArray;
use crate::threads::blocking;

/// The layers that are kept have this many bands in all, where each layer counts as some more.
const MAX_BANDS: u64 = 1 << 18;
const BANDS_FOR_LAYER: usize = 64;
/// A client that steps through time with `bidx` needs a style for each step.
const STYLES_PER_ARRAY: usize = 1024;

/// One variable of a cube, as a layer.
#[derive(Debug)]
pub struct NamedArray {
    /// The layer, whose source is one scene.
    pub layer: Arc<Layer>,
    /// What the layer's bands are.
    pub array: CubeArray,
    /// The cube, which keeps the files that were unpacked for it.
    _cube: Arc<Layer>,
}

/// LRU cache of variables by their cube's content, their name and their selection.
#[derive(Debug)]
pub(super) struct CubeArrays(Cache<blake3::Hash, Arc<NamedArray>>);

impl Default for CubeArrays {
    fn default() -> Self {
        let weigh = |_: &blake3::Hash, named: &Arc<NamedArray>| {
            (BANDS_FOR_LAYER + named.array.open.as_ref().map_or(0, |(_, bands)| bands.len())) as u32
        };
        let builder = Cache::builder().max_capacity(MAX_BANDS).weigher(weigh);
        Self(builder.eviction_policy(EvictionPolicy::lru()).build())
    }
}

impl LiveCatalog {
    /// A variable of the cube at a path or URL that `--allow` allows, narrowed by TiTiler's `sel`.
    pub async fn array_at(
        self: &Arc<Self>,
        url: &str,
        variable: &str,
        sel: &[&str],
    ) -> Result<Arc<NamedArray>, Error> {
        let cube = self.cube_at(url).await?;
        let key = CacheKey::new(&cube.source.fingerprint()).field(variable).field(sel).finish();
        if let Some(named) = self.cube_arrays.0.get(&key).await {
            return Ok(named);
        }
        let (url, variable) = (url.to_owned(), variable.to_owned());
        let sel: Vec<_> = sel.iter().map(|&text| text.to_owned()).collect();
        let make = blocking(move || {
            let sel: Vec<_> = sel.iter().map(String::as_str).collect();
            let rasters = cube.source.rasters().ok_or_else(Error::task_failed)?;
            let (rasters, array) = rasters.cube_array(&variable, &sel)?;
            let layer =
                Arc::new(unlisted_layer(&url, Arc::new(RasterLayer(rasters)), STYLES_PER_ARRAY));
            Ok(Arc::new(NamedArray { layer, array, _cube: cube }))
        });
        Box::pin(self.cube_arrays.0.try_get_with(key, make))
            .await
            .map_err(|error| Error::clone(&error))
    }
}
