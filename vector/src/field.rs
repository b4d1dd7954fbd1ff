//! Attributes as columns.

/// One feature's value in one field.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    /// No value.
    Null,
    /// True or false.
    Boolean(bool),
    /// A whole number.
    Integer(i64),
    /// Any other number but NaN.
    Real(f64),
    /// Text. Dates are ISO 8601, and lists and objects JSON.
    Text(&'a str),
}

/// Texts, back to back.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Texts {
    joined: String,
    ends: Vec<usize>,
    present: Vec<bool>,
}

impl Texts {
    /// Adds a text, or the lack of one.
    pub fn push(&mut self, text: Option<&str>) {
        self.joined.push_str(text.unwrap_or_default());
        self.ends.push(self.joined.len());
        self.present.push(text.is_some());
    }

    /// The text at an index.
    pub fn get(&self, index: usize) -> Option<&str> {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        self.present[index].then(|| &self.joined[start..self.ends[index]])
    }

    /// Each text in order.
    pub fn iter(&self) -> impl Iterator<Item = Option<&str>> {
        (0..self.ends.len()).map(|index| self.get(index))
    }
}

/// One value for each feature.
#[derive(Clone, Debug, PartialEq)]
pub enum Column {
    /// True or false.
    Boolean(Vec<Option<bool>>),
    /// Whole numbers.
    Integer(Vec<Option<i64>>),
    /// Numbers, with NaN for none.
    Real(Vec<f64>),
    /// Text.
    Text(Texts),
}

/// A named attribute.
#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    /// Not empty, and unlike its table's other names.
    pub name: String,
    /// Its values.
    pub column: Column,
}

impl Field {
    /// A feature's value.
    pub fn value(&self, feature: usize) -> Value<'_> {
        match &self.column {
            Column::Boolean(values) => values[feature].map_or(Value::Null, Value::Boolean),
            Column::Integer(values) => values[feature].map_or(Value::Null, Value::Integer),
            Column::Real(values) if values[feature].is_nan() => Value::Null,
            Column::Real(values) => Value::Real(values[feature]),
            Column::Text(texts) => texts.get(feature).map_or(Value::Null, Value::Text),
        }
    }

    /// `boolean`, `integer`, `real` or `text`.
    pub fn type_name(&self) -> &'static str {
        match self.column {
            Column::Boolean(_) => "boolean",
            Column::Integer(_) => "integer",
            Column::Real(_) => "real",
            Column::Text(_) => "text",
        }
    }
}
