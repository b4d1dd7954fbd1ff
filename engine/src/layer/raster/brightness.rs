//! Decides whether a raster of bytes needs a stretch, reading as little as it can.

use std::sync::Arc;

use tilery_decode::Sample;
use tilery_render::RasterBuffer;

use super::probe::{APPROXIMATE_SIDE, Probe, WINDOW_SIDE};
use crate::Error;
use crate::band_statistics::BandStatistics;
use crate::source::Dataset;
use crate::style::{BYTES, DARK, DIM, Values, byte_ranges};

/// The longest side, in pixels, of the first level that is measured.
const COARSE_SIDE: u32 = 256;
/// With this share of pixels above [`DARK`], an image is far from the 2% at which it is brightened.
const BRIGHT_SHARE: f64 = 0.1;
/// One pixel in this many is sampled. It is prime, so that the samples do not line up in columns.
const SAMPLE_STEP: usize = 13;

/// The statistics that [`byte_ranges`] needs. Empty if the bytes can be shown as they are.
///
/// Each step reads more than the one before: a sample of a colour image, the coarsest level, a
/// finer one.
pub(super) async fn brightness(
    probe: &Probe<'_>,
    values: &Values,
) -> Result<Arc<Vec<BandStatistics>>, Error> {
    if values.names.len() == 3 && sample_is_bright(probe, values).await? {
        return Ok(Arc::default());
    }
    match probe.statistics(values, COARSE_SIDE).await {
        Ok(coarse) if is_bright_colour(&coarse) || needs_no_stretch(&coarse) => Ok(Arc::default()),
        Err(error) if error.is_remote() => Err(error),
        _ => probe.approximate_statistics(values).await,
    }
}

fn is_bright_colour(bands: &[BandStatistics]) -> bool {
    bands.len() == 3
        && bands.iter().filter_map(BandStatistics::percentiles).any(|[_, high]| high >= DIM)
}

/// A constant band proves nothing: a finer level may show detail in it.
fn needs_no_stretch(bands: &[BandStatistics]) -> bool {
    bands.iter().all(|band| band.range().is_some_and(|[low, high]| low < high))
        && byte_ranges(bands).iter().all(|range| *range == BYTES)
}

/// Whether a small sample shows that a colour image is not dark. It does for most photographs,
/// whose first tile then waits neither for statistics nor for overviews to be built.
async fn sample_is_bright(probe: &Probe<'_>, values: &Values) -> Result<bool, Error> {
    let with_overviews = |dataset: &Dataset| dataset.if_ready(Some(dataset.usual()));
    let Some(dataset) = probe.dataset().await? else { return Ok(false) };
    if let Some(Ok(raster)) = with_overviews(&dataset) {
        let level = &raster.levels[raster.levels.len() - 1];
        let middle_block = |side: u32, block: u32| {
            let start = side / 2 / block * block;
            (start, block.clamp(WINDOW_SIDE, APPROXIMATE_SIDE).min(side - start))
        };
        let (left, width) = middle_block(level.image.width, level.image.block_width);
        let (top, height) = middle_block(level.image.height, level.image.block_height);
        let block = probe.read(values, (&raster, level), ((left, top), (width, height))).await?;
        if block.is_some_and(|block| has_bright_pixels(&block)) {
            return Ok(true);
        }
    }
    let first = probe.rasters.datasets().next().unwrap_or(&dataset);
    Ok(with_overviews(first).is_none()
        && is_bright_colour(&probe.window_statistics(values, is_bright_colour).await?))
}

fn has_bright_pixels(image: &RasterBuffer) -> bool {
    let (pixels, nodata) =
        (image.values::<u8>().as_chunks::<3>().0, image.shape().missing.range::<u8>());
    // White may be an undeclared fill.
    let is_bright =
        |value: &u8| (DARK..255.0).contains(&f64::from(*value)) && !value.is_missing(nodata);
    let sampled = pixels.iter().zip(image.alpha()).step_by(SAMPLE_STEP);
    let bright =
        sampled.filter(|(pixel, alpha)| **alpha > 0 && pixel.iter().any(is_bright)).count();
    bright as f64 > BRIGHT_SHARE * pixels.len().div_ceil(SAMPLE_STEP) as f64
}
