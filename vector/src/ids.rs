//! Feature ids, and the attributes that are written with them.

use std::sync::Arc;

use crate::{Field, Value};

/// The id of each feature of a layer. By default it is the feature's position, from 0.
#[derive(Clone, Debug, Default)]
pub struct FeatureIds(Option<Arc<Key>>);

#[derive(Clone, Debug)]
struct Key {
    field: Field,
    /// In a text column, the rows whose id the file gave as a number. Missing rows are text.
    is_number: Vec<bool>,
}

impl FeatureIds {
    /// Ids from a key column, such as a GeoPackage's `fid`.
    ///
    /// If the layer has a field of the same name, it must hold the same values. A column with an
    /// empty name gives ids that are not also a field.
    pub fn new(field: Field) -> Self {
        Self::mixed(field, Vec::new())
    }

    /// GeoJSON may mix numbers and strings, which a column holds as text.
    pub(crate) fn mixed(field: Field, is_number: Vec<bool>) -> Self {
        Self(Some(Arc::new(Key { field, is_number })))
    }

    /// A feature's id: null if other features have one and it has none.
    pub fn get(&self, feature: usize) -> Value<'_> {
        let Some(key) = &self.0 else { return Value::Integer(feature as i64) };
        match key.field.value(feature) {
            Value::Text(text) if key.is_number.get(feature) == Some(&true) => {
                text.parse().map_or(Value::Text(text), Value::Integer)
            }
            value => value,
        }
    }

    /// The key column, if it is not also one of `fields`.
    pub fn key_beside(&self, fields: &[Field]) -> Option<&Field> {
        self.key().filter(|key| fields.iter().all(|field| field.name != key.name))
    }

    pub(crate) fn key(&self) -> Option<&Field> {
        self.column().filter(|field| !field.name.is_empty())
    }

    /// The ids as a column, which may have no name, unless they are the positions.
    pub(crate) fn column(&self) -> Option<&Field> {
        self.0.as_ref().map(|key| &key.field)
    }

    /// The ids of some of the features, in a new order.
    pub fn gather(&self, features: impl Iterator<Item = usize> + Clone) -> Self {
        let Some(key) = &self.0 else {
            return Self::numbered(features.map(|feature| feature as i64));
        };
        let column = key.field.column.gather(features.clone().map(Some));
        let flagged = features.take_while(|_| !key.is_number.is_empty());
        let is_number = flagged.map(|feature| key.is_number.get(feature) == Some(&true));
        Self::mixed(Field { name: key.field.name.clone(), column }, is_number.collect())
    }

    /// Appends the ids of other features of the layer. Both must come from [`Self::gather`] or a column.
    pub fn append(&mut self, other: &Self) {
        if let (Some(key), Some(other)) = (self.0.as_mut().map(Arc::make_mut), &other.0) {
            if !other.is_number.is_empty() {
                key.is_number.resize(key.field.column.len(), false);
                key.is_number.extend_from_slice(&other.is_number);
            }
            key.field.column.append(&other.field.column);
        }
    }

    /// Whether each feature's id is its position.
    pub fn are_positions(&self) -> bool {
        self.0.is_none()
    }

    /// Whether the ids are a column with no rows.
    pub fn is_empty(&self) -> bool {
        self.0.as_ref().is_some_and(|key| key.field.column.is_empty())
    }

    /// Integer ids that are not also a field.
    pub fn numbered(ids: impl Iterator<Item = i64>) -> Self {
        let column = crate::Column::Integer(ids.map(Some).collect());
        Self::new(Field { name: String::new(), column })
    }

    /// The heap memory of the ids, in bytes.
    pub fn bytes(&self) -> usize {
        self.0.as_ref().map_or(0, |key| key.field.bytes() + key.is_number.len())
    }
}

/// What is written of each feature besides its geometry.
#[derive(Clone, Debug, Default)]
pub struct Properties<'a> {
    /// The fields, in the order to write them.
    pub fields: Vec<&'a Field>,
    /// The features' ids.
    pub ids: FeatureIds,
}

impl<'a> Properties<'a> {
    /// All of a layer's fields.
    pub fn new(fields: &'a [Field], ids: &FeatureIds) -> Self {
        Self { fields: fields.iter().collect(), ids: ids.clone() }
    }
}

impl<'a> From<&'a [Field]> for Properties<'a> {
    /// The fields, with each feature's position as its id.
    fn from(fields: &'a [Field]) -> Self {
        Self::new(fields, &FeatureIds::default())
    }
}

/// An id as a vector tile holds it: an unsigned integer, or a string that spells one exactly.
pub(crate) fn unsigned_id(id: Value<'_>) -> Option<u64> {
    match id {
        Value::Integer(id) => id.try_into().ok(),
        Value::Real(id) => ((id as u64) as f64 == id).then_some(id as u64),
        Value::Text(id) => id.parse().ok().filter(|_| id == "0" || !id.starts_with(['0', '+'])),
        Value::Null | Value::Boolean(_) => None,
    }
}
