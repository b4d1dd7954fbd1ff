//! Which way round the globe an edge between two longitudes goes.

use super::cylinder::{ROUNDING, homeward};
use crate::Point;
use crate::plane::{bounds_of, edges};

/// A ring's edge goes the short way when it jumps more degrees than this.
const RING_JUMP: f64 = 270.0;
/// The same for any edge with one end on the antimeridian.
const BORDER_JUMP: f64 = 350.0;
/// No edge is meant to be longer than this.
const ABSURD_JUMP: f64 = 540.0;
/// A box taller than this is taken for the world, however near its sides are to each other.
const WORLD_HEIGHT: f64 = 100.0;
/// A ring that stays beyond this latitude needs no great jump to go round the pole.
const POLAR_LATITUDE: f64 = 60.0;
const SLACK: f64 = 360.0 * ROUNDING;

/// The whole turns to add to each longitude of a path in degrees to make it continuous.
///
/// A ring that goes round a pole ends on another turn than it starts on.
pub(super) fn turns(path: &[Point], is_ring: bool) -> Vec<f64> {
    let shortest = turns_beyond(path, is_ring, 180.0);
    if !is_ring {
        return shortest;
    }
    let bounds = bounds_of(path);
    let goes_round = |turns: &[f64]| turns.last() != Some(&0.0);
    if goes_round(&shortest) && (bounds.south > POLAR_LATITUDE || bounds.north < -POLAR_LATITUDE) {
        return shortest;
    }
    let is_top_or_base =
        |(a, b): (Point, Point)| a[1] == b[1] && [bounds.south, bounds.north].contains(&a[1]);
    let is_world = bounds.north - bounds.south > WORLD_HEIGHT
        && edges(path).filter(|(a, b)| (b[0] - a[0]).abs() > RING_JUMP).all(is_top_or_base);
    let cautious = turns_beyond(path, true, if is_world { ABSURD_JUMP } else { RING_JUMP });
    // A ring that crosses by one great jump and returns by a lesser one holds no pole.
    if goes_round(&cautious) && !goes_round(&shortest) { shortest } else { cautious }
}

/// The turns when ordinary edges go the short way beyond a jump of `limit` degrees.
fn turns_beyond(path: &[Point], is_ring: bool, limit: f64) -> Vec<f64> {
    let is_on_border = |point: Point| (point[0].abs() - 180.0).abs() <= SLACK;
    let mut turns = vec![0.0; path.len()];
    for (at, (a, b)) in edges(path).enumerate() {
        let jump = (b[0] - a[0]).abs();
        let goes_short = if (jump - 360.0).abs() <= 2.0 * SLACK {
            is_hop(path, at, is_ring)
        } else if is_on_border(a) || is_on_border(b) {
            jump > limit.max(BORDER_JUMP)
        } else {
            jump > limit
        };
        turns[at + 1] = turns[at] + if goes_short { homeward((b[0] - a[0]) / 360.0) } else { 0.0 };
    }
    turns
}

/// Whether an edge of one whole turn only carries a path from one side of the map to the other.
///
/// The path then arrives and leaves by short edges, and does not run along the border as a box does.
fn is_hop(path: &[Point], edge: usize, is_ring: bool) -> bool {
    let last = path.len() - 1;
    let before = edge.checked_sub(1).or(is_ring.then(|| last - 1));
    let after = (edge + 2 <= last).then_some(edge + 2).or(is_ring.then_some(1));
    let steps_inward = |end: usize, neighbour: Option<usize>| {
        neighbour.is_some_and(|at| (SLACK..=90.0).contains(&(path[at][0] - path[end][0]).abs()))
    };
    path[edge][1].abs() < 90.0 - SLACK
        && steps_inward(edge, before)
        && steps_inward(edge + 1, after)
}
