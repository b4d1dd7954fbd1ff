//! Requests for objects and their responses, alike for HTTP servers and object storage.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use object_store::client::{HttpError, HttpErrorKind, HttpRequest, HttpResponse};
use object_store::{GetOptions, ObjectStore};
use parking_lot::Mutex;
use reqwest::StatusCode;
use reqwest::header::{self, HeaderMap, HeaderName};

use crate::encoding::Encoding;
use crate::http::Hops;
use crate::{Location, RemoteError};

/// When Google unpacks a gzipped object for a client, it sends this in place of `Content-Length`.
const STORED_LENGTH: &str = "x-goog-stored-content-length";
/// A `Last-Modified` that is this close to the response's `Date` may only say when it was made.
const JUST_NOW: Duration = Duration::from_secs(2);
const HTTP_DATE: &str = "%a, %d %b %Y %H:%M:%S GMT";

type Body = BoxStream<'static, Result<Bytes, RemoteError>>;

/// What tells one version of an object from another.
#[derive(Clone, Debug, Default)]
pub(crate) struct Version {
    /// The size as it is sent or stored, and so before decoding. `None` if the server did not say.
    pub(crate) size: Option<u64>,
    pub(crate) etag: Option<String>,
    pub(crate) modified: Option<String>,
    /// Whether `modified` is the time of the response, give or take [`JUST_NOW`].
    pub(crate) was_modified_now: bool,
    pub(crate) encodings: Vec<Encoding>,
}

impl Version {
    fn of(headers: &HeaderMap) -> Self {
        let text = |name: &str| Some(headers.get(name)?.to_str().ok()?.to_owned());
        let date = |name| httpdate::parse_http_date(&text(name)?).ok();
        let dates = date("date").zip(date("last-modified"));
        Self {
            size: text("content-length").or(text(STORED_LENGTH)).and_then(|size| size.parse().ok()),
            etag: text("etag"),
            modified: text("last-modified"),
            was_modified_now: dates.is_some_and(|(now, modified)| modified + JUST_NOW >= now),
            encodings: Encoding::of(headers),
        }
    }

    /// `Last-Modified` counts only without ETags, since the servers behind one URL may differ in it.
    pub(crate) fn differs_from(&self, other: &Self) -> bool {
        fn differ<T: PartialEq>(a: Option<T>, b: Option<T>) -> Option<bool> {
            Some(a? != b?)
        }
        let dates = differ(self.modified.as_ref(), other.modified.as_ref());
        // Each encoding of a file has a size and an ETag of its own.
        if self.encodings != other.encodings {
            return dates == Some(true);
        }
        differ(self.size, other.size) == Some(true)
            || differ(self.opaque_etag(), other.opaque_etag()).or(dates) == Some(true)
    }

    fn opaque_etag(&self) -> Option<&str> {
        Some(self.etag.as_ref()?.trim_start_matches("W/"))
    }

