//! Streams points to the device, and sums their values by zone there.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;
use tilery_gpu::{BatchKind, DevicePtr, Feed, GpuError, Kernel, shared_struct};
use tilery_rasterize::{GroupedTotals, Numbers};
use tilery_vector::{Point, Shapes};

use super::{DeviceColumns, Run, THREADS, Uploads};
use crate::device::Declined;
use crate::zones::{POSITION_BITS, SIDE_BITS};
use crate::{Cancel, OverlayError, Predicate, ZoneIndex, paths};

pub(super) const KERNELS: &[&str] = &["clear_totals", "add_points", "merge_totals", "pack_totals"];

/// A zone has its count and its extremes, and then the limbs of its sum.
const LIMBS: usize = 3;
const LIMB_COUNT: usize = 67;
const UNIT_LIMB: i32 = 34;
const LIMB_BITS: i32 = 32;
/// Each lane of a CUDA warp may have a copy of the totals, while all copies take no more than this.
const MAX_COPIES: usize = 32;
const MAX_COPIED_BYTES: usize = 256 << 20;
/// The limbs pass on no carries, and have room for this many values.
const MAX_POINTS: usize = 1 << 30;
const POINT_BYTES: usize = size_of::<Point>();
const VALUE_BYTES: usize = size_of::<u64>();

shared_struct! {
    /// The zones' index, and their totals.
    struct ZoneJob {
        vertices: DevicePtr,
        cells: DevicePtr,
        lists: DevicePtr,
        words: DevicePtr,
        packed: DevicePtr,
        report: DevicePtr,
        extent: [[f64; 2]; 2],
        scale: f64,
        /// NaN if the map does not repeat.
        period: f64,
        zones: u32,
        copies: u32,
        /// 0 for none, 1 for integers and 2 for reals.
        column: u32,
        with_borders: u32,
    }
}

shared_struct! {
    /// The limbs that the packed totals have.
    struct ZoneReport {
        first_limb: u32,
        end_limb: u32,
        is_unsettled: u32,
    }
}

pub(super) fn layout_checks() -> String {
    let constants = format!(
        "static_assert(SIDE_BITS == {SIDE_BITS} && POSITION_BITS == {POSITION_BITS});
         static_assert(LIMBS == {LIMBS} && LIMB_COUNT == {LIMB_COUNT});
         static_assert(UNIT_LIMB == {UNIT_LIMB} && LIMB_BITS == {LIMB_BITS});\n"
    );
    [constants, ZoneJob::layout_checks(), ZoneReport::layout_checks()].concat()
}

/// Takes the batches of a summary, from any number of threads.
#[derive(Debug)]
pub struct PointSink<'a> {
    feed: Feed<'a>,
    kernel: &'a Kernel,
    job: DevicePtr,
    /// Device memory for each of the feed's buffers.
    slots: DevicePtr,
    sent: AtomicUsize,
    declined: OnceLock<Declined>,
}

