//! From longitude and latitude to a map that does not repeat.

use tilery_geo::{Bounds, Crs, Layout, Transformer};

use super::blind::{self, BlindSpot, CUT, Hidden};
use super::densify::{Allowance, Densifier};
use super::trim::{self, Polygon};
use crate::parts::{Part, push_polygon, remake_parts};
use crate::plane::{area, bounds_of, cross, edges};
use crate::{PathKind, Point, Shapes};

/// Only nonsense reaches further east or west, and each turn of it would cost a cut.
const FURTHEST: f64 = 1080.0;
/// How many degrees a file's rounding may move a vertex off the seam.
const SEAM_SLACK: f64 = 1e-6;
/// A loop beyond this latitude stands for the pole itself.
const POLE_LATITUDE: f64 = 89.99;

struct Map {
    forward: Transformer,
    spots: Vec<BlindSpot>,
    degree: f64,
    /// Whether it is cut opposite its central meridian.
    has_seam: bool,
}

/// Projects continuous paths that are in the centred degrees of `to`.
pub(super) fn project(shapes: &Shapes, to: &Crs) -> Shapes {
    let forward = Transformer::new(&to.centred_degrees(), to);
    let has_seam = matches!(to.layout(), Layout::Unrolled | Layout::Outline { .. });
    let map = Map { spots: blind::spots(to, &forward), forward, degree: to.degree(), has_seam };
    let visible = remake_parts(shapes, |part, out| map.push_visible(part, out));
    Allowance::finest(&visible, |allowance| {
        remake_parts(&visible, |part, out| map.push_projected(part, allowance, out))
    })
}

/// How many features, in the centred degrees of `to`, have a vertex that it cannot show.
pub(super) fn count_hidden(shapes: &Shapes, to: &Crs) -> usize {
    let mut spots = blind::spots(to, &Transformer::new(&to.centred_degrees(), to));
    spots.retain(|spot| !spot.is_cut());
    let is_hidden = |&feature: &usize| {
        let points = &shapes.points()[shapes.point_span(feature..feature + 1)];
        let mut near =
            spots.iter().filter(|spot| spot.hides(&bounds_of(points)) != Hidden::Nothing);
        !points.is_empty() && near.any(|spot| points.iter().any(|&point| spot.holds(point)))
    };
    (0..shapes.len()).filter(is_hidden).count()
}

impl Map {
    fn hides(&self, bounds: &Bounds) -> Hidden {
        self.spots.iter().map(|spot| spot.hides(bounds)).max().unwrap_or(Hidden::Nothing)
    }

    fn rings_near(&self, bounds: &Bounds) -> Vec<Vec<Point>> {
        let near = self.spots.iter().filter(|spot| spot.hides(bounds) != Hidden::Nothing);
        near.flat_map(|spot| spot.rings(bounds)).collect()
    }

    fn push_visible(&self, part: Part, out: &mut Shapes) {
        if part.kind == PathKind::Points {
            let is_hidden =
                |point| self.spots.iter().any(|spot| !spot.is_cut() && spot.holds(point));
            let points = part.points.iter().copied();
            return out.push_path(part.kind, points.filter(|&point| !is_hidden(point)));
        }
        let Bounds { west, east, .. } = bounds_of(part.points);
        // What only touches the seam steps back from it, and needs no cutting.
        let stays_within = self.has_seam && east.max(-west) <= 180.0 + SEAM_SLACK;
        let limit = if stays_within { 180.0 - 2.0 * CUT } else { FURTHEST };
        let confine =
            |path: &[Point]| path.iter().map(|&[x, y]| [x.clamp(-limit, limit), y]).collect();
        let mut paths: Polygon = part.paths().map(confine).collect();
        let boxes = paths.iter().map(|path| bounds_of(path));
        let bounds = boxes.fold(bounds_of(&[]), |all, next| all.union(&next));
        match (self.hides(&bounds), part.kind) {
            (Hidden::All, _) => {}
            (Hidden::Nothing, PathKind::Line) => out.push_path(part.kind, paths.swap_remove(0)),
            (Hidden::Nothing, _) => push_polygon(out, paths),
            (Hidden::Perhaps, PathKind::Line) => self.push_visible_line(&paths[0], out),
            (Hidden::Perhaps, _) => {
                let pieces = trim::without(&paths, &self.rings_near(&bounds));
                pieces.into_iter().for_each(|rings| push_polygon(out, rings));
            }
        }
    }

