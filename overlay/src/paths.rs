//! Helpers over the whole features of a layer.

use std::ops::Range;

use rayon::prelude::*;
use tilery_vector::{Point, Shapes};

use crate::rect::Rect;

/// The points that make a task worth handing to another thread.
const POINTS_PER_TASK: usize = 1 << 13;

pub(crate) fn points_of(shapes: &Shapes, feature: usize) -> &[Point] {
    &shapes.points()[shapes.point_span(feature..feature + 1)]
}

/// The bounding box of each feature.
pub(crate) fn rects(shapes: &Shapes) -> Vec<Rect<f64>> {
    (0..shapes.len()).into_par_iter().map(|at| Rect::around(points_of(shapes, at))).collect()
}

/// Splits the features into ranges of one parallel task each.
pub(crate) fn tasks(shapes: &Shapes) -> Vec<Range<usize>> {
    shapes.runs(POINTS_PER_TASK)
}
