//! What can go wrong with a database.

use std::error::Error as _;

use tilery_vector::VectorError;
use tokio_postgres::error::SqlState;

use crate::Address;

/// Why a table cannot be read. No message holds a password.
#[derive(Clone, Debug, thiserror::Error)]
pub enum PostgisError {
    /// The URL, the credentials or the table cannot be used.
    #[error("{0}")]
    Invalid(String),
    /// `--allow` does not allow the address.
    #[error("{0}")]
    NotAllowed(String),
    /// The table has no usable CRS.
    #[error("{0}; name the CRS with \"crs\", such as EPSG:4326")]
    MissingCrs(String),
    /// The connection failed, or a statement did.
    #[error("{0}")]
    Failed(String),
    /// The database took too long, and the statement was cancelled.
    #[error("{0}")]
    TimedOut(String),
    /// Too many statements are waiting for a connection.
    #[error("{0}")]
    Busy(String),
    /// The table or one of its columns is gone since it was opened.
    #[error("{0}")]
    Changed(String),
    /// The caller no longer wants the rows.
    #[error("the query was cancelled")]
    Cancelled,
    /// A geometry cannot be read.
    #[error(transparent)]
    Geometry(#[from] VectorError),
}

pub(crate) type Result<T, E = PostgisError> = std::result::Result<T, E>;

impl PostgisError {
    pub(crate) fn of_client(address: &Address, error: &tokio_postgres::Error) -> Self {
        let Some(refusal) = error.as_db_error() else {
            let cause = error.source().map(|cause| format!(": {cause}")).unwrap_or_default();
            return Self::Failed(format!("the database {address} is unavailable: {error}{cause}"));
        };
        let code = refusal.code();
        let kind = match code {
            &SqlState::UNDEFINED_TABLE | &SqlState::UNDEFINED_COLUMN => Self::Changed,
            &SqlState::QUERY_CANCELED => Self::TimedOut,
            &SqlState::INVALID_CATALOG_NAME => Self::Invalid,
            _ if code.code().starts_with("28") => Self::Invalid,
            _ => Self::Failed,
        };
        kind(format!("the database {address} answered: {}", refusal.message()))
    }
}

impl From<tokio_postgres::Error> for PostgisError {
    /// For a value that does not have the type that its statement gives it.
    fn from(error: tokio_postgres::Error) -> Self {
        Self::Failed(format!("the database sent an unexpected value: {error}"))
    }
}
