//! Iterates over geometry by polygon, line or group of points, and maps it in parallel.

use std::ops::Range;

use rayon::prelude::*;

use crate::{GeometryType, PathKind, Point, Shapes};

/// The number of points that makes a task worth handing to another thread.
const POINTS_PER_TASK: usize = 1 << 15;

/// A polygon with its holes, a line, or a group of points.
#[derive(Clone, Copy)]
pub(crate) struct Part<'a> {
    /// Never [`PathKind::Hole`].
    pub(crate) kind: PathKind,
    /// The line, the points or the exterior ring.
    pub(crate) points: &'a [Point],
    shapes: &'a Shapes,
    first_path: usize,
    hole_count: usize,
}

impl<'a> Part<'a> {
    /// The first path, then any holes.
    pub(crate) fn paths(self) -> impl Iterator<Item = &'a [Point]> + Clone {
        (self.first_path..=self.first_path + self.hole_count)
            .map(|path| &self.shapes.points()[self.shapes.point_range(path)])
    }
}

/// A feature's parts.
pub(crate) fn parts(shapes: &Shapes, feature: usize) -> impl Iterator<Item = Part<'_>> {
    let (paths, kinds) = (shapes.path_range(feature), shapes.path_kinds());
    let end = paths.end;
    paths.filter(|&path| kinds[path] != PathKind::Hole).map(move |path| Part {
        kind: kinds[path],
        points: &shapes.points()[shapes.point_range(path)],
        shapes,
        first_path: path,
        hole_count: kinds[path + 1..end].iter().take_while(|&&kind| kind == PathKind::Hole).count(),
    })
}

/// Adds an exterior ring and its holes to the feature in progress, unless the exterior ring is empty.
pub(crate) fn push_polygon(out: &mut Shapes, rings: impl IntoIterator<Item = Vec<Point>>) {
    let mut rings = rings.into_iter();
    if let Some(shell) = rings.next().filter(|shell| !shell.is_empty()) {
        out.push_path(PathKind::Shell, shell);
        rings.for_each(|hole| out.push_path(PathKind::Hole, hole));
    }
}

/// Splits the features into ranges, one for each parallel task.
pub(crate) fn tasks(shapes: &Shapes) -> Vec<Range<usize>> {
    shapes.runs(POINTS_PER_TASK)
}

/// Rebuilds each feature from the paths that `push` adds. A feature that is split gets a multi type.
pub(crate) fn map_features(shapes: &Shapes, push: impl Fn(usize, &mut Shapes) + Sync) -> Shapes {
    let map_range = |features: &Range<usize>| {
        let mut out = Shapes::default();
        for feature in features.clone() {
            let first_path = out.path_kinds().len();
            push(feature, &mut out);
            let was_cut = out.path_kinds().len() - first_path > shapes.path_range(feature).len();
            let was_split = || {
                let pieces = out.path_kinds()[first_path..].iter();
                pieces.filter(|&&kind| kind != PathKind::Hole).count()
                    > parts(shapes, feature).count()
            };
            out.end_feature(match shapes.types()[feature] {
                GeometryType::LineString if was_cut => GeometryType::MultiLineString,
                GeometryType::Polygon if was_split() => GeometryType::MultiPolygon,
                unchanged => unchanged,
            });
        }
        out
    };
    let mut all = Shapes::default();
    // Working in batches keeps only a small part of the result in memory twice.
    for batch in tasks(shapes).chunks(16 * rayon::current_num_threads()) {
        let runs: Vec<Shapes> = batch.par_iter().map(map_range).collect();
        runs.iter().for_each(|run| all.append(run));
    }
    all.shrink_to_fit();
    all
}

/// As [`map_features`], part by part.
pub(crate) fn map_parts(shapes: &Shapes, push: impl Fn(Part, &mut Shapes) + Sync) -> Shapes {
    map_features(shapes, |feature, out| parts(shapes, feature).for_each(|part| push(part, out)))
}
