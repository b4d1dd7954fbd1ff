//! Sets of finished tiles: folders, `MBTiles` and `PMTiles`.
//!
//! Internal to Tilery: this crate's API may change in any release.
