//! One scene of a raster source: where and when it was taken, and which files hold its bands.

use std::sync::{Arc, OnceLock};

use tilery_catalogs::{Catalog, Item, Projection};
use tilery_decode::Nodata;
use tilery_geo::{Bounds, Crs, Placement};

use super::RasterSource;
use super::dataset::Dataset;
use super::files::SceneFile;
use super::listed::FolderFile;
use super::model::FileBands;
use super::placed::Placed;
use crate::cache_key::CacheKey;
use crate::params::Parameters;
use crate::period::Period;
use crate::source::FileOpener;

/// One image of a source: a file, a STAC item, or the band files of one acquisition.
#[derive(Clone, Debug)]
pub(crate) struct Scene {
    /// The scene's name in messages and in filters.
    pub(crate) id: Box<str>,
    /// Where the scene comes in its folder or its list of layers, which `sortby=id` goes by first.
    pub(super) position: usize,
    pub(crate) period: Option<Period>,
    /// The bounding box in degrees. West exceeds east across the antimeridian.
    pub(crate) footprint: Bounds,
    /// The width and height of the finest band in pixels, if they are known without opening a file.
    pub(super) size: Option<(u32, u32)>,
    /// Changes whenever the scene's pixels or georeferencing do.
    pub(crate) fingerprint: blake3::Hash,
    pub(crate) content: SceneContent,
    /// The catalog that lists the scene, and the index of its item there.
    pub(super) item: Option<(Arc<Catalog>, usize)>,
    /// In a mosaic of layers, the opener of the scene's own layer, since layers may be allowed different files.
    pub(super) opener: Option<Arc<FileOpener>>,
    pub(super) placed: OnceLock<Option<Arc<Placed>>>,
}

/// Where a scene's bands are.
#[derive(Clone, Debug)]
pub(crate) enum SceneContent {
    /// One file has them all. The value is a nodata that replaces the file's.
    File(SceneFile, Option<Nodata>),
    /// For each band of the source, where this scene has it.
    Bands(Arc<[Option<SceneBand>]>),
    /// For each band of the source, which asset of the scene's item has it, and as which band.
    Assets(Arc<[Option<(usize, u32)>]>),
}

/// One band of a scene.
#[derive(Clone, Debug)]
pub(crate) struct SceneBand {
    pub(crate) source: BandSource,
    /// The scale and offset, in place of the file's.
    pub(crate) scaling: Option<(f64, f64)>,
    /// The nodata value, in place of the file's.
    pub(crate) nodata: Option<Nodata>,
}

/// Where a band's values come from.
#[derive(Clone, Debug)]
pub(crate) enum BandSource {
    /// A band of a file, counted from 0.
    File(SceneFile, u32),
    /// Another layer, in a style that gives one band.
    Layer(Arc<RasterSource>, Arc<Parameters>),
}

impl Scene {
    /// The scene of one open file.
    pub(crate) fn of_file(id: &str, dataset: Arc<Dataset>) -> Self {
        let (placed, fingerprint) = (Arc::clone(&dataset.placed), dataset.fingerprint);
        Self::new(id, SceneContent::File(SceneFile::Open(dataset), None), placed, fingerprint)
    }

    /// A scene whose finest pixel grid is known.
    pub(super) fn new(
        id: &str,
        content: SceneContent,
        placed: Arc<Placed>,
        fingerprint: blake3::Hash,
    ) -> Self {
        Self {
            id: id.into(),
            position: 0,
            period: None,
            footprint: placed.placement.degrees(),
            size: Some(placed.placement.size()),
            fingerprint,
            content,
            item: None,
            opener: None,
            placed: OnceLock::from(Some(placed)),
        }
    }

    /// A scene of a folder. `finest` is its only file, or else that of its finest band.
    pub(super) fn in_folder(
        id: &str,
        finest: &FolderFile,
        content: SceneContent,
        fingerprint: blake3::Hash,
    ) -> Self {
        let placed = finest.file.dataset().map(|dataset| Some(Arc::clone(&dataset.placed)));
        Self {
            id: id.into(),
            position: 0,
            period: finest.stated.or(finest.written),
            footprint: finest.footprint,
            size: Some(finest.size),
            fingerprint,
            content,
            item: None,
            opener: None,
            placed: placed.map_or_else(OnceLock::new, OnceLock::from),
        }
    }

    /// The scene as part of a mosaic of layers: under its layer's id, and with its saved nodata value.
    pub(crate) fn of_layer(
        &self,
        (id, layer): (&str, &RasterSource),
        position: usize,
        nodata: Option<Nodata>,
    ) -> Self {
        let period =
            (self.period.or_else(|| self.dataset()?.period(id))).or_else(|| Period::in_path(id));
        let scene = nodata.map_or_else(|| self.clone(), |nodata| self.with_nodata(nodata));
        Self { id: id.into(), position, period, opener: layer.opener.clone(), ..scene }
    }

    /// The scene with a nodata value that replaces those of its files.
    pub(super) fn with_nodata(&self, nodata: Nodata) -> Self {
        let fingerprint = CacheKey::new(&self.fingerprint).field(&*nodata.to_string()).finish();
        let replaced = |band| {
            let band = self.band(band)?;
            Some(SceneBand { nodata: Some(nodata), ..band })
        };
        let content = match &self.content {
            SceneContent::File(file, _) => SceneContent::File(file.clone(), Some(nodata)),
            _ => SceneContent::Bands((0..self.band_count()).map(replaced).collect()),
        };
        Self { fingerprint, content, ..self.clone() }
    }

