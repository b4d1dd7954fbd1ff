//! The parameters that burn features into values.

use std::sync::Arc;

use tilery_decode::{Sample, SampleType, with_sample_type};
use tilery_rasterize::{Burn, FeatureValues, Merge};

use crate::Error;
use crate::band_statistics::BandStatistics;
use crate::params::Parameters;
use crate::source::{FilterMask, VectorSource, attribute, is_only_text, numbers};
use crate::style::raster::{Colouring, Colours};

/// How many features share a pixel depends on the zoom, so the default scale just allows for this many.
const TYPICAL_OVERLAP: f64 = 10.0;

pub(crate) fn burn_of(parameters: &Parameters, vectors: &VectorSource) -> Result<Burn, Error> {
    let (field, chosen) = (attribute(parameters, vectors)?, FilterMask::new(parameters, vectors)?);
    if let Some(field) = field.filter(|field| is_only_text(field)) {
        let cause = format!("\"{}\" holds text, and only numbers can be burned", field.name);
        return Err(Error::parameter("attribute", cause));
    }
    let values = (field.is_some() || !chosen.is_all()).then(|| {
        let count = vectors.shapes.len();
        let mut values =
            field.map_or_else(|| vec![1.0; count], |field| numbers(field, count).collect());
        (0..count)
            .filter(|&feature| !chosen.has(feature))
            .for_each(|feature| values[feature] = f64::NAN);
        Arc::new(FeatureValues::new(values))
    });
    let sample =
        parameters.choice("dtype", &SampleType::ALL, SampleType::name)?.unwrap_or(SampleType::F64);
    Ok(Burn {
        values,
        merge: parameters.choice("merge", &Merge::ALL, Merge::name)?.unwrap_or(Merge::Last),
        all_touched: parameters.switch("all_touched")?,
        fill: parameters
            .one("fill")
            .map(|text| fill(text, sample))
            .transpose()?
            .filter(|own| !own.is_nan()),
        sample,
    })
}

fn fill(text: &str, sample: SampleType) -> Result<f64, Error> {
    let stored = |value: f64| with_sample_type!(sample, T => T::from_f64(value).to_f64());
    let fits = |&value: &f64| {
        let is_near = sample.is_float() && stored(value).is_finite();
        value.is_nan() || is_near || stored(value) == value
    };
    text.parse().ok().filter(fits).ok_or_else(|| {
        Error::parameter("fill", format!("\"{text}\" is not a number that {} holds", sample.name()))
    })
}

/// Burned values are coloured as a raster's are.
pub(crate) fn colours_of(burn: &Burn, parameters: &Parameters) -> Result<Colours, Error> {
    Colouring::new(parameters, 1, burn.sample)?.finish_with(|| {
        let [low, high] = burn
            .values
            .as_ref()
            .map_or([0.0, 1.0], |own| BandStatistics::of(own.values(), 0).stretch());
        match burn.merge {
            Merge::Count => [0.0, TYPICAL_OVERLAP],
            Merge::Sum => [low.min(0.0), high.max(0.0)].map(|end| end * TYPICAL_OVERLAP),
            _ => [low, high],
        }
    })
}
