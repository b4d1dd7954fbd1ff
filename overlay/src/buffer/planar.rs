//! The planar buffer of a path.

use std::f64::consts::{PI, TAU};

use rayon::prelude::*;
use tilery_vector::{PathKind, Point, Shapes};

use crate::boolean::{Boolean, unite};
use crate::grid::Grid;
use crate::rect::Rect;
use crate::{Cancel, kinds};

/// The largest angle that one edge of a round join spans.
const ARC_STEP: f64 = TAU / 64.0;
/// An outline's self-intersections grow with the square of its tight corners, so a batch has few.
const TIGHT_CORNERS_PER_BATCH: usize = 8;
const EDGES_PER_BATCH: usize = 128;

/// Buffers a path into one polygon feature with round caps and joins.
pub(super) fn buffer_path(
    path: &[Point],
    distance: f64,
    tolerance: f64,
    cancel: &Cancel,
) -> Shapes {
    let (path, mut out) = (simplified(path, tolerance), Shapes::default());
    if let [point] = path[..] {
        let mut circle = Vec::new();
        push_arc(point, distance, 0.0, TAU, &mut circle);
        circle.pop();
        out.push_path(PathKind::Shell, circle);
    } else {
        let Rect { min, max } = Rect::around(&path);
        let grid = Grid::covering(Rect {
            min: min.map(|value| value - 2.0 * distance),
            max: max.map(|value| value + 2.0 * distance),
        });
        let batches = batches(&path, distance).into_par_iter();
        let batches = batches.filter(|_| !cancel.is_cancelled()).map(|batch| {
            let ring: Vec<_> =
                outline(batch, distance).into_iter().map(|at| grid.node(at)).collect();
            let mut boolean = Boolean::new();
            boolean.add_subject(&ring);
            boolean.union()
        });
        grid.push_rings(&unite(batches.collect(), cancel), 0, &mut out);
    }
    kinds::end_feature(&mut out);
    out
}

/// Splits a path into batches that share their end points.
fn batches(path: &[Point], distance: f64) -> Vec<&[Point]> {
    let (mut batches, mut start, mut tight) = (Vec::new(), 0, 0);
    for at in 1..path.len() - 1 {
        tight += usize::from(mitre([path[at - 1], path[at], path[at + 1]], distance).is_none());
        if tight > TIGHT_CORNERS_PER_BATCH || at - start >= EDGES_PER_BATCH {
            batches.push(&path[start..=at]);
            (start, tight) = (at, 0);
        }
    }
    batches.push(&path[start..]);
    batches
}

/// The mitre point of two edges' right-hand offsets, unless the corner is too tight for their
/// length.
fn mitre([before, corner, after]: [Point; 3], distance: f64) -> Option<Point> {
    let direction = |a: Point, b: Point| {
        let length = (b[0] - a[0]).hypot(b[1] - a[1]);
        ([(b[0] - a[0]) / length, (b[1] - a[1]) / length], length)
    };
    let ((u, first), (v, second)) = (direction(before, corner), direction(corner, after));
    let scale = distance / (1.0 + u[0] * v[0] + u[1] * v[1]);
    let setback = (u[0] * v[1] - u[1] * v[0]).abs() * scale;
    (scale > 0.0 && scale < 1e3 * distance && setback <= first.min(second) / 2.0)
        .then(|| [corner[0] + scale * (u[1] + v[1]), corner[1] - scale * (u[0] + v[0])])
}

/// The raw offset curve, out along the path and back. It winds once round a rectangle on each edge
/// and a sector at each corner.
fn outline(path: &[Point], distance: f64) -> Vec<Point> {
    let tour: Vec<Point> =
        path.iter().chain(path[1..path.len() - 1].iter().rev()).copied().collect();
    let to_the_right = |a: Point, b: Point| (a[0] - b[0]).atan2(b[1] - a[1]);
    let mut ring = Vec::new();
    for at in 0..tour.len() {
        let [before, corner, after] = [0, 1, 2].map(|step| tour[(at + step) % tour.len()]);
        let (from, to) = (to_the_right(before, corner), to_the_right(corner, after));
        let sweep = if before == after { PI } else { (to - from).rem_euclid(TAU) };
        if sweep <= PI + 1e-9 {
            push_arc(corner, distance, from, sweep, &mut ring);
        } else if let Some(point) = mitre([before, corner, after], distance) {
            ring.push(point);
        } else {
            ring.extend([
                offset_point(corner, distance, from),
                corner,
                offset_point(corner, distance, to),
            ]);
        }
    }
    ring
}

fn offset_point(point: Point, distance: f64, angle: f64) -> Point {
    [point[0] + distance * angle.cos(), point[1] + distance * angle.sin()]
}

fn push_arc(centre: Point, radius: f64, from: f64, sweep: f64, out: &mut Vec<Point>) {
    let steps = (sweep / ARC_STEP - 1e-9).ceil().max(1.0);
    let angles = (0..=steps as u32).map(|step| from + sweep * f64::from(step) / steps);
    out.extend(angles.map(|angle| offset_point(centre, radius, angle)));
}

/// Douglas-Peucker simplification, without repeated points.
fn simplified(path: &[Point], tolerance: f64) -> Vec<Point> {
    let (mut kept, mut start, mut ends) = (vec![path[0]], 0, vec![path.len() - 1]);
    while let Some(&end) = ends.last() {
        let distances =
            (start + 1..end).map(|at| (at, squared_distance(path[start], path[end], path[at])));
        match distances.max_by(|a, b| a.1.total_cmp(&b.1)) {
            Some((furthest, square)) if square > tolerance * tolerance => ends.push(furthest),
            _ => {
                kept.push(path[end]);
                start = end;
                ends.pop();
            }
        }
    }
    kept.dedup();
    kept
}

fn squared_distance(a: Point, b: Point, point: Point) -> f64 {
    let ([dx, dy], [x, y]) = ([b[0] - a[0], b[1] - a[1]], [point[0] - a[0], point[1] - a[1]]);
    let fraction = ((x * dx + y * dy) / (dx * dx + dy * dy).max(f64::MIN_POSITIVE)).clamp(0.0, 1.0);
    (x - fraction * dx).powi(2) + (y - fraction * dy).powi(2)
}
