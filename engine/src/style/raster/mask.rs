//! An overlay with a raster on the left.

use std::sync::Arc;

use tilery_rasterize::Method;
use tilery_render::{Combine, Plan};

use crate::Error;
use crate::cache_key::CacheKey;
use crate::params::Parameters;
use crate::source::{FilterMask, VectorSource};
use crate::style::vector::coverage_burn;

/// The polygons that a raster is clipped to, or cut by.
#[derive(Clone, Debug)]
pub struct Mask {
    pub vectors: Arc<VectorSource>,
    pub(crate) method: Method,
    pub outside: bool,
    pub(crate) key: blake3::Hash,
}

impl Mask {
    /// The polygons that pass `filter`. It visits every feature.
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

    pub(crate) fn over(&self, raster: Plan, own: Plan) -> Plan {
        Plan::of_parts(vec![raster, own], Combine::Masked { outside: self.outside })
    }
}
