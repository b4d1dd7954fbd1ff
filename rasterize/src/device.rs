//! Packs and launches the rasterizing of one batch.

use std::sync::Arc;

use tilery_buffer::DeviceRasterBuffer;
use tilery_decode::CacheMetrics;
use tilery_gpu::{
    Allocation, Batch, Compiler, Device, DevicePtr, GpuError, Heap, JobList, Kernel, Lane, Module,
    Program, shared_struct,
};

use crate::burn::BurnJob;
use crate::device_cache::{CacheId, DeviceCache};
use crate::draw::{DrawJob, ListedJob};
use crate::outlines::{DeviceOutlines, Feature, Outlines, Path};
use crate::plan::{Part, Work};
use crate::window::Window;
use crate::zones::ZonesJob;
use crate::{Rasterization, Zones, burn, draw};

const THREADS: u32 = 256;
const WARPS: usize = THREADS as usize / 32;
/// About this many thread blocks fill a large device several times over.
const MAX_BLOCKS: usize = 4096;
/// Each thread of a per-pixel kernel takes about this many pixels.
const PIXELS_PER_THREAD: usize = 4;

/// The CUDA header for exact sums, and the one that it includes.
pub const SUM_HEADERS: [(&str, &str); 2] =
    [("exact_sum.cuh", include_str!("burn/exact_sum.cuh")), tilery_buffer::HEADER];

const HEADERS: [(&str, &str); 6] = [
    tilery_buffer::HEADER,
    ("outlines.cuh", include_str!("outlines.cuh")),
    ("areas.cuh", include_str!("areas.cuh")),
    ("cover.cuh", include_str!("burn/cover.cuh")),
    ("pattern.cuh", include_str!("draw/pattern.cuh")),
    SUM_HEADERS[0],
];

/// This crate's kernels.
pub const PROGRAMS: [&Program; 3] = [
    &Program {
        name: "zones",
        source: include_str!("zones.cu"),
        headers: &HEADERS,
        layouts: &[scene_layout_checks, ZonesJob::layout_checks],
    },
    &Program {
        name: "burn",
        source: include_str!("burn/burn.cu"),
        headers: &HEADERS,
        layouts: &[scene_layout_checks, BurnJob::layout_checks],
    },
    &Program {
        name: "draw",
        source: include_str!("draw/draw.cu"),
        headers: &HEADERS,
        layouts: &[
            scene_layout_checks,
            DrawJob::layout_checks,
            draw::Symbol::layout_checks,
            draw::Pattern::layout_checks,
            draw::ListedSymbol::layout_checks,
            ListedJob::layout_checks,
        ],
    },
];

shared_struct! {
    /// The inputs that burning, drawing and zonal sums share, for one part of an image.
    pub(crate) struct Scene {
        outlines: DeviceOutlines,
        window: Window,
        out: DeviceRasterBuffer,
        /// The features in order, or null for all.
        list: DevicePtr,
        count: u32,
        first_pixel: u32,
    }
}

fn scene_layout_checks() -> String {
    let checks = [
        Path::layout_checks,
        Feature::layout_checks,
        DeviceOutlines::layout_checks,
        Window::layout_checks,
        Scene::layout_checks,
    ];
    checks.map(|checks| checks()).concat()
}

/// The loaded kernels, and the geometry that is on the device.
#[derive(Debug)]
pub struct DeviceRasterizer {
    clear: Kernel,
    burn_small: Kernel,
    burn_large: Kernel,
    resolve: Kernel,
    draw: Kernel,
    draw_listed: Kernel,
    zones: Kernel,
    cache: DeviceCache,
}

