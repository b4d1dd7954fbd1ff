//! Closes the slices of a cube whose file is gone.
//!
//! Open slices are in the cache that all layers share, where each holds on to its cube's file. That
//! would keep a deleted upload on the disk until the cache is full.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tilery_cubes::MapVariable;

use super::super::files::OpenFiles;

/// Past this many keys, those that the cache has evicted are forgotten. It holds at most half as many.
const MAX_KEYS: usize = 1 << 16;

/// The slices of one variable of one file that have been put in the cache. It is dropped once no
/// layer and no request has that variable, so that none of them can be opened again.
#[derive(Debug)]
pub(super) struct OpenSlices {
    map: Arc<MapVariable>,
    cache: OnceLock<OpenFiles>,
    keys: Mutex<HashSet<blake3::Hash>>,
    is_discarded: AtomicBool,
    is_temporary: AtomicBool,
}

impl OpenSlices {
    pub(super) fn new(map: &Arc<MapVariable>) -> Self {
        let (cache, keys, is_discarded, is_temporary) = Default::default();
        Self { map: Arc::clone(map), cache, keys, is_discarded, is_temporary }
    }

    pub(super) fn add(&self, cache: &OpenFiles, key: blake3::Hash) {
        let (cache, mut keys) = (self.cache.get_or_init(|| cache.clone()), self.keys.lock());
        if keys.len() >= MAX_KEYS {
            keys.retain(|key| cache.has(&key.to_hex()));
        }
        keys.insert(key);
    }

    /// Records that the file is an upload which has been deleted or replaced.
    pub(super) fn mark_discarded(&self) {
        self.is_discarded.store(true, Relaxed);
    }

    /// Records that the file is an unpacked or downloaded copy, which goes with its cube. The overviews
    /// of its slices also fit the next copy.
    pub(super) fn mark_temporary(&self) {
        self.is_temporary.store(true, Relaxed);
    }
}

impl Drop for OpenSlices {
    fn drop(&mut self) {
        let Some(cache) = self.cache.get() else { return };
        let is_temporary = *self.is_temporary.get_mut();
        let is_gone = *self.is_discarded.get_mut()
            || (!is_temporary && self.map.variable.source.has_changed());
        // The slices of an unchanged file stay open, with their decoded blocks, for the layer's next version.
        if !is_gone && !is_temporary {
            return;
        }
        for key in self.keys.get_mut().iter().map(blake3::Hash::to_hex) {
            // They go before the slice does, or an upload with the same content might still open them.
            if is_gone && let Some(slice) = cache.get(&key) {
                slice.overview_files().for_each(|file| drop(std::fs::remove_file(file.path())));
            }
            cache.close(&key);
        }
    }
}
