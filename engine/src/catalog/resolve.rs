//! Resolves a command's source argument to a layer.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use tempfile::TempDir;
use tilery_config::{Sensitive, Settings};
use tilery_postgis::is_database_url;

use super::database_in_place::table_path;
use super::declaration::{Declarations, read_all};
use super::entry::{Entry, Origin};
use super::in_place::InPlace;
use super::naming::id_of;
use super::{Catalog, unknown_layer};
use crate::Error;
use crate::demo::{has_demo_files, write_demo};
use crate::layer::{Layer, Rank, RasterLayer, check_id, layer_source};
use crate::source::{DEMO, LayerOptions, is_remote, name_of};

/// The layers of the settings, which a command opens only when they are needed.
#[derive(Debug, Default)]
pub(super) struct Unloaded {
    pub(super) declared: Declarations,
    paths: Vec<PathBuf>,
    urls: Vec<Sensitive>,
    has_demo: bool,
    /// Set once the files in place have their entries, with the demo's folder if the store has none.
    in_place: OnceLock<Result<Option<TempDir>, Error>>,
}

impl Unloaded {
    pub(super) fn new(settings: &Settings) -> Result<Self, Error> {
        Ok(Self {
            declared: read_all(&settings.layers)?,
            paths: settings.paths.clone(),
            urls: settings.urls.clone(),
            has_demo: settings.demo,
            in_place: OnceLock::new(),
        })
    }
}

impl Catalog {
    /// Opens a file or a URL, a folder or a prefix as a mosaic, a declared or stored layer of any kind, or a
    /// comma-separated list of those as a stack.
    pub(super) fn open_named(
        &self,
        source: &Path,
        options: &LayerOptions,
    ) -> Result<Arc<Layer>, Error> {
        let name = source.to_string_lossy();
        // A stored layer wins over a folder, which may be an earlier output named after the layer.
        let is_stored = !source.is_file() && self.load(&name, None);
        if is_stored {
            self.get(&name).map_err(|error| match (self.declaration(&name), self.entry(&name)) {
                (Some(declaration), Some(Entry { layer: Err(cause), .. })) => {
                    Error::Unusable(declaration.explain(&cause))
                }
                _ => error,
            })
        } else if is_remote(&name) {
            self.open_url(&name, options)
        } else if source.exists() {
            let path = std::path::absolute(source)?;
            let file = self.opener.with_style(InPlace::new(path.clone(), None, path.clone()));
            if file.style.is_some() {
                return self.load_origin(&id_of(&path), Ok(Origin::InPlace(file)), None).layer;
            }
            let opened = if path.is_dir() {
                let (folder, crs) = (path.display().to_string(), options.given_crs()?);
                Arc::new(RasterLayer(self.files().folder_mosaic(&folder, crs.as_ref())?))
            } else {
                layer_source(self.files().in_place(&path, options)?)
            };
            // The file gets the id that a server would give it, which is its layer name in vector tiles.
            Ok(Arc::new(Layer::new(&id_of(&path), options.clone(), opened)))
        } else if name.contains(',') {
            let layers = name.split(',').map(|member| self.open_named(Path::new(member), options));
            self.unsaved(None, layers.collect::<Result<_, _>>()?)
        } else {
            let folder = self.store().name();
            Err(Error::NotFound(format!(
                "\"{name}\" is neither a file, a folder nor a layer stored in {folder} or declared in --config"
            )))
        }
    }

    /// Opens a remote file, a database's table, or a bucket prefix as a mosaic.
    pub(super) fn open_url(&self, url: &str, options: &LayerOptions) -> Result<Arc<Layer>, Error> {
        if is_database_url(url) {
            let address = self.files().databases.permit(url)?;
            let (table, column) = self.files().named_table(&address, options)?;
            let id = id_of(&table_path(&address, &column));
            return Ok(Arc::new(Layer::new(&id, options.clone(), layer_source(table))));
        }
        let location = self.files().remote.permit(url)?;
        let opened = if self.files().remote.is_folder(&location) {
            Arc::new(RasterLayer(self.files().prefix_mosaic(url, options.given_crs()?.as_ref())?))
        } else {
            layer_source(self.files().url(url, options)?)
        };
        Ok(Arc::new(Layer::new(&id_of(&name_of(&location)), options.clone(), opened)))
    }

