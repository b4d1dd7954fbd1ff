//! Transforms a bounding box to another CRS.

use std::sync::Arc;

use tilery_geo::{Bounds, Crs};

use crate::{Shapes, project};

/// A bounding box is transformed as this many points on each side, and widened by one step.
const SIDE_POINTS: u32 = 32;

/// A bounding box in `to` that contains `bounds` in `from`; `None` if `to` can show none of it.
pub fn bounds_in(bounds: &Bounds, from: &Crs, to: &Crs) -> Option<Bounds> {
    let extent = extent_in(bounds, from, to)?;
    if from == to {
        return Some(extent);
    }
    let step = |side: f64| side / f64::from(SIDE_POINTS);
    Some(extent.padded(step(extent.east - extent.west), step(extent.north - extent.south)))
}

/// Like [`bounds_in`], but not widened, so a bulge between two transformed points may lie outside.
pub fn extent_in(bounds: &Bounds, from: &Crs, to: &Crs) -> Option<Bounds> {
    if from == to {
        return Some(*bounds);
    }
    let mut shapes = Shapes::default();
    shapes.push_bounds(bounds, SIDE_POINTS);
    let projected = project(&Arc::new(shapes), from, to);
    Bounds::around(projected.points().iter().map(|&point| point.into()))
}
