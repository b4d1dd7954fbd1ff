//! A layer's statistics. A raster's come from its stored pixels, with no resampling.

mod fields;
mod scan;
mod table;

use std::sync::Arc;

use moka::future::Cache;
use serde::Serialize;
use tilery_overlay::Cancel;
use tilery_render::Selection;

use self::fields::{FieldStatistics, measure_fields};
use self::scan::Scan;
use self::table::measure_table;
use super::ordered::Ordered;
use crate::Error;
use crate::band_statistics::{BandStatistics, Classifier, Tally};
use crate::params::Parameters;
use crate::source::{FeatureTable, RasterSource, VectorSource};
use crate::style::Values;
use crate::tile::Planner;

/// How many values are kept for percentiles, over all bands. Up to this many, percentiles are exact.
const PERCENTILE_SAMPLES: usize = 8 << 20;
const MAX_CACHED_BANDS: u64 = 4096;

/// How much of a layer to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sampling {
    /// The finest level with no longer side is read. A mosaic is sampled to the square of this.
    pub longest_side: u32,
    /// Bins in the histogram; 0 for none.
    pub bins: usize,
    /// Whether to skip damaged blocks, and the float extremes that some tools use as undeclared nodata.
    pub is_for_display: bool,
}

impl Sampling {
    /// The default of [`Self::longest_side`].
    pub(crate) const DEFAULT_SIDE: u32 = 4096;

    /// The sampling for a default stretch: no histogram, and tolerant of damage.
    pub(crate) fn for_stretch(longest_side: u32) -> Self {
        Self { longest_side, bins: 0, is_for_display: true }
    }
}

impl Default for Sampling {
    fn default() -> Self {
        Self { longest_side: Self::DEFAULT_SIDE, bins: 10, is_for_display: false }
    }
}

/// The statistics of each band or field, by name.
#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct Statistics(Parts);

#[derive(Debug, Serialize, utoipa::ToSchema)]
#[serde(untagged)]
#[schema(as = StatisticsParts)]
enum Parts {
    #[schema(value_type = HashMap<String, BandStatistics>)]
    Bands(Ordered<BandStatistics>),
    #[schema(value_type = HashMap<String, FieldStatistics>)]
    Fields(Ordered<FieldStatistics>),
    #[schema(value_type = HashMap<String, Statistics>, no_recursion)]
    Layers(Ordered<Statistics>),
}

type Measured = Arc<Vec<BandStatistics>>;

/// Computes and caches rasters' statistics.
#[derive(Clone, Debug)]
pub(crate) struct RasterStatistics {
    planner: Arc<Planner>,
    /// Keyed by [`Values::sample_key`], which includes the layer's fingerprint.
    cache: Cache<(blake3::Hash, Option<Selection>, Sampling, Option<Classifier>), Measured>,
}

impl Statistics {
    /// The statistics of a vector layer's fields. It visits every feature.
    pub(crate) fn of_fields(
        vectors: &VectorSource,
        parameters: &Parameters,
        bins: usize,
    ) -> Result<Self, Error> {
        Ok(Self(Parts::Fields(measure_fields(vectors, parameters, bins)?)))
    }

    /// The statistics of a table's fields. It reads each of them. Blocks.
    pub(crate) fn of_table(
        table: (&dyn FeatureTable, &Cancel),
        parameters: &Parameters,
        bins: usize,
    ) -> Result<Self, Error> {
        Ok(Self(Parts::Fields(measure_table(table, parameters, bins)?)))
    }

    /// The statistics of a stack's layers, by id.
    pub(crate) fn of_layers(layers: Vec<(String, Self)>) -> Self {
        Self(Parts::Layers(Ordered(layers)))
    }
}

impl RasterStatistics {
    pub(crate) fn new(planner: Arc<Planner>) -> Self {
        let cache = Cache::builder()
            .max_capacity(MAX_CACHED_BANDS)
            .weigher(|_, bands: &Measured| bands.len() as u32);
        Self { planner, cache: cache.build() }
    }

    /// The statistics of each band, under its name.
    pub(crate) async fn by_name(
        &self,
        rasters: &Arc<RasterSource>,
        values: Values,
        sampling: Sampling,
    ) -> Result<Statistics, Error> {
        let measured = self.measure(rasters, &values, sampling).await?;
        Ok(Statistics(Parts::Bands(Ordered(
            values.names.into_iter().zip(measured.iter().cloned()).collect(),
        ))))
    }

    /// The statistics of each band, in order.
    pub(crate) async fn measure(
        &self,
        rasters: &Arc<RasterSource>,
        values: &Values,
        sampling: Sampling,
    ) -> Result<Measured, Error> {
        self.measure_with_breaks(rasters, values, sampling, None).await
    }

    /// As [`Self::measure`], with each band's class breaks if there is a classifier.
    pub(crate) async fn measure_with_breaks(
        &self,
        rasters: &Arc<RasterSource>,
        values: &Values,
        sampling: Sampling,
        classifier: Option<Classifier>,
    ) -> Result<Measured, Error> {
        let measure = async {
            let bands = values.names.len();
            let rasters = &rasters.on_grids(&values.bands, None, sampling.is_for_display).await?;
            let tallies = vec![Tally::new(PERCENTILE_SAMPLES / bands); bands];
            let mut scan = Scan::new(tallies, sampling, Tally::add);
            for part in if sampling.is_for_display {
                rasters.stretch_parts()
            } else {
                vec![Arc::clone(rasters)]
            } {
                scan = self.scan(&part, values, scan).await?;
            }
            let scan = scan.checked()?;
            let (weight, approximate) = (scan.weight, scan.is_approximate());
            let finish = move || {
                let of_band = |tally: Tally| {
                    let breaks = classifier.map(|classifier| tally.breaks(classifier));
                    let mut band = tally.finish(approximate);
                    band.breaks = breaks.unwrap_or_default();
                    band
                };
                scan.states.into_iter().map(of_band).collect::<Vec<_>>()
            };
            let mut measured = self.planner.scheduler().pools().run(finish).await?;
            if sampling.bins > 0 {
                measured.iter_mut().for_each(|band| band.start_histogram(sampling.bins));
                let scan =
                    Scan::new(measured, sampling, |band, values, _| band.add_to_histogram(values));
                measured = self.scan(rasters, values, scan).await?.checked()?.states;
            }
            measured.iter_mut().for_each(|band| band.extrapolate(weight));
            Ok::<_, Error>(Arc::new(measured))
        };
        let key = (values.sample_key, values.selection, sampling, classifier);
        self.cache.try_get_with(key, Box::pin(measure)).await.map_err(|error| Error::clone(&error))
    }
}
