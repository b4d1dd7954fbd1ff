//! What is known of a block's stored bytes.

use std::sync::atomic::Ordering;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::Block;

/// The outcome of a block's last strict decode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verification {
    /// None has been made.
    Unverified,
    /// Sound, but not in the exact form that the device decodes.
    Irregular,
    /// One of our kernels decoded it. No checksum was taken, since nvCOMP will not get it.
    Sound,
    /// The device did not decode it, and the CPU has yet to say whether it is damaged.
    Refused,
    /// Sound, with the checksum of the bytes that were decoded.
    Checksum(u64),
}

impl Verification {
    const LOWEST_CHECKSUM: u64 = 4;

    pub(crate) fn from_word(word: u64) -> Self {
        match word {
            0 => Self::Unverified,
            1 => Self::Irregular,
            2 => Self::Sound,
            3 => Self::Refused,
            checksum => Self::Checksum(checksum),
        }
    }

    pub(crate) fn to_word(self) -> u64 {
        match self {
            Self::Unverified => 0,
            Self::Irregular => 1,
            Self::Sound => 2,
            Self::Refused => 3,
            Self::Checksum(checksum) => checksum,
        }
    }
}

impl Block {
    /// Whether no strict decode of it has succeeded yet.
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

    /// Covers the codec and the decoded size too, so a stale record cannot vouch for a reused block.
    pub(crate) fn checksum(&self, stored: &[u8]) -> Verification {
        let seed = (self.decoded_len() as u64) << 8 | self.image().codec as u64;
        Verification::Checksum(xxh3_64_with_seed(stored, seed).max(Verification::LOWEST_CHECKSUM))
    }
}
