//! The layers: those in the store, and files served in place.

mod dataset;
mod definition;
mod description;
mod discovery;
mod layer;
mod opener;
mod store;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use rayon::prelude::*;
use tilery_config::Settings;

pub(crate) use self::dataset::Dataset;
pub use self::description::LayerDescription;
pub(crate) use self::discovery::check_id;
pub use self::layer::Layer;
pub(crate) use self::layer::{Rasters, Views};
use self::opener::Opener;
pub(crate) use self::store::write_durably;
use self::store::{Content, Record, Store};
pub use self::store::{Upload, UploadOptions};
use crate::style::{Parameters, Recipes};
use crate::{Error, demo};

#[derive(Clone, Debug)]
enum Origin {
    InPlace,
    /// With its record, unless that is damaged.
    Stored(Option<Record>),
}

/// A layer that cannot be opened keeps its entry, so that it says why and can be replaced or deleted.
#[derive(Clone, Debug)]
struct Entry {
    origin: Origin,
    layer: Result<Arc<Layer>, Error>,
}

impl Entry {
    fn content(&self) -> Option<&Content> {
        match &self.origin {
            Origin::Stored(Some(record)) => Some(&record.content),
            _ => None,
        }
    }

    /// The layers that it is a mosaic of.
    fn members(&self) -> &[String] {
        match self.content() {
            Some(Content::Mosaic { layers, .. }) => layers,
            _ => &[],
        }
    }
}

/// What a write did.
pub(crate) struct Change {
    pub(crate) layer: Arc<Layer>,
    pub(crate) created: bool,
    /// What the layer showed before, if nothing else shows it.
    pub(crate) retired: Option<Arc<Rasters>>,
}

#[derive(Debug)]
pub(crate) struct Catalog {
    opener: Opener,
    entries: RwLock<BTreeMap<String, Entry>>,
    /// Held from a write's checks to its end, so that the store and the entries agree.
    writing: Mutex<()>,
}

impl Catalog {
    pub(crate) fn open(settings: &Settings) -> Result<Self, Error> {
        let opener = Opener::new(Store::open(&settings.data_dir)?, &settings.allow)?;
        let catalog = Self { opener, entries: RwLock::default(), writing: Mutex::default() };
        catalog.add_stored()?;
        let demo = if settings.demo {
            demo::write(&catalog.opener.store.root().join("demo"))?
        } else {
            Vec::new()
        };
        catalog.add_in_place(&[&settings.paths[..], &demo].concat())?;
        catalog.rebuild_mosaics(|_| true);
        for (id, error) in
            catalog.list().into_iter().filter_map(|(id, layer)| Some((id, layer.err()?)))
        {
            tracing::warn!(layer = id, "a layer cannot be served: {error}");
        }
        Ok(catalog)
    }

    fn add_stored(&self) -> Result<(), Error> {
        let records = self.opener.store.records()?;
        // A damaged record may have named any source, so then all are kept.
        let contents: Option<Vec<_>> =
            records.values().map(|record| Some(&record.as_ref().ok()?.content)).collect();
        let files = contents.map(|all| {
            all.into_iter().filter_map(|content| {
                if let Content::Upload { file, .. } = content { Some(file.as_str()) } else { None }
            })
        });
        self.opener.store.sweep(files.map(HashSet::from_iter).as_ref())?;
        let entries = records.into_par_iter().map(|(id, record)| {
            let layer = record.clone().and_then(|record| self.open_record(&id, &record));
            (id, Entry { origin: Origin::Stored(record.ok()), layer })
        });
        let entries = entries.collect();
        *self.entries.write() = entries;
        Ok(())
    }

    /// A file that was named must open; one that was only found in a folder is listed with its fault.
    fn add_in_place(&self, named: &[PathBuf]) -> Result<(), Error> {
        let (mut paths, mut required) = (BTreeSet::new(), HashSet::new());
        for path in named {
            let failed = |error| Error::Unusable(format!("{}: {error}", path.display()));
            let path = std::path::absolute(path).map_err(failed)?;
            if path.metadata().map_err(failed)?.is_dir() {
                paths.extend(
                    discovery::find_rasters(&path, self.opener.store.root()).map_err(failed)?,
                );
            } else {
                paths.insert(path.clone());
                required.insert(path);
            }
        }
        let entries = discovery::assign_ids(&paths).into_par_iter().map(|(id, path)| {
            let options = UploadOptions {
                title: path.file_stem().map(|stem| stem.to_string_lossy().into_owned()),
                ..UploadOptions::default()
            };
            let layer = self.opener.in_place(path, None).map(|dataset| {
                self.layer(&id, options, Rasters::new(vec![dataset], false, Vec::new()))
            });
            match layer {
                Err(error) if required.contains(path) => {
                    Err(Error::Unusable(format!("{}: {error}", path.display())))
                }
                layer => Ok((id, Entry { origin: Origin::InPlace, layer })),
            }
        });
        for (id, entry) in entries.collect::<Result<Vec<_>, _>>()? {
            if self.entries.write().insert(id.clone(), entry).is_some() {
                tracing::warn!(
                    layer = id,
                    "a file served in place hides the stored layer with its id"
                );
            }
        }
        Ok(())
    }

