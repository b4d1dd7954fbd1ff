//! A mapping between pixels and a CRS that no affine transform expresses.

use super::least_squares::{Mapping, Point};
use crate::{Affine, Bounds};

/// Samples along each side of the image's outline.
const STEPS_PER_SIDE: u32 = 64;
/// How far beyond the image the fit is followed, as a fraction of the image's size.
const MARGIN: f64 = 1.0 / 16.0;
/// Newton's method stops within this many pixels of its target.
const PRECISION: f64 = 1e-6;
const MAX_ITERATIONS: usize = 12;
/// A straight line in the CRS is followed to within this many pixels.
const TRACE_TOLERANCE: f64 = 0.002;
/// Enough halvings to get from a line across the world to a pixel of a millimetre.
const MAX_HALVINGS: u32 = 36;

/// Two separate fits to control points, one in each direction.
///
/// As in `gdalwarp`, the fit from coordinates to pixels decides what is drawn. So that bounds and
/// points agree with the tiles, the other fit is only the first guess in inverting that one.
#[derive(Debug)]
pub(super) struct Curve {
    to_coordinates: Mapping,
    to_pixel: Mapping,
    /// The nearest affine transform from pixels to coordinates, and its inverse.
    affine: [Affine; 2],
    /// The image and a margin, in the pixels of `affine`. Far from its control points a polynomial
    /// folds back, and would show the image a second time, so beyond this box the mapping is affine.
    domain: Bounds,
}

impl Curve {
    pub(super) fn new(
        [to_coordinates, to_pixel]: [Mapping; 2],
        affine: Affine,
        size: (u32, u32),
    ) -> Option<Curve> {
        let affine = [affine, affine.inverse()?];
        let mut curve = Curve { to_coordinates, to_pixel, affine, domain: Bounds::INFINITE };
        let image = Bounds::around(curve.outline(size).map(|(x, y)| affine[1].apply(x, y)))?;
        let (width, height) = (image.east - image.west, image.north - image.south);
        curve.domain = image.padded(MARGIN * width, MARGIN * height);
        (width.is_normal() && height.is_normal()).then_some(curve)
    }

    /// The pixel at coordinates. It may be outside the image.
    #[inline]
    pub(super) fn pixel(&self, (x, y): Point) -> Point {
        let (column, row) = self.affine[1].apply(x, y);
        let Bounds { west, south, east, north } = self.domain;
        let nearest = (column.max(west).min(east), row.max(south).min(north));
        if nearest == (column, row) {
            return self.to_pixel.apply((x, y));
        }
        let pixel = self.to_pixel.apply(self.affine[0].apply(nearest.0, nearest.1));
        (pixel.0 + column - nearest.0, pixel.1 + row - nearest.1)
    }

    /// The coordinates at which a pixel is drawn.
    pub(super) fn coordinates(&self, pixel: Point) -> Point {
        let guess = self.to_coordinates.apply(pixel);
        let Affine { a, b, d, e, .. } = self.affine[0];
        let (mut x, mut y) = guess;
        for _ in 0..MAX_ITERATIONS {
            let (c, f) = self.pixel((x, y));
            if (c - pixel.0).hypot(f - pixel.1) < PRECISION {
                return (x, y);
            }
            let (right, below) = (self.pixel((x + a, y + d)), self.pixel((x + b, y + e)));
            let local =
                Affine { a: right.0 - c, b: below.0 - c, c, d: right.1 - f, e: below.1 - f, f };
            let Some(inverse) = local.inverse() else { break };
            let (across, down) = inverse.apply(pixel.0, pixel.1);
            (x, y) = (x + a * across + b * down, y + d * across + e * down);
        }
        guess
    }

    /// The coordinates of points all round the image.
    pub(super) fn outline(&self, (width, height): (u32, u32)) -> impl Iterator<Item = Point> {
        let fractions = (0..=STEPS_PER_SIDE).map(|at| f64::from(at) / f64::from(STEPS_PER_SIDE));
        let points = fractions.flat_map(|at| [(at, 0.0), (at, 1.0), (0.0, at), (1.0, at)]);
        points.map(move |(u, v)| self.coordinates((u * f64::from(width), v * f64::from(height))))
    }

    /// Appends the pixels that a straight line in the CRS passes between its ends.
    pub(super) fn trace(&self, from: Point, to: Point, halvings: u32, pixels: &mut Vec<Point>) {
        let [a, b] = [from, to].map(|(x, y)| self.affine[1].apply(x, y));
        let Bounds { west, south, east, north } = self.domain;
        let is_near = a.0.max(b.0) >= west
            && a.0.min(b.0) <= east
            && a.1.max(b.1) >= south
            && a.1.min(b.1) <= north;
        if !is_near || halvings == MAX_HALVINGS {
            return;
        }
        let middle = (from.0.midpoint(to.0), from.1.midpoint(to.1));
        let [start, half, end] = [from, middle, to].map(|point| self.pixel(point));
        let error = (start.0.midpoint(end.0) - half.0).hypot(start.1.midpoint(end.1) - half.1);
        // The middle of a long line may lie where the mapping is affine, and look straight.
        let is_long = (a.0 - b.0).abs() > east - west || (a.1 - b.1).abs() > north - south;
        if is_long || error > TRACE_TOLERANCE {
            self.trace(from, middle, halvings + 1, pixels);
            pixels.push(half);
            self.trace(middle, to, halvings + 1, pixels);
        }
    }
}
