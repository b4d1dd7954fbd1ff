//! The source of a raster layer: one file, or a mosaic of many.

mod centre;
mod dataset;
mod folder_mosaic;
mod packed;
mod scenes;
mod timeline;
mod unpack;

use std::cmp::Reverse;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use parking_lot::RwLock;
use tilery_decode::{Bands, Missing, Nodata, Raster, SampleType, Source};
use tilery_geo::{Bounds, Crs, View};

pub(crate) use self::dataset::Dataset;
pub(crate) use self::folder_mosaic::{FolderListing, mosaic_of_files};
pub(crate) use self::packed::PackedRasters;
pub(crate) use self::scenes::{Scene, SceneQuery};
pub(crate) use self::timeline::{Timeline, timeline_of};
use super::SourceFiles;
use super::remote::{RemoteFile, Watch};
use crate::Error;
use crate::cache_key::CacheKey;
use crate::threads::Pools;

/// How many CRSs a source caches its [`Views`] for.
const MAX_CACHED_VIEWS: usize = 12;

/// The footprints and pixel sizes of a source's files in one CRS.
#[derive(Debug)]
pub struct Views {
    crs: Crs,
    pub each: Vec<View>,
    /// Every file's footprint with the file's index. A scan of 10,000 takes microseconds.
    pub footprints: Vec<(Bounds, u32)>,
    /// The typical pixel size of the coarsest file.
    pub(crate) largest_pixel: f64,
}

/// One raster file, or a mosaic of files with the same band layout.
#[derive(Debug)]
pub struct RasterSource {
    /// The files, highest priority first.
    pub datasets: Vec<Arc<Dataset>>,
    /// The file whose bands describe them all: the first, or for a subset that of the whole.
    model: Arc<Raster>,
    pub(crate) timeline: Timeline,
    pub(crate) is_mosaic: bool,
    /// The files of a mosaic's folder that are left out, and why.
    pub(crate) skipped: Vec<String>,
    /// A sample type that holds every file's values.
    pub(crate) sample: SampleType,
    /// The nodata value that all files share.
    pub(crate) nodata: Option<Nodata>,
    /// For each of `datasets`, the nodata value of its layer's saved style. Only a mosaic of layers
    /// has any.
    saved_nodata: Vec<Option<Nodata>>,
    /// Whether the files differ in scale, offset or length unit. All are then converted to the first's.
    pub(crate) has_mixed_scales: bool,
    /// Changes whenever any file's pixels or georeferencing do.
    pub(crate) fingerprint: blake3::Hash,
    /// The watch on the files that are remote.
    pub(crate) watch: Watch,
    /// The listing of a local folder's mosaic.
    pub(crate) listing: OnceLock<FolderListing>,
    /// The cached result of [`Self::centre`].
    pub(crate) centre: OnceLock<(f64, f64)>,
    /// The cached result of [`Self::grey`].
    grey: OnceLock<Option<Arc<Self>>>,
    views: RwLock<Vec<Arc<Views>>>,
}

impl RasterSource {
    /// `datasets` is not empty, and each passes [`Self::check_member`].
    pub(crate) fn new(
        datasets: Vec<Arc<Dataset>>,
        is_mosaic: bool,
        skipped: Vec<String>,
    ) -> Arc<Self> {
        Arc::new(Self::build(datasets, is_mosaic, skipped, Vec::new()))
    }

    /// A mosaic of other layers' files, each with the nodata value of its layer's saved style.
    pub(crate) fn of_layers(
        files: Vec<(Arc<Dataset>, Option<Nodata>)>,
        timeline: Timeline,
    ) -> Arc<Self> {
        let (datasets, saved_nodata) = files.into_iter().unzip();
        Arc::new(Self { timeline, ..Self::build(datasets, true, Vec::new(), saved_nodata) })
    }

    /// A mosaic of a folder's files, which are given in order of their names. A series goes latest first.
    pub(crate) fn of_folder(
        mut datasets: Vec<Arc<Dataset>>,
        mut timeline: Timeline,
        is_series: bool,
        skipped: Vec<String>,
    ) -> Arc<Self> {
        if is_series && let Ok(dates) = &mut timeline {
            dates.sort_by_key(|dated| Reverse(dated.period.start));
            datasets = dates.iter().map(|dated| Arc::clone(&datasets[dated.position])).collect();
        }
        Arc::new(Self { timeline, ..Self::build(datasets, true, skipped, Vec::new()) })
    }

