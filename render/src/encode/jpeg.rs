//! JPEG on the CPU. `jpeg.cuh` repeats this arithmetic step for step, and writes the same bytes.

use std::sync::LazyLock;

use tilery_buffer::{grow, unpack_triples, vectorised};

use super::jpeg_tables::{END_OF_BLOCK, SIXTEEN_ZEROS, TABLES, write_file};
use crate::{RasterBuffer, RasterShape};

/// The weights of red, green and blue in Y, Cb and Cr.
const WEIGHTS: [[f32; 3]; 3] =
    [[0.299, 0.587, 0.114], [-0.168_736, -0.331_264, 0.5], [0.5, -0.418_688, -0.081_312]];
/// Adding this rounds a small number to an integer, which is left in the low bits.
const ROUNDER: f32 = 12_582_912.0;
/// The pixels of a row that are deinterleaved at a time.
const RUN: usize = 256;

/// For each row of coefficients and each bit mask over it, the mask of their zigzag positions.
static ZIGZAG_MASKS: LazyLock<[[u64; 256]; 8]> = LazyLock::new(|| {
    let mut masks = [[0; 256]; 8];
    for (position, at) in TABLES.zigzag.into_iter().enumerate() {
        for (set, mask) in masks[usize::from(at / 8)].iter_mut().enumerate() {
            *mask |= (set as u64 >> (at % 8) & 1) << position;
        }
    }
    masks
});

/// The number of 8 by 8 blocks in an image. A colour MCU has six: four of Y, and Cb and Cr.
pub(super) fn block_count(shape: &RasterShape) -> usize {
    let (side, mcu_blocks) = if shape.bands == 1 { (8, 1) } else { (16, 6) };
    shape.width.div_ceil(side) as usize * shape.height.div_ceil(side) as usize * mcu_blocks
}

/// Encodes an image of one or three bands of bytes. JPEG has no alpha, so it is composited over
/// black.
pub(crate) fn encode(image: &RasterBuffer, planes: &mut Vec<f32>) -> Vec<u8> {
    write_file(image.shape(), 16 * block_count(image.shape()), |file| {
        let mut coder = Coder { file, bits: 0, len: 0, previous_dc: [0; 3] };
        vectorised(
            #[inline(always)]
            || {
                if image.shape().bands == 1 {
                    code_grey(image, planes, &mut coder);
                } else {
                    code_colour(image, planes, &mut coder);
                }
            },
        );
        coder.finish();
    })
}

#[inline(always)]
fn code_grey(image: &RasterBuffer, planes: &mut Vec<f32>, coder: &mut Coder<'_>) {
    let width = image.shape().width.next_multiple_of(8) as usize;
    let plane = grow(planes, 8 * width);
    for top in (0..image.shape().height).step_by(8) {
        for (y, row) in (top..).zip(plane.chunks_exact_mut(width)) {
            read_row(image, y, [row]);
            row.iter_mut().for_each(|level| *level -= 128.0);
        }
        for left in (0..width).step_by(8) {
            coder.push_block(&plane[left..], width, 0);
        }
    }
}

#[inline(always)]
fn code_colour(image: &RasterBuffer, planes: &mut Vec<f32>, coder: &mut Coder<'_>) {
    let width = image.shape().width.next_multiple_of(16) as usize;
    let half = width / 2;
    let (luma, rest) = grow(planes, 30 * width).split_at_mut(16 * width);
    let (chroma, levels) = rest.split_at_mut(16 * half);
    let (cb, cr) = chroma.split_at_mut(8 * half);
    for top in (0..image.shape().height).step_by(16) {
        for pair in 0..8 {
            for (index, levels) in levels.chunks_exact_mut(3 * width).enumerate() {
                let (y, (red, rest)) = (2 * pair + index, levels.split_at_mut(width));
                let (green, blue) = rest.split_at_mut(width);
                read_row(image, top + y as u32, [red, green, blue]);
                for (x, out) in luma[y * width..][..width].iter_mut().enumerate() {
                    *out = weighted([red[x], green[x], blue[x]], 0) - 128.0;
                }
            }
            let (cb, cr) = (&mut cb[pair * half..], &mut cr[pair * half..]);
            subsample(levels, half, cb, cr);
        }
        for left in (0..width).step_by(16) {
            for offset in [0, 8, 8 * width, 8 * width + 8] {
                coder.push_block(&luma[left + offset..], width, 0);
            }
            coder.push_block(&cb[left / 2..], half, 1);
            coder.push_block(&cr[left / 2..], half, 2);
        }
    }
}

