//! Turns a raster layer, a place and a style into a plan.

use std::sync::Arc;

use futures_util::StreamExt;
use tilery_decode::{Block, Description, Pyramid, Raster};
use tilery_geo::Bounds;
use tilery_render::{Output, Plan, Selection, Stage, Start, Target, Warp, WarpSource};

use crate::catalog::{Rasters, Views};
use crate::frame::Frame;
use crate::style::Values;
use crate::{Backend, Engine, Error};

/// The most that one picture's samples may take.
const LARGEST_PICTURE: usize = 512 << 20;
/// The most that the samples of all a mosaic's files under one picture may take.
const LARGEST_STACK: usize = 512 << 20;
/// Up to this many files and pixels are planned on the caller's thread, which is quicker than a hand-over.
const QUICK_FILES: usize = 4;
const QUICK_PIXELS: u32 = 512 * 512;
/// Up to this scale no overview is chosen, so a tile need not wait for any to be built.
const FULL_RESOLUTION_SCALE: f64 = 1.25;
/// In a mosaic of more files, one drawn smaller than this is read from thumbnails.
const MANY_FILES: usize = 64;
const THUMBNAIL_DRAWN_SIDE: f64 = 96.0;

impl Frame {
    fn target(&self, border: u32) -> Target {
        let mut transform = self.transform();
        (transform.c, transform.f) = transform.apply(-f64::from(border), -f64::from(border));
        Target {
            transform,
            corner: (0, 0),
            size: (self.size.0 + 2 * border, self.size.1 + 2 * border),
            period: self.crs.period(),
        }
    }

    /// What a COG of these values says about itself.
    pub(crate) fn describe(&self, rasters: &Rasters, values: &Values) -> Output {
        Output::Cog(Box::new(Description {
            place: Some((self.transform(), self.crs.to_geokeys())),
            ..values.tiff_description(rasters).clone()
        }))
    }
}

/// A file under a picture, and the part of the picture that it can cover.
type Member = (usize, Target, Arc<Raster>);

impl Engine {
    /// Plans the values of a frame, followed by `colours`.
    pub(crate) async fn plan(
        &self,
        rasters: &Arc<Rasters>,
        values: &Values,
        colours: &[Stage],
        frame: &Frame,
    ) -> Result<Plan, Error> {
        let (pools, target) = (self.scheduler.pools(), frame.target(values.needs_border().into()));
        let form = values.first_form(rasters, target.size);
        let largest = form.value_bytes().max(values.form(rasters, frame.size).value_bytes());
        if largest > LARGEST_PICTURE {
            let (size, limit) = (largest >> 20, LARGEST_PICTURE >> 20);
            return Err(Error::TooLarge(format!(
                "the image has {size} MiB of samples, and the limit is {limit} MiB; ask for fewer pixels or bands"
            )));
        }
        let views = if let Some(views) = rasters.known_views(&frame.crs) {
            views
        } else {
            let (rasters, crs) = (Arc::clone(rasters), frame.crs.clone());
            pools.run(move || rasters.views(&crs)).await?
        };
        let (parts, mut members) = (under(&views, &target, rasters.is_mosaic), Vec::new());
        let pyramid = |index: usize| {
            choose_pyramid(
                rasters,
                values,
                index,
                views.each[index]
                    .density()
                    .map(|density| density * target.transform.a.max(-target.transform.e)),
            )
        };
        let unbuilt = parts
            .iter()
            .map(|(index, _)| *index)
            .filter(|&index| rasters.datasets[index].if_ready(pyramid(index)).is_none());
        let unbuilt: Vec<_> = unbuilt.collect();
        if unbuilt.len() > 1 {
            let builds = unbuilt
                .into_iter()
                .map(|index| rasters.datasets[index].ready(pyramid(index), pools))
                .collect::<Vec<_>>();
            futures_util::stream::iter(builds)
                .buffer_unordered(pools.background.current_num_threads())
                .count()
                .await;
        }
        for (index, part) in parts {
            members.push((
                index,
                part,
                rasters.datasets[index].ready(pyramid(index), pools).await?,
            ));
        }
        let started = std::time::Instant::now();
        let (mut warps, blocks) =
            if members.len() <= QUICK_FILES && frame.size.0 * frame.size.1 <= QUICK_PIXELS {
                plan_warps(rasters, &views, values, &members, target.size)?
            } else {
                let (rasters, values) = (Arc::clone(rasters), values.clone());
                pools
                    .run(move || plan_warps(&rasters, &views, &values, &members, target.size))
                    .await??
            };
        let gradient = values.terrain.as_ref().and_then(|product| product.gradient_stage(frame));
        let mut terrain =
            values.terrain.as_ref().map(|product| Stage::Compute(Arc::clone(&product.calculation)));
        // Heights are encoded after the polygons have cut them, so that those gaps are filled too.
        let encoding = terrain.take_if(|_| values.mask.is_some() && values.encodes_heights());
        let mut stages: Vec<_> =
            [values.calculation_stage(), gradient, terrain].into_iter().flatten().collect();
        let mut after_mask = Vec::from_iter(encoding);
        if after_mask.is_empty() { &mut stages } else { &mut after_mask }
            .extend_from_slice(colours);
        self.metrics.time(Backend::Cpu, "plan", started.elapsed());
        // Most tiles of a mosaic lie within one file, and need no merging.
        let is_lone = matches!(&warps[..], [warp] if *warp.form() == form);
        let selection = values.selection.unwrap_or(Selection::First);
        let start = if is_lone && selection == Selection::First {
            Start::Warp(Box::new(warps.remove(0)))
        } else {
            Start::Mosaic(warps, selection)
        };
        let plan = Plan { stages, ..Plan::new(form, blocks, start) };
        Ok(match &values.mask {
            Some(mask) => {
                let shapes = Box::pin(self.plan_shapes(&mask.vectors, &mask.method, frame)).await?;
                Plan { stages: after_mask, ..mask.over(plan, shapes) }
            }
            None => plan,
        })
    }
}

