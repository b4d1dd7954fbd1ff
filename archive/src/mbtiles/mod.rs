//! `MBTiles`, version 1.3.

mod read;
mod write;

pub(crate) use self::read::MbReader;
pub(crate) use self::write::MbWriter;

/// The signature of an `SQLite` database.
pub(crate) const MAGIC: &[u8; 16] = b"SQLite format 3\0";
