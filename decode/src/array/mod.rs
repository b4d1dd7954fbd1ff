//! An array of pixels stored as a grid of blocks, whatever the file format.
//!
//! A block is what TIFF calls a tile or a strip, and Zarr a chunk.

mod block;
mod rows;
mod supplied;
mod table;
mod verification;

use std::sync::Arc;

pub use self::block::{Block, HostBlock};
pub(crate) use self::block::{BlockKey, MAX_BLOCK, fill};
pub(crate) use self::rows::{BlockRows, RowReader};
pub use self::supplied::{BlockLocation, BlockSource, Layout};
pub(crate) use self::table::{BlockTable, ByteRange};
pub(crate) use self::verification::Verification;
use crate::codec::BlockShape;
use crate::{Codec, CodecChain, Predictor, SampleType, Source};

/// The longest side of an array in pixels. Warping's fixed-point coordinates have room for no more.
pub(crate) const MAX_SIDE: u64 = 1 << 27;

/// One array of a raster: the full-resolution image, an overview, or the mask of either.
#[derive(Debug)]
pub struct BlockImage {
    /// Width in pixels.
    pub width: u32,
    /// Height in pixels.
    pub height: u32,
    /// Width of a block; the image's width for strips.
    pub block_width: u32,
    /// Height of a block. The last strip may have fewer rows.
    pub block_height: u32,
    /// Samples in a pixel, alpha included.
    pub bands: u32,
    /// Whether each band has separate blocks.
    pub planar: bool,
    /// The type of decoded samples.
    pub sample: SampleType,
    /// How a block's stored bytes become samples.
    pub codecs: CodecChain,
    /// Whether blocks span the width and end at the last row. Otherwise edge blocks are padded.
    pub(crate) has_strips: bool,
    /// The sample that fills an absent block, in the low bytes.
    pub(crate) fill: u64,
    pub(crate) table: BlockTable,
}

/// How the blocks of an array that we write are laid out and encoded.
#[derive(Clone, Copy, Debug)]
pub struct Encoding {
    /// Width and height of a tile, multiples of 16.
    pub block: (u32, u32),
    /// Samples in a pixel.
    pub bands: u32,
    /// The sample type.
    pub sample: SampleType,
    /// Bits in a stored sample: the type's, or 1 for a mask.
    pub bits: u32,
    /// The compression.
    pub codec: Codec,
    /// The predictor.
    pub predictor: Predictor,
}

impl BlockImage {
    /// Unique among the arrays that this process has opened.
    pub(crate) fn id(&self) -> u64 {
        self.table.id
    }

    /// The file that the array was opened from.
    pub fn source(&self) -> &Source {
        &self.table.source
    }

    /// Blocks in one row of one plane.
    pub fn blocks_across(&self) -> u32 {
        self.width.div_ceil(self.block_width)
    }

    /// Rows of blocks in one plane.
    pub fn blocks_down(&self) -> u32 {
        self.height.div_ceil(self.block_height)
    }

    /// Planes of blocks: one for each band if planar, otherwise one.
    pub fn planes(&self) -> u32 {
        if self.planar { self.bands } else { 1 }
    }

    /// Samples in one pixel of a block.
    pub fn block_bands(&self) -> u32 {
        if self.planar { 1 } else { self.bands }
    }

    /// Bytes in one pixel of a decoded block.
    pub fn pixel_bytes(&self) -> usize {
        self.block_bands() as usize * self.sample.bytes()
    }

    /// Bytes in one row of a decoded block.
    pub fn row_bytes(&self) -> usize {
        self.block_width as usize * self.pixel_bytes()
    }

    /// Bytes in a whole decoded block.
    pub fn block_bytes(&self) -> usize {
        self.row_bytes().saturating_mul(self.block_height as usize)
    }

    /// The block of a plane at a column and row of the block grid.
    pub fn block(self: &Arc<Self>, plane: u32, column: u32, row: u32) -> Block {
        Block::new(
            Arc::clone(self),
            (plane * self.blocks_down() + row) * self.blocks_across() + column,
        )
    }

    /// Every block, in the order of the block table.
    pub fn blocks(self: &Arc<Self>) -> impl ExactSizeIterator<Item = Block> + use<> {
        let image = Arc::clone(self);
        (0..self.table.len() as u32).map(move |index| Block::new(Arc::clone(&image), index))
    }

    /// The blocks that have stored bytes.
    pub(crate) fn present_blocks(self: &Arc<Self>) -> impl Iterator<Item = Block> {
        let present =
            (0..self.table.len() as u32).filter(|&index| self.table.locate(index).1.len > 0);
        present.map(|index| Block::new(Arc::clone(self), index))
    }

    /// Whether stored samples are narrower than their type, and rows padded to whole bytes.
    pub(crate) fn is_packed(&self) -> bool {
        self.codecs.is_packed(self.sample)
    }

    /// Bytes in one row of a block as the codec yields it.
    pub(crate) fn stored_row_bytes(&self) -> usize {
        (self.block_width as usize * self.block_bands() as usize * self.codecs.bits as usize)
            .div_ceil(8)
    }

    /// Describes `rows` rows of a block to the codecs.
    fn block_shape(&self, rows: usize) -> BlockShape {
        BlockShape {
            width: self.block_width as usize,
            rows,
            padded_rows: self.block_height as usize,
            bands: self.block_bands() as usize,
            sample: self.sample,
            stored_row_bytes: self.stored_row_bytes(),
        }
    }
}
