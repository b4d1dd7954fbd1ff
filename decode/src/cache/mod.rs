//! Decoded blocks, kept within a byte budget.

mod clock;
mod host;
mod segmented;

use prometheus::{IntCounter, IntCounterVec, IntGauge};

pub use self::clock::Clock;
pub use self::host::HostBlocks;
pub(crate) use self::segmented::SegmentedCache;
use crate::Codec;

/// One cache's share of the cache metrics.
#[derive(Clone, Debug)]
pub struct CacheMetrics {
    /// Look-ups that found their entry.
    pub hits: IntCounter,
    /// Look-ups that missed.
    pub misses: IntCounter,
    /// Bytes held.
    pub bytes: IntGauge,
}

impl CacheMetrics {
    /// Counts one look-up.
    pub fn count(&self, hit: bool) {
        if hit { self.hits.inc() } else { self.misses.inc() }
    }
}

/// Counts one back end's decoded blocks by codec.
#[derive(Clone, Debug)]
pub struct DecodeCounts([IntCounter; Codec::ALL.len()]);

impl DecodeCounts {
    /// `family` has the labels `backend` and `codec`.
    pub fn new(family: &IntCounterVec, backend: &str) -> Self {
        Self(Codec::ALL.map(|codec| family.with_label_values(&[backend, codec.name()])))
    }

    pub(crate) fn add(&self, codec: Codec) {
        self.0[codec as usize].inc();
    }
}

/// The memory that caching `len` bytes costs. The allocator rounds up to one of four sizes between
/// powers of two, and fragmentation adds about an eighth.
pub fn resident_bytes(len: usize) -> usize {
    let rounded = len.next_multiple_of((len.next_power_of_two() / 8).max(1));
    rounded + rounded / 8
}
