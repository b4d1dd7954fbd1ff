//! Growing and shrinking features by metres on the ground.
//!
//! No one map is true along a long feature, so its paths are split into legs. Each leg is widened
//! on a chart of its own and drawn in the layer's system, where all are united.

mod draw;
mod legs;
mod widen;

use std::sync::Arc;

use rayon::prelude::*;
use tilery_vector::{PathKind, Shapes, project};

use crate::areas::Areas;
use crate::boolean::{Boolean, unite};
use crate::frame::{World, has_jumps};
use crate::grid::Grid;
use crate::ground::Ground;
use crate::limits::Budget;
use crate::rect::Rect;
use crate::snap::Snapper;
use crate::{Cancel, OverlayError, Side, kinds, paths};
use draw::Canvas;

/// The widest buffer, in metres. It keeps a leg's outline from holding both poles.
const WIDEST: f64 = 5_000_000.0;
/// The share of the distance by which each step may move an outline.
const TOLERANCE: f64 = 5e-4;
/// In metres.
const MIN_TOLERANCE: f64 = 1e-3;

/// Each feature with all that is within `metres` of it on the ground, in its own system.
///
/// A negative distance shrinks polygons and leaves nothing of lines and points. Zero changes nothing.
pub fn buffer(side: Side, metres: f64, cancel: &Cancel) -> Result<Shapes, OverlayError> {
    if metres.is_nan() || metres.abs() > WIDEST {
        let message = format!("a buffer must be from -{WIDEST} to {WIDEST} metres, not {metres}");
        return Err(OverlayError::Unsuitable(message));
    }
    if metres == 0.0 {
        return Ok(Shapes::clone(side.shapes));
    }
    let shapes = if has_jumps(side.shapes, side.crs) {
        project(side.shapes, side.crs, side.crs)
    } else {
        Arc::clone(side.shapes)
    };
    let tolerance = (metres.abs() * TOLERANCE).max(MIN_TOLERANCE);
    let buffering = Buffering {
        ground: Ground::new(side.crs),
        world: World::central(side.crs),
        canvas: Canvas::new(side.crs, tolerance),
        metres,
        tolerance,
        budget: Budget::new(Shapes::MAX_POINTS, cancel),
        cancel,
    };
    let features = (0..shapes.len()).into_par_iter().try_fold(Shapes::default, |mut out, at| {
        buffering.push(&shapes, at, &mut out).map(|()| out)
    });
    Ok(Shapes::concatenated(&features.collect::<Result<Vec<_>, _>>()?))
}

struct Buffering<'a> {
    ground: Ground,
    world: Option<World>,
    canvas: Canvas,
    metres: f64,
    tolerance: f64,
    budget: Budget,
    cancel: &'a Cancel,
}

impl Buffering<'_> {
    fn push(&self, shapes: &Shapes, feature: usize, out: &mut Shapes) -> Result<(), OverlayError> {
        self.cancel.check()?;
        let valid = valid_feature(shapes, feature);
        let paths = valid.paths(0).filter(|(kind, _)| self.metres > 0.0 || kind.is_ring());
        let lone = |(kind, points): (PathKind, &[_])| {
            let length = if kind == PathKind::Points { 1 } else { points.len() };
            let split = |path| legs::split(path, &self.ground, self.world, self.tolerance);
            points.chunks(length).flat_map(split).collect::<Vec<_>>()
        };
        let legs: Vec<_> = paths.flat_map(lone).collect();
        let bands = legs.par_iter().map(|leg| {
            self.cancel.check()?;
            let outline = widen::widen(&leg.points, self.metres.abs(), self.tolerance, self.cancel);
            let band = self.canvas.draw(&outline, leg);
            self.budget.spend(band.points().len()).map(|()| band)
        });
        let bands: Vec<Shapes> = bands.collect::<Result<_, _>>()?;

        let extent = bands.iter().chain([&valid]).map(|part| Rect::around(part.points()));
        let grid = Grid::covering(extent.fold(Rect::EMPTY, Rect::union));
        let snapped = |part: &Shapes| Snapper::feature(part, 0, &grid);
        let bands = unite(bands.par_iter().map(snapped).collect(), self.cancel);
        let body = snapped(&valid);
        let result = if self.metres > 0.0 {
            unite(vec![body, bands], self.cancel)
        } else {
            without(&body, &bands)
        };
        self.cancel.check()?;
        grid.push_rings(&result, 0, out);
        kinds::end_feature(out);
        Ok(())
    }
}

/// A feature by itself. Repairing comes first, or it would shrink from edges that are inside it.
fn valid_feature(shapes: &Shapes, feature: usize) -> Shapes {
    let grid = Grid::covering(Rect::around(paths::points_of(shapes, feature)));
    let mut valid = Shapes::default();
    grid.push_rings(&Snapper::feature(shapes, feature, &grid), 0, &mut valid);
    for (kind, points) in shapes.paths(feature).filter(|(kind, _)| !kind.is_ring()) {
        valid.push_path(kind, points.iter().copied());
    }
    kinds::end_feature(&mut valid);
    valid
}

fn without(body: &Areas, bands: &Areas) -> Areas {
    let mut boolean = Boolean::new();
    boolean.add_feature(body, 0);
    bands.rings(0).for_each(|ring| boolean.add_clip(bands.ring(ring)));
    boolean.part(false)
}
