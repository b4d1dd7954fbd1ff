//! The store in a bucket, laid out as the data folder is. `docs/replicas.md` gives the reasoning.
//!
//! Each record and style is one object, so a write is whole and the last one wins. An upload has a
//! name of its own, is never changed, and is complete before a record names it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::{Mutex, MutexGuard};
use tilery_config::Settings;
use tilery_remote::{Bucket, Location, Remote, RemoteError};

use super::check_id;
use super::record::{Content, Record, parse_record};
use super::store::{LAYERS, MARKER, SOURCES, STYLES, check_marker, new_marker};
use crate::Error;

/// A replaced upload stays this long, for the replicas that have not yet heard.
const RETIREMENT: Duration = Duration::from_secs(10);
/// A write waits for its turn for this many times the time-out.
const TURN_PATIENCE: u32 = 3;

/// A folder of the store, and an id.
pub(super) type Name = (&'static str, String);

#[derive(Debug)]
struct Document {
    json: Bytes,
    /// Empty until a listing has shown it.
    etag: String,
}

#[derive(Debug)]
struct Mirror {
    documents: BTreeMap<Name, Document>,
    /// When the listing that it agrees with began.
    listed: Instant,
    /// Uploads that no record named when last seen, and when each may go.
    unnamed: HashMap<String, Instant>,
    /// When the uploads are next listed.
    next_search: Instant,
}

#[derive(Debug)]
pub(super) struct SharedStore {
    bucket: Bucket,
    sweep_after: Duration,
    turn_patience: Duration,
    mirror: Mutex<Mirror>,
    /// Held while listing and while writing, so that an old listing cannot undo a write.
    turn: Mutex<()>,
}

pub(super) fn failed(error: RemoteError) -> Error {
    match error {
        RemoteError::Disk(..) => error.into(),
        _ => Error::Remote(format!("the shared store failed: {error}")),
    }
}

impl SharedStore {
    /// Reads the catalog, if the settings name a shared store. Only a server `may_create` one.
    pub(super) fn open(settings: &Settings, may_create: bool) -> Result<Option<Self>, Error> {
        let Some(url) = &settings.shared_store else { return Ok(None) };
        let bucket = Bucket::open(url.reveal(), settings);
        let (documents, unnamed) = Default::default();
        let now = Instant::now();
        let store = Self {
            bucket: bucket.map_err(|error| Error::from(error).behind("--data-dir"))?,
            sweep_after: Duration::from_secs(settings.sweep_after.into()),
            turn_patience: Duration::from_secs(settings.remote_timeout.into()) * TURN_PATIENCE,
            mirror: Mutex::new(Mirror { documents, listed: now, unnamed, next_search: now }),
            turn: Mutex::new(()),
        };
        let read = store.check_format(may_create).and_then(|()| store.pull());
        read.map_err(|error| error.behind(format_args!("--data-dir {}", store.location())))?;
        Ok(Some(store))
    }

    fn check_format(&self, may_create: bool) -> Result<(), Error> {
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
                return Ok(());
            }
            // Another replica may have begun it meanwhile.
            marker = self.bucket.get(MARKER)?;
        }
        // Sweeping would remove someone's own files.
        let marker = marker.ok_or_else(|| {
            Error::Unusable(format!(
                "it holds folders with the names that a store uses, but no {MARKER}; choose an empty prefix"
            ))
        })?;
        check_marker(&marker).map_err(|error| Error::Unusable(error.to_string()))
    }

    pub(super) fn location(&self) -> &Location {
        self.bucket.location()
    }

    pub(super) fn remote(&self) -> &Arc<Remote> {
        self.bucket.remote()
    }

    /// Where an upload is. Its name also becomes a local one, so it is checked.
    pub(super) fn source(&self, file: &str) -> Result<Location, Error> {
        check_id(file).map_err(|_| Error::Unusable("its stored record is damaged".into()))?;
        Ok(self.location().child(&source_key(file)))
    }

    pub(super) fn take_turn(&self) -> Result<MutexGuard<'_, ()>, Error> {
        self.turn.try_lock_for(self.turn_patience).ok_or_else(|| failed(RemoteError::TimedOut))
    }

    /// Brings the mirror up to date, and names what has changed. The caller holds the turn.
    pub(super) fn pull(&self) -> Result<Vec<Name>, Error> {
        let (started, mut listed) = (Instant::now(), BTreeMap::new());
        for folder in [LAYERS, STYLES] {
            for file in self.bucket.list(folder).map_err(failed)? {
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
            // One that a listing lacks is asked for too, in case it was replaced at that moment.
            let gone = known.keys().filter(|name| !listed.contains_key(name));
            new.map(|(name, _)| name).chain(gone).cloned().collect()
        };
        let found = self.bucket.get_all(doubtful.iter().map(key)).map_err(failed)?;
        let mut changed = Vec::new();
        for (name, found) in doubtful.into_iter().zip(found) {
            if self.remember(name.clone(), found.map(|(json, etag)| Document { json, etag })) {
                changed.push(name);
            }
        }
        self.mirror.lock().listed = started;
        Ok(changed)
    }

    /// Whether it differs from what was known.
    fn remember(&self, name: Name, document: Option<Document>) -> bool {
        let (mut mirror, is_record) = (self.mirror.lock(), name.0 == LAYERS);
        let json = document.as_ref().map(|own| own.json.clone());
        let old = match document {
            Some(document) => mirror.documents.insert(name, document),
            None => mirror.documents.remove(&name),
        };
        let old = old.map(|own| own.json);
        let upload = |json: &Option<Bytes>| upload_of(json.as_ref().filter(|_| is_record)?).ok()?;
        let retired = Instant::now() + RETIREMENT.min(self.sweep_after);
        mirror.unnamed.extend(upload(&old).map(|file| (file, retired)));
        if let Some(file) = upload(&json) {
            mirror.unnamed.remove(&file);
        }
        old != json
    }

    pub(super) fn records(&self) -> BTreeMap<String, Result<Record, Error>> {
        let mirror = self.mirror.lock();
        let records = mirror.documents.iter().filter(|((folder, _), _)| *folder == LAYERS);
        records.map(|((_, id), own)| (id.clone(), parse_record(&own.json))).collect()
    }

    pub(super) fn read(&self, folder: &'static str, id: &str) -> Option<Bytes> {
        self.mirror.lock().documents.get(&(folder, id.into())).map(|own| own.json.clone())
    }

    pub(super) fn write(&self, folder: &'static str, id: &str, json: Bytes) -> Result<(), Error> {
        let name = (folder, id.to_owned());
        self.bucket.put(&key(&name), json.clone()).map_err(failed)?;
        self.remember(name, Some(Document { json, etag: String::new() }));
        Ok(())
    }

    pub(super) fn remove(&self, folder: &'static str, id: &str) -> Result<(), Error> {
        let name = (folder, id.to_owned());
        if self.read(folder, id).is_some() {
            self.bucket.delete(&key(&name)).map_err(failed)?;
            self.remember(name, None);
        }
        Ok(())
    }

    /// Returns the time by which a record must name it.
    pub(super) fn publish(&self, upload: &Path) -> Result<Instant, Error> {
        let file = upload.file_name().unwrap_or_default().to_string_lossy();
        self.bucket.upload(&source_key(&file), upload).map_err(failed)?;
        Ok(Instant::now() + self.sweep_after / 2)
    }

    /// Removes uploads that this replica has itself seen unnamed for long enough, so clocks need not agree.
    pub(super) fn sweep(&self) -> Result<(), Error> {
        let mut mirror = self.mirror.lock();
        if mirror.next_search <= Instant::now() {
            mirror.next_search = Instant::now() + self.sweep_after / 2;
            let found = MutexGuard::unlocked(&mut mirror, || self.bucket.list(SOURCES));
            let due = Instant::now() + self.sweep_after;
            for file in found.map_err(failed)? {
                let name = file.key.split_once('/').map(|(_, name)| name);
                if let Some(name) = name.filter(|name| check_id(name).is_ok()) {
                    mirror.unnamed.entry(name.into()).or_insert(due);
                }
            }
        }
        if mirror.unnamed.is_empty() {
            return Ok(());
        }
        let records = mirror.documents.iter().filter(|((folder, _), _)| *folder == LAYERS);
        let named = records.filter_map(|(_, own)| upload_of(&own.json).transpose());
        // A damaged record may name any upload.
        let Ok(named) = named.collect::<Result<HashSet<_>, _>>() else {
            mirror.unnamed.clear();
            return Ok(());
        };
        mirror.unnamed.retain(|file, _| !named.contains(file));
        let listed = mirror.listed;
        let due = mirror.unnamed.extract_if(|_, due| *due <= listed);
        let keys: Vec<_> = due.map(|(file, _)| source_key(&file)).collect();
        drop(mirror);
        self.bucket.delete_all(keys).map_err(failed)
    }
}

fn key((folder, id): &Name) -> String {
    format!("{folder}/{id}.json")
}

fn source_key(file: &str) -> String {
    format!("{SOURCES}/{file}")
}

/// The upload that a record names.
fn upload_of(json: &[u8]) -> Result<Option<String>, Error> {
    match parse_record(json)?.content {
        Content::Upload { file, .. } if check_id(&file).is_ok() => Ok(Some(file)),
        _ => Ok(None),
    }
}
