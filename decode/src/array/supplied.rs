//! Arrays whose blocks are found only when they are first needed, as a cube's are.

use std::fmt::Debug;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use tilery_config::Excess;

use super::{BlockTable, ByteRange, MAX_SIDE, Verification};
use crate::{Block, BlockImage, CodecChain, DecodeError, Fetched, HostBlock, SampleType, Source};

/// The most blocks of one array. Its table is sized from what a file claims.
const MAX_BLOCKS: u64 = 1 << 22;

/// Finds and decodes the blocks of a [`BlockImage::supplied`].
pub trait BlockSource: Debug + Send + Sync {
    /// Writes a block's samples to the zeroed `out`, in the machine's byte order. Blocks at the edges
    /// are padded. May wait on the network.
    fn decode(&self, block: &Block, out: &mut [u8]) -> Result<(), DecodeError>;

    /// Where the block at a column and row of the block grid is stored. It is called at most once
    /// for a block, and only if the image's file is local.
    fn locate(&self, _column: u32, _row: u32) -> BlockLocation {
        BlockLocation::Composed(u64::MAX)
    }

    /// Fetches blocks of a remote file, as samples or as bytes that the image's codec chain decodes.
    fn fetch(&self, blocks: &[Block]) -> Result<Vec<Fetched>, DecodeError> {
        Block::fetch_decoded(blocks)
    }
}

/// Where a block of a [`BlockSource`] is stored.
#[derive(Clone, Debug)]
pub enum BlockLocation {
    /// Nowhere: every sample is the image's fill value.
    Absent,
    /// In a range of a local file, which the image's codec chain decodes.
    Stored(Arc<Source>, Range<u64>),
    /// Only [`BlockSource::decode`] can make the block, from about this many stored bytes.
    Composed(u64),
}

/// The size, block grid and type of an array of one band.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    /// Width in pixels.
    pub width: u32,
    /// Height in pixels.
    pub height: u32,
    /// Width of a block.
    pub block_width: u32,
    /// Height of a block.
    pub block_height: u32,
    /// The type of decoded samples.
    pub sample: SampleType,
}

/// The locations that a [`BlockSource`] has given so far.
#[derive(Debug)]
pub(crate) struct Supplied {
    blocks: Arc<dyn BlockSource>,
    across: u32,
    block_bytes: u64,
    /// Composed blocks get ranges from here on, past the end of any file, so that none seem to share
    /// their bytes.
    first_offset: u64,
    /// By row, then column.
    locations: Vec<OnceLock<Box<[OnceLock<BlockLocation>]>>>,
}

impl Supplied {
    fn location(&self, file: &Source, index: u32) -> &BlockLocation {
        static UNKNOWN: BlockLocation = BlockLocation::Composed(u64::MAX);
        if file.remote().is_some() {
            return &UNKNOWN;
        }
        let (column, row) = (index % self.across, index / self.across);
        let new_row = || (0..self.across).map(|_| OnceLock::new()).collect();
        self.locations[row as usize].get_or_init(new_row)[column as usize]
            .get_or_init(|| self.blocks.locate(column, row))
    }

    pub(super) fn locate<'a>(&'a self, file: &'a Source, index: u32) -> (&'a Source, ByteRange) {
        match self.location(file, index) {
            BlockLocation::Absent => (file, ByteRange { offset: 0, len: 0 }),
            BlockLocation::Stored(source, range) => {
                (source, ByteRange { offset: range.start, len: range.end - range.start })
            }
            BlockLocation::Composed(len) => {
                let offset = self.first_offset + u64::from(index) * self.block_bytes;
                (file, ByteRange { offset, len: (*len).clamp(1, self.block_bytes) })
            }
        }
    }
}

