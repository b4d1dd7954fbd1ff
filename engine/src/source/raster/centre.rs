//! Finds a point on a raster's valid pixels, on which a map can be centred.

use std::sync::Arc;

use tilery_decode::{BlockImage, Missing, Raster, Sample, with_sample_type};
use tilery_geo::{Crs, Transformer};

use super::{RasterSource, SceneFile, unwrapped};

/// The decoding budget for one search, kept small because `/layers` describes every layer.
const MAX_DECODED_BYTES: usize = 4 << 20;

impl RasterSource {
    /// Longitude and latitude of a point with data. A mosaic uses its middle scene, as its centre may
    /// be empty.
    pub(crate) fn centre(&self) -> (f64, f64) {
        *self.derived.centre.get_or_init(|| self.find_centre())
    }

    /// Computes the layer's centre. For a local folder this opens the middle file, so the mosaic
    /// stores the centre, and a restart opens nothing.
    pub(super) fn find_centre(&self) -> (f64, f64) {
        let Some(scene) = self.scenes.get(self.scenes.len() / 2) else {
            return self.placement().centre();
        };
        let file = scene.listed_files().next().filter(|_| scene.layers().next().is_none());
        let is_local = |file: &&SceneFile| file.listed().is_some_and(|file| file.path().is_some());
        let listed =
            file.filter(is_local).filter(|_| self.index_stem.is_some()).zip(self.opener.as_ref());
        let listed = listed.and_then(|(file, opener)| opener.scene_file(file).ok());
        if let Some(dataset) = listed.as_ref().or(file.and_then(SceneFile::dataset)) {
            return valid_point(&dataset.original).unwrap_or(dataset.original.placement.centre());
        }
        let (lon, lat) = unwrapped(scene.footprint).centre();
        let middle = (if lon > 180.0 { lon - 360.0 } else { lon }, lat);
        scene.placed().map_or(middle, |placed| placed.placement.centre())
    }
}

/// A point with data, or `None` if the raster's centre has data or the search would be slow.
fn valid_point(raster: &Raster) -> Option<(f64, f64)> {
    let level = raster.levels.last().filter(|_| raster.source().remote().is_none())?;
    let zero = Some(tilery_decode::Nodata::Integer(0));
    let (image, band, nodata) = match (&level.mask, raster.bands.alpha, raster.bands.nodata) {
        (Some(mask), ..) => (mask, 0, zero),
        (_, Some(alpha), _) => (&level.image, alpha, zero),
        (.., None) if !raster.sample().is_float() => return None,
        (.., nodata) => (&level.image, 0, nodata),
    };
    let middle = (image.width / 2, image.height / 2);
    let first = (middle.0 / image.block_width, middle.1 / image.block_height);
    let count = MAX_DECODED_BYTES / image.block_bytes().max(1);
    let blocks = image.blocks_across() as usize * image.blocks_down() as usize;
    let spread = (0..blocks).step_by(blocks.div_ceil(count.max(1)) | 1).map(|index| index as u32);
    let spread = spread.map(|index| (index % image.blocks_across(), index / image.blocks_across()));
    let mut runs = Vec::new();
    for block in std::iter::once(first).chain(spread).take(count) {
        let block_runs = valid_runs(image, block, band, Missing::new(image.sample, nodata))?;
        if block_runs.iter().any(|(row, columns)| *row == middle.1 && columns.contains(&middle.0)) {
            return None;
        }
        runs.extend(block_runs);
    }
    // The median of the long runs lies well inside the data.
    let longest = runs.iter().map(|(_, columns)| columns.len()).max()?;
    runs.retain(|(_, columns)| 2 * columns.len() > longest);
    runs.sort_unstable_by_key(|(row, columns)| (*row, columns.start));
    let (row, columns) = &runs[runs.len() / 2];
    let column = columns.start.midpoint(columns.end - 1);
    let (x, y) = raster.placement.coordinates(
        (f64::from(column) + 0.5) * level.reduction.0,
        (f64::from(*row) + 0.5) * level.reduction.1,
    );
    let (lon, lat) = Transformer::new(raster.placement.crs(), &Crs::wgs84()).apply(x, y)?;
    Some(((lon + 180.0).rem_euclid(360.0) - 180.0, lat))
}

/// The runs of valid pixels in one block, each as a row and a range of columns.
fn valid_runs(
    image: &Arc<BlockImage>,
    (across, down): (u32, u32),
    band: u32,
    missing: Missing,
) -> Option<Vec<(u32, std::ops::Range<u32>)>> {
    let (plane, band) = if image.planar { (band, 0) } else { (0, band as usize) };
    let decoded = image.block(plane, across, down).decode().ok()?;
    let (left, top) = (across * image.block_width, down * image.block_height);
    let width = image.block_width.min(image.width - left) as usize;
    let mut runs = Vec::new();
    for (row, bytes) in (top..image.height).zip(decoded.bytes().chunks_exact(image.row_bytes())) {
        let pixels = bytes.chunks_exact(image.pixel_bytes()).take(width);
        let valid: Vec<bool> = with_sample_type!(image.sample, T => {
            let sample = |pixel: &[u8]| {
                bytemuck::pod_read_unaligned::<T>(&pixel[band * size_of::<T>()..][..size_of::<T>()])
            };
            pixels.map(|pixel| !sample(pixel).is_missing(missing.range())).collect()
        });
        let mut column = left;
        for run in valid.chunk_by(|a, b| a == b) {
            let columns = column..column + run.len() as u32;
            column = columns.end;
            runs.extend(run[0].then_some((row, columns)));
        }
    }
    Some(runs)
}
