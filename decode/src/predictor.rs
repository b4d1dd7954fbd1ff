//! TIFF's byte order and predictors, on the CPU. `device/restore.cu` is the twin.

use std::num::Wrapping;
use std::ops::{AddAssign, SubAssign};

use bytemuck::Pod;

use crate::{Image, SampleType};

/// How samples are differenced before compression. The numbers are TIFF's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Predictor {
    /// Not at all.
    None = 1,
    /// Each sample minus the same band's in the pixel before.
    Horizontal = 2,
    /// A row's bytes grouped by significance, highest first, then differenced.
    FloatingPoint = 3,
}

impl Predictor {
    /// The one that suits a type. Older readers lack differencing of 64-bit integers.
    pub fn best_for(sample: SampleType) -> Self {
        match sample {
            SampleType::F32 | SampleType::F64 => Self::FloatingPoint,
            SampleType::U64 | SampleType::I64 => Self::None,
            _ => Self::Horizontal,
        }
    }

    /// Differences rows of `row_bytes` in place. They must be aligned for `sample`.
    pub fn apply(self, rows: &mut [u8], row_bytes: usize, sample: SampleType, bands: usize) {
        let mut planes = Vec::new();
        for row in rows.chunks_exact_mut(row_bytes) {
            match (self, sample.bytes()) {
                (Self::None, _) => {}
                (Self::Horizontal, 1) => difference::<u8>(row, bands),
                (Self::Horizontal, 2) => difference::<u16>(row, bands),
                (Self::Horizontal, 4) => difference::<u32>(row, bands),
                (Self::Horizontal, _) => difference::<u64>(row, bands),
                (Self::FloatingPoint, size) => {
                    planes.clear();
                    for byte in (0..size).rev() {
                        planes.extend(row.chunks_exact(size).map(|sample| sample[byte]));
                    }
                    row.copy_from_slice(&planes);
                    difference::<u8>(row, bands);
                }
            }
        }
    }

    /// Turns stored rows into samples of `size` bytes in the machine's order.
    pub(crate) fn undo(
        self,
        rows: &mut [u8],
        row_bytes: usize,
        size: usize,
        bands: usize,
        big_endian: bool,
    ) {
        // Byte planes have one order in any file, so they are never swapped.
        if big_endian && size > 1 && self != Self::FloatingPoint {
            rows.chunks_exact_mut(size).for_each(<[u8]>::reverse);
        }
        let mut planes = Vec::new();
        for row in rows.chunks_exact_mut(row_bytes) {
            match (self, size) {
                (Self::None, _) => return,
                (Self::Horizontal, 1) => accumulate::<u8>(row, bands),
                (Self::Horizontal, 2) => accumulate::<u16>(row, bands),
                (Self::Horizontal, 4) => accumulate::<u32>(row, bands),
                (Self::Horizontal, _) => accumulate::<u64>(row, bands),
                (Self::FloatingPoint, _) => {
                    accumulate::<u8>(row, bands);
                    planes.clear();
                    planes.extend_from_slice(row);
                    for (plane, byte) in planes.chunks_exact(row_bytes / size).zip((0..size).rev())
                    {
                        row.chunks_exact_mut(size)
                            .zip(plane)
                            .for_each(|(sample, &value)| sample[byte] = value);
                    }
                }
            }
        }
    }
}

impl Image {
    /// Undoes this image's byte order and predictor on whole rows of whole-byte samples.
    pub(crate) fn restore_rows(&self, rows: &mut [u8]) {
        let (size, bands) = (self.bits as usize / 8, self.block_bands() as usize);
        self.predictor.undo(rows, self.stored_row_bytes(), size, bands, self.big_endian);
    }
}

fn difference<T: Pod>(row: &mut [u8], bands: usize)
where
    Wrapping<T>: SubAssign,
{
    let row: &mut [Wrapping<T>] = bytemuck::cast_slice_mut(row);
    for index in (bands..row.len()).rev() {
        let before = row[index - bands];
        row[index] -= before;
    }
}

fn accumulate<T: Pod>(row: &mut [u8], bands: usize)
where
    Wrapping<T>: AddAssign,
{
    let row: &mut [Wrapping<T>] = bytemuck::cast_slice_mut(row);
    match bands {
        1 => accumulate_in_registers::<_, 1>(row),
        2 => accumulate_in_registers::<_, 2>(row),
        3 => accumulate_in_registers::<_, 3>(row),
        4 => accumulate_in_registers::<_, 4>(row),
        _ => {
            for index in bands..row.len() {
                let before = row[index - bands];
                row[index] += before;
            }
        }
    }
}

fn accumulate_in_registers<T: Pod + AddAssign, const BANDS: usize>(row: &mut [T]) {
    let mut sums = [T::zeroed(); BANDS];
    for pixel in row.as_chunks_mut::<BANDS>().0 {
        for (sum, sample) in sums.iter_mut().zip(pixel) {
            *sum += *sample;
            *sample = *sum;
        }
    }
}
