//! One batch: packed on the host, sent in one transfer, run without a pause, and read back.
//!
//! Arenas are bump-allocated. Work that meets [`GpuError::Full`] half way leaves only unused space
//! and jobs whose output nobody reads, so nothing is rolled back.

mod bulk;
mod feed;
mod results;

use std::ffi::c_void;
use std::ops::Range;
use std::time::{Duration, Instant};

use bytemuck::Pod;
use cudarc::driver::{result, sys};

pub use self::feed::{Feed, Slot, StagingRing};
use self::results::Destination;
use crate::pinned::Pinned;
use crate::shutdown::InFlight;
use crate::{BatchKind, DevicePtr, GpuError, Kernel, Lane};

const ALIGNMENT: usize = 16;
const SCRATCH_ALIGNMENT: usize = 256;
const MAX_ARGUMENTS: usize = 6;

/// A range of a batch's upload, to be filled through [`Batch::upload_buffer`].
#[derive(Clone, Debug)]
pub struct Staged {
    /// Where the bytes will be on the device.
    pub address: DevicePtr,
    /// Where the bytes go in the upload buffer.
    pub range: Range<usize>,
}

/// A range of a batch's results.
#[derive(Clone, Debug)]
pub struct Results {
    /// Where kernels write the results.
    pub address: DevicePtr,
    /// Where the results are in the fetched bytes.
    pub range: Range<usize>,
}

/// A kernel's jobs, gathered while a batch is packed. Upload space is reserved for each as it is
/// added.
#[derive(Debug)]
pub struct JobList<T> {
    jobs: Vec<T>,
}

impl<T> Default for JobList<T> {
    fn default() -> Self {
        Self { jobs: Vec::new() }
    }
}

impl<T: Pod> JobList<T> {
    /// Adds a job, and returns its index.
    pub fn push(&mut self, batch: &mut Batch<'_>, job: T) -> Result<usize, GpuError> {
        batch.promise(size_of::<T>())?;
        self.jobs.push(job);
        Ok(self.jobs.len() - 1)
    }

    /// The jobs so far.
    pub fn jobs(&self) -> &[T] {
        &self.jobs
    }

    /// Packs the list, and returns its address.
    pub fn send(&self, batch: &mut Batch<'_>) -> Result<DevicePtr, GpuError> {
        batch.send_promised(&self.jobs)
    }
}

/// A batch in progress on a [`Lane`].
#[derive(Debug)]
pub struct Batch<'lane> {
    lane: &'lane mut Lane,
    upload: Option<Pinned>,
    packed: usize,
    promised: usize,
    scratch: usize,
    shared_scratch_start: usize,
    results: usize,
    fetched: usize,
    destination: Destination,
    stages: Vec<&'static str>,
    running: bool,
    /// When the batch began, moved forward by each wait for the device.
    began: Instant,
    _in_flight: InFlight,
}

impl<'lane> Batch<'lane> {
    /// Kept free for the padding of tables that are promised by the element.
    pub(crate) const TABLE_PADDING: usize = 1024;

    pub(crate) fn new(lane: &'lane mut Lane, in_flight: InFlight) -> Self {
        let upload = Some(lane.uploads.take());
        Self {
            shared_scratch_start: lane.scratch.len,
            lane,
            upload,
            packed: 0,
            promised: 0,
            scratch: 0,
            results: 0,
            fetched: 0,
            destination: Destination::Lane,
            stages: Vec::new(),
            running: false,
            began: Instant::now(),
            _in_flight: in_flight,
        }
    }

    /// Reserves upload space for a table that is packed last, with [`Self::send_promised`].
    pub fn promise(&mut self, len: usize) -> Result<(), GpuError> {
        if self.packed + self.promised + len + Self::TABLE_PADDING > self.lane.upload_capacity() {
            return Err(GpuError::Full);
        }
        self.promised += len;
        Ok(())
    }

    /// Allocates upload space, to be filled before [`Self::transfer`].
    pub fn stage(&mut self, len: usize) -> Result<Staged, GpuError> {
        let limit = self.lane.upload_capacity() - self.promised - Self::TABLE_PADDING;
        let range = bump(&mut self.packed, len, ALIGNMENT, limit)?;
        Ok(Staged { address: self.lane.input.start + range.start, range })
    }

