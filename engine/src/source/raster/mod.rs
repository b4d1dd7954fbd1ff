//! The source of a raster layer: an index of scenes.
//!
//! A file, a folder, a `Bands` layer, a STAC item, a catalog and a search all answer one question
//! here: which scenes lie under a window, and where are their bands?

mod band_files;
mod band_list;
mod cells;
mod centre;
mod cube;
mod dataset;
mod dimensions;
mod extent;
mod files;
mod folder_mosaic;
mod footprints;
mod items;
mod layer_mosaic;
mod listed;
mod model;
mod packed;
mod picking;
mod placed;
mod product;
mod scene;
mod search;
mod source_files;
mod timeline;
mod unpack;
mod window;

use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use tilery_decode::{Bands, Raster};
use tilery_geo::Bounds;
use tilery_vector::Index;

pub(crate) use self::band_list::{BandDescription, NamedBand};
use self::cells::CellTree;
pub(crate) use self::cells::{Cell, CellFiles, CellLattice, overview_stem};
pub use self::cube::CubeArray;
pub(crate) use self::cube::{CubeSource, CubeVariable, DefaultRamp};
pub(crate) use self::dataset::Dataset;
pub use self::dimensions::{Dimension, DimensionKind};
pub(crate) use self::files::{OpenFiles, SceneFile, of_scene};
pub(crate) use self::folder_mosaic::{list_rasters, stamp_of};
pub(crate) use self::items::CatalogOptions;
pub(crate) use self::listed::{Folder, FolderRoot};
pub(crate) use self::model::{
    BandModel, BandType, check_member, check_type, conversion, float_for, rescaling,
};
pub(crate) use self::packed::PackedRasters;
pub(crate) use self::picking::parse_datetime;
use self::placed::Placed;
pub(crate) use self::placed::unwrapped;
pub(crate) use self::product::product_encoding;
use self::product::undeclared_nodata;
pub(crate) use self::scene::{BandSource, Scene, SceneBand};
use self::search::Search;
pub(crate) use self::search::{Found, SceneSearch};
pub(crate) use self::window::{Candidate, MAX_OPENED_SCENES, degrees_under, reach, too_many};
use super::FileOpener;
use super::remote::{RemoteFile, Watch};
use crate::cache_key::CacheKey;
use crate::period::Period;

/// Tells whether the documents or the folder that list a source's scenes have changed. Blocks.
pub(crate) struct ChangeCheck(pub(crate) Box<dyn Fn() -> bool + Send + Sync>);

impl std::fmt::Debug for ChangeCheck {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("ChangeCheck")
    }
}

/// One scene, or a mosaic of scenes with the same bands.
#[derive(Debug)]
pub struct RasterSource {
    /// The scenes, highest priority first. A filter or a search may leave none. A source that searches
    /// has only a sample here.
    pub(crate) scenes: Vec<Arc<Scene>>,
    pub(crate) model: Arc<BandModel>,
    pub(crate) is_mosaic: bool,
    /// The files or items that are left out, and why.
    pub(crate) skipped: Vec<String>,
    /// Changes whenever any scene's pixels or georeferencing do.
    pub(crate) fingerprint: blake3::Hash,
    /// The watch on the files that are remote.
    pub(crate) watch: Watch,
    /// The host or bucket of a file that is on another machine.
    pub(crate) origin: Option<String>,
    pub(super) changes: Vec<ChangeCheck>,
    /// Each is set once a request finds that a folder's file has changed.
    stale_flags: Vec<Arc<AtomicBool>>,
    /// The path, without extension, of a folder's stored footprints or a catalog's stored items.
    index_stem: Option<PathBuf>,
    search: Option<Search>,
    /// The cube that the scenes are steps of.
    cube: Option<Arc<CubeSource>>,
    /// Opens the files that are not kept open.
    opener: Option<Arc<FileOpener>>,
    derived: Derived,
}

/// What is worked out from the scenes when it is first needed.
#[derive(Debug, Default)]
struct Derived {
    /// The R-tree of footprints.
    index: OnceLock<Index>,
    bounds: OnceLock<Bounds>,
    centre: OnceLock<(f64, f64)>,
    shares_crs: OnceLock<bool>,
    file_count: OnceLock<usize>,
    /// The index of a scene that has no date.
    undated: OnceLock<Option<usize>>,
    dates: OnceLock<Vec<Period>>,
    /// The grids that the resolution is taken from.
    grids: OnceLock<Vec<Arc<Placed>>>,
    grey: OnceLock<Option<Arc<RasterSource>>>,
    lattice: OnceLock<Option<CellLattice>>,
    cells: OnceLock<CellTree>,
}

