//! The longitudes and latitudes that a raster covers.
//!
//! The extremes lie on the raster's outline, on the map's own edge where that cuts through the
//! image, or at a pole.

use super::{Georeference, sample_grid};
use crate::Bounds;
use crate::plane::wrap;
use crate::projection::{Family, Projector};

const STEPS_PER_SIDE: u32 = 8;
const SAMPLE_CELLS: u32 = 16;
/// Degrees by which stored bounds may pass the antimeridian through rounding alone.
const ROUNDING: f64 = 1e-4;

type LonLat = (f64, f64);

#[derive(Debug, Clone, Copy)]
pub(super) struct Extent {
    /// Bounds in WGS 84 with west less than east: either may be beyond 180 degrees.
    bounds: Bounds,
    /// The fraction of its size by which the true extent may be larger.
    uncertainty: f64,
}

impl Extent {
    pub(super) fn of(georeference: &Georeference, centre: LonLat) -> Option<Extent> {
        let family = georeference.crs.projector().map_or(Family::Cylinder, Projector::family);
        // On a map that is not cut along a meridian, longitudes can jump by 360° anywhere.
        let is_cut = matches!(family, Family::Cylinder | Family::Conic | Family::World);
        let in_wgs84 = |lon_lat| {
            let (lon, lat) = georeference.datum_shift.shift_to_wgs84(lon_lat);
            (if is_cut { lon } else { wrap(lon, centre.0, 360.0) }, lat)
        };
        let straight = family == Family::Cylinder
            && georeference.datum_shift.is_wgs84()
            && georeference.curve.is_none();
        let mut extent = match outline(|along| Some(in_wgs84(on_outline(georeference, along)?))) {
            Some(bounds) => Extent { bounds, uncertainty: if straight { 0.0 } else { 0.002 } },
            None => Extent {
                bounds: Bounds::around(interior_samples(georeference).map(in_wgs84))?,
                uncertainty: 0.05,
            },
        };
        let bounds = &mut extent.bounds;
        let mut encircles = !is_cut && bounds.east - bounds.west > 300.0;
        for pole in [-90.0, 90.0] {
            if contains_pole(georeference, pole) {
                *bounds = bounds.union(&Bounds::point((centre.0, pole)));
                encircles = true;
            }
        }
        if encircles {
            (bounds.west, bounds.east) = (-180.0, 180.0);
        }
        (bounds.south < bounds.north && bounds.west < bounds.east).then_some(extent)
    }

    /// Bounds that are certain to contain the raster. Longitudes are not wrapped.
    pub(super) fn conservative(&self) -> Bounds {
        let Bounds { west, south, east, north } = self.bounds;
        self.bounds.padded((east - west) * self.uncertainty, (north - south) * self.uncertainty)
    }

    /// Bounds for metadata: longitudes are wrapped, and west exceeds east across the antimeridian.
    pub(super) fn wrapped(&self) -> Bounds {
        let span = self.bounds.east - self.bounds.west;
        let west =
            (self.bounds.west + 180.0 + ROUNDING).div_euclid(360.0) * -360.0 + self.bounds.west;
        let east = self.bounds.east + (west - self.bounds.west);
        let crosses = east > 180.0 + ROUNDING;
        // A global grid of points from 0 to 359 degrees is one cell short of 360°.
        let (west, east) = if span >= 360.0 - ROUNDING || (crosses && span >= 359.0) {
            (-180.0, 180.0)
        } else if crosses {
            (west.max(-180.0), east - 360.0)
        } else {
            (west.max(-180.0), east.clamp(-180.0, 180.0))
        };
        Bounds { west, east, ..self.bounds }
    }
}

/// The degrees, on the raster's datum, of the image's centre or else of the nearest valid point.
pub(super) fn anchor(georeference: &Georeference) -> Option<LonLat> {
    let off_middle = |(u, v): LonLat| (u - 0.5).hypot(v - 0.5);
    let nearest = || {
        let located = sample_grid(SAMPLE_CELLS)
            .filter_map(|(u, v)| Some(((u, v), georeference.lon_lat(u, v)?)));
        Some(located.min_by(|a, b| off_middle(a.0).total_cmp(&off_middle(b.0)))?.1)
    };
    georeference.lon_lat(0.5, 0.5).or_else(nearest).or_else(|| graticule(georeference).next())
}

