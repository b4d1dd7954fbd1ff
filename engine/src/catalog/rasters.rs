//! What a raster layer shows: one file, or a mosaic of many.

use std::sync::{Arc, OnceLock};

use parking_lot::RwLock;
use tilery_decode::{Bands, Missing, Nodata, Raster, SampleType};
use tilery_geo::{Bounds, Crs, View};

use super::Dataset;
use super::found_mosaic::Listing;
use crate::Error;
use crate::remote::Watch;

/// How many coordinate systems a layer keeps its views for.
const KEPT_VIEWS: usize = 12;

/// A layer's files as seen from one coordinate system.
#[derive(Debug)]
pub(crate) struct Views {
    crs: Crs,
    pub(crate) each: Vec<View>,
    /// Every file's footprint with the file's index. A scan of 10,000 takes microseconds.
    pub(crate) footprints: Vec<(Bounds, u32)>,
}

#[derive(Debug)]
pub(crate) struct Rasters {
    /// Most preferred first. The first one's bands describe them all.
    pub(crate) datasets: Vec<Arc<Dataset>>,
    pub(crate) is_mosaic: bool,
    /// The files of a mosaic's folder that are left out, and why.
    pub(crate) skipped: Vec<String>,
    /// A type that holds every file's values.
    pub(crate) sample: SampleType,
    /// The nodata value that all files share.
    pub(crate) nodata: Option<Nodata>,
    pub(crate) fingerprint: blake3::Hash,
    pub(crate) watch: Watch,
    /// The local folder that a mosaic was found in.
    pub(super) listing: OnceLock<Listing>,
    /// Longitude and latitude.
    pub(super) centre: OnceLock<(f64, f64)>,
    views: RwLock<Vec<Arc<Views>>>,
}

impl Rasters {
    /// `datasets` is not empty, and each passes [`Self::check_member`].
    pub(crate) fn new(
        datasets: Vec<Arc<Dataset>>,
        is_mosaic: bool,
        skipped: Vec<String>,
    ) -> Arc<Self> {
        let mut hasher = blake3::Hasher::new();
        hasher.update(&[is_mosaic.into()]);
        for dataset in &datasets {
            hasher.update(dataset.fingerprint.as_bytes());
        }
        let (first, rasters) =
            (&datasets[0].original, || datasets.iter().map(|dataset| &dataset.original));
        let sample = rasters().map(|raster| raster.sample()).fold(first.sample(), wider);
        let rule =
            |raster: &Raster| (raster.sample(), Missing::new(raster.sample(), raster.bands.nodata));
        let nodata =
            first.bands.nodata.filter(|_| rasters().all(|raster| rule(raster) == rule(first)));
        Arc::new(Self {
            sample,
            nodata,
            fingerprint: hasher.finalize(),
            watch: Watch::of(datasets.iter().filter_map(|own| own.remote())),
            datasets,
            is_mosaic,
            skipped,
            listing: OnceLock::new(),
            centre: OnceLock::new(),
            views: RwLock::default(),
        })
    }

    /// Whether a raster can be drawn in the style that suits `first`.
    pub(crate) fn check_member(first: &Raster, other: &Raster) -> Result<(), Error> {
        let (due, found) = (first.bands.values().len(), other.bands.values().len());
        match () {
            () if found != due => {
                Err(Error::Unusable(format!("it has {found} bands where the mosaic has {due}")))
            }
            () if other.bands.palette != first.bands.palette => {
                Err(Error::Unusable("its palette differs from the mosaic's".into()))
            }
            () if other.bands.min_is_white != first.bands.min_is_white => {
                Err(Error::Unusable("it and the mosaic differ in whether 0 is white".into()))
            }
            () => Ok(()),
        }
    }

    /// Whether any file is no longer the one that was read, or its folder has others.
    pub(super) fn has_changed(&self) -> bool {
        self.datasets.iter().any(|dataset| dataset.original.has_changed())
            || self.listing.get().is_some_and(Listing::has_changed)
    }

    pub(crate) fn first(&self) -> &Raster {
        &self.datasets[0].original
    }

    pub(crate) fn bands(&self) -> &Bands {
        &self.first().bands
    }

    pub(crate) fn known_views(&self, crs: &Crs) -> Option<Arc<Views>> {
        self.views.read().iter().find(|views| views.crs == *crs).cloned()
    }

    pub(crate) fn views(&self, crs: &Crs) -> Arc<Views> {
        if let Some(views) = self.known_views(crs) {
            return views;
        }
        let each: Vec<_> =
            self.datasets.iter().map(|dataset| dataset.original.placement.view(crs)).collect();
        let footprints = each
            .iter()
            .zip(0..)
            .flat_map(|(view, index)| view.footprint().iter().map(move |&bounds| (bounds, index)))
            .collect();
        let (views, mut kept) =
            (Arc::new(Views { crs: crs.clone(), each, footprints }), self.views.write());
        kept.retain(|other| other.crs != *crs);
        kept.truncate(KEPT_VIEWS - 1);
        kept.push(Arc::clone(&views));
        views
    }
}

/// The narrowest type that holds the values of both.
fn wider(a: SampleType, b: SampleType) -> SampleType {
    let holds = |wide: SampleType, narrow: SampleType| {
        let roomier = wide.bytes() > narrow.bytes();
        wide == narrow
            || (roomier
                && (wide.is_float()
                    || (!narrow.is_float()
                        && (wide.is_signed_integer() || !narrow.is_signed_integer()))))
    };
    let mut candidates = SampleType::ALL
        .into_iter()
        .filter(|&wide| holds(wide, a) && holds(wide, b))
        .collect::<Vec<_>>();
    candidates.sort_by_key(|sample| sample.bytes());
    candidates.first().copied().unwrap_or(SampleType::F64)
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
