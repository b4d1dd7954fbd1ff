//! Gzip for JSON, GeoJSON, CSV and XML. Vector tiles are compressed once, in the engine's cache.

use std::io::{self, Write};
use std::pin::Pin;

use actix_web::body::{BodySize, BodyStream, BoxBody, MessageBody};
use actix_web::http::StatusCode;
use actix_web::http::header::{self, AcceptEncoding, Encoding, HeaderValue};
use actix_web::web::{self, Bytes};
use actix_web::{HttpMessage, HttpRequest, HttpResponse};
use flate2::Compression;
use flate2::write::GzEncoder;
use futures_util::future::poll_fn;
use futures_util::{Stream, stream};

use super::problem::Problem;

/// Shorter documents gain less than the headers cost.
const MIN_BYTES: u64 = 128;
/// Longer chunks are compressed off the thread that serves other requests.
const MAX_INLINE_BYTES: usize = 16 << 10;
/// Documents are compressed for each request, so speed counts for more than size.
const LEVEL: Compression = Compression::new(2);

pub(crate) const GZIP: HeaderValue = HeaderValue::from_static("gzip");
/// The value of `Vary` for whatever may be compressed.
pub(crate) const BY_ENCODING: HeaderValue = HeaderValue::from_static("Accept-Encoding");

type Encoder = GzEncoder<Vec<u8>>;

pub(crate) fn accepts_gzip(request: &HttpRequest) -> bool {
    let offered = [Encoding::gzip(), Encoding::identity()];
    let accepted = request.get_header::<AcceptEncoding>();
    accepted.and_then(|accepted| accepted.negotiate(offered.iter())) == Some(Encoding::gzip())
}

/// Compresses a response if it is a document and the client accepts that.
pub(crate) async fn of_document(request: &HttpRequest, mut response: HttpResponse) -> HttpResponse {
    if !is_compressible(&response) {
        return response;
    }
    response.headers_mut().append(header::VARY, BY_ENCODING);
    if !accepts_gzip(request) || response.headers().contains_key(header::CONTENT_ENCODING) {
        return response;
    }
    response.headers_mut().insert(header::CONTENT_ENCODING, GZIP);
    let ((head, body), encoder) = (response.into_parts(), Encoder::new(Vec::new(), LEVEL));
    match body.try_into_bytes() {
        Ok(whole) => match write(encoder, whole).await.and_then(Encoder::finish) {
            Ok(compressed) => head.set_body(BoxBody::new(compressed)),
            Err(error) => Problem::from(tilery_engine::Error::from(error)).into_response(),
        },
        Err(body) => head.set_body(BoxBody::new(BodyStream::new(compressed(body, encoder)))),
    }
}

fn is_compressible(response: &HttpResponse) -> bool {
    let text = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
    let media_type = text(header::CONTENT_TYPE).and_then(|value| value.split(';').next());
    let is_document = |media_type: &str| {
        ["json", "xml", "text/csv"].iter().any(|ending| media_type.ends_with(ending))
    };
    media_type.is_some_and(is_document)
        && response.status() == StatusCode::OK
        && !matches!(response.body().size(), BodySize::Sized(..MIN_BYTES))
        // A strong ETag, as a source file has, promises these very bytes and ranges of them.
        && text(header::ETAG).is_none_or(|tag| tag.starts_with("W/"))
}

/// A body that fails ends with its error, and so without gzip's trailer.
fn compressed(body: BoxBody, encoder: Encoder) -> impl Stream<Item = io::Result<Bytes>> {
    stream::try_unfold(Some((body, encoder)), |state| async move {
        let Some((mut body, mut encoder)) = state else { return Ok(None) };
        while encoder.get_ref().is_empty() {
            let Some(chunk) = poll_fn(|context| Pin::new(&mut body).poll_next(context)).await
            else {
                return Ok(Some((encoder.finish()?.into(), None)));
            };
            encoder =
                write(encoder, chunk.map_err(|error| io::Error::other(error.to_string()))?).await?;
        }
        Ok(Some((std::mem::take(encoder.get_mut()).into(), Some((body, encoder)))))
    })
}

async fn write(mut encoder: Encoder, chunk: Bytes) -> io::Result<Encoder> {
    let is_short = chunk.len() <= MAX_INLINE_BYTES;
    let work = move || encoder.write_all(&chunk).map(|()| encoder);
    if is_short { work() } else { web::block(work).await.map_err(io::Error::other)? }
}
