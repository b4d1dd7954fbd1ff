//! Paints a VRT's sources into one of its blocks, with GDAL's arithmetic.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use prometheus::IntGauge;

use super::document::{BandSource, Processing, SourceBand, VirtualBand};
use super::window::Mapping;
use crate::array::BlockKey;
use crate::{
    Block, BlockImage, Clock, DecodeError, HostBlock, Level, Missing, Raster, Sample, SampleType,
    with_sample_type,
};

/// A file's block lies under up to four of a VRT's, so the latest are kept up to this size.
const MAX_KEPT_BYTES: usize = 64 << 20;

static KEPT: LazyLock<Mutex<Clock<BlockKey, Arc<HostBlock>>>> = LazyLock::new(|| {
    let bytes = IntGauge::new("vrt_source_bytes", "Decoded blocks of the files of VRTs");
    Mutex::new(Clock::new(bytes.expect("the name is valid")))
});

/// One source on one level.
#[derive(Debug)]
pub(super) struct Placed {
    pub(super) band: usize,
    /// An index of the band's sources.
    pub(super) source: usize,
    pub(super) file: usize,
    pub(super) mapping: Mapping,
}

/// One level of a VRT, as the source of an array's blocks.
#[derive(Debug)]
pub(crate) struct Composition {
    bands: Arc<[VirtualBand]>,
    files: Arc<[Arc<Raster>]>,
    /// By band, and then in the order of painting.
    placed: Vec<Placed>,
    /// For each row of blocks, the indices of the sources that reach it.
    by_row: Vec<Vec<u32>>,
}

/// The columns and rows of a file that some of a VRT's pixels take, neither ever falling.
type Picks = [Vec<u32>; 2];

/// The blocks along one axis that some pixels lie in.
fn blocks_of(pixels: &Range<u32>, side: u32) -> Range<usize> {
    (pixels.start / side) as usize..pixels.end.div_ceil(side) as usize
}

impl Composition {
    pub(super) fn new(
        bands: &Arc<[VirtualBand]>,
        files: &Arc<[Arc<Raster>]>,
        placed: Vec<Placed>,
        image: &BlockImage,
    ) -> Self {
        let mut by_row = vec![Vec::new(); image.blocks_down() as usize];
        for (source, index) in placed.iter().zip(0..) {
            let rows = blocks_of(&source.mapping.axes[1].painted, image.block_height);
            by_row[rows].iter_mut().for_each(|row| row.push(index));
        }
        Self { bands: Arc::clone(bands), files: Arc::clone(files), placed, by_row }
    }

    /// How many sources reach each block, in the order of the block table.
    pub(super) fn sources_of_blocks(&self, image: &BlockImage) -> Vec<u32> {
        let (across, down) = (image.blocks_across() as usize, image.blocks_down() as usize);
        let mut counts = vec![0; across * down * image.planes() as usize];
        for Placed { band, mapping: Mapping { axes, .. }, .. } in &self.placed {
            let first_row = if image.planar { band * down } else { 0 };
            for row in blocks_of(&axes[1].painted, image.block_height) {
                let row = &mut counts[(first_row + row) * across..];
                row[blocks_of(&axes[0].painted, image.block_width)]
                    .iter_mut()
                    .for_each(|count| *count += 1);
            }
        }
        counts
    }

    /// The stored bytes of the remote arrays that this level reads.
    pub(super) fn remote_bytes(&self) -> usize {
        let mut levels: Vec<_> = self.placed.iter().map(|it| (it.file, it.mapping.level)).collect();
        levels.sort_unstable();
        levels.dedup();
        let images = levels.into_iter().map(|(file, level)| &self.files[file].levels[level].image);
        let bytes = |image: &Arc<BlockImage>| match &image.table.composition {
            Some(inner) => inner.remote_bytes(),
            None => image.blocks().map(|block| block.stored_len()).sum(),
        };
        images.filter(|image| image.source().remote().is_some()).map(bytes).sum()
    }

    /// Composes one of this level's blocks into zeroed samples. Remote files are waited for.
    pub(crate) fn decode(&self, block: &Block, bytes: &mut [u8]) -> Result<(), DecodeError> {
        let (image, (plane, column, row)) = (block.image(), block.position());
        let (width, count) = (image.block_width as usize, image.block_bands() as usize);
        let span = |index: u32, side: u32| index * side..(index + 1) * side;
        let window = [span(column, image.block_width), span(row, image.block_height)];
        let (mut values, mut reader) = (vec![0.0; width * block.rows()], Reader::default());
        for channel in 0..count {
            let index = plane as usize + channel;
            let band = &self.bands[index];
            values.fill(band.background);
            let placed =
                self.by_row[row as usize].iter().map(|&index| &self.placed[index as usize]);
            for placed in placed.filter(|placed| placed.band == index) {
                self.paint(placed, &window, &mut values, &mut reader)?;
            }
            with_sample_type!(image.sample, T => {
                let samples: &mut [T] = bytemuck::cast_slice_mut(bytes);
                for (sample, &value) in samples[channel..].iter_mut().step_by(count).zip(&values) {
                    *sample = T::from_f64(if Some(value) == band.becomes_nan { f64::NAN } else { value });
                }
            });
        }
        Ok(())
    }

