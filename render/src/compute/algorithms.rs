//! TiTiler's algorithms, as programs over one pixel's bands.

use tilery_decode::SampleType;

use super::builder::{Builder, Value};
use super::{Calculation, MissingInput};
use crate::StyleError;

/// A median holds every band in a register.
const MAX_SORTED: usize = 32;

/// A function of a pixel's bands. The variants from `Min` to `Variance` ignore missing bands.
#[derive(Clone, Debug, PartialEq)]
pub enum Algorithm {
    /// Relief from 0 to 255, with each pixel one unit wide. The bands are the heights at
    /// [`Self::NEIGHBOURS`].
    Hillshade {
        /// Where the light comes from, in degrees.
        azimuth: f64,
        /// The light's height above the horizon, in degrees.
        altitude: f64,
        /// A factor on heights.
        exaggeration: f64,
    },
    /// A level from 1 to 255 over a range of heights, and 0 on a contour line.
    Contours {
        /// The height from one line to the next.
        increment: f64,
        /// The height that a line spans.
        thickness: f64,
        /// The heights of levels 1 and 255.
        range: [f64; 2],
    },
    /// The second band less the first, over their sum.
    NormalizedIndex,
    /// The luma of the first three bands.
    Grayscale,
    /// White where the one band, or the luma of three, exceeds 127.
    Bitonal,
    /// Each band rounded down to a byte.
    Floor,
    /// Each band rounded up to a byte.
    Ceil,
    /// Each band stretched from its range to a byte.
    Rescale(Vec<[f64; 2]>),
    /// The minimum.
    Min,
    /// The maximum.
    Max,
    /// The sum.
    Sum,
    /// The mean.
    Mean,
    /// The median.
    Median,
    /// The standard deviation of a sample.
    Deviation,
    /// The variance of a sample.
    Variance,
}

impl Algorithm {
    /// Offsets in pixels to the east and to the north: the centre, then west, east, north and
    /// south.
    pub const NEIGHBOURS: [[f64; 2]; 5] =
        [[0.0, 0.0], [-1.0, 0.0], [1.0, 0.0], [0.0, 1.0], [0.0, -1.0]];

    /// Compiles the algorithm for `bands` bands of one sample type.
    pub fn compile(&self, bands: usize, sample: SampleType) -> Result<Calculation, StyleError> {
        let needed = match self {
            Self::NormalizedIndex if bands < 2 => Some("two"),
            Self::Grayscale if bands < 3 => Some("three"),
            Self::Bitonal if !matches!(bands, 1 | 3) => Some("one or three"),
            Self::Median if bands > MAX_SORTED => Some("at most 32"),
            _ => None,
        };
        if let Some(needed) = needed {
            return Err(StyleError(format!("it needs {needed} bands, not {bands}")));
        }
        let builder = Builder::default();
        let band = |index| builder.band(index);
        let luma =
            || band(0) * 299.0 / 1000.0 + band(1) * 587.0 / 1000.0 + band(2) * 114.0 / 1000.0;
        let (result, sample, missing) = match *self {
            Self::Hillshade { azimuth, altitude, exaggeration } => (
                shade(&builder, azimuth, altitude, exaggeration),
                SampleType::U8,
                MissingInput::Pass,
            ),
            Self::Contours { increment, thickness, range } => {
                let level = (fraction(band(0), range) * 254.0 + 1.0).floor();
                let is_line = band(0).modulo(increment).is_below(thickness);
                (is_line.select(0.0, level), SampleType::U8, MissingInput::Hide)
            }
            Self::NormalizedIndex => {
                ((band(1) - band(0)) / (band(1) + band(0)), SampleType::F32, MissingInput::Hide)
            }
            Self::Grayscale if sample.is_float() => (luma(), sample, MissingInput::Hide),
            Self::Grayscale => (luma().floor(), sample, MissingInput::Hide),
            Self::Bitonal => {
                let grey = if bands == 1 { band(0) } else { luma() };
                (grey.is_above(127.0) * 255.0, SampleType::U8, MissingInput::Hide)
            }
            Self::Floor | Self::Ceil | Self::Rescale(_) => {
                (0..bands).for_each(|index| builder.output(self.byte(band(index), index)));
                return builder.finish(SampleType::U8, MissingInput::Pass);
            }
            Self::Min | Self::Max => (self.reduce(&builder, bands), sample, MissingInput::Pass),
            _ => (self.reduce(&builder, bands), SampleType::F64, MissingInput::Pass),
        };
        builder.output(result);
        builder.finish(sample, missing)
    }

