//! Zonal statistics as JSON and as CSV.

use std::fmt::Write;
use std::sync::Arc;

use serde::Serialize;
use tilery_vector::Value;

use super::figures::{Distribution, ZonalOptions};
use crate::Error;
use crate::analysis::ordered::Ordered;
use crate::source::{FilterMask, VectorSource};

/// The statistics of each band of each polygon.
#[derive(Debug)]
pub struct ZonalStatistics {
    pub(super) vectors: Arc<VectorSource>,
    pub(super) selected: FilterMask,
    pub(super) bands: Vec<String>,
    /// Each row's count, sum, minimum and maximum.
    pub(super) totals: Vec<Option<[f64; 4]>>,
    pub(super) requested: ZonalOptions,
    /// Each row's values. Empty unless a requested statistic needs them.
    pub(super) distributions: Vec<Distribution>,
}

/// One band within one polygon.
#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct ZonalRow<'a> {
    /// The polygon's id: a number or a string.
    #[schema(value_type = serde_json::Value)]
    id: Value<'a>,
    pub(super) band: &'a str,
    pub(super) count: f64,
    #[schema(nullable)]
    pub(super) sum: f64,
    pub(super) mean: Option<f64>,
    pub(super) min: Option<f64>,
    pub(super) max: Option<f64>,
    /// The statistics that `stats` names.
    #[serde(flatten)]
    #[schema(ignore, value_type = Object)]
    pub(super) requested: Ordered<Option<f64>>,
    /// With `categorical`, each value's share of `count`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<HashMap<String, f64>>)]
    pub(super) classes: Option<Ordered<f64>>,
    #[schema(value_type = Object)]
    properties: Ordered<Value<'a>>,
}

impl ZonalStatistics {
    fn rows(&self) -> impl Iterator<Item = ZonalRow<'_>> {
        let ids = self.selected.among(0..self.vectors.shapes.len());
        ids.flat_map(|id| self.rows_of(id))
    }

    /// One polygon's rows, one for each band.
    pub(super) fn rows_of(&self, id: usize) -> impl Iterator<Item = ZonalRow<'_>> {
        self.bands.iter().zip(id * self.bands.len()..).map(move |(band, row)| {
            let [count, sum, min, max] = self.totals[row].unwrap_or_default();
            let none = Distribution::default();
            let values = self.distributions.get(row).unwrap_or(&none);
            let requested = self.requested.named.iter().map(|(name, statistic)| {
                (name.clone(), values.statistic(*statistic, [min, max]).filter(|_| count > 0.0))
            });
            let requested = Ordered(requested.collect());
            let classes = values.shares().map(|(value, share)| (value.to_string(), share));
            let classes = self.requested.categorical.then(|| Ordered(classes.collect()));
            let [mean, min, max] =
                [sum / count, min, max].map(|value| (count > 0.0).then_some(value));
            let fields =
                self.vectors.fields.iter().map(|field| (field.name.clone(), field.value(id)));
            ZonalRow {
                id: self.vectors.ids.get(id),
                band,
                count,
                sum,
                mean,
                min,
                max,
                requested,
                classes,
                properties: Ordered(fields.collect()),
            }
        })
    }

    /// The rows as a JSON array, with an object for each band of each polygon.
    pub fn to_json(&self) -> Result<Vec<u8>, Error> {
        let mut json = serde_json::Serializer::new(Vec::new());
        serde::Serializer::collect_seq(&mut json, self.rows()).map_err(std::io::Error::other)?;
        Ok(json.into_inner())
    }

    /// The rows as CSV, with the polygon's fields last, and `classes` as JSON.
    pub fn to_csv(&self) -> String {
        const HEADS: [&str; 7] = ["id", "band", "count", "sum", "mean", "min", "max"];
        let mut heads = Vec::from(HEADS);
        heads.extend(self.requested.named.iter().map(|(name, _)| &**name));
        heads.extend(self.requested.categorical.then_some("classes"));
        let mut csv = heads.join(",");
        for name in self.vectors.fields.iter().map(|field| &field.name) {
            push_cell(
                &mut csv,
                Value::Text(&if heads.contains(&&**name) {
                    format!("{name}_2")
                } else {
                    name.clone()
                }),
            );
        }
        for ZonalRow { id, band, count, sum, mean, min, max, requested, classes, properties } in
            self.rows()
        {
            csv += "\r\n";
            push_value(&mut csv, id);
            let numbers = [Some(count), Some(sum), mean, min, max]
                .into_iter()
                .chain(requested.0.into_iter().map(|(_, statistic)| statistic))
                .map(|number| number.map_or(Value::Null, Value::Real));
            let classes = classes.and_then(|classes| serde_json::to_string(&classes).ok());
            let cells = [Value::Text(band)]
                .into_iter()
                .chain(numbers)
                .chain(classes.as_deref().map(Value::Text))
                .chain(properties.0.into_iter().map(|property| property.1));
            cells.for_each(|cell| push_cell(&mut csv, cell));
        }
        csv + "\r\n"
    }
}

fn push_cell(csv: &mut String, cell: Value<'_>) {
    csv.push(',');
    push_value(csv, cell);
}

fn push_value(csv: &mut String, value: Value<'_>) {
    match value {
        Value::Null => Ok(()),
        // In some locales, spreadsheets split cells at semicolons.
        Value::Text(text)
            if text.contains([',', ';', '\t', '"', '\r', '\n']) || is_formula(text) =>
        {
            let guard = if is_formula(text) { "'" } else { "" };
            write!(csv, "\"{guard}{}\"", text.replace('"', "\"\""))
        }
        Value::Text(text) => write!(csv, "{text}"),
        other => write!(csv, "{}", serde_json::json!(other)),
    }
    .ok();
}

/// Whether a spreadsheet would run a cell as a formula. A leading apostrophe prevents that.
fn is_formula(text: &str) -> bool {
    text.trim_start().starts_with(['=', '+', '-', '@']) && !text.parse().is_ok_and(f64::is_finite)
}
