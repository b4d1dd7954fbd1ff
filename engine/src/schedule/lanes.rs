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
pub(super) struct Order {
    job: Job,
    /// Where each of the plan's blocks comes from.
    supplies: Vec<Supply>,
    /// Whether the load lanes have already been asked for the job's blocks.
    is_preloaded: bool,
}

impl Order {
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
    waiting: HashMap<usize, Vec<Order>>,
}

/// What the lanes share.
struct Lanes {
    gpu: Arc<Gpu>,
    cpu: Arc<Cpu>,
    queue: Receiver<Order>,
    /// Weak, so that the lanes end when their owner drops the queue's sender.
    requeue: std::sync::Weak<Sender<Order>>,
    claims: Mutex<Claims>,
}

/// Starts a thread for each lane, and returns the queue that they serve.
pub(super) fn start_lanes(
    lanes: Vec<RenderLane>,
    gpu: &Arc<Gpu>,
    cpu: &Arc<Cpu>,
) -> std::io::Result<Arc<Sender<Order>>> {
    let (orders, queue) = crossbeam_channel::unbounded();
    let orders = Arc::new(orders);
    let shared = Arc::new(Lanes {
        gpu: Arc::clone(gpu),
        cpu: Arc::clone(cpu),
        queue,
        requeue: Arc::downgrade(&orders),
        claims: Mutex::default(),
    });
    for (index, lane) in lanes.into_iter().enumerate() {
        let shared = Arc::clone(&shared);
        std::thread::Builder::new()
            .name("gpu-render".into())
            .spawn(move || shared.run(index, lane))?;
    }
    Ok(orders)
}

impl Lanes {
    fn run(&self, index: usize, mut lane: RenderLane) {
        let mut orders = Vec::new();
        loop {
            if orders.is_empty() {
                let Ok(first) = self.queue.recv() else { return };
                orders.push(first);
            }
            orders.extend(self.queue.try_iter().take(MAX_BATCH.saturating_sub(orders.len())));
            orders.retain(|order| !order.job.reply.is_closed());
            let has_misses = orders.iter().any(|order| order.missed().next().is_some());
            if has_misses {
                orders = self.claim(index, orders);
            }
            if !orders.is_empty() {
                self.render(&mut lane, &mut orders);
            }
            if has_misses {
                let mut claims = self.claims.lock();
                claims.lanes.retain(|_, lane| *lane != index);
                // The waiting jobs go first, before their blocks can be evicted.
                orders.splice(..0, claims.waiting.remove(&index).unwrap_or_default());
            }
        }
    }

    /// Claims the jobs' missing blocks, and returns the jobs that need none of another lane's.
    fn claim(&self, index: usize, orders: Vec<Order>) -> Vec<Order> {
        let (mut claims, mut ready) = (self.claims.lock(), Vec::with_capacity(orders.len()));
        for mut order in orders {
            self.gpu.decoder.take_arrived(&order.job.plan.blocks, &mut order.supplies);
            let claimed = |block: &Block| claims.lanes.get(&block.key()).copied();
            let other = order.missed().filter_map(claimed).find(|&lane| lane != index);
            if let Some(other) = other {
                claims.waiting.entry(other).or_default().push(order);
            } else {
                claims.lanes.extend(order.missed().map(|block| (block.key(), index)));
                ready.push(order);
            }
        }
        ready
    }

    /// Runs one batch, and removes from `jobs` those that fitted in it.
    fn render(&self, lane: &mut RenderLane, orders: &mut Vec<Order>) {
        let Self { gpu, cpu, .. } = self;
        let plans = orders.iter().map(|order| (&order.job.plan, &order.supplies[..]));
        let outcome = match gpu.renderer.render(lane, &gpu.decoder, plans) {
            Ok(outcome) => outcome,
            Err(error) => {
                for order in orders.drain(..) {
                    gpu.device.fall_back(&error);
                    cpu.spawn(order.job);
                }
                return;
            }
        };
        for (order, result) in orders.drain(..outcome.results.len()).zip(outcome.results) {
            match result {
                Ok(rendered) => drop(order.job.reply.send(Ok((rendered, Backend::Gpu)))),
                Err(Fallback::TooLarge) if !order.is_preloaded && order.missed().count() > 0 => {
                    self.preload(order);
                }
                Err(reason @ Fallback::TooLarge) => {
                    let cause = "an image does not fit a batch; see --gpu-memory";
                    cpu.fall_back(order.job, reason, &cause);
                }
                Err(reason) => {
                    cpu.fall_back(order.job, reason, &"the device did not decode a block");
                }
            }
        }
        for (stage, time) in outcome.times {
            cpu.metrics.time(Backend::Gpu, stage, time);
        }
    }

    /// Has the load lanes upload blocks that exceed one batch, and then queues the job again.
    fn preload(&self, order: Order) {
        let (gpu, orders) = (Arc::clone(&self.gpu), self.requeue.upgrade());
        tilery_remote::spawn_blocking(move || {
            gpu.loader.load(&order.missed().cloned().collect::<Vec<_>>());
            if let Some(orders) = orders {
                orders.send(Order { is_preloaded: true, ..order }).ok();
            }
        });
    }
}
