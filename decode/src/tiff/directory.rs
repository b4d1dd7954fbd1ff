//! Turns a directory's tags into a [`BlockImage`], checking every number that decoding relies on.

use std::sync::Arc;

use tilery_config::{Excess, Limits};

use super::{Tags, tag};
use crate::array::{BlockTable, ByteRange, MAX_SIDE};
use crate::codec::{BilevelParams, ByteOrder, FaxCode, JpegParams};
use crate::{BlockImage, Codec, CodecChain, DecodeError, Predictor, SampleType, Source};

/// Long uncompressed strips are read as shorter ones of about this size.
const RAW_STRIP_BYTES: usize = 1 << 20;
/// JPEG tables are copied in front of every block, and normally hold a few hundred bytes.
const MAX_JPEG_TABLES: usize = 64 << 10;
const PHOTOMETRIC_YCBCR: u64 = 6;
/// The value in the Compression tag of each codec that is read.
pub(super) const COMPRESSIONS: [(Codec, u16); 10] = [
    (Codec::None, 1),
    (Codec::Deflate, 8),
    (Codec::Zstd, 50000),
    (Codec::Lzw, 5),
    (Codec::PackBits, 32773),
    (Codec::Lzma, 34925),
    (Codec::Jpeg, 7),
    (Codec::WebP, 50001),
    (Codec::Lerc, 34887),
    (Codec::Ccitt, 4),
];

/// An image's relation to the file's first one. The numbers are TIFF's subfile flags.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A page at full resolution.
    Full = 0,
    /// A reduced copy.
    Overview = 1,
    /// The mask of the full image.
    Mask = 4,
    /// The mask of the overview of the same size.
    OverviewMask = 5,
}

impl Role {
    pub(super) fn from_flags(flags: u64) -> Self {
        match flags & 5 {
            0 => Self::Full,
            1 => Self::Overview,
            4 => Self::Mask,
            _ => Self::OverviewMask,
        }
    }

    pub(super) fn is_mask(self) -> bool {
        matches!(self, Self::Mask | Self::OverviewMask)
    }
}

pub(super) fn read_image(
    tags: &mut Tags<'_>,
    source: &Arc<Source>,
    byte_order: ByteOrder,
    limits: &Limits,
) -> Result<BlockImage, DecodeError> {
    let width = side(tags.integer(tag::WIDTH)?, "width")?;
    let height = side(tags.integer(tag::HEIGHT)?, "height")?;
    let bands = tags.integer(tag::SAMPLES_PER_PIXEL)?.unwrap_or(1);
    if !(1..=u16::MAX.into()).contains(&bands) {
        return Err(DecodeError::Damaged(format!("it claims {bands} bands")));
    }
    limits.max_bands().check(bands as usize, format_args!("it has {bands} bands"))?;
    let (sample, bits) = sample_type(tags)?;
    let compression = tags.integer(tag::COMPRESSION)?.unwrap_or(1);
    let codec = codec_of(compression)?;
    let tile_width = tags.integer(tag::TILE_WIDTH)?;
    let (block_width, block_height) = if tile_width.is_some() {
        (side(tile_width, "tile width")?, side(tags.integer(tag::TILE_HEIGHT)?, "tile height")?)
    } else {
        let rows = tags.integer(tag::ROWS_PER_STRIP)?.unwrap_or(u64::MAX).min(height.into());
        (width, side(Some(rows), "strip height")?)
    };
    let (mut offsets, mut lengths) =
        (tags.integers(tag::TILE_OFFSETS)?, tags.integers(tag::TILE_LENGTHS)?);
    if offsets.is_empty() {
        (offsets, lengths) =
            (tags.integers(tag::STRIP_OFFSETS)?, tags.integers(tag::STRIP_LENGTHS)?);
    }
    let is_lowest_bit_first = tags.integer(tag::FILL_ORDER)? == Some(2);
    if is_lowest_bit_first && codec != Codec::Ccitt {
        return Err(DecodeError::Unsupported(
            "bits stored lowest first (FillOrder 2) outside CCITT; rewrite the file as a COG"
                .into(),
        ));
    }
    let mut image = BlockImage {
        width,
        height,
        block_width,
        block_height,
        bands: bands as u32,
        planar: bands > 1 && tags.integer(tag::PLANAR)? == Some(2),
        sample,
        codecs: CodecChain {
            compression: codec,
            is_shuffled: false,
            has_lz4_or_zstd_inside: false,
            byte_order,
            predictor: predictor(tags, codec, sample, bits)?,
            jpeg: JpegParams {
                is_ycbcr: tags.integer(tag::PHOTOMETRIC)? == Some(PHOTOMETRIC_YCBCR),
                tables: tags.bytes(tag::JPEG_TABLES)?,
            },
            bilevel: BilevelParams {
                code: fax_code(tags, compression)?,
                is_lowest_bit_first,
                as_grey: false,
            },
            bits,
        },
        has_strips: tile_width.is_none(),
        fill: 0,
        table: BlockTable::new(source),
    };
    check_encoding(&image)?;
    // Sparse files mark an absent block with an offset or a length of 0.
    let range = |(offset, len)| ByteRange { offset, len: if offset == 0 { 0 } else { len } };
    image.set_block_ranges(offsets.into_iter().zip(lengths).map(range).collect())?;
    split_raw_strips(&mut image)?;
    Ok(image)
}

