//! The layers: those in the store, and files served in place.

mod background_open;
mod discovery;
mod entry;
mod file_ids;
mod in_place;
mod naming;
mod refresh;
mod remote_in_place;
mod replica;
mod resolve;
mod sync;
pub(crate) mod warmup;
mod writes;

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use rayon::prelude::*;
use tilery_config::{Budget, Settings};

use self::background_open::CatalogChanges;
pub(crate) use self::discovery::{check_id, find, is_raster_name, keep_allowed_folders};
use self::entry::{Entry, Origin, RANKS};
pub(crate) use self::sync::CatalogSync;
pub(crate) use self::warmup::WarmupQueue;
pub(crate) use self::writes::Change;
pub use self::writes::IfExists;
use crate::layer::{Layer, LayerOptions, LayerSource, Record};
use crate::source::{Opener, is_remote};
use crate::store::{DEMO, SharedStore, Store};
use crate::style::Parameters;
use crate::{Error, demo};

#[derive(Debug)]
pub(crate) struct Catalog {
    pub(crate) opener: Arc<Opener>,
    entries: RwLock<BTreeMap<String, Entry>>,
    /// Stacks and overlays that requests have named, by address.
    pub(crate) unsaved: RwLock<foldhash::HashMap<String, Arc<Layer>>>,
    /// Held from a write's checks to its end, so that the store and the entries agree.
    writing: Mutex<()>,
    /// Changes that no write made, until the engine has followed them.
    news: Mutex<CatalogChanges>,
}

impl Catalog {
    fn new(opener: Opener) -> Self {
        let (entries, unsaved, writing, news) = Default::default();
        Self { opener: Arc::new(opener), entries, unsaved, writing, news }
    }

