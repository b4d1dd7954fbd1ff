//! Second-chance eviction. Unlike LRU it lets many threads look blocks up under a shared lock,
//! and unlike moka it frees memory at once, which the device's fixed heap needs.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};

use foldhash::HashMap;
use prometheus::IntGauge;

#[derive(Debug)]
struct Entry<V> {
    value: V,
    bytes: usize,
    used: AtomicBool,
}

/// A cache whose owner decides when to evict.
#[derive(Debug)]
pub struct Clock<K, V> {
    entries: HashMap<K, Entry<V>>,
    order: VecDeque<K>,
    bytes: usize,
    gauge: IntGauge,
}

impl<K: Copy + Eq + std::hash::Hash, V: Clone> Clock<K, V> {
    /// `gauge` follows the bytes held.
    pub fn new(gauge: IntGauge) -> Self {
        Self { entries: HashMap::default(), order: VecDeque::new(), bytes: 0, gauge }
    }

    /// The sum of the entries' sizes.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn contains(&self, key: K) -> bool {
        self.entries.contains_key(&key)
    }

    /// A key's value, which then counts as used.
    pub fn get(&self, key: K) -> Option<V> {
        let entry = self.entries.get(&key)?;
        // Reading first keeps a hot entry's cache line shared between cores.
        if !entry.used.load(Ordering::Relaxed) {
            entry.used.store(true, Ordering::Relaxed);
        }
        Some(entry.value.clone())
    }

    /// Adds an entry unless the key has one, and returns the key's value.
    pub fn insert(&mut self, key: K, value: V, bytes: usize) -> V {
        if let Some(existing) = self.get(key) {
            return existing;
        }
        self.entries
            .insert(key, Entry { value: value.clone(), bytes, used: AtomicBool::new(false) });
        self.order.push_back(key);
        self.set_bytes(self.bytes + bytes);
        value
    }

    /// Evicts the oldest entry not used since the hand last passed it. False if the cache is empty.
    pub fn evict(&mut self) -> bool {
        while let Some(key) = self.order.pop_front() {
            if self.entries.get_mut(&key).is_some_and(|entry| std::mem::take(entry.used.get_mut()))
            {
                self.order.push_back(key);
            } else if let Some(entry) = self.entries.remove(&key) {
                self.set_bytes(self.bytes - entry.bytes);
                return true;
            }
        }
        false
    }

    /// Drops the entries with unwanted keys.
    pub fn remove_where(&mut self, unwanted: impl Fn(K) -> bool) {
        let freed: usize =
            self.entries.extract_if(|&key, _| unwanted(key)).map(|(_, entry)| entry.bytes).sum();
        self.order.retain(|&key| !unwanted(key));
        self.set_bytes(self.bytes - freed);
    }

    fn set_bytes(&mut self, bytes: usize) {
        self.bytes = bytes;
        self.gauge.set(bytes as i64);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_used_entry_outlives_an_unused_newer_one() {
        let gauge = IntGauge::new("bytes", "bytes").unwrap();
        let mut clock = Clock::new(gauge.clone());
        for index in 0..3 {
            clock.insert((0, index), index, 10);
        }
        assert_eq!(clock.insert((0, 0), 99, 10), 0);
        assert!(clock.evict());
        assert_eq!([0, 1, 2].map(|index| clock.contains((0, index))), [true, false, true]);
        clock.remove_where(|key| key.1 == 2);
        assert_eq!(gauge.get(), 10);
        assert!(clock.evict() && !clock.evict());
    }
}
