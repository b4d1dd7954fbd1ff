//! Packs merges for `merge.cu`.

use tilery_buffer::DeviceRasterBuffer;
use tilery_decode::Missing;
use tilery_gpu::{Batch, DevicePtr, GpuError, JobList, Program, shared_struct};

use super::Selection;
use crate::RasterShape;

shared_struct! {
    pub(crate) struct MergeMember {
        image: DeviceRasterBuffer,
        /// Each band's gain and offset, or null.
        conversion: DevicePtr,
        left: u32,
        top: u32,
    }
}

impl MergeMember {
    pub(crate) fn new(
        batch: &mut Batch<'_>,
        ((left, top), conversion): ((u32, u32), &[[f64; 2]]),
        image: DeviceRasterBuffer,
    ) -> Result<Self, GpuError> {
        let conversion =
            if conversion.is_empty() { DevicePtr::NULL } else { batch.send(conversion)? };
        Ok(Self { image, conversion, left, top })
    }
}

shared_struct! {
    pub(crate) struct MergeJob {
        out: DeviceRasterBuffer,
        members: DevicePtr,
        count: u32,
        selection: u16,
        percent: u16,
    }
}

pub(crate) const PROGRAM: Program = Program {
    name: "merge",
    source: include_str!("merge.cu"),
    headers: &[tilery_buffer::HEADER],
    layouts: &[Missing::layout_checks, MergeMember::layout_checks, MergeJob::layout_checks],
};

pub(crate) fn add_job(
    jobs: &mut JobList<MergeJob>,
    batch: &mut Batch<'_>,
    selection: Selection,
    members: &[MergeMember],
    shape: &RasterShape,
) -> Result<DeviceRasterBuffer, GpuError> {
    let out = DeviceRasterBuffer::new(batch, shape)?;
    let job = MergeJob {
        out,
        members: batch.send(members)?,
        count: members.len() as u32,
        selection: selection.number() as u16,
        percent: selection.percent().unwrap_or(0).into(),
    };
    jobs.push(batch, job).map(|_| out)
}
