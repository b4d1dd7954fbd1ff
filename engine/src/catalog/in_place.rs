//! Local files and folders that are served in place, without being copied to the store.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;
use tilery_config::{Limits, Sensitive};
use tilery_postgis::{Address, SpatialColumn};
use tilery_remote::Location;

use super::Catalog;
use super::entry::{Entry, Origin};
use super::refresh::Swap;
use super::remote_in_place::Opened;
use super::style_file::StyleFile;
use crate::Error;
use crate::layer::Record;
use crate::source::{
    FolderListing, LayerOptions, PackedRasters, describe_contents, is_cube_name, is_data_name,
    is_raster_name, is_zarr_store, keep_allowed_folders,
};

/// A file that is served in place, or one table of a file that has several.
#[derive(Clone, Debug)]
pub(super) struct InPlace {
    /// The local path; for a remote file, its host and path segments.
    pub(super) path: PathBuf,
    /// The table to read, if the file has several.
    pub(super) table: Option<String>,
    /// The table's name, if the file had exactly one at start-up.
    pub(super) only_table: Option<String>,
    pub(super) location: Option<Location>,
    /// For a table of a database, its address and its spatial column.
    pub(super) in_database: Option<Box<(Address, SpatialColumn)>>,
    /// The command-line argument that led to a local file: its path, or a folder above it.
    pub(super) argument: PathBuf,
    /// The file's content, if it is a MapLibre style.
    pub(super) style: Option<Arc<StyleFile>>,
}

impl InPlace {
    pub(super) fn new(path: PathBuf, location: Option<Location>, argument: PathBuf) -> Self {
        Self {
            path,
            table: None,
            only_table: None,
            location,
            in_database: None,
            argument,
            style: None,
        }
    }

    /// Whether the file or table is on another machine.
    pub(super) fn is_remote(&self) -> bool {
        self.location.is_some() || self.in_database.is_some()
    }

    fn stem(&self) -> String {
        let path = tilery_vector::without_gz(&self.path);
        path.file_stem().unwrap_or_default().to_string_lossy().into()
    }

    /// The definition in the file, if it is a valid MapLibre style.
    pub(super) fn record(&self) -> Option<&Record> {
        self.style.as_ref()?.record.as_ref().ok()
    }

    pub(super) fn options(&self) -> LayerOptions {
        let stem = self.stem();
        if let Some(Record { options, .. }) = self.record() {
            return LayerOptions { title: options.title.clone().or(Some(stem)), ..options.clone() };
        }
        let title = self.table.as_ref().map_or(stem.clone(), |table| format!("{stem} {table}"));
        let title = self.in_database.as_deref().map_or(title, |(_, column)| column.name());
        LayerOptions { title: Some(title), table: self.table.clone(), ..LayerOptions::default() }
    }

    /// Whether a file that was found in a folder or under a prefix gets no layer for this error, which
    /// is then logged. Many CSV and JSON files are not geographic data.
    pub(super) fn is_left_out_for(&self, error: &Error) -> bool {
        let is_other_data = matches!(error, Error::Unrecognised(_) | Error::NotGeographic(_));
        let is_left_out = is_other_data && !is_raster_name(&self.path);
        if is_left_out {
            let file =
                self.location.as_ref().map_or(self.path.display().to_string(), Location::to_string);
            tracing::info!(%file, "a file is left out: {error}");
        }
        is_left_out
    }

    /// Each table of the file, with the path that its id is derived from. `local_copy` is read for them.
    pub(super) fn tables(&self, local_copy: &Path, limits: &Limits) -> Vec<(PathBuf, Self)> {
        let (path, with_table) = (&self.path, |table| Self { table, ..self.clone() });
        let may_have_tables = !is_raster_name(path);
        let tables =
            may_have_tables.then(|| tilery_vector::table_names(local_copy, limits).ok()).flatten();
        let mut tables = tables.unwrap_or_default();
        let packed = may_have_tables.then(|| PackedRasters::at(local_copy)).flatten();
        if tables.len() < 2 && packed.is_none() {
            return vec![(path.clone(), Self { only_table: tables.pop(), ..self.clone() })];
        }
        let stem = self.stem();
        let extension = path.extension().unwrap_or_default().to_string_lossy();
        let tables = match packed {
            Some(packed) => packed.tables(tables, limits),
            None => tables.into_iter().map(Some).collect(),
        };
        let named = |(index, table): (usize, Option<String>)| {
            let Some(table) = table else { return (path.clone(), self.clone()) };
            let name = format!("{stem}-{}.{extension}-{index}", table.replace('/', "-"));
            (path.with_file_name(name), with_table(Some(table)))
        };
        tables.into_iter().enumerate().map(named).collect()
    }
}

