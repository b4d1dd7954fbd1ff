//! The fields and the ids of an overlay's result.

use std::sync::Arc;

use tilery_config::Lease;
use tilery_overlay::{Options, Outcome, result_fields};
use tilery_vector::{FeatureIds, Field, Shapes};

use super::VectorOverlay;
use crate::Error;
use crate::source::VectorSource;

/// A field of the result.
pub(crate) struct ResultField<'a> {
    pub(crate) name: String,
    /// 0 for the left layer and 1 for the right.
    pub(crate) side: usize,
    pub(crate) source: &'a Field,
}

/// The sides' fields. A result that pairs features then has their keys, with `_1` and `_2`.
pub(crate) fn overlay_result_fields<'a>(
    sides: [&'a VectorSource; 2],
    options: &Options,
) -> Vec<ResultField<'a>> {
    let named = result_fields(&sides[0].fields, &sides[1].fields, options).into_iter();
    let mut fields: Vec<_> = named
        .map(|(name, side, index)| ResultField { name, side, source: &sides[side].fields[index] })
        .collect();
    for (side, suffix) in ["_1", "_2"].into_iter().enumerate() {
        let Some(source) = sides[side].key().filter(|_| !options.is_left_only()) else { continue };
        let mut name = source.name.clone() + suffix;
        while fields.iter().any(|field| field.name.eq_ignore_ascii_case(&name)) {
            name += suffix;
        }
        fields.push(ResultField { name, side, source });
    }
    fields
}

impl VectorOverlay {
    pub(crate) fn fields(&self) -> Vec<ResultField<'_>> {
        overlay_result_fields([&self.sides[0], &self.sides[1]], &self.options)
    }

    /// A result with its fields and no features.
    pub(crate) fn blank(&self) -> Arc<VectorSource> {
        let emptied = |field: ResultField<'_>| Field {
            name: field.name,
            column: field.source.column.emptied(),
        };
        let attributes = (self.fields().into_iter().map(emptied).collect(), self.ids(&[]));
        self.sides[0].leased(Shapes::default(), attributes, "blank", Lease::default())
    }

    /// The features, and the left and right feature that each came from.
    pub(crate) fn result(
        &self,
        outcome: Outcome,
    ) -> Result<(Arc<VectorSource>, Vec<Sources>), Error> {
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
        Ok((self.sides[0].leased(shapes, (fields, ids), "result", lease), sources))
    }

    /// An id depends only on a piece's sources, so it is the same in every tile, box and page.
    fn ids(&self, sources: &[Sources]) -> FeatureIds {
        if self.options.is_left_only() {
            return self.sides[0]
                .ids
                .gather(sources.iter().map(|pair| pair[0].unwrap_or(0) as usize));
        }
        let stride = self.sides[1].shapes.len() as i64 + 1;
        let number = |feature: Option<u32>| feature.map_or(0, |feature| i64::from(feature) + 1);
        FeatureIds::numbered(
            sources.iter().map(|&[left, right]| number(left) * stride + number(right)),
        )
    }
}

type Sources = [Option<u32>; 2];
