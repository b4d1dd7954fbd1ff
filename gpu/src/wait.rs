//! Waiting for the device. The driver's own waits have no time limit, so these poll.

use std::time::{Duration, Instant};

use cudarc::driver::{result, sys};

use crate::{Device, GpuError};

/// A wait that may not sleep spins for this long, which covers a lone tile.
const SPIN: Duration = Duration::from_micros(600);
/// The pause between polls while spinning, since each takes a lock that launches need.
const SPIN_PAUSE: Duration = Duration::from_micros(4);
/// A sleep is this share of the time waited so far, which bounds what oversleeping can add.
const SLEEP_SHARE: u32 = 32;
const MIN_SLEEP: Duration = Duration::from_micros(100);
const MAX_SLEEP: Duration = Duration::from_millis(2);

impl Device {
    /// Waits for an event. `may_sleep` frees the core at once, at the price of a slower wake-up.
    ///
    /// # Safety
    /// The event must be alive, and of this device.
    pub(crate) unsafe fn wait(&self, event: sys::CUevent, may_sleep: bool) -> Result<(), GpuError> {
        self.counters.syncs.inc();
        // SAFETY: the caller's promise.
        unsafe { self.poll(event, may_sleep) }
    }

    /// Waits as [`Self::wait`] does, for an event behind which the device has more work queued.
    ///
    /// # Safety
    /// The event must be alive, and of this device.
    pub(crate) unsafe fn poll(&self, event: sys::CUevent, may_sleep: bool) -> Result<(), GpuError> {
        let started = Instant::now();
        loop {
            // SAFETY: the caller's promise.
            match unsafe { result::event::query(event) } {
                Err(error) if error.0 == sys::CUresult::CUDA_ERROR_NOT_READY => self.check()?,
                outcome => {
                    return outcome.map_err(GpuError::from).inspect_err(|error| self.fail(error));
                }
            }
            let waited = started.elapsed();
            if waited > self.timeout() {
                let seconds = self.timeout().as_secs();
                self.fail(&GpuError::Failed(format!(
                    "a batch did not return within {seconds} seconds (--gpu-timeout)"
                )));
            } else if may_sleep || waited > SPIN {
                std::thread::sleep((waited / SLEEP_SHARE).clamp(MIN_SLEEP, MAX_SLEEP));
            } else {
                while started.elapsed() < waited + SPIN_PAUSE {
                    std::hint::spin_loop();
                }
            }
        }
    }
}
