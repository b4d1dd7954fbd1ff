//! Validates the layers that the settings file declares, and replaces them while the server runs.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use rayon::prelude::*;
use tilery_config::{DeclaredLayer, Settings};

use super::declaration::{Declaration, Declarations, read_all, refuse};
use super::entry::{Entry, Origin};
use super::refresh::Swap;
use super::{Catalog, LiveCatalog};
use crate::Error;
use crate::layer::{Content, Rank};
use crate::source::local_path;
use crate::tile::Grids;

/// What a reload did to the declared layers.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reloaded {
    /// How many layers are new.
    pub added: usize,
    /// How many have another definition, title, attribution or style.
    pub changed: usize,
    /// How many are no longer declared.
    pub removed: usize,
}

/// Opens the layers of the settings as a server would, and fails with a line for each that it would
/// refuse. It only reads the store, which a server may be using. Blocks.
pub fn check_layers(settings: &Settings) -> Result<(), Error> {
    Grids::load(&settings.grid)?;
    let catalog = Catalog::for_check(settings)?;
    catalog.load_in_place()?;
    let declared: Vec<_> = catalog.unloaded.declared.iter().collect();
    for rank in ranks() {
        let of_rank = declared.par_iter().filter(|(_, layer)| rank_of(layer) == rank);
        of_rank.for_each(|(id, _)| _ = catalog.load(id, None));
    }
    // A style in place is opened only once its members are.
    let ids: Vec<_> = catalog.entries.read().keys().cloned().collect();
    ids.iter().for_each(|id| _ = catalog.load(id, None));
    let entries = catalog.entries.read();
    for (id, entry) in entries.iter() {
        if let (Err(error), Origin::InPlace(_)) = (&entry.layer, &entry.origin) {
            tracing::warn!(layer = id, "a layer cannot be served: {error}");
        }
    }
    refuse(faults(entries.iter(), |id| entries.get(id).cloned(), |_| false))
}

fn ranks() -> impl Iterator<Item = Rank> {
    [Rank::File].into_iter().chain(Rank::COMPOSITE)
}

fn rank_of(declaration: &Declaration) -> Rank {
    declaration.record.content.definition().rank()
}

/// A message for each declared layer among `entries` that the operator must mend. The others are
/// served with their errors, and recover by themselves.
fn faults<'a>(
    entries: impl Iterator<Item = (&'a String, &'a Entry)>,
    member: impl Fn(&str) -> Option<Entry>,
    may_pass: fn(&Error) -> bool,
) -> Vec<String> {
    let fault = |(_, entry): (&String, &Entry)| {
        let (Origin::Declared(declaration), Err(error)) = (&entry.origin, &entry.layer) else {
            return None;
        };
        let is_broken = |id: &str| {
            member(id).is_some_and(|member| member.layer.is_err() && member.rank() < entry.rank())
        };
        // A folder may be waiting for its first files.
        let is_waiting = matches!(error, Error::Unusable(_))
            && matches!(&declaration.record.content, Content::Mosaic(mosaic)
                if mosaic.search.is_none() && mosaic.layers.is_empty() && mosaic.url.as_deref().map(local_path).is_some_and(Path::is_dir));
        let message = declaration.explain(error);
        if is_waiting || may_pass(error) || entry.members().into_iter().any(is_broken) {
            tracing::warn!("{message}");
            return None;
        }
        Some(message)
    };
    entries.filter_map(fault).collect()
}

impl Catalog {
    /// Refuses to start with a declared layer that is wrong. A server that is down must not stop this one.
    pub(super) fn check_declared(&self) -> Result<(), Error> {
        let entries = self.entries.read();
        refuse(faults(entries.iter(), |id| entries.get(id).cloned(), Error::is_remote))
    }

    pub(super) fn warn_if_hiding(&self, id: &str) {
        if self.store().record(id).is_some() {
            tracing::warn!(
                layer = id,
                "a declared layer hides the stored layer with its id, which is kept"
            );
        }
    }

    /// The entry of the stored layer that another has hidden, if there is one.
    pub(super) fn uncovered(&self, id: &str) -> Option<Entry> {
        Some(self.stored_entry(id, self.store().record(id)?))
    }

    pub(super) fn declaration(&self, id: &str) -> Option<Arc<Declaration>> {
        match self.entry(id)?.origin {
            Origin::Declared(declaration) => Some(declaration),
            _ => None,
        }
    }

