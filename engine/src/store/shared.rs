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
use super::shared_cleanup::CleanupSchedule;
use super::{DocumentKind, IfExists, LAYERS, MARKER, SOURCES, STYLES, valid_upload};
use crate::Error;
use crate::layer::{check_id, parse_record};

/// A write waits for the sync lock for this multiple of `--remote-timeout`.
const LOCK_TIMEOUT_FACTOR: u32 = 3;

/// Identifies a record or a style, by its kind and its layer's id.
pub(crate) type DocumentKey = (DocumentKind, String);

#[derive(Debug)]
struct Document {
    json: Bytes,
    /// Empty after our own write, until the document is read back.
    etag: String,
}

#[derive(Debug)]
struct Mirror {
    documents: BTreeMap<DocumentKey, Document>,
    /// When the listing that `documents` reflects began.
    listed: Instant,
}

#[derive(Debug)]
pub(crate) struct SharedStore {
    pub(super) bucket: Bucket,
    /// The format version that the bucket had when it was opened.
    pub(super) format: u64,
    pub(super) cleanup: CleanupSchedule,
    lock_timeout: Duration,
    mirror: Mutex<Mirror>,
    /// Held while listing and while writing, so that a stale listing cannot undo a write.
    sync_lock: Mutex<()>,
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
            cleanup: CleanupSchedule::new(Duration::from_secs(settings.sweep_after.into())),
            lock_timeout: Duration::from_secs(settings.remote_timeout.into()) * LOCK_TIMEOUT_FACTOR,
            mirror: Mutex::new(Mirror { documents: BTreeMap::new(), listed: Instant::now() }),
            sync_lock: Mutex::new(()),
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

    pub(super) fn location(&self) -> &Location {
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

    pub(crate) fn lock_sync(&self) -> Result<MutexGuard<'_, ()>, Error> {
        self.sync_lock
            .try_lock_for(self.lock_timeout)
            .ok_or_else(|| shared_store_error(RemoteError::TimedOut))
    }

    /// Updates the mirror from the bucket, and returns the changed keys. The caller holds the sync lock.
    pub(crate) fn pull(&self) -> Result<Vec<DocumentKey>, Error> {
        self.pull_from(&self.bucket)
    }

    /// [`Self::pull`] as the first step of a write, which waits for a busy service.
    pub(crate) fn pull_before_write(&self) -> Result<Vec<DocumentKey>, Error> {
        self.pull_from(&self.bucket.for_writing())
    }

    fn pull_from(&self, bucket: &Bucket) -> Result<Vec<DocumentKey>, Error> {
        let (started, mut listed) = (Instant::now(), BTreeMap::new());
        for folder in [LAYERS, STYLES] {
            for file in bucket.list(folder).map_err(shared_store_error)? {
                let name = file.key.split_once('/').map(|(_, name)| name);
                let named = name.and_then(|name| DocumentKind::of_name(folder, name));
                listed.extend(named.map(|(kind, id)| ((kind, id.to_owned()), file.etag.clone())));
            }
        }
        let to_fetch: Vec<DocumentKey> = {
            let known = &self.mirror.lock().documents;
            let is_known = |name: &DocumentKey, etag: &str| {
                !etag.is_empty() && known.get(name).is_some_and(|document| document.etag == etag)
            };
            let new = listed.iter().filter(|(name, etag)| !is_known(name, etag));
            // A document that the listing lacks is fetched too, in case it was being replaced.
            let gone = known.keys().filter(|name| !listed.contains_key(name));
            new.map(|(name, _)| name).chain(gone).cloned().collect()
        };
        let fetched = bucket.get_all(to_fetch.iter().map(key)).map_err(shared_store_error)?;
        let mut changed = Vec::new();
        for (name, fetched) in to_fetch.into_iter().zip(fetched) {
            if self.remember(name.clone(), fetched.map(|(json, etag)| Document { json, etag })) {
                changed.push(name);
            }
        }
        self.mirror.lock().listed = started;
        Ok(changed)
    }

    /// Updates one document in the mirror, and returns whether it changed.
    fn remember(&self, name: DocumentKey, document: Option<Document>) -> bool {
        let (mut mirror, is_record) = (self.mirror.lock(), name.0 == DocumentKind::Record);
        let json = document.as_ref().map(|document| document.json.clone());
        let old = match document {
            Some(document) => mirror.documents.insert(name, document),
            None => mirror.documents.remove(&name),
        };
        let old = old.map(|document| document.json);
        if is_record {
            let [before, after] =
                [&old, &json].map(|json| valid_upload(&parse_record(json.as_ref()?).ok()?));
            self.cleanup.record_changed(before, after.as_deref());
        }
        old != json
    }

    /// The layer id and JSON of every document of a kind.
    pub(super) fn documents(&self, kind: DocumentKind) -> Vec<(String, Bytes)> {
        let mirror = self.mirror.lock();
        let documents = mirror.documents.iter().filter(|(name, _)| name.0 == kind);
        documents.map(|((_, id), document)| (id.clone(), document.json.clone())).collect()
    }

    /// When the listing that the mirror reflects began.
    pub(super) fn listed(&self) -> Instant {
        self.mirror.lock().listed
    }

    pub(super) fn read(&self, kind: DocumentKind, id: &str) -> Option<Bytes> {
        self.mirror.lock().documents.get(&(kind, id.into())).map(|document| document.json.clone())
    }

    pub(super) fn write(
        &self,
        kind: DocumentKind,
        id: &str,
        json: Bytes,
        if_exists: IfExists,
    ) -> Result<(), Error> {
        let name = (kind, id.to_owned());
        let is_written = match if_exists {
            IfExists::Replace => self.bucket.put(&key(&name), json.clone()).map(|()| true),
            IfExists::Refuse => self.bucket.create(&key(&name), json.clone()),
        };
        if_exists.check(!is_written.map_err(shared_store_error)?, kind, id)?;
        self.remember(name, Some(Document { json, etag: String::new() }));
        Ok(())
    }

    pub(super) fn remove(&self, kind: DocumentKind, id: &str) -> Result<(), Error> {
        let name = (kind, id.to_owned());
        if self.read(kind, id).is_some() {
            self.bucket.delete(&key(&name)).map_err(shared_store_error)?;
            self.remember(name, None);
        }
        Ok(())
    }

    /// Copies an upload to the bucket, and returns the deadline by which a record must refer to it.
    pub(crate) fn publish(&self, id: &str, upload: &Path) -> Result<Instant, Error> {
        let file = upload.file_name().unwrap_or_default().to_string_lossy();
        self.add_tombstone(&file, id)?;
        self.bucket.upload(&source_key(&file), upload).map_err(shared_store_error)?;
        Ok(Instant::now() + self.cleanup.grace / 2)
    }
}

fn key((kind, id): &DocumentKey) -> String {
    format!("{}/{id}{}", kind.folder(), kind.suffix())
}

pub(super) fn source_key(file: &str) -> String {
    format!("{SOURCES}/{file}")
}
