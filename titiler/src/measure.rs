//! An image's statistics, with TiTiler's definitions.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Number;
use tilery_decode::SampleType;
use tilery_engine::{Error, Ordered};
use tilery_render::RasterBuffer;
use utoipa::ToSchema;

use crate::params::{Param, QueryParams, RequestError};

const MAX_BINS: f64 = 65_536.0;
const MAX_CLASSES: usize = 1 << 20;

/// The statistics of each band, by name.
#[derive(Debug, Serialize, ToSchema)]
#[schema(as = CogStatistics, value_type = BTreeMap<String, BandSummary>)]
pub struct Summaries(pub(crate) Ordered<BandSummary>);

/// One band's statistics. A statistic that needs a value is null if no pixel has one.
#[derive(Debug, Serialize, ToSchema)]
#[schema(as = CogBandStatistics)]
pub struct BandSummary {
    min: Option<f64>,
    max: Option<f64>,
    mean: Option<f64>,
    /// The valid pixels, each by its share within the feature.
    count: f64,
    sum: f64,
    std: Option<f64>,
    median: Option<f64>,
    majority: Option<f64>,
    minority: Option<f64>,
    unique: f64,
    /// The counts, then the bins' edges or the classes.
    #[schema(value_type = Vec<Vec<f64>>)]
    histogram: (Vec<u64>, Vec<Option<Number>>),
    valid_percent: f64,
    masked_pixels: f64,
    valid_pixels: f64,
    description: String,
    /// `percentile_2` and the like.
    #[serde(flatten)]
    percentiles: BTreeMap<String, Option<f64>>,
}

#[derive(Clone, Debug)]
enum Bins {
    /// This many equal bins, over a range or else from the min to the max.
    Even(usize, Option<[f64; 2]>),
    Edges(Vec<f64>),
    /// These values, or else all that occur.
    Classes(Vec<f64>),
}

/// The parameters of statistics.
#[derive(Clone, Debug)]
pub(crate) struct Measures {
    percentiles: Vec<u64>,
    bins: Bins,
}

/// The pixels with one value.
#[derive(Clone, Copy, Debug)]
struct Class {
    value: f64,
    pixels: u64,
    weight: f64,
}

impl Measures {
    pub(crate) fn read(params: &QueryParams<'_>) -> Result<Self, RequestError> {
        let percentiles: Vec<_> =
            params.all("p").map(|param| param.within(0..=100)).collect::<Result<_, _>>()?;
        let classes = params.all("c").map(Param::number).collect::<Result<_, _>>()?;
        let range = params.get("histogram_range", |param| match param.numbers().as_deref() {
            Some(&[low, high]) if low <= high => Ok([low, high]),
            Some(&[_, _]) => {
                Err(Error::parameter(param.name, "its first number exceeds its second").into())
            }
            _ => Err(param.mismatch("MIN,MAX")),
        })?;
        let bins = params.get("histogram_bins", |param| match param.numbers().as_deref() {
            Some(&[count]) if count.fract() == 0.0 && (1.0..=MAX_BINS).contains(&count) => {
                Ok(Bins::Even(count as usize, range))
            }
            Some(edges @ [_, _, ..]) if edges.is_sorted() => Ok(Bins::Edges(edges.into())),
            Some(_) => {
                let cause = format!("it must be a count from 1 to {MAX_BINS}, or rising edges");
                Err(Error::parameter(param.name, cause).into())
            }
            None => Err(param.mismatch("COUNT or EDGE,EDGE,...")),
        })?;
        let bins = match params.get("categorical", Param::boolean)? {
            Some(true) => Bins::Classes(classes),
            _ => bins.unwrap_or(Bins::Even(10, range)),
        };
        Ok(Self {
            percentiles: if percentiles.is_empty() { vec![2, 98] } else { percentiles },
            bins,
        })
    }

