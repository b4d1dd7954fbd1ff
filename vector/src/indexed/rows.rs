//! Gathers rows of chunks into columns.

use super::layout::section;
use super::sections::{read_column, read_shapes};
use super::{Chunk, IndexedFile, ScanError};
use crate::{FeatureIds, Field, GeometryType, Shapes};

/// A batch is passed on once it has this many features or points.
const BATCH_FEATURES: usize = 16 << 10;
const BATCH_POINTS: usize = 256 << 10;

/// Features that were read from an indexed file.
#[derive(Debug)]
pub struct Rows {
    /// The geometry, which is null if it was not asked for.
    pub shapes: Shapes,
    /// Whether the geometry is a level of detail, and so in WGS 84 and not in the layer's CRS.
    pub is_simplified: bool,
    /// Every field of the layer. One that was not asked for has no rows.
    pub fields: Vec<Field>,
    /// The ids. The default stands for the `positions`.
    pub ids: FeatureIds,
    /// Each feature's index in its source.
    pub positions: Vec<u64>,
    /// Each feature's rank for thinning.
    pub ranks: Vec<u8>,
}

/// The rows of a batch in progress.
pub(super) struct RowBuffer<'a> {
    file: &'a IndexedFile,
    /// Indices among the fields. The one after the last field is the key.
    columns: &'a [usize],
    needs_geometry: bool,
    needs_ids: bool,
    rows: Rows,
    pub(super) key: Option<Field>,
    is_number: Vec<bool>,
}

impl IndexedFile {
    pub(super) fn rows_for<'a>(
        &'a self,
        columns: &'a [usize],
        (needs_geometry, needs_ids): (bool, bool),
    ) -> RowBuffer<'a> {
        let (shapes, is_simplified, ids, positions, ranks) = Default::default();
        let fields = self.metadata.fields.iter().map(super::layout::StoredField::empty).collect();
        RowBuffer {
            file: self,
            columns,
            needs_geometry,
            needs_ids: needs_ids || columns.contains(&self.metadata.fields.len()),
            rows: Rows { shapes, is_simplified, fields, ids, positions, ranks },
            key: self.metadata.ids.as_ref().map(super::layout::StoredField::empty),
            is_number: Vec::new(),
        }
    }
}

impl RowBuffer<'_> {
    /// Appends some rows of a chunk, with their geometry from a level of detail if one is given.
    pub(super) fn read(
        &mut self,
        chunk: Chunk<'_>,
        rows: &[u16],
        level: Option<usize>,
    ) -> Result<(), ScanError> {
        if rows.is_empty() {
            return Ok(());
        }
        let (index, out) = (chunk.rows()?, &mut self.rows);
        out.positions.extend(rows.iter().map(|&row| u64::from(index[usize::from(row)].position)));
        out.ranks.extend(rows.iter().map(|&row| index[usize::from(row)].rank));
        if self.needs_geometry {
            let kind = level.map_or(section::GEOMETRY, |level| section::FIRST_LEVEL + level);
            read_shapes((chunk.section(kind)?, chunk.len()), rows, &mut out.shapes);
            out.is_simplified = level.is_some();
        } else {
            rows.iter().for_each(|_| out.shapes.end_feature(GeometryType::Null));
        }
        self.read_columns(chunk, rows)
    }

    /// Appends only the values of some rows.
    pub(super) fn read_columns(&mut self, chunk: Chunk<'_>, rows: &[u16]) -> Result<(), ScanError> {
        if rows.is_empty() {
            return Ok(());
        }
        for &column in self.columns {
            if let Some(field) = self.rows.fields.get_mut(column) {
                let bytes = chunk.section(section::FIRST_FIELD + column)?;
                read_column((bytes, chunk.len()), rows, (&mut field.column, None));
            }
        }
        if let Some(key) = self.key.as_mut().filter(|_| self.needs_ids) {
            let out = (&mut key.column, Some(&mut self.is_number));
            read_column((chunk.section(section::IDS)?, chunk.len()), rows, out);
        }
        Ok(())
    }

    /// The fields, and then the key if it is not one of them.
    pub(super) fn columns(&self) -> Vec<&Field> {
        let fields = &self.rows.fields;
        let is_beside = |key: &&Field| {
            !key.name.is_empty() && fields.iter().all(|field| field.name != key.name)
        };
        fields.iter().chain(self.key.iter().filter(is_beside)).collect()
    }

    /// Removes the values that [`Self::read_columns`] has read, and keeps their memory.
    pub(super) fn clear_columns(&mut self) {
        self.rows.fields.iter_mut().chain(&mut self.key).for_each(|field| field.column.clear());
        self.is_number.clear();
    }

    pub(super) fn len(&self) -> usize {
        self.rows.positions.len()
    }

    pub(super) fn is_full(&self) -> bool {
        self.len() >= BATCH_FEATURES || self.rows.shapes.points().len() >= BATCH_POINTS
    }

    /// The batch, which leaves the buffer empty.
    pub(super) fn take(&mut self) -> Rows {
        let empty = self.file.rows_for(self.columns, (self.needs_geometry, self.needs_ids));
        let Self { rows, key, is_number, .. } = std::mem::replace(self, empty);
        Rows { ids: key.map(|key| FeatureIds::mixed(key, is_number)).unwrap_or_default(), ..rows }
    }
}
