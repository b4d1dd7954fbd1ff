//! Finds which values a style shows: their extremes, and of a raster its classes.

use tilery_decode::SampleType;
use tilery_render::{Selection, Terrain};

use crate::Error;
use crate::analysis::{RasterStatistics, Sampling};
use crate::band_statistics::BandStatistics;
use crate::style::{CompiledStyle, Legend, ShownValues};

/// The longest side of the level from which a raster's extremes are estimated.
const SAMPLED_SIDE: u32 = 1024;

/// The lowest and the highest value of each band or of the field, as far as they are known.
pub(super) async fn extremes(
    statistics: &RasterStatistics,
    style: &CompiledStyle,
    shown: Option<&ShownValues>,
) -> Result<Vec<Option<[f64; 2]>>, Error> {
    let whole_layer = style.whole_layer.as_deref().map(|(rasters, values)| (rasters, values));
    let Some((rasters, values)) = whole_layer.or(style.raster_values()) else {
        // Features that share a pixel may add up to any number.
        let is_merged = style.subject.as_ref().is_some_and(|subject| subject.is_merged);
        return Ok(vec![shown.map_or(is_merged.then_some([0.0, f64::INFINITY]), |it| it.range)]);
    };
    let is_derived = matches!(values.selection, Some(Selection::Count | Selection::Stdev));
    let spans_bytes = matches!(&style.legend, Some(Legend::Scales(ranges, _))
        if values.shape(rasters, (1, 1)).sample == SampleType::U8
            && ranges.iter().all(|&range| range == [0.0, 255.0]));
    let known = match values.terrain_kind() {
        _ if spans_bytes => return Ok(Vec::new()),
        Some(Terrain::Slope) => [0.0, 90.0],
        Some(Terrain::Aspect) => [0.0, 360.0],
        Some(Terrain::Hillshade) => [1.0, 255.0],
        _ if is_derived => [0.0, f64::INFINITY],
        _ => {
            return match statistics
                .measure(rasters, values, Sampling::for_stretch(SAMPLED_SIDE))
                .await
            {
                // A legend is of use even where some of the file is damaged.
                Err(Error::Unusable(_)) => Ok(Vec::new()),
                measured => Ok(measured?.iter().map(BandStatistics::range).collect()),
            };
        }
    };
    Ok(vec![Some(known)])
}

/// The distinct values of a raster's first band, if they are a few integers.
pub(super) async fn present_values(
    statistics: &RasterStatistics,
    style: &CompiledStyle,
) -> Result<Option<Vec<i64>>, Error> {
    let Some((rasters, values)) = style.raster_values() else { return Ok(None) };
    let sampling = Sampling::for_stretch(Sampling::DEFAULT_SIDE);
    Ok(statistics.measure(rasters, values, sampling).await?[0].classes.clone())
}

/// The values of a raster that is shown as one band, if they seem to be the codes of a few classes.
pub(super) async fn class_codes(
    statistics: &RasterStatistics,
    style: &CompiledStyle,
) -> Result<Option<Vec<i64>>, Error> {
    let Some((rasters, values)) = style.raster_values() else { return Ok(None) };
    // A legend is the same for all dates, and the statistics are those of one.
    let whole_layer = style.whole_layer.as_ref().map_or(rasters, |whole| &whole.0);
    if values.terrain.is_some()
        || values.algorithm.is_some()
        || values.selection.is_some_and(|selection| selection != Selection::First)
        || whole_layer.dates().len() > 1
    {
        return Ok(None);
    }
    // The coarse level rules out most rasters cheaply, but may lack a rare class.
    let mut codes = None;
    for side in [SAMPLED_SIDE, Sampling::DEFAULT_SIDE] {
        codes = match statistics.measure(rasters, values, Sampling::for_stretch(side)).await {
            // The ramp is still a true legend.
            Err(Error::Unusable(_) | Error::TooLarge(_)) => None,
            measured => measured?.first().and_then(BandStatistics::class_codes).map(Vec::from),
        };
        if codes.is_none() {
            break;
        }
    }
    Ok(codes)
}
