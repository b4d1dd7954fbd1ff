//! Connection URLs, as libpq spells them.

use std::fmt;

use percent_encoding::percent_decode_str;
use tilery_config::Sensitive;

use crate::PostgisError;
use crate::error::Result;
use crate::tls::{TlsMode, TlsOptions};

const DEFAULT_PORT: u16 = 5432;
const SOCKET_FOLDER: &str = "/var/run/postgresql";

/// A database, with how to log in to it. It is printed as its host, port and name alone.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Address {
    /// A name, an IP address, or the folder of a Unix socket.
    pub(crate) host: String,
    pub(crate) port: u16,
    pub(crate) database: Option<String>,
    pub(crate) user: Option<String>,
    pub(crate) password: Option<Sensitive>,
    pub(crate) tls: TlsOptions,
    /// Settings for the session, such as `-c search_path=gis`.
    pub(crate) options: Option<Sensitive>,
    /// The table that the URL's `table` parameter names.
    pub table: Option<String>,
}

/// Whether a string is meant as a database's URL. Its scheme may also name a driver, after a `+`.
pub fn is_database_url(text: &str) -> bool {
    let scheme =
        text.trim_start().split_once("://").and_then(|(scheme, _)| scheme.split('+').next());
    scheme.is_some_and(|scheme| ["postgresql", "postgres"].contains(&&*scheme.to_ascii_lowercase()))
}

/// Any part of a malformed URL may be a piece of its password, so none is quoted.
fn malformed(cause: &str) -> PostgisError {
    PostgisError::Invalid(format!(
        "the PostgreSQL URL {cause}; expected postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with \
         any / ? or % in the password percent-encoded"
    ))
}

fn decoded(text: &str) -> Result<Option<String>> {
    match percent_decode_str(text).decode_utf8() {
        Ok(text) if !text.contains('\0') => {
            Ok(Some(text.into_owned()).filter(|text| !text.is_empty()))
        }
        _ => Err(malformed("has an escape that is not UTF-8 text")),
    }
}

impl Address {
    pub(crate) fn parse(url: &str) -> Result<Self> {
        let rest = url.trim().split_once("://").map_or("", |(_, rest)| rest);
        let before_path = rest.split('/').next().unwrap_or_default();
        let (login, rest) =
            before_path.rfind('@').map_or(("", rest), |at| (&rest[..at], &rest[at + 1..]));
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (server, database) = rest.split_once('/').unwrap_or((rest, ""));
        let database = database.strip_suffix('/').unwrap_or(database);
        if database.contains(['@', '/'])
            || login.split_once('?').is_some_and(|(_, after)| after.contains('='))
        {
            return Err(malformed("is ambiguous"));
        }
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let (host, port) = match server.rsplit_once(':') {
            Some((host, port)) if !server.ends_with(']') => (host, port),
            _ => (server, ""),
        };
        let mut address =
            Self { host: SOCKET_FOLDER.into(), port: DEFAULT_PORT, ..Self::default() };
        let host = host.trim_start_matches('[').trim_end_matches(']');
        let parts = [
            ("user", user),
            ("password", password),
            ("host", host),
            ("port", port),
            ("dbname", database),
        ];
        let parameters = query.split('&').filter(|pair| !pair.is_empty());
        for (name, value) in parts
            .into_iter()
            .chain(parameters.map(|pair| pair.split_once('=').unwrap_or((pair, ""))))
        {
            address.set(name, decoded(value)?)?;
        }
        Ok(address)
    }

