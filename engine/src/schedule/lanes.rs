//! The threads that turn waiting tiles into batches on the GPU, one for each lane.
//!
//! A lane takes whatever is waiting, so a lone request runs at once and batches grow with the load.
//! Blocks that the device lacks are decoded in the same batch. While one lane decodes a block, tiles
//! that need it on other lanes wait for that batch, so that it is decoded once.

use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender};
use foldhash::HashMap;
use parking_lot::Mutex;
use tilery_decode::{Block, Supply};
use tilery_gpu::Fallback;
use tilery_render::RenderLane;

use super::gpu::Gpu;
use super::{Cpu, Job};
use crate::metrics::Backend;

/// A lane takes no more than this from the queue, so that the other lanes get their share.
const MAX_BATCH: usize = 96;

/// A job that is queued for the GPU.
pub(super) struct GpuJob {
    job: Job,
    /// Where each of the plan's blocks comes from.
    supplies: Vec<Supply>,
    /// Whether the load lanes have already been asked for the job's blocks.
    is_preloaded: bool,
}

impl GpuJob {
    pub(super) fn new(job: Job, supplies: Vec<Supply>) -> Self {
        Self { job, supplies, is_preloaded: false }
    }

    /// The blocks that the device is to decode.
    fn missed(&self) -> impl Iterator<Item = &Block> {
        let blocks = self.job.plan.blocks.iter().zip(&self.supplies);
        blocks.filter(|(_, supply)| matches!(supply, Supply::Stored)).map(|(block, _)| block)
    }
}

/// The blocks that lanes are decoding.
#[derive(Default)]
struct Claims {
    /// The lane that is decoding each block, by the block's key.
    lanes: HashMap<(u64, u32), usize>,
    /// For each lane, the jobs that wait for its batch. They hold no claims, so none can deadlock.
    waiting: HashMap<usize, Vec<GpuJob>>,
}

/// What the lanes share.
struct Lanes {
    gpu: Arc<Gpu>,
    cpu: Arc<Cpu>,
    queue: Receiver<GpuJob>,
    /// Weak, so that the lanes end when their owner drops the queue's sender.
    requeue: std::sync::Weak<Sender<GpuJob>>,
    claims: Mutex<Claims>,
}

/// Starts a thread for each lane, and returns the queue that they serve.
pub(super) fn start_lanes(
    lanes: Vec<RenderLane>,
    gpu: &Arc<Gpu>,
    cpu: &Arc<Cpu>,
) -> std::io::Result<Arc<Sender<GpuJob>>> {
    let (jobs, queue) = crossbeam_channel::unbounded();
    let jobs = Arc::new(jobs);
    let shared = Arc::new(Lanes {
        gpu: Arc::clone(gpu),
        cpu: Arc::clone(cpu),
        queue,
        requeue: Arc::downgrade(&jobs),
        claims: Mutex::default(),
    });
    for (index, lane) in lanes.into_iter().enumerate() {
        let shared = Arc::clone(&shared);
        std::thread::Builder::new()
            .name("gpu-render".into())
            .spawn(move || shared.run(index, lane))?;
    }
    Ok(jobs)
}

impl Lanes {
    fn run(&self, index: usize, mut lane: RenderLane) {
        let mut jobs = Vec::new();
        loop {
            if jobs.is_empty() {
                let Ok(first) = self.queue.recv() else { return };
                jobs.push(first);
            }
            jobs.extend(self.queue.try_iter().take(MAX_BATCH.saturating_sub(jobs.len())));
            jobs.retain(|queued| !queued.job.reply.is_closed());
            let has_misses = jobs.iter().any(|queued| queued.missed().next().is_some());
            if has_misses {
                jobs = self.claim(index, jobs);
            }
            if !jobs.is_empty() {
                self.render(&mut lane, &mut jobs);
            }
            if has_misses {
                let mut claims = self.claims.lock();
                claims.lanes.retain(|_, lane| *lane != index);
                // The waiting jobs go first, before their blocks can be evicted.
                jobs.splice(..0, claims.waiting.remove(&index).unwrap_or_default());
            }
        }
    }

    /// Claims the jobs' missing blocks, and returns the jobs that need none of another lane's.
    fn claim(&self, index: usize, jobs: Vec<GpuJob>) -> Vec<GpuJob> {
        let (mut claims, mut ready) = (self.claims.lock(), Vec::with_capacity(jobs.len()));
        for mut queued in jobs {
            self.gpu.decoder.use_cached(&queued.job.plan.blocks, &mut queued.supplies);
            let claimed = |block: &Block| claims.lanes.get(&block.key()).copied();
            let other = queued.missed().filter_map(claimed).find(|&lane| lane != index);
            if let Some(other) = other {
                claims.waiting.entry(other).or_default().push(queued);
            } else {
                claims.lanes.extend(queued.missed().map(|block| (block.key(), index)));
                ready.push(queued);
            }
        }
        ready
    }

    /// Runs one batch, and removes from `jobs` those that fitted in it.
    fn render(&self, lane: &mut RenderLane, jobs: &mut Vec<GpuJob>) {
        let Self { gpu, cpu, .. } = self;
        let plans = jobs.iter().map(|queued| (&queued.job.plan, &queued.supplies[..]));
        let outcome = match gpu.renderer.render(lane, &gpu.decoder, plans) {
            Ok(outcome) => outcome,
            Err(error) => {
                for queued in jobs.drain(..) {
                    gpu.device.fall_back(&error);
                    cpu.spawn(queued.job);
                }
                return;
            }
        };
        for (queued, result) in jobs.drain(..outcome.results.len()).zip(outcome.results) {
            match result {
                Ok(rendered) => drop(queued.job.reply.send(Ok((rendered, Backend::Gpu)))),
                Err(Fallback::TooLarge) if !queued.is_preloaded && queued.missed().count() > 0 => {
                    self.preload(queued);
                }
                Err(reason @ Fallback::TooLarge) => {
                    let cause = "an image does not fit a batch; see --gpu-memory";
                    cpu.fall_back(queued.job, reason, &cause);
                }
                Err(reason) => {
                    cpu.fall_back(queued.job, reason, &"the device did not decode a block");
                }
            }
        }
        for (stage, time) in outcome.times {
            cpu.metrics.time(Backend::Gpu, stage, time);
        }
    }

    /// Has the load lanes upload blocks that exceed one batch, and then queues the job again.
    fn preload(&self, queued: GpuJob) {
        let (gpu, jobs) = (Arc::clone(&self.gpu), self.requeue.upgrade());
        tilery_remote::spawn_blocking(move || {
            gpu.loader.load(&queued.missed().cloned().collect::<Vec<_>>());
            if let Some(jobs) = jobs {
                jobs.send(GpuJob { is_preloaded: true, ..queued }).ok();
            }
        });
    }
}
