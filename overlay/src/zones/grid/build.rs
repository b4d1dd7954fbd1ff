//! Builds the nested grids, by dividing the cells that have the most edges while there is room.

use std::collections::BinaryHeap;
use std::sync::Arc;

use rayon::prelude::*;
use tilery_vector::{PathKind, Shapes};

use super::{GRID, LIST, POSITION_BITS, SIDE, SIDE_BITS, ZONE, ZoneGrid, edge_count, polygons};
use crate::rect::Rect;

/// How far an edge is taken to reach beyond its computed course, in units of position.
const MARGIN: f64 = 1.0;
/// A cell with more edges than this gets a grid of its own, while there is room.
const MAX_EDGES: usize = 8;
/// The room for grids and lists, in words: for each vertex, at least, and at most.
const WORDS_PER_VERTEX: usize = 8;
const WORDS: [usize; 2] = [1 << 22, 1 << 29];
/// This many cells are divided at a time.
const CELLS_PER_WAVE: usize = 512;
/// A list of twice this many words is divided in parts, each on its own thread.
const WORDS_PER_TASK: usize = 1 << 13;
/// A part may take this many times its share of the room.
const PART_SLACK: usize = 4;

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

/// The children of a cell. Their lists and slots are numbered from zero.
struct Division {
    /// The words of room that they take.
    used: usize,
    cells: Vec<u32>,
    lists: Vec<u32>,
    pending: Vec<Pending>,
}

fn no_children() -> Vec<Vec<u32>> {
    vec![Vec::new(); SIDE * SIDE]
}

impl ZoneGrid {
    pub(in crate::zones) fn new(shapes: Arc<Shapes>) -> Self {
        let extent = Rect::around(shapes.points());
        let side = (extent.max[0] - extent.min[0]).max(extent.max[1] - extent.min[1]);
        let scale = ((1_u64 << POSITION_BITS) - 2) as f64 / side;
        let scale = if scale.is_finite() { scale } else { 0.0 };
        let mut room = (WORDS_PER_VERTEX * shapes.points().len()).clamp(WORDS[0], WORDS[1]);
        let list = whole_list(&shapes);
        let mut grid = Self { shapes, extent, scale, cells: vec![0], lists: Vec::new() };
        // Growing would copy them on one thread, and pages that stay unused take no memory.
        grid.cells.reserve(WORDS[0]);
        grid.lists.reserve(WORDS[0]);
        let (edges, size_bits) = (edge_count(&list), POSITION_BITS);
        let mut pending =
            BinaryHeap::from([Pending { edges, size_bits, slot: 0, corner: [0; 2], list }]);
        let mut children = no_children();
        while !pending.is_empty() && room > 0 {
            // Cells are divided in parallel, each within a share of the room.
            let wave: Vec<_> = std::iter::from_fn(|| pending.pop()).take(CELLS_PER_WAVE).collect();
            let weight = |cell: &Pending| cell.list.len() + SIDE * SIDE;
            let total: usize = wave.iter().map(weight).sum();
            let divisions = wave.par_iter().with_min_len(1 + wave.len() / 64);
            let divisions = divisions.map_init(no_children, |children, cell| {
                grid.division(cell, children, 2 * room * weight(cell) / total)
            });
            let divisions: Vec<_> = divisions.collect();
            for (cell, division) in wave.iter().zip(divisions) {
                let division = division.or_else(|| grid.division(cell, &mut children, room));
                if let Some(division) = division.filter(|division| division.used <= room) {
                    room = room + cell.list.len() - division.used;
                    grid.add_grid(cell, division, &mut pending);
                } else {
                    // Once one division has not fitted, trying each of the others would take long.
                    room = if cell.is_worth_dividing() { 0 } else { room };
                    grid.cells[cell.slot] = store(&cell.list, &mut grid.lists);
                }
            }
        }
        for cell in pending {
            grid.cells[cell.slot] = store(&cell.list, &mut grid.lists);
        }
        grid
    }

