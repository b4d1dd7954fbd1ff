//! Hands out parts of one device allocation, since the driver's allocator is slow and synchronises.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::memory::DeviceBuffer;
use crate::{Device, DevicePtr, GpuError};

const ALIGNMENT: usize = 256;

/// A fixed amount of device memory for long-lived data.
#[derive(Debug)]
pub struct Heap {
    buffer: DeviceBuffer,
    free: Mutex<FreeRanges>,
}

impl Heap {
    /// Allocates `len` bytes of device memory.
    pub fn new(device: &Arc<Device>, len: usize) -> Result<Arc<Self>, GpuError> {
        let mut free = FreeRanges::default();
        free.release(0, len);
        Ok(Arc::new(Self { buffer: DeviceBuffer::new(device, len)?, free: Mutex::new(free) }))
    }

    /// The size of the whole heap.
    pub fn capacity(&self) -> usize {
        self.buffer.len
    }

    /// Allocates at least `len` bytes, if a free range is that large.
    pub fn allocate(self: &Arc<Self>, len: usize) -> Option<Allocation> {
        let len = len.max(1).next_multiple_of(ALIGNMENT);
        let offset = self.free.lock().claim(len)?;
        Some(Allocation { offset, len, heap: Arc::clone(self) })
    }
}

/// Part of a [`Heap`], given back on drop. Hold it until the work that uses it has finished.
#[derive(Debug)]
pub struct Allocation {
    offset: usize,
    len: usize,
    heap: Arc<Heap>,
}

impl Allocation {
    /// The first byte.
    pub fn start(&self) -> DevicePtr {
        self.heap.buffer.start + self.offset
    }

    /// The bytes held.
    pub fn size(&self) -> usize {
        self.len
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        self.heap.free.lock().release(self.offset, self.len);
    }
}

/// Best fit, with neighbours merged on release.
#[derive(Debug, Default)]
struct FreeRanges {
    by_offset: BTreeMap<usize, usize>,
    by_len: BTreeSet<(usize, usize)>,
}

impl FreeRanges {
    fn claim(&mut self, len: usize) -> Option<usize> {
        let &(free_len, offset) = self.by_len.range((len, 0)..).next()?;
        self.remove(offset, free_len);
        if free_len > len {
            self.insert(offset + len, free_len - len);
        }
        Some(offset)
    }

    fn release(&mut self, mut offset: usize, mut len: usize) {
        if let Some(&after) = self.by_offset.get(&(offset + len)) {
            self.remove(offset + len, after);
            len += after;
        }
        if let Some((&start, &before)) = self.by_offset.range(..offset).next_back()
            && start + before == offset
        {
            self.remove(start, before);
            (offset, len) = (start, len + before);
        }
        self.insert(offset, len);
    }

    fn insert(&mut self, offset: usize, len: usize) {
        self.by_offset.insert(offset, len);
        self.by_len.insert((len, offset));
    }

    fn remove(&mut self, offset: usize, len: usize) {
        self.by_offset.remove(&offset);
        self.by_len.remove(&(len, offset));
    }
}

#[cfg(test)]
mod tests {
    use super::FreeRanges;

    #[test]
    fn released_neighbours_merge_and_the_tightest_gap_is_used() {
        let mut free = FreeRanges::default();
        free.release(0, 100);
        assert_eq!([30, 20, 40].map(|len| free.claim(len)), [Some(0), Some(30), Some(50)]);
        free.release(0, 30);
        assert_eq!(free.claim(31), None);
        assert_eq!(free.claim(10), Some(90));
        free.release(50, 40);
        free.release(30, 20);
        free.release(90, 10);
        assert_eq!(free.claim(100), Some(0));
    }
}
