//! Projects longitude and latitude to a CRS that does not repeat along x.

use tilery_geo::{Bounds, Crs, Layout, Transformer};

use super::clip::{self, Polygon};
use super::densify::{Densifier, VertexBudget};
use super::hidden::{self, CUT, Hidden, HiddenArea};
use crate::parts::{Part, map_parts, push_polygon};
use crate::plane::{bounds_of, cross, doubled_area, edges};
use crate::{PathKind, Point, Shapes};

/// Longitudes are clamped to this. Only invalid data reaches further, and each turn would cost a cut.
const MAX_LONGITUDE: f64 = 1080.0;
/// How many degrees a file's rounding may move a vertex off the seam.
const SEAM_SLACK: f64 = 1e-6;
/// A loop beyond this latitude stands for the pole itself.
const POLE_LATITUDE: f64 = 89.99;

struct Map {
    forward: Transformer,
    hidden_areas: Vec<HiddenArea>,
    degree: f64,
    /// Whether the map is cut opposite its central meridian.
    has_seam: bool,
}

/// Projects continuous paths that are in the centred degrees of `to`.
pub(super) fn project(shapes: &Shapes, to: &Crs) -> Shapes {
    let forward = Transformer::new(&to.centred_degrees(), to);
    let has_seam = matches!(to.layout(), Layout::Unrolled | Layout::Outline { .. });
    let map = Map {
        hidden_areas: hidden::hidden_areas(to, &forward),
        forward,
        degree: to.degree(),
        has_seam,
    };
    let visible = map_parts(shapes, |part, out| map.push_visible(part, out));
    VertexBudget::finest(&visible, |budget| {
        map_parts(&visible, |part, out| map.push_projected(part, budget, out))
    })
}

/// How many features, in the centred degrees of `to`, have a vertex that it cannot show.
pub(super) fn count_hidden(shapes: &Shapes, to: &Crs) -> usize {
    let mut hidden_areas = hidden::hidden_areas(to, &Transformer::new(&to.centred_degrees(), to));
    hidden_areas.retain(|area| !area.is_cut());
    let is_hidden = |&feature: &usize| {
        let points = &shapes.points()[shapes.point_span(feature..feature + 1)];
        let mut near =
            hidden_areas.iter().filter(|area| area.hides(&bounds_of(points)) != Hidden::Nothing);
        !points.is_empty() && near.any(|area| points.iter().any(|&point| area.contains(point)))
    };
    (0..shapes.len()).filter(is_hidden).count()
}

impl Map {
    fn hides(&self, bounds: &Bounds) -> Hidden {
        self.hidden_areas.iter().map(|area| area.hides(bounds)).max().unwrap_or(Hidden::Nothing)
    }

    fn rings_near(&self, bounds: &Bounds) -> Vec<Vec<Point>> {
        let near = self.hidden_areas.iter().filter(|area| area.hides(bounds) != Hidden::Nothing);
        near.flat_map(|area| area.rings(bounds)).collect()
    }

    fn push_visible(&self, part: Part, out: &mut Shapes) {
        if part.kind == PathKind::Points {
            let is_hidden =
                |point| self.hidden_areas.iter().any(|area| !area.is_cut() && area.contains(point));
            let points = part.points.iter().copied();
            return out.push_path(part.kind, points.filter(|&point| !is_hidden(point)));
        }
        let Bounds { west, east, .. } = bounds_of(part.points);
        // A path that only touches the seam is moved just off it, and needs no cutting.
        let stays_within = self.has_seam && east.max(-west) <= 180.0 + SEAM_SLACK;
        let limit = if stays_within { 180.0 - 2.0 * CUT } else { MAX_LONGITUDE };
        let confine =
            |path: &[Point]| path.iter().map(|&[x, y]| [x.clamp(-limit, limit), y]).collect();
        let mut paths: Polygon = part.paths().map(confine).collect();
        let path_bounds = paths.iter().map(|path| bounds_of(path));
        let bounds = path_bounds.fold(bounds_of(&[]), |all, next| all.union(&next));
        match (self.hides(&bounds), part.kind) {
            (Hidden::All, _) => {}
            (Hidden::Nothing, PathKind::Line) => out.push_path(part.kind, paths.swap_remove(0)),
            (Hidden::Nothing, _) => push_polygon(out, paths),
            (Hidden::Perhaps, PathKind::Line) => self.push_visible_line(&paths[0], out),
            (Hidden::Perhaps, _) => {
                let pieces = clip::without(&paths, &self.rings_near(&bounds));
                pieces.into_iter().for_each(|rings| push_polygon(out, rings));
            }
        }
    }

