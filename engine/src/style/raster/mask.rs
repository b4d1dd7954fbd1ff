//! An overlay with a raster on the left.

use std::sync::Arc;

use tilery_rasterize::Method;
use tilery_render::{Combine, Plan};

use crate::Error;
use crate::cache_key::CacheKey;
use crate::params::Parameters;
use crate::source::VectorSource;
use crate::style::vector::burn_of;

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
        parameters: Parameters,
        outside: bool,
    ) -> Result<Self, Error> {
        let parameters = parameters.only(&["filter"]).with("dtype", "uint8");
        let method = Method::Burn(Arc::new(burn_of(&parameters, &vectors)?));
        let key = CacheKey::new(&vectors.fingerprint).field(&parameters).field(outside).finish();
        Ok(Self { vectors, method, outside, key })
    }

    pub(crate) fn over(&self, raster: Plan, own: Plan) -> Plan {
        Plan::of_parts(vec![raster, own], Combine::Masked { outside: self.outside })
    }
}
