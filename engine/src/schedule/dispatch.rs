//! Chooses between the GPU and the CPU for each job, and falls back to the CPU if the GPU fails.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crossbeam_channel::Sender;
use tilery_config::{BackendChoice, Settings};
use tilery_decode::{Block, DecodeError, DeviceBlock, Supply};
use tilery_gpu::Fallback;

use super::gpu::Gpu;
use super::lanes::{GpuJob, start_lanes};
use super::latency::Latency;
use super::self_test::self_test;
use super::{Cpu, Job};

/// More than any batch can upload, so decoding more for one job would only waste memory.
const MAX_DECODED_BYTES: usize = 32 << 20;
/// The device's block cache counts as full when less than 1/N of it is free.
const NEARLY_FULL: usize = 8;
/// A full cache admits the blocks of every Nth miss, so that popular blocks still get in.
const MISSES_PER_ADMISSION: usize = 8;

#[derive(Debug)]
pub(super) struct GpuDispatcher {
    gpu: Arc<Gpu>,
    jobs: Arc<Sender<GpuJob>>,
    forced: bool,
    misses_while_full: AtomicUsize,
}

impl GpuDispatcher {
    pub(super) fn start(
        settings: &Settings,
        cpu: &Arc<Cpu>,
    ) -> Result<Self, Box<dyn std::error::Error + Send + Sync>> {
        let measured = self_test(settings, true)?.ok_or("the self-test found no device")?;
        let (gpu, lanes) = Gpu::open(settings, &cpu.metrics, &cpu.pools)?;
        gpu.decoder.prefer_nvcomp(measured.nvcomp_inflates_faster);
        tracing::info!(
            device = gpu.device.name(),
            block_cache_mib = gpu.decoder.capacity() >> 20,
            lanes = lanes.len(),
            "using the GPU"
        );
        let gpu = Arc::new(gpu);
        Ok(Self {
            jobs: start_lanes(lanes, &gpu, cpu)?,
            gpu,
            forced: settings.backend == BackendChoice::Gpu,
            misses_while_full: AtomicUsize::new(0),
        })
    }

    /// The GPU, unless it has failed.
    pub(super) fn gpu(&self) -> Option<&Gpu> {
        self.fault().is_none().then_some(&self.gpu)
    }

    pub(super) fn fault(&self) -> Option<&str> {
        self.gpu.device.fault()
    }

    /// Whether the settings ask for the GPU even where the CPU is faster.
    pub(super) fn is_forced(&self) -> bool {
        self.forced
    }

    /// Sends a job to a back end. Returns whether its duration will be a fair sample of that one's latency.
    /// Without `latency`, the CPU is never chosen for being faster.
    pub(super) fn dispatch(&self, job: Job, latency: Option<&Latency>, cpu: &Arc<Cpu>) -> bool {
        if let Some(cause) = self.fault() {
            cpu.fall_back(job, Fallback::Fault, &cause);
            return false;
        }
        let (Gpu { decoder, loader, .. }, blocks) = (&*self.gpu, &job.plan.blocks);
        let cached = decoder.find(blocks);
        let missed = blocks.iter().zip(&cached).filter(|(_, cached)| cached.is_none());
        let missed: Vec<_> = missed.map(|(block, _)| block.clone()).collect();
        // With more renders in flight than threads, sparing the cores matters more than latency.
        let may_choose = !self.forced
            && cpu.metrics.queue_depth.get() as usize <= cpu.pools.foreground.current_num_threads();
        let pixels = job.plan.shape.pixels();
        let cpu_is_faster = || latency.is_some_and(|latency| latency.prefers_cpu(pixels));
        if missed.is_empty() {
            let prefers_cpu = may_choose && cpu_is_faster();
            if prefers_cpu && cpu.pools.blocks.bytes_missing(blocks) == 0 {
                cpu.spawn(job);
            } else {
                if prefers_cpu {
                    cpu.decode_for_later(blocks);
                }
                self.enqueue(job, cached, &missed, cpu);
            }
            // A tile that waits behind a background load is not a fair sample.
            return may_choose && !loader.is_busy();
        }
        if missed.iter().any(|block| decoder.can_decode_quickly(block)) {
            let is_warm_on_cpu = may_choose && cpu.pools.blocks.bytes_missing(blocks) == 0;
            if is_warm_on_cpu && cpu_is_faster() {
                cpu.spawn(job);
                return true;
            }
            self.enqueue(job, cached, &missed, cpu);
        } else if !self.forced && loader.room() < decoder.capacity() / NEARLY_FULL {
            // Uploading pixels that will soon be evicted costs more than rendering them on the CPU.
            cpu.spawn(job);
            let earlier = self.misses_while_full.fetch_add(1, Ordering::Relaxed);
            if earlier.is_multiple_of(MISSES_PER_ADMISSION) {
                loader.prefetch(&missed);
            }
        } else {
            if may_choose {
                cpu.spawn(job);
            } else {
                self.enqueue(job, cached, &missed, cpu);
            }
            loader.load_around(&missed);
        }
        false
    }

    /// Queues a job for the render lanes, first decoding the missing blocks that the device will not.
    fn enqueue(
        &self,
        job: Job,
        cached: Vec<Option<DeviceBlock>>,
        missed: &[Block],
        cpu: &Arc<Cpu>,
    ) {
        let Gpu { decoder, loader, .. } = &*self.gpu;
        // nvCOMP is slower than the CPU on a few blocks, so only `--backend gpu` uses it here.
        let is_for_device = |block: &Block| {
            if self.forced { decoder.can_decode(block) } else { decoder.can_decode_quickly(block) }
        };
        let for_host: Vec<_> =
            missed.iter().filter(|block| !is_for_device(block)).cloned().collect();
        if for_host.iter().map(Block::decoded_len).sum::<usize>() > MAX_DECODED_BYTES {
            loader.prefetch(&for_host);
            let cause = "an image's blocks are not on the device yet, and exceed a batch";
            cpu.fall_back(job, Fallback::TooLarge, &cause);
        } else if for_host.is_empty() {
            let supply = |cached: Option<_>| cached.map_or(Supply::Stored, Supply::Resident);
            self.jobs.send(GpuJob::new(job, cached.into_iter().map(supply).collect())).ok();
        } else {
            let (jobs, host) = (Arc::clone(&self.jobs), Arc::clone(&cpu.pools.blocks));
            cpu.pools.foreground.spawn_fifo(move || {
                match supply(&job.plan.blocks, cached, &for_host, &host) {
                    Ok(supplies) => drop(jobs.send(GpuJob::new(job, supplies))),
                    Err(error) => drop(job.reply.send(Err(error.into()))),
                }
            });
        }
    }
}

/// Decodes `for_host`, a subsequence of `blocks`, and returns where each of `blocks` comes from.
fn supply(
    blocks: &[Block],
    cached: Vec<Option<DeviceBlock>>,
    for_host: &[Block],
    host: &tilery_decode::HostBlocks,
) -> Result<Vec<Supply>, DecodeError> {
    let mut decoded = for_host.iter().zip(host.get_all(for_host)?).peekable();
    let supplies = blocks.iter().zip(cached).map(|(block, cached)| match cached {
        Some(resident) => Supply::Resident(resident),
        None => decoded
            .next_if(|(missed, _)| missed.key() == block.key())
            .map_or(Supply::Stored, |(_, decoded)| Supply::Decoded(decoded)),
    });
    Ok(supplies.collect())
}
