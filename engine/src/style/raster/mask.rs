//! The polygon mask of an overlay whose left layer is a raster.

use std::sync::Arc;

use tilery_rasterize::Method;
use tilery_render::{Combine, Plan};

use crate::Error;
use crate::cache_key::CacheKey;
use crate::params::Parameters;
use crate::source::{FilterMask, VectorSource};
use crate::style::vector::coverage_burn;

/// The polygons that clip or erase a raster.
#[derive(Clone, Debug)]
pub struct Mask {
    /// The layer that holds the polygons.
    pub vectors: Arc<VectorSource>,
    pub(crate) method: Method,
    /// Whether the raster shows outside the polygons, rather than inside.
    pub outside: bool,
    pub(crate) key: blake3::Hash,
}

impl Mask {
    /// The polygons that pass `filter`. The cost is linear in the number of features.
    pub(crate) fn new(
        vectors: Arc<VectorSource>,
        parameters: &Parameters,
        outside: bool,
    ) -> Result<Self, Error> {
        let passing = FilterMask::new(parameters, &vectors)?;
        let method = Method::Burn(Arc::new(coverage_burn(&passing, vectors.shapes.len())));
        let key = CacheKey::new(&vectors.fingerprint)
            .field(parameters.one("filter"))
            .field(outside)
            .finish();
        Ok(Self { vectors, method, outside, key })
    }

    /// Masks the raster's plan with the plan that rasterizes the polygons.
    pub(crate) fn over(&self, raster: Plan, polygons: Plan) -> Plan {
        Plan::of_parts(vec![raster, polygons], Combine::Masked { outside: self.outside })
    }
}
