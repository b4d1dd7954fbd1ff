//! Decides which scenes an image reads. With `first`, a deep stack is read a few scenes at a time,
//! until the image is full.

use std::sync::Arc;

use tilery_render::{Plan, RasterBuffer, Selection, Target};

use super::Planner;
use super::mosaic::{MAX_STACK_BYTES, check_stack};
use super::raster::Canvas;
use crate::Error;
use crate::schedule::Latency;
use crate::source::{Candidate, MAX_OPENED_SCENES, RasterSource, degrees_under, too_many};
use crate::style::Values;

/// With `first`, one plan covers an image at most about this many times over.
const MAX_DEPTH: f64 = 32.0;
/// Each round of `first` goes this many times deeper than the one before.
const DEPTH_GROWTH: f64 = 4.0;
const ADVICE: &str = "zoom in, or choose fewer with datetime or filter";

impl Planner {
    /// Plans the merged values of the scenes that pass `filter`, before any stage.
    pub(super) async fn plan_scenes(
        &self,
        rasters: &Arc<RasterSource>,
        values: &Values,
        canvas: &Canvas,
        filter: &dyn Fn(usize) -> bool,
    ) -> Result<Plan, Error> {
        let mut found = None;
        if rasters.is_search() {
            let window = degrees_under(&canvas.target.bounds(), &canvas.crs);
            found = Box::pin(rasters.searched_latest(Some(window))).await?;
        }
        let (rasters, refusal) = found.as_ref().map_or((rasters, &None), |(a, b)| (a, b));
        let mut scenes = self.candidates(rasters, values, canvas, canvas.target).await?;
        scenes.retain(|scene| filter(scene.index));
        let shape = values.stored_shape(rasters, canvas.target.size);
        let bytes = (shape.value_bytes() + shape.pixels()) as f64;
        if values.selection != Some(Selection::First) {
            // These refusals come before any file is opened.
            refusal.clone().map_or(Ok(()), Err)?;
            let depth: f64 = scenes.iter().map(|scene| scene.share).sum();
            check_stack(scenes.len(), ((depth - 1.0) * bytes / 2.0) as usize)?;
            check_count((rasters, canvas), 0, &scenes)?;
            return self.plan_group(rasters, values, canvas, &scenes).await;
        }
        let max_depth = (MAX_STACK_BYTES as f64 / 4.0 / bytes).clamp(1.0, MAX_DEPTH);
        // Each remote scene costs requests, but a kernel needs all the files that abut.
        let mut depth = match &values.composite {
            _ if rasters.origin.is_none() || values.reads_neighbours() => max_depth,
            Some(composite) if composite.mask.is_some() => DEPTH_GROWTH,
            _ => 1.0,
        };
        let (mut filled, mut read) = (None::<RasterBuffer>, 0);
        loop {
            let rest = scenes.split_off(count_for_depth(&scenes, depth.min(max_depth)));
            check_count((rasters, canvas), read, &scenes)?;
            let mut plan = self.plan_group(rasters, values, canvas, &scenes).await?;
            let is_last = (rest.is_empty() && refusal.is_none()) || plan.is_opaque();
            if let Some(above) = filled.take() {
                let (shape, both) = (plan.shape, [Plan::of_pixels(above), plan]);
                plan = Plan::of_scenes(
                    shape,
                    both.map(|plan| ((0, 0), plan)).into(),
                    Selection::First,
                );
            }
            if is_last {
                return Ok(plan);
            }
            let (image, _) =
                Box::pin(self.scheduler.render_pixels(plan, &Latency::default())).await?;
            let Some(gap) = unfilled(&image, &canvas.target) else {
                return Ok(Plan::of_pixels(image));
            };
            let needed = self.candidates(rasters, values, canvas, gap).await?;
            (read, depth, scenes) = (read + scenes.len(), depth * DEPTH_GROWTH, rest);
            scenes.retain(|scene| {
                needed.binary_search_by_key(&scene.index, |near| near.index).is_ok()
            });
            if scenes.is_empty() {
                return refusal.clone().map_or(Ok(Plan::of_pixels(image)), Err);
            }
            filled = Some(image);
        }
    }

    async fn candidates(
        &self,
        rasters: &Arc<RasterSource>,
        values: &Values,
        canvas: &Canvas,
        target: Target,
    ) -> Result<Vec<Candidate>, Error> {
        let with_neighbours = values.reads_neighbours();
        if rasters.is_small() {
            return Ok(rasters.candidates(&canvas.crs, &target, with_neighbours));
        }
        let (rasters, crs) = (Arc::clone(rasters), canvas.crs.clone());
        self.scheduler.pools().run(move || rasters.candidates(&crs, &target, with_neighbours)).await
    }

    /// Plans the merged values of some scenes.
    async fn plan_group(
        &self,
        rasters: &Arc<RasterSource>,
        values: &Values,
        canvas: &Canvas,
        scenes: &[Candidate],
    ) -> Result<Plan, Error> {
        let scenes: Vec<_> = scenes.iter().map(|scene| scene.index).collect();
        match &values.composite {
            Some(composite) => {
                Box::pin(self.plan_composite(rasters, (values, composite), canvas, &scenes)).await
            }
            None => self.plan_mosaic(rasters, values, canvas, &scenes).await,
        }
    }
}

/// Refuses to open `scenes` after `read` others, if they are a catalog's items and too many.
fn check_count(
    (rasters, canvas): (&RasterSource, &Canvas),
    read: usize,
    scenes: &[Candidate],
) -> Result<(), Error> {
    let count = read + scenes.len();
    let is_item = |scene: &Candidate| rasters.scenes[scene.index].is_item();
    if count > MAX_OPENED_SCENES && !canvas.is_overview && scenes.iter().any(is_item) {
        return Err(too_many(count, ADVICE));
    }
    Ok(())
}

/// How many of the first scenes it takes to cover an image `depth` times; or else all.
fn count_for_depth(scenes: &[Candidate], depth: f64) -> usize {
    let mut covered = 0.0;
    let last = scenes.iter().position(|scene| {
        covered += scene.share;
        covered >= depth
    });
    last.map_or(scenes.len(), |last| last + 1)
}

/// The smallest part of `target` that holds every pixel of its image that has no data.
fn unfilled(image: &RasterBuffer, target: &Target) -> Option<Target> {
    let rows = image.alpha().chunks_exact(target.size.0 as usize).zip(0..);
    let gaps = rows.filter_map(|(alpha, row)| {
        let first = alpha.iter().position(|&alpha| alpha == 0)? as u32;
        let last = alpha.iter().rposition(|&alpha| alpha == 0)? as u32;
        Some(Target { corner: (first, row), size: (last - first + 1, 1), ..*target })
    });
    gaps.reduce(|a, b| a.union(&b))
}
