//! What clients are told about a raster layer.

use serde_json::Value;
use tilery_decode::{Nodata, Raster};
use tilery_geo::{ControlFit, TileGrid};

use super::cube::cube_details;
use crate::metadata::{
    BandDetails, Details, Georeferencing, SampleDetails, SourceSummary, fitting_zoom, narrowest,
};
use crate::period::Period;
use crate::source::RasterSource;

/// A description lists at most this many dates.
pub(crate) const MAX_DATES: usize = 10_000;

pub(crate) fn raster_summary(rasters: &RasterSource, grid: &TileGrid) -> SourceSummary {
    let (bounds, centre) = (rasters.bounds(narrowest), rasters.centre());
    let maxzoom = rasters.density(grid.crs()).map_or(0, |density| grid.zoom_for(1.0 / density));
    let samples = sample_details(rasters);
    let details = if let Some(cube) = rasters.cube() {
        cube_details(rasters, cube, samples)
    } else if let Some(raster) = rasters.raster() {
        file_details(raster, samples)
    } else {
        let (dates, name) = (rasters.dates(), |period: &Period| period.name());
        let is_listed = dates.len() <= MAX_DATES;
        Details::Mosaic {
            file_count: rasters.file_count(),
            scene_count: rasters.scenes.len(),
            skipped: rasters.skipped.clone(),
            datetimes: dates.iter().filter(|_| is_listed).map(name).collect(),
            interval: dates.first().zip(dates.last()).map(|ends| <[_; 2]>::from(ends).map(name)),
            properties: rasters.model.fields.iter().map(|(name, _)| name.clone()).collect(),
            samples,
        }
    };
    SourceSummary {
        bounds,
        centre,
        sample: centre,
        crs: rasters.crs().cloned(),
        zooms: (fitting_zoom(&bounds).min(maxzoom), maxzoom),
        details,
    }
}

/// JSON has no NaN or infinity, so those become strings.
fn nodata_json(nodata: Nodata) -> Value {
    serde_json::from_str(&nodata.to_string()).unwrap_or_else(|_| nodata.to_string().into())
}

fn file_details(raster: &Raster, samples: SampleDetails) -> Details {
    let full = raster.full();
    Details::Raster {
        width: full.width,
        height: full.height,
        compression: full.codecs.compression.name(),
        overviews: raster.levels[1..]
            .iter()
            .map(|level| level.reduction.0.round() as u32)
            .collect(),
        georeferencing: raster
            .placement
            .control_fit()
            .map_or(Georeferencing::Geotransform, fit_details),
        size: raster.source().size(),
        samples,
    }
}

fn fit_details(
    ControlFit { model, count, rms_residual, max_residual }: ControlFit,
) -> Georeferencing {
    let [rms_residual, max_residual] =
        [rms_residual, max_residual].map(|pixels| (pixels * 1e3).round() / 1e3);
    Georeferencing::ControlPoints { model, count, rms_residual, max_residual }
}

pub(crate) fn sample_details(rasters: &RasterSource) -> SampleDetails {
    let nodata = rasters.model.nodata.map_or(Value::Null, nodata_json);
    SampleDetails { dtype: rasters.model.sample.name(), nodata, bands: bands(rasters) }
}

fn bands(rasters: &RasterSource) -> Vec<BandDetails> {
    let bands = rasters.bands();
    let described = bands.names.iter().zip(&bands.scaling).enumerate().map(
        |(band, (name, &(scale, offset)))| {
            let name = if name.is_empty() { format!("b{}", band + 1) } else { name.clone() };
            BandDetails {
                index: band + 1,
                name,
                aliases: (rasters.model.aliases.iter())
                    .filter(|(_, of)| *of as usize == band)
                    .map(|(alias, _)| alias.clone())
                    .collect(),
                bit_fields: (rasters.model.bit_fields.iter())
                    .filter(|(of, _)| *of as usize == band)
                    .map(|(_, field)| field.clone())
                    .collect(),
                dtype: rasters.model.type_of(&[band as u32]).sample.name(),
                colorinterp: bands.role_among(bands.true_colour, band as u32),
                unit: Some(bands.units[band].clone()).filter(|unit| !unit.is_empty()),
                scale,
                offset,
            }
        },
    );
    described.collect()
}