    /// The file that holds all the scene's bands, and the nodata value that replaces its own.
    pub(crate) fn file(&self) -> Option<(&SceneFile, Option<Nodata>)> {
        match &self.content {
            SceneContent::File(file, nodata) => Some((file, *nodata)),
            _ => None,
        }
    }

    /// The file that holds all the scene's bands, if it is kept open.
    pub(crate) fn dataset(&self) -> Option<&Arc<Dataset>> {
        self.file()?.0.dataset()
    }

    /// The scene's files that are kept open.
    pub(crate) fn datasets(&self) -> impl Iterator<Item = &Arc<Dataset>> {
        self.listed_files().filter_map(SceneFile::dataset)
    }

    /// The scene's files, except those that a catalog names as assets.
    pub(crate) fn listed_files(&self) -> impl Iterator<Item = &SceneFile> {
        let bands = if let SceneContent::Bands(bands) = &self.content { &bands[..] } else { &[] };
        let files = bands.iter().flatten().filter_map(|band| match &band.source {
            BandSource::File(file, _) => Some(file),
            BandSource::Layer(..) => None,
        });
        self.file().map(|(file, _)| file).into_iter().chain(files)
    }

    /// The other layers that the scene takes bands from.
    pub(super) fn layers(&self) -> impl Iterator<Item = &Arc<RasterSource>> {
        let bands = if let SceneContent::Bands(bands) = &self.content { &bands[..] } else { &[] };
        bands.iter().flatten().filter_map(|band| match &band.source {
            BandSource::Layer(rasters, _) => Some(rasters),
            BandSource::File(..) => None,
        })
    }

    /// What a mosaic's model needs of the scene's one file, if that is known without opening it.
    pub(super) fn file_bands(&self) -> Option<FileBands<'_>> {
        match self.file()? {
            (SceneFile::Open(dataset), nodata) => {
                Some((&dataset.original.bands, dataset.original.sample(), nodata))
            }
            (SceneFile::Listed(file), nodata) => {
                Some((&file.header.bands, file.header.sample, nodata))
            }
            (SceneFile::Url(_) | SceneFile::Slice(_), _) => None,
        }
    }

    fn band_count(&self) -> u32 {
        match &self.content {
            SceneContent::File(..) => 0,
            SceneContent::Bands(bands) => bands.len() as u32,
            SceneContent::Assets(bands) => bands.len() as u32,
        }
    }

    /// Where a band of the source is. `None` if the scene lacks it, or is one file.
    pub(crate) fn band(&self, band: u32) -> Option<SceneBand> {
        match &self.content {
            SceneContent::File(..) => None,
            SceneContent::Bands(bands) => bands.get(band as usize)?.clone(),
            SceneContent::Assets(bands) => {
                let ((asset, band), item) = ((*bands.get(band as usize)?)?, self.item()?);
                let listed = item.assets[asset].band(band as usize);
                Some(SceneBand {
                    source: BandSource::File(SceneFile::Url(item.hrefs.get(asset).into()), band),
                    // A catalog that describes a band's type speaks for its scale too.
                    scaling: listed.scaling.or(listed.sample.map(|_| (1.0, 0.0))),
                    nodata: listed.nodata,
                })
            }
        }
    }

    pub(super) fn item(&self) -> Option<&Item> {
        self.item.as_ref().map(|(catalog, index)| &catalog.items[*index])
    }

    /// Whether a catalog lists the scene, whose files then open only when a request reads them.
    pub(crate) fn is_item(&self) -> bool {
        self.item.is_some()
    }

    /// The scene's finest pixel grid, if it is known without opening a file.
    pub(crate) fn placed(&self) -> Option<&Arc<Placed>> {
        let of_item = || {
            let (crs, transform, (width, height)) = finest_projection(self.item()?)?;
            Placement::new(Crs::parse(crs).ok()?, transform, width, height).ok()
        };
        let of_file = || {
            let mut files = self.listed_files().filter_map(SceneFile::listed);
            files.find(|file| Some(file.grid.2) == self.size)?.placed().cloned()
        };
        self.placed.get_or_init(|| of_file().or_else(|| of_item().map(Placed::new))).as_ref()
    }

    /// The CRS of [`Self::placed`], which a folder's file tells without working out its grid.
    pub(super) fn crs(&self) -> Option<&Crs> {
        let listed = self.listed_files().next().and_then(SceneFile::listed);
        listed.map(|file| &file.grid.0).or_else(|| Some(self.placed()?.placement.crs()))
    }

    /// A copy whose pixel grid is `placed`.
    pub(super) fn on_grid(&self, placed: Arc<Placed>) -> Self {
        let (footprint, size) = (placed.placement.degrees(), Some(placed.placement.size()));
        Self { footprint, size, placed: OnceLock::from(Some(placed)), ..self.clone() }
    }
}

/// The CRS, the geotransform and the size of the finest grid that an item describes in full.
pub(super) fn finest_projection(item: &Item) -> Option<(&str, tilery_geo::Affine, (u32, u32))> {
    let complete = item.projections.iter().filter_map(|Projection { crs, transform, size }| {
        Some((crs.as_deref()?, (*transform)?, (*size)?))
    });
    complete.max_by_key(|(_, _, (width, height))| u64::from(*width) * u64::from(*height))
}
