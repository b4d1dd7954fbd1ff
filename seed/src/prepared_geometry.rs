//! An index that tells quickly whether shapes miss, cross or cover a bounding box.

use std::sync::Arc;

use rayon::prelude::*;
use tilery_archive::hilbert_index;
use tilery_geo::Bounds;
use tilery_vector::{PathKind, Point, Shapes};

const RUN_EDGES: usize = 8;
const FAN_OUT: usize = 8;
const NO_POLYGON: u32 = u32::MAX;
/// Runs are sorted along a Hilbert curve of this order.
const ORDER: u8 = 30;
/// How many copies of the world are tested on each side.
const MAX_WORLDS: f64 = 4.0;
const NOWHERE: Bounds = Bounds { west: f64::MAX, south: f64::MAX, east: f64::MIN, north: f64::MIN };

/// How much of a bounding box something covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Overlap {
    None,
    Part,
    All,
}

/// A few consecutive edges, or one point.
#[derive(Clone, Copy, Debug)]
struct Run {
    first: u32,
    last: u32,
    polygon: u32,
    /// Orients exterior rings one way and holes the other.
    sign: i32,
}

#[derive(Clone, Copy, Debug)]
struct Node {
    edges: Bounds,
    /// The bounds of the whole polygons that the edges belong to.
    polygons: Bounds,
}

impl Node {
    fn around(nodes: impl Iterator<Item = Self>) -> Self {
        nodes.fold(Self { edges: NOWHERE, polygons: NOWHERE }, |all, node| Self {
            edges: all.edges.union(&node.edges),
            polygons: all.polygons.union(&node.polygons),
        })
    }
}

/// Shapes in a packed R-tree.
#[derive(Debug)]
pub(crate) struct PreparedGeometry {
    shapes: Arc<Shapes>,
    period: Option<f64>,
    runs: Vec<Run>,
    polygons: Vec<Bounds>,
    /// The tree's levels, from the leaves up to the root.
    levels: Vec<Vec<Node>>,
}

impl PreparedGeometry {
    /// `period` is the world's width, in a CRS that wraps along x.
    pub(crate) fn new(shapes: Arc<Shapes>, period: Option<f64>) -> Self {
        let (mut runs, polygons) = split(&shapes);
        let (points, all) = (shapes.points(), around(shapes.points()));
        let cell = |value: f64, low: f64, high: f64| {
            ((value - low) / (high - low) * f64::from((1_u32 << ORDER) - 1)) as u32
        };
        runs.par_sort_by_cached_key(|run| {
            let [x, y] = points[run.first as usize];
            hilbert_index(ORDER, cell(x, all.west, all.east), cell(y, all.south, all.north))
        });
        let mut tree = Self { shapes, period, runs, polygons, levels: Vec::new() };
        let node = |run: &Run| Node {
            edges: around(tree.points(run)),
            polygons: tree.polygons.get(run.polygon as usize).copied().unwrap_or(NOWHERE),
        };
        let lowest = tree.runs.par_chunks(FAN_OUT).map(|runs| Node::around(runs.iter().map(node)));
        let above = |level: &Vec<Node>| {
            let nodes = level.chunks(FAN_OUT).map(|nodes| Node::around(nodes.iter().copied()));
            (level.len() > 1).then(|| nodes.collect())
        };
        tree.levels = std::iter::successors(Some(lowest.collect()), above).collect();
        tree
    }

    /// The bounds of the shapes, or `None` if they are empty.
    pub(crate) fn extent(&self) -> Option<Bounds> {
        Some(self.levels.last()?.first()?.edges)
    }

    pub(crate) fn overlap(&self, bounds: &Bounds) -> Overlap {
        let Some(extent) = self.extent() else { return Overlap::None };
        let Some(period) = self.period else { return self.overlap_here(bounds) };
        let worlds = |distance: f64| (distance / period).clamp(-MAX_WORLDS, MAX_WORLDS);
        let first = worlds(extent.west - bounds.east).ceil() as i32;
        let last = worlds(extent.east - bounds.west).floor() as i32;
        let in_world = |world| self.overlap_here(&bounds.moved(f64::from(world) * period));
        (first..=last).map(in_world).max().unwrap_or(Overlap::None)
    }

    fn overlap_here(&self, bounds: &Bounds) -> Overlap {
        let mut crosses = |run: &Run| match self.points(run) {
            [point] => contains(bounds, *point),
            points => points.windows(2).any(|edge| edge_intersects(edge[0], edge[1], bounds)),
        };
        if self.any(self.levels.len(), 0, &|node| intersects(&node.edges, bounds), &mut crosses) {
            Overlap::Part
        } else if self.covers(bounds.centre().into()) {
            Overlap::All
        } else {
            Overlap::None
        }
    }

