//! When a failed request is made again, alike for HTTP servers and object storage.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use reqwest::header::{self, HeaderMap};

use crate::RemoteError;

const QUICK_RETRIES: usize = 4;
pub(crate) const FIRST_PAUSE: Duration = Duration::from_millis(100);
pub(crate) const MAX_PAUSE: Duration = Duration::from_secs(8);
/// The longest that a tile waits at a server's request. Asked to wait longer, it fails at once.
const MAX_QUICK_WAIT: Duration = Duration::from_secs(3);
/// A server that has answered before may be unreachable for this many timeouts.
const OUTAGE_TIMEOUTS: u32 = 3;
const WARNING_INTERVAL: Duration = Duration::from_secs(30);

/// What is known of one host or bucket.
#[derive(Debug)]
pub(crate) struct Health {
    origin: String,
    /// Until a request has succeeded, a failure more likely means a wrong address than an outage.
    has_answered: AtomicBool,
    warned: Mutex<Option<Instant>>,
}

/// How long requests to one host or bucket are retried.
#[derive(Clone, Debug)]
pub(crate) struct RetryPolicy {
    /// How long the server may stay silent.
    pub(crate) timeout: Duration,
    /// How long a busy server is waited for. Zero for the reads that tiles wait on.
    pub(crate) patience: Duration,
    pub(crate) health: Arc<Health>,
}

impl Health {
    pub(crate) fn new(origin: String) -> Self {
        Self { origin, has_answered: AtomicBool::new(false), warned: Mutex::new(None) }
    }

    /// Says why a command or a write stalls, but not once for each of its requests.
    fn warn(&self, error: &RemoteError, limit: Duration) {
        let mut warned = self.warned.lock();
        if warned.is_none_or(|warned| warned.elapsed() >= WARNING_INTERVAL) {
            *warned = Some(Instant::now());
            tracing::warn!("{}: {error}; trying for up to {} s", self.origin, limit.as_secs());
        }
    }
}

impl RetryPolicy {
    /// Runs `attempt` until it succeeds, fails for good, or the time for retries is over.
    pub(crate) async fn run<T, F: Future<Output = Result<T, RemoteError>>>(
        &self,
        attempt: impl Fn() -> F,
    ) -> Result<T, RemoteError> {
        let (started, mut backoff, mut retries) = (Instant::now(), FIRST_PAUSE, 0);
        loop {
            let error = match attempt().await {
                Err(error) if error.is_transient() => error,
                Err(error) => return Err(error),
                Ok(value) => {
                    self.health.has_answered.store(true, Ordering::Relaxed);
                    return Ok(value);
                }
            };
            let requested = error.retry_after().unwrap_or_default();
            let is_quick = retries < QUICK_RETRIES
                && started.elapsed() < self.timeout * 3 / 2
                && (requested.is_zero()
                    || started.elapsed().saturating_add(requested) <= MAX_QUICK_WAIT);
            if !is_quick {
                let limit = self.patience_with(&error);
                if started.elapsed().saturating_add(requested) >= limit {
                    return Err(error);
                }
                self.health.warn(&error, limit);
            }
            // Jitter keeps concurrent requests from returning together.
            tokio::time::sleep(requested + backoff.mul_f32(0.5 + fastrand::f32() / 2.0)).await;
            (retries, backoff) = (retries + 1, MAX_PAUSE.min(backoff * 2));
        }
    }

    fn patience_with(&self, error: &RemoteError) -> Duration {
        match error {
            _ if error.has_status(&[429, 503]) => self.patience,
            _ if !self.health.has_answered.load(Ordering::Relaxed) => Duration::ZERO,
            RemoteError::Status(..) | RemoteError::Busy(..) => self.patience,
            _ => self.patience.min(self.timeout * OUTAGE_TIMEOUTS),
        }
    }
}

/// A response's `Retry-After`, which is seconds or a date. A date counts from the response's own,
/// since the two clocks may differ.
pub(crate) fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name| headers.get(name)?.to_str().ok().map(str::trim);
    let date = |name| httpdate::parse_http_date(text(name)?).ok();
    let seconds = text(header::RETRY_AFTER)?.parse().ok().map(Duration::from_secs);
    let now = date(header::DATE).unwrap_or_else(SystemTime::now);
    seconds.or_else(|| date(header::RETRY_AFTER)?.duration_since(now).ok())
}
