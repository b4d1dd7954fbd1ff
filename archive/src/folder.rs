//! Writes tiles as files named z/x/y.
//!
//! Nothing is synced to disk. A later attempt trusts the journal only for files that have their
//! recorded length, so it also replaces tiles lost to a power cut or deleted by hand.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use bytemuck::{Pod, Zeroable};
use foldhash::HashMap;
use parking_lot::Mutex;

use crate::journal::Journal;
use crate::{ArchiveError, Tile, TileCoord, Writer};

/// A journal frame holds one batch: a header record with no length, and then one for each tile.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Record {
    batch: u64,
    coord: [u32; 3],
    len: u32,
}

#[derive(Debug)]
pub(crate) struct FolderWriter {
    root: PathBuf,
    extension: &'static str,
    earlier: HashMap<u64, u32>,
    journal: Mutex<Journal>,
}

/// Whether a folder has an entry named like a zoom.
pub(crate) fn has_tiles(folder: &Path) -> io::Result<bool> {
    let is_zoom = |name: &str| name.parse::<u8>().is_ok_and(|zoom| zoom.to_string() == name);
    Ok(folder.read_dir()?.flatten().any(|entry| entry.file_name().to_str().is_some_and(is_zoom)))
}

impl FolderWriter {
    pub(crate) fn open(root: &Path, journal: &Path, extension: &'static str) -> io::Result<Self> {
        let is_whole = |&Record { coord: [z, x, y], len, .. }: &Record| {
            let file = root.join(format!("{z}/{x}/{y}.{extension}")).metadata();
            file.is_ok_and(|file| file.len() == u64::from(len))
        };
        let mut earlier = HashMap::default();
        let journal = Journal::open(journal, |records: &[Record]| {
            if let [first, tiles @ ..] = records
                && tiles.iter().all(is_whole)
            {
                earlier.insert(first.batch, tiles.len() as u32);
            }
        })?;
        Ok(Self { root: root.to_owned(), extension, earlier, journal: Mutex::new(journal) })
    }

    /// Writes a tile atomically. A temporary file left by a kill is reused by the next attempt.
    fn write_tile(&self, TileCoord { z, x, y }: TileCoord, bytes: &[u8]) -> io::Result<()> {
        let column = self.root.join(format!("{z}/{x}"));
        let unfinished = column.join(format!(".{y}.part"));
        match fs::write(&unfinished, bytes) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                fs::create_dir_all(&column)?;
                fs::write(&unfinished, bytes)
            }
            written => written,
        }?;
        fs::rename(unfinished, column.join(format!("{y}.{}", self.extension)))
    }
}

impl Writer for FolderWriter {
    fn stored_before(&self, batch: u64) -> Option<u32> {
        self.earlier.get(&batch).copied()
    }

    fn write(&self, batch: u64, tiles: Vec<Tile>) -> Result<(), ArchiveError> {
        let mut records = vec![Record { batch, ..Record::default() }];
        for (coord, bytes) in tiles {
            self.write_tile(coord, &bytes)?;
            let coord = [coord.z.into(), coord.x, coord.y];
            records.push(Record { batch, coord, len: bytes.len() as u32 });
        }
        Ok(self.journal.lock().append(&records)?)
    }
}
