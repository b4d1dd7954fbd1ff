//! Looking at whole features of a layer.

use std::ops::Range;

use rayon::prelude::*;
use tilery_vector::{Point, Shapes};

use crate::rect::Rect;

/// The points that make a task worth handing to another thread.
const POINTS_PER_TASK: usize = 1 << 13;

/// Where the points of a run of features lie.
pub(crate) fn point_range(shapes: &Shapes, features: Range<usize>) -> Range<usize> {
    let start = |feature| shapes.path_offsets()[shapes.feature_offsets()[feature] as usize];
    start(features.start) as usize..start(features.end) as usize
}

pub(crate) fn points_of(shapes: &Shapes, feature: usize) -> &[Point] {
    &shapes.points()[point_range(shapes, feature..feature + 1)]
}

/// The box of each feature.
pub(crate) fn rects(shapes: &Shapes) -> Vec<Rect<f64>> {
    (0..shapes.len()).into_par_iter().map(|at| Rect::around(points_of(shapes, at))).collect()
}

/// The features in runs that are each one task.
pub(crate) fn tasks(shapes: &Shapes) -> Vec<Range<usize>> {
    let (mut runs, mut start) = (Vec::new(), 0);
    for end in 1..=shapes.len() {
        if end == shapes.len() || point_range(shapes, start..end).len() >= POINTS_PER_TASK {
            runs.push(start..end);
            start = end;
        }
    }
    runs
}

/// Adds a feature's paths to the feature in progress.
pub(crate) fn push_paths(shapes: &Shapes, feature: usize, out: &mut Shapes) {
    shapes.paths(feature).for_each(|(kind, points)| out.push_path(kind, points.iter().copied()));
}
