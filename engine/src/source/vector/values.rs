//! A field's values as numbers or as strings, whatever its type.

use tilery_vector::{Column, Field, Value};

/// The values of `count` features, with NaN for null and for a string that is not a number.
pub(crate) fn numbers(field: &Field, count: usize) -> impl Iterator<Item = f64> {
    (0..count).map(|feature| number(field, feature))
}

/// One feature's value, as in [`numbers`].
#[inline]
pub(crate) fn number(field: &Field, feature: usize) -> f64 {
    match field.value(feature) {
        Value::Null => f64::NAN,
        Value::Boolean(boolean) => boolean.into(),
        Value::Integer(integer) => integer as f64,
        Value::Real(real) => real,
        Value::Text(_) => field.numeric_reading().map_or(f64::NAN, |numbers| numbers[feature]),
    }
}

/// The values of a string or boolean field. A numeric field yields no items.
pub(crate) fn texts(field: &Field) -> Box<dyn Iterator<Item = Option<&str>> + '_> {
    let spell = |boolean| if boolean { "true" } else { "false" };
    match &field.column {
        Column::Text(strings) => Box::new(strings.iter()),
        Column::Boolean(booleans) => {
            Box::new(booleans.iter().map(move |boolean| boolean.map(spell)))
        }
        _ => Box::new(std::iter::empty()),
    }
}
