//! Which blocks the device may decode, and with what.
//!
//! Our kernels are safe on any bytes, and verify as they decode. nvCOMP is undefined on corrupt
//! input, so it gets only the very bytes that have been verified before.

use std::sync::Arc;

use tilery_config::{InflateChoice, Settings};
use tilery_gpu::nvcomp::Format;

use super::chunks::{MAX_BLOSC_BYTES, MAX_ZSTD_BYTES, StreamKind};
use crate::array::{MAX_BLOCK, Verification};
use crate::{Block, BlockImage, Codec, DecodeError};

/// What decodes a block's stored bytes on the device.
#[derive(Clone, Copy, Debug)]
pub(super) enum Method {
    /// The bytes are not compressed.
    Copy,
    Inflate,
    Lzw,
    /// One stream, for a kernel that only cubes use.
    Stream(StreamKind),
    Blosc,
    Nvcomp(Format),
}

/// The settings that decide which blocks the device decodes. Usable without a device.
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

    /// Whether our kernels decode the array, which needs no verification and is fast enough for a
    /// tile to wait for.
    pub fn has_kernel_for(self, image: &BlockImage) -> bool {
        let codecs = &image.codecs;
        !image.is_packed()
            && match codecs.compression {
                Codec::None | Codec::Lzw | Codec::Lz4 => true,
                Codec::Deflate | Codec::Gzip => !self.deflate_needs_nvcomp,
                // A cube's step is rarely seen twice, so nvCOMP would hardly ever get its chunks.
                Codec::Zstd => image.is_supplied() && image.block_bytes() <= MAX_ZSTD_BYTES,
                Codec::Blosc => {
                    codecs.has_lz4_or_zstd_inside
                        && !codecs.is_shuffled
                        && image.block_bytes() <= MAX_BLOSC_BYTES
                }
                _ => false,
            }
    }

    /// Whether nvCOMP is to decode the block, once the CPU has verified it.
    pub fn awaits_verification(self, block: &Block) -> bool {
        let image = block.image();
        matches!(image.codecs.compression, Codec::Deflate | Codec::Zstd)
            && !self.has_kernel_for(image)
            && !image.is_packed()
            && block.is_local_or_fetched()
            && block.is_unverified()
            && self.method(block, false).is_none()
    }

    /// If only nvCOMP decodes the image's Deflate, checks its verified blocks with zlib's rules now,
    /// so that no batch has to.
    pub fn confirm_ahead(self, image: &Arc<BlockImage>) -> Result<(), DecodeError> {
        let is_deflate = image.codecs.compression == Codec::Deflate && !image.is_packed();
        if is_deflate && self.deflate_needs_nvcomp { image.confirm_blocks() } else { Ok(()) }
    }

    /// How the device may decode the block, if at all. With `prefers_nvcomp`, verified Deflate goes
    /// to nvCOMP although our kernel could decode it.
    pub(super) fn method(self, block: &Block, prefers_nvcomp: bool) -> Option<Method> {
        let (image, verification) = (block.image(), block.verification());
        let is_plausible = block.decoded_len() <= MAX_BLOCK && block.check_plausible().is_ok();
        if block.is_absent() || image.is_packed() || !block.is_local_or_fetched() || !is_plausible {
            return None;
        }
        let has_checksum = matches!(verification, Verification::Checksum(_));
        let is_fit_for_nvcomp = has_checksum || self.trust_sources;
        let has_kernel = self.has_kernel_for(image);
        match (image.codecs.compression, verification) {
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
            (Codec::Lz4, _) => Some(Method::Stream(StreamKind::Lz4)),
            (Codec::Gzip, _) if has_kernel => Some(Method::Stream(StreamKind::Gzip)),
            (Codec::Blosc, _) if has_kernel => Some(Method::Blosc),
            (Codec::Zstd, _) if has_kernel => Some(Method::Stream(StreamKind::Zstd)),
            (Codec::Zstd, _) => is_fit_for_nvcomp.then_some(Method::Nvcomp(Format::Zstd)),
            _ => None,
        }
    }

    /// Whether a staged copy of the block may go to nvCOMP.
    pub(super) fn vouches_for(self, block: &Block, staged: &[u8]) -> bool {
        match block.verification() {
            Verification::Unverified => self.trust_sources,
            _ => block.confirm(staged),
        }
    }
}

