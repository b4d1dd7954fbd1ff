//! Finds a feature by the id that its GeoJSON has.

use parking_lot::Mutex;
use tilery_overlay::Cancel;
use tilery_vector::{FieldType, Value};

use super::quoted;
use crate::Error;
use crate::source::{FeatureFilter, FeatureTable, Scan, VectorSource};

/// The first of `count` features that has an id.
pub(crate) fn row_of_id(vectors: &VectorSource, count: usize, id: &str) -> Option<usize> {
    let (integer, real) = (id.parse::<i64>().ok(), id.parse::<f64>().ok());
    (0..count).find(|&row| match vectors.ids.get(row) {
        Value::Integer(number) => Some(number) == integer,
        Value::Real(number) => Some(number) == real,
        Value::Text(text) => text == id,
        Value::Boolean(flag) => id.parse() == Ok(flag),
        Value::Null => false,
    })
}

/// The position of a feature that has an id. Only the ids are read. Blocks.
pub(crate) fn position_in_table(
    (table, cancel): (&dyn FeatureTable, &Cancel),
    id: &str,
) -> Result<Option<u64>, Error> {
    let Some(filter) = key_filter(table.sample(), id) else { return Ok(None) };
    let scan = Scan { needs_ids: true, cancel: cancel.clone(), ..Scan::of_columns([], filter) };
    let found = Mutex::new(None);
    let scanned = table.scan(&scan, &|batch| {
        let mut found = found.lock();
        if found.is_some() {
            return Err(Error::Internal("the feature has been found".into()));
        }
        *found = row_of_id(&batch.vectors, batch.len(), id).map(|row| batch.positions[row]);
        scan.check()
    });
    match found.into_inner() {
        None => scanned.map(|()| None),
        position => Ok(position),
    }
}

/// A filter that lets a database use the index of its key. `None` if no feature can have the id.
fn key_filter(sample: &VectorSource, id: &str) -> Option<FeatureFilter> {
    let Some(key) = sample.ids.key_beside(&[]) else { return Some(FeatureFilter::default()) };
    let value = match key.field_type() {
        FieldType::Integer => id.parse::<i64>().ok()?.to_string(),
        FieldType::Text => quoted(id, "'"),
        FieldType::Boolean | FieldType::Real => return Some(FeatureFilter::default()),
    };
    let condition = format!("{} == {value}", quoted(&key.name, "`"));
    Some(sample.schema().parse_filter("id", Some(&condition)).unwrap_or_default())
}
