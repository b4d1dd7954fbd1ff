//! Finished tiles, weighed in bytes. Equal requests that arrive together share one render.

use bytes::Bytes;
use moka::future::Cache;
use moka::policy::EvictionPolicy;
use tilery_decode::{CacheMetrics, resident_bytes};

use crate::{Backend, Error};

/// Bookkeeping for one entry, which would otherwise let blank tiles overrun the budget.
const ENTRY_BYTES: usize = 400;

/// A hash of everything that decides an image's pixels.
pub(crate) type Key = u128;
pub(crate) type Tile = (Bytes, Backend);

#[derive(Debug)]
pub(crate) struct TileCache {
    tiles: Option<Cache<Key, Tile, foldhash::fast::RandomState>>,
    metrics: CacheMetrics,
}

impl TileCache {
    pub(crate) fn new(budget: usize, metrics: CacheMetrics) -> Self {
        // Least recently used, so that the tiles of a replaced layer, however popular, make way.
        let builder = Cache::builder()
            .max_capacity(budget as u64)
            .eviction_policy(EvictionPolicy::lru())
            .weigher(|_, (bytes, _): &Tile| {
                u32::try_from(resident_bytes(bytes.len()) + ENTRY_BYTES).unwrap_or(u32::MAX)
            });
        Self {
            tiles: (budget > 0)
                .then(|| builder.build_with_hasher(foldhash::fast::RandomState::default())),
            metrics,
        }
    }

    /// The tile, and whether it was a hit: whether some other request's render made it.
    pub(crate) async fn get_or_render(
        &self,
        key: Key,
        render: impl Future<Output = Result<Tile, Error>>,
    ) -> Result<(Tile, bool), Error> {
        let outcome = match &self.tiles {
            None => render.await.map(|tile| (tile, false)),
            Some(tiles) => match tiles.entry(key).or_try_insert_with(render).await {
                Ok(entry) => Ok((entry.value().clone(), !entry.is_fresh())),
                Err(error) => Err(Error::clone(&error)),
            },
        };
        self.metrics.count(matches!(outcome, Ok((_, true))));
        outcome
    }

    /// Brings the size gauge up to date.
    pub(crate) async fn measure(&self) {
        if let Some(tiles) = &self.tiles {
            tiles.run_pending_tasks().await;
            self.metrics.bytes.set(tiles.weighted_size() as i64);
        }
    }
}
