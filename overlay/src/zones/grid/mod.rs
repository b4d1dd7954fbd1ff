//! Exact point-in-polygon tests against a whole layer, through nested grids.
//!
//! A cell that no border crosses knows its zones. Any other cell lists the edges that may touch it,
//! and a point's ray to the east is tested against those alone. The crossings further east change
//! with the point's y only at the ends of listed edges, so they come down to one bit for each
//! polygon and a flag for each such end. Both follow from cell numbers, and so involve no rounding.
//!
//! The index is two arrays of words, which `zones.cuh` reads as they are.

mod build;

use std::sync::Arc;

use tilery_vector::{Point, Shapes};

use crate::exact::orient2d;
use crate::rect::Rect;

/// A grid has two to this power cells a side.
pub(crate) const SIDE_BITS: u32 = 4;
const SIDE: usize = 1 << SIDE_BITS;
/// Positions are numbered in this many bits across the layer, which leaves rounding far below a unit.
pub(crate) const POSITION_BITS: u32 = 40;

/// What the upper 30 bits of a cell's word are, by its lower two. A cell in no zone is zero.
const ZONE: u32 = 1;
const GRID: u32 = 2;
const LIST: u32 = 3;

/// The polygons of a layer, indexed for points.
///
/// A list has, for each polygon, `zone << 1 | parity`, the number of edges, and the edges. An edge is
/// `vertex << 2`, with a bit for each of its ends that lies in the cell's row and east of the cell.
#[derive(Debug)]
pub(crate) struct ZoneGrid {
    shapes: Arc<Shapes>,
    pub(crate) extent: Rect<f64>,
    pub(crate) scale: f64,
    /// The word of the cell that is the whole extent, and then each grid's cells, row by row.
    pub(crate) cells: Vec<u32>,
    /// Each list, after its length.
    pub(crate) lists: Vec<u32>,
}

impl ZoneGrid {
    /// A point's position. Each coordinate rises with the point's, which is all that exactness needs.
    #[inline]
    fn position(&self, point: Point) -> [f64; 2] {
        [(point[0] - self.extent.min[0]) * self.scale, (point[1] - self.extent.min[1]) * self.scale]
    }

    /// The word of the undivided cell that a point of the extent is in, and that cell's `size_bits`.
    #[inline]
    fn cell(&self, point: Point) -> (u32, u32) {
        let [x, y] = self.position(point).map(|position| position as i64 as usize);
        let (mut word, mut bits) = (self.cells[0], POSITION_BITS);
        while word & 3 == GRID {
            bits -= SIDE_BITS;
            word =
                self.cells[(word >> 2) as usize + (y >> bits) % SIDE * SIDE + (x >> bits) % SIDE];
        }
        (word, bits)
    }

    fn list(&self, word: u32) -> &[u32] {
        let at = (word >> 2) as usize;
        &self.lists[at + 1..][..self.lists[at] as usize]
    }

    /// Reports each zone that holds a point, once. A point on a border counts only `with_borders`.
    #[inline]
    pub(super) fn locate(&self, point: Point, with_borders: bool, mut found: impl FnMut(u32)) {
        if !self.extent.intersects(&Rect { min: point, max: point }) {
            return;
        }
        let (word, _) = self.cell(point);
        match word & 3 {
            ZONE => found(word >> 2),
            LIST => {
                let mut last = u32::MAX;
                for (header, edges) in polygons(self.list(word)) {
                    let (is_inside, is_on_border) = self.cross(point, header & 1 == 1, edges);
                    if (if is_on_border { with_borders } else { is_inside }) && header >> 1 != last
                    {
                        last = header >> 1;
                        found(last);
                    }
                }
            }
            _ => {}
        }
    }

    /// Whether a point's ray crosses a polygon an odd number of times, and whether it starts on it.
    #[inline]
    fn cross(&self, point: Point, mut is_odd: bool, edges: &[u32]) -> (bool, bool) {
        let points = self.shapes.points();
        for &edge in edges {
            let [a, b] = [points[(edge >> 2) as usize], points[(edge >> 2) as usize + 1]];
            let (turn, is_above) = (orient2d(a, b, point), [a[1] > point[1], b[1] > point[1]]);
            if turn == 0.0 && Rect::around(&[a, b]).intersects(&Rect { min: point, max: point }) {
                return (is_odd, true);
            }
            is_odd ^= (is_above[0] != is_above[1]) & ((turn > 0.0) == is_above[1]);
            is_odd ^= (is_above[0] & (edge & 1 != 0)) ^ (is_above[1] & (edge & 2 != 0));
        }
        (is_odd, false)
    }

