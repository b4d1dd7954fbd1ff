//! Builds the tiles and overviews that a raster lacks, in a derived file.

mod cascade;
mod reduce;

use std::io::{BufWriter, Write};
use std::path::Path;
use std::sync::Arc;

use tilery_config::{Excess, Limits, Quota};

use self::cascade::Cascade;
use self::reduce::Reducer;
use crate::raster::assemble_levels;
use crate::tiff::{BuiltArray, overview_writer, read_arrays};
use crate::{
    BlockImage, Codec, DecodeError, Encoding, Level, Predictor, Raster, ReaderSlot, SampleType,
    Source,
};

/// An image whose sides are no longer than this is cheap to read whole.
const MAX_SIDE_WITHOUT_OVERVIEWS: u32 = 1024;
/// Overviews are added until one is this small. Shrinking a larger one would skip whole rows of it.
const LAST_OVERVIEW_SIDE: u32 = 128;
/// A tile that touches a larger block decodes far more than it shows.
const MAX_GOOD_BLOCK: usize = 32 << 20;
/// Overviews further apart than this leave tiles that read too much of the finer one.
const MAX_OVERVIEW_STEP: f64 = 8.5;
/// Tiles are made lower when a row of them would be larger than this.
const ROW_OF_TILES_BYTES: usize = 64 << 20;
/// The most memory that the lowest row of tiles, or a row of the source's blocks, may need.
const MAX_ROW_OF_BLOCKS: usize = 2 << 30;
/// The size of the smallest level of a pyramid with thumbnails.
const THUMBNAIL_SIDE: u32 = 32;

/// How an overview's pixel comes from four of the level above.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OverviewMethod {
    /// One of the four, at random. No value is invented, and values and nodata keep their shares.
    Sample,
    /// The mean of the pixels that have data.
    Mean,
    /// The commonest of the pixels that have data. Rare values vanish, so this suits only `mode`
    /// resampling.
    Mode,
}

impl OverviewMethod {
    /// Every method.
    pub const ALL: [Self; 3] = [Self::Sample, Self::Mean, Self::Mode];

    /// The method's name in the names of derived files.
    pub fn name(self) -> &'static str {
        ["sample", "mean", "mode"][self as usize]
    }
}

/// Which overviews to build.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pyramid {
    /// How overview pixels are made.
    pub method: OverviewMethod,
    /// Whether to go on far below a tile's size, for a file that is one of many in a tile.
    pub thumbnails: bool,
}

/// What is built from one of the file's levels.
#[derive(Debug)]
struct Step<'a> {
    from: &'a Level,
    /// Whether the level itself is retiled.
    copy: bool,
    /// How many levels, each half the size of the one before, are added below it.
    halvings: u32,
}

impl Step<'_> {
    /// The size and reduction of each level, starting with the source's own.
    fn levels(&self) -> impl Iterator<Item = ((u32, u32), (f64, f64))> {
        let Level { image, reduction, .. } = self.from;
        (0..=self.halvings).map(move |halvings| {
            let factor = 1 << halvings;
            let size = (image.width.div_ceil(factor), image.height.div_ceil(factor));
            (size, (reduction.0 * f64::from(factor), reduction.1 * f64::from(factor)))
        })
    }

    fn built_levels(&self) -> impl Iterator<Item = ((u32, u32), (f64, f64))> {
        self.levels().skip(usize::from(!self.copy))
    }
}

impl Raster {
    /// Whether the full-resolution level is in long strips or huge blocks, and so must be retiled.
    pub fn needs_retiling(&self) -> bool {
        needs_retiling(&self.levels[0])
    }

    /// Whether the raster must be retiled, or has too few overviews for `pyramid`.
    pub fn needs_pyramid(&self, pyramid: Pyramid) -> bool {
        self.steps(pyramid).iter().any(|step| step.built_levels().next().is_some())
    }

    /// The arrays that are read to build the missing levels.
    pub fn pyramid_inputs(&self, pyramid: Pyramid) -> impl Iterator<Item = &Arc<BlockImage>> {
        let steps = self.steps(pyramid).into_iter();
        steps
            .filter(|step| step.built_levels().next().is_some())
            .flat_map(|step| step.from.images())
    }

    /// This raster with the levels kept at `path`, which are built first if they are not there.
    /// `device` decodes the blocks that it can for that.
    pub fn with_pyramid(
        &self,
        pyramid: Pyramid,
        path: &Path,
        quota: &Quota,
        device: Option<&ReaderSlot>,
    ) -> Result<Self, DecodeError> {
        if path.exists() {
            if let Ok(raster) = self.open_pyramid(pyramid, path) {
                return Ok(raster);
            }
            std::fs::remove_file(path).ok();
        }
        self.build_pyramid(pyramid, path, quota, device)?;
        self.open_pyramid(pyramid, path)
    }

