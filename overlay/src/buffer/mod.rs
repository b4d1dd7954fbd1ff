//! Geodesic buffers: growing and shrinking features by metres on the ground.
//!
//! No one projection keeps distances along a long feature, so its paths are split into sections.
//! Each is buffered in a local projection and reprojected to the layer's CRS for the union.

mod planar;
mod reproject;
mod sections;

use std::sync::Arc;

use rayon::prelude::*;
use tilery_vector::{PathKind, Shapes, project};

use crate::areas::Areas;
use crate::boolean::{Boolean, unite};
use crate::geodesy::Geodesy;
use crate::grid::Grid;
use crate::limits::Budget;
use crate::plane::{World, crosses_antimeridian};
use crate::rect::Rect;
use crate::snap::Snapper;
use crate::{Cancel, OverlayError, Side, kinds, paths};
use reproject::Reprojector;

/// The largest buffer distance, in metres. It keeps a section's outline from containing both poles.
const MAX_METRES: f64 = 5_000_000.0;
/// The fraction of the distance by which each step may move an outline.
const TOLERANCE: f64 = 5e-4;
/// The smallest tolerance, in metres.
const MIN_TOLERANCE: f64 = 1e-3;

/// Buffers each feature by `metres` on the ground. The result is in the layer's CRS.
///
/// A negative distance shrinks polygons and leaves nothing of lines and points. Zero changes
/// nothing.
pub fn buffer(side: Side, metres: f64, cancel: &Cancel) -> Result<Shapes, OverlayError> {
    if metres.is_nan() || metres.abs() > MAX_METRES {
        let message =
            format!("a buffer must be from -{MAX_METRES} to {MAX_METRES} metres, not {metres}");
        return Err(OverlayError::Unsuitable(message));
    }
    if metres == 0.0 {
        return Ok(Shapes::clone(side.shapes));
    }
    let shapes = if crosses_antimeridian(side.shapes, side.crs) {
        project(side.shapes, side.crs, side.crs)
    } else {
        Arc::clone(side.shapes)
    };
    let tolerance = (metres.abs() * TOLERANCE).max(MIN_TOLERANCE);
    let buffering = Buffering {
        geodesy: Geodesy::new(side.crs),
        world: World::central(side.crs),
        reprojector: Reprojector::new(side.crs, tolerance),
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
    geodesy: Geodesy,
    world: Option<World>,
    reprojector: Reprojector,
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
        let split_path = |(kind, points): (PathKind, &[_])| {
            let length = if kind == PathKind::Points { 1 } else { points.len() };
            let split = |path| sections::split(path, &self.geodesy, self.world, self.tolerance);
            points.chunks(length).flat_map(split).collect::<Vec<_>>()
        };
        let sections: Vec<_> = paths.flat_map(split_path).collect();
        let bands = sections.par_iter().map(|section| {
            self.cancel.check()?;
            let outline = planar::buffer_path(
                &section.points,
                self.metres.abs(),
                self.tolerance,
                self.cancel,
            );
            let band = self.reprojector.reproject(&outline, section);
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
            difference(&body, &bands)
        };
        self.cancel.check()?;
        grid.push_rings(&result, 0, out);
        kinds::end_feature(out);
        Ok(())
    }
}

/// One feature, repaired. Without the repair a negative buffer would shrink it from interior edges
/// too.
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

fn difference(body: &Areas, bands: &Areas) -> Areas {
    let mut boolean = Boolean::new();
    boolean.add_feature(body, 0);
    bands.rings(0).for_each(|ring| boolean.add_clip(bands.ring(ring)));
    boolean.part(false)
}
