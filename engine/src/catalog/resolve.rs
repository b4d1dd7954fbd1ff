//! Resolves a command's source argument to a layer.

use std::path::Path;
use std::sync::Arc;

use tilery_config::Settings;
use tilery_postgis::is_database_url;

use super::database_in_place::table_path;
use super::entry::{Entry, Origin};
use super::naming::id_of;
use super::{Catalog, unknown_layer};
use crate::Error;
use crate::layer::{Layer, Rank, RasterLayer, Record, check_id, layer_source};
use crate::source::{LayerOptions, is_remote, name_of};

impl Catalog {
    /// Opens a file or a URL, a folder or a prefix as a mosaic, a stored layer of any kind, or a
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
            self.get(&name)
        } else if is_remote(&name) {
            self.open_url(&name, options)
        } else if source.exists() {
            let path = std::path::absolute(source)?;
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
                "\"{name}\" is neither a file, a folder nor a layer stored in {folder}"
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

    /// The record of `id`, which may be any string.
    fn record(&self, id: &str) -> Option<Result<Record, Error>> {
        check_id(id).ok().and_then(|()| self.store().record(id))
    }

    /// Loads a stored layer and its members, and returns whether it exists. The members of a layer
    /// that does not rank below `parent` are not loaded, which stops cycles.
    fn load(&self, id: &str, parent: Option<Rank>) -> bool {
        if self.entries.read().contains_key(id) {
            return true;
        }
        let Some(record) = self.record(id) else {
            return false;
        };
        let mut entry = Entry::new(Origin::Stored(record.clone().ok()), Err(unknown_layer(id)));
        for member in entry.members().into_iter().filter(|_| entry.rank().fits_in(parent)) {
            self.load(member, Some(entry.rank()));
        }
        entry.layer = record.and_then(|record| self.open_record(id, &record));
        self.entries.write().insert(id.into(), entry);
        true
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
        let record = catalog.record(&id).ok_or_else(|| {
            let folder = catalog.store().name();
            Error::NotFound(format!("\"{id}\" is neither a file nor a layer stored in {folder}"))
        })?;
        if !matches!(record?.content.definition().rank(), Rank::File | Rank::Join | Rank::Summary) {
            let cause = "is made of other layers; name a file or an uploaded layer";
            return Err(Error::BadParameter(format!("\"{id}\" {cause}")));
        }
    }
    catalog.open_named(source, options)
}
