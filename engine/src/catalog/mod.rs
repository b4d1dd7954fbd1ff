//! The layers: those in the store, and files served in place.

mod dataset;
mod definition;
mod description;
mod discovery;
mod entry;
mod in_place;
mod layer;
mod opener;
mod rasters;
mod store;
mod vectors;
mod writes;

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use rayon::prelude::*;
use tilery_config::Settings;

pub(crate) use self::dataset::Dataset;
pub use self::description::LayerDescription;
use self::discovery::check_id;
use self::entry::{Entry, Origin};
pub(crate) use self::layer::Data;
pub use self::layer::Layer;
use self::opener::Opener;
pub(crate) use self::rasters::{Rasters, Views};
pub(crate) use self::store::write_durably;
use self::store::{Content, Record, Store};
pub use self::store::{Upload, UploadOptions};
pub(crate) use self::vectors::Vectors;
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
        let datasets =
            layers.iter().filter_map(|layer| layer.data.rasters()).flat_map(|own| &own.datasets);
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

    fn open_record(&self, id: &str, record: &Record) -> Result<Arc<Layer>, Error> {
        // Refusing mosaics of such mosaics rules out cycles.
        let member = |member: &str| match self.entries.read().get(member) {
            _ if member == id => Err(Error::Unusable("it is the mosaic itself".into())),
            Some(entry) if !entry.members().is_empty() => {
                Err(Error::Unusable("it is itself a mosaic of layers; list its members".into()))
            }
            Some(entry) => entry
                .layer
                .clone()?
                .data
                .rasters()
                .cloned()
                .ok_or_else(|| Error::Unusable("it is a vector layer".into())),
            None => Err(Error::NotFound("there is no such layer".into())),
        };
        Ok(self.layer(id, record.options.clone(), self.opener.open(record, member)?))
    }

    fn layer(&self, id: &str, options: UploadOptions, data: Data) -> Arc<Layer> {
        let saved = self.opener.store.read_style(id).map(|json| {
            Parameters::from_json(&json).and_then(|style| style.check(&data).map(|()| style))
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
            data,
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

/// A file, or else the stored layer with that id. The store is only read, so a server may be using it.
pub(crate) fn open_alone(
    settings: &Settings,
    source: &Path,
    options: UploadOptions,
) -> Result<Arc<Layer>, Error> {
    // Whoever runs a command may read any file that they can.
    let opener = Opener::new(Store::for_reading(&settings.data_dir), &["/".into()])?;
    let catalog = Catalog { opener, entries: RwLock::default(), writing: Mutex::default() };
    let id = source.to_string_lossy();
    if source.is_file() {
        let data = catalog.opener.in_place(source, &options)?;
        let (id, (style, recipes)) = (id.into(), Default::default());
        return Ok(Arc::new(Layer { id, options, data, style, recipes }));
    }
    let record = check_id(&id).ok().and_then(|()| catalog.opener.store.record(&id));
    let record = record.ok_or_else(|| {
        let folder = settings.data_dir.display();
        Error::NotFound(format!("\"{id}\" is neither a file nor a layer stored in {folder}"))
    })?;
    catalog.open_record(&id, &record?)
}

fn unknown(id: &str) -> Error {
    Error::NotFound(format!("there is no layer \"{id}\"; /layers lists them"))
}
