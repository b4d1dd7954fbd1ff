//! Exact spatial predicates between two features.

use std::ops::ControlFlow;

use tilery_vector::{PathKind, Point, Shapes};

use crate::exact::{edges_meet, side};
use crate::indexed::{IndexedFeature, Location};
use crate::rect::Rect;
use crate::walk::{EdgeAxis, Segment, along_lines, walk};

/// Whether two features share a point.
pub(crate) fn intersects(a: IndexedFeature, b: IndexedFeature) -> bool {
    let (small, large) = if a.points().len() <= b.points().len() { (a, b) } else { (b, a) };
    let outlines_meet = || {
        small.any_edge(&large.rect, |edge| {
            large.any_edge(&Rect::around(&edge.ends), |other| edges_meet(edge.ends, other.ends))
        })
    };
    starts_in(small, large) || outlines_meet() || starts_in(large, small)
}

/// Whether a lone point, or the start of a path, is in the other's polygons.
fn starts_in(feature: IndexedFeature, polygons: IndexedFeature) -> bool {
    let is_in = |&point: &Point| polygons.locate_in_polygons(point) != Location::Outside;
    if let [point] = feature.points() {
        return is_in(point);
    }
    feature.any_edge(&polygons.rect, |edge| {
        let is_start = edge.index == feature.shapes.point_range(edge.path).start;
        (is_start || edge.kind == PathKind::Points) && is_in(&edge.ends[0])
    })
}

/// Whether no point of `inner` is outside `outer`, and their interiors meet.
pub(crate) fn is_within(inner: IndexedFeature, outer: IndexedFeature) -> bool {
    if inner.rect.is_empty() || !outer.rect.contains(&inner.rect) {
        return false;
    }
    let kinds = inner.kinds();
    let locations = [
        kinds.points.then(|| locate_points(inner, outer)),
        kinds.lines.then(|| locate_lines(inner, outer)),
        kinds.polygons.then(|| locate_polygons(inner, outer)),
    ];
    !locations.contains(&Some(Location::Outside)) && locations.contains(&Some(Location::Inside))
}

/// `Outside` if any point of `inner` is outside `outer`, and otherwise `Inside` if any is inside.
fn locate_points(inner: IndexedFeature, outer: IndexedFeature) -> Location {
    let mut best = Location::Boundary;
    let lone = inner.shapes.paths(inner.feature).filter(|(kind, _)| *kind == PathKind::Points);
    for &point in lone.flat_map(|(_, points)| points) {
        let location = match outer.locate_in_polygons(point) {
            Location::Outside => outer.locate_on_lines_and_points(point),
            location => location,
        };
        if location == Location::Outside {
            return location;
        }
        best = best.max(location);
    }
    best
}

/// `Outside` if any line segment of `inner` is outside `outer`, and otherwise `Inside` if any is
/// inside.
fn locate_lines(inner: IndexedFeature, outer: IndexedFeature) -> Location {
    let mut best = Location::Boundary;
    let classify = |segment: Segment| {
        match segment.is_filled {
            [false, false] if !is_along_lines(&segment, outer) => return ControlFlow::Break(()),
            [left, right] if left == right => best = Location::Inside,
            _ => {}
        }
        ControlFlow::Continue(())
    };
    let leaves_outer = walk(inner, |kind| kind == PathKind::Line, outer, classify).is_break();
    if leaves_outer { Location::Outside } else { best }
}

fn is_along_lines(segment: &Segment, lines: IndexedFeature) -> bool {
    let (edge_axis, mut spans) = (EdgeAxis::new(segment.edge.ends), Vec::new());
    along_lines(segment.edge.ends, lines, |_, ends| spans.push(ends.map(|end| edge_axis.at(end))));
    spans.sort_by(|a, b| a[0].total_cmp(&b[0]));
    let [mut reached, goal] = segment.ends.map(|end| edge_axis.at(end));
    spans.into_iter().any(|[from, to]| {
        let is_joined = from <= reached && reached <= to;
        reached = if is_joined { to } else { reached };
        is_joined && reached >= goal
    })
}

/// `Inside` if `outer` fills the inner side of every ring of `inner`, and has no boundary within
/// it.
fn locate_polygons(inner: IndexedFeature, outer: IndexedFeature) -> Location {
    let stop_if = |fails| if fails { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
    let (mut path, mut inner_side) = (usize::MAX, 0);
    let leaves = |segment: Segment| {
        if path != segment.edge.path {
            path = segment.edge.path;
            inner_side = usize::from(!is_filled_on_left(inner.shapes, path));
        }
        stop_if(!segment.is_filled[inner_side])
    };
    let enters = |segment: Segment| stop_if(segment.is_filled == [true; 2]);
    let is_within = walk(inner, PathKind::is_ring, outer, leaves).is_continue()
        && walk(outer, PathKind::is_ring, inner, enters).is_continue();
    if is_within { Location::Inside } else { Location::Outside }
}

/// Whether a valid polygon's interior is left of a ring. A ring turns at its minimum vertex the way
/// it winds.
fn is_filled_on_left(shapes: &Shapes, path: usize) -> bool {
    let ring = &shapes.points()[shapes.point_range(path)];
    let min = (0..ring.len()).fold(0, |min, at| if ring[at] < ring[min] { at } else { min });
    let others = ring[min..].iter().chain(&ring[..min]).filter(|&&point| point != ring[min]);
    let neighbours = others.clone().next().zip(others.clone().next_back());
    let turns_left = neighbours.is_some_and(|(&next, &before)| side(before, ring[min], next) > 0);
    turns_left == (shapes.path_kinds()[path] == PathKind::Shell)
}
