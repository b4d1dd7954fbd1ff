//! Fetches the remote blocks that a plan needs: adjacent ones in one request, requests concurrently,
//! and each block once, however many tiles wait for it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use tilery_config::Settings;
use tilery_decode::{Block, CacheMetrics, Fetched, resident_bytes};
use tilery_remote::Object;
use tokio::sync::{Semaphore, SetOnce};

use crate::Error;
use crate::metrics::Metrics;
use crate::source::{RemoteFile, merge_ranges};
use crate::threads::blocking;

/// Longer runs are split, since several connections are faster than one.
const MAX_RUN_BYTES: u64 = 4 << 20;
const MAX_BLOCK: u64 = 512 << 20;
/// Fetched bytes are cached within 1/N of the block cache's budget.
const BUDGET_SHARE: usize = 8;
const ENTRY_BYTES: usize = 400;

type Key = (u64, u32);

/// A block's bytes, whether they have arrived or not.
#[derive(Debug)]
struct Slot {
    range: Range<u64>,
    bytes: SetOnce<Result<Arc<Fetched>, Error>>,
}

type Slots = Cache<Key, Arc<Slot>, foldhash::fast::RandomState>;
/// The blocks of one file that a plan is the first to need, and so must fetch.
type Claims = Vec<(Key, Arc<Slot>)>;

#[derive(Debug)]
pub(crate) struct Fetcher {
    slots: Slots,
    metrics: CacheMetrics,
}

impl Fetcher {
    pub(crate) fn new(settings: &Settings, metrics: &Metrics) -> Self {
        let weight = |_: &Key, slot: &Arc<Slot>| {
            let len = match slot.bytes.get().and_then(|bytes| bytes.as_deref().ok()) {
                Some(Fetched::Gathered(gathered)) => gathered.memory(),
                Some(Fetched::Stored(bytes)) => bytes.len(),
                _ => (slot.range.end - slot.range.start) as usize,
            };
            (resident_bytes(len) + ENTRY_BYTES) as u32
        };
        let builder = Cache::builder()
            .max_capacity((settings.block_cache / BUDGET_SHARE) as u64)
            .eviction_policy(EvictionPolicy::lru())
            .weigher(weight);
        let slots = builder.build_with_hasher(foldhash::fast::RandomState::default());
        Self { slots, metrics: metrics.remote_blocks.clone() }
    }

    /// Whether the cache has room to hold these blocks until they are read.
    pub(crate) fn can_keep(&self, blocks: &[Block]) -> bool {
        let ranges = blocks.iter().filter(|block| block.needs_fetching()).map(Block::stored_range);
        let bytes: u64 = ranges.map(|range| range.end - range.start).sum();
        self.slots.policy().max_capacity().is_some_and(|budget| bytes < budget / 2)
    }

    /// Supplies every unfetched block with its bytes.
    pub(crate) async fn fetch(&self, lists: &mut [&mut [Block]]) -> Result<(), Error> {
        let blocks = lists.iter_mut().flat_map(|list| list.iter_mut());
        let unfetched: Vec<_> = blocks.filter(|block| block.needs_fetching()).collect();
        let mut ranges = unfetched.iter().map(|block| block.stored_range());
        if ranges.any(|range| range.end - range.start > MAX_BLOCK) {
            return Err(Error::Unusable(format!(
                "a block of the remote file has over {} MiB; rewrite the file as a COG",
                MAX_BLOCK >> 20
            )));
        }
        let slots = self.request(&unfetched);
        for (block, slot) in unfetched.into_iter().zip(slots) {
            block.supply(slot.bytes.wait().await.clone()?);
        }
        Ok(())
    }

    /// Starts the requests. They outlive a cancelled tile, since others may wait for the same blocks.
    fn request(&self, blocks: &[&mut Block]) -> Vec<Arc<Slot>> {
        let mut by_file = BTreeMap::<_, (&Arc<Object>, Claims)>::new();
        let mut scattered = BTreeMap::<_, (Vec<Block>, Claims)>::new();
        let mut slots: Vec<Arc<Slot>> = Vec::with_capacity(blocks.len());
        let mut positions = foldhash::HashMap::<Key, usize>::default();
        for block in blocks {
            // The cache may be too small to hold a block even for the length of this loop.
            if let Some(&earlier) = positions.get(&block.key()) {
                slots.push(Arc::clone(&slots[earlier]));
                continue;
            }
            positions.insert(block.key(), slots.len());
            let new = || Arc::new(Slot { range: block.stored_range(), bytes: SetOnce::new() });
            let entry = self.slots.entry(block.key()).or_insert_with(new);
            self.metrics.count(!entry.is_fresh());
            if entry.is_fresh() && block.is_scattered() {
                let (blocks, claims) =
                    scattered.entry(std::ptr::from_ref(block.source())).or_default();
                blocks.push(Block::clone(block));
                claims.push((block.key(), Arc::clone(entry.value())));
            } else if entry.is_fresh()
                && let Some(RemoteFile { object, .. }) = RemoteFile::of(block.source())
            {
                let (_, claims) =
                    by_file.entry(Arc::as_ptr(object)).or_insert((object, Vec::new()));
                claims.push((block.key(), Arc::clone(entry.value())));
            }
            slots.push(entry.into_value());
        }
        for (object, mut claims) in by_file.into_values() {
            claims.sort_by_key(|(_, slot)| slot.range.start);
            let runs =
                merge_ranges(claims.iter().map(|(_, slot)| slot.range.clone()), MAX_RUN_BYTES);
            let mut claims = claims.into_iter();
            for (run, count) in runs {
                let run_claims = claims.by_ref().take(count).collect();
                tilery_remote::spawn(fill(Arc::clone(object), run, run_claims, self.slots.clone()));
            }
        }
        for (blocks, claims) in scattered.into_values() {
            tilery_remote::spawn(gather(blocks, claims, self.slots.clone()));
        }
        self.metrics.bytes.set(self.slots.weighted_size() as i64);
        slots
    }
}

async fn fill(object: Arc<Object>, run: Range<u64>, claims: Claims, slots: Slots) {
    let read = object.read(run.clone()).await.map_err(|error| Error::of_remote_read(&error));
    for (key, slot) in claims {
        let within = (slot.range.start - run.start) as usize..(slot.range.end - run.start) as usize;
        // A copy, so that no block keeps its whole run in memory.
        let fetched = read.clone().map(|bytes| Arc::new(Fetched::Stored(bytes[within].into())));
        if fetched.is_err() {
            // The failure may be transient, so the next tile retries.
            slots.invalidate(&key);
        }
        slot.bytes.set(fetched).ok();
    }
}

/// Fetches blocks of one file whose ranges are found by reading it, as in JPEG 2000 and VRTs.
async fn gather(blocks: Vec<Block>, claims: Claims, slots: Slots) {
    // Each holds a blocking thread, and the requests that it waits for may need one too.
    static RUNNING: Semaphore = Semaphore::const_new(64);
    let _permit = RUNNING.acquire().await;
    match blocking(move || Ok(Block::gather(&blocks)?)).await {
        Ok(all) => {
            for ((key, slot), gathered) in claims.into_iter().zip(all) {
                slot.bytes.set(Ok(Arc::new(gathered))).ok();
                // Inserting the slot again weighs it by its true size.
                slots.insert(key, slot);
            }
        }
        Err(error) => {
            // One block may have failed them all, so the others go before any tile is answered.
            claims.iter().for_each(|(key, _)| slots.invalidate(key));
            for (_, slot) in claims {
                slot.bytes.set(Err(error.clone())).ok();
            }
        }
    }
}
