//! Device memory. Allocating it is slow, so that is done once.

use std::ops::Add;
use std::sync::Arc;

use cudarc::driver::result;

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
