//! Where a chunk's rows lie in an image, without projecting any of them.
//!
//! Over a small chunk any projection is nearly affine. Nine projected points give the affine map and a
//! bound on its error, and a row that the error leaves in doubt is read with its geometry.

use std::sync::Arc;

use tilery_geo::{Bounds, Crs};

use super::Chunk;
use super::layout::{ChunkEntry, Row, STEPS};
use crate::{GeometryType, ImageWindow, PathKind, Point, Shapes, project};

/// The error between the sampled points is taken to be up to this many times that at them.
const SAFETY: f64 = 4.0;
/// A map that may be further off than this many pixels is not used.
const MAX_ERROR: f64 = 0.25;
const MIN_ERROR: f64 = 1e-6;
/// The scale between the sampled points is taken to be up to this many times their mean.
const SCALE_SAFETY: f64 = 1.5;
/// A chunk is padded by this many degrees, so that even a single point has a scale.
const PADDING: f64 = 1e-7;

/// A rectangle of pixels, by its centre and half its sides.
#[derive(Clone, Copy, Debug)]
pub(super) struct PixelBox {
    pub(super) centre: Point,
    pub(super) half: Point,
}

/// A map from one chunk's degrees to an image's pixels.
#[derive(Clone, Copy, Debug)]
pub(super) struct Mapping {
    /// The pixel of the chunk's centre.
    centre: Point,
    /// The change in column and row for a degree east, and for a degree north.
    per_degree: [Point; 2],
    /// The degrees in one step of a row's bounds.
    step: Point,
    error: f64,
    /// The maximum number of pixels in a degree.
    scale: f64,
}

impl Mapping {
    /// Each chunk's map, or `None` if the image's CRS cannot show all of the chunk.
    pub(super) fn of_chunks(chunks: &[Chunk<'_>], window: &ImageWindow) -> Vec<Option<Self>> {
        let mut samples = Shapes::default();
        for chunk in chunks {
            let Bounds { west, south, east, north } = chunk.entry.bounds().padded(PADDING, PADDING);
            let row = |lat| [west, west.midpoint(east), east].map(|lon| [lon, lat]);
            let points = [south, south.midpoint(north), north].map(row);
            samples.push_path(PathKind::Points, points.into_iter().flatten());
            samples.end_feature(GeometryType::MultiPoint);
        }
        let projected = project(&Arc::new(samples), &Crs::wgs84(), &window.crs);
        let of_chunk = |(index, chunk): (usize, &Chunk<'_>)| {
            let points: [Point; 9] =
                projected.points()[projected.point_span(index..index + 1)].try_into().ok()?;
            Some(Self::through(points.map(|point| window.to_pixel(point)), chunk.entry))
        };
        chunks.iter().enumerate().map(of_chunk).collect()
    }

    /// `pixels` are those of three rows of three points, from the chunk's south-west corner.
    fn through(pixels: [Point; 9], chunk: &ChunkEntry) -> Self {
        let [west, south, east, north] = chunk.bounds;
        let half = [(east - west) / 2.0 + PADDING, (north - south) / 2.0 + PADDING];
        let slope = |from: usize, to: usize, degrees: f64| {
            [0, 1].map(|axis| (pixels[to][axis] - pixels[from][axis]) / degrees)
        };
        let per_degree = [slope(3, 5, 2.0 * half[0]), slope(1, 7, 2.0 * half[1])];
        let (mut error, mut scale) = (0.0_f64, 0.0_f64);
        for (index, pixel) in pixels.iter().enumerate() {
            let (column, row) = (index % 3, index / 3);
            let offset = [(column as f64 - 1.0) * half[0], (row as f64 - 1.0) * half[1]];
            for axis in 0..2 {
                let mapped = pixels[4][axis]
                    + per_degree[0][axis] * offset[0]
                    + per_degree[1][axis] * offset[1];
                error = error.max((pixel[axis] - mapped).abs());
            }
            let across = (column < 2).then(|| slope(index, index + 1, half[0]));
            let up = (row < 2).then(|| slope(index, index + 3, half[1]));
            scale = across
                .into_iter()
                .chain(up)
                .map(|[x, y]| (x * x + y * y).sqrt())
                .fold(scale, f64::max);
        }
        Self {
            centre: pixels[4],
            per_degree,
            step: [(east - west) / STEPS, (north - south) / STEPS],
            error: SAFETY * error + MIN_ERROR,
            scale: SCALE_SAFETY * scale,
        }
    }

    /// The coarsest level of detail whose outlines are within `tolerance` pixels.
    pub(super) fn level(&self, chunk: &ChunkEntry, tolerance: f64) -> Option<usize> {
        let fits = |&degrees: &f32| degrees > 0.0 && f64::from(degrees) * self.scale <= tolerance;
        chunk.tolerances.iter().rposition(fits)
    }

    /// How many pixels the map may be off, if also a feature's degrees may be off by `detour`. `None`
    /// if that is too many for the map to be of use.
    pub(super) fn error(&self, detour: f64) -> Option<f64> {
        Some(self.error + 2.0 * detour * self.scale).filter(|&error| error <= MAX_ERROR)
    }

    /// The pixels in a square degree.
    pub(super) fn area_scale(&self) -> f64 {
        let [east, north] = self.per_degree;
        (east[0] * north[1] - east[1] * north[0]).abs()
    }

    /// The pixels that hold the whole chunk, apart from the map's error.
    pub(super) fn of_chunk(&self) -> PixelBox {
        self.of_steps([0, 0, u16::MAX, u16::MAX])
    }

    /// The pixels that hold a row, apart from the map's error.
    #[inline]
    pub(super) fn of_row(&self, row: &Row) -> PixelBox {
        self.of_steps(row.bounds)
    }

    #[inline]
    fn of_steps(&self, [left, bottom, right, top]: [u16; 4]) -> PixelBox {
        let [east, north] = self.per_degree;
        let (left, bottom, right, top) =
            (f64::from(left), f64::from(bottom), f64::from(right), f64::from(top));
        let (x, y) = (
            0.5 * (left + right - STEPS) * self.step[0],
            0.5 * (bottom + top - STEPS) * self.step[1],
        );
        let (width, height) =
            (0.5 * (right - left) * self.step[0], 0.5 * (top - bottom) * self.step[1]);
        PixelBox {
            centre: [
                self.centre[0] + east[0] * x + north[0] * y,
                self.centre[1] + east[1] * x + north[1] * y,
            ],
            half: [
                east[0].abs() * width + north[0].abs() * height,
                east[1].abs() * width + north[1].abs() * height,
            ],
        }
    }
}
