//! Sizes that come from a field: `radius=FIELD` and `stroke_width=FIELD`.

use std::sync::Arc;

use tilery_rasterize::{Drawing, FeatureSizes, Method};

use crate::Error;
use crate::params::{Parameters, number_within};
use crate::source::{Schema, VectorSource, number};

/// Finds the highest number in a column of a whole layer.
pub(super) type Highest<'a> = dyn Fn(usize) -> Result<f64, Error> + 'a;

/// A parameter that is a size in pixels, or a field.
#[derive(Debug)]
pub(crate) struct SizeParameter {
    pub(crate) name: &'static str,
    limit: f64,
    /// The size of a field's highest value, unless it is stated.
    largest: f32,
    /// The least size, so that no feature vanishes.
    smallest: f32,
    /// Whether the square of the size, and so a circle's area, is in proportion to the value.
    pub(crate) is_area: bool,
}

pub(super) const RADIUS: SizeParameter =
    SizeParameter { name: "radius", limit: 128.0, largest: 20.0, smallest: 2.0, is_area: true };
pub(super) const WIDTH: SizeParameter = SizeParameter {
    name: "stroke_width",
    limit: 64.0,
    largest: 8.0,
    smallest: 0.5,
    is_area: false,
};

impl SizeParameter {
    /// The size in pixels, if it is given. For `FIELD` or `FIELD:PIXELS` it is the largest, and has a scale.
    pub(super) fn parse(
        &'static self,
        parameters: &Parameters,
        schema: &Schema<'_>,
    ) -> Result<(Option<f32>, Option<SizeScale>), Error> {
        let Some(text) = parameters.one(self.name) else { return Ok((None, None)) };
        let pixels =
            |text| number_within(self.name, text, &(0.0..=self.limit)).map(|size| size as f32);
        let is_field = |name| schema.column(self.name, name).is_ok();
        let (name, pixels) = match text.rsplit_once(':') {
            _ if let Ok(pixels) = pixels(text) => return Ok((Some(pixels), None)),
            _ if is_field(text) => (text, self.largest),
            Some((name, largest)) => (name, pixels(largest)?),
            None if text.parse::<f64>().is_ok() => return pixels(text).map(|_| (None, None)),
            None => {
                let (limit, names) = (self.limit, schema.field_names());
                let cause = format!(
                    "\"{text}\" is not a number from 0 to {limit}, nor a field; the layer has {names}"
                );
                return Err(Error::parameter(self.name, cause));
            }
        };
        let column = schema.numeric_column(self.name, name)?;
        let (title, column) = (column.name.into(), column.index);
        Ok((Some(pixels), Some(SizeScale { parameter: self, title, column, pixels, highest: 1.0 })))
    }
}

/// How a field's values become sizes.
#[derive(Clone, Debug)]
pub(crate) struct SizeScale {
    pub(crate) parameter: &'static SizeParameter,
    pub(crate) title: String,
    pub(crate) column: usize,
    /// The size of the value `highest`.
    pub(crate) pixels: f32,
    pub(crate) highest: f64,
}

impl SizeScale {
    /// A value's size as a fraction of the largest. Null, zero and negative values have the least size.
    pub(crate) fn fraction(&self, value: f64) -> f32 {
        let share = if value > 0.0 { (value / self.highest) as f32 } else { 0.0 };
        let fraction = if self.parameter.is_area { share.sqrt() } else { share };
        fraction.max(self.parameter.smallest / self.pixels).min(1.0)
    }

    pub(crate) fn of_row(&self, vectors: &VectorSource, row: usize) -> f32 {
        self.fraction(
            vectors.columns().nth(self.column).map_or(f64::NAN, |field| number(field, row)),
        )
    }
}

/// The sizes of a rule that come from fields.
#[derive(Clone, Debug, Default)]
pub(crate) struct FieldSizes {
    pub(crate) radius: Option<SizeScale>,
    pub(crate) width: Option<SizeScale>,
}

impl FieldSizes {
    pub(crate) fn scales(&self) -> impl Iterator<Item = &SizeScale> {
        self.radius.iter().chain(&self.width)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.scales().next().is_none()
    }

    /// The scales for a layer's values.
    pub(super) fn measured(&self, highest: &Highest<'_>) -> Result<Self, Error> {
        let mut sizes = self.clone();
        for scale in sizes.radius.iter_mut().chain(&mut sizes.width) {
            scale.highest = highest(scale.column)?;
        }
        Ok(sizes)
    }

    /// A feature's radius and width, as fractions of the largest.
    pub(crate) fn of_row(&self, vectors: &VectorSource, row: usize) -> [f32; 2] {
        [&self.radius, &self.width]
            .map(|scale| scale.as_ref().map_or(1.0, |scale| scale.of_row(vectors, row)))
    }

    /// Each feature's sizes for the rasterizer, from the results of [`Self::of_row`].
    pub(crate) fn columns(
        &self,
        rows: impl Iterator<Item = [f32; 2]>,
    ) -> Option<Arc<FeatureSizes>> {
        (!self.is_empty()).then(|| {
            let mut sizes = FeatureSizes::default();
            for [radius, width] in rows {
                sizes.radii.extend(self.radius.as_ref().map(|_| radius));
                sizes.widths.extend(self.width.as_ref().map(|_| width));
            }
            Arc::new(sizes)
        })
    }

    /// A method with the sizes of some features.
    pub(crate) fn applied(&self, method: Method, vectors: &VectorSource) -> Method {
        match method {
            Method::Draw(drawing) if !self.is_empty() => {
                let sizes =
                    self.columns((0..vectors.shapes.len()).map(|row| self.of_row(vectors, row)));
                Method::Draw(Arc::new(Drawing { sizes, ..Arc::unwrap_or_clone(drawing) }))
            }
            other => other,
        }
    }
}

/// The highest finite value, or 1 if none is positive.
pub(super) fn highest_of(values: impl Iterator<Item = f64>) -> f64 {
    values.filter(|value| value.is_finite() && *value > 0.0).reduce(f64::max).unwrap_or(1.0)
}