    /// Whether a bounding box is plainly far from every border: all its points have the same zones.
    pub(super) fn is_clear(&self, rect: &Rect<f64>) -> bool {
        if !self.extent.contains(rect) {
            return !self.extent.intersects(rect);
        }
        let (word, bits) = self.cell(rect.min);
        let number = |corner| self.position(corner).map(|position| position as i64 >> bits);
        number(rect.min) == number(rect.max)
            && (word & 3 != LIST || edge_count(self.list(word)) == 0)
    }
}

/// Each polygon of a list: its first word, and its edges.
#[inline]
fn polygons(mut list: &[u32]) -> impl Iterator<Item = (u32, &[u32])> {
    std::iter::from_fn(move || {
        let (&[header, count], rest) = list.split_first_chunk()?;
        let edges;
        (edges, list) = rest.split_at(count as usize);
        Some((header, edges))
    })
}

fn edge_count(list: &[u32]) -> usize {
    polygons(list).map(|(_, edges)| edges.len()).sum()
}

#[cfg(test)]
mod tests {
    use tilery_vector::{GeometryType, PathKind};

    use super::*;
    use crate::indexed::{IndexedFeatures, Location};

    /// Rings that cross themselves and each other, on a lattice so that many points are on borders.
    fn tangles(random: &mut fastrand::Rng, place: impl Fn(i32, i32) -> Point) -> Shapes {
        let mut shapes = Shapes::default();
        for _ in 0..random.usize(1..12) {
            let (x, y, size) = (random.i32(0..64), random.i32(0..64), 1 << random.u32(0..7));
            for kind in [PathKind::Shell, PathKind::Hole].into_iter().take(random.usize(1..3)) {
                let count = random.usize(1..12);
                let vertex = |_| place(x + random.i32(0..=size), y + random.i32(0..=size));
                shapes.push_path(kind, (0..count).map(vertex));
            }
            shapes.end_feature(GeometryType::Polygon);
        }
        shapes
    }

    #[test]
    fn points_are_located_as_by_a_ray_across_the_whole_polygon() {
        let (mut random, mut counts) = (fastrand::Rng::with_seed(1), [0; 3]);
        for round in 0..40 {
            let (step, origin) = [(1.0, 0.0), (0.1, -73.9), (1e-9, 5e6), (1e300, 0.0)][round % 4];
            let place = |x: i32, y: i32| [x, y].map(|steps| origin + f64::from(steps) * step);
            let mut shapes = tangles(&mut random, place);
            if round % 3 == 0 {
                // An outlier leaves the others a tiny part of the extent.
                shapes.push_path(PathKind::Shell, [place(-9_000_000, 0), place(-9_000_000, 9)]);
                shapes.end_feature(GeometryType::Polygon);
            }
            let (grid, plain) =
                (ZoneGrid::new(Arc::new(shapes.clone())), IndexedFeatures::new(&shapes));
            let lattice: Vec<_> =
                (0..3000).map(|_| place(random.i32(-1..130), random.i32(-1..130))).collect();
            let nudged = shapes.points().iter().flat_map(|&[x, y]| {
                [[x, y], [x.next_up(), y], [x, y.next_down()], [x.next_down(), y.next_up()]]
            });
            for point in nudged.chain(lattice) {
                let locations: Vec<_> = (0..shapes.len())
                    .map(|zone| plain.get(zone).locate_in_polygons(point))
                    .collect();
                locations.iter().for_each(|&location| counts[location as usize] += 1);
                for (with_borders, least) in [(true, Location::Boundary), (false, Location::Inside)]
                {
                    let mut found = Vec::new();
                    grid.locate(point, with_borders, |zone| found.push(zone as usize));
                    let due: Vec<_> =
                        (0..shapes.len()).filter(|&zone| locations[zone] >= least).collect();
                    assert_eq!(found, due, "round {round}, {point:?}");
                }
            }
        }
        assert!(counts.iter().all(|&count| count > 2000), "{counts:?}");
    }
}
