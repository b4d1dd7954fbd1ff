//! Takes a kernel's taps from the neighbouring files of a mosaic, on the CPU. `seam.cu` is the
//! twin.
//!
//! A warp first runs on its own file, which decides which pixels it shows. Those pixels are then
//! filtered again, with the taps that the file lacks. Files on one pixel grid so give what one
//! whole file would.

use std::ops::Range;
use std::sync::Arc;

use tilery_decode::{HostBlock, Sample, with_sample_type};

use super::neighbour::{Neighbour, STEPS};
use super::reader::{Reader, Samples};
use super::texel::{LANES, Sum, Texel, is_usable, weight_of};
use super::window::Window;

/// Fetches a range of the plan's blocks, decoded. It returns no blocks on failure.
pub(crate) type Fetch<'a> = &'a mut dyn FnMut(Range<usize>) -> Vec<Arc<HostBlock>>;

/// Samples of a warp's neighbours. A neighbour's blocks are decoded only once a tap falls in it.
pub(super) struct Seams<'a, 'b> {
    reader: &'a Reader<'a>,
    extent: [i64; 2],
    blocks: Vec<Option<Vec<Arc<HostBlock>>>>,
    fetch: Fetch<'b>,
}

impl<'a, 'b> Seams<'a, 'b> {
    /// Returns `None` for a warp without neighbours.
    pub(super) fn new(reader: &'a Reader<'a>, fetch: Fetch<'b>) -> Option<Self> {
        let (count, extent) = (reader.warp.neighbours.len(), reader.warp.extent_in_steps());
        (count > 0).then(|| Self { reader, extent, blocks: vec![None; count], fetch })
    }

    /// The fraction of a pixel of the warp's level that lies on its file.
    #[inline(always)]
    fn fraction_on_file(&self, pixel: [i64; 2]) -> f64 {
        let along = |axis: usize| overlap(pixel[axis], pixel[axis] * STEPS, self.extent[axis]);
        (along(0) * along(1)) as f64 / (STEPS * STEPS) as f64
    }

    /// Fills in the texels that the file lacks, for some bands. Returns false if none changes.
    pub(super) fn blend_window<T: Sample, S: Sum>(
        &mut self,
        window: Window,
        bands: Range<usize>,
        texels: &mut [Texel<S>],
    ) -> bool {
        let weighs = |texel: &Texel<S>| {
            texel.0[LANES..][..bands.len()].iter().any(|weight| weight.to_f64() > 0.0)
        };
        // Without samples of its own the file shows no pixel here.
        if !texels.iter().any(weighs) {
            return false;
        }
        let mut has_changed = false;
        for (row, texels) in (window.top..).zip(texels.chunks_exact_mut(window.width)) {
            for (column, Texel(texel)) in (window.left..).zip(texels) {
                for (lane, band) in bands.clone().enumerate() {
                    let file_weight = texel[lane + LANES].to_f64() as f32;
                    if let Some((value, weight)) = self.blend::<T>([column, row], band, file_weight)
                    {
                        texel[lane] = S::from_f64(value) * S::from(weight);
                        texel[lane + LANES] = S::from(weight);
                        has_changed = true;
                    }
                }
            }
        }
        has_changed
    }

    /// A tap's value and weight, if neighbours add to it. `file_weight` is 0 where the file has no
    /// sample.
    #[inline(always)]
    fn blend<T: Sample>(
        &mut self,
        pixel: [i64; 2],
        band: usize,
        file_weight: f32,
    ) -> Option<(f64, f32)> {
        let fraction = self.fraction_on_file(pixel);
        if fraction == 1.0 && (file_weight > 0.0 || !self.reader.warp.fills_nodata) {
            return None;
        }
        let from_file = (file_weight > 0.0).then(|| {
            let layout = self.reader.layout;
            let [column, row] = pixel.map(|index| index as u32);
            self.reader.sample::<T>(&layout.grid, layout.channels[band], column, row)
        });
        let from_file = from_file.flatten().map(|value| (value.to_f64() * fraction, fraction));
        let (sum, weight) = self.add_neighbours(pixel, band, from_file.unwrap_or_default())?;
        Some((sum / weight, if from_file.is_some() { file_weight } else { weight as f32 }))
    }

