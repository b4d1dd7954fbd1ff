//! Opens the GPU, and divides its memory budget between arenas and the block and geometry caches.

use std::sync::Arc;
use std::time::Duration;

use tilery_config::Settings;
use tilery_decode::{BlockLoads, DecodePolicy, DeviceDecoder, Loader};
use tilery_gpu::{Device, GpuError, Heap, Lane, LaneSize, Libraries, PinnedPool};
use tilery_overlay::{DeviceColumns, DeviceOverlay};
use tilery_rasterize::DeviceRasterizer;
use tilery_render::{DeviceRenderer, RenderLane};

use crate::metrics::Metrics;
use crate::threads::Pools;

const MIB: usize = 1 << 20;
/// The smallest budget that leaves a block cache beside the smallest arenas.
pub(super) const MIN_MEMORY: usize = 48 * MIB;
/// By default Tilery takes 1/N of the free device memory.
const DEFAULT_SHARE: usize = 4;
/// A render lane's scratch space is 1/N of the budget. A composite holds all its scenes there at once, and a
/// masked colour scene takes about 2 MiB for each tile.
const SCRATCH_SHARE: usize = 32;
/// Geometry uploads and overlays have one lane each.
const OTHER_LANES: usize = 2;
/// Loading lanes need a pinned buffer only until their transfer ends, so they share this many.
const LOAD_BUFFERS: usize = 2;
/// Spare pinned buffers hold tiles until they are sent, and carry overlays' transfers.
const SPARES_PER_LANE: usize = 3;
const SPARE_BYTES: usize = 8 * MIB;
/// Geometry and overlays each get 1/N of what the arenas leave. Blocks get the rest.
const GEOMETRY_SHARE: usize = 4;
const OVERLAY_SHARE: usize = 8;
/// Summaries, joins and decoding WKB get 1/N of geometry's part.
const COLUMNS_SHARE: usize = 4;

/// How the device memory budget is divided among lanes.
#[derive(Debug)]
struct Budget {
    render_lanes: usize,
    render_upload: usize,
    render: LaneSize,
    load_lanes: usize,
    load_upload: usize,
    load: LaneSize,
    /// The room in which the first load lane returns decoded blocks to the host.
    download: usize,
}

impl Budget {
    /// Lanes get their full sizes where that takes at most half of `total`, and shrink otherwise. Load
    /// lanes get only the hardware `queues` that are left, or tiles would wait behind each decode.
    fn new(total: usize, queues: usize) -> Self {
        let render_lanes = (total / (512 * MIB)).clamp(1, 4);
        let free_queues = queues.saturating_sub(render_lanes + OTHER_LANES);
        let full = Self {
            render_lanes,
            render_upload: 16 * MIB,
            render: LaneSize {
                scratch: (total / SCRATCH_SHARE).clamp(128 * MIB, 1024 * MIB),
                results: 32 * MIB,
            },
            load_lanes: (total / (1024 * MIB)).min(free_queues).clamp(1, 8),
            load_upload: 64 * MIB,
            load: LaneSize { scratch: 256 * MIB, results: BlockLoads::RESULT_BYTES },
            download: 32 * MIB,
        };
        let share = (total as f64 / 2.0 / full.arenas() as f64).min(1.0);
        let shrink =
            |size: usize, min: usize| ((size as f64 * share) as usize / MIB).max(min) * MIB;
        Self {
            render_upload: shrink(full.render_upload, 8),
            render: LaneSize {
                scratch: shrink(full.render.scratch, 8),
                results: shrink(full.render.results, 4),
            },
            load_upload: shrink(full.load_upload, 4),
            load: LaneSize { scratch: shrink(full.load.scratch, 4), ..full.load },
            download: shrink(full.download, 1),
            ..full
        }
    }

    fn arenas(&self) -> usize {
        self.render_lanes * (self.render_upload + self.render.scratch + self.render.results)
            + self.load_lanes * (self.load_upload + self.load.scratch + self.load.results)
            + self.download
    }

    fn load_lane(&self, index: usize) -> LaneSize {
        let download = if index == 0 { self.download } else { 0 };
        LaneSize { results: self.load.results + download, ..self.load }
    }
}

