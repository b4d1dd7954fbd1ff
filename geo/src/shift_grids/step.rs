//! The datum steps of PROJ's pipelines, as `tools/grid_steps.py` writes them.

use super::{ShiftGrid, ShiftKind};
use crate::datum::{Ellipsoid, Helmert};

#[derive(Debug)]
pub(super) struct Step {
    action: Action,
    is_inverse: bool,
}

#[derive(Debug)]
enum Action {
    /// From degrees on this ellipsoid to geocentric coordinates.
    Geocentric(Ellipsoid),
    Helmert(Helmert),
    Offset {
        grid: &'static ShiftGrid,
        may_be_biquadratic: bool,
    },
    /// A geocentric translation, which the grid gives by degrees on `ellipsoid`: those of the
    /// step's output, or else of its input.
    Translate {
        grid: &'static ShiftGrid,
        ellipsoid: Ellipsoid,
        is_by_output: bool,
    },
}

/// The files that a chain of steps reads.
pub(super) fn grid_names(steps: &'static str) -> impl Iterator<Item = &'static str> {
    steps.split('|').filter_map(|step| step.split_once("gridshift ")?.1.split(' ').next())
}

/// A chain of steps, or `None` if `find` lacks one of its grids.
pub(super) fn parse(
    steps: &str,
    find: impl Fn(&str, ShiftKind) -> Option<&'static ShiftGrid>,
) -> Option<Vec<Step>> {
    let step = |text: &str| {
        let words: Vec<_> = text.trim_start_matches('-').split(' ').collect();
        let numbers: Vec<f64> = words.iter().filter_map(|word| word.parse().ok()).collect();
        let action = match (&words[..], &numbers[..]) {
            (["cart", ..], &[radius, inverse_flattening]) => {
                Action::Geocentric(Ellipsoid { radius, inverse_flattening })
            }
            (["helmert", ..], _) => Action::Helmert(Helmert::new(&numbers)?),
            (["xyzgridshift", name, side, ..], &[radius, inverse_flattening]) => {
                Action::Translate {
                    grid: find(name, ShiftKind::Translations)?,
                    ellipsoid: Ellipsoid { radius, inverse_flattening },
                    is_by_output: *side == "output_crs",
                }
            }
            ([method, name], _) => Action::Offset {
                grid: find(name, ShiftKind::Offsets)?,
                may_be_biquadratic: *method == "gridshift",
            },
            _ => return None,
        };
        Some(Step { action, is_inverse: text.starts_with('-') })
    };
    steps.split_terminator('|').map(step).collect()
}

/// Takes a longitude and latitude through a chain of steps. `None` outside one of its grids.
pub(super) fn apply(steps: &[Step], point: (f64, f64), is_reversed: bool) -> Option<(f64, f64)> {
    let take = |at, step: &Step| step.action.apply(at, step.is_inverse != is_reversed, point.0);
    let start = [point.0, point.1, 0.0];
    let [lon, lat, _] = if is_reversed {
        steps.iter().try_rfold(start, take)?
    } else {
        steps.iter().try_fold(start, take)?
    };
    Some((lon, lat))
}

/// The files that a chain of steps was given.
pub(super) fn grids(steps: &[Step]) -> impl Iterator<Item = &'static ShiftGrid> {
    steps.iter().filter_map(|step| match step.action {
        Action::Offset { grid, .. } | Action::Translate { grid, .. } => Some(grid),
        _ => None,
    })
}

impl Action {
    /// Moves degrees or geocentric coordinates. A longitude stays within 180° of `near`.
    fn apply(&self, at: [f64; 3], is_inverse: bool, near: f64) -> Option<[f64; 3]> {
        let on_surface = |(lon, lat)| [lon, lat, 0.0];
        Some(match *self {
            Action::Geocentric(ellipsoid) if is_inverse => on_surface(ellipsoid.degrees(at, near)),
            Action::Geocentric(ellipsoid) => ellipsoid.cartesian(at[0], at[1]),
            Action::Helmert(helmert) if is_inverse => helmert.undo(at),
            Action::Helmert(helmert) => helmert.apply(at),
            Action::Offset { grid, may_be_biquadratic } => {
                on_surface(grid.offset((at[0], at[1]), is_inverse, may_be_biquadratic)?)
            }
            Action::Translate { grid, ellipsoid, is_by_output } => {
                let sign = if is_inverse { -1.0 } else { 1.0 };
                // Where the grid goes by the result, each round gains about five digits of it.
                let rounds = if is_by_output == is_inverse { 1 } else { 3 };
                (0..rounds).try_fold(at, |guess, _| {
                    let translation = grid.values_at(ellipsoid.degrees(guess, near))?;
                    Some([0, 1, 2].map(|axis| at[axis] + sign * translation[axis]))
                })?
            }
        })
    }
}
