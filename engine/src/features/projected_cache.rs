//! A cache of vector layers' geometry, projected into each CRS that is requested.

use std::sync::Arc;

use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use rayon::ThreadPool;
use tilery_decode::CacheMetrics;
use tilery_geo::Crs;
use tilery_rasterize::Geometry;

use crate::Error;
use crate::source::VectorSource;
use crate::threads::blocking;

/// A layer's fingerprint, and a hash of a CRS.
type Key = (blake3::Hash, blake3::Hash);

/// An LRU cache of projected, indexed and simplified geometry, within a budget in bytes.
#[derive(Clone, Debug)]
pub(crate) struct ProjectedCache {
    entries: Cache<Key, Arc<Geometry>, foldhash::fast::RandomState>,
    pool: Arc<ThreadPool>,
    metrics: CacheMetrics,
}

impl ProjectedCache {
    pub(crate) fn new(budget: usize, pool: Arc<ThreadPool>, metrics: CacheMetrics) -> Self {
        let kibibytes = |bytes: usize| u32::try_from(bytes >> 10).unwrap_or(u32::MAX).max(1);
        // A layer that exceeds the budget is cached alone, since it is too slow to project for each
        // tile.
        let entries = Cache::builder()
            .max_capacity(kibibytes(budget).into())
            .eviction_policy(EvictionPolicy::lru())
            .weigher(move |_, geometry: &Arc<Geometry>| kibibytes(geometry.bytes().min(budget)))
            .build_with_hasher(foldhash::fast::RandomState::default());
        Self { entries, pool, metrics }
    }

    pub(crate) async fn get(
        &self,
        vectors: &Arc<VectorSource>,
        crs: &Crs,
    ) -> Result<Arc<Geometry>, Error> {
        let cached = self.entries.get(&key(vectors, crs));
        self.metrics.count(cached.is_some());
        if let Some(geometry) = cached {
            return Ok(geometry);
        }
        let (cache, vectors, crs) = (self.clone(), Arc::clone(vectors), crs.clone());
        blocking(move || Ok(cache.get_blocking(&vectors, &crs))).await
    }

    /// On a miss, the first caller projects the layer and any others wait for it.
    pub(crate) fn get_blocking(&self, vectors: &VectorSource, crs: &Crs) -> Arc<Geometry> {
        let prepare = || Arc::new(self.pool.install(|| vectors.geometry(crs).prepared()));
        let geometry = self.entries.get_with(key(vectors, crs), prepare);
        self.update_metrics();
        geometry
    }

    pub(crate) fn forget(&self, vectors: &VectorSource) {
        for (key, _) in self.entries.iter().filter(|(key, _)| key.0 == vectors.fingerprint) {
            self.entries.invalidate(&*key);
        }
        self.update_metrics();
    }

    fn update_metrics(&self) {
        self.entries.run_pending_tasks();
        self.metrics
            .bytes
            .set(self.entries.iter().map(|(_, geometry)| geometry.bytes() as i64).sum());
    }
}

fn key(vectors: &VectorSource, crs: &Crs) -> Key {
    (vectors.fingerprint, blake3::hash(crs.definition().as_bytes()))
}