    fn steps(&self, pyramid: Pyramid) -> Vec<Step<'_>> {
        let (small, smallest) = if pyramid.thumbnails {
            (2 * THUMBNAIL_SIDE, THUMBNAIL_SIDE)
        } else {
            (MAX_SIDE_WITHOUT_OVERVIEWS, LAST_OVERVIEW_SIDE)
        };
        let halvings = |level: &Level, next: Option<&Level>| match next {
            _ if side(level) <= small => 0,
            None => side(level).div_ceil(smallest).next_power_of_two().ilog2(),
            Some(next) => {
                let ratio = f64::from(side(level)) / f64::from(side(next));
                if ratio > MAX_OVERVIEW_STEP { (ratio / 1.5).log2() as u32 } else { 0 }
            }
        };
        let steps = self.levels.iter().enumerate();
        steps
            .map(|(index, from)| Step {
                from,
                copy: needs_retiling(from),
                halvings: halvings(from, self.levels.get(index + 1)),
            })
            .collect()
    }

    fn open_pyramid(&self, pyramid: Pyramid, path: &Path) -> Result<Self, DecodeError> {
        let arrays = read_arrays(&Source::new(path)?, &Limits::default())?;
        let mut built = assemble_levels(arrays, self.bands.nodata).into_iter();
        let mut raster = self.clone();
        raster.levels.clear();
        for step in self.steps(pyramid) {
            raster.levels.extend((!step.copy).then(|| step.from.clone()));
            for (size, reduction) in step.built_levels() {
                let pixel_type =
                    |level: &Level| (level.image.bands, level.image.sample, level.mask.is_some());
                let fits = |level: &Level| {
                    (level.image.width, level.image.height) == size
                        && pixel_type(level) == pixel_type(step.from)
                };
                let level = built.next().filter(fits).ok_or_else(|| {
                    DecodeError::Damaged("its stored overviews do not fit it".into())
                })?;
                raster.levels.push(Level {
                    reduction,
                    is_built: reduction != step.from.reduction,
                    ..level
                });
            }
        }
        Ok(raster)
    }

    fn build_pyramid(
        &self,
        pyramid: Pyramid,
        path: &Path,
        quota: &Quota,
        device: Option<&ReaderSlot>,
    ) -> Result<(), DecodeError> {
        let steps: Vec<_> = self
            .steps(pyramid)
            .into_iter()
            .filter(|step| step.built_levels().next().is_some())
            .collect();
        let mut entries = Vec::new();
        self.check_building(&steps.iter().flat_map(|step| step.from.images()).collect::<Vec<_>>())?;
        for step in &steps {
            let present_width = present_width(step.from);
            check_memory(&step.from.image, present_width)?;
            for (size, _) in step.built_levels() {
                let block = block_size(&step.from.image, size, present_width);
                for (image, is_mask) in step.from.images().zip([false, true]) {
                    let (bands, sample) = (image.bands, image.sample);
                    let (bits, predictor) =
                        (8 * sample.bytes() as u32, Predictor::best_for(sample));
                    let encoding =
                        Encoding { block, bands, sample, bits, codec: Codec::Zstd, predictor };
                    entries.push(BuiltArray { size, encoding, is_mask });
                }
            }
        }
        self.check_block_count(&entries)?;
        let reducer = Reducer::new(self, pyramid.method);
        let file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        let mut writer = overview_writer(BufWriter::new(quota.meter(file.as_file())), &entries)?;
        let mut entries = entries.iter().map(|entry| entry.encoding).enumerate();
        for step in &steps {
            let mut cascade = Cascade::new(step.from, &reducer, tile_side(&step.from.image));
            for (index, (size, _)) in step.levels().enumerate() {
                let images = if index == 0 && !step.copy { 0 } else { step.from.images().count() };
                cascade.add_level(size, entries.by_ref().take(images).collect());
            }
            cascade.run(&mut writer, device)?;
        }
        writer.finish()?.flush()?;
        file.as_file().sync_all()?;
        Ok(Source::keep_first(file, path)?)
    }

    /// Limits the number of built blocks, since even an absent one takes an entry in the table.
    fn check_block_count(&self, entries: &[BuiltArray]) -> Result<(), Excess> {
        let blocks = |BuiltArray { size, encoding, .. }: &BuiltArray| {
            size.0.div_ceil(encoding.block.0) as usize * size.1.div_ceil(encoding.block.1) as usize
        };
        let (count, size) = (entries.iter().map(blocks).sum::<usize>(), self.source().size());
        self.limits.max_built_blocks().check(
            count.saturating_sub(size as usize / 2),
            format_args!("its overviews would have {count} blocks for a file of {size} bytes"),
        )
    }
}

fn side(level: &Level) -> u32 {
    level.image.width.max(level.image.height)
}

