//! The data folder. `docs/store.md` describes its format.
//!
//! A layer changes by one rename of its record, after everything that the record names is on disk.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use tilery_config::{Limits, Quota};

use super::record::{Record, parse_record};
use super::shared_store::SharedStore;
use super::upload::Upload;
use crate::Error;
use crate::durable::{confirm, remove_durably, sync_folder_of, write_durably};

const FORMAT: u64 = 1;
pub(super) const MARKER: &str = "store.json";
pub(super) const LAYERS: &str = "layers";
pub(super) const STYLES: &str = "styles";
pub(super) const SOURCES: &str = "sources";
pub(super) const DERIVED: &str = "derived";
pub(super) const DEMO: &str = "demo";
pub(super) const FOLDERS: [&str; 4] = [LAYERS, STYLES, SOURCES, DERIVED];
/// What precedes the id in the name of a record whose layer is deleted, until its style is too.
pub(super) const DELETED: &str = ".tmp-deleted-";

#[derive(Debug)]
pub(crate) struct Store {
    root: PathBuf,
    _lock: Option<File>,
    pub(super) quota: Quota,
    /// Where records, styles and uploads are if replicas share them. The folder then holds only copies.
    pub(super) shared: Option<SharedStore>,
}

impl Store {
    pub(crate) fn open(root: &Path, limits: &Limits) -> Result<Self, Error> {
        let failed = |cause: &dyn std::fmt::Display| {
            Error::Internal(format!("the data folder {}: {cause}", root.display()))
        };
        fs::create_dir_all(root).map_err(|error| failed(&error))?;
        let lock = File::open(root).map_err(|error| failed(&error))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => failed(
                &"another Tilery is using it; stop that one, or choose another with --data-dir",
            ),
            TryLockError::Error(error) => failed(&error),
        })?;
        let root = std::path::absolute(root)?;
        let quota = Quota::new(limits.disk_quota(), FOLDERS.map(|name| root.join(name)).into());
        let store = Self { root, _lock: Some(lock), quota, shared: None };
        store.check_format().map_err(|error| failed(&error))?;
        Ok(store)
    }

    /// A view that takes no lock and touches nothing.
    pub(crate) fn for_reading(root: &Path) -> Self {
        Self { root: root.to_owned(), _lock: None, quota: Quota::default(), shared: None }
    }

    fn check_format(&self) -> io::Result<()> {
        let (marker, folders) = (self.root.join(MARKER), FOLDERS.map(|name| self.root.join(name)));
        match self.check_marker() {
            Ok(()) => {}
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            // Sweeping would remove someone's own files.
            Err(_)
                if folders.iter().any(|folder| {
                    folder.read_dir().is_ok_and(|mut entries| entries.next().is_some())
                }) =>
            {
                return Err(io::Error::other(format!(
                    "it holds folders with the names that a store uses, but no {MARKER}; choose an empty folder"
                )));
            }
            Err(_) => write_durably(&marker, new_marker().as_bytes())?,
        }
        folders.iter().try_for_each(fs::create_dir_all)?;
        sync_folder_of(&marker)?;
        sync_folder_of(&self.root)
    }

    fn check_marker(&self) -> io::Result<()> {
        check_marker(&fs::read(self.root.join(MARKER))?)
    }

    /// Where it is, for a command's messages.
    pub(super) fn name(&self) -> String {
        let shared = self.shared.as_ref().map(|shared| shared.location().to_string());
        shared.unwrap_or_else(|| self.root.display().to_string())
    }

    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    pub(crate) fn source_path(&self, file: &str) -> PathBuf {
        self.root.join(SOURCES).join(file)
    }

    /// The stem of the files that can be rebuilt from a source.
    pub(crate) fn derived_stem(&self, name: &str) -> PathBuf {
        self.root.join(DERIVED).join(name)
    }

    pub(crate) fn begin_upload(&self, size: usize) -> Result<Upload, Error> {
        self.quota.check(size)?;
        Ok(Upload::new_in(&self.root.join(SOURCES), &self.quota)?)
    }

    /// Every record, or why it cannot be read.
    pub(crate) fn records(&self) -> Result<BTreeMap<String, Result<Record, Error>>, Error> {
        if let Some(shared) = &self.shared {
            return Ok(shared.records());
        }
        let files = self.files(LAYERS)?.into_iter();
        Ok(files
            .filter_map(|(name, path)| {
                Some((name.strip_suffix(".json")?.to_owned(), read_record(&path)))
            })
            .collect())
    }

    /// One record, if there is one.
    pub(crate) fn record(&self, id: &str) -> Option<Result<Record, Error>> {
        if let Some(shared) = &self.shared {
            return shared.read(LAYERS, id).map(|bytes| parse_record(&bytes));
        }
        let path = Some(self.json_path(LAYERS, id)).filter(|path| path.exists())?;
        let unreadable = |error| Error::Unusable(format!("the data folder: {error}"));
        Some(self.check_marker().map_err(unreadable).and_then(|()| read_record(&path)))
    }

    pub(crate) fn write_record(&self, id: &str, record: &Record) -> Result<(), Error> {
        self.write(LAYERS, id, serde_json::to_vec_pretty(record).map_err(io::Error::other)?)
    }

    /// Removes a record, and then its style. A style that stays behind goes when its id is next used.
    pub(crate) fn remove_layer(&self, id: &str) -> Result<(), Error> {
        let record = self.json_path(LAYERS, id);
        let deleted = record.with_file_name(format!("{DELETED}{id}"));
        // On a full disk even a new name may find no room.
        let is_marked = self.shared.is_none() && fs::rename(&record, &deleted).is_ok();
        if is_marked {
            confirm(&record);
        } else {
            self.remove(LAYERS, id)?;
        }
        self.remove_style(id).ok();
        is_marked.then(|| fs::remove_file(deleted));
        Ok(())
    }

    pub(crate) fn read_style(&self, id: &str) -> Option<Vec<u8>> {
        match &self.shared {
            Some(shared) => shared.read(STYLES, id).map(Vec::from),
            None => fs::read(self.json_path(STYLES, id)).ok(),
        }
    }

    pub(crate) fn write_style(&self, id: &str, style: &serde_json::Value) -> Result<(), Error> {
        // Removing needs no room.
        if style.as_object().is_some_and(serde_json::Map::is_empty) {
            return self.remove_style(id);
        }
        self.write(STYLES, id, format!("{style:#}").into())
    }

    pub(crate) fn remove_style(&self, id: &str) -> Result<(), Error> {
        self.remove(STYLES, id)
    }

    fn write(&self, folder: &'static str, id: &str, json: Vec<u8>) -> Result<(), Error> {
        if let Some(shared) = &self.shared {
            return shared.write(folder, id, json.into());
        }
        self.quota.check(json.len())?;
        Ok(write_durably(&self.json_path(folder, id), &json)?)
    }

    fn remove(&self, folder: &'static str, id: &str) -> Result<(), Error> {
        match &self.shared {
            Some(shared) => shared.remove(folder, id),
            None => Ok(remove_durably(&self.json_path(folder, id))?),
        }
    }

    pub(super) fn files(&self, folder: &str) -> io::Result<Vec<(String, PathBuf)>> {
        let entries = self.root.join(folder).read_dir()?;
        entries
            .map(|entry| {
                entry.map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path()))
            })
            .collect()
    }

    fn json_path(&self, folder: &str, id: &str) -> PathBuf {
        self.root.join(folder).join(format!("{id}.json"))
    }
}

pub(super) fn new_marker() -> String {
    format!("{{\"format\": {FORMAT}}}\n")
}

pub(super) fn check_marker(json: &[u8]) -> io::Result<()> {
    let marker = serde_json::from_slice::<serde_json::Value>(json);
    match marker.ok().and_then(|marker| marker["format"].as_u64()) {
        Some(FORMAT) => Ok(()),
        Some(other) => Err(io::Error::other(format!(
            "it has store format {other}, and this version reads {FORMAT}; upgrade Tilery"
        ))),
        None => Err(io::Error::other(format!("its {MARKER} names no store format"))),
    }
}

fn read_record(path: &Path) -> Result<Record, Error> {
    parse_record(&fs::read(path)?)
}
