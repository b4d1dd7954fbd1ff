//! A vector layer's schema, and the parameters that name its fields: `attribute` and `fields`.

use std::sync::Arc;

use tilery_config::Limits;
use tilery_vector::{FieldType, Properties};

use super::VectorSource;
use crate::Error;
use crate::params::Parameters;

/// The names and types of a layer's columns, which is all that parsing a style or a filter needs.
#[derive(Debug)]
pub(crate) struct Schema<'a> {
    /// The fields, and then the key if it is not one of them.
    pub(super) columns: Vec<SchemaColumn<'a>>,
    field_count: usize,
    pub(super) limits: &'a Limits,
}

/// A field or the key of a [`Schema`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct SchemaColumn<'a> {
    /// The position among [`VectorSource::columns`].
    pub(crate) index: usize,
    pub(crate) name: &'a str,
    pub(crate) field_type: FieldType,
    /// Whether the column holds strings that could equally be numbers, such as `12E3`.
    pub(crate) has_numeric_reading: bool,
}

impl SchemaColumn<'_> {
    /// Whether the column holds strings that are not numbers.
    pub(crate) fn is_only_text(self) -> bool {
        self.field_type == FieldType::Text && !self.has_numeric_reading
    }
}

impl VectorSource {
    pub(crate) fn schema(&self) -> Schema<'_> {
        let columns = self.columns().enumerate().map(|(index, field)| SchemaColumn {
            index,
            name: &field.name,
            field_type: field.field_type(),
            has_numeric_reading: field.numeric_reading().is_some(),
        });
        Schema { columns: columns.collect(), field_count: self.fields.len(), limits: &self.limits }
    }
}

impl<'a> Schema<'a> {
    /// The field that a parameter names: exactly, or else in any case.
    pub(crate) fn field(&self, parameter: &str, name: &str) -> Result<SchemaColumn<'a>, Error> {
        let fields = || self.columns[..self.field_count].iter().copied();
        let field = (fields().find(|field| field.name == name))
            .or_else(|| fields().find(|field| field.name.trim().eq_ignore_ascii_case(name)));
        field.ok_or_else(|| {
            let names = self.field_names();
            Error::parameter(
                parameter,
                format!("there is no field \"{name}\"; the layer has {names}"),
            )
        })
    }

    /// The names of the fields, for a message.
    pub(crate) fn field_names(&self) -> String {
        let names: Vec<_> =
            self.columns[..self.field_count].iter().map(|field| field.name).collect();
        if names.is_empty() { "none".into() } else { names.join(", ") }
    }

    /// As [`Self::column`], for a parameter that needs numbers.
    pub(crate) fn numeric_column(
        &self,
        parameter: &str,
        name: &str,
    ) -> Result<SchemaColumn<'a>, Error> {
        let column = self.column(parameter, name)?;
        if column.is_only_text() {
            let cause = format!("\"{}\" holds text, and this needs numbers", column.name);
            return Err(Error::parameter(parameter, cause));
        }
        Ok(column)
    }

    /// The field or the key that a parameter names.
    pub(crate) fn column(&self, parameter: &str, name: &str) -> Result<SchemaColumn<'a>, Error> {
        let key =
            self.columns.get(self.field_count).filter(|key| key.name.eq_ignore_ascii_case(name));
        self.field(parameter, name).or_else(|error| key.copied().ok_or(error))
    }

    /// The column that `attribute` names.
    pub(crate) fn attribute(
        &self,
        parameters: &Parameters,
    ) -> Result<Option<SchemaColumn<'a>>, Error> {
        parameters.one("attribute").map(|name| self.column("attribute", name)).transpose()
    }

    /// The columns that `fields` lists.
    pub(crate) fn shown_fields(&self, parameters: &Parameters) -> Result<ShownFields, Error> {
        let Some(list) = parameters.one("fields") else { return Ok(ShownFields(None)) };
        // A saved style may have a JSON array, which also allows for a comma in a name.
        let names: Vec<String> = serde_json::from_str(list).unwrap_or_else(|_| {
            let names = list.split(',').map(str::trim).filter(|name| !name.is_empty());
            names.map(str::to_owned).collect()
        });
        let mut indices = Vec::new();
        for name in &names {
            let index = self.column("fields", name)?.index;
            if !indices.contains(&index) {
                indices.push(index);
            }
        }
        Ok(ShownFields(Some(indices.into())))
    }
}

/// The columns that a vector tile, an export or a point query lists, in order. By default, every
/// field.
#[derive(Clone, Debug, Default)]
pub(crate) struct ShownFields(Option<Arc<[usize]>>);

impl ShownFields {
    pub(crate) fn is_all(&self) -> bool {
        self.0.is_none()
    }

    /// The indices of the listed columns, for features with this schema.
    pub(crate) fn indices(&self, vectors: &VectorSource) -> Vec<usize> {
        self.0.as_deref().map_or_else(|| (0..vectors.fields.len()).collect(), Vec::from)
    }

    /// The listed columns of features that have the schema in which the names were looked up.
    pub(crate) fn of<'a>(&self, vectors: &'a VectorSource) -> Properties<'a> {
        let Some(indices) = &self.0 else { return Properties::new(&vectors.fields, &vectors.ids) };
        let fields = indices.iter().filter_map(|&index| vectors.columns().nth(index)).collect();
        Properties { fields, ids: vectors.ids.clone() }
    }
}