    fn open_record(&self, id: &str, record: &Record) -> Result<Arc<Layer>, Error> {
        // Refusing mosaics of such mosaics rules out cycles.
        let member = |member: &str| match self.entries.read().get(member) {
            _ if member == id => Err(Error::Unusable("it is the mosaic itself".into())),
            Some(entry) if !entry.members().is_empty() => {
                Err(Error::Unusable("it is itself a mosaic of layers; list its members".into()))
            }
            Some(entry) => {
                entry.layer.as_ref().map(|layer| Arc::clone(&layer.rasters)).map_err(Error::clone)
            }
            None => Err(Error::NotFound("there is no such layer".into())),
        };
        Ok(self.layer(id, record.options.clone(), self.opener.open(record, member)?))
    }

    fn layer(&self, id: &str, options: UploadOptions, rasters: Arc<Rasters>) -> Arc<Layer> {
        let saved = self.opener.store.read_style(id).map(|json| {
            Parameters::from_json(&json).and_then(|style| style.check(&rasters).map(|()| style))
        });
        let style = saved.transpose().unwrap_or_else(|error| {
            tracing::warn!(
                layer = id,
                "the saved style is kept but not used, because it does not suit the layer: {error}"
            );
            None
        });
        Arc::new(Layer {
            id: id.into(),
            options,
            rasters,
            style: style.unwrap_or_default(),
            recipes: Recipes::default(),
        })
    }

    /// Opens again the mosaics that have a member for which `changed` holds.
    fn rebuild_mosaics(&self, changed: impl Fn(&str) -> bool) {
        let is_affected = |entry: &Entry| entry.members().iter().any(|member| changed(member));
        let affected: Vec<_> = self
            .entries
            .read()
            .iter()
            .filter(|(_, entry)| is_affected(entry))
            .map(|(id, entry)| (id.clone(), entry.origin.clone()))
            .collect();
        for (id, origin) in affected {
            if let Origin::Stored(Some(record)) = &origin {
                let layer = self.open_record(&id, record);
                self.entries.write().insert(id, Entry { origin, layer });
            }
        }
    }

    pub(crate) fn get(&self, id: &str) -> Result<Arc<Layer>, Error> {
        match self.entries.read().get(id).map(|entry| &entry.layer) {
            Some(Ok(layer)) => Ok(Arc::clone(layer)),
            Some(Err(error)) => {
                Err(Error::Unusable(format!("the layer \"{id}\" cannot be served: {error}")))
            }
            None => Err(unknown(id)),
        }
    }

    pub(crate) fn list(&self) -> Vec<(String, Result<Arc<Layer>, Error>)> {
        self.entries.read().iter().map(|(id, entry)| (id.clone(), entry.layer.clone())).collect()
    }

    pub(crate) fn begin_upload(&self, id: &str) -> Result<Upload, Error> {
        check_id(id)?;
        self.check_writable(id)?;
        self.opener.store.begin_upload()
    }

    fn check_writable(&self, id: &str) -> Result<(), Error> {
        match self.entries.read().get(id).map(|entry| &entry.origin) {
            Some(Origin::InPlace) => Err(Error::Conflict(format!(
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
        let mut entry = Entry {
            layer: Ok(self.layer(id, record.options.clone(), rasters)),
            origin: Origin::Stored(Some(record.clone())),
        };
        if !entry.members().is_empty() {
            // A member may have been replaced since the definition was checked.
            entry.layer = self.open_record(id, record);
        }
        let layer = entry.layer.clone()?;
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
                drop(std::fs::remove_file(self.opener.store.source_path(file)))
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
}

fn unknown(id: &str) -> Error {
    Error::NotFound(format!("there is no layer \"{id}\"; /layers lists them"))
}
