//! The worker threads of a run. Each takes a batch through planning, rendering and writing.
//!
//! On the CPU a thread renders its own tiles. For a GPU there are more threads, and each plans some
//! batches ahead, so that their blocks are on the device by the time they are rendered.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use foldhash::HashSet;
use futures_util::future::try_join_all;
use parking_lot::Mutex;
use tilery_archive::Writer;
use tilery_config::Settings;
use tilery_decode::{Block, DecodePolicy};
use tilery_engine::{Backend, Error, Gpu, Scheduler};
use tokio::runtime::Runtime;

use crate::tile::{Planned, RenderedTile};
use crate::walk::{Batch, Batches};
use crate::{Progress, Seeding, runtime};

const TICK: Duration = Duration::from_millis(10);
const CHECKPOINT_INTERVAL: Duration = Duration::from_millis(200);
/// Slow checkpoints are spaced out to take 1/N of the time.
const CHECKPOINT_SHARE: u32 = 5;
/// Half of a GPU's threads wait for it while the others write. The minimum fills every lane twice.
const GPU_THREADS_PER_CORE: usize = 2;
const MIN_GPU_THREADS: usize = 12;
const GPU_THREADS_OF_A_JOB: usize = 2;
/// With remote files, some threads wait for the network while the others render.
const REMOTE_THREADS_PER_CORE: usize = 2;
/// How many batches a thread plans ahead: enough to outlast one nvCOMP batch.
const AHEAD: usize = 12;
/// How many it plans ahead while the GPU starts, when it can only plan and verify.
const AHEAD_OF_START: usize = 32;
/// Blocks planned ahead take at most 1/N of the device's cache, so that none is evicted unread.
const AHEAD_SHARE: usize = 4;
/// A job yields to requests for at most this long before each step, so that it never starves.
const MAX_YIELD: Duration = Duration::from_millis(100);
const JOB_NICENESS: i32 = 19;

/// The scheduler that may have a GPU, once it has started.
pub(crate) type SharedScheduler = Arc<OnceLock<Result<Arc<Scheduler>, Error>>>;

/// What a run renders with.
#[derive(Clone, Debug)]
pub(crate) struct RenderContext {
    pub(crate) device: SharedScheduler,
    /// Whether tiles wait for the GPU to start, instead of being rendered on the CPU meanwhile.
    pub(crate) waits_for_gpu: bool,
    pub(crate) decoding: DecodePolicy,
    /// Whether the run is a server's job, which yields to requests.
    pub(crate) is_job: bool,
}

impl RenderContext {
    /// The context for a job on a server with this scheduler.
    pub(crate) fn of_job(scheduler: &Arc<Scheduler>, settings: &Settings) -> Self {
        let device = Arc::new(OnceLock::from(Ok(Arc::clone(scheduler))));
        Self { device, waits_for_gpu: false, decoding: DecodePolicy::new(settings), is_job: true }
    }

    fn gpu(&self) -> Option<(&Scheduler, &Gpu)> {
        let scheduler = self.device.get()?.as_ref().ok()?;
        Some((scheduler, scheduler.gpu()?))
    }
}

/// A batch with its tiles planned.
struct Ready {
    batch: Batch,
    tiles: Vec<Planned>,
    /// The distinct blocks that the tiles read.
    blocks: Vec<Block>,
}

struct WorkerPool<'a> {
    seeding: &'a Seeding,
    context: &'a RenderContext,
    writer: &'a dyn Writer,
    gpu_threads: usize,
    batches: Mutex<Batches<'a>>,
    progress: Mutex<Progress>,
    /// The keys of the blocks that some thread is verifying.
    verifying: Mutex<HashSet<(u64, u32)>>,
    /// How many renders in the scheduler's queue are this run's.
    queued: AtomicI64,
    failure: OnceLock<Error>,
    is_stopped: AtomicBool,
}

impl Seeding {
    /// Gives the writer every batch that it lacks. If `watch` returns false the run stops, and the
    /// result is not [`Progress::is_complete`].
    pub(crate) fn run(
        &self,
        writer: &dyn Writer,
        context: &RenderContext,
        mut watch: impl FnMut(&Progress) -> bool,
    ) -> Result<Progress, Error> {
        let cores = self.engine.services().scheduler().pools().foreground.current_num_threads();
        let gpu_threads = if context.is_job {
            GPU_THREADS_OF_A_JOB
        } else {
            MIN_GPU_THREADS.max(GPU_THREADS_PER_CORE * cores)
        };
        let pool = WorkerPool {
            seeding: self,
            context,
            writer,
            gpu_threads,
            batches: Mutex::new(self.walk.batches(self.shard_tiles.clone())),
            progress: Mutex::new(Progress { total: self.total(), ..Progress::default() }),
            verifying: Mutex::default(),
            queued: AtomicI64::new(0),
            failure: OnceLock::new(),
            is_stopped: AtomicBool::new(false),
        };
        let was_stopped = pool.supervise(
            if self.is_remote { REMOTE_THREADS_PER_CORE * cores } else { cores },
            &mut watch,
        );
        // A checkpoint is made even after a failure, so that the next attempt can resume.
        let saved = writer.checkpoint();
        pool.failure.into_inner().map_or(Ok(()), Err)?;
        saved?;
        let progress = pool.progress.into_inner();
        if was_stopped || progress.is_complete() { Ok(progress) } else { Err(Error::task_failed()) }
    }
}

