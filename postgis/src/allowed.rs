//! Which databases may be read, and whose credentials are used for them.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tilery_config::{Sensitive, Settings};

use crate::database::{Database, Timing};
use crate::error::Result;
use crate::tls::{TlsMode, TlsOptions};
use crate::{Address, PostgisError, is_database_url};

/// The databases that are in use, and those that definitions may name.
#[derive(Debug)]
pub struct Databases {
    /// The `postgresql://` URLs of `--allow`.
    allowed: Vec<Address>,
    /// Whether this belongs to a command, whose user may name any database.
    allows_any: bool,
    timing: Timing,
    /// A database's connections close with its last layer.
    open: Mutex<Vec<Weak<Database>>>,
}

impl Databases {
    /// For a server, which allows the `postgresql://` URLs of `--allow`.
    pub fn for_server(settings: &Settings) -> Result<Self> {
        let urls = settings.allow_urls.iter().map(Sensitive::reveal);
        let allowed = urls.filter(|url| is_database_url(url)).map(Self::of_operator);
        let allowed: Vec<_> = allowed.collect::<Result<_>>()?;
        if allowed.iter().any(|address| address.table.is_some()) {
            return Err(PostgisError::Invalid(
                "it allows whole databases; grant its user only the tables that may be served"
                    .into(),
            ));
        }
        Ok(Self {
            allowed,
            allows_any: false,
            timing: Timing::new(settings),
            open: Mutex::default(),
        })
    }

    /// For a command, which allows any. A stored definition still takes its credentials from `--allow`.
    pub fn for_command(settings: &Settings) -> Result<Self> {
        Ok(Self { allows_any: true, ..Self::for_server(settings)? })
    }

    /// Parses a URL that the operator gave.
    pub fn of_operator(url: &str) -> Result<Address> {
        Address::parse(url)?.with_environment()
    }

    /// Parses a definition's URL, checks it against `--allow`, and completes it from there.
    pub fn permit(&self, url: &str) -> Result<Address> {
        let named = Address::parse(url)?;
        let TlsOptions { roots, certificate, key, .. } = &named.tls;
        let is_for_operator = roots.as_deref().is_some_and(|roots| roots != "system")
            || certificate.is_some()
            || key.is_some()
            || named.options.is_some();
        match self.allowed.iter().find_map(|entry| entry.admit(&named)) {
            Some(address) if !is_for_operator => Ok(address),
            _ if self.allows_any => named.with_environment(),
            Some(_) => Err(PostgisError::NotAllowed(
                "sslrootcert, sslcert, sslkey and options belong in the URL of --allow".into(),
            )),
            None => Err(PostgisError::NotAllowed(format!(
                "the server was given no --allow for the database {named} and this user"
            ))),
        }
    }

    /// The connections to an address, which all its layers share.
    pub fn connect(&self, address: &Address) -> Result<Arc<Database>> {
        let (address, mut open) = (Address { table: None, ..address.clone() }, self.open.lock());
        open.retain(|database| database.strong_count() > 0);
        if let Some(known) =
            open.iter().filter_map(Weak::upgrade).find(|known| known.address == address)
        {
            return Ok(known);
        }
        let database = Arc::new(Database::new(address, &self.timing)?);
        open.push(Arc::downgrade(&database));
        Ok(database)
    }
}

impl Address {
    /// The address to connect to for `named`, if this entry of `--allow` covers it.
    fn admit(&self, named: &Self) -> Option<Self> {
        let fits = |allowed: &Option<String>, named: &Option<String>| {
            allowed.is_none() || named.is_none() || allowed == named
        };
        if (&self.host, self.port) != (&named.host, named.port)
            || !fits(&self.database, &named.database)
            || !fits(&self.user, &named.user)
        {
            return None;
        }
        // The operator's password is only for the operator's user, and under the operator's TLS.
        let is_operators_user = named.user.is_none() || named.user == self.user;
        let lent = self.password.clone().filter(|_| is_operators_user && named.password.is_none());
        let least = (self.tls != TlsOptions::default() || lent.is_some()).then(|| self.tls.mode());
        let asked = (named.tls != TlsOptions::default()).then(|| named.tls.mode());
        let tls = TlsOptions {
            mode: least
                .max(asked)
                .filter(|&mode| mode != TlsMode::Prefer || self.tls.mode.is_some()),
            needs_binding: self.tls.needs_binding || named.tls.needs_binding,
            ..self.tls.clone()
        };
        Some(Self {
            database: named.database.clone().or_else(|| self.database.clone()),
            user: named.user.clone().or_else(|| self.user.clone()),
            password: named.password.clone().or(lent),
            table: named.table.clone(),
            tls,
            ..self.clone()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn permitted(entry: &str, url: &str) -> Option<Address> {
        let allowed = vec![Address::parse(&format!("postgresql://{entry}")).unwrap()];
        let databases =
            Databases { allowed, ..Databases::for_server(&Settings::default()).unwrap() };
        databases.permit(&format!("postgresql://{url}")).ok()
    }

    #[test]
    fn host_port_database_and_user_must_fit() {
        for url in ["db/gis", "DB:5432/gis", "ann@db", "other/gis?host=db"] {
            assert_eq!(
                permitted("ann:pw@db/gis", url),
                Address::parse("postgresql://ann:pw@db/gis").ok()
            );
        }
        for url in [
            "db2/gis",
            "db:5433/gis",
            "db/gis2",
            "bob@db/gis",
            "db/gis?host=other",
            "db/gis?dbname=other",
            "db/gis?user=bob",
            "db/gis?options=-c%20role%3Dbob",
            "db/gis?sslrootcert=roots.pem",
            "/gis",
        ] {
            assert_eq!(permitted("ann:pw@db/gis", url), None, "{url}");
        }
    }

    #[test]
    fn a_definition_cannot_redirect_or_expose_the_operators_password() {
        assert_eq!(permitted("db?password=pw", "bob@db/gis").unwrap().password, None);
        let mode = |entry, url| permitted(entry, url).unwrap().tls.mode();
        assert_eq!(mode("ann:pw@db", "db/gis?sslmode=disable"), TlsMode::Prefer);
        assert_eq!(mode("db?sslrootcert=system", "db/gis?sslmode=require"), TlsMode::VerifyFull);
        assert_eq!(mode("db", "bob:pw@db/gis?sslmode=disable"), TlsMode::Disable);
        assert_eq!(mode("db?sslmode=disable", "db/gis?sslmode=verify-full"), TlsMode::VerifyFull);
    }
}
