//! Decoded chunks that several blocks are cut from, and the indexes that locate chunks.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use prometheus::IntGauge;
use tilery_decode::{Clock, DecodeError, resident_bytes};

/// Bookkeeping for one entry, which would otherwise let tiny chunks overrun the budget.
const ENTRY_BYTES: usize = 256;
/// Chunks too large for the budget are kept outside it, since each of their thousands of blocks
/// would otherwise decode them again. An expression such as wind speed reads two at once.
const MAX_OVERSIZED: usize = 2;

/// The address of the entry's owner, and an index of the owner's choosing.
type Key = (usize, u64);

#[derive(Debug)]
struct Slot {
    value: OnceLock<Result<Arc<dyn Any + Send + Sync>, DecodeError>>,
    /// A weak reference, which keeps the owner's address from being used again.
    _owner: Box<dyn Any + Send + Sync>,
}

/// A cache of chunks that hold many steps or a whole field. One serves all cubes.
#[derive(Debug)]
pub struct ChunkCache {
    budget: usize,
    slots: Mutex<Clock<Key, Arc<Slot>>>,
    /// Each entry has the size 1.
    oversized: Mutex<Clock<Key, Arc<Slot>>>,
}

/// The slots that one call must fill. Dropping this fails those still empty, so that nobody waits on.
struct Claims<'a> {
    cache: &'a Mutex<Clock<Key, Arc<Slot>>>,
    slots: Vec<(Key, Arc<Slot>)>,
    error: DecodeError,
}

impl ChunkCache {
    /// An empty cache of about `budget` bytes.
    #[expect(clippy::missing_panics_doc, reason = "the gauge's name is valid")]
    pub fn new(budget: usize) -> Self {
        let clock = || Clock::new(IntGauge::new("bytes", "bytes").expect("a valid name")).into();
        Self { budget, slots: clock(), oversized: clock() }
    }

    /// One entry of `owner`, of about `bytes` bytes, which `load` makes if it is not cached.
    pub(crate) fn get<O: ?Sized + Send + Sync + 'static, T: Any + Send + Sync>(
        &self,
        (owner, index): (&Arc<O>, u64),
        bytes: usize,
        load: impl FnOnce() -> Result<T, DecodeError>,
    ) -> Result<Arc<T>, DecodeError> {
        Ok(self.get_all(owner, &[index], bytes, |_| Ok(vec![load()?]))?.swap_remove(0))
    }

    /// Drops one entry of `owner`.
    pub(crate) fn forget<O: ?Sized>(&self, owner: &Arc<O>, index: u64) {
        for cache in [&self.slots, &self.oversized] {
            cache.lock().remove_where(|key| key == key_of(owner, index));
        }
    }

    /// Entries of `owner`, of about `bytes` bytes each. `load` makes those that no other thread has
    /// begun, given their positions in `indices`. All entries of one owner must have one type.
    pub(crate) fn get_all<O: ?Sized + Send + Sync + 'static, T: Any + Send + Sync>(
        &self,
        owner: &Arc<O>,
        indices: &[u64],
        bytes: usize,
        load: impl FnOnce(&[usize]) -> Result<Vec<T>, DecodeError>,
    ) -> Result<Vec<Arc<T>>, DecodeError> {
        let (cache, weight, budget) = match resident_bytes(bytes + ENTRY_BYTES) {
            weight if weight <= self.budget / 2 => (&self.slots, weight, self.budget),
            _ => (&self.oversized, 1, MAX_OVERSIZED),
        };
        let undecoded = || DecodeError::Damaged("one of its chunks does not decode".into());
        let (mut missing, mut slots, mut claimed) = (Vec::new(), Vec::new(), Vec::new());
        let mut entries = cache.lock();
        for (position, &index) in indices.iter().enumerate() {
            let key = key_of(owner, index);
            slots.push(entries.get(key).unwrap_or_else(|| {
                while entries.bytes() + weight > budget && entries.evict() {}
                let slot = Slot { value: OnceLock::new(), _owner: Box::new(Arc::downgrade(owner)) };
                let slot = entries.insert(key, Arc::new(slot), weight);
                missing.push(position);
                claimed.push((key, Arc::clone(&slot)));
                slot
            }));
        }
        drop(entries);
        if !missing.is_empty() {
            let mut claims = Claims { cache, slots: claimed, error: undecoded() };
            let values = load(&missing).inspect_err(|error| claims.error = error.clone())?;
            for ((_, slot), value) in claims.slots.iter().zip(values) {
                slot.value.get_or_init(|| Ok(Arc::new(value)));
            }
        }
        let value =
            |slot: &Arc<Slot>| slot.value.wait().clone()?.downcast().map_err(|_| undecoded());
        slots.iter().map(value).collect()
    }
}

fn key_of<O: ?Sized>(owner: &Arc<O>, index: u64) -> Key {
    (Arc::as_ptr(owner).cast::<()>().addr(), index)
}

impl Drop for Claims<'_> {
    fn drop(&mut self) {
        self.slots.retain(|(_, slot)| slot.value.get().is_none());
        if self.slots.is_empty() {
            return;
        }
        // The failure may be transient, so the next request tries again.
        self.cache.lock().remove_where(|key| self.slots.iter().any(|(failed, _)| *failed == key));
        for (_, slot) in &self.slots {
            slot.value.get_or_init(|| Err(self.error.clone()));
        }
    }
}
