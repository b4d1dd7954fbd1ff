//! Vector layers projected into the systems that they are asked for in, within a budget.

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

/// A layer's fingerprint, and a hash of a system.
type Key = (blake3::Hash, blake3::Hash);

#[derive(Clone, Debug)]
pub(crate) struct ProjectedCache {
    kept: Cache<Key, Arc<Geometry>, foldhash::fast::RandomState>,
    pool: Arc<ThreadPool>,
    metrics: CacheMetrics,
}

impl ProjectedCache {
    pub(crate) fn new(budget: usize, pool: Arc<ThreadPool>, metrics: CacheMetrics) -> Self {
        let kibibytes = |bytes: usize| u32::try_from(bytes >> 10).unwrap_or(u32::MAX).max(1);
        // One that exceeds the budget stays alone, since projecting it for each tile would never end.
        let kept = Cache::builder()
            .max_capacity(kibibytes(budget).into())
            .eviction_policy(EvictionPolicy::lru())
            .weigher(move |_, geometry: &Arc<Geometry>| kibibytes(geometry.bytes().min(budget)))
            .build_with_hasher(foldhash::fast::RandomState::default());
        Self { kept, pool, metrics }
    }

    pub(crate) async fn get(
        &self,
        vectors: &Arc<VectorSource>,
        crs: &Crs,
    ) -> Result<Arc<Geometry>, Error> {
        let found = self.kept.get(&key(vectors, crs));
        self.metrics.count(found.is_some());
        if let Some(geometry) = found {
            return Ok(geometry);
        }
        let (cache, vectors, crs) = (self.clone(), Arc::clone(vectors), crs.clone());
        blocking(move || Ok(cache.get_blocking(&vectors, &crs))).await
    }

    /// The first caller projects, and any others wait.
    pub(crate) fn get_blocking(&self, vectors: &VectorSource, crs: &Crs) -> Arc<Geometry> {
        let prepare = || Arc::new(self.pool.install(|| vectors.geometry(crs).prepared()));
        let geometry = self.kept.get_with(key(vectors, crs), prepare);
        self.measure();
        geometry
    }

    pub(crate) fn forget(&self, vectors: &VectorSource) {
        for (key, _) in self.kept.iter().filter(|(key, _)| key.0 == vectors.fingerprint) {
            self.kept.invalidate(&*key);
        }
        self.measure();
    }

    fn measure(&self) {
        self.kept.run_pending_tasks();
        self.metrics.bytes.set(self.kept.iter().map(|(_, own)| own.bytes() as i64).sum());
    }
}

fn key(vectors: &VectorSource, crs: &Crs) -> Key {
    (vectors.fingerprint, blake3::hash(crs.definition().as_bytes()))
}
