//! Requests to plain HTTP servers. They bypass `object_store`, because a signed URL must be sent
//! exactly as it was given, and each redirect checked.

use futures_util::{StreamExt, TryStreamExt};
use reqwest::header;
use reqwest::{Client, Method, Response, StatusCode};

use crate::headers::Headers;
use crate::reply::{Part, Reply};
use crate::{Allowed, Location, RemoteError};

const MAX_REDIRECTS: usize = 5;

/// A file's address, and then each address that a redirect has led to. Never empty.
pub(crate) type Hops = Vec<Location>;

/// Sends a request to the last of `hops`, and follows redirects from there.
pub(crate) async fn request(
    (client, headers): (&Client, &Headers),
    (mut hops, allowed): (Hops, &Allowed),
    part: &Part,
    if_match: Option<&str>,
) -> Result<Reply, RemoteError> {
    for _ in 0..=MAX_REDIRECTS {
        let location = &hops[hops.len() - 1];
        let method = match part {
            Part::Headers => Method::HEAD,
            Part::Answer(_) => Method::POST,
            _ => Method::GET,
        };
        let mut request = (client.request(method, location.url().clone()))
            .headers(headers.for_hops(&hops))
            .header(header::ACCEPT_ENCODING, "identity");
        if let Some(range) = part.range() {
            request =
                request.header(header::RANGE, format!("bytes={}-{}", range.start, range.end - 1));
        }
        if let Part::IfChanged(name, validator) = part {
            request = request.header(name, validator);
        }
        if let Part::Answer(json) = part {
            request = request.header(header::CONTENT_TYPE, "application/json").body(json.clone());
        }
        if let Some(etag) = if_match {
            request = request.header(header::IF_MATCH, etag);
        }
        let response = request.send().await?;
        let status = response.status();
        if !status.is_redirection() || status == StatusCode::NOT_MODIFIED {
            let headers = response.headers().clone();
            let reply = Reply::new(status, &headers, response.bytes_stream().err_into().boxed())?;
            return Ok(Reply { redirects: (hops.len() > 1).then_some(hops), ..reply });
        }
        hops.push(redirected(location, &response, allowed)?);
    }
    Err(RemoteError::Answer("it redirects too many times"))
}

fn redirected(
    from: &Location,
    response: &Response,
    allowed: &Allowed,
) -> Result<Location, RemoteError> {
    let target = response.headers().get(header::LOCATION);
    let target = target.and_then(|target| from.url().join(target.to_str().ok()?).ok());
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
