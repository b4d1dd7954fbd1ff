//! What the CPU's resamplers share: positions from the mesh, and samples from the blocks.

use std::ops::{Deref, Range};
use std::sync::Arc;

use tilery_decode::{HostBlock, Sample};

use super::layout::{BlockGrid, Channel, Layout};
use super::{PATCH, Patch, Warp};

pub(super) const ROW: usize = PATCH as usize;
/// The column and row of a position that is not on the raster.
pub(super) const OUTSIDE: u32 = u32::MAX;

/// The source positions under one row of a patch.
pub(super) struct Positions {
    pub(super) fixed: [[i64; ROW]; 2],
    /// The source column, then the source row, of each position.
    pub(super) pixels: [[u32; ROW]; 2],
}

/// The fractional part of a position. With 23 bits, bilinear weights are exact and add up to one.
#[inline(always)]
pub(super) fn fraction_of(fixed: i64) -> f32 {
    (fixed as u32 >> 9) as i32 as f32 * (1.0 / (1 << 23) as f32)
}

impl Positions {
    pub(super) fn new() -> Self {
        Self { fixed: [[0; ROW]; 2], pixels: [[0; ROW]; 2] }
    }

    /// How far into its source pixel each position lies along one axis.
    #[inline(always)]
    pub(super) fn fractions(&self, axis: usize) -> [f32; ROW] {
        let mut fractions = [0.0; ROW];
        for (fraction, &fixed) in fractions.iter_mut().zip(&self.fixed[axis]) {
            *fraction = fraction_of(fixed);
        }
        fractions
    }

    /// The minimum and maximum column and row of some positions. `OUTSIDE` counts as the maximum.
    #[inline(always)]
    pub(super) fn bounds(&self, range: Range<usize>) -> [[u32; 2]; 2] {
        let mut bounds = [[OUTSIDE, 0]; 2];
        for (bounds, pixels) in bounds.iter_mut().zip(&self.pixels) {
            for &pixel in &pixels[range.clone()] {
                *bounds = [bounds[0].min(pixel), bounds[1].max(pixel)];
            }
        }
        bounds
    }
}

/// One block's position in its image.
#[derive(Clone, Copy)]
pub(super) struct BlockCell {
    /// The block's entry in a plane's part of the table.
    entry: usize,
    pub(super) left: u32,
    pub(super) top: u32,
    pub(super) grid: BlockGrid,
}

impl BlockCell {
    #[inline(always)]
    pub(super) fn under(grid: &BlockGrid, column: u32, row: u32) -> Option<Self> {
        let (across, down) = (column / grid.block_width, row / grid.block_height);
        let (x, y) = (across.wrapping_sub(grid.first_column), down.wrapping_sub(grid.first_row));
        let (left, top) = (across * grid.block_width, down * grid.block_height);
        (x < grid.columns && y < grid.rows).then(|| Self {
            entry: (y * grid.columns + x) as usize,
            left,
            top,
            grid: *grid,
        })
    }

    #[inline(always)]
    pub(super) fn contains(&self, column: u32, row: u32) -> bool {
        column.wrapping_sub(self.left) < self.grid.block_width
            && row.wrapping_sub(self.top) < self.grid.block_height
    }

    /// The offset in bytes of a pixel within the block.
    #[inline(always)]
    pub(super) fn offset(&self, column: u32, row: u32) -> u32 {
        let index = row
            .wrapping_sub(self.top)
            .wrapping_mul(self.grid.block_width)
            .wrapping_add(column.wrapping_sub(self.left));
        index.wrapping_mul(self.grid.pixel_bytes)
    }
}

/// One file's decoded blocks.
pub(super) struct Samples<'a> {
    pub(super) layout: &'a Layout,
    pub(super) blocks: &'a [Arc<HostBlock>],
    /// The index of the first block among the plan's.
    pub(super) first_block: usize,
}

/// A warp, with the samples of its own file.
pub(super) struct Reader<'a> {
    pub(super) warp: &'a Warp,
    samples: Samples<'a>,
}

impl<'a> Deref for Reader<'a> {
    type Target = Samples<'a>;

    fn deref(&self) -> &Samples<'a> {
        &self.samples
    }
}

impl<'a> Reader<'a> {
    pub(super) fn new(warp: &'a Warp, blocks: &'a [Arc<HostBlock>]) -> Self {
        Self {
            warp,
            samples: Samples { layout: &warp.layout, blocks, first_block: warp.blocks.start },
        }
    }