    /// A mosaic of some of the files, which is not empty. Its values have the type and the scale of the
    /// whole's, so that dates can be compared.
    pub(crate) fn subset(&self, indices: &[usize]) -> Arc<Self> {
        let datasets = indices.iter().map(|&index| Arc::clone(&self.datasets[index])).collect();
        let saved_nodata =
            indices.iter().filter_map(|&index| self.saved_nodata.get(index).copied());
        let part = Self::build(datasets, true, Vec::new(), saved_nodata.collect());
        let model = self.datasets[0].fingerprint;
        Arc::new(Self {
            model: Arc::clone(&self.model),
            sample: self.sample,
            nodata: self.nodata,
            has_mixed_scales: self.has_mixed_scales,
            fingerprint: CacheKey::new(&part.fingerprint)
                .field(model)
                .field(self.sample.name())
                .field((self.has_mixed_scales, self.nodata.is_some()))
                .finish(),
            ..part
        })
    }

    fn build(
        datasets: Vec<Arc<Dataset>>,
        is_mosaic: bool,
        skipped: Vec<String>,
        saved_nodata: Vec<Option<Nodata>>,
    ) -> Self {
        let mut hasher = blake3::Hasher::new();
        hasher.update(&[is_mosaic.into()]);
        for (index, dataset) in datasets.iter().enumerate() {
            hasher.update(dataset.fingerprint.as_bytes());
            if let Some(Some(nodata)) = saved_nodata.get(index) {
                hasher.update(format!("nodata {nodata};").as_bytes());
            }
        }
        let (first, rasters) =
            (&datasets[0].original, || datasets.iter().map(|dataset| &dataset.original));
        let has_mixed_scales = rasters().any(|raster| {
            let mut pairs = first.bands.values().into_iter().zip(raster.bands.values());
            pairs.any(|(to, from)| {
                conversion((&raster.bands, from), (&first.bands, to)) != [1.0, 0.0]
            })
        });
        // Converted values have fractions, and may lie beyond the range of the stored type.
        let narrowest = if has_mixed_scales { SampleType::F32 } else { first.sample() };
        let sample = rasters().map(|raster| raster.sample()).fold(narrowest, wider);
        let packings = datasets.iter().filter_map(|dataset| dataset.packing.as_ref());
        let mut source = Self {
            model: Arc::clone(first),
            timeline: Err(None),
            sample,
            nodata: None,
            saved_nodata,
            has_mixed_scales,
            fingerprint: hasher.finalize(),
            watch: Watch::of(
                datasets.iter().flat_map(|dataset| RemoteFile::all_of(&dataset.original)),
            )
            .and_downloads(packings.flat_map(|packing| &packing.downloads)),
            datasets,
            is_mosaic,
            skipped,
            listing: OnceLock::new(),
            centre: OnceLock::new(),
            grey: OnceLock::new(),
            views: RwLock::default(),
        };
        let rule = |index: usize| {
            let sample = source.datasets[index].original.sample();
            (sample, Missing::new(sample, source.nodata_of(index)))
        };
        if !has_mixed_scales && (1..source.datasets.len()).all(|index| rule(index) == rule(0)) {
            source.nodata = source.nodata_of(0);
        }
        source
    }

    /// Checks that `other` has the band layout of `first`, so that one style suits both.
    pub(crate) fn check_member(first: &Raster, other: &Raster) -> Result<(), Error> {
        let (expected, count) = (first.bands.values().len(), other.bands.values().len());
        match () {
            () if count != expected => Err(Error::Unusable(format!(
                "it has {count} bands where the mosaic has {expected}"
            ))),
            () if other.bands.palette != first.bands.palette => {
                Err(Error::Unusable("its palette differs from the mosaic's".into()))
            }
            () if other.bands.min_is_white != first.bands.min_is_white => {
                Err(Error::Unusable("it and the mosaic differ in whether 0 is white".into()))
            }
            () => Ok(()),
        }
    }

    /// The source of one file.
    pub(crate) fn of_file(dataset: Arc<Dataset>) -> Arc<Self> {
        Self::new(vec![dataset], false, Vec::new())
    }

    /// The source as 8-bit grey, if all its files are black and white scans.
    pub(crate) fn grey(&self) -> Option<&Arc<Self>> {
        let make = || {
            let datasets =
                self.datasets.iter().map(|dataset| dataset.grey.clone()).collect::<Option<_>>()?;
            let is_plain = self.saved_nodata.iter().all(Option::is_none) && !self.has_mixed_scales;
            is_plain.then(|| Self::new(datasets, self.is_mosaic, Vec::new()))
        };
        self.grey.get_or_init(make).as_ref()
    }

    /// The only file, or `None` for a mosaic.
    pub(crate) fn single_file(&self) -> Option<&Arc<Dataset>> {
        (!self.is_mosaic).then(|| &self.datasets[0])
    }

    /// The index of the file that stands for a mosaic where only one is sampled.
    pub(crate) fn middle_index(&self) -> usize {
        self.datasets.len() / 2
    }

    /// The file whose bands describe them all.
    pub fn first(&self) -> &Raster {
        &self.model
    }

