//! What an alpha band's values mean. A TIFF says neither which value is opaque, nor whether the
//! band is alpha at all: GDAL tags any fourth band of bytes so, infrared included.

use tilery_decode::SampleType;

use super::probe::Probe;
use crate::Error;
use crate::band_statistics::BandStatistics;

use crate::style::{AlphaUse, Values};

/// With this as the opaque value, any alpha above zero is opaque.
const ANY_ALPHA: f32 = 1e-6;
/// The values that tools write for opaque, whatever the band's type.
const OPAQUE_VALUES: [f64; 3] = [1.0, 255.0, 65535.0];
/// An infrared band has at least this many distinct values.
const MIN_INFRARED_LEVELS: usize = 16;

/// The min and max of an alpha band, from a coarse level.
async fn alpha_range(probe: &Probe<'_>, alpha: &Values) -> Result<Option<[f64; 2]>, Error> {
    Ok(probe.approximate_statistics(alpha).await?.first().and_then(BandStatistics::range))
}

/// Finds the alpha value that means opaque, where the band's type does not tell.
pub(super) async fn find_opaque(probe: &Probe<'_>, values: &mut Values) -> Result<(), Error> {
    let rasters = probe.rasters;
    let Some(alpha) = values.alpha_band(rasters).filter(|_| rasters.model.sample.bytes() > 1)
    else {
        return Ok(());
    };
    let range = alpha_range(probe, &alpha).await?;
    let opaque =
        range.and_then(|[_, high]| OPAQUE_VALUES.into_iter().find(|&opaque| high <= opaque));
    // A 16-bit band's own maximum depends on its sign and its bits, and is the default.
    values.opaque = opaque
        .filter(|&opaque| rasters.model.sample.bytes() > 2 || opaque <= 255.0)
        .map(|opaque| opaque as f32);
    Ok(())
}

/// Makes an image opaque wherever it has any alpha, if partial alpha cannot be meant.
pub(super) async fn drop_false_transparency(
    probe: &Probe<'_>,
    values: &mut Values,
) -> Result<(), Error> {
    let rasters = probe.rasters;
    // Browsers multiply colours by alpha, which would change encoded heights.
    if values.encodes_heights() {
        values.opaque = Some(ANY_ALPHA);
        return Ok(());
    }
    let Some(alpha) = values.alpha_band(rasters).filter(|_| values.alpha == AlphaUse::Auto) else {
        return Ok(());
    };
    let (layer, is_bytes) = (rasters.bands(), rasters.model.sample == SampleType::U8);
    let may_be_infrared = layer.names.len() == 4 && layer.alpha == Some(3) && !layer.premultiplied;
    if !may_be_infrared && !is_bytes {
        return Ok(());
    }
    let usual = if is_bytes { 255.0 } else { 32767.0 };
    let opaque = values.opaque.map_or(usual, f64::from);
    let is_opaque =
        |band: &BandStatistics| band.percentiles().is_some_and(|[_, high]| high >= opaque);
    let probed = probe.window_statistics(&alpha, |bands| is_opaque(&bands[0])).await?;
    let Some((band, [low, high])) =
        probed.first().and_then(|band| Some((band, band.percentiles()?)))
    else {
        return Ok(());
    };
    let has_many_levels =
        band.classes.as_ref().is_none_or(|levels| levels.len() >= MIN_INFRARED_LEVELS);
    // A soft edge or a heat map fades to nothing, while even water reflects a little.
    let fades_out = low <= high / 32.0;
    let is_shown = values.bands.contains(&alpha.bands[0]);
    let is_infrared =
        may_be_infrared && has_many_levels && !is_opaque(band) && (is_shown || !fades_out);
    let is_zero_or_one =
        is_bytes && high == 1.0 && alpha_range(probe, &alpha).await? == Some([1.0; 2]);
    if is_infrared || is_zero_or_one {
        values.opaque = Some(ANY_ALPHA);
    }
    Ok(())
}
