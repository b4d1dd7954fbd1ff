//! Which web pages may read: those of `--cors-origin`, or by default loopback ones on a private
//! server and any on a published one.

use actix_web::HttpRequest;
use actix_web::http::StatusCode;
use actix_web::http::header::{self, HeaderMap, HeaderName, HeaderValue};
use tilery_config::Settings;

use super::access::is_loopback;
use super::address::prefix_of;
use super::keyring::{Caller, Presented};
use super::problem::Problem;

const FETCH_SITE: HeaderName = HeaderName::from_static("sec-fetch-site");
const FETCH_MODE: HeaderName = HeaderName::from_static("sec-fetch-mode");
const ANY: HeaderValue = HeaderValue::from_static("*");
/// The origin of a page that was opened from a file, or is sandboxed.
const OPAQUE: &str = "null";

fn allows_any(settings: &Settings) -> bool {
    let listed = &settings.cors_origin;
    listed.iter().any(|origin| origin == "*") || (listed.is_empty() && !settings.is_private())
}

/// Refuses a read by a page that may not read.
pub(crate) fn check(request: &HttpRequest, caller: &Caller) -> Result<(), Problem> {
    let settings = caller.settings();
    let text = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or("?"));
    let (host, is_private) = (text(header::HOST), settings.is_private());
    // A page whose own name was made to point at this machine (DNS rebinding) sends no Origin.
    if is_private && !host.is_none_or(is_loopback) && caller.token != Presented::InHeader {
        return Err(Problem::new(
            StatusCode::FORBIDDEN,
            "this server is private, and answers only to localhost and loopback addresses; to \
             reach it under another name or through a proxy, start it with --public-url or \
             --trust-proxy",
        ));
    } else if allows_any(settings) {
        return Ok(());
    }
    // A page that embeds an image sends no Origin either, and learns its size and that it exists.
    let is_embedded =
        || text(FETCH_SITE) == Some("cross-site") && text(FETCH_MODE) != Some("navigate");
    let origin = match text(header::ORIGIN) {
        Some(origin) => origin,
        None if is_private && is_embedded() => text(header::REFERER).map_or(OPAQUE, origin_of),
        None => return Ok(()),
    };
    let authority = origin.split_once("://").map(|(_, authority)| authority);
    let is_own_page = text(FETCH_SITE) == Some("same-origin")
        || authority
            .zip(host)
            .is_some_and(|(authority, host)| authority.eq_ignore_ascii_case(host))
        || settings.public_url.as_deref().is_some_and(|url| origin_of(url) == origin);
    let is_listed = match &settings.cors_origin[..] {
        [] => authority.is_some_and(is_loopback),
        listed => listed.iter().any(|listed| listed.eq_ignore_ascii_case(origin)),
    };
    (is_own_page || is_listed).then_some(()).ok_or_else(|| {
        Problem::new(
            StatusCode::FORBIDDEN,
            format!(
                "pages of the origin \"{origin}\" may not read this server; start it with \
                 --cors-origin and that origin to allow them"
            ),
        )
    })
}

/// Lets the page read the answer to a request that has passed [`check`].
pub(crate) fn add_headers(request: &HttpRequest, headers: &mut HeaderMap, settings: &Settings) {
    let origin = if allows_any(settings) {
        Some(ANY)
    } else {
        headers.append(header::VARY, HeaderValue::from_static("Origin"));
        request.headers().get(header::ORIGIN).cloned()
    };
    if let Some(origin) = origin {
        headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        headers.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, ANY);
    }
}

fn origin_of(url: &str) -> &str {
    &url[..url.len() - prefix_of(url).len()]
}
