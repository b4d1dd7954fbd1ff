//! A grid that is known only by the longitude and latitude of each cell.
//!
//! Positions are interpolated bilinearly between the centres, in a stereographic plane around the
//! grid's middle. That plane has neither a pole nor an antimeridian to step over.

use super::rotation::{RotatedPole, to_degrees, unit_vector};
use crate::Affine;

type Point = (f64, f64);
/// The minimum x and y, and the maximum x and y, in the plane.
type Rect = [f32; 4];

const EMPTY: Rect = [f32::MAX, f32::MAX, f32::MIN, f32::MIN];
/// How far outside a quadrilateral, as a fraction of its side, a point still counts as on its edge.
const ON_EDGE: f64 = 1e-6;
/// A grid that reaches further than about 100 degrees from its middle is centred on a pole.
const MIN_COSINE: f64 = -0.17;
/// A quadrilateral with a side this many times longer than the opposite one joins unrelated cells,
/// as where an ocean model has written a constant over land.
const MAX_SIDE_RATIO: f32 = 64.0;
/// A grid is nearly affine if its cells differ from the mean cell by less than this fraction.
const MAX_DEVIATION: f64 = 0.8;

#[derive(Debug)]
pub(super) struct Curvilinear {
    /// The frame whose pole is the middle of the plane.
    frame: RotatedPole,
    /// The cells' centres in the plane, with one more on every side. NaN where there is none.
    nodes: Vec<[f32; 2]>,
    across: usize,
    down: usize,
    /// A quadtree: bounding boxes of 2 by 2 quadrilaterals, of 4 by 4, and so on. Each level has its width.
    levels: Vec<(usize, Vec<Rect>)>,
    /// From pixels to the plane and back, if the grid is nearly affine.
    affine: Option<[Affine; 2]>,
}

impl Curvilinear {
    /// `degrees` holds each cell's centre row by row, with NaN for a cell that has none.
    pub(super) fn new(degrees: impl Iterator<Item = Point>, size: (u32, u32)) -> Option<Self> {
        let vectors: Vec<_> = degrees.map(unit_vector).collect();
        let (width, (lon, lat)) = (size.0 as usize, middle_of(&vectors)?);
        let (frame, across, down) =
            (RotatedPole::new(lon, lat, 0.0), width + 2, size.1 as usize + 2);
        let mut nodes = vec![[f32::NAN; 2]; across * down];
        for (row, vectors) in nodes.chunks_mut(across).skip(1).zip(vectors.chunks(width)) {
            for (node, &vector) in row[1..].iter_mut().zip(vectors) {
                *node = <[f64; 2]>::from(on_plane(&frame, vector)).map(|part| part as f32);
            }
        }
        let mut grid = Self { frame, nodes, across, down, levels: Vec::new(), affine: None };
        grid.extrapolate();
        grid.build_quadtree();
        grid.affine = grid.nearest_affine();
        (grid.levels.last()?.1[0] != EMPTY).then_some(grid)
    }

    /// Gives a position to the missing nodes beside known ones, so that outer cells are whole.
    fn extrapolate(&mut self) {
        let (across, down) = (self.across, self.down);
        for (stride, len) in [(1, across), (across, down)] {
            let known = self.nodes.clone();
            for (index, node) in self.nodes.iter_mut().enumerate() {
                if !node[0].is_nan() {
                    continue;
                }
                let along = index / stride % len;
                let before = (along >= 2).then(|| [index - stride, index - 2 * stride]);
                let after = (along + 2 < len).then(|| [index + stride, index + 2 * stride]);
                let continued = |[near, far]: [usize; 2]| {
                    [0, 1].map(|part| 2.0 * known[near][part] - known[far][part])
                };
                let mut guesses = before.into_iter().chain(after).map(continued);
                *node = guesses.find(|guess| !guess[0].is_nan()).unwrap_or(*node);
            }
        }
    }

    /// The corners of the quadrilateral that starts at a node: its own, right, below and diagonal.
    fn corners(&self, column: usize, row: usize) -> [[f32; 2]; 4] {
        let first = row * self.across + column;
        [first, first + 1, first + self.across, first + self.across + 1].map(|at| self.nodes[at])
    }

    fn quad_bounds(&self, column: usize, row: usize) -> Rect {
        if column + 1 >= self.across || row + 1 >= self.down {
            return EMPTY;
        }
        let corners = self.corners(column, row);
        let side = |a: usize, b: usize| {
            (corners[a][0] - corners[b][0]).abs() + (corners[a][1] - corners[b][1]).abs()
        };
        let [top, bottom, left, right] = [side(0, 1), side(2, 3), side(0, 2), side(1, 3)];
        // Cells that meet at a pole of the grid have one side of no length, and are not torn.
        let is_torn = |a: f32, b: f32| a.max(b) > MAX_SIDE_RATIO * a.min(b);
        let is_stretched = left.min(right) > MAX_SIDE_RATIO * top.max(bottom)
            || top.min(bottom) > MAX_SIDE_RATIO * left.max(right);
        let has_no_side = top.min(bottom).min(left).min(right) == 0.0;
        if !(top + bottom).is_finite()
            || (is_torn(top, bottom) && is_torn(left, right))
            || (is_stretched && has_no_side)
        {
            return EMPTY;
        }
        corners.into_iter().map(|[x, y]| [x, y, x, y]).fold(EMPTY, union)
    }

