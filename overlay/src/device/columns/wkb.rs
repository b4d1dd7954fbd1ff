//! Streams cells of WKB to the device, and decodes them into columns there.

use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;
use tilery_gpu::{BatchKind, DevicePtr, Fallback, GpuError, Slot, shared_struct};
use tilery_vector::{DecodedWkb, GeometryType, PathKind, Point, Shapes, WkbDecoder};

use super::{DeviceColumns, Run, THREADS};
use crate::device::Declined;

pub(super) const KERNELS: &[&str] = &["count_wkb", "write_wkb"];

/// The fewest cells that are worth another thread, and enough to fill several buffers. A kernel takes
/// as long for a part of a buffer as for all of it.
const CELLS_PER_TASK: [usize; 2] = [1 << 12, 1 << 17];
/// One thread decodes a cell, so a longer one is left to the CPU.
const MAX_CELL_BYTES: usize = 64 << 10;
/// Is sent in place of such a cell. It is not WKB, so the kernel skips it.
const OVERSIZED: &[u8] = &[0xff];
/// The kernels read whole words, up to this far past an upload's end.
const PADDING: usize = 16;
const UPLOAD_ALIGNMENT: usize = 256;
/// A reader's batch is 1/N of the lane's memory, up to a size that hides the cost of a batch.
const BATCH_SHARE: usize = 4;
const MAX_BATCH_BYTES: usize = 32 << 20;

/// The types by their WKB code. The kernels give any other code to a cell that they skip.
const TYPES: [GeometryType; 7] = [
    GeometryType::Null,
    GeometryType::Point,
    GeometryType::LineString,
    GeometryType::Polygon,
    GeometryType::MultiPoint,
    GeometryType::MultiLineString,
    GeometryType::MultiPolygon,
];
const PATH_KINDS: [PathKind; 4] =
    [PathKind::Points, PathKind::Line, PathKind::Shell, PathKind::Hole];

shared_struct! {
    /// The uploaded cells, and a list of each thing that is known about one.
    struct WkbJob {
        input: DevicePtr,
        spans: DevicePtr,
        path_offsets: DevicePtr,
        point_offsets: DevicePtr,
        types: DevicePtr,
        report: DevicePtr,
        count: u64,
    }
}

shared_struct! {
    /// The size of the decoded geometry.
    struct WkbReport {
        paths: u32,
        points: u32,
    }
}

pub(super) fn layout_checks() -> String {
    let constants = "static_assert(sizeof(Span) == 8);\n".into();
    [constants, WkbJob::layout_checks(), WkbReport::layout_checks()].concat()
}

impl WkbDecoder for DeviceColumns {
    fn batch_bytes(&self) -> usize {
        (self.memory / BATCH_SHARE).min(MAX_BATCH_BYTES)
    }

    fn decode(&self, cells: &[&[u8]]) -> Option<DecodedWkb> {
        if cells.is_empty() {
            return None;
        }
        let decoded = self.run("a column of WKB", |run| decode(run, cells))?;
        let cause = "the GPU skipped a geometry that is very long, curved, a collection or damaged";
        self.device.counters().fallbacks_of(decoded.skipped.len(), Fallback::Unsettled, &cause);
        Some(decoded)
    }
}

