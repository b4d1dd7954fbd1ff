//! Lays a VRT out as arrays of blocks: its full resolution, and the overviews that its files provide.

use std::sync::Arc;

use tilery_config::{Excess, Limits, written_size};

use super::compose::{Composition, Placed};
use super::document::{Layout, VirtualBand};
use super::window::Mapping;
use crate::array::{BlockTable, ByteRange};
use crate::codec::{BilevelParams, ByteOrder, JpegParams};
use crate::format::Arrays;
use crate::{
    BlockImage, Codec, CodecChain, DecodeError, Predictor, Raster, RemoteBytes, SampleType, Source,
};

const BLOCK_SIDE: u32 = 512;
/// Blocks are made larger to stay below this many, and smaller to stay below this size.
const MAX_BLOCKS: u64 = 1 << 22;
const MAX_BLOCK_BYTES: usize = 16 << 20;
/// Strips are made lower to stay below this many pixels, each of which takes 32 bytes to compose.
const MAX_STRIP_PIXELS: u64 = 1 << 20;
/// The first level that is this small is the last.
const LAST_LEVEL_SIDE: u32 = 256;
/// An overview whose blocks would each open more files than this is left to be built once.
const MAX_SOURCES_OF_BLOCK: u32 = 64;
/// Pixels beyond this many times those of the files count towards `--max-inflated`.
const MAX_PLAUSIBLE_ENLARGEMENT: f64 = 64.0;

/// Stands for the remote files of a VRT as the source of its blocks, which are then fetched ahead.
#[derive(Debug)]
struct RemoteMembers;

impl RemoteBytes for RemoteMembers {
    fn read(&self, _: u64, _: &mut [u8]) -> Result<usize, DecodeError> {
        Err(DecodeError::Unsupported("reading the stored bytes of a VRT's block".into()))
    }

    fn has_changed(&self) -> bool {
        false
    }
}

struct Builder<'a> {
    layout: &'a Layout,
    files: Arc<[Arc<Raster>]>,
    source: Arc<Source>,
}

pub(super) fn arrays(
    layout: &Layout,
    file: &Arc<Source>,
    files: &[Arc<Raster>],
    limits: &Limits,
) -> Result<Arrays, DecodeError> {
    let source = if files.iter().any(|file| file.full().source().remote().is_some()) {
        Source::from_remote(&file.path().to_string_lossy(), file.size(), Arc::new(RemoteMembers))
    } else {
        Arc::clone(file)
    };
    let (builder, mut arrays) =
        (Builder { layout, files: files.into(), source }, Arrays::default());
    let mut finest_steps = Vec::new();
    for size in builder.level_sizes() {
        let placed = builder.place(&layout.bands, size);
        if arrays.images.is_empty() {
            builder.check_enlargement(&placed, limits)?;
            finest_steps = builder.steps_by_file(&placed);
        } else if builder
            .steps_by_file(&placed)
            .iter()
            .zip(&finest_steps)
            .any(|(now, full)| *now > 1.5 * full.max(1.0))
        {
            // Some file has no overview for this level.
            break;
        }
        let (image, most_sources) = builder.array(&layout.bands, layout.sample, size, placed)?;
        if most_sources > MAX_SOURCES_OF_BLOCK && !arrays.images.is_empty() {
            break;
        }
        arrays.images.push(image);
        if let Some(mask) = &layout.mask {
            let placed = builder.place(mask, size);
            builder.check_enlargement(&placed, limits)?;
            arrays.masks.push(builder.array(mask, SampleType::U8, size, placed)?.0);
        }
    }
    Ok(arrays)
}

