//! What the bands of a result mean: names, units, scale and offset, and classes.

use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;
use tilery_decode::{BandMeaning, Class, Classes, Description, Palette, SampleType, gdal_metadata};
use tilery_render::{Selection, Terrain};

use super::values::Values;
use crate::source::RasterSource;

/// What a point query returns beside its values. Each list has an entry for each band, and is left
/// out if all would be null.
#[derive(Debug, Default, Serialize, utoipa::ToSchema)]
pub(crate) struct PointMeaning {
    /// The file's description of each band.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) band_descriptions: Option<Vec<Option<String>>>,
    /// The unit of each value, after its scale and offset.
    #[serde(skip_serializing_if = "Option::is_none")]
    units: Option<Vec<Option<String>>>,
    /// Each value times its scale, plus its offset, where those have not been applied.
    #[serde(skip_serializing_if = "Option::is_none")]
    unscaled: Option<Vec<Option<f64>>>,
    /// The name of each value's class.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) classes: Option<Vec<Option<String>>>,
}

impl Values {
    /// The meaning of each band of the result.
    pub(crate) fn meanings(&self, rasters: &RasterSource) -> Vec<BandMeaning> {
        let computed = |name: &str, unit: &str| BandMeaning {
            name: name.into(),
            unit: unit.into(),
            scaling: (1.0, 0.0),
            classes: None,
        };
        let layer = rasters.bands();
        let of_band = |&band: &u32| {
            let index = band as usize;
            let (scale, offset) =
                if self.calculation.is_some() { (1.0, 0.0) } else { layer.scaling[index] };
            match self.selection {
                Some(Selection::Count) => computed(&layer.names[index], ""),
                selection => BandMeaning {
                    scaling: (
                        scale,
                        if selection == Some(Selection::Stdev) { 0.0 } else { offset },
                    ),
                    classes: layer.classes.get(&band).filter(|_| self.is_stored()).cloned(),
                    ..computed(&layer.names[index], &layer.units[index])
                },
            }
        };
        match self.terrain_kind() {
            Some(Terrain::Slope | Terrain::Aspect) => vec![computed("", "degree")],
            Some(kind) if kind.keeps_heights() && !self.is_expression => {
                let (band, index) = (self.bands[0], self.bands[0] as usize);
                let is_converted = layer.metres_per_unit(band) != 1.0;
                vec![computed(
                    &layer.names[index],
                    if is_converted { "m" } else { &layer.units[index] },
                )]
            }
            Some(kind) => vec![computed("", ""); if kind.encodes_heights() { 3 } else { 1 }],
            None if self.is_expression => vec![computed("", ""); self.names.len()],
            None => self.bands.iter().map(of_band).collect(),
        }
    }

    /// The classes of a result that is one band of the file.
    pub(crate) fn classes<'a>(&self, rasters: &'a RasterSource) -> Option<&'a Classes> {
        let [band] = self.bands[..] else { return None };
        rasters.bands().classes.get(&band).filter(|_| self.is_stored())
    }

    /// The tags that every GeoTIFF of these values has, georeferencing aside.
    pub(crate) fn tiff_description(&self, rasters: &RasterSource) -> &Description {
        self.tiff_description.get_or_init(|| {
            let (shape, layer) = (self.shape(rasters, (1, 1)), rasters.bands());
            let is_colour = self.is_stored()
                && layer.true_colour.is_some_and(|colour| self.bands.starts_with(&colour));
            let mut meanings = self.meanings(rasters);
            if let Some(kind) = self.terrain_kind().filter(|kind| !kind.keeps_heights()) {
                meanings[0].name = if kind.needs_gradient() { kind.name() } else { "" }.into();
            } else if self.is_expression {
                meanings
                    .iter_mut()
                    .zip(&self.names)
                    .for_each(|(band, name)| band.name.clone_from(name));
            }
            let palette = layer.palette.clone().filter(|_| self.is_palette(rasters));
            Description {
                nodata: shape.missing.nodata(shape.sample),
                rgb: (is_colour || self.encodes_heights())
                    && matches!(shape.sample, SampleType::U8 | SampleType::U16),
                palette: palette.or_else(|| {
                    byte_palette(self.classes(rasters).filter(|_| shape.sample == SampleType::U8)?)
                }),
                metadata: gdal_metadata(&meanings).map(Arc::from),
                ..Description::default()
            }
        })
    }

    /// The names, units and classes that go with a point's `values`, one for each band.
    pub(crate) fn point_meaning(&self, rasters: &RasterSource, values: &[Value]) -> PointMeaning {
        fn listed<T>(entries: impl Iterator<Item = Option<T>>) -> Option<Vec<Option<T>>> {
            Some(entries.collect::<Vec<_>>()).filter(|entries| entries.iter().any(Option::is_some))
        }
        let meanings = self.meanings(rasters);
        let bands = || meanings.iter().zip(values.iter().map(Value::as_f64));
        let text = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        let is_scaled = meanings.iter().any(|band| band.scaling != (1.0, 0.0));
        PointMeaning {
            band_descriptions: listed(meanings.iter().map(|band| text(&band.name))),
            units: listed(meanings.iter().map(|band| text(&band.unit))),
            unscaled: listed(bands().map(|(band, value)| {
                Some(value.filter(|_| is_scaled)? * band.scaling.0 + band.scaling.1)
            })),
            classes: listed(
                bands().map(|(band, value)| text(&class_of(band.classes.as_ref()?, value?)?.name)),
            ),
        }
    }
}

/// The first class that holds a value.
pub(crate) fn class_of(classes: &[Class], value: f64) -> Option<&Class> {
    classes.iter().find(|class| (class.values[0]..=class.values[1]).contains(&value))
}

/// The colours of an attribute table as a palette, which every reader knows.
fn byte_palette(classes: &Classes) -> Option<Palette> {
    let colour = |value: u8| {
        class_of(classes, value.into()).and_then(|class| class.colour).unwrap_or_default()
    };
    classes.iter().any(|class| class.colour.is_some()).then(|| (0..=255).map(colour).collect())
}
