//! Places a raster by its ground control points, as `gdalwarp` does by default.

use std::sync::Arc;

use super::curve::Curve;
use super::least_squares::{Mapping, Point, from_unit_square};
use super::sample_grid;
use crate::{Affine, Bounds, Crs, GeoError, Transformer};

/// A fit that stays within this many pixels of an affine transform is replaced by it.
const AFFINE_TOLERANCE: f64 = 1e-4;
/// A residual below this many pixels does not tell a right reading of the points from a wrong one.
const SMALL_RESIDUAL: f64 = 0.5;
/// GDAL takes points to cross the antimeridian if all lie beyond this longitude.
const NEAR_ANTIMERIDIAN: f64 = 170.0;
/// Points beyond this latitude that span this many degrees of longitude may curve round a pole.
const POLAR_LATITUDE: f64 = 45.0;
const POLAR_SPAN: f64 = 60.0;
const ARCTIC_STEREOGRAPHIC: u32 = 3995;
const ANTARCTIC_STEREOGRAPHIC: u32 = 3031;

/// A ground control point: a position in an image whose coordinates are known.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct ControlPoint {
    /// The column and row, with (0, 0) at the first pixel's outer corner.
    pub pixel: (f64, f64),
    /// The x and y in the raster's CRS.
    pub coordinates: (f64, f64),
}

/// How a raster was fitted to its ground control points.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct ControlFit {
    /// `affine`, `homography` or `quadratic`.
    pub model: &'static str,
    /// The number of points.
    pub count: usize,
    /// The root mean square of the points' residuals, in pixels.
    pub rms_residual: f64,
    /// The largest residual, in pixels.
    pub max_residual: f64,
}

/// The mapping that control points give.
pub(super) struct Fitted {
    pub(super) crs: Crs,
    /// The mapping, or its nearest affine transform if there is a `curve`.
    pub(super) transform: Affine,
    pub(super) curve: Option<Arc<Curve>>,
    pub(super) fit: ControlFit,
}

impl Fitted {
    pub(super) fn new(
        crs: &Crs,
        points: &[ControlPoint],
        size: (u32, u32),
    ) -> Result<Fitted, GeoError> {
        let (pixels, coordinates): (Vec<_>, Vec<_>) =
            points.iter().map(|point| (point.pixel, point.coordinates)).unzip();
        if !pixels.iter().chain(&coordinates).all(|(x, y)| x.is_finite() && y.is_finite()) {
            let cause = "one of its ground control points is not a number";
            return Err(GeoError::InvalidPlacement(cause.into()));
        }
        let fit = |crs: &Crs, coordinates: &[Point]| Self::of(crs, &pixels, coordinates, size);
        let mut best = fit(crs, &coordinates);
        if let Some(unwrapped) = across_antimeridian(crs, &coordinates) {
            let is_near = |point: &Point| point.0.abs() > NEAR_ANTIMERIDIAN * crs.degree();
            let wins = |unwrapped: &Fitted| {
                best.as_ref().is_none_or(|written| {
                    // A few points fit either way, but the wrong way mirrors the image.
                    let is_tie =
                        unwrapped.fit.rms_residual <= written.fit.rms_residual.max(SMALL_RESIDUAL);
                    let mirrors = written.is_mirrored() && !unwrapped.is_mirrored();
                    unwrapped.improves_on(written)
                        || (is_tie && (mirrors || coordinates.iter().all(is_near)))
                })
            };
            best = fit(crs, &unwrapped).filter(wins).or(best);
        }
        if let Some((polar, projected)) = around_pole(crs, &coordinates) {
            let wins = |polar: &Fitted| best.as_ref().is_none_or(|best| polar.improves_on(best));
            best = fit(&polar, &projected).filter(wins).or(best);
        }
        best.ok_or_else(|| {
            let found = match points.len() {
                count @ ..2 => format!("it has too few ground control points ({count})"),
                count => format!("its {count} ground control points lie on one line (collinear)"),
            };
            GeoError::InvalidPlacement(format!(
                "{found}; three are needed that span an area, both in the image and on the ground"
            ))
        })
    }

