//! Fits the nodes of a mesh to the projection, as far apart as the tolerance allows.

use std::cell::Cell;

use tilery_decode::Level;
use tilery_geo::View;

use super::mesh::{Rect, footprint};
use super::separable::{AxisFitter, AxisNodes};
use super::{PATCH, Patch, Target};

/// The mesh's maximum error, in source pixels or, when magnifying, in output pixels.
const TOLERANCE: f64 = 0.03;
/// The largest node coordinate, so that differences between nodes fit in 64 bits.
const MAX_COORDINATE: f64 = (1 << 29) as f64;
/// With no more pixels than this under the raster, projecting each is cheaper than fitting.
const FEW_PIXELS: u32 = 64;
/// A patch is off the map if none of its nodes can be projected at a spacing of `1 <<
/// OFF_MAP_SHIFT`.
const OFF_MAP_SHIFT: u32 = 2;

/// A position in a level's pixels, where the projection has one.
pub(super) type Point = Option<[f64; 2]>;

/// Projects the pixels of a target into a level of a raster, and finds how far apart nodes may be.
pub(super) struct Fitter<'a> {
    view: &'a View,
    level: &'a Level,
    target: &'a Target,
    extent: [f64; 2],
    footprint: Vec<Rect>,
    error: Cell<f64>,
}

impl<'a> Fitter<'a> {
    /// `extent` is the raster's width and height in the level's pixels.
    pub(super) fn new(
        view: &'a View,
        level: &'a Level,
        target: &'a Target,
        extent: [f64; 2],
    ) -> Self {
        let (footprint, error) = (footprint(target, view), Cell::new(0.0));
        Self { view, level, target, extent, footprint, error }
    }

    /// The maximum error of any cell accepted so far, in source pixels.
    pub(super) fn max_error(&self) -> f64 {
        self.error.get()
    }

    pub(super) fn project(&self, x: u32, y: u32) -> Point {
        let (x, y) = self.target.apply(f64::from(x) + 0.5, f64::from(y) + 0.5);
        let (column, row) = self.view.pixel(x, y)?;
        Some([column / self.level.reduction.0, row / self.level.reduction.1])
            .filter(|point| point.iter().all(|value| value.abs() < MAX_COORDINATE))
    }

    /// The nodes of each column and each row of patches, if the view's axes are independent.
    pub(super) fn fit_axes(&self) -> Option<[Vec<AxisNodes>; 2]> {
        let (known_x, known_y) = self.view.separable_at()?;
        let position = |axis: usize, pixel: u32| {
            let (x, y) = self.target.apply(f64::from(pixel) + 0.5, f64::from(pixel) + 0.5);
            let position = match axis {
                0 => self.view.pixel(x, known_y)?.0 / self.level.reduction.0,
                _ => self.view.pixel(known_x, y)?.1 / self.level.reduction.1,
            };
            Some(position).filter(|position| position.abs() < MAX_COORDINATE)
        };
        let fit = |axis: usize, len: u32| {
            let accepts = |curvature, scale| self.accepts(curvature, scale);
            let project = |pixel| position(axis, pixel);
            AxisFitter { project, accepts, extent: self.extent[axis] }.fit(len)
        };
        Some([fit(0, self.target.size.0), fit(1, self.target.size.1)])
    }

    pub(super) fn covered_pixels(&self, patch: &Patch) -> u32 {
        let overlap = |from: u32, to: u32, start: u32, len: u32| {
            to.min(start + len).saturating_sub(from.max(start))
        };
        let area = |rect: &Rect| {
            overlap(rect[0], rect[2], patch.x, patch.width)
                * overlap(rect[1], rect[3], patch.y, patch.height)
        };
        self.footprint.iter().map(area).sum()
    }

    /// Halves the node spacing until the mesh fits or every pixel is a node. Returns false if the
    /// patch is off the map.
    pub(super) fn refine(&self, patch: &mut Patch, points: &mut Vec<Point>, covered: u32) -> bool {
        while covered > FEW_PIXELS && patch.shift[0] > 1 {
            let (coarse_across, coarse_down) = (patch.nodes_across(), patch.nodes_down());
            let (across, down) = (2 * coarse_across - 1, 2 * coarse_down - 1);
            let shift = patch.shift[0] - 1;
            patch.shift = [shift; 2];
            let fine: Vec<_> = (0..down)
                .flat_map(|row| (0..across).map(move |column| (column, row)))
                .map(|(column, row)| match (column % 2, row % 2) {
                    (0, 0) => points[row / 2 * coarse_across + column / 2],
                    _ => self.project(
                        patch.x + ((column as u32) << shift),
                        patch.y + ((row as u32) << shift),
                    ),
                })
                .collect();
            if shift <= OFF_MAP_SHIFT && fine.iter().all(Option::is_none) {
                return false;
            }
            points.clear();
            points.extend(
                fine.chunks_exact(across)
                    .take(patch.nodes_down())
                    .flat_map(|row| &row[..patch.nodes_across()]),
            );
            let cell = |index: usize| {
                let first =
                    2 * (index / (coarse_across - 1) * across + index % (coarse_across - 1));
                std::array::from_fn(|node| fine[first + node / 3 * across + node % 3])
            };
            if (0..(coarse_across - 1) * (coarse_down - 1))
                .all(|index| self.fits(cell(index), 1 << shift))
            {
                return true;
            }
        }
        patch.shift = [0; 2];
        points.clear();
        for y in patch.y..=patch.y + patch.height {
            points.extend((patch.x..=patch.x + patch.width).map(|x| {
                let covered = self.footprint.iter().any(|rect| {
                    (rect[0]..=rect[2]).contains(&x) && (rect[1]..=rect[3]).contains(&y)
                });
                covered.then(|| self.project(x, y)).flatten()
            }));
        }
        true
    }