/// The device with its kernels, its block cache and the threads that fill it.
#[derive(Debug)]
pub struct Gpu {
    /// Fills the block cache in the background.
    pub loader: Loader,
    /// Decodes and caches blocks.
    pub decoder: Arc<DeviceDecoder>,
    /// Renders plans.
    pub renderer: DeviceRenderer,
    /// Overlays polygons.
    pub overlay: DeviceOverlay,
    /// Sums points by zone, joins, dissolves, and decodes WKB.
    pub columns: DeviceColumns,
    /// The CUDA device.
    pub device: Arc<Device>,
}

impl Gpu {
    /// Opens the GPU, and returns it with its render lanes.
    pub fn open(
        settings: &Settings,
        metrics: &Metrics,
        pools: &Pools,
    ) -> Result<(Self, Vec<RenderLane>), GpuError> {
        let device = Device::open(Arc::clone(&metrics.gpu))?;
        device.set_timeout(Duration::from_secs(settings.limits.gpu_timeout as u64));
        let libraries = Libraries { folders: settings.gpu_libraries.clone() };
        let (nvcomp, compiler) = (libraries.nvcomp()?, libraries.compiler(device.arch())?);
        let free = device.free_memory()?;
        let total = settings.gpu_memory.unwrap_or(free / DEFAULT_SHARE);
        if !(MIN_MEMORY..=free).contains(&total) {
            let [total, min, free] = [total, MIN_MEMORY, free].map(|bytes| bytes / MIB);
            return Err(GpuError::Unavailable(format!(
                "--gpu-memory is {total} MiB; at least {min} MiB is needed and {free} MiB is free"
            )));
        }
        let budget = Budget::new(total, device.queues());
        let buffers =
            PinnedPool::new(&device, LOAD_BUFFERS.min(budget.load_lanes), budget.load_upload)?;
        let for_geometry = (total - budget.arenas()) / GEOMETRY_SHARE;
        let for_columns = for_geometry / COLUMNS_SHARE;
        let geometry = (
            Heap::new(&device, for_geometry - for_columns - Lane::UPLOADER_BYTES)?,
            Lane::for_uploads(&device, Arc::clone(&buffers))?,
        );
        let rasterizer =
            DeviceRasterizer::new(&device, &compiler, geometry, metrics.device_geometry.clone())?;
        let renderer = DeviceRenderer::new(&device, &compiler, rasterizer)?;
        let for_overlay = (total - budget.arenas()) / OVERLAY_SHARE;
        let spare_bytes = SPARE_BYTES.min(budget.render.results / 2);
        let spare = PinnedPool::new(&device, SPARES_PER_LANE * budget.render_lanes, spare_bytes)?;
        let overlay = DeviceOverlay::new(&device, &compiler, for_overlay, &spare)?;
        let heap = Heap::new(&device, total - budget.arenas() - for_geometry - for_overlay)?;
        let decoder = Arc::new(DeviceDecoder::new(
            &device,
            &compiler,
            nvcomp,
            heap,
            metrics.device_blocks.clone(),
            DecodePolicy::new(settings),
        )?);
        let load_lanes = (0..budget.load_lanes)
            .map(|index| Lane::new(&device, Arc::clone(&buffers), budget.load_lane(index), false));
        let (loader, reader) = Loader::start(
            Arc::clone(&decoder),
            Arc::clone(&pools.blocks),
            Arc::clone(&pools.background),
            load_lanes.collect::<Result<_, _>>()?,
        )
        .map_err(|error| GpuError::Failed(error.to_string()))?;
        let render_lane = |_| {
            let upload = PinnedPool::new(&device, 1, budget.render_upload)?;
            Ok(Lane::new(&device, upload, budget.render, true)?.with_spare(&spare).into())
        };
        let lanes = (0..budget.render_lanes).map(render_lane).collect::<Result<_, GpuError>>()?;
        // Its lane is seldom busy, so it comes last and may share a hardware queue.
        let columns =
            DeviceColumns::new(&device, &compiler, (for_columns, settings.threads), &spare)?;
        pools.device.set(Some(reader));
        Ok((Self { loader, decoder, renderer, overlay, columns, device }, lanes))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_budget_leaves_room_for_blocks() {
        for total in (MIN_MEMORY..16384 * MIB).step_by(7 * MIB) {
            assert!(
                Budget::new(total, 32).arenas() <= (total / 2 + 13 * MIB).min(total - 11 * MIB),
                "{total}"
            );
        }
    }

    #[test]
    fn loads_share_no_hardware_queue_with_tiles_where_there_are_enough() {
        let lanes = [1, 8, 32].map(|queues| Budget::new(32768 * MIB, queues).load_lanes);
        assert_eq!(lanes, [1, 2, 8]);
    }
}
