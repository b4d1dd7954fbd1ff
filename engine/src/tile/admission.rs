//! Refuses work beyond a limit, so that what is admitted stays quick and memory stays bounded.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;

use crate::Error;

/// A weighted count of running work, with a limit.
#[derive(Debug)]
pub(crate) struct Admission {
    taken: Arc<AtomicUsize>,
    limit: usize,
    /// For the error message: what is counted, and the flag that sets the limit.
    names: [&'static str; 2],
}

/// The right to run admitted work. Dropping it makes room for more.
#[derive(Debug)]
pub struct Permit {
    taken: Arc<AtomicUsize>,
    weight: usize,
}

impl Admission {
    pub(crate) fn new(limit: usize, names: [&'static str; 2]) -> Self {
        Self { taken: Arc::default(), limit, names }
    }

    /// Work of any weight is admitted while there is room at all, so that large work is not
    /// starved.
    pub(crate) fn admit(&self, weight: usize) -> Result<Permit, Error> {
        let grow = |taken: usize| (taken < self.limit).then_some(taken + weight);
        if self.taken.fetch_update(Ordering::Relaxed, Ordering::Relaxed, grow).is_ok() {
            return Ok(Permit { taken: Arc::clone(&self.taken), weight });
        }
        let (limit, [what, flag]) = (self.limit, self.names);
        Err(Error::Overloaded(format!(
            "the server is busy with its limit of {limit} {what} ({flag}); try again shortly"
        )))
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.taken.fetch_sub(self.weight, Ordering::Relaxed);
    }
}

/// The render queues. Each remote server has its own, so that a slow one cannot crowd out other
/// tiles.
#[derive(Debug)]
pub(crate) struct RenderQueues {
    local: Admission,
    /// One queue for each host or bucket, of which `--allow` names few.
    remote: Mutex<HashMap<String, Admission>>,
}

impl RenderQueues {
    pub(crate) fn new(limit: usize) -> Self {
        Self {
            local: Admission::new(limit, ["waiting tiles", "--max-queue"]),
            remote: Mutex::default(),
        }
    }

    /// A permit from the queue of a host or bucket, or else from the local one.
    pub(crate) fn admit(&self, origin: Option<String>, weight: usize) -> Result<Permit, Error> {
        let Some(origin) = origin else { return self.local.admit(weight) };
        let new = || {
            Admission::new(self.local.limit, ["tiles waiting for one remote server", "--max-queue"])
        };
        self.remote.lock().entry(origin).or_insert_with(new).admit(weight)
    }
}
