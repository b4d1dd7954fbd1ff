//! Finding the shell of each hole. A Shapefile lists a shape's rings in any order.

use crate::Point;
use crate::read::binary::{PointBytes, points};

/// A hole may touch its shell, so it is tested at several places and the majority decides.
const PROBES: usize = 3;

struct Ring {
    points: Vec<Point>,
    /// Twice the area, negative if clockwise.
    area: f64,
    low: Point,
    high: Point,
}

/// The index of each ring's shell and its own, with every shell just before its holes.
///
/// A hole belongs to the smallest shell around it, and is a shell itself if there is none.
pub(super) fn grouped(parts: &[&[PointBytes]]) -> Vec<(usize, usize)> {
    if parts.len() == 1 {
        return vec![(0, 0)];
    }
    let rings: Vec<Ring> = parts.iter().map(|part| Ring::new(part)).collect();
    let mut by_size: Vec<usize> = (0..rings.len()).collect();
    by_size.sort_by(|&a, &b| rings[a].area.abs().total_cmp(&rings[b].area.abs()));
    // Shells should run clockwise, but some writers reverse all. The largest ring is surely one.
    let is_clockwise = |ring: usize| rings[ring].area < 0.0;
    let shell_direction = by_size.last().is_some_and(|&largest| is_clockwise(largest));
    let (shells, mut holes): (Vec<usize>, Vec<usize>) =
        by_size.iter().partition(|&&ring| is_clockwise(ring) == shell_direction);
    holes.retain(|&hole| !rings[hole].points.is_empty());
    holes.sort_by(|&a, &b| rings[a].low[0].total_cmp(&rings[b].low[0]));

    let mut owners: Vec<usize> = (0..rings.len()).collect();
    for shell in shells {
        let ring = &rings[shell];
        let first = holes.partition_point(|&hole| rings[hole].low[0] < ring.low[0]);
        let near = holes[first..].iter().take_while(|&&hole| rings[hole].low[0] <= ring.high[0]);
        let near: Vec<usize> = near
            .copied()
            .filter(|&hole| owners[hole] == hole && ring.spans(&rings[hole]))
            .collect();
        let probes: Vec<Point> = near.iter().flat_map(|&hole| rings[hole].probes()).collect();
        for (hole, votes) in near.iter().zip(ring.encloses(&probes).chunks(PROBES)) {
            if 2 * votes.iter().filter(|&&inside| inside).count() > PROBES {
                owners[*hole] = shell;
            }
        }
    }
    let mut grouped: Vec<(usize, usize)> = owners.into_iter().zip(0..).collect();
    grouped.sort_by_key(|&(shell, ring)| (shell, ring != shell));
    grouped
}

impl Ring {
    fn new(part: &[PointBytes]) -> Self {
        let points: Vec<Point> = points(part).filter(|p| p.iter().all(|v| v.is_finite())).collect();
        let (mut low, mut high) = ([f64::INFINITY; 2], [f64::NEG_INFINITY; 2]);
        for [x, y] in &points {
            (low, high) = ([low[0].min(*x), low[1].min(*y)], [high[0].max(*x), high[1].max(*y)]);
        }
        Self { area: crate::write::doubled_area(&points), points, low, high }
    }

    fn spans(&self, other: &Self) -> bool {
        (0..2).all(|axis| self.low[axis] <= other.low[axis] && other.high[axis] <= self.high[axis])
    }

    /// The middles of edges, since it is at vertices that rings touch.
    fn probes(&self) -> [Point; PROBES] {
        let count = self.points.len();
        std::array::from_fn(|probe| {
            let edge = probe * (count - 1) / PROBES;
            let (a, b) = (self.points[edge], self.points[(edge + 1) % count]);
            [a[0].midpoint(b[0]), a[1].midpoint(b[1])]
        })
    }

    /// Whether each point is inside. One pass over the edges serves them all.
    fn encloses(&self, probes: &[Point]) -> Vec<bool> {
        let mut inside = vec![false; probes.len()];
        if probes.is_empty() {
            return inside;
        }
        let mut by_height: Vec<usize> = (0..probes.len()).collect();
        by_height.sort_by(|&a, &b| probes[a][1].total_cmp(&probes[b][1]));
        for (a, b) in self.points.iter().zip(self.points.iter().cycle().skip(1)) {
            let (bottom, top) = (a[1].min(b[1]), a[1].max(b[1]));
            let first = by_height.partition_point(|&probe| probes[probe][1] < bottom);
            for &probe in by_height[first..].iter().take_while(|&&probe| probes[probe][1] < top) {
                let [x, y] = probes[probe];
                inside[probe] ^= x < a[0] + (y - a[1]) / (b[1] - a[1]) * (b[0] - a[0]);
            }
        }
        inside
    }
}
