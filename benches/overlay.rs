//! Times the overlay of the counties with a moved copy, from host geometry to host geometry.
//!
//! Usage: `overlay-bench COUNTIES.shp [--gpu] [--once]`. It prints one line of JSON, with times in
//! seconds, and fails if the back ends disagree. `--once` runs each overlay once, as a check.

#[path = "../tests/kernels/overlay/agreement.rs"]
mod agreement;

use std::error::Error;
use std::sync::Arc;
use std::time::Instant;

use serde_json::{Map, Value, json};
use tilery_config::Sources;
use tilery_geo::Crs;
use tilery_gpu::{Counters, Device, Fallback, Libraries, PinnedPool};
use tilery_overlay::{
    Cancel, DeviceOverlay, Operation, Options, Outcome, OverlayBackend, Side, overlay,
};
use tilery_vector::{ReadOptions, Shapes, Table};

/// The allocator that the server uses.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const RUNS: usize = 9;
const SHIFT: [f64; 2] = [0.137, 0.071];
const DEVICE_MEMORY: usize = 1 << 30;
/// The number of spare pinned buffers that a server has.
const SPARE_BUFFERS: usize = 12;
const SPARE_BYTES: usize = 8 << 20;

type Attempt<T> = Result<T, Box<dyn Error>>;

fn main() -> Attempt<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let is_flag = |word: &String| word == "--gpu" || word == "--once";
    let (path, flags) = (arguments.split_first())
        .filter(|(_, flags)| flags.iter().all(is_flag))
        .ok_or("usage: overlay-bench COUNTIES.shp [--gpu] [--once]")?;
    let has = |flag: &str| flags.iter().any(|word| word == flag);
    let runs = if has("--once") { 1 } else { RUNS };
    let gpu = has("--gpu").then(open_gpu).transpose()?;
    let options = ReadOptions { crs: Some(Crs::wgs84()), sidecars: true, ..ReadOptions::default() };
    let counties = Table::read(path.as_ref(), &options)?.shapes;
    let layers = [Arc::new(counties.clone()), Arc::new(moved(&counties))];
    let mut report = Map::new();
    for operation in [Operation::Intersection, Operation::Union] {
        let (seconds, expected) = median(runs, &layers, operation, None)?;
        let mut timings = json!({"cpu": summary(seconds, &expected)});
        if let Some((device, overlay_backend)) = &gpu {
            let counters = device.counters();
            let counts = || [counters.fallbacks(Fallback::Unsettled), counters.syncs()];
            let before = counts();
            let (seconds, actual) = median(runs, &layers, operation, Some(overlay_backend))?;
            if !actual.on_device {
                return Err(format!("the device declined the {}", operation.name()).into());
            }
            agreement::check(&layers, &actual, &expected)?;
            let [fallbacks, syncs] = [0, 1].map(|at| (counts()[at] - before[at]) / runs as u64);
            let run = overlay_backend.last_run();
            timings["gpu"] = summary(seconds, &actual);
            timings["gpu"]["fallbacks"] = fallbacks.into();
            timings["gpu"]["syncs"] = syncs.into();
            timings["gpu"]["bytes"] = run.bytes.into();
            timings["gpu"]["stages"] =
                run.stages.iter().map(|&(stage, time)| (stage, time.as_secs_f64())).collect();
        }
        report.insert(operation.name().into(), timings);
    }
    println!("{}", Value::Object(report));
    Ok(())
}

fn open_gpu() -> Attempt<(Arc<Device>, DeviceOverlay)> {
    let sources = Sources { environment: std::env::vars().collect(), ..Sources::default() };

    let device = Device::open(Arc::new(Counters::new(&prometheus::Registry::new())?))?;
    let compiler =
        Libraries { folders: sources.resolve()?.gpu_libraries }.compiler(device.arch())?;
    let spare = PinnedPool::new(&device, SPARE_BUFFERS, SPARE_BYTES)?;
    let overlay_backend = DeviceOverlay::new(&device, &compiler, DEVICE_MEMORY, &spare)?;
    Ok((device, overlay_backend))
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
fn median(
    runs: usize,
    layers: &[Arc<Shapes>; 2],
    operation: Operation,
    overlay_backend: Option<&dyn OverlayBackend>,
) -> Attempt<(f64, Outcome)> {
    let (crs, options, cancel) = (Crs::wgs84(), Options::new(operation), Cancel::default());
    let [left, right] = layers.each_ref().map(|shapes| Side { shapes, fields: &[], crs: &crs });
    let (mut seconds, mut last) = (Vec::new(), None);
    for _ in 0..runs {
        drop(last);
        let started = Instant::now();
        last = Some(overlay(left, right, &options, overlay_backend, &cancel)?);
        seconds.push(started.elapsed().as_secs_f64());
    }
    seconds.sort_by(f64::total_cmp);
    Ok((seconds[runs / 2], last.ok_or("nothing ran")?))
}

fn summary(seconds: f64, Outcome { shapes, .. }: &Outcome) -> Value {
    let rings = (0..shapes.len()).flat_map(|piece| shapes.paths(piece));
    let area: f64 = rings.map(|(_, ring)| signed_area(ring)).sum();
    json!({"seconds": seconds, "pieces": shapes.len(), "area": area})
}

fn signed_area(ring: &[[f64; 2]]) -> f64 {
    let [x, y] = ring[0];
    let doubled = |ends: &[[f64; 2]]| {
        (ends[0][0] - x) * (ends[1][1] - y) - (ends[1][0] - x) * (ends[0][1] - y)
    };
    ring.windows(2).map(doubled).sum::<f64>() / 2.0
}
