//! Runs exact geometry, away from the threads that make tiles and only while someone waits for it.

use std::sync::Arc;

use moka::future::Cache;
use moka::policy::EvictionPolicy;
use rayon::ThreadPool;
use tilery_geo::Bounds;
use tilery_overlay::{Cancel, Options, Outcome, OverlayError, buffer, dissolve, overlay};
use tokio::sync::Semaphore;

use crate::Error;
use crate::catalog::Vectors;
use crate::schedule::{Scheduler, blocking};
use crate::style::Exact;

/// The most vertices in a result that is served.
pub(crate) const MOST_SERVED_POINTS: usize = 20_000_000;
/// Whole overlays that run at once. Others wait, holding no memory.
const AT_ONCE: usize = 2;
const BUFFERS_KIB: u32 = 512 << 10;

#[derive(Debug)]
pub(crate) struct Analyst {
    scheduler: Arc<Scheduler>,
    most_points: usize,
    turns: Semaphore,
    buffers: Cache<(blake3::Hash, u64), Arc<Vectors>>,
}

impl Analyst {
    pub(crate) fn new(scheduler: Arc<Scheduler>, most_points: usize) -> Self {
        let buffers = Cache::builder()
            .max_capacity(BUFFERS_KIB.into())
            .eviction_policy(EvictionPolicy::lru())
            .weigher(|_, own: &Arc<Vectors>| {
                (own.shapes.bytes() >> 10).clamp(1024, BUFFERS_KIB as usize) as u32
            });
        Self { scheduler, most_points, turns: Semaphore::new(AT_ONCE), buffers: buffers.build() }
    }

    pub(crate) async fn buffered(
        &self,
        vectors: &Arc<Vectors>,
        metres: f64,
    ) -> Result<Arc<Vectors>, Error> {
        let own = Arc::clone(vectors);
        if metres == 0.0 {
            return Ok(own);
        }
        let work = self.in_turn(move |cancel| {
            let shapes = buffer(own.side(), metres, cancel)?;
            Ok(own.derived(shapes, Arc::clone(&own.fields), &format!("buffer {metres}")))
        });
        let key = (vectors.fingerprint, metres.to_bits());
        self.buffers.try_get_with(key, work).await.map_err(|error| Error::clone(&error))
    }

    /// The pieces that touch a box in the left system, or all.
    pub(crate) async fn overlay(
        &self,
        exact: &Arc<Exact>,
        within: Option<Bounds>,
    ) -> Result<Outcome, Error> {
        let (work, scheduler) = (self.work(exact, within), Arc::clone(&self.scheduler));
        self.in_turn(move |cancel| work(Some(&scheduler), cancel)).await.map_err(with_advice)
    }

    /// The same for a tile or a point, which does not wait for whole overlays or for the device.
    pub(crate) async fn overlay_near(
        &self,
        exact: &Arc<Exact>,
        within: Bounds,
    ) -> Result<Outcome, Error> {
        let work = self.work(exact, Some(within));
        run(&self.scheduler.pools().background, move |cancel| work(None, cancel))
            .await
            .map_err(with_advice)
    }

    pub(crate) async fn dissolve(
        &self,
        vectors: Arc<Vectors>,
        features: Vec<usize>,
        field: usize,
    ) -> Result<(Arc<Vectors>, usize), Error> {
        self.in_turn(move |cancel| {
            let Outcome { shapes, fields, repaired, .. } =
                dissolve(vectors.side(), &features, field, cancel)?;
            Ok((vectors.derived(shapes, fields.into(), "dissolved"), repaired[0]))
        })
        .await
    }

    fn work(
        &self,
        exact: &Arc<Exact>,
        within: Option<Bounds>,
    ) -> impl FnOnce(Option<&Scheduler>, &Cancel) -> Result<Outcome, OverlayError> + use<> {
        let options = Options { within, most_points: self.most_points, ..exact.options.clone() };
        let exact = Arc::clone(exact);
        move |scheduler, cancel| {
            let [left, right] = exact.sides.each_ref().map(|own| own.side());
            let points = left.shapes.points().len() + right.shapes.points().len();
            overlay(left, right, &options, scheduler.and_then(|own| own.cutter(points)), cancel)
        }
    }

    async fn in_turn<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Cancel) -> Result<T, OverlayError> + Send + 'static,
    ) -> Result<T, Error> {
        let _turn = self.turns.acquire().await;
        run(&self.scheduler.pools().analysis, work).await
    }
}

/// Dropping the future cancels the work.
async fn run<T: Send + 'static>(
    pool: &Arc<ThreadPool>,
    work: impl FnOnce(&Cancel) -> Result<T, OverlayError> + Send + 'static,
) -> Result<T, Error> {
    struct Waiting(Cancel);
    impl Drop for Waiting {
        fn drop(&mut self) {
            self.0.cancel();
        }
    }
    let (waiting, pool) = (Waiting(Cancel::default()), Arc::clone(pool));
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