    /// A cell's children, unless it needs none or they exceed `room`. `children` is only a buffer.
    fn division(&self, cell: &Pending, children: &mut [Vec<u32>], room: usize) -> Option<Division> {
        if !cell.is_worth_dividing() || room == 0 {
            return None;
        }
        let in_parts = self.divide_in_parts(cell, children, room);
        let used = in_parts.or_else(|| self.divide((cell, &cell.list), children, room))?;
        let (mut lists, mut pending, size_bits) =
            (Vec::new(), Vec::new(), cell.size_bits - SIDE_BITS);
        let word = |(slot, list): (usize, &Vec<u32>)| {
            let edges = edge_count(list);
            if edges <= MAX_EDGES {
                return store(list, &mut lists);
            }
            let steps = [slot % SIDE, slot / SIDE].map(|step| (step as i64) << size_bits);
            let corner = [cell.corner[0] + steps[0], cell.corner[1] + steps[1]];
            pending.push(Pending { edges, size_bits, slot, corner, list: list.clone() });
            0
        };
        let cells = children.iter().enumerate().map(word).collect();
        Some(Division { used, cells, lists, pending })
    }

    /// Gives a cell a grid of its children, of which those with many edges become pending.
    fn add_grid(&mut self, cell: &Pending, division: Division, pending: &mut BinaryHeap<Pending>) {
        let (first_slot, first_list) = (self.cells.len(), self.lists.len() as u32);
        self.cells[cell.slot] = (first_slot as u32) << 2 | GRID;
        let moved = |&word: &u32| if word & 3 == LIST { word + (first_list << 2) } else { word };
        self.cells.extend(division.cells.iter().map(moved));
        self.lists.extend_from_slice(&division.lists);
        for child in division.pending {
            pending.push(Pending { slot: first_slot + child.slot, ..child });
        }
    }

    /// As [`Self::divide`] for a long list, on several threads. `None` for a short one, and if a part
    /// takes far more than its share of the room.
    fn divide_in_parts(
        &self,
        cell: &Pending,
        children: &mut [Vec<u32>],
        room: usize,
    ) -> Option<usize> {
        if cell.list.len() < 2 * WORDS_PER_TASK {
            return None;
        }
        let (mut parts, mut start, mut end) = (Vec::new(), 0, 0);
        for (_, edges) in polygons(&cell.list) {
            end += 2 + edges.len();
            if end - start >= WORDS_PER_TASK || end == cell.list.len() {
                parts.push(&cell.list[start..end]);
                start = end;
            }
        }
        let divided = parts.into_par_iter().map(|part| {
            let share = PART_SLACK * room * part.len().max(WORDS_PER_TASK) / cell.list.len();
            let mut lists = no_children();
            let used = self.divide((cell, part), &mut lists, share.min(room))?;
            Some((used - SIDE * SIDE, lists))
        });
        let divided: Vec<_> = divided.collect::<Option<_>>()?;
        children.par_iter_mut().enumerate().for_each(|(child, list)| {
            list.clear();
            list.reserve(divided.iter().map(|(_, lists)| lists[child].len()).sum());
            divided.iter().for_each(|(_, lists)| list.extend_from_slice(&lists[child]));
        });
        Some(SIDE * SIDE + divided.iter().map(|(used, _)| used).sum::<usize>())
    }

    /// Makes the lists of a cell's children from some polygons of its list. Returns the words that they
    /// take, unless that exceeds `room`.
    fn divide(
        &self,
        (cell, list): (&Pending, &[u32]),
        children: &mut [Vec<u32>],
        room: usize,
    ) -> Option<usize> {
        let (points, bits) = (self.shapes.points(), cell.size_bits - SIDE_BITS);
        let number = |position: f64, axis: usize| (position as i64 - cell.corner[axis]) >> bits;
        let within = |first: i64, last: i64| first.max(0)..=last.min(SIDE as i64 - 1);
        let (mut used, mut headers) = (children.len(), [0; SIDE * SIDE]);
        children.iter_mut().for_each(Vec::clear);
        for (header, edges) in polygons(list) {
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
}

/// The word of a cell that is not divided. Its list, if it needs one, is added to `lists`.
fn store(list: &[u32], lists: &mut Vec<u32>) -> u32 {
    match *list {
        [] => 0,
        [header, 0] if header & 1 == 1 => header >> 1 << 2 | ZONE,
        _ => {
            let word = (lists.len() as u32) << 2 | LIST;
            lists.push(list.len() as u32);
            lists.extend_from_slice(list);
            word
        }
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
    let (mut list, mut header) =
        (Vec::with_capacity(shapes.points().len() + shapes.path_kinds().len()), 0);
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