impl DeviceRasterizer {
    /// Loads the kernels. Geometry is cached in `heap`, and uploaded through `lane`.
    pub fn new(
        device: &Arc<Device>,
        compiler: &Compiler,
        (heap, lane): (Arc<Heap>, Lane),
        metrics: CacheMetrics,
    ) -> Result<Self, GpuError> {
        let [zones, burn, draw] = Module::load_all(device, compiler, PROGRAMS);
        let (burn, draw) = (burn?, draw?);
        Ok(Self {
            clear: burn.kernel("burn_clear", THREADS)?,
            burn_small: burn.kernel("burn_small", THREADS)?,
            burn_large: burn.kernel("burn_large", THREADS)?,
            resolve: burn.kernel("burn_resolve", THREADS)?,
            draw: draw.kernel("draw", THREADS)?,
            draw_listed: draw.kernel("draw_listed", THREADS)?,
            zones: zones?.kernel("zones", THREADS)?,
            cache: DeviceCache::new(heap, lane, metrics),
        })
    }
}

/// The rasterizing of one batch. It holds the geometry, so it must outlive the batch.
#[derive(Debug)]
pub struct RasterizeJobs<'a> {
    rasterizer: &'a DeviceRasterizer,
    held: Vec<Arc<Allocation>>,
    burns: JobList<BurnJob>,
    drawings: JobList<DrawJob>,
    zones: JobList<ZonesJob>,
    listed: JobList<ListedJob>,
    /// The device addresses of the four job lists.
    packed: [DevicePtr; 4],
}

impl<'a> RasterizeJobs<'a> {
    /// Starts with no jobs.
    pub fn new(rasterizer: &'a DeviceRasterizer) -> Self {
        let (held, burns, drawings, zones, listed, packed) = Default::default();
        Self { rasterizer, held, burns, drawings, zones, listed, packed }
    }

    /// Adds an image. Geometry that is not on the device yet is uploaded first, apart from the
    /// batch.
    pub fn add(
        &mut self,
        batch: &mut Batch<'_>,
        rasterization: &Rasterization,
    ) -> Result<DeviceRasterBuffer, GpuError> {
        let Rasterization { outlines, parts, work, .. } = rasterization;
        let out = DeviceRasterBuffer::new(batch, &rasterization.shape())?;
        let on_device = self.hold(outlines.id, outlines.columns())?.into();
        let table = match work {
            Work::Burn(burn) => burn.values.as_ref().map(|values| values.column()),
            Work::Draw(drawing) => drawing.colours.as_ref().map(|colours| colours.column()),
            Work::Listed(listed, _) => {
                listed.lengths(outlines).map(|(id, lengths)| (*id, bytemuck::cast_slice(lengths)))
            }
        };
        let [table] = table.map_or(Ok([DevicePtr::NULL]), |(id, bytes)| self.hold(id, [bytes]))?;
        for (index, part) in parts.iter().enumerate() {
            let scene = scene(batch, (outlines, on_device), part, out)?;
            match work {
                Work::Burn(burn) => {
                    let job = burn.job(batch, &scene, table)?;
                    self.burns.push(batch, job)
                }
                Work::Draw(drawing) => self.drawings.push(batch, drawing.job(&scene, table)),
                Work::Listed(listed, lists) => {
                    let job = listed.job(batch, (&scene, &lists[index]), table)?;
                    self.listed.push(batch, job)
                }
            }?;
        }
        Ok(out)
    }

    /// Adds a job that sums `from` over polygons into `out`, for [`Self::launch_zones`].
    pub fn add_zones(
        &mut self,
        batch: &mut Batch<'_>,
        Zones { outlines, part }: &Zones,
        (from, out): (DeviceRasterBuffer, DeviceRasterBuffer),
    ) -> Result<usize, GpuError> {
        let on_device = self.hold(outlines.id, outlines.columns())?.into();
        let scene = scene(batch, (outlines, on_device), part, out)?;
        self.zones.push(batch, ZonesJob { scene, from })
    }

