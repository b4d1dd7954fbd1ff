//! Brings two layers into one CRS, and into one world copy where the map wraps around.

use std::sync::Arc;

use rayon::prelude::*;
use tilery_geo::{Crs, Transformer};
use tilery_vector::{PathKind, Point, Shapes, project};

use crate::areas::Areas;
use crate::boolean::Boolean;
use crate::grid::Grid;
use crate::paths;
use crate::rect::Rect;

/// The world copies that data may reach into, counted from the one that results are in.
pub(crate) const WORLD_COPIES: [f64; 5] = [-2.0, -1.0, 0.0, 1.0, 2.0];
/// The fraction of a period by which rounded coordinates may pass the map's edge.
const TOLERANCE: f64 = 1e-9;
/// An upper bound on Mercator's y, in periods.
const MAX_Y_PERIODS: f64 = 2.5;

/// One copy of the world.
#[derive(Clone, Copy, Debug)]
pub(crate) struct World {
    pub(crate) west: f64,
    pub(crate) period: f64,
}

/// Two layers in the left one's CRS, with no path jumping across the antimeridian.
pub(crate) struct Plane {
    pub(crate) shapes: [Arc<Shapes>; 2],
    pub(crate) rects: [Vec<Rect<f64>>; 2],
    pub(crate) extent: Rect<f64>,
    /// The world's width, or `None` if the map does not repeat or the coordinates are not on it.
    pub(crate) period: Option<f64>,
    /// The world copy that everything must be wrapped into, if anything is outside it.
    pub(crate) home: Option<World>,
}

impl Plane {
    pub(crate) fn new(left: (&Arc<Shapes>, &Crs), right: (&Arc<Shapes>, &Crs)) -> Self {
        let crs = left.1;
        let is_foreign = right.1 != crs;
        let right = if is_foreign { project(right.0, right.1, crs) } else { Arc::clone(right.0) };
        let mut plane = Self::unwrapped([Arc::clone(left.0), right]);
        let Some(central) = World::central(crs).filter(|at| at.is_near(&plane.extent, crs)) else {
            return plane;
        };
        let jumps = [0, 1].map(|side| {
            let is_wide = |rect: &Rect<f64>| rect.max[0] - rect.min[0] > central.period / 2.0;
            (side == 0 || !is_foreign)
                && plane.rects[side].iter().any(is_wide)
                && crosses_antimeridian(&plane.shapes[side], crs)
        });
        if jumps.contains(&true) {
            let cut_at_antimeridian = |side: usize| match &plane.shapes[side] {
                shapes if jumps[side] => project(shapes, crs, crs),
                shapes => Arc::clone(shapes),
            };
            plane = Self::unwrapped([cut_at_antimeridian(0), cut_at_antimeridian(1)]);
        }
        // Results keep the left layer's range of longitudes, such as 0 to 360.
        let left_extent = plane.rects[0].iter().copied().fold(Rect::EMPTY, Rect::union);
        let ranges = [0.0, 0.5, -0.5].map(|periods| central.shifted(periods));
        let left_world = ranges.into_iter().find(|world| !jumps[0] && world.contains(&left_extent));
        let home = left_world.unwrap_or(central);
        let is_as_written = !is_foreign
            && !jumps.contains(&true)
            && World { west: plane.extent.min[0], ..central }.contains(&plane.extent);
        plane.period = Some(central.period);
        if !is_as_written && !home.contains(&plane.extent) {
            let y = plane.extent.min[1];
            plane.extent = plane.extent.union(Rect::around(&[[home.west, y], [home.east(), y]]));
            plane.home = Some(home);
        }
        plane
    }

    pub(crate) fn unwrapped(shapes: [Arc<Shapes>; 2]) -> Self {
        let rects = [paths::rects(&shapes[0]), paths::rects(&shapes[1])];
        let extent = rects.iter().flatten().copied().fold(Rect::EMPTY, Rect::union);
        Self { shapes, rects, extent, period: None, home: None }
    }

    /// A bounding box and its world copies.
    pub(crate) fn copies(&self, rect: Rect<f64>) -> Vec<Rect<f64>> {
        self.period.map_or(vec![rect], |period| {
            WORLD_COPIES.map(|copy_index| rect.moved(copy_index * period)).into()
        })
    }
}

