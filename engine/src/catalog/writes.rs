//! Writes to the catalog, which keep the store and the entries consistent.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use tilery_config::Right;

use super::entry::{Entry, Origin};
use super::scope::Scope;
use super::{Catalog, unknown_layer};
use crate::Error;
use crate::layer::{Content, Layer, Rank, Record, SharedSource, check_id, read_definition};
use crate::params::Parameters;
use crate::source::{Dataset, LayerOptions, UploadedFile};
use crate::store::{DocumentKind, IfExists, Upload};

/// The result of storing a layer.
pub(super) struct Change {
    pub(super) layer: Arc<Layer>,
    pub(super) created: bool,
    /// The layer's previous source, if that should be evicted from the caches.
    pub(super) retired: Option<SharedSource>,
}

/// Refuses a layer that names files, unless its writer may write every layer: the files may be
/// those of any other.
fn check_files(record: &Record, scope: &Scope) -> Result<(), Error> {
    if record.content.definition().names_files() && !scope.covers_all(Right::Write) {
        return Err(Error::NotAllowed(
            "a definition, VRT or catalog that names a path or a URL needs a key to every layer, \
             with layers = [\"*\"]; upload the data instead"
                .into(),
        ));
    }
    Ok(())
}

impl Catalog {
    pub(super) fn begin_upload(
        &self,
        id: &str,
        size: usize,
        if_exists: IfExists,
    ) -> Result<Upload, Error> {
        check_id(id)?;
        // Failing early spares the client its upload. `commit` makes the authoritative check.
        if if_exists == IfExists::Refuse {
            drop(self.begin_write()?);
            if_exists.check(self.entries.read().contains_key(id), DocumentKind::Record, id)?;
        }
        self.check_writable(id)?;
        self.store().begin_upload(size)
    }

    fn check_writable(&self, id: &str) -> Result<(), Error> {
        self.check_undeclared(id)?;
        match self.entries.read().get(id).map(|entry| &entry.origin) {
            Some(Origin::InPlace(_)) => Err(Error::Conflict(format!(
                "\"{id}\" is a file served in place, which Tilery never changes; use another id"
            ))),
            _ => Ok(()),
        }
    }

    pub(super) fn check_undeclared(&self, id: &str) -> Result<(), Error> {
        self.declaration(id).map_or(Ok(()), |_| {
            Err(Error::Conflict(format!(
                "\"{id}\" is declared in the server's settings file; change it there, and reload"
            )))
        })
    }

    /// Stores a request's body as a layer: a definition, or a file. A raster must first pass `verify`.
    pub(super) fn put(
        &self,
        id: &str,
        upload: Upload,
        options: LayerOptions,
        (if_exists, scope): (IfExists, &Scope),
        verify: impl Fn(&Dataset) -> Result<(), Error>,
    ) -> Result<Change, Error> {
        if let Some(record) = read_definition(upload.path(), &options)? {
            check_files(&record, scope)?;
            self.opener.look_again(&record);
            self.await_layers(&record.content.definition().members())?;
            let readable = |member: &str| {
                let entries = self.entries.read();
                entries
                    .get(member)
                    .filter(|_| scope.allows(Right::Tiles, member, &entries))
                    .cloned()
            };
            let source = self.open_with(id, &record, readable)?.source.clone();
            return self.commit(id, &record, source, if_exists, None);
        }
        let file = upload.permanent_name();
        let (content, path) = self.store().persist_upload(id, upload)?;
        let record = Record { content, options };
        let opened = check_files(&record, scope).and_then(|()| self.open_record(id, &record));
        let committed = opened.and_then(|layer| {
            let commit = || {
                // A VRT's pixels are not part of the upload.
                let uploaded =
                    layer.source.single_raster().filter(|it| it.original.members.is_empty());
                uploaded.map(|dataset| verify(dataset)).transpose()?;
                let cube = layer.source.rasters().and_then(|rasters| rasters.cube());
                cube.iter().flat_map(|cube| &cube.files).try_for_each(|file| file.verify())?;
                let published =
                    self.store().shared.as_ref().map(|shared| shared.publish(id, &path));
                self.commit(id, &record, layer.source.clone(), if_exists, published.transpose()?)
            };
            commit().inspect_err(|_| layer.source.discard())
        });
        committed.inspect_err(|_| self.store().discard_upload(id, &file))
    }

