use std::cell::Cell;
use std::sync::{Arc, OnceLock};

use parking_lot::RwLock;
use rayon::Yield;
use rayon::prelude::*;

use super::{CacheMetrics, Clock, DecodeCounts};
use crate::array::BlockKey;
use crate::{Block, DecodeError, Fetched, HostBlock, Raster};

/// Bookkeeping for one entry, which would otherwise let tiny blocks overrun the budget.
const ENTRY_BYTES: usize = 256;
/// A thread nests at most this many waits for blocks, which bounds its stack and the first tile's delay.
const MAX_NESTED_WAITS: u32 = 8;

/// Filled by the first thread that wants the block, while any others wait.
type Slot = Arc<OnceLock<Result<Arc<HostBlock>, DecodeError>>>;

/// The CPU's block cache.
#[derive(Debug)]
pub struct HostBlocks {
    budget: usize,
    slots: RwLock<Clock<BlockKey, Slot>>,
    metrics: CacheMetrics,
    decoded: DecodeCounts,
}

impl HostBlocks {
    /// An empty cache that holds at most `budget` bytes.
    pub fn new(budget: usize, metrics: CacheMetrics, decoded: DecodeCounts) -> Self {
        Self { budget, slots: RwLock::new(Clock::new(metrics.bytes.clone())), metrics, decoded }
    }

    /// The blocks, in order. Those that are not cached are decoded, in parallel.
    pub fn get_all(&self, blocks: &[Block]) -> Result<Vec<Arc<HostBlock>>, DecodeError> {
        let mut cached: Vec<_> = {
            let slots = self.slots.read();
            blocks.iter().map(|block| cached_samples(&slots, block)).collect()
        };
        let hits = cached.iter().flatten().count();
        self.metrics.hits.inc_by(hits as u64);
        if hits == blocks.len() {
            return Ok(cached.into_iter().flatten().collect());
        }
        self.metrics.misses.inc_by((blocks.len() - hits) as u64);
        // Neighbouring tiles want the same blocks at the same time. So each first decodes those that
        // no other thread has begun, and only then waits for the rest.
        let missed = blocks.par_iter().zip(&cached).filter(|(_, cached)| cached.is_none());
        let begin = |(block, _)| match self.slot(block) {
            (slot, true) => self.fill(block, &slot).map(|_| slot),
            (slot, false) => Ok(slot),
        };
        let slots = missed.map(begin).collect::<Result<Vec<_>, _>>()?;
        let missed = blocks.iter().zip(&mut cached).filter(|(_, cached)| cached.is_none());
        for ((block, cached), slot) in missed.zip(slots) {
            work_until_filled(&slot);
            *cached = Some(self.fill(block, &slot)?);
        }
        Ok(cached.into_iter().flatten().collect())
    }

    /// One block, decoded on the calling thread if it is not cached.
    pub fn get(&self, block: &Block) -> Result<Arc<HostBlock>, DecodeError> {
        let cached = cached_samples(&self.slots.read(), block);
        self.metrics.count(cached.is_some());
        cached.map_or_else(|| self.load(block), Ok)
    }

    /// One block for background work, which is cached only if that evicts nothing.
    pub fn get_without_evicting(&self, block: &Block) -> Result<Arc<HostBlock>, DecodeError> {
        let slots = self.slots.read();
        let keep = slots.contains(block.key()) || slots.bytes() + weight(block) <= self.budget;
        drop(slots);
        if keep { self.load(block) } else { self.decode(block) }
    }

    /// Attaches cached samples to remote blocks, so that they need no fetching even if evicted.
    pub fn attach_cached(&self, blocks: &mut [Block]) {
        let slots = self.slots.read();
        for block in blocks.iter_mut().filter(|block| block.needs_fetching()) {
            block.fetched =
                cached_samples(&slots, block).map(|samples| Arc::new(Fetched::Decoded(samples)));
        }
    }

    /// The total decoded size of the blocks that are not cached.
    pub fn bytes_missing(&self, blocks: &[Block]) -> usize {
        let slots = self.slots.read();
        blocks.iter().filter(|block| !slots.contains(block.key())).map(Block::decoded_len).sum()
    }

    /// The blocks that are not cached, need no fetching, and would evict nothing.
    pub fn prefetchable(&self, blocks: &[Block]) -> Vec<Block> {
        let slots = self.slots.read();
        let mut room = self.budget.saturating_sub(slots.bytes());
        let fits =
            |block: &&Block| room.checked_sub(weight(block)).map(|left| room = left).is_some();
        let is_uncached = |block: &&Block| !slots.contains(block.key()) && !block.needs_fetching();
        blocks.iter().filter(is_uncached).filter(fits).cloned().collect()
    }

    /// Drops a raster's blocks.
    pub fn forget(&self, raster: &Raster) {
        self.slots.write().remove_where(|key| raster.images().any(|image| image.id() == key.0));
    }

    fn load(&self, block: &Block) -> Result<Arc<HostBlock>, DecodeError> {
        self.fill(block, &self.slot(block).0)
    }

    /// The block's slot, and whether it is new.
    fn slot(&self, block: &Block) -> (Slot, bool) {
        let mut slots = self.slots.write();
        if let Some(slot) = slots.get(block.key()) {
            return (slot, false);
        }
        if weight(block) > self.budget {
            return (Slot::default(), true);
        }
        while slots.bytes() + weight(block) > self.budget && slots.evict() {}
        (slots.insert(block.key(), Slot::default(), weight(block)), true)
    }

    /// Decodes the block into its slot, or waits for the thread that is doing so.
    fn fill(&self, block: &Block, slot: &Slot) -> Result<Arc<HostBlock>, DecodeError> {
        let outcome = slot.get_or_init(|| self.decode(block)).clone();
        if outcome.is_err() {
            // The failure may be transient, so the next request tries again.
            self.slots.write().remove_where(|key| key == block.key());
        }
        outcome
    }

    fn decode(&self, block: &Block) -> Result<Arc<HostBlock>, DecodeError> {
        if let Some(Fetched::Decoded(samples)) = block.fetched.as_deref() {
            return Ok(Arc::clone(samples));
        }
        let decoded = block.decode()?;
        if !block.is_absent() {
            self.decoded.add(block.image().codecs.compression);
        }
        Ok(Arc::new(decoded))
    }
}

/// Runs the pool's other jobs while another thread fills the slot, so that this core does not idle.
fn work_until_filled(slot: &Slot) {
    thread_local!(static DEPTH: Cell<u32> = const { Cell::new(0) });
    let depth = DEPTH.replace(DEPTH.get() + 1);
    while depth < MAX_NESTED_WAITS
        && slot.get().is_none()
        && rayon::yield_now() == Some(Yield::Executed)
    {}
    DEPTH.set(depth);
}

fn cached_samples(slots: &Clock<BlockKey, Slot>, block: &Block) -> Option<Arc<HostBlock>> {
    slots.get(block.key())?.get()?.as_ref().ok().cloned()
}

fn weight(block: &Block) -> usize {
    super::resident_bytes(block.decoded_len() + ENTRY_BYTES)
}
