//! Times a file's full level, and one block of it, from the page cache to device pixels. Each run
//! opens the file anew; its blocks are verified beforehand only if nvCOMP is to decode them.
//!
//! Usage: `decode-bench FILE`. It prints one line of JSON.

use std::error::Error;
use std::time::Instant;

use tilery_decode::{Block, Missing, OpenOptions, Raster, Source, Supply};
use tilery_engine::{Gpu, Metrics, Pools};
use tilery_render::{Plan, Reading, RenderLane, Rendered, Warp, render_on_cpu};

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
    let open = || -> Result<_, Box<dyn Error>> {
        let raster = Raster::open(&Source::new(path.as_ref())?, &OpenOptions::default())?;
        if !gpu.decoder.policy().has_kernel_for(raster.full()) {
            raster.full().verify(|block| block.decode().map(drop))?;
            gpu.decoder.policy().confirm_ahead(raster.full())?;
        }
        if !raster.full().blocks().all(|block| gpu.decoder.can_decode(&block)) {
            return Err("the device has no decoder for this file".into());
        }
        Ok(raster)
    };
    let mut raster = open()?;
    let blocks: Vec<_> = raster.full().blocks().collect();
    let lone_blocks = blocks.chunks(1).step_by(blocks.len().div_ceil(RUNS));
    let block_seconds = median(lone_blocks.map(|block| timed(|| gpu.loader.load(block))).collect());
    let (mut seconds, uploads_before) = (Vec::new(), metrics.gpu.uploads());
    for _ in 0..RUNS {
        gpu.decoder.forget(&raster);
        raster = open()?;
        seconds.push(timed(|| gpu.loader.load_images(&[raster.full()])));
    }
    let transfers = (metrics.gpu.uploads() - uploads_before) / RUNS as u64;
    check_pixels(&raster, &gpu, &mut lanes[0], &pools)?;
    let (seconds, bytes) = (median(seconds), blocks.iter().map(Block::decoded_len).sum::<usize>());
    println!(
        r#"{{"seconds": {seconds}, "bytes": {bytes}, "transfers": {transfers}, "block_seconds": {block_seconds}}}"#
    );
    Ok(())
}

fn timed(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64()
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Compares every block that the last run left on the device with the CPU's.
fn check_pixels(
    raster: &Raster,
    gpu: &Gpu,
    lane: &mut RenderLane,
    pools: &Pools,
) -> Result<(), Box<dyn Error>> {
    let image = raster.full();
    let reading = Reading::new((0..image.bands).collect(), Missing::new(image.sample, None));
    for (_, column, row) in image.blocks().map(|block| block.position()) {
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
            .map(|block| block.map(Supply::Resident))
            .collect();
        let resident = resident.ok_or("a block did not reach the device")?;
        let on_device =
            gpu.renderer.render(lane, &gpu.decoder, [(&plan, &resident[..])])?.results.pop();
        match (on_device, render_on_cpu(&plan, |blocks| pools.blocks.get_all(blocks), |_, _| {})?) {
            (Some(Ok(Rendered::Pixels(actual))), Rendered::Pixels(expected))
                if actual == expected => {}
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
