//! Objects on HTTP servers and in object storage, and the cache that replicas share.
//!
//! All requests run on this crate's own threads, so its blocking functions may be called from any
//! other thread, and its futures awaited on any runtime. No error holds a credential or a query.
//!
//! Internal to Tilery: this crate's API may change in any release.

mod bucket;
mod clients;
mod clouds;
mod copy;
mod document;
mod encoding;
mod error;
mod headers;
mod http;
mod location;
mod object;
mod opening;
mod redirect;
mod reply;
mod retry;
mod revalidation;
mod runtime;
mod shared_cache;

pub use bucket::{Bucket, Listed, Listing};
pub use clients::Remote;
pub use error::RemoteError;
pub use location::{Allowed, Location};
pub use object::Object;
pub use opening::{Head, Neighbours};
pub use runtime::{block_on, crypto_provider, interrupt, spawn, spawn_blocking};
pub use shared_cache::SharedCache;
