//! Which way round the globe an edge between two longitudes goes.

use super::cylinder::{ROUNDING, wrap_shift};
use crate::Point;
use crate::plane::{bounds_of, edges};

/// A ring's edge goes the short way when it jumps more degrees than this.
const RING_JUMP: f64 = 270.0;
/// An edge with one end on the antimeridian goes the short way when it jumps more degrees than this.
const BORDER_JUMP: f64 = 350.0;
/// An edge that jumps more degrees than this goes the short way even in a world-wide ring.
const MAX_JUMP: f64 = 540.0;
/// A rectangle taller than this many degrees is taken for the world, however near its sides are.
const WORLD_HEIGHT: f64 = 100.0;
/// A ring that stays beyond this latitude needs no great jump to go round the pole.
const POLAR_LATITUDE: f64 = 60.0;
/// A ring of at least this height with its jump beyond this latitude is Antarctica, cut off for web maps.
const CUT_CONTINENT: (f64, f64) = (15.0, 84.0);
const SLACK: f64 = 360.0 * ROUNDING;

/// The whole turns to add to each longitude of a path in degrees to make it continuous.
///
/// A ring that goes round a pole ends on another turn than it starts on.
pub(super) fn turns(path: &[Point], is_ring: bool) -> Vec<f64> {
    let shortest = turns_beyond(path, is_ring, 180.0, BORDER_JUMP);
    if !is_ring {
        return shortest;
    }
    let bounds = bounds_of(path);
    let goes_round = |turns: &[f64]| turns.last() != Some(&0.0);
    let mut great_jumps =
        edges(path).enumerate().filter(|(_, (a, b))| (b[0] - a[0]).abs() > RING_JUMP).peekable();
    let is_world = great_jumps.peek().is_some()
        && great_jumps.all(|(at, (a, b))| {
            let is_top_or_base = a[1] == b[1] && [bounds.south, bounds.north].contains(&a[1]);
            let has_walls = || steps_beside(path, at, true).all(|step| step <= SLACK);
            let height = bounds.north - bounds.south;
            let is_cut = height > CUT_CONTINENT.0
                && a[1].abs().min(b[1].abs()) > CUT_CONTINENT.1
                && is_on_border(a) != is_on_border(b);
            (is_top_or_base && height > WORLD_HEIGHT)
                || (goes_round(&shortest) && (is_cut || (is_top_or_base && has_walls())))
        });
    let is_polar = bounds.south > POLAR_LATITUDE || bounds.north < -POLAR_LATITUDE;
    if is_polar && !is_world {
        let round_the_pole = turns_beyond(path, true, 180.0, 180.0);
        if goes_round(&round_the_pole) {
            return round_the_pole;
        }
    }
    let cautious =
        turns_beyond(path, true, if is_world { MAX_JUMP } else { RING_JUMP }, BORDER_JUMP);
    // A ring that crosses by one great jump and returns by a lesser one holds no pole.
    if goes_round(&cautious) && !goes_round(&shortest) { shortest } else { cautious }
}

fn is_on_border(point: Point) -> bool {
    (point[0].abs() - 180.0).abs() <= SLACK
}

/// The turns when edges go the short way beyond a jump of `limit` degrees, and those with an end on
/// the antimeridian only beyond `border_limit` too.
fn turns_beyond(path: &[Point], is_ring: bool, limit: f64, border_limit: f64) -> Vec<f64> {
    let mut turns = vec![0.0; path.len()];
    for (at, (a, b)) in edges(path).enumerate() {
        let jump = (b[0] - a[0]).abs();
        let goes_short = if (jump - 360.0).abs() <= 2.0 * SLACK {
            is_hop(path, at, is_ring)
        } else if is_on_border(a) || is_on_border(b) {
            jump > limit.max(border_limit)
        } else {
            jump > limit
        };
        turns[at + 1] =
            turns[at] + if goes_short { wrap_shift((b[0] - a[0]) / 360.0) } else { 0.0 };
    }
    turns
}

/// Whether an edge of 360 degrees only carries a path from one side of the map to the other.
///
/// The path then arrives and leaves by short edges, and does not follow the border as a rectangle does.
fn is_hop(path: &[Point], edge: usize, is_ring: bool) -> bool {
    let mut steps = steps_beside(path, edge, is_ring).peekable();
    path[edge][1].abs() < 90.0 - SLACK
        && steps.peek().is_some()
        && steps.all(|step| (SLACK..=90.0).contains(&step))
}

/// The degrees of longitude that the edges before and after an edge cover, where there are any.
fn steps_beside(path: &[Point], edge: usize, is_ring: bool) -> impl Iterator<Item = f64> {
    let (before, after) = path.split_at(edge + 1);
    let (a, b, round) = (path[edge], path[edge + 1], if is_ring { path } else { &[] });
    let arrival = before.iter().rev().chain(round.iter().rev()).find(|&&point| point != a);
    let departure = after.iter().chain(round).find(|&&point| point != b);
    [(arrival, a), (departure, b)]
        .into_iter()
        .filter_map(|(other, end)| Some((other?[0] - end[0]).abs()))
}
