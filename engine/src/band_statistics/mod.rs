//! One band's statistics, gathered window by window in bounded memory.

mod breaks;
mod fill;

use std::collections::BTreeSet;

use serde::Serialize;

pub(crate) use self::breaks::{Classifier, Scheme};
use self::fill::{percentile, without_fill};

/// Distinct values are tracked only up to this many.
const MAX_CLASSES: usize = 256;

/// One band's statistics. Those that need a value are null if no pixel has one.
#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct BandStatistics {
    min: Option<f64>,
    max: Option<f64>,
    mean: Option<f64>,
    std: Option<f64>,
    #[schema(nullable)]
    sum: f64,
    count: u64,
    median: Option<f64>,
    percentile_2: Option<f64>,
    percentile_98: Option<f64>,
    /// Absent for a vector field.
    #[serde(flatten)]
    pixels: Option<Validity>,
    /// The counts, then the bins' edges.
    histogram: (Vec<u64>, Vec<f64>),
    /// Whether they are estimated from a sample of the pixels, as are the counts and the sum.
    approximate: bool,
    /// The distinct values, if they are a few integers.
    #[serde(skip)]
    pub(crate) classes: Option<Vec<i64>>,
    /// The 2nd and 98th percentiles of the values that are not an undeclared fill.
    #[serde(skip)]
    pub(crate) without_fill: Option<[f64; 2]>,
    /// The median of the values that are not an undeclared fill.
    #[serde(skip)]
    pub(crate) median_without_fill: Option<f64>,
    /// The class breaks, if they were asked for.
    #[serde(skip)]
    pub(crate) breaks: Vec<f64>,
}

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
struct Validity {
    valid_pixels: u64,
    masked_pixels: u64,
    valid_percent: f64,
}

impl BandStatistics {
    /// The statistics of a field's finite values, with a histogram unless `bins` is 0.
    pub fn of(values: &[f64], bins: usize) -> Self {
        let finite: Vec<_> = values.iter().copied().filter(|value| value.is_finite()).collect();
        let mut tally = Tally::new(usize::MAX);
        tally.add(&finite, values.len());
        let mut statistics = tally.finish_field();
        if bins > 0 {
            statistics.start_histogram(bins);
            statistics.add_to_histogram(&finite);
        }
        statistics
    }

    /// The minimum and the maximum, or `None` if there are no values.
    pub fn range(&self) -> Option<[f64; 2]> {
        self.min.zip(self.max).map(<[f64; 2]>::from)
    }

    /// The distinct values, if they are so few integers, so close together, that they are most likely codes.
    pub(crate) fn class_codes(&self) -> Option<&[i64]> {
        const MAX_CODES: usize = 16;
        const MAX_SPAN: u64 = 255;
        let codes = self.classes.as_deref()?;
        // Values that do not repeat are quantities, however few there are.
        let repeat = self.count >= 2 * codes.len() as u64;
        let span = codes.last()?.abs_diff(*codes.first()?);
        (repeat && codes.len() <= MAX_CODES && span <= MAX_SPAN).then_some(codes)
    }

    /// The 2nd and the 98th percentile.
    pub(crate) fn percentiles(&self) -> Option<[f64; 2]> {
        self.percentile_2.zip(self.percentile_98).map(<[f64; 2]>::from)
    }

    /// A raster's default stretch: as [`Self::stretch`], without any undeclared fill.
    pub fn raster_stretch(&self) -> [f64; 2] {
        self.without_fill.filter(|[low, high]| low < high).unwrap_or_else(|| self.stretch())
    }

    /// From the 2nd to the 98th percentile; wider where those are equal, so that something shows.
    pub(crate) fn stretch(&self) -> [f64; 2] {
        let constant = self.min.unwrap_or(0.0);
        let margin = constant.abs().max(1.0) / 2.0;
        [self.percentiles(), self.range()]
            .into_iter()
            .flatten()
            .find(|[low, high]| low < high)
            .unwrap_or([constant - margin, constant + margin])
    }

