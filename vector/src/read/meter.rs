//! Holds the reading of one file to its limits, before memory is taken.

use std::cell::Cell;
use std::rc::Rc;

use tilery_config::{Lease, Limit, Limits, written_size};

use crate::error::Result;

/// A file of any size may unpack to this much.
const FREE_EXPANSION: usize = 128 << 20;
/// The lease grows in steps, so that threads seldom touch the budget.
const LEASE_STEP: usize = 64 << 10;

pub(super) struct Meter {
    pub limits: Limits,
    lease: Lease,
    /// The size of the file, which what it unpacks to is held against.
    file_bytes: Cell<usize>,
    table_bytes: Cell<usize>,
    /// How much the table may reach before anything is checked again.
    covered: Cell<usize>,
}

/// How deep a reader is in what nests.
#[derive(Clone, Copy)]
pub(super) struct Depth {
    level: usize,
    limit: Limit,
}

impl Depth {
    pub(super) fn deeper(self) -> Result<Self> {
        self.deeper_by(1)
    }

    pub(super) fn deeper_by(self, levels: usize) -> Result<Self> {
        let level = self.level + levels;
        self.limit.check(level, format_args!("found nesting {level} levels deep"))?;
        Ok(Self { level, ..self })
    }
}

impl Meter {
    pub(super) fn new(limits: &Limits, lease: &Lease, file_bytes: u64) -> Rc<Self> {
        let (table_bytes, covered) = Default::default();
        let file_bytes = Cell::new(file_bytes as usize);
        Rc::new(Self { limits: *limits, lease: lease.clone(), file_bytes, table_bytes, covered })
    }

    pub(super) fn surface(&self) -> Depth {
        Depth { level: 0, limit: self.limits.max_nesting() }
    }

    /// Leases room for a file's own bytes, until the reading ends.
    pub(super) fn hold(&self, bytes: usize) -> Result<()> {
        Ok(self.lease.grow(bytes).map_err(|shortage| shortage.excess)?)
    }

    /// Counts a file beside the first as part of it, and leases room for it.
    pub(super) fn hold_beside(&self, bytes: usize) -> Result<()> {
        self.file_bytes.set(self.file_bytes.get().saturating_add(bytes));
        self.hold(bytes)
    }

    /// Counts a zip as what it was unpacked to, as far as ordinary compression explains that.
    pub(super) fn unzipped_to(&self, bytes: usize) {
        const ORDINARY_COMPRESSION: usize = 16;
        self.file_bytes.set(bytes.min(self.file_bytes.get().saturating_mul(ORDINARY_COMPRESSION)));
    }

    /// Gives back what was held.
    pub(super) fn release(&self, bytes: usize) {
        self.lease.shrink_to(self.lease.bytes().saturating_sub(bytes));
    }

    /// Counts what the table grows by. Twice that is leased, since growing and projecting copy it.
    #[inline]
    pub(super) fn spend(&self, bytes: usize) -> Result<()> {
        self.table_bytes.set(self.table_bytes.get().saturating_add(bytes));
        if self.table_bytes.get() <= self.covered.get() { Ok(()) } else { self.cover(0) }
    }

    /// Makes sure of room for more than the table has now, which it may then grow into.
    #[cold]
    pub(super) fn cover(&self, more: usize) -> Result<()> {
        let needed = self.table_bytes.get().saturating_add(more);
        self.check_expansion(needed)?;
        if let Some(lacking @ 1..) = needed.checked_sub(self.covered.get()) {
            let step = lacking.max(LEASE_STEP);
            self.hold(step.saturating_mul(2))?;
            self.covered.set(self.covered.get() + step);
        }
        Ok(())
    }

    pub(super) fn check_expansion(&self, bytes: usize) -> Result<()> {
        if bytes > FREE_EXPANSION {
            let (times, size) = (bytes.div_ceil(self.file_bytes.get().max(1)), written_size(bytes));
            let found = format_args!("it unpacks to {size} or more, {times} times its size");
            self.limits.max_expansion().check(times, found)?;
        }
        Ok(())
    }

    pub(super) fn check_features(&self, count: usize) -> Result<()> {
        Ok(self
            .limits
            .max_vertices()
            .check(count, format_args!("found {count} features or more"))?)
    }

    pub(super) fn check_vertices(&self, count: usize) -> Result<()> {
        Ok(self
            .limits
            .max_vertices()
            .check(count, format_args!("found {count} vertices or more"))?)
    }

    /// For the points of a path that are gathered before they join the table.
    #[inline]
    pub(super) fn check_pending(&self, points: usize) -> Result<()> {
        if points % (1 << 14) != 1 << 13 {
            return Ok(());
        }
        self.check_vertices(points)?;
        self.cover(points * size_of::<crate::Point>())
    }

    pub(super) fn check_fields(&self, count: usize) -> Result<()> {
        Ok(self.limits.max_fields().check(count, format_args!("found {count} fields or more"))?)
    }
}
