//! Work on columns of features that are streamed to the GPU: summaries, joins, dissolving and WKB.
//!
//! Each operation queues all its kernels without reading anything back, so it synchronises a fixed
//! number of times. Its threads fill pinned buffers in the rayon pool that it is called in.

mod relate;
mod shared_edges;
mod wkb;
mod zones;

use std::collections::HashMap;
use std::sync::Arc;

use bytemuck::Pod;
use parking_lot::Mutex;
use tilery_gpu::{
    Batch, Compiler, Device, DevicePtr, Fallback, GpuError, Kernel, Lane, LaneSize, Module,
    PinnedPool, Program, Results, StagingRing,
};
use tilery_rasterize::SUM_HEADERS;

pub use self::zones::PointSink;
use super::{Declined, DeviceRun, MAX_MEMORY, PINNED_BYTES};
use crate::{Areas, Matches, OverlayBackend, PreparedFeatures, Relation};

const THREADS: usize = 256;
/// Kernels that loop over their items take this many thread blocks, which are then short enough for
/// a tile's kernels to start in between.
const LOOPING_BLOCKS: usize = 1 << 13;
/// A copy of this size takes several times as long as queueing it does.
const SLOT_BYTES: usize = 4 << 20;
/// Each thread fills a buffer, while this many more are on their way.
const QUEUED_SLOTS: usize = 6;
/// So many threads fill buffers faster than any bus empties them.
const MAX_FILLING: usize = 16;
/// The buffers take at most 1/N of the lane's memory, since a summary has as many on the device.
const SLOT_SHARE: usize = 4;

pub(super) const PROGRAM: Program = Program {
    name: "columns",
    source: include_str!("columns.cu"),
    headers: &[
        SUM_HEADERS[0],
        SUM_HEADERS[1],
        ("launch.cuh", include_str!("launch.cuh")),
        ("scan.cuh", include_str!("scan.cuh")),
        ("orient.cuh", include_str!("orient.cuh")),
        ("relate.cuh", include_str!("relate.cuh")),
        ("shared_edges.cuh", include_str!("shared_edges.cuh")),
        ("wkb.cuh", include_str!("wkb.cuh")),
        ("zones.cuh", include_str!("zones.cuh")),
    ],
    layouts: &[
        || format!("static_assert(THREADS == {THREADS});\n"),
        relate::layout_checks,
        shared_edges::layout_checks,
        wkb::layout_checks,
        zones::layout_checks,
    ],
};

const SCAN_KERNELS: &[&str] = &["scan_blocks", "scan_block_totals", "add_block_offsets"];

/// Runs one operation at a time on a lane of its own, behind any tiles.
#[derive(Debug)]
pub struct DeviceColumns {
    kernels: HashMap<&'static str, Kernel>,
    /// The ring is pinned when it is first needed.
    lane: Mutex<(Lane, Option<StagingRing>)>,
    memory: usize,
    slot_count: usize,
    last_run: Mutex<DeviceRun>,
    device: Arc<Device>,
}

/// An operation in progress.
struct Run<'a> {
    batch: Batch<'a>,
    ring: &'a StagingRing,
    kernels: &'a HashMap<&'static str, Kernel>,
}

impl DeviceColumns {
    /// Loads the kernels and reserves `memory` bytes on the device, at most 4 GiB. `threads` threads
    /// will feed it, and large results come back through the `spare` buffers.
    pub fn new(
        device: &Arc<Device>,
        compiler: &Compiler,
        (memory, threads): (usize, usize),
        spare: &Arc<PinnedPool>,
    ) -> Result<Self, GpuError> {
        let scratch = memory.min(MAX_MEMORY).saturating_sub(2 * PINNED_BYTES);
        let uploads = PinnedPool::new(device, 1, PINNED_BYTES)?;
        let lane = Lane::new(device, uploads, LaneSize { scratch, results: PINNED_BYTES }, false)?;
        let module = Module::load(device, compiler, &PROGRAM)?;
        let names =
            [SCAN_KERNELS, relate::KERNELS, shared_edges::KERNELS, wkb::KERNELS, zones::KERNELS];
        let kernel = |name| Ok((name, module.kernel(name, THREADS as u32)?));
        Ok(Self {
            kernels: names.concat().into_iter().map(kernel).collect::<Result<_, GpuError>>()?,
            lane: Mutex::new((lane.with_spare(spare), None)),
            memory: scratch,
            slot_count: threads.min(MAX_FILLING) + QUEUED_SLOTS,
            last_run: Mutex::default(),
            device: Arc::clone(device),
        })
    }

    /// The cost of the last operation that the device finished.
    pub fn last_run(&self) -> DeviceRun {
        self.last_run.lock().clone()
    }