    /// Adds neighbours to a weighted sum until its weight is 1. Returns `None` if none has data
    /// there.
    fn add_neighbours(
        &mut self,
        pixel: [i64; 2],
        band: usize,
        from_file: (f64, f64),
    ) -> Option<(f64, f64)> {
        let (mut sum, mut weight) = from_file;
        for (index, neighbour) in self.reader.warp.neighbours.iter().enumerate() {
            let start = neighbour.centre(pixel).map(|centre| centre - STEPS / 2);
            let (mut tap_sum, mut tap_weight) = (0.0, 0.0);
            for (right, down) in [(0, 0), (1, 0), (0, 1), (1, 1)] {
                let tap = [start[0].div_euclid(STEPS) + right, start[1].div_euclid(STEPS) + down];
                let along = |axis: usize| overlap(tap[axis], start[axis], neighbour.extent[axis]);
                let area = along(0) * along(1);
                if area > 0
                    && let Some((value, coverage)) = self.read(index, tap, band)
                {
                    let fraction =
                        area as f64 / (STEPS * STEPS) as f64 * f64::from(weight_of(coverage));
                    (tap_sum, tap_weight) = (tap_sum + value * fraction, tap_weight + fraction);
                }
            }
            if tap_weight > 0.0 {
                let taken = tap_weight.min(1.0 - weight);
                (sum, weight) = (sum + tap_sum / tap_weight * taken, weight + taken);
            }
            if weight >= 1.0 {
                break;
            }
        }
        (weight > from_file.1).then_some((sum, weight))
    }

    /// The value and coverage, in the first neighbour with data there, of a tap that the file
    /// lacks.
    pub(super) fn nearest(&mut self, pixel: [i64; 2], band: usize) -> Option<(f64, u8)> {
        let warp = self.reader.warp;
        if self.fraction_on_file(pixel) == 1.0 && !warp.fills_nodata {
            return None;
        }
        warp.neighbours.iter().enumerate().find_map(|(index, neighbour)| {
            let centre = neighbour.centre(pixel);
            let is_inside = (0..2).all(|axis| (0..neighbour.extent[axis]).contains(&centre[axis]));
            is_inside.then(|| self.read(index, centre.map(|position| position / STEPS), band))?
        })
    }

    /// One sample of a neighbour, on the scale of the warp's file, and its coverage.
    fn read(&mut self, index: usize, pixel: [i64; 2], band: usize) -> Option<(f64, u8)> {
        let Neighbour { layout, sample, missing, conversion, blocks, .. } =
            &self.reader.warp.neighbours[index];
        let decoded = self.blocks[index].get_or_insert_with(|| (self.fetch)(blocks.clone()));
        let samples = Samples { layout, blocks: decoded, first_block: blocks.start };
        let ([column, row], [gain, offset]) = (pixel.map(|index| index as u32), conversion[band]);
        with_sample_type!(*sample, T => {
            let value = samples.sample::<T>(&layout.grid, layout.channels[band], column, row)?;
            let coverage = samples.coverage::<T>(column, row);
            (coverage > 0 && is_usable(value, missing.range()))
                .then(|| (value.to_f64() * gain + offset, coverage))
        })
    }
}

impl Neighbour {
    /// Where the centre of a pixel of the warp's level lies, in [`STEPS`] of the neighbour's
    /// pixels.
    #[inline(always)]
    fn centre(&self, [column, row]: [i64; 2]) -> [i64; 2] {
        let (mapping, x, y) = (&self.mapping, column as f64 + 0.5, row as f64 + 0.5);
        [mapping.a * x + mapping.b * y + mapping.c, mapping.d * x + mapping.e * y + mapping.f]
            .map(|position| (position * STEPS as f64 + 0.5).floor() as i64)
    }
}

/// The [`STEPS`] that a pixel shares with a span of one pixel from `start`, within a raster's
/// `extent`.
#[inline(always)]
fn overlap(pixel: i64, start: i64, extent: i64) -> i64 {
    let end = (start + STEPS).min((pixel + 1) * STEPS).min(extent);
    (end - start.max(pixel * STEPS).max(0)).max(0)
}