    /// Turns a sample's counts and sum into the layer's, where each pixel read stands for `weight`.
    pub(crate) fn extrapolate(&mut self, weight: f64) {
        let pixels = self
            .pixels
            .iter_mut()
            .flat_map(|pixels| [&mut pixels.valid_pixels, &mut pixels.masked_pixels]);
        for count in pixels.chain([&mut self.count]).chain(&mut self.histogram.0) {
            *count = (*count as f64 * weight).round() as u64;
        }
        self.sum *= weight;
    }

    /// Sets up empty bins between the minimum and the maximum.
    pub(crate) fn start_histogram(&mut self, bins: usize) {
        let Some([low, high]) = self.range() else { return };
        let [low, high] = if low < high { [low, high] } else { [low - 0.5, high + 0.5] };
        let edges =
            (0..bins).map(|bin| bin as f64 * ((high - low) / bins as f64) + low).chain([high]);
        self.histogram = (vec![0; bins], edges.collect());
    }

    /// Counts values into the bins. Each bin holds its lower edge, and the last its upper one too.
    pub(crate) fn add_to_histogram(&mut self, values: &[f64]) {
        let (counts, edges) = &mut self.histogram;
        let Some(last) = counts.len().checked_sub(1) else { return };
        let per_unit = counts.len() as f64 / (edges[last + 1] - edges[0]);
        for &value in values {
            // The product can round across an edge.
            let guess = (((value - edges[0]) * per_unit) as usize).min(last);
            counts[(guess + usize::from(guess < last && value >= edges[guess + 1]))
                .saturating_sub(usize::from(value < edges[guess]))] += 1;
        }
    }
}

/// Accumulates one band's statistics, window by window.
#[derive(Clone, Debug)]
pub(crate) struct Tally {
    pixels: u64,
    count: u64,
    sum: f64,
    /// The sum of squared distances from the mean.
    squared_deviations: f64,
    range: [f64; 2],
    /// Values for the percentiles: all of them until there are too many, then a pseudo-random
    /// subset.
    sample: Vec<f64>,
    max_sample_len: usize,
    /// The sample keeps one value in 2^`thinning`.
    thinning: u32,
    classes: Option<BTreeSet<i64>>,
}

impl Tally {
    pub(crate) fn new(max_sample_len: usize) -> Self {
        let range = [f64::INFINITY, f64::NEG_INFINITY];
        Self {
            pixels: 0,
            count: 0,
            sum: 0.0,
            squared_deviations: 0.0,
            range,
            sample: Vec::new(),
            max_sample_len,
            thinning: 0,
            classes: Some(BTreeSet::new()),
        }
    }

    /// Adds the finite values of `pixels` pixels.
    pub(crate) fn add(&mut self, values: &[f64], pixels: usize) {
        self.pixels += pixels as u64;
        if values.is_empty() {
            return;
        }
        let (count, sum) = (values.len() as f64, values.iter().sum::<f64>());
        let mean = sum / count;
        self.squared_deviations +=
            values.iter().map(|value| (value - mean) * (value - mean)).sum::<f64>();
        if self.count > 0 {
            let before = self.count as f64;
            self.squared_deviations +=
                (mean - self.sum / before).powi(2) * before * count / (before + count);
        }
        self.range = values.iter().fold(self.range, |[low, high], &value| {
            [if value < low { value } else { low }, if value > high { value } else { high }]
        });
        self.sample.extend(
            (self.count..)
                .zip(values)
                .filter(|(index, _)| hash_index(*index).leading_zeros() >= self.thinning)
                .map(|(_, value)| value),
        );
        (self.count, self.sum) = (self.count + values.len() as u64, self.sum + sum);
        while self.sample.len() > self.max_sample_len {
            let mut indices = self.count..;
            self.sample
                .retain(|_| indices.next().is_some_and(|index| hash_index(!index) >> 63 == 0));
            self.thinning += 1;
        }
        for run in values.chunk_by(|a, b| a == b) {
            let Some(classes) = &mut self.classes else { break };
            classes.insert(run[0] as i64);
            if run[0].fract() != 0.0 || classes.len() > MAX_CLASSES {
                self.classes = None;
            }
        }
    }

