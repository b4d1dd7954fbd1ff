//! Turns a directory's tags into an [`BlockImage`], checking every number that decoding relies on.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use tilery_config::{Excess, Limits};

use super::{Tags, tag};
use crate::{BlockImage, Codec, DecodeError, Predictor, SampleType, Source};

/// Source coordinates are fixed-point numbers with room for this many pixels a side.
const LONGEST_SIDE: u64 = 1 << 27;
/// Long uncompressed strips are read as shorter ones of about this size.
const RAW_STRIP_BYTES: usize = 1 << 20;
/// They are put before every block, and hold a few hundred bytes.
const MAX_JPEG_TABLES: usize = 64 << 10;
/// No codec needs more than this many times a block's own bytes, and room for its headers.
const WORST_COMPRESSION: u64 = 4;
const HEADER_BYTES: u64 = 1 << 20;
const PHOTOMETRIC_YCBCR: u64 = 6;

/// What an image is to the file's first one. The numbers are TIFF's flags.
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

    pub(crate) fn is_mask(self) -> bool {
        matches!(self, Self::Mask | Self::OverviewMask)
    }
}

pub(super) fn read_image(
    tags: &mut Tags<'_>,
    source: &Arc<Source>,
    big_endian: bool,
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
    let codec = Codec::from_tag(tags.integer(tag::COMPRESSION)?.unwrap_or(1))?;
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
    if tags.integer(tag::FILL_ORDER)? == Some(2) {
        return Err(DecodeError::Unsupported(
            "bits stored lowest first (FillOrder 2); rewrite the file as a COG".into(),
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
        codec,
        bits,
        id: BlockImage::next_id(),
        source: Arc::clone(source),
        tiled: tile_width.is_some(),
        predictor: predictor(tags, codec, sample, bits)?,
        big_endian,
        ycbcr: tags.integer(tag::PHOTOMETRIC)? == Some(PHOTOMETRIC_YCBCR),
        jpeg_tables: tags.bytes(tag::JPEG_TABLES)?,
        fill: 0,
        offsets,
        lengths,
        verifications: Vec::new(),
    };
    check_encoding(&image)?;
    check_blocks(&mut image)?;
    shorten_raw_strips(&mut image);
    image.verifications.resize_with(image.offsets.len(), AtomicU64::default);
    Ok(image)
}

fn side(value: Option<u64>, name: &str) -> Result<u32, DecodeError> {
    match value {
        Some(value @ 1..=LONGEST_SIDE) => Ok(value as u32),
        None | Some(0) => Err(DecodeError::Damaged(format!("an image has no {name}"))),
        Some(value) => Err(Excess(format!(
            "it has a {name} of {value} pixels, and the limit is {LONGEST_SIDE}"
        ))
        .into()),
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
    let (codec, bits) = (image.codec.name(), image.bits);
    let fault = match image.codec {
        Codec::Jpeg | Codec::WebP if bits != 8 => {
            format!("{codec} with {bits}-bit samples; only 8-bit is read")
        }
        Codec::Jpeg if image.jpeg_tables.len() > MAX_JPEG_TABLES => {
            format!("JPEG tables of {} bytes", image.jpeg_tables.len())
        }
        Codec::Lerc if image.is_packed() => format!("{codec} with {bits}-bit samples"),
        _ if image.ycbcr && (image.codec != Codec::Jpeg || image.block_bands() != 3) => {
            "YCbCr other than in pixel-interleaved JPEG; rewrite the file as RGB".into()
        }
        _ => return Ok(()),
    };
    Err(DecodeError::Unsupported(fault))
}

fn check_blocks(image: &mut BlockImage) -> Result<(), DecodeError> {
    let due = u128::from(image.blocks_across())
        * u128::from(image.blocks_down())
        * u128::from(image.planes());
    let listed = image.offsets.len().min(image.lengths.len());
    if (listed as u128) < due || due >= u32::MAX.into() {
        let (width, height) = (image.width, image.height);
        return Err(DecodeError::Damaged(format!(
            "its {width} x {height} image lists {listed} of its {due} blocks"
        )));
    }
    image.offsets.truncate(due as usize);
    image.lengths.truncate(due as usize);
    let size = image.source.size();
    let longest =
        (image.block_bytes() as u64).saturating_mul(WORST_COMPRESSION).saturating_add(HEADER_BYTES);
    for (index, (&offset, length)) in image.offsets.iter().zip(&mut image.lengths).enumerate() {
        let end = offset.saturating_add(*length);
        if offset == 0 {
            *length = 0;
        } else if *length > 0 && end > size {
            return Err(DecodeError::Cut(format!(
                "block {index} ends at byte {end}, but the file has {size}"
            )));
        }
        *length = longest.min(*length);
    }
    Ok(())
}

/// Rows of an uncompressed strip can be found by arithmetic, so one giant strip needs no rewriting.
fn shorten_raw_strips(image: &mut BlockImage) {
    let (row_bytes, strip_rows) = (image.stored_row_bytes() as u64, image.block_height);
    let rows = (RAW_STRIP_BYTES as u64 / row_bytes).max(1) as u32;
    // Planes that share their bytes would multiply the table.
    let whole = image.lengths.iter().all(|&length| length / row_bytes >= u64::from(strip_rows))
        && image.lengths.iter().fold(0, |sum: u64, &own| sum.saturating_add(own)) / 2
            <= image.source.size();
    if image.codec != Codec::None
        || image.tiled
        || strip_rows != image.height
        || strip_rows <= rows
        || !whole
    {
        return;
    }
    let starts = image
        .offsets
        .iter()
        .flat_map(|&plane| (0..strip_rows).step_by(rows as usize).map(move |row| (plane, row)));
    (image.offsets, image.lengths) = starts
        .map(|(plane, row)| {
            (plane + u64::from(row) * row_bytes, u64::from(rows.min(strip_rows - row)) * row_bytes)
        })
        .unzip();
    image.block_height = rows;
}
