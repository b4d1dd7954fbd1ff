//! Makes one pixel of four, without letting missing samples into it.

use crate::{Missing, Raster, Sample, SampleType, with_sample_type};

/// Interleaved rows, and their mask if there is one.
#[derive(Clone, Copy)]
pub(super) struct Rows<'a> {
    pub(super) width: usize,
    /// Which of equally common pixels is picked. Levels take turns, so that the image does not drift.
    pub(super) prefers_last: bool,
    pub(super) values: &'a [u8],
    pub(super) mask: &'a [u8],
}

pub(super) struct Reducer {
    sample: SampleType,
    bands: usize,
    alpha: Option<usize>,
    missing: Missing,
    averaged: bool,
}

impl Reducer {
    pub(super) fn new(raster: &Raster, averaged: bool) -> Self {
        let sample = raster.sample();
        let (bands, alpha) =
            (raster.full().bands as usize, raster.bands.alpha.map(|band| band as usize));
        Self { sample, bands, alpha, missing: Missing::new(sample, raster.bands.nodata), averaged }
    }

    /// Writes half as many rows of half the width, both rounded up, at the start of outputs
    /// that are `stride` pixels wide.
    pub(super) fn halve(&self, from: Rows<'_>, values: &mut [u8], mask: &mut [u8], stride: usize) {
        with_sample_type!(self.sample, T => self.halve_as::<T>(from, bytemuck::cast_slice_mut(values), stride));
        for (pair, out) in from.mask.chunks(2 * from.width).zip(mask.chunks_mut(stride)) {
            for (x, out) in out[..from.width.div_ceil(2)].iter_mut().enumerate() {
                *out = u8::from(quad(x, from.width, pair.len()).any(|pixel| pair[pixel] != 0));
            }
        }
    }

    fn halve_as<T: Sample>(&self, from: Rows<'_>, out: &mut [T], stride: usize) {
        let (bands, width) = (self.bands, from.width);
        let pairs = bytemuck::cast_slice::<u8, T>(from.values).chunks(2 * width * bands);
        pairs.zip(out.chunks_mut(stride * bands)).enumerate().for_each(|(y, (pair, out))| {
            let mask = from.mask.get(2 * y * width..).unwrap_or_default();
            for (x, out) in out.chunks_exact_mut(bands).take(width.div_ceil(2)).enumerate() {
                let (mut shown, mut count) = ([&pair[..0]; 4], 0);
                for index in quad(x, width, pair.len() / bands) {
                    let pixel = &pair[index * bands..][..bands];
                    if mask.get(index) != Some(&0)
                        && self.alpha.is_none_or(|alpha| pixel[alpha].to_f64() > 0.0)
                    {
                        shown[count] = pixel;
                        count += 1;
                    }
                }
                if count == 0 {
                    out.copy_from_slice(&pair[2 * x * bands..][..bands]);
                    continue;
                }
                if !self.averaged {
                    out.copy_from_slice(self.pick(&shown[..count], from.prefers_last));
                    continue;
                }
                for (band, out) in out.iter_mut().enumerate() {
                    *out = self.mean(&shown[..count], band);
                }
            }
        });
    }

    /// The commonest of the pixels that have data.
    #[inline(always)]
    fn pick<'a, T: Sample>(&self, pixels: &[&'a [T]], prefers_last: bool) -> &'a [T] {
        let range = self.missing.range::<T>();
        let votes = |pixel: &[T]| {
            let has_data = pixel
                .iter()
                .enumerate()
                .any(|(band, value)| Some(band) != self.alpha && !value.is_missing(range));
            if has_data {
                pixels.iter().filter(|other| other.iter().eq(pixel)).count().max(1)
            } else {
                0
            }
        };
        let scored = pixels.iter().map(|&pixel| (votes(pixel), pixel));
        scored
            .reduce(|best, own| if own.0 + usize::from(prefers_last) > best.0 { own } else { best })
            .map_or(pixels[0], |best| best.1)
    }

    #[inline(always)]
    fn mean<T: Sample>(&self, pixels: &[&[T]], band: usize) -> T {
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
        let mean = T::from_f64(sum / count);
        if !is_alpha && mean.is_missing(range) { first } else { mean }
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
