//! Plans a warp for each file under an image, and how they are merged.

use std::sync::Arc;

use tilery_decode::{Block, Raster};
use tilery_geo::Bounds;
use tilery_render::{Plan, RasterShape, Selection, Start, Target, Warp, WarpSource};
use tilery_vector::Index;

use crate::Error;
use crate::source::{RasterSource, Views};
use crate::style::Values;

/// The maximum size of the samples of all a mosaic's files under one image.
const MAX_STACK_BYTES: usize = 512 << 20;
/// How many other files are considered as neighbours of one. It bounds the work for a deep stack.
const MAX_NEIGHBOURS: usize = 64;

/// A file that lies under an image, or near enough for a kernel to reach it.
#[derive(Debug)]
pub(crate) struct MosaicMember {
    /// The file's index in the source.
    pub(crate) index: usize,
    /// The part of the image from which a kernel may reach it, in the image's CRS.
    pub(crate) reach: Bounds,
    pub(crate) raster: Arc<Raster>,
}

/// The warps that make up a target, most preferred first, and the blocks that they read.
pub(crate) fn plan_warps(
    (rasters, views): (&RasterSource, &Views),
    values: &Values,
    members: &[MosaicMember],
    target: &Target,
) -> Result<(Vec<Warp>, Vec<Block>), Error> {
    let readings: Vec<_> = members
        .iter()
        .map(|member| values.reading(rasters, member.index, &member.raster))
        .collect();
    let source = |at: usize| WarpSource {
        raster: &members[at].raster,
        view: &views.each[members[at].index],
        reading: &readings[at],
        has_neighbours: rasters.is_mosaic,
    };
    let takes_first = values.selection == Some(Selection::First);
    let (mut warps, mut parts, mut blocks, mut bytes) = (Vec::new(), Vec::new(), Vec::new(), 0);
    for at in 0..members.len() {
        let part = if rasters.is_mosaic { target.within(source(at).view) } else { Some(*target) };
        let Some(part) = part else { continue };
        let Some(warp) = Warp::plan(&source(at), &part, &mut blocks) else { continue };
        let hides_the_rest = takes_first && part.size == target.size && warp.is_opaque();
        bytes += warp.shape().value_bytes() + warp.shape().pixels();
        warps.push(warp);
        parts.push((at, part));
        if hides_the_rest {
            break;
        } else if warps.len() > 1 {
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
