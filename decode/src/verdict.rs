//! What is known of a block's stored bytes.

use std::sync::atomic::Ordering;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::Block;

/// The outcome of a block's last strict decode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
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

impl Verdict {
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
        !self.is_absent() && matches!(self.verdict(), Verdict::Unverified | Verdict::Refused)
    }

    pub(crate) fn verdict(&self) -> Verdict {
        Verdict::from_word(self.verdict_word().load(Ordering::Relaxed))
    }

    pub(crate) fn set_verdict(&self, verdict: Verdict) {
        self.verdict_word().store(verdict.to_word(), Ordering::Relaxed);
    }

    /// Covers the codec and the decoded size too, so a stale record cannot vouch for a reused block.
    pub(crate) fn checksum(&self, stored: &[u8]) -> Verdict {
        let seed = (self.decoded_len() as u64) << 8 | self.image().codec as u64;
        Verdict::Checksum(xxh3_64_with_seed(stored, seed).max(Verdict::LOWEST_CHECKSUM))
    }
}
