//! Seeding from the command line, where the store is only read.

mod writing;

use std::path::Path;
use std::sync::Arc;

use tilery_archive::{Container, Output};
use tilery_config::{BackendChoice, Settings};
use tilery_decode::DecodePolicy;
use tilery_engine::{Engine, Error, Layer, LayerOptions, Scheduler};

use self::writing::{Writing, at_path};
use crate::destination::Destination;
use crate::estimate::Estimate;
use crate::request::SeedRequest;
use crate::workers::{RenderContext, SharedScheduler};
use crate::{Progress, Seeding};

/// More tiles than any store holds, and few enough to count.
const MAX_TILES: u64 = 1 << 50;
/// Blocks only pass through the host on their way to a GPU, so its scheduler gets 1/N of the cache.
const PASSING_SHARE: usize = 8;

/// Runs `tilery seed`, with an engine of its own.
#[derive(Debug)]
pub struct Seeder {
    /// Plans tiles, and renders them on the CPU.
    engine: Arc<Engine>,
    context: RenderContext,
    settings: Settings,
}

impl Seeder {
    /// Starts the engine. A GPU starts in the background, so the process must exit without joining it.
    pub fn start(settings: &Settings) -> Result<Self, Error> {
        let may_have_gpu = settings.backend != BackendChoice::Cpu;
        let passing = if may_have_gpu { settings.block_cache / PASSING_SHARE } else { 0 };
        let (backend, block_cache) = (BackendChoice::Cpu, settings.block_cache - passing);
        let engine = Engine::for_command(&Settings { backend, block_cache, ..settings.clone() })?;
        let device = SharedScheduler::default();
        if may_have_gpu {
            let gpu_settings = Settings { block_cache: passing, ..settings.clone() };
            let (device, metrics) = (Arc::clone(&device), Arc::clone(engine.metrics()));
            // The engine builds missing overviews, from blocks that the GPU decodes.
            let reader = Arc::clone(&engine.services().scheduler().pools().device);
            if settings.backend == BackendChoice::Gpu {
                reader.await_start();
            }
            std::thread::Builder::new().name("gpu-start".into()).spawn(move || {
                let started = std::time::Instant::now();
                let start = || Scheduler::start(&gpu_settings, &metrics).map(Arc::new);
                let scheduler = device.get_or_init(start).as_ref().ok();
                reader.set(scheduler.and_then(|scheduler| scheduler.pools().device.get().cloned()));
                tracing::debug!(seconds = started.elapsed().as_secs_f32(), "back end started");
            })?;
        }
        let context = RenderContext {
            device,
            waits_for_gpu: settings.backend == BackendChoice::Gpu,
            decoding: DecodePolicy::new(settings),
            is_job: false,
        };
        Ok(Self { engine, context, settings: settings.clone() })
    }

    /// Opens a file, a folder of rasters, a stored layer, or a comma-separated list of those.
    pub fn open(&self, source: &Path, options: &LayerOptions) -> Result<Arc<Layer>, Error> {
        self.engine.catalog().open_named(source, options)
    }

    /// The id of the tile matrix set in the settings' last `grid` file.
    pub fn last_tms(&self) -> Option<String> {
        self.engine.tile_matrix_sets().last().map(|grid| grid.id().into())
    }

    /// Estimates a run by rendering a sample of its tiles. It writes none.
    pub fn estimate(
        &self,
        layer: &Layer,
        request: &SeedRequest,
        out: &Path,
    ) -> Result<Estimate, Error> {
        let scratch = tempfile::tempdir()?;
        layer.derive_in(scratch.path());
        self.prepare(layer, request, out)?.estimate()
    }

    /// Writes the tiles that `out` lacks, also if it was made for other zooms. `watch` is called with the progress.
    pub fn write(
        &self,
        layer: &Layer,
        request: &SeedRequest,
        out: &Path,
        mut watch: impl FnMut(&Progress),
    ) -> Result<Progress, Error> {
        let destination = Destination::new(out, request.shard, &self.settings)?;
        let output = Output::claim(&destination.local, request.shard);
        let output = output.map_err(|error| at_path(out, error))?;
        layer.derive_in(&output.scratch()?);
        let writing = Writing { seeder: self, layer, request, out, destination, output };
        writing.write(&mut watch)
    }

    fn prepare(&self, layer: &Layer, request: &SeedRequest, out: &Path) -> Result<Seeding, Error> {
        Seeding::new(&self.engine, layer, request, (Some(Container::of_name(out)), MAX_TILES))
    }
}
