//! A raster buffer's samples as `f64`, whatever their type.

use tilery_decode::{Sample, with_sample_type};

use crate::{RasterBuffer, vectorised};

/// Conversion vectorises only over samples that lie together, so a band is moved this many at a time.
const RUN: usize = 128;

impl RasterBuffer {
    /// Reads one band of the pixels from `first` on, with NaN for missing samples.
    pub fn load(&self, first: usize, band: usize, out: &mut [f64]) {
        with_sample_type!(self.shape().sample, T => self.load_as::<T>(first, band, 255, out));
    }

    /// Reads one band as [`Self::load`] does, with NaN for transparent pixels too.
    pub fn load_visible(&self, first: usize, band: usize, out: &mut [f64]) {
        with_sample_type!(self.shape().sample, T => self.load_as::<T>(first, band, 0, out));
    }

    /// The inverse of [`Self::load`].
    pub fn store(&mut self, first: usize, band: usize, values: &[f64]) {
        with_sample_type!(self.shape().sample, T => self.store_as::<T>(first, band, values));
    }

    /// With a `min_alpha` above 0, no pixel counts as transparent.
    fn load_as<T: Sample>(&self, first: usize, band: usize, min_alpha: u8, out: &mut [f64]) {
        let (bands, range) = (self.shape().bands as usize, self.shape().missing.range::<T>());
        let (values, alpha) = (self.values::<T>(), &self.alpha()[first..][..out.len()]);
        for ((out, alpha), start) in
            out.chunks_mut(RUN).zip(alpha.chunks(RUN)).zip((first..).step_by(RUN))
        {
            let pixels = &values[start * bands..][..out.len() * bands];
            vectorised(
                #[inline(always)]
                || {
                    let mut band_samples = [T::zeroed(); RUN];
                    let samples = match (band, bands) {
                        (_, 1) => pixels,
                        (0, 2) => pick(pixels, (0, 2), &mut band_samples),
                        (_, 2) => pick(pixels, (1, 2), &mut band_samples),
                        position => pick(pixels, position, &mut band_samples),
                    };
                    widen(samples, range, (alpha, min_alpha), out);
                },
            );
        }
    }

    fn store_as<T: Sample>(&mut self, first: usize, band: usize, values: &[f64]) {
        let (bands, fill) =
            (self.shape().bands as usize, T::from_low_bytes(self.shape().missing.fill));
        let pixels = &mut self.parts_mut::<T>().0[first * bands..][..values.len() * bands];
        for (values, pixels) in values.chunks(RUN).zip(pixels.chunks_mut(RUN * bands)) {
            vectorised(
                #[inline(always)]
                || {
                    let mut band_samples = [T::zeroed(); RUN];
                    narrow(values, fill, if bands == 1 { &mut *pixels } else { &mut band_samples });
                    if bands > 1 {
                        for (pixel, sample) in pixels.chunks_exact_mut(bands).zip(band_samples) {
                            pixel[band] = sample;
                        }
                    }
                },
            );
        }
    }
}

#[inline(always)]
fn pick<'a, T: Copy>(pixels: &[T], (band, bands): (usize, usize), out: &'a mut [T]) -> &'a [T] {
    for (out, pixel) in out.iter_mut().zip(pixels.chunks_exact(bands)) {
        *out = pixel[band];
    }
    out
}

#[inline(always)]
fn widen<T: Sample>(
    samples: &[T],
    range: (T, T),
    (alpha, min_alpha): (&[u8], u8),
    out: &mut [f64],
) {
    for ((out, &value), &alpha) in out.iter_mut().zip(samples).zip(alpha) {
        let (number, is_nodata) =
            (value.to_f64(), value.is_missing(range) | (alpha | min_alpha == 0));
        *out = if is_nodata { f64::NAN } else { number };
    }
}

#[inline(always)]
fn narrow<T: Sample>(values: &[f64], fill: T, out: &mut [T]) {
    for (out, &value) in out.iter_mut().zip(values) {
        let sample = T::from_f64(value);
        *out = if value.is_nan() { fill } else { sample };
    }
}
