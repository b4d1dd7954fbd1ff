//! Attributes as columns.

use serde::{Deserialize, Serialize, Serializer};

/// One feature's value in one field.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    /// No value.
    Null,
    /// True or false.
    Boolean(bool),
    /// An integer.
    Integer(i64),
    /// Any other number but NaN.
    Real(f64),
    /// A string. Dates are ISO 8601, and lists and objects JSON.
    Text(&'a str),
}

impl Serialize for Value<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Null => serializer.serialize_none(),
            Self::Boolean(value) => serializer.serialize_bool(value),
            Self::Integer(value) => serializer.serialize_i64(value),
            Self::Real(value) => serializer.serialize_f64(value),
            Self::Text(text) => serializer.serialize_str(text),
        }
    }
}

/// A column of nullable strings, stored in one buffer.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Texts {
    joined: String,
    ends: Vec<usize>,
    present: Vec<bool>,
    /// For strings that could equally be numbers, such as `12E3`: each one's numeric value, or NaN.
    pub(crate) numbers: Option<Vec<f64>>,
}

impl Texts {
    pub(crate) const ROW_BYTES: usize = size_of::<usize>() + 1;

    /// Appends a string, or null for `None`.
    pub fn push(&mut self, text: Option<&str>) {
        self.joined.push_str(text.unwrap_or_default());
        self.ends.push(self.joined.len());
        self.present.push(text.is_some());
    }

    /// The string at an index; `None` if it is null.
    pub fn get(&self, index: usize) -> Option<&str> {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        self.present[index].then(|| &self.joined[start..self.ends[index]])
    }

    /// Each string in order.
    pub fn iter(&self) -> impl Iterator<Item = Option<&str>> + Clone {
        (0..self.ends.len()).map(|index| self.get(index))
    }
}

/// One value for each feature.
#[derive(Clone, Debug, PartialEq)]
pub enum Column {
    /// True or false.
    Boolean(Vec<Option<bool>>),
    /// Integers.
    Integer(Vec<Option<i64>>),
    /// Floating-point numbers, with NaN for null.
    Real(Vec<f64>),
    /// Strings.
    Text(Texts),
}

impl Column {
    /// A column of the same type with no values.
    pub fn emptied(&self) -> Self {
        self.gather(std::iter::empty())
    }

    /// The values in some rows, with null for `None`.
    pub fn gather(&self, rows: impl Iterator<Item = Option<usize>>) -> Self {
        let real = |values: &[f64], row: Option<usize>| row.map_or(f64::NAN, |row| values[row]);
        match self {
            Self::Boolean(values) => Self::Boolean(rows.map(|row| values[row?]).collect()),
            Self::Integer(values) => Self::Integer(rows.map(|row| values[row?]).collect()),
            Self::Real(values) => Self::Real(rows.map(|row| real(values, row)).collect()),
            Self::Text(texts) => {
                let (mut gathered, mut numbers) = (Texts::default(), Vec::new());
                for row in rows {
                    gathered.push(row.and_then(|row| texts.get(row)));
                    numbers.extend(texts.numbers.as_ref().map(|values| real(values, row)));
                }
                gathered.numbers = texts.numbers.is_some().then_some(numbers);
                Self::Text(gathered)
            }
        }
    }

    /// The bytes that each value takes, apart from the characters of strings.
    pub fn row_bytes(&self) -> usize {
        match self {
            Self::Boolean(_) => 1,
            Self::Integer(_) => size_of::<Option<i64>>(),
            Self::Real(_) => size_of::<f64>(),
            Self::Text(Texts { numbers: Some(_), .. }) => Texts::ROW_BYTES + size_of::<f64>(),
            Self::Text(_) => Texts::ROW_BYTES,
        }
    }

