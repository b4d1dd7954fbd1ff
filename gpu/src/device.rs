use std::sync::Arc;

use cudarc::driver::sys::CUdevice_attribute as Attribute;
use cudarc::driver::{result, sys};

use crate::{Counters, GpuError};

const OLDEST_CUDA: u32 = 12;

/// By default streams share eight hardware queues, so a tile could wait behind a long decode.
///
/// # Safety
/// It sets an environment variable, so no other thread may be running.
pub unsafe fn allow_many_streams() {
    const QUEUES: &str = "CUDA_DEVICE_MAX_CONNECTIONS";
    if std::env::var_os(QUEUES).is_none() {
        // SAFETY: the caller's promise.
        unsafe { std::env::set_var(QUEUES, "32") };
    }
}

/// The CUDA version that the driver supports, as major and minor.
pub fn driver_version() -> Result<(u32, u32), GpuError> {
    // SAFETY: only tries to load the driver's library. Every other cudarc call panics without it.
    if !unsafe { sys::is_culib_present() } {
        return Err(GpuError::Unavailable("no NVIDIA driver (libcuda) was found".into()));
    }
    let mut version = 0;
    // SAFETY: writes one integer, and needs no initialisation.
    unsafe { sys::cuDriverGetVersion(&raw mut version) }.result()?;
    Ok((version as u32 / 1000, version as u32 % 1000 / 10))
}

/// The first visible GPU.
#[derive(Debug)]
pub struct Device {
    handle: sys::CUdevice,
    context: sys::CUcontext,
    name: String,
    arch: u32,
    pub(crate) counters: Arc<Counters>,
}

// SAFETY: a context may be current on any number of threads.
unsafe impl Send for Device {}
// SAFETY: as above.
unsafe impl Sync for Device {}

impl Device {
    /// Opens the device, or says what is missing.
    pub fn open(counters: Arc<Counters>) -> Result<Arc<Self>, GpuError> {
        let (major, minor) = driver_version()?;
        if major < OLDEST_CUDA {
            return Err(GpuError::Unavailable(format!(
                "the NVIDIA driver supports CUDA {major}.{minor}; {OLDEST_CUDA}.0 or later is needed"
            )));
        }
        let handle = result::init().and_then(|()| result::device::get(0)).map_err(|error| {
            GpuError::Unavailable(format!("the NVIDIA driver offers no GPU ({:?})", error.0))
        })?;
        // SAFETY: the handle came from the driver.
        let attribute = |attribute| unsafe { result::device::get_attribute(handle, attribute) };
        let arch = attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)? * 10
            + attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        let name = result::device::get_name(handle)?;
        // SAFETY: as above. It is the primary context because nvCOMP's runtime uses that one.
        let context = unsafe { result::primary_ctx::retain(handle) }?;
        Ok(Arc::new(Self { handle, context, name, arch: arch as u32, counters }))
    }

    /// The card's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The compute capability: 90 for 9.0.
    pub fn arch(&self) -> u32 {
        self.arch
    }

    /// Its metrics.
    pub fn counters(&self) -> &Counters {
        &self.counters
    }

    /// Bytes of device memory that no process holds.
    pub fn free_memory(&self) -> Result<usize, GpuError> {
        self.bind()?;
        Ok(result::mem_get_info()?.0)
    }

    pub(crate) fn bind(&self) -> Result<(), GpuError> {
        // SAFETY: the context is retained while `self` lives.
        Ok(unsafe { result::ctx::set_current(self.context) }?)
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        // SAFETY: retained once in `open`; everything made in the context holds the device.
        unsafe { result::primary_ctx::release(self.handle) }.ok();
    }
}