    fn push_visible_line(&self, line: &[Point], out: &mut Shapes) {
        let mut stretch = Vec::new();
        for (a, b) in edges(line).chain((line.len() == 1).then(|| (line[0], line[0]))) {
            let bounds = bounds_of(&[a, b]);
            let mut shares = vec![0.0, 1.0];
            if self.hides(&bounds) == Hidden::Perhaps {
                let rings = self.rings_near(&bounds);
                shares.extend(rings.iter().flat_map(|ring| crossing_shares(a, b, ring)));
                shares.sort_unstable_by(f64::total_cmp);
            }
            let at = |share: f64| [0, 1].map(|axis| a[axis] * (1.0 - share) + b[axis] * share);
            for pair in shares.windows(2) {
                if self.spots.iter().any(|spot| spot.holds(at(pair[0].midpoint(pair[1])))) {
                    out.push_path(PathKind::Line, stretch.drain(..));
                } else {
                    stretch.extend(stretch.is_empty().then(|| at(pair[0])));
                    stretch.push(at(pair[1]));
                }
            }
        }
        out.push_path(PathKind::Line, stretch);
    }

    fn push_projected(&self, part: Part, allowance: &Allowance, out: &mut Shapes) {
        // Taking off turns is exact in degrees but not in radians, and neighbours may differ by one.
        let home = |x: f64| x - 360.0 * (x / 360.0).round_ties_even();
        let image =
            |[x, y]: Point| self.forward.apply(home(x), y.clamp(-90.0, 90.0)).map(Into::into);
        let densifier = Densifier { image, degree: [1.0, self.degree], period: None, allowance };
        match part.kind {
            PathKind::Points => {
                out.push_path(part.kind, part.points.iter().filter_map(|&at| image(at)));
            }
            PathKind::Line => out.push_path(part.kind, densifier.follow(part.points)),
            PathKind::Shell | PathKind::Hole => {
                let loops = if self.has_seam { None } else { loops_round_globe(part.points) };
                let shells = loops.unwrap_or_else(|| vec![part.points.to_vec()]);
                let rings = shells.iter().map(Vec::as_slice).chain(part.paths().skip(1));
                let mut rings: Polygon = rings.map(|ring| densifier.follow(ring)).collect();
                // A polygon that held what was cut away now lies between that rim and its old shell.
                if rings.len() > 1 {
                    let sizes = rings.iter().map(|ring| area(ring).abs()).enumerate();
                    let largest = sizes.max_by(|a, b| a.1.total_cmp(&b.1).then(b.0.cmp(&a.0)));
                    rings.swap(0, largest.map_or(0, |(at, _)| at));
                }
                push_polygon(out, rings);
            }
        }
    }
}

/// How far along an edge, from 0 to 1, a ring crosses it.
fn crossing_shares(a: Point, b: Point, ring: &[Point]) -> impl Iterator<Item = f64> {
    let straddling =
        edges(ring).filter(move |&(c, d)| (cross(a, b, c) > 0.0) != (cross(a, b, d) > 0.0));
    let shares = straddling.map(move |(c, d)| cross(c, d, a) / (cross(c, d, a) - cross(c, d, b)));
    shares.filter(|share| (0.0..=1.0).contains(share))
}

/// A ring as wide as the world, without the edges along its seam and the poles.
///
/// On a map with no seam they would be drawn as a slit. `None` unless what remains is whole loops.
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
    let is_false = |&(a, b): &(Point, Point)| {
        [west, west + 360.0].iter().any(|&x| is_near(a[0], x) && is_near(b[0], x))
            || (is_polar(a) && is_polar(b))
    };
    let first = edges(ring).position(|edge| is_false(&edge))?;
    let ordered: Vec<_> = edges(&ring[first..]).chain(edges(&ring[..=first])).collect();
    let chains = ordered.split(is_false).filter(|chain| !chain.is_empty());
    let loops = chains.map(|chain| {
        let (start, end) = (chain[0].0, chain[chain.len() - 1].1);
        let is_loop = is_near((end[0] - start[0]).abs(), 360.0) && is_near(start[1], end[1]);
        is_loop.then(|| chain.iter().map(|edge| edge.0).chain([end]).collect())
    });
    loops.collect()
}
