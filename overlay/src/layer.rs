//! A layer made ready: in one copy of the world, valid, and on the grid.

use std::sync::Arc;

use rayon::prelude::*;
use tilery_vector::{PathKind, Point, Shapes};

use crate::areas::Areas;
use crate::frame::{Frame, World};
use crate::grid::Grid;
use crate::rect::Rect;
use crate::snap::Snapper;
use crate::{Cancel, OverlayError, kinds, paths};

/// The features of one side that take part. The others are empty.
pub(crate) struct Layer {
    /// Feature for feature, their polygons.
    pub(crate) areas: Areas,
    /// How many had invalid polygons.
    pub(crate) repaired: usize,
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
    /// Moved into the home world, but valid before.
    Folded,
}

impl Layer {
    pub(crate) fn new(
        frame: &Frame,
        side: usize,
        is_wanted: &[bool],
        grid: Grid,
        cancel: &Cancel,
    ) -> Result<Self, OverlayError> {
        let shapes = Arc::clone(&frame.shapes[side]);
        cancel.take_in(&shapes, is_wanted)?;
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
                let (was_invalid, state) = match frame
                    .home
                    .filter(|home| !home.holds(&frame.rects[side][feature]))
                {
                    None => (snapper.push(&shapes, feature, &grid, &mut areas), State::AsWritten),
                    Some(home) => {
                        let mut whole = Areas::default();
                        let was_invalid = snapper.push(&shapes, feature, &grid, &mut whole);
                        areas.append(&home.fold_polygons(whole, &grid));
                        (was_invalid, State::Folded)
                    }
                };
                states.push(if was_invalid { State::Repaired } else { state });
            }
            Ok((areas, states))
        });
        let (parts, states): (Vec<_>, Vec<_>) = snapped.collect::<Result<_, OverlayError>>()?;
        let (areas, states) = (Areas::concatenated(&parts), states.concat());
        let repaired = states.iter().filter(|&&state| state == State::Repaired).count();
        Ok(Self { areas, repaired, shapes, states, grid, home: frame.home })
    }

    /// The valid features as coordinates. Those that needed no change are as they were, off the grid.
    pub(crate) fn valid_shapes(&self) -> Arc<Shapes> {
        let shapes = &*self.shapes;
        let is_sound = |feature: usize| {
            self.states[feature] == State::AsWritten
                && shapes.paths(feature).all(|(kind, points)| !is_collapsed(kind, points))
        };
        if (0..shapes.len()).into_par_iter().all(is_sound) {
            return Arc::clone(&self.shapes);
        }
        let parts = paths::tasks(shapes).into_par_iter().map(|features| {
            let mut out = Shapes::default();
            for feature in features {
                if is_sound(feature) {
                    out.push_paths(shapes, feature);
                    out.end_feature(shapes.types()[feature]);
                    continue;
                }
                if self.states[feature] != State::Unwanted {
                    self.push_remade(feature, &mut out);
                }
                kinds::end_feature(&mut out);
            }
            out
        });
        Arc::new(Shapes::concatenated(&parts.collect::<Vec<_>>()))
    }

    fn push_remade(&self, feature: usize, out: &mut Shapes) {
        self.grid.push_rings(&self.areas, feature, out);
        for (kind, points) in self.shapes.paths(feature) {
            match self.home.filter(|home| !home.holds(&Rect::around(points))) {
                _ if kind.is_ring() || is_collapsed(kind, points) => {}
                Some(home) => home.push_folded(kind, points, out),
                None => out.push_path(kind, points.iter().copied()),
            }
        }
    }
}

/// The same features on a plane, with invalid polygons made valid and all others as they were.
pub fn repair(shapes: Arc<Shapes>) -> Arc<Shapes> {
    let frame = Frame::plane([Arc::clone(&shapes), Arc::default()]);
    let (all, grid) = (vec![true; shapes.len()], Grid::covering(frame.extent));
    Layer::new(&frame, 0, &all, grid, &Cancel::default()).map_or(shapes, |own| own.valid_shapes())
}

fn is_collapsed(kind: PathKind, points: &[Point]) -> bool {
    kind == PathKind::Line && points.iter().all(|&point| point == points[0])
}
