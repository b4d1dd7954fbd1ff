//! Refuses work beyond a limit, so that what is let in stays quick and memory stays bounded.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::Error;

#[derive(Debug)]
pub(crate) struct Admission {
    taken: Arc<AtomicUsize>,
    limit: usize,
    /// What it counts, and the flag that sets the limit.
    names: [&'static str; 2],
}

/// A place among the work that was let in, given up on drop.
#[derive(Debug)]
pub struct Permit {
    taken: Arc<AtomicUsize>,
    weight: usize,
}

impl Admission {
    pub(crate) fn new(limit: usize, names: [&'static str; 2]) -> Self {
        Self { taken: Arc::default(), limit, names }
    }

    /// Work of any weight is let in while there is room at all, so that large work is not starved.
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
