//! A variable's 2-D slices, as arrays of blocks.
//!
//! Where a chunk is a fitting piece of one slice, it is a block, which the block caches hold and the
//! GPU may decode. Any other block is cut from the decoded chunks in the [`ChunkCache`].

use std::sync::Arc;

use tilery_decode::{
    Block, BlockImage, BlockLocation, BlockSource, CodecChain, DecodeError, Fetched, Layout,
    Nodata, Sample, SampleType, with_sample_type,
};

use crate::array::{Array, ReadChunk, Window, indices_within};
use crate::number::bits_of;
use crate::{ChunkCache, StoredChunk, Variable};

/// A chunk is a block only within these bounds. A larger one would crowd the block caches, and
/// narrower ones would give each tile hundreds of blocks.
const MAX_WHOLE_BYTES: usize = 16 << 20;
const MIN_WHOLE_SIDE: u64 = 64;
/// A block that only the CPU decodes goes to the GPU as samples, which must fit in a tile's batch.
const MAX_WHOLE_UPLOADED_BYTES: usize = 4 << 20;
/// A chunk's side over this length is cut into blocks of [`CUT_SIDE`].
const MAX_UNCUT_SIDE: u64 = 512;
const CUT_SIDE: u64 = 256;
/// Small chunks are joined into blocks of this side, while a block needs few and small enough ones.
const JOINED_SIDE: u64 = 128;
const MAX_JOINED_CHUNKS: usize = 256;
const MAX_JOINED_BYTES: usize = 8 << 20;

/// A 2-D slice of a variable.
#[derive(Clone, Debug, PartialEq)]
pub struct Slice {
    /// The dimension that runs along the image's rows.
    pub x: usize,
    /// The dimension that runs down its columns.
    pub y: usize,
    /// An index for every dimension. Those of `x` and `y` are ignored.
    pub indices: Vec<u64>,
    /// Another type of the same size to read the stored bits as, for `_Unsigned`.
    pub reinterpret: Option<SampleType>,
    /// Values to replace by nodata. Blocks with a mask are decoded on the CPU.
    pub mask: Option<Mask>,
}

/// Which stored values are missing, where one nodata value is not enough to say so.
#[derive(Clone, Debug, PartialEq)]
pub struct Mask {
    /// The lowest and highest valid value.
    pub valid: [f64; 2],
    /// Values within that range that are missing all the same.
    pub missing: Vec<f64>,
    /// What replaces the missing values.
    pub nodata: Nodata,
}

#[derive(Debug)]
struct SliceBlocks {
    array: Array,
    slice: Slice,
    layout: Layout,
    /// Whether each block is one chunk.
    has_whole_chunks: bool,
    /// Whether, besides, the image's codec chain is all that a block needs.
    is_plain: bool,
    cache: Arc<ChunkCache>,
}

