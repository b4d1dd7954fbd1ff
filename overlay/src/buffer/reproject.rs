//! Reprojects a section's buffer from its local projection to the layer's CRS.

use std::sync::Arc;

use tilery_geo::Crs;
use tilery_vector::{PathKind, Point, Shapes, project};

use super::sections::Section;
use crate::boolean::Boolean;
use crate::geodesy::{Geodesy, Vector, chord, position};
use crate::grid::Grid;
use crate::kinds;
use crate::rect::Rect;

/// The latitude at which a projected cylindrical map is cut off, since Mercator never reaches the
/// poles.
const MAX_LATITUDE: f64 = 89.9999;
const MAX_BISECTIONS: u32 = 12;
/// An edge that the map stretches more than this may have jumped over a gap in it.
const MAX_STRETCH: f64 = 20.0;
const METRES_PER_DEGREE: f64 = 111_320.0;

/// Reprojects to the layer's CRS, by way of degrees for outlines that leave its map.
pub(super) struct Reprojector {
    native: Target,
    degrees: Target,
}

impl Reprojector {
    pub(super) fn new(crs: &Crs, tolerance: f64) -> Self {
        Self {
            native: Target::new(crs, tolerance),
            degrees: Target::new(&crs.centred_degrees(), tolerance),
        }
    }

    /// Reprojects a section's outline to one feature, which may need repair.
    pub(super) fn reproject(&self, outline: &Shapes, section: &Section) -> Shapes {
        self.native.polygon(outline, section, section.x).unwrap_or_else(|| {
            let mut projected = self.degrees.polygon(outline, section, 0.0).unwrap_or_default();
            if projected.is_empty() {
                kinds::end_feature(&mut projected);
            }
            let cut =
                project(&Arc::new(projected), &self.degrees.geodesy.crs, &self.native.geodesy.crs);
            Arc::unwrap_or_clone(cut)
        })
    }
}

struct Target {
    geodesy: Geodesy,
    period: Option<f64>,
    max_latitude: f64,
    tolerance: f64,
}

#[derive(Clone, Copy)]
struct Vertex {
    local: Point,
    position: Vector,
    point: Point,
}

impl Target {
    fn new(crs: &Crs, tolerance: f64) -> Self {
        let period = crs.period();
        let max_latitude =
            if period.is_some() && !crs.is_geographic() { MAX_LATITUDE } else { 90.0 };
        Self { geodesy: Geodesy::new(crs), period, max_latitude, tolerance }
    }

    /// Reprojects an outline into the world copy nearest to x = `near`. Returns `None` if it leaves
    /// the map or crosses an interruption.
    fn polygon(&self, outline: &Shapes, section: &Section, near: f64) -> Option<Shapes> {
        let (mut out, mut contains_pole) = (Shapes::default(), false);
        for (kind, ring) in outline.paths(0) {
            let mut points = self.ring(ring, section, near)?;
            let x_span = points[points.len() - 1][0] - points[0][0];
            if let Some(period) = self.period.filter(|period| x_span.abs() > period / 2.0) {
                let latitude = self.max_latitude * if section.is_northern { 1.0 } else { -1.0 };
                let pole = self.geodesy.point([0.0, latitude])?[1];
                points = close_around_pole(&points, pole, period.copysign(x_span), near);
                contains_pole = true;
            } else {
                points.pop();
            }
            out.push_path(kind, points);
        }
        kinds::end_feature(&mut out);
        Some(match self.period {
            Some(period) if contains_pole => subtract_wrapped_holes(&out, period),
            _ => out,
        })
    }

    /// Reprojects a closed ring, keeping it continuous across the antimeridian.
    fn ring(&self, ring: &[Point], section: &Section, near: f64) -> Option<Vec<Point>> {
        let mut last = self.vertex(ring[0], section, near)?;
        let mut points = vec![last.point];
        for &next in &ring[1..] {
            let next = self.vertex(next, section, last.point[0])?;
            last = self.push_edge(last, next, section, MAX_BISECTIONS, &mut points)?;
        }
        Some(points)
    }

