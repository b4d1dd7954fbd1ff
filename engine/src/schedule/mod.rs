//! Sends each plan to a back end.

mod cost;
mod gpu;
mod pools;
mod route;
mod self_test;

use std::sync::Arc;
use std::time::Duration;

use tilery_config::{BackendChoice, Settings};
use tilery_decode::{Block, Image, Level};
use tilery_gpu::Fallback;
use tilery_overlay::Cutter;
use tilery_render::{Plan, Rendered, render_on_cpu};
use tokio::sync::oneshot;

pub(crate) use self::cost::Cost;
pub use self::gpu::Gpu;
pub use self::pools::Pools;
pub(crate) use self::pools::{blocking, lost_work};
use self::route::GpuRoute;
pub use self::self_test::self_test;
use crate::remote::Fetcher;
use crate::{Error, Metrics};

/// What made a tile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    /// The CPU.
    Cpu,
    /// The GPU.
    Gpu,
}

impl Backend {
    /// Its name in headers and metrics.
    pub fn name(self) -> &'static str {
        ["cpu", "gpu"][self as usize]
    }
}

type Outcome = Result<(Rendered, Backend), Error>;

struct Job {
    plan: Plan,
    cost: Arc<Cost>,
    reply: oneshot::Sender<Outcome>,
}

#[derive(Debug)]
struct Cpu {
    pools: Pools,
    metrics: Arc<Metrics>,
}

#[derive(Debug)]
pub(crate) struct Scheduler {
    cpu: Arc<Cpu>,
    route: Option<GpuRoute>,
    fetcher: Fetcher,
}

impl Scheduler {
    pub(crate) fn start(settings: &Settings, metrics: &Arc<Metrics>) -> Result<Self, Error> {
        let cpu =
            Arc::new(Cpu { pools: Pools::new(settings, metrics)?, metrics: Arc::clone(metrics) });
        let route = match (settings.backend != BackendChoice::Cpu)
            .then(|| GpuRoute::start(settings, &cpu))
            .transpose()
        {
            Ok(route) => route,
            Err(cause) if settings.backend == BackendChoice::Gpu => {
                return Err(Error::Internal(format!(
                    "--backend gpu was asked for, but {cause}; see `tilery doctor`"
                )));
            }
            Err(cause) => {
                metrics.gpu.fallback(
                    Fallback::Unavailable,
                    &format_args!("no GPU, because {cause}; see `tilery doctor`"),
                );
                None
            }
        };
        Ok(Self { cpu, route, fetcher: Fetcher::new(settings, metrics) })
    }

    pub(crate) fn pools(&self) -> &Pools {
        &self.cpu.pools
    }

    /// The GPU, while it works.
    pub(crate) fn gpu(&self) -> Option<&Gpu> {
        self.route.as_ref()?.gpu()
    }

    pub(crate) fn gpu_fault(&self) -> Option<&str> {
        self.route.as_ref()?.fault()
    }

    /// What cuts the polygons of an overlay with this many vertices, if not the CPU.
    pub(crate) fn cutter(&self, points: usize) -> Option<&dyn Cutter> {
        self.route.as_ref()?.cutter(points)
    }

    /// Renders on the better back end.
    pub(crate) async fn render(&self, plan: Plan, cost: &Arc<Cost>) -> Outcome {
        self.submit(plan, cost, self.route.as_ref()).await
    }

    /// Renders on the CPU, for pixels that the host goes on to read.
    pub(crate) async fn read(&self, plan: Plan) -> Result<tilery_render::Picture, Error> {
        match self.submit(plan, &Arc::default(), None).await?.0 {
            Rendered::Picture(picture) => Ok(picture),
            _ => Err(lost_work()),
        }
    }

    /// Gives plans' blocks of remote files their bytes, so that no thread waits for them.
    pub(crate) async fn fetch(
        &self,
        mut lists: Vec<&mut [Block]>,
        gpu: Option<&Gpu>,
    ) -> Result<(), Error> {
        lists.retain_mut(|blocks| {
            self.pools().blocks.lend(blocks);
            !gpu.is_some_and(|gpu| blocks.iter().all(|block| gpu.decoder.holds(block)))
        });
        self.fetcher.fetch(&mut lists).await
    }

    /// Fetches a remote level that is about to be read piece by piece, in few requests side by side.
    pub(crate) async fn prefetch(&self, level: &Level) -> Result<(), Error> {
        if level.image.source().remote().is_none() {
            return Ok(());
        }
        let mut blocks: Vec<_> = level.images().flat_map(Image::blocks).collect();
        if self.fetcher.can_keep(&blocks) {
            self.fetch(vec![&mut blocks], None).await?;
        }
        Ok(())
    }

    async fn submit(&self, mut plan: Plan, cost: &Arc<Cost>, route: Option<&GpuRoute>) -> Outcome {
        struct InFlight<'a>(&'a prometheus::IntGauge);
        impl Drop for InFlight<'_> {
            fn drop(&mut self) {
                self.0.dec();
            }
        }
        if plan.blocks.iter().any(Block::needs_fetching) {
            Box::pin(self.fetch(vec![&mut plan.blocks], route.and_then(GpuRoute::gpu))).await?;
        }
        let in_flight = InFlight(&self.cpu.metrics.queue_depth);
        in_flight.0.inc();
        let (reply, answer) = oneshot::channel();
        let job = Job { plan, cost: Arc::clone(cost), reply };
        match route {
            Some(route) => route.dispatch(job, &self.cpu),
            None => self.cpu.spawn(job),
        }
        answer.await.map_err(|_| lost_work())?
    }
}

impl Cpu {
    fn spawn(self: &Arc<Self>, job: Job) {
        // Blocks that were on the device have not been fetched.
        let (cpu, waits) = (Arc::clone(self), job.plan.blocks.iter().any(Block::needs_fetching));
        let render = move || {
            if !job.reply.is_closed() {
                job.reply.send(cpu.render(&job.plan, &job.cost)).ok();
            }
        };
        if waits {
            tilery_remote::spawn_blocking(render);
        } else {
            self.pools.foreground.spawn_fifo(render);
        }
    }

    fn render(&self, plan: &Plan, cost: &Cost) -> Outcome {
        let mut drawing = Duration::ZERO;
        let report = |stage, time| {
            drawing += if stage == "decode" { Duration::ZERO } else { time };
            self.metrics.time(Backend::Cpu, stage, time);
        };
        let rendered = render_on_cpu(plan, |blocks| self.pools.blocks.get_all(blocks), report)?;
        cost.measured_cpu(drawing, plan.form.pixels());
        Ok((rendered, Backend::Cpu))
    }

    fn fall_back(self: &Arc<Self>, job: Job, reason: Fallback, cause: &dyn std::fmt::Display) {
        self.metrics.gpu.fallback(reason, cause);
        self.spawn(job);
    }
}