#[cfg(test)]
mod tests {
    use tempfile::NamedTempFile;

    use super::*;
    use crate::array::{BlockTable, ByteRange};
    use crate::codec::{ByteOrder, JpegParams};
    use crate::{CodecChain, Predictor, SampleType, Source};

    const POLICY: DecodePolicy = DecodePolicy { trust_sources: false, deflate_needs_nvcomp: true };
    /// Enough matches of 258 bytes for the last to reach back by distance symbol 29.
    const MATCHES: usize = 97;
    static PLAIN: [u8; 1 + 258 * MATCHES] = [0; _];

    /// A zlib stream of [`PLAIN`] in fixed Huffman codes, whose last match has these symbols.
    fn stream_ending_with(length_symbol: u32, distance_symbol: u32) -> Vec<u8> {
        let mut bits = Vec::new();
        let mut put =
            |code: u32, len: u32| bits.extend((0..len).rev().map(|bit| (code >> bit & 1) as u8));
        // The header of a final fixed block, and a literal 0.
        put(0b110, 3);
        put(0x30, 8);
        for (length, distance) in
            [(285, 0); MATCHES - 1].into_iter().chain([(length_symbol, distance_symbol)])
        {
            put(0xc0 + length - 280, 8);
            put(distance, 5);
            put(0, if distance >= 29 { 13 } else { 0 });
        }
        // The end of the block.
        put(0, 7);
        let bytes = bits.chunks(8).map(|byte| byte.iter().rfold(0, |sum, bit| sum << 1 | bit));
        let checksum = libdeflater::adler32(&PLAIN).to_be_bytes();
        [0x78, 0x01].into_iter().chain(bytes).chain(checksum).collect()
    }

    /// The one block of an array whose file is just `stream`, after libdeflate has accepted it.
    fn verified_block(stream: &[u8]) -> (Block, NamedTempFile) {
        let file = NamedTempFile::new().unwrap();
        std::fs::write(&file, stream).unwrap();
        let mut image = BlockImage {
            width: PLAIN.len() as u32,
            height: 1,
            block_width: PLAIN.len() as u32,
            block_height: 1,
            bands: 1,
            planar: false,
            sample: SampleType::U8,
            codecs: CodecChain {
                compression: Codec::Deflate,
                jpeg: JpegParams::default(),
                bilevel: crate::codec::BilevelParams::default(),
                is_shuffled: false,
                has_lz4_or_zstd_inside: false,
                byte_order: ByteOrder::Little,
                predictor: Predictor::None,
                bits: 8,
            },
            has_strips: false,
            fill: 0,
            table: BlockTable::new(&Source::new(file.path()).unwrap()),
        };
        image.set_block_ranges(vec![ByteRange { offset: 0, len: stream.len() as u64 }]).unwrap();
        let block = Arc::new(image).block(0, 0, 0);
        assert_eq!(block.decode().unwrap().bytes(), PLAIN);
        assert_eq!(block.verification(), block.checksum(stream));
        (block, file)
    }

    #[test]
    fn deflate_with_reserved_symbols_never_reaches_nvcomp() {
        for (length, distance) in [(286, 0), (287, 0), (285, 30), (285, 31)] {
            let stream = stream_ending_with(length, distance);
            let (block, _file) = verified_block(&stream);
            assert!(!POLICY.vouches_for(&block, &stream), "{length}, {distance}");
            POLICY.confirm_ahead(block.image()).unwrap();
            assert!(!POLICY.vouches_for(&block, &stream), "{length}, {distance}");
        }
    }

    #[test]
    fn conforming_deflate_is_confirmed_once_and_only_for_its_own_bytes() {
        let [stream, other] = [29, 0].map(|distance| stream_ending_with(285, distance));
        let (block, _file) = verified_block(&other);
        assert!(POLICY.vouches_for(&block, &other));

        let (block, _file) = verified_block(&stream);
        POLICY.confirm_ahead(block.image()).unwrap();
        let confirmed = block.verification();
        assert_ne!(confirmed, block.checksum(&stream));
        block.decode().unwrap();
        assert_eq!(block.verification(), confirmed);
        assert!(POLICY.vouches_for(&block, &stream) && !POLICY.vouches_for(&block, &other));
    }
}