    fn vertex(&self, local: Point, section: &Section, near: f64) -> Option<Vertex> {
        let [longitude, latitude] = section.projection.degrees(local);
        let longitude = longitude - 360.0 * (longitude / 360.0).round();
        let degrees = [longitude, latitude.clamp(-self.max_latitude, self.max_latitude)];
        let point = self.nearest_copy(self.geodesy.point(degrees)?, near);
        Some(Vertex { local, position: position(degrees), point })
    }

    /// The world copy of a point that is nearest to x = `near`.
    fn nearest_copy(&self, [x, y]: Point, near: f64) -> Point {
        [self.period.map_or(x, |period| x - period * ((x - near) / period).round()), y]
    }

    /// Adds an edge's end point, densifying the edge to keep it within the tolerance. Returns the
    /// end.
    fn push_edge(
        &self,
        a: Vertex,
        mut b: Vertex,
        section: &Section,
        bisections: u32,
        out: &mut Vec<Point>,
    ) -> Option<Vertex> {
        b.point = self.nearest_copy(b.point, a.point[0]);
        let length = chord(a.position, b.position);
        let projected = (b.point[0] - a.point[0]).hypot(b.point[1] - a.point[1]);
        let may_jump = projected / self.geodesy.crs.degree() * METRES_PER_DEGREE
            > MAX_STRETCH * length.max(self.tolerance);
        // A map bends straight lines about as much as the parallels bend.
        let may_bend = length * length > self.tolerance * a.position[0].hypot(a.position[1]);
        if may_jump || may_bend {
            let halfway = |a: Point, b: Point| [a[0].midpoint(b[0]), a[1].midpoint(b[1])];
            let middle = self.vertex(halfway(a.local, b.local), section, a.point[0])?;
            let shown = self.geodesy.degrees(halfway(a.point, b.point)).map(position);
            let deviates = shown.is_none_or(|shown| chord(shown, middle.position) > self.tolerance);
            if deviates && bisections > 0 {
                let middle = self.push_edge(a, middle, section, bisections - 1, out)?;
                return self.push_edge(middle, b, section, bisections - 1, out);
            }
            if deviates && self.period.is_none() {
                return None;
            }
        }
        out.push(b.point);
        Some(b)
    }
}

/// Closes a ring that encircles a pole: opens it at its vertex nearest the pole, and joins the ends
/// along the pole.
///
/// The result lies in the world copy nearest to x = `near`.
fn close_around_pole(ring: &[Point], pole: f64, x_span: f64, near: f64) -> Vec<Point> {
    let gap = |at: &usize| (ring[*at][1] - pole).abs();
    let nearest = (0..ring.len() - 1).min_by(|a, b| gap(a).total_cmp(&gap(b))).unwrap_or(0);
    let shift = ((near - ring[nearest][0]) / x_span - 0.5).round() * x_span;
    let first = ring[nearest..ring.len() - 1].iter().map(|&[x, y]| [x + shift, y]);
    let second = ring[..=nearest].iter().map(|&[x, y]| [x + shift + x_span, y]);
    // Short steps, so that no edge can be taken for a jump over the antimeridian.
    let along =
        [1.0, 0.75, 0.5, 0.25, 0.0].map(|at| [ring[nearest][0] + shift + at * x_span, pole]);
    first.chain(second).chain(along).collect()
}

/// Subtracts the holes, and their neighbouring world copies, from an exterior ring that spans all
/// longitudes: a hole may cut it at both ends.
fn subtract_wrapped_holes(polygon: &Shapes, period: f64) -> Shapes {
    let extent = Rect::around(polygon.points());
    let grid = Grid::covering(extent.moved(-period).union(extent.moved(period)));
    let mut boolean = Boolean::new();
    for (kind, ring) in polygon.paths(0) {
        let moved = |dx: f64| ring.iter().map(|&[x, y]| grid.node([x + dx, y])).collect::<Vec<_>>();
        if kind == PathKind::Shell {
            boolean.add_subject(&moved(0.0));
        } else {
            [-period, 0.0, period].into_iter().for_each(|dx| boolean.add_clip(&moved(dx)));
        }
    }
    let mut out = Shapes::default();
    grid.push_rings(&boolean.part(false), 0, &mut out);
    kinds::end_feature(&mut out);
    out
}
