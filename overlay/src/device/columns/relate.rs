//! Uploads two layers, and finds the pairs of features that are in a relation.

use tilery_gpu::{BatchKind, DevicePtr, GpuError, shared_struct};

use super::{Run, Uploads};
use crate::device::Declined;
use crate::matches::{Matches, Relation};
use crate::rect::index_of;
use crate::{PreparedFeatures, edge_tree};

pub(super) const KERNELS: &[&str] =
    &["clear_matches", "find_candidates", "find_contacts", "decide_candidates", "write_matches"];

/// The levels that the trees of the largest layer have.
const RUN_LEVELS: usize = 9;
const NODE_LEVELS: usize = 7;
const CANDIDATE_BYTES: usize = 16;
/// Up to this many threads share a pair, each taking about one run of the smaller feature's edges.
const MAX_SLICES: usize = 32;

shared_struct! {
    /// One layer's geometry, with the bounding boxes of its features and of its runs of edges.
    struct FeatureColumns {
        points: DevicePtr,
        path_offsets: DevicePtr,
        path_kinds: DevicePtr,
        feature_offsets: DevicePtr,
        rects: DevicePtr,
        runs: [DevicePtr; RUN_LEVELS],
        run_levels: u32,
        count: u32,
    }
}

shared_struct! {
    /// Both layers, the R-tree of one, and the lists of candidates and matches.
    struct RelateJob {
        sides: [FeatureColumns; 2],
        nodes: [DevicePtr; NODE_LEVELS],
        leaves: DevicePtr,
        candidates: DevicePtr,
        offsets: DevicePtr,
        partners: DevicePtr,
        report: DevicePtr,
        node_counts: [u32; NODE_LEVELS],
        node_levels: u32,
        indexed_side: u32,
        relation: u32,
        capacity: u32,
        slices: u32,
    }
}

shared_struct! {
    /// The lengths of those lists.
    struct RelateReport {
        candidates: u32,
        is_unsettled: u32,
        matches: u32,
    }
}

pub(super) fn layout_checks() -> String {
    let run = edge_tree::FANOUT;
    [
        format!("static_assert(RUN == {run} && sizeof(Candidate) == {CANDIDATE_BYTES});\n"),
        FeatureColumns::layout_checks(),
        RelateJob::layout_checks(),
        RelateReport::layout_checks(),
    ]
    .concat()
}

pub(super) fn relate(
    run: &mut Run<'_>,
    layers: [&PreparedFeatures<'_>; 2],
    relation: Relation,
) -> Result<Matches, Declined> {
    // The larger layer gives the most threads, and the smaller the least work on the host.
    let indexed_side = usize::from(layers[1].len() <= layers[0].len());
    let (index, mut uploads) = (index_of(&layers[indexed_side].rects), Uploads::default());
    let sides = [columns(run, &mut uploads, layers[0])?, columns(run, &mut uploads, layers[1])?];
    let (mut nodes, mut node_counts) = ([DevicePtr::NULL; NODE_LEVELS], [0; NODE_LEVELS]);
    for (level, boxes) in index.levels().iter().enumerate() {
        (nodes[level], node_counts[level]) = (uploads.add(run, boxes)?, boxes.len() as u32);
    }
    let leaves = uploads.add(run, index.features())?;
    let (lefts, probes) = (layers[0].len(), layers[1 - indexed_side].len());
    let (offsets, for_scan) = (run.allocate::<u32>(lefts + 1)?, run.allocate_for_scan(lefts + 1)?);
    let report = run.batch.results(size_of::<RelateReport>())?;
    // The candidates and then the matches take the rest.
    let capacity = run.batch.scratch_left() / (CANDIDATE_BYTES + size_of::<u32>());
    let candidates = run.batch.scratch(capacity * (CANDIDATE_BYTES + size_of::<u32>()))?;
    let partners = candidates + capacity * CANDIDATE_BYTES;
    let [left_mean, right_mean] = layers.map(|layer| layer.vertex_count() / layer.len().max(1));
    let slices = (left_mean.min(right_mean) / edge_tree::FANOUT).clamp(1, MAX_SLICES);
    let job = run.batch.send(&[RelateJob {
        sides,
        nodes,
        leaves,
        candidates,
        offsets,
        partners,
        report: report.address,
        node_counts,
        node_levels: index.levels().len() as u32,
        indexed_side: indexed_side as u32,
        relation: relation as u32,
        capacity: capacity as u32,
        slices: slices as u32,
    }])?;
    run.batch.transfer(BatchKind::Join, lefts + layers[1].len())?;
    run.upload(&uploads)?;
    // Only the device knows the number of candidates. A feature has about this many.
    let expected = 8 * probes;
    // SAFETY: the job's lists were allocated above, and the kernels stay within `capacity`.
    unsafe {
        run.looping("clear_matches", lefts, job)?;
        run.each("find_candidates", probes, &[job.0])?;
        run.batch.end_stage("pair")?;
        run.looping("find_contacts", expected * slices, job)?;
        run.batch.end_stage("outlines")?;
        run.looping("decide_candidates", expected, job)?;
        run.scan(offsets, lefts + 1, for_scan)?;
        run.looping("write_matches", expected, job)?;
    }
    run.batch.end_stage("decide")?;
    let totals: RelateReport = run.report(report)?;
    if totals.candidates as usize > capacity {
        return Err(GpuError::Full.into());
    }
    if totals.is_unsettled != 0 {
        return Err(Declined::Unsettled);
    }
    // SAFETY: the kernels wrote these lists.
    unsafe {
        let offsets = run.batch.copy_out(offsets, lefts + 1)?;
        Ok(Matches::new(offsets, run.batch.copy_out(partners, totals.matches as usize)?))
    }
}

fn columns<'a>(
    run: &mut Run<'_>,
    uploads: &mut Uploads<'a>,
    layer: &'a PreparedFeatures<'_>,
) -> Result<FeatureColumns, GpuError> {
    let (shapes, levels, mut runs) =
        (&layer.shapes, &layer.runs.levels, [DevicePtr::NULL; RUN_LEVELS]);
    for (address, level) in runs.iter_mut().zip(levels) {
        *address = uploads.add(run, level)?;
    }
    Ok(FeatureColumns {
        points: uploads.add(run, shapes.points())?,
        path_offsets: uploads.add(run, shapes.path_offsets())?,
        path_kinds: uploads.add(run, shapes.path_kinds())?,
        feature_offsets: uploads.add(run, shapes.feature_offsets())?,
        rects: uploads.add(run, &layer.rects)?,
        runs,
        run_levels: levels.len().min(RUN_LEVELS) as u32,
        count: layer.len() as u32,
    })
}
