//! A rectangle of source pixels, which may span several blocks.

use std::ops::Range;

use tilery_buffer::grow;

use super::layout::{BlockGrid, Channel};
use super::reader::{BlockCell, Reader};

/// Bands that lie within this many bytes of a pixel are fetched together.
pub(super) const WORD: usize = 4;

/// Source pixels from `left` and `top`, which may lie outside the image.
#[derive(Clone, Copy)]
pub(super) struct Window {
    pub(super) left: i64,
    pub(super) top: i64,
    pub(super) width: usize,
    pub(super) height: usize,
}

impl Window {
    /// Copies the window from a channel's plane, padded so that a word can be read at any byte. The
    /// window must lie within the image. Returns `None` if one of its blocks is missing.
    pub(super) fn copy(
        &self,
        reader: &Reader<'_>,
        grid: &BlockGrid,
        channel: Channel,
        bytes: &mut Vec<u8>,
    ) -> Option<()> {
        let (stride, (left, top)) =
            (grid.pixel_bytes as usize, (self.left as u32, self.top as u32));
        let (row_bytes, block_row_bytes) =
            (self.width * stride, grid.block_width as usize * stride);
        let (bytes, bottom) =
            (grow(bytes, self.height * row_bytes + WORD), top + self.height as u32);
        let mut row = top;
        while row < bottom {
            let end = bottom.min((row / grid.block_height + 1) * grid.block_height);
            for (part, cell) in parts(grid, left..left + self.width as u32, row) {
                let ((cell, offset), len) = (cell?, part.len() * stride);
                let from = &reader.bytes(&cell, Channel { offset: 0, ..channel })?[offset..];
                let to = &mut bytes[(row - top) as usize * row_bytes + part.start * stride..];
                for line in 0..(end - row) as usize {
                    to[line * row_bytes..][..len]
                        .copy_from_slice(&from[line * block_row_bytes..][..len]);
                }
            }
            row = end;
        }
        Some(())
    }
}

/// Splits part of a source row by block: each piece's range within the part, and its first pixel.
#[inline(always)]
pub(super) fn parts(
    grid: &BlockGrid,
    columns: Range<u32>,
    row: u32,
) -> impl Iterator<Item = (Range<usize>, Option<(BlockCell, usize)>)> {
    let mut column = columns.start;
    std::iter::from_fn(move || {
        let start = column;
        column = ((start / grid.block_width + 1) * grid.block_width).min(columns.end);
        let cell =
            BlockCell::under(grid, start, row).map(|cell| (cell, cell.offset(start, row) as usize));
        (start < columns.end)
            .then(|| ((start - columns.start) as usize..(column - columns.start) as usize, cell))
    })
}