    /// The statistics of a field, which are approximate if the percentiles are those of a sample.
    pub(crate) fn finish_field(self) -> BandStatistics {
        let is_sampled = self.thinning > 0;
        BandStatistics { pixels: None, ..self.finish(is_sampled) }
    }

    /// The class breaks of the values. A sample may lack the extremes, so those are put in.
    pub(crate) fn breaks(&self, classifier: Classifier) -> Vec<f64> {
        let extremes = if self.thinning > 0 { &self.range[..] } else { &[] };
        classifier.breaks([&self.sample[..], extremes].concat())
    }

    pub(crate) fn finish(mut self, approximate: bool) -> BandStatistics {
        let (count, if_any) = (self.count as f64, |value: f64| (self.count > 0).then_some(value));
        let [percentile_2, median, percentile_98] =
            [2, 50, 98].map(|percent| percentile(&mut self.sample, percent));
        let distinct = self.classes.as_ref().map(BTreeSet::len);
        let inner = percentile_2.zip(percentile_98).map(<[f64; 2]>::from);
        let unfilled = inner.map(|inner| without_fill(&mut self.sample, inner, distinct));
        BandStatistics {
            without_fill: unfilled.map(|(range, _)| range),
            breaks: Vec::new(),
            median_without_fill: unfilled.and_then(|(_, median)| median),
            min: if_any(self.range[0]),
            max: if_any(self.range[1]),
            mean: if_any(self.sum / count),
            std: if_any((self.squared_deviations / count).sqrt()),
            sum: self.sum,
            count: self.count,
            median,
            percentile_2,
            percentile_98,
            pixels: Some(Validity {
                valid_pixels: self.count,
                masked_pixels: self.pixels - self.count,
                valid_percent: 100.0 * count / self.pixels as f64,
            }),
            histogram: (Vec::new(), Vec::new()),
            approximate,
            classes: self.classes.map(Vec::from_iter),
        }
    }
}

/// The nearest of 1, 2 or 5 times a power of ten; 1 unless `step` is a positive number.
pub(crate) fn round_step(step: f64) -> f64 {
    if !(step.is_normal() && step > 0.0) {
        return 1.0;
    }
    let exponent = step.log10().floor();
    let digit = match step / 10_f64.powf(exponent) {
        ..1.42 => 1,
        ..3.17 => 2,
        ..7.08 => 5,
        _ => 10,
    };
    // Parsing gives the float that is nearest to the decimal.
    format!("{digit}e{exponent}").parse().unwrap_or(step)
}

/// A hash of an index, so that a sample does not follow a pattern in the image.
fn hash_index(index: u64) -> u64 {
    let mixed = index.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_combine_and_a_thinned_sample_keeps_the_percentiles() {
        let values: Vec<_> = (0..1_000_000).map(|index| 1e9 + f64::from(index)).collect();
        let mut tally = Tally::new(50_000);
        values.chunks(70_001).for_each(|window| tally.add(window, 2 * window.len()));
        assert!(tally.sample.len() <= 50_000);
        let statistics = tally.finish(false);
        assert_eq!(
            (statistics.min, statistics.mean, statistics.pixels.as_ref().unwrap().valid_percent),
            (Some(1e9), Some(1e9 + 499_999.5), 50.0)
        );
        assert!((statistics.std.unwrap() - 288_675.134_594_67).abs() < 1e-3);
        assert!(
            (statistics.percentile_98.unwrap() - 1e9 - 980_000.0).abs() < 3000.0
                && statistics.classes.is_none()
        );
    }
}