impl RasterSource {
    /// `datasets` is not empty, and each passes [`check_member`].
    pub(crate) fn new(
        datasets: Vec<Arc<Dataset>>,
        is_mosaic: bool,
        skipped: Vec<String>,
    ) -> Arc<Self> {
        let (model, mut scenes) = (model_of(&datasets[0], &datasets), Vec::new());
        for (position, dataset) in datasets.into_iter().enumerate() {
            let id = format!("file {}", position + 1);
            scenes.push(Arc::new(Scene { position, ..Scene::of_file(&id, dataset) }));
        }
        Arc::new(Self { skipped, ..Self::of_scenes(scenes, model, is_mosaic) })
    }

    /// The source of one file.
    pub(crate) fn of_file(dataset: Arc<Dataset>) -> Arc<Self> {
        Self::new(vec![dataset], false, Vec::new())
    }

    /// The source of one file, with the nodata value that its name implies if it is a satellite product.
    pub(crate) fn of_named_file(dataset: Arc<Dataset>) -> Arc<Self> {
        let (raster, path) = (&dataset.original, dataset.original.source().path());
        let implied = undeclared_nodata(&path.to_string_lossy(), &raster.bands, raster.sample());
        let plain = Self::of_file(dataset);
        let Some(nodata) = implied else { return plain };
        let model = BandModel { nodata: implied, ..BandModel::clone(&plain.model) };
        let scene = plain.scenes[0].with_nodata(nodata);
        Arc::new(Self::of_scenes(vec![Arc::new(scene)], Arc::new(model), false))
    }

    fn of_scenes(scenes: Vec<Arc<Scene>>, model: Arc<BandModel>, is_mosaic: bool) -> Self {
        let mut hasher = blake3::Hasher::new();
        hasher.update(&[is_mosaic.into()]);
        for scene in &scenes {
            hasher.update(scene.fingerprint.as_bytes());
        }
        let datasets = || scenes.iter().flat_map(|scene| scene.datasets());
        let packings = datasets().filter_map(|dataset| dataset.packing.as_ref());
        let watch = Watch::of(datasets().flat_map(|dataset| RemoteFile::all_of(&dataset.original)))
            .and_downloads(packings.flat_map(|packing| &packing.downloads));
        Self {
            model,
            is_mosaic,
            skipped: Vec::new(),
            fingerprint: hasher.finalize(),
            origin: watch.origin(),
            watch,
            changes: Vec::new(),
            stale_flags: Vec::new(),
            index_stem: None,
            search: None,
            cube: None,
            opener: None,
            derived: Derived::default(),
            scenes,
        }
    }

    /// A mosaic of some of the scenes. Its values have the type and the scale of the whole's, so that
    /// dates can be compared.
    pub fn subset(&self, indices: &[usize]) -> Arc<Self> {
        let scenes = indices.iter().map(|&index| Arc::clone(&self.scenes[index]));
        Arc::new(self.with_scenes(scenes.collect()))
    }

    /// A source of other scenes, with the bands of this one.
    fn with_scenes(&self, scenes: Vec<Arc<Scene>>) -> Self {
        let (part, model) =
            (Self::of_scenes(scenes, Arc::clone(&self.model), self.is_mosaic), &self.model);
        let mut key = CacheKey::new(&part.fingerprint);
        key.field(model.sample.name()).field((model.has_mixed_scales, model.nodata.is_some()));
        for (name, &scaling) in model.bands.names.iter().zip(&model.bands.scaling) {
            key.field(&**name).field(scaling);
        }
        let (opener, origin) = (self.opener.clone(), self.origin.clone());
        Self {
            fingerprint: key.finish(),
            opener,
            origin,
            stale_flags: self.stale_flags.clone(),
            cube: self.cube.clone(),
            ..part
        }
    }

    /// The source as 8-bit grey, if all its files are black and white scans.
    pub(crate) fn grey(&self) -> Option<&Arc<Self>> {
        let make = || {
            let grey = |scene: &Arc<Scene>| {
                let is_plain = scene.file()?.1.is_none() && !self.model.has_mixed_scales;
                scene.dataset()?.grey.clone().filter(|_| is_plain)
            };
            let datasets: Vec<_> = self.scenes.iter().map(grey).collect::<Option<_>>()?;
            (!datasets.is_empty()).then(|| Self::new(datasets, self.is_mosaic, Vec::new()))
        };
        self.derived.grey.get_or_init(make).as_ref()
    }

    /// Whether any scene is a catalog's item.
    pub(crate) fn has_items(&self) -> bool {
        self.opener.is_some() && self.scenes.iter().any(|scene| scene.is_item())
    }

    /// The bands that describe every scene.
    pub fn bands(&self) -> &Bands {
        &self.model.bands
    }
}

/// The model of files that `first` describes.
fn model_of(first: &Dataset, datasets: &[Arc<Dataset>]) -> Arc<BandModel> {
    let Raster { bands, bits, limits, .. } = &*first.original;
    let files = datasets.iter().map(|file| (&file.original.bands, file.original.sample(), None));
    let model = BandModel::of_files((bands, *bits, *limits), Arc::clone(&first.placed), files);
    Arc::new(BandModel { is_grey: first.is_grey, ..model })
}
