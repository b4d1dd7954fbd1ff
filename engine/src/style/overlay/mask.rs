//! An overlay with a raster on the left.

use std::sync::Arc;

use tilery_overlay::Operation;
use tilery_rasterize::Method;
use tilery_render::{Combine, Plan};

use crate::Error;
use crate::analysis::OverlayExecutor;
use crate::layer::Overlay;
use crate::schedule::blocking;
use crate::source::VectorSource;
use crate::style::params::Parameters;
use crate::style::vector::burn_of;

/// The polygons that a raster is clipped to, or cut by.
#[derive(Clone, Debug)]
pub(crate) struct Mask {
    pub(crate) vectors: Arc<VectorSource>,
    pub(crate) method: Method,
    pub(crate) outside: bool,
    pub(crate) key: String,
}

impl Mask {
    pub(crate) fn over(&self, raster: Plan, own: Plan) -> Plan {
        Plan::of_parts(vec![raster, own], Combine::Masked { outside: self.outside })
    }
}

impl OverlayExecutor {
    /// `filter` chooses among the polygons.
    pub(crate) async fn mask(
        &self,
        overlay: &Overlay,
        parameters: &Parameters,
    ) -> Result<Mask, Error> {
        let ([_, filter], (_, [_, metres])) =
            (overlay.side_filters(parameters), overlay.options(parameters)?);
        let (vectors, _) = self.prepared_side(overlay.right(), filter, metres).await?;
        vectors.check_polygons(&format!("{} of a raster", overlay.operation.name()))?;
        let own = parameters.clone().only(&["filter"]).with("dtype", "uint8");
        let outside = overlay.operation == Operation::Difference;
        blocking(move || {
            let method = Method::Burn(Arc::new(burn_of(&own, &vectors)?));
            Ok(Mask {
                key: format!("{} {own:?} {outside}", vectors.fingerprint),
                vectors,
                method,
                outside,
            })
        })
        .await
    }
}
