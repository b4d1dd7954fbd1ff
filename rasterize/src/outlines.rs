//! Shapes with the bounding boxes that let a rasterizer skip most of them. `outlines.cuh` is the
//! twin.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;
use tilery_geo::Bounds;
use tilery_gpu::{DevicePtr, shared_struct};
use tilery_vector::{Index, PathKind, Point, Shapes};

use crate::device_cache::CacheId;

/// A run has this many edges, or runs of the level below.
pub(crate) const RUN_BITS: usize = 5;
pub(crate) const RUN_LEVELS: usize = 3;
/// Work on fewer points than this is not worth sharing between threads.
const POINTS_PER_TASK: usize = 1 << 14;

/// West, south, east and north, rounded outwards.
pub(crate) type Extent = [f32; 4];
const EMPTY_EXTENT: Extent = [f32::INFINITY, f32::INFINITY, f32::NEG_INFINITY, f32::NEG_INFINITY];

/// Bits for the kinds of geometry in a feature.
pub(crate) const POINTS: u32 = 1;
pub(crate) const LINES: u32 = 2;
pub(crate) const AREAS: u32 = 4;

shared_struct! {
    pub(crate) struct Path {
        extent: Extent,
        start: u32,
        end: u32,
        /// The index of a hole's exterior ring, or else of the path itself.
        part: u32,
        dimension: u16,
        is_clockwise: u8,
        is_hole: u8,
    }
}

impl Path {
    /// Each edge goes from the point with its index to the next; a point is an edge to itself.
    pub(crate) fn edges(&self) -> Range<usize> {
        self.start as usize..self.end as usize - usize::from(u32::from(self.dimension) != POINTS)
    }
}

shared_struct! {
    pub(crate) struct Feature {
        extent: Extent,
        first_path: u32,
        end_path: u32,
        dimensions: u32,
    }
}

shared_struct! {
    pub(crate) struct DeviceOutlines {
        points: DevicePtr,
        /// The features, or null if each feature is the point with its index.
        features: DevicePtr,
        paths: DevicePtr,
        runs: [DevicePtr; RUN_LEVELS],
    }
}

#[derive(Debug)]
pub(crate) struct Outlines {
    pub(crate) id: CacheId,
    pub(crate) shapes: Arc<Shapes>,
    /// The features. This and the lists below are empty if each feature is the point with its
    /// index.
    pub(crate) features: Vec<Feature>,
    pub(crate) paths: Vec<Path>,
    /// Bounding boxes of runs of edges, and of runs of runs, regardless of path boundaries.
    pub(crate) runs: [Vec<Extent>; RUN_LEVELS],
    lengths: OnceLock<(CacheId, Vec<f64>)>,
}

impl Outlines {
    pub(crate) fn new(shapes: Arc<Shapes>) -> Self {
        let (features, paths, runs, lengths) = Default::default();
        let mut outlines = Self { id: CacheId::new(), shapes, features, paths, runs, lengths };
        if !are_single_points(&outlines.shapes) {
            let shapes = &*outlines.shapes;
            (outlines.runs, outlines.paths) = if shapes.points().len() < POINTS_PER_TASK {
                (runs_of(shapes.points()), paths_of(shapes))
            } else {
                rayon::join(|| runs_of(shapes.points()), || paths_of(shapes))
            };
            outlines.features = features_of(&outlines.shapes, &outlines.paths);
        }
        outlines
    }

    /// The bounding box of all features, or `None` if there are no points.
    pub(crate) fn extent(&self) -> Option<Extent> {
        let extent = if self.features.is_empty() {
            let pieces = self.shapes.points().par_chunks(POINTS_PER_TASK);
            pieces.map(extent_of).reduce(|| EMPTY_EXTENT, union)
        } else {
            self.runs[RUN_LEVELS - 1].iter().copied().fold(EMPTY_EXTENT, union)
        };
        (extent != EMPTY_EXTENT).then_some(extent)
    }

    pub(crate) fn index(&self) -> Index {
        if self.features.is_empty() {
            return Index::new(&self.shapes);
        }
        Index::from_bounds(self.features.len(), |feature| {
            let [west, south, east, north] = self.features[feature].extent.map(f64::from);
            Bounds { west, south, east, north }
        })
    }

    /// The median width of a sample of the polygons.
    pub(crate) fn polygon_size(&self) -> f32 {
        let sample = self.features.iter().step_by(self.features.len().div_ceil(256).max(1));
        let size = |&Feature { extent: [west, south, east, north], .. }: &Feature| {
            ((east - west) * (north - south)).sqrt()
        };
        let mut sizes: Vec<_> =
            sample.filter(|feature| feature.dimensions & AREAS != 0).map(size).collect();
        sizes.sort_by(f32::total_cmp);
        sizes.get(sizes.len() / 2).copied().unwrap_or(0.0)
    }

    /// Each point's distance along its path, which is measured when dashes first need it.
    pub(crate) fn lengths(&self) -> &(CacheId, Vec<f64>) {
        self.lengths.get_or_init(|| {
            let points = self.shapes.points();
            let mut lengths = vec![0.0; points.len()];
            for edge in
                self.paths.iter().flat_map(|path| path.start as usize + 1..path.end as usize)
            {
                let [dx, dy] = [0, 1].map(|axis| points[edge][axis] - points[edge - 1][axis]);
                lengths[edge] = lengths[edge - 1] + (dx * dx + dy * dy).sqrt();
            }
            (CacheId::new(), lengths)
        })
    }

    /// The kinds of geometry in a feature.
    pub(crate) fn dimensions(&self, feature: usize) -> u32 {
        self.features.get(feature).map_or(POINTS, |feature| feature.dimensions)
    }

