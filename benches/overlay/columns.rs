//! Times the operations that stream generated features to the device, at a range of sizes.

use std::sync::Arc;

use rayon::prelude::*;
use serde_json::{Value, json};
use tilery_config::Limits;
use tilery_geo::Crs;
use tilery_overlay::{
    Cancel, Operation, Options, OverlayBackend, PointSink, Predicate, Side, ZoneIndex, overlay,
};
use tilery_rasterize::{GroupedTotals, Numbers, SharedTotals};
use tilery_vector::{Shapes, WkbDecoder, read_wkb_column};

use crate::towns::Towns;
use crate::{Attempt, Gpu, median};

const RUNS: usize = 3;
/// The cells of one task, when all cores decode WKB.
const CELLS_PER_TASK: usize = 1 << 14;

/// The size itself, after a thousandth, a hundredth and a tenth of it.
fn sizes(count: usize) -> impl Iterator<Item = usize> {
    [1000, 100, 10, 1].into_iter().map(move |share| (count / share).max(1))
}

/// Trips summed by county, from host columns to totals. Each time includes indexing the counties.
pub(crate) fn trips(counties: &Arc<Shapes>, count: usize, gpu: Option<&Gpu>) -> Attempt<Value> {
    let (towns, crs, cancel) = (Towns::new(counties), Crs::wgs84(), Cancel::default());
    let index = || ZoneIndex::new((counties, &crs), &crs, false);
    let figures = |totals: &GroupedTotals| -> Vec<_> {
        let zones = 0..counties.len();
        zones.map(|zone| (totals.count(zone), totals.sum(zone), totals.extremes(zone))).collect()
    };
    let (indexing, _) = median(RUNS, || Ok(index()))?;
    let measure = |count| {
        let (points, fares) = towns.trips(count);
        let column = Numbers::Reals(&fares);
        let (seconds, expected) = median(RUNS, || {
            let totals = SharedTotals::new(counties.len(), true);
            index().pairs(&points, None, &cancel, &|pairs| totals.add(pairs, Some(column)))?;
            Ok(figures(&totals.merged()))
        })?;
        let counted: i64 = expected.iter().map(|zone| zone.0).sum();
        let mut row = json!({"size": count, "counted": counted, "index": indexing});
        row["cpu"] = json!({"seconds": seconds});
        if let Some(gpu) = gpu {
            let scan = |sink: &PointSink<'_>| sink.add((&points, Some(column)), None, &cancel);
            let (report, actual) = gpu.measure(RUNS, || {
                let totals = gpu.columns.sum_by_zone(&index(), Some(true), scan)?;
                Ok((
                    figures(&totals.ok_or("the device declined the trips")?),
                    gpu.columns.last_run(),
                ))
            })?;
            if actual != expected {
                return Err("the back ends' totals differ".into());
            }
            row["gpu"] = report;
        }
        Ok(row)
    };
    sizes(count).map(measure).collect()
}

/// The WKB of buildings as columns: on one core as a file's reader does it, on all, and on the device.
pub(crate) fn wkb(counties: &Shapes, count: usize, gpu: Option<&Gpu>) -> Attempt<Value> {
    let towns = Towns::new(counties);
    let read = |cells: &[&[u8]]| {
        read_wkb_column(cells.iter().copied().map(Some), false, &Limits::default())
    };
    let measure = |count| {
        let parts = towns.buildings(count);
        let cells: Vec<_> = parts.iter().flat_map(crate::towns::Cells::iter).collect();
        let in_parts = || cells.par_chunks(CELLS_PER_TASK).map(read).collect::<Result<Vec<_>, _>>();
        let (seconds, parts) = median(RUNS, || Ok(in_parts()?))?;
        let expected = Shapes::concatenated(&parts);
        drop(parts);
        // The parts are dropped at once, so that one core too writes to memory that it has used before.
        let one_by_one =
            || cells.chunks(CELLS_PER_TASK).try_for_each(|cells| read(cells).map(drop));
        let (one_core, ()) = median(RUNS, || Ok(one_by_one()?))?;
        let bytes: usize = cells.iter().map(|cell| cell.len()).sum();
        let mut row = json!({"size": count, "bytes": bytes});
        row["cpu"] = json!({"seconds": seconds, "one_core": one_core});
        if let Some(gpu) = gpu {
            let (report, actual) = gpu.measure(RUNS, || {
                let decoded = gpu.columns.decode(&cells).ok_or("the device declined the WKB")?;
                Ok((decoded.shapes, gpu.columns.last_run()))
            })?;
            if actual != expected {
                return Err("the back ends' columns differ".into());
            }
            row["gpu"] = report;
        }
        Ok(row)
    };
    sizes(count).map(measure).collect()
}

/// Trips and buildings that are within counties, from host geometry to host geometry.
pub(crate) fn joins(counties: &Arc<Shapes>, count: usize, gpu: Option<&Gpu>) -> Attempt<Value> {
    let (towns, crs, cancel) = (Towns::new(counties), Crs::wgs84(), Cancel::default());
    let options = Options { predicate: Predicate::Within, ..Options::new(Operation::Join) };
    let measure = |(kind, count): (&str, usize)| {
        let features = Arc::new(if kind == "points" {
            towns.trips(count).0
        } else {
            let parts = towns.buildings(count);
            let cells: Vec<_> = parts.iter().flat_map(crate::towns::Cells::iter).collect();
            read_wkb_column(cells.iter().copied().map(Some), false, &Limits::default())?
        });
        let [left, right] =
            [&features, counties].map(|shapes| Side { shapes, fields: &[], crs: &crs });
        let join =
            |backend: Option<&dyn OverlayBackend>| overlay(left, right, &options, backend, &cancel);
        let (seconds, expected) = median(RUNS, || Ok(join(None)?))?;
        let mut row = json!({"kind": kind, "size": count, "pairs": expected.sources.len()});
        row["cpu"] = json!({"seconds": seconds});
        if let Some(gpu) = gpu {
            let (report, actual) =
                gpu.measure(RUNS, || Ok((join(Some(&gpu.columns))?, gpu.columns.last_run())))?;
            if !actual.on_device || actual.sources != expected.sources {
                return Err("the device declined the join, or its pairs differ".into());
            }
            row["gpu"] = report;
        }
        Ok(row)
    };
    let points = sizes(count).map(|count| ("points", count));
    points.chain(sizes(count / 4).map(|count| ("buildings", count))).map(measure).collect()
}
