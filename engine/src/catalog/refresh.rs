//! Reopens local files and folders that change while they are served.

use std::collections::BTreeMap;

use rayon::ThreadPool;

use super::Catalog;
use super::entry::{Entry, Origin};
use super::writes::Change;
use crate::layer::Rank;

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
    pub(super) fn refresh(&self, id: &str, threads: Option<&ThreadPool>) -> Vec<Change> {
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
        let changes = ids.iter().filter_map(|id| self.reopen(id)).collect();
        self.rebuild_after(ids.into_iter());
        changes
    }

    fn reopen(&self, id: &str) -> Option<Change> {
        let old = self.entry(id).filter(Entry::is_external)?;
        let layer = match &old.origin {
            Origin::InPlace(file) => {
                self.opener.open_in_place(file).map(|source| self.layer(id, file.options(), source))
            }
            Origin::Stored(record) => self.open_record(id, record.as_ref()?),
        };
        self.entries.write().insert(id.into(), Entry { layer: layer.clone(), ..old.clone() });
        let retired =
            old.layer.ok().map(|old| old.source.clone()).filter(|source| source.has_changed());
        let datasets = retired
            .iter()
            .filter_map(|source| source.rasters())
            .flat_map(|rasters| rasters.datasets());
        datasets
            .filter(|dataset| dataset.has_changed())
            .for_each(|dataset| dataset.discard_derived());
        Some(Change { layer: layer.ok()?, created: false, retired })
    }
}
