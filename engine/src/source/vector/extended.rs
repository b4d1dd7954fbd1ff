//! A layer's features with further fields, as a join or a summary makes them.

use std::collections::HashSet;
use std::sync::Arc;

use tilery_config::Lease;
use tilery_vector::Field;

use super::{Derivation, FilterMask, VectorSource};
use crate::Error;

impl VectorSource {
    /// The features that pass a filter, with their ids. `name` is the parameter that errors are reported under.
    pub(crate) fn subset(
        self: &Arc<Self>,
        name: &str,
        filter: Option<&str>,
    ) -> Result<Arc<Self>, Error> {
        let Some(text) = filter else { return Ok(Arc::clone(self)) };
        let passing = FilterMask::passing(name, filter, self)?;
        let rows: Vec<_> = passing.among(0..self.shapes.len()).collect();
        let gather = |Field { name, column }: &Field| Field {
            name: name.clone(),
            column: column.gather(rows.iter().copied().map(Some)),
        };
        let (shapes, ids) =
            (self.shapes.gather(rows.iter().copied()), self.ids.gather(rows.iter().copied()));
        let (fields, fingerprint) = (
            self.fields.iter().map(gather).collect(),
            self.derived_fingerprint(Derivation::Subset(text)),
        );
        Ok(Arc::new(Self::of_columns(
            shapes,
            fields,
            ids,
            self.crs.clone(),
            fingerprint,
            self.limits,
        )))
    }

    /// These features with other fields, whose memory `lease` grows by.
    pub(crate) fn with_fields(
        &self,
        fields: Vec<Field>,
        fingerprint: blake3::Hash,
        lease: Lease,
    ) -> Result<Self, Error> {
        lease.grow(fields.iter().map(Field::bytes).sum()).map_err(|shortage| shortage.excess)?;
        let same = self.with_shapes(Arc::clone(&self.shapes), Derivation::Copy);
        Ok(Self { fields: fields.into(), fingerprint, extent: self.extent, _lease: lease, ..same })
    }
}

/// Gives the ending `_2` to each field whose name one of `others` has.
pub(crate) fn rename_apart<'a>(fields: &mut [Field], others: impl Iterator<Item = &'a Field>) {
    let others: HashSet<_> = others.map(|field| field.name.clone()).collect();
    let mut taken: HashSet<_> =
        fields.iter().map(|field| field.name.clone()).chain(others.clone()).collect();
    for field in fields.iter_mut().filter(|field| others.contains(&field.name)) {
        while !taken.insert(field.name.clone()) {
            field.name.push_str("_2");
        }
    }
}
