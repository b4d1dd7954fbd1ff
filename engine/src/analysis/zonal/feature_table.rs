//! The statistics of a vector layer by zone, as JSON, CSV, GeoJSON and the fields of a layer.

use std::sync::Arc;

use serde::Serialize;
use tilery_vector::{Column, Field, Texts, Value, to_degrees, write_geojson_features};

use super::ZonalStatistics;
use crate::Error;
use crate::analysis::csv::{push_cell, push_value};
use crate::analysis::ordered::Ordered;
use crate::source::{VectorSource, rename_apart};

/// The answer of `/zonal`.
#[derive(Debug)]
pub enum ZonalTable {
    /// For a raster.
    Pixels(ZonalStatistics),
    /// For a vector layer.
    Features(FeatureStatistics),
}

impl ZonalTable {
    /// The rows as a JSON array.
    pub fn to_json(&self) -> Result<Vec<u8>, Error> {
        match self {
            Self::Pixels(table) => table.to_json(),
            Self::Features(table) => table.to_json(),
        }
    }

    /// The rows as CSV.
    pub fn to_csv(&self) -> String {
        match self {
            Self::Pixels(table) => table.to_csv(),
            Self::Features(table) => table.to_csv(),
        }
    }

    /// The zones as GeoJSON.
    pub fn to_geojson(&self) -> Result<Vec<u8>, Error> {
        match self {
            Self::Pixels(table) => table.to_geojson(),
            Self::Features(table) => table.to_geojson(),
        }
    }
}

/// The statistics of the features in each zone.
#[derive(Debug)]
pub struct FeatureStatistics {
    pub(super) zones: Arc<VectorSource>,
    /// A column for each statistic.
    pub(super) fields: Vec<Field>,
    pub(super) classes: Option<Vec<Ordered<f64>>>,
}

/// The features of a vector layer within one polygon. With a numeric `attribute`, it also has `sum`,
/// `mean`, `min` and `max`.
#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct ZoneRow<'a> {
    /// The polygon's id: a number or a string.
    #[schema(value_type = serde_json::Value)]
    id: Value<'a>,
    /// The number of features, or with `attribute` of those that have a value.
    #[schema(value_type = u64)]
    count: Value<'a>,
    #[serde(flatten)]
    #[schema(ignore, value_type = Object)]
    others: Ordered<Value<'a>>,
    /// With `categorical`, each value's share of `count`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<HashMap<String, f64>>)]
    classes: Option<&'a Ordered<f64>>,
    #[schema(value_type = Object)]
    properties: Ordered<Value<'a>>,
}

/// A zone's statistics and then its fields.
#[derive(Serialize)]
struct Properties<'a> {
    #[serde(flatten)]
    statistics: Ordered<Value<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    classes: Option<&'a Ordered<f64>>,
    #[serde(flatten)]
    fields: Ordered<Value<'a>>,
}

fn values_of(fields: &[Field], zone: usize) -> Ordered<Value<'_>> {
    Ordered(fields.iter().map(|field| (field.name.clone(), field.value(zone))).collect())
}

/// The zones' fields, with the ending `_2` on any that has the name of one of `statistics`.
pub(crate) fn fields_beside(zones: &VectorSource, statistics: &[Field]) -> Vec<Field> {
    let mut fields = zones.fields.to_vec();
    rename_apart(&mut fields, statistics.iter());
    fields
}

impl FeatureStatistics {
    /// A column for each statistic, with `classes` as JSON.
    pub(crate) fn columns(&self) -> Vec<Field> {
        let classes = self.classes.as_ref().map(|classes| {
            let mut texts = Texts::default();
            classes
                .iter()
                .for_each(|shares| texts.push(serde_json::to_string(shares).ok().as_deref()));
            Field { name: "classes".into(), column: Column::Text(texts) }
        });
        self.fields.iter().cloned().chain(classes).collect()
    }

    fn classes_of(&self, zone: usize) -> Option<&Ordered<f64>> {
        self.classes.as_ref().map(|classes| &classes[zone])
    }

    fn to_json(&self) -> Result<Vec<u8>, Error> {
        let rows = (0..self.zones.shapes.len()).map(|zone| ZoneRow {
            id: self.zones.ids.get(zone),
            count: self.fields[0].value(zone),
            others: values_of(&self.fields[1..], zone),
            classes: self.classes_of(zone),
            properties: values_of(&self.zones.fields, zone),
        });
        let mut json = serde_json::Serializer::new(Vec::new());
        serde::Serializer::collect_seq(&mut json, rows).map_err(std::io::Error::other)?;
        Ok(json.into_inner())
    }

    fn to_csv(&self) -> String {
        let mut fields = vec![Field { name: "id".into(), column: Column::Real(Vec::new()) }];
        fields.extend(self.columns());
        fields.extend(fields_beside(&self.zones, &fields));
        let mut csv = String::from("id");
        fields[1..].iter().for_each(|field| push_cell(&mut csv, Value::Text(&field.name)));
        for zone in 0..self.zones.shapes.len() {
            csv += "\r\n";
            push_value(&mut csv, self.zones.ids.get(zone));
            fields[1..].iter().for_each(|field| push_cell(&mut csv, field.value(zone)));
        }
        csv + "\r\n"
    }

    fn to_geojson(&self) -> Result<Vec<u8>, Error> {
        let (zones, fields) = (&self.zones, fields_beside(&self.zones, &self.columns()));
        let (degrees, mut out) = (to_degrees(&zones.shapes, &zones.crs), Vec::new());
        write_geojson_features(&mut out, (&degrees, &zones.ids), 0..degrees.len(), |out, zone| {
            let (statistics, fields) = (values_of(&self.fields, zone), values_of(&fields, zone));
            Ok(serde_json::to_writer(
                out,
                &Properties { statistics, classes: self.classes_of(zone), fields },
            )?)
        })?;
        Ok(out)
    }
}
