//! Features with a spatial index over their edges.

use std::borrow::Cow;
use std::ops::ControlFlow;

use tilery_vector::{PathKind, Point, Shapes};

use crate::edge_tree::EdgeTree;
use crate::exact::side;
use crate::kinds::Kinds;
use crate::paths;
use crate::rect::{Rect, RectIndex};

/// Features whose polygons are valid and whose lines have a length, with the bounding boxes of each
/// and of its runs of edges.
pub struct PreparedFeatures<'a> {
    pub(crate) shapes: Cow<'a, Shapes>,
    pub(crate) rects: Vec<Rect<f64>>,
    pub(crate) runs: EdgeTree<f64>,
}

impl<'a> PreparedFeatures<'a> {
    pub(crate) fn new(shapes: Cow<'a, Shapes>) -> Self {
        Self { rects: paths::rects(&shapes), runs: EdgeTree::new(shapes.points()), shapes }
    }

    /// The number of vertices in all features.
    pub fn vertex_count(&self) -> usize {
        self.shapes.points().len()
    }

    /// The number of features, empty ones included.
    pub fn feature_count(&self) -> usize {
        self.len()
    }

    pub(crate) fn len(&self) -> usize {
        self.shapes.len()
    }

    pub(crate) fn get(&self, feature: usize) -> IndexedFeature<'_> {
        IndexedFeature {
            shapes: &self.shapes,
            runs: &self.runs,
            feature,
            rect: self.rects[feature],
        }
    }
}

/// Prepared features with an R-tree.
pub(crate) struct IndexedFeatures<'a> {
    features: PreparedFeatures<'a>,
    rects: RectIndex<f64>,
}

impl<'a> IndexedFeatures<'a> {
    pub(crate) fn new(shapes: &'a Shapes) -> Self {
        Self::of(Cow::Borrowed(shapes))
    }

    pub(crate) fn of(shapes: Cow<'a, Shapes>) -> Self {
        let features = PreparedFeatures::new(shapes);
        Self { rects: RectIndex::new(features.rects.clone()), features }
    }

    pub(crate) fn get(&self, feature: usize) -> IndexedFeature<'_> {
        self.features.get(feature)
    }

    /// The features whose bounding box intersects `rect`, in ascending order.
    pub(crate) fn near(&self, rect: &Rect<f64>) -> Vec<u32> {
        self.rects.intersecting(rect)
    }
}

/// One of [`PreparedFeatures`].
#[derive(Clone, Copy)]
pub(crate) struct IndexedFeature<'a> {
    pub(crate) shapes: &'a Shapes,
    runs: &'a EdgeTree<f64>,
    pub(crate) feature: usize,
    pub(crate) rect: Rect<f64>,
}

/// An edge of a line or ring, or a lone point as an edge of no length.
#[derive(Clone, Copy)]
pub(crate) struct Edge {
    /// The index of the edge's first point among the layer's points.
    pub(crate) index: usize,
    pub(crate) path: usize,
    pub(crate) kind: PathKind,
    pub(crate) ends: [Point; 2],
}

/// The location of a point relative to a geometry, as in DE-9IM.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Location {
    Outside,
    Boundary,
    Inside,
}

impl<'a> IndexedFeature<'a> {
    pub(crate) fn kinds(&self) -> Kinds {
        Kinds::of(&self.shapes.path_kinds()[self.shapes.path_range(self.feature)])
    }

    pub(crate) fn points(&self) -> &'a [Point] {
        paths::points_of(self.shapes, self.feature)
    }

    /// Visits, in order, the edges whose bounding box meets a window.
    #[inline]
    pub(crate) fn visit<B>(
        &self,
        window: &Rect<f64>,
        mut visitor: impl FnMut(Edge) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        let (points, offsets) = (self.shapes.points(), self.shapes.path_offsets());
        let paths = self.shapes.path_range(self.feature);
        let mut path = paths.start;
        self.runs.visit(
            offsets[paths.start] as usize..offsets[paths.end] as usize,
            window,
            |index| {
                if index >= offsets[path + 1] as usize {
                    path +=
                        offsets[path + 1..paths.end].partition_point(|&at| at as usize <= index);
                }
                let kind = self.shapes.path_kinds()[path];
                let next = index + usize::from(kind != PathKind::Points);
                if next == offsets[path + 1] as usize {
                    return ControlFlow::Continue(());
                }
                let ends = [points[index], points[next]];
                if !Rect::around(&ends).intersects(window) {
                    return ControlFlow::Continue(());
                }
                visitor(Edge { index, path, kind, ends })
            },
        )
    }

    /// Whether any edge whose bounding box meets a window passes a test.
    #[inline]
    pub(crate) fn any_edge(&self, window: &Rect<f64>, mut test: impl FnMut(Edge) -> bool) -> bool {
        let step =
            |edge| if test(edge) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
        self.visit(window, step).is_break()
    }

    #[inline]
    pub(crate) fn each_edge(&self, window: &Rect<f64>, mut take: impl FnMut(Edge)) {
        self.any_edge(window, |edge| {
            take(edge);
            false
        });
    }

    /// Locates a point relative to the feature's polygons.
    pub(crate) fn locate_in_polygons(&self, point: Point) -> Location {
        let point_rect = Rect { min: point, max: point };
        if !self.rect.intersects(&point_rect) {
            return Location::Outside;
        }
        let mut is_inside = false;
        let is_on_boundary =
            self.any_edge(&eastward_ray(point), |Edge { kind, ends: [a, b], .. }| {
                if !kind.is_ring() {
                    return false;
                }
                let side = side(a, b, point);
                is_inside ^= (a[1] > point[1]) != (b[1] > point[1]) && (side > 0) == (b[1] > a[1]);
                side == 0 && Rect::around(&[a, b]).intersects(&point_rect)
            });
        match (is_on_boundary, is_inside) {
            (true, _) => Location::Boundary,
            (_, true) => Location::Inside,
            _ => Location::Outside,
        }
    }

    /// Locates a point relative to the feature's lines and points. By the mod-2 rule, it is on the
    /// boundary if an odd number of lines end there.
    pub(crate) fn locate_on_lines_and_points(&self, point: Point) -> Location {
        let (mut is_on_line, mut is_on_point, mut is_end) = (false, false, false);
        self.each_edge(&Rect { min: point, max: point }, |edge| {
            let [a, b] = edge.ends;
            is_on_point |= edge.kind == PathKind::Points;
            if edge.kind == PathKind::Line && side(a, b, point) == 0 {
                let line = self.shapes.point_range(edge.path);
                is_on_line = true;
                is_end ^= edge.index == line.start && a == point;
                is_end ^= edge.index + 2 == line.end && b == point;
            }
        });
        match (is_end, is_on_line || is_on_point) {
            (true, _) => Location::Boundary,
            (_, true) => Location::Inside,
            _ => Location::Outside,
        }
    }
}

/// The ray that goes east from a point.
pub(crate) fn eastward_ray(point: Point) -> Rect<f64> {
    Rect { min: point, max: [f64::INFINITY, point[1]] }
}
