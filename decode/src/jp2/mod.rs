//! The JPEG 2000 reader (ITU-T T.800), for JP2 files and raw codestreams.
//!
//! Each wavelet resolution is an array, whose blocks are windows of it: whole tiles of the file
//! where those are small, and parts of one where they are large. A window's bytes are scattered
//! through the file, so they are first gathered (`codestream`), and then decoded (`codec`).

mod bands;
mod boxes;
mod codec;
mod codestream;
mod coding;
mod georeference;
mod index;
mod markers;
mod packet;
mod parts;
mod reader;
mod rect;

use std::fmt::Display;
use std::sync::Arc;

use tilery_config::{Excess, Limits};

use self::boxes::Boxes;
pub use self::codec::Gathered;
use self::codec::{Output, Window};
use self::codestream::Codestream;
pub(crate) use self::reader::Reader;
use self::rect::Rect;
use crate::array::{BlockTable, ByteRange, MAX_SIDE};
use crate::codec::{BilevelParams, ByteOrder, JpegParams};
use crate::format::{Arrays, Header};
use crate::{
    Bands, Block, BlockImage, Codec, CodecChain, DecodeError, Fetched, Predictor, RasterFormat,
    Source,
};

/// JP2 files and raw codestreams.
pub(crate) const FORMAT: RasterFormat = RasterFormat {
    driver: "JP2OpenJPEG",
    extensions: &["jp2", "j2k", "j2c", "jpx", "jpf"],
    world_file_suffixes: &[".j2w", ".jp2w", ".jkw", ".j2kw", ".wld"],
    has_signature: |head| {
        matches!(head, [0, 0, 0, 12, b'j', b'P', b' ', b' ', ..] | [0xff, 0x4f, 0xff, 0x51, ..])
    },
    open,
};

const CONVERT: &str = "convert the file with `gdal_translate -of COG in.jp2 out.tif`";
/// As in GDAL, the first level that is this small is the last.
const LAST_LEVEL_SIDE: usize = 128;
/// A window also decodes the code-blocks around it, so smaller windows of a large tile waste more.
const MAX_BLOCK_SIDE: u64 = 1024;
/// Smaller tiles are read several to a block.
const MIN_BLOCK_SIDE: u64 = 64;
/// Blocks are made smaller where many bands would exceed this.
const MAX_BLOCK_SAMPLES: u64 = 8 << 20;
/// Blocks that need no bytes of the file to account for them, and blocks in all.
const MAX_UNBACKED_BLOCKS: u64 = 1 << 14;
const MAX_BLOCKS: u64 = 1 << 22;

/// One resolution of a codestream, as the source of an array's blocks.
#[derive(Debug)]
pub(crate) struct Resolution {
    codestream: Arc<Codestream>,
    /// How many times the full resolution is halved.
    level: u8,
    /// An alpha band whose bit depth is not that of the colours, and the colours' maximum.
    stretched_alpha: Option<(usize, i32)>,
}

fn open(source: &Arc<Source>, limits: &Limits) -> Result<Header, DecodeError> {
    let reader = Reader::new(source);
    let boxes = Boxes::read(&reader, source.size())?;
    let missing = || DecodeError::Truncated("it has no JPEG 2000 codestream".into());
    let codestream = Codestream::open(&reader, boxes.codestream.clone().ok_or_else(missing)?)?;
    let (count, image) = (codestream.layout.components.len(), codestream.layout.image);
    limits.max_bands().check(count, format_args!("it has {count} bands"))?;
    let side = image.width().max(image.height());
    if side as u64 > MAX_SIDE {
        let excess = format!("it has a side of {side} pixels, and the limit is {MAX_SIDE}");
        return Err(Excess(excess).into());
    }
    let bands = bands::read_bands(&boxes, &codestream)?;
    let images = arrays(source, &Arc::new(codestream), &bands)?;
    let georeference = georeference::read_georeference(boxes, limits);
    Ok(Header { arrays: Arrays { images, masks: Vec::new() }, bands, georeference })
}