    /// The ETag unless it is weak, since `If-Match` never matches a weak one.
    pub(crate) fn strong_etag(&self) -> Option<&str> {
        self.etag.as_deref().filter(|etag| !etag.starts_with("W/"))
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Part {
    /// No bytes, only the version.
    Headers,
    /// The first byte, or a 304 if the condition with this name and validator says "unchanged".
    IfChanged(HeaderName, String),
    Range(Range<u64>),
    Whole,
    /// The whole answer to a POST of this JSON.
    Answer(Bytes),
}

impl Part {
    pub(crate) fn range(&self) -> Option<Range<u64>> {
        match self {
            Self::IfChanged(..) => Some(0..1),
            Self::Range(range) => Some(range.clone()),
            Self::Headers | Self::Whole | Self::Answer(_) => None,
        }
    }
}

pub(crate) struct Reply {
    pub(crate) version: Version,
    /// The bytes that the body holds, unless it is the whole object.
    pub(crate) range: Option<Range<u64>>,
    /// The way to the server that answered, if the request was redirected.
    pub(crate) redirects: Option<Hops>,
    pub(crate) body: Body,
}

/// Travels with a bucket's request, and receives the response if [`divert`] takes that.
#[derive(Clone, Default)]
struct Diverted(Arc<Mutex<Option<HttpResponse>>>);

/// Keeps from `object_store` the successful responses to [`Reply::from_store`] that it would refuse
/// or misread: encoded ones, those without a length, and those that ignore `Range`.
pub(crate) fn divert(
    request: &HttpRequest,
    response: HttpResponse,
) -> Result<HttpResponse, HttpError> {
    let (status, headers) = (response.status(), response.headers());
    let is_irregular = || {
        (status == StatusCode::OK && request.headers().contains_key(header::RANGE))
            || !headers.contains_key(header::CONTENT_LENGTH)
            || !Encoding::of(headers).is_empty()
    };
    match request.extensions().get::<Diverted>() {
        Some(diverted) if status.is_success() && is_irregular() => {
            *diverted.0.lock() = Some(response);
            // `object_store` does not retry an error of this kind.
            Err(HttpError::new(HttpErrorKind::Unknown, RemoteError::IgnoresRange))
        }
        _ => Ok(response),
    }
}

impl Reply {
    pub(crate) fn new(
        status: StatusCode,
        headers: &HeaderMap,
        body: Body,
    ) -> Result<Self, RemoteError> {
        let mut version = Version::of(headers);
        let range = match status {
            StatusCode::OK => None,
            StatusCode::PARTIAL_CONTENT => {
                let value = headers.get(header::CONTENT_RANGE);
                let parsed = value.and_then(|value| content_range(value.to_str().ok()?));
                let (range, size) =
                    parsed.ok_or(RemoteError::Answer("its Content-Range gives no range"))?;
                version.size = size;
                Some(range)
            }
            other => return Err(RemoteError::of_response(other, headers, "")),
        };
        Ok(Self { version, range, redirects: None, body })
    }

    pub(crate) async fn from_store(
        store: &dyn ObjectStore,
        location: &Location,
        part: &Part,
        if_match: Option<&str>,
    ) -> Result<Self, RemoteError> {
        let (range, diverted) = (part.range().map(Into::into), Diverted::default());
        let (head, is_partial) = (matches!(part, Part::Headers), range.is_some());
        let if_match = if_match.map(Into::into);
        let mut options = GetOptions { if_match, range, head, ..GetOptions::default() };
        options.extensions.insert(diverted.clone());
        let response = store.get_opts(&location.key()?, options).await;
        if let Some(response) = diverted.0.lock().take() {
            let (head, body) = response.into_parts();
            let body = body.bytes_stream().map_err(|error| RemoteError::of_transport(&error));
            return Self::new(head.status, &head.headers, body.boxed());
        }
        let response = response?;
        let version = Version {
            size: Some(response.meta.size),
            etag: response.meta.e_tag.clone(),
            modified: Some(response.meta.last_modified.format(HTTP_DATE).to_string()),
            ..Version::default()
        };
        let range = is_partial.then(|| response.range.clone());
        Ok(Self {
            version,
            range,
            redirects: None,
            body: response.into_stream().err_into().boxed(),
        })
    }

    /// The first `max_len` bytes of the body, or all of a shorter one. They stay in the body too.
    pub(crate) async fn peek(&mut self, max_len: usize) -> Result<Bytes, RemoteError> {
        let (mut start, mut rest) = (Vec::new(), stream::empty().boxed());
        // Reading to the body's end lets the connection be reused.
        while let Some(piece) = self.body.try_next().await? {
            start.extend_from_slice(&piece);
            if start.len() > max_len {
                std::mem::swap(&mut rest, &mut self.body);
                break;
            }
        }
        let head = Bytes::copy_from_slice(&start[..start.len().min(max_len)]);
        self.body = stream::iter([Ok(start.into())]).chain(rest).boxed();
        Ok(head)
    }

    /// The body's bytes at these positions.
    pub(crate) async fn bytes(&mut self, wanted: Range<u64>) -> Result<Bytes, RemoteError> {
        let (mut bytes, mut position) =
            (Vec::with_capacity((wanted.end - wanted.start) as usize), 0);
        while position <= wanted.end
            && let Some(piece) = self.body.try_next().await?
        {
            let within = |offset: u64| (offset.saturating_sub(position) as usize).min(piece.len());
            bytes.extend_from_slice(&piece[within(wanted.start)..within(wanted.end)]);
            position += piece.len() as u64;
        }
        if position < wanted.end { Err(RemoteError::cut_short()) } else { Ok(bytes.into()) }
    }
}

/// Parses a `Content-Range` such as `bytes 0-99/1000`, where the size may be `*`.
fn content_range(text: &str) -> Option<(Range<u64>, Option<u64>)> {
    let (range, size) = text.trim().strip_prefix("bytes ")?.split_once('/')?;
    let (first, last) = range.split_once('-')?;
    let [first, last, size] = [first, last, size].map(|number| number.parse::<u64>().ok());
    (first? <= last? && last? < size.unwrap_or(u64::MAX))
        .then_some((first?..last?.checked_add(1)?, size))
}
