//! Which blocks the device may decode, and with what.
//!
//! Our kernels are safe on any bytes, and verify as they decode. nvCOMP is undefined on corrupt
//! input, so it gets only the very bytes that have been verified before.

use tilery_config::{InflateChoice, Settings};
use tilery_gpu::nvcomp::Format;

use crate::block::MAX_BLOCK;
use crate::verification::Verification;
use crate::{Block, BlockImage, Codec};

/// What decodes a block's stored bytes on the device.
#[derive(Clone, Copy, Debug)]
pub(super) enum Method {
    /// They are not compressed.
    Copy,
    Inflate,
    Lzw,
    Nvcomp(Format),
}

/// The settings that decide which blocks the device decodes. It needs no device.
#[derive(Clone, Copy, Debug)]
pub struct DecodePolicy {
    trust_sources: bool,
    deflate_needs_nvcomp: bool,
}

impl DecodePolicy {
    /// Reads `--trust-sources` and `--gpu-inflate`.
    pub fn new(settings: &Settings) -> Self {
        Self {
            trust_sources: settings.trust_sources,
            deflate_needs_nvcomp: settings.gpu_inflate == InflateChoice::Nvcomp,
        }
    }

    /// Whether our own kernels decode the image: unverified, and quickly enough for a tile to wait.
    pub fn has_kernel_for(self, image: &BlockImage) -> bool {
        !image.is_packed()
            && match image.codec {
                Codec::None | Codec::Lzw => true,
                Codec::Deflate => !self.deflate_needs_nvcomp,
                _ => false,
            }
    }

    /// Whether nvCOMP is to decode the block, once the CPU has verified it.
    pub fn awaits_verification(self, block: &Block) -> bool {
        let image = block.image();
        matches!(image.codec, Codec::Deflate | Codec::Zstd)
            && !self.has_kernel_for(image)
            && !image.is_packed()
            && block.is_at_hand()
            && block.is_unverified()
            && self.method(block, false).is_none()
    }

    /// With `prefers_nvcomp`, verified Deflate blocks go to nvCOMP although our kernel could take them.
    pub(super) fn method(self, block: &Block, prefers_nvcomp: bool) -> Option<Method> {
        let (image, verification) = (block.image(), block.verification());
        let is_plausible = block.decoded_len() <= MAX_BLOCK && block.check_claim().is_ok();
        if block.is_absent() || image.is_packed() || !block.is_at_hand() || !is_plausible {
            return None;
        }
        let has_checksum = matches!(verification, Verification::Checksum(_));
        let is_fit_for_nvcomp = has_checksum || self.trust_sources;
        match (image.codec, verification) {
            (_, Verification::Irregular | Verification::Refused) => None,
            (Codec::None, _) => (block.stored_len() >= block.decoded_len()).then_some(Method::Copy),
            // Writers often pad a short last strip, and only the CPU's decoders allow that.
            (_, Verification::Unverified) if block.rows() < image.block_height as usize => None,
            (Codec::Lzw, _) => Some(Method::Lzw),
            (Codec::Deflate, _)
                if self.deflate_needs_nvcomp || (prefers_nvcomp && has_checksum) =>
            {
                is_fit_for_nvcomp.then_some(Method::Nvcomp(Format::Deflate))
            }
            (Codec::Deflate, _) => Some(Method::Inflate),
            (Codec::Zstd, _) => is_fit_for_nvcomp.then_some(Method::Nvcomp(Format::Zstd)),
            _ => None,
        }
    }

    /// Whether a staged copy of the block may go to nvCOMP.
    pub(super) fn vouches_for(self, block: &Block, staged: &[u8]) -> bool {
        match block.verification() {
            Verification::Unverified => self.trust_sources,
            verification => verification == block.checksum(staged),
        }
    }
}
