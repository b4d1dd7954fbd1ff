//! Changes to the catalog, which keep the store and the entries in step.

use std::sync::Arc;

use super::entry::{Entry, Origin};
use super::store::{Content, Record};
use super::{
    Catalog, Data, Dataset, Layer, Rasters, Upload, UploadOptions, check_id, definition, unknown,
};
use crate::Error;
use crate::style::{Parameters, Recipes};

/// What a write did.
pub(crate) struct Change {
    pub(crate) layer: Arc<Layer>,
    pub(crate) created: bool,
    /// What the layer showed before, if nothing else shows it.
    pub(crate) retired: Option<Data>,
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
            return self.commit(id, &record, self.open_record(id, &record)?.data.clone());
        }
        let (content, path) = upload.keep()?;
        let record = Record { content, options };
        let committed = self.open_record(id, &record).and_then(|layer| {
            (layer.data.lone_raster().into_iter().try_for_each(|dataset| verify(dataset)))
                .and_then(|()| self.commit(id, &record, layer.data.clone()))
                .inspect_err(|_| layer.data.discard())
        });
        committed.inspect_err(|_| drop(std::fs::remove_file(path)))
    }

    fn commit(&self, id: &str, record: &Record, data: Data) -> Result<Change, Error> {
        let _turn = self.writing.lock();
        let store = &self.opener.store;
        let created = !self.entries.read().contains_key(id);
        if created {
            store.remove_style(id)?;
        }
        let mut entry = Entry::new(
            Origin::Stored(Some(record.clone())),
            Ok(self.layer(id, record.options.clone(), data)),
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
    pub(crate) fn delete(&self, id: &str) -> Result<Option<Data>, Error> {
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

    fn retire(&self, entry: Entry) -> Option<Data> {
        match (entry.content(), &entry.layer) {
            (Some(Content::Upload { .. }), Ok(layer)) => layer.data.discard(),
            (Some(Content::Upload { file, .. }), Err(_)) => {
                drop(std::fs::remove_file(self.opener.store.source_path(file)));
            }
            _ => {}
        }
        let is_own = entry.members().is_empty();
        entry.layer.ok().filter(|_| is_own).map(|layer| layer.data.clone())
    }

    pub(crate) fn set_style(&self, id: &str, style: Parameters) -> Result<Arc<Layer>, Error> {
        let _turn = self.writing.lock();
        let old = self.get(id)?;
        style.check(&old.data)?;
        self.opener.store.write_style(id, &style.to_json())?;
        let layer = Arc::new(Layer {
            id: id.into(),
            options: old.options.clone(),
            data: old.data.clone(),
            style,
            recipes: Recipes::default(),
        });
        self.entries
            .write()
            .entry(id.into())
            .and_modify(|entry| entry.layer = Ok(Arc::clone(&layer)));
        Ok(layer)
    }

    /// Whether a layer's file has changed.
    pub(crate) fn is_stale(&self, id: &str) -> bool {
        self.entries.read().get(id).is_some_and(Entry::is_stale)
    }

    /// Opens a layer's file again.
    pub(crate) fn refresh(&self, id: &str) -> Option<Change> {
        // Requests do not wait for a write; the next check comes within a second.
        let _turn = self.writing.try_lock()?;
        let old = self.entries.read().get(id)?.clone();
        let layer = match &old.origin {
            Origin::InPlace(file) => {
                self.open_in_place(file).map(|data| self.layer(id, file.options(), data))
            }
            Origin::Stored(record) => self.open_record(
                id,
                record
                    .as_ref()
                    .filter(|record| matches!(record.content, Content::Source { .. }))?,
            ),
        };
        self.entries.write().insert(id.into(), Entry { layer: layer.clone(), ..old.clone() });
        self.rebuild_mosaics(|member| member == id);
        let retired = old.layer.ok().map(|old| old.data.clone()).filter(Data::has_changed);
        retired.iter().filter_map(Data::lone_raster).for_each(|old| old.discard_derived());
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
            let rasters = layer.data.rasters().ok_or_else(|| refuse(&"must stay a raster"))?;
            for other in own
                .members()
                .iter()
                .filter(|member| *member != id)
                .filter_map(|member| entries.get(member)?.layer.as_ref().ok()?.data.rasters())
            {
                Rasters::check_member(other.first(), rasters.first())
                    .map_err(|error| refuse(&error))?;
            }
        }
        Ok(())
    }
}