impl WorkerPool<'_> {
    /// Starts the workers and makes checkpoints until all have ended. Returns whether `watch` stopped them.
    fn supervise(&self, cores: usize, watch: &mut impl FnMut(&Progress) -> bool) -> bool {
        let (leader, mut was_stopped) = (std::thread::current(), false);
        let mut next_checkpoint = Instant::now() + CHECKPOINT_INTERVAL;
        let work = || {
            self.record_failure(self.work());
            leader.unpark();
        };
        std::thread::scope(|scope| {
            let mut threads = Vec::new();
            loop {
                for _ in threads.len()..self.context.gpu().map_or(cores, |_| self.gpu_threads) {
                    let thread = std::thread::Builder::new().name("seed".into());
                    let started = thread.spawn_scoped(scope, work);
                    self.record_failure(
                        started.map(|handle| threads.push(handle)).map_err(Error::from),
                    );
                }
                std::thread::park_timeout(TICK);
                if threads.iter().all(std::thread::ScopedJoinHandle::is_finished) {
                    break;
                }
                let (progress, now) = (*self.progress.lock(), Instant::now());
                was_stopped |= !watch(&progress);
                self.is_stopped.fetch_or(was_stopped, Ordering::Relaxed);
                if now >= next_checkpoint {
                    self.record_failure(self.writer.checkpoint().map_err(Error::from));
                    next_checkpoint =
                        now + CHECKPOINT_INTERVAL.max(CHECKPOINT_SHARE * now.elapsed());
                }
            }
            threads.into_iter().for_each(|thread| {
                self.record_failure(thread.join().map_err(|_| Error::task_failed()));
            });
        });
        was_stopped
    }

    fn record_failure(&self, outcome: Result<(), Error>) {
        if let Err(error) = outcome {
            self.failure.get_or_init(|| error);
            self.is_stopped.store(true, Ordering::Relaxed);
        }
    }

    fn is_stopped(&self) -> bool {
        self.is_stopped.load(Ordering::Relaxed)
    }

    fn work(&self) -> Result<(), Error> {
        if self.context.is_job {
            // SAFETY: a plain system call. On Linux it affects the calling thread alone.
            unsafe { libc::nice(JOB_NICENESS) };
        }
        let (runtime, mut ahead) = (runtime()?, VecDeque::new());
        let mut had_gpu = self.context.gpu().is_some();
        loop {
            while self.wants_more(&ahead)
                && let Some(batch) = self.next_batch()?
            {
                ahead.push_back(runtime.block_on(self.prepare(batch))?);
            }
            let Some(Ready { batch, tiles, blocks }) = ahead.pop_front() else { return Ok(()) };
            if self.context.waits_for_gpu {
                self.context.device.wait().as_ref().map_err(Error::clone)?;
            }
            if !had_gpu && let Some((_, gpu)) = self.context.gpu() {
                // These batches were planned while the GPU was starting.
                let later = ahead.iter().map(|ready| &ready.blocks);
                [&blocks].into_iter().chain(later).for_each(|blocks| gpu.loader.prefetch(blocks));
                had_gpu = true;
            }
            let made = self.render(&runtime, &batch, tiles, &blocks)?;
            if self.is_stopped() {
                return Ok(());
            }
            self.write(batch, made)?;
        }
    }

    fn wants_more(&self, ahead: &VecDeque<Ready>) -> bool {
        let bytes = || ahead.iter().flat_map(|ready| &ready.blocks).map(Block::decoded_len).sum();
        match self.context.gpu() {
            _ if ahead.is_empty() => true,
            // Fetched bytes wait in host memory.
            _ if self.seeding.is_remote => false,
            Some((_, gpu)) => {
                ahead.len() < AHEAD
                    && gpu.decoder.capacity() / AHEAD_SHARE / self.gpu_threads > bytes()
            }
            None => {
                let is_starting = self.context.waits_for_gpu && self.context.device.get().is_none();
                is_starting && ahead.len() < AHEAD_OF_START
            }
        }
    }

    /// The next batch that must be rendered.
    fn next_batch(&self) -> Result<Option<Batch>, Error> {
        while !self.is_stopped() {
            let Some(batch) = self.batches.lock().next() else { break };
            let tiles = batch.coords.len() as u64;
            if !batch.coords.iter().all(|coord| self.seeding.wanted_zooms.contains(&coord.z)) {
                self.progress.lock().total -= tiles;
                continue;
            }
            let stored = match self.writer.stored_before(batch.number) {
                None => self.writer.copy_earlier(batch.number, &batch.coords)?,
                stored => stored,
            };
            let Some(stored) = stored else { return Ok(Some(batch)) };
            let mut progress = self.progress.lock();
            progress.earlier += tiles;
            progress.stored += u64::from(stored);
        }
        Ok(None)
    }

    async fn prepare(&self, batch: Batch) -> Result<Ready, Error> {
        let mut tiles = Vec::with_capacity(batch.coords.len());
        for &coord in &batch.coords {
            tiles.push(self.seeding.plan(coord).await?);
        }
        let remote = tiles.iter_mut().filter_map(Planned::remote_blocks).collect();
        let gpu = self.context.gpu().map(|(_, gpu)| gpu);
        self.seeding.engine.services().scheduler().fetch(remote, gpu).await?;
        let mut seen = HashSet::default();
        let blocks =
            tiles.iter().flat_map(Planned::blocks).filter(|block| seen.insert(block.key()));
        let blocks: Vec<_> = blocks.cloned().collect();
        if self.context.waits_for_gpu || self.context.gpu().is_some() {
            let fit = self.verify(&blocks);
            self.context.gpu().inspect(|(_, gpu)| gpu.loader.prefetch(&fit));
        }
        Ok(Ready { batch, tiles, blocks })
    }

    /// Verifies on this thread the blocks that nvCOMP may only decode once verified. Returns all
    /// blocks but those that another thread is verifying.
    fn verify(&self, blocks: &[Block]) -> Vec<Block> {
        let is_fit = |block: &&Block| {
            if !self.context.decoding.awaits_verification(block) {
                return true;
            }
            self.verifying.lock().insert(block.key()) && {
                // The tile that needs a damaged block reports it.
                block.decode().ok();
                self.verifying.lock().remove(&block.key())
            }
        };
        blocks.iter().filter(is_fit).cloned().collect()
    }

    /// Renders a batch. The result has fewer tiles only if the run is stopped.
    fn render(
        &self,
        runtime: &Runtime,
        batch: &Batch,
        tiles: Vec<Planned>,
        blocks: &[Block],
    ) -> Result<Vec<RenderedTile>, Error> {
        let tiles = batch.coords.iter().copied().zip(tiles);
        let Some((scheduler, gpu)) = self.context.gpu() else {
            let make = |(coord, planned)| {
                self.yield_to_requests();
                let queued = self.seeding.is_for_cache.into();
                self.while_queued(queued, || {
                    runtime.block_on(self.seeding.make(coord, planned, None))
                })
            };
            return tiles.take_while(|_| !self.is_stopped()).map(make).collect();
        };
        self.yield_to_requests();
        gpu.loader.load(blocks);
        let renders =
            tiles.map(|(coord, planned)| self.seeding.make(coord, planned, Some(scheduler)));
        self.while_queued(batch.coords.len() as i64, || runtime.block_on(try_join_all(renders)))
    }

    /// Runs work that adds `queued` renders to the scheduler's queue, so that they do not count as
    /// requests.
    fn while_queued<T>(&self, queued: i64, work: impl FnOnce() -> T) -> T {
        self.queued.fetch_add(queued, Ordering::Relaxed);
        let outcome = work();
        self.queued.fetch_sub(queued, Ordering::Relaxed);
        outcome
    }

    fn yield_to_requests(&self) {
        let (queue, started) = (&self.seeding.engine.metrics().queue_depth, Instant::now());
        while self.context.is_job
            && queue.get() > self.queued.load(Ordering::Relaxed)
            && started.elapsed() < MAX_YIELD
        {
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    fn write(&self, batch: Batch, made: Vec<RenderedTile>) -> Result<(), Error> {
        let on_gpu = made.iter().filter(|(_, backend)| *backend == Backend::Gpu).count() as u64;
        let on_cpu = made.len() as u64 - on_gpu;
        let tiles = batch
            .coords
            .into_iter()
            .zip(made)
            .filter_map(|(coord, (file, _))| Some((coord, file?)));
        let tiles: Vec<_> = tiles.collect();
        let stored = tiles.len() as u64;
        self.writer.write(batch.number, tiles)?;
        let mut progress = self.progress.lock();
        progress.on_cpu += on_cpu;
        progress.on_gpu += on_gpu;
        progress.stored += stored;
        Ok(())
    }
}