    /// Packs values, and returns where they will be.
    pub fn send<T: Pod>(&mut self, values: &[T]) -> Result<DevicePtr, GpuError> {
        let staged = self.stage(size_of_val(values))?;
        self.upload_buffer()[staged.range].copy_from_slice(bytemuck::cast_slice(values));
        Ok(staged.address)
    }

    /// Packs values in space that [`Self::promise`] reserved.
    pub fn send_promised<T: Pod>(&mut self, values: &[T]) -> Result<DevicePtr, GpuError> {
        let range =
            bump(&mut self.packed, size_of_val(values), ALIGNMENT, self.lane.upload_capacity())?;
        let address = self.lane.input.start + range.start;
        self.upload_buffer()[range].copy_from_slice(bytemuck::cast_slice(values));
        Ok(address)
    }

    /// The pinned buffer being packed.
    pub fn upload_buffer(&mut self) -> &mut [u8] {
        self.upload.as_deref_mut().unwrap_or_default()
    }

    /// Allocates uninitialised device memory that lasts for this batch.
    pub fn scratch(&mut self, len: usize) -> Result<DevicePtr, GpuError> {
        let range = bump(&mut self.scratch, len, SCRATCH_ALIGNMENT, self.shared_scratch_start)?;
        Ok(self.lane.scratch.start + range.start)
    }

    /// The most bytes that [`Self::scratch`] could still allocate.
    pub fn scratch_left(&self) -> usize {
        self.shared_scratch_start.saturating_sub(self.scratch.next_multiple_of(SCRATCH_ALIGNMENT))
    }

    /// Makes [`Self::shared_scratch`] at least `len` long.
    pub fn reserve_shared_scratch(&mut self, len: usize) -> Result<(), GpuError> {
        let start =
            self.lane.scratch.len.checked_sub(len).map(|start| start - start % SCRATCH_ALIGNMENT);
        let start = start.filter(|&start| start >= self.scratch).ok_or(GpuError::Full)?;
        self.shared_scratch_start = self.shared_scratch_start.min(start);
        Ok(())
    }

    /// Scratch memory that calls share, because each needs it only while it runs.
    pub fn shared_scratch(&self) -> (DevicePtr, usize) {
        (
            self.lane.scratch.start + self.shared_scratch_start,
            self.lane.scratch.len - self.shared_scratch_start,
        )
    }

    /// Allocates space for results.
    pub fn results(&mut self, len: usize) -> Result<Results, GpuError> {
        let range = bump(&mut self.results, len, ALIGNMENT, self.lane.results.len)?;
        Ok(Results { address: self.lane.results.start + range.start, range })
    }

    /// The most bytes that [`Self::results`] could still allocate.
    pub fn results_left(&self) -> usize {
        self.lane.results.len.saturating_sub(self.results.next_multiple_of(ALIGNMENT))
    }

    /// Sends all that was packed: the batch's one host-to-device transfer. `size` counts its items.
    pub fn transfer(&mut self, kind: BatchKind, size: usize) -> Result<(), GpuError> {
        // SAFETY: packing stayed within the lane's own buffer.
        unsafe { self.transfer_to(self.lane.input.start, kind, size) }
    }

    /// # Safety
    /// There must be room at `to` for all that was packed, until the batch ends.
    pub(crate) unsafe fn transfer_to(
        &mut self,
        to: DevicePtr,
        kind: BatchKind,
        size: usize,
    ) -> Result<(), GpuError> {
        self.lane.device.counters.batch(kind, size);
        let packed = &self.upload.as_deref().unwrap_or_default()[..self.packed];
        self.running = true;
        self.lane.device.counters.uploads.record(packed.len());
        // SAFETY: both buffers hold `packed` bytes, and the pinned one is kept until the stream passes.
        unsafe {
            result::event::record(self.lane.timers[0], self.lane.stream)?;
            result::memcpy_htod_async(to.0, packed, self.lane.stream)?;
        }
        self.end_stage("transfer")
    }