    /// Interpolates the mesh along row `y` of a patch that is not empty.
    #[inline(always)]
    pub(super) fn interpolate(&self, patch: &Patch, y: u32, positions: &mut Positions) {
        let (mesh, [x_shift, y_shift], across) =
            (&self.warp.mesh, patch.shift, patch.nodes_across());
        let (above, below) =
            mesh.nodes_of(patch)[(y >> y_shift) as usize * across..].split_at(across);
        let down = i64::from(y & ((1 << y_shift) - 1));
        for (axis, fixed) in positions.fixed.iter_mut().enumerate() {
            let at = |node: usize| {
                above[node][axis] + ((below[node][axis] - above[node][axis]) >> y_shift) * down
            };
            for (cell, fixed) in fixed.chunks_exact_mut(1 << x_shift).take(across - 1).enumerate() {
                let (mut position, step) = (at(cell), (at(cell + 1) - at(cell)) >> x_shift);
                for fixed in fixed {
                    *fixed = position;
                    position = position.wrapping_add(step);
                }
            }
        }
    }

    /// As [`Self::interpolate`], and also finds the source pixel of each position.
    #[inline(always)]
    pub(super) fn locate(&self, patch: &Patch, y: u32, positions: &mut Positions) {
        self.interpolate(patch, y, positions);
        let mesh = &self.warp.mesh;
        let Positions { fixed: [across, down], pixels: [columns, rows] } = positions;
        for index in 0..ROW {
            let (u, v) = (across[index], down[index]);
            let inside =
                ((u as u64) < mesh.extent[0] as u64) & ((v as u64) < mesh.extent[1] as u64);
            columns[index] = if inside { (u >> 32) as u32 } else { OUTSIDE };
            rows[index] = if inside { (v >> 32) as u32 } else { OUTSIDE };
        }
    }
}

impl<'a> Samples<'a> {
    /// A block's bytes from the channel's first sample on, followed by padding.
    #[inline(always)]
    pub(super) fn bytes(&self, cell: &BlockCell, channel: Channel) -> Option<&'a [u8]> {
        let index = self.layout.table[channel.table as usize + cell.entry] as usize;
        let block = self.blocks.get(index - self.first_block)?;
        Some(&block.padded()[channel.offset as usize..])
    }

    /// One sample, with a block look-up of its own.
    pub(super) fn sample<T: Sample>(
        &self,
        grid: &BlockGrid,
        channel: Channel,
        column: u32,
        row: u32,
    ) -> Option<T> {
        let cell = BlockCell::under(grid, column, row)?;
        Some(read(self.bytes(&cell, channel)?, cell.offset(column, row) as usize))
    }

    /// Whether the pixel at an offset in a block has every band's entry of `NODATA_VALUES`.
    #[inline(always)]
    pub(super) fn matches_nodata_values<T: Sample>(&self, cell: &BlockCell, offset: usize) -> bool {
        let entries = &self.layout.nodata_values;
        !entries.is_empty()
            && entries.iter().all(|entry| {
                let block = self.bytes(cell, entry.channel);
                block.is_some_and(|block| read::<T>(block, offset).to_f64() == entry.value)
            })
    }

    /// One pixel's opacity from the alpha band, the mask and `NODATA_VALUES`, with block look-ups
    /// of its own.
    pub(super) fn coverage<T: Sample>(&self, column: u32, row: u32) -> u8 {
        let layout = self.layout;
        if layout.mask.is_some_and(|(grid, channel)| {
            self.sample::<u8>(&grid, channel, column, row).unwrap_or(0) == 0
        }) {
            return 0;
        }
        let is_nodata = |cell: BlockCell| {
            self.matches_nodata_values::<T>(&cell, cell.offset(column, row) as usize)
        };
        if !layout.nodata_values.is_empty()
            && BlockCell::under(&layout.grid, column, row).is_some_and(is_nodata)
        {
            return 0;
        }
        layout.alpha.map_or(255, |(channel, factor)| {
            self.sample::<T>(&layout.grid, channel, column, row)
                .map_or(0, |alpha| opacity(alpha, factor))
        })
    }
}

#[inline(always)]
pub(super) fn read<T: bytemuck::Pod>(bytes: &[u8], offset: usize) -> T {
    bytemuck::pod_read_unaligned(&bytes[offset..offset + size_of::<T>()])
}

/// Scales an alpha sample to a byte. It rounds up, so that no pixel with any alpha disappears.
#[inline(always)]
pub(super) fn opacity<T: Sample>(alpha: T, factor: f32) -> u8 {
    (alpha.to_f64() as f32 * factor).ceil() as u8
}
