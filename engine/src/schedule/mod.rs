//! Sends each plan to a back end.

mod dispatch;
mod fetcher;
mod gpu;
mod lanes;
mod latency;
mod self_test;
mod vectors;

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use tilery_config::{BackendChoice, Settings};
use tilery_decode::{Block, BlockImage, Level};
use tilery_gpu::Fallback;
use tilery_render::{Output, Plan, RasterBuffer, Rendered, encode_webp, render_on_cpu};
use tokio::sync::{Semaphore, oneshot};

use self::dispatch::GpuDispatcher;
use self::fetcher::Fetcher;
pub use self::gpu::Gpu;
pub use self::latency::Latency;
pub use self::self_test::self_test;
use crate::Error;
use crate::metrics::{Backend, Metrics};
use crate::threads::Pools;

type Outcome = Result<(Rendered, Backend), Error>;

struct Job {
    plan: Plan,
    reply: oneshot::Sender<Outcome>,
}

#[derive(Debug)]
struct Cpu {
    pools: Pools,
    metrics: Arc<Metrics>,
    /// Permits for [`Self::decode_for_later`].
    decoders: Arc<Semaphore>,
}

/// Runs plans on the CPU or the GPU, fetching their remote blocks first.
#[derive(Debug)]
pub struct Scheduler {
    cpu: Arc<Cpu>,
    dispatcher: Option<GpuDispatcher>,
    fetcher: Fetcher,
}

impl Scheduler {
    /// Starts the threads and, unless `--backend cpu`, the GPU. Only `--backend gpu` fails without one.
    pub fn start(settings: &Settings, metrics: &Arc<Metrics>) -> Result<Self, Error> {
        let cpu = Arc::new(Cpu {
            pools: Pools::new(settings, metrics)?,
            metrics: Arc::clone(metrics),
            decoders: Arc::new(Semaphore::new(settings.threads)),
        });
        let dispatcher =
            (settings.backend != BackendChoice::Cpu).then(|| GpuDispatcher::start(settings, &cpu));
        let dispatcher = match dispatcher.transpose() {
            Ok(dispatcher) => dispatcher,
            Err(cause) if settings.backend == BackendChoice::Gpu => {
                return Err(Error::Internal(format!(
                    "--backend gpu was asked for, but {cause}; see `tilery doctor`"
                )));
            }
            Err(cause) => {
                let cause = format!("no GPU, because {cause}; see `tilery doctor`");
                metrics.gpu.fallback(Fallback::Unavailable, &cause);
                None
            }
        };
        Ok(Self { cpu, dispatcher, fetcher: Fetcher::new(settings, metrics) })
    }

    pub(crate) fn metrics(&self) -> &Arc<Metrics> {
        &self.cpu.metrics
    }

    /// Runs a CPU-only encoder on the render threads, and records its time.
    pub async fn encode<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Error> {
        let metrics = Arc::clone(self.metrics());
        let timed = move || {
            let (started, file) = (Instant::now(), work());
            metrics.time(Backend::Cpu, "encode", started.elapsed());
            file
        };
        self.pools().run(timed).await
    }

    /// The CPU's thread pools and block cache.
    pub fn pools(&self) -> &Pools {
        &self.cpu.pools
    }

    /// The GPU, unless there is none or it has failed.
    pub fn gpu(&self) -> Option<&Gpu> {
        self.dispatcher.as_ref()?.gpu()
    }

    pub(crate) fn gpu_fault(&self) -> Option<&str> {
        self.dispatcher.as_ref()?.fault()
    }

    /// Renders on the faster back end.
    pub async fn render(&self, plan: Plan, latency: &Latency) -> Outcome {
        self.submit(plan, Some(latency), self.dispatcher.as_ref()).await
    }

    /// Renders an encoded file. A plan whose output is pixels is for WebP, which only the CPU encodes.
    pub(crate) async fn render_file(
        &self,
        plan: Plan,
        latency: &Latency,
        is_lossless: bool,
    ) -> Result<(Bytes, Backend), Error> {
        match self.render(plan, latency).await? {
            (Rendered::File(file), backend) => Ok((file, backend)),
            (Rendered::Pixels(pixels), backend) => {
                let file = self.encode(move || encode_webp(&pixels, is_lossless)).await?;
                Ok((file.map_err(Error::Internal)?.into(), backend))
            }
            (Rendered::Blocks(_), _) => Err(Error::wrong_output()),
        }
    }

    /// Renders pixels on the faster back end, whatever output the plan names.
    pub(crate) async fn render_pixels(
        &self,
        plan: Plan,
        latency: &Latency,
    ) -> Result<(RasterBuffer, Backend), Error> {
        self.pixels(plan, Some(latency), self.dispatcher.as_ref()).await
    }

    /// Renders on the CPU, for a few pixels that the host goes on to read.
    pub(crate) async fn read(&self, plan: Plan) -> Result<RasterBuffer, Error> {
        Ok(self.pixels(plan, None, None).await?.0)
    }

