//! Features on a cylinder: which copy of the world they lie on, and how they enclose a pole.

use tilery_geo::{Bounds, Crs};

use super::clip;
use super::cylinder::{Cylinder, ROUNDING, Vertex, wrap_shift};
use super::densify::VertexBudget;
use super::unwrap::Unwrapper;
use crate::parts::{Part, map_parts, push_polygon};
use crate::plane::{bounds_of, crossing, outline};
use crate::{PathKind, Point, Shapes};

/// Every feature on a cylinder, each part continuous and centred on the central copy of the world.
pub(super) fn around(
    shapes: &Shapes,
    from: &Crs,
    target: &Cylinder,
    should_densify: bool,
) -> Shapes {
    let unwrapper = Unwrapper::new(from, target);
    let attempt = |budget: &VertexBudget| {
        map_parts(shapes, |part, out| match part.kind {
            PathKind::Points => {
                let vertices = part.points.iter().filter_map(|&point| unwrapper.vertex(point));
                let shift =
                    |vertex: Vertex| wrap_shift(target.turns(vertex.point[0]) + vertex.turn);
                out.push_path(
                    part.kind,
                    vertices.map(|vertex| target.position(vertex, shift(vertex))),
                );
            }
            PathKind::Line => {
                push_line(target, &unwrapper.path(part.kind, part.points, budget), out);
            }
            PathKind::Shell | PathKind::Hole => push_area(&unwrapper, part, budget, out),
        })
    };
    if should_densify {
        VertexBudget::finest(shapes, attempt)
    } else {
        attempt(&VertexBudget::none())
    }
}

/// A path's points, moved by whole periods so that its middle is nearest to `turns`.
fn shifted_near(target: &Cylinder, path: &[Vertex], turns: f64) -> Vec<Point> {
    let (west, east) = target.extent(path);
    let shift = wrap_shift(west.midpoint(east) - turns);
    path.iter().map(|&vertex| target.position(vertex, shift)).collect()
}

/// Only three copies of the world are drawn, so a line that circles it more than twice is split.
fn push_line(target: &Cylinder, line: &[Vertex], out: &mut Shapes) {
    let (west, east) = target.extent(line);
    let mut start = 0;
    if east - west > 2.0 {
        let x = |at: usize| target.position(line[at], 0.0)[0];
        for end in 1..line.len() - 1 {
            if (x(end) - x(start)).abs() >= target.period / 2.0 {
                out.push_path(PathKind::Line, shifted_near(target, &line[start..=end], 0.0));
                start = end;
            }
        }
    }
    out.push_path(PathKind::Line, shifted_near(target, &line[start..], 0.0));
}

fn push_area(unwrapper: &Unwrapper, part: Part, budget: &VertexBudget, out: &mut Shapes) {
    let target = unwrapper.target;
    let unwrapped: Vec<_> =
        part.paths().map(|ring| unwrapper.path(part.kind, ring, budget)).collect();
    let hole_level = unwrapped[1..].iter().find_map(|hole| level(target, hole));
    let position = |ring: &[Vertex], source: &[Point], turns: f64| {
        let Some(ring_level) = level(target, ring) else {
            return shifted_near(target, ring, turns);
        };
        // A band's hole lies poleward of its exterior ring. A lone ring encloses the nearer pole.
        let is_north = match level(target, &unwrapped[0]).zip(hole_level) {
            Some((shell, hole)) => hole > shell,
            None => ring_level > target.poles[0].midpoint(target.poles[1]),
        };
        let pole = unwrapper.enclosed_pole(source).unwrap_or(usize::from(is_north));
        closed_through(target, ring, target.poles[pole])
    };
    // On a cylinder, a ring that encloses both poles is inside out.
    let is_inverted = |(ring, source): &(&Vec<Vertex>, &[Point])| {
        unwrapper.enclosed_poles(source) == [true; 2]
            && ring.len() > 3
            && level(target, ring).is_none()
    };
    if is_inverted(&(&unwrapped[0], part.points)) {
        let mut rings: Vec<_> = unwrapped.iter().zip(part.paths()).collect();
        let inverted_hole = rings.iter().rposition(is_inverted).filter(|&ring| ring > 0);
        let outer = inverted_hole.map(|hole| shifted_near(target, rings.remove(hole).0, 0.0));
        let holes: Vec<_> =
            rings.into_iter().map(|(ring, source)| position(ring, source, 0.0)).collect();
        return push_without(target, outer.unwrap_or_else(|| world(target)), &holes, out);
    }
    let shell = position(&unwrapped[0], part.points, 0.0);
    if unwrapped.len() == 1 || shell.is_empty() {
        return push_polygon(out, [shell]);
    }
    let bounds = bounds_of(&shell);
    let middle = target.turns(bounds.west.midpoint(bounds.east));
    let holes = unwrapped.iter().zip(part.paths()).skip(1);
    let holes: Vec<_> = holes.map(|(hole, source)| position(hole, source, middle)).collect();
    let slack = target.period * ROUNDING;
    let overhangs = |hole: &Vec<Point>| {
        let hole_bounds = bounds_of(hole);
        hole_bounds.west < bounds.west - slack || hole_bounds.east > bounds.east + slack
    };
    let width = bounds.east - bounds.west;
    let is_plain = width < target.period - slack
        || (width <= target.period + slack && hole_level.is_none() && !holes.iter().any(overhangs));
    if is_plain {
        return push_polygon(out, std::iter::once(shell).chain(holes));
    }
    push_without(target, shell, &holes, out);
}

