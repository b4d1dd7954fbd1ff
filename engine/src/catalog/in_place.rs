//! Files and folders that are served where they lie.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use tilery_config::{Limits, Sensitive};
use tilery_remote::Location;

use super::entry::{Entry, Origin};
use super::{Catalog, Data, UploadOptions, discovery};
use crate::Error;

/// A file, or one of its several tables.
#[derive(Clone, Debug)]
pub(super) struct InPlace {
    /// Of a remote file, its host and the segments of its path.
    pub(super) path: PathBuf,
    pub(super) table: Option<String>,
    pub(super) location: Option<Location>,
}

impl InPlace {
    pub(super) fn options(&self) -> UploadOptions {
        let stem = self.path.file_stem().unwrap_or_default().to_string_lossy();
        let title = self.table.as_ref().map_or(stem.to_string(), |table| format!("{stem} {table}"));
        UploadOptions { title: Some(title), table: self.table.clone(), ..UploadOptions::default() }
    }

    /// Each table of a file, under the path that its id is made from. `bytes` is where it can be read.
    pub(super) fn tables(&self, bytes: &Path, limits: &Limits) -> Vec<(PathBuf, Self)> {
        let (path, own) = (&self.path, |table| Self { table, ..self.clone() });
        let may_have_tables = !discovery::is_raster_name(path);
        let tables =
            may_have_tables.then(|| tilery_vector::table_names(bytes, limits).ok()).flatten();
        let Some(tables) = tables.filter(|tables| tables.len() > 1) else {
            return vec![(path.clone(), own(None))];
        };
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let extension = path.extension().unwrap_or_default().to_string_lossy();
        let named = |(index, table): (usize, String)| {
            let name = format!("{stem}-{}.{extension}-{index}", table.replace('/', "-"));
            (path.with_file_name(name), own(Some(table)))
        };
        tables.into_iter().enumerate().map(named).collect()
    }
}

impl Catalog {
    /// A file that was named must open. One that was only found in a folder is listed with its
    /// fault, unless it is no geographic data at all, as many a CSV or JSON file is not.
    pub(super) fn add_in_place(&self, named: &[PathBuf], urls: &[Sensitive]) -> Result<(), Error> {
        let (mut paths, mut required) = (BTreeSet::new(), BTreeSet::new());
        for path in named {
            let failed = |error| Error::Unusable(format!("{}: {error}", path.display()));
            let path = std::path::absolute(path).map_err(failed)?;
            if path.metadata().map_err(failed)?.is_dir() {
                let root = self.opener.store.root();
                paths
                    .extend(discovery::find(&path, root, discovery::is_data_name).map_err(failed)?);
            } else {
                paths.insert(path.clone());
                required.insert(path);
            }
        }
        let open = |(name, file): (PathBuf, InPlace)| match self.open_in_place(&file) {
            Err(error) if required.contains(&file.path) => {
                Some(Err(Error::Unusable(format!("{}: {error}", file.path.display()))))
            }
            Err(error @ Error::Unrecognised(_)) if !discovery::is_raster_name(&file.path) => {
                tracing::info!(file = %file.path.display(), "a file is left out: {error}");
                None
            }
            data => Some(Ok((name, (file, data)))),
        };
        let files = paths.par_iter().flat_map(|path| {
            InPlace { path: path.clone(), table: None, location: None }
                .tables(path, &self.opener.limits)
        });
        let mut opened: BTreeMap<_, _> = files.filter_map(open).collect::<Result<_, _>>()?;
        opened.extend(self.opener.urls_in_place(urls)?);
        for (id, name) in discovery::assign_ids(&opened.keys().cloned().collect()) {
            let (file, data) = opened[name].clone();
            let layer = data.map(|data| self.layer(&id, file.options(), data));
            let entry = Entry::new(Origin::InPlace(file), layer);
            if self.entries.write().insert(id.clone(), entry).is_some() {
                tracing::warn!(
                    layer = id,
                    "a file served in place hides the stored layer with its id"
                );
            }
        }
        Ok(())
    }

    pub(super) fn open_in_place(&self, file: &InPlace) -> Result<Data, Error> {
        self.opener.in_place(&file.path, &file.options()).map_err(|error| match error {
            Error::Unusable(cause) if cause.contains("?crs=") => Error::Unusable(format!(
                "{cause}, when uploading it or defining it as a Source; a GeoTIFF, Shapefile or CSV may have a .prj instead"
            )),
            other => other,
        })
    }
}
