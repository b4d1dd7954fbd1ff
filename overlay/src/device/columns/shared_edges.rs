//! Finds the edges that a dissolve drops because two features of a group share them.

use tilery_gpu::{BatchKind, DevicePtr, shared_struct};

use super::{Run, Uploads};
use crate::Areas;
use crate::device::Declined;

pub(super) const KERNELS: &[&str] = &["link_edges", "balance_edges", "flag_kept_edges"];

shared_struct! {
    /// A layer's rings with their groups, and lists with entries for each edge.
    struct SharedEdgeJob {
        nodes: DevicePtr,
        ring_offsets: DevicePtr,
        ring_groups: DevicePtr,
        links: DevicePtr,
        table: DevicePtr,
        representatives: DevicePtr,
        balances: DevicePtr,
        kept: DevicePtr,
        edges: u32,
        rings: u32,
    }
}

pub(super) fn layout_checks() -> String {
    SharedEdgeJob::layout_checks() + "static_assert(sizeof(EdgeLink) == 8);\n"
}

pub(super) fn unshared_edges(
    run: &mut Run<'_>,
    areas: &Areas,
    ring_groups: &[u32],
) -> Result<Vec<u32>, Declined> {
    assert_eq!(ring_groups.len(), areas.are_holes.len());
    let (edges, mut uploads) = (areas.nodes.len(), Uploads::default());
    let words = edges.div_ceil(32);
    let lists = SharedEdgeJob {
        nodes: uploads.add(run, &areas.nodes)?,
        ring_offsets: uploads.add(run, &areas.ring_offsets)?,
        ring_groups: uploads.add(run, ring_groups)?,
        links: run.allocate::<u64>(edges)?,
        table: run.allocate::<u32>(2 * edges)?,
        representatives: run.allocate::<u32>(edges)?,
        balances: run.allocate::<u32>(edges)?,
        kept: run.allocate::<u32>(words)?,
        edges: edges as u32,
        rings: ring_groups.len() as u32,
    };
    let job = run.batch.send(&[lists])?;
    run.batch.transfer(BatchKind::Overlay, areas.len())?;
    run.upload(&uploads)?;
    for kernel in KERNELS {
        // SAFETY: the job's lists were allocated above.
        unsafe { run.each(kernel, edges, &[job.0]) }?;
    }
    run.batch.end_stage("cancel")?;
    // A copy to ordinary memory would wait for the kernels with no time limit.
    run.batch.fetch(0, false)?;
    // SAFETY: the last kernel wrote this list.
    Ok(unsafe { run.batch.copy_out(lists.kept, words) }?)
}
