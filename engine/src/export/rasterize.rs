//! Burns a vector layer into a cloud-optimised GeoTIFF of any size.

use std::path::Path;

use tilery_config::Settings;
use tilery_render::{RasterShape, Start};

use super::atomic_file::AtomicFile;
use super::cog::{CogFile, check_block_count};
use crate::Error;
use crate::catalog::open_single;
use crate::layer::Services;
use crate::params::{Format, Parameters, Query, StyleUse};
use crate::source::LayerOptions;
use crate::tile::{Viewport, checked_bounds, checked_size, parse_crs};

/// The layer to rasterize, and the raster to write.
#[derive(Debug)]
pub struct RasterizeRequest<'a> {
    /// A file, or the id of a stored layer.
    pub source: &'a Path,
    /// The options for opening the source.
    pub options: LayerOptions,
    /// The file to write, which appears whole or not at all.
    pub out: &'a Path,
    /// West, south, east and north.
    pub bounds: [f64; 4],
    /// Width and height in pixels.
    pub size: [u64; 2],
    /// The CRS of the bounds and the result; by default the source's.
    pub crs: Option<&'a str>,
    /// The rasterization parameters.
    pub query: Query<'a>,
}

/// Writes the file. `progress` is called with the number of finished blocks and the total.
pub async fn rasterize_to_file(
    settings: &Settings,
    request: RasterizeRequest<'_>,
    progress: impl FnMut(usize, usize),
) -> Result<(), Error> {
    let size = checked_size(request.size, i32::MAX as u32)?;
    check_block_count(size)?;
    let parameters = Parameters::from_strict_query(request.query, StyleUse::Burning)?;
    let layer = open_single(settings, request.source, &request.options)?;
    let source_crs = match layer.source.table() {
        Some(table) => table.sample().crs.clone(),
        None => layer.vectors("rasterize")?.crs.clone(),
    };
    let services = Services::start(settings)?;
    let style = layer.compile_image(&services, parameters, Format::Cog).await?;
    let crs = request.crs.map_or(Ok(source_crs), |text| parse_crs(Some(text)))?;
    let viewport =
        Viewport::new(crs.clone(), checked_bounds("bounds", request.bounds, &crs)?, size);
    let file = AtomicFile::new(request.out, &[&layer])?;
    let plan = async |block: Viewport| {
        let plan = services.planner.plan_image(&style, &block, Format::Cog).await?;
        let is_blank = matches!(&plan.start, Start::Shapes(shapes) if shapes.is_blank());
        Ok((plan, is_blank))
    };
    let sample = plan(viewport.part((0, 0), (1, 1))).await?.0.last_shape().sample;
    let shape = RasterShape::new(size, 1, sample);
    let cog = CogFile { viewport: &viewport, shape, description: viewport.describe_burn(&shape) };
    cog.write((services.scheduler(), file.writer()), plan, progress).await?;
    file.keep()
}