/// Whether an edge spans over half the globe's longitudes, and so may cross the antimeridian.
pub(crate) fn crosses_antimeridian(shapes: &Shapes, crs: &Crs) -> bool {
    let half_turn = 180.0 * crs.degree();
    let jumps = |(path, &kind): (usize, &PathKind)| {
        let mut edges = shapes.points()[shapes.point_range(path)].windows(2);
        kind != PathKind::Points && edges.any(|ends| (ends[1][0] - ends[0][0]).abs() > half_turn)
    };
    crs.is_geographic() && shapes.path_kinds().par_iter().enumerate().any(jumps)
}

impl World {
    /// The copy around the map's central meridian.
    pub(crate) fn central(crs: &Crs) -> Option<Self> {
        let period = crs.period()?;
        let (middle, _) = Transformer::new(&crs.centred_degrees(), crs).apply(0.0, 0.0)?;
        Some(Self { west: middle - period / 2.0, period })
    }

    fn east(self) -> f64 {
        self.west + self.period
    }

    fn shifted(self, periods: f64) -> Self {
        Self { west: self.west + periods * self.period, ..self }
    }

    pub(crate) fn contains(self, rect: &Rect<f64>) -> bool {
        let tolerance = self.period * TOLERANCE;
        rect.min[0] >= self.west - tolerance && rect.max[0] <= self.east() + tolerance
    }

    /// Whether a bounding box is between the poles, and within two periods of this world's centre.
    pub(crate) fn is_near(self, rect: &Rect<f64>, crs: &Crs) -> bool {
        let top = self.period * if crs.is_geographic() { 0.25 + 1e-4 } else { MAX_Y_PERIODS };
        let (west, east) = (self.shifted(-1.5).west, self.shifted(1.5).east());
        Rect { min: [west, -top], max: [east, top] }.contains(rect)
    }

    /// Cuts a feature at this world's edges, and wraps the parts beyond them into it.
    pub(crate) fn wrap_polygons(self, feature: Areas, grid: &Grid) -> Areas {
        if feature.nodes.is_empty() {
            return feature;
        }
        let Rect { min: [first, south], max: [last, north] } = Rect::around(&feature.nodes);
        let [west, east] = [self.west, self.east()].map(|x| grid.column(x));
        let mut united = Boolean::new();
        for shift in WORLD_COPIES.map(|copy_index| copy_index as i64 * (east - west)) {
            if last <= west + shift || first >= east + shift {
                continue;
            }
            let mut copy = Boolean::new();
            copy.add_feature(&feature, 0);
            let [west, east, south, north] = [west + shift, east + shift, south - 1, north + 1];
            copy.add_clip(&[[west, south], [east, south], [east, north], [west, north]]);
            let mut part = copy.part(true);
            part.nodes.iter_mut().for_each(|node| node[0] -= shift);
            united.add_feature(&part, 0);
        }
        united.union()
    }

    /// Adds a line or points to the feature in progress, cut and wrapped like polygons.
    pub(crate) fn push_wrapped(self, kind: PathKind, points: &[Point], out: &mut Shapes) {
        let copy_of = |x: f64| {
            let is_home = self.contains(&Rect::around(&[[x, 0.0]]));
            if is_home { 0.0 } else { ((x - self.west) / self.period).floor() }
        };
        let moved = |[x, y]: Point, copy_index: f64| [x - copy_index * self.period, y];
        if kind == PathKind::Points {
            return out.push_path(kind, points.iter().map(|&at| moved(at, copy_of(at[0]))));
        }
        let mut copy_index = copy_of(points[0][0]);
        let mut line = vec![moved(points[0], copy_index)];
        let mut finish = |mut line: Vec<Point>| {
            line.dedup();
            if line.len() > 1 {
                out.push_path(kind, line);
            }
        };
        for (a, b) in points.iter().zip(&points[1..]) {
            while copy_index != copy_of(b[0]) {
                let direction = (copy_of(b[0]) - copy_index).signum();
                let sides = [self.west, self.east()];
                let (exit, entry) =
                    if direction > 0.0 { (sides[1], sides[0]) } else { sides.into() };
                let fraction =
                    ((exit + copy_index * self.period - a[0]) / (b[0] - a[0])).clamp(0.0, 1.0);
                let y = a[1] + fraction * (b[1] - a[1]);
                line.push([exit, y]);
                finish(std::mem::replace(&mut line, vec![[entry, y]]));
                copy_index += direction;
            }
            line.push(moved(*b, copy_index));
        }
        finish(line);
    }
}
