use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use cudarc::driver::sys::CUdevice_attribute as Attribute;
use cudarc::driver::{result, sys};

use crate::{Counters, Fallback, GpuError, shutdown};

const MIN_CUDA_MAJOR: u32 = 12;
const QUEUES_VARIABLE: &str = "CUDA_DEVICE_MAX_CONNECTIONS";
const DEFAULT_QUEUES: usize = 8;

/// Raises the number of hardware queues. By default streams share eight, so a tile could wait
/// behind a long decode. More add half a second to start-up and exit, which only a server repays.
///
/// # Safety
/// This sets an environment variable, so no other thread may be running.
pub unsafe fn allow_many_streams() {
    if std::env::var_os(QUEUES_VARIABLE).is_none() {
        // SAFETY: the caller's promise.
        unsafe { std::env::set_var(QUEUES_VARIABLE, "32") };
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

/// The oldest compute capability for which nvCOMP holds code.
pub const MIN_ARCH: u32 = 70;

/// A compute capability as NVIDIA writes it: `9.0` for 90.
pub fn capability(arch: u32) -> String {
    format!("{}.{}", arch / 10, arch % 10)
}

/// The first visible GPU.
#[derive(Debug)]
pub struct Device {
    handle: sys::CUdevice,
    context: sys::CUcontext,
    name: String,
    arch: u32,
    pub(crate) counters: Arc<Counters>,
    /// The first fault, after which a CUDA context cannot be trusted.
    fault: OnceLock<String>,
    timeout_seconds: AtomicU64,
}

// SAFETY: a context may be current on any number of threads.
unsafe impl Send for Device {}
// SAFETY: as above.
unsafe impl Sync for Device {}

impl Device {
    /// Opens the device, or says what is missing.
    pub fn open(counters: Arc<Counters>) -> Result<Arc<Self>, GpuError> {
        let (major, minor) = driver_version()?;
        if major < MIN_CUDA_MAJOR {
            return Err(GpuError::Unavailable(format!(
                "the NVIDIA driver supports CUDA {major}.{minor}; {MIN_CUDA_MAJOR}.0 or later is needed"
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
        if (arch as u32) < MIN_ARCH {
            let (found, oldest) = (capability(arch as u32), capability(MIN_ARCH));
            return Err(GpuError::Unavailable(format!(
                "the {name} has compute capability {found}; {oldest} (Volta, such as the V100) or later is needed"
            )));
        }
        // SAFETY: as above. It is the primary context because nvCOMP's runtime uses that one.
        let context = unsafe { result::primary_ctx::retain(handle) }?;
        let (fault, timeout_seconds) = (OnceLock::new(), u64::MAX.into());
        Ok(Arc::new(Self {
            handle,
            context,
            name,
            arch: arch as u32,
            counters,
            fault,
            timeout_seconds,
        }))
    }

    /// The card's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The compute capability: 90 for 9.0.
    pub fn arch(&self) -> u32 {
        self.arch
    }

    /// How many lanes can work without one waiting behind another in a hardware queue.
    pub fn queues(&self) -> usize {
        let chosen = std::env::var(QUEUES_VARIABLE).ok().and_then(|text| text.parse().ok());
        chosen.unwrap_or(DEFAULT_QUEUES)
    }

    /// The device's metrics.
    pub fn counters(&self) -> &Counters {
        &self.counters
    }

    /// Bytes of device memory that no process holds.
    pub fn free_memory(&self) -> Result<usize, GpuError> {
        self.bind()?;
        Ok(result::mem_get_info()?.0)
    }

    /// Sets how long a batch may take before that counts as a fault.
    pub fn set_timeout(&self, timeout: Duration) {
        self.timeout_seconds.store(timeout.as_secs(), Ordering::Relaxed);
    }

    pub(crate) fn timeout(&self) -> Duration {
        Duration::from_secs(self.timeout_seconds.load(Ordering::Relaxed))
    }

    /// Counts work that a fault has left to the CPU. Nothing runs on the device afterwards.
    pub fn fall_back(&self, error: &GpuError) {
        if !matches!(error, GpuError::ShutDown) {
            self.fail(error);
            self.counters.fallback(Fallback::Fault, error);
        }
    }

    pub(crate) fn fail(&self, error: &GpuError) {
        if self.fault.set(error.to_string()).is_ok() {
            self.counters.failed.set(1);
            tracing::error!("the GPU has failed, and the CPU takes over until a restart: {error}");
        }
    }

    /// The device's first fault, if it has had one.
    pub fn fault(&self) -> Option<&str> {
        self.fault.get().map(String::as_str)
    }

    pub(crate) fn check(&self) -> Result<(), GpuError> {
        self.fault().map_or(Ok(()), |cause| Err(GpuError::Failed(cause.into())))
    }

    /// Makes the context current on this thread. Fails after a fault, so that nothing is freed that
    /// the device may still use and no call waits forever, and also once the process is ending.
    pub(crate) fn bind(&self) -> Result<(), GpuError> {
        self.check()?;
        shutdown::check()?;
        // SAFETY: the context is retained while `self` lives.
        Ok(unsafe { result::ctx::set_current(self.context) }?)
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        if self.fault().is_none() && shutdown::check().is_ok() {
            // SAFETY: retained once in `open`; everything made in the context holds the device.
            unsafe { result::primary_ctx::release(self.handle) }.ok();
        }
    }
}
