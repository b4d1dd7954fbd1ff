//! A layer whose edges can be searched by place.

use std::ops::ControlFlow;

use tilery_vector::{PathKind, Point, Shapes};

use crate::exact::side;
use crate::kinds::Kinds;
use crate::paths;
use crate::rect::{Rect, Rects};
use crate::runs::Runs;

/// Features whose polygons are valid and whose lines have a length.
pub(crate) struct IndexedFeatures<'a> {
    shapes: &'a Shapes,
    rects: Rects<f64>,
    runs: Runs<f64>,
}

impl<'a> IndexedFeatures<'a> {
    pub(crate) fn new(shapes: &'a Shapes) -> Self {
        Self { shapes, rects: Rects::new(paths::rects(shapes)), runs: Runs::new(shapes.points()) }
    }

    pub(crate) fn len(&self) -> usize {
        self.shapes.len()
    }

    pub(crate) fn get(&self, feature: usize) -> IndexedFeature<'_> {
        IndexedFeature {
            shapes: self.shapes,
            runs: &self.runs,
            feature,
            rect: self.rects.all[feature],
        }
    }

    /// The features whose box meets one, rising.
    pub(crate) fn near(&self, rect: &Rect<f64>) -> Vec<u32> {
        self.rects.meeting(rect)
    }
}

/// One feature.
#[derive(Clone, Copy)]
pub(crate) struct IndexedFeature<'a> {
    pub(crate) shapes: &'a Shapes,
    runs: &'a Runs<f64>,
    pub(crate) feature: usize,
    pub(crate) rect: Rect<f64>,
}

/// An edge of a line or ring, or a lone point as an edge of no length.
#[derive(Clone, Copy)]
pub(crate) struct Edge {
    /// Where it starts among the layer's points.
    pub(crate) index: usize,
    pub(crate) path: usize,
    pub(crate) kind: PathKind,
    pub(crate) ends: [Point; 2],
}

/// Where a point lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Place {
    Outside,
    Border,
    Inside,
}

impl<'a> IndexedFeature<'a> {
    pub(crate) fn kinds(&self) -> Kinds {
        Kinds::of(&self.shapes.path_kinds()[self.shapes.path_range(self.feature)])
    }

    pub(crate) fn points(&self) -> &'a [Point] {
        paths::points_of(self.shapes, self.feature)
    }

    /// Visits, in order, the edges whose box meets a window.
    #[inline]
    pub(crate) fn visit<B>(
        &self,
        window: &Rect<f64>,
        mut visitor: impl FnMut(Edge) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        let (points, offsets) = (self.shapes.points(), self.shapes.path_offsets());
        let own = self.shapes.path_range(self.feature);
        let mut path = own.start;
        self.runs.visit(offsets[own.start] as usize..offsets[own.end] as usize, window, |index| {
            if index >= offsets[path + 1] as usize {
                path += offsets[path + 1..own.end].partition_point(|&at| at as usize <= index);
            }
            let kind = self.shapes.path_kinds()[path];
            let next = index + usize::from(kind != PathKind::Points);
            if next == offsets[path + 1] as usize {
                return ControlFlow::Continue(());
            }
            let ends = [points[index], points[next]];
            if !Rect::around(&ends).meets(window) {
                return ControlFlow::Continue(());
            }
            visitor(Edge { index, path, kind, ends })
        })
    }

    /// Whether any edge whose box meets a window passes a test.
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

    /// Where a point lies to its polygons.
    pub(crate) fn place_in_polygons(&self, point: Point) -> Place {
        let spot = Rect { least: point, most: point };
        if !self.rect.meets(&spot) {
            return Place::Outside;
        }
        let mut is_inside = false;
        let is_on_border =
            self.any_edge(&eastwards(point), |Edge { kind, ends: [a, b], .. }| {
                if !kind.is_ring() {
                    return false;
                }
                let side = side(a, b, point);
                is_inside ^= (a[1] > point[1]) != (b[1] > point[1]) && (side > 0) == (b[1] > a[1]);
                side == 0 && Rect::around(&[a, b]).meets(&spot)
            });
        match (is_on_border, is_inside) {
            (true, _) => Place::Border,
            (_, true) => Place::Inside,
            _ => Place::Outside,
        }
    }

    /// Where a point lies to its lines and points. An odd number of lines ends on the border.
    pub(crate) fn place_on_lines_and_points(&self, point: Point) -> Place {
        let (mut is_on_line, mut is_on_point, mut is_end) = (false, false, false);
        self.each_edge(&Rect { least: point, most: point }, |edge| {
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
            (true, _) => Place::Border,
            (_, true) => Place::Inside,
            _ => Place::Outside,
        }
    }
}

/// The ray that goes east from a point.
pub(crate) fn eastwards(point: Point) -> Rect<f64> {
    Rect { least: point, most: [f64::INFINITY, point[1]] }
}
