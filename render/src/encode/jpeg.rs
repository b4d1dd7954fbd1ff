//! JPEG on the CPU. `jpeg.cuh` repeats this arithmetic step for step, and writes the same bytes.

use std::sync::LazyLock;

use tilery_buffer::{grow, unpack_triples, vectorised};

use super::jpeg_tables::{END_OF_BLOCK, SIXTEEN_ZEROS, TABLES, framed};
use crate::{RasterBuffer, RasterShape};

/// What red, green and blue add to brightness, and then to each kind of colour.
const WEIGHTS: [[f32; 3]; 3] =
    [[0.299, 0.587, 0.114], [-0.168_736, -0.331_264, 0.5], [0.5, -0.418_688, -0.081_312]];
/// Adding this leaves a small number, rounded to the nearest whole one, in the low bits.
const ROUNDER: f32 = 12_582_912.0;
/// Pixels of a row that are taken apart together.
const RUN: usize = 256;

/// For each row of coefficients and each set of them, the set of their places in the file.
static PLACES: LazyLock<[[u64; 256]; 8]> = LazyLock::new(|| {
    let mut places = [[0; 256]; 8];
    for (place, at) in TABLES.order.into_iter().enumerate() {
        for (set, own) in places[usize::from(at / 8)].iter_mut().enumerate() {
            *own |= (set as u64 >> (at % 8) & 1) << place;
        }
    }
    places
});

/// How many blocks of 8 by 8 samples a picture has. Colour comes in squares of six.
pub(super) fn block_count(shape: &RasterShape) -> usize {
    let (side, each) = if shape.bands == 1 { (8, 1) } else { (16, 6) };
    shape.width.div_ceil(side) as usize * shape.height.div_ceil(side) as usize * each
}

/// A JPEG of a picture with one or three bands of bytes. It has no alpha, so it is laid over black.
pub(crate) fn encode(picture: &RasterBuffer, planes: &mut Vec<f32>) -> Vec<u8> {
    framed(picture.shape(), 16 * block_count(picture.shape()), |file| {
        let mut coder = Coder { file, bits: 0, len: 0, firsts: [0; 3] };
        vectorised(
            #[inline(always)]
            || {
                if picture.shape().bands == 1 {
                    code_grey(picture, planes, &mut coder);
                } else {
                    code_colour(picture, planes, &mut coder);
                }
            },
        );
        coder.finish();
    })
}

#[inline(always)]
fn code_grey(picture: &RasterBuffer, planes: &mut Vec<f32>, coder: &mut Coder<'_>) {
    let width = picture.shape().width.next_multiple_of(8) as usize;
    let plane = grow(planes, 8 * width);
    for top in (0..picture.shape().height).step_by(8) {
        for (y, row) in (top..).zip(plane.chunks_exact_mut(width)) {
            read_row(picture, y, [row]);
            row.iter_mut().for_each(|level| *level -= 128.0);
        }
        for left in (0..width).step_by(8) {
            coder.push_block(&plane[left..], width, 0);
        }
    }
}

#[inline(always)]
fn code_colour(picture: &RasterBuffer, planes: &mut Vec<f32>, coder: &mut Coder<'_>) {
    let width = picture.shape().width.next_multiple_of(16) as usize;
    let half = width / 2;
    let (brightness, rest) = grow(planes, 30 * width).split_at_mut(16 * width);
    let (colours, levels) = rest.split_at_mut(16 * half);
    let (blueness, redness) = colours.split_at_mut(8 * half);
    for top in (0..picture.shape().height).step_by(16) {
        for pair in 0..8 {
            for (index, levels) in levels.chunks_exact_mut(3 * width).enumerate() {
                let (y, (red, rest)) = (2 * pair + index, levels.split_at_mut(width));
                let (green, blue) = rest.split_at_mut(width);
                read_row(picture, top + y as u32, [red, green, blue]);
                for (x, out) in brightness[y * width..][..width].iter_mut().enumerate() {
                    *out = weighed([red[x], green[x], blue[x]], 0) - 128.0;
                }
            }
            let (blueness, redness) = (&mut blueness[pair * half..], &mut redness[pair * half..]);
            subsample(levels, half, blueness, redness);
        }
        for left in (0..width).step_by(16) {
            for offset in [0, 8, 8 * width, 8 * width + 8] {
                coder.push_block(&brightness[left + offset..], width, 0);
            }
            coder.push_block(&blueness[left / 2..], half, 1);
            coder.push_block(&redness[left / 2..], half, 2);
        }
    }
}

/// The two kinds of colour of each 2 by 2 pixels, from two rows of red, green and blue planes.
#[inline(always)]
fn subsample(levels: &[f32], half: usize, blueness: &mut [f32], redness: &mut [f32]) {
    let row = |index: usize| &levels.as_chunks::<2>().0[index * half..][..half];
    let (reds, greens, blues) = ((row(0), row(3)), (row(1), row(4)), (row(2), row(5)));
    let (blueness, redness) = (&mut blueness[..half], &mut redness[..half]);
    for x in 0..half {
        let mean = |(above, below): (&[[f32; 2]], &[[f32; 2]])| {
            (above[x][0] + above[x][1] + below[x][0] + below[x][1]) * 0.25
        };
        let means = [mean(reds), mean(greens), mean(blues)];
        (blueness[x], redness[x]) = (weighed(means, 1), weighed(means, 2));
    }
}

