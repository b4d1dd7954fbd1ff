//! The files of a raster source: where they are, what is derived from them, and whether they have changed.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use tilery_decode::{Raster, Source};

use super::{Dataset, RasterSource, Scene, SceneFile, footprints, listed};
use crate::source::SourceFiles;
use crate::source::remote::Watch;

impl RasterSource {
    /// Whether a request has found that a folder's file has changed.
    pub(crate) fn is_known_stale(&self) -> bool {
        self.stale_flags.iter().any(|flag| flag.load(Ordering::Relaxed))
    }

    /// The only file, or `None` for a mosaic and for a scene of several files.
    pub(crate) fn single_file(&self) -> Option<&Arc<Dataset>> {
        self.scenes.first().filter(|_| !self.is_mosaic)?.dataset()
    }

    /// The one file that the user gave, and its usual extension.
    fn given_file(&self) -> Option<(&Arc<Source>, &'static str)> {
        match &self.cube {
            Some(cube) => cube.main_file.as_ref().map(|(source, extension)| (source, *extension)),
            None => Some(self.single_file()?.main_file()),
        }
    }

    /// The raster of a source that is one file.
    pub fn raster(&self) -> Option<&Arc<Raster>> {
        Some(&self.single_file()?.original)
    }

    /// The files that are kept open.
    pub(crate) fn datasets(&self) -> impl Iterator<Item = &Arc<Dataset>> {
        self.scenes.iter().flat_map(|scene| scene.datasets())
    }

    fn listed_files(&self) -> impl Iterator<Item = &listed::ListedFile> {
        self.scenes.iter().flat_map(|scene| scene.listed_files()).filter_map(SceneFile::listed)
    }

    /// The paths of the files that are kept open or lie in a folder, those of other layers included.
    pub(crate) fn paths(&self) -> Vec<PathBuf> {
        let open = self.datasets().map(|dataset| dataset.main_file().0.path().to_owned());
        let layers =
            self.scenes.iter().flat_map(|scene| scene.layers()).flat_map(|layer| layer.paths());
        let listed = self.listed_files().filter_map(listed::ListedFile::path);
        open.chain(listed)
            .chain(layers)
            .chain(self.cube.iter().flat_map(|cube| cube.paths()))
            .collect()
    }

    /// The paths, without extension, of the derived files that are known to be in use.
    pub(crate) fn derived_stems(&self) -> Vec<PathBuf> {
        let in_store = |name: &str| Some(self.index_stem.as_ref()?.with_file_name(name));
        let listed = self.listed_files().filter_map(|file| in_store(&file.stem));
        let open = self.datasets().map(|dataset| dataset.derived_stem().to_owned());
        let layers = self
            .scenes
            .iter()
            .flat_map(|scene| scene.layers())
            .flat_map(|layer| layer.derived_stems());
        open.chain(listed).chain(layers).chain(self.index_stem.clone()).collect()
    }

    /// The pixels of the coarsest levels of the files whose headers are known.
    pub(crate) fn coarsest_pixels(&self) -> f64 {
        let open = self.datasets().map(|dataset| footprints::coarsest_pixels(&dataset.original));
        open.chain(self.listed_files().map(|file| file.coarsest_pixels)).sum()
    }

    /// Makes missing overviews be built in `folder`, for a command that only reads the store.
    pub(crate) fn derive_in(&self, folder: &Path) {
        for layer in self.scenes.iter().flat_map(|scene| scene.layers()) {
            layer.derive_in(folder);
        }
        let lazy = self.opener.iter().map(|opener| &opener.open_files.scratch);
        for scratch in self.datasets().map(|dataset| &dataset.scratch).chain(lazy) {
            scratch.get_or_init(|| folder.to_owned());
        }
    }

    /// How many files the scenes have.
    pub(crate) fn file_count(&self) -> usize {
        *self.derived.file_count.get_or_init(|| {
            let count = |scene: &Arc<Scene>| {
                scene.item().map_or_else(|| scene.listed_files().count(), |item| item.assets.len())
            };
            self.scenes.iter().map(count).sum()
        })
    }
}

impl SourceFiles for RasterSource {
    fn watch(&self) -> &Watch {
        &self.watch
    }

    fn has_changed(&self) -> bool {
        let layers = self.scenes.iter().flat_map(|scene| scene.layers());
        self.is_known_stale()
            || self
                .datasets()
                .chain(layers.filter_map(|layer| layer.single_file()))
                .any(|dataset| dataset.has_changed())
            || self.changes.iter().any(|check| check.0())
    }

    fn main_file(&self) -> Option<(&Path, &'static str)> {
        let (source, extension) = self.given_file()?;
        Some((source.path(), extension))
    }

    fn main_source(&self) -> Option<&Arc<Source>> {
        Some(self.given_file()?.0)
    }

    fn discard(&self) {
        self.single_file().inspect(|dataset| dataset.discard());
        self.main_source().inspect(|source| source.delete_when_unused());
    }
}
