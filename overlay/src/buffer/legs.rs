//! Splitting a path into legs that are each short enough for one chart.

use tilery_vector::Point;

use crate::frame::World;
use crate::ground::{Chart, Ground, Vector, chord, cross, dot, minus, position};
use crate::rect::Rect;

/// How far a leg may go from its start, in metres. Its chart is then true to 1 part in 100,000.
const REACH: f64 = 50_000.0;
/// An edge longer than this many degrees of the equator is halved, even if its ends are close.
const LONGEST_EDGE: f64 = 0.4;
const MAX_HALVINGS: u32 = 20;

/// A stretch of a path, on a chart around its start.
pub(super) struct Leg {
    pub(super) chart: Chart,
    pub(super) points: Vec<Point>,
    /// The x of its start in the layer's system, which tells what copy of the world it is in.
    pub(super) x: f64,
    pub(super) is_northern: bool,
}

#[derive(Clone, Copy)]
struct Vertex {
    point: Point,
    degrees: Point,
    position: Vector,
}

/// The legs of a path whose edges are straight in its own system. Vertices off the globe are left out.
pub(super) fn split(
    path: &[Point],
    ground: &Ground,
    world: Option<World>,
    tolerance: f64,
) -> Vec<Leg> {
    let follower = Follower { ground, tolerance };
    let is_near =
        |&&point: &&Point| world.is_none_or(|at| at.is_near(&Rect::around(&[point]), &ground.crs));
    let mut vertices: Vec<Vertex> = Vec::with_capacity(path.len());
    for vertex in path.iter().filter(is_near).filter_map(|&point| follower.vertex(point)) {
        if let Some(&last) = vertices.last() {
            follower.push_between(last, vertex, MAX_HALVINGS, &mut vertices);
        }
        vertices.push(vertex);
    }
    let (mut legs, mut rest) = (Vec::new(), &vertices[..]);
    while let Some(start) = rest.first() {
        let count =
            rest.iter().take_while(|at| chord(start.position, at.position) <= REACH).count();
        let chart = Chart::new(start.degrees);
        let points = rest[..count].iter().map(|vertex| chart.point(vertex.position)).collect();
        legs.push(Leg { chart, points, x: start.point[0], is_northern: start.degrees[1] > 0.0 });
        // Legs share their ends, unless the path jumps over a gap in the map.
        rest = &rest[if count == 1 || count == rest.len() { count } else { count - 1 }..];
    }
    legs
}

struct Follower<'a> {
    ground: &'a Ground,
    tolerance: f64,
}

impl Follower<'_> {
    fn vertex(&self, point: Point) -> Option<Vertex> {
        let degrees = self.ground.degrees(point)?;
        Some(Vertex { point, degrees, position: position(degrees) })
    }

    /// Adds vertices until the edge's parts are short, and straight on the ground.
    fn push_between(&self, a: Vertex, b: Vertex, halvings: u32, out: &mut Vec<Vertex>) {
        let middle = [0, 1].map(|axis| a.point[axis].midpoint(b.point[axis]));
        let Some(middle) = self.vertex(middle).filter(|_| halvings > 0) else { return };
        let span = (b.point[0] - a.point[0]).abs().max((b.point[1] - a.point[1]).abs());
        let sideways = cross(minus(b.position, a.position), middle.position);
        let strays = dot(minus(middle.position, a.position), sideways).abs()
            > self.tolerance * dot(sideways, sideways).sqrt();
        let length = chord(a.position, middle.position) + chord(middle.position, b.position);
        let is_long = span > LONGEST_EDGE * self.ground.crs.degree() && length > self.tolerance;
        if strays || is_long || length > REACH {
            self.push_between(a, middle, halvings - 1, out);
            out.push(middle);
            self.push_between(middle, b, halvings - 1, out);
        }
    }
}