    /// Whether three by three nodes, `step` pixels apart, are close enough or miss the raster
    /// anyway.
    fn fits(&self, cell: [Point; 9], step: u32) -> bool {
        let Some((curvature, scale)) = curvature_and_scale(&cell, 3, step) else { return false };
        let misses = |axis: usize| {
            let positions = cell.iter().flatten().map(|point| point[axis]);
            miss_raster(positions, self.extent[axis], curvature)
        };
        misses(0) || misses(1) || self.accepts(curvature, scale)
    }

    /// Whether the patches' corners alone make a good enough mesh, as they do for most tiles.
    pub(super) fn is_smooth(&self, corners: &[Point], across: usize) -> bool {
        // A single second difference is zero for an S-shaped curve too.
        across > 3
            && corners.len() / across > 3
            && curvature_and_scale(corners, across, PATCH)
                .is_some_and(|(curvature, scale)| self.accepts(curvature, scale))
    }

    /// Linear interpolation between nodes errs by an eighth of their second difference.
    fn accepts(&self, curvature: f64, scale: f64) -> bool {
        let is_tolerable = curvature / 8.0 <= TOLERANCE * scale.min(1.0);
        if is_tolerable {
            self.error.set(self.error.get().max(curvature / 8.0));
        }
        is_tolerable
    }

    /// Source pixels per output pixel. The median ignores cells that straddle a jump in the
    /// projection.
    pub(super) fn scale(&self, patch: &Patch, points: &[Point]) -> [f64; 2] {
        let across = patch.nodes_across();
        let steps = patch.shift.map(|shift| f64::from(1 << shift));
        let cells = (0..points.len() - across).filter(|index| index % across + 1 < across);
        let mut scales: Vec<_> = cells
            .filter_map(|index| {
                let (origin, right, below) =
                    (points[index]?, points[index + 1]?, points[index + across]?);
                let inside = (0..2).all(|axis| (0.0..self.extent[axis]).contains(&origin[axis]));
                Some((
                    inside,
                    [0, 1].map(|axis| {
                        let across = (right[axis] - origin[axis]) / steps[0];
                        let down = (below[axis] - origin[axis]) / steps[1];
                        (across * across + down * down).sqrt()
                    }),
                ))
            })
            .collect();
        if scales.iter().any(|(inside, _)| *inside) {
            scales.retain(|(inside, _)| *inside);
        }
        [0, 1].map(|axis| match scales.len() {
            0 => 1.0,
            len => {
                scales
                    .select_nth_unstable_by((len - 1) / 2, |a, b| a.1[axis].total_cmp(&b.1[axis]))
                    .1
                    .1[axis]
            }
        })
    }
}

/// A grid's maximum second differences, across plus down, and its source pixels per output pixel.
fn curvature_and_scale(points: &[Point], across: usize, step: u32) -> Option<(f64, f64)> {
    let mut curvatures = [0.0_f64; 2];
    for (index, middle) in points.iter().enumerate() {
        let (middle, column, row) = ((*middle)?, index % across, index / across);
        let inner =
            [(1..across - 1).contains(&column), (1..points.len() / across - 1).contains(&row)];
        for ((curvature, stride), _) in
            curvatures.iter_mut().zip([1, across]).zip(inner).filter(|(_, inner)| *inner)
        {
            let (before, after) = (points[index - stride]?, points[index + stride]?);
            *curvature = (0..2).fold(*curvature, |curvature, axis| {
                curvature.max((before[axis] + after[axis] - 2.0 * middle[axis]).abs())
            });
        }
    }
    let (origin, diagonal) = (points[0]?, points[across + 1]?);
    let scale =
        (diagonal[0] - origin[0]).abs().max((diagonal[1] - origin[1]).abs()) / f64::from(step);
    Some((curvatures[0] + curvatures[1], scale))
}

/// Whether nodes all lie beyond one end of a raster's side of `extent` pixels, by more than the projection
/// may stray between them. Their accuracy then does not matter.
pub(super) fn miss_raster(
    mut positions: impl Iterator<Item = f64> + Clone,
    extent: f64,
    curvature: f64,
) -> bool {
    positions.clone().all(|position| position < -curvature)
        || positions.all(|position| position > extent + curvature)
}