    /// Appends the values of a column of the same type. Those of any other type become null.
    pub fn append(&mut self, other: &Self) {
        match (self, other) {
            (Self::Boolean(values), Self::Boolean(more)) => values.extend_from_slice(more),
            (Self::Integer(values), Self::Integer(more)) => values.extend_from_slice(more),
            (Self::Real(values), Self::Real(more)) => values.extend_from_slice(more),
            (Self::Text(texts), Self::Text(more)) => {
                more.iter().for_each(|text| texts.push(text));
                if let Some(numbers) = &mut texts.numbers {
                    numbers.extend(more.numbers.iter().flatten());
                    numbers.resize(texts.ends.len(), f64::NAN);
                }
            }
            (column, _) => column.resize(column.len() + other.len()),
        }
    }

    /// Whether the column has no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        match self {
            Self::Boolean(values) => values.len(),
            Self::Integer(values) => values.len(),
            Self::Real(values) => values.len(),
            Self::Text(texts) => texts.ends.len(),
        }
    }

    pub(crate) fn value(&self, feature: usize) -> Value<'_> {
        match self {
            Self::Boolean(values) => values[feature].map_or(Value::Null, Value::Boolean),
            Self::Integer(values) => values[feature].map_or(Value::Null, Value::Integer),
            Self::Real(values) if values[feature].is_nan() => Value::Null,
            Self::Real(values) => Value::Real(values[feature]),
            Self::Text(texts) => texts.get(feature).map_or(Value::Null, Value::Text),
        }
    }

    /// Truncates the column, or pads it with nulls.
    pub(crate) fn resize(&mut self, length: usize) {
        match self {
            Self::Boolean(values) => values.resize(length, None),
            Self::Integer(values) => values.resize(length, None),
            Self::Real(values) => values.resize(length, f64::NAN),
            Self::Text(texts) => {
                texts.ends.resize(length, texts.joined.len());
                texts.present.resize(length, false);
                texts.joined.truncate(texts.ends.last().copied().unwrap_or(0));
            }
        }
    }

    /// Removes all rows, and keeps their memory.
    pub(crate) fn clear(&mut self) {
        self.resize(0);
        if let Self::Text(Texts { numbers: Some(numbers), .. }) = self {
            numbers.clear();
        }
    }

    pub(crate) fn shrink_to_fit(&mut self) {
        match self {
            Self::Boolean(values) => values.shrink_to_fit(),
            Self::Integer(values) => values.shrink_to_fit(),
            Self::Real(values) => values.shrink_to_fit(),
            Self::Text(texts) => {
                texts.joined.shrink_to_fit();
                texts.ends.shrink_to_fit();
                texts.present.shrink_to_fit();
            }
        }
    }
}

/// The type of a field, or of a part of a filter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FieldType {
    /// True or false.
    Boolean,
    /// A 64-bit integer.
    Integer,
    /// A 64-bit floating-point number.
    Real,
    /// A string.
    Text,
}

impl FieldType {
    /// The type's name in a layer's description.
    pub fn name(self) -> &'static str {
        ["boolean", "integer", "real", "text"][self as usize]
    }

    /// The type's name in the `vector_layers` of TileJSON.
    pub fn tilejson_name(self) -> &'static str {
        ["Boolean", "Number", "Number", "String"][self as usize]
    }
}

/// A named attribute.
#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    /// The name, which is not empty and is unique in its table.
    pub name: String,
    /// The value of each feature.
    pub column: Column,
}

impl Field {
    /// A feature's value.
    pub fn value(&self, feature: usize) -> Value<'_> {
        self.column.value(feature)
    }

    /// The numeric values of strings that could equally be numbers, such as `12E3` or `1.10`. Null is NaN.
    pub fn numeric_reading(&self) -> Option<&[f64]> {
        if let Column::Text(texts) = &self.column { texts.numbers.as_deref() } else { None }
    }

    /// The heap memory of the values, in bytes.
    pub fn bytes(&self) -> usize {
        let text = if let Column::Text(texts) = &self.column { texts.joined.len() } else { 0 };
        self.column.len() * self.column.row_bytes() + text
    }

    /// The type of the field's values.
    pub fn field_type(&self) -> FieldType {
        match self.column {
            Column::Boolean(_) => FieldType::Boolean,
            Column::Integer(_) => FieldType::Integer,
            Column::Real(_) => FieldType::Real,
            Column::Text(_) => FieldType::Text,
        }
    }
}
