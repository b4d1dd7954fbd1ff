//! The error type of the engine, and how the lower crates' errors map to it.

use std::io;

use tilery_archive::ArchiveError;
use tilery_config::Excess;
use tilery_decode::DecodeError;
use tilery_overlay::OverlayError;
use tilery_remote::RemoteError;
use tilery_vector::VectorError;

/// Why a request cannot be met. Each message says what was found and what would be accepted.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// A parameter or an id is malformed, or does not suit the layer.
    #[error("{0}")]
    BadParameter(String),
    /// The layer is not public, and the request has no token.
    #[error("{0}")]
    NeedsToken(String),
    /// The operator has not allowed a source, or has not given the caller a right.
    #[error("{0}")]
    NotAllowed(String),
    /// No such layer, tile matrix set or tile.
    #[error("{0}")]
    NotFound(String),
    /// The change conflicts with the catalog's current state.
    #[error("{0}")]
    Conflict(String),
    /// The layer or style exists, and the request has `If-None-Match: *`.
    #[error("{0}")]
    Exists(String),
    /// The request is over a limit.
    #[error("{0}")]
    TooLarge(String),
    /// A file or a definition cannot be used.
    #[error("{0}")]
    Unusable(String),
    /// A file has no usable CRS. The message says how to supply one.
    #[error("{0}")]
    MissingCrs(String),
    /// A file is in no supported format.
    #[error("{0}")]
    Unrecognised(String),
    /// A file is in a supported format, but has no geographic data.
    #[error("{0}")]
    NotGeographic(String),
    /// A remote source or the shared store failed.
    #[error("{0}")]
    Remote(String),
    /// A remote file was replaced while it was read, so the request should be retried.
    #[error("{0}")]
    SourceChanged(String),
    /// Too much work is waiting.
    #[error("{0}")]
    Overloaded(String),
    /// The data folder has no room.
    #[error("{0}; nothing was changed")]
    DiskFull(String),
    /// The machine or the server failed.
    #[error("{0}")]
    Internal(String),
}

impl Error {
    /// The error for a bad value of the parameter `name`.
    pub fn parameter(name: &str, cause: impl std::fmt::Display) -> Self {
        Self::BadParameter(format!("{name}: {cause}"))
    }

    /// Prefixes the message with `what`. The result is [`Self::Unusable`], unless the cause is remote.
    pub fn behind(&self, what: impl std::fmt::Display) -> Self {
        let kind = match self {
            Self::Remote(_) => Self::Remote,
            Self::SourceChanged(_) => Self::SourceChanged,
            _ => Self::Unusable,
        };
        kind(format!("{what}: {self}"))
    }

    /// Whether the cause is a remote failure, and so may be transient.
    pub fn is_remote(&self) -> bool {
        matches!(self, Self::Remote(_) | Self::SourceChanged(_))
    }

    /// The error for any failure to read a remote file that was opened before.
    pub(crate) fn of_remote_read(error: &RemoteError) -> Self {
        let kind =
            if matches!(error, RemoteError::Changed) { Self::SourceChanged } else { Self::Remote };
        kind(error.to_string())
    }

    /// The error for a back end that returned another kind of output than its plan named.
    pub fn wrong_output() -> Self {
        Self::Internal("a back end returned the wrong kind of output".into())
    }

    /// The error for a task on another thread that panicked or was dropped.
    pub fn task_failed() -> Self {
        Self::Internal("the work failed unexpectedly; the server's log has the cause".into())
    }

    fn from_system(kind: io::ErrorKind, message: &str) -> Self {
        // The `tempfile` crate appends the path, which clients must not see.
        let cause = message.split(" at path ").next().unwrap_or(message);
        match kind {
            io::ErrorKind::StorageFull => Self::DiskFull("the disk is full".into()),
            io::ErrorKind::QuotaExceeded | io::ErrorKind::FileTooLarge => {
                Self::DiskFull(cause.into())
            }
            _ => Self::Internal(format!("a file could not be read or written: {cause}")),
        }
    }
}

impl From<Excess> for Error {
    fn from(excess: Excess) -> Self {
        Self::TooLarge(excess.0)
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::from_system(error.kind(), &error.to_string())
    }
}

impl From<DecodeError> for Error {
    fn from(error: DecodeError) -> Self {
        match error {
            DecodeError::TooLarge(excess) => excess.into(),
            DecodeError::Io { kind, message } => Self::from_system(kind, &message),
            DecodeError::MissingCrs => Self::MissingCrs(error.to_string()),
            DecodeError::NotAllowed(_) => Self::NotAllowed(error.to_string()),
            DecodeError::Remote(cause) => Self::Remote(cause),
            DecodeError::RemoteChanged(cause) => Self::SourceChanged(cause),
            other => Self::Unusable(other.to_string()),
        }
    }
}

impl From<RemoteError> for Error {
    fn from(error: RemoteError) -> Self {
        match error {
            RemoteError::Invalid(cause) => Self::Unusable(cause),
            RemoteError::TooLarge(cause) => Self::TooLarge(cause),
            RemoteError::NotAllowed(cause) => Self::NotAllowed(cause),
            RemoteError::Disk(kind, message) => Self::from_system(kind, &message),
            other => Self::of_remote_read(&other),
        }
    }
}

impl From<ArchiveError> for Error {
    fn from(error: ArchiveError) -> Self {
        match error {
            ArchiveError::Refused(cause) => Self::Conflict(cause),
            ArchiveError::Unusable(cause) => Self::Unusable(cause),
            ArchiveError::Io(error) => error.into(),
        }
    }
}

impl From<VectorError> for Error {
    fn from(error: VectorError) -> Self {
        match error {
            VectorError::TooLarge(excess) => excess.into(),
            VectorError::NoFeatures(cause) => Self::NotGeographic(cause),
            VectorError::Write(kind, message) => Self::from_system(kind, &message),
            VectorError::MissingCrs(_) => Self::MissingCrs(error.to_string()),
            other => Self::Unusable(other.to_string()),
        }
    }
}

impl From<OverlayError> for Error {
    fn from(error: OverlayError) -> Self {
        match error {
            OverlayError::Unsuitable(cause) => Self::BadParameter(cause),
            OverlayError::TooLarge(cause) => Self::TooLarge(cause),
            OverlayError::Busy(cause) => Self::Overloaded(format!("{cause}; try again shortly")),
            OverlayError::Cancelled => Self::Internal(error.to_string()),
        }
    }
}

impl From<prometheus::Error> for Error {
    fn from(error: prometheus::Error) -> Self {
        Self::Internal(error.to_string())
    }
}
