//! Plans a warp for each file under an image, and how they are merged.

use std::sync::Arc;

use tilery_decode::{Block, Raster};
use tilery_geo::{Bounds, View};
use tilery_render::{Plan, RasterShape, Reading, Selection, Start, Target, Warp, WarpSource};
use tilery_vector::Index;

use super::Planner;
use super::raster::{Canvas, choose_pyramid};
use crate::Error;
use crate::source::{RasterSource, of_scene, reach};
use crate::style::Values;

/// The maximum size of the samples of all a mosaic's files under one image.
pub(super) const MAX_STACK_BYTES: usize = 512 << 20;
/// How many other files are considered as neighbours of one. It bounds the work for a deep stack.
const MAX_NEIGHBOURS: usize = 64;
/// Up to this many files are planned on the caller's thread, which is quicker than a hand-over.
const QUICK_FILES: usize = 4;
/// Up to this many source pixels per output pixel, nearest resampling shows every one.
const LOSSLESS_SCALE: f64 = 1.001;

/// A file that lies under an image, or near enough for a kernel to reach it.
#[derive(Debug)]
struct MosaicMember {
    /// The part of the image from which a kernel may reach it, in the image's CRS.
    reach: Bounds,
    raster: Arc<Raster>,
    view: Arc<View>,
    reading: Reading,
}

impl Planner {
    /// Plans the merged values of scenes that are one file each, which come highest priority first.
    pub(super) async fn plan_mosaic(
        &self,
        rasters: &Arc<RasterSource>,
        values: &Values,
        canvas: &Canvas,
        scenes: &[usize],
    ) -> Result<Plan, Error> {
        let file = |&index: &usize| Some((index, rasters.scenes[index].file()?.0));
        let files: Vec<_> = scenes.iter().filter_map(file).collect();
        let (target, mut found) = (canvas.target, Vec::with_capacity(files.len()));
        for (dataset, &(index, _)) in rasters.open(&files).await?.into_iter().zip(&files) {
            let (scene, view) = (&rasters.scenes[index], dataset.placed.view(&canvas.crs));
            if scene.is_item() {
                let checked = rasters.model.check_file(&dataset.original);
                checked.map_err(|error| of_scene(&scene.id, &error))?;
            }
            let near = reach(&view, &target, values.reads_neighbours());
            found.extend(near.map(|reach| (index, dataset, view, reach)));
        }
        // A black and white scan is averaged only where nearest would skip some of its pixels.
        let skips = |view: &View| canvas.scale(view).is_none_or(|scale| scale > LOSSLESS_SCALE);
        let is_crisp = rasters.model.is_grey && !found.iter().any(|(_, _, view, _)| skips(view));
        let crisp = is_crisp.then(|| values.nearest());
        let values = crisp.as_ref().unwrap_or(values);
        let (mut pyramids, mut members) = (Vec::new(), Vec::new());
        for (index, dataset, view, reach) in found {
            let reading = values.reading(rasters, index, &dataset.original);
            let method = values.overview_method(&dataset, &reading);
            let pyramid = choose_pyramid(rasters, &dataset, method, (canvas, &view));
            members.push(MosaicMember {
                reach,
                raster: Arc::clone(&dataset.original),
                view,
                reading,
            });
            pyramids.push((dataset, pyramid));
        }
        for (member, raster) in members.iter_mut().zip(self.with_overviews(&pyramids).await?) {
            member.raster = raster;
        }
        let is_mosaic = rasters.is_mosaic;
        let warps = if members.len() <= QUICK_FILES && canvas.is_small() {
            plan_warps(is_mosaic, values, &members, &target)?
        } else {
            let values = values.clone();
            let plan = move || plan_warps(is_mosaic, &values, &members, &target);
            self.scheduler.pools().run(plan).await??
        };
        Ok(plan_of_warps(values.first_shape(rasters, target.size), values, warps))
    }
}

/// The warps that make up a target, most preferred first, and the blocks that they read.
fn plan_warps(
    is_mosaic: bool,
    values: &Values,
    members: &[MosaicMember],
    target: &Target,
) -> Result<(Vec<Warp>, Vec<Block>), Error> {
    let source = |at: usize| {
        let MosaicMember { raster, view, reading, .. } = &members[at];
        WarpSource { raster, view, reading, has_neighbours: is_mosaic }
    };
    let takes_first = values.selection == Some(Selection::First);
    let (mut warps, mut parts, mut blocks, mut bytes) = (Vec::new(), Vec::new(), Vec::new(), 0);
    for at in 0..members.len() {
        let part = if is_mosaic { target.within(source(at).view) } else { Some(*target) };
        let Some(part) = part else { continue };
        let Some(warp) = Warp::plan(&source(at), &part, &mut blocks) else { continue };
        let hides_the_rest = takes_first && part.size == target.size && warp.is_opaque();
        bytes += warp.shape().value_bytes() + warp.shape().pixels();
        warps.push(warp);
        parts.push((at, part));
        if hides_the_rest {
            break;
        } else if warps.len() > 1 && !takes_first {
            check_stack(members.len(), bytes)?;
        }
    }
    if values.reads_neighbours() && members.len() > 1 {
        let index = Index::from_bounds(members.len(), |at| members[at].reach);
        for (warp, (at, part)) in warps.iter_mut().zip(parts) {
            let near = index.search(&[part.bounds()]);
            // In a stack of scenes, those next to a file in the order are the most like it.
            let position = near.partition_point(|&other| (other as usize) < at);
            let near = near.iter().skip(position.saturating_sub(MAX_NEIGHBOURS / 2));
            let others = near.take(MAX_NEIGHBOURS).map(|&other| other as usize);
            let others = others.filter(|&other| other != at).filter_map(|other| {
                Some((source(other), members[other].reach.intersection(&part.bounds())?.centre()))
            });
            warp.add_neighbours((&source(at), &part), others, takes_first, &mut blocks);
        }
    }
    Ok((warps, blocks))
}

/// Refuses a stack of `count` files whose samples take `bytes` together, if that is too much.
pub(crate) fn check_stack(count: usize, bytes: usize) -> Result<(), Error> {
    if bytes > MAX_STACK_BYTES {
        let limit = MAX_STACK_BYTES >> 20;
        return Err(Error::TooLarge(format!(
            "{count} files overlap here, and their samples exceed the limit of {limit} MiB; use a smaller mosaic"
        )));
    }
    Ok(())
}

/// A plan whose result is the warps, merged into `shape`.
pub(crate) fn plan_of_warps(
    shape: RasterShape,
    values: &Values,
    (mut warps, blocks): (Vec<Warp>, Vec<Block>),
) -> Plan {
    // Most tiles of a mosaic lie within one file, and need no merging.
    let is_lone = matches!(&warps[..], [warp] if *warp.shape() == shape && warp.stands_alone());
    let start = match values.selection.unwrap_or(Selection::First) {
        Selection::First if is_lone => Start::Warp(Box::new(warps.remove(0))),
        selection => Start::Mosaic(warps, selection),
    };
    Plan::new(shape, blocks, start)
}
