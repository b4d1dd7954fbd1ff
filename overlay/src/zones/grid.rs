//! Exact point-in-polygon tests against a whole layer, through nested grids.
//!
//! A cell that no border crosses knows its zones. Any other cell lists the edges that may touch it,
//! and a point's ray to the east is tested against those alone. The crossings further east change
//! with the point's y only at the ends of listed edges, so they come down to one bit for each
//! polygon and a flag for each such end. Both follow from cell numbers, and so involve no rounding.
//!
//! The index is two arrays of words, which `zones.cuh` reads as they are.

use std::collections::BinaryHeap;
use std::sync::Arc;

use rayon::prelude::*;
use tilery_vector::{PathKind, Point, Shapes};

use crate::exact::orient2d;
use crate::rect::Rect;

/// A grid has two to this power cells a side.
pub(crate) const SIDE_BITS: u32 = 4;
const SIDE: usize = 1 << SIDE_BITS;
/// Positions are numbered in this many bits across the layer, which leaves rounding far below a unit.
pub(crate) const POSITION_BITS: u32 = 40;
/// How far an edge is taken to reach beyond its computed course, in units of position.
const MARGIN: f64 = 1.0;
/// A cell with more edges than this gets a grid of its own, while there is room.
const MAX_EDGES: usize = 8;
/// The room for grids and lists, in words: for each vertex, at least, and at most.
const WORDS_PER_VERTEX: usize = 8;
const WORDS: [usize; 2] = [1 << 22, 1 << 29];
/// This many cells are divided at a time.
const CELLS_PER_WAVE: usize = 512;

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

/// A cell that may yet be divided. The order puts the one with the most edges first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Pending {
    edges: usize,
    /// The cell's side is two to this power.
    size_bits: u32,
    slot: usize,
    corner: [i64; 2],
    list: Vec<u32>,
}

impl Pending {
    fn is_worth_dividing(&self) -> bool {
        self.edges > MAX_EDGES && self.size_bits > SIDE_BITS
    }
}

/// The children of a cell.
struct Division {
    /// The words of room that they take.
    used: usize,
    /// Their lists, one after the other.
    lists: Vec<u32>,
    /// The length of each list, and its number of edges.
    sizes: Vec<(usize, usize)>,
}

impl ZoneGrid {
    pub(super) fn new(shapes: Arc<Shapes>) -> Self {
        let extent = Rect::around(shapes.points());
        let side = (extent.max[0] - extent.min[0]).max(extent.max[1] - extent.min[1]);
        let scale = ((1_u64 << POSITION_BITS) - 2) as f64 / side;
        let scale = if scale.is_finite() { scale } else { 0.0 };
        let mut room = (WORDS_PER_VERTEX * shapes.points().len()).clamp(WORDS[0], WORDS[1]);
        let list = whole_list(&shapes);
        let mut grid = Self { shapes, extent, scale, cells: vec![0], lists: Vec::new() };
        let (edges, size_bits) = (edge_count(&list), POSITION_BITS);
        let mut pending =
            BinaryHeap::from([Pending { edges, size_bits, slot: 0, corner: [0; 2], list }]);
        let no_children = || vec![Vec::new(); SIDE * SIDE];
        let mut children = no_children();
        while !pending.is_empty() {
            // Cells are divided in parallel, each within a share of the room.
            let wave: Vec<_> = std::iter::from_fn(|| pending.pop()).take(CELLS_PER_WAVE).collect();
            let weight = |cell: &Pending| cell.list.len() + SIDE * SIDE;
            let total: usize = wave.iter().map(weight).sum();
            let divisions = wave.par_iter().with_min_len(1 + wave.len() / 32);
            let divisions = divisions.map_init(no_children, |children, cell| {
                grid.division(cell, children, room * weight(cell) / total)
            });
            let divisions: Vec<_> = divisions.collect();
            for (cell, division) in wave.iter().zip(divisions) {
                let division = division.or_else(|| grid.division(cell, &mut children, room));
                if let Some(division) = division.filter(|division| division.used <= room) {
                    room = room + cell.list.len() - division.used;
                    grid.add_grid(cell, &division, &mut pending);
                } else {
                    // Once one division has not fitted, trying each of the others would take long.
                    room = if cell.is_worth_dividing() { 0 } else { room };
                    grid.cells[cell.slot] = grid.store(&cell.list);
                }
            }
        }
        grid
    }

    /// A cell's children, unless it needs none or they exceed `room`. `children` is only a buffer.
    fn division(&self, cell: &Pending, children: &mut [Vec<u32>], room: usize) -> Option<Division> {
        let used = cell.is_worth_dividing().then(|| self.divide(cell, children, room))??;
        let sizes = children.iter().map(|list| (list.len(), edge_count(list))).collect();
        Some(Division { used, lists: children.concat(), sizes })
    }

    /// Gives a cell a grid of its children, of which those with many edges become pending.
    fn add_grid(&mut self, cell: &Pending, division: &Division, pending: &mut BinaryHeap<Pending>) {
        self.cells[cell.slot] = (self.cells.len() as u32) << 2 | GRID;
        let (mut rest, size_bits) = (&division.lists[..], cell.size_bits - SIDE_BITS);
        for (child, &(len, edges)) in division.sizes.iter().enumerate() {
            let list;
            (list, rest) = rest.split_at(len);
            let word = if edges > MAX_EDGES {
                let steps = [child % SIDE, child / SIDE].map(|step| (step as i64) << size_bits);
                let corner = [cell.corner[0] + steps[0], cell.corner[1] + steps[1]];
                let slot = self.cells.len();
                pending.push(Pending { edges, size_bits, slot, corner, list: list.to_vec() });
                0
            } else {
                self.store(list)
            };
            self.cells.push(word);
        }
    }

