//! The store in a bucket, laid out like the data folder. `docs/store.md` gives the reasoning.
//!
//! Each record and style is one object, so a write is atomic and the last one wins. An upload has a
//! unique name, is never modified, and is complete before a record refers to it.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::{Mutex, MutexGuard};
use tilery_config::Settings;
use tilery_remote::{Bucket, Location, Remote, RemoteError};

use super::migration::{FORMAT, new_marker, read_marker};
use super::shared_cleanup::Sweeper;
use super::{IfExists, LAYERS, MARKER, SOURCES, STYLES};
use crate::Error;
use crate::layer::{check_id, parse_record};

/// A write waits for the sync lock for this multiple of `--remote-timeout`.
const TURN_PATIENCE: u32 = 3;

/// Identifies a record or a style, by its kind and its layer's id.
pub(crate) type Name = (&'static str, String);

#[derive(Debug)]
struct Document {
    json: Bytes,
    /// Empty after our own write, until the document is read back.
    etag: String,
}

#[derive(Debug)]
struct Mirror {
    documents: BTreeMap<Name, Document>,
    /// When the listing that `documents` reflects began.
    listed: Instant,
}

#[derive(Debug)]
pub(crate) struct SharedStore {
    pub(crate) bucket: Bucket,
    /// The format version that the bucket had when it was opened.
    pub(crate) format: u64,
    pub(crate) sweeper: Sweeper,
    turn_patience: Duration,
    mirror: Mutex<Mirror>,
    /// Held while listing and while writing, so that a stale listing cannot undo a write.
    turn: Mutex<()>,
}

pub(crate) fn shared_store_error(error: RemoteError) -> Error {
    match error {
        RemoteError::Disk(..) => error.into(),
        _ => Error::of_remote_read(&error).behind("the shared store failed"),
    }
}

impl SharedStore {
    /// Reads all records and styles, if the settings name a shared store. Only a server `may_create` one.
    pub(crate) fn open(settings: &Settings, may_create: bool) -> Result<Option<Self>, Error> {
        let Some(url) = &settings.shared_store else { return Ok(None) };
        let bucket = Bucket::open(url.reveal(), settings);
        let mut store = Self {
            bucket: bucket.map_err(|error| Error::from(error).behind("--data-dir"))?,
            format: FORMAT,
            sweeper: Sweeper::new(Duration::from_secs(settings.sweep_after.into())),
            turn_patience: Duration::from_secs(settings.remote_timeout.into()) * TURN_PATIENCE,
            mirror: Mutex::new(Mirror { documents: BTreeMap::new(), listed: Instant::now() }),
            turn: Mutex::new(()),
        };
        let read = store.check_format(may_create).and_then(|format| store.pull().map(|_| format));
        store.format =
            read.map_err(|error| error.behind(format_args!("--data-dir {}", store.location())))?;
        Ok(Some(store))
    }

    fn check_format(&self, may_create: bool) -> Result<u64, Error> {
        let mut marker = self.bucket.get(MARKER)?;
        if marker.is_none() {
            let mut is_empty = true;
            for folder in [LAYERS, STYLES, SOURCES] {
                is_empty &= self.bucket.list(folder)?.is_empty();
            }
            if is_empty {
                if may_create {
                    self.bucket.put(MARKER, new_marker())?;
                }
                return Ok(FORMAT);
            }
            // Another replica may have created the store meanwhile.
            marker = self.bucket.get(MARKER)?;
        }
        // Cleanup would delete the user's own files.
        let marker = marker.ok_or_else(|| {
            Error::Unusable(format!(
                "it holds folders with the names that a store uses, but no {MARKER}; choose an empty prefix"
            ))
        })?;
        read_marker(&marker).map_err(|error| Error::Unusable(error.to_string()))
    }

    pub(crate) fn location(&self) -> &Location {
        self.bucket.location()
    }

    pub(crate) fn remote(&self) -> &Arc<Remote> {
        self.bucket.remote()
    }

    /// The location of an upload. The name is validated, since it also becomes a local file name.
    pub(crate) fn source(&self, file: &str) -> Result<Location, Error> {
        check_id(file).map_err(|_| Error::Unusable("its stored record is damaged".into()))?;
        Ok(self.location().child(&source_key(file)))
    }

    pub(crate) fn take_turn(&self) -> Result<MutexGuard<'_, ()>, Error> {
        self.turn
            .try_lock_for(self.turn_patience)
            .ok_or_else(|| shared_store_error(RemoteError::TimedOut))
    }

    /// Updates the mirror from the bucket, and returns the changed keys. The caller holds the sync lock.
    pub(crate) fn pull(&self) -> Result<Vec<Name>, Error> {
        let (started, mut listed) = (Instant::now(), BTreeMap::new());
        for folder in [LAYERS, STYLES] {
            for file in self.bucket.list(folder).map_err(shared_store_error)? {
                let name = file.key.split_once('/').and_then(|(_, own)| own.strip_suffix(".json"));
                let id = name.filter(|id| check_id(id).is_ok());
                listed.extend(id.map(|id| ((folder, id.to_owned()), file.etag.clone())));
            }
        }
        let doubtful: Vec<Name> = {
            let known = &self.mirror.lock().documents;
            let is_known = |name: &Name, etag: &str| {
                !etag.is_empty() && known.get(name).is_some_and(|own| own.etag == etag)
            };
            let new = listed.iter().filter(|(name, etag)| !is_known(name, etag));
            // A document that the listing lacks is fetched too, in case it was being replaced.
            let gone = known.keys().filter(|name| !listed.contains_key(name));
            new.map(|(name, _)| name).chain(gone).cloned().collect()
        };
        let found = self.bucket.get_all(doubtful.iter().map(key)).map_err(shared_store_error)?;
        let mut changed = Vec::new();
        for (name, found) in doubtful.into_iter().zip(found) {
            if self.remember(name.clone(), found.map(|(json, etag)| Document { json, etag })) {
                changed.push(name);
            }
        }
        self.mirror.lock().listed = started;
        Ok(changed)
    }

    /// Updates one document in the mirror, and returns whether it changed.
    fn remember(&self, name: Name, document: Option<Document>) -> bool {
        let (mut mirror, is_record) = (self.mirror.lock(), name.0 == LAYERS);
        let json = document.as_ref().map(|own| own.json.clone());
        let old = match document {
            Some(document) => mirror.documents.insert(name, document),
            None => mirror.documents.remove(&name),
        };
        let old = old.map(|own| own.json);
        if is_record {
            let [before, after] = [&old, &json].map(|json| upload_of(json.as_ref()?));
            self.sweeper.follow_change(before, after.as_deref());
        }
        old != json
    }

    /// The layer id and JSON of every document of a kind.
    pub(crate) fn documents(&self, folder: &str) -> Vec<(String, Bytes)> {
        let mirror = self.mirror.lock();
        let documents = mirror.documents.iter().filter(|(name, _)| name.0 == folder);
        documents.map(|((_, id), document)| (id.clone(), document.json.clone())).collect()
    }

    /// When the listing that the mirror reflects began.
    pub(crate) fn listed(&self) -> Instant {
        self.mirror.lock().listed
    }

    pub(crate) fn read(&self, folder: &'static str, id: &str) -> Option<Bytes> {
        self.mirror.lock().documents.get(&(folder, id.into())).map(|own| own.json.clone())
    }

    pub(crate) fn write(
        &self,
        folder: &'static str,
        id: &str,
        json: Bytes,
        if_exists: IfExists,
    ) -> Result<(), Error> {
        let name = (folder, id.to_owned());
        let is_written = match if_exists {
            IfExists::Replace => self.bucket.put(&key(&name), json.clone()).map(|()| true),
            IfExists::Refuse => self.bucket.create(&key(&name), json.clone()),
        };
        if_exists.check(!is_written.map_err(shared_store_error)?, folder, id)?;
        self.remember(name, Some(Document { json, etag: String::new() }));
        Ok(())
    }

    pub(crate) fn remove(&self, folder: &'static str, id: &str) -> Result<(), Error> {
        let name = (folder, id.to_owned());
        if self.read(folder, id).is_some() {
            self.bucket.delete(&key(&name)).map_err(shared_store_error)?;
            self.remember(name, None);
        }
        Ok(())
    }

    /// Copies an upload to the bucket, and returns the deadline by which a record must refer to it.
    pub(crate) fn publish(&self, id: &str, upload: &Path) -> Result<Instant, Error> {
        let file = upload.file_name().unwrap_or_default().to_string_lossy();
        self.add_note(&file, id)?;
        self.bucket.upload(&source_key(&file), upload).map_err(shared_store_error)?;
        Ok(Instant::now() + self.sweeper.patience / 2)
    }
}

fn key((folder, id): &Name) -> String {
    format!("{folder}/{id}.json")
}

pub(crate) fn source_key(file: &str) -> String {
    format!("{SOURCES}/{file}")
}

/// The file name of the upload that a record refers to.
fn upload_of(json: &[u8]) -> Option<String> {
    parse_record(json).ok()?.upload().filter(|file| check_id(file).is_ok()).map(str::to_owned)
}
