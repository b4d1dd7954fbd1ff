//! The parameters that burn features into values.

use std::sync::Arc;

use tilery_decode::{Sample, SampleType, with_sample_type};
use tilery_rasterize::{Burn, FeatureValues, Merge};
use tilery_vector::Field;

use super::field_values::{FieldValues, finish_colours};
use crate::Error;
use crate::band_statistics::BandStatistics;
use crate::params::Parameters;
use crate::source::{FilterMask, SchemaColumn, numbers};
use crate::style::raster::{Colouring, Colours};

/// How many features share a pixel depends on the zoom, so the default stretch allows for this
/// many.
const TYPICAL_OVERLAP: f64 = 10.0;

/// How features are burned, apart from the value of each.
#[derive(Debug)]
pub(super) struct BurnParams {
    /// The column to burn. With `None`, each feature burns 1.
    pub(super) attribute: Option<usize>,
    /// The rasterizer's settings, with no values yet.
    pub(super) burn: Burn,
    /// How the burned values are coloured. With `None`, they are the output.
    colouring: Option<Colouring>,
}

impl BurnParams {
    pub(super) fn parse(
        parameters: &Parameters,
        attribute: Option<SchemaColumn<'_>>,
        is_coloured: bool,
    ) -> Result<Self, Error> {
        if let Some(column) = attribute.filter(|column| column.is_only_text()) {
            let cause = format!("\"{}\" holds text, and only numbers can be burned", column.name);
            return Err(Error::parameter("attribute", cause));
        }
        let sample = parameters
            .choice("dtype", &SampleType::ALL, SampleType::name)?
            .unwrap_or(SampleType::F64);
        let fill = parameters.one("fill").map(|text| parse_fill(text, sample)).transpose()?;
        let burn = Burn {
            values: None,
            merge: parameters.choice("merge", &Merge::ALL, Merge::name)?.unwrap_or(Merge::Last),
            all_touched: parameters.boolean("all_touched")?,
            fill: fill.filter(|fill| !fill.is_nan()),
            sample,
        };
        let colouring = is_coloured.then(|| Colouring::new(parameters, 1, sample)).transpose()?;
        Ok(Self { attribute: attribute.map(|column| column.index), burn, colouring })
    }

    /// Gives each of `count` features its value in `field`, and colours the result as a raster is.
    pub(super) fn bind(
        &self,
        field: Option<&Field>,
        passing: &FilterMask,
        count: usize,
    ) -> Result<(Burn, Option<Colours>), Error> {
        let burn = Burn { values: feature_values(field, passing, count), ..self.burn.clone() };
        let stretch =
            |values: &Arc<FeatureValues>| BandStatistics::of(values.values(), 0).stretch();
        let colours = self.colours(field.map(FieldValues::InMemory), || {
            Ok(burn.values.as_ref().map_or([0.0, 1.0], stretch))
        })?;
        Ok((burn, colours))
    }

    /// The colours of the burned values, if they have any. `stretch` is that of the features' values.
    pub(super) fn colours(
        &self,
        field: Option<FieldValues<'_>>,
        stretch: impl FnOnce() -> Result<[f64; 2], Error>,
    ) -> Result<Option<Colours>, Error> {
        let Some(mut colouring) = self.colouring.clone() else { return Ok(None) };
        if let Some(field) = field.filter(|_| !matches!(self.burn.merge, Merge::Sum | Merge::Count))
        {
            field.classify(&mut colouring)?;
        }
        let merged = || match self.burn.merge {
            Merge::Count => Ok([0.0, TYPICAL_OVERLAP]),
            Merge::Sum => {
                let [low, high] = stretch()?;
                Ok([low.min(0.0), high.max(0.0)].map(|end| end * TYPICAL_OVERLAP))
            }
            _ => stretch(),
        };
        finish_colours(colouring, merged).map(Some)
    }
}

/// Burns a byte wherever one of `count` features passes, and leaves other pixels masked.
pub(crate) fn coverage_burn(passing: &FilterMask, count: usize) -> Burn {
    let values = feature_values(None, passing, count);
    Burn { values, merge: Merge::Last, all_touched: false, fill: None, sample: SampleType::U8 }
}

/// Each feature's value, where NaN leaves it out. `None` if every feature burns 1.
fn feature_values(
    field: Option<&Field>,
    passing: &FilterMask,
    count: usize,
) -> Option<Arc<FeatureValues>> {
    (field.is_some() || !passing.is_all()).then(|| {
        let mut values =
            field.map_or_else(|| vec![1.0; count], |field| numbers(field, count).collect());
        (0..count)
            .filter(|&feature| !passing.has(feature))
            .for_each(|feature| values[feature] = f64::NAN);
        Arc::new(FeatureValues::new(values))
    })
}

fn parse_fill(text: &str, sample: SampleType) -> Result<f64, Error> {
    let stored = |value: f64| with_sample_type!(sample, T => T::from_f64(value).to_f64());
    let fits = |&value: &f64| {
        let is_near = sample.is_float() && stored(value).is_finite();
        value.is_nan() || is_near || stored(value) == value
    };
    text.parse().ok().filter(fits).ok_or_else(|| {
        Error::parameter("fill", format!("\"{text}\" is not a number that {} holds", sample.name()))
    })
}
