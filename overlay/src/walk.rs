//! Following edges through polygons, and along lines.

use std::ops::ControlFlow;

use tilery_vector::{PathKind, Point};

use crate::exact::{orient2d, side};
use crate::indexed::{Edge, IndexedFeature, eastward_ray};
use crate::rect::Rect;

/// Orders the points of an edge by the coordinate that changes most along it.
#[derive(Clone, Copy)]
pub(crate) struct EdgeAxis {
    axis: usize,
    sign: f64,
}

impl EdgeAxis {
    pub(crate) fn new([p, q]: [Point; 2]) -> Self {
        let axis = usize::from((q[1] - p[1]).abs() > (q[0] - p[0]).abs());
        Self { axis, sign: if q[axis] < p[axis] { -1.0 } else { 1.0 } }
    }

    pub(crate) fn at(self, point: Point) -> f64 {
        // Adding zero makes both zeros sort alike.
        point[self.axis] * self.sign + 0.0
    }
}

/// A part of an edge that no boundary crosses. Its ends are rounded, so they may coincide.
#[derive(Clone, Copy)]
pub(crate) struct Segment {
    pub(crate) edge: Edge,
    pub(crate) ends: [Point; 2],
    /// Whether the polygons fill its left and its right: both inside them, and one on their
    /// boundary.
    pub(crate) is_filled: [bool; 2],
}

/// Where a boundary meets the inside of an edge.
struct Intersection {
    point: Point,
    /// Whether the boundary crosses a path just left of the edge, and one just right of it.
    flips: [bool; 2],
    /// The crossing edge, or `None` if the point is a vertex and so exact.
    crossing: Option<[Point; 2]>,
}

/// Visits the segments of those edges of `subject` that `is_wanted` and come near `polygons`.
pub(crate) fn walk<B>(
    subject: IndexedFeature,
    is_wanted: impl Fn(PathKind) -> bool,
    polygons: IndexedFeature,
    mut visitor: impl FnMut(Segment) -> ControlFlow<B>,
) -> ControlFlow<B> {
    let mut hits = Vec::new();
    // The end of the last edge that met no boundary, and whether that is inside.
    let mut known: Option<(Point, [bool; 2])> = None;
    subject.visit(&polygons.rect, |edge| {
        let [p, q] = edge.ends;
        if p == q || !is_wanted(edge.kind) {
            return ControlFlow::Continue(());
        }
        let is_clear = find_intersections(edge.ends, polygons, &mut hits);
        let carried = known.filter(|known| known.0 == p).map(|known| known.1);
        let mut is_filled = carried.unwrap_or_else(|| filled_at_start(edge.ends, polygons));
        known = is_clear.then_some((q, is_filled));
        let mut from = p;
        let is_same_vertex = |a: &Intersection, b: &Intersection| {
            a.point == b.point && a.crossing.is_none() && b.crossing.is_none()
        };
        for together in hits.chunk_by(is_same_vertex) {
            let flips = [0, 1].map(|at| together.iter().filter(|hit| hit.flips[at]).count() % 2);
            if flips != [0, 0] {
                visitor(Segment { edge, ends: [from, together[0].point], is_filled })?;
                is_filled = [0, 1].map(|at| is_filled[at] ^ (flips[at] == 1));
                from = together[0].point;
            }
        }
        visitor(Segment { edge, ends: [from, q], is_filled })
    })
}