    fn paint(
        &self,
        placed: &Placed,
        window: &[Range<u32>; 2],
        values: &mut [f64],
        reader: &mut Reader,
    ) -> Result<(), DecodeError> {
        let (band, file, axes) =
            (&self.bands[placed.band], &self.files[placed.file], &placed.mapping.axes);
        let [columns, rows] = [0, 1].map(|axis| axes[axis].within(&window[axis]));
        if columns.is_empty() || rows.is_empty() {
            return Ok(());
        }
        let picks = [(&axes[0], &columns), (&axes[1], &rows)]
            .map(|(axis, pixels)| pixels.clone().map(|pixel| axis.source_pixel(pixel)).collect());
        let (source, level) = (&band.sources[placed.source], &file.levels[placed.mapping.level]);
        let painted = reader.source_values(source, (file, level), &picks, band.sample)?;
        for (row, painted) in rows.zip(painted.chunks_exact(columns.len())) {
            let start = (row - window[1].start) as usize * window[0].len()
                + (columns.start - window[0].start) as usize;
            for (value, painted) in values[start..].iter_mut().zip(painted) {
                *value = painted.unwrap_or(*value);
            }
        }
        Ok(())
    }
}

/// Reads files for one block. It holds the last block that it read, which may be too large to be kept.
#[derive(Default)]
struct Reader(Option<(BlockKey, Arc<HostBlock>)>);

impl Reader {
    /// What a source paints into a band of type `sample` at each of `picks`, if anything.
    fn source_values(
        &mut self,
        source: &BandSource,
        (file, level): (&Raster, &Level),
        picks: &Picks,
        sample: SampleType,
    ) -> Result<Vec<Option<f64>>, DecodeError> {
        let (values, stored_as) = match source.band {
            SourceBand::Values(band) => (self.band(&level.image, band, picks)?, file.sample()),
            SourceBand::Mask(band) => (self.mask((file, level), band, picks)?, SampleType::U8),
        };
        let Some(steps) = &source.processing else {
            let convert =
                |value| Some(if sample == stored_as { value } else { stored(value, sample) });
            return Ok(values.into_iter().map(convert).collect());
        };
        let mask = match source.band {
            _ if !steps.uses_mask || steps.nodata.is_some() => Vec::new(),
            SourceBand::Values(band) => self.mask((file, level), band, picks)?,
            SourceBand::Mask(_) => values.clone(),
        };
        let is_missing = missing_test(stored_as, steps.nodata);
        // GDAL computes in 32 bits where the band's type needs no more.
        let working = if sample.wider(SampleType::F32) == SampleType::F32 {
            SampleType::F32
        } else {
            SampleType::F64
        };
        let process = |(index, value): (usize, f64)| {
            let is_skipped = is_missing(value) || mask.get(index) == Some(&0.0);
            Some(stored(steps.apply(Some(value).filter(|_| !is_skipped)?, file, working)?, sample))
        };
        Ok(values.into_iter().enumerate().map(process).collect())
    }

    /// A band's mask as GDAL gives it: the file's own, its nodata, or its alpha band.
    fn mask(
        &mut self,
        (file, level): (&Raster, &Level),
        band: u32,
        picks: &Picks,
    ) -> Result<Vec<f64>, DecodeError> {
        let opacity = |has_data: bool| if has_data { 255.0 } else { 0.0 };
        let (bands, is_missing) = (&file.bands, missing_test(file.sample(), file.bands.nodata));
        Ok(match (&level.mask, bands.alpha) {
            (Some(mask), _) => {
                self.band(mask, 0, picks)?.into_iter().map(|it| opacity(it > 0.0)).collect()
            }
            _ if bands.nodata.is_some() => self
                .band(&level.image, band, picks)?
                .into_iter()
                .map(|it| opacity(!is_missing(it)))
                .collect(),
            (None, Some(alpha)) => {
                let divisor = if file.sample() == SampleType::U16 { 257.0 } else { 1.0 };
                let level_of =
                    |alpha: f64| if alpha > 0.0 { (alpha / divisor).floor().max(1.0) } else { 0.0 };
                self.band(&level.image, alpha, picks)?.into_iter().map(level_of).collect()
            }
            (None, None) => vec![255.0; picks[0].len() * picks[1].len()],
        })
    }