    pub(crate) fn paths_of(&self, feature: &Feature) -> &[Path] {
        &self.paths[feature.first_path as usize..feature.end_path as usize]
    }

    pub(crate) fn columns(&self) -> [&[u8]; 3 + RUN_LEVELS] {
        let [fine, middle, coarse] = self.runs.each_ref().map(|runs| bytemuck::cast_slice(runs));
        [
            bytemuck::cast_slice(self.shapes.points()),
            bytemuck::cast_slice(&self.features),
            bytemuck::cast_slice(&self.paths),
            fine,
            middle,
            coarse,
        ]
    }

    pub(crate) fn bytes(&self) -> usize {
        self.shapes.bytes() + self.columns()[1..].iter().map(|column| column.len()).sum::<usize>()
    }
}

impl From<[DevicePtr; 3 + RUN_LEVELS]> for DeviceOutlines {
    fn from([points, features, paths, runs @ ..]: [DevicePtr; 3 + RUN_LEVELS]) -> Self {
        Self { points, features, paths, runs }
    }
}

fn are_single_points(shapes: &Shapes) -> bool {
    let are_single = |(piece, (kinds, offsets)): (usize, (&[PathKind], &[u32]))| {
        let first = (piece * POINTS_PER_TASK) as u32;
        let paths = kinds.iter().zip(offsets).enumerate();
        paths.fold(true, |all, (index, (&kind, &offset))| {
            all & (kind == PathKind::Points) & (offset == first + index as u32)
        })
    };
    let kinds = shapes.path_kinds().par_chunks(POINTS_PER_TASK);
    // No path is empty, so equal counts mean one point in each.
    shapes.points().len() == shapes.len()
        && shapes.path_kinds().len() == shapes.len()
        && kinds
            .zip(shapes.feature_offsets().par_chunks(POINTS_PER_TASK))
            .enumerate()
            .all(are_single)
}

fn runs_of(points: &[Point]) -> [Vec<Extent>; RUN_LEVELS] {
    let run = 1 << RUN_BITS;
    let fine: Vec<_> = (0..points.len().div_ceil(run))
        .into_par_iter()
        .with_min_len(POINTS_PER_TASK / run)
        .map(|index| extent_of(&points[index * run..points.len().min(index * run + run + 1)]))
        .collect();
    let above = |runs: &[Extent]| -> Vec<_> {
        runs.chunks(run).map(|runs| runs.iter().copied().fold(EMPTY_EXTENT, union)).collect()
    };
    let middle = above(&fine);
    let coarse = above(&middle);
    [fine, middle, coarse]
}

fn paths_of(shapes: &Shapes) -> Vec<Path> {
    let kinds = shapes.path_kinds();
    let path = |index: usize| {
        let (kind, range) = (kinds[index], shapes.point_range(index));
        let points = &shapes.points()[range.clone()];
        Path {
            extent: extent_of(points),
            start: range.start as u32,
            end: range.end as u32,
            part: index as u32,
            dimension: match kind {
                PathKind::Points => POINTS,
                PathKind::Line => LINES,
                PathKind::Shell | PathKind::Hole => AREAS,
            } as u16,
            is_clockwise: (kind.is_ring() && is_clockwise(points)).into(),
            is_hole: (kind == PathKind::Hole).into(),
        }
    };
    let min_len = POINTS_PER_TASK * kinds.len() / shapes.points().len().max(1);
    let mut paths: Vec<_> =
        (0..kinds.len()).into_par_iter().with_min_len(min_len.max(1)).map(path).collect();
    for index in 1..paths.len() {
        if paths[index].is_hole != 0 {
            paths[index].part = paths[index - 1].part;
        }
    }
    paths
}

fn features_of(shapes: &Shapes, paths: &[Path]) -> Vec<Feature> {
    let feature = |ends: &[u32]| {
        let feature_paths = &paths[ends[0] as usize..ends[1] as usize];
        Feature {
            extent: feature_paths.iter().map(|path| path.extent).fold(EMPTY_EXTENT, union),
            first_path: ends[0],
            end_path: ends[1],
            dimensions: feature_paths.iter().fold(0, |all, path| all | u32::from(path.dimension)),
        }
    };
    shapes.feature_offsets().par_windows(2).with_min_len(POINTS_PER_TASK).map(feature).collect()
}

/// Whether a ring is clockwise, with y upwards. It is measured from the first point, so that a
/// small ring far away keeps its sign.
fn is_clockwise(ring: &[Point]) -> bool {
    let [x, y] = ring[0];
    let cross =
        |edge: &[Point]| (edge[0][0] - x) * (edge[1][1] - y) - (edge[1][0] - x) * (edge[0][1] - y);
    ring.windows(2).map(cross).sum::<f64>() < 0.0
}

fn extent_of(points: &[Point]) -> Extent {
    let (mut low, mut high) = ([f64::INFINITY; 2], [f64::NEG_INFINITY; 2]);
    for point in points {
        for axis in 0..2 {
            low[axis] = if point[axis] < low[axis] { point[axis] } else { low[axis] };
            high[axis] = if point[axis] > high[axis] { point[axis] } else { high[axis] };
        }
    }
    let [west, south] = low.map(|value| (value as f32).next_down());
    let [east, north] = high.map(|value| (value as f32).next_up());
    [west, south, east, north]
}

fn union(a: Extent, b: Extent) -> Extent {
    [a[0].min(b[0]), a[1].min(b[1]), a[2].max(b[2]), a[3].max(b[3])]
}