    fn byte<'a>(&self, value: Value<'a>, band: usize) -> Value<'a> {
        match self {
            Self::Ceil => -(-value).floor(),
            Self::Rescale(ranges) => (fraction(value, ranges[band]) * 255.0).floor(),
            _ => value.floor(),
        }
    }

    /// A statistic over the bands. The result is not finite where no band has a value.
    fn reduce<'a>(&self, builder: &'a Builder, bands: usize) -> Value<'a> {
        let values = || (0..bands).map(|index| builder.band(index));
        let total = |term: &dyn Fn(Value<'a>) -> Value<'a>| {
            values().fold(builder.constant(0.0), |sum, value| sum + or(term(value), 0.0))
        };
        let count = total(&|value| value.equals(value));
        let sum = count.select(total(&|value| value), f64::NAN);
        let mean = sum / count;
        let variance =
            count.select(total(&|value| (value - mean) * (value - mean)), f64::NAN) / (count - 1.0);
        // A comparison with NaN is false, which keeps the extreme so far.
        match self {
            Self::Min => values().fold(builder.constant(f64::INFINITY), Value::at_most),
            Self::Max => values().fold(builder.constant(f64::NEG_INFINITY), Value::at_least),
            Self::Median => median(values().map(|value| or(value, f64::INFINITY)).collect(), count),
            Self::Sum => sum,
            Self::Mean => mean,
            Self::Deviation => variance.sqrt(),
            _ => variance,
        }
    }
}

/// A value, or another in place of NaN.
fn or(value: Value<'_>, other: f64) -> Value<'_> {
    value.equals(value).select(value, other)
}

/// How far a value is along a range, from 0 to 1.
fn fraction(value: Value<'_>, [low, high]: [f64; 2]) -> Value<'_> {
    ((value - low) / (high - low)).at_least(0.0).at_most(1.0)
}

/// The median of the `count` smallest values.
fn median<'a>(mut values: Vec<Value<'a>>, count: Value<'a>) -> Value<'a> {
    for end in 1..values.len() {
        for index in (0..end).rev() {
            let (a, b) = (values[index], values[index + 1]);
            (values[index], values[index + 1]) = (a.at_most(b), a.at_least(b));
        }
    }
    let at = |rank: Value<'a>| {
        let ranked = values.iter().zip(0_u32..);
        ranked.fold(values[0], |picked, (&value, at)| {
            rank.equals(f64::from(at)).select(value, picked)
        })
    };
    (at(((count - 1.0) * 0.5).floor()) + at((count * 0.5).floor())) * 0.5
}

fn shade(builder: &Builder, azimuth: f64, altitude: f64, exaggeration: f64) -> Value<'_> {
    let [centre, west, east, north, south] = std::array::from_fn(|band| builder.band(band));
    // Next to nodata, the difference is taken on the other side alone.
    let [across, down] = [(west, east), (north, south)].map(|(before, after)| {
        let [before_is_known, after_is_known] = [before, after].map(|value| value.equals(value));
        let rise = after_is_known.select(after, centre) - before_is_known.select(before, centre);
        rise / (before_is_known + after_is_known).at_least(1.0) * exaggeration
    });
    let (azimuth, altitude) = (azimuth.to_radians(), altitude.to_radians());
    let facing = (across * azimuth.cos() + down * azimuth.sin()) * altitude.cos();
    let lit = (facing + altitude.sin()) / (across * across + down * down + 1.0).sqrt();
    centre.equals(centre).select(((lit + 1.0) * 127.5).floor(), f64::NAN)
}
