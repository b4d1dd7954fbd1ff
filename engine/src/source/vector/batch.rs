//! A batch of a table's features.

use std::sync::Arc;

use tilery_config::Lease;
use tilery_geo::Crs;
use tilery_vector::{FeatureIds, Field, Shapes, project, thinning_rank};

use super::{Derivation, FilterMask, Scan, VectorSource};
use crate::Error;

/// Some of a table's features as columns. A column that the scan did not ask for may have no rows.
#[derive(Clone, Debug)]
pub struct Batch {
    /// The geometry, fields and ids. Simplified geometry may be in another CRS than the table's.
    pub(crate) vectors: Arc<VectorSource>,
    /// Which of the features pass the scan's filter.
    pub(crate) passing: FilterMask,
    /// Each feature's place in the table's drawing order, which is the same in every scan.
    pub(crate) positions: Vec<u64>,
    /// Each feature's rank for thinning vector tiles. Empty if the ranks follow from the geometry.
    pub(crate) ranks: Vec<u8>,
}

impl Batch {
    /// Features with the schema and the CRS of `sample`, on which the scan's filter is evaluated.
    /// Default ids stand for the `positions`.
    pub(crate) fn new(
        sample: &VectorSource,
        scan: &Scan,
        (shapes, fields, ids): (Shapes, Vec<Field>, FeatureIds),
        positions: Vec<u64>,
    ) -> Self {
        let ids = if !scan.reads_ids(sample) {
            // A filter finds its columns by index, so the key must be there even without rows.
            sample.ids.gather(0..0)
        } else if ids.are_positions() {
            FeatureIds::numbered(positions.iter().map(|&position| position as i64))
        } else {
            ids
        };
        let vectors = sample.transient(shapes, fields, ids, Lease::default());
        Self { passing: scan.filter.mask(&vectors), vectors, positions, ranks: Vec::new() }
    }

    /// A batch of no features.
    pub(crate) fn empty(sample: &Arc<VectorSource>) -> Self {
        let (passing, positions, ranks) = Default::default();
        Self { vectors: Arc::clone(sample), passing, positions, ranks }.gather(&[])
    }

    pub(crate) fn len(&self) -> usize {
        self.positions.len()
    }

    /// The heap memory of the batch, in bytes.
    pub(crate) fn bytes(&self) -> usize {
        let VectorSource { shapes, fields, ids, .. } = &*self.vectors;
        let fields: usize = fields.iter().map(Field::bytes).sum();
        shapes.bytes() + fields + ids.bytes() + size_of_val(&self.positions[..])
    }

    /// The batch with other geometry for the same features.
    pub(crate) fn with_shapes(self, shapes: Arc<Shapes>, crs: &Crs) -> Self {
        let vectors = self.vectors.with_shapes(shapes, Derivation::Transient);
        Self { vectors: Arc::new(vectors.in_crs(crs.clone())), ..self }
    }

    /// The batch with its geometry projected into a CRS.
    pub(crate) fn projected(self, crs: &Crs) -> Self {
        let shapes = project(&self.vectors.shapes, &self.vectors.crs, crs);
        self.with_shapes(shapes, crs)
    }

    /// The batch with its ranks. It must not have been projected.
    pub(crate) fn ranked(mut self) -> Self {
        if self.ranks.is_empty() {
            let geometry = (&*self.vectors.shapes, &self.vectors.crs);
            let positions = self.positions.iter().enumerate();
            self.ranks = positions.map(|(row, &at)| thinning_rank(geometry, row, at)).collect();
        }
        self
    }

    /// Some of the features, in a new order. All of them count as passing.
    pub(crate) fn gather(&self, rows: &[usize]) -> Self {
        let VectorSource { shapes, fields, ids, .. } = &*self.vectors;
        let present =
            |is_empty: bool| rows[..if is_empty { 0 } else { rows.len() }].iter().copied();
        let gather = |Field { name, column }: &Field| Field {
            name: name.clone(),
            column: column.gather(present(column.is_empty()).map(Some)),
        };
        let (fields, ids) =
            (fields.iter().map(gather).collect(), ids.gather(present(ids.is_empty())));
        Self {
            vectors: self.vectors.transient(
                shapes.gather(present(false)),
                fields,
                ids,
                Lease::default(),
            ),
            passing: FilterMask::default(),
            positions: present(false).map(|row| self.positions[row]).collect(),
            ranks: present(self.ranks.is_empty()).map(|row| self.ranks[row]).collect(),
        }
    }

    /// The features that pass the filter.
    pub(crate) fn only_passing(&self) -> Self {
        self.gather(&self.passing.among(0..self.len()).collect::<Vec<_>>())
    }

    /// Appends the features of another batch in the same CRS. Both must come from [`Self::gather`].
    pub(crate) fn append(&mut self, other: &Self) -> Result<(), Error> {
        let points = self.vectors.shapes.points().len() + other.vectors.shapes.points().len();
        if points.max(self.len() + other.len()) > Shapes::MAX_POINTS {
            let limit = Shapes::MAX_POINTS;
            return Err(Error::TooLarge(format!("this needs over {limit} vertices in memory")));
        }
        let vectors = Arc::get_mut(&mut self.vectors).ok_or_else(Error::task_failed)?;
        Arc::make_mut(&mut vectors.shapes).append(&other.vectors.shapes);
        let fields = Arc::make_mut(&mut vectors.fields).iter_mut();
        fields
            .zip(&*other.vectors.fields)
            .for_each(|(field, more)| field.column.append(&more.column));
        vectors.ids.append(&other.vectors.ids);
        self.positions.extend_from_slice(&other.positions);
        self.ranks.extend_from_slice(&other.ranks);
        Ok(())
    }

    /// The features of some gathered batches in `crs`, as one batch in drawing order.
    pub(crate) fn merged(
        batches: Vec<Self>,
        sample: &Arc<VectorSource>,
        crs: &Crs,
    ) -> Result<Self, Error> {
        let mut all = Self::empty(sample).with_shapes(Arc::default(), crs);
        batches.into_iter().try_for_each(|batch| all.append(&batch))?;
        if all.positions.is_sorted() {
            return Ok(all);
        }
        let mut order: Vec<_> = (0..all.len()).collect();
        order.sort_unstable_by_key(|&row| all.positions[row]);
        Ok(all.gather(&order))
    }
}