impl Variable {
    /// A slice as an image of one band, whose pixel (0, 0) is index 0 of `x` and `y`. It reads nothing.
    /// Each call gives an image with its own entries in the block caches, so keep the result.
    pub fn slice(self: &Arc<Self>, slice: &Slice) -> Result<BlockImage, DecodeError> {
        let ((array, stored), &Slice { x, y, .. }) = (self.numeric_array()?, slice);
        let (rank, sample) = (array.shape.len(), slice.reinterpret.unwrap_or(stored));
        let mut others = (0..rank).filter(|dimension| ![x, y].contains(dimension));
        let is_valid = x != y
            && x.max(y) < rank
            && slice.indices.len() == rank
            && sample.bytes() == stored.bytes()
            && others.clone().all(|dimension| slice.indices[dimension] < array.shape[dimension]);
        if !is_valid {
            return Err(DecodeError::Unsupported(format!(
                "a slice at {:?} of variable \"{}\", whose shape is {:?}",
                slice.indices, self.path, array.shape
            )));
        }
        let (size, chunk) =
            ([x, y].map(|at| array.shape[at]), [x, y].map(|at| array.chunk_shape[at]));
        let codecs = self.chunks.codecs().filter(|_| slice.mask.is_none());
        let max_bytes = if codecs.is_some() { MAX_WHOLE_BYTES } else { MAX_WHOLE_UPLOADED_BYTES };
        let has_whole_chunks = others.all(|dimension| array.chunk_shape[dimension] == 1)
            && array.strides[x] == sample.bytes()
            && array.strides[y] == sample.bytes() * chunk[0] as usize
            && array.chunk_bytes <= max_bytes
            && chunk.iter().zip(size).all(|(&side, len)| side >= len.min(MIN_WHOLE_SIDE));
        let block =
            if has_whole_chunks { chunk } else { block_size(size, chunk, array.chunk_bytes) };
        let [width, height, block_width, block_height] =
            [size[0], size[1], block[0], block[1]].map(|side| side.min(u32::MAX.into()) as u32);
        let layout = Layout { width, height, block_width, block_height, sample };
        let codecs = codecs.filter(|_| has_whole_chunks);
        let mut fill = bits_of(stored, self.fill).to_le_bytes();
        slice.mask.iter().for_each(|mask| mask.apply(sample, &mut fill[..sample.bytes()]));
        let (slice, cache) = (slice.clone(), Arc::clone(&self.options.cache));
        let is_plain = codecs.is_some();
        let blocks = SliceBlocks { array, slice, layout, has_whole_chunks, is_plain, cache };
        let codecs = codecs.unwrap_or_else(|| CodecChain::plain(self.chunks.compression()));
        let image = BlockImage::supplied(layout, codecs, &self.source, Arc::new(blocks))?;
        Ok(image.with_fill(u64::from_le_bytes(fill)))
    }
}

/// The width and height of the blocks that are cut from chunks, or joined from them.
fn block_size(size: [u64; 2], chunk: [u64; 2], chunk_bytes: usize) -> [u64; 2] {
    let mut block = [0, 1].map(|axis| match chunk[axis].min(size[axis]).max(1) {
        side if side > MAX_UNCUT_SIDE => CUT_SIDE,
        side => side,
    });
    let mut joined = 1;
    while 2 * joined <= MAX_JOINED_CHUNKS.min(MAX_JOINED_BYTES / chunk_bytes) {
        let short = (0..2).filter(|&axis| block[axis] < size[axis].min(JOINED_SIDE));
        let Some(axis) = short.min_by_key(|&axis| block[axis]) else { break };
        (block[axis], joined) = (size[axis].min(2 * block[axis]), 2 * joined);
    }
    block
}

impl Mask {
    fn apply(&self, sample: SampleType, samples: &mut [u8]) {
        let nodata = bits_of(sample, self.nodata).to_le_bytes();
        with_sample_type!(sample, T => {
            // An attribute may be more precise than the floats that it describes.
            let rounded = |value| if sample.is_float() { T::from_f64(value).to_f64() } else { value };
            let [low, high] = self.valid.map(rounded);
            let missing: Vec<_> = self.missing.iter().copied().map(rounded).collect();
            for bytes in samples.as_chunks_mut::<{ size_of::<T>() }>().0 {
                let value = T::from_le_bytes(*bytes).to_f64();
                if value < low || value > high || missing.contains(&value) {
                    bytes.copy_from_slice(&nodata[..size_of::<T>()]);
                }
            }
        });
    }
}

impl SliceBlocks {
    /// The part of the array under a block, and the positions of the chunks that hold it.
    fn under(&self, column: u32, row: u32) -> (Window, Vec<Vec<u64>>) {
        let (Slice { x, y, indices, .. }, size) = (&self.slice, self.layout.sample.bytes());
        let Layout { block_width, block_height, .. } = self.layout;
        let mut window = Window {
            ranges: indices.iter().map(|&index| index..index.saturating_add(1)).collect(),
            strides: vec![0; indices.len()],
        };
        for (&dimension, index, side, stride) in
            [(x, column, block_width, size), (y, row, block_height, size * block_width as usize)]
        {
            let start = u64::from(index) * u64::from(side);
            window.ranges[dimension] =
                start..self.array.shape[dimension].min(start + u64::from(side));
            window.strides[dimension] = stride;
        }
        let positions = indices_within(self.array.chunks_under(&window.ranges)).collect();
        (window, positions)
    }