    /// Waits for the transfer, and lets another lane have the pinned buffer.
    pub fn release_upload(&mut self) -> Result<(), GpuError> {
        // SAFETY: the lane owns the event, which `transfer` recorded after the copy.
        unsafe { self.lane.device.wait(self.lane.timers[1], false) }?;
        if let Some(buffer) = self.upload.take() {
            self.lane.uploads.give_back(buffer);
        }
        Ok(())
    }

    /// Queues a kernel on a grid of thread blocks. An empty grid is no work.
    ///
    /// # Safety
    /// The kernel must take `arguments`, each 64 bits wide, and touch only memory that outlives the batch.
    pub unsafe fn launch(
        &mut self,
        kernel: &Kernel,
        grid: (usize, usize),
        arguments: &[u64],
    ) -> Result<(), GpuError> {
        // SAFETY: the caller's promise.
        unsafe { launch_on(self.lane.stream, kernel, grid, arguments) }
    }

    /// The stream, for nvCOMP.
    pub fn stream(&self) -> *mut c_void {
        self.lane.stream.cast()
    }

    /// Names the work queued since the last call, for [`Self::stage_times`].
    pub fn end_stage(&mut self, name: &'static str) -> Result<(), GpuError> {
        if let Some(&timer) = self.lane.timers.get(self.stages.len() + 1) {
            // SAFETY: the lane owns both.
            unsafe { result::event::record(timer, self.lane.stream) }?;
            self.stages.push(name);
        }
        Ok(())
    }

    /// The device's time in each stage, once the batch is fetched.
    pub fn stage_times(&self) -> impl Iterator<Item = (&'static str, Duration)> {
        self.stages.iter().zip(self.lane.timers.windows(2)).filter_map(|(&name, timers)| {
            // SAFETY: the lane owns both events.
            let millis = unsafe { result::event::elapsed(timers[0], timers[1]) }.ok()?;
            Some((name, Duration::try_from_secs_f32(millis / 1000.0).ok()?))
        })
    }

    /// The time since the batch began, less the time spent waiting for the device.
    pub fn host_time(&self) -> Duration {
        self.began.elapsed()
    }

    fn wait(&mut self, may_sleep: bool) -> Result<(), GpuError> {
        self.lane.device.check()?;
        let started = Instant::now();
        // SAFETY: the lane owns both.
        unsafe {
            result::event::record(self.lane.end, self.lane.stream)?;
            self.lane.device.wait(self.lane.end, may_sleep)?;
        }
        self.began += started.elapsed();
        Ok(())
    }
}

impl Drop for Batch<'_> {
    fn drop(&mut self) {
        // After an error, queued work must end before its memory is used again.
        if self.running {
            self.wait(true).ok();
        }
        if let Some(buffer) = self.upload.take() {
            self.lane.uploads.give_back(buffer);
        }
    }
}

/// # Safety
/// As for [`Batch::launch`], and the stream must be alive.
unsafe fn launch_on(
    stream: sys::CUstream,
    kernel: &Kernel,
    grid: (usize, usize),
    arguments: &[u64],
) -> Result<(), GpuError> {
    if grid.0 == 0 || grid.1 == 0 {
        return Ok(());
    }
    let mut values = [0; MAX_ARGUMENTS];
    values[..arguments.len()].copy_from_slice(arguments);
    let mut pointers = values.each_mut().map(|value| std::ptr::from_mut(value).cast::<c_void>());
    let (grid, threads) = ((grid.0 as u32, grid.1 as u32, 1), (kernel.threads, 1, 1));
    // SAFETY: the caller's promise.
    Ok(unsafe { result::launch_kernel(kernel.handle, grid, threads, 0, stream, &mut pointers) }?)
}

fn bump(
    used: &mut usize,
    len: usize,
    alignment: usize,
    limit: usize,
) -> Result<Range<usize>, GpuError> {
    let start = used.next_multiple_of(alignment);
    let end = start.checked_add(len).filter(|&end| end <= limit).ok_or(GpuError::Full)?;
    *used = end;
    Ok(start..end)
}
