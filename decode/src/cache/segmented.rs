//! A cache that a scan cannot flush, after S3-FIFO (Yang and others, 2023).
//!
//! A new entry waits in a probation queue. It joins the protected queue only if it is visited
//! again, either while it waits or soon after it is evicted. The tiles of one screen read the
//! same block many times at once, so uses in quick succession count as one visit.

use std::collections::VecDeque;
use std::hash::Hash;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU64};
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use prometheus::IntGauge;

/// Uses within this time of a visit belong to it.
const VISIT: Duration = Duration::from_secs(1);
/// The most passes of the protected queue that an entry survives without a visit.
const MAX_REVISITS: u8 = 3;
/// Protected entries are evicted only while probation holds less than one part in this many.
const PROBATION_SHARE: usize = 4;

#[derive(Debug)]
struct Entry<V> {
    value: V,
    bytes: usize,
    revisits: AtomicU8,
    /// When the current visit ends, in milliseconds of the cache's age; zero before the first.
    visit_end: AtomicU64,
}

/// A scan-resistant cache. The caller decides when to evict, and look-ups need only a shared lock.
#[derive(Debug)]
pub(crate) struct SegmentedCache<K, V> {
    entries: HashMap<K, Entry<V>>,
    probation: VecDeque<K>,
    protected: VecDeque<K>,
    /// The keys last evicted from probation, oldest first, and the same as a set.
    ghosts: (VecDeque<K>, HashSet<K>),
    bytes: usize,
    probation_bytes: usize,
    created: Instant,
    gauge: IntGauge,
}

impl<K: Copy + Eq + Hash, V: Clone> SegmentedCache<K, V> {
    /// `gauge` follows the bytes held.
    pub(crate) fn new(gauge: IntGauge) -> Self {
        let (entries, probation, protected, ghosts) = Default::default();
        let created = Instant::now();
        Self { entries, probation, protected, ghosts, bytes: 0, probation_bytes: 0, created, gauge }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// A key's value, without counting as a use.
    pub(crate) fn peek(&self, key: K) -> Option<&V> {
        self.entries.get(&key).map(|entry| &entry.value)
    }

    /// A key's value, which counts as used at `now`.
    pub(crate) fn get(&self, key: K, now: Instant) -> Option<V> {
        let entry = self.entries.get(&key)?;
        let (age, visit_end) = (now - self.created, entry.visit_end.load(Relaxed));
        if age.as_millis() as u64 >= visit_end {
            entry.visit_end.store((age + VISIT).as_millis() as u64, Relaxed);
            let revisits = entry.revisits.load(Relaxed) + u8::from(visit_end != 0);
            entry.revisits.store(revisits.min(MAX_REVISITS), Relaxed);
        }
        Some(entry.value.clone())
    }

    /// Adds an entry, unless the key has one.
    pub(crate) fn insert(&mut self, key: K, value: V, bytes: usize) {
        if self.entries.contains_key(&key) {
            return;
        }
        self.entries.insert(key, Entry { value, bytes, revisits: 0.into(), visit_end: 0.into() });
        if self.ghosts.1.remove(&key) {
            self.protected.push_back(key);
        } else {
            self.probation.push_back(key);
            self.probation_bytes += bytes;
        }
        self.set_bytes(self.bytes + bytes);
    }

    /// Evicts one entry. False if the cache is empty.
    pub(crate) fn evict(&mut self) -> bool {
        loop {
            let on_probation =
                self.protected.is_empty() || self.probation_bytes > self.bytes / PROBATION_SHARE;
            let queue = if on_probation { &mut self.probation } else { &mut self.protected };
            let Some(key) = queue.pop_front() else { return false };
            let Some(entry) = self.entries.get_mut(&key) else { continue };
            let (bytes, revisits) = (entry.bytes, entry.revisits.get_mut());
            if on_probation {
                self.probation_bytes -= bytes;
            }
            if *revisits > 0 {
                *revisits -= 1;
                self.protected.push_back(key);
                continue;
            }
            if on_probation {
                self.remember(key);
            }
            self.entries.remove(&key);
            self.set_bytes(self.bytes - bytes);
            return true;
        }
    }

    pub(crate) fn remove_where(&mut self, unwanted: impl Fn(K) -> bool) {
        self.entries.retain(|&key, _| !unwanted(key));
        self.probation.retain(|&key| !unwanted(key));
        self.protected.retain(|&key| !unwanted(key));
        self.probation_bytes = self.probation.iter().map(|key| self.entries[key].bytes).sum();
        self.set_bytes(self.entries.values().map(|entry| entry.bytes).sum());
    }

    /// Records an evicted key as a ghost, keeping as many ghosts as there are entries.
    fn remember(&mut self, key: K) {
        let (order, keys) = &mut self.ghosts;
        order.push_back(key);
        keys.insert(key);
        for oldest in order.drain(..order.len().saturating_sub(self.entries.len())) {
            keys.remove(&oldest);
        }
    }

    fn set_bytes(&mut self, bytes: usize) {
        self.bytes = bytes;
        self.gauge.set(bytes as i64);
    }
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use super::*;

    /// Holds 100 entries.
    struct Simulation(SegmentedCache<u32, ()>, Instant);

    impl Simulation {
        fn new() -> Self {
            Self(SegmentedCache::new(IntGauge::new("bytes", "bytes").unwrap()), Instant::now())
        }

        /// Reads each key four times at once, two seconds after the last call. Returns the misses.
        fn visit(&mut self, keys: Range<u32>) -> usize {
            let Self(cache, now) = self;
            *now += 2 * VISIT;
            let is_miss = |&key: &u32| {
                let is_miss = cache.get(key, *now).is_none();
                while is_miss && cache.bytes() >= 100 && cache.evict() {}
                cache.insert(key, (), 1);
                is_miss
            };
            keys.flat_map(|key| [key; 4]).filter(is_miss).count()
        }
    }

    #[test]
    fn revisited_entries_outlast_a_scan_of_any_length() {
        let mut cache = Simulation::new();
        assert_eq!([cache.visit(0..60), cache.visit(0..60)], [60, 0]);
        assert_eq!([cache.visit(1000..9000), cache.visit(0..60)], [8000, 0]);
    }

    #[test]
    fn what_becomes_popular_replaces_what_was() {
        let mut cache = Simulation::new();
        let misses = [0, 0, 0, 200, 200, 200, 200].map(|first| cache.visit(first..first + 70));
        assert_eq!((misses[2], misses[3], misses[6]), (0, 70, 0), "{misses:?}");
    }

    #[test]
    fn removing_and_evicting_account_for_every_byte() {
        let mut simulation = Simulation::new();
        for keys in [0..50, 0..50, 50..300] {
            simulation.visit(keys);
        }
        let cache = &mut simulation.0;
        cache.remove_where(|key| key % 2 == 0);
        assert_eq!(cache.gauge.get(), 50);
        assert_eq!(std::iter::from_fn(|| cache.evict().then_some(())).count(), 50);
        assert_eq!((cache.bytes, cache.probation_bytes), (0, 0));
    }
}
