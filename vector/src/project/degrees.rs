//! Geometry and bounds in WGS 84, for exports and metadata.

use std::sync::Arc;

use tilery_geo::{Bounds, Crs, Transformer};

use super::cylinder::Cylinder;
use super::{clip, wrap};
use crate::parts::{Part, map_features, map_parts, push_polygon};
use crate::plane::{bounds_of, clip_line, outline};
use crate::{PathKind, Point, Shapes};

/// Rounded coordinates may pass the antimeridian by this many degrees without crossing it.
const SLACK: f64 = 1e-6;
/// A layer that spans more longitude than this is world-wide.
const WORLD_WIDE: f64 = 270.0;

/// The features in WGS 84, vertex for vertex; the same `Arc` if that is what `from` is.
///
/// Features of a projected source are cut where they cross the antimeridian, as RFC 7946 asks, and
/// closed through a pole that they enclose. A vertex that is nowhere on the globe is left out.
pub fn to_degrees(shapes: &Arc<Shapes>, from: &Crs) -> Arc<Shapes> {
    let wgs84 = Crs::wgs84();
    if *from == wgs84 {
        return Arc::clone(shapes);
    }
    if !from.is_geographic() {
        let continuous = wrap::around(shapes, from, &Cylinder::degrees(wgs84), false);
        return Arc::new(map_parts(&continuous, push_cut));
    }
    let (forward, pole) = (Transformer::new(from, &wgs84), 90.0 * from.degree());
    let transform = |&[x, y]: &Point| forward.apply(x, y.clamp(-pole, pole)).map(Point::from);
    Arc::new(map_features(shapes, |feature, out| {
        for (kind, points) in shapes.paths(feature) {
            out.push_path(kind, points.iter().filter_map(transform));
        }
    }))
}

fn push_cut(part: Part, out: &mut Shapes) {
    let Bounds { west, east, .. } = bounds_of(part.points);
    let shifted = |path: &[Point], dx: f64| -> Vec<Point> {
        path.iter().map(|&[x, y]| [(x - dx).clamp(-180.0, 180.0), y]).collect()
    };
    if part.kind == PathKind::Points || east.max(-west) <= 180.0 + SLACK {
        return match part.kind {
            PathKind::Shell => push_polygon(out, part.paths().map(|ring| shifted(ring, 0.0))),
            kind => out.push_path(kind, shifted(part.points, 0.0)),
        };
    }
    let rings: Vec<_> = part.paths().map(<[Point]>::to_vec).collect();
    for dx in [-360.0, 0.0, 360.0] {
        let world = Bounds { west: dx - 180.0, south: -91.0, east: dx + 180.0, north: 91.0 };
        if west > world.east - SLACK || east < world.west + SLACK {
            continue;
        }
        if part.kind == PathKind::Line {
            for mut piece in clip_line(part.points, &world) {
                piece.dedup();
                if piece.len() > 1 {
                    out.push_path(part.kind, shifted(&piece, dx));
                }
            }
        } else {
            for piece in clip::within(&rings, outline(&world)) {
                push_polygon(out, piece.iter().map(|ring| shifted(ring, dx)));
            }
        }
    }
}

/// The narrowest bounding box of features that [`super::project`] has put in WGS 84.
///
/// West exceeds east across the antimeridian. Bounds over 270 degrees wide become -180 to 180.
pub fn degree_bounds(shapes: &Shapes) -> Option<Bounds> {
    let mut extent = DegreeExtent::default();
    extent.add(shapes);
    extent.bounds()
}

/// The [`degree_bounds`] of features that arrive in parts.
pub(crate) struct DegreeExtent {
    /// For each degree, the extent of the paths that start in it. The gap that matters is far wider.
    cells: [(f64, f64); 361],
    latitudes: (f64, f64),
}

impl Default for DegreeExtent {
    fn default() -> Self {
        const EMPTY: (f64, f64) = (f64::INFINITY, f64::NEG_INFINITY);
        Self { cells: [EMPTY; 361], latitudes: EMPTY }
    }
}

impl DegreeExtent {
    pub(crate) fn add(&mut self, shapes: &Shapes) {
        let mut cover = |west: f64, east: f64| {
            let cell = &mut self.cells[((west + 180.0) as usize).min(360)];
            *cell = (cell.0.min(west), cell.1.max(east));
        };
        for (path, &kind) in shapes.path_kinds().iter().enumerate() {
            let points = &shapes.points()[shapes.point_range(path)];
            for piece in points.chunks(if kind == PathKind::Points { 1 } else { points.len() }) {
                let Bounds { west, east, .. } = bounds_of(piece);
                let is_within = west >= -180.0 - SLACK && east <= 180.0 + SLACK;
                let shift = if is_within { 0.0 } else { (west + 180.0).div_euclid(360.0) * 360.0 };
                cover((west - shift).clamp(-180.0, 180.0), (east - shift).clamp(-180.0, 180.0));
                if east - shift > 180.0 + SLACK {
                    cover(-180.0, (east - shift - 360.0).min(180.0));
                }
            }
        }
        let Bounds { south, north, .. } = bounds_of(shapes.points());
        self.latitudes = (self.latitudes.0.min(south), self.latitudes.1.max(north));
    }

    pub(crate) fn bounds(&self) -> Option<Bounds> {
        let spans: Vec<_> = self.cells.into_iter().filter(|(west, east)| west <= east).collect();
        let (mut west, mut reached) = *spans.first()?;
        let mut east = spans.iter().map(|span| span.1).fold(reached, f64::max);
        let mut widest_gap = 360.0 - (east - west);
        for (start, end) in spans {
            if start - reached > widest_gap {
                (widest_gap, west, east) = (start - reached, start, reached);
            }
            reached = reached.max(end);
        }
        if 360.0 - widest_gap > WORLD_WIDE {
            (west, east) = (-180.0, 180.0);
        }
        let (south, north) = self.latitudes;
        Some(Bounds {
            west,
            south: south.clamp(-90.0, 90.0),
            east,
            north: north.clamp(-90.0, 90.0),
        })
    }
}
