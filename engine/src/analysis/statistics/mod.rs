//! A layer's statistics: a raster's from its own pixels, with no resampling.

mod fields;
mod fill;
mod scan;
mod tally;

use std::sync::Arc;

use moka::future::Cache;
use serde::Serialize;
use tilery_render::Selection;

use self::fields::FieldStatistics;
use self::scan::Scan;
pub(crate) use self::tally::BandStatistics;
use self::tally::Tally;
use super::ordered::Ordered;
use crate::Error;
use crate::engine::Engine;
use crate::layer::{Layer, LayerSource};
use crate::schedule::blocking;
use crate::source::RasterSource;
use crate::style::{Parameters, Query, Values, members_parameters};

/// The values kept for percentiles, over all bands. With no more than this they are exact.
const PERCENTILE_SAMPLES: usize = 8 << 20;
const KEPT_BANDS: u64 = 4096;

/// How much of a layer to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sampling {
    /// The finest level whose sides are no longer than this is read; of a mosaic, as many pixels.
    pub longest_side: u32,
    /// Bins in the histogram; 0 for none.
    pub bins: usize,
    /// Whether to leave out damaged parts, and the float extremes that tools use as an undeclared fill.
    pub is_for_display: bool,
}

impl Sampling {
    pub(crate) const DEFAULT_SIDE: u32 = 4096;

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

/// By layer content, samples and sampling.
#[derive(Debug)]
pub(crate) struct StatisticsCache(
    Cache<(blake3::Hash, String, Option<Selection>, Sampling), Measured>,
);

impl Default for StatisticsCache {
    fn default() -> Self {
        Self(
            Cache::builder()
                .max_capacity(KEPT_BANDS)
                .weigher(|_, bands: &Measured| bands.len() as u32)
                .build(),
        )
    }
}

impl Engine {
    /// A layer's statistics. Of the saved style, only what says which pixels are data applies.
    pub async fn statistics(
        &self,
        layer: &Layer,
        query: Query<'_>,
        sampling: Sampling,
    ) -> Result<Statistics, Error> {
        let parameters = Parameters::from_query(query)?;
        parameters.check_kind(&layer.data)?;
        let (rasters, mask) = match &layer.data {
            LayerSource::Raster(rasters) => (rasters, None),
            LayerSource::Overlay(overlay) if let Some(rasters) = overlay.left.data.rasters() => {
                (rasters, Some(self.overlays.mask(overlay, &parameters).await?))
            }
            LayerSource::Archive(_) => return Err(layer.only_tiles()),
            LayerSource::Stack(members) => {
                let mut layers = Vec::new();
                for (member, given) in members_parameters(layer, members, query)? {
                    let query = query.for_member(member, &given);
                    let own = Box::pin(self.statistics(member, Query(&query), sampling)).await?;
                    layers.push((member.id.clone(), own));
                }
                return Ok(Statistics(Parts::Layers(Ordered(layers))));
            }
            LayerSource::Vector(_) | LayerSource::Overlay(_) => {
                let (vectors, ..) = self.overlays.unfiltered(layer, &parameters, None).await?;
                let measure = move || fields::measure(&vectors, &parameters, sampling.bins);
                return Ok(Statistics(Parts::Fields(blocking(measure).await?)));
            }
        };
        let values =
            Values::for_statistics(&parameters.with_saved_gaps(layer), rasters)?.masked(mask);
        let measured = self.measure_values(rasters, &values, sampling).await?;
        let named = values.names.into_iter().zip(measured.iter().cloned());
        Ok(Statistics(Parts::Bands(Ordered(named.collect()))))
    }

    pub(crate) async fn measure_values(
        &self,
        rasters: &Arc<RasterSource>,
        values: &Values,
        sampling: Sampling,
    ) -> Result<Measured, Error> {
        let measure = async {
            let bands = values.names.len();
            let tallies = vec![Tally::new(PERCENTILE_SAMPLES / bands); bands];
            let scan = self.scan(rasters, values, Scan::new(tallies, sampling, Tally::add)).await?;
            let (weight, approximate) = (scan.weight, scan.is_approximate());
            let finish = move || {
                scan.states.into_iter().map(|tally| tally.finish(approximate)).collect::<Vec<_>>()
            };
            let mut measured = self.scheduler.pools().run(finish).await?;
            if sampling.bins > 0 {
                measured.iter_mut().for_each(|band| band.start_histogram(sampling.bins));
                let scan =
                    Scan::new(measured, sampling, |band, values, _| band.add_to_histogram(values));
                measured = self.scan(rasters, values, scan).await?.states;
            }
            measured.iter_mut().for_each(|band| band.extrapolate(weight));
            Ok::<_, Error>(Arc::new(measured))
        };
        let key = (rasters.fingerprint, values.sample_key.clone(), values.selection, sampling);
        self.statistics
            .0
            .try_get_with(key, Box::pin(measure))
            .await
            .map_err(|error| Error::clone(&error))
    }
}
