//! What can be wrong with a vector file.

use std::fmt::Display;
use std::io;

use tilery_config::Excess;

/// Why a file was not read. No message holds a path.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum VectorError {
    /// The content is like no vector format.
    #[error(
        "the file is not GeoJSON, TopoJSON, FlatGeobuf, a Shapefile, a GeoPackage, GeoParquet, KML, \
         GPX or CSV"
    )]
    Unrecognised,
    /// The file is sound but is not a set of features, such as a table with no coordinates.
    #[error("{0}")]
    NoFeatures(String),
    /// The file is damaged, ambiguous, or in a known format that is not read.
    #[error("{0}")]
    Invalid(String),
    /// The file exceeds a limit.
    #[error(transparent)]
    TooLarge(#[from] Excess),
    /// The file can be read once a CRS is given. The message says how.
    #[error("{0}")]
    MissingCrs(String),
    /// The operating system failed to read the file.
    #[error("the file cannot be read: {0}")]
    Io(String),
    /// The operating system failed to write an import's files.
    #[error("{1}")]
    Write(io::ErrorKind, String),
}

pub(crate) type Result<T, E = VectorError> = std::result::Result<T, E>;

impl From<io::Error> for VectorError {
    fn from(error: io::Error) -> Self {
        Self::Io(error.to_string())
    }
}

impl VectorError {
    #[expect(clippy::needless_pass_by_value, reason = "it is for `map_err`")]
    pub(crate) fn of_write(error: io::Error) -> Self {
        Self::Write(error.kind(), error.to_string())
    }

    /// Prefixes the message with the position of the fault in the file.
    pub(crate) fn at(self, position: impl Display) -> Self {
        match self {
            Self::Invalid(message) => Self::Invalid(format!("{position}: {message}")),
            Self::NoFeatures(message) => Self::NoFeatures(format!("{position}: {message}")),
            Self::TooLarge(excess) => Excess(format!("{position}: {excess}")).into(),
            other => other,
        }
    }
}

/// Formats a [`VectorError::Invalid`].
macro_rules! invalid {
    ($($message:tt)*) => { $crate::error::VectorError::Invalid(format!($($message)*)) };
}
pub(crate) use invalid;

/// The start of a user's text in quotes, short enough for a message.
pub(crate) fn quoted(text: &str) -> String {
    const MAX_CHARACTERS: usize = 60;
    match text.char_indices().nth(MAX_CHARACTERS) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// A list of quoted names for a message, shortened if it is long.
pub(crate) fn listed(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    const MAX_NAMES: usize = 20;
    let mut names = names.into_iter();
    let shown: Vec<_> = names.by_ref().take(MAX_NAMES).map(|name| quoted(name.as_ref())).collect();
    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// A count with its noun, such as "1 row" or "3 rows".
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The line that a byte is on, counted from 1, whichever way lines end.
pub(crate) fn line_at(text: &str, offset: usize) -> usize {
    let before = &text.as_bytes()[..offset.min(text.len())];
    let count = |end| before.split(|&byte| byte == end).count();
    count(b'\n').max(count(b'\r'))
}
