//! How two features lie to each other, exactly.

use std::ops::ControlFlow;

use tilery_vector::{PathKind, Point, Shapes};

use crate::exact::{edges_meet, side};
use crate::figures::{IndexedFeature, Place};
use crate::rect::Rect;
use crate::walk::{Ruler, Stretch, along_lines, walk};

/// Whether they share a point.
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
fn starts_in(figure: IndexedFeature, polygons: IndexedFeature) -> bool {
    let is_in = |&point: &Point| polygons.place_in_polygons(point) != Place::Outside;
    if let [point] = figure.points() {
        return is_in(point);
    }
    figure.any_edge(&polygons.rect, |edge| {
        let is_start = edge.index == figure.shapes.point_range(edge.path).start;
        (is_start || edge.kind == PathKind::Points) && is_in(&edge.ends[0])
    })
}

/// Whether no point of `inner` is outside `outer`, and their interiors meet.
pub(crate) fn is_within(inner: IndexedFeature, outer: IndexedFeature) -> bool {
    if inner.rect.is_empty() || !outer.rect.holds(&inner.rect) {
        return false;
    }
    let kinds = inner.kinds();
    let places = [
        kinds.points.then(|| place_of_points(inner, outer)),
        kinds.lines.then(|| place_of_lines(inner, outer)),
        kinds.polygons.then(|| place_of_polygons(inner, outer)),
    ];
    !places.contains(&Some(Place::Outside)) && places.contains(&Some(Place::Inside))
}

/// Outside if any point is, and otherwise inside if any is.
fn place_of_points(inner: IndexedFeature, outer: IndexedFeature) -> Place {
    let mut best = Place::Border;
    let lone = inner.shapes.paths(inner.feature).filter(|(kind, _)| *kind == PathKind::Points);
    for &point in lone.flat_map(|(_, points)| points) {
        let place = match outer.place_in_polygons(point) {
            Place::Outside => outer.place_on_lines_and_points(point),
            place => place,
        };
        if place == Place::Outside {
            return place;
        }
        best = best.max(place);
    }
    best
}

/// Outside if any stretch is, and otherwise inside if any is.
fn place_of_lines(inner: IndexedFeature, outer: IndexedFeature) -> Place {
    let mut best = Place::Border;
    let judge = |stretch: Stretch| {
        match stretch.is_filled {
            [false, false] if !is_along_lines(&stretch, outer) => return ControlFlow::Break(()),
            [left, right] if left == right => best = Place::Inside,
            _ => {}
        }
        ControlFlow::Continue(())
    };
    let strays = walk(inner, |kind| kind == PathKind::Line, outer, judge).is_break();
    if strays { Place::Outside } else { best }
}

fn is_along_lines(stretch: &Stretch, lines: IndexedFeature) -> bool {
    let (ruler, mut spans) = (Ruler::new(stretch.edge.ends), Vec::new());
    along_lines(stretch.edge.ends, lines, |_, ends| spans.push(ends.map(|end| ruler.at(end))));
    spans.sort_by(|a, b| a[0].total_cmp(&b[0]));
    let [mut reached, goal] = stretch.ends.map(|end| ruler.at(end));
    spans.into_iter().any(|[from, to]| {
        let is_joined = from <= reached && reached <= to;
        reached = if is_joined { to } else { reached };
        is_joined && reached >= goal
    })
}

/// Inside if the outer polygons fill the inner side of every ring, and have no border within.
fn place_of_polygons(inner: IndexedFeature, outer: IndexedFeature) -> Place {
    let stop_if = |fails| if fails { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
    let (mut path, mut inner_side) = (usize::MAX, 0);
    let leaves = |stretch: Stretch| {
        if path != stretch.edge.path {
            path = stretch.edge.path;
            inner_side = usize::from(!is_filled_on_left(inner.shapes, path));
        }
        stop_if(!stretch.is_filled[inner_side])
    };
    let enters = |stretch: Stretch| stop_if(stretch.is_filled == [true; 2]);
    let is_within = walk(inner, PathKind::is_ring, outer, leaves).is_continue()
        && walk(outer, PathKind::is_ring, inner, enters).is_continue();
    if is_within { Place::Inside } else { Place::Outside }
}

/// Of a valid polygon's ring, which turns at its least vertex the way it turns as a whole.
fn is_filled_on_left(shapes: &Shapes, path: usize) -> bool {
    let ring = &shapes.points()[shapes.point_range(path)];
    let least =
        (0..ring.len()).fold(0, |least, at| if ring[at] < ring[least] { at } else { least });
    let others = ring[least..].iter().chain(&ring[..least]).filter(|&&point| point != ring[least]);
    let neighbours = others.clone().next().zip(others.clone().next_back());
    let turns_left = neighbours.is_some_and(|(&next, &before)| side(before, ring[least], next) > 0);
    turns_left == (shapes.path_kinds()[path] == PathKind::Shell)
}
