//! Snaps polygons to the grid and repairs them.

use tilery_vector::{PathKind, Shapes};

use crate::Cancel;
use crate::areas::{Areas, doubled_area, ring_edges};
use crate::boolean::{Boolean, union_of};
use crate::grid::Grid;
use crate::validity::ValidityChecker;

/// Snaps and repairs features, reusing its buffers from one to the next.
#[derive(Default)]
pub(crate) struct Snapper {
    rings: Areas,
    checker: ValidityChecker,
}

impl Snapper {
    /// One feature's polygons, made valid.
    pub(crate) fn feature(shapes: &Shapes, feature: usize, grid: &Grid) -> Areas {
        let mut out = Areas::default();
        Self::default().push(shapes, feature, grid, &mut out);
        out
    }

    /// Adds a feature's polygons to `out` as one valid feature. Returns whether they were invalid.
    pub(crate) fn push(
        &mut self,
        shapes: &Shapes,
        feature: usize,
        grid: &Grid,
        out: &mut Areas,
    ) -> bool {
        let has_lost_rings = self.read(shapes, feature, grid);
        if self.checker.is_certainly_valid(&self.rings) {
            out.append(&self.rings);
            return has_lost_rings;
        }
        let repaired = fill(&self.rings);
        out.append(&repaired);
        has_lost_rings || measures(&repaired) != measures(&self.rings)
    }

    /// Snaps and orients the rings. Returns whether any had fewer than three nodes.
    fn read(&mut self, shapes: &Shapes, feature: usize, grid: &Grid) -> bool {
        let rings = &mut self.rings;
        rings.nodes.clear();
        rings.are_holes.clear();
        rings.ring_offsets.truncate(1);
        rings.feature_offsets.truncate(1);
        let (mut has_lost_rings, mut has_shell) = (false, false);
        for (kind, points) in shapes.paths(feature).filter(|(kind, _)| kind.is_ring()) {
            let (start, is_hole) = (rings.nodes.len(), kind == PathKind::Hole);
            let mut previous = grid.node(points[0]);
            // The ring ends where it began, so its first point need not be kept.
            for node in points[1..].iter().map(|&point| grid.node(point)) {
                if node != previous {
                    rings.nodes.push(node);
                }
                previous = node;
            }
            let ring = &mut rings.nodes[start..];
            has_shell = if is_hole { has_shell } else { ring.len() > 2 };
            if ring.len() <= 2 || !has_shell {
                rings.nodes.truncate(start);
                has_lost_rings = true;
                continue;
            }
            if (doubled_area(ring) < 0) == is_hole {
                ring.rotate_right(1);
            } else {
                ring.reverse();
            }
            rings.push_ring([], is_hole);
        }
        rings.end_feature();
        has_lost_rings
    }
}

/// Fills each polygon by the even-odd rule, and unites them.
fn fill(rings: &Areas) -> Areas {
    let mut polygons = Vec::new();
    let mut first = 0;
    for roles in rings.are_holes.chunk_by(|_, &is_hole| is_hole) {
        let mut boolean = Boolean::new();
        (first..first + roles.len()).for_each(|ring| boolean.add_subject(rings.ring(ring)));
        polygons.push(boolean.even_odd());
        first += roles.len();
    }
    union_of(polygons, &Cancel::default())
}

/// The ring count, hole count, area and Manhattan length, which filling changes only if it repairs
/// something.
fn measures(feature: &Areas) -> (usize, usize, i128, i128) {
    let rings = || feature.rings(0).map(|ring| feature.ring(ring));
    let length = |(a, b): ([i64; 2], [i64; 2])| (a[0] - b[0]).abs() + (a[1] - b[1]).abs();
    (
        feature.are_holes.len(),
        feature.are_holes.iter().filter(|&&is_hole| is_hole).count(),
        rings().map(doubled_area).fold(0, i128::wrapping_add),
        rings().flat_map(ring_edges).map(length).map(i128::from).sum(),
    )
}