impl BlockImage {
    /// An array of one band whose blocks come from `blocks`. `file` stands for it in messages and
    /// watches, and says whether its blocks must be fetched.
    pub fn supplied(
        Layout { width, height, block_width, block_height, sample }: Layout,
        codecs: CodecChain,
        file: &Arc<Source>,
        blocks: Arc<dyn BlockSource>,
    ) -> Result<Self, DecodeError> {
        static NEXT_OFFSET: AtomicU64 = AtomicU64::new(0);
        const BEYOND_FILES: u64 = 1 << 62;
        let sides = [width, height, block_width, block_height];
        if !sides.iter().all(|&side| (1..=MAX_SIDE).contains(&side.into())) {
            return Err(DecodeError::Unsupported(format!(
                "an image of {width} x {height} pixels; a side must have 1 to {MAX_SIDE}"
            )));
        }
        let (across, down) = (width.div_ceil(block_width), height.div_ceil(block_height));
        let count = u64::from(across) * u64::from(down);
        if count > MAX_BLOCKS {
            return Err(DecodeError::TooLarge(Excess(format!(
                "its {width} x {height} image has {count} blocks, and the limit is {MAX_BLOCKS}"
            ))));
        }
        let block_bytes = u64::from(block_width) * u64::from(block_height) * sample.bytes() as u64;
        let start = NEXT_OFFSET.fetch_add(count * block_bytes, Ordering::Relaxed);
        let mut table = BlockTable::new(file);
        // SAFETY: zero is a valid `AtomicU64`. Zeroed pages take no memory until they are written.
        let words = unsafe { Box::<[AtomicU64]>::new_zeroed_slice(count as usize).assume_init() };
        table.verifications = words.into_vec();
        table.supplied = Some(Supplied {
            blocks,
            across,
            block_bytes,
            first_offset: BEYOND_FILES + start % BEYOND_FILES,
            locations: (0..down).map(|_| OnceLock::new()).collect(),
        });
        Ok(Self {
            width,
            height,
            block_width,
            block_height,
            bands: 1,
            planar: false,
            sample,
            codecs: CodecChain { bits: 8 * sample.bytes() as u32, ..codecs },
            has_strips: false,
            fill: 0,
            table,
        })
    }

    /// This array, with the sample that fills its absent blocks in the low bytes of `fill`.
    pub fn with_fill(self, fill: u64) -> Self {
        Self { fill, ..self }
    }

    /// Whether the array's blocks come from a [`BlockSource`].
    pub fn is_supplied(&self) -> bool {
        self.table.supplied.is_some()
    }
}

impl Block {
    /// Decodes blocks of one file, on several threads if it is remote.
    pub fn fetch_decoded(blocks: &[Self]) -> Result<Vec<Fetched>, DecodeError> {
        let Some(first) = blocks.first() else { return Ok(Vec::new()) };
        first.image().source().map(blocks, |block| Ok(Fetched::Decoded(Arc::new(block.decode()?))))
    }

    /// The block as fetched, with the samples that `fill` writes to a zeroed buffer.
    pub fn fetched_with(
        &self,
        fill: impl FnOnce(&mut [u8]) -> Result<(), DecodeError>,
    ) -> Result<Fetched, DecodeError> {
        let mut samples = HostBlock::zeroed(self.decoded_len());
        fill(samples.bytes_mut()).map(|()| Fetched::Decoded(Arc::new(samples)))
    }

    /// Whether the block has no stored bytes at hand that its codec chain decodes, although it is
    /// supplied by a [`BlockSource`].
    pub(crate) fn is_composed(&self) -> bool {
        let table = &self.image().table;
        table.supplied.as_ref().is_some_and(|supplied| {
            let location = supplied.location(&table.source, self.index);
            matches!(location, BlockLocation::Composed(_)) && self.fetched_bytes().is_none()
        })
    }

    /// Has the block's [`BlockSource`] decode it.
    pub(super) fn compose(&self, supplied: &Supplied, out: &mut [u8]) -> Result<(), DecodeError> {
        if let Some(Fetched::Decoded(samples)) = self.fetched.as_deref() {
            out.copy_from_slice(samples.bytes());
            return Ok(());
        }
        supplied.blocks.decode(self, out)?;
        // A remote block may yet be fetched as stored bytes, which the device can decode.
        if self.image().source().remote().is_none() {
            self.set_verification(Verification::Irregular);
        }
        Ok(())
    }

    /// Fetches supplied blocks of one file. Those of one array are fetched together.
    pub(crate) fn fetch_supplied(blocks: &[Self]) -> Result<Vec<Fetched>, DecodeError> {
        let Some(first) = blocks.first() else { return Ok(Vec::new()) };
        let runs: Vec<_> = blocks.chunk_by(|a, b| Arc::ptr_eq(a.image(), b.image())).collect();
        let fetch = |run: &&[Self]| match &run[0].image().table.supplied {
            Some(supplied) => supplied.blocks.fetch(run),
            None => Self::fetch_decoded(run),
        };
        Ok(first.image().source().map(&runs, fetch)?.into_iter().flatten().collect())
    }
}
