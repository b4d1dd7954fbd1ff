//! A cache of the points that maps of a vector layer are centred on, under filters and in overlays.

use parking_lot::Mutex;

const MAX_CACHED: usize = 32;

/// Longitude and latitude in degrees.
pub(crate) type LonLat = (f64, f64);

/// The centres that depend on one vector layer, by a hash of everything else that they depend on.
#[derive(Debug, Default)]
pub(crate) struct CentreCache(Mutex<foldhash::HashMap<blake3::Hash, Option<LonLat>>>);

impl CentreCache {
    pub(crate) fn get(
        &self,
        key: blake3::Hash,
        find: impl FnOnce() -> Option<LonLat>,
    ) -> Option<LonLat> {
        let mut cached = self.0.lock();
        if cached.len() >= MAX_CACHED && !cached.contains_key(&key) {
            cached.clear();
        }
        *cached.entry(key).or_insert_with(find)
    }
}
