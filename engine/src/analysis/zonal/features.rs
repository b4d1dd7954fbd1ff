//! The count of a vector layer's features in each zone, and the statistics of one of their fields.

use std::borrow::Cow;
use std::sync::Arc;

use parking_lot::Mutex;
use tilery_geo::{Bounds, Crs};
use tilery_overlay::{Cancel, PointSink, Predicate, ZoneIndex};
use tilery_rasterize::{GroupedTotals, Numbers, SharedTotals};
use tilery_vector::{Column, Field, FieldType, GeometryType, Texts, Value};

use super::feature_table::FeatureStatistics;
use super::figures::{ALWAYS, Statistic, ZonalOptions};
use super::frequencies::{Frequencies, Frequency, spread_or_rank};
use crate::Error;
use crate::analysis::ordered::Ordered;
use crate::params::Parameters;
use crate::schedule::Scheduler;
use crate::source::{Batch, FeatureFilter, FeatureTable, Scan, SchemaColumn, VectorSource};

/// A checked question about the features of a table in each of some zones.
#[derive(Debug)]
pub(crate) struct FeatureSummary {
    pub(crate) table: Arc<dyn FeatureTable>,
    zones: Arc<VectorSource>,
    filter: FeatureFilter,
    /// The column that is measured, and the type that its values are taken to have.
    attribute: Option<(usize, FieldType)>,
    /// The statistics, in the order of the result's fields.
    names: Vec<String>,
    options: ZonalOptions,
    is_within: bool,
}

/// What the batches of a scan are added to.
struct Totals {
    sums: SharedTotals,
    /// Only if a statistic needs each value.
    frequencies: Option<Mutex<Frequencies>>,
}

fn suits_text(statistic: Statistic) -> bool {
    matches!(statistic, Statistic::Majority | Statistic::Minority | Statistic::Unique)
}