    /// The bands of the first file, which describe them all.
    pub fn bands(&self) -> &Bands {
        &self.first().bands
    }

    /// The nodata value of the file at `index`, unless a request overrides it.
    pub(crate) fn nodata_of(&self, index: usize) -> Option<Nodata> {
        self.saved_nodata
            .get(index)
            .copied()
            .flatten()
            .or(self.datasets[index].original.bands.nodata)
    }

    /// The gain and offset that convert a band of one file to the scale of a band of the layer.
    pub(crate) fn conversion(&self, layer_band: u32, raster: &Raster, band: u32) -> [f64; 2] {
        conversion((&raster.bands, band), (self.bands(), layer_band))
    }

    /// Like [`Self::views`], but on a render thread if the views are not cached.
    pub async fn views_async(
        self: &Arc<Self>,
        crs: &Crs,
        pools: &Pools,
    ) -> Result<Arc<Views>, Error> {
        if let Some(views) = self.cached_views(crs) {
            return Ok(views);
        }
        let (source, crs) = (Arc::clone(self), crs.clone());
        pools.run(move || source.views(&crs)).await
    }

    fn cached_views(&self, crs: &Crs) -> Option<Arc<Views>> {
        self.views.read().iter().find(|views| views.crs == *crs).cloned()
    }

    /// The files' footprints and pixel sizes in a CRS. The result is cached.
    pub fn views(&self, crs: &Crs) -> Arc<Views> {
        if let Some(views) = self.cached_views(crs) {
            return views;
        }
        let each: Vec<_> =
            self.datasets.iter().map(|dataset| dataset.original.placement.view(crs)).collect();
        let footprints = each
            .iter()
            .zip(0..)
            .flat_map(|(view, index)| view.footprint().iter().map(move |&bounds| (bounds, index)))
            .collect();
        let largest_pixel =
            each.iter().filter_map(View::density).map(f64::recip).fold(0.0, f64::max);
        let views = Arc::new(Views { crs: crs.clone(), each, footprints, largest_pixel });
        let mut kept = self.views.write();
        kept.retain(|other| other.crs != *crs);
        kept.truncate(MAX_CACHED_VIEWS - 1);
        kept.push(Arc::clone(&views));
        views
    }
}

/// The gain and offset from the stored values of one band to those of another.
fn conversion(from: (&Bands, u32), to: (&Bands, u32)) -> [f64; 2] {
    // A file that declares no unit is assumed to have the other's.
    let has_units = [from, to].iter().all(|(bands, band)| !bands.units[*band as usize].is_empty());
    let [from, to] = [from, to].map(|(bands, band)| {
        let metres = if has_units { bands.metres_per_unit(band) } else { 1.0 };
        let (scale, offset) = bands.scaling[band as usize];
        (scale * metres, offset * metres)
    });
    if to.0 == 0.0 { [1.0, 0.0] } else { [from.0 / to.0, (from.1 - to.1) / to.0] }
}

/// The narrowest sample type that holds the values of both.
fn wider(a: SampleType, b: SampleType) -> SampleType {
    let holds = |wide: SampleType, narrow: SampleType| {
        let roomier = wide.bytes() > narrow.bytes();
        wide == narrow
            || (roomier
                && (wide.is_float()
                    || (!narrow.is_float()
                        && (wide.is_signed_integer() || !narrow.is_signed_integer()))))
    };
    let candidates = SampleType::ALL.into_iter().filter(|&wide| holds(wide, a) && holds(wide, b));
    candidates.min_by_key(|sample| sample.bytes()).unwrap_or(SampleType::F64)
}

impl SourceFiles for RasterSource {
    fn watch(&self) -> &Watch {
        &self.watch
    }

    fn has_changed(&self) -> bool {
        self.datasets.iter().any(|dataset| dataset.has_changed())
            || self.listing.get().is_some_and(FolderListing::has_changed)
    }

    fn main_file(&self) -> Option<(&Path, &'static str)> {
        let (source, extension) = self.single_file()?.main_file();
        Some((source.path(), extension))
    }

    fn main_source(&self) -> Option<&Arc<Source>> {
        Some(self.single_file()?.main_file().0)
    }

    fn discard(&self) {
        self.datasets[0].discard();
    }
}

#[cfg(test)]
mod tests {
    use SampleType::{F32, F64, I8, I16, I32, I64, U8, U16, U64};

    use super::*;

    #[test]
    fn mixed_types_widen_as_in_numpy() {
        for (a, b, both) in [
            (U8, U8, U8),
            (U8, I8, I16),
            (U8, U16, U16),
            (U16, I16, I32),
            (I16, F32, F32),
            (I32, F32, F64),
            (U64, I64, F64),
        ] {
            assert_eq!((wider(a, b), wider(b, a)), (both, both));
        }
    }
}
