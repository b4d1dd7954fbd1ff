//! Takes unusable keys out of a listing before `object_store` parses it, since one fails the page.

use std::cell::RefCell;
use std::ops::Range;

use object_store::client::{HttpError, HttpResponse};
use object_store::path::Path;
use quick_xml::Reader;
use quick_xml::events::Event;

tokio::task_local! {
    /// The keys that the current task's listing has skipped.
    static SKIPPED: RefCell<Vec<String>>;
}

/// Runs a listing, and also returns the keys that it skipped.
pub(crate) async fn with_skipped_keys<T>(listing: impl Future<Output = T>) -> (T, Vec<String>) {
    SKIPPED.scope(RefCell::default(), async { (listing.await, SKIPPED.with(RefCell::take)) }).await
}

/// Passes a response on, without its unusable entries if it is a page of a listing.
pub(super) async fn without_unusable_keys(
    response: HttpResponse,
) -> Result<HttpResponse, HttpError> {
    if !response.status().is_success() || SKIPPED.try_with(|_| ()).is_err() {
        return Ok(response);
    }
    let (head, body) = response.into_parts();
    let page = body.bytes().await?;
    let (mut kept, mut start) = (Vec::with_capacity(page.len()), 0);
    // A page that is not XML is left for `object_store` to report.
    for (entry, key) in unusable_entries(&page).unwrap_or_default() {
        kept.extend_from_slice(&page[start..entry.start]);
        start = entry.end;
        SKIPPED.with(|skipped| skipped.borrow_mut().push(key));
    }
    kept.extend_from_slice(&page[start..]);
    Ok(HttpResponse::from_parts(head, kept.into()))
}

/// The bytes and the key of each unusable `Contents` (S3, Google) or `Blob` (Azure) element.
fn unusable_entries(page: &[u8]) -> Option<Vec<(Range<usize>, String)>> {
    let mut reader = Reader::from_reader(page);
    let (mut unusable, mut start, mut key) = (Vec::new(), None, None);
    loop {
        let position = reader.buffer_position() as usize;
        match reader.read_event().ok()? {
            Event::Start(tag) if matches!(tag.name().as_ref(), b"Contents" | b"Blob") => {
                start = Some(position);
            }
            Event::Start(tag)
                if start.is_some() && matches!(tag.name().as_ref(), b"Key" | b"Name") =>
            {
                let span = reader.read_to_end(tag.name()).ok()?;
                let text = str::from_utf8(&page[span.start as usize..span.end as usize]).ok()?;
                // Azure percent-encodes a name that XML cannot hold, and says so in an attribute.
                let is_encoded = matches!(tag.try_get_attribute("Encoded"), Ok(Some(value)) if *value.value == *b"true");
                key = match quick_xml::escape::unescape(text) {
                    Ok(name) if !is_encoded && is_usable(&name) => None,
                    name => Some(name.as_deref().unwrap_or(text).to_owned()),
                };
            }
            Event::End(tag) if matches!(tag.name().as_ref(), b"Contents" | b"Blob") => {
                let entry = start.take()?..reader.buffer_position() as usize;
                unusable.extend(key.take().map(|key| (entry, key)));
            }
            Event::Eof => return Some(unusable),
            _ => {}
        }
    }
}

/// Whether a key can be requested: it has no empty, `.` or `..` segment and no control character.
fn is_usable(key: &str) -> bool {
    !key.starts_with('/') && Path::parse(key).is_ok()
}
