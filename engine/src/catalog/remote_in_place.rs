//! Remote files and bucket prefixes that are served in place.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use tilery_config::Sensitive;
use tilery_remote::{Allowed, Bucket, Location};

use super::in_place::InPlace;
use super::opener::Opener;
use crate::Error;
use crate::layer::{SharedSource, layer_source};
use crate::source::{
    RemoteContent, is_data_name, is_raster_name, is_visible, name_of, side_by_side,
};

/// A file or a table: the path that its id is derived from, and the result of opening it.
type Opened = (PathBuf, (InPlace, Result<SharedSource, Error>));

impl Opener {
    /// Opens the URLs of the command line. A named file must open; one found under a prefix need not.
    pub(crate) fn urls_in_place(
        &self,
        urls: &[Sensitive],
    ) -> Result<impl Iterator<Item = Opened>, Error> {
        let mut files: Vec<(Location, bool)> = Vec::new();
        for url in urls {
            let location = Location::parse(url.reveal())?;
            let below = self.files_below(&location).map_err(|error| error.behind(&location))?;
            match below {
                Some(below) => files.extend(below.into_iter().map(|file| (file, false))),
                None if files.iter().any(|(known, _)| *known == location) => {}
                None => files.push((location, true)),
            }
        }
        let mut all = BTreeMap::new();
        let opened = side_by_side(&files, |(location, _)| self.tables_at(location))?;
        for ((location, was_named), tables) in files.iter().zip(opened) {
            for (mut name, (file, data)) in tables {
                match &data {
                    Err(error) if *was_named => return Err(error.behind(location)),
                    Err(error @ Error::Unrecognised(_)) if !is_raster_name(&file.path) => {
                        tracing::info!(file = %location, "a file is left out: {error}");
                        continue;
                    }
                    _ => {}
                }
                // URLs may differ in port or query alone.
                while all.contains_key(&name) {
                    name.as_mut_os_string().push("_");
                }
                all.insert(name, (file, data));
            }
        }
        Ok(all.into_iter())
    }

    /// Where an operator's URL may redirect: below itself, and wherever `--allow` permits.
    pub(crate) fn allowed_for(&self, named: &Location) -> Allowed {
        match &self.files.remote.allowed {
            Allowed::Within(prefixes) => {
                Allowed::Within(prefixes.iter().chain([named]).cloned().collect())
            }
            Allowed::All => Allowed::All,
        }
    }

    /// Whether the location is a bucket prefix, and not an object.
    pub(crate) fn is_folder(&self, location: &Location) -> bool {
        let is_file = || {
            is_data_name(&name_of(location))
                || self.files.remote.head(location.clone(), &self.files.remote.allowed).is_ok()
        };
        location.is_in_bucket() && (location.is_prefix() || !is_file())
    }

    /// The data files under a prefix, or `None` if the location is a file.
    fn files_below(&self, location: &Location) -> Result<Option<Vec<Location>>, Error> {
        if !self.is_folder(location) {
            return Ok(None);
        }
        let files = Bucket::new(&self.files.remote.remote, location.clone())?.list("")?;
        if files.is_empty() {
            return Err(Error::Unusable("there is no such object, and none below it".into()));
        }
        let wanted =
            files.iter().filter(|own| is_visible(own) && is_data_name(Path::new(&own.key)));
        Ok(Some(wanted.map(|file| location.child(&file.key)).collect()))
    }

    fn tables_at(&self, location: &Location) -> Vec<Opened> {
        let file = InPlace::new(name_of(location), Some(location.clone()), PathBuf::new());
        let allowed = self.allowed_for(location);
        let head = self.files.remote.head(location.clone(), &allowed).map_err(Error::from);
        let found = head.and_then(|head| self.files.examine(head, &allowed, None));
        let tables = match &found {
            Ok(RemoteContent::Downloaded(download)) => {
                file.tables(&download.path, &self.files.limits)
            }
            _ => vec![(file.path.clone(), file)],
        };
        let open = |(name, table): (PathBuf, InPlace)| {
            let found = found.as_ref().map_err(Error::clone);
            let data = found.and_then(|found| self.files.read_found(found, &table.options()));
            (name, (table, data.map(layer_source)))
        };
        tables.into_iter().map(open).collect()
    }
}
