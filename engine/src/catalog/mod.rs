//! Maps ids to layers: those in the store, and files served in place.

mod background_open;
mod by_url;
mod cube_arrays;
mod database_in_place;
mod documents;
mod entry;
mod file_ids;
mod in_place;
mod live;
mod naming;
mod open_queue;
mod opener;
mod overviews;
mod refresh;
mod remote_in_place;
mod replica;
mod resolve;
mod scope;
mod sync;
#[cfg(test)]
mod tests;
mod unsaved;
mod view;
mod warmup;
mod writes;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use rayon::prelude::*;
use tilery_config::Settings;

use self::background_open::CatalogChanges;
pub use self::cube_arrays::NamedArray;
pub use self::documents::NamedDocument;
use self::entry::{Entry, Origin};
pub use self::live::LiveCatalog;
pub use self::naming::id_for_name;
use self::opener::Opener;
pub(crate) use self::resolve::open_single;
pub use self::scope::Scope;
pub use self::view::CatalogView;
use crate::Error;
use crate::demo::write_demo;
use crate::layer::{Layer, Rank, Record, SharedSource};
use crate::params::Parameters;
use crate::source::{DEMO, FileOpener, LayerOptions, overview_stem};
use crate::store::{SharedStore, Store};

/// Every layer by id. Its methods block; [`LiveCatalog`] is the asynchronous interface to it.
#[derive(Debug)]
pub(crate) struct Catalog {
    opener: Arc<Opener>,
    entries: RwLock<BTreeMap<String, Entry>>,
    /// Cache of the stacks and overlays that requests name without a definition, by URL path.
    unsaved: RwLock<foldhash::HashMap<String, Arc<Layer>>>,
    /// Held from a write's checks to its end, so that the store and the entries agree.
    writing: Mutex<()>,
    /// Changes that no local write made, until [`LiveCatalog`] takes them.
    changes: Mutex<CatalogChanges>,
}

impl Catalog {
    fn new(store: Store, files: FileOpener) -> Self {
        let (entries, unsaved, writing, changes) = Default::default();
        Self { opener: Arc::new(Opener { store, files }), entries, unsaved, writing, changes }
    }

    /// Opens the store, cleans it up, and opens every layer.
    pub(crate) fn open(settings: &Settings) -> Result<Self, Error> {
        let mut store = Store::open(&settings.data_dir, &settings.limits)?;
        store.shared = SharedStore::open(settings, true)?;
        let files = FileOpener::new(store.folder.clone(), settings)?;
        let catalog = Self::new(store, files);
        let (store, vector_memory) = (catalog.store(), &catalog.files().vector_memory);

        // Layers open in parallel, and the order must not decide which fit the memory budget.
        vector_memory.allow_overdraft(true);
        store.clean_up()?;
        catalog.opener.record_encodings()?;
        let entry = |(id, record): (String, _)| (id.clone(), catalog.stored_entry(&id, record));
        let entries = store.records()?.into_par_iter().map(entry).collect();
        *catalog.entries.write() = entries;
        let demo = if settings.demo { write_demo(&store.root().join(DEMO))? } else { Vec::new() };
        catalog.add_in_place(&[&settings.paths[..], &demo].concat(), &settings.urls)?;
        let are_all_open = catalog.await_stored();
        vector_memory.allow_overdraft(false);
        if vector_memory.leased() > settings.limits.max_vector_memory {
            let limit = settings.limits.max_vector_memory();
            tracing::warn!("the vector layers hold more than {limit}, so no more will be accepted");
        }
        catalog.rebuild_from(None);

        let layers = catalog.list();
        let rasters = layers.iter().filter_map(|(_, layer)| layer.as_ref().ok()?.source.rasters());
        let mut stems: Vec<_> = rasters.flat_map(|rasters| rasters.derived_stems()).collect();
        stems.extend(layers.iter().map(|(id, _)| store.folder.derived_stem(&overview_stem(id))));
        let tables = layers.iter().filter_map(|(_, layer)| layer.as_ref().ok()?.source.table());
        stems.extend(tables.filter_map(|table| table.derived_stem().map(Into::into)));
        // Until a layer is open, its derived files cannot be told from unused ones.
        if are_all_open {
            store.clean_up_derived(&stems.iter().map(|stem| &**stem).collect())?;
        }
        for (id, error) in layers.into_iter().filter_map(|(id, layer)| Some((id, layer.err()?))) {
            tracing::warn!(layer = id, "a layer cannot be served: {error}");
        }
        Ok(catalog)
    }

