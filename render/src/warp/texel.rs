//! The source under a patch, copied to a window of texels for the CPU's filters.
//!
//! A texel is four bands times their weights, and the four weights. Missing and outside samples
//! weigh nothing, so a filter's inner loop is one multiply and one add for each tap, with no tests,
//! and dividing by the weights leaves no halo.

use std::ops::{Add, Div, Mul, Range};

use tilery_buffer::grow;
use tilery_decode::Sample;

use super::reader::{BlockCell, Reader, opacity, read};
use super::window::{Window, parts};

pub(super) const LANES: usize = 4;

/// The type in which sums are made: `f32` for samples of up to 16 bits, otherwise `f64`.
pub(super) trait Sum:
    Sample + Default + From<f32> + Add<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
}
impl Sum for f32 {}
impl Sum for f64 {}

#[derive(Clone, Copy, Default)]
#[repr(C, align(32))]
pub(super) struct Texel<S>(pub(super) [S; 2 * LANES]);

/// Copies up to [`LANES`] bands, from band `first` on. Coverage follows the last band, if there is
/// room.
#[inline(always)]
pub(super) fn fill_window<T: Sample, S: Sum>(
    reader: &Reader<'_>,
    window: Window,
    first: usize,
    (texels, coverage): (&mut Vec<Texel<S>>, &mut Vec<u8>),
) {
    let layout = &reader.warp.layout;
    let channels = &layout.channels[first..layout.channels.len().min(first + LANES)];
    let adjacent = channels.windows(2).all(|pair| pair[0].precedes(pair[1], size_of::<T>()));
    let (range, stride) =
        (reader.warp.shape.missing.range::<T>(), layout.grid.pixel_bytes as usize);
    let columns = window.left.max(0) as u32
        ..(window.left + window.width as i64).min(layout.size[0].into()) as u32;
    let texels = grow(texels, window.width * window.height);
    let coverage = grow(coverage, columns.len());
    for (row, texels) in (window.top..).zip(texels.chunks_exact_mut(window.width)) {
        let Some(row) = u32::try_from(row).ok().filter(|&row| row < layout.size[1]) else {
            texels.fill(Texel::default());
            continue;
        };
        let (before, rest) = texels.split_at_mut((i64::from(columns.start) - window.left) as usize);
        let (texels, after) = rest.split_at_mut(columns.len());
        before.iter_mut().chain(after).for_each(|texel| *texel = Texel::default());
        read_coverage::<T>(reader, columns.clone(), row, coverage);
        for (part, cell) in parts(&layout.grid, columns.clone(), row) {
            let (texels, coverage) = (&mut texels[part.clone()], &coverage[part.clone()]);
            let block = |lane: usize| {
                cell.and_then(|(cell, offset)| {
                    Some(&reader.bytes(&cell, *channels.get(lane)?)?[offset..])
                })
            };
            if let Some(block) = block(0).filter(|_| adjacent) {
                for (index, (texel, &coverage)) in texels.iter_mut().zip(coverage).enumerate() {
                    *texel = weigh(read(block, index * stride), coverage, range);
                }
            } else if let Some(any) = block(0) {
                let blocks: [_; LANES] = std::array::from_fn(|lane| block(lane).unwrap_or(any));
                for (index, (texel, &coverage)) in texels.iter_mut().zip(coverage).enumerate() {
                    *texel =
                        weigh(blocks.map(|block| read(block, index * stride)), coverage, range);
                }
            } else {
                texels.fill(Texel::default());
            }
        }
        if layout.has_coverage() && channels.len() < LANES {
            for (texel, &coverage) in texels.iter_mut().zip(&*coverage) {
                texel.0[channels.len()] = f32::from(coverage).into();
                texel.0[channels.len() + LANES] = f32::from(coverage > 0).into();
            }
        }
    }
}

#[inline(always)]
fn read_coverage<T: Sample>(
    reader: &Reader<'_>,
    columns: Range<u32>,
    row: u32,
    coverage: &mut [u8],
) {
    let layout = &reader.warp.layout;
    if !layout.nodata_values.is_empty() {
        let pixels = columns.zip(coverage);
        return pixels.for_each(|(column, out)| *out = reader.coverage::<T>(column, row));
    }
    coverage.fill(255);
    let block = |cell: Option<(BlockCell, usize)>, channel| {
        cell.and_then(|(cell, offset)| Some(&reader.bytes(&cell, channel)?[offset..]))
    };
    if let Some((channel, factor)) = layout.alpha {
        for (part, cell) in parts(&layout.grid, columns.clone(), row) {
            let (block, stride) = (block(cell, channel), layout.grid.pixel_bytes as usize);
            for (index, coverage) in coverage[part].iter_mut().enumerate() {
                *coverage =
                    block.map_or(0, |block| opacity(read::<T>(block, index * stride), factor));
            }
        }
    }
    if let Some((grid, channel)) = &layout.mask {
        for (part, cell) in parts(grid, columns, row) {
            let block = block(cell, *channel);
            for (index, coverage) in coverage[part].iter_mut().enumerate() {
                *coverage =
                    if block.is_some_and(|block| block[index] != 0) { *coverage } else { 0 };
            }
        }
    }
}

#[inline(always)]
pub(super) fn weight_of(coverage: u8) -> f32 {
    f32::from(coverage) * (1.0 / 255.0)
}

#[inline(always)]
pub(super) fn is_finite<T: Sample>(value: T) -> bool {
    !T::TYPE.is_float() || value.to_f64().is_finite()
}

#[inline(always)]
pub(super) fn is_usable<T: Sample>(value: T, range: (T, T)) -> bool {
    !value.is_missing(range) & is_finite(value)
}

#[inline(always)]
fn weigh<T: Sample, S: Sum>(values: [T; LANES], coverage: u8, range: (T, T)) -> Texel<S> {
    let (weight, mut texel) = (S::from(weight_of(coverage)), Texel::default());
    for (lane, value) in values.into_iter().enumerate() {
        let usable = is_usable(value, range);
        texel.0[lane] = if usable { S::from_f64(value.to_f64()) * weight } else { S::default() };
        texel.0[lane + LANES] = if usable { weight } else { S::default() };
    }
    texel
}
