//! Burns features into a band of values. Every merge is a maximum or a sum of integers, so order
//! cannot matter.

mod cover;
mod exact_sum;
mod grouped;
mod totals;

use std::ops::Range;
use std::sync::Arc;

use tilery_buffer::{RasterBuffer, grow, vectorised};
use tilery_decode::{Sample, SampleType, with_sample_type};
use tilery_gpu::{Batch, DevicePtr, GpuError, shared_struct};

use self::cover::{Cover, Masks};
use self::exact_sum::FixedPoint;
pub use self::grouped::{GroupedTotals, Numbers, SharedTotals};
pub use self::totals::{BurnTotals, SumsTooWide};
use crate::device::Scene;
use crate::device_cache::CacheId;
use crate::outlines::{AREAS, LINES, Outlines, POINTS};
use crate::plan::Part;

/// A CUDA warp covers this many pixels a side at a time.
pub(crate) const CELL_SIDE: u32 = 32;

/// How the features that cover one pixel give its value. `burn.cu` uses the same numbering.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Merge {
    /// The value of the last feature in the file.
    Last,
    /// The value of the first feature in the file.
    First,
    /// The number of features.
    Count,
    /// The minimum value.
    Min,
    /// The maximum value.
    Max,
    /// The exact sum, rounded once.
    Sum,
    /// The exact sum divided by the count.
    Mean,
}

impl Merge {
    /// Every merge.
    pub const ALL: [Self; 7] =
        [Self::Last, Self::First, Self::Count, Self::Min, Self::Max, Self::Sum, Self::Mean];

    /// The name in requests.
    pub fn name(self) -> &'static str {
        ["last", "first", "count", "min", "max", "sum", "mean"][self as usize]
    }
}

/// The value that each feature burns. A feature whose value is not finite is left out.
#[derive(Debug)]
pub struct FeatureValues {
    id: CacheId,
    values: Vec<f64>,
    limbs: FixedPoint,
}

impl FeatureValues {
    /// Takes one value for each feature.
    pub fn new(values: Vec<f64>) -> Self {
        Self { id: CacheId::new(), limbs: FixedPoint::for_values(&values), values }
    }

    /// The values.
    pub fn values(&self) -> &[f64] {
        &self.values
    }

    pub(crate) fn column(&self) -> (CacheId, &[u8]) {
        (self.id, bytemuck::cast_slice(&self.values))
    }
}

/// How features are burned.
#[derive(Clone, Debug)]
pub struct Burn {
    /// The value of each feature, or `None` to burn 1.
    pub values: Option<Arc<FeatureValues>>,
    /// How overlapping features are merged.
    pub merge: Merge,
    /// Whether every pixel that an outline touches is burned too.
    pub all_touched: bool,
    /// The value of pixels that no feature covers, or `None` to mask them.
    pub fill: Option<f64>,
    /// The type of the result. Integers are rounded and saturate.
    pub sample: SampleType,
}

#[derive(Debug, Default)]
pub(crate) struct Buffers {
    masks: Masks,
    /// For each pixel, 0 if no feature covers it. Else the count, or a key of the winning feature.
    counters: Vec<u32>,
    /// For each pixel, the key of the winning value, or the limbs of the sum.
    pub(crate) wide: Vec<i64>,
}

impl Burn {
    fn limbs(&self) -> FixedPoint {
        self.values.as_ref().map_or(FixedPoint::INTEGERS, |values| values.limbs)
    }

    /// The 64-bit words that a pixel needs beside its counter.
    fn words(&self) -> usize {
        match self.merge {
            Merge::Last | Merge::First | Merge::Count => 0,
            Merge::Min | Merge::Max => 1,
            Merge::Sum | Merge::Mean => self.limbs().count as usize,
        }
    }

    #[inline(always)]
    fn value(&self, feature: usize) -> f64 {
        self.values.as_ref().map_or(1.0, |values| values.values[feature])
    }

    pub(crate) fn run(
        &self,
        outlines: &Outlines,
        part: &Part,
        buffers: &mut Buffers,
        image: &mut RasterBuffer,
    ) {
        let (window, window_cell, words) = (&part.window, part.window.cell(), self.words());
        let (width, pixels) = (window_cell.width(), window_cell.width() * window_cell.height());
        let counters = grow(&mut buffers.counters, pixels);
        let wide = grow(&mut buffers.wide, pixels * words);
        counters.fill(0);
        wide.fill(0);
        vectorised(
            #[inline(always)]
            || {
                let point_pixel = window.point_pixels(outlines);
                for feature in (0..part.count(outlines)).map(|index| part.feature(index)) {
                    if !self.value(feature).is_finite() {
                        continue;
                    }
                    if let Some(point_pixel) = &point_pixel {
                        if let Some(pixel) = point_pixel(feature) {
                            self.add(feature, pixel..pixel + 1, counters, wide);
                        }
                        continue;
                    }
                    let Some((cell, _)) = window.locate(outlines, feature) else { continue };
                    let mut cover = Cover::new(cell, self.all_touched, &mut buffers.masks);
                    window.trace(outlines, (feature, POINTS | LINES | AREAS), &cell, &mut cover);
                    let first = (cell.top - window_cell.top) as usize * width
                        + (cell.left - window_cell.left) as usize;
                    cover.drain(
                        #[inline(always)]
                        |row, columns| {
                            let start = first + row * width;
                            self.add(
                                feature,
                                start + columns.start..start + columns.end,
                                counters,
                                wide,
                            );
                        },
                    );
                }
                with_sample_type!(self.sample, T => self.resolve::<T>(part, counters, wide, image));
            },
        );
    }

