//! Meters the memory and the counts of a file being read, and enforces the limits before allocating.

use std::cell::Cell;
use std::rc::Rc;

use tilery_config::{Lease, Limit, Limits, written_size};

use super::stream::Streaming;
use crate::error::Result;

/// The lease grows in steps, so that threads seldom touch the budget.
const LEASE_STEP: usize = 64 << 10;

pub(super) struct Meter {
    pub limits: Limits,
    lease: Lease,
    /// The size of the file, for the limit on expansion.
    file_bytes: Cell<usize>,
    table_bytes: Cell<usize>,
    /// The size that the table may reach before the lease must grow again.
    covered: Cell<usize>,
    /// Where the table goes part by part, if it is not to be held whole.
    pub streaming: Option<Streaming>,
    /// The size of the parts that have gone, for the limit on expansion.
    streamed_bytes: Cell<usize>,
}

/// A reader's nesting depth, with its limit.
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
        Self::streaming(limits, lease, file_bytes, None)
    }

    pub(super) fn streaming(
        limits: &Limits,
        lease: &Lease,
        file_bytes: u64,
        streaming: Option<Streaming>,
    ) -> Rc<Self> {
        let (table_bytes, covered, streamed_bytes) = Default::default();
        let file_bytes = Cell::new(file_bytes as usize);
        Rc::new(Self {
            limits: *limits,
            lease: lease.clone(),
            file_bytes,
            table_bytes,
            covered,
            streaming,
            streamed_bytes,
        })
    }

    /// Whether the table is read in parts, and the part in progress is large enough to go.
    #[inline]
    pub(super) fn is_part_full(&self) -> bool {
        self.streaming
            .as_ref()
            .is_some_and(|streaming| self.table_bytes.get() >= streaming.stream.part_bytes)
    }

    /// Starts another part, which has the use of the last one's lease.
    pub(super) fn start_part(&self) -> Result<()> {
        self.streamed_bytes.set(self.streamed_bytes.get().saturating_add(self.table_bytes.take()));
        self.streaming.iter().for_each(Streaming::release_pages);
        self.check_expansion(self.streamed_bytes.get())
    }

    pub(super) fn root_depth(&self) -> Depth {
        Depth { level: 0, limit: self.limits.max_nesting() }
    }

    /// Leases memory for a buffer, such as the file's bytes, until the reading ends.
    pub(super) fn hold(&self, bytes: usize) -> Result<()> {
        Ok(self.lease.grow(bytes).map_err(|shortage| shortage.excess)?)
    }

    /// Adds a sidecar file to the file's size, and leases memory for it.
    pub(super) fn hold_beside(&self, bytes: usize) -> Result<()> {
        self.count_beside(bytes);
        self.hold(bytes)
    }

    /// Adds a sidecar file to the file's size.
    pub(super) fn count_beside(&self, bytes: usize) {
        self.file_bytes.set(self.file_bytes.get().saturating_add(bytes));
    }

    /// Counts a zip or a gzip file as what it was unpacked to, as far as ordinary compression explains that.
    pub(super) fn unzipped_to(&self, bytes: usize) {
        const ORDINARY_COMPRESSION: usize = 16;
        self.file_bytes.set(bytes.min(self.file_bytes.get().saturating_mul(ORDINARY_COMPRESSION)));
    }

    /// The memory that is leased now.
    pub(super) fn leased(&self) -> usize {
        self.lease.bytes()
    }

    /// Returns what was leased since [`Self::leased`] gave `bytes`. No table may be in progress.
    pub(super) fn release_to(&self, bytes: usize) {
        self.lease.shrink_to(bytes);
        self.table_bytes.set(0);
        self.covered.set(0);
    }

    /// Returns memory that [`Self::hold`] leased.
    pub(super) fn release(&self, bytes: usize) {
        self.lease.shrink_to(self.lease.bytes().saturating_sub(bytes));
    }

    /// Counts what the table grows by. Twice that is leased, since growing and projecting copy it.
    #[inline]
    pub(super) fn spend(&self, bytes: usize) -> Result<()> {
        self.table_bytes.set(self.table_bytes.get().saturating_add(bytes));
        if self.table_bytes.get() <= self.covered.get() { Ok(()) } else { self.cover(0) }
    }

    /// Leases enough for the table to grow by `more` bytes.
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

    /// Checks the size that a zip or a gzip file unpacks to.
    pub(super) fn check_unpacked(&self, container: &str, bytes: usize) -> Result<()> {
        let cause = format_args!("{container} unpacks to {} or more", written_size(bytes));
        self.limits.max_unzipped().check(bytes, cause)?;
        self.check_expansion(bytes)
    }

    pub(super) fn check_expansion(&self, bytes: usize) -> Result<()> {
        Ok(self.limits.check_expansion("it", self.file_bytes.get(), bytes)?)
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

    /// Checks, now and then, the points of a path that are buffered before they join the table.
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
