//! Draws labels and icons over an image, from small bitmaps. `stamp.cu` is the twin.
//!
//! A map repeats a few hundred glyphs many times, so each is rasterized once and a batch carries it once.
//! Positions are whole pixels and all arithmetic is on whole numbers.

use std::sync::Arc;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x8, i32x8, u32x8};
use tilery_buffer::{DeviceRasterBuffer, grow, pack_triples, unpack_triples};
use tilery_gpu::{Batch, DevicePtr, GpuError, JobList, Program, shared_struct};

use crate::device::SharedTables;
use crate::{RasterBuffer, Rgba};

/// Pixels that the CPU composites together.
const LANES: usize = 8;

/// The pixels of a glyph or an icon.
#[derive(Debug, Default)]
pub struct Bitmap {
    /// The column and the row of its first pixel, from its origin.
    pub corner: [i32; 2],
    /// Width and height.
    pub size: [u32; 2],
    /// For a glyph, the coverage of its fill and of its halo. For an icon, red, green, blue and alpha.
    pub pixels: Vec<u8>,
}

/// What a stamp's bitmaps hold.
#[derive(Clone, Copy, Debug)]
pub enum Ink {
    /// Glyphs, which merge into one shape with one halo.
    Text {
        /// The colour of the glyphs.
        fill: Rgba,
        /// The colour around them.
        halo: Rgba,
    },
    /// One icon.
    Image,
}

/// A label's text or its icon, ready to draw.
#[derive(Debug)]
pub struct Stamp {
    ink: Ink,
    /// Each bitmap, with the position of its first pixel.
    pieces: Vec<([i32; 2], Arc<Bitmap>)>,
    /// The left, top, right and bottom of what is drawn.
    bounds: [i32; 4],
}

impl Stamp {
    /// Takes each bitmap with the position of its origin. Nothing is drawn outside `clip`, which is left,
    /// top, right and bottom.
    pub fn new(ink: Ink, mut pieces: Vec<([i32; 2], Arc<Bitmap>)>, clip: [i32; 4]) -> Self {
        let pixel_bytes = if matches!(ink, Ink::Image) { 4 } else { 2 };
        pieces.retain(|(_, bitmap)| {
            let pixels = bitmap.size[0] as usize * bitmap.size[1] as usize;
            pixels > 0 && bitmap.pixels.len() == pixels * pixel_bytes
        });
        for (at, bitmap) in &mut pieces {
            *at = [at[0] + bitmap.corner[0], at[1] + bitmap.corner[1]];
        }
        let union = |a: [i32; 4], b: [i32; 4]| {
            [a[0].min(b[0]), a[1].min(b[1]), a[2].max(b[2]), a[3].max(b[3])]
        };
        let all = pieces.iter().map(|(at, bitmap)| bounds_at(*at, bitmap.size)).reduce(union);
        Self { ink, pieces, bounds: all.and_then(|all| overlap(all, clip)).unwrap_or_default() }
    }

    fn bounds_from(&self, [x, y]: [i32; 2]) -> [i32; 4] {
        let [left, top, right, bottom] = self.bounds;
        [left + x, top + y, right + x, bottom + y]
    }
}

fn bounds_at([x, y]: [i32; 2], [width, height]: [u32; 2]) -> [i32; 4] {
    [x, y, x + width as i32, y + height as i32]
}

fn overlap(a: [i32; 4], b: [i32; 4]) -> Option<[i32; 4]> {
    let both = [a[0].max(b[0]), a[1].max(b[1]), a[2].min(b[2]), a[3].min(b[3])];
    (both[0] < both[2] && both[1] < both[3]).then_some(both)
}

/// Stamps from the bottom up, each with the column and the row of its origin in the image.
#[derive(Clone, Debug, Default)]
pub struct Stamps(pub Vec<([i32; 2], Arc<Stamp>)>);

impl Stamps {
    /// Draws the stamps over a colour copy of a grey image.
    pub(crate) fn draw_over_grey(&self, from: &RasterBuffer, to: &mut RasterBuffer) {
        let (values, alpha) = to.parts_mut::<u8>();
        alpha.copy_from_slice(from.alpha());
        let greys = from.values::<u8>().iter().step_by(from.shape().bands as usize);
        values.chunks_exact_mut(3).zip(greys).for_each(|(pixel, &grey)| pixel.fill(grey));
        self.draw(to);
    }

