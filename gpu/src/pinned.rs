//! Pinned host memory, which the device reads and writes directly. Pinning is slow, so it is done
//! once.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use cudarc::driver::{result, sys};
use memmap2::{Advice, MmapMut};
use parking_lot::{Condvar, Mutex};
use rayon::prelude::*;

use crate::{Device, GpuError};

const HUGE_PAGE: usize = 2 << 20;

/// A pinned buffer. Not write-combined, because the host reads it too, to check blocks and to
/// collect tiles.
#[derive(Debug)]
pub(crate) struct Pinned {
    start: *mut u8,
    len: usize,
    /// The mapping that holds the buffer; `None` if the driver allocated it.
    mapping: Option<MmapMut>,
    device: Arc<Device>,
}

// SAFETY: it owns its memory, as a `Box` does.
unsafe impl Send for Pinned {}
// SAFETY: as above.
unsafe impl Sync for Pinned {}

impl Pinned {
    pub(crate) fn new(device: &Arc<Device>, len: usize) -> Result<Self, GpuError> {
        device.bind()?;
        let (start, mapping) = if let Some((start, mapping)) = pin_huge_pages(len) {
            (start, Some(mapping))
        } else {
            // SAFETY: the memory is zeroed before any reference to it exists.
            unsafe {
                let start = result::malloc_host(len, 0)?.cast::<u8>();
                start.write_bytes(0, len);
                (start, None)
            }
        };
        device.counters.pinned.add(len as i64);
        Ok(Self { start, len, mapping, device: Arc::clone(device) })
    }
}

/// Maps and pins huge pages. The driver's memory has small pages, which are slower to pin, to copy
/// and to free.
fn pin_huge_pages(len: usize) -> Option<(*mut u8, MmapMut)> {
    let mut mapping = (len >= HUGE_PAGE).then(|| MmapMut::map_anon(len + HUGE_PAGE))?.ok()?;
    mapping.advise(Advice::HugePage).ok()?;
    let lead = mapping.as_ptr().align_offset(HUGE_PAGE);
    // Clearing fresh pages is most of the cost, so threads share that.
    mapping[lead..][..len].par_chunks_mut(HUGE_PAGE).for_each(|page| page[0] = 0);
    let start = mapping[lead..].as_mut_ptr();
    // SAFETY: the range lies within the mapping, which is kept until it is unregistered.
    unsafe { sys::cuMemHostRegister_v2(start.cast(), len, 0) }.result().ok()?;
    Some((start, mapping))
}

impl Deref for Pinned {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: allocated and initialised in `new`.
        unsafe { std::slice::from_raw_parts(self.start, self.len) }
    }
}

impl DerefMut for Pinned {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as above, and the borrow is unique.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.len) }
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        self.device.counters.pinned.sub(self.len as i64);
        if self.device.bind().is_err() {
            // A failed device may yet write to it.
            std::mem::forget(self.mapping.take());
        } else if self.mapping.is_some() {
            // SAFETY: registered in `new`.
            unsafe { sys::cuMemHostUnregister(self.start.cast()) };
        } else {
            // SAFETY: allocated in `new`.
            unsafe { result::free_host(self.start.cast()) }.ok();
        }
    }
}

/// Pinned buffers of one size, which lanes may share.
#[derive(Debug)]
pub struct PinnedPool {
    pub(crate) buffer_len: usize,
    idle: Mutex<Vec<Pinned>>,
    returned: Condvar,
}

impl PinnedPool {
    /// Pins `count` buffers of `buffer_len` bytes.
    pub fn new(
        device: &Arc<Device>,
        count: usize,
        buffer_len: usize,
    ) -> Result<Arc<Self>, GpuError> {
        let idle = (0..count).map(|_| Pinned::new(device, buffer_len)).collect::<Result<_, _>>()?;
        Ok(Arc::new(Self { buffer_len, idle: Mutex::new(idle), returned: Condvar::new() }))
    }

    pub(crate) fn take(&self) -> Pinned {
        let mut idle = self.idle.lock();
        loop {
            match idle.pop() {
                Some(buffer) => return buffer,
                None => self.returned.wait(&mut idle),
            }
        }
    }

    /// A buffer, if one is free now.
    pub(crate) fn lend(self: &Arc<Self>) -> Option<Loan> {
        let buffer = self.idle.lock().pop()?;
        Some(Loan { buffer: Some(buffer), pool: Arc::clone(self) })
    }

    pub(crate) fn give_back(&self, buffer: Pinned) {
        self.idle.lock().push(buffer);
        self.returned.notify_one();
    }
}

/// A buffer that returns to its pool when dropped.
#[derive(Debug)]
pub(crate) struct Loan {
    buffer: Option<Pinned>,
    pool: Arc<PinnedPool>,
}

impl Loan {
    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        self.buffer.as_deref_mut().unwrap_or_default()
    }
}

impl AsRef<[u8]> for Loan {
    fn as_ref(&self) -> &[u8] {
        self.buffer.as_deref().unwrap_or_default()
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        if let Some(buffer) = self.buffer.take() {
            self.pool.give_back(buffer);
        }
    }
}