    #[inline(always)]
    fn add(&self, feature: usize, pixels: Range<usize>, counters: &mut [u32], wide: &mut [i64]) {
        let (words, counters) = (self.words(), &mut counters[pixels.clone()]);
        let wide = &mut wide[pixels.start * words..pixels.end * words];
        match self.merge {
            Merge::Last => counters.fill(feature as u32 + 1),
            Merge::First => {
                counters
                    .iter_mut()
                    .for_each(|counter| *counter = (*counter).max(!(feature as u32)));
            }
            _ => counters.iter_mut().for_each(|counter| *counter += 1),
        }
        match self.merge {
            Merge::Last | Merge::First | Merge::Count => {}
            Merge::Min | Merge::Max => {
                let key = order_key(self.value(feature)) ^ self.key_flip();
                wide.iter_mut().for_each(|word| *word = (*word as u64).max(key) as i64);
            }
            Merge::Sum | Merge::Mean => {
                for (limb, piece) in self.limbs().pieces(self.value(feature)) {
                    for pixel in 0..counters.len() {
                        wide[pixel * words + limb] += piece;
                    }
                }
            }
        }
    }

    /// The mask that flips keys for `Min`, so that the minimum value has the maximum key.
    fn key_flip(&self) -> u64 {
        if self.merge == Merge::Min { u64::MAX } else { 0 }
    }

    #[inline(always)]
    fn resolve<T: Sample>(
        &self,
        part: &Part,
        counters: &[u32],
        wide: &[i64],
        image: &mut RasterBuffer,
    ) {
        let (width, stride) = (part.window.size[0] as usize, image.shape().width as usize);
        let words = self.words();
        let empty = self.fill.map_or(T::from_low_bytes(image.shape().missing.fill), T::from_f64);
        let (values, alpha) = image.parts_mut::<T>();
        for (row, counters) in counters.chunks_exact(width).enumerate() {
            let start = part.first_pixel + row * stride;
            for (alpha, &counter) in alpha[start..][..width].iter_mut().zip(counters) {
                *alpha = if (counter != 0) | self.fill.is_some() { 255 } else { 0 };
            }
            let (mut known, wide) = ((0, empty), &wide[row * width * words..][..width * words]);
            if words == 0 {
                self.resolve_counters(counters, empty, &mut values[start..][..width]);
                continue;
            }
            for (column, (out, &counter)) in values[start..].iter_mut().zip(counters).enumerate() {
                let pixel_words = &wide[column * words..][..words];
                // Neighbours mostly have the same features, so the last answer is kept.
                if counter != known.0
                    || (counter != 0 && *pixel_words != wide[(column - 1) * words..][..words])
                {
                    known = (
                        counter,
                        if counter == 0 {
                            empty
                        } else {
                            T::from_f64(self.merged(counter, pixel_words))
                        },
                    );
                }
                *out = known.1;
            }
        }
    }

    /// Resolves a row for the merges whose value follows from the counter alone.
    #[inline(always)]
    fn resolve_counters<T: Sample>(&self, counters: &[u32], empty: T, values: &mut [T]) {
        let value =
            |counter| if counter == 0 { empty } else { T::from_f64(self.merged(counter, &[])) };
        let ((spans, rest), (outs, rest_out)) =
            (counters.as_chunks::<16>(), values.as_chunks_mut::<16>());
        for (span, out) in spans.iter().zip(outs) {
            let is_uniform = span.iter().fold(true, |all, &counter| all & (counter == span[0]));
            if is_uniform {
                *out = [value(span[0]); 16];
            } else {
                for (out, &counter) in out.iter_mut().zip(span) {
                    *out = value(counter);
                }
            }
        }
        rest_out.iter_mut().zip(rest).for_each(|(out, &counter)| *out = value(counter));
    }

    #[inline(always)]
    fn merged(&self, counter: u32, wide: &[i64]) -> f64 {
        match self.merge {
            Merge::Last => self.value(counter as usize - 1),
            Merge::First => self.value(!counter as usize),
            Merge::Count => counter.into(),
            Merge::Min | Merge::Max => from_order_key(wide[0] as u64 ^ self.key_flip()),
            Merge::Sum => self.limbs().round(wide),
            Merge::Mean => self.limbs().round(wide) / f64::from(counter),
        }
    }

    pub(crate) fn job(
        &self,
        batch: &mut Batch<'_>,
        scene: &Scene,
        values: DevicePtr,
    ) -> Result<BurnJob, GpuError> {
        let pixels = (scene.window.size[0] * scene.window.size[1]) as usize;
        Ok(BurnJob {
            scene: *scene,
            values,
            counters: batch.scratch(4 * pixels)?,
            wide: batch.scratch(8 * pixels * self.words())?,
            large: batch.scratch(4 * (1 + scene.count as usize))?,
            fill: self.fill.unwrap_or(f64::NAN),
            merge: self.merge as u32,
            words: self.words() as u32,
            lowest_power: self.limbs().lowest_power,
            all_touched: self.all_touched.into(),
        })
    }
}

/// An integer key that sorts as the value does.
#[inline(always)]
fn order_key(value: f64) -> u64 {
    if value.is_sign_negative() { !value.to_bits() } else { value.to_bits() | 1 << 63 }
}

#[inline(always)]
fn from_order_key(key: u64) -> f64 {
    f64::from_bits(if key >> 63 == 0 { !key } else { key ^ 1 << 63 })
}

shared_struct! {
    pub(crate) struct BurnJob {
        scene: Scene,
        values: DevicePtr,
        counters: DevicePtr,
        wide: DevicePtr,
        /// The count, and then the indices, of the features larger than a cell.
        large: DevicePtr,
        /// The fill value, or NaN for none.
        fill: f64,
        merge: u32,
        words: u32,
        lowest_power: i32,
        all_touched: u32,
    }
}
