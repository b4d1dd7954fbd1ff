//! Drawing a polygon from a leg's chart in the layer's system.

use std::sync::Arc;

use tilery_geo::Crs;
use tilery_vector::{PathKind, Point, Shapes, project};

use super::legs::Leg;
use crate::boolean::Boolean;
use crate::grid::Grid;
use crate::ground::{Ground, Vector, chord, position};
use crate::kinds;
use crate::rect::Rect;

/// Where a projected map that repeats ends, since Mercator never reaches the poles.
const LAST_LATITUDE: f64 = 89.9999;
const MAX_HALVINGS: u32 = 12;
/// An edge that the map stretches more than this may have jumped over a gap in it.
const MAX_STRETCH: f64 = 20.0;
const METRES_PER_DEGREE: f64 = 111_320.0;

/// The layer's system, and degrees for outlines that it cannot show whole.
pub(super) struct Canvas {
    own: Pen,
    degrees: Pen,
}

impl Canvas {
    pub(super) fn new(crs: &Crs, tolerance: f64) -> Self {
        Self { own: Pen::new(crs, tolerance), degrees: Pen::new(&crs.centred_degrees(), tolerance) }
    }

    /// One feature, which may need repair.
    pub(super) fn draw(&self, outline: &Shapes, leg: &Leg) -> Shapes {
        self.own.polygon(outline, leg, leg.x).unwrap_or_else(|| {
            let mut drawn = self.degrees.polygon(outline, leg, 0.0).unwrap_or_default();
            if drawn.is_empty() {
                kinds::end_feature(&mut drawn);
            }
            let cut = project(&Arc::new(drawn), &self.degrees.ground.crs, &self.own.ground.crs);
            Arc::unwrap_or_clone(cut)
        })
    }
}

struct Pen {
    ground: Ground,
    period: Option<f64>,
    last_latitude: f64,
    tolerance: f64,
}

#[derive(Clone, Copy)]
struct Vertex {
    on_chart: Point,
    position: Vector,
    point: Point,
}

impl Pen {
    fn new(crs: &Crs, tolerance: f64) -> Self {
        let period = crs.period();
        let last_latitude =
            if period.is_some() && !crs.is_geographic() { LAST_LATITUDE } else { 90.0 };
        Self { ground: Ground::new(crs), period, last_latitude, tolerance }
    }

    /// In the copy of the world nearest to an x. `None` if the outline leaves the map or crosses a gap in it.
    fn polygon(&self, outline: &Shapes, leg: &Leg, near: f64) -> Option<Shapes> {
        let (mut out, mut holds_pole) = (Shapes::default(), false);
        for (kind, ring) in outline.paths(0) {
            let mut points = self.ring(ring, leg, near)?;
            let travel = points[points.len() - 1][0] - points[0][0];
            if let Some(period) = self.period.filter(|period| travel.abs() > period / 2.0) {
                let latitude = self.last_latitude * if leg.is_northern { 1.0 } else { -1.0 };
                let pole = self.ground.point([0.0, latitude])?[1];
                points = closed_through(&points, pole, period.copysign(travel), near);
                holds_pole = true;
            } else {
                points.pop();
            }
            out.push_path(kind, points);
        }
        kinds::end_feature(&mut out);
        Some(match self.period {
            Some(period) if holds_pole => with_holes_on_every_turn(&out, period),
            _ => out,
        })
    }

    /// A closed ring's points, continuous where the map repeats.
    fn ring(&self, ring: &[Point], leg: &Leg, near: f64) -> Option<Vec<Point>> {
        let mut last = self.vertex(ring[0], leg, near)?;
        let mut points = vec![last.point];
        for &next in &ring[1..] {
            let next = self.vertex(next, leg, last.point[0])?;
            last = self.push_edge(last, next, leg, MAX_HALVINGS, &mut points)?;
        }
        Some(points)
    }

    fn vertex(&self, on_chart: Point, leg: &Leg, near: f64) -> Option<Vertex> {
        let [longitude, latitude] = leg.chart.degrees(on_chart);
        let longitude = longitude - 360.0 * (longitude / 360.0).round();
        let degrees = [longitude, latitude.clamp(-self.last_latitude, self.last_latitude)];
        let point = self.beside(self.ground.point(degrees)?, near);
        Some(Vertex { on_chart, position: position(degrees), point })
    }

    /// The copy of a point that is nearest to an x.
    fn beside(&self, [x, y]: Point, near: f64) -> Point {
        [self.period.map_or(x, |period| x - period * ((x - near) / period).round()), y]
    }

    /// Adds an edge's end, after enough points to keep it where the chart has it. Returns the end.
    fn push_edge(
        &self,
        a: Vertex,
        mut b: Vertex,
        leg: &Leg,
        halvings: u32,
        out: &mut Vec<Point>,
    ) -> Option<Vertex> {
        b.point = self.beside(b.point, a.point[0]);
        let length = chord(a.position, b.position);
        let drawn = (b.point[0] - a.point[0]).hypot(b.point[1] - a.point[1]);
        let may_jump = drawn / self.ground.crs.degree() * METRES_PER_DEGREE
            > MAX_STRETCH * length.max(self.tolerance);
        // A map bends straight lines about as much as the parallels bend.
        let may_bend = length * length > self.tolerance * a.position[0].hypot(a.position[1]);
        if may_jump || may_bend {
            let halfway = |a: Point, b: Point| [a[0].midpoint(b[0]), a[1].midpoint(b[1])];
            let middle = self.vertex(halfway(a.on_chart, b.on_chart), leg, a.point[0])?;
            let shown = self.ground.degrees(halfway(a.point, b.point)).map(position);
            let strays = shown.is_none_or(|shown| chord(shown, middle.position) > self.tolerance);
            if strays && halvings > 0 {
                let middle = self.push_edge(a, middle, leg, halvings - 1, out)?;
                return self.push_edge(middle, b, leg, halvings - 1, out);
            }
            if strays && self.period.is_none() {
                return None;
            }
        }
        out.push(b.point);
        Some(b)
    }
}

/// A ring that goes once round the globe, opened nearest to the pole and closed along it.
///
/// It lies over the copy of the world that is nearest to an x.
fn closed_through(ring: &[Point], pole: f64, travel: f64, near: f64) -> Vec<Point> {
    let gap = |at: &usize| (ring[*at][1] - pole).abs();
    let nearest = (0..ring.len() - 1).min_by(|a, b| gap(a).total_cmp(&gap(b))).unwrap_or(0);
    let shift = ((near - ring[nearest][0]) / travel - 0.5).round() * travel;
    let first = ring[nearest..ring.len() - 1].iter().map(|&[x, y]| [x + shift, y]);
    let second = ring[..=nearest].iter().map(|&[x, y]| [x + shift + travel, y]);
    // Short steps, so that no edge can be taken for a jump over the antimeridian.
    let along =
        [1.0, 0.75, 0.5, 0.25, 0.0].map(|at| [ring[nearest][0] + shift + at * travel, pole]);
    first.chain(second).chain(along).collect()
}

/// A shell that goes all the way round may be cut by a hole at both its ends.
fn with_holes_on_every_turn(polygon: &Shapes, period: f64) -> Shapes {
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
