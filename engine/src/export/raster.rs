//! Writes a raster layer's values as a cloud-optimised GeoTIFF.

use std::path::Path;

use tilery_config::Settings;
use tilery_decode::Description;
use tilery_render::Output;

use super::atomic_file::AtomicFile;
use super::cog::{CogFile, check_block_count};
use crate::Error;
use crate::engine::Engine;
use crate::layer::{Extent, Layer};
use crate::params::{Format, Query};
use crate::source::LayerOptions;
use crate::tile::{Viewport, checked_bounds, checked_size, parse_crs};

/// The layer to export, and the raster to write.
#[derive(Debug)]
pub struct ExportRequest<'a> {
    /// A file, a folder, a URL, the id of a stored layer, or a comma-separated list of those.
    pub source: &'a Path,
    /// The options for opening the source.
    pub options: LayerOptions,
    /// The file to write, which appears whole or not at all.
    pub out: &'a Path,
    /// West, south, east and north; by default the whole layer.
    pub bounds: Option<[f64; 4]>,
    /// A pixel's width and height; by default those of the layer's finest file.
    pub resolution: Option<[f64; 2]>,
    /// The CRS of the bounds, the resolution and the result; by default the layer's.
    pub crs: Option<&'a str>,
    /// The rendering parameters.
    pub query: Query<'a>,
}

/// Writes the file, and returns its width and height. `progress` is called with the number of
/// finished blocks and the total.
pub async fn export_to_file(
    settings: &Settings,
    request: ExportRequest<'_>,
    progress: impl FnMut(usize, usize),
) -> Result<(u32, u32), Error> {
    let extension = request.out.extension().map(std::ffi::OsStr::to_ascii_lowercase);
    if !extension.is_some_and(|extension| extension == "tif" || extension == "tiff") {
        return Err(Error::parameter("out", "it must end in .tif, since the result is a GeoTIFF"));
    }
    request.query.check_strictly()?;
    let engine = Engine::for_command(settings)?;
    let layer = engine.catalog().open_named(request.source, &request.options)?;
    let viewport = viewport_of(&layer, &request)?;
    let file = AtomicFile::new(request.out, &[&layer])?;
    let scratch = file.scratch_folder()?;
    layer.derive_in(scratch.path());
    let services = engine.services();
    let style = layer.image_style(services, Format::Cog, request.query).await?;
    let plan = async |block: Viewport| {
        Ok((services.planner.plan_image(&style, &block, Format::Cog).await?, false))
    };
    let (first, _) = plan(viewport.part((0, 0), (1, 1))).await?;
    let shape = first.last_shape();
    let Output::Cog(description) = first.output else { return Err(Error::wrong_output()) };
    let georeference = Some((viewport.transform(), viewport.crs.to_geokeys()));
    // A mask has one bit, and would lose partial transparency.
    let alpha = style.raster_values().is_some_and(|(rasters, values)| {
        values.is_stored() && description.palette.is_none() && values.alpha_band(rasters).is_some()
    });
    let cog = CogFile {
        viewport: &viewport,
        shape,
        description: Description { georeference, alpha, ..*description },
    };
    cog.write((services.scheduler(), file.writer()), plan, progress).await?;
    file.keep().map(|()| viewport.size)
}

/// At the layer's own resolution and CRS the pixels are the source's, so nothing is resampled.
fn viewport_of(layer: &Layer, request: &ExportRequest<'_>) -> Result<Viewport, Error> {
    let crs = request.crs.map(|text| parse_crs(Some(text))).transpose()?;
    let whole = layer.extent(crs, request.query)?;
    let bounds = request
        .bounds
        .map_or(Ok(whole.bounds), |bounds| checked_bounds("bbox", bounds, &whole.crs))?;
    let shifts = whole.crs.period().map_or([0.0; 3], |period| [0.0, -period, period]);
    if shifts.iter().all(|&shift| bounds.intersection(&whole.bounds.moved(shift)).is_none()) {
        let (crs, all) = (whole.crs.definition(), whole.bounds);
        return Err(Error::parameter(
            "bbox",
            format_args!(
                "it lies outside the layer, which spans {},{},{},{} in {crs}; see --crs",
                all.west, all.south, all.east, all.north
            ),
        ));
    }
    let anchor = whole.anchor.filter(|_| request.resolution.is_none());
    let extent = Extent { bounds, anchor, ..whole };
    let pixel = request.resolution.map(Into::into).or(extent.pixel).ok_or_else(|| {
        Error::parameter("resolution", "it is needed, since the layer has no pixels of its own")
    })?;
    if ![pixel.0, pixel.1].iter().all(|side| (1e-12..1e12).contains(side)) {
        return Err(Error::parameter("resolution", "it must be from 1e-12 to 1e12"));
    }
    let (bounds, size) = extent.covering(pixel);
    let size = checked_size(size.map(|side| side as u64), i32::MAX as u32)?;
    check_block_count(size).map(|()| Viewport::new(extent.crs, bounds, size))
}
