//! Times a file's full level from the page cache to device pixels, once its blocks are verified.
//!
//! Usage: `decode-bench FILE`. It prints one line of JSON.

use std::error::Error;
use std::time::Instant;

use tilery_decode::{Missing, OpenOptions, Raster, Source, Supply};
use tilery_engine::{Gpu, Metrics, Pools};
use tilery_render::{Plan, Reading, RenderLane, Rendered, Resampling, Warp, render_on_cpu};

const RUNS: usize = 9;

fn main() -> Result<(), Box<dyn Error>> {
    // SAFETY: no other thread exists yet.
    unsafe { tilery_gpu::allow_many_streams() };
    let path = std::env::args_os().nth(1).ok_or("usage: decode-bench FILE")?;
    let environment = std::env::vars().collect();
    let settings = tilery_config::Sources { environment, ..Default::default() }.resolve()?;
    let metrics = Metrics::new()?;
    let pools = Pools::new(&settings, &metrics)?;
    let (gpu, mut lanes) = Gpu::open(&settings, &metrics, &pools)?;
    let mut raster = Raster::open(&Source::new(path.as_ref())?, &OpenOptions::default())?;
    raster.levels.truncate(1);
    raster.full().verify(|block| block.decode().map(drop))?;
    if !raster.full().blocks().all(|block| gpu.decoder.can_decode(&block)) {
        return Err("the device has no decoder for this file".into());
    }
    let mut seconds = Vec::new();
    for _ in 0..RUNS {
        gpu.decoder.forget(&raster);
        let started = Instant::now();
        gpu.loader.load_raster(&raster);
        seconds.push(started.elapsed().as_secs_f64());
    }
    let (transfers, syncs) =
        (metrics.gpu.uploads() / RUNS as u64, metrics.gpu.syncs() / RUNS as u64);
    check_pixels(&raster, &gpu, &mut lanes[0], &pools)?;
    seconds.sort_by(f64::total_cmp);
    let (median, bytes) =
        (seconds[RUNS / 2], raster.full().blocks().map(|block| block.decoded_len()).sum::<usize>());
    println!(
        r#"{{"seconds": {median}, "bytes": {bytes}, "transfers": {transfers}, "syncs": {syncs}}}"#
    );
    Ok(())
}

/// Holds every block that the last run left on the device against the CPU's.
fn check_pixels(
    raster: &Raster,
    gpu: &Gpu,
    lane: &mut RenderLane,
    pools: &Pools,
) -> Result<(), Box<dyn Error>> {
    let image = raster.full();
    let reading = Reading {
        bands: (0..image.bands).collect(),
        missing: Missing::new(image.sample, None),
        resampling: Resampling::Nearest,
        opaque: None,
        ignores_alpha: false,
        coarsening: 1.0,
        conversion: Vec::new(),
    };
    for (_, column, row) in image.blocks().map(|block| block.place()) {
        let (corner, mut blocks) =
            ((column * image.block_width, row * image.block_height), Vec::new());
        let size = (
            image.block_width.min(image.width - corner.0),
            image.block_height.min(image.height - corner.1),
        );
        let warp = Warp::window(raster, &raster.levels[0], &reading, (corner, size), &mut blocks)
            .ok_or("a block has no pixels")?;
        let plan = Plan::of_warp(warp, blocks);
        let resident: Option<Vec<_>> = gpu
            .decoder
            .find(&plan.blocks)
            .into_iter()
            .map(|found| found.map(Supply::Resident))
            .collect();
        let resident = resident.ok_or("a block did not reach the device")?;
        let on_device =
            gpu.renderer.render(lane, &gpu.decoder, [(&plan, &resident[..])])?.results.pop();
        match (on_device, render_on_cpu(&plan, |blocks| pools.blocks.get_all(blocks), |_, _| {})?) {
            (Some(Ok(Rendered::Picture(found))), Rendered::Picture(due)) if found == due => {}
            _ => {
                return Err(format!(
                    "the block at column {column}, row {row} differs from the CPU's"
                )
                .into());
            }
        }
    }
    Ok(())
}
