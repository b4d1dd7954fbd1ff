//! Who may read and who may write.

use std::net::IpAddr;

use actix_web::dev::RequestHead;
use actix_web::http::{StatusCode, Version, header};
use actix_web::{HttpMessage, HttpRequest};
use subtle::ConstantTimeEq;
use tilery_config::{Sensitive, Settings};

use super::problem::Problem;

/// The names under which a query may carry the read token. Addresses that we give out use the first.
const TOKEN_NAMES: [&str; 2] = ["access_token", "token"];

/// What a request wants to do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Need {
    /// It shows nothing of the data.
    Nothing,
    Read,
    Write,
}

/// What writes take, for clients and the log.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Writes {
    /// They must come from this machine, and not from another site's page.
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

/// Marks a request whose query had the right read token: that pair, as it was written.
#[derive(Clone)]
pub(crate) struct QueryToken(pub(crate) String);

/// Takes any token out of the query, so that no route, cache key, address or log line sees it.
pub(crate) fn take_query_token(
    head: &mut RequestHead,
    read_token: &Sensitive,
) -> Option<QueryToken> {
    let is_token = |pair: &&str| {
        let name = pair.split('=').next().unwrap_or_default();
        TOKEN_NAMES.iter().any(|own| own.eq_ignore_ascii_case(name))
    };
    let (tokens, rest): (Vec<_>, Vec<_>) = head.uri.query()?.split('&').partition(is_token);
    let values = tokens.iter().map(|pair| pair.split_once('=').unwrap_or_default().1);
    // A plus sign stays one, since a token has no spaces.
    let decoded = |value| percent_encoding::percent_decode_str(value).collect::<Vec<_>>();
    let right = values.clone().find(|value| matches(&decoded(value), read_token));
    let found = right.map(|value| QueryToken(format!("{}={value}", TOKEN_NAMES[0])));
    if !tokens.is_empty() {
        head.uri = format!("{}?{}", head.uri.path(), rest.join("&")).parse().ok()?;
    }
    found
}

pub(crate) fn check(request: &HttpRequest, need: Need, settings: &Settings) -> Result<(), Problem> {
    match (need, Writes::of(settings)) {
        (Need::Nothing, _) => Ok(()),
        (Need::Read, _) => check_reader(request, settings),
        (Need::Write, Writes::Token) if bears(request, settings.token.as_ref()) => Ok(()),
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
        || bears(request, settings.read_token.as_ref())
        || bears(request, settings.token.as_ref());
    is_allowed.then_some(()).ok_or_else(|| {
        Problem::unauthorised(
            "reading needs the server's read token, as ?access_token=TOKEN or in the header \
             \"Authorization: Bearer TOKEN\"",
        )
    })
}

pub(crate) fn bears(request: &HttpRequest, token: Option<&Sensitive>) -> bool {
    let given =
        text_of(request, header::AUTHORIZATION.as_str()).and_then(|own| own.split_once(' '));
    given.zip(token).is_some_and(|((scheme, given), token)| {
        scheme.eq_ignore_ascii_case("bearer") && matches(given.trim().as_bytes(), token)
    })
}

/// Hashes are compared, so that the time tells nothing of the token's length either.
fn matches(given: &[u8], token: &Sensitive) -> bool {
    let [given, token] = [given, token.reveal().as_bytes()].map(blake3::hash);
    given.as_bytes().ct_eq(token.as_bytes()).into()
}

/// A page elsewhere shows in `Origin`, or in `Host` if its name was made to point at this machine.
fn check_local(request: &HttpRequest) -> Result<(), Problem> {
    let host = text_of(request, header::HOST.as_str());
    let is_own_page = |origin: &header::HeaderValue| {
        let own = origin.to_str().ok().and_then(|origin| origin.split_once("://"));
        own.zip(host).is_some_and(|((_, own), host)| own.eq_ignore_ascii_case(host))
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

/// Whether a proxy left its marks but no client's address. One that speaks HTTP/1.0, as nginx does
/// unless told otherwise, leaves no other mark, and passes on whatever address its client claims.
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

/// For a name or an address, with or without a port.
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
