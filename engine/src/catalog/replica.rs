//! Keeps the catalog consistent with the other replicas of a shared store.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;
use tilery_remote::Allowed;

use super::Catalog;
use super::background_open::wait_for;
use super::entry::{Entry, Origin};
use crate::Error;
use crate::layer::{Content, Rank, SourceDefinition, check_id};
use crate::source::{RemoteProxy, UploadedFile};
use crate::store::{LAYERS, SharedStore};

/// How long a layer's old version is served while its replacement opens. Later requests wait.
const SWITCH_PATIENCE: Duration = Duration::from_millis(500);

/// Excludes other writes, and changes from other replicas, while it is held.
pub(crate) struct WriteTurn<'a> {
    _writing: MutexGuard<'a, ()>,
    _shared: Option<MutexGuard<'a, ()>>,
}

impl Catalog {
    /// Syncs with the other replicas and locks the catalog, so that a write is checked against current
    /// state.
    pub(crate) fn begin_write(&self) -> Result<WriteTurn<'_>, Error> {
        let shared = self.opener.store.shared.as_ref().map(|own| self.follow(own)).transpose()?;
        Ok(WriteTurn { _writing: self.writing.lock(), _shared: shared })
    }

    /// Applies what other replicas have written.
    pub(crate) fn catch_up(&self) -> Result<(), Error> {
        self.opener.store.shared.iter().try_for_each(|shared| self.follow(shared).map(drop))
    }

    /// Whether listing the shared store might add or repair the layer.
    pub(crate) fn may_be_behind(&self, id: &str) -> bool {
        let is_foreign = || self.entries.read().get(id).is_some_and(|own| own.origin.has_url());
        self.opener.store.shared.is_some() && check_id(id).is_ok() && !is_foreign()
    }

    /// Cleans up the files of replaced and deleted layers.
    pub(crate) fn sweep(&self) {
        self.opener.store.remove_spent_notes();
        if let Some(Err(error)) = self.opener.store.shared.as_ref().map(SharedStore::sweep) {
            tracing::warn!("leftovers stay for now: {error}");
        }
    }

    /// Copies an upload to the shared store, if any, and returns the deadline for writing its record.
    pub(crate) fn publish(&self, id: &str, upload: &Path) -> Result<Option<Instant>, Error> {
        self.opener.store.shared.as_ref().map(|shared| shared.publish(id, upload)).transpose()
    }

    fn follow<'a>(&self, shared: &'a SharedStore) -> Result<MutexGuard<'a, ()>, Error> {
        let turn = shared.take_turn()?;
        let changed = shared.pull()?;
        if changed.is_empty() {
            return Ok(turn);
        }
        let is_hidden = |id: &str| {
            self.entries.read().get(id).is_some_and(|own| matches!(own.origin, Origin::InPlace(_)))
        };
        let rewritten = changed.iter().filter(|(folder, id)| *folder == LAYERS && !is_hidden(id));
        let entry = |id: &str| Some(self.stored_entry(id, self.opener.store.record(id)?));
        let mut entries: Vec<_> = rewritten.map(|(_, id)| (id, entry(id))).collect();
        wait_for(entries.iter().filter_map(|(_, entry)| entry.as_ref()), SWITCH_PATIENCE);
        let _writing = self.writing.lock();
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
        for (_, id) in changed.iter().filter(|(folder, _)| *folder != LAYERS) {
            if let Ok(old) = self.get(id) {
                let layer = self.layer(id, old.options.clone(), old.source.clone());
                self.entries.write().entry(id.clone()).and_modify(|entry| entry.layer = Ok(layer));
            }
        }
        self.rebuild_after(changed.iter().map(|(_, id)| id.as_str()));
        Ok(turn)
    }

    /// Opens the current version of a layer's file, if that is remote or in the shared store.
    pub(crate) async fn remote_source(&self, id: &str) -> Result<Option<RemoteProxy>, Error> {
        let (opener, files) = (&self.opener, &self.opener.files.remote);
        let Some(entry) = self.entries.read().get(id).cloned() else { return Ok(None) };
        let (remote, location, allowed) = match (&entry.origin, entry.content()) {
            (Origin::InPlace(file), _) if let Some(location) = &file.location => {
                (&files.remote, location.clone(), opener.allowed_for(location))
            }
            (origin, Some(Content::Source(SourceDefinition { url }))) if origin.has_url() => {
                (&files.remote, files.permit(url)?, files.allowed.clone())
            }
            (_, Some(Content::Upload(UploadedFile { file, .. })))
                if let Some(shared) = &opener.store.shared =>
            {
                (shared.remote(), shared.source(file)?, Allowed::All)
            }
            _ => return Ok(None),
        };
        RemoteProxy::open(Arc::clone(remote), location, allowed).await.map(Some)
    }
}