fn codec_of(code: u64) -> Result<Codec, DecodeError> {
    let name = match code {
        32946 => return Ok(Codec::Deflate),
        2 | 3 => return Ok(Codec::Ccitt),
        6 => " (old-style JPEG)",
        33003..=33005 | 34712 => " (JPEG 2000)",
        50002 | 52546 => " (JPEG XL)",
        _ => "",
    };
    let entry = COMPRESSIONS.iter().find(|entry| u64::from(entry.1) == code);
    entry.map(|entry| entry.0).ok_or_else(|| {
        let known = COMPRESSIONS.map(|(codec, _)| codec.name()).join(", ");
        DecodeError::Unsupported(format!("compression {code}{name}; these are read: {known}"))
    })
}

fn fax_code(tags: &mut Tags<'_>, compression: u64) -> Result<FaxCode, DecodeError> {
    Ok(match compression {
        2 => FaxCode::Huffman,
        3 if tags.integer(tag::GROUP_3_OPTIONS)?.unwrap_or(0) & 1 == 0 => FaxCode::Group3,
        3 => FaxCode::Group3TwoDimensional,
        _ => FaxCode::Group4,
    })
}

fn side(value: Option<u64>, name: &str) -> Result<u32, DecodeError> {
    match value {
        Some(value @ 1..=MAX_SIDE) => Ok(value as u32),
        None | Some(0) => Err(DecodeError::Damaged(format!("an image has no {name}"))),
        Some(value) => {
            Err(Excess(format!("it has a {name} of {value} pixels, and the limit is {MAX_SIDE}"))
                .into())
        }
    }
}

fn sample_type(tags: &mut Tags<'_>) -> Result<(SampleType, u32), DecodeError> {
    use SampleType::{F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};
    let (widths, formats) =
        (tags.integers(tag::BITS_PER_SAMPLE)?, tags.integers(tag::SAMPLE_FORMAT)?);
    let (bits, format) =
        (widths.first().copied().unwrap_or(1), formats.first().copied().unwrap_or(1));
    if widths.iter().any(|&other| other != bits) || formats.iter().any(|&other| other != format) {
        return Err(DecodeError::Unsupported(
            "bands of differing types; all must have the same".into(),
        ));
    }
    let by_width =
        |types: [SampleType; 4]| types[(bits.div_ceil(8).next_power_of_two().ilog2()) as usize];
    let sample = match (format, bits) {
        (1 | 4, 1..=64) => by_width([U8, U16, U32, U64]),
        (2, 1..=64) => by_width([I8, I16, I32, I64]),
        (3, 16 | 24 | 32) => F32,
        (3, 64) => F64,
        _ => {
            let kind = if matches!(format, 5 | 6) {
                "complex numbers".into()
            } else {
                format!("sample format {format}")
            };
            return Err(DecodeError::Unsupported(format!(
                "{kind} of {bits} bits; integers of 1 to 64 bits and floats of 16, 24, 32 or 64 are read"
            )));
        }
    };
    Ok((sample, bits as u32))
}

