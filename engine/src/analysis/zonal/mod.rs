//! A raster's statistics over each polygon of a layer, weighted by each pixel's exact coverage.
//! Those of a vector layer are in `features.rs`.

mod feature_table;
mod features;
mod figures;
mod frequencies;
mod geojson;
mod pixels;
mod table;

use std::sync::Arc;

use futures_util::{StreamExt, stream};
use tilery_geo::{Bounds, Crs};
use tilery_rasterize::Zones;
use tilery_render::{RasterBuffer, Stage};

pub(crate) use self::feature_table::fields_beside;
pub use self::feature_table::{ZonalTable, ZoneRow};
pub(crate) use self::features::FeatureSummary;
use self::figures::Distribution;
pub(crate) use self::figures::ZonalOptions;
use self::pixels::{GridReading, plan_grid_window};
pub use self::table::ZonalRow;
use self::table::ZonalStatistics;
use super::pixel_geometry::geometry_on_pixels;
use super::pixel_grid::{GridWindow, PixelGrid};
use crate::Error;
use crate::params::{Parameters, Query};
use crate::schedule::Latency;
use crate::source::{FilterMask, RasterSource, VectorSource};
use crate::style::Values;
use crate::threads::blocking;
use crate::tile::Planner;

const WINDOWS_PER_THREAD: usize = 4;
const MAX_ROWS: usize = 5_000_000;
/// A coverage fraction that is too small to count as data for a zone.
const SLIVER: f64 = 1e-9;
/// The limit on values kept for medians, percentiles and classes, at 16 bytes each.
const MAX_KEPT_VALUES: usize = 32 << 20;

/// One window's result: its zones, their sums, and their values if any statistic needs those.
type WindowSums = (Arc<Zones>, RasterBuffer, Vec<Vec<(f64, f64)>>);

/// Computes zonal statistics, with rows for each date of `datetime` unless `pixel_selection` merges them.
pub(crate) async fn zonal_statistics(
    planner: &Planner,
    (rasters, picking): (&Arc<RasterSource>, &Parameters),
    vectors: &Arc<VectorSource>,
    parameters: &Parameters,
    query: Query<'_>,
) -> Result<ZonalStatistics, Error> {
    let values = Values::for_statistics(picking, &*rasters.with_variables(picking)?)?;
    let is_by_date = picking.one("datetime").is_some() && picking.one("pixel_selection").is_none();
    let rasters = &rasters.narrowed(picking)?;
    let mut window = None;
    if rasters.has_items() {
        let zones = planner.features().geometry(vectors, &Crs::wgs84(), None).await?;
        window = Bounds::around(zones.shapes(0.0).points().iter().map(|&point| point.into()));
    }
    let rasters = &rasters.on_grids(&values.bands, window, false).await?;
    let dates = rasters.by_date(0..if is_by_date { rasters.scenes.len() } else { 0 });
    let rows = values.names.len() * vectors.shapes.len() * dates.len().max(1);
    if rows > MAX_ROWS {
        return Err(Error::TooLarge(format!(
            "there would be {rows} rows, and the limit is {MAX_ROWS}; choose fewer bands with bidx, or fewer dates"
        )));
    }
    let of_files = async |files: Arc<RasterSource>, kept: usize| {
        table_of(planner, (&files, &values), Arc::clone(vectors), (parameters.clone(), kept), query)
            .await
    };
    let (mut tables, mut kept) = (Vec::new(), 0);
    for (date, files) in dates {
        let table = of_files(rasters.subset(&files), kept).await?;
        kept += table.distributions.iter().map(Distribution::len).sum::<usize>();
        tables.push((date, table));
    }
    match ZonalStatistics::of_dates(tables) {
        Some(table) => Ok(table),
        None => of_files(Arc::clone(rasters), 0).await,
    }
}

/// Computes one table at full resolution. `kept` values are held for other tables already. In a mosaic, each zone is read on the finest pixel
/// grid that has data under it. Polygons that fail the `filter` in `parameters` get no rows.
async fn table_of(
    planner: &Planner,
    (rasters, values): (&Arc<RasterSource>, &Values),
    vectors: Arc<VectorSource>,
    (parameters, kept): (Parameters, usize),
    query: Query<'_>,
) -> Result<ZonalStatistics, Error> {
    let (requested, rows) =
        (ZonalOptions::from_query(query)?, values.names.len() * vectors.shapes.len());
    let polygons = Arc::clone(&vectors);
    let selected = blocking(move || FilterMask::new(&parameters, &polygons)).await?;
    let distributions =
        vec![Distribution::default(); if requested.needs_values() { rows } else { 0 }];
    let mut table = ZonalStatistics {
        vectors,
        selected,
        bands: values.names.clone(),
        datetimes: Vec::new(),
        max_kept: MAX_KEPT_VALUES.saturating_sub(kept),
        totals: vec![None; rows],
        requested,
        distributions,
    };
    sum_zones(planner, rasters, &values.measured(false), &mut table).await?;
    blocking(move || {
        table.distributions.iter_mut().for_each(Distribution::merge_repeats);
        Ok(table)
    })
    .await
}

