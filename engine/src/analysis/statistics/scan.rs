//! Reads a raster layer's pixels, or an even sample of them, window by window.

use std::sync::Arc;

use futures_util::{StreamExt, stream};
use tilery_decode::Pyramid;
use tilery_render::{Plan, RasterBuffer, Selection, Target};

use super::{RasterStatistics, Sampling};
use crate::Error;
use crate::analysis::pixel_geometry::{PixelSpace, geometry_on_pixels};
use crate::analysis::pixel_grid::{GridWindow, PixelGrid};
use crate::source::{Candidate, Dataset, RasterSource};
use crate::style::Values;
use crate::threads::Pools;
use crate::tile::Viewport;

/// Mosaic windows are no larger than a tile, so that any overlap that can be rendered can be measured.
const MOSAIC_WINDOW_SIDE: u32 = 256;
/// Windows in flight, so that remote blocks are fetched concurrently.
const WINDOWS_AT_ONCE: usize = 8;
/// Where more scenes than this overlap, sampling is coarser, to bound the pixels that are read.
const FULLY_READ_DEPTH: f64 = 16.0;
/// The minimum and maximum number of files read for a default stretch, which a mosaic's first tile
/// waits for: as many as hold [`DISPLAY_PIXELS`] in their coarsest levels, or the minimum if remote.
const DISPLAY_FILES: [usize; 2] = [16, 1024];
const DISPLAY_PIXELS: f64 = (64 << 20) as f64;

/// One pass over a raster: each band's state, and the function that adds finite values to it.
pub(super) struct Scan<S> {
    pub(super) states: Vec<S>,
    visit: fn(&mut S, &[f64], usize),
    sampling: Sampling,
    /// How many full-resolution pixels each pixel that was read stands for.
    pub(super) weight: f64,
    approximate: bool,
    has_read: bool,
    damage: Option<Error>,
}

/// A window's pixels, and a mask of those that count unless all do.
type Window = (RasterBuffer, Option<Vec<bool>>);

impl<S: Send + 'static> Scan<S> {
    pub(super) fn new(
        states: Vec<S>,
        sampling: Sampling,
        visit: fn(&mut S, &[f64], usize),
    ) -> Self {
        let (weight, approximate, has_read, damage) = (1.0, false, false, None);
        Self { states, visit, sampling, weight, approximate, has_read, damage }
    }

    /// Whether any pixel was left out or resampled.
    pub(super) fn is_approximate(&self) -> bool {
        self.approximate || self.damage.is_some()
    }

    /// The finished scan, unless everything that it met was damaged.
    pub(super) fn checked(mut self) -> Result<Self, Error> {
        let has_read = self.has_read;
        self.damage.take_if(|_| !has_read).map_or(Ok(self), Err)
    }

    async fn add(mut self, pools: &Pools, window: Result<Window, Error>) -> Result<Self, Error> {
        match window {
            Ok(window) => pools.run(move || self.visit_bands(&window)).await,
            Err(error @ Error::Unusable(_)) if self.sampling.is_for_display => {
                self.damage = Some(error);
                Ok(self)
            }
            Err(error) => Err(error),
        }
    }

    fn visit_bands(mut self, (buffer, counted): &Window) -> Self {
        let (all, mut values) = (buffer.shape().pixels(), Vec::new());
        let pixels =
            counted.as_ref().map_or(all, |counted| counted.iter().filter(|is| **is).count());
        let largest = if self.sampling.is_for_display { 3.4e38 } else { f64::MAX };
        for (band, state) in self.states.iter_mut().enumerate() {
            values.resize(all, 0.0);
            buffer.load_visible(0, band, &mut values);
            let mut counts = counted.iter().flatten();
            values.retain(|value| (counts.next() != Some(&false)) & (value.abs() <= largest));
            (self.visit)(state, &values, pixels);
        }
        Self { has_read: true, ..self }
    }
}