/// Lists the intersections along an edge in order. Returns whether no boundary touches it, even at
/// its ends.
fn find_intersections(
    [p, q]: [Point; 2],
    polygons: IndexedFeature,
    hits: &mut Vec<Intersection>,
) -> bool {
    let (edge_axis, mut is_clear) = (EdgeAxis::new([p, q]), true);
    hits.clear();
    polygons.each_edge(&Rect::around(&[p, q]), |Edge { kind, ends: [a, b], .. }| {
        let sides = [side(p, q, a), side(p, q, b)];
        if !kind.is_ring() || sides[0] * sides[1] > 0 {
            return;
        }
        let across = side(a, b, p) * side(a, b, q);
        is_clear &= across > 0;
        if across < 0 {
            let flips = [1, -1].map(|sign| (sides[0] == sign) != (sides[1] == sign));
            let (point, crossing) = match sides {
                [0, _] => (a, None),
                [_, 0] => (b, None),
                _ => (crossing([p, q], [a, b]), Some([a, b])),
            };
            hits.push(Intersection { point, flips, crossing });
        }
    });
    let sort = |hits: &mut [Intersection]| {
        hits.sort_by(|a, b| edge_axis.at(a.point).total_cmp(&edge_axis.at(b.point)));
    };
    sort(hits);
    // Rings may touch where the edge passes: a crossing at another ring's vertex is that vertex.
    let vertices: Vec<_> =
        hits.iter().filter(|hit| hit.crossing.is_none()).map(|hit| hit.point).collect();
    for hit in hits.iter_mut() {
        let Some([a, b]) = hit.crossing else { continue };
        let after =
            vertices.partition_point(|&vertex| edge_axis.at(vertex) < edge_axis.at(hit.point));
        let mut nearest = vertices[after.saturating_sub(1)..].iter().take(2);
        if let Some(&vertex) = nearest.find(|&&vertex| side(a, b, vertex) == 0) {
            (hit.point, hit.crossing) = (vertex, None);
        }
    }
    sort(hits);
    is_clear
}

/// Where an edge crosses a boundary. The boundary's direction does not change a bit of the result.
fn crossing([p, q]: [Point; 2], [a, b]: [Point; 2]) -> Point {
    let (a, b) = if a < b { (a, b) } else { (b, a) };
    let (before, after) = (orient2d(a, b, p).abs(), orient2d(a, b, q).abs());
    let fraction = before / (before + after);
    [0, 1].map(|axis| {
        let within = |value: f64, one: Point, other: Point| {
            value.max(one[axis].min(other[axis])).min(one[axis].max(other[axis]))
        };
        within(within(p[axis] + fraction * (q[axis] - p[axis]), a, b), p, q)
    })
}

/// Whether the polygons fill the left and the right of an edge just after its start, by symbolic
/// perturbation.
fn filled_at_start([p, q]: [Point; 2], polygons: IndexedFeature) -> [bool; 2] {
    let mut is_filled = [false; 2];
    polygons.each_edge(&eastward_ray(p), |Edge { kind, ends: [a, b], .. }| {
        for (at, is_left) in [true, false].into_iter().enumerate() {
            let has_sunk = if q[1] == p[1] { (q[0] > p[0]) != is_left } else { q[1] < p[1] };
            let is_above = |end: Point| end[1] > p[1] || (end[1] == p[1] && has_sunk);
            if kind.is_ring() && is_above(a) != is_above(b) {
                let is_left_of_border = match side(a, b, p) {
                    0 if side(a, b, q) == 0 => ((a < b) == (p < q)) == is_left,
                    0 => side(a, b, q) > 0,
                    side => side > 0,
                };
                is_filled[at] ^= is_left_of_border == is_above(b);
            }
        }
    });
    is_filled
}

/// Yields each edge of a feature's lines that is collinear with `[p, q]`, and the overlapping part.
pub(crate) fn along_lines(
    [p, q]: [Point; 2],
    lines: IndexedFeature,
    mut take: impl FnMut(usize, [Point; 2]),
) {
    let edge_axis = EdgeAxis::new([p, q]);
    lines.each_edge(&Rect::around(&[p, q]), |Edge { index, kind, ends: [a, b], .. }| {
        if kind == PathKind::Line && side(p, q, a) == 0 && side(p, q, b) == 0 {
            let (a, b) = if edge_axis.at(a) < edge_axis.at(b) { (a, b) } else { (b, a) };
            let from = if edge_axis.at(a) > edge_axis.at(p) { a } else { p };
            let to = if edge_axis.at(b) < edge_axis.at(q) { b } else { q };
            if edge_axis.at(from) < edge_axis.at(to) {
                take(index, [from, to]);
            }
        }
    });
}
