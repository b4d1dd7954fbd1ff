//! What a layer may read because the operator has declared it.

use std::io::ErrorKind;

use tilery_postgis::{Address, Databases, is_database_url};
use tilery_remote::Location;

use super::discovery::is_data_name;
use super::open::{FileOpener, file_name_for_message, local_path};
use super::remote::{is_remote, name_of};
use crate::Error;

impl FileOpener {
    /// An opener for one declared layer. It may also read the layer's `urls` with what lies beside them,
    /// and all that lies under the prefixes in `allow`. No other layer gains anything.
    pub(crate) fn for_declared(&self, urls: &[&str], allow: &[String]) -> Result<Self, Error> {
        let mut opener = Self { allowed: self.served.clone(), is_declared: true, ..self.clone() };
        let unreadable = |url: &str, error: std::io::Error| {
            let name = file_name_for_message(url);
            Error::Unusable(match error.kind() {
                ErrorKind::NotFound => format!("{name} does not exist"),
                _ => format!("{name}: {error}"),
            })
        };
        for &url in urls.iter().filter(|url| !is_database_url(url)) {
            if is_remote(url) {
                // A server's catalogs and redirects lead to its other paths. A bucket's may be others' data.
                let named = Location::parse(url)?;
                let around = if named.is_in_bucket() {
                    if is_data_name(&name_of(&named)) { named.sibling("") } else { named.clone() }
                } else {
                    Location::parse(&named.origin())?
                };
                opener.remote.allowed = opener.remote.allowed.and(&around).and(&named);
            } else {
                let allowed = opener.allowed.and_named(local_path(url));
                opener.allowed = allowed.map_err(|error| unreadable(url, error))?;
            }
        }
        for prefix in allow {
            if is_remote(prefix) {
                opener.remote.allowed = opener.remote.allowed.and(&Location::parse(prefix)?);
            } else {
                let allowed = opener.allowed.and_root(local_path(prefix));
                opener.allowed =
                    allowed.map_err(|error| unreadable(prefix, error).behind("allow"))?;
            }
        }
        Ok(opener)
    }

    /// The database that a definition names, with any credentials that `--allow` has for it.
    pub(crate) fn database_address(&self, url: &str) -> Result<Address, Error> {
        Ok(match self.databases.permit(url) {
            Err(_) if self.is_declared => Databases::of_operator(url),
            permitted => permitted,
        }?)
    }
}
