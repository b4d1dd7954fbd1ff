//! Shares a summary's result between the versions of its layer, which the catalog rebuilds often.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, OnceLock, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

use crate::Error;
use crate::source::VectorSource;

/// The requests that waited for a computation which failed all get its error, and do not each try again.
const RETRY_PAUSE: Duration = Duration::from_secs(1);

type Outcome = Result<Arc<VectorSource>, Error>;

/// The summaries that layers hold, by all that decides them but the version of a database's rows.
static SHARED: LazyLock<Mutex<HashMap<blake3::Hash, Weak<Shared>>>> = LazyLock::new(Mutex::default);

#[derive(Debug, Default)]
struct Shared {
    /// Held while the summary is computed.
    turn: Arc<tokio::sync::Mutex<()>>,
    last: Mutex<Option<Computed>>,
}

#[derive(Debug)]
struct Computed {
    fingerprint: blake3::Hash,
    started: Instant,
    ended: Instant,
    outcome: Outcome,
}

/// One version's view of the shared result.
#[derive(Debug)]
pub(super) struct SummaryCache {
    shared: Arc<Shared>,
    fingerprint: blake3::Hash,
    opened: Instant,
    /// The result that this version has served, and so keeps serving.
    served: OnceLock<Arc<VectorSource>>,
}

impl SummaryCache {
    pub(super) fn new(identity: blake3::Hash, fingerprint: blake3::Hash) -> Self {
        let mut all = SHARED.lock();
        all.retain(|_, shared| shared.strong_count() > 0);
        let shared = all.get(&identity).and_then(Weak::upgrade).unwrap_or_default();
        all.insert(identity, Arc::downgrade(&shared));
        Self { shared, fingerprint, opened: Instant::now(), served: OnceLock::new() }
    }

    /// The result, if it is known. Any scan that started after this version was opened saw rows as new
    /// as its own, so a table that keeps changing queues no scans behind the next one.
    pub(super) fn result(&self) -> Option<Outcome> {
        if let Some(served) = self.served.get() {
            return Some(Ok(Arc::clone(served)));
        }
        let last = self.shared.last.lock();
        let last = last
            .as_ref()
            .filter(|last| last.fingerprint == self.fingerprint || last.started >= self.opened)?;
        (last.outcome.is_ok() || last.ended.elapsed() < RETRY_PAUSE)
            .then(|| self.serve(last.outcome.clone()))
    }

    /// The right to compute the result, or else the result.
    pub(super) async fn result_or_turn(&self) -> Result<OwnedMutexGuard<()>, Outcome> {
        self.result().map_or(Ok(()), Err)?;
        let turn = Arc::clone(&self.shared.turn).lock_owned().await;
        self.result().map_or(Ok(turn), Err)
    }

    pub(super) fn store(&self, started: Instant, outcome: Outcome) -> Outcome {
        let (fingerprint, ended) = (self.fingerprint, Instant::now());
        *self.shared.last.lock() =
            Some(Computed { fingerprint, started, ended, outcome: outcome.clone() });
        self.serve(outcome)
    }

    fn serve(&self, outcome: Outcome) -> Outcome {
        outcome.map(|result| Arc::clone(self.served.get_or_init(|| result)))
    }
}