    /// One band's values at `picks`, row by row.
    fn band(
        &mut self,
        image: &Arc<BlockImage>,
        band: u32,
        [columns, rows]: &Picks,
    ) -> Result<Vec<f64>, DecodeError> {
        let (plane, channel) = if image.planar { (band, 0) } else { (0, band as usize) };
        let (width, height, count) =
            (image.block_width, image.block_height, image.block_bands() as usize);
        let (mut values, mut top) = (vec![0.0; columns.len() * rows.len()], 0);
        for rows in rows.chunk_by(|a, b| a / height == b / height) {
            let mut left = 0;
            for run in columns.chunk_by(|a, b| a / width == b / width) {
                let block = self.decoded(&image.block(plane, run[0] / width, rows[0] / height))?;
                let offsets: Vec<_> =
                    run.iter().map(|column| (column % width) as usize * count + channel).collect();
                with_sample_type!(image.sample, T => {
                    let samples: &[T] = bytemuck::cast_slice(block.bytes());
                    for (row, out) in rows.iter().zip(values.chunks_exact_mut(columns.len()).skip(top)) {
                        let samples = &samples[(row % height) as usize * width as usize * count..];
                        for (value, &offset) in out[left..].iter_mut().zip(&offsets) {
                            *value = samples[offset].to_f64();
                        }
                    }
                });
                left += run.len();
            }
            top += rows.len();
        }
        Ok(values)
    }

    fn decoded(&mut self, block: &Block) -> Result<Arc<HostBlock>, DecodeError> {
        let last =
            self.0.as_ref().filter(|(key, _)| *key == block.key()).map(|last| Arc::clone(&last.1));
        if let Some(samples) = last.or_else(|| KEPT.lock().get(block.key())) {
            return Ok(samples);
        }
        let samples = Arc::new(block.decode()?);
        let (mut kept, bytes) = (KEPT.lock(), crate::resident_bytes(block.decoded_len() + 256));
        // A file of one huge strip stays until the next block is read, or each row would decode it anew.
        while kept.bytes() + bytes > MAX_KEPT_BYTES && kept.evict() {}
        if !kept.contains(block.key()) {
            kept.insert(block.key(), Arc::clone(&samples), bytes);
        }
        self.0 = Some((block.key(), Arc::clone(&samples)));
        Ok(samples)
    }
}

impl Processing {
    /// The value that is painted for one of a file. Each step rounds to the type `working`.
    fn apply(&self, value: f64, file: &Raster, working: SampleType) -> Option<f64> {
        let mut value = stored(value, working);
        if let Some((channel, palette)) = self.palette_channel.zip(file.bands.palette.as_ref()) {
            value = palette.get(usize::try_from(value as i64).ok()?)?[channel].into();
        }
        if let Some((ratio, offset)) = self.linear {
            value = stored(if ratio == 0.0 { offset } else { value * ratio + offset }, working);
        } else if let Some(power) = &self.power {
            let range = power.from.1 - power.from.0;
            let share = if range == 0.0 { 0.0 } else { (value - power.from.0) / range };
            let share = if power.clips { share.clamp(0.0, 1.0) } else { share };
            value = stored(
                (power.to.1 - power.to.0) * share.powf(power.exponent) + power.to.0,
                working,
            );
        }
        let above = self.table.partition_point(|(input, _)| *input < value);
        Some(match (self.table[..above].last(), self.table.get(above)) {
            (None, None) => value,
            (Some(low), Some(high)) if high.0 != value => {
                stored(low.1 + (value - low.0) * ((high.1 - low.1) / (high.0 - low.0)), working)
            }
            (_, Some(end)) | (Some(end), None) => stored(end.1, working),
        })
    }
}

/// Whether a sample is a nodata value. NaN is one only where it is declared.
fn missing_test(sample: SampleType, nodata: Option<crate::Nodata>) -> impl Fn(f64) -> bool {
    let is_nan_missing = nodata.is_some_and(|nodata| nodata.to_f64().is_nan());
    let (low, high) = with_sample_type!(sample, T => {
        let (low, high) = Missing::new(sample, nodata).range::<T>();
        (low.to_f64(), high.to_f64())
    });
    move |value| (low..=high).contains(&value) || (is_nan_missing && value.is_nan())
}

/// A value as GDAL stores it in a type: an integer is rounded half away from zero, and clamped.
pub(super) fn stored(value: f64, sample: SampleType) -> f64 {
    let value = if sample.is_float() { value } else { value.round() };
    with_sample_type!(sample, T => T::from_f64(value).to_f64())
}
