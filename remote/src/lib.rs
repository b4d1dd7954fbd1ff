//! Objects on HTTP servers and in object storage, and the cache that replicas share.
//!
//! Internal to Tilery: this crate's API may change in any release.
