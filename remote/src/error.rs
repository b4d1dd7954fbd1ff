//! Remote errors, reworded because the libraries' messages hold signed URLs and echoed credentials.

use std::error::Error;
use std::io;
use std::time::Duration;

use object_store::client::{HttpError, HttpErrorKind};
use reqwest::StatusCode;
use reqwest::header::HeaderMap;

use crate::retry::retry_after;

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
    /// The server answered with an error, and said how long to wait before the next request.
    #[error("the remote server answered {0}{1}, and asks to wait {seconds} s", seconds = .2.as_secs())]
    Busy(StatusCode, String, Duration),
    /// The object is no longer the one that was opened.
    #[error("the remote file has changed since it was opened; try again")]
    Changed,
    /// A server that honoured `Range` when the file was opened has sent the whole file.
    #[error(
        "the remote server ignores Range requests at times, and sends the whole file; \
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
        301 | 307 => "; check the endpoint",
        _ => "",
    }
}

impl RemoteError {
    /// Whether the object is missing or forbidden. S3 says 403 for a missing one that may not be listed.
    pub fn is_refusal(&self) -> bool {
        self.has_status(&[400, 401, 403, 404, 410])
    }

    /// Whether the server says that there is no such object.
    pub fn is_not_found(&self) -> bool {
        self.has_status(&[404, 410])
    }

    pub(crate) fn cut_short() -> Self {
        Self::Connection("the answer was cut short".into())
    }

    pub(crate) fn another_range() -> Self {
        Self::Answer("it holds another range than was asked for")
    }

    pub(crate) fn has_status(&self, among: &[u16]) -> bool {
        matches!(self, Self::Status(status, _) | Self::Busy(status, ..) if among.contains(&status.as_u16()))
    }

    /// The error for a response that is no success.
    pub(crate) fn of_response(status: StatusCode, headers: &HeaderMap, body: &str) -> Self {
        match (Self::Status(status, service_code(body)), retry_after(headers)) {
            (error, Some(wait)) if error.is_transient() => {
                Self::Busy(status, service_code(body), wait)
            }
            (error, _) => error,
        }
    }

    pub(crate) fn of_transport(error: &HttpError) -> Self {
        match causes(error).find_map(|cause| cause.downcast_ref::<Self>()) {
            Some(ours) => ours.clone(),
            None if error.kind() == HttpErrorKind::Timeout => Self::TimedOut,
            None => connection(error),
        }
    }

    pub(crate) fn retry_after(&self) -> Option<Duration> {
        if let Self::Busy(.., wait) = self { Some(*wait) } else { None }
    }

    /// Whether a retry may succeed. With 520 to 524, Cloudflare says that the server behind it failed.
    pub(crate) fn is_transient(&self) -> bool {
        matches!(self, Self::TimedOut | Self::Connection(_))
            || self.has_status(&[408, 429, 500, 502, 503, 504, 520, 521, 522, 523, 524])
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
        if let Some(ours) = causes(&error).find_map(|cause| cause.downcast_ref::<Self>()) {
            return ours.clone();
        } else if let Some(http) = causes(&error).find_map(|cause| cause.downcast_ref()) {
            return Self::of_transport(http);
        }
        // The type that holds the status is private to `object_store`, so its message is parsed.
        let text = error.to_string();
        let status =
            text.split_once("status code: ").and_then(|(_, rest)| rest.get(..3)?.parse().ok());
        match status {
            Some(status) => Self::Status(status, service_code(&text)),
            None if text.contains("non-partial response") => Self::IgnoresRange,
            None if text.contains("redirect without LOCATION") => {
                Self::Status(StatusCode::MOVED_PERMANENTLY, String::new())
            }
            None => Self::Answer("it is not what object storage sends; check the endpoint"),
        }
    }
}

/// A storage service's code for an error, such as ` (SlowDown)`. The rest of its answer may echo a key.
fn service_code(body: &str) -> String {
    let code = body.split_once("<Code>").and_then(|(_, rest)| rest.split('<').next());
    let code = code.filter(|code| code.len() < 64 && code.chars().all(char::is_alphabetic));
    code.map(|code| format!(" ({code})")).unwrap_or_default()
}

/// Reports only the innermost cause, which is the OS's or the TLS library's and holds no URL.
fn connection(error: &(dyn Error + 'static)) -> RemoteError {
    RemoteError::Connection(causes(error).last().unwrap_or(error).to_string())
}

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}
