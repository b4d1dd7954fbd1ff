//! The store's format, and the step from format 1 to format 2.
//!
//! The step removes the old derived files, records the ids of the files in place, and only then
//! rewrites `store.json`, so a start that was cut short just takes it again.

use std::io;

use super::durable::write_durably;
use super::{MARKER, Store};
use crate::Error;

pub(crate) const FORMAT: u64 = 2;

pub(crate) fn new_marker() -> String {
    format!("{{\"format\": {FORMAT}}}\n")
}

/// The format that a `store.json` names, if this version reads it.
pub(crate) fn read_marker(json: &[u8]) -> io::Result<u64> {
    let marker = serde_json::from_slice::<serde_json::Value>(json);
    match marker.ok().and_then(|marker| marker["format"].as_u64()) {
        Some(format @ 1..=FORMAT) => Ok(format),
        Some(other) => Err(io::Error::other(format!(
            "it has store format {other}, and this version reads up to {FORMAT}; upgrade Tilery"
        ))),
        None => Err(io::Error::other(format!("its {MARKER} names no store format"))),
    }
}

impl Store {
    /// Whether it had format 1 when it was opened.
    pub(crate) fn is_migrating(&self) -> bool {
        self.shared.as_ref().map_or(self.format, |shared| shared.format) < FORMAT
    }

    /// Whether a file in `derived/` is one that format 1 built, which is never used again.
    pub(crate) fn is_outdated(&self, name: &str) -> bool {
        self.format < FORMAT && name.split('.').nth(1) == Some("1")
    }

    /// Called once the ids of the files in place are durable.
    pub(crate) fn finish_migration(&self) -> Result<(), Error> {
        if self.is_migrating() {
            self.write_top_level(MARKER, new_marker().into())?;
            tracing::info!("the store now has format {FORMAT}, which earlier versions refuse");
        }
        if self.shared.is_some() && self.format < FORMAT {
            write_durably(&self.root().join(MARKER), new_marker().as_bytes())?;
        }
        Ok(())
    }
}