impl Catalog {
    /// Adds the files, folders and URLs of the command line. A file that is named must open. One that
    /// is found in a folder is listed with its error, or skipped if it is not geographic data.
    pub(super) fn add_in_place(
        &self,
        arguments: &[PathBuf],
        urls: &[Sensitive],
    ) -> Result<(), Error> {
        let (mut paths, mut folders) = (BTreeMap::new(), Vec::new());
        for path in arguments {
            let failed = |error| Error::Unusable(format!("{}: {error}", path.display()));
            let path = std::path::absolute(path).map_err(failed)?;
            if path.metadata().map_err(failed)?.is_dir() && !is_zarr_store(&path) {
                let watcher = &self.files().watcher;
                if !self.files().is_for_command {
                    watcher.follow(&path);
                }
                let (_, found) = FolderListing::of(watcher, &path, is_data_name).map_err(failed)?;
                let mut files = found.into_iter().map(|(file, _)| file).collect();
                let allowed = self.files().served.and_named(&path).map_err(failed)?;
                keep_allowed_folders(&mut files, &allowed);
                for file in files {
                    paths.entry(file).or_insert_with(|| path.clone());
                }
                folders.push((path, allowed));
            } else {
                paths.insert(path.clone(), path);
            }
        }
        let open = |(name, file): (PathBuf, InPlace)| match self.opener.open_in_place(&file) {
            Err(error) if file.argument == file.path && file.record().is_none() => {
                Some(Err(Error::Unusable(format!("{}: {error}", file.path.display()))))
            }
            _ if file.argument != file.path && !self.is_finished(&file.path) => None,
            Err(error) if file.is_left_out_for(&error) => None,
            source => Some(Ok((name, (file, source)))),
        };
        let files = paths
            .into_par_iter()
            .flat_map(|(path, argument)| self.local_tables(InPlace::new(path, None, argument)));
        let mut opened: BTreeMap<_, _> = files.filter_map(open).collect::<Result<_, _>>()?;
        for (folder, allowed) in folders {
            let mut within = opened.values().filter(|(file, _)| file.path.starts_with(&folder));
            if !within.any(|(_, source)| source.is_ok()) {
                let contents = describe_contents(&folder, self.store().root(), &allowed);
                tracing::warn!(
                    folder = %folder.display(),
                    "a folder has nothing to serve yet: {contents}. Only finished rasters, cubes, \
                     vector files and archives of tiles become layers"
                );
            }
        }
        opened.extend(self.opener.open_urls(urls)?);
        let files: Vec<_> = opened.iter().map(|(name, (file, _))| (name.as_path(), file)).collect();
        for (id, (file, source)) in
            self.file_ids(&files, None)?.into_iter().zip(opened.into_values())
        {
            let layer = source.map(|source| self.layer(&id, file.options(), source));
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

    /// Whether a file of a served folder has no writer. If it has, the watcher reports it later.
    fn is_finished(&self, path: &Path) -> bool {
        let checked = self.files().watcher.check_finished(path);
        checked
            .inspect_err(|error| tracing::info!(file = %path.display(), "a file waits: {error}"))
            .is_ok()
    }

    /// The ids and entries of the local files in place that have one of these paths.
    fn entries_of(&self, paths: &BTreeMap<PathBuf, PathBuf>) -> Vec<(String, InPlace, Entry)> {
        let of_file = |(id, entry): (&String, &Entry)| match &entry.origin {
            Origin::InPlace(file) if !file.is_remote() && paths.contains_key(&file.path) => {
                Some((id.clone(), file.clone(), entry.clone()))
            }
            _ => None,
        };
        self.entries.read().iter().filter_map(of_file).collect()
    }

    /// Adds, reopens or removes the layers of some files, each given with its served folder. Blocks.
    pub(super) fn update_files(
        &self,
        mut paths: BTreeMap<PathBuf, PathBuf>,
    ) -> Result<Vec<Swap>, Error> {
        let watcher = &self.files().watcher;
        paths.retain(|path, _| !watcher.is_changing(path));
        if paths.is_empty() {
            return Ok(Vec::new());
        }
        // A request may have opened a file again already.
        let current: HashMap<_, _> = (self.entries_of(&paths).into_iter())
            .filter(|(.., entry)| !entry.is_stale())
            .filter_map(|(_, file, entry)| Some(((file.path, file.table), entry.layer.ok()?)))
            .collect();
        let is_served = |&(path, folder): &(&PathBuf, &PathBuf)| {
            let (mut kept, allowed) = (vec![path.clone()], self.files().served.and_named(folder));
            let is_allowed = |allowed| {
                keep_allowed_folders(&mut kept, &allowed);
                !kept.is_empty()
            };
            watcher.is_listed(path) && allowed.is_ok_and(is_allowed)
        };
        let open = |(name, file): (PathBuf, InPlace)| {
            let source = match current.get(&(file.path.clone(), file.table.clone())) {
                Some(layer) => Ok(layer.source.clone()),
                None => self.opener.open_in_place(&file),
            };
            (name, (file, source))
        };
        let tables = paths.par_iter().filter(is_served).flat_map(|(path, folder)| {
            self.local_tables(InPlace::new(path.clone(), None, folder.clone()))
        });
        let mut opened: Vec<Opened> = tables.map(open).collect();
        paths.retain(|path, _| self.is_finished(path));
        opened.retain(|(_, (file, source))| {
            paths.contains_key(&file.path)
                && !source.as_ref().is_err_and(|error| file.is_left_out_for(error))
        });
        let _guard = self.writing.lock();
        let vacated = self.entries_of(&paths).into_iter().map(|(id, ..)| id).collect();
        self.install_files(opened, &vacated)
    }

    /// Gives open files their ids and entries, in place of the entries `vacated`. The caller holds the
    /// write lock.
    pub(super) fn install_files(
        &self,
        opened: Vec<Opened>,
        vacated: &HashSet<String>,
    ) -> Result<Vec<Swap>, Error> {
        let files: Vec<_> = opened.iter().map(|(name, (file, _))| (name.as_path(), file)).collect();
        let ids = self.file_ids(&files, Some(vacated))?;
        let mut entries: BTreeMap<_, _> = vacated.iter().map(|id| (id.clone(), None)).collect();
        for (id, (_, (file, source))) in ids.into_iter().zip(opened) {
            match &source {
                Err(error) if file.record().is_none() => {
                    tracing::warn!(layer = id, "a layer cannot be served: {error}");
                }
                _ => tracing::info!(layer = id, file = %file.path.display(), "file served"),
            }
            let layer = source.map(|source| self.layer(&id, file.options(), source));
            entries.insert(id, Some(Entry::new(Origin::InPlace(file), layer)));
        }
        let mut swaps = Vec::new();
        for (id, new) in &entries {
            let new = new.clone().or_else(|| {
                tracing::info!(layer = id, "a layer's file is gone");
                self.uncovered(id)
            });
            let old = match new.clone() {
                Some(entry) => self.entries.write().insert(id.clone(), entry),
                None => self.entries.write().remove(id),
            };
            swaps.push(Swap::between(old.as_ref(), new.as_ref()));
        }
        self.rebuild_after(entries.keys().map(String::as_str));
        Ok(swaps)
    }

    /// An unreadable file counts as one table, so that opening it reports the error.
    fn local_tables(&self, file: InPlace) -> Vec<(PathBuf, InPlace)> {
        let (files, file) = (self.files(), self.opener.with_style(file));
        let list = || {
            let allowed = files.served.and_named(&file.argument).ok()?;
            let snapshot = files.snapshot(&*files.source(&file.path, &allowed).ok()?).ok()?;
            let bytes = snapshot.as_ref().map_or(&file.path, |snapshot| &snapshot.path);
            Some(file.tables(bytes, &files.limits))
        };
        let tables =
            (!is_raster_name(&file.path) && !is_cube_name(&file.path)).then(list).flatten();
        tables.unwrap_or_else(|| vec![(file.path.clone(), file)])
    }
}
