//! Finds a point on an overlay's result, to centre a map on.

use std::sync::Arc;

use tilery_geo::{Bounds, Crs};
use tilery_overlay::{Cancel, Keep, Operation, Options, Side, buffer, overlay};
use tilery_rasterize::Geometry;
use tilery_vector::{Shapes, centre};

use super::Overlay;
use crate::features::OverlaySide::{self, Left, Right};
use crate::features::{buffered_bounds, feature_bounds};
use crate::metadata::width;
use crate::params::Parameters;
use crate::source::{FilterMask, LonLat, RasterSource};

/// An overlay is tried on this many left features at a time, this many times.
const FEATURES_PER_TRY: usize = 16;
const TRIES: usize = 4;
/// The most vertices that one try cuts, so that a description never waits for a large overlay.
const MAX_VERTICES: usize = 200_000;
/// Buffering a vertex costs about as much as cutting this many.
const BUFFER_COST: usize = 20;

impl Overlay {
    pub(super) fn centre(&self, style: &Parameters) -> Option<LonLat> {
        let ((options, metres), [left, mut right]) =
            (self.options(style).ok()?, self.side_masks(style).ok()?);
        let left = if let Some(rasters) = self.left.source.rasters() {
            if style.one("filter").is_some() {
                right = FilterMask::new(style, self.right()).ok()?;
            }
            Arc::new(footprints(rasters))
        } else {
            self.left_vectors.as_ref()?.degrees(&left)
        };
        let right = self.right().degrees(&right);
        let difference = Options { operation: Operation::Difference, ..options.clone() };
        let point = match options.operation {
            Operation::Identity | Operation::Union => centre(&left).or_else(|| centre(&right)),
            Operation::SymmetricDifference => on_result([&left, &right], metres, &difference)
                .or_else(|| on_result([&right, &left], [metres[Right], metres[Left]], &difference)),
            _ => on_result([&left, &right], metres, &options),
        };
        point.map(Into::into)
    }
}

/// A point on the result of an overlay in degrees, from a few of the likeliest left features.
fn on_result(
    [left, right]: [&Arc<Shapes>; 2],
    metres: [f64; 2],
    options: &Options,
) -> Option<[f64; 2]> {
    let index = Geometry::new(Arc::clone(right), Some(360.0));
    let neighbours = |feature: usize| {
        let reach = buffered_bounds(
            feature_bounds(left, feature)?,
            metres[Left].max(0.0) + metres[Right].max(0.0),
        );
        Some(index.find(&reach).0)
    };
    let (near, apart): (Vec<usize>, Vec<usize>) = (0..left.len())
        .filter(|&feature| !left.path_range(feature).is_empty())
        .partition(|&feature| neighbours(feature).is_some_and(|others| !others.is_empty()));
    let keeps_apart = options.operation == Operation::Difference || options.keep == Keep::Unmatched;
    let candidates = if keeps_apart && !apart.is_empty() { apart } else { near };
    let step = candidates.len().div_ceil(FEATURES_PER_TRY).max(1);
    let crs = Crs::wgs84();
    (0..step.min(TRIES)).find_map(|first| {
        let (mut left_sample, mut right_sample, mut vertices) = (Vec::new(), Vec::new(), 0);
        for &feature in candidates.iter().skip(first).step_by(step) {
            let others = neighbours(feature)?.into_iter().map(|other| other as usize);
            let others: Vec<_> =
                others.filter(|other| !right_sample.contains(other)).take(1024).collect();
            let size = |side: OverlaySide, feature: usize| {
                let count = [left, right][side].point_span(feature..feature + 1).len();
                count * if metres[side] == 0.0 { 1 } else { BUFFER_COST }
            };
            let added =
                size(Left, feature) + others.iter().map(|&other| size(Right, other)).sum::<usize>();
            if vertices + added <= MAX_VERTICES {
                vertices += added;
                left_sample.push(feature);
                right_sample.extend(others);
            }
        }
        let [left, right] = OverlaySide::BOTH.map(|side| {
            let shapes = copies([left, right][side], [&left_sample, &right_sample][side]);
            let unbuffered = Side { shapes: &shapes, fields: &[], crs: &crs };
            if metres[side] == 0.0 {
                return Some(shapes);
            }
            buffer(unbuffered, metres[side], &Cancel::default()).ok().map(Arc::new)
        });
        let (left, right) = (left?, right?);
        let [left, right] = [&left, &right].map(|shapes| Side { shapes, fields: &[], crs: &crs });
        let options = Options { max_points: 4 * MAX_VERTICES, ..options.clone() };
        centre(&overlay(left, right, &options, None, &Cancel::default()).ok()?.shapes)
    })
}

fn copies(shapes: &Shapes, features: &[usize]) -> Arc<Shapes> {
    let mut copies = Shapes::default();
    for &feature in features {
        copies.push_paths(shapes, feature);
        copies.end_feature(shapes.types()[feature]);
    }
    Arc::new(copies)
}

/// Each file's bounding box, as a polygon in degrees.
fn footprints(rasters: &RasterSource) -> Shapes {
    let mut boxes = Shapes::default();
    for degrees in rasters.footprints() {
        let east = degrees.west + width(&degrees);
        // With a vertex half way, no edge is taken to cross the antimeridian.
        boxes.push_bounds(&Bounds { east, ..degrees }, 2);
    }
    boxes
}
