//! A cache of host columns on the device, uploaded once and kept within a budget.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::{Mutex, RwLock};
use tilery_decode::{CacheMetrics, Clock};
use tilery_gpu::{Allocation, DevicePtr, GpuError, Heap, Lane};

const ALIGNMENT: usize = 16;

/// The cache key of a set of columns that never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct CacheId(pub(crate) u64);

impl CacheId {
    pub(crate) fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

#[derive(Debug)]
pub(crate) struct DeviceCache {
    heap: Arc<Heap>,
    entries: RwLock<Clock<CacheId, Arc<Allocation>>>,
    /// The upload lane. Its lock also makes concurrent misses wait for one upload.
    lane: Mutex<Lane>,
    metrics: CacheMetrics,
}

impl DeviceCache {
    pub(crate) fn new(heap: Arc<Heap>, lane: Lane, metrics: CacheMetrics) -> Self {
        let entries = RwLock::new(Clock::new(metrics.bytes.clone()));
        Self { heap, entries, lane: Mutex::new(lane), metrics }
    }

    /// The cached allocation, uploaded now if need be, and each column's address: null for an empty
    /// one.
    pub(crate) fn get<const N: usize>(
        &self,
        id: CacheId,
        columns: [&[u8]; N],
    ) -> Result<(Arc<Allocation>, [DevicePtr; N]), GpuError> {
        let mut len = 0;
        let offsets = columns.map(|column| {
            let offset = len;
            len += column.len().next_multiple_of(ALIGNMENT);
            offset
        });
        let cached = self.entries.read().get(id);
        self.metrics.count(cached.is_some());
        let copy = match cached {
            Some(copy) => copy,
            None => self.upload(id, len, offsets.into_iter().zip(columns))?,
        };
        let address = |index: usize| match columns[index] {
            [] => DevicePtr::NULL,
            _ => copy.start() + offsets[index],
        };
        let addresses = std::array::from_fn(address);
        Ok((copy, addresses))
    }

    fn upload<'a>(
        &self,
        id: CacheId,
        len: usize,
        columns: impl Iterator<Item = (usize, &'a [u8])>,
    ) -> Result<Arc<Allocation>, GpuError> {
        let mut lane = self.lane.lock();
        if let Some(copy) = self.entries.read().get(id) {
            return Ok(copy);
        }
        let copy = loop {
            match self.heap.allocate(len) {
                Some(copy) => break copy,
                None if len <= self.heap.capacity() && self.entries.write().evict() => {}
                None => return Err(GpuError::Full),
            }
        };
        lane.upload(&copy, &columns.collect::<Vec<_>>())?;
        let size = copy.size();
        Ok(self.entries.write().insert(id, Arc::new(copy), size))
    }
}
