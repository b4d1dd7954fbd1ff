use std::io;

/// Why tiles cannot be written or read.
#[derive(Debug, thiserror::Error)]
pub enum ArchiveError {
    /// The output belongs to something else, or the shards do not belong together.
    #[error("{0}")]
    Refused(String),
    /// A file is damaged, or uses an unsupported feature.
    #[error("{0}")]
    Unusable(String),
    /// A read or a write failed.
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl ArchiveError {
    /// The error for an output that holds something, described by `what`, which Tilery did not write.
    pub fn occupied(what: &str) -> Self {
        Self::Refused(format!(
            "{what}, which this command did not make and will not overwrite; remove it, or name another output"
        ))
    }

    pub(crate) fn damaged(cause: impl std::fmt::Display) -> Self {
        Self::Unusable(format!("the archive is damaged: {cause}"))
    }
}

impl From<rusqlite::Error> for ArchiveError {
    fn from(error: rusqlite::Error) -> Self {
        use rusqlite::ErrorCode::{CannotOpen, DiskFull, OperationInterrupted, SystemIoFailure};
        match error.sqlite_error_code() {
            Some(DiskFull) => Self::Io(io::ErrorKind::StorageFull.into()),
            Some(SystemIoFailure) => Self::Io(io::Error::other(error)),
            // SQLite's message would reveal the path.
            Some(CannotOpen) => Self::Unusable("the archive cannot be opened".into()),
            Some(OperationInterrupted) => Self::Unusable(
                "looking in the archive takes too long; its tiles need an index on zoom, column and row"
                    .into(),
            ),
            _ => Self::damaged(error),
        }
    }
}
