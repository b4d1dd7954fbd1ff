//! Packs warps for `warp.cu` and `seam.cu`.

use tilery_decode::{Missing, SampleType};
use tilery_gpu::{Batch, DevicePtr, GpuError, JobList, Program, shared_struct};

use super::layout::{BlockGrid, Channel, Layout, NodataValue};
use super::neighbour::Neighbour;
use super::{Patch, Warp};
use tilery_buffer::DeviceRasterBuffer;

shared_struct! {
    /// A [`Layout`] on the device.
    pub(crate) struct Source {
        /// The address of each block in the layout's table, or null.
        table: DevicePtr,
        channels: DevicePtr,
        nodata_values: DevicePtr,
        size: [u32; 2],
        grid: BlockGrid,
        mask_grid: BlockGrid,
        mask: Channel,
        alpha: Channel,
        alpha_factor: f32,
        has_alpha: u32,
        has_mask: u32,
        nodata_value_count: u32,
        /// Whether the source has an alpha band, a mask or `NODATA_VALUES`.
        has_coverage: u32,
        sample: u32,
    }
}

shared_struct! {
    pub(crate) struct WarpJob {
        out: DeviceRasterBuffer,
        source: Source,
        nodes: DevicePtr,
        extent: [i64; 2],
        resampling: u64,
    }
}

shared_struct! {
    pub(crate) struct NeighbourJob {
        source: Source,
        missing: Missing,
        conversion: DevicePtr,
        mapping: [[f64; 3]; 2],
        extent: [i64; 2],
    }
}

shared_struct! {
    pub(crate) struct SeamJob {
        warp: WarpJob,
        neighbours: DevicePtr,
        extent: [i64; 2],
        count: u32,
        fills_nodata: u32,
    }
}

const HEADERS: &[(&str, &str)] =
    &[tilery_buffer::HEADER, ("sampling.cuh", include_str!("sampling.cuh"))];

pub(crate) const PROGRAM: Program = Program {
    name: "warp",
    source: include_str!("warp.cu"),
    headers: HEADERS,
    layouts: &[
        Missing::layout_checks,
        DeviceRasterBuffer::layout_checks,
        BlockGrid::layout_checks,
        Channel::layout_checks,
        NodataValue::layout_checks,
        Patch::layout_checks,
        Source::layout_checks,
        WarpJob::layout_checks,
    ],
};

pub(crate) const SEAM_PROGRAM: Program = Program {
    name: "seam",
    source: include_str!("seam.cu"),
    headers: HEADERS,
    layouts: &[NeighbourJob::layout_checks, SeamJob::layout_checks],
};

/// A batch's warps. Nearest has a kernel of its own, which needs far fewer registers.
#[derive(Debug, Default)]
pub(crate) struct WarpJobs {
    pub(crate) jobs: JobList<WarpJob>,
    pub(crate) nearest: JobList<Patch>,
    pub(crate) filtered: JobList<Patch>,
    /// The warps that have neighbours, and their patches.
    pub(crate) seams: JobList<SeamJob>,
    pub(crate) seam_patches: JobList<Patch>,
}

impl WarpJobs {
    /// Thread blocks for one patch, at four rows each.
    pub(crate) const SLICES: usize = 16;

    /// Adds a warp's jobs. `addresses` are those of the plan's blocks.
    pub(crate) fn add(
        &mut self,
        batch: &mut Batch<'_>,
        warp: &Warp,
        addresses: &[DevicePtr],
    ) -> Result<DeviceRasterBuffer, GpuError> {
        let job = WarpJob {
            out: DeviceRasterBuffer::new(batch, &warp.shape)?,
            source: warp.layout.send(batch, warp.shape.sample, addresses)?,
            nodes: batch.send(&warp.mesh.nodes)?,
            extent: warp.mesh.extent,
            resampling: warp.resampling as u64,
        };
        let index = self.jobs.push(batch, job)? as u32;
        let patches = if warp.resampling == super::Resampling::Nearest {
            &mut self.nearest
        } else {
            &mut self.filtered
        };
        for patch in &warp.mesh.patches {
            patches.push(batch, Patch { job: index, ..*patch })?;
        }
        if !warp.neighbours.is_empty() {
            let neighbours =
                warp.neighbours.iter().map(|neighbour| neighbour.send(batch, addresses));
            let neighbours = neighbours.collect::<Result<Vec<_>, _>>()?;
            let seams = SeamJob {
                warp: job,
                neighbours: batch.send(&neighbours)?,
                extent: warp.extent_in_steps(),
                count: neighbours.len() as u32,
                fills_nodata: warp.fills_nodata.into(),
            };
            let index = self.seams.push(batch, seams)? as u32;
            for patch in warp.mesh.patches.iter().filter(|patch| patch.first_node != Patch::EMPTY) {
                self.seam_patches.push(batch, Patch { job: index, ..*patch })?;
            }
        }
        Ok(job.out)
    }
}

impl Layout {
    fn send(
        &self,
        batch: &mut Batch<'_>,
        sample: SampleType,
        addresses: &[DevicePtr],
    ) -> Result<Source, GpuError> {
        let address = |&block: &u32| addresses.get(block as usize).copied().unwrap_or_default();
        let table: Vec<_> = self.table.iter().map(address).collect();
        let unused = Channel { table: 0, offset: 0 };
        let (mask_grid, mask) = self.mask.unwrap_or((BlockGrid::default(), unused));
        let (alpha, alpha_factor) = self.alpha.unwrap_or((unused, 0.0));
        Ok(Source {
            table: batch.send(&table)?,
            channels: batch.send(&self.channels)?,
            nodata_values: batch.send(&self.nodata_values)?,
            size: self.size,
            grid: self.grid,
            mask_grid,
            mask,
            alpha,
            alpha_factor,
            has_alpha: self.alpha.is_some().into(),
            has_mask: self.mask.is_some().into(),
            nodata_value_count: self.nodata_values.len() as u32,
            has_coverage: self.has_coverage().into(),
            sample: sample as u32,
        })
    }
}

impl Neighbour {
    fn send(
        &self,
        batch: &mut Batch<'_>,
        addresses: &[DevicePtr],
    ) -> Result<NeighbourJob, GpuError> {
        let tilery_geo::Affine { a, b, c, d, e, f } = self.mapping;
        Ok(NeighbourJob {
            source: self.layout.send(batch, self.sample, addresses)?,
            missing: self.missing,
            conversion: batch.send(&self.conversion)?,
            mapping: [[a, b, c], [d, e, f]],
            extent: self.extent,
        })
    }
}
