//! Burns a vector layer into a cloud-optimised GeoTIFF of any size.

use std::path::Path;
use std::sync::Arc;

use tilery_config::Settings;

use tilery_rasterize::Method;
use tilery_render::{Plan, RasterShape};

use super::atomic_file::AtomicFile;
use super::cog::{CogFile, check_block_count};
use crate::Error;
use crate::catalog::open_single;
use crate::metrics::Metrics;
use crate::params::{Format, Parameters, Query, StyleUse};
use crate::schedule::Scheduler;
use crate::source::LayerOptions;
use crate::style::{burn_of, merge_vector_parameters};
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
    let vectors = &layer.vectors("rasterize")?;
    layer.source.check_kind(&parameters)?;
    let burn = Arc::new(burn_of(
        &merge_vector_parameters(&parameters, &layer.style, vectors, Format::Cog),
        vectors,
    )?);
    let crs = request.crs.map_or(Ok(vectors.crs.clone()), |text| parse_crs(Some(text)))?;
    let viewport =
        Viewport::new(crs.clone(), checked_bounds("bounds", request.bounds, &crs)?, size);
    let metrics = Arc::new(Metrics::new()?);
    let (geometry, scheduler) = (vectors.geometry(&crs), Scheduler::start(settings, &metrics)?);
    let file = AtomicFile::new(request.out, &[&layer])?;
    let shape = RasterShape::new(size, 1, burn.sample);
    let plan = async |Viewport { lattice, corner, size, .. }| {
        let shapes = geometry.plan(&lattice, corner, size, Method::Burn(Arc::clone(&burn)));
        let is_blank = shapes.is_blank();
        Ok((Plan::of_shapes(shapes), is_blank))
    };
    let cog = CogFile { viewport: &viewport, shape, description: viewport.describe_burn(&shape) };
    cog.write((&scheduler, file.writer()), plan, progress).await?;
    file.keep()
}
