//! The layers: those in the store, and files served in place.

mod dataset;
mod definition;
mod description;
mod discovery;
mod entry;
mod layer;
mod opener;
mod store;
mod writes;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use rayon::prelude::*;
use tilery_config::Settings;

pub(crate) use self::dataset::Dataset;
pub use self::description::LayerDescription;
use self::discovery::check_id;
use self::entry::{Entry, Origin};
pub use self::layer::Layer;
pub(crate) use self::layer::{Rasters, Views};
use self::opener::Opener;
pub(crate) use self::store::write_durably;
use self::store::{Content, Record, Store};
pub use self::store::{Upload, UploadOptions};
pub(crate) use self::writes::Change;
use crate::style::{Parameters, Recipes};
use crate::{Error, demo};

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
        let layers: Vec<_> =
            catalog.list().into_iter().filter_map(|(_, layer)| layer.ok()).collect();
        let datasets = layers.iter().flat_map(|layer| &layer.rasters.datasets);
        catalog
            .opener
            .store
            .sweep_derived(&datasets.map(|dataset| dataset.derived_stem()).collect())?;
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
            (id, Entry::new(Origin::Stored(record.ok()), layer))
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
            match self.open_path(&id, path) {
                Err(error) if required.contains(path) => {
                    Err(Error::Unusable(format!("{}: {error}", path.display())))
                }
                layer => Ok((id, Entry::new(Origin::InPlace(path.clone()), layer))),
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

    fn open_path(&self, id: &str, path: &Path) -> Result<Arc<Layer>, Error> {
        let options = UploadOptions {
            title: path.file_stem().map(|stem| stem.to_string_lossy().into_owned()),
            ..UploadOptions::default()
        };
        Ok(self.layer(
            id,
            options,
            Rasters::new(vec![self.opener.in_place(path, None)?], false, Vec::new()),
        ))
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
                self.entries.write().insert(id, Entry::new(origin, layer));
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
}

fn unknown(id: &str) -> Error {
    Error::NotFound(format!("there is no layer \"{id}\"; /layers lists them"))
}
