//! Exact geometry on the GPU: cutting polygons here, and all else in `columns/`.

mod columns;
mod fallback;
mod pipeline;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tilery_gpu::{Compiler, Device, Fallback, GpuError, Lane, LaneSize, PinnedPool, Program};

pub use self::columns::{DeviceColumns, PointSink};
use self::pipeline::Pipeline;
use crate::limits::Budget;
use crate::{Areas, Cancel, Cut, OverlayBackend, OverlayError, Pieces};

/// The kernels index their lists with 32 bits.
const MAX_MEMORY: usize = 4 << 30;
/// Only the job and its outcome pass through pinned buffers.
const PINNED_BYTES: usize = 4096;
/// How often an overlay that waits for the lane checks for cancellation.
const CANCEL_INTERVAL: Duration = Duration::from_millis(20);

/// This crate's kernels.
pub const PROGRAMS: [&Program; 2] = [&pipeline::PROGRAM, &columns::PROGRAM];

/// Why the device leaves a whole operation to the CPU.
#[derive(Debug)]
enum Declined {
    Busy,
    Unsettled,
    Gpu(GpuError),
}

impl From<GpuError> for Declined {
    fn from(error: GpuError) -> Self {
        Self::Gpu(error)
    }
}

impl Declined {
    /// Counts the fallback of an operation, such as "a join".
    fn count(&self, device: &Device, operation: &str) {
        let (reason, cause) = match self {
            Self::Busy => (Fallback::Busy, "found the GPU at work on another"),
            Self::Unsettled => (Fallback::Unsettled, "has geometry that the GPU cannot settle"),
            Self::Gpu(GpuError::Full) => (Fallback::TooLarge, "needs more device memory"),
            Self::Gpu(error) => return device.fall_back(error),
        };
        device.counters().fallback(reason, &format_args!("{operation} {cause}"));
    }
}

/// The time and memory that one operation took on the device.
#[derive(Clone, Debug, Default)]
pub struct DeviceRun {
    /// The time in each stage.
    pub stages: Vec<(&'static str, Duration)>,
    /// The device memory used, in bytes.
    pub bytes: usize,
}

/// Cuts polygons on a device, one overlay at a time and behind any tiles.
#[derive(Debug)]
pub struct DeviceOverlay {
    pipeline: Pipeline,
    lane: Mutex<Lane>,
    last_run: Mutex<DeviceRun>,
    device: Arc<Device>,
}

impl DeviceOverlay {
    /// Loads the kernels and reserves `memory` bytes on the device, at most 4 GiB. An overlay that
    /// needs more is declined. Large layers are uploaded through the `spare` buffers.
    pub fn new(
        device: &Arc<Device>,
        compiler: &Compiler,
        memory: usize,
        spare: &Arc<PinnedPool>,
    ) -> Result<Self, GpuError> {
        let scratch = memory.min(MAX_MEMORY).saturating_sub(2 * PINNED_BYTES);
        let uploads = PinnedPool::new(device, 1, PINNED_BYTES)?;
        let lane = Lane::new(device, uploads, LaneSize { scratch, results: PINNED_BYTES }, false)?;
        Ok(Self {
            pipeline: Pipeline::load(device, compiler, scratch)?,
            lane: Mutex::new(lane.with_spare(spare)),
            last_run: Mutex::default(),
            device: Arc::clone(device),
        })
    }

    /// The cost of the last overlay that the device finished.
    pub fn last_run(&self) -> DeviceRun {
        self.last_run.lock().clone()
    }
}

impl OverlayBackend for DeviceOverlay {
    fn cut(
        &self,
        left: &Areas,
        right: &Areas,
        cuts: &[Cut],
        max_points: usize,
        cancel: &Cancel,
    ) -> Result<Option<Pieces>, OverlayError> {
        // The lane is given up before any use of rayon, which could start another overlay here.
        let result = loop {
            cancel.check()?;
            if let Some(mut lane) = self.lane.try_lock_for(CANCEL_INTERVAL) {
                break self.pipeline.run(&mut lane, [left, right], cuts);
            }
        };
        let counters = self.device.counters();
        let (device_pieces, run) = match result {
            Ok(result) => result,
            Err(error) => {
                Declined::from(error).count(&self.device, "an overlay");
                return Ok(None);
            }
        };
        *self.last_run.lock() = run;
        cancel.check()?;
        device_pieces
            .finish_on_cpu([left, right], &Budget::new(max_points, cancel), cancel, counters)
            .map(Some)
    }
}
