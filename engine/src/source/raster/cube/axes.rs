//! Lists a cube's dimensions that are neither horizontal nor time.

use std::collections::HashSet;

use tilery_cubes::Axis;

use super::super::RasterSource;
use super::super::dimensions::{Dimension, DimensionKind};
use super::choice::Choice;
use crate::params::Parameters;

/// A dimension is vertical if it has one of these units, or else if its name starts like one of these.
const VERTICAL_UNITS: &[&str] = &[
    "pa",
    "hpa",
    "mb",
    "mbar",
    "millibar",
    "millibars",
    "dbar",
    "m",
    "meter",
    "meters",
    "metre",
    "metres",
    "km",
    "ft",
];
const VERTICAL_NAMES: &[&str] =
    &["lev", "plev", "depth", "height", "alt", "elev", "pressure", "sigma", "hybrid"];

impl RasterSource {
    /// The dimensions that `sel` picks from, for the variables that the parameters choose. At most one
    /// counts as vertical.
    pub(in crate::source::raster) fn cube_axes(
        &self,
        parameters: &Parameters,
        limit: usize,
    ) -> Vec<Dimension> {
        let Some(choice) = self.cube().and_then(|cube| Choice::new(cube, parameters).ok()) else {
            return Vec::new();
        };
        let mut dimensions = Vec::<Dimension>::new();
        for (label, axes) in choice.selected_axes() {
            let Some(first) = axes.first() else { continue };
            let is_taken = dimensions.iter().any(|known| known.kind == DimensionKind::Vertical);
            let is_vertical = !is_taken && is_vertical(first);
            dimensions.push(Dimension {
                kind: if is_vertical { DimensionKind::Vertical } else { DimensionKind::Other },
                name: first.name.clone(),
                units: first.coordinate.units.clone(),
                values: distinct_labels(&axes, limit),
                default: label.to_string(),
            });
        }
        dimensions
    }
}

fn is_vertical(Axis { name, coordinate, .. }: &Axis) -> bool {
    let (name, units) = (name.to_ascii_lowercase(), coordinate.units.to_ascii_lowercase());
    VERTICAL_UNITS.contains(&&*units)
        || name == "z"
        || VERTICAL_NAMES.iter().any(|start| name.starts_with(start))
}

/// The first `limit` values that a dimension has in any of its files.
fn distinct_labels(axes: &[&Axis], limit: usize) -> Vec<String> {
    let labels = axes.iter().flat_map(|axis| {
        (0..axis.coordinate.count()).take(limit).map(|at| axis.coordinate.label(at).to_string())
    });
    let mut known = HashSet::new();
    labels.filter(|label| known.insert(label.clone())).take(limit).collect()
}
