//! Plans how a kernel reads past the edge of a mosaic's file, into the files around it.

use std::ops::Range;

use tilery_decode::{Block, Level, Missing, SampleType};
use tilery_geo::Affine;

use super::layout::{Area, Layout, areas_read};
use super::{Target, Warp, WarpSource};

/// Positions in a neighbour are rounded to this many steps a pixel, so that files on one pixel grid
/// meet exactly.
pub(super) const STEPS: i64 = 1024;
/// A neighbour more than this many times finer than the file is not read. Their border shows
/// anyway, and a kernel would span many of the neighbour's blocks.
const MAX_REFINEMENT: f64 = 4.5;
/// How many overlapping files may fill a file's nodata. This bounds the work for a deep stack of
/// scenes.
const MAX_OVERLAPPING: usize = 4;

/// Another file of a mosaic, which supplies the samples that a warp's own file lacks.
#[derive(Debug)]
pub(super) struct Neighbour {
    pub(super) layout: Layout,
    pub(super) sample: SampleType,
    pub(super) missing: Missing,
    /// The transform from the pixels of the warp's level to those of the neighbour's.
    pub(super) mapping: Affine,
    /// The neighbour's width and height, in [`STEPS`] of its level's pixels.
    pub(super) extent: [i64; 2],
    /// For each band, the gain and offset from its stored values to those of the warp's file.
    pub(super) conversion: Vec<[f64; 2]>,
    /// The range of the neighbour's blocks among the plan's.
    pub(super) blocks: Range<usize>,
}

impl Warp {
    /// Lets the kernel read `others` where its own file ends, and appends their blocks.
    ///
    /// Each comes with a point in the target's CRS near which the two meet. With `fills_nodata`
    /// they also stand in for missing samples, as they must where files are cut along a border.
    pub fn add_neighbours<'a>(
        &mut self,
        (source, target): (&WarpSource<'_>, &Target),
        others: impl Iterator<Item = (WarpSource<'a>, (f64, f64))>,
        fills_nodata: bool,
        blocks: &mut Vec<Block>,
    ) {
        self.fills_nodata = fills_nodata && self.can_have_nodata();
        let areas = areas_read(&self.mesh, self.resampling);
        let areas: Vec<_> = areas.iter().map(edges).collect();
        let extent = self.extent_in_steps().map(|side| side as f64 / STEPS as f64);
        let beyond: Vec<_> = areas.iter().flat_map(|area| parts_beyond(area, extent)).collect();
        let mut overlapping = if self.fills_nodata { MAX_OVERLAPPING } else { 0 };
        for (other, point) in others {
            if beyond.is_empty() && overlapping == 0 {
                break;
            }
            let Some((level, mapping)) = self.map_onto((source, target), &other, point) else {
                continue;
            };
            let extent = level.extent(other.raster.full());
            let mut wanted = mapped(&beyond, &mapping, extent);
            if overlapping > 0 {
                let within = mapped(&areas, &mapping, extent);
                overlapping -= usize::from(wanted.is_empty() && !within.is_empty());
                wanted = within;
            }
            let first = blocks.len();
            let Some(layout) = Layout::new(other.raster, level, other.reading, &wanted, blocks)
            else {
                continue;
            };
            let conversion = (0..other.reading.bands.len()).map(|band| {
                let [from, to] = [other.reading, source.reading]
                    .map(|reading| reading.conversion.get(band).copied().unwrap_or([1.0, 0.0]));
                [from[0] / to[0], (from[1] - to[1]) / to[0]]
            });
            self.neighbours.push(Neighbour {
                layout,
                sample: level.image.sample,
                missing: other.reading.missing,
                mapping,
                extent: extent.map(|side| (side * STEPS as f64).round() as i64),
                conversion: conversion.collect(),
                blocks: first..blocks.len(),
            });
        }
    }

    /// The file's width and height in [`STEPS`] of its level's pixels.
    pub(super) fn extent_in_steps(&self) -> [i64; 2] {
        let step = (1 << 32) / STEPS;
        self.mesh.extent.map(|side| (side + step / 2) / step)
    }

    /// The neighbour's level that is most like the warp's, and the affine map to its pixels around
    /// `point`. The map is exact for files in one CRS.
    fn map_onto<'a>(
        &self,
        (source, target): (&WarpSource<'_>, &Target),
        other: &WarpSource<'a>,
        (x, y): (f64, f64),
    ) -> Option<(&'a Level, Affine)> {
        let step = source.view.density().map_or(target.transform.a, f64::recip);
        let local = |source: &WarpSource<'_>| {
            let (c, f) = source.view.pixel(x, y)?;
            let (east, north) = (source.view.pixel(x + step, y)?, source.view.pixel(x, y + step)?);
            Some(Affine { a: east.0 - c, b: north.0 - c, c, d: east.1 - f, e: north.1 - f, f })
        };
        let full = local(source)?.inverse()?.then(&local(other)?);
        let refinement = full.pixel_area().sqrt();
        if refinement.is_nan() || refinement > MAX_REFINEMENT {
            return None;
        }
        let (levels, reduction) = (&other.raster.levels, self.reduction.0.min(self.reduction.1));
        let suits = |level: &&Level| {
            level.reduction.0.min(level.reduction.1) < 1.25 * refinement * reduction
        };
        let level = levels.iter().rfind(suits).unwrap_or(&levels[0]);
        let to_level = Affine::scaling(level.reduction.0.recip(), level.reduction.1.recip());
        Some((
            level,
            Affine::scaling(self.reduction.0, self.reduction.1).then(&full).then(&to_level),
        ))
    }
}

/// A rectangle's left and right edges, then its top and bottom ones, in pixels.
type Edges = [[f64; 2]; 2];

fn edges(area: &Area) -> Edges {
    area.map(|[first, last]| [first as f64, (last + 1) as f64])
}

/// The parts of a rectangle that lie beyond each of a raster's four sides.
fn parts_beyond(&[across, down]: &Edges, extent: [f64; 2]) -> impl Iterator<Item = Edges> + use<> {
    let sides = [
        [[across[0], 0.0], down],
        [[extent[0], across[1]], down],
        [across, [down[0], 0.0]],
        [across, [extent[1], down[1]]],
    ];
    sides.into_iter().filter(|part| part.iter().all(|[from, to]| from < to))
}

/// The areas of a neighbour to read for the rectangles that overlap it.
fn mapped(rectangles: &[Edges], mapping: &Affine, extent: [f64; 2]) -> Vec<Area> {
    const OVERLAP: f64 = 1.0 / 64.0;
    // Interpolation takes one more pixel, and a rectangle may begin within one of the warp's own.
    let margin = 1.0 + (mapping.a.abs() + mapping.b.abs()).max(mapping.d.abs() + mapping.e.abs());
    let map = |&[[left, right], [top, bottom]]: &Edges| {
        let corners = [(left, top), (right, top), (left, bottom), (right, bottom)]
            .map(|(column, row)| <[f64; 2]>::from(mapping.apply(column, row)));
        let span = |axis: usize| {
            let values = corners.iter().map(|corner| corner[axis]);
            let (low, high) = (values.clone().reduce(f64::min)?, values.reduce(f64::max)?);
            (high > OVERLAP && low < extent[axis] - OVERLAP)
                .then(|| [(low - margin).floor() as i64, (high + margin) as i64])
        };
        Some([span(0)?, span(1)?])
    };
    rectangles.iter().filter_map(map).collect()
}