    /// Whether any polygon contains a point, by the winding number along a westward ray.
    fn covers(&self, point @ [x, y]: Point) -> bool {
        let ray = Bounds { west: f64::MIN, south: y, east: x, north: y };
        let mut windings = Vec::new();
        let mut gather = |run: &Run| {
            if self.polygons.get(run.polygon as usize).is_some_and(|bounds| contains(bounds, point))
            {
                for edge in self.points(run).windows(2) {
                    let ([ax, ay], [bx, by]) = (edge[0], edge[1]);
                    if (ay > y) != (by > y) && ax + (y - ay) / (by - ay) * (bx - ax) < x {
                        windings.push((run.polygon, if by > ay { run.sign } else { -run.sign }));
                    }
                }
            }
            false
        };
        let is_near =
            |node: &Node| contains(&node.polygons, point) && intersects(&node.edges, &ray);
        self.any(self.levels.len(), 0, &is_near, &mut gather);
        windings.sort_unstable();
        windings
            .chunk_by(|a, b| a.0 == b.0)
            .any(|crossings| crossings.iter().map(|winding| winding.1).sum::<i32>() != 0)
    }

    /// Whether `test` holds for any run below a node, descending only into nodes that pass `is_near`.
    fn any(
        &self,
        height: usize,
        node: usize,
        is_near: &impl Fn(&Node) -> bool,
        test: &mut impl FnMut(&Run) -> bool,
    ) -> bool {
        let Some(below) = height.checked_sub(1) else {
            return self.runs[node * FAN_OUT..].iter().take(FAN_OUT).any(test);
        };
        let mut children = self.levels[below].iter().enumerate().skip(node * FAN_OUT).take(FAN_OUT);
        children.any(|(index, child)| is_near(child) && self.any(below, index, is_near, test))
    }

    fn points(&self, run: &Run) -> &[Point] {
        &self.shapes.points()[run.first as usize..=run.last as usize]
    }
}

/// Splits shapes into runs, and also returns each polygon's bounds.
fn split(shapes: &Shapes) -> (Vec<Run>, Vec<Bounds>) {
    let (mut runs, mut polygons) = (Vec::new(), Vec::<Bounds>::new());
    for (path, &kind) in shapes.path_kinds().iter().enumerate() {
        let range = shapes.point_range(path);
        let points = &shapes.points()[range.clone()];
        let (mut polygon, mut sign) = (NO_POLYGON, 1);
        if kind.is_ring() {
            let before = polygons.pop_if(|_| kind == PathKind::Hole).unwrap_or(NOWHERE);
            polygon = polygons.len() as u32;
            polygons.push(before.union(&around(points)));
            sign = if is_anticlockwise(points) == (kind == PathKind::Shell) { 1 } else { -1 };
        }
        let are_lone = kind == PathKind::Points || range.len() == 1;
        let (edges, end) = if are_lone { (0, range.end) } else { (RUN_EDGES, range.end - 1) };
        runs.extend((range.start..end).step_by(edges.max(1)).map(|first| Run {
            first: first as u32,
            last: (first + edges).min(end) as u32,
            polygon,
            sign,
        }));
    }
    (runs, polygons)
}

fn is_anticlockwise(ring: &[Point]) -> bool {
    let area =
        |edge: &[Point]| (edge[1][1] - edge[0][1]) * (edge[0][0] + edge[1][0] - 2.0 * ring[0][0]);
    ring.windows(2).map(area).sum::<f64>() > 0.0
}

fn around(points: &[Point]) -> Bounds {
    Bounds::around(points.iter().map(|&point| point.into())).unwrap_or(NOWHERE)
}

fn contains(bounds: &Bounds, [x, y]: Point) -> bool {
    bounds.west <= x && x <= bounds.east && bounds.south <= y && y <= bounds.north
}

fn intersects(a: &Bounds, b: &Bounds) -> bool {
    a.west <= b.east && b.west <= a.east && a.south <= b.north && b.south <= a.north
}

/// Whether the edge from `a` to `b` intersects a bounding box.
fn edge_intersects(a: Point, b: Point, bounds: &Bounds) -> bool {
    let Bounds { west, south, east, north } = *bounds;
    let side = |[x, y]: Point| (b[0] - a[0]) * (y - a[1]) - (b[1] - a[1]) * (x - a[0]);
    intersects(&around(&[a, b]), bounds) && {
        let sides = [[west, south], [east, south], [east, north], [west, north]].map(side);
        !sides.iter().all(|&side| side > 0.0) && !sides.iter().all(|&side| side < 0.0)
    }
}
