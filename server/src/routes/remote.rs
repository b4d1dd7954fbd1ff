//! Remote files: retrying a read after a replacement, and proxying `/source`.

use std::borrow::Cow;
use std::ops::Range;

use actix_files::HttpRange;
use actix_web::body::SizedStream;
use actix_web::http::StatusCode;
use actix_web::http::header::{self, ContentDisposition};
use actix_web::{FromRequest, HttpRequest, HttpResponse, dev, web};
use tilery_engine::{Layer, RemoteProxy};

use super::images::has_tag;
use super::{Reply, Route, State, answer};
use crate::http::problem::Problem;

/// Answers a read that found its file replaced. This time the file is opened anew.
pub(super) async fn answer_again(
    segments: &[Cow<'_, str>],
    request: &HttpRequest,
    state: &State,
) -> Reply {
    let (route, _) = Route::find(&segments.iter().map(AsRef::as_ref).collect::<Vec<_>>());
    answer(route, request, no_body(request)?, state).await
}

fn no_body(request: &HttpRequest) -> Result<web::Payload, Problem> {
    let nothing = web::Payload::from_request(request, &mut dev::Payload::None).into_inner();
    nothing.map_err(|error| Problem::bad_request(error.to_string()))
}

/// Streams a layer's remote file, or the requested range of it.
pub(super) fn source(request: &HttpRequest, layer: &Layer, file: RemoteProxy) -> Reply {
    let (size, tag, name) = (file.size(), format!("\"{}\"", file.tag()), layer.source_name());
    let text = |name| request.headers().get(name).and_then(|value| value.to_str().ok());
    let mut response = HttpResponse::Ok();
    response.insert_header((header::ETAG, &*tag)).insert_header((header::ACCEPT_RANGES, "bytes"));
    if text(header::IF_MATCH).is_some_and(|wanted| wanted != "*" && !wanted.contains(&tag)) {
        return Err(Problem::new(StatusCode::PRECONDITION_FAILED, "the file has another ETag"));
    } else if has_tag(request, &tag) {
        return Ok(response.status(StatusCode::NOT_MODIFIED).finish());
    }
    let is_same = text(header::IF_RANGE).is_none_or(|known| known == tag);
    let range = match text(header::RANGE).filter(|_| is_same).map(|value| first_range(value, size))
    {
        None => 0..size,
        Some(Some(range)) => {
            let sent = format!("bytes {}-{}/{size}", range.start, range.end - 1);
            response
                .status(StatusCode::PARTIAL_CONTENT)
                .insert_header((header::CONTENT_RANGE, sent));
            range
        }
        Some(None) => {
            response.insert_header((header::CONTENT_RANGE, format!("bytes */{size}")));
            return Ok(response.status(StatusCode::RANGE_NOT_SATISFIABLE).finish());
        }
    };
    let extension = name.rsplit('.').next().unwrap_or_default();
    response.content_type(actix_files::file_extension_to_mime(extension));
    response.insert_header(ContentDisposition::attachment(&*name));
    let len = range.end - range.start;
    // The body of an answer to HEAD is not sent, so it is not fetched either.
    let fetched = if request.method() == "HEAD" { 0..0 } else { range };
    Ok(response.body(SizedStream::new(len, file.read(fetched))))
}

fn first_range(header: &str, size: u64) -> Option<Range<u64>> {
    let first = *HttpRange::parse(header, size).ok()?.first()?;
    (first.length > 0).then_some(first.start..first.start + first.length)
}
