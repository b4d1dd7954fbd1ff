//! The steps from a block's stored bytes to its samples.

use std::io::{self, BufRead, Read};

use super::unpack::unpack_rows;
use super::{
    BilevelParams, Codec, Decoded, JpegParams, Predictor, Regularity, blosc, ccitt, deflate,
    describe, expect_end, jpeg, lerc, lz4, lzw, unshuffle, webp, zstd,
};
use crate::SampleType;
use crate::device::decodes_frame;

/// How an array's blocks are decoded. The steps run in the order of the fields.
#[derive(Debug)]
pub struct CodecChain {
    /// The compression.
    pub compression: Codec,
    /// Used only by [`Codec::Jpeg`].
    pub(crate) jpeg: JpegParams,
    /// Used only for samples of one bit.
    pub(crate) bilevel: BilevelParams,
    /// Whether the samples' bytes are stored in planes, as by HDF5's shuffle filter.
    pub(crate) is_shuffled: bool,
    /// Used only by [`Codec::Blosc`]: whether the metadata names a compressor that the GPU decodes.
    pub has_lz4_or_zstd_inside: bool,
    pub(crate) byte_order: ByteOrder,
    pub(crate) predictor: Predictor,
    /// Bits in a stored sample. Fewer than its type has are unpacked to that type.
    pub bits: u32,
}

/// The order of the bytes in a stored sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ByteOrder {
    Little,
    Big,
}

/// The rows that a block must decode to.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BlockShape {
    pub(crate) width: usize,
    pub(crate) rows: usize,
    /// The height of a whole block, to which a short last strip may be padded.
    pub(crate) padded_rows: usize,
    pub(crate) bands: usize,
    pub(crate) sample: SampleType,
    /// Bytes in a row after decompression and before unpacking.
    pub(crate) stored_row_bytes: usize,
}

impl BlockShape {
    pub(super) fn row_bytes(self) -> usize {
        self.width * self.bands * self.sample.bytes()
    }

    pub(super) fn padded_len(self) -> usize {
        self.padded_rows.saturating_mul(self.stored_row_bytes)
    }

    /// Checks the size in an image codec's header against the block's.
    pub(super) fn check_size(self, width: usize, height: usize) -> Result<(), String> {
        if width == self.width && (self.rows..=self.padded_rows).contains(&height) {
            return Ok(());
        }
        Err(format!("it holds {width} x {height} pixels, not {} x {}", self.width, self.rows))
    }
}

impl CodecChain {
    /// A chain that only decompresses. Its `bits` are set by [`crate::BlockImage::supplied`].
    pub fn plain(compression: Codec) -> Self {
        Self::of_chunks(compression, SampleType::U8, false, false)
    }

    /// The chain of a cube's chunks.
    pub fn of_chunks(
        compression: Codec,
        sample: SampleType,
        is_shuffled: bool,
        is_big_endian: bool,
    ) -> Self {
        Self {
            compression,
            jpeg: JpegParams::default(),
            bilevel: BilevelParams::default(),
            is_shuffled: is_shuffled && sample.bytes() > 1,
            has_lz4_or_zstd_inside: false,
            byte_order: if is_big_endian { ByteOrder::Big } else { ByteOrder::Little },
            predictor: Predictor::None,
            bits: 8 * sample.bytes() as u32,
        }
    }

    /// Decodes a chunk of any shape, which must fill `out`. The error is the cause, for a message.
    pub fn decode_chunk(
        &self,
        stored: &[u8],
        sample: SampleType,
        out: &mut [u8],
    ) -> Result<(), String> {
        let (width, stored_row_bytes) = (out.len() / sample.bytes(), out.len());
        let shape =
            BlockShape { width, rows: 1, padded_rows: 1, bands: 1, sample, stored_row_bytes };
        self.decode(stored, shape, out).map(drop)
    }

    /// Whether stored samples are narrower than `sample`, with rows padded to whole bytes.
    pub(crate) fn is_packed(&self, sample: SampleType) -> bool {
        self.bits as usize != 8 * sample.bytes()
    }

    /// Decodes a whole block into `out`.
    pub(crate) fn decode(&self, stored: &[u8], shape: BlockShape, out: &mut [u8]) -> Decoded {
        self.decode_with(shape, out, |rows| self.decompress(stored, shape, rows))
    }

