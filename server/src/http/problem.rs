//! Errors as `application/problem+json`.

use actix_web::HttpResponse;
use actix_web::error::PayloadError;
use actix_web::http::{StatusCode, header};
use tilery_engine::Error;

#[derive(Debug)]
pub(crate) struct Problem {
    status: StatusCode,
    detail: String,
    /// The `Allow` header of a 405.
    allow: Option<&'static str>,
    /// A media type and a body, for routes whose standard has its own error format.
    body: Option<(&'static str, String)>,
    is_source_changed: bool,
}

/// An error, as in RFC 9457.
#[derive(serde::Serialize, utoipa::ToSchema)]
pub(crate) struct ProblemDetails {
    r#type: &'static str,
    title: Option<&'static str>,
    status: u16,
    /// What was found, and what would be accepted.
    detail: String,
}

impl Problem {
    pub(crate) fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        Self { status, detail: detail.into(), allow: None, body: None, is_source_changed: false }
    }

    pub(crate) fn bad_request(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, detail)
    }

    pub(crate) fn unauthorised(detail: &str) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, detail)
    }

    /// The error for a request body that stalled or was cut off.
    pub(crate) fn broken_body(error: &PayloadError) -> Self {
        match error {
            PayloadError::Io(cause) if cause.kind() == std::io::ErrorKind::TimedOut => {
                Self::new(StatusCode::REQUEST_TIMEOUT, format!("the body stalled: {cause}"))
            }
            other => Self::bad_request(format!("the body broke off: {other}")),
        }
    }

    pub(crate) fn wrong_method(allow: &'static str) -> Self {
        Self {
            allow: Some(allow),
            ..Self::new(StatusCode::METHOD_NOT_ALLOWED, format!("this route takes {allow}"))
        }
    }

    /// Replaces the body, and keeps the status and headers.
    pub(crate) fn with_body(self, media_type: &'static str, body: String) -> Self {
        Self { body: Some((media_type, body)), ..self }
    }

    /// Whether a remote file was replaced under the request, which is then worth making again.
    pub(crate) fn is_source_changed(&self) -> bool {
        self.is_source_changed
    }

    pub(crate) fn status(&self) -> StatusCode {
        self.status
    }

    pub(crate) fn detail(&self) -> &str {
        &self.detail
    }

    pub(crate) fn into_response(self) -> HttpResponse {
        // Logging each request that is shed would add to the load, and a request for an
        // unsupported operation is not a failure of the server.
        let is_quiet =
            matches!(self.status, StatusCode::SERVICE_UNAVAILABLE | StatusCode::NOT_IMPLEMENTED);
        if self.status.is_server_error() && !is_quiet {
            tracing::error!(status = self.status.as_u16(), "a request failed: {}", self.detail);
        }
        let title = self.status.canonical_reason();
        let body = ProblemDetails {
            r#type: "about:blank",
            title,
            status: self.status.as_u16(),
            detail: self.detail,
        };
        let mut response = HttpResponse::build(self.status);
        if self.status == StatusCode::UNAUTHORIZED {
            response.insert_header((header::WWW_AUTHENTICATE, "Bearer"));
        } else if self.status == StatusCode::SERVICE_UNAVAILABLE {
            response.insert_header((header::RETRY_AFTER, "1"));
        }
        if let Some(allow) = self.allow {
            response.insert_header((header::ALLOW, allow));
        }
        response.insert_header((header::CACHE_CONTROL, "no-store"));
        match self.body {
            Some((media_type, text)) => response.content_type(media_type).body(text),
            None => response.content_type("application/problem+json").json(body),
        }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::BadParameter(_) => StatusCode::BAD_REQUEST,
            Error::NeedsToken(_) => StatusCode::UNAUTHORIZED,
            Error::NotAllowed(_) => StatusCode::FORBIDDEN,
            Error::NotFound(_) => StatusCode::NOT_FOUND,
            Error::Conflict(_) => StatusCode::CONFLICT,
            Error::Exists(_) => StatusCode::PRECONDITION_FAILED,
            Error::TooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            Error::Unusable(_)
            | Error::MissingCrs(_)
            | Error::Unrecognised(_)
            | Error::NotGeographic(_) => StatusCode::UNPROCESSABLE_ENTITY,
            Error::Remote(_) | Error::SourceChanged(_) => StatusCode::BAD_GATEWAY,
            Error::Overloaded(_) => StatusCode::SERVICE_UNAVAILABLE,
            Error::DiskFull(_) => StatusCode::INSUFFICIENT_STORAGE,
            Error::Internal(_) => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self {
            is_source_changed: matches!(error, Error::SourceChanged(_)),
            ..Self::new(status, error.to_string())
        }
    }
}