/// The degrees at a distance along the image's outline, where each side has length 1.
fn on_outline(georeference: &Georeference, along: f64) -> Option<LonLat> {
    let along = along.rem_euclid(4.0);
    let side = |start: f64| (along - start).clamp(0.0, 1.0);
    let (x, mut y) = georeference.coordinates(side(0.0) - side(2.0), side(1.0) - side(3.0));
    if georeference.crs.is_geographic() {
        let pole = 90.0 / georeference.crs.spec().unit;
        y = y.clamp(-pole, pole);
    }
    georeference.crs.unproject(x, y)
}

/// The bounds of the outline, or `None` if part of it is off the map.
fn outline(lon_lat: impl Fn(f64) -> Option<LonLat>) -> Option<Bounds> {
    let step = 1.0 / f64::from(STEPS_PER_SIDE);
    let samples: Vec<LonLat> = (0..4 * STEPS_PER_SIDE)
        .map(|index| lon_lat(f64::from(index) * step))
        .collect::<Option<_>>()?;
    let extreme = |measure: fn(LonLat) -> f64| {
        let value = |index: usize| measure(samples[index % samples.len()]);
        let mut best = f64::NEG_INFINITY;
        for index in 1..=samples.len() {
            let (before, here, after) = (value(index - 1), value(index), value(index + 1));
            best = best.max(here);
            if here >= before.max(after) && here - before.min(after) > 1e-11 {
                best = best.max(local_maximum(
                    |at| lon_lat(at).map(measure),
                    index as f64 * step,
                    step,
                )?);
            }
        }
        Some(best)
    };
    Some(Bounds {
        west: -extreme(|lon_lat| -lon_lat.0)?,
        south: -extreme(|lon_lat| -lon_lat.1)?,
        east: extreme(|lon_lat| lon_lat.0)?,
        north: extreme(|lon_lat| lon_lat.1)?,
    })
}

/// The local maximum of `height` within `step` of `at`.
fn local_maximum(height: impl Fn(f64) -> Option<f64>, mut at: f64, mut step: f64) -> Option<f64> {
    let mut best = height(at)?;
    for _ in 0..9 {
        step /= 2.0;
        for candidate in [at - step, at + step] {
            let value = height(candidate)?;
            if value > best {
                (best, at) = (value, candidate);
            }
        }
    }
    Some(best)
}

/// Sample points over an image that is partly off the map, and along the map's edge within it.
fn interior_samples(georeference: &Georeference) -> impl Iterator<Item = LonLat> {
    let nodes: Vec<_> =
        sample_grid(SAMPLE_CELLS).map(|(u, v)| ((u, v), georeference.lon_lat(u, v))).collect();
    let stride = SAMPLE_CELLS as usize + 1;
    let mut samples: Vec<LonLat> = nodes.iter().filter_map(|node| node.1).collect();
    for (index, node) in nodes.iter().enumerate() {
        let right = nodes.get(index + 1).filter(|_| (index + 1) % stride != 0);
        for neighbour in right.into_iter().chain(nodes.get(index + stride)) {
            match (node.1, neighbour.1) {
                (Some(_), None) => samples.extend(map_edge(georeference, node.0, neighbour.0)),
                (None, Some(_)) => samples.extend(map_edge(georeference, neighbour.0, node.0)),
                _ => {}
            }
        }
    }
    samples.into_iter().chain(graticule(georeference))
}

/// Bisects between a point on the map and one off it, and returns the degrees at the map's edge.
fn map_edge(
    georeference: &Georeference,
    mut on: (f64, f64),
    mut off: (f64, f64),
) -> Option<LonLat> {
    for _ in 0..14 {
        let half = (on.0.midpoint(off.0), on.1.midpoint(off.1));
        *if georeference.lon_lat(half.0, half.1).is_some() { &mut on } else { &mut off } = half;
    }
    georeference.lon_lat(on.0, on.1)
}

/// The graticule intersections inside the image. They locate a map much smaller than its image.
fn graticule(georeference: &Georeference) -> impl Iterator<Item = LonLat> {
    let west = georeference.crs.central_meridian() - 180.0;
    let crossings = sample_grid(18).map(move |(u, v)| (west + 360.0 * u, 180.0 * v - 90.0));
    // A repeating map has no edge along a meridian, and its longitudes follow the image's.
    crossings.filter(|&lon_lat| georeference.period.is_none() && georeference.contains(lon_lat))
}

/// Whether the image contains a pole that the projection maps to a single point.
fn contains_pole(georeference: &Georeference, pole: f64) -> bool {
    let middle = georeference.crs.central_meridian();
    georeference.period.is_none()
        && [0.0, -179.0, 179.0].iter().all(|east| georeference.contains((middle + east, pole)))
}
