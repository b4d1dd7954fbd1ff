//! Maps ids to layers: those in the store, those of the settings file, and files served in place.

mod background_open;
mod by_url;
mod cube_arrays;
mod database_in_place;
mod declaration;
mod documents;
mod entry;
mod file_ids;
mod following;
mod in_place;
mod live;
mod naming;
mod open_queue;
mod opener;
mod overviews;
mod refresh;
mod reload;
mod remote_in_place;
mod replica;
mod resolve;
mod scope;
mod style_file;
mod sync;
#[cfg(test)]
mod tests;
mod titles;
mod unsaved;
mod view;
mod warmup;
mod writes;

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use rayon::prelude::*;
use tilery_config::Settings;

use self::background_open::CatalogChanges;
pub use self::cube_arrays::NamedArray;
use self::declaration::UNSUITABLE_STYLE;
pub use self::documents::NamedDocument;
pub use self::entry::Lineage;
use self::entry::{Entry, Origin};
use self::file_ids::UnrecordedIds;
pub use self::live::LiveCatalog;
pub use self::naming::id_for_name;
use self::opener::Opener;
pub use self::reload::{Reloaded, check_layers};
use self::resolve::Unloaded;
pub(crate) use self::resolve::open_single;
pub use self::scope::Scope;
pub use self::titles::LayerPatch;
pub use self::view::CatalogView;
use crate::Error;
use crate::demo::write_demo;
use crate::layer::{Layer, Rank, Record, SharedSource};
use crate::params::Parameters;
use crate::source::{DEMO, DataFolder, FileOpener, LayerOptions, overview_stem};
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
    unrecorded_ids: UnrecordedIds,
    /// The absolute paths of the files and folders that are served in place.
    arguments: HashSet<PathBuf>,
    /// What a command opens only when it is named.
    unloaded: Unloaded,
}

impl Catalog {
    fn new(store: Store, files: FileOpener, settings: &Settings) -> Self {
        let (entries, unsaved, writing, changes, unrecorded_ids, unloaded) = Default::default();
        let arguments = settings.paths.iter().flat_map(std::path::absolute).collect();
        let opener = Arc::new(Opener { store, files });
        Self { opener, entries, unsaved, writing, changes, unrecorded_ids, arguments, unloaded }
    }

    /// Opens the store, cleans it up, and opens every layer.
    pub(crate) fn open(settings: &Settings) -> Result<Self, Error> {
        let declared = declaration::read_all(&settings.layers)?;
        let mut store = Store::open(&settings.data_dir, &settings.limits)?;
        store.shared = SharedStore::open(settings, true)?;
        let files = FileOpener::new(store.folder.clone(), settings)?;
        let catalog = Self::new(store, files, settings);
        let (store, vector_memory) = (catalog.store(), &catalog.files().vector_memory);

        // Layers open in parallel, and the order must not decide which fit the memory budget.
        vector_memory.allow_overdraft(true);
        store.clean_up()?;
        catalog.opener.record_encodings()?;
        let entry = |(id, record): (String, _)| (id.clone(), catalog.stored_entry(&id, record));
        let mut records = store.records()?;
        records.retain(|id, _| !declared.contains_key(id));
        let mut entries: BTreeMap<_, _> = records.into_par_iter().map(entry).collect();
        entries.par_extend(declared.into_par_iter().map(|(id, declaration)| {
            catalog.warn_if_hiding(&id);
            let entry = catalog.entry_for(&id, Origin::Declared(declaration));
            (id, entry)
        }));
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
        catalog.check_declared()?;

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
        let broken = layers.into_iter().filter_map(|(id, layer)| Some((id, layer.err()?)));
        for (id, error) in broken.filter(|(id, _)| catalog.declaration(id).is_none()) {
            tracing::warn!(layer = id, "a layer cannot be served: {error}");
        }
        Ok(catalog)
    }

    /// An empty catalog for a command, which only reads the store.
    pub(crate) fn for_command(settings: &Settings) -> Result<Self, Error> {
        Self::for_reading(settings, FileOpener::for_command)
    }

    /// Like [`Self::for_command`], but it may read only what a server may.
    fn for_check(settings: &Settings) -> Result<Self, Error> {
        Self::for_reading(settings, |folder, settings| {
            Ok(FileOpener { is_for_command: true, ..FileOpener::new(folder, settings)? })
        })
    }

    fn for_reading(
        settings: &Settings,
        files: fn(DataFolder, &Settings) -> Result<FileOpener, Error>,
    ) -> Result<Self, Error> {
        let unloaded = Unloaded::new(settings)?;
        let mut store = Store::for_reading(&settings.data_dir);
        store.shared = SharedStore::open(settings, false)?;
        let files = files(store.folder.clone(), settings)?;
        Ok(Self { unloaded, ..Self::new(store, files, settings) })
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
        self.open_from(id, &Origin::Stored(Some(record.clone())), entry)
    }

    /// Opens a layer of any origin, looking up its member layers with `entry`.
    fn open_from(
        &self,
        id: &str,
        origin: &Origin,
        entry: impl Fn(&str) -> Option<Entry>,
    ) -> Result<Arc<Layer>, Error> {
        let rank = origin.record().map_or(Rank::File, |record| record.content.definition().rank());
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
        self.layer_from(id, origin, self.opener.open(origin, &member)?)
    }

    /// The layer of an open source, with the style and the titles that its origin gives it.
    fn layer_from(
        &self,
        id: &str,
        origin: &Origin,
        source: SharedSource,
    ) -> Result<Arc<Layer>, Error> {
        let Origin::Declared(declaration) = origin else {
            return Ok(self.layer(id, origin.options(), source));
        };
        let style = declaration.style.clone();
        // Checking a style may read the source, which a layer without one is spared.
        if style.first_refused(|_| false).is_some() {
            source.check(&style).map_err(|error| error.behind(UNSUITABLE_STYLE))?;
        }
        Ok(Arc::new(Layer { style, ..Layer::new(id, origin.options(), source) }))
    }

    /// A layer with the style and the titles that the store has for its id.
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
        let options = self.saved_patch(id).apply(options);
        Arc::new(Layer { style: style.unwrap_or_default(), ..Layer::new(id, options, source) })
    }

    /// Rebuilds the composite layers that depend on `id`, or all of them for `None`.
    fn rebuild_from(&self, id: Option<&str>) {
        self.rebuild(id.map(|id| HashSet::from([id.to_owned()])));
    }

    /// Rebuilds the composite layers that depend on any of `ids`, or all of them for `None`.
    fn rebuild(&self, ids: Option<HashSet<String>>) {
        self.unsaved.write().clear();
        let (is_all, mut changed) = (ids.is_none(), ids.unwrap_or_default());
        for rank in Rank::COMPOSITE {
            let is_affected = |id: &str, entry: &Entry| {
                entry.rank() == rank
                    && (is_all
                        || (entry.origin.style_file().is_some() && changed.contains(id))
                        || entry.members().iter().any(|member| changed.contains(*member)))
            };
            let affected: Vec<_> = (self.entries.read().iter())
                .filter(|(id, entry)| is_affected(id, entry))
                .map(|(id, entry)| (id.clone(), entry.origin.clone()))
                .collect();
            for (id, origin) in affected {
                let layer = self.open_from(&id, &origin, |member| self.entry(member));
                self.entries.write().insert(id.clone(), Entry::new(origin, layer));
                changed.insert(id);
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