    /// Draws the stamps over an image of three bands of bytes.
    pub fn draw(&self, image: &mut RasterBuffer) {
        let (width, height) = image.shape().size();
        let (values, alpha) = image.parts_mut::<u8>();
        let (colours, mut samples, mut words) = (values.as_chunks_mut().0, Vec::new(), Vec::new());
        for (origin, stamp) in &self.0 {
            let shown = overlap(stamp.bounds_from(*origin), bounds_at([0, 0], [width, height]));
            let Some(shown) = shown else { continue };
            gather(stamp, *origin, shown, &mut samples);
            samples.resize(samples.len().next_multiple_of(LANES), 0);
            let [left, top, right, bottom] = shown.map(|side| side as usize);
            let rows = (top..bottom).map(|row| row * width as usize + left);
            let (across, words) = (right - left, grow(&mut words, samples.len()));
            for (first, words) in rows.clone().zip(words.chunks_exact_mut(across)) {
                unpack_triples(&colours[first..][..across], words);
                for (word, &alpha) in words.iter_mut().zip(&alpha[first..]) {
                    *word |= u32::from(alpha) << 24;
                }
            }
            composite_all(stamp.ink, &samples, words);
            for (first, words) in rows.zip(words.chunks_exact(across)) {
                pack_triples(words, &mut colours[first..][..across]);
                for (alpha, word) in alpha[first..].iter_mut().zip(words) {
                    *alpha = (word >> 24) as u8;
                }
            }
        }
    }

    pub(crate) fn add_job(
        &self,
        jobs: &mut JobList<StampJob>,
        batch: &mut Batch<'_>,
        tables: &mut SharedTables,
        (from, out): (DeviceRasterBuffer, DeviceRasterBuffer),
    ) -> Result<usize, GpuError> {
        let mut stamps = Vec::with_capacity(self.0.len());
        let mut pieces =
            Vec::with_capacity(self.0.iter().map(|(_, stamp)| stamp.pieces.len()).sum());
        for (origin, stamp) in &self.0 {
            let first_piece = pieces.len() as u32;
            for ([x, y], bitmap) in &stamp.pieces {
                let bounds = bounds_at([origin[0] + x, origin[1] + y], bitmap.size);
                pieces.push(DevicePiece { pixels: tables.send(batch, &bitmap.pixels)?, bounds });
            }
            let (is_image, [fill, halo]) = match stamp.ink {
                Ink::Text { fill, halo } => (0, [fill, halo].map(u32::from_le_bytes)),
                Ink::Image => (1, [0; 2]),
            };
            let (bounds, end_piece) = (stamp.bounds_from(*origin), pieces.len() as u32);
            stamps.push(DeviceStamp { bounds, first_piece, end_piece, fill, halo, is_image });
        }
        let (count, stamps, pieces) =
            (stamps.len() as u64, batch.send(&stamps)?, batch.send(&pieces)?);
        jobs.push(batch, StampJob { from, out, stamps, pieces, count })
    }
}

/// Merges a stamp's bitmaps within a rectangle of the image. Fills add up, so joined letters have no seam.
fn gather(stamp: &Stamp, origin: [i32; 2], shown: [i32; 4], plane: &mut Vec<u32>) {
    let width = (shown[2] - shown[0]) as usize;
    plane.clear();
    plane.resize(width * (shown[3] - shown[1]) as usize, 0);
    for ([x, y], bitmap) in &stamp.pieces {
        let corner = [origin[0] + x, origin[1] + y];
        let Some([left, top, right, bottom]) = overlap(bounds_at(corner, bitmap.size), shown)
        else {
            continue;
        };
        for row in top..bottom {
            let first =
                (row - corner[1]) as usize * bitmap.size[0] as usize + (left - corner[0]) as usize;
            let start = (row - shown[1]) as usize * width + (left - shown[0]) as usize;
            let samples = &mut plane[start..][..(right - left) as usize];
            if matches!(stamp.ink, Ink::Image) {
                let pixels = &bitmap.pixels.as_chunks().0[first..];
                for (sample, &pixel) in samples.iter_mut().zip(pixels) {
                    *sample = u32::from_le_bytes(pixel);
                }
                continue;
            }
            let pixels = &bitmap.pixels.as_chunks().0[first..];
            for (sample, &[fill, halo]) in samples.iter_mut().zip(pixels) {
                let [filled, haloed, ..] = sample.to_le_bytes();
                *sample = u32::from(filled.saturating_add(fill)) | u32::from(haloed.max(halo)) << 8;
            }
        }
    }
}

