//! Seeding from the command line, where the store is only read.

use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::Arc;

use tilery_archive::{Container, Output, Run};
use tilery_config::{BackendChoice, Settings, without_secrets};
use tilery_decode::DecodePolicy;
use tilery_engine::{Backend, Engine, Error, Layer, LayerOptions, Scheduler};

use crate::destination::{Destination, OutputState};
use crate::estimate::Estimate;
use crate::request::SeedRequest;
use crate::workers::{RenderContext, SharedScheduler};
use crate::{Progress, Seeding};

/// More tiles than any store holds, and few enough to count.
const MAX_TILES: u64 = 1 << 50;
/// Blocks only pass through the host on their way to a GPU, so its scheduler gets 1/N of the cache.
const PASSING_SHARE: usize = 8;

/// The zooms of an archive once those that are asked for are added.
fn joined(asked: &RangeInclusive<u8>, earlier: &Run) -> Result<RangeInclusive<u8>, Error> {
    let (first, last) = earlier.zooms().unwrap_or(asked.clone()).into_inner();
    let (start, end) = (first.min(*asked.start()), last.max(*asked.end()));
    if *asked.start() > last.saturating_add(1) || asked.end().saturating_add(1) < first {
        return Err(Error::Conflict(format!(
            "it has zooms {first}-{last}, and an archive cannot skip any; extend it with --zoom {start}-{end}"
        )));
    }
    Ok(start..=end)
}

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
        let at_out = |error: Error| match error {
            Error::DiskFull(_) => error,
            other => other.behind(without_secrets(&out.to_string_lossy())),
        };
        let output = Output::claim(&destination.local, request.shard)
            .map_err(|error| at_out(error.into()))?;
        layer.derive_in(&output.scratch()?);
        let asked = self.prepare(layer, request, out)?;
        let at_zooms = |zooms: RangeInclusive<u8>| {
            let zoom = Some(format!("{}-{}", zooms.start(), zooms.end()));
            self.prepare(layer, &SeedRequest { zoom, ..request.clone() }, out)
        };
        let mut run = |seeding: &Seeding, state, (before, after): (Progress, u64)| match state {
            OutputState::Complete(stored) => Ok(before.and(seeding.found_complete(stored))),
            OutputState::Unfinished(writer) => {
                let progress = seeding.run(&*writer, &self.context, |progress| {
                    watch(&before.and(Progress { total: progress.total + after, ..*progress }));
                    true
                })?;
                let [cpu_blocks, gpu_blocks] = [Backend::Cpu, Backend::Gpu]
                    .map(|backend| self.engine.metrics().blocks_decoded(backend));
                tracing::debug!(cpu_blocks, gpu_blocks, "every tile is made");
                output.finish(writer).map_err(|error| at_out(error.into()))?;
                Ok::<_, Error>(before.and(progress))
            }
        };
        if let Some((old, earlier)) =
            output.archive_to_extend(&asked.run).filter(|_| destination.is_local())
        {
            let whole = at_zooms(joined(&asked.walk.zooms, &earlier).map_err(at_out)?)?;
            let stored = old.stored();
            let writer = output.extending_writer(old, &whole.about, &whole.run);
            let writer = writer.map_err(|error| at_out(error.into()))?;
            let state = writer.map_or(OutputState::Complete(stored), OutputState::Unfinished);
            return run(&whole, state, Default::default());
        }
        let (zooms, recorded) = (asked.walk.zooms.clone(), destination.recorded_runs(&output));
        let parts = match asked.run.parts(&recorded.map_err(at_out)?) {
            parts if parts == [zooms.clone()] => vec![asked],
            parts => parts.into_iter().map(at_zooms).collect::<Result<_, _>>()?,
        };
        let (mut progress, mut after) =
            (Progress::default(), parts.iter().map(Seeding::total).sum::<u64>());
        for mut part in parts {
            part.wanted_zooms = zooms.clone();
            after -= part.total();
            let state = destination.open(&output, &part.about, &part.run).map_err(at_out)?;
            progress = run(&part, state, (progress, after))?;
        }
        destination.publish().map_err(at_out).map(|()| progress)
    }

    fn prepare(&self, layer: &Layer, request: &SeedRequest, out: &Path) -> Result<Seeding, Error> {
        Seeding::new(&self.engine, layer, request, (Some(Container::of_name(out)), MAX_TILES))
    }
}
