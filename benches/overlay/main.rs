//! Times exact geometry on both back ends, and fails if they disagree.
//!
//! Usage: `overlay-bench COUNTIES.shp [--gpu] [--once | --trips N | --wkb N | --joins N]`. It prints one
//! line of JSON, with times in seconds. By default it overlays and joins the counties with a moved
//! copy, and dissolves them by state; `--once` runs each of those once, as a check.

#[path = "../../tests/kernels/overlay/agreement.rs"]
mod agreement;
mod columns;
mod towns;

use std::error::Error;
use std::sync::Arc;
use std::time::Instant;

use serde_json::{Map, Value, json};
use tilery_config::Sources;
use tilery_geo::Crs;
use tilery_gpu::{Counters, Device, Fallback, Libraries, PinnedPool};
use tilery_overlay::{
    Cancel, DeviceColumns, DeviceOverlay, DeviceRun, Operation, Options, Outcome, OverlayBackend,
    Side, dissolve, overlay,
};
use tilery_vector::{Field, ReadOptions, Shapes, Table};

/// The allocator that the server uses.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const USAGE: &str =
    "usage: overlay-bench COUNTIES.shp [--gpu] [--once | --trips N | --wkb N | --joins N]";
const RUNS: usize = 9;
const SHIFT: [f64; 2] = [0.137, 0.071];
const DEVICE_MEMORY: usize = 1 << 30;
/// Ten million buildings take this much, as WKB and as columns together.
const WKB_MEMORY: usize = 4 << 30;
/// The number of spare pinned buffers that a server has.
const SPARE_BUFFERS: usize = 12;
const SPARE_BYTES: usize = 8 << 20;

type Attempt<T> = Result<T, Box<dyn Error>>;

fn main() -> Attempt<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let words: Vec<_> =
        arguments.iter().map(String::as_str).filter(|&word| word != "--gpu").collect();
    let (path, flags) = words.split_first().ok_or(USAGE)?;
    let memory = if flags.contains(&"--wkb") { WKB_MEMORY } else { DEVICE_MEMORY };
    let gpu = (words.len() < arguments.len()).then(|| Gpu::open(memory)).transpose()?;
    let options = ReadOptions { crs: Some(Crs::wgs84()), sidecars: true, ..ReadOptions::default() };
    let Table { shapes, fields, .. } = Table::read(path.as_ref(), &options)?;
    let (counties, gpu) = (Arc::new(shapes), gpu.as_ref());
    let report = match flags {
        [] => overlays((&counties, &fields), RUNS, gpu),
        ["--once"] => overlays((&counties, &fields), 1, gpu),
        ["--trips", count] => columns::trips(&counties, count.parse()?, gpu),
        ["--wkb", count] => columns::wkb(&counties, count.parse()?, gpu),
        ["--joins", count] => columns::joins(&counties, count.parse()?, gpu),
        _ => Err(USAGE.into()),
    };
    println!("{}", report?);
    Ok(())
}

/// Operations on the counties, from host geometry to host geometry.
fn overlays(
    (counties, fields): (&Arc<Shapes>, &[Field]),
    runs: usize,
    gpu: Option<&Gpu>,
) -> Attempt<Value> {
    let layers = [Arc::clone(counties), Arc::new(moved(counties))];
    let (crs, cancel, mut report) = (Crs::wgs84(), Cancel::default(), Map::new());
    let [left, right] = layers.each_ref().map(|shapes| Side { shapes, fields: &[], crs: &crs });
    let state = fields.iter().position(|field| field.name == "STATE").ok_or("no field STATE")?;
    let all: Vec<_> = (0..counties.len()).collect();
    for operation in
        [Some(Operation::Intersection), Some(Operation::Union), Some(Operation::Join), None]
    {
        let name = operation.map_or("dissolve", Operation::name);
        let work = |backend: Option<&dyn OverlayBackend>| match operation {
            Some(operation) => overlay(left, right, &Options::new(operation), backend, &cancel),
            None => dissolve(Side { fields, ..left }, &all, state, backend, &cancel),
        };
        let (seconds, expected) = median(runs, || Ok(work(None)?))?;
        let mut timings = json!({"cpu": with_sizes(json!({"seconds": seconds}), &expected)});
        if let Some(gpu) = gpu {
            let cuts = operation.is_some_and(|operation| operation != Operation::Join);
            let (figures, actual) = gpu.measure(runs, || {
                Ok(if cuts {
                    (work(Some(&gpu.overlay))?, gpu.overlay.last_run())
                } else {
                    (work(Some(&gpu.columns))?, gpu.columns.last_run())
                })
            })?;
            if !actual.on_device {
                return Err(format!("the device declined the {name}").into());
            }
            agreement::check(&layers, &actual, &expected)?;
            if !cuts && actual.shapes != expected.shapes {
                return Err(format!("the back ends differ in the {name}").into());
            }
            timings["gpu"] = with_sizes(figures, &actual);
        }
        report.insert(name.into(), timings);
    }
    Ok(report.into())
}