    /// An empty catalog for a command, which only reads the store.
    pub(crate) fn for_command(settings: &Settings) -> Result<Self, Error> {
        let mut store = Store::for_reading(&settings.data_dir);
        store.shared = SharedStore::open(settings, false)?;
        let files = FileOpener::for_command(store.folder.clone(), settings)?;
        Ok(Self::new(store, files))
    }

    fn files(&self) -> &FileOpener {
        &self.opener.files
    }

    fn store(&self) -> &Store {
        &self.opener.store
    }

    fn entry(&self, id: &str) -> Option<Entry> {
        self.entries.read().get(id).cloned()
    }

    fn open_record(&self, id: &str, record: &Record) -> Result<Arc<Layer>, Error> {
        self.open_with(id, record, |member| self.entry(member))
    }

    /// Opens a record, looking up its member layers with `entry`.
    fn open_with(
        &self,
        id: &str,
        record: &Record,
        entry: impl Fn(&str) -> Option<Entry>,
    ) -> Result<Arc<Layer>, Error> {
        let rank = record.content.definition().rank();
        let member = |member: &str| {
            let layer = match entry(member) {
                _ if member == id => {
                    Err(Error::Unusable(format!("it is the {} itself", rank.name())))
                }
                Some(entry) if entry.rank() >= rank => Err(Error::Unusable(format!(
                    "it is itself made of layers; list the members of that {}",
                    entry.rank().name()
                ))),
                Some(entry) => entry.layer,
                None => Err(Error::Unusable("there is no such layer".into())),
            };
            layer.map_err(|cause| {
                cause
                    .behind(format_args!("the layer \"{member}\" cannot be in the {}", rank.name()))
            })
        };
        Ok(self.layer(id, record.options.clone(), self.opener.open(record, &member)?))
    }

    fn layer(&self, id: &str, options: LayerOptions, source: SharedSource) -> Arc<Layer> {
        let saved = self.store().read_style(id).map(|json| {
            Parameters::from_json(&json).and_then(|style| source.check(&style).map(|()| style))
        });
        let style = saved.transpose().unwrap_or_else(|error| {
            tracing::warn!(
                layer = id,
                "the saved style is kept but not used, because it does not suit the layer: {error}"
            );
            None
        });
        Arc::new(Layer { style: style.unwrap_or_default(), ..Layer::new(id, options, source) })
    }

    /// Rebuilds the composite layers that depend on `id`, or all of them for `None`.
    fn rebuild_from(&self, id: Option<&str>) {
        self.unsaved.write().clear();
        let mut changed: HashSet<_> = id.map(str::to_owned).into_iter().collect();
        for rank in Rank::COMPOSITE {
            let is_affected = |entry: &Entry| {
                entry.rank() == rank
                    && (id.is_none()
                        || entry.members().iter().any(|member| changed.contains(*member)))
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

    fn get(&self, id: &str) -> Result<Arc<Layer>, Error> {
        match self.entries.read().get(id).map(|entry| &entry.layer) {
            Some(Ok(layer)) => Ok(Arc::clone(layer)),
            Some(Err(error)) => {
                Err(error.behind(format_args!("the layer \"{id}\" cannot be served")))
            }
            None => Err(unknown_layer(id)),
        }
    }

    fn list(&self) -> Vec<(String, Result<Arc<Layer>, Error>)> {
        self.entries.read().iter().map(|(id, entry)| (id.clone(), entry.layer.clone())).collect()
    }
}

fn unknown_layer(id: &str) -> Error {
    Error::NotFound(format!("there is no layer \"{id}\"; /layers lists them"))
}
