//! Cleans up orphaned uploads in a bucket. `orphans.rs` has the rules.
//!
//! A replica acts only on what it has itself observed for long enough, so clocks need not agree.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tilery_remote::RemoteError;

use super::orphans::{Evidence, Fate, log_return, log_set_aside, note_name, read_note};
use super::shared::{SharedStore, shared_store_error, source_key};
use super::{DISPOSABLE, LAYERS, SET_ASIDE, SOURCES};
use crate::Error;
use crate::layer::check_id;

/// A replaced upload is kept this long, for replicas that have not yet seen the new record.
const RETIREMENT: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub(crate) struct Sweeper {
    /// How long a newly found orphan is left alone (`--sweep-after`).
    pub(crate) patience: Duration,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    /// Uploads that no record referred to when last seen, and when each may be cleaned up.
    unnamed: HashMap<String, Instant>,
    /// Tombstones whose upload was in use or absent, and when each was first seen so.
    stale_notes: HashMap<String, Instant>,
    /// When the bucket is next listed, unless an orphan's time comes first.
    next_search: Instant,
}

impl Sweeper {
    pub(crate) fn new(patience: Duration) -> Self {
        let (unnamed, stale_notes) = Default::default();
        let state = State { unnamed, stale_notes, next_search: Instant::now() };
        Self { patience, state: Mutex::new(state) }
    }

    /// Takes the upload that a record referred to before a change, and the one that it refers to now.
    pub(crate) fn follow_change(&self, before: Option<String>, after: Option<&str>) {
        let (mut state, due) = (self.state.lock(), Instant::now() + RETIREMENT.min(self.patience));
        state.unnamed.extend(before.map(|file| (file, due)));
        after.map(|file| state.unnamed.remove(file));
    }
}

impl SharedStore {
    pub(crate) fn add_note(&self, file: &str, id: &str) -> Result<(), Error> {
        self.bucket.put(&note_key(&note_name(file, id)), Vec::new()).map_err(shared_store_error)
    }

    pub(crate) fn remove_note(&self, file: &str, id: &str) -> Result<(), Error> {
        self.bucket.delete(&note_key(&note_name(file, id))).map_err(shared_store_error)
    }

    /// The index of the mirrored records, without tombstones.
    pub(crate) fn evidence(&self) -> Evidence {
        let mut evidence = Evidence::default();
        self.documents(LAYERS).iter().for_each(|(id, json)| evidence.add_record(id, json));
        evidence
    }

    /// Restores an upload from `set-aside/`, and returns whether it was there.
    ///
    /// The copy in `set-aside/` stays: a replica that has not seen the record yet may be about to
    /// delete the one in `sources/`.
    pub(crate) fn bring_back(&self, file: &str) -> Result<bool, RemoteError> {
        let is_there = self.bucket.size(&aside_key(file))?.is_some();
        if is_there {
            self.bucket.copy(&aside_key(file), &source_key(file))?;
            log_return(file);
        }
        Ok(is_there)
    }

    pub(crate) fn sweep(&self) -> Result<(), RemoteError> {
        let (listed, Sweeper { patience, state }) = (self.listed(), &self.sweeper);
        let due: Vec<_> = {
            let mut state = state.lock();
            let due: Vec<_> = state.unnamed.extract_if(|_, due| *due <= listed).collect();
            if due.is_empty() && state.next_search > Instant::now() {
                return Ok(());
            }
            state.next_search = Instant::now() + *patience / 2;
            due.into_iter().map(|(file, _)| file).collect()
        };
        // Records are read before the listing, so that it includes every upload that they refer to.
        let mut evidence = self.evidence();
        let (mut sources, notes) = (self.names_in(SOURCES)?, self.names_in(DISPOSABLE)?);
        notes.iter().for_each(|note| evidence.add_note(note));
        for file in evidence.find_missing(|file| sources.contains(file)) {
            if check_id(&file).is_ok() {
                self.bring_back(&file)?;
            }
        }
        for file in due {
            if sources.contains(&file) && self.dispose_of(&file, &evidence, &notes)? {
                sources.remove(&file);
            }
        }
        let is_stale = |note: &String| {
            read_note(note)
                .is_some_and(|(file, _)| evidence.is_named(file) || !sources.contains(file))
        };
        let (mut state, now) = (state.lock(), Instant::now());
        let unnamed = sources.iter().filter(|file| !evidence.is_named(file));
        for file in unnamed.filter(|file| check_id(file).is_ok()) {
            state.unnamed.entry(file.clone()).or_insert(now + *patience);
        }
        let since = |note: String| {
            let since = state.stale_notes.get(&note).copied().unwrap_or(now);
            (note, since)
        };
        state.stale_notes = notes.into_iter().filter(is_stale).map(since).collect();
        let spent = state.stale_notes.extract_if(|_, since| *since + *patience <= listed);
        let spent: Vec<_> = spent.map(|(note, _)| note_key(&note)).collect();
        drop(state);
        self.bucket.delete_all(spent)
    }

    /// Deletes or sets aside an orphan, and returns whether it has left `sources/`.
    fn dispose_of(
        &self,
        file: &str,
        evidence: &Evidence,
        notes: &HashSet<String>,
    ) -> Result<bool, RemoteError> {
        match evidence.fate(file) {
            Fate::Keep => return Ok(false),
            Fate::Delete => self.bucket.delete_all([source_key(file), aside_key(file)])?,
            Fate::SetAside => {
                let copied = self.bucket.copy(&source_key(file), &aside_key(file));
                // Another replica may have moved the file first.
                if copied.is_ok() || self.bucket.size(&source_key(file))?.is_some() {
                    log_set_aside(file, copied.clone());
                }
                if copied.is_err() {
                    return Ok(false);
                }
                self.bucket.delete(&source_key(file))?;
            }
        }
        let about_it =
            notes.iter().filter(|note| read_note(note).is_some_and(|note| note.0 == file));
        self.bucket.delete_all(about_it.map(|note| note_key(note))).map(|()| true)
    }

    fn names_in(&self, folder: &str) -> Result<HashSet<String>, RemoteError> {
        let files = self.bucket.list(folder)?.into_iter();
        Ok(files.filter_map(|file| Some(file.key.split_once('/')?.1.to_owned())).collect())
    }
}

fn note_key(note: &str) -> String {
    format!("{DISPOSABLE}/{note}")
}

fn aside_key(file: &str) -> String {
    format!("{SET_ASIDE}/{file}")
}
