//! Assigns each hole to its exterior ring. A Shapefile lists a shape's rings in any order.

use tilery_config::Excess;
use tilery_geo::Bounds;

use super::holes::Holes;
use crate::Point;
use crate::error::Result;
use crate::plane::{bounds_of, doubled_area};
use crate::read::binary::{PointBytes, points};

/// A hole may touch its exterior ring, so it is tested at several points and the majority decides.
const PROBES: usize = 3;
/// Only rings that are tangled on purpose need more tests than this for each vertex.
const STEPS_PER_POINT: usize = 4096;
/// What sorting one hole's probes costs, in tests.
const STEPS_PER_HOLE: usize = 64;
/// The approximate memory for each ring while rings are matched.
pub(super) const BYTES_PER_RING: usize = 128;

struct Ring {
    points: Vec<Point>,
    /// Twice the area, negative if clockwise.
    area: f64,
    low: Point,
    high: Point,
}

/// Pairs of an exterior ring's index and a ring's index, with each exterior ring just before its holes.
///
/// A hole belongs to the smallest exterior ring around it, and becomes one itself if there is none.
pub(super) fn grouped(parts: &[&[PointBytes]]) -> Result<Vec<(usize, usize)>> {
    if parts.len() == 1 {
        return Ok(vec![(0, 0)]);
    }
    let rings: Vec<Ring> = parts.iter().map(|part| Ring::new(part)).collect();
    let mut by_size: Vec<usize> = (0..rings.len()).collect();
    by_size.sort_by(|&a, &b| rings[a].area.abs().total_cmp(&rings[b].area.abs()));
    // Exterior rings should run clockwise, but some writers reverse all. The largest ring is surely one.
    let is_clockwise = |ring: usize| rings[ring].area < 0.0;
    let shell_direction = by_size.last().is_some_and(|&largest| is_clockwise(largest));
    let (shells, holes): (Vec<usize>, Vec<usize>) =
        by_size.iter().partition(|&&ring| is_clockwise(ring) == shell_direction);
    let holes = holes.into_iter().filter(|&hole| !rings[hole].points.is_empty());
    let mut holes = Holes::new(holes.map(|hole| (rings[hole].low, hole)).collect());

    let mut owners: Vec<usize> = (0..rings.len()).collect();
    let mut steps_left =
        STEPS_PER_POINT * rings.iter().map(|ring| ring.points.len()).sum::<usize>();
    for shell in shells {
        let ring = &rings[shell];
        let mut near = holes.within([ring.low, ring.high]);
        spend(&mut steps_left, STEPS_PER_HOLE * near.len())?;
        near.retain(|&(_, hole)| ring.spans(&rings[hole]));
        let probes: Vec<Point> = near.iter().flat_map(|&(_, hole)| rings[hole].probes()).collect();
        let inside = ring.encloses(&probes, &mut steps_left)?;
        for (&(node, hole), votes) in near.iter().zip(inside.chunks(PROBES)) {
            if 2 * votes.iter().filter(|&&inside| inside).count() > PROBES {
                owners[hole] = shell;
                holes.remove(node);
            }
        }
    }
    let mut grouped: Vec<(usize, usize)> = owners.into_iter().zip(0..).collect();
    grouped.sort_by_key(|&(shell, ring)| (shell, ring != shell));
    Ok(grouped)
}

fn spend(steps_left: &mut usize, steps: usize) -> Result<()> {
    *steps_left = steps_left.checked_sub(steps).ok_or_else(|| {
        Excess(format!(
            "matching its holes to shells takes over {STEPS_PER_POINT} tests for each vertex, which \
             is the limit; split it, or convert the file to another format"
        ))
    })?;
    Ok(())
}

impl Ring {
    fn new(part: &[PointBytes]) -> Self {
        let points: Vec<Point> = points(part).filter(|p| p.iter().all(|v| v.is_finite())).collect();
        let Bounds { west, south, east, north } = bounds_of(&points);
        Self { area: doubled_area(&points), points, low: [west, south], high: [east, north] }
    }

    fn spans(&self, other: &Self) -> bool {
        (0..2).all(|axis| self.low[axis] <= other.low[axis] && other.high[axis] <= self.high[axis])
    }

    /// The points at which a hole is tested: midpoints of edges, since rings touch at vertices.
    fn probes(&self) -> [Point; PROBES] {
        let count = self.points.len();
        std::array::from_fn(|probe| {
            let edge = probe * (count - 1) / PROBES;
            let (a, b) = (self.points[edge], self.points[(edge + 1) % count]);
            [a[0].midpoint(b[0]), a[1].midpoint(b[1])]
        })
    }

    /// Whether each point is inside. One pass over the edges serves them all.
    fn encloses(&self, probes: &[Point], steps_left: &mut usize) -> Result<Vec<bool>> {
        let mut inside = vec![false; probes.len()];
        if probes.is_empty() {
            return Ok(inside);
        }
        let mut by_height: Vec<usize> = (0..probes.len()).collect();
        by_height.sort_by(|&a, &b| probes[a][1].total_cmp(&probes[b][1]));
        for (a, b) in self.points.iter().zip(self.points.iter().cycle().skip(1)) {
            let (bottom, top) = (a[1].min(b[1]), a[1].max(b[1]));
            let first = by_height.partition_point(|&probe| probes[probe][1] < bottom);
            let level = by_height[first..].partition_point(|&probe| probes[probe][1] < top);
            spend(steps_left, level)?;
            for &probe in &by_height[first..first + level] {
                let [x, y] = probes[probe];
                inside[probe] ^= x < a[0] + (y - a[1]) / (b[1] - a[1]) * (b[0] - a[0]);
            }
        }
        Ok(inside)
    }
}