    /// Measures the opaque pixels. `bands` are names and descriptions, and `coverage` weighs each
    /// pixel.
    pub(crate) fn of(
        &self,
        image: &RasterBuffer,
        bands: &[(String, String)],
        coverage: Option<&[f64]>,
    ) -> Result<Summaries, Error> {
        let shape = image.shape();
        let covered =
            coverage.map_or(shape.pixels(), |all| all.iter().filter(|&&share| share > 0.0).count());
        let (mut values, mut summaries) = (vec![0.0; shape.pixels()], Vec::new());
        for (band, (key, description)) in bands.iter().enumerate() {
            image.load(0, band, &mut values);
            let valid = (values.iter().zip(image.alpha()).enumerate())
                .filter(|(_, (value, alpha))| **alpha == 255 && value.is_finite())
                .map(|(index, (&value, _))| (value, coverage.map_or(1.0, |all| all[index])));
            let classes = classify(valid, shape.sample);
            let valid_pixels = classes.iter().map(|class| class.pixels).sum::<u64>() as f64;
            let valid_share = (valid_pixels / covered.max(1) as f64).min(1.0);
            let total = |term: &dyn Fn(f64) -> f64| {
                classes.iter().fold(0.0, |sum, class| sum + class.weight * term(class.value))
            };
            let (count, sum) = (total(&|_| 1.0), total(&|value| value));
            let mean = (count > 0.0).then(|| sum / count);
            let percentile = |percent: u64| quantile(&classes, percent as f64 / 100.0 * count);
            let named = |&percent: &u64| (format!("percentile_{percent}"), percentile(percent));
            let value = |class: Option<&Class>| class.map(|class| class.value);
            let summary = BandSummary {
                min: value(classes.first()),
                max: value(classes.last()),
                mean,
                count,
                sum,
                std: mean.map(|mean| (total(&|value| (value - mean).powi(2)) / count).sqrt()),
                median: percentile(50),
                majority: value(classes.iter().rev().max_by_key(|class| class.pixels)),
                minority: value(classes.iter().min_by_key(|class| class.pixels)),
                unique: classes.len() as f64,
                histogram: self.bins.fill(&classes, shape.sample)?,
                valid_percent: (valid_share * 10_000.0).round() / 100.0,
                masked_pixels: shape.pixels() as f64 - valid_pixels,
                valid_pixels,
                description: description.clone(),
                percentiles: self.percentiles.iter().map(named).collect(),
            };
            summaries.push((key.clone(), summary));
        }
        Ok(Summaries(Ordered(summaries)))
    }
}

/// Groups weighted values into classes, in ascending order.
fn classify(pixels: impl Iterator<Item = (f64, f64)>, sample: SampleType) -> Vec<Class> {
    let class = |value, pixels, weight| Class { value, pixels, weight };
    if sample.bytes() > 2 {
        let mut all: Vec<_> = pixels.collect();
        all.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let merged = |run: &[(f64, f64)]| {
            class(run[0].0, run.len() as u64, run.iter().map(|(_, weight)| weight).sum())
        };
        return all.chunk_by(|a, b| a.0 == b.0).map(merged).collect();
    }
    let count = 1 << (8 * sample.bytes());
    let min = if sample.is_signed_integer() { -count / 2 } else { 0 };
    let mut table: Vec<_> =
        (min..min + count).map(|value: i32| class(value.into(), 0, 0.0)).collect();
    for (value, weight) in pixels {
        let class = &mut table[(value as i32 - min) as usize];
        (class.pixels, class.weight) = (class.pixels + 1, class.weight + weight);
    }
    table.retain(|class| class.pixels > 0);
    table
}

/// The lowest value at which the cumulative weight reaches `weight`.
fn quantile(classes: &[Class], weight: f64) -> Option<f64> {
    let mut reached = 0.0;
    let reaching = classes.iter().find(|class| {
        reached += class.weight;
        reached >= weight
    });
    reaching.or(classes.last()).map(|class| class.value)
}

impl Bins {
    fn fill(
        &self,
        classes: &[Class],
        sample: SampleType,
    ) -> Result<(Vec<u64>, Vec<Option<Number>>), Error> {
        let stored =
            |value: f64| if sample == SampleType::F32 { f64::from(value as f32) } else { value };
        let label = |value: f64| match value {
            _ if sample.is_float() || value.fract() != 0.0 => Number::from_f64(value),
            _ => Number::from_i128(value as i128),
        };
        let edges = match *self {
            Self::Classes(ref listed) if !listed.is_empty() => {
                let count = |value: f64| {
                    let at = classes.get(classes.partition_point(|class| class.value < value));
                    (
                        at.filter(|class| class.value == value).map_or(0, |class| class.pixels),
                        label(value),
                    )
                };
                return Ok(listed.iter().copied().map(stored).map(count).unzip());
            }
            Self::Classes(_) if classes.len() > MAX_CLASSES => {
                let cause = format!("there are over {MAX_CLASSES} categories; name some with c");
                return Err(Error::TooLarge(cause));
            }
            Self::Classes(_) => {
                return Ok(classes.iter().map(|class| (class.pixels, label(class.value))).unzip());
            }
            Self::Edges(ref edges) => edges.clone(),
            Self::Even(count, range) => {
                let extremes = classes.first().zip(classes.last()).map(|(a, b)| [a.value, b.value]);
                let [low, high] = range.or(extremes).unwrap_or([0.0, 1.0]);
                let [low, high] = if low < high { [low, high] } else { [low - 0.5, high + 0.5] };
                let step = (high - low) / count as f64;
                (0..count).map(|bin| stored(low + bin as f64 * step)).chain([high]).collect()
            }
        };
        // Each bin holds its lower edge, and the last its upper one too.
        let mut counts = vec![0; edges.len() - 1];
        let last = counts.len() - 1;
        for class in
            classes.iter().filter(|class| (edges[0]..=edges[last + 1]).contains(&class.value))
        {
            let above = edges.partition_point(|&edge| edge <= class.value);
            counts[above.saturating_sub(1).min(last)] += class.pixels;
        }
        Ok((counts, edges.into_iter().map(Number::from_f64).collect()))
    }
}
