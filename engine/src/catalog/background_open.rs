//! Opens remote layers in the background and under no lock, so that a slow server delays only the
//! requests for its own layers.

use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tilery_remote::block_on;
use tokio::sync::SetOnce;

use super::Catalog;
use super::entry::{Entry, Origin};
use super::open_queue;
use crate::Error;
use crate::layer::{Content, Rank, Record, SharedSource};

/// The server starts without the layers that take longer than this to open.
const START_TIMEOUT: Duration = Duration::from_secs(5);
/// A layer that failed to open is retried by the first request after this long.
const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// A single attempt to open an entry's source in the background. Its result replaces the entry.
#[derive(Debug)]
pub(super) struct BackgroundOpen {
    created: Instant,
    started: AtomicBool,
    /// Set once a request waits for the result.
    wanted: SetOnce<()>,
    outcome: SetOnce<Result<SharedSource, Error>>,
}

/// Sources that background opens and other replicas have added or replaced.
#[derive(Debug, Default)]
pub(super) struct CatalogChanges {
    pub(super) added: Vec<SharedSource>,
    pub(super) retired: Vec<SharedSource>,
}

impl Default for BackgroundOpen {
    fn default() -> Self {
        let (started, wanted, outcome) = Default::default();
        Self { created: Instant::now(), started, wanted, outcome }
    }
}

impl BackgroundOpen {
    pub(super) async fn wait(&self) {
        self.outcome.wait().await;
    }

    fn has_started(&self) -> bool {
        self.started.load(Ordering::Relaxed)
    }
}

/// Waits up to `timeout` for those of `entries` that are being opened.
pub(super) fn wait_for<'a>(entries: impl Iterator<Item = &'a Entry>, timeout: Duration) {
    let started = entries.map(|entry| &entry.opening).filter(|opening| opening.has_started());
    let openings: Vec<_> = started.cloned().collect();
    if !openings.is_empty() {
        block_on(async move {
            let all = join_all(openings.iter().map(|opening| opening.wait()));
            tokio::time::timeout(timeout, all).await.ok();
        });
    }
}

impl Catalog {
    /// Makes the entry for a record. A remote one holds an error until its background open finishes.
    pub(super) fn stored_entry(&self, id: &str, record: Result<Record, Error>) -> Entry {
        match record {
            Ok(record) => self.entry_for(id, Origin::Stored(Some(record))),
            Err(error) => Entry::new(Origin::Stored(None), Err(error)),
        }
    }

    /// Like [`Self::stored_entry`], for a definition of any origin.
    pub(super) fn entry_for(&self, id: &str, origin: Origin) -> Entry {
        let waiting = Err(Error::Remote("its file is still being opened".into()));
        let entry = Entry::new(origin, waiting);
        if self.opens_in_background(&entry) {
            self.start_opening(&entry);
            return entry;
        }
        Entry { layer: self.open_from(id, &entry.origin, |member| self.entry(member)), ..entry }
    }

    fn opens_in_background(&self, entry: &Entry) -> bool {
        let is_upload = matches!(entry.content(), Some(Content::Upload(_)));
        entry.rank() == Rank::File
            && (entry.origin.has_url()
                || entry.origin.is_upload_with_links()
                || (is_upload && self.store().shared.is_some()))
    }

    fn start_opening(&self, entry: &Entry) {
        if entry.opening.started.swap(true, Ordering::Relaxed) {
            return;
        }
        let (opener, entry) = (Arc::clone(&self.opener), entry.clone());
        tilery_remote::spawn(async move {
            let turn = open_queue::turn(entry.origin.host(), &entry.opening.wanted).await;
            tilery_remote::spawn_blocking(move || {
                let source = catch_unwind(AssertUnwindSafe(|| opener.open_origin(&entry.origin)));
                entry
                    .opening
                    .outcome
                    .set(source.unwrap_or_else(|_| Err(Error::task_failed())))
                    .ok();
                drop(turn);
            });
        });
    }

    /// Waits a while for the stored layers, and returns whether all have been opened.
    pub(super) fn await_stored(&self) -> bool {
        let entries: Vec<_> = self.entries.read().values().cloned().collect();
        wait_for(entries.iter(), START_TIMEOUT);
        self.install_opened();
        // `LiveCatalog::new` warms up every layer, so these changes need no handling.
        self.take_changes();
        !self.entries.read().values().any(|entry| entry.opening.has_started())
    }

