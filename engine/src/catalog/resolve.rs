//! Resolves a command's source argument to a layer.

use std::path::Path;
use std::sync::Arc;

use tilery_config::Settings;

use super::entry::{Entry, Origin};
use super::naming::id_of;
use super::{Catalog, unknown_layer};
use crate::Error;
use crate::layer::{Layer, Rank, RasterLayer, check_id, layer_source};
use crate::source::{LayerOptions, is_remote, name_of};

impl Catalog {
    /// Opens a file or a URL, a folder or a prefix as a mosaic, a stored layer of any kind, or a
    /// comma-separated list of those as a stack.
    pub(crate) fn open_named(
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
            let data =
                if path.is_dir() {
                    Arc::new(RasterLayer(self.opener.files.folder_mosaic(
                        &path.display().to_string(),
                        options.given_crs()?.as_ref(),
                    )?))
                } else {
                    layer_source(self.opener.files.in_place(&path, options)?)
                };
            // The file gets the id that a server would give it, which is its layer name in vector tiles.
            Ok(Arc::new(Layer::new(&id_of(&path), options.clone(), data)))
        } else if name.contains(',') {
            let layers = name.split(',').map(|own| self.open_named(Path::new(own), options));
            self.unsaved(None, layers.collect::<Result<_, _>>()?)
        } else {
            let folder = self.opener.store.name();
            Err(Error::NotFound(format!(
                "\"{name}\" is neither a file, a folder nor a layer stored in {folder}"
            )))
        }
    }

    /// Opens a remote file, or a bucket prefix as a mosaic.
    pub(crate) fn open_url(&self, url: &str, options: &LayerOptions) -> Result<Arc<Layer>, Error> {
        let location = self.opener.files.remote.permit(url)?;
        let data = if self.opener.is_folder(&location) {
            Arc::new(RasterLayer(
                self.opener.files.prefix_mosaic(url, options.given_crs()?.as_ref())?,
            ))
        } else {
            layer_source(self.opener.files.url(url, options)?)
        };
        Ok(Arc::new(Layer::new(&id_of(&name_of(&location)), options.clone(), data)))
    }

    /// Loads a stored layer and its members, and returns whether it exists. The members of a layer
    /// that does not rank below `parent` are not loaded, which stops cycles.
    fn load(&self, id: &str, parent: Option<Rank>) -> bool {
        if self.entries.read().contains_key(id) {
            return true;
        }
        let Some(record) = check_id(id).ok().and_then(|()| self.opener.store.record(id)) else {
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

/// Opens one file, URL or non-composite stored layer. It only reads the store, which a server may be using.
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
        let data = layer_source(catalog.opener.files.in_place(source, &options)?);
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
        record if record.content.definition().rank() == Rank::File => {
            catalog.open_record(&id, &record)
        }
        _ => Err(Error::BadParameter(format!(
            "\"{id}\" is made of other layers; name a file or an uploaded layer"
        ))),
    }
}