    fn build_quadtree(&mut self) {
        let (mut width, mut height) = (self.across - 1, self.down - 1);
        while width > 1 || height > 1 {
            (width, height) = (width.div_ceil(2), height.div_ceil(2));
            let depth = self.levels.len();
            let bounds = |index: usize| {
                let below = children(index % width, index / width);
                below.map(|(x, y)| self.bounds_at(depth, x, y)).into_iter().fold(EMPTY, union)
            };
            let level = (0..width * height).map(bounds).collect();
            self.levels.push((width, level));
        }
    }

    /// The bounding box of a square of quadrilaterals whose side is two to the power of `depth`.
    fn bounds_at(&self, depth: usize, column: usize, row: usize) -> Rect {
        let Some((width, level)) = depth.checked_sub(1).map(|index| &self.levels[index]) else {
            return self.quad_bounds(column, row);
        };
        level.get(row * width + column).filter(|_| column < *width).copied().unwrap_or(EMPTY)
    }

    /// The pixel position at a longitude and latitude, if the grid or its rim is there.
    pub(super) fn pixel(&self, degrees: Point) -> Option<Point> {
        let (mut rim, point) = ([None; 2], on_plane(&self.frame, unit_vector(degrees)));
        let (width, height) = ((self.across - 2) as f64, (self.down - 2) as f64);
        let mut visit = |(column, row): Point| {
            let is_inside = (0.0..width).contains(&column) && (0.0..height).contains(&row);
            rim = [Some((column, row)), rim[0]];
            is_inside
        };
        if self.search((self.levels.len(), 0, 0), point, &mut visit) {
            return rim[0];
        }
        // Where a grid closes round the globe, its two rims overlap and may leave a hairline between them.
        match rim {
            [Some(one), Some(other)] if (one.0 - other.0).abs() > width / 2.0 => {
                Some((one.0.clamp(0.25, width - 0.25), one.1))
            }
            _ => rim[0],
        }
    }

    /// Visits the point's position in each quadrilateral that holds it, until `visit` returns true.
    fn search(
        &self,
        (depth, column, row): (usize, usize, usize),
        point: Point,
        visit: &mut impl FnMut(Point) -> bool,
    ) -> bool {
        let [west, south, east, north] = self.bounds_at(depth, column, row);
        let (x, y) = (point.0 as f32, point.1 as f32);
        if !(west <= x && x <= east && south <= y && y <= north) {
            return false;
        } else if depth > 0 {
            let mut below = children(column, row).into_iter();
            return below.any(|(column, row)| self.search((depth - 1, column, row), point, visit));
        }
        let found = invert_bilinear(self.corners(column, row), point);
        found.is_some_and(|(u, v)| visit((column as f64 + u - 0.5, row as f64 + v - 0.5)))
    }

    /// The longitude and latitude of a pixel position. NaN where the grid has none.
    pub(super) fn degrees(&self, pixel: Point) -> Point {
        let (x, y) = self.in_plane(pixel);
        to_degrees(self.frame.on_globe([2.0 * x, 2.0 * y, 1.0 - x * x - y * y]))
    }

    /// A pixel position in the plane. One beyond the rim is moved onto it.
    fn in_plane(&self, (column, row): Point) -> Point {
        let split = |position: f64, nodes: usize| {
            let position = (position + 0.5).clamp(0.0, (nodes - 1) as f64);
            let index = (position as usize).min(nodes - 2);
            (index, position - index as f64)
        };
        let ((column, u), (row, v)) = (split(column, self.across), split(row, self.down));
        let [a, b, c, d] = self.corners(column, row).map(|node| node.map(f64::from));
        let mix = |part: usize| {
            (a[part] * (1.0 - u) + b[part] * u) * (1.0 - v)
                + (c[part] * (1.0 - u) + d[part] * u) * v
        };
        (mix(0), mix(1))
    }

    pub(super) fn has_holes(&self) -> bool {
        self.nodes.iter().any(|node| node[0].is_nan())
    }

    pub(super) fn is_nearly_affine(&self) -> bool {
        self.affine.is_some()
    }

