//! Runs overlays, buffers and dissolves off the threads that render tiles, and cancels those that
//! no request waits for any more.

use std::sync::Arc;

use rayon::ThreadPool;
use tilery_config::{Budget, Lease, Limits};
use tilery_geo::{Bounds, Crs};
use tilery_overlay::{
    Cancel, Options, Outcome, OverlayBackend, OverlayError, Predicate, dissolve, overlay,
};
use tilery_vector::{FeatureIds, bounds_in};
use tokio::sync::Semaphore;

use super::VectorOverlay;
use super::buffer::BufferCache;
use super::piece_cache::{AllPieces, PieceCache};
use crate::Error;
use crate::cache_key::CacheKey;
use crate::features::CancelOnDrop;
use crate::schedule::Scheduler;
use crate::source::VectorSource;
use crate::threads::blocking;

/// The most whole-layer operations that run at once. Others wait, holding no memory.
const MAX_CONCURRENT: usize = 2;
/// An overlay that is made for the cache may have a vertex for this many bytes of the memory budget,
/// which leaves most of that to requests.
const BYTES_PER_CACHED_VERTEX: usize = 256;

/// Runs exact geometry within the limits on vertices, memory and concurrency.
#[derive(Debug)]
pub(crate) struct OverlayExecutor {
    scheduler: Arc<Scheduler>,
    max_points: usize,
    pub(crate) memory: Budget,
    permits: Semaphore,
    pub(super) buffers: BufferCache,
    pieces: PieceCache,
    /// Held while an overlay is made for the cache.
    caching: Arc<Semaphore>,
    max_cached_points: usize,
}

impl OverlayExecutor {
    pub(crate) fn new(scheduler: Arc<Scheduler>, limits: &Limits) -> Self {
        let metrics = scheduler.metrics().overlay_pieces.clone();
        Self {
            scheduler,
            max_points: limits.max_overlay_vertices,
            memory: Budget::new(limits.max_overlay_memory()),
            permits: Semaphore::new(MAX_CONCURRENT),
            buffers: BufferCache::new(limits.max_overlay_memory / 4),
            pieces: PieceCache::new(limits.max_overlay_memory / 8, metrics),
            caching: Arc::new(Semaphore::new(1)),
            max_cached_points: limits.max_overlay_memory / BYTES_PER_CACHED_VERTEX,
        }
    }

    /// Empties the caches, so that they keep nothing of a deleted layer.
    pub(crate) fn forget(&self) {
        self.buffers.forget();
        self.pieces.forget();
    }

    /// The pieces that touch a bounding box in the left layer's CRS, or else all pieces.
    pub(crate) async fn overlay(
        &self,
        inputs: &VectorOverlay,
        within: Option<Bounds>,
    ) -> Result<Outcome, Error> {
        let (work, scheduler) =
            (self.work(inputs, within, None).await?, Arc::clone(&self.scheduler));
        self.run_queued(move |cancel| work(Some(&*scheduler), cancel)).await.map_err(with_advice)
    }

    /// As [`Self::overlay`] for a tile or a point, which waits neither for whole overlays nor for
    /// the GPU. It may also give pieces that are only near the bounding box.
    pub(crate) async fn overlay_near(
        self: &Arc<Self>,
        inputs: &VectorOverlay,
        within: Bounds,
    ) -> Result<Outcome, Error> {
        let key = CacheKey::new(&inputs.sides[0].fingerprint).field(inputs).finish();
        if let Some(pieces) = self.pieces.get(&key) {
            let lease = self.memory.lease();
            return self.run_now(move |_| pieces.near(&within, lease)).await.map_err(with_advice);
        }
        let work =
            self.work(inputs, Some(within), self.buffer_bounds(inputs, within).await?).await?;
        let outcome = self.run_now(move |cancel| work(None, cancel)).await.map_err(with_advice)?;
        if self.pieces.is_due((key, inputs), outcome.input_vertices)
            && let Ok(permit) = Arc::clone(&self.caching).try_acquire_owned()
        {
            let (executor, mut inputs) = (Arc::clone(self), inputs.clone());
            inputs.options.max_points = self.max_cached_points;
            tokio::spawn(async move {
                executor.pieces.finish(key, executor.all_pieces(&inputs).await.ok());
                drop(permit);
            });
        }
        Ok(outcome)
    }

