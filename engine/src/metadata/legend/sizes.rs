//! The part of a legend that explains sizes from a field.

use serde::Serialize;
use tilery_render::Rgba;
use utoipa::ToSchema;

use super::Colour;
use super::numbers::spelled;
use crate::style::SizeScale;

/// The samples are round values under the highest value divided by each of these.
const DIVISORS: [f64; 3] = [1.0, 3.0, 12.0];
/// The colour of samples where the features' colours have a meaning of their own.
const NEUTRAL: Rgba = [130, 130, 130, 255];

/// What the sizes of features mean.
#[derive(Debug, Serialize, ToSchema)]
#[schema(as = LegendSizes)]
pub(super) struct Sizes {
    /// The field's name.
    pub(super) title: String,
    /// `radius` or `stroke_width`.
    pub(super) parameter: &'static str,
    pub(super) color: Colour,
    /// Round values, from the highest down.
    pub(super) samples: Vec<Sample>,
}

/// A value and its size.
#[derive(Debug, Serialize, ToSchema)]
#[schema(as = LegendSize)]
pub(super) struct Sample {
    value: f64,
    pub(super) label: String,
    pub(super) pixels: f32,
}

impl Sizes {
    pub(super) fn of((scale, colour): &(SizeScale, Option<Rgba>)) -> Self {
        let sample = |divisor: f64| {
            let limit = scale.highest / divisor;
            let power = limit.log10().floor();
            // Parsing gives the nearest number to 0.05, which multiplying would not.
            let mut round =
                [5, 2, 1].into_iter().filter_map(|digit| format!("{digit}e{power}").parse().ok());
            let value = round.find(|&value: &f64| value <= limit).unwrap_or(limit);
            Sample {
                value,
                label: spelled(value, value * 1e-12),
                pixels: scale.pixels * scale.fraction(value),
            }
        };
        let mut samples = Vec::from(DIVISORS.map(sample));
        samples.dedup_by(|a, b| a.pixels == b.pixels);
        let color = Colour(colour.filter(|colour| colour[3] > 0).unwrap_or(NEUTRAL));
        Self { title: scale.title.clone(), parameter: scale.parameter.name, color, samples }
    }
}
