//! Runs exact geometry, away from the threads that make tiles and only while someone waits for it.

use std::sync::Arc;

use rayon::ThreadPool;
use tilery_config::{Budget, Lease, Limits};
use tilery_geo::{Bounds, Crs};
use tilery_overlay::{Cancel, Options, Outcome, OverlayError, Predicate, dissolve, overlay};
use tilery_vector::{FeatureIds, bounds_in};
use tokio::sync::Semaphore;

use super::VectorOverlay;
use super::buffer::Buffers;
use crate::Error;
use crate::schedule::Scheduler;
use crate::source::VectorSource;
use crate::threads::blocking;

/// Whole overlays that run at once. Others wait, holding no memory.
const AT_ONCE: usize = 2;

#[derive(Debug)]
pub(crate) struct OverlayExecutor {
    scheduler: Arc<Scheduler>,
    max_points: usize,
    pub(crate) memory: Budget,
    turns: Semaphore,
    pub(crate) buffers: Buffers,
}

impl OverlayExecutor {
    pub(crate) fn new(scheduler: Arc<Scheduler>, limits: &Limits) -> Self {
        Self {
            scheduler,
            max_points: limits.max_overlay_vertices,
            memory: Budget::new(limits.max_overlay_memory()),
            turns: Semaphore::new(AT_ONCE),
            buffers: Buffers::new(limits.max_overlay_memory / 4),
        }
    }

    /// The pieces that touch a box in the left system, or all.
    pub(crate) async fn overlay(
        &self,
        exact: &VectorOverlay,
        within: Option<Bounds>,
    ) -> Result<Outcome, Error> {
        let (work, scheduler) =
            (self.work(exact, within, None).await?, Arc::clone(&self.scheduler));
        self.in_turn(move |cancel| work(Some(&scheduler), cancel)).await.map_err(with_advice)
    }

    /// The same for a tile or a point, which does not wait for whole overlays or for the device.
    pub(crate) async fn overlay_near(
        &self,
        exact: &VectorOverlay,
        within: Bounds,
    ) -> Result<Outcome, Error> {
        let work = self.work(exact, Some(within), self.reach(exact, within).await?).await?;
        self.at_once(move |cancel| work(None, cancel)).await.map_err(with_advice)
    }

    /// The box in degrees within which the sides must be buffered for the pieces near a place, if
    /// not everywhere.
    async fn reach(&self, exact: &VectorOverlay, within: Bounds) -> Result<Option<Bounds>, Error> {
        let [left, right] = &exact.sides;
        let is_partial = (left.pending.is_some() || right.pending.is_some())
            && exact.options.predicate != Predicate::Disjoint;
        let window = is_partial.then(|| bounds_in(&within, &left.crs, &Crs::wgs84())).flatten();
        let Some(window) = window else { return Ok(None) };
        // A piece depends on all that touches its feature, also out of sight.
        Ok(Some(self.reach_from(left, window).await?.union(&self.reach_from(right, window).await?)))
    }

    pub(crate) async fn dissolve(
        &self,
        vectors: Arc<VectorSource>,
        features: Vec<usize>,
        field: usize,
    ) -> Result<(Arc<VectorSource>, usize), Error> {
        self.in_turn(move |cancel| {
            let Outcome { shapes, fields, repaired, lease, .. } =
                dissolve(vectors.side(), &features, field, cancel)?;
            Ok((
                vectors.leased(shapes, (fields, FeatureIds::default()), "dissolved", lease),
                repaired[0],
            ))
        })
        .await
    }

    async fn work(
        &self,
        exact: &VectorOverlay,
        within: Option<Bounds>,
        reach: Option<Bounds>,
    ) -> Result<
        impl FnOnce(Option<&Scheduler>, &Cancel) -> Result<Outcome, OverlayError> + use<>,
        Error,
    > {
        let (left_features, max_points) = (exact.left_chosen.flags(), self.max_points);
        let options = Options { within, left_features, max_points, ..exact.options.clone() };
        let [left, right] = &exact.sides;
        let sides = [self.realised(left, reach).await?, self.realised(right, reach).await?];
        Ok(move |scheduler: Option<&Scheduler>, cancel: &Cancel| {
            let [left, right] = sides.each_ref().map(|own| own.side());
            let points = left.shapes.points().len() + right.shapes.points().len();
            overlay(
                left,
                right,
                &options,
                scheduler.and_then(|own| own.overlay_backend(points)),
                cancel,
            )
        })
    }

    /// For work that a tile waits on.
    pub(crate) async fn at_once<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Cancel) -> Result<T, OverlayError> + Send + 'static,
    ) -> Result<T, Error> {
        run(&self.scheduler.pools().background, self.memory.lease(), work).await
    }

    pub(crate) async fn in_turn<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Cancel) -> Result<T, OverlayError> + Send + 'static,
    ) -> Result<T, Error> {
        let _turn = self.turns.acquire().await;
        run(&self.scheduler.pools().analysis, self.memory.lease(), work).await
    }
}

/// Dropping the future cancels the work.
async fn run<T: Send + 'static>(
    pool: &Arc<ThreadPool>,
    memory: Lease,
    work: impl FnOnce(&Cancel) -> Result<T, OverlayError> + Send + 'static,
) -> Result<T, Error> {
    struct Waiting(Cancel);
    impl Drop for Waiting {
        fn drop(&mut self) {
            self.0.cancel();
        }
    }
    let (waiting, pool) = (Waiting(Cancel::within(memory)), Arc::clone(pool));
    let cancel = waiting.0.clone();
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
