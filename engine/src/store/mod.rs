//! The data folder. `docs/store.md` describes its format.
//!
//! A layer changes by one rename of its record, after every file that the record refers to is on disk.

mod appearance;
mod cleanup;
mod durable;
mod migration;
mod orphans;
mod shared;
mod shared_cleanup;
mod upload;

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;
use serde::Serialize;
use tilery_config::{Limits, Quota};

pub use self::durable::{UNFINISHED, write_durably};
use self::durable::{remove_durably, sync_folder_of, sync_or_log};
use self::migration::{FORMAT, new_marker, read_marker};
use self::orphans::tombstone_name;
pub(crate) use self::shared::{DocumentKey, SharedStore, shared_store_error};
pub use self::upload::Upload;
pub(crate) use self::upload::has_content;
use crate::Error;
use crate::layer::{Content, Record, check_id, parse_record};
use crate::source::{DERIVED, DataFolder};

const MARKER: &str = "store.json";
const LAYERS: &str = "layers";
const STYLES: &str = "styles";
const SOURCES: &str = "sources";
/// The folder of tombstones: empty files that mark an upload as replaced, deleted or not yet accepted.
const DISPOSABLE: &str = "disposable";
/// The folder of uploads that have neither a record nor a tombstone.
const SET_ASIDE: &str = "set-aside";
const FOLDERS: [&str; 4] = [LAYERS, STYLES, SOURCES, DERIVED];
/// The prefix that a deleted layer's record has until its style is deleted too.
const DELETED: &str = ".tmp-deleted-";

/// The JSON documents that a layer may have in the store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum DocumentKind {
    Record,
    Style,
    /// A title and an attribution that a client has changed.
    Titles,
}

impl DocumentKind {
    fn folder(self) -> &'static str {
        match self {
            Self::Record => LAYERS,
            // Each folder of a bucket costs a request a second.
            Self::Style | Self::Titles => STYLES,
        }
    }

    /// What follows the layer's id in the document's name. No id has an `@`.
    fn suffix(self) -> &'static str {
        if self == Self::Titles { "@titles.json" } else { ".json" }
    }

    /// The kind and the layer's id of a document in a folder.
    fn of_name<'a>(folder: &str, name: &'a str) -> Option<(Self, &'a str)> {
        let kinds = [Self::Record, Self::Style, Self::Titles].into_iter();
        let mut named = kinds.filter_map(|kind| Some((kind, name.strip_suffix(kind.suffix())?)));
        named.find(|(kind, id)| kind.folder() == folder && check_id(id).is_ok())
    }
}

