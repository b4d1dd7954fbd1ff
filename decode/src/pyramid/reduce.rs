//! Makes one overview pixel from four pixels of the level above.

use super::OverviewMethod;
use crate::{Missing, Raster, Sample, SampleType, with_sample_type};

/// Interleaved rows, and their mask if there is one.
#[derive(Clone, Copy)]
pub(super) struct Rows<'a> {
    pub(super) width: usize,
    /// The column and row, in the overview, of the first pixel made from these rows.
    pub(super) corner: (u32, u32),
    /// How many levels are still to be built below the overview.
    pub(super) levels_below: u32,
    pub(super) values: &'a [u8],
    pub(super) mask: &'a [u8],
}

impl Rows<'_> {
    /// Bits that look random but depend only on a position, so that every build gives the same file.
    #[inline(always)]
    fn noise(&self, column: u32, row: u32) -> u64 {
        let position =
            u64::from(self.levels_below) << 56 | u64::from(row) << 28 | u64::from(column);
        let mixed = (position + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let mixed = (mixed ^ mixed >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93);
        (mixed ^ mixed >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93)
    }

    /// The index of the pixel that stands for overview pixel (`x`, `y`), among `height` rows.
    ///
    /// Each of the four is equally likely, so every value keeps its share. Neighbours pair up and
    /// take opposite rows and columns, so a line one pixel wide is not skipped for long.
    #[inline(always)]
    fn sampled(&self, (x, y): (usize, usize), height: usize) -> usize {
        let (column, row) = (self.corner.0 + x as u32, self.corner.1 + y as u32);
        let right = (self.noise(column, row & !1) >> 63) as u32 ^ (row & 1);
        let down = (self.noise(column & !1, row) >> 62 & 1) as u32 ^ (column & 1);
        (2 * y + down as usize).min(height - 1) * self.width
            + (2 * x + right as usize).min(self.width - 1)
    }
}

pub(super) struct Reducer {
    sample: SampleType,
    bands: usize,
    alpha: Option<usize>,
    missing: Missing,
    nodata_values: Vec<f64>,
    method: OverviewMethod,
}

impl Reducer {
    pub(super) fn new(raster: &Raster, method: OverviewMethod) -> Self {
        Self {
            sample: raster.sample(),
            bands: raster.full().bands as usize,
            alpha: raster.bands.alpha.map(|band| band as usize),
            missing: Missing::new(raster.sample(), raster.bands.nodata),
            nodata_values: raster.nodata_values().collect(),
            method,
        }
    }

    /// Writes half as many rows of half the width, both rounded up, at the start of outputs
    /// that are `stride` pixels wide.
    pub(super) fn halve(&self, from: Rows<'_>, values: &mut [u8], mask: &mut [u8], stride: usize) {
        if self.method == OverviewMethod::Sample {
            let pixel_bytes = self.bands * self.sample.bytes();
            sample(from, (from.values, pixel_bytes), values, stride);
            return sample(from, (from.mask, 1), mask, stride);
        }
        with_sample_type!(self.sample, T => self.halve_as::<T>(from, bytemuck::cast_slice_mut(values), stride));
        for (pair, out) in from.mask.chunks(2 * from.width).zip(mask.chunks_mut(stride)) {
            for (x, out) in out[..from.width.div_ceil(2)].iter_mut().enumerate() {
                *out = u8::from(quad(x, from.width, pair.len()).any(|pixel| pair[pixel] != 0));
            }
        }
    }

