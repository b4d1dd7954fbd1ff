//! Splits a path into sections that are each short enough for one local projection.

use tilery_vector::Point;

use crate::geodesy::{Geodesy, LocalProjection, Vector, chord, cross, dot, minus, position};
use crate::plane::World;
use crate::rect::Rect;

/// How far a section may extend from its start, in metres. Its projection is then true to 1 part in
/// 100,000.
const MAX_SECTION_METRES: f64 = 50_000.0;
/// An edge longer than this many degrees of the equator is halved, even if its ends are close.
const MAX_EDGE_DEGREES: f64 = 0.4;
const MAX_BISECTIONS: u32 = 20;

/// Part of a path, in a local projection centred on its start.
pub(super) struct Section {
    pub(super) projection: LocalProjection,
    pub(super) points: Vec<Point>,
    /// The x of the start in the layer's CRS, which identifies its world copy.
    pub(super) x: f64,
    pub(super) is_northern: bool,
}

#[derive(Clone, Copy)]
struct Vertex {
    point: Point,
    degrees: Point,
    position: Vector,
}

/// Splits a path whose edges are straight in its CRS. Vertices off the globe are dropped.
pub(super) fn split(
    path: &[Point],
    geodesy: &Geodesy,
    world: Option<World>,
    tolerance: f64,
) -> Vec<Section> {
    let densifier = Densifier { geodesy, tolerance };
    let is_near =
        |&&point: &&Point| world.is_none_or(|at| at.is_near(&Rect::around(&[point]), &geodesy.crs));
    let mut vertices: Vec<Vertex> = Vec::with_capacity(path.len());
    for vertex in path.iter().filter(is_near).filter_map(|&point| densifier.vertex(point)) {
        if let Some(&last) = vertices.last() {
            densifier.push_between(last, vertex, MAX_BISECTIONS, &mut vertices);
        }
        vertices.push(vertex);
    }
    let (mut sections, mut rest) = (Vec::new(), &vertices[..]);
    while let Some(start) = rest.first() {
        let count = rest
            .iter()
            .take_while(|at| chord(start.position, at.position) <= MAX_SECTION_METRES)
            .count();
        let projection = LocalProjection::new(start.degrees);
        let points = rest[..count].iter().map(|vertex| projection.point(vertex.position)).collect();
        sections.push(Section {
            projection,
            points,
            x: start.point[0],
            is_northern: start.degrees[1] > 0.0,
        });
        // Sections share their ends, unless the path jumps over a gap in the map.
        rest = &rest[if count == 1 || count == rest.len() { count } else { count - 1 }..];
    }
    sections
}

struct Densifier<'a> {
    geodesy: &'a Geodesy,
    tolerance: f64,
}

impl Densifier<'_> {
    fn vertex(&self, point: Point) -> Option<Vertex> {
        let degrees = self.geodesy.degrees(point)?;
        Some(Vertex { point, degrees, position: position(degrees) })
    }

    /// Adds vertices until the edge's parts are short, and straight on the ground.
    fn push_between(&self, a: Vertex, b: Vertex, bisections: u32, out: &mut Vec<Vertex>) {
        let middle = [0, 1].map(|axis| a.point[axis].midpoint(b.point[axis]));
        let Some(middle) = self.vertex(middle).filter(|_| bisections > 0) else { return };
        let span = (b.point[0] - a.point[0]).abs().max((b.point[1] - a.point[1]).abs());
        let sideways = cross(minus(b.position, a.position), middle.position);
        let deviates = dot(minus(middle.position, a.position), sideways).abs()
            > self.tolerance * dot(sideways, sideways).sqrt();
        let length = chord(a.position, middle.position) + chord(middle.position, b.position);
        let is_long =
            span > MAX_EDGE_DEGREES * self.geodesy.crs.degree() && length > self.tolerance;
        if deviates || is_long || length > MAX_SECTION_METRES {
            self.push_between(a, middle, bisections - 1, out);
            out.push(middle);
            self.push_between(middle, b, bisections - 1, out);
        }
    }
}
