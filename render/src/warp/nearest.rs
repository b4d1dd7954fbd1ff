//! Nearest-neighbour resampling on the CPU. The other methods start from its result.

use std::ops::Range;

use tilery_decode::{SampleType, with_sample_type};

use super::layout::{BlockGrid, Channel};
use super::reader::{BlockCell, OUTSIDE, Positions, ROW, Reader, opacity, read};
use super::window::{WORD, Window};
use super::{Patch, Warp};
use crate::RasterBuffer;
use tilery_buffer::{prefetch, vectorised};

/// The maximum size of a window. Copying a larger one costs more than finding each pixel's block.
const MAX_WINDOW_BYTES: usize = 96 << 10;

/// Fills a patch's samples and alpha. Returns false if part of the patch is off the raster.
pub(super) fn run(
    reader: &Reader<'_>,
    patch: &Patch,
    bytes: &mut Vec<u8>,
    out: &mut RasterBuffer,
) -> bool {
    let shape = *out.shape();
    let (width, pixel_bytes) = (patch.width as usize, shape.pixel_bytes());
    let (values, alpha) = out.parts_mut::<u8>();
    let starts = (0..patch.height).map(|y| (y, ((patch.y + y) * shape.width + patch.x) as usize));
    if patch.first_node == Patch::EMPTY {
        starts.for_each(|(_, start)| alpha[start..][..width].fill(0));
        return false;
    }
    if copy_whole_pixels(reader, patch, bytes, (values, alpha)).is_some() {
        return true;
    }
    let (layout, mut positions, mut is_complete) = (&reader.warp.layout, Positions::new(), true);
    vectorised(
        #[inline(always)]
        || {
            for (y, start) in starts {
                reader.locate(patch, y, &mut positions);
                let (values, alpha) = (
                    &mut values[start * pixel_bytes..][..width * pixel_bytes],
                    &mut alpha[start..][..width],
                );
                let mut runs = Runs::new(&layout.grid, &positions, width);
                while let Some((range, cell)) = runs.advance() {
                    let values = &mut values[range.start * pixel_bytes..range.end * pixel_bytes];
                    let offsets = &runs.offsets[range.clone()];
                    let copied = match cell {
                        Some(cell) => {
                            copy_run(reader, &cell, offsets, values, &mut alpha[range.clone()])
                        }
                        None => None,
                    };
                    if copied.is_none() {
                        alpha[range].fill(0);
                        is_complete = false;
                    }
                }
                if let Some((grid, channel)) = &layout.mask {
                    apply_mask(reader, Runs::new(grid, &positions, width), *channel, alpha);
                }
            }
        },
    );
    is_complete
}

/// Rows of source pixels, padded so that a word can be read at any of them.
struct Rows<'a> {
    bytes: &'a [u8],
    corner: [u32; 2],
    pixel_bytes: u32,
    row_bytes: u32,
}

/// The fast path: the patch has no mask or alpha, and its bands are adjacent within a word.
fn copy_whole_pixels(
    reader: &Reader<'_>,
    patch: &Patch,
    bytes: &mut Vec<u8>,
    out: (&mut [u8], &mut [u8]),
) -> Option<()> {
    let Warp { mesh, layout, shape, .. } = reader.warp;
    let are_adjacent = |pair: &[Channel]| pair[0].precedes(pair[1], shape.sample.bytes());
    if layout.has_coverage() || !layout.channels.windows(2).all(are_adjacent) {
        return None;
    }
    let copy_rows = match shape.pixel_bytes() {
        1 => copy_rows::<1>,
        2 => copy_rows::<2>,
        3 => copy_rows::<3>,
        4 => copy_rows::<4>,
        _ => return None,
    };
    let [[left, right], [top, bottom]] =
        mesh.span_inside(patch)?.map(|ends| ends.map(|end| (end >> 32) as u32));
    let (grid, channel) = (&layout.grid, layout.channels[0]);
    let cell = BlockCell::under(grid, left, top)?;
    let (bytes, corner, width) = if cell.contains(right, bottom) {
        (reader.bytes(&cell, channel)?, [cell.left, cell.top], grid.block_width)
    } else {
        let (width, height) = ((right - left + 1) as usize, (bottom - top + 1) as usize);
        if width * height > MAX_WINDOW_BYTES / grid.pixel_bytes as usize {
            return None;
        }
        let window = Window { left: left.into(), top: top.into(), width, height };
        window.copy(reader, grid, channel, bytes)?;
        (&bytes[channel.offset as usize..], [left, top], width as u32)
    };
    let pixel_bytes = grid.pixel_bytes;
    copy_rows(
        reader,
        patch,
        &Rows { bytes, corner, pixel_bytes, row_bytes: width * pixel_bytes },
        out,
    );
    Some(())
}

