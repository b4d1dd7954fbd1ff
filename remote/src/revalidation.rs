//! Asks a server whether a file has changed, where its answers can tell.

use std::sync::Arc;
use std::time::{Duration, Instant};

use reqwest::header;

use crate::reply::{Part, Reply, Version};
use crate::runtime::run;
use crate::{Object, RemoteError};

/// The longest that checks are put off for a server at which they are costly or inconclusive.
const MAX_BACKOFF: Duration = Duration::from_mins(5);
/// Times in headers have whole seconds, so after this long those of a generated response differ.
const CLOCK_TICK: Duration = Duration::from_millis(1100);

/// When a file is next checked.
#[derive(Debug)]
pub(crate) struct Schedule {
    checked: Instant,
    /// Added to the usual interval. [`Duration::MAX`] if no answer can tell of a change.
    backoff: Duration,
}

impl Schedule {
    pub(crate) fn new(version: &Version, has_query: bool, is_copy: bool) -> Self {
        let has_validator = version.etag.is_some()
            || (version.modified.is_some()
                && (version.size.is_some() || !version.was_modified_now));
        // A file's size tells of most changes, but a service would have to run its query to give one.
        let can_tell = !is_copy || has_validator || (version.size.is_some() && !has_query);
        let backoff = if can_tell { Duration::ZERO } else { Duration::MAX };
        Self { checked: Instant::now(), backoff }
    }

    pub(crate) fn restart(&mut self) {
        self.checked = Instant::now();
    }
}

impl Object {
    /// Revalidates the version, unless that was done within `interval`. A failing server counts as
    /// unchanged, so that cached tiles are still served.
    pub fn check(self: &Arc<Self>, interval: Duration) -> Option<impl Future<Output = ()> + use<>> {
        let mut schedule = self.schedule.lock();
        if schedule.checked.elapsed() < interval.saturating_add(schedule.backoff) {
            return None;
        }
        schedule.restart();
        let object = Arc::clone(self);
        Some(run(async move {
            if object.finds_change(interval).await.unwrap_or_else(|error| is_gone(&error)) {
                object.mark_changed();
            }
        }))
    }

    async fn finds_change(&self, interval: Duration) -> Result<bool, RemoteError> {
        let (reply, was_get) = self.current().await?;
        if !reply.version.differs_from(&self.version) {
            if was_get && reply.range.is_none() {
                // The server ignores conditions, and has begun to send the whole file.
                let backoff = &mut self.schedule.lock().backoff;
                *backoff = (*backoff)
                    .max(backoff.saturating_add(interval).saturating_mul(2).min(MAX_BACKOFF));
            }
            return Ok(!self.is_copy() && !self.retarget(reply.redirects).await);
        }
        // A generated response has new validators each time, so they count only if they repeat.
        let first = reply.version;
        drop(reply.body);
        if first.size.is_none() || (first.etag.is_none() && first.was_modified_now) {
            tokio::time::sleep(CLOCK_TICK).await;
        }
        let repeats = !self.current().await?.0.version.differs_from(&first);
        if !repeats {
            // A response with a length may be a file that was being written.
            self.schedule.lock().backoff = match self.version.size {
                Some(_) if self.is_copy() => MAX_BACKOFF,
                Some(_) => interval,
                None => Duration::MAX,
            };
        }
        Ok(repeats)
    }

    /// The cheapest reply from the file's own address that shows its version, and whether that took a GET.
    async fn current(&self) -> Result<(Reply, bool), RemoteError> {
        // A URL that is signed for GET is refused for HEAD, and a redirect often leads to one.
        let may_be_signed = self.location().has_query() || self.target.hops().is_some();
        if self.is_copy() || !may_be_signed {
            match self.endpoint.request(&Part::Headers, None).await {
                Ok(mut reply) => {
                    // Many services give the length of the body that HEAD lacks.
                    let is_in_bucket = self.location().is_in_bucket();
                    reply.version.size.take_if(|size| *size == 0 && !is_in_bucket);
                    return Ok((reply, false));
                }
                Err(error) if error.is_transient() || self.location().is_in_bucket() => {
                    return Err(error);
                }
                // Not every server supports HEAD.
                Err(_) => {}
            }
        }
        let part = match (&self.version.etag, &self.version.modified) {
            _ if !self.is_copy() => Part::Range(0..1),
            (Some(etag), _) => Part::IfChanged(header::IF_NONE_MATCH, etag.clone()),
            (None, Some(date)) => Part::IfChanged(header::IF_MODIFIED_SINCE, date.clone()),
            (None, None) => {
                self.schedule.lock().backoff = Duration::MAX;
                return Err(RemoteError::IgnoresRange);
            }
        };
        match self.endpoint.request(&part, None).await {
            // An empty file has no range.
            Err(error) if error.has_status(&[416]) && self.size() > 0 => Err(RemoteError::Changed),
            reply => Ok((reply?, true)),
        }
    }
}

fn is_gone(error: &RemoteError) -> bool {
    matches!(error, RemoteError::Changed) || error.has_status(&[404, 410])
}
