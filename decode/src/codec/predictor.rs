//! Predictors, on the CPU. `device/restore.cu` is the twin.

use std::num::Wrapping;
use std::ops::{Add, Sub};

use bytemuck::Pod;
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x16, u16x8, u32x4, u64x2};

use crate::{HostBlock, SampleType};

/// The bytes of a vector.
const LANES: usize = 16;

/// How samples are differenced before compression. The kernel and TIFF use these numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Predictor {
    /// No differencing.
    None = 1,
    /// Each sample minus the same band's in the pixel before.
    Horizontal = 2,
    /// A row's bytes grouped by significance, highest first, then differenced.
    FloatingPoint = 3,
}

impl Predictor {
    /// The predictor that suits a type. Older readers lack differencing of 64-bit integers.
    pub fn best_for(sample: SampleType) -> Self {
        match sample {
            SampleType::F32 | SampleType::F64 => Self::FloatingPoint,
            SampleType::U64 | SampleType::I64 => Self::None,
            _ => Self::Horizontal,
        }
    }

    /// Differences rows of `row_bytes` in place. They must be aligned for `sample`.
    pub fn apply(self, rows: &mut [u8], row_bytes: usize, sample: SampleType, bands: usize) {
        if self == Self::None {
            return;
        }
        let mut copy = HostBlock::zeroed(row_bytes);
        let (copy, size) = (copy.bytes_mut(), sample.bytes());
        for row in rows.chunks_exact_mut(row_bytes) {
            match (self, size) {
                (Self::FloatingPoint, 2) => split_planes::<2>(row, copy),
                (Self::FloatingPoint, 4) => split_planes::<4>(row, copy),
                (Self::FloatingPoint, 8) => split_planes::<8>(row, copy),
                _ => copy.copy_from_slice(row),
            }
            match (self, size) {
                (Self::Horizontal, 2) => difference::<u16>(copy, bands, row),
                (Self::Horizontal, 4) => difference::<u32>(copy, bands, row),
                (Self::Horizontal, 8) => difference::<u64>(copy, bands, row),
                _ => difference::<u8>(copy, bands, row),
            }
        }
    }

    /// Undoes the differencing in place, on rows of samples of `size` bytes.
    pub(super) fn undo(self, rows: &mut [u8], row_bytes: usize, size: usize, bands: usize) {
        let shape = (row_bytes, bands);
        dispatch!(Level::new(), simd => match (self, size) {
            (Self::None, _) => {}
            (Self::Horizontal, 2) => accumulate::<_, u16, u16x8<_>>(simd, rows, shape),
            (Self::Horizontal, 4) => accumulate::<_, u32, u32x4<_>>(simd, rows, shape),
            (Self::Horizontal, 8) => accumulate::<_, u64, u64x2<_>>(simd, rows, shape),
            _ => accumulate::<_, u8, u8x16<_>>(simd, rows, shape),
        });
        match (self, size) {
            (Self::FloatingPoint, 2) => join_planes::<2>(rows, row_bytes),
            (Self::FloatingPoint, 3) => join_planes::<3>(rows, row_bytes),
            (Self::FloatingPoint, 4) => join_planes::<4>(rows, row_bytes),
            (Self::FloatingPoint, 8) => join_planes::<8>(rows, row_bytes),
            _ => {}
        }
    }
}

fn difference<T: Pod>(row: &[u8], bands: usize, out: &mut [u8])
where
    Wrapping<T>: Sub<Output = Wrapping<T>>,
{
    let row: &[Wrapping<T>] = bytemuck::cast_slice(row);
    let (first, rest) = bytemuck::cast_slice_mut(out).split_at_mut(bands);
    first.copy_from_slice(&row[..bands]);
    for ((out, &value), &before) in rest.iter_mut().zip(&row[bands..]).zip(row) {
        *out = value - before;
    }
}

