//! Reads a `GeoPackage` or `MBTiles` file together with its write-ahead log (`-wal`).
//!
//! `SQLite` cannot read a log in place without locking, creating or changing files beside the
//! user's, so the database and its log are copied, and the log is applied to the copy.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tempfile::TempDir;
use tilery_archive::{checkpoint, wal_path};
use tilery_decode::Source;

use super::open::FileOpener;
use crate::Error;

/// A private copy of a database with all that its log has committed.
#[derive(Debug)]
pub(crate) struct Snapshot {
    pub(crate) path: PathBuf,
    /// The user's log, to be watched for changes.
    pub(crate) wal: Arc<Source>,
    _folder: TempDir,
}

/// The path of a database's log, unless that is absent or empty. It lies beside a link's target.
pub(crate) fn pending_wal(file: &Path) -> Option<PathBuf> {
    let wal = wal_path(&file.canonicalize().ok()?);
    wal.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() > 0).then_some(wal)
}

impl FileOpener {
    /// Makes a snapshot, or returns `None` for a file with no pending log, which can be read in place.
    pub(crate) fn snapshot(&self, source: &Source) -> Result<Option<Snapshot>, Error> {
        let Some(wal) = pending_wal(source.path()) else { return Ok(None) };
        let wal = source.beside(&wal)?;
        let size = source.size() + wal.size();
        self.limits.max_download().check(
            size as usize,
            format_args!(
                "another program has changes in its -wal file, and until that closes it, reading \
                 takes a copy of {size} bytes"
            ),
        )?;
        let folder = self.folder.temporary_folder()?;
        let path = folder.path().join("database");
        for (original, copy) in [(source, &path), (&wal, &wal_path(&path))] {
            io::copy(&mut original.open_local()?.take(original.size()), &mut File::create(copy)?)?;
        }
        source.check().and_then(|()| wal.check())?;
        checkpoint(&path)?;
        Ok(Some(Snapshot { path, wal, _folder: folder }))
    }
}