    /// A decoder of a block's stored rows that needs little memory whatever the block's size.
    pub(crate) fn stream<'a>(
        &self,
        stored: impl BufRead + Send + 'a,
        shape: BlockShape,
    ) -> io::Result<Box<dyn Read + Send + 'a>> {
        match self.compression {
            Codec::Ccitt => Ok(Box::new(ccitt::Stream::new(self.bilevel, stored, shape)?)),
            codec => codec.stream(stored),
        }
    }

    /// Decodes the next rows of a [`Self::stream`] into `out`.
    pub(crate) fn read_rows(
        &self,
        stream: &mut dyn Read,
        shape: BlockShape,
        out: &mut [u8],
    ) -> Result<(), String> {
        self.decode_with(shape, out, |rows| stream.read_exact(rows).map_err(describe))
    }

    /// Runs `decompress`, which fills stored rows, and then the rest of the chain.
    fn decode_with<T>(
        &self,
        shape: BlockShape,
        out: &mut [u8],
        decompress: impl FnOnce(&mut [u8]) -> Result<T, String>,
    ) -> Result<T, String> {
        if self.is_packed(shape.sample) {
            let mut packed = vec![0; shape.rows * shape.stored_row_bytes];
            decompress(&mut packed).inspect(|_| unpack_rows(self, shape, &packed, out))
        } else if self.is_shuffled {
            let mut shuffled = vec![0; out.len()];
            decompress(&mut shuffled).inspect(|_| {
                unshuffle(shape.sample.bytes(), &shuffled, out);
                self.restore_rows(shape, out);
            })
        } else {
            decompress(out).inspect(|_| self.restore_rows(shape, out))
        }
    }

    /// Undoes the byte order and the predictor on rows of whole-byte samples.
    pub(super) fn restore_rows(&self, shape: BlockShape, rows: &mut [u8]) {
        let size = self.bits as usize / 8;
        // The floating-point predictor's byte planes have one order in any file.
        if self.byte_order == ByteOrder::Big
            && size > 1
            && self.predictor != Predictor::FloatingPoint
        {
            // With the size known, the compiler vectorises the loop.
            match size {
                2 => rows.as_chunks_mut::<2>().0.iter_mut().for_each(|bytes| bytes.reverse()),
                4 => rows.as_chunks_mut::<4>().0.iter_mut().for_each(|bytes| bytes.reverse()),
                _ => rows.chunks_exact_mut(size).for_each(<[u8]>::reverse),
            }
        }
        self.predictor.undo(rows, shape.stored_row_bytes, size, shape.bands);
    }

    fn decompress(&self, stored: &[u8], shape: BlockShape, out: &mut [u8]) -> Decoded {
        let is_regular = match self.compression {
            Codec::None => return copy(stored, out),
            Codec::Jpeg => return jpeg::decode(&self.jpeg, stored, shape, out),
            Codec::WebP => return webp::decode(stored, shape, out),
            Codec::Lerc => return lerc::decode(stored, shape, out),
            Codec::Ccitt => return ccitt::decode(self.bilevel, stored, shape, out),
            Codec::Jpeg2000 => return Err("JPEG 2000 is not decoded from one range".into()),
            Codec::Vrt => return Err("a VRT's block has no stored bytes".into()),
            Codec::Grib => return Err("a GRIB field is decoded with its grid".into()),
            Codec::Lz4 => return lz4::decode(stored, out).map(|()| Regularity::Regular),
            Codec::Blosc => {
                blosc::decode(stored, out)?;
                return Ok(Regularity::of(decodes_frame(stored, out.len())));
            }
            Codec::Gzip => deflate::decode_gzip(stored, out),
            Codec::Deflate => deflate::decode_regular(stored, out),
            Codec::Zstd => zstd::decode_regular(stored, out),
            Codec::Lzw => lzw::decode_regular(stored, out),
            Codec::PackBits | Codec::Lzma => false,
        };
        if is_regular {
            return Ok(Regularity::Regular);
        }
        // The slower streaming decoders accept irregular blocks, and explain damaged ones.
        let mut stream = self.stream(stored, shape).map_err(describe)?;
        stream.read_exact(out).map_err(describe)?;
        expect_end(stream, shape.padded_len() - out.len())?;
        Ok(Regularity::Irregular)
    }
}

fn copy(stored: &[u8], out: &mut [u8]) -> Decoded {
    let len = out.len();
    let too_short = || format!("it has {} bytes, not {len}", stored.len());
    out.copy_from_slice(stored.get(..len).ok_or_else(too_short)?);
    Ok(Regularity::Regular)
}