    /// Like [`Self::read`] for one of many windows, but on the GPU if that spares the CPU from decoding.
    pub(crate) async fn scan(&self, plan: Plan) -> Result<RasterBuffer, Error> {
        let has_kernels = |gpu: &Gpu| {
            plan.blocks.iter().all(|block| gpu.decoder.policy().has_kernel_for(block.image()))
        };
        let is_for_gpu = self.gpu().is_some_and(has_kernels)
            && self.pools().blocks.bytes_missing(&plan.blocks) > 0;
        Ok(self.pixels(plan, None, self.dispatcher.as_ref().filter(|_| is_for_gpu)).await?.0)
    }

    async fn pixels(
        &self,
        plan: Plan,
        latency: Option<&Latency>,
        dispatcher: Option<&GpuDispatcher>,
    ) -> Result<(RasterBuffer, Backend), Error> {
        match self.submit(Plan { output: Output::Pixels, ..plan }, latency, dispatcher).await? {
            (Rendered::Pixels(pixels), backend) => Ok((pixels, backend)),
            _ => Err(Error::wrong_output()),
        }
    }

    /// Fetches the remote blocks in `lists` that no cache has, so that no render thread waits for them.
    pub async fn fetch(
        &self,
        mut lists: Vec<&mut [Block]>,
        gpu: Option<&Gpu>,
    ) -> Result<(), Error> {
        lists.retain_mut(|blocks| {
            self.pools().blocks.attach_cached(blocks);
            !gpu.is_some_and(|gpu| blocks.iter().all(|block| gpu.decoder.holds(block)))
        });
        self.fetcher.fetch(&mut lists).await
    }

    /// Fetches a whole remote level in few concurrent requests, before it is read window by window.
    pub(crate) async fn prefetch(&self, level: &Level) -> Result<(), Error> {
        if level.image.source().remote().is_none() {
            return Ok(());
        }
        let mut blocks: Vec<_> = level.images().flat_map(BlockImage::blocks).collect();
        if self.fetcher.can_keep(&blocks) {
            self.fetch(vec![&mut blocks], None).await?;
        }
        Ok(())
    }

    async fn submit(
        &self,
        mut plan: Plan,
        latency: Option<&Latency>,
        dispatcher: Option<&GpuDispatcher>,
    ) -> Outcome {
        struct InFlight<'a>(&'a prometheus::IntGauge);
        impl Drop for InFlight<'_> {
            fn drop(&mut self) {
                self.0.dec();
            }
        }
        if plan.blocks.iter().any(Block::needs_fetching) {
            Box::pin(self.fetch(vec![&mut plan.blocks], dispatcher.and_then(GpuDispatcher::gpu)))
                .await?;
        }
        let in_flight = InFlight(&self.cpu.metrics.queue_depth);
        in_flight.0.inc();
        let (reply, answer) = oneshot::channel();
        let (pixels, job) = (plan.shape.pixels(), Job { plan, reply });
        let started = Instant::now();
        let is_sample = if let Some(dispatcher) = dispatcher {
            dispatcher.dispatch(job, latency, &self.cpu)
        } else {
            self.cpu.spawn(job);
            false
        };
        let (rendered, backend) = answer.await.map_err(|_| Error::task_failed())??;
        if is_sample && let Some(latency) = latency {
            latency.measured(backend, started.elapsed(), pixels);
        }
        Ok((rendered, backend))
    }
}

impl Cpu {
    fn spawn(self: &Arc<Self>, job: Job) {
        // Remote blocks that were resident on the device have not been fetched.
        let (cpu, waits) = (Arc::clone(self), job.plan.blocks.iter().any(Block::needs_fetching));
        let render = move || {
            if !job.reply.is_closed() {
                job.reply.send(cpu.render(&job.plan)).ok();
            }
        };
        if waits {
            tilery_remote::spawn_blocking(render);
        } else {
            self.pools.foreground.spawn_fifo(render);
        }
    }

    /// Decodes blocks into the host cache in the background, if that evicts nothing and delays no work.
    fn decode_for_later(&self, blocks: &[Block]) {
        let blocks = self.pools.blocks.prefetchable(blocks);
        if !blocks.is_empty()
            && let Ok(permit) = Arc::clone(&self.decoders).try_acquire_owned()
        {
            let host = Arc::clone(&self.pools.blocks);
            self.pools.background.spawn(move || {
                // Errors are reported by the tile that needs the block.
                blocks.iter().for_each(|block| drop(host.get_without_evicting(block)));
                drop(permit);
            });
        }
    }

    fn render(&self, plan: &Plan) -> Outcome {
        let report = |stage, time| self.metrics.time(Backend::Cpu, stage, time);
        let rendered = render_on_cpu(plan, |blocks| self.pools.blocks.get_all(blocks), report)?;
        Ok((rendered, Backend::Cpu))
    }

    fn fall_back(self: &Arc<Self>, job: Job, reason: Fallback, cause: &dyn std::fmt::Display) {
        self.metrics.gpu.fallback(reason, cause);
        self.spawn(job);
    }
}
