//! Projects one path to a cylindrical CRS, unwrapping x so that it never jumps at the antimeridian.

use tilery_geo::{Crs, Layout, Transformer};

use super::cylinder::{Cylinder, Vertex, wrap_shift};
use super::densify::{Densifier, VertexBudget};
use super::long_edges;
use crate::plane::encloses;
use crate::{PathKind, Point};

/// How many periods from the middle a source's x may lie before it counts as invalid.
const MAX_TURNS: f64 = 1e4;

/// How to tell the number of times that a source path has gone round the globe.
enum Source {
    /// By the source's x.
    Cylinder(Cylinder),
    /// By the source's longitudes, as a path cannot cross the outline of a world map.
    Outline(Transformer),
    /// Only by following the path from its start.
    Plane,
}

/// Converts paths from one CRS to a cylinder.
pub(super) struct Unwrapper<'a> {
    pub(super) target: &'a Cylinder,
    source: Source,
    from: &'a Crs,
    forward: Transformer,
    to_wgs84: Transformer,
    /// The turns from the target's central meridian to the source's.
    offset: f64,
    /// The south and north poles in the source.
    poles: [Option<Point>; 2],
}

impl<'a> Unwrapper<'a> {
    pub(super) fn new(from: &'a Crs, target: &'a Cylinder) -> Self {
        let source = match (Cylinder::new(from), from.layout()) {
            (Some(cylinder), _) => Source::Cylinder(cylinder),
            (_, Layout::Outline { .. }) => {
                Source::Outline(Transformer::new(from, &from.centred_degrees()))
            }
            _ => Source::Plane,
        };
        let to_source = Transformer::new(&from.centred_degrees(), from);
        Self {
            target,
            source,
            from,
            forward: Transformer::new(from, &target.crs),
            to_wgs84: Transformer::new(from, &Crs::wgs84()),
            offset: (from.central_meridian() - target.crs.central_meridian()) / 360.0,
            poles: [-90.0, 90.0].map(|latitude| to_source.apply(0.0, latitude).map(Into::into)),
        }
    }

    /// A projected point, on the turn that the source implies.
    #[inline]
    pub(super) fn vertex(&self, [mut x, mut y]: Point) -> Option<Vertex> {
        let target = self.target;
        let source_turns = match &self.source {
            Source::Cylinder(source) => {
                let [south, north] =
                    if target.reaches_poles() { source.poles } else { source.last_parallels };
                (x, y) = (bounded_x(x, source), y.max(south).min(north));
                Some(source.turns(x))
            }
            Source::Outline(to_degrees) => Some(to_degrees.apply(x, y)?.0 / 360.0),
            Source::Plane => None,
        };
        let (x, y) = self.forward.apply(x, y).or_else(|| {
            let (_, latitude) =
                self.to_wgs84.apply(x, y).filter(|degrees| degrees.1.abs() > 89.0)?;
            Some((target.middle, target.poles[usize::from(latitude > 0.0)]))
        })?;
        let turn =
            source_turns.map_or(0.0, |turns| -wrap_shift(turns + self.offset - target.turns(x)));
        Some(Vertex { point: [x, y.max(target.poles[0]).min(target.poles[1])], turn })
    }

    /// A line or ring as a continuous path. A ring round a pole ends on another turn than it starts.
    pub(super) fn path(
        &self,
        kind: PathKind,
        path: &[Point],
        budget: &VertexBudget,
    ) -> Vec<Vertex> {
        let mut vertices = match &self.source {
            Source::Cylinder(source) if self.from.is_geographic() => {
                self.geographic_path(source, path, kind.is_ring())
            }
            Source::Plane => self.unwrapped(&self.follow(path, budget), kind.is_ring()),
            _ if budget.is_none() => path.iter().filter_map(|&at| self.vertex(at)).collect(),
            _ => {
                let points = self.follow(path, budget).into_iter();
                points.map(|point| Vertex { point, turn: 0.0 }).collect()
            }
        };
        // The vertex that closed the ring may have been impossible to project.
        if let (true, Some(&first), Some(&last)) =
            (kind.is_ring(), vertices.first(), vertices.last())
            && first.point[1] != last.point[1]
        {
            vertices.push(first);
        }
        vertices
    }

