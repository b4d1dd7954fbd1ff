//! Reads and writes tilesets: folders, `MBTiles` and `PMTiles`.
//!
//! A writer takes numbered batches of tiles from many threads and in any order, and records which it
//! has, so that a run that is killed at any moment can resume.
//!
//! Internal to Tilery: this crate's API may change in any release.

mod about;
mod compression;
mod error;
mod extension;
mod extent;
mod folder;
mod journal;
mod mbtiles;
mod merge;
mod output;
mod pmtiles;
mod reader;
mod tile_coord;
mod tile_format;
mod wal;

pub use about::{About, Run, Shard};
pub use compression::{gzip, is_gzipped, unpack_tile};
pub use error::ArchiveError;
pub use merge::merge;
pub use output::{Container, Output, Tile, Writer};
pub use reader::{Archive, ReadAt, TILE_SIZES};
pub use tile_coord::{TileCoord, hilbert_index, hilbert_position};
pub use tile_format::TileFormat;
pub use wal::{checkpoint, wal_path};