/// Layers' records, styles and uploads, in a local folder or in a bucket that replicas share.
#[derive(Debug)]
pub(crate) struct Store {
    pub(crate) folder: DataFolder,
    _lock: Option<File>,
    /// The bucket, if replicas share the store. The local folder then holds only copies.
    pub(crate) shared: Option<SharedStore>,
    /// The format version that the folder had when it was opened.
    format: u64,
    /// Whether the migration from format 1 must be taken again at the next start.
    is_migration_incomplete: AtomicBool,
    /// Whether `layers/` was missing at start-up, as in a half-restored backup.
    records_were_missing: bool,
    /// Uploads of deleted layers, with their ids. A tombstone stays until no request reads its file.
    deleted: Mutex<Vec<(String, String)>>,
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
        let counted = FOLDERS.iter().chain([&SET_ASIDE]).map(|name| root.join(name));
        let mut store = Self {
            _lock: Some(lock),
            folder: DataFolder {
                root: root.clone(),
                quota: Quota::new(limits.disk_quota(), counted.collect()),
            },
            records_were_missing: !root.join(LAYERS).exists(),
            ..Self::for_reading(&root)
        };
        store.format = store.check_format().map_err(|error| failed(&error))?;
        Ok(store)
    }

    /// A read-only view, which takes no lock.
    pub(crate) fn for_reading(root: &Path) -> Self {
        Self {
            folder: DataFolder { root: root.to_owned(), quota: Quota::default() },
            _lock: None,
            shared: None,
            format: FORMAT,
            is_migration_incomplete: AtomicBool::default(),
            records_were_missing: false,
            deleted: Mutex::default(),
        }
    }

    fn check_format(&self) -> io::Result<u64> {
        let (marker, folders) =
            (self.root().join(MARKER), FOLDERS.map(|name| self.root().join(name)));
        let format = match self.check_marker() {
            Ok(format) => format,
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            // Cleanup would delete the user's own files.
            Err(_)
                if folders.iter().any(|folder| {
                    folder.read_dir().is_ok_and(|mut entries| entries.next().is_some())
                }) =>
            {
                return Err(io::Error::other(format!(
                    "it holds folders with the names that a store uses, but no {MARKER}; choose an empty folder"
                )));
            }
            Err(_) => write_durably(&marker, new_marker().as_bytes()).map(|()| FORMAT)?,
        };
        folders.iter().try_for_each(fs::create_dir_all)?;
        sync_folder_of(&marker)?;
        sync_folder_of(&self.folder.root).map(|()| format)
    }

    fn check_marker(&self) -> io::Result<u64> {
        read_marker(&fs::read(self.root().join(MARKER))?)
    }

    /// The store's path or URL, for a command's messages.
    pub(crate) fn name(&self) -> String {
        let shared = self.shared.as_ref().map(|shared| shared.location().to_string());
        shared.unwrap_or_else(|| self.root().display().to_string())
    }

    pub(crate) fn root(&self) -> &Path {
        &self.folder.root
    }

    pub(crate) fn source_path(&self, file: &str) -> PathBuf {
        self.root().join(SOURCES).join(file)
    }

    pub(crate) fn begin_upload(&self, size: usize) -> Result<Upload, Error> {
        self.folder.quota.check(size)?;
        Ok(Upload::new_in(&self.root().join(SOURCES), &self.folder.quota)?)
    }

    /// Every record by layer id, or the error from reading it.
    pub(crate) fn records(&self) -> Result<BTreeMap<String, Result<Record, Error>>, Error> {
        if let Some(shared) = &self.shared {
            let records = shared.documents(DocumentKind::Record).into_iter();
            return Ok(records.map(|(id, json)| (id, parse_record(&json))).collect());
        }
        let files = self.files(LAYERS)?.into_iter();
        Ok(files
            .filter_map(|(name, path)| {
                Some((name.strip_suffix(".json")?.to_owned(), read_record(&path)))
            })
            .collect())
    }

    /// The record of a layer, or `None` if there is no such layer.
    pub(crate) fn record(&self, id: &str) -> Option<Result<Record, Error>> {
        if let Some(shared) = &self.shared {
            return shared.read(DocumentKind::Record, id).map(|bytes| parse_record(&bytes));
        }
        let path = Some(self.json_path(DocumentKind::Record, id)).filter(|path| path.exists())?;
        let unreadable = |error| Error::Unusable(format!("the data folder: {error}"));
        Some(self.check_marker().map_err(unreadable).and_then(|_| read_record(&path)))
    }

    /// Gives an upload its permanent name. A tombstone marks it as deletable until a record refers to it.
    pub(crate) fn persist_upload(
        &self,
        id: &str,
        upload: Upload,
    ) -> Result<(Content, PathBuf), Error> {
        let file = upload.permanent_name();
        // A replica's folder holds only copies; `SharedStore::publish` writes the tombstone.
        if self.shared.is_none() {
            File::create(self.new_tombstone(&file, id)?)?;
        }
        upload.keep().inspect_err(|_| self.discard_upload(id, &file))
    }

    /// Undoes [`Self::persist_upload`] for a file that no record refers to.
    pub(crate) fn discard_upload(&self, id: &str, file: &str) {
        if remove_durably(&self.source_path(file)).is_ok() {
            fs::remove_file(self.tombstone_path(file, id)).ok();
        }
    }

    /// Writes a record. It names the upload that it replaces, which authorises cleanup to delete that.
    pub(crate) fn write_record(
        &self,
        id: &str,
        record: &Record,
        if_exists: IfExists,
    ) -> Result<(), Error> {
        let replaced = self.upload_of(id).filter(|file| Some(&**file) != record.upload());
        let stored = StoredRecord { record, replaces: replaced.as_deref() };
        let json = serde_json::to_vec_pretty(&stored).map_err(io::Error::other)?;
        self.write(DocumentKind::Record, id, json, if_exists)?;
        // The record is written, so failures here are ignored. Cleanup removes a stale tombstone.
        match (&self.shared, record.upload()) {
            (Some(shared), file) => {
                file.map(|file| shared.remove_tombstone(file, id));
                // Other replicas read the old file for a while, and the record may change again.
                replaced.map(|file| shared.add_tombstone(&file, id));
            }
            (None, file) => drop(file.map(|file| remove_durably(&self.tombstone_path(file, id)))),
        }
        Ok(())
    }

    /// Removes a layer's record, and then its style. A leftover style is removed when the id is reused.
    pub(crate) fn remove_layer(&self, id: &str) -> Result<(), Error> {
        let (record, upload) = (self.json_path(DocumentKind::Record, id), self.upload_of(id));
        let deleted = record.with_file_name(format!("{DELETED}{id}"));
        // On a full disk even a rename may fail.
        let is_marked = self.shared.is_none() && fs::rename(&record, &deleted).is_ok();
        if is_marked {
            sync_or_log(&record);
        } else {
            self.remove(DocumentKind::Record, id)?;
        }
        self.remove_appearance(id).ok();
        // Without a tombstone, a file that outlives this process would be set aside, not deleted.
        match (&self.shared, upload) {
            (Some(shared), Some(file)) => drop(shared.add_tombstone(&file, id)),
            (None, Some(file)) => {
                self.new_tombstone(&file, id).and_then(File::create).ok();
                self.deleted.lock().push((file, id.into()));
            }
            (_, None) => {}
        }
        is_marked.then(|| fs::remove_file(deleted));
        Ok(())
    }

    fn upload_of(&self, id: &str) -> Option<String> {
        valid_upload(&self.record(id)?.ok()?)
    }

    fn tombstone_path(&self, file: &str, id: &str) -> PathBuf {
        self.root().join(DISPOSABLE).join(tombstone_name(file, id))
    }

    fn new_tombstone(&self, file: &str, id: &str) -> io::Result<PathBuf> {
        fs::create_dir_all(self.root().join(DISPOSABLE)).map(|()| self.tombstone_path(file, id))
    }

    /// Reads a file beside `store.json`, if it exists.
    pub(crate) fn read_top_level(&self, name: &str) -> Result<Option<Vec<u8>>, Error> {
        if let Some(shared) = &self.shared {
            return Ok(shared.bucket.get(name).map_err(shared_store_error)?.map(Vec::from));
        }
        match fs::read(self.root().join(name)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            read => Ok(Some(read?)),
        }
    }

    pub(crate) fn write_top_level(&self, name: &str, json: Vec<u8>) -> Result<(), Error> {
        match &self.shared {
            Some(shared) => shared.bucket.put(name, json).map_err(shared_store_error),
            None => Ok(write_durably(&self.root().join(name), &json)?),
        }
    }

    /// Only a bucket enforces `if_exists` here. A local store has one process, whose catalog checks it.
    fn write(
        &self,
        kind: DocumentKind,
        id: &str,
        json: Vec<u8>,
        if_exists: IfExists,
    ) -> Result<(), Error> {
        if let Some(shared) = &self.shared {
            return shared.write(kind, id, json.into(), if_exists);
        }
        self.folder.quota.check(json.len())?;
        Ok(write_durably(&self.json_path(kind, id), &json)?)
    }

    fn remove(&self, kind: DocumentKind, id: &str) -> Result<(), Error> {
        match &self.shared {
            Some(shared) => shared.remove(kind, id),
            None => Ok(remove_durably(&self.json_path(kind, id))?),
        }
    }

    fn files(&self, folder: &str) -> io::Result<Vec<(String, PathBuf)>> {
        let entries = self.root().join(folder).read_dir()?;
        entries
            .map(|entry| {
                entry.map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path()))
            })
            .collect()
    }

    fn json_path(&self, kind: DocumentKind, id: &str) -> PathBuf {
        self.root().join(kind.folder()).join(format!("{id}{}", kind.suffix()))
    }
}