impl FeatureSummary {
    /// Reads `attribute`, `predicate` and `left.filter`. With `adds_usual`, or if `options` name no
    /// statistic, the result has all of count, sum, mean, min and max that the attribute allows.
    pub(crate) fn new(
        (table, zones): (Arc<dyn FeatureTable>, Arc<VectorSource>),
        parameters: &Parameters,
        (options, adds_usual): (ZonalOptions, bool),
    ) -> Result<Self, Error> {
        zones.check_polygons("a summary by zone")?;
        let schema = table.sample().schema();
        let needs_numbers =
            |name: &&String| *name != "count" && !options.statistic(name).is_some_and(suits_text);
        let numeric = options.listed.iter().find(needs_numbers);
        let wants_labels = numeric.is_none() && options.needs_values();
        let read_as = |column: SchemaColumn<'_>| match column.field_type {
            FieldType::Text if column.has_numeric_reading && !wants_labels => FieldType::Real,
            other => other,
        };
        let attribute = schema.attribute(parameters)?.map(|column| (column.index, read_as(column)));
        let measured = options.listed.iter().map(String::as_str).find(|&name| name != "count");
        let usual =
            match (attribute, measured.or(options.categorical.then_some("categorical")), numeric) {
                (None, Some(name), _) => {
                    return Err(Error::parameter(
                        "attribute",
                        format!("{name} needs it, to name a field"),
                    ));
                }
                (Some((_, FieldType::Text)), _, Some(name)) => {
                    return Err(Error::parameter(
                        "attribute",
                        format!("it holds text, and {name} needs numbers"),
                    ));
                }
                (None | Some((_, FieldType::Text)), ..) => &ALWAYS[..1],
                _ => &ALWAYS,
            };
        let predicates = [Predicate::Intersects, Predicate::Within];
        Ok(Self {
            is_within: parameters.choice("predicate", &predicates, Predicate::name)?
                == Some(Predicate::Within),
            filter: schema.parse_filter("left.filter", parameters.one("left.filter"))?,
            names: options.names(if adds_usual || options.listed.is_empty() { usual } else { &[] }),
            attribute,
            options,
            zones,
            table,
        })
    }

    /// Scans the table, on the threads of the current pool. Without a scheduler only the CPU is used.
    /// Blocks.
    pub(crate) fn compute(
        &self,
        scheduler: Option<&Scheduler>,
        cancel: &Cancel,
    ) -> Result<FeatureStatistics, Error> {
        let (zones, sample) = (&self.zones, self.table.sample());
        let index = ZoneIndex::new((&zones.shapes, &zones.crs), &sample.crs, self.is_within);
        let details = self.table.details();
        let are_points = details.geometry_types.iter().all(|&of| of == GeometryType::Point);
        if !are_points {
            index.prepare_for_shapes();
        }
        let columns =
            Scan::of_columns(self.attribute.map(|(column, _)| column), self.filter.clone());
        let scan = Scan {
            window: self.window(),
            needs_geometry: true,
            is_long: true,
            cancel: cancel.clone(),
            ..columns
        };
        let totals = self.no_totals();
        // A remote table arrives more slowly than the CPU tests it, and would hold the device meanwhile.
        let suits_gpu = are_points && !self.options.needs_values() && !self.table.is_remote();
        let scheduler = scheduler.filter(|_| suits_gpu);
        if let Some(gpu) =
            scheduler.and_then(|chosen| chosen.summary_backend(details.feature_count))
        {
            let is_real = self.attribute.map(|_| self.is_real());
            let send = |sink: &PointSink<'_>, batch: Batch| {
                let (shapes, wanted) = (&*batch.vectors.shapes, batch.passing.flags());
                self.with_column(&batch, &totals, |column| {
                    Ok(sink.add((shapes, column), wanted.as_deref(), cancel)?)
                })
            };
            let send_all =
                |sink: &PointSink<'_>| self.table.scan(&scan, &|batch| send(sink, batch));
            if let Some(sums) = gpu.sum_by_zone(&index, is_real, send_all)? {
                return Ok(self.finish(sums, None));
            }
        }
        self.table.scan(&scan, &|batch| self.add(&batch, (&index, cancel), &totals))?;
        Ok(self.finish(totals.sums.merged(), totals.frequencies.map(Mutex::into_inner)))
    }

    /// The result if there were no features, which has the right fields.
    pub(crate) fn placeholder(&self) -> FeatureStatistics {
        self.finish(GroupedTotals::new(self.zones.shapes.len(), self.is_real()), None)
    }

    fn is_real(&self) -> bool {
        matches!(self.attribute, Some((_, FieldType::Real)))
    }

    fn no_totals(&self) -> Totals {
        let frequencies = self.options.needs_values().then(Mutex::default);
        Totals { sums: SharedTotals::new(self.zones.shapes.len(), self.is_real()), frequencies }
    }

    /// A window around the zones, if that leaves out much of the table.
    fn window(&self) -> Option<(Bounds, Crs)> {
        let unwrapped = |vectors: &VectorSource| {
            let bounds = vectors.extent?.0;
            Some(Bounds {
                east: bounds.east + if bounds.east < bounds.west { 360.0 } else { 0.0 },
                ..bounds
            })
        };
        let (zones, table) = (unwrapped(&self.zones)?, unwrapped(self.table.sample())?);
        let size = |bounds: &Bounds| (bounds.east - bounds.west).max(bounds.north - bounds.south);
        // The margin is for edges that bend between CRSs, and for datum shifts that do not invert exactly.
        let padded = zones.padded(size(&zones) / 20.0 + 0.01, size(&zones) / 20.0 + 0.01);
        let is_worthwhile =
            2.0 * size(&padded) < size(&table) && padded.south > -90.0 && padded.north < 90.0;
        is_worthwhile.then(|| (padded, Crs::wgs84()))
    }

    fn add(
        &self,
        batch: &Batch,
        (index, cancel): (&ZoneIndex, &Cancel),
        totals: &Totals,
    ) -> Result<(), Error> {
        let (shapes, wanted) = (&batch.vectors.shapes, batch.passing.flags());
        self.with_column(batch, totals, |column| {
            Ok(index.pairs(shapes, wanted.as_deref(), cancel, &|pairs| {
                totals.sums.add(pairs, column);
                if let Some((frequencies, column)) = totals.frequencies.as_ref().zip(column) {
                    frequencies.lock().add(pairs, column);
                }
            })?)
        })?;
        totals.frequencies.as_ref().map_or(Ok(()), |frequencies| frequencies.lock().check())
    }

    /// Passes a batch's measured column to `take`, as numbers. Text is numbered by the `totals`.
    fn with_column(
        &self,
        batch: &Batch,
        totals: &Totals,
        take: impl FnOnce(Option<Numbers<'_>>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let field = self
            .attribute
            .and_then(|(column, read_as)| Some((batch.vectors.columns().nth(column)?, read_as)));
        let integers: Cow<'_, [Option<i64>]> = match field
            .map(|(field, read_as)| (&field.column, read_as))
        {
            Some((Column::Integer(integers), _)) => integers.into(),
            Some((Column::Boolean(booleans), _)) => {
                booleans.iter().map(|boolean| boolean.map(i64::from)).collect()
            }
            Some((Column::Text(texts), FieldType::Text)) => {
                let mut frequencies = totals.frequencies.as_ref().map(Mutex::lock);
                let mut label =
                    |text| frequencies.as_mut().map_or(0, |frequencies| frequencies.label(text));
                texts.iter().map(|text| text.map(&mut label)).collect()
            }
            _ => Cow::default(),
        };
        take(field.map(|(field, read_as)| match (&field.column, read_as) {
            (Column::Real(reals), _) => Numbers::Reals(reals),
            (_, FieldType::Real) => Numbers::Reals(field.numeric_reading().unwrap_or_default()),
            _ => Numbers::Integers(&integers),
        }))
    }

    fn finish(&self, sums: GroupedTotals, frequencies: Option<Frequencies>) -> FeatureStatistics {
        let mut frequencies = frequencies.unwrap_or_default();
        let labels = frequencies.finish();
        let read_as = self.attribute.map_or(FieldType::Integer, |(_, read_as)| read_as);
        let totals = Finished { sums, frequencies, labels, read_as };
        let zones = 0..self.zones.shapes.len();
        let field = |name: &String| {
            let statistic = self.options.statistic(name);
            let values: Vec<_> =
                zones.clone().map(|zone| totals.figure(zone, name, statistic)).collect();
            Field {
                name: name.clone(),
                column: column_of(totals.figure_type(name, statistic), &values),
            }
        };
        FeatureStatistics {
            zones: Arc::clone(&self.zones),
            fields: self.names.iter().map(field).collect(),
            classes: self
                .options
                .categorical
                .then(|| zones.clone().map(|zone| totals.classes(zone)).collect()),
        }
    }
}