    /// The word of a cell that is not divided.
    fn store(&mut self, list: &[u32]) -> u32 {
        match *list {
            [] => 0,
            [header, 0] if header & 1 == 1 => header >> 1 << 2 | ZONE,
            _ => {
                let word = (self.lists.len() as u32) << 2 | LIST;
                self.lists.push(list.len() as u32);
                self.lists.extend_from_slice(list);
                word
            }
        }
    }

    /// A point's position. Each coordinate rises with the point's, which is all that exactness needs.
    #[inline]
    fn position(&self, point: Point) -> [f64; 2] {
        [(point[0] - self.extent.min[0]) * self.scale, (point[1] - self.extent.min[1]) * self.scale]
    }

    /// Makes the lists of a cell's children. Returns the words that they take, unless that exceeds `room`.
    fn divide(&self, cell: &Pending, children: &mut [Vec<u32>], room: usize) -> Option<usize> {
        let (points, bits) = (self.shapes.points(), cell.size_bits - SIDE_BITS);
        let number = |position: f64, axis: usize| (position as i64 - cell.corner[axis]) >> bits;
        let within = |first: i64, last: i64| first.max(0)..=last.min(SIDE as i64 - 1);
        let (mut used, mut headers) = (children.len(), [0; SIDE * SIDE]);
        children.iter_mut().for_each(Vec::clear);
        for (header, edges) in polygons(&cell.list) {
            // For each row, a bit for each column.
            let mut parities = [if header & 1 == 1 { u16::MAX } else { 0 }; SIDE];
            let mut touched = [0_u16; SIDE];
            for &edge in edges {
                let vertex = (edge >> 2) as usize;
                let ends = [points[vertex], points[vertex + 1]].map(|end| self.position(end));
                let [columns, rows] = [0, 1].map(|axis| ends.map(|end| number(end[axis], axis)));
                for end in (0..2).filter(|end| edge >> end & 1 == 1) {
                    parities[..rows[end] as usize].iter_mut().for_each(|row| *row = !*row);
                }
                for row in within(rows[0].min(rows[1]), rows[0].max(rows[1])) {
                    let band = [row, row + 1].map(|row| (cell.corner[1] + (row << bits)) as f64);
                    let [first, last] = reach(ends, band).map(|x| number(x, 0));
                    let row_index = row as usize;
                    if (rows[0] > row) != (rows[1] > row) {
                        parities[row_index] ^= ((1_u32 << first.clamp(0, SIDE as i64)) - 1) as u16;
                    }
                    for column in within(first, last) {
                        let child = row_index * SIDE + column as usize;
                        if touched[row_index] >> column & 1 == 0 {
                            touched[row_index] |= 1 << column;
                            headers[child] = children[child].len();
                            children[child].extend([0, 0]);
                        }
                        let flag =
                            |end: usize| u32::from(rows[end] == row && columns[end] > column);
                        children[child].push(edge & !3 | flag(1) << 1 | flag(0));
                        used += 1;
                    }
                }
                if used > room {
                    return None;
                }
            }
            for row in 0..SIDE {
                let mut columns = touched[row] | parities[row];
                while columns != 0 {
                    let column = columns.trailing_zeros() as usize;
                    let (list, at) =
                        (&mut children[row * SIDE + column], headers[row * SIDE + column]);
                    if touched[row] >> column & 1 == 0 {
                        list.extend([header | 1, 0]);
                    } else {
                        list[at] = header & !1 | u32::from(parities[row] >> column & 1);
                        list[at + 1] = (list.len() - at - 2) as u32;
                    }
                    (columns, used) = (columns & (columns - 1), used + 2);
                }
            }
            if used > room {
                return None;
            }
        }
        Some(used)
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

/// The least and the greatest x that an edge may have between two values of y.
fn reach([a, b]: [[f64; 2]; 2], [south, north]: [f64; 2]) -> [f64; 2] {
    let (west, east, rise) = (a[0].min(b[0]), a[0].max(b[0]), b[1] - a[1]);
    if rise.abs() <= MARGIN {
        return [west, east];
    }
    let x_at = |y: f64| a[0] + ((y - a[1]) / rise).clamp(0.0, 1.0) * (b[0] - a[0]);
    let ends = [x_at(south - MARGIN), x_at(north + MARGIN)];
    [(ends[0].min(ends[1]) - MARGIN).max(west), (ends[0].max(ends[1]) + MARGIN).min(east)]
}

/// The list of the cell that holds everything.
fn whole_list(shapes: &Shapes) -> Vec<u32> {
    let (mut list, mut header) = (Vec::new(), 0);
    for zone in 0..shapes.len() {
        for path in shapes.path_range(zone).filter(|&path| shapes.path_kinds()[path].is_ring()) {
            if shapes.path_kinds()[path] == PathKind::Shell {
                header = list.len();
                list.extend([(zone as u32) << 1, 0]);
            }
            let vertices = shapes.point_range(path);
            list.extend((vertices.start..vertices.end - 1).map(|vertex| (vertex as u32) << 2));
            list[header + 1] = (list.len() - header - 2) as u32;
        }
    }
    list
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
    use tilery_vector::GeometryType;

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