    /// The declaration or the record of `id`, which may be any string.
    fn origin(&self, id: &str) -> Option<Result<Origin, Error>> {
        if let Some(declaration) = self.unloaded.declared.get(id) {
            return Some(Ok(Origin::Declared(Arc::clone(declaration))));
        }
        let record = check_id(id).ok().and_then(|()| self.store().record(id))?;
        Some(record.map(|record| Origin::Stored(Some(record))))
    }

    /// Loads a declared or stored layer and its members, and returns whether it exists. The members of a
    /// layer that does not rank below `parent` are not loaded, which stops cycles.
    pub(super) fn load(&self, id: &str, parent: Option<Rank>) -> bool {
        let origin = match self.entry(id) {
            // A style in place has an entry before its members are loaded.
            Some(Entry { origin, layer: Err(_), .. }) if origin.style_file().is_some() => {
                Ok(origin)
            }
            Some(_) => return true,
            None if let Some(origin) = self.origin(id) => origin,
            None => return false,
        };
        let entry = self.load_origin(id, origin, parent);
        self.entries.write().insert(id.into(), entry);
        true
    }

    fn load_origin(
        &self,
        id: &str,
        mut origin: Result<Origin, Error>,
        parent: Option<Rank>,
    ) -> Entry {
        let known = origin.clone().unwrap_or(Origin::Stored(None));
        let mut entry = Entry::new(known, Err(unknown_layer(id)));
        for member in entry.members().into_iter().filter(|_| entry.rank().fits_in(parent)) {
            if !self.load(member, Some(entry.rank())) {
                origin = self.load_in_place().and(origin);
                self.load(member, Some(entry.rank()));
            }
        }
        entry.layer = origin.and_then(|origin| self.open_from(id, &origin, |id| self.entry(id)));
        entry
    }

    /// Opens the files that the settings serve in place, under the ids that a server would give them.
    pub(super) fn load_in_place(&self) -> Result<(), Error> {
        let Unloaded { paths, urls, has_demo, in_place, .. } = &self.unloaded;
        let load = || {
            let stored = self.store().root().join(DEMO);
            let scratch = (*has_demo && !has_demo_files(&stored)).then(TempDir::new).transpose()?;
            let folder = scratch.as_ref().map_or(&*stored, TempDir::path);
            let demo = if *has_demo { write_demo(folder)? } else { Vec::new() };
            self.add_in_place(&[&paths[..], &demo].concat(), urls).map(|()| scratch)
        };
        in_place.get_or_init(load).as_ref().map(drop).map_err(Error::clone)
    }
}

/// Opens one file or URL, or a stored file, join or summary. It only reads the store, which a server may be using.
pub(crate) fn open_single(
    settings: &Settings,
    source: &Path,
    options: &LayerOptions,
) -> Result<Arc<Layer>, Error> {
    let catalog = Catalog::for_command(settings)?;
    let id = source.to_string_lossy();
    if !is_remote(&id) && !source.is_file() {
        let origin = catalog.origin(&id).ok_or_else(|| {
            let folder = catalog.store().name();
            Error::NotFound(format!(
                "\"{id}\" is neither a file nor a layer stored in {folder} or declared in --config"
            ))
        })?;
        let rank = origin?.record().map(|record| record.content.definition().rank());
        if !matches!(rank, Some(Rank::File | Rank::Join | Rank::Summary)) {
            let cause = "is made of other layers; name a file or an uploaded layer";
            return Err(Error::BadParameter(format!("\"{id}\" {cause}")));
        }
    }
    catalog.open_named(source, options)
}