impl DeviceColumns {
    /// The totals by zone of the points that `scan` passes to a sink, or `None` if the CPU must scan
    /// them again. `is_real` is the type of the column, if there is one.
    pub fn sum_by_zone<E>(
        &self,
        index: &ZoneIndex,
        is_real: Option<bool>,
        scan: impl FnOnce(&PointSink<'_>) -> Result<(), E>,
    ) -> Result<Option<GroupedTotals>, E> {
        self.run("a summary", |run| sum(run, index, is_real, scan)).transpose()
    }
}

fn sum<E>(
    run: &mut Run<'_>,
    index: &ZoneIndex,
    is_real: Option<bool>,
    scan: impl FnOnce(&PointSink<'_>) -> Result<(), E>,
) -> Result<Result<GroupedTotals, E>, Declined> {
    let (grid, zones, mut uploads) = (&index.grid, index.shapes.len(), Uploads::default());
    let report = run.batch.results(size_of::<ZoneReport>())?;
    let slots = run.batch.scratch(run.ring.slot_count() * run.ring.slot_len())?;
    let vertices = uploads.add(run, index.shapes.points())?;
    let (cells, lists) = (uploads.add(run, &grid.cells)?, uploads.add(run, &grid.lists)?);
    let words = zones * (LIMBS + LIMB_COUNT);
    let packed = run.allocate::<u64>(words + zones)?;
    let room = run.batch.scratch_left().min(MAX_COPIED_BYTES) / (words * VALUE_BYTES).max(1);
    let copies = 1_usize << room.clamp(1, MAX_COPIES).ilog2();
    let job = ZoneJob {
        vertices,
        cells,
        lists,
        words: run.allocate::<u64>(words * copies)?,
        packed,
        report: report.address,
        extent: [grid.extent.min, grid.extent.max],
        scale: grid.scale,
        period: index.period.unwrap_or(f64::NAN),
        zones: zones as u32,
        copies: copies as u32,
        column: is_real.map_or(0, |is_real| 1 + u32::from(is_real)),
        with_borders: (index.predicate == Predicate::Intersects).into(),
    };
    let job = run.batch.send(&[job])?;
    run.batch.transfer(BatchKind::Summary, zones)?;
    // SAFETY: the job's lists were allocated above.
    unsafe { run.looping("clear_totals", words * copies, job) }?;
    run.upload(&uploads)?;
    let (kernel, (sent, declined)) = (&run.kernels["add_points"], Default::default());
    let sink = PointSink { feed: run.batch.feed(run.ring), kernel, job, slots, sent, declined };
    let scanned = scan(&sink);
    if let Some(declined) = sink.declined.into_inner() {
        return Err(declined);
    }
    if let Err(error) = scanned {
        return Ok(Err(error));
    }
    run.batch.end_stage("points")?;
    // SAFETY: as above.
    unsafe {
        run.looping("merge_totals", words, job)?;
        run.looping("pack_totals", zones, job)?;
    }
    run.batch.end_stage("merge")?;
    let ZoneReport { first_limb, end_limb, is_unsettled } = run.report(report)?;
    if is_unsettled != 0 {
        return Err(Declined::Unsettled);
    }
    let format = ((first_limb as i32 - UNIT_LIMB) * LIMB_BITS, end_limb - first_limb);
    // SAFETY: `pack_totals` wrote that many.
    let words = unsafe { run.batch.copy_out(packed, zones * (LIMBS + format.1 as usize + 1)) }?;
    Ok(Ok(GroupedTotals::from_words(is_real == Some(true), format, words)))
}

impl PointSink<'_> {
    /// Adds the `wanted` features, which must each be a point or empty, with their rows of the column.
    /// After an error the scan should stop.
    pub fn add(
        &self,
        (features, column): (&Shapes, Option<Numbers<'_>>),
        wanted: Option<&[bool]>,
        cancel: &Cancel,
    ) -> Result<(), OverlayError> {
        let step = self.feed.slot_len() / (POINT_BYTES + VALUE_BYTES);
        (0..features.len().div_ceil(step)).into_par_iter().try_for_each(|task| {
            cancel.check()?;
            let rows = task * step..features.len().min((task + 1) * step);
            self.send((features, column), wanted, rows).map_err(|declined| {
                self.declined.get_or_init(|| declined);
                OverlayError::Cancelled
            })
        })
    }

    fn send(
        &self,
        columns: (&Shapes, Option<Numbers<'_>>),
        wanted: Option<&[bool]>,
        rows: Range<usize>,
    ) -> Result<(), Declined> {
        if self.sent.fetch_add(rows.len(), Ordering::Relaxed) + rows.len() > MAX_POINTS {
            return Err(GpuError::Full.into());
        }
        let mut slot = self.feed.slot()?;
        let count = stage(columns, wanted, rows, slot.bytes_mut())?;
        let len = count * (POINT_BYTES + columns.1.map_or(0, |_| VALUE_BYTES));
        let to = self.slots + slot.index() * self.feed.slot_len();
        let arguments = [self.job.0, to.0, count as u64];
        // SAFETY: the slot has this device memory to itself, and holds that many points and values.
        Ok(unsafe { slot.send(len, to, Some((self.kernel, count.div_ceil(THREADS), &arguments))) }?)
    }
}

/// Writes the points of some rows, and then their values. Returns the number of points.
fn stage(
    (features, column): (&Shapes, Option<Numbers<'_>>),
    wanted: Option<&[bool]>,
    rows: Range<usize>,
    buffer: &mut [u8],
) -> Result<usize, Declined> {
    let values_start = rows.len() * POINT_BYTES;
    let (points, values) = buffer.split_at_mut(values_start);
    let points: &mut [Point] = bytemuck::cast_slice_mut(points);
    let values: &mut [u64] = bytemuck::cast_slice_mut(&mut values[..rows.len() * VALUE_BYTES]);
    let (span, offsets) = (features.point_span(rows.clone()), features.feature_offsets());
    // As many points as features are one each, if no feature is empty.
    let are_all_points = || {
        let steps = offsets[rows.clone()].iter().zip(&offsets[rows.start + 1..]);
        span.len() == rows.len() && steps.fold(true, |all, (start, end)| all & (start != end))
    };
    if wanted.is_none() && !matches!(column, Some(Numbers::Integers(_))) && are_all_points() {
        points.copy_from_slice(&features.points()[span]);
        if let Some(Numbers::Reals(reals)) = column {
            values.copy_from_slice(bytemuck::cast_slice(&reals[rows]));
        }
        return Ok(points.len());
    }
    let mut count = 0;
    for row in rows.filter(|&row| wanted.is_none_or(|wanted| wanted[row])) {
        let value = match column {
            None => Some(0),
            Some(Numbers::Reals(reals)) => Some(reals[row].to_bits()),
            Some(Numbers::Integers(integers)) => integers[row].map(|integer| integer as u64),
        };
        match (paths::points_of(features, row), value) {
            ([], _) | (_, None) => {}
            (&[point], Some(value)) => {
                (points[count], values[count]) = (point, value);
                count += 1;
            }
            _ => return Err(Declined::Unsettled),
        }
    }
    buffer.copy_within(values_start..values_start + count * VALUE_BYTES, count * POINT_BYTES);
    Ok(count)
}