    /// Cuts a whole overlay for the cache. The CPU does that, so that its vertices are in a tile's order.
    async fn all_pieces(&self, inputs: &VectorOverlay) -> Result<AllPieces, Error> {
        let (work, crs) = (self.work(inputs, None, None).await?, inputs.sides[0].crs.clone());
        self.run_queued(move |cancel| Ok(AllPieces::new(work(None, cancel)?, &crs))).await
    }

    /// The bounds in degrees within which the sides must be buffered to get the pieces in `within`,
    /// or `None` for everywhere.
    async fn buffer_bounds(
        &self,
        inputs: &VectorOverlay,
        within: Bounds,
    ) -> Result<Option<Bounds>, Error> {
        let [left, right] = &inputs.sides;
        let is_partial = (left.pending.is_some() || right.pending.is_some())
            && inputs.options.predicate != Predicate::Disjoint;
        let window = is_partial.then(|| bounds_in(&within, &left.crs, &Crs::wgs84())).flatten();
        let Some(window) = window else { return Ok(None) };
        // A piece depends on everything that touches its feature, even outside the window.
        Ok(Some(
            self.bounds_of_touching(left, window)
                .await?
                .union(&self.bounds_of_touching(right, window).await?),
        ))
    }

    /// Merges the `features` that share a value of `field`. Also returns how many were repaired, and
    /// whether the GPU took part.
    pub(crate) async fn dissolve(
        &self,
        vectors: Arc<VectorSource>,
        features: Vec<usize>,
        field: usize,
    ) -> Result<(Arc<VectorSource>, usize, bool), Error> {
        let scheduler = Arc::clone(&self.scheduler);
        self.run_queued(move |cancel| {
            let Outcome { shapes, fields, repaired, on_device, lease, .. } =
                dissolve(vectors.side(), &features, field, Some(&*scheduler), cancel)?;
            let dissolved = vectors.transient(shapes, fields, FeatureIds::default(), lease);
            Ok((dissolved, repaired[0], on_device))
        })
        .await
    }

    /// Computes the buffers that an overlay needs, and returns the job that runs it.
    async fn work(
        &self,
        inputs: &VectorOverlay,
        within: Option<Bounds>,
        buffer_bounds: Option<Bounds>,
    ) -> Result<
        impl FnOnce(Option<&dyn OverlayBackend>, &Cancel) -> Result<Outcome, OverlayError> + use<>,
        Error,
    > {
        let (left_features, max_points) =
            (inputs.left_passing.flags(), self.max_points.min(inputs.options.max_points));
        let options = Options { within, left_features, max_points, ..inputs.options.clone() };
        let [left, right] = &inputs.sides;
        let sides = [
            self.resolve_placeholder(left, buffer_bounds).await?,
            self.resolve_placeholder(right, buffer_bounds).await?,
        ];
        Ok(move |backend: Option<&dyn OverlayBackend>, cancel: &Cancel| {
            let [left, right] = sides.each_ref().map(|side| side.side());
            overlay(left, right, &options, backend, cancel)
        })
    }

    /// Runs work that a tile waits on, without queueing it.
    pub(crate) async fn run_now<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Cancel) -> Result<T, OverlayError> + Send + 'static,
    ) -> Result<T, Error> {
        run(&self.scheduler.pools().preparation, self.memory.lease(), work).await
    }

    /// Runs work on whole layers, once a permit is free.
    pub(crate) async fn run_queued<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Cancel) -> Result<T, OverlayError> + Send + 'static,
    ) -> Result<T, Error> {
        let _permit = self.permits.acquire().await;
        run(&self.scheduler.pools().analysis, self.memory.lease(), work).await
    }
}

/// Runs work in a pool. Dropping the future cancels the work.
async fn run<T: Send + 'static>(
    pool: &Arc<ThreadPool>,
    memory: Lease,
    work: impl FnOnce(&Cancel) -> Result<T, OverlayError> + Send + 'static,
) -> Result<T, Error> {
    let (guard, pool) = (CancelOnDrop(Cancel::within(memory)), Arc::clone(pool));
    let cancel = guard.0.clone();
    blocking(move || {
        let outcome = pool.install(|| work(&cancel));
        if cancel.is_cancelled() {
            tracing::info!("an overlay was stopped, since no one waits for it");
        }
        Ok(outcome?)
    })
    .await
}

fn with_advice(error: Error) -> Error {
    match error {
        Error::TooLarge(cause) => {
            Error::TooLarge(format!("{cause}; ask for a smaller bbox, or use `tilery overlay`"))
        }
        other => other,
    }
}
