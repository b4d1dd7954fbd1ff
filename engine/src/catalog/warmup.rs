//! Warms up new sources in the background, one at a time, ahead of requests.

use std::sync::{Arc, Weak};
use std::time::Instant;

use crossbeam_channel::Sender;
use tilery_decode::{BlockImage, Level, Raster};
use tilery_geo::Crs;

use crate::Error;
use crate::layer::SharedSource;
use crate::schedule::Scheduler;
use crate::source::{Dataset, VectorSource};

use crate::tile::Planner;

#[derive(Debug)]
enum WarmupTask {
    Raster(Weak<Dataset>),
    Vector(Weak<VectorSource>),
}

#[derive(Debug)]
pub(super) struct WarmupQueue(Sender<WarmupTask>);

impl WarmupQueue {
    pub(super) fn start(planner: Arc<Planner>) -> Result<Self, Error> {
        let (sender, waiting) = crossbeam_channel::unbounded();
        let receive = move |task| match task {
            WarmupTask::Vector(vectors) => {
                let projected = &planner.features().projected;
                vectors
                    .upgrade()
                    .map(|vectors| projected.get_blocking(&vectors, &Crs::web_mercator()));
            }
            WarmupTask::Raster(dataset) => {
                if let Some(dataset) = dataset.upgrade()
                    && let Err(error) = prepare(&dataset, planner.scheduler())
                {
                    let file = dataset.original.source().path().display();
                    tracing::warn!(%file, "some tiles will fail: {error}");
                }
            }
        };
        std::thread::Builder::new()
            .name("warmup".into())
            .spawn(move || waiting.into_iter().for_each(receive))?;
        Ok(Self(sender))
    }

    /// Queues a source. Remote rasters and mosaics are skipped, and prepared when a tile needs them.
    pub(super) fn add(&self, source: &SharedSource) {
        let raster = source.single_raster().filter(|dataset| dataset.remote().is_none());
        let raster = raster.map(Arc::downgrade).map(WarmupTask::Raster);
        let task = raster.or(source.vectors().map(Arc::downgrade).map(WarmupTask::Vector));
        task.map(|task| self.0.send(task));
    }
}

/// Builds a raster's missing overviews. With a GPU, it also uploads the levels that a render batch
/// cannot decode quickly, as far as they fit, and verifies those that nvCOMP will decode.
fn prepare(dataset: &Dataset, scheduler: &Scheduler) -> Result<(), Error> {
    dataset.grey.as_ref().map(|grey| grey.ready_blocking(scheduler.pools())).transpose()?;
    let raster = dataset.ready_blocking(scheduler.pools())?;
    let Some(gpu) = scheduler.gpu() else { return Ok(()) };
    let (policy, started) = (gpu.decoder.policy(), Instant::now());
    let levels = raster.levels.iter().rev().filter(|level| !policy.has_kernel_for(&level.image));
    let images: Vec<_> = levels.flat_map(Level::images).collect();
    if images.is_empty() {
        return Ok(());
    }
    raster.load_verifications(&dataset.verifications_path());
    let is_unverified =
        |image: &&Arc<BlockImage>| image.blocks().any(|block| policy.awaits_verification(&block));
    let unverified: Vec<_> = images.iter().copied().filter(is_unverified).collect();
    gpu.loader.load_images(&images);
    tracing::debug!(file = %raster.source().path().display(), seconds = started.elapsed().as_secs_f32(), "loaded on the device");
    // A file that is too large for this has its blocks verified as tiles touch them.
    if !unverified.is_empty() && dataset.original.check_decoded_size().is_ok() {
        let verified = verify_on_cpu(&unverified, scheduler);
        dataset.save_verifications(&raster)?;
        verified?;
    }
    Ok(())
}

/// Decodes every unverified block: on the GPU where possible, and the rest on the CPU, which also
/// reports what is wrong with a damaged one. A damaged raster is evicted from the caches.
pub(super) fn verify_raster(raster: &Raster, scheduler: &Scheduler) -> Result<(), Error> {
    scheduler.gpu().inspect(|gpu| gpu.loader.verify(raster));
    verify_on_cpu(&raster.images().collect::<Vec<_>>(), scheduler).inspect_err(|_| {
        scheduler.pools().blocks.forget(raster);
        scheduler.gpu().inspect(|gpu| gpu.decoder.forget(raster));
    })
}

/// Decoded blocks stay in the cache where it has room.
fn verify_on_cpu(images: &[&Arc<BlockImage>], scheduler: &Scheduler) -> Result<(), Error> {
    let (pools, policy) = (scheduler.pools(), scheduler.gpu().map(|gpu| gpu.decoder.policy()));
    let keep = |block: &_| pools.blocks.get_without_evicting(block).map(drop);
    let verify = |image: &&Arc<BlockImage>| {
        image.verify(keep)?;
        policy.map_or(Ok(()), |policy| policy.confirm_ahead(image))
    };
    Ok(pools.background.install(|| images.iter().try_for_each(verify))?)
}
