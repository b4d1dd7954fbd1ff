//! `SQLite` databases whose write-ahead log holds committed changes.

use std::path::{Path, PathBuf};

use rusqlite::Connection;

use crate::ArchiveError;

/// Where `SQLite` keeps the write-ahead log of the database at a path without links.
pub fn wal_path(database: &Path) -> PathBuf {
    let mut path = database.as_os_str().to_owned();
    path.push("-wal");
    path.into()
}

/// Moves what the log has committed into the database. It writes, so it is only for a private copy.
pub fn checkpoint(database: &Path) -> Result<(), ArchiveError> {
    let connection = Connection::open(database)?;
    Ok(connection.execute_batch(
        "PRAGMA trusted_schema = OFF; PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = OFF;
         PRAGMA journal_mode = DELETE",
    )?)
}
