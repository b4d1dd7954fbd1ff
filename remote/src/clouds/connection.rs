//! The options that shape a cloud's connections, such as `AWS_PROXY_URL` and `AZURE_TIMEOUT`.
//! `object_store` would apply them only to an HTTP client of its own, which follows redirects.

use std::time::Duration;

use object_store::ClientConfigKey as Key;
use reqwest::{Certificate, ClientBuilder, NoProxy, Proxy};

use super::options::{Options, invalid};
use crate::RemoteError;

/// Whether an option, named without its cloud's prefix, is a client option that has no effect here.
pub(super) fn is_unsupported(name: &str) -> bool {
    let supported = [
        Key::AllowHttp,
        Key::AllowInvalidCertificates,
        Key::ConnectTimeout,
        Key::Http1Only,
        Key::PoolIdleTimeout,
        Key::PoolMaxIdlePerHost,
        Key::ProxyCaCertificate,
        Key::ProxyExcludes,
        Key::ProxyUrl,
        Key::ReadTimeout,
        Key::Timeout,
        Key::UserAgent,
    ];
    name.parse().is_ok_and(|key: Key| !supported.contains(&key))
}

/// How long this cloud's servers may stay silent, if its options say.
pub(super) fn read_timeout(
    options: &Options,
    prefix: &str,
) -> Result<Option<Duration>, RemoteError> {
    let timeout = |name| {
        let name = format!("{prefix}{name}");
        options.get(&name).map(|value| duration(&name, value)).transpose()
    };
    Ok(timeout("read_timeout")?.or(timeout("timeout")?))
}

pub(super) fn configure(
    options: &Options,
    prefix: &str,
    mut client: ClientBuilder,
) -> Result<ClientBuilder, RemoteError> {
    for (name, value) in options.of(prefix) {
        let is_on = || Ok::<_, RemoteError>(options.flag(name)? == Some(true));
        let malformed = |expected: &str| invalid(name, &format!("must be {expected}"));
        client = match &name[prefix.len()..] {
            "allow_invalid_certificates" => client.tls_danger_accept_invalid_certs(is_on()?),
            "connect_timeout" => client.connect_timeout(duration(name, value)?),
            "timeout" => client.timeout(duration(name, value)?),
            "http1_only" if is_on()? => client.http1_only(),
            "pool_idle_timeout" => client.pool_idle_timeout(duration(name, value)?),
            "pool_max_idle_per_host" => {
                client.pool_max_idle_per_host(value.parse().map_err(|_| malformed("an integer"))?)
            }
            "user_agent" => {
                let agent = reqwest::header::HeaderValue::from_str(value);
                client.user_agent(agent.map_err(|_| malformed("one line of text"))?)
            }
            "proxy_url" => {
                let proxy = Proxy::all(value).ok().filter(|_| !value.starts_with("socks"));
                let proxy = proxy.ok_or_else(|| malformed("an http:// or https:// URL"))?;
                let excluded = options.get(&format!("{prefix}proxy_excludes"));
                client.proxy(proxy.no_proxy(excluded.and_then(NoProxy::from_string)))
            }
            "proxy_ca_certificate" => client.tls_certs_merge(
                certificates(value.as_bytes()).ok_or_else(|| malformed("certificates in PEM"))?,
            ),
            "ca_bundle" if prefix == "aws_" => {
                let bundle = std::fs::read(value).ok().and_then(|pem| certificates(&pem));
                client.tls_certs_only(bundle.ok_or_else(|| malformed("a readable PEM file"))?)
            }
            other if is_unsupported(other) => {
                return Err(invalid(name, "is not an option that Tilery has; unset it"));
            }
            _ => client,
        };
    }
    Ok(client)
}

fn certificates(pem: &[u8]) -> Option<Vec<Certificate>> {
    Certificate::from_pem_bundle(pem).ok().filter(|certificates| !certificates.is_empty())
}

fn duration(name: &str, value: &str) -> Result<Duration, RemoteError> {
    const MAX: Duration = Duration::from_hours(24);
    let parsed =
        value.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(value));
    let parsed = parsed.ok().filter(|duration| !duration.is_zero() && *duration <= MAX);
    parsed.ok_or_else(|| invalid(name, "must be a duration of up to a day, such as 30s or 2m"))
}