#[inline(always)]
fn weighed([red, green, blue]: [f32; 3], component: usize) -> f32 {
    let weights = WEIGHTS[component];
    red * weights[0] + green * weights[1] + blue * weights[2]
}

/// Each band of a row, over black. The last row and the last column are repeated beyond the picture.
#[inline(always)]
fn read_row<const BANDS: usize>(picture: &RasterBuffer, y: u32, mut out: [&mut [f32]; BANDS]) {
    let width = picture.shape().width as usize;
    let start = y.min(picture.shape().height - 1) as usize * width;
    let pixels = &picture.values::<u8>().as_chunks::<BANDS>().0[start..][..width];
    let alpha = &picture.alpha()[start..][..width];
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

/// The cosine transform of 8 by 8 samples, in whole steps.
#[inline(always)]
fn coefficients(samples: &[f32], stride: usize, kind: usize) -> [i16; 64] {
    let tables = &*TABLES;
    let mut across = [[0.0; 8]; 8];
    for (y, across) in across.iter_mut().enumerate() {
        *across = weighed_rows(&tables.cosines, &samples[y * stride..][..8], 1);
    }
    let mut sums = [[0.0; 8]; 8];
    for (wave, sums) in sums.iter_mut().enumerate() {
        *sums = weighed_rows(&across, &tables.cosines.as_flattened()[wave..], 8);
    }
    let mut steps = [0; 64];
    for ((step, sum), reciprocal) in
        steps.iter_mut().zip(sums.as_flattened()).zip(&tables.reciprocals[kind])
    {
        *step = (sum * reciprocal + ROUNDER).to_bits() as i16;
    }
    steps
}

/// The sum of the rows, each times its weight. The weights are `stride` apart.
#[inline(always)]
fn weighed_rows(rows: &[[f32; 8]; 8], weights: &[f32], stride: usize) -> [f32; 8] {
    let mut sums = [0.0; 8];
    for (index, row) in rows.iter().enumerate() {
        let weight = weights[index * stride];
        for x in 0..8 {
            sums[x] += row[x] * weight;
        }
    }
    sums
}

/// One bit for each place in the file whose coefficient is not zero.
#[inline(always)]
fn places_in_use(values: &[i16; 64]) -> u64 {
    let mut flags = [0; 64];
    for (flag, &value) in flags.iter_mut().zip(values) {
        *flag = u8::from(value != 0);
    }
    let mut used = 0;
    for (&flags, places) in flags.as_chunks().0.iter().zip(&*PLACES) {
        // The product gathers each byte's lowest bit in its highest byte.
        used |=
            places[(u64::from_le_bytes(flags).wrapping_mul(0x0102_0408_1020_4080) >> 56) as usize];
    }
    used
}

struct Coder<'a> {
    file: &'a mut Vec<u8>,
    /// The low `len` of them are not written yet.
    bits: u64,
    len: u32,
    /// Each component's latest first coefficient.
    firsts: [i16; 3],
}

impl Coder<'_> {
    #[inline(always)]
    fn push_block(&mut self, samples: &[f32], stride: usize, component: usize) {
        let kind = component.min(1);
        let (values, [first_codes, codes]) =
            (coefficients(samples, stride, kind), &TABLES.codes[kind]);
        let before = std::mem::replace(&mut self.firsts[component], values[0]);
        self.push_value(first_codes, 0, values[0] - before);
        let (mut left, mut last, order) = (places_in_use(&values) & !1, 0, &TABLES.order);
        while left != 0 {
            let at = left.trailing_zeros();
            for _ in 0..(at - last - 1) / 16 {
                self.push_value(codes, SIXTEEN_ZEROS.into(), 0);
            }
            self.push_value(
                codes,
                (at - last - 1) % 16 * 16,
                values[usize::from(order[at as usize % 64] % 64)],
            );
            (last, left) = (at, left & (left - 1));
        }
        if last != 63 {
            self.push_value(codes, END_OF_BLOCK.into(), 0);
        }
    }

    /// The symbol is `base` plus the value's number of bits. A negative value is written less one.
    #[inline(always)]
    fn push_value(&mut self, codes: &[u32; 256], base: u32, value: i16) {
        let size = 32 - u32::from(value.unsigned_abs()).leading_zeros();
        let own = (i32::from(value) + (i32::from(value) >> 31)) as u32 & ((1 << size) - 1);
        let code = codes[(base + size) as usize % 256];
        let len = (code & 0xff) + size;
        self.bits = self.bits << len | u64::from((code >> 8) << size | own);
        self.len += len;
        if self.len >= 32 {
            self.len -= 32;
            let word = (self.bits >> self.len) as u32;
            let has_full_byte = (!word).wrapping_sub(0x0101_0101) & word & 0x8080_8080 != 0;
            if has_full_byte {
                push_escaped(self.file, &word.to_be_bytes());
            } else {
                self.file.extend_from_slice(&word.to_be_bytes());
            }
        }
    }

    /// The last byte is filled with ones.
    fn finish(self) {
        let word = !((!self.bits << (32 - self.len)) as u32);
        push_escaped(self.file, &word.to_be_bytes()[..self.len.div_ceil(8) as usize]);
    }
}

/// A zero follows each full byte, which would otherwise start a marker.
#[cold]
fn push_escaped(file: &mut Vec<u8>, bytes: &[u8]) {
    for &byte in bytes {
        file.push(byte);
        file.extend((byte == 0xff).then_some(0));
    }
}
