//! Ends the work on the device before the process does.
//!
//! The driver destroys its context in an exit handler, while other threads still run. A batch that
//! was then in flight would fail, and look like a fault of the device.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use crate::GpuError;

// Like the exit handler, these concern the whole process.
static IS_SHUT_DOWN: AtomicBool = AtomicBool::new(false);
static BATCHES_IN_FLIGHT: AtomicUsize = AtomicUsize::new(0);

/// Lets no further batch begin, and waits for those in flight, each of which has a time limit.
/// Call it before `main` returns.
pub fn shut_down() {
    IS_SHUT_DOWN.store(true, Ordering::SeqCst);
    while BATCHES_IN_FLIGHT.load(Ordering::SeqCst) > 0 {
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Fails once [`shut_down`] has been called.
pub(crate) fn check() -> Result<(), GpuError> {
    if IS_SHUT_DOWN.load(Ordering::SeqCst) { Err(GpuError::ShutDown) } else { Ok(()) }
}

/// Keeps [`shut_down`] waiting while it lives.
#[derive(Debug)]
pub(crate) struct InFlight(());

impl InFlight {
    pub(crate) fn new() -> Result<Self, GpuError> {
        // Counted before the check, so that either this sees the flag or `shut_down` sees the count.
        BATCHES_IN_FLIGHT.fetch_add(1, Ordering::SeqCst);
        let counted = Self(());
        check().map(|()| counted)
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        BATCHES_IN_FLIGHT.fetch_sub(1, Ordering::SeqCst);
    }
}
