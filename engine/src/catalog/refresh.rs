//! Reopens local files and folders that change while they are served.

use std::collections::BTreeMap;
use std::sync::Arc;

use rayon::ThreadPool;

use super::Catalog;
use super::entry::{Entry, Origin};
use crate::layer::{Layer, Rank, SharedSource};

/// What the caches must do now that an entry has been replaced, added or removed.
pub(super) struct Swap {
    /// The layer to warm up.
    pub(super) added: Option<Arc<Layer>>,
    /// The source to evict.
    pub(super) retired: Option<SharedSource>,
}

impl Swap {
    /// Also removes the derived files of those of the old entry's files that have changed. Blocks.
    pub(super) fn between(old: Option<&Entry>, new: Option<&Entry>) -> Self {
        let layer_of = |entry: &Entry| entry.layer.clone().ok();
        let added = new.and_then(layer_of);
        let is_kept = |source: &SharedSource| {
            added.as_ref().is_some_and(|new| Arc::ptr_eq(&new.source, source))
        };
        // A composite layer's sources are those of its members.
        let retired = (old.filter(|old| old.members().is_empty()).and_then(layer_of))
            .map(|old| old.source.clone())
            .filter(|source| !is_kept(source));
        let rasters = retired.iter().filter_map(|source| source.rasters());
        let datasets = rasters.flat_map(|rasters| rasters.datasets());
        datasets.filter(|file| file.has_changed()).for_each(|file| file.discard_derived());
        Self { added, retired }
    }
}

impl Catalog {
    /// The ids, among a layer and its members, that it is time to [`Self::refresh`].
    pub(super) fn ids_to_refresh(&self, id: &str) -> Vec<String> {
        fn find(
            entries: &BTreeMap<String, Entry>,
            id: &str,
            parent: Option<Rank>,
            ids: &mut Vec<String>,
        ) {
            let Some(entry) = entries.get(id).filter(|entry| entry.rank().fits_in(parent)) else {
                return;
            };
            match entry.rank() {
                Rank::File if !entry.is_external() => {}
                // A mosaic may have thousands of members, so one timer covers them all.
                Rank::File | Rank::Mosaic => ids.extend(entry.needs_check().then(|| id.to_owned())),
                rank => {
                    ids.extend((entry.is_external() && entry.needs_check()).then(|| id.to_owned()));
                    entry
                        .members()
                        .iter()
                        .for_each(|member| find(entries, member, Some(rank), ids));
                }
            }
        }
        let mut ids = Vec::new();
        find(&self.entries.read(), id, None, &mut ids);
        ids
    }

    /// Reopens a file, a folder or a mosaic's members, if they have changed. Blocks.
    ///
    /// The files are compared with the disk on `threads`, if those are given.
    pub(super) fn refresh(&self, id: &str, threads: Option<&ThreadPool>) -> Vec<Swap> {
        let Some(entry) = self.entry(id) else { return Vec::new() };
        let mut ids = if entry.rank() == Rank::Mosaic { entry.members() } else { vec![id] };
        let mut keep_stale = || ids.retain(|id| self.entry(id).is_some_and(|it| it.is_stale()));
        match threads {
            Some(threads) => threads.install(keep_stale),
            None => keep_stale(),
        }
        // A request does not wait for a write in progress; the next check comes soon.
        let guard = (!ids.is_empty()).then(|| self.writing.try_lock()).flatten();
        let Some(_guard) = guard else { return Vec::new() };
        let (ids, swaps): (Vec<_>, _) =
            ids.into_iter().filter_map(|id| Some((id, self.reopen(id)?))).unzip();
        self.rebuild_after(ids.into_iter());
        swaps
    }

    /// Reopens a layer whose folder has changed, after any write in progress. Blocks.
    pub(super) fn refresh_now(&self, id: &str) -> Option<Swap> {
        let _guard = self.writing.lock();
        self.entry(id).filter(Entry::is_stale)?;
        self.reopen(id).inspect(|_| self.rebuild_from(Some(id)))
    }

    fn reopen(&self, id: &str) -> Option<Swap> {
        let (old, watcher) = (self.entry(id).filter(Entry::is_external)?, &self.files().watcher);
        // The watcher reports a served folder's file once it is finished or gone.
        let found = match &old.origin {
            Origin::InPlace(file) if file.argument != file.path => Some(&file.path),
            _ => None,
        };
        if found.is_some_and(|file| watcher.is_changing(file)) {
            return None;
        }
        let origin = match &old.origin {
            Origin::InPlace(file) => Origin::InPlace(self.opener.with_style(file.clone())),
            other => other.clone(),
        };
        let layer = self.open_from(id, &origin, |member| self.entry(member));
        if found.is_some_and(|file| watcher.check_finished(file).is_err()) {
            return None;
        }
        let new = Entry { origin, layer, ..old.clone() };
        self.entries.write().insert(id.into(), new.clone());
        Some(Swap::between(Some(&old), Some(&new)))
    }
}
