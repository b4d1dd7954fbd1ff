//! Small layers, and measures of results.

use std::sync::Arc;

use tilery_geo::Crs;
use tilery_overlay::{Cancel, Operation, Options, Outcome, OverlayError, Side, overlay};
use tilery_vector::{Field, GeometryType, PathKind, Point, Shapes};

pub(crate) struct Layer {
    pub(crate) shapes: Arc<Shapes>,
    pub(crate) fields: Vec<Field>,
    pub(crate) crs: Crs,
}

impl Layer {
    /// A feature for each path, in Web Mercator.
    pub(crate) fn new(kind: PathKind, paths: impl IntoIterator<Item = Vec<Point>>) -> Self {
        let mut shapes = Shapes::default();
        for path in paths {
            shapes.push_path(kind, path);
            shapes.end_feature(GeometryType::GeometryCollection);
        }
        Self::of(shapes)
    }

    pub(crate) fn of(shapes: Shapes) -> Self {
        Self { shapes: Arc::new(shapes), fields: Vec::new(), crs: Crs::web_mercator() }
    }

    /// A rectangle for each `[west, south, east, north]`.
    pub(crate) fn boxes(all: &[[f64; 4]]) -> Self {
        let ring = |&[w, s, e, n]: &[f64; 4]| vec![[w, s], [e, s], [e, n], [w, n]];
        Self::new(PathKind::Shell, all.iter().map(ring))
    }

    pub(crate) fn side(&self) -> Side<'_> {
        Side { shapes: &self.shapes, fields: &self.fields, crs: &self.crs }
    }

    pub(crate) fn with(&self, other: &Self, options: &Options) -> Result<Outcome, OverlayError> {
        overlay(self.side(), other.side(), options, None, &Cancel::default())
    }

    pub(crate) fn run(&self, operation: Operation, other: &Self) -> Outcome {
        self.with(other, &Options::new(operation)).expect("the overlay should succeed")
    }
}

/// A feature's area and the length of its lines. Holes must turn right.
pub(crate) fn size(shapes: &Shapes, feature: usize) -> f64 {
    let of_path = |(kind, path): (PathKind, &[Point])| -> f64 {
        let of_edge = |ends: &[Point]| {
            let [a, b] = [ends[0], ends[1]].map(|[x, y]| [x - path[0][0], y - path[0][1]]);
            let area = (a[0] * b[1] - a[1] * b[0]) / 2.0;
            if kind.is_ring() { area } else { (b[0] - a[0]).hypot(b[1] - a[1]) }
        };
        path.windows(2).map(of_edge).sum()
    };
    shapes.paths(feature).map(of_path).sum()
}

/// The size of the results that come from one left feature.
pub(crate) fn size_from(outcome: &Outcome, left: usize) -> f64 {
    let results =
        (0..outcome.shapes.len()).filter(|&at| outcome.sources[at][0] == Some(left as u32));
    results.map(|at| size(&outcome.shapes, at)).sum()
}