/// Cb and Cr for each 2 by 2 pixels, from two rows of red, green and blue planes.
#[inline(always)]
fn subsample(levels: &[f32], half: usize, cb: &mut [f32], cr: &mut [f32]) {
    let row = |index: usize| &levels.as_chunks::<2>().0[index * half..][..half];
    let (reds, greens, blues) = ((row(0), row(3)), (row(1), row(4)), (row(2), row(5)));
    let (cb, cr) = (&mut cb[..half], &mut cr[..half]);
    for x in 0..half {
        let mean = |(above, below): (&[[f32; 2]], &[[f32; 2]])| {
            (above[x][0] + above[x][1] + below[x][0] + below[x][1]) * 0.25
        };
        let means = [mean(reds), mean(greens), mean(blues)];
        (cb[x], cr[x]) = (weighted(means, 1), weighted(means, 2));
    }
}

#[inline(always)]
fn weighted([red, green, blue]: [f32; 3], component: usize) -> f32 {
    let weights = WEIGHTS[component];
    red * weights[0] + green * weights[1] + blue * weights[2]
}

/// Each band of a row, over black. The last row and the last column are repeated beyond the image.
#[inline(always)]
fn read_row<const BANDS: usize>(image: &RasterBuffer, y: u32, mut out: [&mut [f32]; BANDS]) {
    let width = image.shape().width as usize;
    let start = y.min(image.shape().height - 1) as usize * width;
    let pixels = &image.values::<u8>().as_chunks::<BANDS>().0[start..][..width];
    let alpha = &image.alpha()[start..][..width];
    let is_opaque = alpha.iter().fold(255, |all, alpha| all & alpha) == 255;
    for (first, pixels) in (0..).step_by(RUN).zip(pixels.chunks(RUN)) {
        let mut words = [0; RUN];
        if BANDS == 3 {
            unpack_triples(pixels.as_flattened().as_chunks().0, &mut words);
        } else {
            words.iter_mut().zip(pixels).for_each(|(word, grey)| *word = grey[0].into());
        }
        for (band, out) in out.iter_mut().enumerate() {
            let pixels = out[first..].iter_mut().zip(&words).zip(&alpha[first..]);
            for ((out, word), &alpha) in pixels {
                let level = u16::from((word >> (8 * band)) as u8);
                *out =
                    if is_opaque { level } else { (level * u16::from(alpha) + 127) / 255 }.into();
            }
        }
    }
    for out in out {
        let last = out[width - 1];
        out[width..].fill(last);
    }
}

/// The quantised DCT of 8 by 8 samples.
#[inline(always)]
fn coefficients(samples: &[f32], stride: usize, kind: usize) -> [i16; 64] {
    let tables = &*TABLES;
    let mut across = [[0.0; 8]; 8];
    for (y, across) in across.iter_mut().enumerate() {
        *across = weighted_rows(&tables.cosines, &samples[y * stride..][..8], 1);
    }
    let mut sums = [[0.0; 8]; 8];
    for (frequency, sums) in sums.iter_mut().enumerate() {
        *sums = weighted_rows(&across, &tables.cosines.as_flattened()[frequency..], 8);
    }
    let mut quantised = [0; 64];
    for ((step, sum), reciprocal) in
        quantised.iter_mut().zip(sums.as_flattened()).zip(&tables.reciprocals[kind])
    {
        *step = (sum * reciprocal + ROUNDER).to_bits() as i16;
    }
    quantised
}

