//! The exact overlay of two vector layers, as a source of features.

mod buffer;
mod executor;
mod fields;

use std::sync::Arc;

use async_trait::async_trait;
use tilery_geo::Crs;
use tilery_overlay::{Operation, Options};
use tilery_vector::bounds_in;

pub(crate) use self::buffer::{SideFilter, box_of, reach_of};
pub(crate) use self::executor::OverlayExecutor;
pub(crate) use self::fields::overlay_result_fields;
use super::{FeatureBatch, FeatureQuery, FeatureServices, FeatureSource, Footprint};
use crate::Error;
use crate::cache_key::{CacheKey, KeyField};
use crate::params::Parameters;
use crate::source::{FilterMask, VectorSource};
use crate::threads::blocking;

/// An overlay of two vector layers, which are already filtered, and buffered or stand in for their buffers.
#[derive(Debug)]
pub struct VectorOverlay {
    pub(crate) sides: [Arc<VectorSource>; 2],
    /// The left features that pass `left.filter`. The others have no shapes, but a join must not
    /// return them as unmatched.
    pub(crate) left_chosen: FilterMask,
    pub(crate) options: Options,
    /// Those that read the result's fields.
    pub(crate) parameters: Parameters,
}

#[async_trait(?Send)]
impl FeatureSource for VectorOverlay {
    fn crs(&self) -> &Crs {
        &self.sides[0].crs
    }

    fn footprint(&self) -> Footprint<'_> {
        let (sides, is_intersection) = match self.options.operation {
            Operation::Intersection | Operation::Clip => (2, true),
            Operation::Union | Operation::SymmetricDifference => (2, false),
            Operation::Difference | Operation::Identity | Operation::Join => (1, false),
        };
        Footprint { layers: &self.sides[..sides], is_intersection, is_cut: true }
    }

    async fn features(
        &self,
        services: &FeatureServices,
        query: &FeatureQuery<'_>,
    ) -> Result<FeatureBatch, Error> {
        let (vectors, origins) = match bounds_in(&query.window.0, query.window.1, self.crs()) {
            Some(window) => self.result(services.overlays.overlay_near(self, window).await?)?,
            None => (self.blank(), Vec::new()),
        };
        let (crs, tolerance, fields) = (query.crs.clone(), query.tolerance, query.fields.clone());
        let parameters = self.parameters.clone();
        blocking(move || {
            let (geometry, passing) =
                (Arc::new(vectors.geometry(&crs)), FilterMask::new(&parameters, &vectors)?);
            Ok(FeatureBatch { vectors, geometry, passing, origins, tolerance, fields })
        })
        .await
    }
}

impl KeyField for VectorOverlay {
    fn write(&self, key: &mut CacheKey) {
        let Options { operation, predicate, keep, min_area, .. } = self.options;
        key.field(self.sides[0].fingerprint)
            .field(self.sides[1].fingerprint)
            .field(&self.parameters);
        key.field(operation.name()).field(predicate.name()).field(keep.name()).field(min_area);
    }
}
