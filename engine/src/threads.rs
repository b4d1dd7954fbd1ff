//! The CPU's thread pools.

use std::sync::Arc;

use rayon::{ThreadPool, ThreadPoolBuilder};
use tilery_config::Settings;
use tilery_decode::{HostBlocks, ReaderSlot};
use tokio::sync::oneshot;

use crate::Error;
use crate::metrics::Metrics;

const BACKGROUND_NICENESS: i32 = 10;

/// The CPU's threads and its block cache.
#[derive(Debug)]
pub struct Pools {
    /// The cache of decoded blocks.
    pub blocks: Arc<HostBlocks>,
    /// For work that a tile waits on.
    pub foreground: ThreadPool,
    /// For the scans of feature tables that a tile waits on. They may block on the disk.
    pub(crate) scans: Arc<ThreadPool>,
    /// For the scans of whole tables that a tile, a legend or a page of features waits on. On `scans`
    /// they would hold up the tiles of other layers.
    pub(crate) long_scans: Arc<ThreadPool>,
    /// For the geometry and the overviews that a request waits on. They take too long for `foreground`.
    pub(crate) preparation: Arc<ThreadPool>,
    /// For verifying, and for building overviews ahead of any tile, at a lower priority.
    pub(crate) background: Arc<ThreadPool>,
    /// For overlays and statistics of whole layers, at a lower priority so that they delay no tile.
    pub(crate) analysis: Arc<ThreadPool>,
    /// Decodes for the background threads, once a GPU is open.
    pub device: Arc<ReaderSlot>,
}

impl Pools {
    /// Starts the threads.
    pub fn new(settings: &Settings, metrics: &Metrics) -> Result<Self, Error> {
        // Without a handler a panic would end the process; with it, only its request fails.
        let pool = |name: &'static str| {
            ThreadPoolBuilder::new()
                .num_threads(settings.threads)
                .thread_name(move |_| name.into())
                .panic_handler(drop)
        };
        let failed = |error| Error::Internal(format!("threads could not be started: {error}"));
        let normal_priority = |name| pool(name).build().map(Arc::new).map_err(failed);
        let low_priority = |name| {
            pool(name).start_handler(|_| lower_priority()).build().map(Arc::new).map_err(failed)
        };
        let (cache, decoded) = metrics.host_blocks.clone();
        Ok(Self {
            blocks: Arc::new(HostBlocks::new(settings.block_cache, cache, decoded)),
            foreground: pool("render").build().map_err(failed)?,
            scans: normal_priority("scan")?,
            long_scans: normal_priority("long-scan")?,
            preparation: normal_priority("preparation")?,
            analysis: low_priority("analysis")?,
            background: low_priority("background")?,
            device: Arc::default(),
        })
    }

    /// Runs short work on the render threads.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Error> {
        let (reply, answer) = oneshot::channel();
        self.foreground.spawn_fifo(move || drop(reply.send(work())));
        answer.await.map_err(|_| Error::task_failed())
    }
}

/// Runs work that may block on locks or the disk, on a thread of its own.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.map_err(|_| Error::task_failed())?
}

fn lower_priority() {
    if cfg!(target_os = "linux") {
        // SAFETY: a plain system call. On Linux it affects the calling thread alone.
        unsafe { libc::nice(BACKGROUND_NICENESS) };
    }
}