/// The central copy of the world as a ring.
fn world(target: &Cylinder) -> Vec<Point> {
    let [west, east] = [-0.5, 0.5].map(|turn| target.middle + turn * target.period);
    let [south, north] = target.poles;
    outline(&Bounds { west, south, east, north })
}

/// Subtracts holes from an exterior ring that goes round the globe, where a hole may cut both ends.
fn push_without(target: &Cylinder, shell: Vec<Point>, holes: &[Vec<Point>], out: &mut Shapes) {
    let copies = [-1.0, 0.0, 1.0].map(|turn| turn * target.period);
    let holes = copies.iter().flat_map(|&dx| holes.iter().map(move |hole| clip::moved(hole, dx)));
    clip::without(&[shell], &holes.collect::<Vec<_>>())
        .into_iter()
        .for_each(|rings| push_polygon(out, rings));
}

/// How many times a ring goes round the globe eastwards.
fn winding(target: &Cylinder, ring: &[Vertex]) -> f64 {
    let (Some(&first), Some(&last)) = (ring.first(), ring.last()) else { return 0.0 };
    ((target.position(last, 0.0)[0] - target.position(first, 0.0)[0]) / target.period).round()
}

/// The mean y of a ring that goes round the globe, or `None` for any other.
fn level(target: &Cylinder, ring: &[Vertex]) -> Option<f64> {
    let winding = winding(target, ring);
    (winding != 0.0).then(|| {
        let edges = ring.windows(2).map(|pair| [0, 1].map(|end| target.position(pair[end], 0.0)));
        edges.map(|[a, b]| (b[0] - a[0]) * a[1].midpoint(b[1])).sum::<f64>()
            / (winding * target.period)
    })
}

/// A ring that goes round the globe, opened on the antimeridian and closed along the y of a pole.
fn closed_through(target: &Cylinder, ring: &[Vertex], pole: f64) -> Vec<Point> {
    let winding = winding(target, ring);
    let copy = |vertex: Vertex| (target.turns(vertex.point[0]) + 0.5).floor() + vertex.turn;
    let border = |copy: f64| target.middle + (copy - 0.5) * target.period;
    let crossings = ring.windows(2).enumerate().filter(|(_, pair)| copy(pair[0]) != copy(pair[1]));
    let crossings = crossings.map(|(edge, pair)| {
        let eastern = copy(pair[0]).max(copy(pair[1]));
        let [a, b] = [0, 1].map(|end| target.position(pair[end], -eastern));
        (edge, eastern, crossing(a, b, 0, border(0.0))[1])
    });
    // From the crossing nearest to the pole, the way there meets no other edge.
    let nearest = crossings.min_by(|a, b| (a.2 - pole).abs().total_cmp(&(b.2 - pole).abs()));
    let (edge, eastern, y) = nearest.unwrap_or((0, copy(ring[0]), ring[0].point[1]));
    let first_copy = f64::from(u8::from(winding < 0.0));
    let (start, end, shift) =
        (border(first_copy), border(first_copy + winding), first_copy - eastern);
    let mut points = vec![[start, y]];
    points.extend(ring[edge + 1..].iter().map(|&vertex| target.position(vertex, shift)));
    points.extend(ring[1..=edge].iter().map(|&vertex| target.position(vertex, shift + winding)));
    points.extend([[end, y], [end, pole], [start, pole], [start, y]]);
    points.dedup();
    points
}
