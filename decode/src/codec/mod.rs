//! Block codecs on the CPU. Each is strict: the length must be exact and any checksum must hold.

pub(crate) mod blosc;
mod ccitt;
mod chain;
mod deflate;
mod jpeg;
mod lerc;
pub(crate) mod lz4;
mod lzw;
mod packbits;
mod predictor;
mod shuffle;
mod unpack;
mod webp;
mod zstd;

use std::io::{self, BufRead, Read};

pub(crate) use self::ccitt::{BilevelParams, FaxCode};
pub use self::chain::CodecChain;
pub(crate) use self::chain::{BlockShape, ByteOrder};
pub(crate) use self::deflate::is_conforming_zlib;
pub(crate) use self::jpeg::JpegParams;
pub use self::predictor::Predictor;
pub use self::shuffle::unshuffle;

/// An xz header names its dictionary's size, which is then allocated.
const LZMA_MEMORY_KIB: u32 = 256 << 10;

/// A compression scheme.
#[expect(missing_docs, reason = "the variants are the schemes' names")]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    None,
    Deflate,
    Zstd,
    Lzw,
    PackBits,
    Lzma,
    Jpeg,
    WebP,
    Lerc,
    Ccitt,
    Jpeg2000,
    /// No compression of its own: blocks are composed from those of other files.
    Vrt,
    Gzip,
    /// One LZ4 block after its decoded length, as in Zarr.
    Lz4,
    Blosc,
    /// Any of GRIB's packings, which its reader decodes.
    Grib,
}

/// What a successful decode says about the stored bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Regularity {
    /// Exactly one stream of exactly the right length.
    Regular,
    /// The pixels are right, but the stream is padded or of an old variant.
    Irregular,
}

impl Regularity {
    fn of(is_regular: bool) -> Self {
        if is_regular { Self::Regular } else { Self::Irregular }
    }
}

/// The outcome of decoding a block. The error is the cause, for a message.
type Decoded = Result<Regularity, String>;

impl Codec {
    /// Every codec.
    pub const ALL: [Self; 16] = [
        Self::None,
        Self::Deflate,
        Self::Zstd,
        Self::Lzw,
        Self::PackBits,
        Self::Lzma,
        Self::Jpeg,
        Self::WebP,
        Self::Lerc,
        Self::Ccitt,
        Self::Jpeg2000,
        Self::Vrt,
        Self::Gzip,
        Self::Lz4,
        Self::Blosc,
        Self::Grib,
    ];

    /// The name in metrics, messages and descriptions.
    pub fn name(self) -> &'static str {
        [
            "none", "deflate", "zstd", "lzw", "packbits", "lzma", "jpeg", "webp", "lerc", "ccitt",
            "jpeg2000", "vrt", "gzip", "lz4", "blosc", "grib",
        ][self as usize]
    }

    /// Whether the codec yields plain bytes, which can be read as a stream.
    pub(crate) fn is_byte_stream(self) -> bool {
        let is_image = matches!(self, Self::Jpeg | Self::WebP | Self::Lerc | Self::Jpeg2000);
        !is_image && !matches!(self, Self::Vrt | Self::Lz4 | Self::Blosc | Self::Grib)
    }

    /// The most bytes that one stored byte can decode to.
    pub(crate) fn max_compression_ratio(self) -> usize {
        match self {
            Self::None | Self::Vrt => 1,
            Self::PackBits => 64,
            Self::Lz4 => 255,
            Self::Deflate | Self::Gzip => 1032,
            Self::Lzw => 4096,
            Self::Zstd | Self::Lzma | Self::Blosc => 1 << 16,
            Self::Jpeg | Self::WebP | Self::Lerc | Self::Ccitt | Self::Jpeg2000 | Self::Grib => {
                usize::MAX
            }
        }
    }

    /// A decoder that needs little memory whatever the block's size, if it needs no parameters.
    pub(crate) fn stream<'a>(
        self,
        stored: impl BufRead + Send + 'a,
    ) -> io::Result<Box<dyn Read + Send + 'a>> {
        Ok(match self {
            Self::None => Box::new(stored),
            Self::Deflate => Box::new(flate2::bufread::ZlibDecoder::new(stored)),
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(stored)),
            Self::Zstd => Box::new(::zstd::Decoder::with_buffer(stored)?.single_frame()),
            Self::Lzw => Box::new(lzw::Stream::new(stored)?),
            Self::PackBits => Box::new(packbits::Stream::new(stored)),
            Self::Lzma => {
                Box::new(lzma_rust2::XzReader::new_mem_limit(stored, false, LZMA_MEMORY_KIB))
            }
            _ => return Err(io::ErrorKind::Unsupported.into()),
        })
    }

    /// Decompresses bytes whose decoded length is not known, but is at most `max_len`. The error is
    /// the cause, for a message.
    pub fn decompress(self, stored: &[u8], max_len: usize) -> Result<Vec<u8>, String> {
        let too_long = || format!("it decodes to over {max_len} bytes");
        let len = match self {
            Self::Lz4 => lz4::split(stored)?.0,
            Self::Blosc => blosc::Frame::parse(stored)?.decoded_len,
            _ => {
                let (stream, mut out) = (self.stream(stored).map_err(describe)?, Vec::new());
                stream.take(max_len as u64 + 1).read_to_end(&mut out).map_err(describe)?;
                return if out.len() > max_len { Err(too_long()) } else { Ok(out) };
            }
        };
        if len > max_len {
            return Err(too_long());
        }
        let decode = if self == Self::Lz4 { lz4::decode } else { blosc::decode };
        let mut out = vec![0; len];
        decode(stored, &mut out).map(|()| out)
    }
}

/// Reads a stream to its end, where its checksum is, allowing `padding` bytes before it.
pub(crate) fn expect_end(stream: impl Read, padding: usize) -> Result<(), String> {
    match io::copy(&mut stream.take(padding as u64 + 1), &mut io::sink()).map_err(describe)? {
        extra if extra <= padding as u64 => Ok(()),
        _ => Err("it decodes to more bytes than the block holds".into()),
    }
}

#[expect(clippy::needless_pass_by_value, reason = "it is an argument of `map_err`")]
fn describe(error: io::Error) -> String {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => "its data ends too soon".into(),
        _ => error.to_string(),
    }
}