    /// Syncs with the other replicas, and waits until the layers `ids` are open.
    pub(super) fn await_layers(&self, ids: &[&str]) -> Result<(), Error> {
        if !ids.is_empty() {
            self.sync_with_replicas()?;
        }
        let openings: Vec<_> = ids.iter().flat_map(|id| self.reopen_remote(id)).collect();
        if !openings.is_empty() {
            block_on(async move { join_all(openings.iter().map(|opening| opening.wait())).await });
            self.install_opened();
        }
        Ok(())
    }

    /// Starts reopening the changed or failed remote files of a layer and of its members. Returns
    /// every open that the layer now waits for.
    pub(super) fn reopen_remote(&self, id: &str) -> Vec<Arc<BackgroundOpen>> {
        let entries = self.entries.read();
        let (mut pending, mut openings) = (vec![(id, None)], Vec::new());
        while let Some((id, parent)) = pending.pop() {
            let Some(entry) = entries.get(id).filter(|entry| entry.rank().fits_in(parent)) else {
                continue;
            };
            pending.extend(entry.members().into_iter().map(|member| (member, Some(entry.rank()))));
            let should_reopen = match &entry.layer {
                _ if !self.opens_in_background(entry) => continue,
                Ok(layer) => layer.source.watches().iter().any(|watch| watch.has_changed()),
                Err(_) => entry.opening.created.elapsed() >= RETRY_PAUSE,
            };
            if should_reopen || entry.opening.has_started() {
                entry.opening.wanted.set(()).ok();
                self.start_opening(entry);
                openings.push(Arc::clone(&entry.opening));
            }
        }
        openings
    }

    /// The entry that replaces `entry`, if its background open has finished.
    pub(super) fn successor(&self, id: &str, entry: &Entry) -> Option<Entry> {
        let source = entry.opening.outcome.get()?.clone();
        let layer = source.and_then(|source| self.layer_from(id, &entry.origin, source));
        Some(Entry::new(entry.origin.clone(), layer))
    }

    /// Installs the result of every finished background open.
    pub(super) fn install_opened(&self) {
        let is_done = |entry: &Entry| entry.opening.outcome.initialized();
        if !self.entries.read().values().any(is_done) {
            return;
        }
        let _guard = self.writing.lock();
        let successors: Vec<_> = (self.entries.read().iter())
            .filter_map(|(id, entry)| Some((id.clone(), self.successor(id, entry)?)))
            .collect();
        for (id, entry) in &successors {
            self.install(id, Some(entry.clone()));
        }
        self.rebuild_after(successors.iter().map(|(id, _)| id.as_str()));
    }

    /// Replaces or removes an entry. The caller holds the write lock, and rebuilds the dependents.
    pub(super) fn install(&self, id: &str, entry: Option<Entry>) {
        let source_of = |entry: &Entry| entry.layer.as_ref().ok().map(|layer| layer.source.clone());
        let (content, added) =
            (entry.as_ref().and_then(Entry::content).cloned(), entry.as_ref().and_then(source_of));
        let old = match entry {
            Some(entry) => self.entries.write().insert(id.into(), entry),
            None => self.entries.write().remove(id),
        };
        let retired = old.and_then(|old| {
            if old.content() != content.as_ref() {
                return self.retire(old);
            }
            let is_remote = old.origin.has_url();
            source_of(&old).inspect(|old| {
                let changed = old.single_raster().filter(|_| is_remote && old.has_changed());
                changed.iter().for_each(|dataset| dataset.discard_derived());
            })
        });
        let mut changes = self.changes.lock();
        changes.added.extend(added);
        changes.retired.extend(retired);
    }

    /// Rebuilds the composite layers that depend on any of `ids`.
    pub(super) fn rebuild_after<'a>(&self, ids: impl Iterator<Item = &'a str>) {
        let ids: HashSet<_> = ids.map(str::to_owned).collect();
        if !ids.is_empty() {
            self.rebuild(Some(ids));
        }
    }

    pub(super) fn take_changes(&self) -> CatalogChanges {
        std::mem::take(&mut self.changes.lock())
    }
}
