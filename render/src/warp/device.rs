//! Packs warps for `warp.cu`.

use tilery_decode::Missing;
use tilery_gpu::{Batch, DevicePtr, GpuError, JobList, Program, shared_struct};

use super::layout::{BlockGrid, Channel};
use super::{Patch, Warp};
use tilery_picture::DevicePicture;

shared_struct! {
    pub(crate) struct WarpJob {
        out: DevicePicture,
        nodes: DevicePtr,
        /// The address of each block in the layout's table, or null.
        table: DevicePtr,
        channels: DevicePtr,
        extent: [i64; 2],
        size: [u32; 2],
        grid: BlockGrid,
        mask_grid: BlockGrid,
        mask: Channel,
        alpha: Channel,
        alpha_factor: f32,
        has_alpha: u32,
        has_mask: u32,
        resampling: u32,
    }
}

pub(crate) const PROGRAM: Program = Program {
    name: "warp",
    source: include_str!("warp.cu"),
    headers: &[tilery_picture::HEADER],
    layouts: &[
        Missing::layout_checks,
        DevicePicture::layout_checks,
        BlockGrid::layout_checks,
        Channel::layout_checks,
        Patch::layout_checks,
        WarpJob::layout_checks,
    ],
};

/// A batch's warps. Nearest has a kernel of its own, which needs far fewer registers.
#[derive(Debug, Default)]
pub(crate) struct WarpJobs {
    pub(crate) jobs: JobList<WarpJob>,
    pub(crate) nearest: JobList<Patch>,
    pub(crate) filtered: JobList<Patch>,
}

impl WarpJobs {
    /// Thread blocks for one patch, at four rows each.
    pub(crate) const SLICES: usize = 16;

    /// `addresses` are those of the plan's blocks.
    pub(crate) fn add(
        &mut self,
        batch: &mut Batch<'_>,
        warp: &Warp,
        addresses: &[DevicePtr],
    ) -> Result<DevicePicture, GpuError> {
        let layout = &warp.layout;
        let table: Vec<_> = layout
            .table
            .iter()
            .map(|&block| addresses.get(block as usize).copied().unwrap_or_default())
            .collect();
        let unused = Channel { table: 0, offset: 0 };
        let (mask_grid, mask) = layout.mask.unwrap_or((BlockGrid::default(), unused));
        let (alpha, alpha_factor) = layout.alpha.unwrap_or((unused, 0.0));
        let job = WarpJob {
            out: DevicePicture::new(batch, &warp.form)?,
            nodes: batch.send(&warp.mesh.nodes)?,
            table: batch.send(&table)?,
            channels: batch.send(&layout.channels)?,
            extent: warp.mesh.extent,
            size: layout.size,
            grid: layout.grid,
            mask_grid,
            mask,
            alpha,
            alpha_factor,
            has_alpha: layout.alpha.is_some().into(),
            has_mask: layout.mask.is_some().into(),
            resampling: warp.resampling as u32,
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
        Ok(job.out)
    }
}