    /// Which pole a ring of a projected source encloses, if just one: 0 for south and 1 for north.
    pub(super) fn enclosed_pole(&self, ring: &[Point]) -> Option<usize> {
        let [south, north] = self.enclosed_poles(ring);
        (south != north).then_some(usize::from(north))
    }

    /// Whether a ring of a projected source encloses the south pole, and the north pole.
    pub(super) fn enclosed_poles(&self, ring: &[Point]) -> [bool; 2] {
        let is_plane = matches!(self.source, Source::Plane);
        self.poles.map(|pole| is_plane && pole.is_some_and(|pole| encloses(ring, pole)))
    }

    fn geographic_path(&self, source: &Cylinder, path: &[Point], is_ring: bool) -> Vec<Vertex> {
        let is_long = |pair: &[Point]| (pair[1][0] - pair[0][0]).abs() > source.period / 2.0;
        let is_bounded = |point: &Point| bounded_x(point[0], source) == point[0];
        let mut vertices = Vec::with_capacity(path.len());
        if path.iter().all(is_bounded) && !path.windows(2).any(is_long) {
            vertices.extend(path.iter().filter_map(|&point| self.vertex(point)));
            return vertices;
        }
        let scale = 360.0 / source.period;
        let degrees: Vec<_> =
            path.iter().map(|&[x, y]| [bounded_x(x, source) * scale, y * scale]).collect();
        for (&point, turn) in path.iter().zip(long_edges::turns(&degrees, is_ring)) {
            vertices.extend(
                self.vertex(point).map(|vertex| Vertex { turn: vertex.turn + turn, ..vertex }),
            );
        }
        vertices
    }

    fn follow(&self, path: &[Point], budget: &VertexBudget) -> Vec<Point> {
        let target = self.target;
        let densifier = Densifier {
            project: |point| self.vertex(point).map(|vertex| target.position(vertex, 0.0)),
            degree: [self.from.degree(), target.period / 360.0],
            period: matches!(self.source, Source::Plane).then_some(target.period),
            budget,
        };
        densifier.follow(path)
    }

    /// Joins points the short way. A pole has no longitude, so it takes those of its neighbours.
    fn unwrapped(&self, points: &[Point], is_ring: bool) -> Vec<Vertex> {
        let target = self.target;
        let has_longitude = |point: &Point| !target.is_at_pole(point[1]);
        let first = points.iter().position(has_longitude).unwrap_or(0);
        let (before, after) = points.split_at(if is_ring { first } else { 0 });
        let ordered = after.iter().chain(before).chain(after.first().filter(|_| is_ring));
        let mut vertices: Vec<Vertex> = Vec::with_capacity(points.len() + 1);
        let mut push = |point: Point| match vertices.last() {
            None => vertices.push(Vertex { point, turn: 0.0 }),
            Some(last) => {
                let turn = last.turn + wrap_shift((point[0] - last.point[0]) / target.period);
                vertices.push(Vertex { point, turn });
            }
        };
        // A closed ring's last point already is its first.
        let count =
            points.len() + usize::from(is_ring && (first > 0 || points.first() != points.last()));
        let (mut x, mut pole) = (points.get(first).map_or(0.0, |point| point[0]), None);
        for point in ordered.take(count) {
            if has_longitude(point) {
                x = point[0];
                pole.take().into_iter().for_each(|y| push([x, y]));
                push(*point);
            } else if pole.replace(point[1]).is_none() {
                push([x, point[1]]);
            }
        }
        vertices
    }
}

#[inline]
fn bounded_x(x: f64, source: &Cylinder) -> f64 {
    if x.abs() <= MAX_TURNS * source.period { x } else { x % source.period }
}