    fn under_block(&self, block: &Block) -> (Window, Vec<Vec<u64>>) {
        let (_, column, row) = block.position();
        self.under(column, row)
    }

    /// Whether the image's codec chain decodes the chunk.
    fn is_block(&self, chunk: &StoredChunk) -> bool {
        self.is_plain && chunk.variant == 0 && chunk.len() > 0
    }

    fn decode_chunks(&self, positions: &[Vec<u64>]) -> Result<Vec<Option<Vec<u8>>>, DecodeError> {
        let decode = |(position, chunk): (&Vec<u64>, Option<ReadChunk>)| {
            chunk.map(|chunk| self.array.decode(position, &chunk)).transpose()
        };
        positions.iter().zip(self.array.read_chunks(positions)?).map(decode).collect()
    }

    fn finish(&self, out: &mut [u8]) {
        self.slice.mask.iter().for_each(|mask| mask.apply(self.layout.sample, out));
    }
}

impl BlockSource for SliceBlocks {
    fn decode(&self, block: &Block, out: &mut [u8]) -> Result<(), DecodeError> {
        let (array, (window, positions)) = (&self.array, self.under_block(block));
        let chunks = if self.has_whole_chunks {
            // The block caches keep it.
            self.decode_chunks(&positions)?.into_iter().map(Arc::new).collect()
        } else {
            let numbers: Vec<_> =
                positions.iter().map(|position| array.number_of(position)).collect();
            self.cache.get_all(&array.chunks, &numbers, array.chunk_bytes, |missing| {
                let missing: Vec<_> = missing.iter().map(|&at| positions[at].clone()).collect();
                self.decode_chunks(&missing)
            })?
        };
        for (position, chunk) in positions.iter().zip(chunks) {
            array.copy(position, chunk.as_deref(), &window, out);
        }
        self.finish(out);
        Ok(())
    }

    fn locate(&self, column: u32, row: u32) -> BlockLocation {
        for position in self.under(column, row).1 {
            match self.array.locate(&position) {
                Ok(None) => {}
                Ok(Some(chunk)) if self.is_block(&chunk) && chunk.source.remote().is_none() => {
                    return BlockLocation::Stored(chunk.source, chunk.range);
                }
                Ok(Some(chunk)) => {
                    let Layout { block_width, block_height, sample, .. } = self.layout;
                    let bytes =
                        f64::from(block_width) * f64::from(block_height) * sample.bytes() as f64;
                    let share = chunk.len() as f64 * bytes / self.array.chunk_bytes as f64;
                    return BlockLocation::Composed(share as u64);
                }
                // Decoding the block reports the error.
                Err(_) => return BlockLocation::Composed(u64::MAX),
            }
        }
        BlockLocation::Absent
    }

    fn fetch(&self, blocks: &[Block]) -> Result<Vec<Fetched>, DecodeError> {
        if !self.has_whole_chunks {
            return Block::fetch_decoded(blocks);
        }
        let positions: Vec<_> = blocks.iter().flat_map(|block| self.under_block(block).1).collect();
        let fetched = |(block, chunk): (&Block, Option<ReadChunk>)| match chunk {
            Some((chunk, stored)) if self.is_block(&chunk) => Ok(Fetched::Stored(stored.into())),
            chunk => block.fetched_with(|out| {
                let (window, positions) = self.under_block(block);
                let decoded =
                    chunk.map(|chunk| self.array.decode(&positions[0], &chunk)).transpose()?;
                self.array.copy(&positions[0], decoded.as_deref(), &window, out);
                self.finish(out);
                Ok(())
            }),
        };
        blocks.iter().zip(self.array.read_chunks(&positions)?).map(fetched).collect()
    }
}
