//! Remote files and bucket prefixes that are served in place.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use tilery_config::Sensitive;
use tilery_postgis::is_database_url;
use tilery_remote::Location;

use super::in_place::InPlace;
use super::opener::Opener;
use crate::Error;
use crate::layer::{SharedSource, layer_source};
use crate::source::{ListedSidecars, NamedBy, RemoteContent, map_concurrently, name_of};

/// A file or a table: the path that its id is derived from, and the result of opening it.
pub(super) type Opened = (PathBuf, (InPlace, Result<SharedSource, Error>));

impl Opener {
    /// Opens the URLs of the command line. A named file must open; one found under a prefix need not.
    pub(super) fn open_urls(
        &self,
        urls: &[Sensitive],
    ) -> Result<impl Iterator<Item = Opened>, Error> {
        // Each file, with the listing that it was found in.
        let mut files: Vec<(Location, Option<Arc<ListedSidecars>>)> = Vec::new();
        let mut databases = Vec::new();
        for url in urls {
            if is_database_url(url.reveal()) {
                databases.extend(self.open_database(url.reveal())?);
                continue;
            }
            let location = Location::parse(url.reveal())?;
            let below = self
                .files
                .remote
                .files_below(&location)
                .map_err(|error| error.behind(&location))?;
            match below {
                Some((below, listed)) => {
                    files.extend(below.into_iter().map(|file| (file, Some(Arc::clone(&listed)))));
                }
                None if files.iter().any(|(known, _)| *known == location) => {}
                None => files.push((location, None)),
            }
        }
        let mut all = BTreeMap::new();
        let opened = map_concurrently(&files, |(location, listed)| {
            self.tables_at(location, listed.as_ref())
        });
        for ((location, listed), tables) in files.iter().zip(opened) {
            for (mut name, (file, source)) in tables {
                match &source {
                    Err(error) if listed.is_none() => return Err(error.behind(location)),
                    Err(error) if file.is_left_out_for(error) => continue,
                    _ => {}
                }
                // URLs may differ in port or query alone.
                while all.contains_key(&name) {
                    name.as_mut_os_string().push("_");
                }
                all.insert(name, (file, source));
            }
        }
        for (mut name, table) in databases {
            let is_same = |known: &InPlace| {
                (&known.in_database, &known.table) == (&table.0.in_database, &table.0.table)
            };
            while all.get(&name).is_some_and(|(known, _)| !is_same(known)) {
                name.as_mut_os_string().push("_");
            }
            all.insert(name, table);
        }
        Ok(all.into_iter())
    }

    fn tables_at(&self, location: &Location, listed: Option<&Arc<ListedSidecars>>) -> Vec<Opened> {
        let file = InPlace::new(name_of(location), Some(location.clone()), PathBuf::new());
        let content =
            self.files.fetch_content(location, NamedBy::Operator, listed, &file.options());
        let tables = match &content {
            Ok(RemoteContent::Downloaded(download)) => {
                file.tables(&download.path, &self.files.limits)
            }
            _ => vec![(file.path.clone(), file)],
        };
        let open = |(name, table): (PathBuf, InPlace)| {
            let content = content.as_ref().map_err(Error::clone);
            let source =
                content.and_then(|content| self.files.open_content(content, &table.options()));
            (name, (table, source.map(layer_source)))
        };
        tables.into_iter().map(open).collect()
    }
}