/// The sum of the rows, each times its weight. The weights are `stride` apart.
#[inline(always)]
fn weighted_rows(rows: &[[f32; 8]; 8], weights: &[f32], stride: usize) -> [f32; 8] {
    let mut sums = [0.0; 8];
    for (index, row) in rows.iter().enumerate() {
        let weight = weights[index * stride];
        for x in 0..8 {
            sums[x] += row[x] * weight;
        }
    }
    sums
}

/// One bit for each zigzag position whose coefficient is not zero.
#[inline(always)]
fn nonzero_positions(values: &[i16; 64]) -> u64 {
    let mut flags = [0; 64];
    for (flag, &value) in flags.iter_mut().zip(values) {
        *flag = u8::from(value != 0);
    }
    let mut used = 0;
    for (&flags, masks) in flags.as_chunks().0.iter().zip(&*ZIGZAG_MASKS) {
        // The product gathers each byte's lowest bit in its highest byte.
        used |=
            masks[(u64::from_le_bytes(flags).wrapping_mul(0x0102_0408_1020_4080) >> 56) as usize];
    }
    used
}

struct Coder<'a> {
    file: &'a mut Vec<u8>,
    /// A bit buffer whose low `len` bits are not written yet.
    bits: u64,
    len: u32,
    /// Each component's previous DC coefficient.
    previous_dc: [i16; 3],
}

impl Coder<'_> {
    #[inline(always)]
    fn push_block(&mut self, samples: &[f32], stride: usize, component: usize) {
        let kind = component.min(1);
        let (values, [dc_codes, codes]) =
            (coefficients(samples, stride, kind), &TABLES.codes[kind]);
        let before = std::mem::replace(&mut self.previous_dc[component], values[0]);
        self.push_value(dc_codes, 0, values[0] - before);
        let (mut left, mut last, zigzag) = (nonzero_positions(&values) & !1, 0, &TABLES.zigzag);
        while left != 0 {
            let at = left.trailing_zeros();
            for _ in 0..(at - last - 1) / 16 {
                self.push_value(codes, SIXTEEN_ZEROS.into(), 0);
            }
            self.push_value(
                codes,
                (at - last - 1) % 16 * 16,
                values[usize::from(zigzag[at as usize % 64] % 64)],
            );
            (last, left) = (at, left & (left - 1));
        }
        if last != 63 {
            self.push_value(codes, END_OF_BLOCK.into(), 0);
        }
    }

    /// Writes the symbol `base` plus the value's bit count, and then the value. A negative value is
    /// written minus one.
    #[inline(always)]
    fn push_value(&mut self, codes: &[u32; 256], base: u32, value: i16) {
        let size = 32 - u32::from(value.unsigned_abs()).leading_zeros();
        let value_bits = (i32::from(value) + (i32::from(value) >> 31)) as u32 & ((1 << size) - 1);
        let code = codes[(base + size) as usize % 256];
        let len = (code & 0xff) + size;
        self.bits = self.bits << len | u64::from((code >> 8) << size | value_bits);
        self.len += len;
        if self.len >= 32 {
            self.len -= 32;
            let word = (self.bits >> self.len) as u32;
            let has_ff = (!word).wrapping_sub(0x0101_0101) & word & 0x8080_8080 != 0;
            if has_ff {
                push_stuffed(self.file, &word.to_be_bytes());
            } else {
                self.file.extend_from_slice(&word.to_be_bytes());
            }
        }
    }

    /// Pads the last byte with ones.
    fn finish(self) {
        let word = !((!self.bits << (32 - self.len)) as u32);
        push_stuffed(self.file, &word.to_be_bytes()[..self.len.div_ceil(8) as usize]);
    }
}

/// Stuffs a zero after each 0xff, which would otherwise start a marker.
#[cold]
fn push_stuffed(file: &mut Vec<u8>, bytes: &[u8]) {
    for &byte in bytes {
        file.push(byte);
        file.extend((byte == 0xff).then_some(0));
    }
}
