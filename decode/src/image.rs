//! One image of a TIFF: its grid of blocks and how they are encoded.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::{Block, Codec, Predictor, SampleType, Source};

/// The full-resolution image, an overview, or the mask of either.
#[derive(Debug)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts of the file")]
pub struct BlockImage {
    /// Width in pixels.
    pub width: u32,
    /// Height in pixels.
    pub height: u32,
    /// Width of a block; the image's own for strips.
    pub block_width: u32,
    /// Height of a block. The last strip may have fewer rows.
    pub block_height: u32,
    /// Samples in a pixel, alpha included.
    pub bands: u32,
    /// Whether each band has blocks of its own.
    pub planar: bool,
    /// The type of decoded samples.
    pub sample: SampleType,
    /// The blocks' compression.
    pub codec: Codec,
    /// Bits of a stored sample, which may be fewer than its type has.
    pub bits: u32,
    pub(crate) id: u64,
    pub(crate) source: Arc<Source>,
    pub(crate) tiled: bool,
    pub(crate) predictor: Predictor,
    pub(crate) big_endian: bool,
    pub(crate) ycbcr: bool,
    pub(crate) jpeg_tables: Vec<u8>,
    /// What a block that the file leaves out is filled with, in the low bytes.
    pub(crate) fill: u64,
    pub(crate) offsets: Vec<u64>,
    pub(crate) lengths: Vec<u64>,
    /// For each block, the word of its [`Verification`](crate::verdict::Verdict).
    pub(crate) verifications: Vec<AtomicU64>,
}

impl BlockImage {
    pub(crate) fn next_id() -> u64 {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        NEXT.fetch_add(1, Ordering::Relaxed)
    }

    /// The file that holds it.
    pub fn source(&self) -> &Source {
        &self.source
    }

    /// Blocks in one row of one plane.
    pub fn blocks_across(&self) -> u32 {
        self.width.div_ceil(self.block_width)
    }

    /// Rows of blocks in one plane.
    pub fn blocks_down(&self) -> u32 {
        self.height.div_ceil(self.block_height)
    }

    /// Sets of blocks: one for each band if planar, otherwise one.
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

    /// Every block, in the order of the file's tables.
    pub fn blocks(self: &Arc<Self>) -> impl ExactSizeIterator<Item = Block> + use<> {
        let image = Arc::clone(self);
        (0..self.offsets.len() as u32).map(move |index| Block::new(Arc::clone(&image), index))
    }

    /// Those that the file does not leave out.
    pub(crate) fn present_blocks(self: &Arc<Self>) -> impl Iterator<Item = Block> {
        let present = (0..).zip(&self.lengths).filter(|(_, length)| **length > 0);
        present.map(|(index, _)| Block::new(Arc::clone(self), index))
    }

    /// Whether stored samples are narrower than their type, and rows padded to whole bytes.
    pub(crate) fn is_packed(&self) -> bool {
        self.bits as usize != 8 * self.sample.bytes()
    }

    /// Bytes in one row of a block as the codec yields it.
    pub(crate) fn stored_row_bytes(&self) -> usize {
        (self.block_width as usize * self.block_bands() as usize * self.bits as usize).div_ceil(8)
    }
}
