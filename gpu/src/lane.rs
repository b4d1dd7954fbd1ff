//! A lane: a CUDA stream with the memory for one batch at a time. Lanes run concurrently.

use std::sync::Arc;

use cudarc::driver::sys::CUevent_flags as EventFlags;
use cudarc::driver::{result, sys};
use rayon::prelude::*;

use crate::memory::DeviceBuffer;
use crate::pinned::Pinned;
use crate::shutdown::InFlight;
use crate::{Allocation, Batch, BatchKind, Device, GpuError, PinnedPool};

/// The most stages that one batch can time.
const TIMED_STAGES: usize = 8;
/// One core cannot fill a pinned buffer as fast as the bus empties it, so each copies this much.
const BYTES_PER_TASK: usize = 1 << 20;

/// The sizes of a lane's arenas, other than the upload's, which its pool decides.
#[derive(Clone, Copy, Debug)]
pub struct LaneSize {
    /// Bytes for intermediate data.
    pub scratch: usize,
    /// Bytes for results.
    pub results: usize,
}

/// A CUDA stream and its arenas, used by one thread at a time.
#[derive(Debug)]
pub struct Lane {
    pub(crate) stream: sys::CUstream,
    pub(crate) uploads: Arc<PinnedPool>,
    pub(crate) input: DeviceBuffer,
    pub(crate) scratch: DeviceBuffer,
    pub(crate) results: DeviceBuffer,
    pub(crate) download: Pinned,
    /// Pinned buffers that save a copy whenever one is free.
    pub(crate) spare: Option<Arc<PinnedPool>>,
    pub(crate) timers: Vec<sys::CUevent>,
    /// The event that the host waits for.
    pub(crate) end: sys::CUevent,
    pub(crate) device: Arc<Device>,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Lane {}

impl Lane {
    /// An upper bound on the device memory of a lane [for uploads](Self::for_uploads).
    pub const UPLOADER_BYTES: usize = 4096;

    /// Makes a lane. The device starts an `urgent` lane's kernels ahead of others'.
    pub fn new(
        device: &Arc<Device>,
        uploads: Arc<PinnedPool>,
        size: LaneSize,
        urgent: bool,
    ) -> Result<Self, GpuError> {
        Self::with_input(device, uploads.buffer_len, uploads, size, urgent)
    }

    /// Makes a lane that can only [`Self::upload`], and so needs next to no device memory.
    pub fn for_uploads(device: &Arc<Device>, uploads: Arc<PinnedPool>) -> Result<Self, GpuError> {
        Self::with_input(device, 1, uploads, LaneSize { scratch: 1, results: 1 }, false)
    }

    fn with_input(
        device: &Arc<Device>,
        input: usize,
        uploads: Arc<PinnedPool>,
        size: LaneSize,
        urgent: bool,
    ) -> Result<Self, GpuError> {
        device.bind()?;
        let (low_priority, high_priority) = result::stream::get_priority_range()?;
        let priority = if urgent { high_priority } else { low_priority };
        Ok(Self {
            input: DeviceBuffer::new(device, input)?,
            scratch: DeviceBuffer::new(device, size.scratch)?,
            results: DeviceBuffer::new(device, size.results)?,
            download: Pinned::new(device, size.results)?,
            uploads,
            spare: None,
            stream: result::stream::create_with_priority(
                result::stream::StreamKind::NonBlocking,
                priority,
            )?,
            timers: (0..=TIMED_STAGES)
                .map(|_| result::event::create(EventFlags::CU_EVENT_DEFAULT))
                .collect::<Result<_, _>>()?,
            end: result::event::create(EventFlags::CU_EVENT_DISABLE_TIMING)?,
            device: Arc::clone(device),
        })
    }

    /// Lets the lane borrow from a pool, for [`Batch::keep`], [`Batch::copy_in`] and
    /// [`Batch::copy_out`].
    pub fn with_spare(mut self, pool: &Arc<PinnedPool>) -> Self {
        self.spare = Some(Arc::clone(pool));
        self
    }

    /// The lane's device.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The most bytes that one batch can upload.
    pub fn upload_capacity(&self) -> usize {
        self.uploads.buffer_len
    }

    /// Starts a batch, once a pinned buffer is free.
    pub fn begin(&mut self) -> Result<Batch<'_>, GpuError> {
        let in_flight = InFlight::new()?;
        self.device.bind()?;
        let (device, batch) = (Arc::clone(&self.device), Batch::new(self, in_flight));
        // The buffer may be one that a failed batch gave up while the device still read it.
        device.check().map(|()| batch)
    }

    /// Uploads each column to its offset in an allocation, and waits for that. It takes one
    /// transfer for each pinned buffer's worth.
    pub fn upload(&mut self, to: &Allocation, columns: &[(usize, &[u8])]) -> Result<(), GpuError> {
        let step = self.upload_capacity() - Batch::TABLE_PADDING;
        for start in (0..to.size()).step_by(step) {
            let (len, mut batch) = (step.min(to.size() - start), self.begin()?);
            let staged = batch.stage(len)?.range;
            let pieces = batch.upload_buffer()[staged].par_chunks_mut(BYTES_PER_TASK).enumerate();
            pieces.for_each(|(index, piece)| {
                let piece_start = start + index * BYTES_PER_TASK;
                for &(offset, column) in columns {
                    let (first, end) = (
                        piece_start.max(offset),
                        (piece_start + piece.len()).min(offset + column.len()),
                    );
                    if first < end {
                        piece[first - piece_start..end - piece_start]
                            .copy_from_slice(&column[first - offset..end - offset]);
                    }
                }
            });
            // SAFETY: `len` bytes from `start` lie within the allocation, which is borrowed.
            unsafe { batch.transfer_to(to.start() + start, BatchKind::Geometry, len >> 20) }?;
            batch.fetch(0, false)?;
        }
        Ok(())
    }
}

impl Drop for Lane {
    fn drop(&mut self) {
        if self.device.bind().is_err() {
            return;
        }
        // SAFETY: all were created in `new`, and a batch waits for its work before it ends.
        unsafe {
            for &event in self.timers.iter().chain([&self.end]) {
                result::event::destroy(event).ok();
            }
            result::stream::destroy(self.stream).ok();
        }
    }
}