/// Which levels a file needs when it is drawn with about `scale` of its pixels to one; none at full resolution.
fn choose_pyramid(
    rasters: &Rasters,
    values: &Values,
    index: usize,
    scale: Option<f64>,
) -> Option<Pyramid> {
    let (dataset, scale) = (&rasters.datasets[index], scale.unwrap_or(f64::MAX));
    let drawn_side =
        f64::from(dataset.original.full().width.max(dataset.original.full().height)) / scale;
    let thumbnails = rasters.datasets.len() > MANY_FILES && drawn_side < THUMBNAIL_DRAWN_SIDE;
    (scale > FULL_RESOLUTION_SCALE)
        .then(|| Pyramid { averaged: values.may_average(dataset), thumbnails })
}

/// The files that may lie under a target, in order, each with its part: the whole, unless in a mosaic.
fn under(views: &Views, target: &Target, is_mosaic: bool) -> Vec<(usize, Target)> {
    let ((west, north), (east, south)) = (
        target.transform.apply(0.0, 0.0),
        target.transform.apply(target.size.0.into(), target.size.1.into()),
    );
    let mut found = Vec::new();
    for shift in target.world_shifts() {
        let touches = |own: &Bounds| {
            own.west + shift <= east
                && own.east + shift >= west
                && own.south <= north
                && own.north >= south
        };
        found.extend(
            views
                .footprints
                .iter()
                .filter(|(bounds, _)| touches(bounds))
                .map(|(_, index)| *index as usize),
        );
    }
    found.sort_unstable();
    found.dedup();
    let part =
        |index: usize| if is_mosaic { target.within(&views.each[index]) } else { Some(*target) };
    found.into_iter().filter_map(|index| Some((index, part(index)?))).collect()
}

fn plan_warps(
    rasters: &Rasters,
    views: &Views,
    values: &Values,
    members: &[Member],
    size: (u32, u32),
) -> Result<(Vec<Warp>, Vec<Block>), Error> {
    let (mut warps, mut blocks, mut bytes) = (Vec::new(), Vec::new(), 0);
    for (index, part, raster) in members {
        let source = WarpSource {
            raster,
            view: &views.each[*index],
            reading: &values.reading(rasters, raster),
            has_neighbours: rasters.is_mosaic,
        };
        let Some(warp) = Warp::plan(&source, part, &mut blocks) else { continue };
        let hides_the_rest =
            values.selection == Some(Selection::First) && part.size == size && warp.is_opaque();
        bytes += warp.form().value_bytes() + warp.form().pixels();
        warps.push(warp);
        if hides_the_rest {
            break;
        } else if warps.len() > 1 && bytes > LARGEST_STACK {
            let (count, limit) = (members.len(), LARGEST_STACK >> 20);
            return Err(Error::TooLarge(format!(
                "{count} files overlap here, and their samples exceed the limit of {limit} MiB; use a smaller mosaic"
            )));
        }
    }
    Ok((warps, blocks))
}
