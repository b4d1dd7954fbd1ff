//! One block of an image: locating it, decoding it on the CPU, and remembering that it is sound.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use tilery_config::Excess;

use crate::codec::{Shape, Soundness};
use crate::unpack::unpack_rows;
use crate::verification::Verification;
use crate::{BlockImage, DecodeError, Fetched};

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
    pub fn place(&self) -> (u32, u32, u32) {
        let (across, down) = (self.image.blocks_across(), self.image.blocks_down());
        (self.index / across / down, self.index % across, self.index / across % down)
    }

    /// Equal for blocks with the same pixels. All that an image leaves out are one block.
    pub fn key(&self) -> (u64, u32) {
        (self.image.id, if self.is_absent() { u32::MAX } else { self.index })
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
                self.image.codec.name()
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
        let most = stored.saturating_mul(self.image.codec.best_compression());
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
        let image = &*self.image;
        let shape = Shape { image, rows: self.rows() };
        let damaged = |cause| self.damaged(cause);
        let soundness = if image.is_packed() {
            let mut packed = vec![0; shape.len()];
            let soundness = image.codec.decode(stored, shape, &mut packed).map_err(damaged)?;
            unpack_rows(image, &packed, out);
            soundness
        } else {
            let soundness = image.codec.decode(stored, shape, out).map_err(damaged)?;
            image.restore_rows(out);
            soundness
        };
        // What the device has once refused is not offered to it again.
        let is_regular = soundness == Soundness::Regular
            && !matches!(self.verification(), Verification::Refused | Verification::Irregular);
        self.set_verification(if is_regular {
            self.checksum(stored)
        } else {
            Verification::Irregular
        });
        Ok(())
    }

    pub(crate) fn damaged(&self, cause: impl std::fmt::Display) -> DecodeError {
        let BlockImage { codec, width, height, .. } = *self.image;
        let (codec, index) = (codec.name(), self.index);
        DecodeError::Damaged(format!(
            "{codec} block {index} of its {width} x {height} image is corrupt: {cause}"
        ))
    }

    pub(crate) fn is_absent(&self) -> bool {
        self.image.lengths[self.index as usize] == 0
    }

    pub(crate) fn rows(&self) -> usize {
        let BlockImage { height, block_height, tiled, .. } = *self.image;
        let short = !tiled && !self.is_absent();
        (if short {
            block_height.min(height - self.place().2 * block_height)
        } else {
            block_height
        }) as usize
    }

    /// Where its bytes start in the file.
    pub fn stored_offset(&self) -> u64 {
        self.image.offsets[self.index as usize]
    }

    pub(crate) fn stored_len(&self) -> usize {
        self.image.lengths[self.index as usize] as usize
    }

    pub(crate) fn read_stored(&self, into: &mut [u8]) -> Result<(), DecodeError> {
        let Some(bytes) = self.fetched_bytes() else {
            return self.image.source.read_at(self.stored_offset(), into);
        };
        into.copy_from_slice(bytes);
        Ok(())
    }

    /// Whether its stored bytes can be read without waiting on the network.
    pub(crate) fn is_at_hand(&self) -> bool {
        self.image.source.remote().is_none() || self.fetched_bytes().is_some()
    }

    pub(crate) fn verification_word(&self) -> &AtomicU64 {
        &self.image.verifications[self.index as usize]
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
