//! Clips paths to a tile and rounds them to its integer coordinates.

use i_overlay::i_float::int::point::IntPoint;
use tilery_geo::Bounds;

use super::MvtTile;
use crate::Point;
use crate::plane::{clip_line, crossing, sides, sides_beyond};

/// A position in a tile, from its top left corner.
pub(super) type Cell = IntPoint<i32>;

/// Clips one copy of the world to a tile.
pub(super) struct TileClipper {
    window: Bounds,
    corner: Point,
    scale: Point,
    /// Coordinates are multiples of this, which is a power of two.
    step: i32,
}

impl TileClipper {
    pub(super) fn new(tile: &Bounds, shift: f64, step: u32) -> Self {
        let extent = f64::from(MvtTile::EXTENT);
        let scale = [extent / (tile.east - tile.west), extent / (tile.south - tile.north)];
        let moved = Bounds { west: tile.west - shift, east: tile.east - shift, ..*tile };
        let window = MvtTile::buffered(&moved);
        Self { window, corner: [moved.west, moved.north], scale, step: step as i32 }
    }

    /// An exterior ring of one cell at the start of a path, if all of the path is within the buffer.
    pub(super) fn cell_square(&self, path: &[Point]) -> Option<[Cell; 4]> {
        let is_within = path.iter().all(|&point| sides_beyond(&self.window, point) == 0);
        let start = self.cell(*path.first().filter(|_| is_within)?);
        let [x, y] =
            [start.x, start.y].map(|at| at.min((MvtTile::EXTENT + MvtTile::BUFFER - 1) as i32));
        Some([(x, y), (x + 1, y), (x + 1, y + 1), (x, y + 1)].map(|(x, y)| Cell::new(x, y)))
    }

    pub(super) fn points(&self, points: &[Point]) -> impl Iterator<Item = Cell> {
        let within = points.iter().filter(|&&point| sides_beyond(&self.window, point) == 0);
        within.map(|&point| self.cell(point))
    }

    /// The pieces of a line that are in the tile and longer than a cell.
    pub(super) fn lines(&self, line: &[Point]) -> impl Iterator<Item = Vec<Cell>> {
        let pieces = clip_line(line, &self.window).into_iter();
        pieces.map(|piece| self.cells(&piece)).filter(|cells| cells.len() > 1)
    }

    /// A ring within the tile, left open. Where it went outside, it runs along the buffer's border.
    pub(super) fn ring(&self, ring: &[Point]) -> Vec<Cell> {
        let (mut points, crossed) = self.shortened(ring);
        for (bit, side) in sides(&self.window).into_iter().enumerate() {
            if crossed >> bit & 1 == 1 {
                points = clip_ring(&points, side);
            }
        }
        let mut cells = self.cells(&points);
        while cells.len() > 2
            && is_on_the_way(cells[cells.len() - 2], cells[cells.len() - 1], cells[0])
        {
            cells.pop();
        }
        if cells.len() > 2 && is_on_the_way(cells[cells.len() - 1], cells[0], cells[1]) {
            cells.remove(0);
        }
        cells
    }

    /// A ring with only the ends of each run that stays beyond one side, and the sides it passes.
    ///
    /// This is the only pass over the whole of a large ring.
    fn shortened(&self, ring: &[Point]) -> (Vec<Point>, u8) {
        let (mut kept, mut crossed, mut rest) = (Vec::new(), 0, ring);
        while let Some((&first, after)) = rest.split_first() {
            kept.push(first);
            rest = after;
            let beyond = sides_beyond(&self.window, first);
            if beyond != 0 {
                let (axis, level, outward) = sides(&self.window)[beyond.trailing_zeros() as usize];
                let is_beyond = |point: &&Point| point[axis] * outward > level * outward;
                let (run, after) = rest.split_at(rest.iter().take_while(is_beyond).count());
                kept.extend(run.last());
                crossed |= beyond | run.last().map_or(0, |&last| sides_beyond(&self.window, last));
                rest = after;
            }
        }
        (kept, crossed)
    }

    fn cell(&self, point: Point) -> Cell {
        let (min, max) = (-(MvtTile::BUFFER as i32), (MvtTile::EXTENT + MvtTile::BUFFER) as i32);
        let [x, y] = [0, 1].map(|axis| {
            let exact = (point[axis] - self.corner[axis]) * self.scale[axis];
            // Counted from the buffer's edge it is positive, so that the cast rounds halves one way.
            let rounded = (exact - f64::from(min) + 0.5 * f64::from(self.step)) as i32;
            (rounded & -self.step).clamp(0, max - min) + min
        });
        Cell::new(x, y)
    }

    /// The cells of a path, without those that repeat or lie on the way to the next.
    fn cells(&self, path: &[Point]) -> Vec<Cell> {
        let mut cells: Vec<Cell> = Vec::with_capacity(path.len());
        for cell in path.iter().map(|&point| self.cell(point)) {
            match &mut cells[..] {
                [.., last] if *last == cell => {}
                [.., before, last] if is_on_the_way(*before, *last, cell) => *last = cell,
                _ => cells.push(cell),
            }
        }
        cells
    }
}

/// Twice the signed area of a triangle.
pub(super) fn orient2d(a: Cell, b: Cell, c: Cell) -> i32 {
    (b.x - a.x) * (c.y - b.y) - (b.y - a.y) * (c.x - b.x)
}

fn is_on_the_way(a: Cell, b: Cell, c: Cell) -> bool {
    orient2d(a, b, c) == 0 && (b.x - a.x) * (c.x - b.x) + (b.y - a.y) * (c.y - b.y) >= 0
}

/// One step of Sutherland-Hodgman clipping.
fn clip_ring(ring: &[Point], (axis, level, outward): (usize, f64, f64)) -> Vec<Point> {
    let is_within = |point: Point| point[axis] * outward <= level * outward;
    let mut clipped = Vec::new();
    for (&a, &b) in ring.iter().zip(ring.iter().cycle().skip(1)) {
        if is_within(a) {
            clipped.push(a);
        }
        if is_within(a) != is_within(b) {
            clipped.push(crossing(a, b, axis, level));
        }
    }
    clipped
}