/// The totals of a whole scan.
struct Finished {
    sums: GroupedTotals,
    frequencies: Frequencies,
    labels: Vec<String>,
    read_as: FieldType,
}

fn real(value: Value<'_>) -> f64 {
    match value {
        Value::Integer(integer) => integer as f64,
        Value::Real(real) => real,
        _ => f64::NAN,
    }
}

impl Finished {
    fn value(&self, key: i64) -> Value<'_> {
        match self.read_as {
            FieldType::Text => Value::Text(&self.labels[key as usize]),
            FieldType::Boolean => Value::Boolean(key != 0),
            _ => self.sums.value(key),
        }
    }

    fn figure_type(&self, name: &str, statistic: Option<Statistic>) -> FieldType {
        match (name, statistic) {
            ("count", _) | (_, Some(Statistic::Unique)) => FieldType::Integer,
            (_, Some(Statistic::Majority | Statistic::Minority)) => self.read_as,
            ("sum" | "min" | "max", _) if self.read_as != FieldType::Real => FieldType::Integer,
            _ => FieldType::Real,
        }
    }

    /// One statistic of a zone. Ties go as they do for a raster.
    fn figure(&self, zone: usize, name: &str, statistic: Option<Statistic>) -> Value<'_> {
        let (count, [min, max]) = (self.sums.count(zone), self.sums.extremes(zone));
        let (mean, values) =
            (|| real(self.sums.sum(zone)) / count as f64, self.frequencies.of_zone(zone));
        let chosen =
            |entry: Option<&Frequency>| entry.map_or(Value::Null, |entry| self.value(entry.key));
        match (name, statistic) {
            ("count", _) => Value::Integer(count),
            ("sum", _) => self.sums.sum(zone),
            ("min", _) => min,
            ("max", _) => max,
            (_, None) => Value::Real(mean()),
            (_, Some(Statistic::Range)) => Value::Real(real(max) - real(min)),
            (_, Some(Statistic::Unique)) => Value::Integer(values.len() as i64),
            (_, Some(Statistic::Majority)) => chosen(values.iter().max_by_key(|entry| entry.count)),
            (_, Some(Statistic::Minority)) => chosen(values.iter().min_by_key(|entry| entry.count)),
            (_, Some(statistic)) => {
                let numbers =
                    values.iter().map(|entry| (real(self.sums.value(entry.key)), entry.count));
                spread_or_rank(statistic, numbers, (count as f64, mean()))
                    .map_or(Value::Null, Value::Real)
            }
        }
    }

    /// Each value of a zone, with its share of the count.
    fn classes(&self, zone: usize) -> Ordered<f64> {
        let class = |entry: &Frequency| {
            let name = match self.value(entry.key) {
                Value::Text(text) => text.into(),
                Value::Real(real) => real.to_string(),
                other => serde_json::json!(other).to_string(),
            };
            (name, f64::from(entry.count) / self.sums.count(zone) as f64)
        };
        Ordered(self.frequencies.of_zone(zone).iter().map(class).collect())
    }
}

/// A column of values that have a type or are null. A sum that is too large makes integers reals.
fn column_of(field_type: FieldType, values: &[Value<'_>]) -> Column {
    let has_reals = values.iter().any(|value| matches!(value, Value::Real(_)));
    let values = values.iter().copied();
    match field_type {
        FieldType::Integer if !has_reals => Column::Integer(
            values
                .map(|value| if let Value::Integer(integer) = value { Some(integer) } else { None })
                .collect(),
        ),
        FieldType::Boolean => Column::Boolean(
            values
                .map(|value| (value != Value::Null).then_some(value == Value::Boolean(true)))
                .collect(),
        ),
        FieldType::Text => {
            let mut texts = Texts::default();
            values.for_each(|value| {
                texts.push(if let Value::Text(text) = value { Some(text) } else { None });
            });
            Column::Text(texts)
        }
        _ => Column::Real(values.map(real).collect()),
    }
}
