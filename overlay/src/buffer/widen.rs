//! The points within a distance of a path, on a plane.

use std::f64::consts::{PI, TAU};

use rayon::prelude::*;
use tilery_vector::{PathKind, Point, Shapes};

use crate::boolean::{Boolean, unite};
use crate::grid::Grid;
use crate::rect::Rect;
use crate::{Cancel, kinds};

/// The angle that one edge of a round corner spans at most.
const ARC_STEP: f64 = TAU / 64.0;
/// An outline crosses itself about as often as the square of its edges, so they go in batches.
const EDGES_PER_BATCH: usize = 16;

/// One feature: a polygon with round ends and corners.
pub(super) fn widen(path: &[Point], distance: f64, tolerance: f64, cancel: &Cancel) -> Shapes {
    let (path, mut out) = (simplified(path, tolerance), Shapes::default());
    if let [point] = path[..] {
        let mut circle = Vec::new();
        push_arc(point, distance, 0.0, TAU, &mut circle);
        circle.pop();
        out.push_path(PathKind::Shell, circle);
    } else {
        let Rect { least, most } = Rect::around(&path);
        let grid = Grid::covering(Rect {
            least: least.map(|value| value - 2.0 * distance),
            most: most.map(|value| value + 2.0 * distance),
        });
        let starts = (0..path.len() - 1).into_par_iter().step_by(EDGES_PER_BATCH);
        let batches = starts.filter(|_| !cancel.is_cancelled()).map(|start| {
            let batch = &path[start..path.len().min(start + EDGES_PER_BATCH + 1)];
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

/// A ring that winds once round a box on each edge and a sector at each corner, there and back.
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
        } else {
            ring.extend([beside(corner, distance, from), corner, beside(corner, distance, to)]);
        }
    }
    ring
}

fn beside(point: Point, distance: f64, angle: f64) -> Point {
    [point[0] + distance * angle.cos(), point[1] + distance * angle.sin()]
}

fn push_arc(centre: Point, radius: f64, from: f64, sweep: f64, out: &mut Vec<Point>) {
    let steps = (sweep / ARC_STEP - 1e-9).ceil().max(1.0);
    let angles = (0..=steps as u32).map(|step| from + sweep * f64::from(step) / steps);
    out.extend(angles.map(|angle| beside(centre, radius, angle)));
}

/// Douglas and Peucker's simplification, with no point twice in a row.
fn simplified(path: &[Point], tolerance: f64) -> Vec<Point> {
    let (mut kept, mut start, mut ends) = (vec![path[0]], 0, vec![path.len() - 1]);
    while let Some(&end) = ends.last() {
        let gaps = (start + 1..end).map(|at| (at, squared_gap(path[start], path[end], path[at])));
        match gaps.max_by(|a, b| a.1.total_cmp(&b.1)) {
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

fn squared_gap(a: Point, b: Point, point: Point) -> f64 {
    let ([dx, dy], [x, y]) = ([b[0] - a[0], b[1] - a[1]], [point[0] - a[0], point[1] - a[1]]);
    let share = ((x * dx + y * dy) / (dx * dx + dy * dy).max(f64::MIN_POSITIVE)).clamp(0.0, 1.0);
    (x - share * dx).powi(2) + (y - share * dy).powi(2)
}
