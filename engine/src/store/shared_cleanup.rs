//! Cleans up orphaned uploads in a bucket. `orphans.rs` has the rules.
//!
//! A replica acts only on what it has itself observed for long enough, so clocks need not agree.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tilery_remote::RemoteError;

use super::orphans::{
    CleanupAction, UploadIndex, log_restored, log_set_aside, parse_tombstone, tombstone_name,
};
use super::shared::{SharedStore, shared_store_error, source_key};
use super::{DISPOSABLE, DocumentKind, SET_ASIDE, SOURCES};
use crate::Error;
use crate::layer::check_id;

/// A replaced upload is kept this long, for replicas that have not yet seen the new record.
const REPLACED_GRACE: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub(super) struct CleanupSchedule {
    /// How long a newly found orphan is left alone (`--clean_up-after`).
    pub(super) grace: Duration,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    /// Uploads that no record referred to when last seen, and when each may be cleaned up.
    orphans: HashMap<String, Instant>,
    /// Tombstones whose upload was in use or absent, and when each was first seen so.
    stale_tombstones: HashMap<String, Instant>,
    /// When the bucket is next listed, unless an orphan's time comes first.
    next_listing: Instant,
}

impl CleanupSchedule {
    pub(super) fn new(grace: Duration) -> Self {
        let (orphans, stale_tombstones) = Default::default();
        let state = State { orphans, stale_tombstones, next_listing: Instant::now() };
        Self { grace, state: Mutex::new(state) }
    }

    /// Takes the upload that a record referred to before a change, and the one that it refers to now.
    pub(super) fn record_changed(&self, before: Option<String>, after: Option<&str>) {
        let (mut state, deadline) =
            (self.state.lock(), Instant::now() + REPLACED_GRACE.min(self.grace));
        state.orphans.extend(before.map(|file| (file, deadline)));
        after.map(|file| state.orphans.remove(file));
    }
}

impl SharedStore {
    pub(super) fn add_tombstone(&self, file: &str, id: &str) -> Result<(), Error> {
        self.bucket
            .put(&tombstone_key(&tombstone_name(file, id)), Vec::new())
            .map_err(shared_store_error)
    }

    pub(super) fn remove_tombstone(&self, file: &str, id: &str) -> Result<(), Error> {
        self.bucket.delete(&tombstone_key(&tombstone_name(file, id))).map_err(shared_store_error)
    }

    /// The index of the mirrored records, without tombstones.
    pub(super) fn upload_index(&self) -> UploadIndex {
        let mut uploads = UploadIndex::default();
        self.documents(DocumentKind::Record)
            .iter()
            .for_each(|(id, json)| uploads.add_record(id, json));
        uploads
    }

    /// Restores an upload from `set-aside/`, and returns whether it was there.
    ///
    /// The copy in `set-aside/` stays: a replica that has not seen the record yet may be about to
    /// delete the one in `sources/`.
    pub(crate) fn restore(&self, file: &str) -> Result<bool, RemoteError> {
        let is_there = self.bucket.size(&aside_key(file))?.is_some();
        if is_there {
            self.bucket.copy(&aside_key(file), &source_key(file))?;
            log_restored(file);
        }
        Ok(is_there)
    }

    pub(crate) fn clean_up(&self) -> Result<(), RemoteError> {
        let (listed, CleanupSchedule { grace, state }) = (self.listed(), &self.cleanup);
        let ready: Vec<_> = {
            let mut state = state.lock();
            let ready: Vec<_> =
                state.orphans.extract_if(|_, deadline| *deadline <= listed).collect();
            if ready.is_empty() && state.next_listing > Instant::now() {
                return Ok(());
            }
            state.next_listing = Instant::now() + *grace / 2;
            ready.into_iter().map(|(file, _)| file).collect()
        };
        // Records are read before the listing, so that it includes every upload that they refer to.
        let mut uploads = self.upload_index();
        let (mut sources, tombstones) = (self.names_in(SOURCES)?, self.names_in(DISPOSABLE)?);
        tombstones.iter().for_each(|tombstone| uploads.add_tombstone(tombstone));
        for file in uploads.find_missing(|file| sources.contains(file)) {
            if check_id(&file).is_ok() {
                self.restore(&file)?;
            }
        }
        for file in ready {
            if sources.contains(&file) && self.dispose_of(&file, &uploads, &tombstones)? {
                sources.remove(&file);
            }
        }
        let is_stale = |tombstone: &String| {
            parse_tombstone(tombstone)
                .is_some_and(|(file, _)| uploads.is_referenced(file) || !sources.contains(file))
        };
        let (mut state, now) = (state.lock(), Instant::now());
        let orphans = sources.iter().filter(|file| !uploads.is_referenced(file));
        for file in orphans.filter(|file| check_id(file).is_ok()) {
            state.orphans.entry(file.clone()).or_insert(now + *grace);
        }
        let since = |tombstone: String| {
            let since = state.stale_tombstones.get(&tombstone).copied().unwrap_or(now);
            (tombstone, since)
        };
        state.stale_tombstones = tombstones.into_iter().filter(is_stale).map(since).collect();
        let expired = state.stale_tombstones.extract_if(|_, since| *since + *grace <= listed);
        let expired: Vec<_> = expired.map(|(tombstone, _)| tombstone_key(&tombstone)).collect();
        drop(state);
        self.bucket.delete_all(expired)
    }

    /// Deletes or sets aside an orphan, and returns whether it has left `sources/`.
    fn dispose_of(
        &self,
        file: &str,
        uploads: &UploadIndex,
        tombstones: &HashSet<String>,
    ) -> Result<bool, RemoteError> {
        match uploads.cleanup_action(file) {
            CleanupAction::Keep => return Ok(false),
            CleanupAction::Delete => self.bucket.delete_all([source_key(file), aside_key(file)])?,
            CleanupAction::SetAside => {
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
        let of_file = tombstones.iter().filter(|tombstone| {
            parse_tombstone(tombstone).is_some_and(|tombstone| tombstone.0 == file)
        });
        self.bucket.delete_all(of_file.map(|tombstone| tombstone_key(tombstone))).map(|()| true)
    }

    fn names_in(&self, folder: &str) -> Result<HashSet<String>, RemoteError> {
        let files = self.bucket.list(folder)?.into_iter();
        Ok(files.filter_map(|file| Some(file.key.split_once('/')?.1.to_owned())).collect())
    }
}

fn tombstone_key(tombstone: &str) -> String {
    format!("{DISPOSABLE}/{tombstone}")
}

fn aside_key(file: &str) -> String {
    format!("{SET_ASIDE}/{file}")
}