    fn push_visible_line(&self, line: &[Point], out: &mut Shapes) {
        let mut piece = Vec::new();
        for (a, b) in edges(line).chain((line.len() == 1).then(|| (line[0], line[0]))) {
            let bounds = bounds_of(&[a, b]);
            let mut fractions = vec![0.0, 1.0];
            if self.hides(&bounds) == Hidden::Perhaps {
                let rings = self.rings_near(&bounds);
                fractions.extend(rings.iter().flat_map(|ring| crossing_fractions(a, b, ring)));
                fractions.sort_unstable_by(f64::total_cmp);
            }
            let at =
                |fraction: f64| [0, 1].map(|axis| a[axis] * (1.0 - fraction) + b[axis] * fraction);
            for pair in fractions.windows(2) {
                if self.hidden_areas.iter().any(|area| area.contains(at(pair[0].midpoint(pair[1]))))
                {
                    out.push_path(PathKind::Line, piece.drain(..));
                } else {
                    piece.extend(piece.is_empty().then(|| at(pair[0])));
                    piece.push(at(pair[1]));
                }
            }
        }
        out.push_path(PathKind::Line, piece);
    }

    fn push_projected(&self, part: Part, budget: &VertexBudget, out: &mut Shapes) {
        // Taking off turns is exact in degrees but not in radians, and neighbours may differ by one.
        let wrapped = |x: f64| x - 360.0 * (x / 360.0).round_ties_even();
        let project =
            |[x, y]: Point| self.forward.apply(wrapped(x), y.clamp(-90.0, 90.0)).map(Into::into);
        let densifier = Densifier { project, degree: [1.0, self.degree], period: None, budget };
        match part.kind {
            PathKind::Points => {
                out.push_path(part.kind, part.points.iter().filter_map(|&at| project(at)));
            }
            PathKind::Line => out.push_path(part.kind, densifier.follow(part.points)),
            PathKind::Shell | PathKind::Hole => {
                let loops = if self.has_seam { None } else { loops_round_globe(part.points) };
                let shells = loops.unwrap_or_else(|| vec![part.points.to_vec()]);
                let rings = shells.iter().map(Vec::as_slice).chain(part.paths().skip(1));
                let mut rings: Polygon = rings.map(|ring| densifier.follow(ring)).collect();
                // A polygon around a hidden area now lies between its rim and the old exterior ring.
                if rings.len() > 1 {
                    let sizes = rings.iter().map(|ring| doubled_area(ring).abs()).enumerate();
                    let largest = sizes.max_by(|a, b| a.1.total_cmp(&b.1).then(b.0.cmp(&a.0)));
                    rings.swap(0, largest.map_or(0, |(at, _)| at));
                }
                push_polygon(out, rings);
            }
        }
    }
}

/// How far along an edge, from 0 to 1, a ring crosses it.
fn crossing_fractions(a: Point, b: Point, ring: &[Point]) -> impl Iterator<Item = f64> {
    let straddling =
        edges(ring).filter(move |&(c, d)| (cross(a, b, c) > 0.0) != (cross(a, b, d) > 0.0));
    let fractions =
        straddling.map(move |(c, d)| cross(c, d, a) / (cross(c, d, a) - cross(c, d, b)));
    fractions.filter(|fraction| (0.0..=1.0).contains(fraction))
}

/// A ring as wide as the world, without the edges along its seam and the poles.
///
/// On a map with no seam those edges would be drawn as a slit. `None` unless closed loops remain.
fn loops_round_globe(ring: &[Point]) -> Option<Vec<Vec<Point>>> {
    let bounds = bounds_of(ring);
    if bounds.east - bounds.west < 360.0 - SEAM_SLACK {
        return None;
    }
    let is_near = |a: f64, b: f64| (a - b).abs() <= SEAM_SLACK;
    let is_polar = |point: Point| point[1].abs() > POLE_LATITUDE;
    // A ring may overhang its seam, which is where it comes down to the pole.
    let seam = ring.iter().filter(|&&point| is_polar(point)).map(|point| point[0]).reduce(f64::min);
    let west = seam.unwrap_or(bounds.west);
    let is_artificial = |&(a, b): &(Point, Point)| {
        [west, west + 360.0].iter().any(|&x| is_near(a[0], x) && is_near(b[0], x))
            || (is_polar(a) && is_polar(b))
    };
    let first = edges(ring).position(|edge| is_artificial(&edge))?;
    let ordered: Vec<_> = edges(&ring[first..]).chain(edges(&ring[..=first])).collect();
    let chains = ordered.split(is_artificial).filter(|chain| !chain.is_empty());
    let loops = chains.map(|chain| {
        let (start, end) = (chain[0].0, chain[chain.len() - 1].1);
        let is_loop = is_near((end[0] - start[0]).abs(), 360.0) && is_near(start[1], end[1]);
        is_loop.then(|| chain.iter().map(|edge| edge.0).chain([end]).collect())
    });
    loops.collect()
}
