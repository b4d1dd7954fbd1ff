//! Burns features that arrive in batches, in any order, into the pixels that one burn of all gives.

use std::ops::Range;

use tilery_buffer::{RasterBuffer, RasterShape};
use tilery_decode::{Sample, with_sample_type};

use super::cover::{Cover, Masks};
use super::exact_sum::FixedPoint;
use super::{Burn, Merge};
use crate::Rasterization;
use crate::outlines::{AREAS, LINES, POINTS};

/// The limit on the 64-bit words of an image's exact sums.
const MAX_SUM_WORDS: usize = 1 << 27;

/// The values that are summed span too many orders of magnitude for an image of this size.
#[derive(Clone, Copy, Debug)]
pub struct SumsTooWide;

/// The running totals of one burned image.
#[derive(Debug)]
pub struct BurnTotals {
    burn: Burn,
    size: (u32, u32),
    has_values: bool,
    counts: Vec<u32>,
    /// For merges that choose one feature, each pixel's position and value so far.
    chosen: Vec<(u64, f64)>,
    /// For sums, each pixel's limbs. `format` widens as values need it.
    sums: Vec<i64>,
    format: FixedPoint,
}

impl BurnTotals {
    /// Empty totals. Without values, each feature burns 1. The values in `burn` are not used.
    pub fn new(burn: &Burn, size: (u32, u32), has_values: bool) -> Self {
        let pixels = size.0 as usize * size.1 as usize;
        let chooses = !matches!(burn.merge, Merge::Count | Merge::Sum | Merge::Mean);
        Self {
            burn: burn.clone(),
            size,
            has_values,
            counts: vec![0; pixels],
            chosen: vec![(0, 0.0); if has_values && chooses { pixels } else { 0 }],
            sums: Vec::new(),
            format: FixedPoint::EMPTY,
        }
    }

    /// Adds features that have no values to some pixels.
    #[inline]
    pub fn add_count(&mut self, pixels: Range<usize>, count: u32) {
        self.counts[pixels].iter_mut().for_each(|total| *total = total.saturating_add(count));
    }

    /// Adds a feature with its position in the layer to some pixels, unless its value is not finite.
    #[inline]
    pub fn add_value(
        &mut self,
        pixels: Range<usize>,
        (position, value): (u64, f64),
    ) -> Result<(), SumsTooWide> {
        if !value.is_finite() {
            return Ok(());
        }
        match self.burn.merge {
            Merge::Count => {}
            Merge::Sum | Merge::Mean => {
                if let Some(wider) = self.format.widened_for(value) {
                    self.widen(wider)?;
                }
                let words = self.format.count as usize;
                for (limb, piece) in self.format.pieces(value) {
                    pixels.clone().for_each(|pixel| self.sums[pixel * words + limb] += piece);
                }
            }
            merge => {
                for pixel in pixels.clone() {
                    let chosen = &mut self.chosen[pixel];
                    let wins = match merge {
                        Merge::Last => position > chosen.0,
                        Merge::First => position < chosen.0,
                        Merge::Min => value.total_cmp(&chosen.1).is_lt(),
                        _ => value.total_cmp(&chosen.1).is_gt(),
                    };
                    if wins || self.counts[pixel] == 0 {
                        *chosen = (position, value);
                    }
                }
            }
        }
        self.add_count(pixels, 1);
        Ok(())
    }

    #[cold]
    fn widen(&mut self, wider: FixedPoint) -> Result<(), SumsTooWide> {
        let (before, after) = (self.format.count as usize, wider.count as usize);
        if self.counts.len() * after > MAX_SUM_WORDS {
            return Err(SumsTooWide);
        }
        let mut sums = vec![0; self.counts.len() * after];
        if before > 0 {
            let first = wider.limbs_below(self.format);
            for (new, old) in sums.chunks_exact_mut(after).zip(self.sums.chunks_exact(before)) {
                new[first..first + before].copy_from_slice(old);
            }
        }
        (self.sums, self.format) = (sums, wider);
        Ok(())
    }

    /// The burned image.
    pub fn finish(&self) -> RasterBuffer {
        let mut image = RasterBuffer::new(RasterShape::new(self.size, 1, self.burn.sample));
        with_sample_type!(self.burn.sample, T => self.resolve::<T>(&mut image));
        image
    }

    fn resolve<T: Sample>(&self, image: &mut RasterBuffer) {
        let fill = self.burn.fill;
        let empty = fill.map_or(T::from_low_bytes(image.shape().missing.fill), T::from_f64);
        let (values, alpha) = image.parts_mut::<T>();
        for (pixel, &count) in self.counts.iter().enumerate() {
            values[pixel] = if count == 0 { empty } else { T::from_f64(self.merged(pixel)) };
            alpha[pixel] = if count != 0 || fill.is_some() { 255 } else { 0 };
        }
    }

    fn merged(&self, pixel: usize) -> f64 {
        let (count, words) = (f64::from(self.counts[pixel]), self.format.count as usize);
        let sum = || self.format.round(&self.sums[pixel * words..][..words]);
        match (self.burn.merge, self.has_values) {
            (Merge::Count, _) | (Merge::Sum, false) => count,
            (_, false) => 1.0,
            (Merge::Sum, true) => sum(),
            (Merge::Mean, true) => sum() / count,
            (_, true) => self.chosen[pixel].1,
        }
    }
}

impl Rasterization {
    /// Calls `run` with each feature and each run of the image's pixels that burning it would cover.
    pub fn for_each_run(&self, all_touched: bool, mut run: impl FnMut(usize, Range<usize>)) {
        let (mut masks, outlines, stride) =
            (Masks::default(), &*self.outlines, self.size.0 as usize);
        for part in &self.parts {
            let (window, window_cell) = (&part.window, part.window.cell());
            for feature in (0..part.count(outlines)).map(|index| part.feature(index)) {
                let Some((cell, _)) = window.locate(outlines, feature) else { continue };
                let mut cover = Cover::new(cell, all_touched, &mut masks);
                window.trace(outlines, (feature, POINTS | LINES | AREAS), &cell, &mut cover);
                let first = part.first_pixel
                    + (cell.top - window_cell.top) as usize * stride
                    + (cell.left - window_cell.left) as usize;
                cover.drain(|row, columns| {
                    let start = first + row * stride;
                    run(feature, start + columns.start..start + columns.end);
                });
            }
        }
    }
}