impl Builder<'_> {
    /// The sizes that levels may have: as in GDAL those of a lone file of the same size, or else halves.
    fn level_sizes(&self) -> Vec<(u32, u32)> {
        let sizes = self
            .files
            .iter()
            .flat_map(|file| &file.levels)
            .map(|level| (level.image.width, level.image.height));
        if self.files.len() == 1 && sizes.clone().next() == Some(self.layout.size) {
            return sizes.collect();
        }
        let half = |&(width, height): &(u32, u32)| {
            (width.max(height) > LAST_LEVEL_SIDE).then_some((width.div_ceil(2), height.div_ceil(2)))
        };
        std::iter::successors(Some(self.layout.size), half).collect()
    }

    fn place(&self, bands: &[VirtualBand], size: (u32, u32)) -> Vec<Placed> {
        let sources = bands.iter().enumerate().flat_map(|(band, virtual_band)| {
            virtual_band
                .sources
                .iter()
                .enumerate()
                .map(move |(index, source)| (band, index, source))
        });
        let placed = sources.filter_map(|(band, index, source)| {
            let mapping =
                Mapping::new(&self.files[source.file], source.windows?, self.layout.size, size)?;
            Some(Placed { band, source: index, file: source.file, mapping })
        });
        placed.collect()
    }

    /// For each file, the most pixels that are read of it along one of the VRT's.
    fn steps_by_file(&self, placed: &[Placed]) -> Vec<f64> {
        let mut steps = vec![0.0_f64; self.files.len()];
        for Placed { file, mapping, .. } in placed {
            steps[*file] = steps[*file].max(mapping.axes[0].step.min(mapping.axes[1].step));
        }
        steps
    }

    /// Refuses a VRT that makes vast work of small files, by enlarging or repeating them.
    fn check_enlargement(&self, placed: &[Placed], limits: &Limits) -> Result<(), Excess> {
        let painted = |placed: &Placed| {
            placed
                .mapping
                .axes
                .iter()
                .map(|axis| axis.painted.len() as f64 * axis.step.max(1.0))
                .product::<f64>()
        };
        let stored = |file: &Arc<Raster>| {
            let image = file.full();
            // A VRT within a VRT has had its own allowance.
            let allowance = if file.members.is_empty() { MAX_PLAUSIBLE_ENLARGEMENT } else { 4.0 };
            f64::from(image.width) * f64::from(image.height) * f64::from(image.bands) * allowance
        };
        let samples =
            placed.iter().map(painted).sum::<f64>() - self.files.iter().map(stored).sum::<f64>();
        let bytes = (samples * self.layout.sample.bytes() as f64) as usize;
        let size = written_size(bytes);
        limits
            .max_inflated()
            .check(bytes, format_args!("the VRT makes {size} by enlarging or repeating its files"))
    }

    /// One level's array, and the most sources that any band has in one block.
    fn array(
        &self,
        bands: &Arc<[VirtualBand]>,
        sample: SampleType,
        (width, height): (u32, u32),
        placed: Vec<Placed>,
    ) -> Result<(BlockImage, u32), DecodeError> {
        // Bands of different files have blocks of their own, so that only those in use are read.
        let files =
            |band: &VirtualBand| band.sources.iter().map(|source| source.file).collect::<Vec<_>>();
        let planar = bands.iter().any(|band| files(band) != files(&bands[0]));
        let is_striped = |placed: &Placed| {
            let image = &self.files[placed.file].levels[placed.mapping.level].image;
            image.has_strips && image.width > 2 * BLOCK_SIDE
        };
        let mut image = BlockImage {
            width,
            height,
            block_width: width,
            block_height: height,
            bands: bands.len() as u32,
            planar,
            sample,
            codecs: CodecChain {
                compression: Codec::Vrt,
                jpeg: JpegParams::default(),
                bilevel: BilevelParams::default(),
                is_shuffled: false,
                has_lz4_or_zstd_inside: false,
                byte_order: ByteOrder::Little,
                predictor: Predictor::None,
                bits: 8 * sample.bytes() as u32,
            },
            // Over files in long strips a VRT has strips too, and so is retiled once as they would be.
            has_strips: placed.iter().any(is_striped),
            fill: 0,
            table: BlockTable::new(&self.source),
        };
        choose_block_size(&mut image)?;
        let composition = Composition::new(bands, &self.files, placed, &image);
        let counts = composition.sources_of_blocks(&image);
        // Nothing is read from these ranges. Limits and budgets take them as the blocks' stored sizes.
        let len = image.block_bytes() as u64;
        let range = |(&count, index): (&u32, u64)| {
            let is_absent = count == 0 && self.has_plain_background(bands);
            ByteRange { offset: index * len, len: if is_absent { 0 } else { len } }
        };
        let ranges = counts.iter().zip(0..).map(range).collect();
        image.table.compose(ranges, composition);
        let most_sources = counts.into_iter().max().unwrap_or(0) / image.block_bands();
        Ok((image, most_sources))
    }

    /// Whether the pixels that no source paints have the value that absent blocks are filled with.
    fn has_plain_background(&self, bands: &Arc<[VirtualBand]>) -> bool {
        let nodata = self.layout.meaning.nodata.filter(|_| Arc::ptr_eq(bands, &self.layout.bands));
        let fill =
            super::compose::stored(nodata.map_or(0.0, crate::Nodata::to_f64), self.layout.sample);
        bands.iter().all(|band| {
            let background = if band.becomes_nan.is_some() { f64::NAN } else { band.background };
            background == fill || (background.is_nan() && fill.is_nan())
        })
    }
}

fn choose_block_size(image: &mut BlockImage) -> Result<(), Excess> {
    let count = |image: &BlockImage| {
        u64::from(image.blocks_across())
            * u64::from(image.blocks_down())
            * u64::from(image.planes())
    };
    let sides = [BLOCK_SIDE, 1024, 2048, 256, 128, 64, 32, 16, 8, 4, 2, 1];
    for has_strips in [image.has_strips, false] {
        for side in sides {
            image.has_strips = has_strips;
            image.block_width = if has_strips { image.width } else { side.min(image.width) };
            image.block_height = side.min(image.height);
            let pixels = u64::from(image.block_width) * u64::from(image.block_height);
            let is_small = image.block_bytes() <= MAX_BLOCK_BYTES
                && (!has_strips || pixels <= MAX_STRIP_PIXELS);
            if is_small && count(image) <= MAX_BLOCKS {
                return Ok(());
            }
        }
    }
    let (BlockImage { width, height, bands, .. }, size) = (image, written_size(MAX_BLOCK_BYTES));
    Err(Excess(format!(
        "the VRT has {width} x {height} pixels of {bands} bands, and the limit is {MAX_BLOCKS} blocks of {size}"
    )))
}