    /// Writes the record and the entry. After `deadline`, another replica may clean up the upload.
    fn commit(
        &self,
        id: &str,
        record: &Record,
        source: SharedSource,
        if_exists: IfExists,
        deadline: Option<Instant>,
    ) -> Result<Change, Error> {
        let _guard = self.begin_write()?;
        // A file or a declared layer may have taken the id during the upload.
        self.check_writable(id)?;
        let store = self.store();
        let created = !self.entries.read().contains_key(id);
        if_exists.check(!created, DocumentKind::Record, id)?;
        if created {
            store.remove_appearance(id)?;
        }
        let mut entry = Entry::new(
            Origin::Stored(Some(record.clone())),
            Ok(self.layer(id, record.options.clone(), source)),
        );
        if !entry.members().is_empty() {
            // A member may have been replaced since the definition was checked.
            entry.layer = self.open_record(id, record);
        }
        let mut layer = entry.layer.clone()?;
        self.check_dependents(id, &entry)?;
        self.record_ids_of(&entry.members())?;
        if self.unpatch(id, &record.options)? {
            layer = self.layer(id, record.options.clone(), layer.source.clone());
            entry.layer = Ok(Arc::clone(&layer));
        }
        if deadline.is_some_and(|deadline| deadline < Instant::now()) {
            return Err(Error::Remote("the shared store is too slow; nothing was changed".into()));
        }
        store.write_record(id, record, if_exists)?;
        let old = self.entries.write().insert(id.into(), entry);
        self.rebuild_from(Some(id));
        Ok(Change { layer, created, retired: old.and_then(|old| self.retire(old)) })
    }

    /// Deletes a layer, and returns the source to evict from the caches.
    pub(super) fn delete(&self, id: &str) -> Result<Option<SharedSource>, Error> {
        let _guard = self.begin_write()?;
        self.check_writable(id)?;
        let entries = self.entries.read();
        entries.get(id).ok_or_else(|| unknown_layer(id))?;
        if let Some((user, dependent)) =
            entries.iter().find(|(_, dependent)| dependent.members().contains(&id))
        {
            let kind = dependent.rank().name();
            return Err(Error::Conflict(format!(
                "\"{id}\" is part of the {kind} \"{user}\"; change or delete that first"
            )));
        }
        drop(entries);
        self.store().remove_layer(id)?;
        let old = self.entries.write().remove(id);
        self.rebuild_from(Some(id));
        Ok(old.and_then(|old| self.retire(old)))
    }

    /// Deletes a removed entry's upload once it is unused, and returns the source to evict from the caches.
    pub(super) fn retire(&self, entry: Entry) -> Option<SharedSource> {
        match (entry.content(), &entry.layer) {
            (Some(Content::Upload(_)), Ok(layer)) if layer.source_path().is_ok() => {
                layer.source.discard();
            }
            // A broken layer reads no file, and a catalog's only its assets.
            (Some(Content::Upload(UploadedFile { file, .. })), _) => {
                drop(std::fs::remove_file(self.store().source_path(file)));
            }
            _ => {}
        }
        let has_no_members = entry.members().is_empty();
        entry.layer.ok().filter(|_| has_no_members).map(|layer| layer.source.clone())
    }

    pub(super) fn set_style(
        &self,
        id: &str,
        style: Parameters,
        if_exists: IfExists,
    ) -> Result<Arc<Layer>, Error> {
        let _guard = self.begin_write()?;
        self.check_undeclared(id)?;
        let old = self.get(id)?;
        old.source.check(&style)?;
        self.record_ids_of(&[id])?;
        self.store().write_style(id, &style.to_json(), if_exists)?;
        let layer =
            Arc::new(Layer { style, ..Layer::new(id, old.options.clone(), old.source.clone()) });
        self.entries
            .write()
            .entry(id.into())
            .and_modify(|entry| entry.layer = Ok(Arc::clone(&layer)));
        self.rebuild_from(Some(id));
        Ok(layer)
    }

    /// Refuses a change to `id` that would break a layer which depends on it, however indirectly.
    fn check_dependents(&self, id: &str, entry: &Entry) -> Result<(), Error> {
        let mut changed = BTreeMap::from([(id.to_owned(), entry.clone())]);
        for rank in Rank::COMPOSITE {
            let kind = rank.name();
            let uses = |dependent: &Entry| {
                dependent.rank() == rank
                    && dependent.members().iter().any(|member| changed.contains_key(*member))
            };
            let users: Vec<_> = (self.entries.read().iter())
                .filter(|(user, dependent)| *user != id && uses(dependent))
                .map(|(user, dependent)| (user.clone(), dependent.clone()))
                .collect();
            for (user, dependent) in users {
                let member = |id: &str| changed.get(id).cloned().or_else(|| self.entry(id));
                match self.open_from(&user, &dependent.origin, member) {
                    // A dependent that is already broken must not block its own repair.
                    Err(cause) if dependent.layer.is_ok() || entry.rank() >= rank => {
                        return Err(Error::Conflict(format!(
                            "\"{id}\" is part of the {kind} \"{user}\", and {cause}"
                        )));
                    }
                    layer => drop(changed.insert(user, Entry { layer, ..dependent })),
                }
            }
        }
        Ok(())
    }
}
