//! The objects of a Zarr store.

use std::fmt::Debug;
use std::sync::Arc;

use tilery_decode::{DecodeError, Source};

/// Objects under keys such as `temperature/c/0/1/2`.
pub trait Store: Debug + Send + Sync {
    /// The object under a key, if there is one. May wait on the network.
    fn open(&self, key: &str) -> Result<Option<Arc<Source>>, DecodeError>;

    /// The names of the folders directly under a prefix, or `None` if the store cannot be listed.
    fn folders(&self, prefix: &str) -> Result<Option<Vec<String>>, DecodeError>;
}
