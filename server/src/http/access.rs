//! Who may read and who may write.

use std::net::IpAddr;

use actix_web::dev::RequestHead;
use actix_web::http::{StatusCode, Version, header};
use actix_web::{HttpMessage, HttpRequest};
use subtle::ConstantTimeEq;
use tilery_config::{Sensitive, Settings};

use super::problem::Problem;

/// The names under which a query may carry the read token. URLs in responses use the first.
const TOKEN_NAMES: [&str; 2] = ["access_token", "token"];

/// The permission that a request needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Need {
    /// The route reveals no data, so it needs no token.
    Nothing,
    Read,
    Write,
}

/// Who may write, as reported to clients and in the log.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Writes {
    /// Writes must come from this machine, and not from another site's page.
    Open,
    Token,
    Closed,
}

impl Writes {
    pub(crate) fn of(settings: &Settings) -> Self {
        match settings.token {
            Some(_) => Self::Token,
            None if settings.listen.ip().to_canonical().is_loopback() => Self::Open,
            None => Self::Closed,
        }
    }

    pub(crate) fn name(self) -> &'static str {
        ["open", "token", "closed"][self as usize]
    }
}

/// Marks a request whose query had the right read token. Holds `access_token=VALUE`, still encoded.
#[derive(Clone)]
pub(crate) struct QueryToken(pub(crate) String);

/// Takes any token out of the query, so that no route, cache key, address or log line sees it.
pub(crate) fn take_query_token(
    head: &mut RequestHead,
    read_token: &Sensitive,
) -> Option<QueryToken> {
    let is_token = |pair: &&str| {
        let name = pair.split('=').next().unwrap_or_default();
        TOKEN_NAMES.iter().any(|known| known.eq_ignore_ascii_case(name))
    };
    let (tokens, rest): (Vec<_>, Vec<_>) = head.uri.query()?.split('&').partition(is_token);
    let values = tokens.iter().map(|pair| pair.split_once('=').unwrap_or_default().1);
    // A plus sign stays one, since a token has no spaces.
    let decoded = |value| percent_encoding::percent_decode_str(value).collect::<Vec<_>>();
    let right = values.clone().find(|value| matches(&decoded(value), read_token));
    let token = right.map(|value| QueryToken(format!("{}={value}", TOKEN_NAMES[0])));
    if !tokens.is_empty() {
        head.uri = format!("{}?{}", head.uri.path(), rest.join("&")).parse().ok()?;
    }
    token
}

pub(crate) fn check(request: &HttpRequest, need: Need, settings: &Settings) -> Result<(), Problem> {
    match (need, Writes::of(settings)) {
        (Need::Nothing, _) => Ok(()),
        (Need::Read, _) => check_reader(request, settings),
        (Need::Write, Writes::Token) if has_bearer(request, settings.token.as_ref()) => Ok(()),
        (Need::Write, Writes::Token) => Err(Problem::unauthorised(
            "writing needs the server's token, in the header \"Authorization: Bearer TOKEN\"",
        )),
        (Need::Write, Writes::Open) => check_reader(request, settings).and(check_local(request)),
        (Need::Write, Writes::Closed) => Err(Problem::new(
            StatusCode::FORBIDDEN,
            "this server is read-only, because it listens beyond loopback with no token; \
             start it with --token to allow writes",
        )),
    }
}

fn check_reader(request: &HttpRequest, settings: &Settings) -> Result<(), Problem> {
    let is_allowed = settings.read_token.is_none()
        || request.extensions().contains::<QueryToken>()
        || has_bearer(request, settings.read_token.as_ref())
        || has_bearer(request, settings.token.as_ref());
    is_allowed.then_some(()).ok_or_else(|| {
        Problem::unauthorised(
            "reading needs the server's read token, as ?access_token=TOKEN or in the header \
             \"Authorization: Bearer TOKEN\"",
        )
    })
}

pub(crate) fn has_bearer(request: &HttpRequest, token: Option<&Sensitive>) -> bool {
    let presented =
        text_of(request, header::AUTHORIZATION.as_str()).and_then(|value| value.split_once(' '));
    presented.zip(token).is_some_and(|((scheme, presented), token)| {
        scheme.eq_ignore_ascii_case("bearer") && matches(presented.trim().as_bytes(), token)
    })
}

/// Compares hashes in constant time, so that timing does not reveal the token's length either.
fn matches(presented: &[u8], token: &Sensitive) -> bool {
    let [presented, token] = [presented, token.reveal().as_bytes()].map(blake3::hash);
    presented.as_bytes().ct_eq(token.as_bytes()).into()
}

/// Refuses a write that is not local. Another site's page shows in `Origin`, or in `Host` after DNS rebinding.
fn check_local(request: &HttpRequest) -> Result<(), Problem> {
    let host = text_of(request, header::HOST.as_str());
    let is_own_page = |origin: &header::HeaderValue| {
        let authority = origin.to_str().ok().and_then(|origin| origin.split_once("://"));
        authority
            .zip(host)
            .is_some_and(|((_, authority), host)| authority.eq_ignore_ascii_case(host))
    };
    let cause = if request.headers().contains_key(header::HOST) && !host.is_some_and(is_loopback) {
        "its Host is not localhost or a loopback address"
    } else if !request.headers().get_all(header::ORIGIN).all(is_own_page) {
        "its Origin is another site"
    } else if !forwarded_clients(request).all(is_loopback) {
        "a proxy passed it on from another machine"
    } else if hides_client(request) {
        "it seems to come through a proxy that does not name its client, or uses HTTP/1.0"
    } else {
        return Ok(());
    };
    Err(Problem::new(
        StatusCode::FORBIDDEN,
        format!(
            "this write is refused because {cause}; start the server with --token to allow such writes"
        ),
    ))
}

/// Whether a proxy added headers but no client address. HTTP/1.0 counts too: nginx speaks it by
/// default, adds no header, and passes on whatever address its client claims.
fn hides_client(request: &HttpRequest) -> bool {
    let is_mark =
        |name: &str| matches!(name, "via" | "forwarded") || name.starts_with("x-forwarded-");
    request.version() < Version::HTTP_11
        || (request.headers().keys().any(|name| is_mark(name.as_str()))
            && forwarded_clients(request).next().is_none())
}

fn forwarded_clients(request: &HttpRequest) -> impl Iterator<Item = &str> {
    let items = |name| {
        let values = request.headers().get_all(name).map(|value| value.to_str().unwrap_or("?"));
        values.flat_map(|value| value.split([',', ';'])).map(str::trim)
    };
    let named = items("forwarded").filter_map(|pair| pair.split_once('='));
    let named = named.filter(|(key, _)| key.eq_ignore_ascii_case("for"));
    let named = named.map(|(_, client)| client.trim_matches('"'));
    items("x-forwarded-for").chain(items("x-real-ip")).chain(named)
}

/// Whether a host name or IP address, with or without a port, is loopback.
pub(crate) fn is_loopback(host: &str) -> bool {
    let name = match (host.strip_prefix('['), host.split_once(':')) {
        (Some(rest), _) => rest.split(']').next().unwrap_or_default(),
        (None, Some((name, port))) if !port.contains(':') => name,
        _ => host,
    };
    // RFC 6761 reserves every name under `localhost`, and browsers never look them up.
    name.rsplit('.').next().is_some_and(|last| last.eq_ignore_ascii_case("localhost"))
        || name.parse::<IpAddr>().is_ok_and(|address| address.to_canonical().is_loopback())
}

fn text_of<'a>(request: &'a HttpRequest, name: &str) -> Option<&'a str> {
    request.headers().get(name)?.to_str().ok()
}
