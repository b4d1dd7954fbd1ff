//! The default ranges of a raster's image, from its statistics.

use crate::band_statistics::BandStatistics;

pub(crate) const BYTES: [f64; 2] = [0.0, 255.0];
/// Grey bytes that all lie below this use under half of the scale.
pub(crate) const DIM: f64 = 128.0;
/// Bytes that nearly all lie below this look black.
pub(crate) const DARK: f64 = 64.0;
/// Bytes that span less than this look like one grey.
const FLAT: f64 = 48.0;
/// Bytes with more levels than this are measurements, whose rare extremes may be clipped.
const MAX_CLASSES: usize = 64;
/// A colour image looks black if each band's median is in this lowest share of its range.
const DARK_MEDIAN: f64 = 0.1;
/// Such an image is stretched so that each band's median lands at this share of the scale.
const BRIGHTENED_MEDIAN: f64 = 0.2;

/// From the 2nd to the 98th percentile, unless clouds or snow would leave the rest of a colour
/// image black.
pub(crate) fn percentile_ranges(bands: &[BandStatistics]) -> Vec<[f64; 2]> {
    let brightened = |band: &BandStatistics| {
        let ([low, high], median) = (band.raster_stretch(), band.median_without_fill?);
        let is_dark = low < median && median - low < DARK_MEDIAN * (high - low);
        is_dark.then_some([low, low + (median - low) / BRIGHTENED_MEDIAN])
    };
    let all: Option<Vec<_>> = bands.iter().map(brightened).collect();
    all.filter(|_| bands.len() == 3)
        .unwrap_or_else(|| bands.iter().map(BandStatistics::raster_stretch).collect())
}

/// Bytes are shown as they are, unless that would make them too dark or too alike to tell apart.
pub(crate) fn byte_ranges(bands: &[BandStatistics]) -> Vec<[f64; 2]> {
    if let [grey] = bands {
        return vec![grey_range(grey).unwrap_or(BYTES)];
    }
    // One range for all three keeps the hues.
    let varying = bands.iter().any(|band| band.range().is_some_and(|[low, high]| low < high));
    let high = bands
        .iter()
        .filter(|band| band.range().is_some())
        .map(|band| band.without_fill.unwrap_or([0.0; 2])[1])
        .fold(0.0, f64::max);
    let top = if high > 0.0 {
        high
    } else {
        bands.iter().filter_map(BandStatistics::range).map(|range| range[1]).fold(0.0, f64::max)
    };
    vec![if varying && top < DARK { [0.0, top] } else { BYTES }; bands.len()]
}

/// The stretch of a single band of bytes. `None` if the bytes are legible as they are.
fn grey_range(band: &BandStatistics) -> Option<[f64; 2]> {
    let levels: Vec<_> = band.classes.as_ref()?.iter().map(|&level| level as f64).collect();
    let [inner_low, inner_high] = band.without_fill.filter(|_| levels.len() > 1)?;
    // Rare classes count, but not flags such as 254 and 255 that lie far from the rest.
    let groups = levels.chunk_by(|a, b| b - a < DARK);
    let mut kept = groups
        .filter(|group| group[0] <= inner_high && group[group.len() - 1] >= inner_low)
        .flatten();
    let low = *kept.next()?;
    let high = *kept.last().or(levels.last())?;
    match () {
        () if low >= high => None,
        () if high - low < FLAT && low > high / 2.0 => Some([low, high]),
        () if levels.len() > MAX_CLASSES
            && inner_low < inner_high
            && inner_high - inner_low < FLAT =>
        {
            Some([inner_low, inner_high])
        }
        () if high < DIM => Some([0.0, high]),
        () if inner_low < inner_high && inner_high < DARK => Some([0.0, inner_high]),
        () => None,
    }
}
