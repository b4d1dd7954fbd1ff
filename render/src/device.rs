//! Runs many plans as one batch on the GPU.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use tilery_buffer::DeviceRasterBuffer;
use tilery_decode::{BlockLoads, DeviceDecoder, Supply};
use tilery_gpu::{
    Batch, BatchKind, Compiler, Device, DevicePtr, Fallback, GpuError, JobList, Kernel, Lane,
    Module, Program,
};
use tilery_rasterize::{DeviceRasterizer, RasterizeJobs};

use crate::combine::{self, CombineJob};
use crate::compute::{self, ComputeJob};
use crate::encode::{self, EncodeJobs};
use crate::gather::{self, GatherJob};
use crate::gradient::{self, GradientJob};
use crate::merge::{self, MergeJob, MergeMember};
use crate::paint::{self, PaintJob};
use crate::stamp::{self, StampJob};
use crate::warp::{self, WarpJobs};
use crate::{Plan, Rendered, Stage, Start};

/// This crate's kernels.
pub const PROGRAMS: [&Program; 10] = [
    &combine::PROGRAM,
    &gather::PROGRAM,
    &warp::PROGRAM,
    &warp::SEAM_PROGRAM,
    &merge::PROGRAM,
    &compute::PROGRAM,
    &gradient::PROGRAM,
    &paint::PROGRAM,
    &stamp::PROGRAM,
    &encode::PROGRAM,
];

/// Thread blocks that share one image in the per-pixel stages.
const PIXEL_SLICES: usize = 64;

/// A batch's first download is this much larger than recent batches' outputs needed.
const RATIO_MARGIN: f32 = 1.1;
const RATIO_DECAY: f32 = 0.95;

/// A lane for rendering.
#[derive(Debug)]
pub struct RenderLane {
    lane: Lane,
    /// The fraction of their worst-case size that recent outputs took.
    output_ratio: f32,
}

impl From<Lane> for RenderLane {
    fn from(lane: Lane) -> Self {
        Self { lane, output_ratio: 0.3 }
    }
}

/// The results and timings of one batch.
#[derive(Debug)]
pub struct BatchOutcome {
    /// For each plan that the batch took, its result or why the CPU must render it.
    pub results: Vec<Result<Rendered, Fallback>>,
    /// The device's time in each stage, and under `host` this thread's time other than waiting.
    pub times: Vec<(&'static str, Duration)>,
}

/// The loaded kernels.
#[derive(Debug)]
pub struct DeviceRenderer {
    rasterizer: DeviceRasterizer,
    warp_nearest: Kernel,
    warp_filtered: Kernel,
    blend_seams: Kernel,
    merge: Kernel,
    combine: Kernel,
    gather: Kernel,
    compute: Kernel,
    gradient: Kernel,
    paint: Kernel,
    stamp: Kernel,
    encode: Kernel,
    encode_jpeg: Kernel,
}

impl DeviceRenderer {
    /// The rasterizer for plans that start from geometry.
    pub fn rasterizer(&self) -> &DeviceRasterizer {
        &self.rasterizer
    }

    /// Compiles the kernels in parallel, and loads them.
    pub fn new(
        device: &Arc<Device>,
        compiler: &Compiler,
        rasterizer: DeviceRasterizer,
    ) -> Result<Self, GpuError> {
        let [combine, gather, warp, seam, merge, compute, gradient, paint, stamp, encode] =
            Module::load_all(device, compiler, PROGRAMS);
        let (warp, encode) = (warp?, encode?);
        Ok(Self {
            rasterizer,
            warp_nearest: warp.kernel("warp_nearest", 256)?,
            warp_filtered: warp.kernel("warp_filtered", 256)?,
            blend_seams: seam?.kernel("blend_seams", 256)?,
            merge: merge?.kernel("merge", 256)?,
            combine: combine?.kernel("combine", 256)?,
            gather: gather?.kernel("gather", 256)?,
            compute: compute?.kernel("compute", 256)?,
            gradient: gradient?.kernel("gradient", 256)?,
            paint: paint?.kernel("paint", 256)?,
            stamp: stamp?.kernel("stamp", 256)?,
            encode: encode.kernel("encode", 1024)?,
            encode_jpeg: encode.kernel("encode_jpeg", 256)?,
        })
    }

