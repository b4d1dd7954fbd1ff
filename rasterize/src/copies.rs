//! Host columns that are sent to the device once and kept there, within a budget.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::{Mutex, RwLock};
use tilery_decode::{CacheMetrics, Clock};
use tilery_gpu::{Allocation, DevicePtr, GpuError, Heap, Lane};

const ALIGNMENT: usize = 16;

/// Names some columns that never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct CopyId(u64);

impl CopyId {
    pub(crate) fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

#[derive(Debug)]
pub(crate) struct Copies {
    heap: Arc<Heap>,
    kept: RwLock<Clock<CopyId, Arc<Allocation>>>,
    /// Its lock also makes those who want the same copy wait for one upload.
    lane: Mutex<Lane>,
    metrics: CacheMetrics,
}

impl Copies {
    pub(crate) fn new(heap: Arc<Heap>, lane: Lane, metrics: CacheMetrics) -> Self {
        let kept = RwLock::new(Clock::new(metrics.bytes.clone()));
        Self { heap, kept, lane: Mutex::new(lane), metrics }
    }

    /// The copy, sent now if need be, and each column's address: null for an empty one.
    pub(crate) fn get<const N: usize>(
        &self,
        id: CopyId,
        columns: [&[u8]; N],
    ) -> Result<(Arc<Allocation>, [DevicePtr; N]), GpuError> {
        let mut len = 0;
        let offsets = columns.map(|column| {
            let offset = len;
            len += column.len().next_multiple_of(ALIGNMENT);
            offset
        });
        let found = self.kept.read().get(id);
        self.metrics.count(found.is_some());
        let copy = match found {
            Some(copy) => copy,
            None => self.send(id, len, offsets.into_iter().zip(columns))?,
        };
        let address = |index: usize| match columns[index] {
            [] => DevicePtr::NULL,
            _ => copy.start() + offsets[index],
        };
        let addresses = std::array::from_fn(address);
        Ok((copy, addresses))
    }

    fn send<'a>(
        &self,
        id: CopyId,
        len: usize,
        columns: impl Iterator<Item = (usize, &'a [u8])>,
    ) -> Result<Arc<Allocation>, GpuError> {
        let mut lane = self.lane.lock();
        if let Some(copy) = self.kept.read().get(id) {
            return Ok(copy);
        }
        let copy = loop {
            match self.heap.allocate(len) {
                Some(copy) => break copy,
                None if len <= self.heap.capacity() && self.kept.write().evict() => {}
                None => return Err(GpuError::Full),
            }
        };
        lane.upload(&copy, &columns.collect::<Vec<_>>())?;
        let size = copy.size();
        Ok(self.kept.write().insert(id, Arc::new(copy), size))
    }
}