fn needs_retiling(level: &Level) -> bool {
    let is_huge = |image: &BlockImage| {
        image.block_bytes() > MAX_GOOD_BLOCK && image.block_width.max(image.block_height) > 512
    };
    level.images().any(|image| {
        (image.has_strips && side(level) > MAX_SIDE_WITHOUT_OVERVIEWS) || is_huge(image)
    })
}

fn pixel_bytes(bands: u32, sample: SampleType) -> usize {
    bands as usize * sample.bytes()
}

/// The most pixel columns that present blocks cover in any one row.
fn present_width(level: &Level) -> u32 {
    let of_image = |image: &Arc<BlockImage>| {
        let counts = (0..image.blocks_down()).map(|row| image.present_in_row(row).count());
        counts.max().unwrap_or(0).saturating_mul(image.block_width as usize)
    };
    level.images().map(of_image).max().unwrap_or(0).min(level.image.width as usize) as u32
}

fn tile_side(from: &BlockImage) -> u32 {
    match pixel_bytes(from.bands, from.sample) {
        ..=32 => 256,
        33..=128 => 128,
        _ => 64,
    }
}

fn block_size(from: &BlockImage, (width, height): (u32, u32), present_width: u32) -> (u32, u32) {
    let (side, row_bytes) =
        (tile_side(from), pixel_bytes(from.bands, from.sample) * width.min(present_width) as usize);
    let affordable_rows = (ROW_OF_TILES_BYTES / row_bytes.max(1)).clamp(16, side as usize);
    (
        side.min(width.next_multiple_of(16)),
        height.next_multiple_of(16).min(1 << affordable_rows.ilog2()),
    )
}

fn check_memory(image: &BlockImage, present_width: u32) -> Result<(), Excess> {
    // A tile is decoded whole, however far it overhangs the image.
    let (width, rows) = if image.has_strips {
        (present_width, 16)
    } else {
        (present_width.next_multiple_of(image.block_width), image.block_height.max(16))
    };
    let bytes =
        (pixel_bytes(image.bands, image.sample) * width as usize).saturating_mul(rows as usize);
    if bytes > MAX_ROW_OF_BLOCKS {
        let (size, limit) = (bytes >> 20, MAX_ROW_OF_BLOCKS >> 20);
        return Err(Excess(format!(
            "building its overviews needs {size} MiB for one row of blocks, and the limit is {limit} MiB; rewrite it as a COG"
        )));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};
    use std::time::UNIX_EPOCH;

    use tilery_geo::{Affine, Crs};

    use super::*;
    use crate::{Description, ImageEntry, OpenOptions, Role, write_cog};

    const PYRAMID: Pyramid = Pyramid { method: OverviewMethod::Sample, thumbnails: true };

    fn raster_in(folder: &Path) -> Raster {
        let (size, sample, predictor) = ((256, 256), SampleType::U8, Predictor::None);
        let encoding =
            Encoding { block: size, bands: 1, sample, bits: 8, codec: Codec::None, predictor };
        let transform = Affine { a: 1.0, b: 0.0, c: 0.0, d: 0.0, e: -1.0, f: 0.0 };
        let georeference = Some((transform, Crs::web_mercator().to_geokeys()));
        let image = (ImageEntry { role: Role::Full, size, encoding }, vec![&[7; 256 * 256][..]]);
        let path = folder.join("source.tif");
        fs::write(
            &path,
            write_cog(&Description { georeference, ..Description::default() }, &[image]),
        )
        .unwrap();
        Raster::open(&Source::new(&path).unwrap(), &OpenOptions::default()).unwrap()
    }

    #[test]
    fn the_slower_of_two_builds_leaves_the_faster_ones_file_readable() {
        let (folder, quota) = (tempfile::tempdir().unwrap(), Quota::default());
        let (raster, path) = (raster_in(folder.path()), folder.path().join("levels.tif"));
        raster.build_pyramid(PYRAMID, &path, &quota, None).unwrap();
        // Both builds could otherwise end within one tick of the clock.
        File::open(&path).unwrap().set_modified(UNIX_EPOCH).unwrap();
        let faster = raster.open_pyramid(PYRAMID, &path).unwrap();
        raster.build_pyramid(PYRAMID, &path, &quota, None).unwrap();
        assert_eq!(faster.levels[1].image.source().check().ok(), Some(()));
        assert_eq!(folder.path().read_dir().unwrap().count(), 2);
    }

    #[test]
    fn a_damaged_file_of_levels_is_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let (raster, path) = (raster_in(folder.path()), folder.path().join("levels.tif"));
        fs::write(&path, "damaged").unwrap();
        let built = raster.with_pyramid(PYRAMID, &path, &Quota::default(), None).unwrap();
        assert_eq!(built.levels.iter().map(side).collect::<Vec<_>>(), [256, 128, 64, 32]);
    }
}
