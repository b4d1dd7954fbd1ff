//! Remote errors, reworded because the libraries' messages hold signed URLs and echoed credentials.

use std::error::Error;
use std::io;

use object_store::client::{HttpError, HttpErrorKind};
use reqwest::StatusCode;

/// Why a remote file cannot be read or written.
#[derive(Clone, Debug, thiserror::Error)]
pub enum RemoteError {
    /// A URL or an option is malformed.
    #[error("{0}")]
    Invalid(String),
    /// A URL lies outside what the operator allows.
    #[error("{0}")]
    NotAllowed(String),
    /// A file is over the limit on downloads.
    #[error("{0}")]
    TooLarge(String),
    /// The server answered with an error, and perhaps a storage service's code for it.
    #[error("the remote server answered {0}{1}{hint}", hint = hint(*.0))]
    Status(StatusCode, String),
    /// The object is no longer the one that was opened.
    #[error("the remote file has changed since it was opened; try again")]
    Changed,
    /// The server sends whole files only.
    #[error(
        "the remote server ignores Range requests and sends the whole file; \
         it must answer them with 206 Partial Content, or else upload the file"
    )]
    IgnoresRange,
    /// The server did not answer in time.
    #[error("the remote server timed out; see --remote-timeout")]
    TimedOut,
    /// The connection failed or broke off.
    #[error("the connection to the remote server failed: {0}")]
    Connection(String),
    /// The response is malformed.
    #[error("the remote server's answer is unusable: {0}")]
    Answer(&'static str),
    /// A local file could not be read or written.
    #[error("{1}")]
    Disk(io::ErrorKind, String),
}

fn hint(status: StatusCode) -> &'static str {
    match status.as_u16() {
        401 | 403 => "; check the credentials, or whether a signed URL has expired",
        404 => "; check the address",
        301 | 307 => "; check the region (AWS_REGION) and the endpoint",
        _ => "",
    }
}

impl RemoteError {
    /// Whether the object is missing or forbidden. S3 says 403 for a missing one that may not be listed.
    pub fn is_refusal(&self) -> bool {
        self.has_status(&[400, 401, 403, 404, 410])
    }

    pub(crate) fn has_status(&self, among: &[u16]) -> bool {
        matches!(self, Self::Status(status, _) if among.contains(&status.as_u16()))
    }

    /// Whether a retry may succeed.
    pub(crate) fn is_transient(&self) -> bool {
        matches!(self, Self::TimedOut | Self::Connection(_))
            || self.has_status(&[408, 429, 500, 502, 503, 504])
    }
}

impl From<io::Error> for RemoteError {
    fn from(error: io::Error) -> Self {
        Self::Disk(error.kind(), error.to_string())
    }
}

impl From<reqwest::Error> for RemoteError {
    fn from(error: reqwest::Error) -> Self {
        if error.is_timeout() { Self::TimedOut } else { connection(&error.without_url()) }
    }
}

impl From<object_store::Error> for RemoteError {
    fn from(error: object_store::Error) -> Self {
        match causes(&error).find_map(|cause| cause.downcast_ref::<HttpError>()) {
            Some(http) if http.kind() == HttpErrorKind::Timeout => return Self::TimedOut,
            Some(http) => return connection(http),
            None => {}
        }
        // The type that holds the status is private to `object_store`, so its message is parsed.
        let text = error.to_string();
        let after = |start: &str| text.split_once(start).map(|(_, rest)| rest);
        let status = after("status code: ").and_then(|rest| rest.get(..3)?.parse().ok());
        let code = after("<Code>").and_then(|rest| rest.split('<').next());
        let code = code.filter(|code| code.len() < 64 && code.chars().all(char::is_alphabetic));
        match status {
            Some(status) => {
                Self::Status(status, code.map(|code| format!(" ({code})")).unwrap_or_default())
            }
            None if text.contains("non-partial response") => Self::IgnoresRange,
            None if text.contains("redirect without LOCATION") => {
                Self::Status(StatusCode::MOVED_PERMANENTLY, String::new())
            }
            None => Self::Answer("it is not what object storage sends; check the endpoint"),
        }
    }
}

/// Reports only the innermost cause, which is the OS's or the TLS library's and holds no URL.
fn connection(error: &(dyn Error + 'static)) -> RemoteError {
    RemoteError::Connection(causes(error).last().unwrap_or(error).to_string())
}

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}