    /// Combines the pixels that have data, so that missing samples never leak into the result.
    fn halve_as<T: Sample>(&self, from: Rows<'_>, out: &mut [T], stride: usize) {
        let (bands, width) = (self.bands, from.width);
        let pairs = bytemuck::cast_slice::<u8, T>(from.values).chunks(2 * width * bands);
        pairs.zip(out.chunks_mut(stride * bands)).enumerate().for_each(|(y, (pair, out))| {
            let mask = from.mask.get(2 * y * width..).unwrap_or_default();
            for (x, out) in out.chunks_exact_mut(bands).take(width.div_ceil(2)).enumerate() {
                let (mut valid, mut count) = ([&pair[..0]; 4], 0);
                for index in quad(x, width, pair.len() / bands) {
                    let pixel = &pair[index * bands..][..bands];
                    if mask.get(index) != Some(&0)
                        && self.alpha.is_none_or(|alpha| pixel[alpha].to_f64() > 0.0)
                        && !self.matches_nodata_values(pixel)
                    {
                        valid[count] = pixel;
                        count += 1;
                    }
                }
                if count == 0 {
                    out.copy_from_slice(&pair[2 * x * bands..][..bands]);
                    continue;
                }
                let noise = from.noise(from.corner.0 + x as u32, from.corner.1 + y as u32);
                if self.method == OverviewMethod::Mode {
                    out.copy_from_slice(self.commonest(&valid[..count], noise));
                    continue;
                }
                // Rounding always the same way would drift by an eighth at each level, and would
                // turn a lone 1 among zeros into nothing.
                let dither = (f64::from((noise >> 56) as u8) - 127.5) / 256.0;
                for (band, out) in out.iter_mut().enumerate() {
                    *out = self.mean(&valid[..count], band, dither);
                }
                if self.matches_nodata_values(out) {
                    out.copy_from_slice(valid[0]);
                }
            }
        });
    }

    #[inline(always)]
    fn matches_nodata_values<T: Sample>(&self, pixel: &[T]) -> bool {
        !self.nodata_values.is_empty()
            && pixel
                .iter()
                .zip(&self.nodata_values)
                .all(|(value, &nodata)| value.to_f64() == nodata)
    }

    /// The commonest of the pixels that have data. `noise` breaks ties, so the image does not drift.
    #[inline(always)]
    fn commonest<'a, T: Sample>(&self, pixels: &[&'a [T]], noise: u64) -> &'a [T] {
        let range = self.missing.range::<T>();
        let votes = |pixel: &&[T]| {
            let has_data = pixel
                .iter()
                .enumerate()
                .any(|(band, value)| Some(band) != self.alpha && !value.is_missing(range));
            if has_data { pixels.iter().filter(|other| *other == pixel).count().max(1) } else { 0 }
        };
        let (before, after) = pixels.split_at((noise >> 56) as usize % pixels.len());
        after.iter().chain(before).copied().max_by_key(votes).unwrap_or(pixels[0])
    }

    /// The mean of one band's valid samples. For integers, `dither` is added before rounding.
    #[inline(always)]
    fn mean<T: Sample>(&self, pixels: &[&[T]], band: usize, dither: f64) -> T {
        let range = self.missing.range::<T>();
        let is_alpha = Some(band) == self.alpha;
        let present = || {
            pixels
                .iter()
                .map(|pixel| pixel[band])
                .filter(|value| is_alpha || !value.is_missing(range))
        };
        let Some(first) = present().next() else { return pixels[0][band] };
        // Quarters cannot overflow.
        let (sum, count) = present()
            .fold((0.0, 0.0), |(sum, count), value| (sum + value.to_f64() * 0.25, count + 0.25));
        let mean = T::from_f64(sum / count + if T::TYPE.is_float() { 0.0 } else { dither });
        if !is_alpha && mean.is_missing(range) { first } else { mean }
    }
}

/// Copies one pixel in four from the image or the mask, whether or not that pixel has data.
fn sample(from: Rows<'_>, (plane, pixel_bytes): (&[u8], usize), out: &mut [u8], stride: usize) {
    let height = plane.len() / (from.width * pixel_bytes);
    for (y, out) in out.chunks_mut(stride * pixel_bytes).take(height.div_ceil(2)).enumerate() {
        for (x, out) in out.chunks_exact_mut(pixel_bytes).take(from.width.div_ceil(2)).enumerate() {
            out.copy_from_slice(
                &plane[from.sampled((x, y), height) * pixel_bytes..][..pixel_bytes],
            );
        }
    }
}

/// The pixels, of `len` in one or two rows, that fall in output column `x`.
#[inline(always)]
fn quad(x: usize, width: usize, len: usize) -> impl Iterator<Item = usize> {
    let columns = 2 * x..(2 * x + 2).min(width);
    columns
        .clone()
        .chain(columns.map(move |column| column + width).filter(move |&index| index < len))
}
