//! Bringing two layers onto one plane, where the map repeats along x too.

use std::sync::Arc;

use rayon::prelude::*;
use tilery_geo::{Crs, Transformer};
use tilery_vector::{PathKind, Point, Shapes, project};

use crate::areas::Areas;
use crate::boolean::Boolean;
use crate::grid::Grid;
use crate::paths;
use crate::rect::Rect;

/// The copies of the world that data may reach into, counted from the one that results are in.
pub(crate) const TURNS: [f64; 5] = [-2.0, -1.0, 0.0, 1.0, 2.0];
/// The share of a period by which rounded coordinates may pass the map's edge.
const SLACK: f64 = 1e-9;
/// Where Mercator's last parallel lies, in periods, with some room.
const TALLEST_MAP: f64 = 2.5;

/// One copy of the world.
#[derive(Clone, Copy, Debug)]
pub(crate) struct World {
    pub(crate) west: f64,
    pub(crate) period: f64,
}

/// Two layers in the left one's system, with continuous paths.
pub(crate) struct Frame {
    pub(crate) shapes: [Arc<Shapes>; 2],
    pub(crate) rects: [Vec<Rect<f64>>; 2],
    pub(crate) extent: Rect<f64>,
    /// `None` if the map does not repeat, or the coordinates are not on it.
    pub(crate) period: Option<f64>,
    /// The world that everything must be moved into, if anything is outside it.
    pub(crate) home: Option<World>,
}

impl Frame {
    pub(crate) fn new(left: (&Arc<Shapes>, &Crs), right: (&Arc<Shapes>, &Crs)) -> Self {
        let crs = left.1;
        let is_foreign = right.1 != crs;
        let right = if is_foreign { project(right.0, right.1, crs) } else { Arc::clone(right.0) };
        let mut frame = Self::plane([Arc::clone(left.0), right]);
        let Some(central) = World::central(crs).filter(|at| at.is_near(&frame.extent, crs)) else {
            return frame;
        };
        let jumps = [0, 1].map(|side| {
            let is_wide = |rect: &Rect<f64>| rect.most[0] - rect.least[0] > central.period / 2.0;
            (side == 0 || !is_foreign)
                && frame.rects[side].iter().any(is_wide)
                && has_jumps(&frame.shapes[side], crs)
        });
        if jumps.contains(&true) {
            let laid = |side: usize| match &frame.shapes[side] {
                shapes if jumps[side] => project(shapes, crs, crs),
                shapes => Arc::clone(shapes),
            };
            frame = Self::plane([laid(0), laid(1)]);
        }
        // Results keep the left layer's range of longitudes, such as 0 to 360.
        let left_extent = frame.rects[0].iter().copied().fold(Rect::EMPTY, Rect::union);
        let ranges = [0.0, 0.5, -0.5].map(|turns| central.turned(turns));
        let own = ranges.into_iter().find(|world| !jumps[0] && world.holds(&left_extent));
        let home = own.unwrap_or(central);
        let is_as_written = !is_foreign
            && !jumps.contains(&true)
            && World { west: frame.extent.least[0], ..central }.holds(&frame.extent);
        frame.period = Some(central.period);
        if !is_as_written && !home.holds(&frame.extent) {
            let y = frame.extent.least[1];
            frame.extent = frame.extent.union(Rect::around(&[[home.west, y], [home.east(), y]]));
            frame.home = Some(home);
        }
        frame
    }

    pub(crate) fn plane(shapes: [Arc<Shapes>; 2]) -> Self {
        let rects = [paths::rects(&shapes[0]), paths::rects(&shapes[1])];
        let extent = rects.iter().flatten().copied().fold(Rect::EMPTY, Rect::union);
        Self { shapes, rects, extent, period: None, home: None }
    }

    /// A box, and its copies wherever the map repeats.
    pub(crate) fn copies(&self, rect: Rect<f64>) -> Vec<Rect<f64>> {
        self.period.map_or(vec![rect], |period| TURNS.map(|turn| rect.moved(turn * period)).into())
    }
}

/// Whether an edge spans over half the globe's longitudes, and so may cross the antimeridian.
pub(crate) fn has_jumps(shapes: &Shapes, crs: &Crs) -> bool {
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

    fn turned(self, turns: f64) -> Self {
        Self { west: self.west + turns * self.period, ..self }
    }

    pub(crate) fn holds(self, rect: &Rect<f64>) -> bool {
        let slack = self.period * SLACK;
        rect.least[0] >= self.west - slack && rect.most[0] <= self.east() + slack
    }

    /// Whether a box is between the poles, and within two turns of this world's middle.
    pub(crate) fn is_near(self, rect: &Rect<f64>, crs: &Crs) -> bool {
        let top = self.period * if crs.is_geographic() { 0.25 + 1e-4 } else { TALLEST_MAP };
        let (west, east) = (self.turned(-1.5).west, self.turned(1.5).east());
        Rect { least: [west, -top], most: [east, top] }.holds(rect)
    }

    /// A feature cut at this world's edges, with what lay beyond them moved into it.
    pub(crate) fn fold_polygons(self, feature: Areas, grid: &Grid) -> Areas {
        if feature.nodes.is_empty() {
            return feature;
        }
        let Rect { least: [first, south], most: [last, north] } = Rect::around(&feature.nodes);
        let [west, east] = [self.west, self.east()].map(|x| grid.column(x));
        let mut united = Boolean::new();
        for shift in TURNS.map(|turn| turn as i64 * (east - west)) {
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

    /// Adds a line or points to the feature in progress, folded likewise.
    pub(crate) fn push_folded(self, kind: PathKind, points: &[Point], out: &mut Shapes) {
        let turn_of = |x: f64| {
            let is_home = self.holds(&Rect::around(&[[x, 0.0]]));
            if is_home { 0.0 } else { ((x - self.west) / self.period).floor() }
        };
        let moved = |[x, y]: Point, turn: f64| [x - turn * self.period, y];
        if kind == PathKind::Points {
            return out.push_path(kind, points.iter().map(|&at| moved(at, turn_of(at[0]))));
        }
        let mut turn = turn_of(points[0][0]);
        let mut line = vec![moved(points[0], turn)];
        let mut finish = |mut line: Vec<Point>| {
            line.dedup();
            if line.len() > 1 {
                out.push_path(kind, line);
            }
        };
        for (a, b) in points.iter().zip(&points[1..]) {
            while turn != turn_of(b[0]) {
                let way = (turn_of(b[0]) - turn).signum();
                let sides = [self.west, self.east()];
                let (exit, entry) = if way > 0.0 { (sides[1], sides[0]) } else { sides.into() };
                let share = ((exit + turn * self.period - a[0]) / (b[0] - a[0])).clamp(0.0, 1.0);
                let y = a[1] + share * (b[1] - a[1]);
                line.push([exit, y]);
                finish(std::mem::replace(&mut line, vec![[entry, y]]));
                turn += way;
            }
            line.push(moved(*b, turn));
        }
        finish(line);
    }
}