impl RasterStatistics {
    /// Runs a scan over a layer's values.
    pub(super) async fn scan<S: Send + 'static>(
        &self,
        rasters: &Arc<RasterSource>,
        values: &Values,
        scan: Scan<S>,
    ) -> Result<Scan<S>, Error> {
        let values = values.measured(scan.sampling.is_for_display);
        let is_plain =
            values.composite.is_none() && values.selection.is_none_or(Selection::picks_pixels);
        let file = match &rasters.scenes[..] {
            [step]
                if rasters.is_cube()
                    && let Some((slice, _)) = step.file() =>
            {
                rasters.open(&[(0, slice)]).await?.pop()
            }
            _ => rasters.single_file().cloned(),
        };
        let suits =
            |file: &Arc<Dataset>| values.mask.is_none() || file.placed.placement.can_trace();
        match file.filter(|file| is_plain && suits(file)) {
            Some(dataset) => self.scan_file((rasters, &dataset), &values, scan).await,
            None if rasters.scenes.is_empty() => Ok(scan),
            None => self.scan_mosaic(rasters, &values, scan).await,
        }
    }

    /// Reads the finest level that is small enough, with no resampling.
    async fn scan_file<S: Send + 'static>(
        &self,
        (rasters, dataset): (&RasterSource, &Arc<Dataset>),
        values: &Values,
        mut scan: Scan<S>,
    ) -> Result<Scan<S>, Error> {
        let scheduler = self.planner.scheduler();
        let (full, longest_side) = (dataset.original.full(), scan.sampling.longest_side);
        let method =
            values.overview_method(dataset, &values.reading(rasters, 0, &dataset.original));
        let pyramid = Pyramid { method, thumbnails: false };
        let is_small = full.width.max(full.height) <= longest_side;
        let raster = dataset.ready((!is_small).then_some(pyramid), scheduler.pools()).await?;
        let mut levels = raster.levels.iter();
        let fitting =
            levels.position(|level| level.image.width.max(level.image.height) <= longest_side);
        let index = fitting.unwrap_or(raster.levels.len() - 1);
        let (level, side) = (&raster.levels[index], values.window_side());
        let (width, height) = (level.image.width, level.image.height);
        scan.approximate = index > 0;
        scan.weight =
            f64::from(full.width) / f64::from(width) * f64::from(full.height) / f64::from(height);
        scheduler.prefetch(level).await?;
        let mask = match &values.mask {
            Some(mask) => {
                let transform = tilery_geo::Affine::scaling(level.reduction.0, level.reduction.1)
                    .then(&raster.placement.transform());
                let placement = &raster.placement;
                let space = PixelSpace {
                    crs: placement.crs(),
                    transform,
                    curved: placement.is_curved().then_some((placement, level.reduction)),
                    bounds: placement.bounds(),
                };
                Some((mask, geometry_on_pixels(&self.planner, &mask.vectors, space).await?))
            }
            None => None,
        };
        for corner in (0..height)
            .step_by(side as usize)
            .flat_map(|y| (0..width).step_by(side as usize).map(move |x| (x, y)))
        {
            let size = (side.min(width - corner.0), side.min(height - corner.1));
            let Some(mut plan) = values.plan_window(rasters, (0, &raster, level), (corner, size))
            else {
                continue;
            };
            if let Some((mask, (geometry, lattice))) = &mask {
                let corner = (corner.0.into(), corner.1.into());
                let shapes = geometry.plan(lattice, corner, size, mask.method.clone());
                plan = mask.over(plan, Plan::of_shapes(shapes));
            }
            let window = scheduler.scan(plan).await.map(|buffer| (buffer, None));
            scan = scan.add(scheduler.pools(), window).await?;
        }
        Ok(scan)
    }

    /// Reads the merged pixels, at one ground resolution throughout. Each part of the ground is read
    /// once, on the finest pixel grid that has a file there.
    async fn scan_mosaic<S: Send + 'static>(
        &self,
        rasters: &Arc<RasterSource>,
        values: &Values,
        mut scan: Scan<S>,
    ) -> Result<Scan<S>, Error> {
        let (files, scheduler) = (sampled_files(rasters, scan.sampling), self.planner.scheduler());
        let grids = PixelGrid::group(rasters, files.iter().copied());
        let step = sampling_step(&grids, scan.sampling.longest_side);
        scan.weight = step * step;
        scan.approximate = step > 1.0
            || files.len() < rasters.scenes.len()
            || grids.len() > 1
            || grids[0].is_rotated();
        let mut ranks = vec![None; rasters.scenes.len()];
        for (rank, grid) in grids.iter().enumerate() {
            grid.files.iter().for_each(|(index, _)| ranks[*index] = Some(rank));
        }
        let (ranks, is_aligned) = (&Arc::<[_]>::from(ranks), !scan.approximate);
        for (rank, grid) in grids.iter().enumerate() {
            let grid = &grid.resampled(step * grids[0].resolution / grid.resolution);
            let read = async |window: &GridWindow, only: Option<usize>| {
                let viewport = grid.viewport(window);
                let selected =
                    |index: usize| ranks[index].is_some() && only.is_none_or(|file| file == index);
                let plan =
                    self.planner.plan_files(rasters, (values, &[]), &viewport, &selected).await?;
                let buffer = scheduler.scan(plan).await?;
                if is_aligned {
                    return Ok((buffer, Some(window.covered())));
                }
                let (rasters, ranks) = (Arc::clone(rasters), Arc::clone(ranks));
                let counted = move || pixels_of_rank(&rasters, &viewport, (&ranks, rank));
                Ok((buffer, Some(scheduler.pools().run(counted).await?)))
            };
            let is_for_display = scan.sampling.is_for_display;
            let read_window = async |window: GridWindow| {
                match read(&window, None).await {
                    // One damaged file must not deprive the others of a default stretch.
                    Err(Error::Unusable(_)) if is_for_display => {
                        let mut each = Vec::new();
                        for &(index, _) in &window.files {
                            each.push(read(&window, Some(index)).await);
                        }
                        each
                    }
                    whole => vec![whole],
                }
            };
            let windows = grid.windows(values.window_side().min(MOSAIC_WINDOW_SIDE))?;
            let mut windows =
                Box::pin(stream::iter(windows).map(read_window).buffered(WINDOWS_AT_ONCE));
            while let Some(parts) = windows.next().await {
                for window in parts {
                    scan = scan.add(scheduler.pools(), window).await?;
                }
            }
        }
        Ok(scan)
    }
}

