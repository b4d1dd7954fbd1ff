//! Plans reads of a layer's values on one pixel grid.

use std::sync::Arc;

use tilery_render::{Plan, Selection, Warp};

use crate::Error;
use crate::analysis::pixel_grid::{GridWindow, PixelGrid};
use crate::source::{RasterSource, of_scene};
use crate::style::Values;
use crate::tile::{Planner, check_stack, plan_of_warps};

/// With `first`, a window over more files than this is planned as a tile is, which skips hidden ones.
const MAX_COPIED_FILES: usize = 32;

/// A layer's values on one pixel grid.
pub(super) struct GridReading<'a> {
    pub(super) rasters: &'a Arc<RasterSource>,
    pub(super) values: &'a Values,
    pub(super) grid: &'a PixelGrid,
    /// Whether all the layer's files are resampled to the grid. Otherwise the aligned ones are copied.
    pub(super) resamples: bool,
}

pub(super) async fn plan_grid_window(
    planner: &Planner,
    &GridReading { rasters, values, grid, resamples }: &GridReading<'_>,
    window: &GridWindow,
) -> Result<Plan, Error> {
    if resamples {
        return planner.plan_raster(rasters, values, &[], &grid.viewport(window)).await;
    }
    let is_deep =
        values.selection == Some(Selection::First) && window.files.len() > MAX_COPIED_FILES;
    if values.composite.is_some() || (is_deep && grid.is_north_up()) {
        let is_on_grid = |index| window.files.binary_search_by_key(&index, |file| file.0).is_ok();
        return planner
            .plan_files(rasters, (values, &[]), &grid.viewport(window), &is_on_grid)
            .await;
    }
    let file = |&(index, _): &(usize, _)| Some((index, rasters.scenes[index].file()?.0));
    let datasets = rasters.open(&window.files.iter().filter_map(file).collect::<Vec<_>>()).await?;
    let (mut warps, mut blocks, mut bytes) = (Vec::new(), Vec::new(), 0);
    for (&(index, rect), dataset) in window.files.iter().zip(datasets) {
        let checked = rasters.model.check_file(&dataset.original);
        checked.map_err(|error| of_scene(&rasters.scenes[index].id, &error))?;
        let raster = dataset.ready(None, planner.scheduler().pools()).await?;
        let [left, top, right, bottom] = window.clip(rect);
        let from = |(x, y): (i64, i64)| ((left - x) as u32, (top - y) as u32);
        let part = (from((rect[0], rect[1])), ((right - left) as u32, (bottom - top) as u32));
        let reading = values.reading(rasters, index, &raster);
        if let Some(warp) = Warp::window(&raster, &raster.levels[0], &reading, part, &mut blocks) {
            bytes += warp.shape().value_bytes() + warp.shape().pixels();
            warps.push(warp.at(from(window.corner())));
        }
        check_stack(window.files.len(), bytes)?;
    }
    let plan = plan_of_warps(values.first_shape(rasters, window.size()), values, (warps, blocks));
    Ok(Plan { stages: values.calculation_stage().into_iter().collect(), ..plan })
}
