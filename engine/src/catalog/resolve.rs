//! Whatever a command may name as its source.

use std::path::Path;
use std::sync::Arc;

use super::discovery::check_id;
use super::entry::{Entry, Origin, RANKS};
use super::{Catalog, naming};
use crate::Error;
use crate::layer::{Content, Layer, LayerOptions, LayerSource, Record};
use crate::source::{given_crs, is_remote, name_of};

impl Catalog {
    /// A file or a URL, a folder or a prefix as a mosaic, a stored layer of any kind, or a list of those as a stack.
    pub(crate) fn open_named(
        &self,
        source: &Path,
        options: &LayerOptions,
    ) -> Result<Arc<Layer>, Error> {
        let name = source.to_string_lossy();
        // A folder may be an earlier output that was named after its layer.
        let is_stored = !source.is_file() && self.load(&name, RANKS.len());
        if is_stored {
            self.get(&name)
        } else if is_remote(&name) {
            self.open_url(&name, options)
        } else if source.exists() {
            let path = std::path::absolute(source)?;
            let data = if path.is_dir() {
                let content =
                    Content::Mosaic { layers: Vec::new(), url: Some(path.display().to_string()) };
                self.opener
                    .open(&Record { content, options: options.clone() }, |id| self.get(id))?
            } else {
                self.opener.in_place(&path, options)?
            };
            // It gets the id that it would be served under, which names its layer in a vector tile.
            Ok(Arc::new(Layer::new(&naming::id_of(&path), options.clone(), data)))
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

    /// A remote file, or a prefix as a mosaic.
    pub(crate) fn open_url(&self, url: &str, options: &LayerOptions) -> Result<Arc<Layer>, Error> {
        let location = self.opener.remote.permit(url)?;
        let data = if self.opener.is_folder(&location) {
            LayerSource::Raster(self.opener.prefix_mosaic(url, given_crs(options)?.as_ref())?)
        } else {
            self.opener.url(url, options)?
        };
        Ok(Arc::new(Layer::new(&naming::id_of(&name_of(&location)), options.clone(), data)))
    }

    /// Opens a stored layer and those that it is made of, and returns whether there is one. Only a
    /// layer of a rank below `above` can be a member, so the members of others are left alone.
    fn load(&self, id: &str, above: usize) -> bool {
        if self.entries.read().contains_key(id) {
            return true;
        }
        let Some(record) = check_id(id).ok().and_then(|()| self.opener.store.record(id)) else {
            return false;
        };
        let mut entry = Entry::new(Origin::Stored(record.clone().ok()), Err(super::unknown(id)));
        for member in entry.members().into_iter().filter(|_| entry.rank() < above) {
            self.load(member, entry.rank());
        }
        entry.layer = record.and_then(|record| self.open_record(id, &record));
        self.entries.write().insert(id.into(), entry);
        true
    }
}

impl Layer {
    /// Has the levels that its files lack built in a folder, unless the store has them.
    pub(crate) fn derive_in(&self, folder: &Path) {
        self.data.members().into_iter().for_each(|member| member.derive_in(folder));
        for dataset in self.data.rasters().iter().flat_map(|rasters| &rasters.datasets) {
            dataset.scratch.get_or_init(|| folder.to_owned());
        }
    }
}
