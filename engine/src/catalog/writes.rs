//! Changes to the catalog, which keep the store and the entries in step.

use std::sync::Arc;

use super::entry::{Entry, Origin};
use super::store::{Content, Record};
use super::{
    Catalog, Dataset, Layer, Rasters, Upload, UploadOptions, check_id, definition, unknown,
};
use crate::Error;
use crate::style::{Parameters, Recipes};

/// What a write did.
pub(crate) struct Change {
    pub(crate) layer: Arc<Layer>,
    pub(crate) created: bool,
    /// What the layer showed before, if nothing else shows it.
    pub(crate) retired: Option<Arc<Rasters>>,
}

impl Catalog {
    pub(crate) fn begin_upload(&self, id: &str) -> Result<Upload, Error> {
        check_id(id)?;
        self.check_writable(id)?;
        self.opener.store.begin_upload()
    }

    fn check_writable(&self, id: &str) -> Result<(), Error> {
        match self.entries.read().get(id).map(|entry| &entry.origin) {
            Some(Origin::InPlace(_)) => Err(Error::Conflict(format!(
                "\"{id}\" is a file served in place, which Tilery never changes; use another id"
            ))),
            _ => Ok(()),
        }
    }

    /// Makes a layer of a body: a definition, or a file that must first pass `verify`.
    pub(crate) fn put(
        &self,
        id: &str,
        upload: Upload,
        options: UploadOptions,
        verify: impl Fn(&Dataset) -> Result<(), Error>,
    ) -> Result<Change, Error> {
        if let Some(record) = definition::read(upload.path(), &options)? {
            return self.commit(id, &record, self.open_record(id, &record)?.rasters.clone());
        }
        let (content, path) = upload.keep()?;
        let record = Record { content, options };
        let committed = self.open_record(id, &record).and_then(|layer| {
            let dataset = &layer.rasters.datasets[0];
            verify(dataset)
                .and_then(|()| self.commit(id, &record, Arc::clone(&layer.rasters)))
                .inspect_err(|_| dataset.discard())
        });
        committed.inspect_err(|_| drop(std::fs::remove_file(path)))
    }

    fn commit(&self, id: &str, record: &Record, rasters: Arc<Rasters>) -> Result<Change, Error> {
        let _turn = self.writing.lock();
        let store = &self.opener.store;
        let created = !self.entries.read().contains_key(id);
        if created {
            store.remove_style(id)?;
        }
        let mut entry = Entry::new(
            Origin::Stored(Some(record.clone())),
            Ok(self.layer(id, record.options.clone(), rasters)),
        );
        if !entry.members().is_empty() {
            // A member may have been replaced since the definition was checked.
            entry.layer = self.open_record(id, record);
        }
        let layer = entry.layer.clone()?;
        self.check_mosaics_of(id, &entry, &layer)?;
        store.write_record(id, record)?;
        let old = self.entries.write().insert(id.into(), entry);
        self.rebuild_mosaics(|member| member == id);
        Ok(Change { layer, created, retired: old.and_then(|old| self.retire(old)) })
    }

    /// Returns what the layer showed, if nothing else shows it.
    pub(crate) fn delete(&self, id: &str) -> Result<Option<Arc<Rasters>>, Error> {
        let _turn = self.writing.lock();
        self.check_writable(id)?;
        let entries = self.entries.read();
        entries.get(id).ok_or_else(|| unknown(id))?;
        if let Some((mosaic, _)) =
            entries.iter().find(|(_, entry)| entry.members().iter().any(|member| member == id))
        {
            return Err(Error::Conflict(format!(
                "\"{id}\" is part of the mosaic \"{mosaic}\"; change or delete that first"
            )));
        }
        drop(entries);
        self.opener.store.remove_record(id)?;
        let old = self.entries.write().remove(id);
        // A style that stays behind is removed when its id is next used.
        self.opener.store.remove_style(id).ok();
        Ok(old.and_then(|old| self.retire(old)))
    }

    fn retire(&self, entry: Entry) -> Option<Arc<Rasters>> {
        match (entry.content(), &entry.layer) {
            (Some(Content::Upload { .. }), Ok(layer)) => layer.rasters.datasets[0].discard(),
            (Some(Content::Upload { file, .. }), Err(_)) => {
                drop(std::fs::remove_file(self.opener.store.source_path(file)));
            }
            _ => {}
        }
        let is_own = entry.members().is_empty();
        entry.layer.ok().filter(|_| is_own).map(|layer| Arc::clone(&layer.rasters))
    }

    pub(crate) fn set_style(&self, id: &str, style: Parameters) -> Result<Arc<Layer>, Error> {
        let _turn = self.writing.lock();
        let old = self.get(id)?;
        style.check(&old.rasters)?;
        self.opener.store.write_style(id, &style.to_json())?;
        let layer = Arc::new(Layer {
            id: id.into(),
            options: old.options.clone(),
            rasters: Arc::clone(&old.rasters),
            style,
            recipes: Recipes::default(),
        });
        self.entries
            .write()
            .entry(id.into())
            .and_modify(|entry| entry.layer = Ok(Arc::clone(&layer)));
        Ok(layer)
    }

    /// Opens a layer again if its file has changed.
    pub(crate) fn refresh(&self, id: &str) -> Option<Change> {
        self.entries.read().get(id).filter(|entry| entry.is_stale())?;
        // Requests do not wait for a write; the next check comes within a second.
        let _turn = self.writing.try_lock()?;
        let old = self.entries.read().get(id)?.clone();
        let layer = match &old.origin {
            Origin::InPlace(path) => self.open_path(id, path),
            Origin::Stored(record) => self.open_record(
                id,
                record
                    .as_ref()
                    .filter(|record| matches!(record.content, Content::Source { .. }))?,
            ),
        };
        self.entries.write().insert(id.into(), Entry { layer: layer.clone(), ..old.clone() });
        self.rebuild_mosaics(|member| member == id);
        let retired = old
            .layer
            .ok()
            .map(|old| Arc::clone(&old.rasters))
            .filter(|old| old.first().has_changed());
        retired.iter().for_each(|old| old.datasets[0].discard_derived());
        Some(Change { layer: layer.ok()?, created: false, retired })
    }

    /// A layer may not change so that a mosaic of it breaks.
    fn check_mosaics_of(&self, id: &str, entry: &Entry, layer: &Layer) -> Result<(), Error> {
        let entries = self.entries.read();
        for (mosaic, own) in
            entries.iter().filter(|(_, own)| own.members().iter().any(|member| member == id))
        {
            let refuse = |cause: &dyn std::fmt::Display| {
                Error::Conflict(format!("\"{id}\" is part of the mosaic \"{mosaic}\", and {cause}"))
            };
            if !entry.members().is_empty() {
                return Err(refuse(&"cannot itself be a mosaic of layers"));
            }
            for other in own
                .members()
                .iter()
                .filter(|member| *member != id)
                .filter_map(|member| entries.get(member)?.layer.as_ref().ok())
            {
                Rasters::check_member(other.rasters.first(), layer.rasters.first())
                    .map_err(|error| refuse(&error))?;
            }
        }
        Ok(())
    }
}
