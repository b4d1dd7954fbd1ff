//! Zonal statistics as JSON and as CSV.

use std::sync::Arc;

use serde::Serialize;
use tilery_vector::{Column, Value};

use super::figures::{ALWAYS, Distribution, ZonalOptions};
use crate::Error;
use crate::analysis::csv::{push_cell, push_value};
use crate::analysis::ordered::Ordered;
use crate::source::{FilterMask, VectorSource};

/// The statistics of each band of each polygon.
#[derive(Debug)]
pub struct ZonalStatistics {
    pub(super) vectors: Arc<VectorSource>,
    pub(super) selected: FilterMask,
    /// The band of each of a polygon's rows.
    pub(super) bands: Vec<String>,
    /// The date of each of a polygon's rows; empty unless there is a row for each date.
    pub(super) datetimes: Vec<String>,
    /// Each row's count, sum, minimum and maximum.
    pub(super) totals: Vec<Option<[f64; 4]>>,
    pub(super) requested: ZonalOptions,
    /// Each row's values. Empty unless a requested statistic needs them.
    pub(super) distributions: Vec<Distribution>,
    /// How many values `distributions` may hold.
    pub(super) max_kept: usize,
}

/// One band within one polygon.
#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct ZonalRow<'a> {
    /// The polygon's id: a number or a string.
    #[schema(value_type = serde_json::Value)]
    id: Value<'a>,
    /// The date, if `datetime` asks for a row for each.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) datetime: Option<&'a str>,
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

    /// Joins tables of the same polygons, one for each date, into one with those dates' rows.
    pub(super) fn of_dates(mut tables: Vec<(String, Self)>) -> Option<Self> {
        let (_, first) = tables.first()?;
        let (width, zones) = (first.bands.len(), first.vectors.shapes.len());
        let (mut totals, mut distributions) = (Vec::new(), Vec::new());
        for rows in (0..zones).map(|zone| zone * width..(zone + 1) * width) {
            for (_, table) in &mut tables {
                totals.extend_from_slice(&table.totals[rows.clone()]);
                distributions.extend(
                    table
                        .distributions
                        .get_mut(rows.clone())
                        .unwrap_or_default()
                        .iter_mut()
                        .map(std::mem::take),
                );
            }
        }
        let datetimes = tables.iter().flat_map(|(date, _)| vec![date.clone(); width]).collect();
        let bands = tables.iter().flat_map(|(_, table)| table.bands.clone()).collect();
        Some(Self { bands, datetimes, totals, distributions, ..tables.pop()?.1 })
    }

    /// One polygon's rows, one for each band and date.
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
                datetime: self.datetimes.get(row % self.bands.len()).map(String::as_str),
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

    /// The band of each of a polygon's rows.
    pub(crate) fn bands(&self) -> &[String] {
        &self.bands
    }

    /// For each band, a column for each of the named statistics.
    pub(crate) fn columns(&self, names: &[String]) -> Vec<Column> {
        let mut columns = vec![Vec::new(); self.bands.len() * names.len()];
        for (row, band) in self.rows().zip((0..self.bands.len()).cycle()) {
            let always = ALWAYS.into_iter().zip([
                Some(row.count),
                Some(row.sum),
                row.mean,
                row.min,
                row.max,
            ]);
            let figures =
                always.chain(row.requested.0.iter().map(|(name, value)| (&**name, *value)));
            for (name, column) in names.iter().zip(&mut columns[band * names.len()..]) {
                let figure =
                    figures.clone().find(|(known, _)| known == name).and_then(|(_, value)| value);
                column.push(figure.unwrap_or(f64::NAN));
            }
        }
        columns.into_iter().map(Column::Real).collect()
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
        heads.splice(1..1, (!self.datetimes.is_empty()).then_some("datetime"));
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
        for ZonalRow {
            id,
            datetime,
            band,
            count,
            sum,
            mean,
            min,
            max,
            requested,
            classes,
            properties,
        } in self.rows()
        {
            csv += "\r\n";
            push_value(&mut csv, id);
            let numbers = [Some(count), Some(sum), mean, min, max]
                .into_iter()
                .chain(requested.0.into_iter().map(|(_, statistic)| statistic))
                .map(|number| number.map_or(Value::Null, Value::Real));
            let classes = classes.and_then(|classes| serde_json::to_string(&classes).ok());
            let cells = datetime
                .into_iter()
                .chain([band])
                .map(Value::Text)
                .chain(numbers)
                .chain(classes.as_deref().map(Value::Text))
                .chain(properties.0.into_iter().map(|property| property.1));
            cells.for_each(|cell| push_cell(&mut csv, cell));
        }
        csv + "\r\n"
    }
}
