//! Which blocks are known to be valid, and may therefore go to nvCOMP.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::RowReader;
use crate::codec::is_conforming_zlib;
use crate::{Block, BlockImage, Codec, DecodeError};

/// The outcome of a block's last strict decode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verification {
    /// The block has not been decoded yet.
    Unverified,
    /// Valid, but padded, or of a variant or codec that only the CPU decodes.
    Irregular,
    /// Decoded by one of our kernels. No checksum was taken, since nvCOMP will not get the block.
    Valid,
    /// The device did not decode the block, and the CPU has yet to say whether it is damaged.
    Refused,
    /// Valid, with the checksum of the bytes that were decoded.
    Checksum(u64),
}

impl Verification {
    const MIN_CHECKSUM: u64 = 4;

    pub(crate) fn from_word(word: u64) -> Self {
        match word {
            0 => Self::Unverified,
            1 => Self::Irregular,
            2 => Self::Valid,
            3 => Self::Refused,
            checksum => Self::Checksum(checksum),
        }
    }

    pub(crate) fn to_word(self) -> u64 {
        match self {
            Self::Unverified => 0,
            Self::Irregular => 1,
            Self::Valid => 2,
            Self::Refused => 3,
            Self::Checksum(checksum) => checksum,
        }
    }

    /// What replaces a Deflate block's checksum once zlib has accepted the bytes too.
    fn confirmed(self) -> Self {
        Self::Checksum((!self.to_word()).max(Self::MIN_CHECKSUM))
    }
}

impl Block {
    /// Whether the block is present and no strict decode of it has succeeded yet.
    pub fn is_unverified(&self) -> bool {
        !self.is_absent()
            && matches!(self.verification(), Verification::Unverified | Verification::Refused)
    }

    pub(crate) fn verification(&self) -> Verification {
        Verification::from_word(self.verification_word().load(Ordering::Relaxed))
    }

    pub(crate) fn set_verification(&self, verification: Verification) {
        self.verification_word().store(verification.to_word(), Ordering::Relaxed);
    }

    /// The checksum of `stored`. It covers the codec and the decoded size too, so that a stale
    /// record cannot vouch for a reused block.
    pub(crate) fn checksum(&self, stored: &[u8]) -> Verification {
        let seed = (self.decoded_len() as u64) << 8 | self.image().codecs.compression as u64;
        Verification::Checksum(xxh3_64_with_seed(stored, seed).max(Verification::MIN_CHECKSUM))
    }

    /// Records that these stored bytes decoded, keeping zlib's confirmation of them if there is one.
    pub(super) fn record_checksum(&self, stored: &[u8]) {
        let checksum = self.checksum(stored);
        if self.verification() != checksum.confirmed() {
            self.set_verification(checksum);
        }
    }

    /// Whether `stored` are the bytes that were verified, and conform to their format.
    ///
    /// libdeflate and our kernel accept some streams that RFC 1951 forbids, such as those with
    /// reserved symbols, and nvCOMP is undefined on them. So the first call for a Deflate block
    /// inflates it again with zlib's rules, and records the outcome if that succeeds.
    pub(crate) fn confirm(&self, stored: &[u8]) -> bool {
        let (recorded, checksum) = (self.verification(), self.checksum(stored));
        if self.image().codecs.compression != Codec::Deflate {
            return recorded == checksum;
        }
        if recorded == checksum && is_conforming_zlib(stored, self.decoded_len()) {
            self.set_verification(checksum.confirmed());
            return true;
        }
        recorded == checksum.confirmed()
    }
}

impl BlockImage {
    /// The blocks that no strict decode has accepted. Those that share their bytes are adjacent.
    pub(crate) fn unverified_blocks(self: &Arc<Self>) -> Vec<Block> {
        self.blocks_by_content(Block::is_unverified)
    }

    fn blocks_by_content(self: &Arc<Self>, is_wanted: impl Fn(&Block) -> bool) -> Vec<Block> {
        let mut blocks: Vec<_> = self.present_blocks().filter(is_wanted).collect();
        blocks.sort_by_key(Block::content);
        blocks
    }

    /// Decodes every block strictly, in parallel and in bounded memory. Blocks that are small
    /// enough to be decoded whole are handed to `decode`, which may keep their pixels.
    pub fn verify(
        self: &Arc<Self>,
        decode: impl Fn(&Block) -> Result<(), DecodeError> + Sync,
    ) -> Result<(), DecodeError> {
        if self.is_streamed() {
            return RowReader::new(self, None).verify();
        }
        verify_distinct(&self.unverified_blocks(), decode)
    }

    /// Runs [`Block::confirm`] on every block that has a checksum, in parallel.
    pub(crate) fn confirm_blocks(self: &Arc<Self>) -> Result<(), DecodeError> {
        let has_checksum = |block: &Block| {
            block.is_local_or_fetched() && matches!(block.verification(), Verification::Checksum(_))
        };
        verify_distinct(&self.blocks_by_content(has_checksum), |block| {
            let mut stored = vec![0; block.stored_len()];
            block.read_stored(&mut stored)?;
            block.confirm(&stored);
            Ok(())
        })
    }
}

/// Verifies the first of each run of blocks that share their bytes, and copies its state to the rest.
fn verify_distinct(
    blocks: &[Block],
    verify: impl Fn(&Block) -> Result<(), DecodeError> + Sync,
) -> Result<(), DecodeError> {
    blocks.par_chunk_by(|a, b| a.content() == b.content()).try_for_each(|run| {
        verify(&run[0])?;
        run[1..].iter().for_each(|duplicate| duplicate.set_verification(run[0].verification()));
        Ok(())
    })
}
