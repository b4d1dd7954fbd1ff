//! Times the burn of the counties, and the sum of a million points into one tile.
//!
//! Usage: `burn-bench COUNTIES.shp FIELD [--gpu]`. It prints one line of JSON, with times in
//! seconds.

use std::error::Error;
use std::sync::Arc;
use std::time::Instant;

use rayon::prelude::*;
use tilery_decode::SampleType;
use tilery_engine::{Gpu, Metrics, Pools};
use tilery_gpu::{BatchKind, Lane, LaneSize, PinnedPool};
use tilery_rasterize::{
    Buffers, Burn, FeatureValues, Geometry, Merge, Method, RasterGrid, Rasterization, RasterizeJobs,
};
use tilery_render::{Plan, RasterBuffer, RenderLane, Rendered};
use tilery_vector::{Column, GeometryType, PathKind, ReadOptions, Shapes, Table};

/// The allocator that the server uses.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const RUNS: usize = 9;
const SIZE: (u32, u32) = (16384, 8192);
const GRID: RasterGrid =
    RasterGrid { origin: (-125.0, 50.0), pixel: (59.0 / SIZE.0 as f64, 26.0 / SIZE.1 as f64) };
const BLOCK: u32 = 512;
const POINTS: usize = 1_000_000;

type Outcome<T> = Result<T, Box<dyn Error>>;
type Features = (Arc<Shapes>, Vec<f64>);