    /// Renders as many requests as fit one batch, in order. Each is a plan and the supply of its
    /// blocks. A batch takes one upload and at most two synchronisations.
    pub fn render<'p>(
        &self,
        lane: &mut RenderLane,
        decoder: &DeviceDecoder,
        requests: impl IntoIterator<Item = (&'p Plan, &'p [Supply])>,
    ) -> Result<BatchOutcome, GpuError> {
        // Declared before the batch, so that on an error its blocks outlive the work still queued.
        let (mut loads, mut jobs) = (BlockLoads::new(decoder), RenderJobs::new(self));
        let mut batch = lane.lane.begin()?;
        let (mut taken, mut addresses) = (Vec::new(), Vec::new());
        for (plan, supplies) in requests {
            addresses.clear();
            let loaded = plan.blocks.iter().zip(supplies).try_for_each(|(block, supply)| {
                loads.add(&mut batch, block, supply).map(|address| addresses.push(address))
            });
            match loaded.and_then(|()| jobs.add(&mut batch, plan, &addresses)) {
                Ok(encodes) => taken.push((plan, encodes)),
                Err(GpuError::Full) if taken.is_empty() => {
                    return Ok(BatchOutcome {
                        results: vec![Err(Fallback::TooLarge)],
                        times: Vec::new(),
                    });
                }
                Err(GpuError::Full) => break,
                Err(error) => return Err(error),
            }
        }
        loads.pack(&mut batch)?;
        jobs.pack(&mut batch)?;
        batch.transfer(BatchKind::Render, taken.len())?;
        loads.launch(&mut batch)?;
        // SAFETY: `loads` and the supplies hold every block until the batch has run.
        unsafe { jobs.launch(&mut batch) }?;
        let output_ratio = jobs.encodes.fetch(&mut batch, lane.output_ratio * RATIO_MARGIN)?;
        lane.output_ratio = output_ratio.max(lane.output_ratio * RATIO_DECAY);
        let lost = loads.finish(&batch);
        let results = taken.into_iter().map(|(plan, encodes)| {
            if lost.iter().any(|lost| plan.blocks.iter().any(|block| block.key() == lost.key())) {
                return Err(Fallback::Block);
            }
            jobs.encodes
                .collect(&mut batch, encodes, plan.last_shape(), &plan.output)
                .ok_or(Fallback::TooLarge)
        });
        let (results, mut times): (_, Vec<_>) = (results.collect(), batch.stage_times().collect());
        times.push(("host", batch.host_time()));
        Ok(BatchOutcome { results, times })
    }
}

/// The jobs at one depth of their plans. Rounds run in order; within one, no job needs another.
#[derive(Debug, Default)]
struct Round {
    merge: JobList<MergeJob>,
    combine: JobList<CombineJob>,
    gather: JobList<GatherJob>,
    compute: JobList<ComputeJob>,
    gradient: JobList<GradientJob>,
    paint: JobList<PaintJob>,
    stamp: JobList<StampJob>,
}

/// Tables that plans share through an `Arc`, so that a batch carries each once.
#[derive(Debug, Default)]
pub(crate) struct SharedTables(foldhash::HashMap<usize, DevicePtr>);

impl SharedTables {
    /// Uploads a table once per batch. `table` must outlive the batch, since its address is the
    /// key.
    pub(crate) fn send<T: bytemuck::Pod>(
        &mut self,
        batch: &mut Batch<'_>,
        table: &[T],
    ) -> Result<DevicePtr, GpuError> {
        match self.0.entry(table.as_ptr().addr()) {
            _ if table.is_empty() => Ok(DevicePtr::NULL),
            std::collections::hash_map::Entry::Occupied(sent) => Ok(*sent.get()),
            std::collections::hash_map::Entry::Vacant(slot) => Ok(*slot.insert(batch.send(table)?)),
        }
    }
}

#[derive(Debug)]
struct Launch<'a> {
    stage: &'static str,
    kernel: &'a Kernel,
    grid: (usize, usize),
    arguments: Vec<u64>,
}

/// The rendering stages of one batch.
#[derive(Debug)]
struct RenderJobs<'a> {
    renderer: &'a DeviceRenderer,
    shapes: RasterizeJobs<'a>,
    warps: WarpJobs,
    merges: JobList<MergeJob>,
    rounds: Vec<Round>,
    tables: SharedTables,
    encodes: EncodeJobs,
    launches: Vec<Launch<'a>>,
}

