//! Finished tiles, weighed in bytes. Equal requests that arrive together share one render.
//! Behind them may stand a cache that replicas share.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::TryFutureExt;
use moka::future::Cache;
use moka::policy::EvictionPolicy;
use tilery_config::Settings;
use tilery_decode::{CacheMetrics, resident_bytes};
use tilery_remote::SharedCache;
use tilery_vector::Thinning;

use crate::Error;
use crate::cache_key::CacheKey;
use crate::metrics::{Backend, Metrics};

/// Bookkeeping for one entry, which would otherwise let blank tiles overrun the budget.
const ENTRY_BYTES: usize = 400;

/// A hash of everything that decides an image's pixels.
pub(super) type TileKey = u128;
/// An encoded image, the back end that drew it, and what a vector tile lacks.
pub(super) type Tile = (Bytes, Backend, Thinning);

#[derive(Debug)]
pub(crate) struct TileCache {
    tiles: Option<Cache<TileKey, Tile, foldhash::fast::RandomState>>,
    metrics: CacheMetrics,
    shared: Option<(Arc<SharedCache>, CacheMetrics)>,
}

impl TileCache {
    pub(crate) fn new(settings: &Settings, metrics: &Metrics) -> Result<Self, Error> {
        let budget = settings.tile_cache;
        let shared = (settings.shared_cache.as_ref())
            .map(|url| SharedCache::open(url.reveal(), settings.shared_cache_ttl))
            .transpose()?;
        // Least recently used, so that the tiles of a replaced layer, however popular, make way.
        let builder = Cache::builder()
            .max_capacity(budget as u64)
            .eviction_policy(EvictionPolicy::lru())
            .weigher(|_, (bytes, ..): &Tile| {
                u32::try_from(resident_bytes(bytes.len()) + ENTRY_BYTES).unwrap_or(u32::MAX)
            });
        Ok(Self {
            tiles: (budget > 0)
                .then(|| builder.build_with_hasher(foldhash::fast::RandomState::default())),
            metrics: metrics.tile_cache.clone(),
            shared: shared.map(|cache| (cache, metrics.shared_cache.clone())),
        })
    }

    /// The tile, and whether it was a hit: whether some other request's render made it.
    pub(crate) async fn get_or_render(
        &self,
        key: TileKey,
        render: impl Future<Output = Result<Tile, Error>>,
    ) -> Result<(Tile, bool), Error> {
        let mut was_shared = false;
        // Pinned here, so that its large state is not held a second time by what awaits it.
        let render = std::pin::pin!(render);
        let obtain = async {
            if let Some(tile) = self.get_shared(key).await {
                was_shared = true;
                return Ok(tile);
            }
            render.await.inspect(|tile| self.share(key, tile))
        };
        let outcome = match &self.tiles {
            None => obtain.await.map(|tile| (tile, false)),
            Some(tiles) => {
                match tiles.entry(key).or_try_insert_with(obtain.map_ok(trimmed)).await {
                    Ok(entry) => Ok((entry.value().clone(), !entry.is_fresh())),
                    Err(error) => Err(Error::clone(&error)),
                }
            }
        };
        self.metrics.count(matches!(outcome, Ok((_, true))));
        outcome.map(|(tile, was_here)| (tile, was_here || was_shared))
    }

    /// Another content coding of a cached tile. It is cheap to make, so it is neither shared nor
    /// counted.
    pub(crate) async fn get_or_convert(
        &self,
        key: TileKey,
        convert: impl Future<Output = Result<Vec<u8>, Error>>,
    ) -> Result<Bytes, Error> {
        let convert = convert.map_ok(|file| trimmed((file.into(), Backend::Cpu, Thinning::None)));
        let tile = match &self.tiles {
            None => convert.await,
            Some(tiles) => tiles.try_get_with(key, convert).await.map_err(|error| (*error).clone()),
        };
        Ok(tile?.0)
    }

    /// Looks a tile up in the shared cache, where an entry is one byte for the back end and the
    /// thinning, and then the file.
    async fn get_shared(&self, key: TileKey) -> Option<Tile> {
        let (cache, metrics) = self.shared.as_ref()?;
        let tile = Box::pin(cache.get(key)).await.and_then(|entry| {
            let (&flags, file) = entry.split_first()?;
            let backend = [Backend::Cpu, Backend::Gpu][usize::from(flags & 1)];
            Some((
                Bytes::copy_from_slice(file),
                backend,
                *Thinning::ALL.get(usize::from(flags >> 1))?,
            ))
        });
        metrics.count(tile.is_some());
        tile
    }

    fn share(&self, key: TileKey, (file, backend, thinning): &Tile) {
        if let Some((cache, _)) = &self.shared {
            cache.set(key, &[&[*backend as u8 | (*thinning as u8) << 1], file]);
        }
    }

    /// Brings the size gauge up to date.
    pub(crate) async fn measure(&self) {
        if let Some(tiles) = &self.tiles {
            tiles.run_pending_tasks().await;
            self.metrics.bytes.set(tiles.weighted_size() as i64);
        }
    }
}

/// A tile in memory of exactly its size, which is what the cache weighs.
fn trimmed((file, backend, thinning): Tile) -> Tile {
    (Vec::from(file).into_boxed_slice().into(), backend, thinning)
}

/// The key of the image that these fields describe.
pub(super) fn tile_key(fields: &CacheKey) -> TileKey {
    let hash = fields.finish();
    TileKey::from_le_bytes(std::array::from_fn(|index| hash.as_bytes()[index]))
}