fn predictor(
    tags: &mut Tags<'_>,
    codec: Codec,
    sample: SampleType,
    bits: u32,
) -> Result<Predictor, DecodeError> {
    // As in libtiff, the tag means nothing under the other codecs.
    let applies = matches!(codec, Codec::Deflate | Codec::Zstd | Codec::Lzw | Codec::Lzma);
    match tags.integer(tag::PREDICTOR)?.filter(|_| applies).unwrap_or(1) {
        1 => Ok(Predictor::None),
        2 if matches!(bits, 8 | 16 | 32 | 64) => Ok(Predictor::Horizontal),
        3 if sample.is_float() => Ok(Predictor::FloatingPoint),
        other => Err(DecodeError::Unsupported(format!(
            "predictor {other} on {bits}-bit samples of {}; 2 needs 8, 16, 32 or 64 bits and 3 needs floats",
            sample.name()
        ))),
    }
}

fn check_encoding(image: &BlockImage) -> Result<(), DecodeError> {
    let (codec, bits) = (image.codecs.compression.name(), image.codecs.bits);
    let fault = match image.codecs.compression {
        Codec::Jpeg | Codec::WebP if bits != 8 => {
            format!("{codec} with {bits}-bit samples; only 8-bit is read")
        }
        Codec::Jpeg if image.codecs.jpeg.tables.len() > MAX_JPEG_TABLES => {
            format!("JPEG tables of {} bytes", image.codecs.jpeg.tables.len())
        }
        Codec::Ccitt if (bits, image.bands) != (1, 1) => format!(
            "{codec} with {} bands of {bits} bits; it holds one band of one bit",
            image.bands
        ),
        Codec::Lerc if image.is_packed() => format!("{codec} with {bits}-bit samples"),
        _ if image.codecs.jpeg.is_ycbcr
            && (image.codecs.compression != Codec::Jpeg || image.block_bands() != 3) =>
        {
            "YCbCr other than in pixel-interleaved JPEG; rewrite the file as RGB".into()
        }
        _ => return Ok(()),
    };
    Err(DecodeError::Unsupported(fault))
}

/// Splits an uncompressed image of one giant strip for each plane into short strips, whose offsets
/// follow by arithmetic, so that it needs no rewriting.
fn split_raw_strips(image: &mut BlockImage) -> Result<(), DecodeError> {
    let (row_bytes, height) = (image.stored_row_bytes() as u64, image.height);
    let rows = (RAW_STRIP_BYTES as u64 / row_bytes).max(1) as u32;
    let is_one_strip = image.has_strips && image.block_height == height;
    if image.codecs.compression != Codec::None || !is_one_strip || height <= rows {
        return Ok(());
    }
    let planes: Vec<_> = (0..image.planes()).map(|plane| image.table.locate(plane).1).collect();
    let total = planes.iter().fold(0, |sum: u64, plane| sum.saturating_add(plane.len));
    // Planes that share their bytes would multiply the table.
    if planes.iter().any(|plane| plane.len / row_bytes < height.into())
        || total / 2 > image.source().size()
    {
        return Ok(());
    }
    let strips = planes.iter().flat_map(|plane| {
        (0..height).step_by(rows as usize).map(move |row| ByteRange {
            offset: plane.offset + u64::from(row) * row_bytes,
            len: u64::from(rows.min(height - row)) * row_bytes,
        })
    });
    image.block_height = rows;
    image.set_block_ranges(strips.collect())
}
