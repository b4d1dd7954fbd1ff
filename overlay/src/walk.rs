//! Following edges through polygons, and along lines.

use std::ops::ControlFlow;

use tilery_vector::{PathKind, Point};

use crate::exact::{orient2d, side};
use crate::figures::{Edge, IndexedFeature, eastwards};
use crate::rect::Rect;

/// Orders the points of an edge by the coordinate that changes most along it.
#[derive(Clone, Copy)]
pub(crate) struct Ruler {
    axis: usize,
    sign: f64,
}

impl Ruler {
    pub(crate) fn new([p, q]: [Point; 2]) -> Self {
        let axis = usize::from((q[1] - p[1]).abs() > (q[0] - p[0]).abs());
        Self { axis, sign: if q[axis] < p[axis] { -1.0 } else { 1.0 } }
    }

    pub(crate) fn at(self, point: Point) -> f64 {
        // Adding zero makes both zeros sort alike.
        point[self.axis] * self.sign + 0.0
    }
}

/// A part of an edge that no border crosses. Its ends are rounded, so they may coincide.
#[derive(Clone, Copy)]
pub(crate) struct Stretch {
    pub(crate) edge: Edge,
    pub(crate) ends: [Point; 2],
    /// Whether the polygons fill its left and its right: both inside them, and one on their border.
    pub(crate) is_filled: [bool; 2],
}

/// Where a border meets the inside of an edge.
struct Stop {
    point: Point,
    /// Whether the border crosses a path just left of the edge, and one just right of it.
    flips: [bool; 2],
    /// The edge that crosses here, unless the point is a vertex and so exact.
    crossing: Option<[Point; 2]>,
}

/// Visits the stretches of those edges of `subject` that `is_wanted` and come near `polygons`.
pub(crate) fn walk<B>(
    subject: IndexedFeature,
    is_wanted: impl Fn(PathKind) -> bool,
    polygons: IndexedFeature,
    mut visitor: impl FnMut(Stretch) -> ControlFlow<B>,
) -> ControlFlow<B> {
    let mut stops = Vec::new();
    // The end of the last edge that met no border, and whether that is inside.
    let mut known: Option<(Point, [bool; 2])> = None;
    subject.visit(&polygons.rect, |edge| {
        let [p, q] = edge.ends;
        if p == q || !is_wanted(edge.kind) {
            return ControlFlow::Continue(());
        }
        let is_clear = find_stops(edge.ends, polygons, &mut stops);
        let carried = known.filter(|known| known.0 == p).map(|known| known.1);
        let mut is_filled = carried.unwrap_or_else(|| filled_at_start(edge.ends, polygons));
        known = is_clear.then_some((q, is_filled));
        let mut from = p;
        let is_same_vertex =
            |a: &Stop, b: &Stop| a.point == b.point && a.crossing.is_none() && b.crossing.is_none();
        for together in stops.chunk_by(is_same_vertex) {
            let flips = [0, 1].map(|at| together.iter().filter(|stop| stop.flips[at]).count() % 2);
            if flips != [0, 0] {
                visitor(Stretch { edge, ends: [from, together[0].point], is_filled })?;
                is_filled = [0, 1].map(|at| is_filled[at] ^ (flips[at] == 1));
                from = together[0].point;
            }
        }
        visitor(Stretch { edge, ends: [from, q], is_filled })
    })
}

/// Lists the stops along an edge in order. Returns whether no border touches it, even at its ends.
fn find_stops([p, q]: [Point; 2], polygons: IndexedFeature, stops: &mut Vec<Stop>) -> bool {
    let (ruler, mut is_clear) = (Ruler::new([p, q]), true);
    stops.clear();
    polygons.each_edge(&Rect::around(&[p, q]), |Edge { kind, ends: [a, b], .. }| {
        let sides = [side(p, q, a), side(p, q, b)];
        if !kind.is_ring() || sides[0] * sides[1] > 0 {
            return;
        }
        let across = side(a, b, p) * side(a, b, q);
        is_clear &= across > 0;
        if across < 0 {
            let flips = [1, -1].map(|way| (sides[0] == way) != (sides[1] == way));
            let (point, crossing) = match sides {
                [0, _] => (a, None),
                [_, 0] => (b, None),
                _ => (crossing([p, q], [a, b]), Some([a, b])),
            };
            stops.push(Stop { point, flips, crossing });
        }
    });
    let sort = |stops: &mut [Stop]| {
        stops.sort_by(|a, b| ruler.at(a.point).total_cmp(&ruler.at(b.point)));
    };
    sort(stops);
    // Rings may touch where the edge passes: a crossing at another ring's vertex is that vertex.
    let vertices: Vec<_> =
        stops.iter().filter(|stop| stop.crossing.is_none()).map(|stop| stop.point).collect();
    for stop in stops.iter_mut() {
        let Some([a, b]) = stop.crossing else { continue };
        let after = vertices.partition_point(|&vertex| ruler.at(vertex) < ruler.at(stop.point));
        let mut nearest = vertices[after.saturating_sub(1)..].iter().take(2);
        if let Some(&vertex) = nearest.find(|&&vertex| side(a, b, vertex) == 0) {
            (stop.point, stop.crossing) = (vertex, None);
        }
    }
    sort(stops);
    is_clear
}

/// Where an edge crosses a border. The border's direction does not change a bit of the result.
fn crossing([p, q]: [Point; 2], [a, b]: [Point; 2]) -> Point {
    let (a, b) = if a < b { (a, b) } else { (b, a) };
    let (before, after) = (orient2d(a, b, p).abs(), orient2d(a, b, q).abs());
    let share = before / (before + after);
    [0, 1].map(|axis| {
        let within = |value: f64, one: Point, other: Point| {
            value.max(one[axis].min(other[axis])).min(one[axis].max(other[axis]))
        };
        within(within(p[axis] + share * (q[axis] - p[axis]), a, b), p, q)
    })
}

/// Whether the points an infinitely small way along an edge, and less still to each side, are inside.
fn filled_at_start([p, q]: [Point; 2], polygons: IndexedFeature) -> [bool; 2] {
    let mut is_filled = [false; 2];
    polygons.each_edge(&eastwards(p), |Edge { kind, ends: [a, b], .. }| {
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

/// Gives each edge of a figure's lines that an edge lies along, and that part of the latter.
pub(crate) fn along_lines(
    [p, q]: [Point; 2],
    lines: IndexedFeature,
    mut take: impl FnMut(usize, [Point; 2]),
) {
    let ruler = Ruler::new([p, q]);
    lines.each_edge(&Rect::around(&[p, q]), |Edge { index, kind, ends: [a, b], .. }| {
        if kind == PathKind::Line && side(p, q, a) == 0 && side(p, q, b) == 0 {
            let (a, b) = if ruler.at(a) < ruler.at(b) { (a, b) } else { (b, a) };
            let from = if ruler.at(a) > ruler.at(p) { a } else { p };
            let to = if ruler.at(b) < ruler.at(q) { b } else { q };
            if ruler.at(from) < ruler.at(to) {
                take(index, [from, to]);
            }
        }
    });
}
