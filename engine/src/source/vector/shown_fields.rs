//! The `fields` parameter: which fields a vector tile, an export or a point query has.

use std::sync::Arc;

use tilery_vector::Properties;

use super::VectorSource;
use super::filter::column_index;
use crate::Error;
use crate::params::Parameters;

/// Indices among a layer's columns, in the order asked for. By default, every field.
#[derive(Clone, Debug, Default)]
pub(crate) struct ShownFields(Option<Arc<[usize]>>);

impl ShownFields {
    pub(crate) fn new(parameters: &Parameters, vectors: &VectorSource) -> Result<Self, Error> {
        let Some(list) = parameters.one("fields") else { return Ok(Self(None)) };
        let find = |name| column_index(vectors, "fields", name);
        // A saved style may have a JSON array, which also allows for a comma in a name.
        let names: Vec<String> = serde_json::from_str(list).unwrap_or_else(|_| {
            let names = list.split(',').map(str::trim).filter(|name| !name.is_empty());
            names.map(str::to_owned).collect()
        });
        let mut indices = Vec::new();
        for name in &names {
            let index = find(name)?;
            if !indices.contains(&index) {
                indices.push(index);
            }
        }
        Ok(Self(Some(indices.into())))
    }

    pub(crate) fn is_all(&self) -> bool {
        self.0.is_none()
    }

    /// `vectors` has the columns that the names were looked up in.
    pub(crate) fn of<'a>(&self, vectors: &'a VectorSource) -> Properties<'a> {
        let Some(indices) = &self.0 else { return Properties::new(&vectors.fields, &vectors.ids) };
        let columns: Vec<_> = vectors.columns().collect();
        let fields = indices.iter().map(|&index| columns[index]).collect();
        Properties { fields, ids: vectors.ids.clone() }
    }
}