fn decode(run: &mut Run<'_>, cells: &[&[u8]]) -> Result<DecodedWkb, Declined> {
    let (count, report) = (cells.len(), run.batch.results(size_of::<WkbReport>())?);
    let (spans, types) = (run.allocate::<u64>(count)?, run.allocate::<u8>(count)?);
    let (path_offsets, point_offsets) =
        (run.allocate::<u32>(count + 1)?, run.allocate::<u32>(count + 1)?);
    let for_scan = run.allocate_for_scan(count + 1)?;
    // The input and then the output take the rest.
    let room = run.batch.scratch_left();
    let input = run.batch.scratch(room)?;
    let job = run.batch.send(&[WkbJob {
        input,
        spans,
        path_offsets,
        point_offsets,
        types,
        report: report.address,
        count: count as u64,
    }])?;
    run.batch.transfer(BatchKind::Wkb, count)?;
    let used = upload(run, cells, job, (input, room))?;
    let (out, room) = (input + used, room - used);
    // SAFETY: the lists were allocated above, and `write_wkb` checks its room.
    unsafe {
        run.scan(path_offsets, count + 1, for_scan)?;
        run.scan(point_offsets, count + 1, for_scan)?;
        run.each("write_wkb", count, &[job.0, out.0, room as u64])?;
    }
    run.batch.end_stage("write")?;
    let totals: WkbReport = run.report(report)?;
    let (paths, points) = (totals.paths as usize, totals.points as usize);
    let offsets_start = points * size_of::<Point>();
    let kinds_start = offsets_start + (paths + 1) * size_of::<u32>();
    if kinds_start + paths + 1 > room {
        return Err(GpuError::Full.into());
    }
    // SAFETY: the kernels wrote these lists.
    let (points, offsets, kinds, feature_offsets, codes) = unsafe {
        (
            run.batch.copy_out(out, points)?,
            run.batch.copy_out(out + offsets_start, paths + 1)?,
            run.batch.copy_out::<u8>(out + kinds_start, paths)?,
            run.batch.copy_out(path_offsets, count + 1)?,
            run.batch.copy_out::<u8>(types, count)?,
        )
    };
    let type_of = |code: u8| TYPES.get(usize::from(code)).copied();
    let skipped = (0..count).filter(|&cell| type_of(codes[cell]).is_none()).collect();
    let types = codes.into_iter().map(|code| type_of(code).unwrap_or(GeometryType::Null));
    let kinds = kinds.into_iter().map(|kind| PATH_KINDS[usize::from(kind) % PATH_KINDS.len()]);
    let (paths, features) = ((offsets, kinds.collect()), (feature_offsets, types.collect()));
    Ok(DecodedWkb { shapes: Shapes::from_columns(points, paths, features), skipped })
}

/// Uploads the cells in any order, each upload followed by the kernel that counts its paths and
/// points. Returns the bytes of `input` that they take.
fn upload(
    run: &mut Run<'_>,
    cells: &[&[u8]],
    job: DevicePtr,
    (input, room): (DevicePtr, usize),
) -> Result<usize, GpuError> {
    let (kernel, used) = (&run.kernels["count_wkb"], AtomicUsize::new(0));
    let feed = run.batch.feed(run.ring);
    let task_len = (cells.len() / rayon::current_num_threads() / 2)
        .clamp(CELLS_PER_TASK[0], CELLS_PER_TASK[1]);
    cells.par_chunks(task_len).enumerate().try_for_each(|(task, mut rest)| {
        let mut first = task * task_len;
        while !rest.is_empty() {
            let mut slot = feed.slot()?;
            let (count, len) = stage(rest, &mut slot);
            let padded = (len + PADDING).next_multiple_of(UPLOAD_ALIGNMENT);
            let start = used.fetch_add(padded, Ordering::Relaxed);
            if start + padded > room {
                return Err(GpuError::Full);
            }
            let arguments = [job.0, start as u64, first as u64, count as u64];
            // SAFETY: no other upload has this part of the input, and the job has room for every cell.
            unsafe {
                slot.send(len, input + start, Some((kernel, count.div_ceil(THREADS), &arguments)))
            }?;
            (rest, first) = (&rest[count..], first + count);
        }
        Ok(())
    })?;
    run.batch.end_stage("upload")?;
    Ok(used.into_inner())
}

/// Writes the first cells, as many as fit: where each ends, and then their bytes. Returns their number
/// and the bytes used.
fn stage(cells: &[&[u8]], slot: &mut Slot<'_>) -> (usize, usize) {
    let buffer = slot.bytes_mut();
    let max_len = MAX_CELL_BYTES.min(buffer.len() - size_of::<u32>());
    let sent = cells.iter().map(|&cell| if cell.len() > max_len { OVERSIZED } else { cell });
    let mut needed = 0;
    let fitting = sent.clone().take_while(|cell| {
        needed += size_of::<u32>() + cell.len();
        needed <= buffer.len()
    });
    let count = fitting.count();
    let mut end = count * size_of::<u32>();
    for (index, cell) in sent.take(count).enumerate() {
        buffer[end..][..cell.len()].copy_from_slice(cell);
        end += cell.len();
        buffer.as_chunks_mut().0[index] = (end as u32).to_ne_bytes();
    }
    (count, end)
}
