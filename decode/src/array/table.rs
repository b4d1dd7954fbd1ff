//! Where each block of an array is stored.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::Verification;
use super::supplied::Supplied;
use crate::jp2::Resolution;
use crate::vrt::Composition;
use crate::{BlockImage, DecodeError, Source};

/// No codec needs more than this many times a block's decoded size, plus [`MAX_HEADER_BYTES`].
const WORST_COMPRESSION: u64 = 4;
const MAX_HEADER_BYTES: u64 = 1 << 20;

/// A block's bytes in a file. A block of length 0 is absent, as in a sparse file.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ByteRange {
    pub(crate) offset: u64,
    pub(crate) len: u64,
}

/// The location and verification state of each block: by plane, then row, then column.
#[derive(Debug)]
pub(crate) struct BlockTable {
    pub(super) id: u64,
    pub(crate) source: Arc<Source>,
    ranges: Vec<ByteRange>,
    /// Set if blocks are windows of a JPEG 2000 codestream. `ranges` then only estimate their sizes.
    pub(crate) resolution: Option<Resolution>,
    /// Set if blocks are composed from other files, as a VRT's are. `ranges` then lie in no file.
    pub(crate) composition: Option<Composition>,
    /// Set if blocks are located on first use, as a cube's are. `ranges` is then empty.
    pub(crate) supplied: Option<Supplied>,
    /// Each block's [`Verification`], as a word.
    pub(crate) verifications: Vec<AtomicU64>,
}

impl BlockTable {
    /// An empty table, to be filled by [`BlockImage::set_block_ranges`].
    pub(crate) fn new(source: &Arc<Source>) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let (id, source) = (NEXT_ID.fetch_add(1, Ordering::Relaxed), Arc::clone(source));
        let (ranges, resolution, composition, verifications) = Default::default();
        Self { id, source, ranges, resolution, composition, supplied: None, verifications }
    }

    /// Fills the table of a VRT's array, whose blocks have no stored bytes to verify.
    pub(crate) fn compose(&mut self, ranges: Vec<ByteRange>, composition: Composition) {
        let word = || Verification::Irregular.to_word().into();
        self.verifications.resize_with(ranges.len(), word);
        (self.ranges, self.composition) = (ranges, Some(composition));
    }

    pub(crate) fn len(&self) -> usize {
        self.verifications.len()
    }

    /// The file and the byte range that hold a block.
    pub(crate) fn locate(&self, index: u32) -> (&Source, ByteRange) {
        match &self.supplied {
            Some(supplied) => supplied.locate(&self.source, index),
            None => (&self.source, self.ranges[index as usize]),
        }
    }
}

impl BlockImage {
    /// Fills the block table, checking that `ranges` cover the grid and lie within the file.
    pub(crate) fn set_block_ranges(
        &mut self,
        mut ranges: Vec<ByteRange>,
    ) -> Result<(), DecodeError> {
        let count = u128::from(self.blocks_across())
            * u128::from(self.blocks_down())
            * u128::from(self.planes());
        if (ranges.len() as u128) < count || count >= u32::MAX.into() {
            let (width, height, listed) = (self.width, self.height, ranges.len());
            return Err(DecodeError::Damaged(format!(
                "its {width} x {height} image lists {listed} of its {count} blocks"
            )));
        }
        ranges.truncate(count as usize);
        let size = self.source().size();
        let max_len = (self.block_bytes() as u64)
            .saturating_mul(WORST_COMPRESSION)
            .saturating_add(MAX_HEADER_BYTES);
        for (index, range) in ranges.iter_mut().enumerate() {
            let end = range.offset.saturating_add(range.len);
            if range.len > 0 && end > size {
                return Err(DecodeError::Truncated(format!(
                    "block {index} ends at byte {end}, but the file has {size}"
                )));
            }
            range.len = range.len.min(max_len);
        }
        self.table.verifications.resize_with(ranges.len(), AtomicU64::default);
        self.table.ranges = ranges;
        Ok(())
    }
}
