//! The objects of a Zarr store.

use std::fmt::Debug;

use tilery_decode::DecodeError;

use crate::StoredChunk;

/// Objects under keys such as `temperature/c/0/1/2`. Every method but [`Self::has_changed`] may wait
/// on the network.
pub trait Store: Debug + Send + Sync {
    /// The object under a key, of which only parts will be read. `None` must mean that there is no
    /// such object, and never that it cannot be read: its values are then taken to be unwritten.
    fn open(&self, key: &str) -> Result<Option<StoredChunk>, DecodeError>;

    /// Like [`Self::open`], for an object of up to `max_bytes` that will be read whole.
    fn fetch(&self, key: &str, _max_bytes: u64) -> Result<Option<StoredChunk>, DecodeError> {
        self.open(key)
    }

    /// Like [`Self::open`], for a metadata document that a store may or may not have.
    fn document(&self, key: &str) -> Result<Option<StoredChunk>, DecodeError> {
        self.open(key)
    }

    /// The names of the folders directly under a prefix, which is empty or ends with a slash. `None`
    /// if the store cannot be listed.
    fn folders(&self, prefix: &str) -> Result<Option<Vec<String>>, DecodeError>;

    /// Hashes what tells the store from its earlier versions, besides its metadata documents.
    fn identify(&self, _hasher: &mut blake3::Hasher) {}

    /// Whether what [`Self::identify`] hashes has changed.
    fn has_changed(&self) -> bool {
        false
    }
}
