//! Overlay of two layers, from features to features.

use tilery_vector::{Shapes, project};

use crate::grid::Grid;
use crate::rect::Rect;
use crate::{Cancel, Cutter, Options, Outcome, OverlayError, Side, cpu, fields, kinds, snap};

/// Combines two layers, in the left one's system. The same input always gives the same result.
pub fn overlay(
    left: Side,
    right: Side,
    options: &Options,
    device: Option<&dyn Cutter>,
    cancel: &Cancel,
) -> Result<Outcome, OverlayError> {
    kinds::check(left.shapes, right.shapes, options.operation)?;
    let moved = if left.crs == right.crs {
        right.shapes.clone()
    } else {
        project(right.shapes, right.crs, left.crs)
    };
    let grid =
        Grid::covering(Rect::around(left.shapes.points()).union(Rect::around(moved.points())));
    let a = snap::layer(left.shapes, &vec![true; left.shapes.len()], &grid, cancel)?;
    let b = snap::layer(&moved, &vec![true; moved.len()], &grid, cancel)?;
    let (cuts, most) = (options.operation.cuts(), options.most_points);
    let made = device
        .map(|device| device.cut(&a.areas, &b.areas, cuts, most, cancel))
        .transpose()?
        .flatten();
    let on_device = made.is_some();
    let pieces = made.map_or_else(|| cpu::cut(&a.areas, &b.areas, cuts, most, cancel), Ok)?;
    let mut shapes = Shapes::default();
    for piece in 0..pieces.areas.len() {
        grid.push_rings(&pieces.areas, piece, &mut shapes);
        kinds::end_feature(&mut shapes);
    }
    let fields = fields::of_sources([left.fields, right.fields], options, &pieces.sources);
    Ok(Outcome {
        shapes,
        fields,
        sources: pieces.sources,
        repaired: [a.repaired.len(), b.repaired.len()],
        on_device,
    })
}

/// Grows or shrinks each feature by metres on the ground.
pub fn buffer(_: Side, _: f64, _: &Cancel) -> Result<Shapes, OverlayError> {
    Err(OverlayError::Unsuitable("buffers are not built yet".into()))
}

/// Unites the features that share a value.
pub fn dissolve(_: Side, _: &[usize], _: usize, _: &Cancel) -> Result<Outcome, OverlayError> {
    Err(OverlayError::Unsuitable("dissolving is not built yet".into()))
}