    /// Chooses the model by the number of points. Where they do not decide it, as two rows of points
    /// do not decide a quadratic, the next simpler one is used.
    fn of(crs: &Crs, pixels: &[Point], coordinates: &[Point], size: (u32, u32)) -> Option<Fitted> {
        let mut transform = affine(pixels, coordinates)?;
        let (width, height) = (f64::from(size.0), f64::from(size.1));
        let samples = || sample_grid(4).map(|(u, v)| (u * width, v * height));
        let quadratic = || {
            let input = from_unit_square(pixels)?.inverse()?;
            let upright = transform.inverse()?.then(&input);
            let forward = Mapping::polynomial::<6>(pixels, coordinates, input)?;
            Some(("quadratic", [forward, Mapping::polynomial::<6>(coordinates, pixels, upright)?]))
        };
        let homography = || {
            let both = Mapping::homography(pixels, coordinates)?;
            let mut all = samples().chain(pixels.iter().copied());
            all.all(|pixel| both[0].is_defined_at(pixel)).then_some(("homography", both))
        };
        let is_curved = |(_, [_, to_pixel]): &(_, [Mapping; 2])| {
            let drawn = |(column, row)| to_pixel.apply(transform.apply(column, row));
            samples().any(|pixel| distance(drawn(pixel), pixel) > AFFINE_TOLERANCE)
        };
        let curved = quadratic().or_else(homography).filter(is_curved);
        let curved = curved.and_then(|(model, both)| {
            Some((model, Some(Arc::new(Curve::new(both, transform, size)?))))
        });
        let (model, curve) = curved.unwrap_or(("affine", None));
        // Rounding must not make a north-up image count as rotated.
        if transform.b.abs() * height < AFFINE_TOLERANCE * transform.a.abs()
            && transform.d.abs() * width < AFFINE_TOLERANCE * transform.e.abs()
        {
            (transform.b, transform.d) = (0.0, 0.0);
        }
        let inverse = transform.inverse()?;
        let residuals = coordinates.iter().zip(pixels).map(|(&(x, y), &pixel)| {
            distance(curve.as_ref().map_or(inverse.apply(x, y), |curve| curve.pixel((x, y))), pixel)
        });
        let (squares, max_residual) = residuals.fold((0.0, 0.0), |(sum, max), residual| {
            (sum + residual * residual, residual.max(max))
        });
        let (count, rms_residual) = (pixels.len(), (squares / pixels.len() as f64).sqrt());
        let fit = ControlFit { model, count, rms_residual, max_residual };
        Some(Fitted { crs: crs.clone(), transform, curve, fit })
    }

    fn improves_on(&self, other: &Fitted) -> bool {
        other.fit.rms_residual > SMALL_RESIDUAL.max(2.0 * self.fit.rms_residual)
    }

    /// Rows run down and y runs up, so an image that reads the right way has a negative determinant.
    fn is_mirrored(&self) -> bool {
        self.transform.a * self.transform.e > self.transform.b * self.transform.d
    }
}

fn distance(a: Point, b: Point) -> f64 {
    (a.0 - b.0).hypot(a.1 - b.1)
}

/// The affine fit from pixels to coordinates. Two points give an image that is not rotated, as in GDAL.
fn affine(pixels: &[Point], coordinates: &[Point]) -> Option<Affine> {
    if let (&[(left, top), (right, bottom)], &[(west, north), (east, south)]) =
        (pixels, coordinates)
    {
        let (a, e) = ((east - west) / (right - left), (south - north) / (bottom - top));
        let transform = Affine { a, b: 0.0, c: west - a * left, d: 0.0, e, f: north - e * top };
        return transform.inverse().map(|_| transform);
    }
    let fit = |from, to| Mapping::polynomial::<3>(from, to, from_unit_square(from)?.inverse()?);
    // The first fit fails if the pixels are collinear, and the second if the coordinates are.
    fit(pixels, coordinates).and(fit(coordinates, pixels))?.linear_part().inverse()
}

/// The points with x continued past the antimeridian, if that brings them closer together.
fn across_antimeridian(crs: &Crs, points: &[Point]) -> Option<Vec<Point>> {
    let period = crs.period()?;
    let mut sorted: Vec<_> = points.iter().map(|point| point.0).collect();
    sorted.sort_by(f64::total_cmp);
    let gap = sorted.windows(2).max_by(|a, b| (a[1] - a[0]).total_cmp(&(b[1] - b[0])))?;
    let moved = |&(x, y): &Point| (if x <= gap[0] { x + period } else { x }, y);
    let span = sorted[sorted.len() - 1] - sorted[0];
    (gap[1] - gap[0] > period - span).then(|| points.iter().map(moved).collect())
}

/// A polar stereographic CRS and the points in it, if they are degrees that curve round a pole, where
/// no polynomial in longitude and latitude can follow them.
fn around_pole(crs: &Crs, points: &[Point]) -> Option<(Crs, Vec<Point>)> {
    let unwrapped = across_antimeridian(crs, points);
    let bounds = Bounds::around(unwrapped.as_deref().unwrap_or(points).iter().copied())?;
    let degree = crs.degree();
    let code = match () {
        () if !crs.is_geographic() || bounds.east - bounds.west < POLAR_SPAN * degree => None,
        () if bounds.south > POLAR_LATITUDE * degree => Some(ARCTIC_STEREOGRAPHIC),
        () => (bounds.north < -POLAR_LATITUDE * degree).then_some(ANTARCTIC_STEREOGRAPHIC),
    };
    let polar = Crs::built_in(code?);
    let transformer = Transformer::new(crs, &polar);
    let projected = points.iter().map(|&(x, y)| transformer.apply(x, y)).collect::<Option<_>>()?;
    Some((polar, projected))
}