/// The indices of the files that are read: all of them, unless a first tile is waiting.
fn sampled_files(rasters: &RasterSource, sampling: Sampling) -> Vec<usize> {
    let (all, [min, max]) = (rasters.scenes.len(), DISPLAY_FILES);
    let pixels = rasters.coarsest_pixels();
    let count = match () {
        () if !sampling.is_for_display => all,
        () if rasters.origin.is_some() => min,
        () => ((all as f64 * DISPLAY_PIXELS / pixels) as usize).clamp(min, max),
    };
    let count = count.min(all);
    (0..count).map(|file| (2 * file + 1) * all / (2 * count)).collect()
}

/// The distance between samples, in pixels of the finest grid, that gives at most `side` squared of
/// them. It is a power of two, as overview factors are.
fn sampling_step(grids: &[PixelGrid], side: u32) -> f64 {
    let pixels = |grid: &PixelGrid| {
        let read = grid.covered_pixels().max(grid.stored_pixels() / FULLY_READ_DEPTH);
        read * (grid.resolution / grids[0].resolution).powi(2)
    };
    (grids.iter().map(pixels).sum::<f64>().sqrt() / f64::from(side)).log2().ceil().max(0.0).exp2()
}

/// Marks the viewport's pixels that lie on a file of the grid `rank`, and on none of an earlier grid.
fn pixels_of_rank(
    rasters: &RasterSource,
    viewport: &Viewport,
    (ranks, rank): (&[Option<usize>], usize),
) -> Vec<bool> {
    let (target, width) = (viewport.target(0), viewport.size.0);
    let mut min = vec![usize::MAX; width as usize * viewport.size.1 as usize];
    for Candidate { index, .. } in rasters.candidates(&viewport.crs, &target, false) {
        let Some(file_rank) = ranks[index].filter(|&file_rank| file_rank <= rank) else { continue };
        let Some(placed) = rasters.scenes[index].placed() else { continue };
        let (view, size) = (placed.view(&viewport.crs), placed.placement.size());
        let Some(Target { corner, size: part, .. }) = target.within(&view) else { continue };
        let is_inside = |x: u32, y: u32| {
            let (x, y) = target.transform.apply(f64::from(x) + 0.5, f64::from(y) + 0.5);
            view.pixel(x, y).is_some_and(|(column, row)| {
                (0.0..size.0.into()).contains(&column) && (0.0..size.1.into()).contains(&row)
            })
        };
        for y in corner.1..corner.1 + part.1 {
            for x in corner.0..corner.0 + part.0 {
                let min = &mut min[(y * width + x) as usize];
                if file_rank < *min && is_inside(x, y) {
                    *min = file_rank;
                }
            }
        }
    }
    min.into_iter().map(|min| min == rank).collect()
}
