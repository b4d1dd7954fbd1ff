//! Exact overlay of vector features.
//!
//! Internal to Tilery: this crate's API may change in any release.

mod areas;