    pub(crate) fn open(settings: &Settings) -> Result<Self, Error> {
        let mut store = Store::open(&settings.data_dir, &settings.limits)?;
        store.shared = SharedStore::open(settings, true)?;
        let catalog = Self::new(Opener::new(store, settings)?);
        // Layers are read side by side, and which of them open must not depend on that.
        catalog.vector_memory().allow_overdraft(true);
        catalog.add_stored()?;
        let demo = if settings.demo {
            demo::write(&catalog.opener.store.root().join(DEMO))?
        } else {
            Vec::new()
        };
        catalog.add_in_place(&[&settings.paths[..], &demo].concat(), &settings.urls)?;
        catalog.await_stored();
        catalog.vector_memory().allow_overdraft(false);
        if catalog.vector_memory().leased() > settings.limits.max_vector_memory {
            let limit = settings.limits.max_vector_memory();
            tracing::warn!("the vector layers hold more than {limit}, so no more will be accepted");
        }
        catalog.rebuild_from(None);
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

    /// An empty one, which only reads the store.
    pub(crate) fn for_command(settings: &Settings) -> Result<Self, Error> {
        let mut store = Store::for_reading(&settings.data_dir);
        store.shared = SharedStore::open(settings, false)?;
        Ok(Self::new(Opener::for_command(store, settings)?))
    }

    pub(crate) fn vector_memory(&self) -> &Budget {
        &self.opener.vector_memory
    }

    fn add_stored(&self) -> Result<(), Error> {
        self.opener.store.sweep()?;
        let records = self.opener.store.records()?;
        let entries = records.into_par_iter().map(|(id, record)| {
            let entry = self.stored_entry(&id, record);
            (id, entry)
        });
        let entries = entries.collect();
        *self.entries.write() = entries;
        Ok(())
    }

    fn open_record(&self, id: &str, record: &Record) -> Result<Arc<Layer>, Error> {
        self.open_with(id, record, |member| self.entries.read().get(member).cloned())
    }

    /// `entry` finds the layers that it is made of.
    fn open_with(
        &self,
        id: &str,
        record: &Record,
        entry: impl Fn(&str) -> Option<Entry>,
    ) -> Result<Arc<Layer>, Error> {
        let rank = record.content.rank();
        let member = |member: &str| {
            let layer = match entry(member) {
                _ if member == id => {
                    Err(Error::Unusable(format!("it is the {} itself", RANKS[rank])))
                }
                Some(entry) if entry.rank() >= rank => Err(Error::Unusable(format!(
                    "it is itself made of layers; list the members of that {}",
                    RANKS[entry.rank()]
                ))),
                Some(entry) => entry.layer,
                None => Err(Error::Unusable("there is no such layer".into())),
            };
            layer.map_err(|cause| {
                cause
                    .behind(format_args!("the layer \"{member}\" cannot be in the {}", RANKS[rank]))
            })
        };
        Ok(self.layer(id, record.options.clone(), self.opener.open(record, member)?))
    }

    fn layer(&self, id: &str, options: LayerOptions, data: LayerSource) -> Arc<Layer> {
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
        Arc::new(Layer { style: style.unwrap_or_default(), ..Layer::new(id, options, data) })
    }

    /// Opens again what is made of a layer that has changed, or of any layer.
    fn rebuild_from(&self, id: Option<&str>) {
        self.unsaved.write().clear();
        let mut changed: HashSet<_> = id.map(str::to_owned).into_iter().collect();
        for rank in 1..RANKS.len() {
            let is_affected = |entry: &Entry| {
                entry.rank() == rank
                    && (id.is_none() || entry.members().iter().any(|own| changed.contains(*own)))
            };
            let affected: Vec<_> = (self.entries.read().iter())
                .filter(|(_, entry)| is_affected(entry))
                .map(|(id, entry)| (id.clone(), entry.origin.clone()))
                .collect();
            for (id, origin) in affected {
                if let Origin::Stored(Some(record)) = &origin {
                    let layer = self.open_record(&id, record);
                    self.entries.write().insert(id.clone(), Entry::new(origin, layer));
                    changed.insert(id);
                }
            }
        }
    }

    pub(crate) fn get(&self, id: &str) -> Result<Arc<Layer>, Error> {
        match self.entries.read().get(id).map(|entry| &entry.layer) {
            Some(Ok(layer)) => Ok(Arc::clone(layer)),
            Some(Err(error)) => {
                Err(error.behind(format_args!("the layer \"{id}\" cannot be served")))
            }
            None => Err(unknown(id)),
        }
    }

    pub(crate) fn list(&self) -> Vec<(String, Result<Arc<Layer>, Error>)> {
        self.entries.read().iter().map(|(id, entry)| (id.clone(), entry.layer.clone())).collect()
    }
}

/// A file or a URL, or else the stored layer with that id. The store is only read, so a server may be using it.
pub(crate) fn open_alone(
    settings: &Settings,
    source: &Path,
    options: LayerOptions,
) -> Result<Arc<Layer>, Error> {
    let catalog = Catalog::for_command(settings)?;
    let id = source.to_string_lossy();
    if is_remote(&id) {
        return catalog.open_url(&id, &options);
    }
    if source.is_file() {
        let data = catalog.opener.in_place(source, &options)?;
        return Ok(Arc::new(Layer::new(
            &source.file_stem().unwrap_or_default().to_string_lossy(),
            options,
            data,
        )));
    }
    let record = check_id(&id).ok().and_then(|()| catalog.opener.store.record(&id));
    let record = record.ok_or_else(|| {
        let folder = catalog.opener.store.name();
        Error::NotFound(format!("\"{id}\" is neither a file nor a layer stored in {folder}"))
    })?;
    match record? {
        record if record.content.rank() == 0 => catalog.open_record(&id, &record),
        _ => Err(Error::BadParameter(format!(
            "\"{id}\" is made of other layers; name a file or an uploaded layer"
        ))),
    }
}

fn unknown(id: &str) -> Error {
    Error::NotFound(format!("there is no layer \"{id}\"; /layers lists them"))
}
