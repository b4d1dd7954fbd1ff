//! The fields and the ids of an overlay's result.

use std::sync::Arc;

use tilery_config::Lease;
use tilery_overlay::{Outcome, result_fields};
use tilery_vector::{FeatureIds, Field, Shapes};

use super::OverlaySide::{self, Left, Right};
use super::{SourceFeatures, VectorOverlay};
use crate::Error;
use crate::source::VectorSource;

/// A field of an overlay's result.
pub(crate) struct ResultField<'a> {
    pub(crate) name: String,
    pub(crate) side: OverlaySide,
    /// The field or the key of that side which the values are copied from.
    pub(crate) source: &'a Field,
}

impl VectorOverlay {
    /// The sides' fields. A result that pairs features then has the sides' keys, with `_1` and
    /// `_2`.
    pub(crate) fn fields(&self) -> Vec<ResultField<'_>> {
        let Self { sides, options, .. } = self;
        let mut fields = Vec::new();
        for (name, side, index) in result_fields(&sides[Left].fields, &sides[Right].fields, options)
        {
            let side = OverlaySide::BOTH[side];
            fields.push(ResultField { name, side, source: &sides[side].fields[index] });
        }
        for (side, suffix) in [(Left, "_1"), (Right, "_2")] {
            let Some(source) = sides[side].key().filter(|_| !options.is_left_only()) else {
                continue;
            };
            let mut name = source.name.clone() + suffix;
            while fields.iter().any(|field| field.name.eq_ignore_ascii_case(&name)) {
                name += suffix;
            }
            fields.push(ResultField { name, side, source });
        }
        fields
    }

    /// A result with no features, which gives the schema.
    pub(crate) fn empty_result(&self) -> Arc<VectorSource> {
        let emptied = |field: ResultField<'_>| Field {
            name: field.name,
            column: field.source.column.emptied(),
        };
        let fields = self.fields().into_iter().map(emptied).collect();
        self.sides[Left].transient(Shapes::default(), fields, self.ids(&[]), Lease::default())
    }

    /// The pieces with their keys and ids, and the features that each came from.
    pub(crate) fn result(
        &self,
        outcome: Outcome,
    ) -> Result<(Arc<VectorSource>, Vec<SourceFeatures>), Error> {
        let Outcome { shapes, mut fields, sources, lease, .. } = outcome;
        let ids = self.ids(&sources);
        let mut bytes = ids.bytes();
        for ResultField { name, side, source } in self.fields().into_iter().skip(fields.len()) {
            let rows = sources.iter().map(|pair| pair[side].map(|row| row as usize));
            let key = Field { name, column: source.column.gather(rows) };
            bytes += key.bytes();
            fields.push(key);
        }
        lease.grow(bytes).map_err(tilery_overlay::OverlayError::from)?;
        Ok((self.sides[Left].transient(shapes, fields, ids, lease), sources))
    }

    /// An id depends only on a piece's sources, so it is the same in every tile, window and page.
    fn ids(&self, sources: &[SourceFeatures]) -> FeatureIds {
        let [left, right] = &self.sides;
        if self.options.is_left_only() {
            return left.ids.gather(sources.iter().map(|pair| pair[Left].unwrap_or(0) as usize));
        }
        let stride = right.shapes.len() as i64 + 1;
        let number = |feature: Option<u32>| feature.map_or(0, |feature| i64::from(feature) + 1);
        FeatureIds::numbered(
            sources.iter().map(|&[left, right]| number(left) * stride + number(right)),
        )
    }
}
