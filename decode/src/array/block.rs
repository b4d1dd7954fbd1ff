//! One block of an array: locating it, and decoding it on the CPU.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use tilery_config::Excess;

use super::{ByteRange, Verification};
use crate::codec::Regularity;
use crate::{BlockImage, DecodeError, Fetched, Source};

/// The largest block that is decoded in one piece.
pub(crate) const MAX_BLOCK: usize = 512 << 20;

/// Memory for a larger block is allocated only if its stored bytes could fill it.
const MAX_UNCHECKED_BLOCK: usize = 1 << 20;
/// A read buffer that grew past this is not kept.
const MAX_KEPT_BUFFER: usize = 4 << 20;

/// A block's key in the caches: its array's id and its index.
pub(crate) type BlockKey = (u64, u32);

/// A handle to one block of a [`BlockImage`].
#[derive(Clone, Debug)]
pub struct Block {
    image: Arc<BlockImage>,
    pub(super) index: u32,
    /// For a block of a remote file, its prefetched bytes or samples.
    pub(crate) fetched: Option<Arc<Fetched>>,
}

/// Decoded samples in the machine's byte order, aligned for any type.
#[derive(Debug)]
pub struct HostBlock {
    words: Vec<u64>,
    len: usize,
}

impl HostBlock {
    /// Readable bytes after the last pixel, so that a pixel can be loaded as a wider word.
    pub const SLACK: usize = 32;

    pub(crate) fn zeroed(len: usize) -> Self {
        Self { words: vec![0; (len + Self::SLACK).div_ceil(8)], len }
    }

    /// The samples.
    pub fn bytes(&self) -> &[u8] {
        &self.padded()[..self.len]
    }

    /// The samples, followed by at least [`Self::SLACK`] bytes.
    pub fn padded(&self) -> &[u8] {
        bytemuck::cast_slice(&self.words)
    }

    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        &mut bytemuck::cast_slice_mut(&mut self.words)[..self.len]
    }
}

impl Block {
    pub(crate) fn new(image: Arc<BlockImage>, index: u32) -> Self {
        Self { image, index, fetched: None }
    }

    /// The array that the block belongs to.
    pub fn image(&self) -> &Arc<BlockImage> {
        &self.image
    }

    /// The block's plane, column and row in the block grid.
    pub fn position(&self) -> (u32, u32, u32) {
        let (across, down) = (self.image.blocks_across(), self.image.blocks_down());
        (self.index / across / down, self.index % across, self.index / across % down)
    }

    /// The block's cache key. All absent blocks of an array share one.
    pub fn key(&self) -> (u64, u32) {
        (self.image.id(), if self.is_absent() { u32::MAX } else { self.index })
    }

    /// The block's size in bytes once decoded.
    pub fn decoded_len(&self) -> usize {
        self.rows().saturating_mul(self.image.row_bytes())
    }

