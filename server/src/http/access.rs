//! Whether a caller may make a kind of request. Which layers it then reaches is up to its `CatalogView`.

use std::net::IpAddr;

use actix_web::HttpRequest;
use actix_web::http::header::{self, HeaderMap, HeaderValue};
use actix_web::http::{StatusCode, Version};
use tilery_config::{Right, Settings};

use super::keyring::{Caller, Presented, guards_reads};
use super::problem::Problem;

/// The permission that a request needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Need {
    /// The route reveals no data, so it needs no token.
    Nothing,
    /// The right to the pictures and documents of each layer that the route looks up.
    Tiles,
    /// The right to the values and features of each layer that the route looks up.
    Data,
    /// A right to every layer, because the route may show any of them without looking it up.
    EveryLayer(Right),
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
        let Settings { token, keys, public_layers, listen, .. } = settings;
        if token.is_some() || keys.iter().any(|key| key.rights.contains(&Right::Write)) {
            Self::Token
        } else if keys.is_empty()
            && public_layers.is_empty()
            && listen.ip().to_canonical().is_loopback()
        {
            Self::Open
        } else {
            Self::Closed
        }
    }

    pub(crate) fn name(self) -> &'static str {
        ["open", "token", "closed"][self as usize]
    }
}

/// Why a server whose writes are [`Writes::Closed`] is read-only.
pub(crate) fn read_only_cause(settings: &Settings) -> &'static str {
    if settings.keys.is_empty() && settings.public_layers.is_empty() {
        "it listens beyond loopback with no --token"
    } else {
        "it has no --token, and no key with the right \"write\""
    }
}

pub(crate) fn check(request: &HttpRequest, need: Need, caller: &Caller) -> Result<(), Problem> {
    match need {
        Need::Nothing => Ok(()),
        Need::Tiles | Need::Data => check_reader(caller),
        Need::EveryLayer(right) => check_reader(caller).and_then(|()| check_all(caller, right)),
        Need::Write => check_writer(request, caller),
    }
}

/// Whether the caller may read at all. On a server that guards no reads, an unknown token does no harm.
pub(crate) fn is_reader(caller: &Caller) -> bool {
    match caller.token {
        Presented::InHeader | Presented::InQuery => true,
        Presented::Nowhere => caller.catalog().scope().covers_any(Right::Tiles),
        Presented::Unknown => !guards_reads(caller.settings()),
    }
}

fn check_reader(caller: &Caller) -> Result<(), Problem> {
    is_reader(caller).then_some(()).ok_or_else(|| needs_token(caller))
}

fn needs_token(caller: &Caller) -> Problem {
    let settings = caller.settings();
    let token = if settings.keys.is_empty() && settings.read_token.is_some() {
        "the server's read token"
    } else {
        "a valid token"
    };
    Problem::unauthorised(&format!(
        "reading needs {token}, as ?access_token=TOKEN or in the header \
         \"Authorization: Bearer TOKEN\""
    ))
}

/// Refuses a caller who lacks a right to some layer.
pub(crate) fn check_all(caller: &Caller, right: Right) -> Result<(), Problem> {
    if caller.catalog().scope().covers_all(right) {
        return Ok(());
    } else if caller.key().is_none() {
        return Err(needs_token(caller));
    }
    let right = if right == Right::Data { "data" } else { "tiles" };
    Err(Problem::new(
        StatusCode::FORBIDDEN,
        format!(
            "this needs the right \"{right}\" to every layer, with layers = [\"*\"], which the key lacks"
        ),
    ))
}

fn check_writer(request: &HttpRequest, caller: &Caller) -> Result<(), Problem> {
    let may_write = caller.catalog().scope().covers_any(Right::Write);
    match Writes::of(caller.settings()) {
        Writes::Token if may_write && caller.token == Presented::InHeader => Ok(()),
        Writes::Token if !may_write && caller.key().is_some() => Err(Problem::new(
            StatusCode::FORBIDDEN,
            "this needs the right \"write\", which the key lacks",
        )),
        Writes::Token => Err(Problem::unauthorised(
            "writing needs the server's token, in the header \"Authorization: Bearer TOKEN\"",
        )),
        Writes::Open => check_reader(caller).and(check_local(request)),
        Writes::Closed => Err(Problem::new(
            StatusCode::FORBIDDEN,
            format!(
                "this server is read-only, because {}; start it with --token to allow writes",
                read_only_cause(caller.settings())
            ),
        )),
    }
}

/// Keeps a response that took a token out of shared caches, and from the same browser's other tokens.
pub(crate) fn mark_private(caller: &Caller, headers: &mut HeaderMap, private: &HeaderValue) {
    let settings = caller.settings();
    if guards_reads(settings) && caller.token != Presented::Nowhere {
        let replacement = match headers.get(header::CACHE_CONTROL) {
            None => Some(HeaderValue::from_static("private")),
            Some(value) => value.as_bytes().starts_with(b"public").then(|| private.clone()),
        };
        replacement.map(|value| headers.insert(header::CACHE_CONTROL, value));
    }
    if !settings.keys.is_empty() || !settings.public_layers.is_empty() {
        headers.append(header::VARY, HeaderValue::from_static("Authorization"));
    }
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
