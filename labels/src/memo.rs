//! A cache of small results that are cheap to make again.

use std::hash::Hash;

use parking_lot::RwLock;

/// A map that is emptied when its entries outweigh a budget. A look-up takes only a read lock.
pub(crate) struct Memo<K, V> {
    /// The entries, and their total weight.
    entries: RwLock<(foldhash::HashMap<K, V>, usize)>,
    budget: usize,
}

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    /// `budget` is in bytes.
    pub(crate) fn new(budget: usize) -> Self {
        Self { entries: RwLock::default(), budget }
    }

    /// The value of a key. `make` gives a missing one, and the bytes that it and the key hold on the heap.
    pub(crate) fn get(&self, key: K, make: impl FnOnce() -> (V, usize)) -> V {
        if let Some(value) = self.entries.read().0.get(&key) {
            return value.clone();
        }
        let (value, bytes) = make();
        let (entries, weight) = &mut *self.entries.write();
        if *weight > self.budget {
            (*entries, *weight) = Default::default();
        }
        *weight += bytes + 2 * size_of::<(K, V)>();
        entries.entry(key).or_insert(value).clone()
    }
}