    fn nearest_affine(&self) -> Option<[Affine; 2]> {
        let (width, height) = ((self.across - 2) as f64, (self.down - 2) as f64);
        let slope = |from: Point, to: Point, pixels: f64| {
            let (from, to) = (self.in_plane(from), self.in_plane(to));
            ((to.0 - from.0) / pixels, (to.1 - from.1) / pixels)
        };
        let (a, d) = slope((0.0, height / 2.0), (width, height / 2.0), width);
        let (b, e) = slope((width / 2.0, 0.0), (width / 2.0, height), height);
        let forward = Affine { a, b, c: 0.0, d, e, f: 0.0 };
        let inverse = forward.inverse().filter(|_| !self.has_holes())?;
        let is_near = |column: usize, row: usize| {
            let [here, right, below, _] = self.corners(column, row);
            let [right, below] = [right, below]
                .map(|to| inverse.apply((to[0] - here[0]).into(), (to[1] - here[1]).into()));
            (right.0 - 1.0).abs() + below.0.abs() < MAX_DEVIATION
                && right.1.abs() + (below.1 - 1.0).abs() < MAX_DEVIATION
        };
        let all = (0..self.down - 1).all(|row| (0..self.across - 1).all(|x| is_near(x, row)));
        all.then_some([forward, inverse])
    }

    /// Like [`Self::pixel`], but a grid that is nearly affine continues so beyond its rim.
    pub(super) fn extended_pixel(&self, degrees: Point) -> Option<Point> {
        const MAX_ITERATIONS: usize = 100;
        self.pixel(degrees).or_else(|| {
            let ([forward, inverse], mut pixel) = (self.affine?, (0.0_f64, 0.0_f64));
            let target = on_plane(&self.frame, unit_vector(degrees));
            let beyond = |at: f64, nodes: usize| at - at.clamp(-0.5, nodes as f64 - 1.5);
            for _ in 0..MAX_ITERATIONS {
                let rim = self.in_plane(pixel);
                let rest = forward.apply(beyond(pixel.0, self.across), beyond(pixel.1, self.down));
                let step = inverse.apply(target.0 - rim.0 - rest.0, target.1 - rim.1 - rest.1);
                pixel = (pixel.0 + step.0, pixel.1 + step.1);
                if step.0.abs() + step.1.abs() < 1e-3 {
                    break;
                }
            }
            Some(pixel)
        })
    }
}

fn children(column: usize, row: usize) -> [(usize, usize); 4] {
    [(0, 0), (1, 0), (0, 1), (1, 1)].map(|(right, down)| (2 * column + right, 2 * row + down))
}

fn union(a: Rect, b: Rect) -> Rect {
    [a[0].min(b[0]), a[1].min(b[1]), a[2].max(b[2]), a[3].max(b[3])]
}

/// The stereographic projection around the frame's pole.
fn on_plane(frame: &RotatedPole, vector: [f64; 3]) -> Point {
    let [x, y, z] = frame.in_frame(vector);
    (x / (1.0 + z), y / (1.0 + z))
}

/// The degrees of a point whose antipode is clear of the grid. `None` if no cell has a position.
fn middle_of(vectors: &[[f64; 3]]) -> Option<Point> {
    let known = || vectors.iter().filter(|vector| !vector[0].is_nan());
    let sum = known().copied().reduce(|a, b| [0, 1, 2].map(|part| a[part] + b[part]))?;
    let mean = unit_vector(to_degrees(sum));
    if known().all(|at| at[0] * mean[0] + at[1] * mean[1] + at[2] * mean[2] > MIN_COSINE) {
        return Some(to_degrees(sum));
    }
    let (south, north) =
        known().fold((1.0_f64, -1.0_f64), |(low, high), at| (low.min(at[2]), high.max(at[2])));
    Some((0.0, if north >= -south { 90.0 } else { -90.0 }))
}

/// The fractions along a quadrilateral's sides at which it holds a point, if it does.
fn invert_bilinear(corners: [[f32; 2]; 4], point: Point) -> Option<Point> {
    let [a, b, c, d] = corners.map(|corner| corner.map(f64::from));
    let cross = |p: [f64; 2], q: [f64; 2]| p[0] * q[1] - p[1] * q[0];
    let (along, down) = ([b[0] - a[0], b[1] - a[1]], [c[0] - a[0], c[1] - a[1]]);
    let twist = [0, 1].map(|part| a[part] - b[part] - c[part] + d[part]);
    let offset = [point.0 - a[0], point.1 - a[1]];
    // The point lies on the line across at `v`, which is a quadratic equation in `v`.
    let square = cross(twist, down);
    let linear = cross(along, down) + cross(offset, twist);
    let constant = cross(offset, along);
    let root = (linear * linear - 4.0 * square * constant).sqrt();
    let half = -0.5 * (linear + root.copysign(linear));
    [constant / half, half / square].into_iter().find_map(|v| {
        let across = [0, 1].map(|part| along[part] + twist[part] * v);
        let rest = [0, 1].map(|part| offset[part] - down[part] * v);
        let u = (rest[0] * across[0] + rest[1] * across[1])
            / (across[0] * across[0] + across[1] * across[1]);
        [u, v].iter().all(|part| (-ON_EDGE..=1.0 + ON_EDGE).contains(part)).then_some((u, v))
    })
}
