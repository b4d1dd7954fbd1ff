//! The exact overlay of two vector layers, as a source of features.

mod buffer;
mod executor;
mod fields;
mod piece_cache;

use std::ops::Index;
use std::sync::Arc;

use async_trait::async_trait;
use tilery_geo::Crs;
use tilery_overlay::{Operation, Options};
use tilery_vector::bounds_in;

use self::OverlaySide::{Left, Right};
pub(crate) use self::buffer::{SideFilter, buffered_bounds, feature_bounds};
pub(crate) use self::executor::OverlayExecutor;

use super::{FeatureBatch, FeatureQuery, FeatureServices, FeatureSource, Footprint};
use crate::Error;
use crate::cache_key::{CacheKey, KeyField};

use crate::source::{FilterMask, VectorSource};
use crate::threads::blocking;

/// One of an overlay's two input layers. It indexes any pair that has an item for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OverlaySide {
    Left,
    Right,
}

impl OverlaySide {
    pub(crate) const BOTH: [Self; 2] = [Left, Right];

    pub(crate) fn other(self) -> Self {
        [Right, Left][self]
    }
}

impl<T> Index<OverlaySide> for [T; 2] {
    type Output = T;

    fn index(&self, side: OverlaySide) -> &T {
        &self[side as usize]
    }
}

/// The left and the right feature that a piece of an overlay came from.
pub(crate) type SourceFeatures = [Option<u32>; 2];

/// An overlay of two vector layers.
#[derive(Clone, Debug)]
pub struct VectorOverlay {
    /// The inputs, already filtered. Each is also buffered, or is a placeholder for its buffer.
    pub(crate) sides: [Arc<VectorSource>; 2],
    /// The left features that pass `left.filter`. The others have no geometry, but a join must not
    /// return them as unmatched.
    pub(crate) left_passing: FilterMask,
    pub(crate) options: Options,
}

#[async_trait(?Send)]
impl FeatureSource for VectorOverlay {
    fn crs(&self) -> &Crs {
        &self.sides[Left].crs
    }

    fn footprint(&self) -> Footprint<'_> {
        let (count, is_intersection) = match self.options.operation {
            Operation::Intersection | Operation::Clip => (2, true),
            Operation::Union | Operation::SymmetricDifference => (2, false),
            Operation::Difference | Operation::Identity | Operation::Join => (1, false),
        };
        Footprint { layers: &self.sides[..count], is_intersection, is_cut: true }
    }

    async fn features(
        &self,
        services: &FeatureServices,
        query: &FeatureQuery<'_>,
    ) -> Result<FeatureBatch, Error> {
        let (vectors, origins) = match bounds_in(&query.window.0, query.window.1, self.crs()) {
            Some(window) => self.result(services.overlays.overlay_near(self, window).await?)?,
            None => (self.empty_result(), Vec::new()),
        };
        let (crs, tolerance, fields) = (query.crs.clone(), query.tolerance, query.fields.clone());
        let filter = query.filter.clone();
        blocking(move || {
            let (geometry, passing) = (Arc::new(vectors.geometry(&crs)), filter.mask(&vectors));
            let (ranks, min_rank) = Default::default();
            Ok(FeatureBatch {
                vectors,
                geometry,
                passing,
                origins,
                ranks,
                min_rank,
                tolerance,
                fields,
            })
        })
        .await
    }
}

impl KeyField for VectorOverlay {
    fn write(&self, key: &mut CacheKey) {
        let Options { operation, predicate, keep, min_area, .. } = self.options;
        key.field(self.sides[Left].fingerprint).field(self.sides[Right].fingerprint);
        key.field(operation.name()).field(predicate.name()).field(keep.name()).field(min_area);
    }
}
