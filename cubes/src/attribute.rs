//! The attributes of groups and variables.

use serde_json::Value;
use tilery_decode::{Nodata, SampleType};

use crate::number::NumberType;

/// The value of an attribute.
#[derive(Clone, Debug, PartialEq)]
pub enum Attribute {
    /// One string.
    Text(String),
    /// One or more numbers. [`Nodata`] keeps 64-bit integers exact.
    Numbers {
        /// The numbers.
        values: Vec<Nodata>,
        /// Their type in the file. JSON has none.
        sample: Option<SampleType>,
    },
    /// Anything else: a list of strings, a boolean, or one of Zarr's nested documents.
    Json(Value),
}

/// Attributes by name, in the file's order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Attributes(pub Vec<(String, Attribute)>);

impl Attribute {
    pub(crate) fn of_numbers(number: NumberType, stored: &[u8]) -> Self {
        Self::Numbers { values: number.read(stored).collect(), sample: Some(number.sample) }
    }
}

impl Attributes {
    /// The first number of `_FillValue`.
    pub(crate) fn fill_value(&self) -> Option<Nodata> {
        let Attribute::Numbers { values, .. } = self.get("_FillValue")? else { return None };
        values.first().copied()
    }

    /// The attribute of this name.
    pub fn get(&self, name: &str) -> Option<&Attribute> {
        self.0.iter().find(|(key, _)| key == name).map(|(_, attribute)| attribute)
    }

    /// The attribute of this name, if it is one string.
    pub fn text(&self, name: &str) -> Option<&str> {
        if let Attribute::Text(text) = self.get(name)? { Some(text) } else { None }
    }

    /// The attribute of this name, if it is numeric.
    pub fn numbers(&self, name: &str) -> Option<Vec<f64>> {
        let Attribute::Numbers { values, .. } = self.get(name)? else { return None };
        Some(values.iter().map(|value| value.to_f64()).collect())
    }

    /// The first number of the attribute of this name.
    pub fn number(&self, name: &str) -> Option<f64> {
        self.numbers(name)?.first().copied()
    }

    /// The attribute of this name, if it is neither one string nor numeric.
    pub fn json(&self, name: &str) -> Option<&Value> {
        if let Attribute::Json(value) = self.get(name)? { Some(value) } else { None }
    }

    /// Sets an attribute, in place of any of that name.
    pub fn set(&mut self, name: &str, attribute: Attribute) {
        self.remove(name);
        self.0.push((name.to_owned(), attribute));
    }

    /// Takes out the attribute of this name.
    pub fn remove(&mut self, name: &str) -> Option<Attribute> {
        let index = self.0.iter().position(|(key, _)| key == name)?;
        Some(self.0.remove(index).1)
    }
}
