//! A memory limit that many tasks share.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use crate::{Excess, Limit, written_size};

/// Memory to be leased. Clones share the same budget.
#[derive(Clone, Debug)]
pub struct Budget(Arc<Account>);

#[derive(Debug)]
struct Account {
    limit: Limit,
    leased: AtomicUsize,
    may_overdraw: AtomicBool,
}

/// A part of a budget, returned when its last clone is dropped. The default lease is unlimited.
#[derive(Clone, Debug, Default)]
pub struct Lease(Option<Arc<Part>>);

#[derive(Debug)]
struct Part {
    account: Arc<Account>,
    bytes: AtomicUsize,
}

/// Why a lease cannot grow.
#[derive(Clone, Debug)]
pub struct Shortage {
    /// The error to report.
    pub excess: Excess,
    /// Whether the lease would fit if no other held any memory.
    pub fits_alone: bool,
}

impl Budget {
    /// A budget with nothing leased.
    pub fn new(limit: Limit) -> Self {
        let (leased, may_overdraw) = Default::default();
        Self(Arc::new(Account { limit, leased, may_overdraw }))
    }

    /// A new lease of zero bytes.
    pub fn lease(&self) -> Lease {
        Lease(Some(Arc::new(Part { account: Arc::clone(&self.0), bytes: AtomicUsize::new(0) })))
    }

    /// The total bytes of all leases.
    pub fn leased(&self) -> usize {
        self.0.leased.load(Relaxed)
    }

    /// While overdraft is allowed, the limit applies to each lease alone, and not to their sum.
    pub fn allow_overdraft(&self, is_allowed: bool) {
        self.0.may_overdraw.store(is_allowed, Relaxed);
    }
}

impl Lease {
    /// The lease's size in bytes.
    pub fn bytes(&self) -> usize {
        self.0.as_ref().map_or(0, |part| part.bytes.load(Relaxed))
    }

    /// Grows the lease by `more` bytes, or leaves it unchanged if there is no room.
    pub fn grow(&self, more: usize) -> Result<(), Shortage> {
        let Some(Part { account, bytes }) = self.0.as_deref() else { return Ok(()) };
        let (held, limit) = (bytes.load(Relaxed), account.limit);
        let needed = held.saturating_add(more);
        let (fits_alone, may_overdraw) = (needed <= limit.max, account.may_overdraw.load(Relaxed));
        let grown = |all: usize| {
            all.checked_add(more).filter(|&all| fits_alone && (may_overdraw || all <= limit.max))
        };
        let Err(all) = account.leased.fetch_update(Relaxed, Relaxed, grown) else {
            bytes.fetch_add(more, Relaxed);
            return Ok(());
        };
        let mut found = format!("it needs at least {} of memory", written_size(needed));
        if fits_alone {
            found = format!("{found} while others hold {}", written_size(all.saturating_sub(held)));
        }
        Err(Shortage { excess: limit.exceeded(found), fits_alone })
    }

    /// Returns to the budget whatever the lease holds beyond `max` bytes.
    pub fn shrink_to(&self, max: usize) {
        if let Some(Part { account, bytes }) = self.0.as_deref() {
            account.leased.fetch_sub(bytes.fetch_min(max, Relaxed).saturating_sub(max), Relaxed);
        }
    }
}

impl PartialEq for Lease {
    fn eq(&self, other: &Self) -> bool {
        self.bytes() == other.bytes()
    }
}

impl Drop for Part {
    fn drop(&mut self) {
        self.account.leased.fetch_sub(*self.bytes.get_mut(), Relaxed);
    }
}