/// The full resolution, and the reduced ones that serve as its overviews.
fn arrays(
    source: &Arc<Source>,
    codestream: &Arc<Codestream>,
    bands: &Bands,
) -> Result<Vec<BlockImage>, DecodeError> {
    let (layout, sample) = (&codestream.layout, bands::sample_type(&codestream.layout)?);
    let depth = |band: u32| layout.components[band as usize].bits;
    let bits = bands.values().into_iter().map(depth).max().unwrap_or(1);
    let stretched_alpha = bands.alpha.filter(|&alpha| depth(alpha) != bits && bits <= 16);
    let stretched_alpha = stretched_alpha.map(|alpha| (alpha as usize, (1 << bits) - 1));
    let count = layout.components.len() as u64;
    let max_side = MAX_BLOCK_SIDE.min(1 << (MAX_BLOCK_SAMPLES / count).isqrt().ilog2());
    // A reduced resolution blends values, which a palette's indices do not allow.
    let levels = if bands.palette.is_some() { 0 } else { codestream.coding.levels() };
    let mut images = Vec::new();
    for level in 0..=levels {
        let bounds = layout.image.reduced(level);
        if bounds.is_empty() {
            break;
        }
        let block_side = |tile: u64, image: usize| {
            let tile = tile.div_ceil(1 << level);
            (MIN_BLOCK_SIDE.next_multiple_of(tile).min(max_side) as u32).min(image as u32)
        };
        let mut table = BlockTable::new(source);
        table.resolution =
            Some(Resolution { codestream: Arc::clone(codestream), level, stretched_alpha });
        images.push(BlockImage {
            width: bounds.width() as u32,
            height: bounds.height() as u32,
            block_width: block_side(layout.tile_size.0, bounds.width()),
            block_height: block_side(layout.tile_size.1, bounds.height()),
            bands: count as u32,
            planar: false,
            sample,
            codecs: CodecChain {
                compression: Codec::Jpeg2000,
                jpeg: JpegParams::default(),
                bilevel: BilevelParams::default(),
                is_shuffled: false,
                has_lz4_or_zstd_inside: false,
                byte_order: ByteOrder::Little,
                predictor: Predictor::None,
                bits,
            },
            has_strips: false,
            fill: 0,
            table,
        });
        if bounds.width().max(bounds.height()) <= LAST_LEVEL_SIDE {
            break;
        }
    }
    share_out_bytes(&mut images, codestream)?;
    Ok(images)
}

/// Gives each block a range of the codestream in proportion to its pixels, coarsest level first.
/// Nothing is decoded from these ranges; limits and budgets take them as the blocks' stored sizes.
fn share_out_bytes(images: &mut [BlockImage], codestream: &Codestream) -> Result<(), DecodeError> {
    let count =
        |image: &BlockImage| u64::from(image.blocks_across()) * u64::from(image.blocks_down());
    let pixels = |image: &BlockImage| u128::from(image.block_width * image.block_height);
    let (start, bytes) = (codestream.data.start, codestream.data.end - codestream.data.start);
    let (blocks, limit) =
        (images.iter().map(count).sum::<u64>(), MAX_BLOCKS.min(MAX_UNBACKED_BLOCKS + bytes));
    if blocks > limit {
        return Err(DecodeError::TooLarge(Excess(format!(
            "its {bytes} bytes of JPEG 2000 make {blocks} blocks, and the limit is {limit}; {CONVERT}"
        ))));
    }
    let total: u128 = images.iter().map(|image| u128::from(count(image)) * pixels(image)).sum();
    let (offset_at, mut done) = (|done| start + (u128::from(bytes) * done / total) as u64, 0);
    for image in images.iter_mut().rev() {
        let range = |_| {
            let offset = offset_at(done);
            done += pixels(image);
            ByteRange { offset, len: (offset_at(done) - offset).max(1) }
        };
        let ranges = (0..count(image)).map(range).collect();
        image.set_block_ranges(ranges)?;
    }
    Ok(())
}