    /// Runs an operation, or counts why the CPU must. It does not wait for the lane, since the lane's
    /// holder uses rayon, and may itself have taken up this work while it waits.
    fn run<T>(
        &self,
        name: &str,
        work: impl FnOnce(&mut Run<'_>) -> Result<T, Declined>,
    ) -> Option<T> {
        let attempt = || -> Result<T, Declined> {
            let mut guard = self.lane.try_lock().ok_or(Declined::Busy)?;
            let (lane, ring) = &mut *guard;
            let ring = if let Some(ring) = ring {
                ring
            } else {
                let share = (self.memory / SLOT_SHARE / self.slot_count).max(PINNED_BYTES);
                let slot_len = SLOT_BYTES.min(1 << share.ilog2());
                ring.insert(StagingRing::new(&self.device, self.slot_count, slot_len)?)
            };
            let mut run = Run { batch: lane.begin()?, ring, kernels: &self.kernels };
            let result = work(&mut run)?;
            run.batch.end_stage("download")?;
            // A stage has a time only once the stream has passed its end.
            run.batch.fetch(0, false)?;
            let bytes = self.memory - run.batch.scratch_left();
            *self.last_run.lock() = DeviceRun { stages: run.batch.stage_times().collect(), bytes };
            Ok(result)
        };
        attempt().inspect_err(|declined| declined.count(&self.device, name)).ok()
    }
}

impl OverlayBackend for DeviceColumns {
    fn relate(&self, layers: [&PreparedFeatures<'_>; 2], relation: Relation) -> Option<Matches> {
        let matches = self.run("a join", |run| relate::relate(run, layers, relation))?;
        let cause = "the GPU left a pair of features whose outlines meet";
        self.device.counters().fallbacks_of(matches.unsettled(), Fallback::Unsettled, &cause);
        Some(matches)
    }

    fn unshared_edges(&self, areas: &Areas, ring_groups: &[u32]) -> Option<Vec<u32>> {
        self.run("a dissolve", |run| shared_edges::unshared_edges(run, areas, ring_groups))
    }
}

/// Lists that have device memory, and are yet to be uploaded.
#[derive(Default)]
struct Uploads<'a>(Vec<(DevicePtr, &'a [u8])>);

impl<'a> Uploads<'a> {
    fn add<T: bytemuck::NoUninit>(
        &mut self,
        run: &mut Run<'_>,
        values: &'a [T],
    ) -> Result<DevicePtr, GpuError> {
        let address = run.batch.scratch(size_of_val(values))?;
        self.0.push((address, bytemuck::cast_slice(values)));
        Ok(address)
    }
}

impl Run<'_> {
    fn allocate<T>(&mut self, count: usize) -> Result<DevicePtr, GpuError> {
        self.batch.scratch(count * size_of::<T>())
    }

    fn upload(&mut self, uploads: &Uploads<'_>) -> Result<(), GpuError> {
        // SAFETY: each list has an allocation of its own.
        unsafe { self.batch.feed(self.ring).upload(&uploads.0) }?;
        self.batch.end_stage("upload")
    }

    /// Queues a kernel with a thread for each of `items`.
    ///
    /// # Safety
    /// As for [`Batch::launch`].
    unsafe fn each(&mut self, name: &str, items: usize, arguments: &[u64]) -> Result<(), GpuError> {
        // SAFETY: the caller's promise.
        unsafe { self.batch.launch(&self.kernels[name], (items.div_ceil(THREADS), 1), arguments) }
    }

    /// Queues a kernel that takes only its job, and loops over about `items`.
    ///
    /// # Safety
    /// As for [`Batch::launch`].
    unsafe fn looping(&mut self, name: &str, items: usize, job: DevicePtr) -> Result<(), GpuError> {
        // SAFETY: the caller's promise.
        unsafe { self.each(name, items.clamp(1, LOOPING_BLOCKS * THREADS), &[job.0]) }
    }

    /// The room that [`Self::scan`] needs for this many counts.
    fn allocate_for_scan(&mut self, length: usize) -> Result<DevicePtr, GpuError> {
        self.allocate::<u32>(length.div_ceil(THREADS))
    }

    /// Queues the kernels that turn counts into offsets.
    ///
    /// # Safety
    /// `counts` must hold `length` counts, and `room` must be from [`Self::allocate_for_scan`].
    unsafe fn scan(
        &mut self,
        counts: DevicePtr,
        length: usize,
        room: DevicePtr,
    ) -> Result<(), GpuError> {
        let arguments = [counts.0, length as u64, room.0];
        // SAFETY: the caller's promise.
        unsafe {
            self.each("scan_blocks", length, &arguments)?;
            self.each("scan_block_totals", 1, &[room.0, length.div_ceil(THREADS) as u64])?;
            self.each("add_block_offsets", length, &arguments)
        }
    }

    /// Waits for the kernels, and reads what they report.
    fn report<T: Pod>(&mut self, report: Results) -> Result<T, GpuError> {
        self.batch.fetch(report.range.end, false)?;
        Ok(bytemuck::pod_read_unaligned(&self.batch.fetched()[report.range]))
    }
}