fn copy_rows<const LEN: usize>(
    reader: &Reader<'_>,
    patch: &Patch,
    &Rows { bytes, corner: [left, top], pixel_bytes, row_bytes }: &Rows<'_>,
    (values, alpha): (&mut [u8], &mut [u8]),
) {
    let (pixels, width) = (values.as_chunks_mut::<LEN>().0, patch.width as usize);
    let (mut positions, mut offsets, last) =
        (Positions::new(), [0; ROW], bytes[WORD..].len() as u32);
    let origin = top.wrapping_mul(row_bytes).wrapping_add(left.wrapping_mul(pixel_bytes));
    vectorised(
        #[inline(always)]
        || {
            for y in 0..patch.height {
                reader.interpolate(patch, y, &mut positions);
                let [columns, rows] = &positions.fixed;
                for x in 0..ROW {
                    let across = ((columns[x] >> 32) as u32).wrapping_mul(pixel_bytes);
                    let down = ((rows[x] >> 32) as u32).wrapping_mul(row_bytes);
                    offsets[x] = down.wrapping_add(across).wrapping_sub(origin).min(last);
                }
                prefetch_below(bytes, (pixel_bytes, row_bytes), &offsets[..width]);
                let start = ((patch.y + y) * reader.warp.shape.width + patch.x) as usize;
                let row = pixels[start..][..width].as_mut_ptr();
                for (x, &offset) in offsets[..width - 1].iter().enumerate() {
                    // SAFETY: the offset is at most `last`, so a word can be read there. Three
                    // bytes move fastest as a word, whose last byte falls on the row's next pixel.
                    unsafe {
                        let from = bytes.as_ptr().add(offset as usize);
                        from.copy_to_nonoverlapping(row.add(x).cast(), LEN.next_power_of_two());
                    }
                }
                pixels[start + width - 1] = read(bytes, offsets[width - 1] as usize);
                alpha[start..][..width].fill(255);
            }
        },
    );
}

/// Splits a row of positions into runs that lie in one block.
struct Runs<'a> {
    grid: &'a BlockGrid,
    positions: &'a Positions,
    left: Range<usize>,
    /// For the pixels of the latest run, their offsets in its block.
    offsets: [u32; ROW],
}

impl<'a> Runs<'a> {
    #[inline(always)]
    fn new(grid: &'a BlockGrid, positions: &'a Positions, width: usize) -> Self {
        Self { grid, positions, left: 0..width, offsets: [0; ROW] }
    }

    #[inline(always)]
    fn advance(&mut self) -> Option<(Range<usize>, Option<BlockCell>)> {
        let [columns, rows] = &self.positions.pixels;
        let start = self.left.next()?;
        let cell = if columns[start] == OUTSIDE {
            None
        } else {
            BlockCell::under(self.grid, columns[start], rows[start])
        };
        let Some(cell) = cell else { return Some((start..start + 1, None)) };
        let contains_all = start == 0 && {
            let [across, down] = self.positions.bounds(0..self.left.end);
            cell.contains(across[0], down[0]) && cell.contains(across[1], down[1])
        };
        let first_outside = if contains_all {
            None
        } else {
            self.left.clone().find(|&index| !cell.contains(columns[index], rows[index]))
        };
        self.left.start = first_outside.unwrap_or(self.left.end);
        let run = start..self.left.start;
        for (offset, (&column, &row)) in self.offsets[run.clone()]
            .iter_mut()
            .zip(columns[run.clone()].iter().zip(&rows[run.clone()]))
        {
            *offset = cell.offset(column, row);
        }
        Some((run, Some(cell)))
    }
}