impl Resolution {
    fn window(&self, block: &Block) -> Window {
        let (layout, image, (_, column, row)) =
            (&self.codestream.layout, block.image(), block.position());
        let (all, size) = (
            layout.image.reduced(self.level),
            (image.block_width.into(), image.block_height.into()),
        );
        let bounds = Rect::cell((column.into(), row.into()), size).moved((all.x0, all.y0));
        let tile = Rect::cell((0, 0), layout.tile_size).reduced(self.level);
        let splits_tiles = tile.width().min(all.width()) > bounds.width()
            || tile.height().min(all.height()) > bounds.height();
        Window { level: self.level, bounds: bounds.intersection(all), splits_tiles }
    }

    /// Decodes one of this resolution's blocks into zeroed samples, reading what was not fetched.
    pub(crate) fn decode(&self, block: &Block, bytes: &mut [u8]) -> Result<(), DecodeError> {
        let (row_bytes, sample_bytes) = (block.image().row_bytes(), block.image().sample.bytes());
        let mut output =
            Output { bytes, row_bytes, sample_bytes, stretched_alpha: self.stretched_alpha };
        let window = self.window(block);
        let mut decode =
            |gathered: &Gathered| gathered.decode(&self.codestream.layout, window, &mut output);
        match block.fetched.as_deref() {
            Some(Fetched::Gathered(gathered)) => decode(gathered),
            _ => self
                .codestream
                .gather(&[window], &Reader::new(block.source()))?
                .iter()
                .try_for_each(decode),
        }
    }
}

/// Reads the bytes of those of `blocks` that are windows of one JPEG 2000 file.
pub(crate) fn gather(blocks: &[Block]) -> Result<Vec<Gathered>, DecodeError> {
    let scattered = || {
        blocks.iter().filter_map(|block| Some((block, block.image().table.resolution.as_ref()?)))
    };
    let Some((first, resolution)) = scattered().next() else { return Ok(Vec::new()) };
    let windows: Vec<_> = scattered().map(|(block, resolution)| resolution.window(block)).collect();
    resolution.codestream.gather(&windows, &Reader::new(first.source()))
}

/// Decodes a codestream of one component, such as a GRIB field's, which must fill `out`.
pub fn decode_codestream(stored: &[u8], out: &mut [u32]) -> Result<(), DecodeError> {
    let reader = Reader::in_memory(stored);
    let codestream = Codestream::open(&reader, 0..stored.len() as u64)?;
    let (layout, bounds) = (&codestream.layout, codestream.layout.image);
    let (bands, width, height) = (layout.components.len(), bounds.width(), bounds.height());
    if bands != 1 || width.checked_mul(height) != Some(out.len()) {
        let found = format_args!("{bands} bands of {width} x {height} pixels");
        return Err(damaged(format_args!("it has {found}, not {} values", out.len())));
    }
    bands::sample_type(layout)?;
    let window = Window { level: 0, bounds, splits_tiles: false };
    let (bytes, sample_bytes) = (bytemuck::cast_slice_mut(out), size_of::<u32>());
    let mut output =
        Output { bytes, row_bytes: width * sample_bytes, sample_bytes, stretched_alpha: None };
    let gathered = codestream.gather(&[window], &reader)?;
    gathered.iter().try_for_each(|gathered| gathered.decode(layout, window, &mut output))
}

fn damaged(cause: impl Display) -> DecodeError {
    DecodeError::Damaged(format!("its JPEG 2000 data is corrupt: {cause}"))
}

fn unsupported(feature: &str) -> DecodeError {
    DecodeError::Unsupported(format!("JPEG 2000 with {feature}; {CONVERT}"))
}
