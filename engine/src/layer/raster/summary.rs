//! What clients are told about a raster layer.

use serde_json::Value;
use tilery_decode::{Nodata, Raster};
use tilery_geo::{ControlFit, TileGrid, View};

use crate::metadata::{
    BandDetails, Details, Georeferencing, SampleDetails, SourceSummary, fitting_zoom, narrowest,
};
use crate::source::RasterSource;

pub(crate) fn raster_summary(rasters: &RasterSource, grid: &TileGrid) -> SourceSummary {
    let (first, bounds) = (
        rasters.first(),
        narrowest(
            &rasters
                .datasets
                .iter()
                .map(|dataset| dataset.original.placement.degrees())
                .collect::<Vec<_>>(),
        ),
    );
    let centre = rasters.centre();
    let density = rasters.views(grid.crs()).each.iter().filter_map(View::density).reduce(f64::max);
    let maxzoom = density.map_or(0, |density| grid.zoom_for(1.0 / density));
    let crs = first.placement.crs();
    let is_shared = rasters.datasets.iter().all(|dataset| dataset.original.placement.crs() == crs);
    let details = if rasters.is_mosaic {
        let (file_count, skipped) = (rasters.datasets.len(), rasters.skipped.clone());
        let datetimes = rasters.by_date(0..file_count).into_iter().map(|(date, _)| date).collect();
        Details::Mosaic { file_count, skipped, datetimes, samples: sample_details(rasters) }
    } else {
        file_details(first, sample_details(rasters))
    };
    SourceSummary {
        bounds,
        centre,
        sample: centre,
        crs: is_shared.then(|| crs.clone()),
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
    let nodata = rasters.nodata.map_or(Value::Null, nodata_json);
    SampleDetails { dtype: rasters.sample.name(), nodata, bands: bands(rasters) }
}

fn bands(rasters: &RasterSource) -> Vec<BandDetails> {
    let bands = rasters.bands();
    let described = bands.names.iter().zip(&bands.scaling).enumerate().map(
        |(band, (name, &(scale, offset)))| {
            let name = if name.is_empty() { format!("b{}", band + 1) } else { name.clone() };
            BandDetails {
                index: band + 1,
                name,
                dtype: rasters.sample.name(),
                colorinterp: bands.role_among(bands.true_colour, band as u32),
                unit: Some(bands.units[band].clone()).filter(|unit| !unit.is_empty()),
                scale,
                offset,
            }
        },
    );
    described.collect()
}
