//! Device memory and pinned host memory. Both are slow to get, so both are taken once.

use std::ops::{Add, Deref, DerefMut};
use std::sync::Arc;

use cudarc::driver::result;
use parking_lot::{Condvar, Mutex};

use crate::{Device, GpuError};

/// An address in device memory.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
pub struct DevicePtr(pub u64);

impl DevicePtr {
    /// What a kernel sees as `nullptr`.
    pub const NULL: Self = Self(0);
}

impl Add<usize> for DevicePtr {
    type Output = Self;

    fn add(self, bytes: usize) -> Self {
        Self(self.0 + bytes as u64)
    }
}

#[derive(Debug)]
pub(crate) struct DeviceBuffer {
    pub(crate) start: DevicePtr,
    pub(crate) len: usize,
    device: Arc<Device>,
}

impl DeviceBuffer {
    pub(crate) fn new(device: &Arc<Device>, len: usize) -> Result<Self, GpuError> {
        device.bind()?;
        // SAFETY: the memory is uninitialised, and only the device reads it.
        let start = DevicePtr(unsafe { result::malloc_sync(len) }?);
        device.counters.memory.add(len as i64);
        Ok(Self { start, len, device: Arc::clone(device) })
    }
}

impl Drop for DeviceBuffer {
    fn drop(&mut self) {
        self.device.counters.memory.sub(self.len as i64);
        if self.device.bind().is_ok() {
            // SAFETY: allocated in `new`; freeing waits for work that uses it.
            unsafe { result::free_sync(self.start.0) }.ok();
        }
    }
}

#[derive(Debug)]
pub(crate) struct Pinned {
    start: *mut u8,
    len: usize,
    device: Arc<Device>,
}

// SAFETY: it owns its memory, as a `Box` does.
unsafe impl Send for Pinned {}
// SAFETY: as above.
unsafe impl Sync for Pinned {}

impl Pinned {
    pub(crate) fn new(device: &Arc<Device>, len: usize) -> Result<Self, GpuError> {
        device.bind()?;
        // SAFETY: the memory is zeroed before any reference to it exists. It is not write-combined,
        // because the host reads it too: to check staged blocks and to collect tiles.
        let start = unsafe {
            let start = result::malloc_host(len, 0)?.cast::<u8>();
            start.write_bytes(0, len);
            start
        };
        device.counters.pinned.add(len as i64);
        Ok(Self { start, len, device: Arc::clone(device) })
    }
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
        if self.device.bind().is_ok() {
            // SAFETY: allocated in `new`.
            unsafe { result::free_host(self.start.cast()) }.ok();
        }
    }
}

/// Pinned buffers in which batches are packed. Lanes whose kernels run long share a few.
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

    pub(crate) fn give_back(&self, buffer: Pinned) {
        self.idle.lock().push(buffer);
        self.returned.notify_one();
    }
}