    fn set(&mut self, name: &str, value: Option<String>) -> Result<()> {
        let sensitive = value.as_deref().map(Sensitive::from);
        match (name, value) {
            ("host" | "port", None) | ("application_name" | "connect_timeout", _) => {}
            ("host", Some(host)) if host.contains(',') => {
                return Err(malformed("has several hosts"));
            }
            ("host", Some(host)) if host.starts_with('/') => self.host = host,
            ("host", Some(host)) => self.host = host.to_ascii_lowercase(),
            ("port", Some(port)) => {
                self.port =
                    port.parse().map_err(|_| malformed("has a port that is not a number"))?;
            }
            ("dbname", database) => self.database = database,
            ("user", user) => self.user = user,
            ("password", _) => self.password = sensitive,
            ("options", _) => self.options = sensitive,
            ("table", table) => self.table = table,
            ("sslmode", mode) => self.tls.mode = mode.as_deref().map(TlsMode::parse).transpose()?,
            ("sslrootcert", path) => self.tls.roots = path,
            ("sslcert", path) => self.tls.certificate = path,
            ("sslkey", path) => self.tls.key = path,
            ("channel_binding", binding) => {
                self.tls.needs_binding = binding.as_deref() == Some("require");
            }
            _ => {
                return Err(malformed(
                    "has a parameter other than host, port, dbname, user, password, options, sslmode, \
                     sslrootcert, sslcert, sslkey, channel_binding and table",
                ));
            }
        }
        Ok(())
    }

    /// Fills in what the operator's URL leaves out from libpq's environment variables.
    pub(crate) fn with_environment(mut self) -> Result<Self> {
        let missing = [
            ("user", "PGUSER", self.user.is_none()),
            ("password", "PGPASSWORD", self.password.is_none()),
            ("sslmode", "PGSSLMODE", self.tls.mode.is_none()),
            ("sslrootcert", "PGSSLROOTCERT", self.tls.roots.is_none()),
        ];
        for (name, variable, _) in missing.into_iter().filter(|(.., is_missing)| *is_missing) {
            self.set(name, std::env::var(variable).ok().filter(|value| !value.is_empty()))?;
        }
        Ok(self)
    }

    /// The database's name, which by default is the user's.
    pub fn database(&self) -> &str {
        self.database.as_deref().or(self.user.as_deref()).unwrap_or_default()
    }

    /// The host, or the folder of the socket.
    pub fn host(&self) -> &str {
        &self.host
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let host = match &self.host {
            socket if socket.starts_with('/') => String::new(),
            ipv6 if ipv6.contains(':') => format!("[{ipv6}]"),
            host => host.clone(),
        };
        write!(formatter, "postgresql://{host}:{}/{}", self.port, self.database())
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_are_read_as_people_type_them() {
        for (url, shown, password) in [
            ("postgresql://ann:p%2Fw@DB.example/gis", "db.example:5432/gis", Some("p/w")),
            (" postgres://ann:p@s:s#?w@host:6432/gis/ ", "host:6432/gis", Some("p@s:s#?w")),
            ("postgresql+psycopg://ann@[::1]", "[::1]:5432/ann", None),
            ("postgresql://[::1]:1/a%20b?password=x@y&sslmode=require", "[::1]:1/a b", Some("x@y")),
            ("postgresql:///gis?host=/tmp&port=2", ":2/gis", None),
            ("postgresql://named/gis?host=real&dbname=other", "real:5432/other", None),
        ] {
            assert!(is_database_url(url));
            let address = Address::parse(url).unwrap();
            assert_eq!(format!("{address:?}"), format!("postgresql://{shown}"));
            assert_eq!(address.password.as_ref().map(Sensitive::reveal), password);
        }
    }

    #[test]
    fn a_malformed_url_is_refused_without_a_trace_of_its_password() {
        for url in [
            "postgresql://ann:hunter/two@host/gis",
            "postgresql://ann:12/hunter@host/gis",
            "postgresql://ann:12/x?hunter@host/gis",
            "postgresql://host:5432?password=two@hunter",
            "postgresql://ann:hunter%00@host/gis",
            "postgresql://ann:hunter@one,two/gis",
            "postgresql://host/gis?password=a&hunter",
            "postgresql://host/gis?sslmode=hunter",
        ] {
            assert!(!Address::parse(url).unwrap_err().to_string().contains("hunter"), "{url}");
        }
    }
}
