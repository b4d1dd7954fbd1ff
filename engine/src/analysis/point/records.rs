//! A point query's result as rows of named values, whatever the kind of layer.

use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::{AtPoint, Feature, PointResult};
use crate::analysis::ordered::Ordered;

/// A feature, or a raster's values.
#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Record)]
pub struct PointRecord {
    /// The id of the record's layer.
    pub layer: String,
    /// A feature's id: a number or a string.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<Value>,
    /// The values, by field or band name.
    #[schema(value_type = Object)]
    properties: Ordered<Value>,
}

/// What one layer has at a point.
#[derive(Debug)]
pub struct LayerRecords {
    /// The layer's id, or its name in a stack.
    pub layer: String,
    /// The records, best match first.
    pub records: Vec<PointRecord>,
    /// How many more features there are beyond `limit`.
    pub more: usize,
}

impl PointRecord {
    /// The record's names and values.
    pub fn properties(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.properties.0.iter().map(|(name, value)| (&**name, value))
    }
}

impl AtPoint {
    /// Names each band that has a description, such as a cube's variable, by that and not as `b1`.
    pub fn describe_bands(&mut self) {
        self.result.describe_bands();
    }

    /// The records of the queried layer, or of each layer of a stack or a map from the bottom up.
    pub fn records(self, layer_id: &str) -> Vec<LayerRecords> {
        self.result.by_layer(layer_id.into())
    }
}

impl PointResult {
    /// A map in a stack has layers of its own, which take its place.
    fn by_layer(self, layer: String) -> Vec<LayerRecords> {
        let more = match self {
            Self::Layers { layers } => {
                return layers.0.into_iter().flat_map(|(name, it)| it.by_layer(name)).collect();
            }
            Self::Features { more, .. } => more,
            Self::Values { .. } => 0,
        };
        vec![LayerRecords { records: self.records(&layer), layer, more }]
    }

    fn describe_bands(&mut self) {
        match self {
            Self::Values { band_names, meaning, .. } => {
                let descriptions = meaning.band_descriptions.iter().flatten();
                for (name, description) in band_names.iter_mut().zip(descriptions) {
                    description.iter().for_each(|description| name.clone_from(description));
                }
            }
            Self::Layers { layers } => layers.0.iter_mut().for_each(|(_, it)| it.describe_bands()),
            Self::Features { .. } => {}
        }
    }

    fn records(self, layer: &str) -> Vec<PointRecord> {
        let record = |id, properties| PointRecord { layer: layer.into(), id, properties };
        match self {
            Self::Values { values, band_names, meaning } if !values.iter().all(Value::is_null) => {
                let classes = distinct(&band_names).zip(meaning.classes.into_iter().flatten());
                let classes =
                    classes.filter_map(|(band, class)| Some((band + "_class", class?.into())));
                vec![record(
                    None,
                    Ordered(distinct(&band_names).zip(values).chain(classes).collect()),
                )]
            }
            Self::Features { features, .. } => (features.into_iter())
                .map(|Feature { id, properties }| {
                    record(Some(id).filter(|id| !id.is_null()), properties)
                })
                .collect(),
            Self::Values { .. } | Self::Layers { .. } => Vec::new(),
        }
    }
}

/// Makes band names unique, by appending the band's number to those that repeat.
fn distinct(names: &[String]) -> impl Iterator<Item = String> {
    names.iter().zip(1..).map(|(name, number)| {
        let is_shared = names.iter().filter(|other| *other == name).count() > 1;
        if is_shared { format!("{name}_{number}") } else { name.clone() }
    })
}
