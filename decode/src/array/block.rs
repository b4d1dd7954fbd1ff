//! One block of an image: locating it, decoding it on the CPU, and remembering that it is sound.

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

/// Room for a larger block is not reserved unless its stored bytes could fill it.
const SMALL_BLOCK: usize = 1 << 20;
/// A read buffer that grew past this is not kept.
const KEPT_BUFFER: usize = 4 << 20;

/// Tells blocks apart in the caches.
pub(crate) type BlockKey = (u64, u32);

/// A block of an [`BlockImage`].
#[derive(Clone, Debug)]
pub struct Block {
    image: Arc<BlockImage>,
    index: u32,
    /// What stands in for its bytes in a remote file.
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

    /// The image that it belongs to.
    pub fn image(&self) -> &Arc<BlockImage> {
        &self.image
    }

    /// Its plane, and its column and row in the block grid.
    pub fn position(&self) -> (u32, u32, u32) {
        let (across, down) = (self.image.blocks_across(), self.image.blocks_down());
        (self.index / across / down, self.index % across, self.index / across % down)
    }

    /// Equal for blocks with the same pixels. All that an image leaves out are one block.
    pub fn key(&self) -> (u64, u32) {
        (self.image.id(), if self.is_absent() { u32::MAX } else { self.index })
    }

    /// Bytes once decoded.
    pub fn decoded_len(&self) -> usize {
        self.rows().saturating_mul(self.image.row_bytes())
    }

    /// Decodes it strictly, and records that it is sound.
    pub fn decode(&self) -> Result<HostBlock, DecodeError> {
        thread_local!(static STORED: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });
        if self.decoded_len() > MAX_BLOCK {
            let (size, limit) = (self.decoded_len() >> 20, MAX_BLOCK >> 20);
            return Err(DecodeError::TooLarge(Excess(format!(
                "one {} block decodes to {size} MiB, and the limit is {limit} MiB; rewrite the file as a COG",
                self.image.codecs.compression.name()
            ))));
        }
        self.check_claim()?;
        let mut decoded = HostBlock::zeroed(self.decoded_len());
        if self.is_absent() {
            fill(&self.image, decoded.bytes_mut());
            return Ok(decoded);
        }
        STORED.with_borrow_mut(|stored| {
            stored.resize(self.stored_len(), 0);
            let outcome = self
                .read_stored(stored)
                .and_then(|()| self.decode_stored(stored, decoded.bytes_mut()));
            if stored.capacity() > KEPT_BUFFER {
                *stored = Vec::new();
            }
            outcome
        })?;
        Ok(decoded)
    }

    /// Whether its stored bytes could decode to its size at all.
    pub(crate) fn check_claim(&self) -> Result<(), DecodeError> {
        let (stored, due) =
            (self.stored_len(), self.rows().saturating_mul(self.image.stored_row_bytes()));
        let most = stored.saturating_mul(self.image.codecs.compression.best_compression());
        if self.is_absent() || self.decoded_len() <= SMALL_BLOCK || due <= most {
            return Ok(());
        }
        Err(self.damaged(format_args!("its {stored} bytes cannot decode to {due}")))
    }

    /// Equal for the blocks of one image that are the same bytes at the same size.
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

    /// The block's byte range in [`Self::source`].
    pub fn stored_range(&self) -> Range<u64> {
        self.stored_offset()..self.stored_offset() + self.stored_len() as u64
    }

    /// The start of [`Self::stored_range`].
    pub fn stored_offset(&self) -> u64 {
        self.locate().1.offset
    }

    pub(crate) fn stored_len(&self) -> usize {
        self.locate().1.len as usize
    }

    pub(crate) fn read_stored(&self, into: &mut [u8]) -> Result<(), DecodeError> {
        let Some(bytes) = self.fetched_bytes() else {
            return self.source().read_at(self.stored_offset(), into);
        };
        into.copy_from_slice(bytes);
        Ok(())
    }

    /// Whether its stored bytes can be read without waiting on the network.
    pub(crate) fn is_local_or_fetched(&self) -> bool {
        self.source().remote().is_none() || self.fetched_bytes().is_some()
    }

    pub(super) fn verification_word(&self) -> &AtomicU64 {
        &self.image.table.verifications[self.index as usize]
    }
}

/// Gives zeroed samples the value of those that a file leaves out.
pub(crate) fn fill(image: &BlockImage, samples: &mut [u8]) {
    // Untouched pages take no memory.
    if image.fill == 0 {
        return;
    }
    let value = &image.fill.to_le_bytes()[..image.sample.bytes()];
    samples.chunks_exact_mut(value.len()).for_each(|sample| sample.copy_from_slice(value));
}
