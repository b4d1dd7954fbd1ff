//! A layer prepared for overlay: wrapped into one world copy, repaired, and snapped to the grid.

use std::sync::Arc;

use rayon::prelude::*;
use tilery_vector::{PathKind, Point, Shapes};

use crate::areas::Areas;
use crate::grid::Grid;
use crate::plane::{Plane, World};
use crate::rect::Rect;
use crate::snap::Snapper;
use crate::{Cancel, OverlayError, kinds, paths};

/// The features of one side that take part. The others are empty.
pub(crate) struct Layer {
    /// The polygons of each feature.
    pub(crate) areas: Areas,
    /// The number of features that had invalid polygons.
    pub(crate) repaired: usize,
    /// The vertices of the features that take part.
    pub(crate) vertices: usize,
    shapes: Arc<Shapes>,
    states: Vec<State>,
    grid: Grid,
    home: Option<World>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Unwanted,
    AsWritten,
    Repaired,
    /// Valid as written, but wrapped into the home world copy.
    Wrapped,
}

impl Layer {
    pub(crate) fn new(
        plane: &Plane,
        side: usize,
        is_wanted: &[bool],
        grid: Grid,
        cancel: &Cancel,
    ) -> Result<Self, OverlayError> {
        let shapes = Arc::clone(&plane.shapes[side]);
        let vertices = cancel.reserve_input(&shapes, is_wanted)?;
        let snapped = paths::tasks(&shapes).into_par_iter().map(|features| {
            let (mut snapper, mut areas) = (Snapper::default(), Areas::default());
            let wanted = features.clone().filter(|&feature| is_wanted[feature]);
            areas.nodes.reserve(wanted.map(|at| paths::points_of(&shapes, at).len()).sum());
            let mut states = Vec::with_capacity(features.len());
            for feature in features {
                cancel.check()?;
                if !is_wanted[feature] {
                    areas.end_feature();
                    states.push(State::Unwanted);
                    continue;
                }
                let (was_invalid, state) = match plane
                    .home
                    .filter(|home| !home.contains(&plane.rects[side][feature]))
                {
                    None => (snapper.push(&shapes, feature, &grid, &mut areas), State::AsWritten),
                    Some(home) => {
                        let mut whole = Areas::default();
                        let was_invalid = snapper.push(&shapes, feature, &grid, &mut whole);
                        areas.append(&home.wrap_polygons(whole, &grid));
                        (was_invalid, State::Wrapped)
                    }
                };
                states.push(if was_invalid { State::Repaired } else { state });
            }
            Ok((areas, states))
        });
        let (parts, states): (Vec<_>, Vec<_>) = snapped.collect::<Result<_, OverlayError>>()?;
        let (areas, states) = (Areas::concatenated(&parts), states.concat());
        let repaired = states.iter().filter(|&&state| state == State::Repaired).count();
        Ok(Self { areas, repaired, vertices, shapes, states, grid, home: plane.home })
    }

    /// The valid features as coordinates. Features that needed no change keep their unsnapped
    /// coordinates.
    pub(crate) fn valid_shapes(&self) -> Arc<Shapes> {
        let shapes = &*self.shapes;
        let is_unchanged = |feature: usize| {
            self.states[feature] == State::AsWritten
                && shapes.paths(feature).all(|(kind, points)| !is_collapsed(kind, points))
        };
        if (0..shapes.len()).into_par_iter().all(is_unchanged) {
            return Arc::clone(&self.shapes);
        }
        let parts = paths::tasks(shapes).into_par_iter().map(|features| {
            let mut out = Shapes::default();
            for feature in features {
                if is_unchanged(feature) {
                    out.push_paths(shapes, feature);
                    out.end_feature(shapes.types()[feature]);
                    continue;
                }
                if self.states[feature] != State::Unwanted {
                    self.push_repaired(feature, &mut out);
                }
                kinds::end_feature(&mut out);
            }
            out
        });
        Arc::new(Shapes::concatenated(&parts.collect::<Vec<_>>()))
    }

    fn push_repaired(&self, feature: usize, out: &mut Shapes) {
        self.grid.push_rings(&self.areas, feature, out);
        for (kind, points) in self.shapes.paths(feature) {
            match self.home.filter(|home| !home.contains(&Rect::around(points))) {
                _ if kind.is_ring() || is_collapsed(kind, points) => {}
                Some(home) => home.push_wrapped(kind, points, out),
                None => out.push_path(kind, points.iter().copied()),
            }
        }
    }
}

/// Repairs invalid polygons on the plane, and leaves all other features unchanged.
pub fn repair(shapes: Arc<Shapes>) -> Arc<Shapes> {
    let plane = Plane::unwrapped([Arc::clone(&shapes), Arc::default()]);
    let (all, grid) = (vec![true; shapes.len()], Grid::covering(plane.extent));
    Layer::new(&plane, 0, &all, grid, &Cancel::default())
        .map_or(shapes, |layer| layer.valid_shapes())
}

fn is_collapsed(kind: PathKind, points: &[Point]) -> bool {
    kind == PathKind::Line && points.iter().all(|&point| point == points[0])
}
