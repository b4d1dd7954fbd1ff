//! Reprojects geometry from one CRS to another, across the antimeridian and over the poles.
//!
//! Everything is first unwrapped onto a cylinder: the target itself if it repeats along x, or else
//! longitude and latitude, where what the target cannot show is cut away before projecting.

mod bounded;
mod bounds;
mod clip;
mod cylinder;
mod degrees;
mod densify;
mod hidden;
mod long_edges;
mod unwrap;
mod wrap;

use std::sync::Arc;

use tilery_geo::Crs;

pub use self::bounds::{bounds_in, extent_in};
use crate::Shapes;
pub use clip::SNAPPING;
use cylinder::Cylinder;
pub(crate) use degrees::DegreeExtent;
pub use degrees::{degree_bounds, to_degrees};

/// Reprojects features for drawing in `to`, in their order. Returns the same `Arc` if nothing changes.
///
/// Where `to` has a period, paths are continuous and may reach into the copies of the world on
/// either side, so draw them shifted by one period each way too. Elsewhere what `to` cannot show is
/// cut away, which may leave a feature with no paths. `docs/coordinates.md` has the rules.
pub fn project(shapes: &Arc<Shapes>, from: &Crs, to: &Crs) -> Arc<Shapes> {
    let projected = match Cylinder::new(to) {
        Some(cylinder) => wrap::around(shapes, from, &cylinder, from.period().is_none()),
        None if from == to => return Arc::clone(shapes),
        None => {
            let degrees = Cylinder::degrees(to.centred_degrees());
            bounded::project(&wrap::around(shapes, from, &degrees, !from.is_geographic()), to)
        }
    };
    if projected == **shapes { Arc::clone(shapes) } else { Arc::new(projected) }
}

/// How many features [`project`] would cut, because `to` cannot show them whole.
pub fn count_hidden(shapes: &Shapes, from: &Crs, to: &Crs) -> usize {
    if from == to || Cylinder::new(to).is_some() {
        return 0;
    }
    let degrees = Cylinder::degrees(to.centred_degrees());
    bounded::count_hidden(&wrap::around(shapes, from, &degrees, false), to)
}