#[derive(Serialize)]
struct StoredRecord<'a> {
    #[serde(flatten)]
    record: &'a Record,
    #[serde(skip_serializing_if = "Option::is_none")]
    replaces: Option<&'a str>,
}

/// The upload that a record refers to, if its name is safe to use as a path.
fn valid_upload(record: &Record) -> Option<String> {
    record.upload().filter(|file| check_id(file).is_ok()).map(str::to_owned)
}

fn read_record(path: &Path) -> Result<Record, Error> {
    parse_record(&fs::read(path)?)
}

/// What a write does if its layer or style exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IfExists {
    /// Overwrite the existing one.
    Replace,
    /// Fail with [`Error::Exists`], and change nothing.
    Refuse,
}

impl IfExists {
    /// Fails if the document `exists` and may not be replaced.
    pub(crate) fn check(self, exists: bool, kind: DocumentKind, id: &str) -> Result<(), Error> {
        let what = match kind {
            DocumentKind::Record => "a layer",
            DocumentKind::Style | DocumentKind::Titles => "a saved style for",
        };
        match self {
            Self::Refuse if exists => Err(Error::Exists(format!(
                "there is already {what} \"{id}\", and If-None-Match: * forbids replacing it"
            ))),
            _ => Ok(()),
        }
    }
}
