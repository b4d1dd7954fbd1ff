//! Gets files ready in the background, one at a time, before any request asks for them.

use std::sync::{Arc, Weak};
use std::time::Instant;

use crossbeam_channel::Sender;
use tilery_decode::Raster;
use tilery_geo::Crs;

use crate::catalog::{Data, Dataset, Vectors};
use crate::geometries::Geometries;
use crate::schedule::Scheduler;
use crate::{Error, Pools};

#[derive(Debug)]
enum Arrival {
    Raster(Weak<Dataset>),
    Vectors(Weak<Vectors>),
}

#[derive(Debug)]
pub(crate) struct Arrivals(Sender<Arrival>);

impl Arrivals {
    pub(crate) fn start(
        scheduler: Arc<Scheduler>,
        geometries: Geometries,
        trust_sources: bool,
    ) -> Result<Self, Error> {
        let (sender, waiting) = crossbeam_channel::unbounded();
        let receive = move |arrival| match arrival {
            Arrival::Vectors(vectors) => {
                vectors.upgrade().map(|own| geometries.get_blocking(&own, &Crs::web_mercator()));
            }
            Arrival::Raster(dataset) => {
                if let Some(dataset) = dataset.upgrade()
                    && let Err(error) = prepare(&dataset, &scheduler, trust_sources)
                {
                    let file = dataset.original.source().path().display();
                    tracing::warn!(%file, "some tiles will fail: {error}");
                }
            }
        };
        std::thread::Builder::new()
            .name("arrivals".into())
            .spawn(move || waiting.into_iter().for_each(receive))?;
        Ok(Self(sender))
    }

    /// Remote files and a mosaic's are left alone until a tile needs them.
    pub(crate) fn add(&self, data: &Data) {
        let raster = data.lone_raster().filter(|own| own.remote().is_none());
        let raster = raster.map(Arc::downgrade).map(Arrival::Raster);
        let arrival = raster.or(data.vectors().map(Arc::downgrade).map(Arrival::Vectors));
        arrival.map(|arrival| self.0.send(arrival));
    }
}

/// Builds what the file lacks. With a GPU it also loads what fits there, and verifies the rest for
/// later; the CPU alone needs no such record, since each of its decodes is strict.
fn prepare(dataset: &Dataset, scheduler: &Scheduler, trust_sources: bool) -> Result<(), Error> {
    let raster = dataset.ready_blocking(scheduler.pools())?;
    let Some(gpu) = scheduler.gpu() else { return Ok(()) };
    let started = Instant::now();
    raster.load_verdicts(&dataset.verdicts_path());
    let had_unverified =
        raster.images().any(|image| image.blocks().any(|block| block.is_unverified()));
    gpu.loader.load_raster(&raster);
    tracing::debug!(file = %raster.source().path().display(), seconds = started.elapsed().as_secs_f32(), "loaded on the device");
    // A file that is too large for this has its blocks verified as tiles touch them.
    if had_unverified && !trust_sources && dataset.original.check_decoded_size().is_ok() {
        let verified = verify(&raster, scheduler.pools());
        dataset.save_verdicts(&raster)?;
        verified?;
    }
    Ok(())
}

/// Decodes every block that has not been verified. Their pixels stay in the cache where it has room.
pub(crate) fn verify(raster: &Raster, pools: &Pools) -> Result<(), Error> {
    let keep = |block: &_| pools.blocks.get_in_passing(block).map(drop);
    Ok(pools.background.install(|| raster.images().try_for_each(|image| image.verify(keep)))?)
}
