//! Makes one pixel of four, without letting missing samples or in-between classes into it.

use rayon::prelude::*;

use crate::{Missing, Raster, Sample, SampleType, with_sample_type};

/// Interleaved rows, and their mask if there is one.
#[derive(Clone, Copy)]
pub(super) struct Rows<'a> {
    pub(super) width: usize,
    pub(super) values: &'a [u8],
    pub(super) mask: &'a [u8],
}

pub(super) struct Reducer {
    sample: SampleType,
    bands: usize,
    alpha: Option<usize>,
    missing: Missing,
    classes: bool,
}

impl Reducer {
    pub(super) fn new(raster: &Raster, classes: bool) -> Self {
        let sample = raster.sample();
        let (bands, alpha) =
            (raster.full().bands as usize, raster.bands.alpha.map(|band| band as usize));
        Self { sample, bands, alpha, missing: Missing::new(sample, raster.bands.nodata), classes }
    }

    /// Writes half as many rows of half the width, both rounded up, at the start of the outputs.
    pub(super) fn halve(&self, from: Rows<'_>, values: &mut [u8], mask: &mut [u8]) {
        with_sample_type!(self.sample, T => self.halve_as::<T>(from, bytemuck::cast_slice_mut(values)));
        for (pair, out) in
            from.mask.chunks(2 * from.width).zip(mask.chunks_mut(from.width.div_ceil(2)))
        {
            for (x, out) in out.iter_mut().enumerate() {
                *out = u8::from(quad(x, from.width, pair.len()).any(|pixel| pair[pixel] != 0));
            }
        }
    }

    fn halve_as<T: Sample>(&self, from: Rows<'_>, out: &mut [T]) {
        let (bands, width) = (self.bands, from.width);
        let pairs = bytemuck::cast_slice::<u8, T>(from.values).par_chunks(2 * width * bands);
        pairs.zip(out.par_chunks_mut(width.div_ceil(2) * bands)).enumerate().for_each(
            |(y, (pair, out))| {
                let mask = from.mask.get(2 * y * width..).unwrap_or_default();
                for (x, out) in out.chunks_exact_mut(bands).enumerate() {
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
                    for (band, out) in out.iter_mut().enumerate() {
                        *out = self.combine(&shown[..count], band);
                    }
                }
            },
        );
    }

    #[inline(always)]
    fn combine<T: Sample>(&self, pixels: &[&[T]], band: usize) -> T {
        let range = self.missing.range::<T>();
        let is_alpha = Some(band) == self.alpha;
        let present = || {
            pixels
                .iter()
                .map(|pixel| pixel[band])
                .filter(|value| is_alpha || !value.is_missing(range))
        };
        let Some(first) = present().next() else { return pixels[0][band] };
        if self.classes && !is_alpha {
            let votes = |value: T| present().filter(|&other| other == value).count();
            return present()
                .fold(first, |best, value| if votes(value) > votes(best) { value } else { best });
        }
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