    /// Opens the layers that are new or changed, or are made of such, while the old ones are served.
    fn stage(
        &self,
        declared: &Declarations,
        removed: &BTreeMap<String, Option<Entry>>,
    ) -> Result<BTreeMap<String, Entry>, Error> {
        let (mut staged, mut failures) = (BTreeMap::<String, Entry>::new(), Vec::new());
        let declared: Vec<_> = declared.iter().collect();
        for rank in ranks() {
            let member = |id: &str| match removed.get(id) {
                Some(uncovered) => uncovered.clone(),
                None => staged.get(id).cloned().or_else(|| self.entry(id)),
            };
            let open = |&(id, new): &(&String, &Arc<Declaration>)| {
                let (origin, members) =
                    (Origin::Declared(Arc::clone(new)), new.record.content.definition().members());
                let is_touched = |id: &&str| staged.contains_key(*id) || removed.contains_key(*id);
                let old = self.declaration(id).filter(|_| !members.iter().any(is_touched));
                let layer = match (old, self.get(id)) {
                    (Some(old), _) if old.is_same_as(new) => return None,
                    (Some(old), Ok(layer)) if old.has_source_of(new) => {
                        self.layer_from(id, &origin, layer.source.clone())
                    }
                    _ => {
                        self.opener.look_again(&new.record);
                        self.open_from(id, &origin, member)
                    }
                };
                Some((id.clone(), Entry::new(origin, layer)))
            };
            let of_rank = declared.par_iter().filter(|(_, layer)| rank_of(layer) == rank);
            let opened: BTreeMap<_, _> = of_rank.filter_map(open).collect();
            failures.extend(faults(opened.iter(), member, |_| false));
            staged.extend(opened);
        }
        refuse(failures).map(|()| staged)
    }

    /// Replaces all the declared layers at once, or else none. Also returns what the caches must follow.
    fn reload(
        &self,
        layers: &[DeclaredLayer],
        on_accepted: impl FnOnce(),
    ) -> Result<(Reloaded, Vec<Swap>), Error> {
        let declared = read_all(layers)?;
        let is_removed = |(id, entry): &(&String, &Entry)| {
            matches!(entry.origin, Origin::Declared(_)) && !declared.contains_key(*id)
        };
        let removed: Vec<_> =
            self.entries.read().iter().filter(is_removed).map(|(id, _)| id.clone()).collect();
        let uncovered = removed.iter().map(|id| (id.clone(), self.uncovered(id))).collect();
        let staged = self.stage(&declared, &uncovered)?;
        on_accepted();

        let _guard = self.writing.lock();
        let mut counts = Reloaded { removed: removed.len(), ..Reloaded::default() };
        for (id, entry) in &staged {
            if let (Some(old), Origin::Declared(new)) = (self.declaration(id), &entry.origin) {
                counts.changed += usize::from(!old.is_same_as(new));
            } else {
                counts.added += 1;
                self.warn_if_hiding(id);
            }
        }
        let staged = staged.into_iter().map(|(id, entry)| (id, Some(entry)));
        let (mut entries, mut replaced) = (self.entries.write(), Vec::new());
        for (id, new) in staged.chain(uncovered) {
            let old = match new.clone() {
                Some(entry) => entries.insert(id.clone(), entry),
                None => entries.remove(&id),
            };
            replaced.push((id, old, new));
        }
        drop(entries);
        let (mut changes, mut displaced, mut touched) = (Vec::new(), Vec::new(), HashSet::new());
        for (id, old, new) in replaced {
            changes.push(Swap::between(old.as_ref(), new.as_ref()));
            if let Some(Entry { origin: Origin::InPlace(file), layer, .. }) = old {
                let source = layer.map(|layer| layer.source.clone());
                displaced.push((file.path.clone(), (file, source)));
            }
            touched.insert(id);
        }
        // As at a start, a file in place gives way to a declared layer, and gets another id.
        match self.install_files(displaced, &HashSet::new()) {
            Ok(moved) => changes.extend(moved),
            Err(error) => tracing::warn!("a file that has lost its id is not served: {error}"),
        }
        self.rebuild(Some(touched));
        Ok((counts, changes))
    }
}

impl LiveCatalog {
    /// Replaces the layers that the settings file declares. If any is wrong nothing changes, and the
    /// error has a line for each. A layer that is declared as before is not opened again.
    /// `on_accepted` is called just before the new layers can be seen. Blocks.
    pub fn reload(
        &self,
        layers: &[DeclaredLayer],
        on_accepted: impl FnOnce(),
    ) -> Result<Reloaded, Error> {
        let (counts, changes) = self.catalog.reload(layers, on_accepted)?;
        changes.iter().for_each(|change| self.update_caches(change));
        Ok(counts)
    }
}