impl<'a> RenderJobs<'a> {
    fn new(renderer: &'a DeviceRenderer) -> Self {
        let (warps, merges, rounds, tables, encodes, launches) = Default::default();
        let shapes = RasterizeJobs::new(&renderer.rasterizer);
        Self { renderer, shapes, warps, merges, rounds, tables, encodes, launches }
    }

    /// Adds a plan, which must outlive the batch. `addresses` are those of its blocks.
    /// Returns its encoding jobs.
    fn add(
        &mut self,
        batch: &mut Batch<'_>,
        plan: &Plan,
        addresses: &[DevicePtr],
    ) -> Result<Range<usize>, GpuError> {
        let (image, _) = self.add_images(batch, plan, addresses)?;
        self.encodes.add(batch, image, plan)
    }

    /// Returns a plan's last image, and the first round that may read it.
    fn add_images(
        &mut self,
        batch: &mut Batch<'_>,
        plan: &Plan,
        addresses: &[DevicePtr],
    ) -> Result<(DeviceRasterBuffer, usize), GpuError> {
        let mut ready = 0;
        let mut image = match &plan.start {
            Start::Shapes(shapes) => self.shapes.add(batch, shapes)?,
            Start::Warp(warp) => self.warps.add(batch, warp, addresses)?,
            Start::Mosaic(warps, selection) => {
                let members = warps.iter().map(|warp| {
                    let image = self.warps.add(batch, warp, addresses)?;
                    MergeMember::new(batch, (warp.corner(), &warp.conversion), image)
                });
                let members = members.collect::<Result<Vec<_>, GpuError>>()?;
                merge::add_job(&mut self.merges, batch, *selection, &members, &plan.shape)?
            }
            Start::Parts(parts, combine) => {
                let (images, round) = self.add_parts(batch, parts.iter(), addresses)?;
                let out = DeviceRasterBuffer::new(batch, &plan.shape)?;
                combine.add_job(&mut self.rounds[round].combine, batch, (&images, out))?;
                ready = round + 1;
                out
            }
            Start::Bands(parts, gather) => {
                let (images, round) = self.add_parts(batch, parts.iter(), addresses)?;
                let out = DeviceRasterBuffer::new(batch, &plan.shape)?;
                gather.add_job(&mut self.rounds[round].gather, batch, (&images, out))?;
                ready = round + 1;
                out
            }
            Start::Scenes(scenes, selection) => {
                let plans = scenes.iter().map(|(_, scene)| scene);
                let (images, round) = self.add_parts(batch, plans, addresses)?;
                let members = (scenes.iter().zip(images))
                    .map(|((corner, _), image)| MergeMember::new(batch, (*corner, &[]), image));
                let members = members.collect::<Result<Vec<_>, GpuError>>()?;
                ready = round + 1;
                let jobs = &mut self.rounds[round].merge;
                merge::add_job(jobs, batch, *selection, &members, &plan.shape)?
            }
            Start::Pixels(image) => DeviceRasterBuffer::uploaded(batch, image)?,
        };
        let (mut shape, end) = (plan.shape, ready + plan.stages.len());
        self.rounds.resize_with(self.rounds.len().max(end), Round::default);
        for (stage, round) in plan.stages.iter().zip(&mut self.rounds[ready..]) {
            shape = stage.shape(&shape);
            let out = match stage {
                Stage::Opaque => self.encodes.made_opaque(batch, image)?,
                _ => DeviceRasterBuffer::new(batch, &shape)?,
            };
            let images = (image, out);
            match stage {
                Stage::Compute(calculation) => {
                    calculation.add_job(&mut round.compute, batch, &mut self.tables, images)
                }
                Stage::Gradient(ground_sizes) => {
                    gradient::add_job(&mut round.gradient, batch, ground_sizes, images)
                }
                Stage::Stamp(stamps) => {
                    stamps.add_job(&mut round.stamp, batch, &mut self.tables, images)
                }
                Stage::Opaque => Ok(0),
                Stage::Zones(zones) => self.shapes.add_zones(batch, zones, images),
                Stage::Paint(paint) => {
                    paint.add_job(&mut round.paint, batch, &mut self.tables, images)
                }
            }?;
            image = images.1;
        }
        Ok((image, end))
    }

