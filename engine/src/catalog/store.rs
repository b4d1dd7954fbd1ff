//! The data folder. `docs/store.md` describes its format.
//!
//! A layer changes by one rename of its record, after everything that the record names is on disk.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::shared_store::SharedStore;
use crate::Error;

const FORMAT: u64 = 1;
pub(super) const MARKER: &str = "store.json";
pub(super) const LAYERS: &str = "layers";
pub(super) const STYLES: &str = "styles";
pub(super) const SOURCES: &str = "sources";
const DERIVED: &str = "derived";
/// How every unfinished file's name starts. No id or source starts with a dot.
const UNFINISHED: &str = ".tmp";

const UNUSED_LIFE: std::time::Duration = std::time::Duration::from_hours(7 * 24);

/// What a stored layer is made of.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type")]
pub(crate) enum Content {
    /// A file in the store.
    Upload { file: String, blake3: String },
    /// A file elsewhere.
    Source { url: String },
    /// Other layers, or the files in a folder.
    Mosaic {
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        layers: Vec<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        url: Option<String>,
    },
    /// Other layers, from the bottom up.
    Stack { layers: Vec<Stacked> },
    /// Two other layers, and the overlay's parameters.
    Overlay { op: String, left: String, right: String, settings: serde_json::Value },
}

/// A layer in a stack.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Stacked {
    pub(crate) id: String,
    #[serde(default)]
    pub(crate) style: serde_json::Map<String, serde_json::Value>,
}

/// What a user says about a layer beside its content.
#[derive(Clone, Debug, Default, Serialize, Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct UploadOptions {
    /// The coordinate system of a file that names none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub crs: Option<String>,
    /// The table to read, of a vector file that has several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub table: Option<String>,
    /// The encoding of a vector file's text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encoding: Option<String>,
    /// A name for people.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// Credit for the data.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attribution: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Record {
    #[serde(flatten)]
    pub(crate) content: Content,
    #[serde(flatten)]
    pub(crate) options: UploadOptions,
}

/// A request's body on its way to disk. Dropping it removes the file.
#[derive(Debug)]
pub struct Upload {
    file: NamedTempFile,
    hasher: blake3::Hasher,
}

impl Upload {
    /// Appends bytes. It blocks on the disk.
    pub fn write(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.hasher.update(bytes);
        Ok(self.file.write_all(bytes)?)
    }

    pub(crate) fn path(&self) -> &Path {
        self.file.path()
    }

    /// Makes the file durable under its lasting name. Until a record names it, it counts as left over.
    pub(crate) fn keep(self) -> Result<(Content, PathBuf), Error> {
        self.file.as_file().sync_all()?;
        let unique = self
            .path()
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .replacen(UNFINISHED, "", 1);
        let blake3 = self.hasher.finalize().to_hex().to_string();
        let file = format!("{}-{unique}", &blake3[..16]);
        let path = self.path().with_file_name(&file);
        self.file.persist(&path).map_err(|error| error.error)?;
        sync_folder_of(&path)?;
        Ok((Content::Upload { file, blake3 }, path))
    }
}

#[derive(Debug)]
pub(crate) struct Store {
    root: PathBuf,
    _lock: Option<File>,
    /// Where records, styles and uploads are if replicas share them. The folder then holds only copies.
    pub(super) shared: Option<SharedStore>,
}

impl Store {
    pub(crate) fn open(root: &Path) -> Result<Self, Error> {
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
        let store = Self { root: std::path::absolute(root)?, _lock: Some(lock), shared: None };
        store.check_format().map_err(|error| failed(&error))?;
        Ok(store)
    }

    /// A view that takes no lock and touches nothing.
    pub(crate) fn for_reading(root: &Path) -> Self {
        Self { root: root.to_owned(), _lock: None, shared: None }
    }

    fn check_format(&self) -> io::Result<()> {
        let (marker, folders) = (
            self.root.join(MARKER),
            [LAYERS, STYLES, SOURCES, DERIVED].map(|name| self.root.join(name)),
        );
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

    pub(crate) fn begin_upload(&self) -> Result<Upload, Error> {
        Ok(Upload {
            file: NamedTempFile::new_in(self.root.join(SOURCES))?,
            hasher: blake3::Hasher::new(),
        })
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

    pub(crate) fn remove_record(&self, id: &str) -> Result<(), Error> {
        self.remove(LAYERS, id)
    }

    pub(crate) fn read_style(&self, id: &str) -> Option<Vec<u8>> {
        match &self.shared {
            Some(shared) => shared.read(STYLES, id).map(Vec::from),
            None => fs::read(self.json_path(STYLES, id)).ok(),
        }
    }

    pub(crate) fn write_style(&self, id: &str, style: &serde_json::Value) -> Result<(), Error> {
        self.write(STYLES, id, format!("{style:#}").into())
    }

    pub(crate) fn remove_style(&self, id: &str) -> Result<(), Error> {
        self.remove(STYLES, id)
    }

    fn write(&self, folder: &'static str, id: &str, json: Vec<u8>) -> Result<(), Error> {
        match &self.shared {
            Some(shared) => shared.write(folder, id, json.into()),
            None => Ok(write_durably(&self.json_path(folder, id), &json)?),
        }
    }

    fn remove(&self, folder: &'static str, id: &str) -> Result<(), Error> {
        match &self.shared {
            Some(shared) => shared.remove(folder, id),
            None => remove_durably(&self.json_path(folder, id)),
        }
    }

    /// Removes what an interrupted write left. `sources` are the files that records name, if all are known.
    pub(crate) fn sweep(&self, sources: Option<&HashSet<&str>>) -> Result<(), Error> {
        for folder in [LAYERS, STYLES, SOURCES, DERIVED] {
            for (name, path) in self.files(folder)? {
                let is_orphan = folder == SOURCES
                    && sources.is_some_and(|sources| !sources.contains(name.as_str()));
                if folder == DERIVED && name.starts_with(UNFINISHED) && path.is_dir() {
                    fs::remove_dir_all(path).ok();
                } else if name.starts_with(UNFINISHED) || is_orphan {
                    fs::remove_file(path).ok();
                }
            }
        }
        Ok(())
    }

    /// Removes old derived files that belong to none of `stems`. Newer ones stay, since the next
    /// start may serve their source again.
    pub(crate) fn sweep_derived(&self, stems: &HashSet<&Path>) -> Result<(), Error> {
        for (name, path) in self.files(DERIVED)? {
            let age = path
                .metadata()
                .and_then(|metadata| metadata.modified())
                .ok()
                .and_then(|time| time.elapsed().ok());
            let stem = self.derived_stem(name.split('.').next().unwrap_or_default());
            if !stems.contains(stem.as_path()) && age.is_some_and(|age| age > UNUSED_LIFE) {
                fs::remove_file(path).ok();
            }
        }
        Ok(())
    }

    fn files(&self, folder: &str) -> io::Result<Vec<(String, PathBuf)>> {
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

pub(super) fn parse_record(json: &[u8]) -> Result<Record, Error> {
    serde_json::from_slice(json)
        .map_err(|error| Error::Unusable(format!("its stored record is damaged: {error}")))
}

pub(crate) fn write_durably(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    sync_folder_of(path)
}

fn remove_durably(path: &Path) -> Result<(), Error> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => Ok(removed.and_then(|()| sync_folder_of(path))?),
    }
}

/// A rename lasts through a power cut only once its folder is synchronised.
fn sync_folder_of(path: &Path) -> io::Result<()> {
    match File::open(path.parent().unwrap_or(path)) {
        // The data folder's own parent may be closed to us.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(()),
        folder => folder?.sync_all(),
    }
}