/// Draws samples over pixels, of which there are a multiple of `LANES`.
fn composite_all(ink: Ink, samples: &[u32], pixels: &mut [u32]) {
    let pairs = pixels.as_chunks_mut::<LANES>().0.iter_mut().zip(samples.as_chunks::<LANES>().0);
    dispatch!(Level::new(), simd => for (pixels, &samples) in pairs {
        let source = source(ink, samples.simd_into(simd));
        *pixels = composite(source, (*pixels).simd_into(simd)).into();
    });
}

/// The bytes of some words, from the lowest up.
#[inline(always)]
fn levels<S: Simd>(words: u32x8<S>) -> [f32x8<S>; 4] {
    #[inline(always)]
    fn level<S: Simd>(words: u32x8<S>) -> f32x8<S> {
        (words & 255).bitcast::<i32x8<S>>().to_float()
    }
    [level(words), level(words >> 8), level(words >> 16), level(words >> 24)]
}

/// Integer division, which vectorises only in floats. It is exact for a dividend under 2^24, a divisor
/// under 2^16 and a quotient under 2^8.
#[inline(always)]
fn quotient<S: Simd>(dividend: f32x8<S>, divisor: impl SimdInto<f32x8<S>, S>) -> f32x8<S> {
    (dividend / divisor.simd_into(dividend.simd)).floor()
}

/// The product of two fractions of 255.
#[inline(always)]
fn times<S: Simd>(a: f32x8<S>, b: impl SimdInto<f32x8<S>, S>) -> f32x8<S> {
    quotient(a * b.simd_into(a.simd) + 127.0, 255.0)
}

/// Samples' red, green and blue, each multiplied by its alpha, and that alpha.
#[inline(always)]
fn source<S: Simd>(ink: Ink, samples: u32x8<S>) -> [f32x8<S>; 4] {
    let sample = levels(samples);
    let Ink::Text { fill, halo } = ink else {
        return [sample[0] * sample[3], sample[1] * sample[3], sample[2] * sample[3], sample[3]];
    };
    let filled = times(sample[0], f32::from(fill[3]));
    let around = times(times(sample[1], f32::from(halo[3])), 255.0 - filled);
    let mut source = [filled + around; 4];
    for channel in 0..3 {
        source[channel] = filled * f32::from(fill[channel]) + around * f32::from(halo[channel]);
    }
    source
}

/// Pixels with a source drawn over them.
#[inline(always)]
fn composite<S: Simd>(source: [f32x8<S>; 4], pixels: u32x8<S>) -> u32x8<S> {
    let under = levels(pixels);
    let below = under[3] * (255.0 - source[3]);
    let total = source[3] * 255.0 + below;
    let mut drawn: i32x8<S> = quotient(total + 127.0, 255.0).to_int();
    for channel in (0..3).rev() {
        let sum = source[channel] * 255.0 + under[channel] * below + (total * 0.5).floor();
        drawn = drawn << 8 | quotient(sum, total).to_int::<i32x8<S>>();
    }
    source[3].simd_eq(0.0).select(pixels, drawn.bitcast())
}

shared_struct! {
    struct DevicePiece {
        pixels: DevicePtr,
        bounds: [i32; 4],
    }
}

shared_struct! {
    struct DeviceStamp {
        bounds: [i32; 4],
        first_piece: u32,
        end_piece: u32,
        fill: u32,
        halo: u32,
        is_image: u32,
    }
}

shared_struct! {
    pub(crate) struct StampJob {
        from: DeviceRasterBuffer,
        out: DeviceRasterBuffer,
        stamps: DevicePtr,
        pieces: DevicePtr,
        count: u64,
    }
}

pub(crate) const PROGRAM: Program = Program {
    name: "stamp",
    source: include_str!("stamp.cu"),
    headers: &[tilery_buffer::HEADER],
    layouts: &[DevicePiece::layout_checks, DeviceStamp::layout_checks, StampJob::layout_checks],
};

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn floats_composite_exactly_as_integers_do() {
        let mut random = fastrand::Rng::with_seed(5);
        let mut level = || [0, 255, random.u32(..256), random.u32(..256)][random.usize(..4)];
        for _ in 0..500_000 {
            let [red, cover, under, alpha] = [level(), level(), level(), level()];
            let (pixel, below) = (under | alpha << 24, alpha * (255 - cover));
            let total = cover * 255 + below;
            let expected = if cover == 0 {
                pixel
            } else {
                let blended = (red * cover * 255 + under * below + total / 2) / total;
                blended | ((total + 127) / 255) << 24
            };
            let mut pixels = [pixel; LANES];
            composite_all(Ink::Image, &[red | cover << 24; LANES], &mut pixels);
            assert_eq!(pixels, [expected; LANES]);
        }
    }
}