async fn sum_zones(
    planner: &Planner,
    rasters: &Arc<RasterSource>,
    values: &Values,
    table: &mut ZonalStatistics,
) -> Result<(), Error> {
    let all = Arc::clone(rasters);
    let mut grids = blocking(move || Ok(PixelGrid::group(&all, 0..all.scenes.len()))).await?;
    let resamples = !grids.iter().all(PixelGrid::can_trace);
    if values.composite.is_some() || resamples {
        // A scene of several files is warped, which needs a grid that is north up. So is a folded grid.
        grids = grids.iter().map(|grid| grid.resampled(1.0)).collect();
    }
    let count = table.vectors.shapes.len();
    let selected: Vec<_> = (0..count).map(|zone| table.selected.has(zone)).collect();
    // For each grid, the zones for which it is the finest with data, but not the only one.
    let (mut finest, mut straddling) = (vec![None; count], vec![Vec::new(); grids.len()]);
    for (rank, grid) in grids.iter().enumerate() {
        let reading = GridReading { rasters, values, grid, resamples };
        for zone in add_grid(planner, &reading, &|zone| selected[zone], table).await? {
            let finest = *finest[zone].get_or_insert(rank);
            straddling[finest].extend((finest != rank).then_some(zone));
        }
    }
    // Those zones' sums mix pixel sizes and count overlaps twice, so they are computed again.
    for (grid, mut zones) in grids.iter().zip(straddling).filter(|(_, zones)| !zones.is_empty()) {
        zones.sort_unstable();
        zones.dedup();
        zones.iter().for_each(|&zone| table.clear(zone));
        let geometry = planner.features().geometry(&table.vectors, &grid.crs, None).await?;
        let shapes = geometry.shapes(0.0);
        let paths = zones.iter().flat_map(|&zone| shapes.paths(zone));
        let points = paths.flat_map(|(_, path)| path).map(|&point| point.into());
        let Some(bounds) = Bounds::around(points) else { continue };
        let grid = &grid.resampled(1.0).over_all(rasters, bounds);
        let reading = GridReading { rasters, values, grid, resamples: true };
        add_grid(planner, &reading, &|zone| zones.binary_search(&zone).is_ok(), table).await?;
    }
    Ok(())
}

/// Adds one grid's pixels to the `selected` zones, and returns the zones that it has data for.
async fn add_grid(
    planner: &Planner,
    reading: &GridReading<'_>,
    selected: &(dyn Fn(usize) -> bool + Sync),
    table: &mut ZonalStatistics,
) -> Result<Vec<usize>, Error> {
    let (pools, grid, latency) = (planner.scheduler().pools(), reading.grid, Latency::default());
    let (geometry, lattice) = geometry_on_pixels(planner, &table.vectors, grid.space()).await?;
    let needs_values = table.requested.needs_values();
    let sum = async |window: GridWindow| -> Result<Option<WindowSums>, Error> {
        tokio::task::yield_now().await;
        let zones = Arc::new(geometry.zones(&lattice, (window.corner(), window.size()), selected));
        if zones.features().is_empty() {
            return Ok(None);
        }
        let mut plan = plan_grid_window(planner, reading, &window).await?;
        if needs_values {
            let buffer = planner.scheduler().scan(plan).await?;
            let measure = move || {
                let mut sums = RasterBuffer::new(zones.shape(buffer.shape()));
                zones.run(&buffer, &mut sums);
                let values = zones.values(&buffer);
                Some((zones, sums, values))
            };
            return pools.run(measure).await;
        }
        plan.stages.push(Stage::Zones(Arc::clone(&zones)));
        let (sums, _) = planner.scheduler().render_pixels(plan, &latency).await?;
        Ok(Some((zones, sums, Vec::new())))
    };
    let at_once = WINDOWS_PER_THREAD * pools.foreground.current_num_threads();
    // Windows are added in order, so that the sums do not depend on which finishes first.
    let windows = grid.windows(reading.values.window_side())?;
    let mut windows = Box::pin(stream::iter(windows).map(sum).buffered(at_once));
    let (mut with_data, mut kept) =
        (Vec::new(), table.distributions.iter().map(Distribution::len).sum());
    while let Some(window) = windows.next().await {
        if let Some(window) = window? {
            table.add(&window, &mut with_data, &mut kept);
        }
        if kept > table.max_kept {
            return Err(Error::TooLarge(format!(
                "the zones hold over {MAX_KEPT_VALUES} different values, which is too many for medians, percentiles and classes; choose fewer zones with filter, or round the values with expression"
            )));
        }
    }
    Ok(with_data)
}

impl ZonalStatistics {
    /// Adds a window's sums, appends the zones that have data to `with_data`, and updates `kept`.
    fn add(
        &mut self,
        (zones, sums, values): &WindowSums,
        with_data: &mut Vec<usize>,
        kept: &mut usize,
    ) {
        let (bands, keep) = (self.bands.len(), self.requested.keeps_values());
        let rows = (0..bands).flat_map(|band| {
            zones.features().iter().map(move |&zone| zone as usize * bands + band)
        });
        for (index, (row, &sums)) in rows.zip(sums.values::<f64>().as_chunks().0).enumerate() {
            // A zone that only touches a file's edge may get a sliver of it by rounding.
            with_data.extend((sums[0] > SLIVER).then_some(row / bands));
            self.totals[row] = Some(self.totals[row].map_or(sums, |all| Zones::merge(all, sums)));
            if let Some(values) = values.get(index) {
                *kept -= self.distributions[row].len();
                self.distributions[row].add(values, keep);
                *kept += self.distributions[row].len();
            }
        }
    }

    fn clear(&mut self, zone: usize) {
        let rows = zone * self.bands.len()..(zone + 1) * self.bands.len();
        self.totals[rows.clone()].fill(None);
        self.distributions.get_mut(rows).unwrap_or_default().fill(Distribution::default());
    }
}
