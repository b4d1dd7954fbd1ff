//! Keeps the catalog consistent with the other replicas of a shared store.

use std::time::Duration;

use parking_lot::MutexGuard;

use super::Catalog;
use super::background_open::wait_for;
use super::entry::{Entry, Origin};
use crate::Error;
use crate::layer::{Rank, check_id};
use crate::store::{DocumentKey, DocumentKind, SharedStore};

/// How long a layer's old version is served while its replacement opens. Later requests wait.
const SWITCH_TIMEOUT: Duration = Duration::from_millis(500);

/// Excludes other writes, and changes from other replicas, while it is held.
pub(super) struct WriteGuard<'a> {
    _writing: MutexGuard<'a, ()>,
    _shared: Option<MutexGuard<'a, ()>>,
}

impl Catalog {
    /// Syncs with the other replicas and locks the catalog, so that a write is checked against current
    /// state.
    pub(super) fn begin_write(&self) -> Result<WriteGuard<'_>, Error> {
        let pull = |shared| self.pull_changes(shared, SharedStore::pull_before_write);
        let shared = self.store().shared.as_ref().map(pull).transpose()?;
        Ok(WriteGuard { _writing: self.writing.lock(), _shared: shared })
    }

    /// Applies what other replicas have written.
    pub(super) fn sync_with_replicas(&self) -> Result<(), Error> {
        self.store()
            .shared
            .iter()
            .try_for_each(|shared| self.pull_changes(shared, SharedStore::pull).map(drop))
    }

    /// Whether listing the shared store might add or repair the layer.
    pub(super) fn may_be_outdated(&self, id: &str) -> bool {
        let is_remote = || self.entries.read().get(id).is_some_and(|entry| entry.origin.has_url());
        self.store().shared.is_some() && check_id(id).is_ok() && !is_remote()
    }

    /// Cleans up the files of replaced and deleted layers.
    pub(super) fn clean_up(&self) {
        self.store().remove_stale_tombstones();
        if let Some(Err(error)) = self.store().shared.as_ref().map(SharedStore::clean_up) {
            tracing::warn!("leftovers stay for now: {error}");
        }
    }

    fn pull_changes<'a>(
        &self,
        shared: &'a SharedStore,
        pull: fn(&SharedStore) -> Result<Vec<DocumentKey>, Error>,
    ) -> Result<MutexGuard<'a, ()>, Error> {
        let guard = shared.lock_sync()?;
        let changed = pull(shared)?;
        if changed.is_empty() {
            return Ok(guard);
        }
        let is_hidden = |id: &str| {
            self.entries
                .read()
                .get(id)
                .is_some_and(|entry| !matches!(entry.origin, Origin::Stored(_)))
        };
        let rewritten =
            changed.iter().filter(|(kind, id)| *kind == DocumentKind::Record && !is_hidden(id));
        let entry = |id: &str| Some(self.stored_entry(id, self.store().record(id)?));
        let mut entries: Vec<_> = rewritten.map(|(_, id)| (id, entry(id))).collect();
        wait_for(entries.iter().filter_map(|(_, entry)| entry.as_ref()), SWITCH_TIMEOUT);
        let _writing = self.writing.lock();
        // A reload may have declared one of the ids meanwhile.
        entries.retain(|(id, _)| !is_hidden(id));
        // Members are installed before the layers that use them, and removals come last.
        entries.sort_by_key(|(_, entry)| {
            entry.as_ref().map_or((true, Rank::File), |entry| (false, entry.rank()))
        });
        for (id, entry) in entries {
            let ready = |entry: Entry| match &entry.origin {
                Origin::Stored(Some(record)) if entry.rank() > Rank::File => {
                    self.stored_entry(id, Ok(record.clone()))
                }
                _ => self.successor(id, &entry).unwrap_or(entry),
            };
            self.install(id, entry.map(ready));
        }
        for (_, id) in changed.iter().filter(|(kind, _)| *kind != DocumentKind::Record) {
            if let Some(Entry { origin, layer: Ok(old), .. }) = self.entry(id) {
                let layer = self.layer_from(id, &origin, old.source.clone());
                self.entries.write().entry(id.clone()).and_modify(|entry| entry.layer = layer);
            }
        }
        self.rebuild_after(changed.iter().map(|(_, id)| id.as_str()));
        Ok(guard)
    }
}