#[inline(always)]
fn copy_run(
    reader: &Reader<'_>,
    cell: &BlockCell,
    offsets: &[u32],
    values: &mut [u8],
    alpha: &mut [u8],
) -> Option<()> {
    let (layout, shape) = (&reader.warp.layout, &reader.warp.shape);
    let (size, stride, mut position) = (shape.sample.bytes(), shape.pixel_bytes(), 0);
    // Bands that are adjacent in the block are copied as one.
    for span in layout.channels.chunk_by(|a, b| a.precedes(*b, size)) {
        let (block, len) = (reader.bytes(cell, span[0])?, span.len() * size);
        let BlockGrid { block_width, pixel_bytes, .. } = cell.grid;
        prefetch_below(block, (pixel_bytes, block_width * pixel_bytes), offsets);
        match len {
            1 => gather::<1>(block, offsets, &mut values[position..], stride),
            2 => gather::<2>(block, offsets, &mut values[position..], stride),
            3 => gather::<3>(block, offsets, &mut values[position..], stride),
            4 => gather::<4>(block, offsets, &mut values[position..], stride),
            6 => gather::<6>(block, offsets, &mut values[position..], stride),
            8 => gather::<8>(block, offsets, &mut values[position..], stride),
            _ => {
                for (pixel, &offset) in values[position..].chunks_mut(stride).zip(offsets) {
                    pixel[..len].copy_from_slice(&block[offset as usize..][..len]);
                }
            }
        }
        position += len;
    }
    match layout.alpha {
        None => alpha.fill(255),
        Some((channel, factor)) if shape.sample == SampleType::U8 && factor == 1.0 => {
            gather::<1>(reader.bytes(cell, channel)?, offsets, alpha, 1);
        }
        Some((channel, factor)) => {
            scale_alpha(shape.sample, reader.bytes(cell, channel)?, offsets, factor, alpha);
        }
    }
    if !layout.nodata_values.is_empty() {
        apply_nodata_values(reader, cell, offsets, alpha);
    }
    Some(())
}

fn apply_nodata_values(reader: &Reader<'_>, cell: &BlockCell, offsets: &[u32], alpha: &mut [u8]) {
    with_sample_type!(reader.warp.shape.sample, T => {
        for (alpha, &offset) in alpha.iter_mut().zip(offsets) {
            if reader.matches_nodata_values::<T>(cell, offset as usize) {
                *alpha = 0;
            }
        }
    });
}

/// Prefetches the rows ahead. A patch reads a short piece of many rows, which the hardware does not
/// predict.
#[inline(always)]
fn prefetch_below(block: &[u8], (pixel_bytes, row_bytes): (u32, u32), offsets: &[u32]) {
    const ROWS_AHEAD: usize = 8;
    const MAX_BYTES: usize = 1024;
    let row_bytes = row_bytes as usize;
    let (start, span) =
        (offsets[0] as usize + ROWS_AHEAD * row_bytes, offsets.len() * pixel_bytes as usize);
    for row in [start, start + row_bytes] {
        (row..row + (span * 3 / 2).min(MAX_BYTES))
            .step_by(64)
            .for_each(|offset| prefetch(block, offset));
    }
}

#[inline(always)]
fn gather<const LEN: usize>(block: &[u8], offsets: &[u32], out: &mut [u8], stride: usize) {
    if stride == LEN {
        for (pixel, &offset) in out.as_chunks_mut::<LEN>().0.iter_mut().zip(offsets) {
            *pixel = read(block, offset as usize);
        }
    } else {
        for (index, &offset) in offsets.iter().enumerate() {
            out[index * stride..][..LEN]
                .copy_from_slice(&read::<[u8; LEN]>(block, offset as usize));
        }
    }
}

fn scale_alpha(sample: SampleType, block: &[u8], offsets: &[u32], factor: f32, alpha: &mut [u8]) {
    with_sample_type!(sample, T => {
        for (alpha, &offset) in alpha.iter_mut().zip(offsets) {
            *alpha = opacity(read::<T>(block, offset as usize), factor);
        }
    });
}

#[inline(always)]
fn apply_mask(reader: &Reader<'_>, mut runs: Runs<'_>, channel: Channel, alpha: &mut [u8]) {
    while let Some((range, cell)) = runs.advance() {
        let block = cell.and_then(|cell| reader.bytes(&cell, channel));
        for (alpha, &offset) in alpha[range.clone()].iter_mut().zip(&runs.offsets[range]) {
            *alpha =
                if block.is_some_and(|block| block[offset as usize] != 0) { *alpha } else { 0 };
        }
    }
}
