//! A layer's statistics: a raster's from its own pixels, with no resampling.

mod fields;
mod fill;
mod tally;

use std::sync::Arc;

use moka::future::Cache;
use serde::Serialize;
use tilery_render::{Picture, Plan};

use self::fields::FieldStatistics;
pub(crate) use self::tally::BandStatistics;
use self::tally::Tally;
use crate::catalog::{Data, Rasters};
use crate::ordered::Ordered;
use crate::schedule::blocking;
use crate::style::{Parameters, Values, members_parameters};
use crate::{Engine, Error, Layer, Query};

/// The values kept for percentiles, over all bands. With no more than this they are exact.
const PERCENTILE_SAMPLES: usize = 8 << 20;
const SMALLEST_SIDE: u32 = 256;
const KEPT_BANDS: u64 = 4096;

/// How much of a layer to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sampling {
    /// The finest level whose sides are no longer than this is read.
    pub longest_side: u32,
    /// Bins in the histogram; 0 for none.
    pub bins: usize,
    /// The most files of a mosaic that are read, evenly spaced.
    pub files: usize,
    /// Whether to leave out damaged parts, and the float extremes that tools use as an undeclared fill.
    pub is_for_display: bool,
}

impl Sampling {
    pub(crate) const DEFAULT_SIDE: u32 = 4096;

    /// Few of a mosaic's files, because its first tile waits for them.
    pub(crate) fn for_stretch(longest_side: u32) -> Self {
        Self { longest_side, bins: 0, files: 16, is_for_display: true }
    }
}

impl Default for Sampling {
    fn default() -> Self {
        Self { longest_side: Self::DEFAULT_SIDE, bins: 10, files: 256, is_for_display: false }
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
pub(crate) struct StatisticsCache(Cache<(blake3::Hash, String, Sampling), Measured>);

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
            Data::Rasters(rasters) => (rasters, None),
            Data::Overlay(overlay) if let Some(rasters) = overlay.left.data.rasters() => {
                (rasters, Some(self.analyst.mask(overlay, &parameters).await?))
            }
            Data::Archive(_) => return Err(layer.only_tiles()),
            Data::Stack(members) => {
                let mut layers = Vec::new();
                for (member, given) in members_parameters(layer, members, query)? {
                    let query = query.for_member(member, &given);
                    let own = Box::pin(self.statistics(member, Query(&query), sampling)).await?;
                    layers.push((member.id.clone(), own));
                }
                return Ok(Statistics(Parts::Layers(Ordered(layers))));
            }
            Data::Vectors(_) | Data::Overlay(_) => {
                let (vectors, ..) = self.analyst.unfiltered(layer, &parameters, None).await?;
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
        rasters: &Rasters,
        values: &Values,
        sampling: Sampling,
    ) -> Result<Measured, Error> {
        let measure = async {
            let bands = values.names.len();
            let tallies = vec![Tally::new(PERCENTILE_SAMPLES / bands); bands];
            let (tallies, approximate) =
                self.scan(rasters, values, sampling, tallies, Tally::add).await?;
            let finish = move || {
                tallies.into_iter().map(|tally| tally.finish(approximate)).collect::<Vec<_>>()
            };
            let mut measured = self.scheduler.pools().run(finish).await?;
            if sampling.bins > 0 {
                measured.iter_mut().for_each(|band| band.start_histogram(sampling.bins));
                measured = self
                    .scan(rasters, values, sampling, measured, |band, values, _| {
                        band.add_to_histogram(values);
                    })
                    .await?
                    .0;
            }
            Ok::<_, Error>(Arc::new(measured))
        };
        let key = (rasters.fingerprint, values.sample_key.clone(), sampling);
        self.statistics
            .0
            .try_get_with(key, Box::pin(measure))
            .await
            .map_err(|error| Error::clone(&error))
    }

    /// Shows each band's finite values, window by window, to its own state. Also says whether any pixel was left out.
    async fn scan<S: Send + 'static>(
        &self,
        rasters: &Rasters,
        values: &Values,
        sampling: Sampling,
        mut states: Vec<S>,
        visit: fn(&mut S, &[f64], usize),
    ) -> Result<(Vec<S>, bool), Error> {
        let (pools, all) = (self.scheduler.pools(), rasters.datasets.len());
        let files = all.min(sampling.files);
        let longest_side = (sampling.longest_side / (files as u32).isqrt())
            .max(SMALLEST_SIDE.min(sampling.longest_side));
        let side = values.window_side();
        let (mut approximate, mut any_read, mut damage) = (rasters.is_mosaic, false, None);
        for file in 0..files {
            let dataset = &rasters.datasets[(2 * file + 1) * all / (2 * files)];
            let is_small =
                dataset.original.full().width.max(dataset.original.full().height) <= longest_side;
            let raster = match dataset.ready((!is_small).then(|| dataset.usual()), pools).await {
                Err(error @ Error::Unusable(_)) if sampling.is_for_display => {
                    damage = Some(error);
                    continue;
                }
                raster => raster?,
            };
            let fitting = raster
                .levels
                .iter()
                .position(|level| level.image.width.max(level.image.height) <= longest_side);
            let index = fitting.unwrap_or(raster.levels.len() - 1);
            approximate |= index > 0;
            let level = &raster.levels[index];
            self.scheduler.prefetch(level).await?;
            let mask = match &values.mask {
                Some(mask) => Some((mask, self.on_pixels(&mask.vectors, &raster, level).await?)),
                None => None,
            };
            let (width, height) = (level.image.width, level.image.height);
            for corner in (0..height)
                .step_by(side as usize)
                .flat_map(|y| (0..width).step_by(side as usize).map(move |x| (x, y)))
            {
                let size = (side.min(width - corner.0), side.min(height - corner.1));
                let Some(mut plan) = values.plan_window(rasters, (&raster, level), (corner, size))
                else {
                    continue;
                };
                if let Some((mask, (geometry, lattice))) = &mask {
                    let own = geometry.plan(
                        lattice,
                        (corner.0.into(), corner.1.into()),
                        size,
                        mask.method.clone(),
                    );
                    plan = mask.over(plan, Plan::of_shapes(own));
                }
                match self.scheduler.read(plan).await {
                    Ok(picture) => {
                        states = pools
                            .run(move || visit_bands(&picture, sampling, states, visit))
                            .await?;
                        any_read = true;
                    }
                    Err(error @ Error::Unusable(_)) if sampling.is_for_display => {
                        damage = Some(error);
                    }
                    Err(error) => return Err(error),
                }
            }
        }
        match damage {
            Some(error) if !any_read => Err(error),
            _ => Ok((states, approximate || damage.is_some())),
        }
    }
}

fn visit_bands<S>(
    picture: &Picture,
    sampling: Sampling,
    mut states: Vec<S>,
    visit: fn(&mut S, &[f64], usize),
) -> Vec<S> {
    let (pixels, mut values) = (picture.form().pixels(), Vec::new());
    let largest = if sampling.is_for_display { 3.4e38 } else { f64::MAX };
    for (band, state) in states.iter_mut().enumerate() {
        values.resize(pixels, 0.0);
        picture.load(0, band, &mut values);
        let mut alpha = picture.alpha().iter();
        values.retain(|value| (alpha.next() != Some(&0)) & (value.abs() <= largest));
        visit(state, &values, pixels);
    }
    states
}