    /// Queues the zonal sums. Call it after the kernels that render their images.
    pub fn launch_zones(&self, batch: &mut Batch<'_>) -> Result<(), GpuError> {
        let jobs = self.zones.jobs();
        let Some(tasks) =
            jobs.iter().map(|job| job.scene.count as usize * job.from.bands as usize).max()
        else {
            return Ok(());
        };
        let grid = (jobs.len(), tasks.div_ceil(WARPS).min(MAX_BLOCKS));
        // SAFETY: the kernel takes its job list, and touches only the batch's memory and what
        // `held` keeps.
        unsafe { batch.launch(&self.rasterizer.zones, grid, &[self.packed[2].0]) }
    }

    fn hold<const N: usize>(
        &mut self,
        id: CacheId,
        columns: [&[u8]; N],
    ) -> Result<[DevicePtr; N], GpuError> {
        let (copy, addresses) = self.rasterizer.cache.get(id, columns)?;
        self.held.push(copy);
        Ok(addresses)
    }

    /// Packs the job lists.
    pub fn pack(&mut self, batch: &mut Batch<'_>) -> Result<(), GpuError> {
        self.packed = [
            self.burns.send(batch)?,
            self.drawings.send(batch)?,
            self.zones.send(batch)?,
            self.listed.send(batch)?,
        ];
        Ok(())
    }

    /// Queues the kernels, after the batch's transfer.
    pub fn launch(&self, batch: &mut Batch<'_>) -> Result<(), GpuError> {
        let (kernels, burns, drawings) = (self.rasterizer, self.burns.jobs(), self.drawings.jobs());
        let listed = self.listed.jobs();
        if burns.is_empty() && drawings.is_empty() && listed.is_empty() {
            return Ok(());
        }
        let cells = |scene: &Scene, side: u32| {
            scene.window.size.map(|pixels| pixels.div_ceil(side) as usize).iter().product::<usize>()
        };
        let max_of = |need: &dyn Fn(&Scene) -> usize| {
            burns.iter().map(|job| need(&job.scene)).max().unwrap_or(0)
        };
        let for_pixels =
            max_of(&|scene| cells(scene, 1)).div_ceil(PIXELS_PER_THREAD * THREADS as usize);
        let enough = MAX_BLOCKS.div_ceil(burns.len().max(1));
        let for_features = max_of(&|scene| scene.count as usize).div_ceil(WARPS);
        let for_cells = max_of(&|scene| cells(scene, burn::CELL_SIDE)).div_ceil(WARPS);
        let to_draw = drawings.iter().map(|job| cells(&job.scene, draw::CELL_SIDE)).max();
        let to_list = listed.iter().map(|job| cells(&job.draw.scene, draw::CELL_SIDE)).max();
        let [burn_list, draw_list, _, listed_list] = self.packed;
        for (kernel, grid, list) in [
            (&kernels.clear, (burns.len(), for_pixels), burn_list),
            (&kernels.burn_small, (burns.len(), for_features.min(enough)), burn_list),
            (
                &kernels.burn_large,
                (burns.len(), (for_cells * for_features).min(enough.max(for_cells))),
                burn_list,
            ),
            (&kernels.resolve, (burns.len(), for_pixels), burn_list),
            (&kernels.draw, (drawings.len(), to_draw.unwrap_or(0).div_ceil(WARPS)), draw_list),
            (
                &kernels.draw_listed,
                (listed.len(), to_list.unwrap_or(0).div_ceil(WARPS)),
                listed_list,
            ),
        ] {
            // SAFETY: each kernel takes its job list, and touches only the batch's memory and what
            // `held` keeps.
            unsafe { batch.launch(kernel, grid, &[list.0]) }?;
        }
        batch.end_stage("rasterize")
    }
}

fn scene(
    batch: &mut Batch<'_>,
    (outlines, on_device): (&Outlines, DeviceOutlines),
    part: &Part,
    out: DeviceRasterBuffer,
) -> Result<Scene, GpuError> {
    let list = part.features.as_ref().map(|features| batch.send(features)).transpose()?;
    Ok(Scene {
        outlines: on_device,
        window: part.window,
        out,
        list: list.unwrap_or(DevicePtr::NULL),
        count: part.count(outlines) as u32,
        first_pixel: part.first_pixel as u32,
    })
}
