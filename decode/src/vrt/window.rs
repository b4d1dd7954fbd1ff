//! Which pixel of a source file each pixel of a VRT takes.

use std::ops::Range;

use crate::Raster;

/// GDAL takes an edge this close to a pixel's to be that pixel's.
const EDGE_TOLERANCE: f64 = 1e-3;
/// Keeps a centre that falls exactly between two pixels on GDAL's side.
const CENTRE_NUDGE: f64 = 1e-10;

/// A rectangle in pixels, across and down, whose edges may lie within pixels.
#[derive(Clone, Copy, Debug)]
pub(super) struct Window {
    pub(super) start: [f64; 2],
    pub(super) size: [f64; 2],
}

/// How one source lies on one level of a VRT.
#[derive(Debug)]
pub(super) struct Mapping {
    /// The level of the source's file that is read.
    pub(super) level: usize,
    pub(super) axes: [Axis; 2],
}

#[derive(Debug)]
pub(super) struct Axis {
    /// The VRT's pixels that the source paints.
    pub(super) painted: Range<u32>,
    /// The position in the file of the VRT's edge, and the file's pixels in each of the VRT's.
    origin: f64,
    pub(super) step: f64,
    last: u32,
}

impl Window {
    pub(super) fn whole(width: u32, height: u32) -> Self {
        Self { start: [0.0; 2], size: [width.into(), height.into()] }
    }

    /// Whether the pixels of two windows coincide, so that no resampling method changes a value.
    pub(super) fn is_on_grid_of(self, other: Self) -> bool {
        (0..2).all(|axis| {
            let shift = self.start[axis] - other.start[axis];
            (self.size[axis] - other.size[axis]).abs().max((shift - shift.round()).abs())
                < EDGE_TOLERANCE
        })
    }
}

impl Mapping {
    /// Maps `from` in a file to `to` in a VRT of `full` pixels, on its level of `size` pixels.
    /// `None` if the source paints nothing there.
    pub(super) fn new(
        file: &Raster,
        (from, to): (Window, Window),
        full: (u32, u32),
        size: (u32, u32),
    ) -> Option<Self> {
        let [full, size] = [full, size].map(|(width, height)| [width, height].map(f64::from));
        let scale = [0, 1].map(|axis| size[axis] / full[axis]);
        let steps = [0, 1].map(|axis| from.size[axis] / (to.size[axis] * scale[axis]));
        // GDAL's choice of an overview, which may be a little coarser than what is wanted.
        let wanted = 1.2 * steps[0].min(steps[1]) + 0.1;
        let level =
            file.levels.iter().rposition(|level| level.reduction.0.min(level.reduction.1) < wanted);
        let level = level.unwrap_or(0);
        let [whole, read] =
            [0, level].map(|level| &file.levels[level].image).map(|it| [it.width, it.height]);
        let axis = |axis: usize| {
            let (step, length) = (steps[axis], f64::from(whole[axis]));
            let origin = from.start[axis] - to.start[axis] * scale[axis] * step;
            let (first, end) =
                (from.start[axis].max(0.0), (from.start[axis] + from.size[axis]).min(length));
            let [low, high] =
                [first, end].map(|edge| ((edge - origin) / step).clamp(0.0, size[axis]));
            let painted = (low + EDGE_TOLERANCE) as u32..(high - EDGE_TOLERANCE).ceil() as u32;
            let reduction = length / f64::from(read[axis]);
            let (origin, step, last) = (origin / reduction, step / reduction, read[axis] - 1);
            (first < end && !painted.is_empty()).then_some(Axis { painted, origin, step, last })
        };
        Some(Self { level, axes: [axis(0)?, axis(1)?] })
    }
}

impl Axis {
    /// The file's pixel under the centre of one of the VRT's.
    pub(super) fn source_pixel(&self, pixel: u32) -> u32 {
        ((self.origin + (f64::from(pixel) + 0.5) * self.step + CENTRE_NUDGE) as u32).min(self.last)
    }

    /// The part of some pixels that the source paints.
    pub(super) fn within(&self, pixels: &Range<u32>) -> Range<u32> {
        self.painted.start.max(pixels.start)..self.painted.end.min(pixels.end)
    }
}
