//! Requests to plain HTTP servers. They bypass `object_store`, because a signed URL must be sent
//! exactly as it was given, and each redirect checked.

use std::ops::Range;

use futures_util::{StreamExt, TryStreamExt};
use reqwest::header::{self, HeaderName};
use reqwest::{Client, Method, Response, StatusCode};

use crate::reply::{Part, Reply, Version};
use crate::{Allowed, Location, RemoteError};

const MAX_REDIRECTS: usize = 5;

pub(crate) async fn request(
    client: &Client,
    (location, allowed): (&Location, &Allowed),
    part: &Part,
    if_match: Option<&str>,
) -> Result<Reply, RemoteError> {
    let mut location = location.clone();
    for _ in 0..=MAX_REDIRECTS {
        let method = if matches!(part, Part::Headers) { Method::HEAD } else { Method::GET };
        let mut request = (client.request(method, location.url().clone()))
            .header(header::ACCEPT_ENCODING, "identity");
        if let Part::Range(range) = part {
            request =
                request.header(header::RANGE, format!("bytes={}-{}", range.start, range.end - 1));
        }
        if let Some(etag) = if_match {
            request = request.header(header::IF_MATCH, etag);
        }
        let response = request.send().await?;
        if !response.status().is_redirection() {
            return reply(response);
        }
        location = redirected(&location, &response, allowed)?;
    }
    Err(RemoteError::Answer("it redirects too many times"))
}

fn redirected(
    from: &Location,
    response: &Response,
    allowed: &Allowed,
) -> Result<Location, RemoteError> {
    let target = text(response, &header::LOCATION).and_then(|target| from.url().join(&target).ok());
    let target = target.ok_or(RemoteError::Answer("it redirects to no address"))?;
    match Location::parse(target.as_str()) {
        Ok(target) if !target.is_in_bucket() && allowed.has(&target) => Ok(target),
        // Some services sign the path, so only the origin is reported.
        _ => Err(RemoteError::NotAllowed(format!(
            "the remote server redirects to an address outside --allow, at {}",
            target.origin().ascii_serialization()
        ))),
    }
}

fn reply(response: Response) -> Result<Reply, RemoteError> {
    let (range, size) = match response.status() {
        StatusCode::OK => {
            (None, text(&response, &header::CONTENT_LENGTH).and_then(|size| size.parse().ok()))
        }
        StatusCode::PARTIAL_CONTENT => {
            let parsed =
                text(&response, &header::CONTENT_RANGE).and_then(|value| content_range(&value));
            let (range, size) =
                parsed.ok_or(RemoteError::Answer("its Content-Range gives no range and size"))?;
            (Some(range), Some(size))
        }
        other => return Err(RemoteError::of_response(other, response.headers(), "")),
    };
    let version = Version {
        size,
        etag: text(&response, &header::ETAG),
        modified: text(&response, &header::LAST_MODIFIED),
    };
    Ok(Reply { version, range, body: response.bytes_stream().err_into().boxed() })
}

/// Parses a `Content-Range` such as `bytes 0-99/1000`.
fn content_range(text: &str) -> Option<(Range<u64>, u64)> {
    let (range, size) = text.trim().strip_prefix("bytes ")?.split_once('/')?;
    let (first, last) = range.split_once('-')?;
    let [first, last, size] = [first, last, size].map(|number| number.parse::<u64>().ok());
    (first? <= last? && last? < size?).then_some((first?..last?.checked_add(1)?, size?))
}

fn text(response: &Response, name: &HeaderName) -> Option<String> {
    Some(response.headers().get(name)?.to_str().ok()?.to_owned())
}