/// Running sums of each band along each row, of samples `T` that `V` is a vector of.
///
/// A prefix sum: each vector adds itself shifted by 1, 2, 4 and 8 pixels, then the last pixel of
/// the vector before.
#[inline(always)]
fn accumulate<S, T, V>(simd: S, rows: &mut [u8], (row_bytes, bands): (usize, usize))
where
    S: Simd,
    T: Pod,
    V: Bytes<Bytes = u8x16<S>> + Add<Output = V>,
    Wrapping<T>: Add<Output = Wrapping<T>>,
{
    let pixel = bands * size_of::<T>();
    // An index beyond the vector reads zero.
    let moved = |by: usize| std::array::from_fn(|at| at.checked_sub(by).unwrap_or(LANES) as u8);
    let moves: [u8x16<S>; 4] = [1, 2, 4, 8].map(|pixels| moved(pixels * pixel).simd_into(simd));
    let last_pixel = std::array::from_fn(|at| (LANES.saturating_sub(pixel) + at % pixel) as u8);
    let last_pixel: u8x16<S> = last_pixel.simd_into(simd);
    let in_vectors = if pixel <= LANES { row_bytes / LANES * LANES } else { 0 };
    for row in rows.chunks_exact_mut(row_bytes) {
        let mut before = u8x16::splat(simd, 0);
        for bytes in row[..in_vectors].as_chunks_mut::<LANES>().0 {
            let mut sums: u8x16<S> = (*bytes).simd_into(simd);
            for indices in moves {
                let earlier = sums.swizzle_dyn_precise(indices);
                sums = (V::from_bytes(sums) + V::from_bytes(earlier)).to_bytes();
            }
            let carried = before.swizzle_dyn(last_pixel);
            before = (V::from_bytes(sums) + V::from_bytes(carried)).to_bytes();
            *bytes = before.into();
        }
        let row: &mut [Wrapping<T>] = bytemuck::cast_slice_mut(row);
        for index in bands.max(in_vectors / size_of::<T>())..row.len() {
            row[index] = row[index] + row[index - bands];
        }
    }
}

fn split_planes<const SIZE: usize>(row: &[u8], planes: &mut [u8]) {
    let samples = row.as_chunks::<SIZE>().0;
    for (plane, byte) in planes.chunks_exact_mut(samples.len()).zip((0..SIZE).rev()) {
        plane.iter_mut().zip(samples).for_each(|(out, sample)| *out = sample[byte]);
    }
}

fn join_planes<const SIZE: usize>(rows: &mut [u8], row_bytes: usize) {
    let mut copy = vec![0; row_bytes];
    for row in rows.chunks_exact_mut(row_bytes) {
        copy.copy_from_slice(row);
        let samples = row.as_chunks_mut::<SIZE>().0;
        let count = samples.len();
        let planes: [_; SIZE] =
            std::array::from_fn(|byte| &copy[(SIZE - 1 - byte) * count..][..count]);
        for index in 0..count {
            samples[index] = std::array::from_fn(|byte| planes[byte][index]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn undoing_restores_rows_of_every_width_type_and_number_of_bands() {
        let mut random = fastrand::Rng::with_seed(1);
        for (sample, bands) in
            SampleType::ALL.iter().flat_map(|&sample| (1..20).map(move |n| (sample, n)))
        {
            for predictor in [Predictor::Horizontal, Predictor::best_for(sample)] {
                for width in [1, 2, 5, 16, 37] {
                    let row_bytes = width * bands * sample.bytes();
                    let mut rows = HostBlock::zeroed(3 * row_bytes);
                    random.fill(rows.bytes_mut());
                    let expected = rows.bytes().to_vec();
                    predictor.apply(rows.bytes_mut(), row_bytes, sample, bands);
                    predictor.undo(rows.bytes_mut(), row_bytes, sample.bytes(), bands);
                    assert_eq!(rows.bytes(), expected, "{predictor:?} {sample:?} {bands} {width}");
                }
            }
        }
    }
}
