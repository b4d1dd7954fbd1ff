//! Block codecs on the CPU. Each is strict: the length must be exact and any checksum must hold.

mod deflate;
mod jpeg;
mod lerc;
mod lzw;
mod packbits;
mod webp;
mod zstd;

use std::io::{self, BufRead, Read};

use crate::{BlockImage, DecodeError};

/// An xz header names its dictionary's size, which is then allocated.
const LZMA_MEMORY_KIB: u32 = 256 << 10;

/// A TIFF compression scheme.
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
}

/// What a successful decode says about the stored bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Soundness {
    /// Exactly one stream of exactly the right length.
    Regular,
    /// The pixels are right, but there is padding or an old variant of the format.
    Irregular,
}

/// The cause, in words, of a block's failure to decode.
type Decoded = Result<Soundness, String>;

/// What a block must decode to.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape<'a> {
    pub(crate) image: &'a BlockImage,
    pub(crate) rows: usize,
}

impl Shape<'_> {
    pub(crate) fn len(self) -> usize {
        self.rows * self.image.stored_row_bytes()
    }

    /// A short last strip may be padded to the height of the others.
    fn padded_len(self) -> usize {
        (self.image.block_height as usize).saturating_mul(self.image.stored_row_bytes())
    }

    /// Whether a picture codec's own header describes this block.
    fn check_size(self, width: usize, height: usize) -> Result<(), String> {
        let (due_width, most_rows) =
            (self.image.block_width as usize, self.image.block_height as usize);
        if width == due_width && (self.rows..=most_rows).contains(&height) {
            return Ok(());
        }
        Err(format!("it holds {width} x {height} pixels, not {due_width} x {}", self.rows))
    }
}

impl Codec {
    /// Every codec.
    pub const ALL: [Self; 9] = [
        Self::None,
        Self::Deflate,
        Self::Zstd,
        Self::Lzw,
        Self::PackBits,
        Self::Lzma,
        Self::Jpeg,
        Self::WebP,
        Self::Lerc,
    ];

    /// The name in metrics, messages and descriptions.
    pub fn name(self) -> &'static str {
        ["none", "deflate", "zstd", "lzw", "packbits", "lzma", "jpeg", "webp", "lerc"]
            [self as usize]
    }

    pub(crate) fn tag(self) -> u16 {
        [1, 8, 50000, 5, 32773, 34925, 7, 50001, 34887][self as usize]
    }

    pub(crate) fn from_tag(tag: u64) -> Result<Self, DecodeError> {
        let name = match tag {
            32946 => return Ok(Self::Deflate),
            2..=4 => " (CCITT fax)",
            6 => " (old-style JPEG)",
            33003..=33005 | 34712 => " (JPEG 2000)",
            50002 | 52546 => " (JPEG XL)",
            _ => "",
        };
        Self::ALL.into_iter().find(|codec| u64::from(codec.tag()) == tag).ok_or_else(|| {
            let known = Self::ALL.map(Self::name).join(", ");
            DecodeError::Unsupported(format!("compression {tag}{name}; these are read: {known}"))
        })
    }

    /// Whether it yields plain bytes, which can be read as a stream.
    pub(crate) fn is_byte_stream(self) -> bool {
        !matches!(self, Self::Jpeg | Self::WebP | Self::Lerc)
    }

    /// The most bytes that one stored byte can stand for.
    pub(crate) fn best_compression(self) -> usize {
        match self {
            Self::None => 1,
            Self::PackBits => 64,
            Self::Deflate => 1032,
            Self::Lzw => 4096,
            Self::Zstd | Self::Lzma => 1 << 16,
            Self::Jpeg | Self::WebP | Self::Lerc => usize::MAX,
        }
    }

    /// Fills `out`, which is `shape.len()` long.
    pub(crate) fn decode(self, stored: &[u8], shape: Shape<'_>, out: &mut [u8]) -> Decoded {
        let whole = match self {
            Self::None => return copy(stored, out),
            Self::Jpeg => return jpeg::decode(stored, shape, out),
            Self::WebP => return webp::decode(stored, shape, out),
            Self::Lerc => return lerc::decode(stored, shape, out),
            Self::Deflate => deflate::decode_regular(stored, out),
            Self::Zstd => zstd::decode_regular(stored, out),
            Self::Lzw => lzw::decode_regular(stored, out),
            Self::PackBits | Self::Lzma => false,
        };
        if whole {
            return Ok(Soundness::Regular);
        }
        // The slower streaming decoders take the irregular forms, and say what is wrong with the rest.
        let mut stream = self.stream(stored).map_err(describe)?;
        stream.read_exact(out).map_err(describe)?;
        expect_end(stream, shape.padded_len() - shape.len())?;
        Ok(Soundness::Irregular)
    }

    /// A decoder that needs little memory whatever the block's size.
    pub(crate) fn stream<'a>(
        self,
        stored: impl BufRead + Send + 'a,
    ) -> io::Result<Box<dyn Read + Send + 'a>> {
        Ok(match self {
            Self::None => Box::new(stored),
            Self::Deflate => Box::new(flate2::bufread::ZlibDecoder::new(stored)),
            Self::Zstd => Box::new(::zstd::Decoder::with_buffer(stored)?.single_frame()),
            Self::Lzw => Box::new(lzw::Stream::new(stored)?),
            Self::PackBits => Box::new(packbits::Stream::new(stored)),
            Self::Lzma => {
                Box::new(lzma_rust2::XzReader::new_mem_limit(stored, false, LZMA_MEMORY_KIB))
            }
            Self::Jpeg | Self::WebP | Self::Lerc => return Err(io::ErrorKind::Unsupported.into()),
        })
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
pub(crate) fn describe(error: io::Error) -> String {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => "its data ends too soon".into(),
        _ => error.to_string(),
    }
}

fn copy(stored: &[u8], out: &mut [u8]) -> Decoded {
    let due = out.len();
    out.copy_from_slice(
        stored.get(..due).ok_or_else(|| format!("it has {} bytes, not {due}", stored.len()))?,
    );
    Ok(Soundness::Regular)
}