struct Gpu {
    device: Arc<Device>,
    overlay: DeviceOverlay,
    columns: DeviceColumns,
}

impl Gpu {
    fn open(column_memory: usize) -> Attempt<Self> {
        let sources = Sources { environment: std::env::vars().collect(), ..Sources::default() };
        let device = Device::open(Arc::new(Counters::new(&prometheus::Registry::new())?))?;
        let compiler =
            Libraries { folders: sources.resolve()?.gpu_libraries }.compiler(device.arch())?;
        let spare = PinnedPool::new(&device, SPARE_BUFFERS, SPARE_BYTES)?;
        let overlay = DeviceOverlay::new(&device, &compiler, DEVICE_MEMORY, &spare)?;
        let size = (column_memory, rayon::current_num_threads());
        let columns = DeviceColumns::new(&device, &compiler, size, &spare)?;
        Ok(Self { device, overlay, columns })
    }

    /// The median time of some work with its counts and its last run's stages, and its last result.
    fn measure<T>(
        &self,
        runs: usize,
        work: impl FnMut() -> Attempt<(T, DeviceRun)>,
    ) -> Attempt<(Value, T)> {
        let counters = self.device.counters();
        let counts = || [counters.fallbacks(Fallback::Unsettled), counters.syncs()];
        let before = counts();
        let (seconds, (result, run)) = median(runs, work)?;
        let [fallbacks, syncs] = [0, 1].map(|at| (counts()[at] - before[at]) / runs as u64);
        let stages: Value =
            run.stages.iter().map(|&(stage, time)| (stage, time.as_secs_f64())).collect();
        let mut figures = json!({"seconds": seconds, "fallbacks": fallbacks, "syncs": syncs});
        (figures["bytes"], figures["stages"]) = (run.bytes.into(), stages);
        Ok((figures, result))
    }
}

fn moved(shapes: &Shapes) -> Shapes {
    let mut out = Shapes::default();
    for feature in 0..shapes.len() {
        for (kind, points) in shapes.paths(feature) {
            out.push_path(kind, points.iter().map(|[x, y]| [x + SHIFT[0], y + SHIFT[1]]));
        }
        out.end_feature(shapes.types()[feature]);
    }
    out
}

/// The median time, and the last result.
fn median<T>(runs: usize, mut work: impl FnMut() -> Attempt<T>) -> Attempt<(f64, T)> {
    let (mut seconds, mut last) = (Vec::new(), None);
    for _ in 0..runs {
        drop(last);
        let started = Instant::now();
        last = Some(work()?);
        seconds.push(started.elapsed().as_secs_f64());
    }
    seconds.sort_by(f64::total_cmp);
    Ok((seconds[runs / 2], last.ok_or("nothing ran")?))
}

fn with_sizes(mut figures: Value, Outcome { shapes, .. }: &Outcome) -> Value {
    let rings = (0..shapes.len()).flat_map(|piece| shapes.paths(piece));
    let area: f64 = rings.map(|(_, ring)| signed_area(ring)).sum();
    (figures["pieces"], figures["area"]) = (shapes.len().into(), area.into());
    figures
}

fn signed_area(ring: &[[f64; 2]]) -> f64 {
    let [x, y] = ring[0];
    let doubled = |ends: &[[f64; 2]]| {
        (ends[0][0] - x) * (ends[1][1] - y) - (ends[1][0] - x) * (ends[0][1] - y)
    };
    ring.windows(2).map(doubled).sum::<f64>() / 2.0
}