    /// Returns the last image of each of some plans, and the first round that may read them all.
    fn add_parts<'p>(
        &mut self,
        batch: &mut Batch<'_>,
        parts: impl Iterator<Item = &'p Plan>,
        mut addresses: &[DevicePtr],
    ) -> Result<(Vec<DeviceRasterBuffer>, usize), GpuError> {
        let (mut images, mut ready) = (Vec::new(), 0);
        for part in parts {
            let part_addresses;
            (part_addresses, addresses) = addresses.split_at(part.blocks.len());
            let (image, part_ready) = self.add_images(batch, part, part_addresses)?;
            images.push(image);
            ready = ready.max(part_ready);
        }
        self.rounds.resize_with(self.rounds.len().max(ready + 1), Round::default);
        Ok((images, ready))
    }

    /// Packs the job lists. Call it after packing the decode stage.
    fn pack(&mut self, batch: &mut Batch<'_>) -> Result<(), GpuError> {
        let (renderer, launches) = (self.renderer, &mut self.launches);
        self.shapes.pack(batch)?;
        let warp_jobs = self.warps.jobs.send(batch)?.0;
        let seam_jobs = self.warps.seams.send(batch)?.0;
        for (kernel, jobs, patches) in [
            (&renderer.warp_nearest, warp_jobs, &self.warps.nearest),
            (&renderer.warp_filtered, warp_jobs, &self.warps.filtered),
            (&renderer.blend_seams, seam_jobs, &self.warps.seam_patches),
        ] {
            let (grid, arguments) =
                ((patches.jobs().len(), WarpJobs::SLICES), vec![jobs, patches.send(batch)?.0]);
            launches.push(Launch { stage: "warp", kernel, grid, arguments });
        }
        launches.push(per_pixel("warp", &renderer.merge, &self.merges, batch)?);
        for round in &self.rounds {
            launches.push(per_pixel("style", &renderer.merge, &round.merge, batch)?);
            launches.push(per_pixel("style", &renderer.combine, &round.combine, batch)?);
            launches.push(per_pixel("style", &renderer.gather, &round.gather, batch)?);
            launches.push(per_pixel("style", &renderer.compute, &round.compute, batch)?);
            launches.push(per_pixel("style", &renderer.gradient, &round.gradient, batch)?);
            launches.push(per_pixel("style", &renderer.paint, &round.paint, batch)?);
            launches.push(per_pixel("style", &renderer.stamp, &round.stamp, batch)?);
        }
        let (counts, arguments) = self.encodes.pack(batch)?;
        for (kernel, count) in [&renderer.encode, &renderer.encode_jpeg].into_iter().zip(counts) {
            launches.push(Launch {
                stage: "encode",
                kernel,
                grid: (count, 1),
                arguments: arguments.clone(),
            });
        }
        Ok(())
    }

    /// Queues the kernels.
    ///
    /// # Safety
    /// The blocks whose addresses were given must stay on the device until the batch is fetched.
    unsafe fn launch(&self, batch: &mut Batch<'_>) -> Result<(), GpuError> {
        self.shapes.launch(batch)?;
        for stage in self.launches.chunk_by(|a, b| a.stage == b.stage) {
            if stage.iter().all(|launch| launch.grid.0 == 0) {
                continue;
            }
            if stage[0].stage == "encode" {
                self.shapes.launch_zones(batch)?;
            }
            for launch in stage {
                // SAFETY: `pack` matched arguments to kernels, and all other memory is the batch's
                // own.
                unsafe { batch.launch(launch.kernel, launch.grid, &launch.arguments) }?;
            }
            batch.end_stage(stage[0].stage)?;
        }
        Ok(())
    }
}

fn per_pixel<'a, T: bytemuck::Pod>(
    stage: &'static str,
    kernel: &'a Kernel,
    jobs: &JobList<T>,
    batch: &mut Batch<'_>,
) -> Result<Launch<'a>, GpuError> {
    Ok(Launch {
        stage,
        kernel,
        grid: (jobs.jobs().len(), PIXEL_SLICES),
        arguments: vec![jobs.send(batch)?.0],
    })
}
