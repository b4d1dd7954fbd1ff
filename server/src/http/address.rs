//! The server's public URL, from which the links in responses are built.

use actix_web::http::header;
use actix_web::{HttpMessage, HttpRequest};
use tilery_config::Settings;

use super::keyring::QueryToken;

/// The server's root as one client sees it.
pub(crate) struct Base {
    /// Scheme, host and path prefix, with no final slash.
    root: String,
    /// A client that sent a token in its query needs it in every address too.
    token: Option<QueryToken>,
}

impl Base {
    pub(crate) fn of(request: &HttpRequest, settings: &Settings) -> Self {
        let root =
            settings.public_url.clone().unwrap_or_else(|| root_from_headers(request, settings));
        Self { root, token: request.extensions().get().cloned() }
    }

    /// The absolute URL of a path, which starts with a slash and may have a query.
    pub(crate) fn to(&self, path: &str) -> String {
        let root = &self.root;
        match &self.token {
            None => format!("{root}{path}"),
            // The client will append its parameters.
            Some(QueryToken(token)) if path.ends_with(['?', '&']) => {
                format!("{root}{path}{token}&")
            }
            Some(QueryToken(token)) if path.contains('?') => format!("{root}{path}&{token}"),
            Some(QueryToken(token)) => format!("{root}{path}?{token}"),
        }
    }

    /// The root's path, with no final slash and no token.
    pub(crate) fn prefix(&self) -> &str {
        prefix_of(&self.root)
    }

    /// The URL that [`Self::to`] gives, without the scheme and host.
    pub(crate) fn path_to(&self, path: &str) -> String {
        format!("{}{}", self.prefix(), &self.to(path)[self.root.len()..])
    }
}

/// The path part of a URL.
pub(crate) fn prefix_of(root: &str) -> &str {
    let rest = root.split_once("://").map_or(root, |(_, rest)| rest);
    rest.find('/').map_or("", |start| &rest[start..])
}

fn root_from_headers(request: &HttpRequest, settings: &Settings) -> String {
    // In a header with several values, the first is from the proxy nearest the client.
    let first = |name: &str| {
        let value = request.headers().get(name).filter(|_| settings.trust_proxy)?;
        value.to_str().ok()?.split(',').next().map(str::trim)
    };
    let forwarded = |key: &str| {
        let mut pairs = first("forwarded")?.split(';').filter_map(|pair| pair.split_once('='));
        let (_, value) = pairs.find(|(name, _)| name.trim().eq_ignore_ascii_case(key))?;
        Some(value.trim().trim_matches('"'))
    };
    let scheme = forwarded("proto").or_else(|| first("x-forwarded-proto"));
    let is_secure = scheme.is_some_and(|scheme| scheme.eq_ignore_ascii_case("https"));
    let host_header = request.headers().get(header::HOST).and_then(|host| host.to_str().ok());
    let named = [forwarded("host"), first("x-forwarded-host"), host_header].into_iter().flatten();
    let mut host = (named.into_iter().find(|host| is_made_of(host, b".-_:[]")))
        .map(str::to_owned)
        .or_else(|| request.app_data::<std::net::SocketAddr>().map(ToString::to_string))
        .unwrap_or_default();
    let port = first("x-forwarded-port").and_then(|port| port.parse::<u16>().ok());
    let has_port = host.rsplit(']').next().is_some_and(|end| end.contains(':'));
    if let Some(port) = port.filter(|&port| !has_port && port != if is_secure { 443 } else { 80 }) {
        host = format!("{host}:{port}");
    }
    let prefix = first("x-forwarded-prefix").filter(|prefix| is_made_of(prefix, b"/.-_~%"));
    let root = format!("{host}/{}", prefix.unwrap_or_default().trim_matches('/'));
    format!("{}://{}", if is_secure { "https" } else { "http" }, root.trim_end_matches('/'))
}

fn is_made_of(text: &str, signs: &[u8]) -> bool {
    !text.is_empty()
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || signs.contains(&byte))
}