    /// Decodes the block strictly, and records that it is verified.
    pub fn decode(&self) -> Result<HostBlock, DecodeError> {
        thread_local!(static STORED: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });
        if self.decoded_len() > MAX_BLOCK {
            let (size, limit) = (self.decoded_len() >> 20, MAX_BLOCK >> 20);
            return Err(DecodeError::TooLarge(Excess(format!(
                "one {} block decodes to {size} MiB, and the limit is {limit} MiB; rewrite the file as a COG",
                self.image.codecs.compression.name()
            ))));
        }
        self.check_plausible()?;
        let mut decoded = HostBlock::zeroed(self.decoded_len());
        if self.is_absent() {
            fill(&self.image, decoded.bytes_mut());
            return Ok(decoded);
        }
        if let Some(composition) = &self.image.table.composition {
            return composition.decode(self, decoded.bytes_mut()).map(|()| decoded);
        }
        let supplied = self.image.table.supplied.as_ref();
        if let Some(supplied) = supplied.filter(|_| self.is_composed()) {
            return self.compose(supplied, decoded.bytes_mut()).map(|()| decoded);
        }
        if let Some(resolution) = &self.image.table.resolution {
            resolution.decode(self, decoded.bytes_mut())?;
            self.set_verification(Verification::Irregular);
            return Ok(decoded);
        }
        let outcome = STORED.with_borrow_mut(|stored| {
            stored.resize(self.stored_len(), 0);
            let outcome = self
                .read_stored(stored)
                .and_then(|()| self.decode_stored(stored, decoded.bytes_mut()));
            if stored.capacity() > MAX_KEPT_BUFFER {
                *stored = Vec::new();
            }
            outcome
        });
        match (outcome, supplied) {
            // A Zarr store's chunk may be rewritten while the rest stays as it was.
            (Err(DecodeError::Changed), Some(supplied)) => {
                self.compose(supplied, decoded.bytes_mut())?;
            }
            (outcome, _) => outcome?,
        }
        Ok(decoded)
    }

    /// Fails if the stored bytes are too few to decode to the block's size.
    pub(crate) fn check_plausible(&self) -> Result<(), DecodeError> {
        let (stored, expected) =
            (self.stored_len(), self.rows().saturating_mul(self.image.stored_row_bytes()));
        let max_decoded =
            stored.saturating_mul(self.image.codecs.compression.max_compression_ratio());
        let is_small = self.decoded_len() <= MAX_UNCHECKED_BLOCK;
        if is_small || expected <= max_decoded || self.is_absent() || self.is_composed() {
            return Ok(());
        }
        Err(self.damaged(format_args!("its {stored} bytes cannot decode to {expected}")))
    }

    /// A key that is equal for blocks of one array that share their bytes and size.
    pub(crate) fn content(&self) -> (u64, usize, usize) {
        (self.stored_offset(), self.stored_len(), self.rows())
    }

    fn decode_stored(&self, stored: &[u8], out: &mut [u8]) -> Result<(), DecodeError> {
        let decoded = self.image.codecs.decode(stored, self.image.block_shape(self.rows()), out);
        let regularity = decoded.map_err(|cause| self.damaged(cause))?;
        match (regularity, self.verification()) {
            // A block that the device has refused is not offered to it again.
            (Regularity::Irregular, _) | (_, Verification::Refused | Verification::Irregular) => {
                self.set_verification(Verification::Irregular);
            }
            _ => self.record_checksum(stored),
        }
        Ok(())
    }

    pub(crate) fn damaged(&self, cause: impl std::fmt::Display) -> DecodeError {
        let BlockImage { width, height, .. } = *self.image;
        let (codec, index) = (self.image.codecs.compression.name(), self.index);
        DecodeError::Damaged(format!(
            "{codec} block {index} of its {width} x {height} image is corrupt: {cause}"
        ))
    }

    pub(crate) fn is_absent(&self) -> bool {
        self.stored_len() == 0
    }

    pub(crate) fn rows(&self) -> usize {
        let BlockImage { height, block_height, has_strips, .. } = *self.image;
        if has_strips && !self.is_absent() {
            return block_height.min(height - self.position().2 * block_height) as usize;
        }
        block_height as usize
    }

    fn locate(&self) -> (&Source, ByteRange) {
        self.image.table.locate(self.index)
    }

    /// The file that holds the block.
    pub fn source(&self) -> &Source {
        self.locate().0
    }

    /// The block's byte range in [`Self::source`]. If it [is scattered](Self::is_scattered), only
    /// the length means something, as an estimate.
    pub fn stored_range(&self) -> Range<u64> {
        self.stored_offset()..self.stored_offset() + self.stored_len() as u64
    }

    /// The start of [`Self::stored_range`].
    pub fn stored_offset(&self) -> u64 {
        self.locate().1.offset
    }

    pub(crate) fn stored_len(&self) -> usize {
        self.fetched_bytes().map_or_else(|| self.locate().1.len as usize, <[u8]>::len)
    }

    pub(crate) fn read_stored(&self, into: &mut [u8]) -> Result<(), DecodeError> {
        let Some(bytes) = self.fetched_bytes() else {
            return self.source().read_at(self.stored_offset(), into);
        };
        into.copy_from_slice(bytes);
        Ok(())
    }

    /// Whether the stored bytes can be read without waiting on the network, or composing them.
    pub(crate) fn is_local_or_fetched(&self) -> bool {
        (self.source().remote().is_none() && !self.is_composed()) || self.fetched_bytes().is_some()
    }

    pub(super) fn verification_word(&self) -> &AtomicU64 {
        &self.image.table.verifications[self.index as usize]
    }
}

/// Sets zeroed samples to the fill value of absent blocks.
pub(crate) fn fill(image: &BlockImage, samples: &mut [u8]) {
    // Untouched pages take no memory.
    if image.fill == 0 {
        return;
    }
    let value = &image.fill.to_le_bytes()[..image.sample.bytes()];
    samples.chunks_exact_mut(value.len()).for_each(|sample| sample.copy_from_slice(value));
}