fn main() -> Outcome<()> {
    // SAFETY: no other thread exists yet.
    unsafe { tilery_gpu::allow_many_streams() };
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [path, field, flags @ ..] = &arguments[..] else {
        return Err("usage: burn-bench COUNTIES.shp FIELD [--gpu]".into());
    };
    let (from_file, blocks) = median(|| (), |()| Ok(burn_in_blocks(read(path, field)?)))?;
    let values = blocks.iter().flat_map(RasterBuffer::values::<f32>);
    let (count, sum) = values
        .filter(|value| !value.is_nan())
        .fold((0_u64, 0.0), |(count, sum), &value| (count + 1, sum + f64::from(value)));
    let points = points();
    let (cpu_points, _) = median(|| points.clone(), |points| Ok(on_cpu(&sum_of(points))))?;
    print!(
        r#"{{"file_to_memory": {from_file}, "pixels": {count}, "sum": {sum}, "cpu_points": {cpu_points}"#
    );
    if flags == ["--gpu"] {
        let [burn, sum] = on_gpu(&read(path, field)?, &points)?;
        print!(r#", "gpu_burn": {burn}, "gpu_points": {sum}"#);
    }
    println!("}}");
    Ok(())
}

/// The median time of `work` on the output of `prepare`, and its last result.
fn median<I, T>(
    prepare: impl Fn() -> I,
    mut work: impl FnMut(I) -> Outcome<T>,
) -> Outcome<(f64, T)> {
    let (mut seconds, mut last) = (Vec::new(), None);
    for _ in 0..RUNS {
        drop(last);
        let (input, started) = (prepare(), Instant::now());
        last = Some(work(input)?);
        seconds.push(started.elapsed().as_secs_f64());
    }
    seconds.sort_by(f64::total_cmp);
    Ok((seconds[RUNS / 2], last.ok_or("nothing ran")?))
}

fn read(path: &str, field: &str) -> Outcome<Features> {
    let crs = Some(tilery_geo::Crs::wgs84());
    let table =
        Table::read(path.as_ref(), &ReadOptions { crs, sidecars: true, ..ReadOptions::default() })?;
    match table
        .fields
        .into_iter()
        .find(|candidate| candidate.name == field)
        .map(|candidate| candidate.column)
    {
        Some(Column::Integer(values)) => {
            let values =
                values.into_iter().map(|value| value.map_or(f64::NAN, |integer| integer as f64));
            Ok((Arc::new(table.shapes), values.collect()))
        }
        _ => Err(format!("there is no field of integers named {field}").into()),
    }
}

fn points() -> Features {
    let (mut shapes, mut random) = (Shapes::default(), fastrand::Rng::with_seed(1));
    for _ in 0..POINTS {
        shapes.push_path(PathKind::Points, [[256.0 * random.f64(), -256.0 * random.f64()]]);
        shapes.end_feature(GeometryType::Point);
    }
    (Arc::new(shapes), (0..POINTS).map(|_| 1000.0 * random.f64()).collect())
}

fn prepare((shapes, values): Features, merge: Merge, sample: SampleType) -> (Geometry, Method) {
    let values = Some(Arc::new(FeatureValues::new(values)));
    let burn = Burn { values, merge, all_touched: false, fill: None, sample };
    (Geometry::new(shapes, None), Method::Burn(Arc::new(burn)))
}

fn burn_of(counties: Features) -> Rasterization {
    let (geometry, method) = prepare(counties, Merge::Last, SampleType::F32);
    geometry.plan(&GRID, (0, 0), SIZE, method)
}

fn sum_of(points: Features) -> Rasterization {
    let (geometry, method) = prepare(points, Merge::Sum, SampleType::F64);
    geometry.plan(&RasterGrid { origin: (0.0, 0.0), pixel: (1.0, 1.0) }, (0, 0), (256, 256), method)
}

fn on_cpu(shapes: &Rasterization) -> RasterBuffer {
    let mut image = RasterBuffer::default();
    shapes.run(&mut Buffers::default(), &mut image);
    image
}

/// Burns block by block as `tilery rasterize` does, but keeps the blocks in memory.
fn burn_in_blocks(counties: Features) -> Vec<RasterBuffer> {
    let (geometry, method) = prepare(counties, Merge::Last, SampleType::F32);
    let across = SIZE.0 / BLOCK;
    let burn = |buffers: &mut Buffers, block: u32| {
        let corner = [block % across, block / across].map(|index| i64::from(index * BLOCK));
        let mut image = RasterBuffer::default();
        geometry
            .plan(&GRID, corner.into(), (BLOCK, BLOCK), method.clone())
            .run(buffers, &mut image);
        image
    };
    (0..across * SIZE.1 / BLOCK).into_par_iter().map_init(Buffers::default, burn).collect()
}

/// Times both on the GPU. Each run starts from shapes that are not uploaded yet, and ends when the
/// pixels are on the device.
fn on_gpu(counties: &Features, points: &Features) -> Outcome<[f64; 2]> {
    let environment = std::env::vars().collect();
    let settings = tilery_config::Sources { environment, ..Default::default() }.resolve()?;
    let metrics = Metrics::new()?;
    let (gpu, _) = Gpu::open(&settings, &metrics, &Pools::new(&settings, &metrics)?)?;
    let size = LaneSize { scratch: 2 << 30, results: 700 << 20 };
    let mut lane = Lane::new(&gpu.device, PinnedPool::new(&gpu.device, 1, 16 << 20)?, size, true)?;
    let mut to_device = |shapes: Rasterization| {
        let (mut jobs, mut batch) = (RasterizeJobs::new(gpu.renderer.rasterizer()), lane.begin()?);
        jobs.add(&mut batch, &shapes)?;
        jobs.pack(&mut batch)?;
        batch.transfer(BatchKind::Render, 1)?;
        jobs.launch(&mut batch)?;
        batch.fetch(0, false)?;
        Ok(())
    };
    let (burn, ()) = median(|| counties.clone(), |features| to_device(burn_of(features)))?;
    let (sum, ()) = median(|| points.clone(), |features| to_device(sum_of(features)))?;
    let mut lane = RenderLane::from(lane);
    for shapes in [burn_of(counties.clone()), sum_of(points.clone())] {
        let (expected, plan) = (on_cpu(&shapes), Plan::of_shapes(shapes));
        match gpu.renderer.render(&mut lane, &gpu.decoder, [(&plan, &[][..])])?.results.pop() {
            Some(Ok(Rendered::Pixels(actual))) if actual == expected => {}
            _ => return Err("the device's pixels differ from the CPU's".into()),
        }
    }
    Ok([burn, sum])
}
