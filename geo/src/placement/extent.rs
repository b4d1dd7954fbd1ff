//! The longitudes and latitudes that a raster covers.
//!
//! Their extremes lie on the raster's outline, on the map's own edge where that cuts through the
//! image, or at a pole.

use super::{Sheet, lattice};
use crate::Bounds;
use crate::plane::wrap;
use crate::projection::{Projector, Shape};

const STEPS_PER_SIDE: u32 = 8;
const SURVEY_CELLS: u32 = 16;
/// Degrees by which stored bounds may pass the antimeridian through rounding alone.
const ROUNDING: f64 = 1e-4;

type Place = (f64, f64);

#[derive(Debug, Clone, Copy)]
pub(super) struct Extent {
    /// In WGS 84, with west below east: either may be beyond 180 degrees.
    found: Bounds,
    /// The share of its size by which the true extent may be larger.
    doubt: f64,
}

impl Extent {
    pub(super) fn of(sheet: &Sheet, centre: Place) -> Option<Extent> {
        let shape = sheet.crs.projector().map_or(Shape::Cylinder, Projector::shape);
        // On a map that is not cut along a meridian, longitudes can jump by a turn anywhere.
        let is_cut = matches!(shape, Shape::Cylinder | Shape::Conic | Shape::World);
        let in_wgs84 = |place| {
            let (lon, lat) = sheet.frame.shift_to_wgs84(place);
            (if is_cut { lon } else { wrap(lon, centre.0, 360.0) }, lat)
        };
        let straight = shape == Shape::Cylinder && sheet.frame.is_wgs84();
        let mut extent = match outline(|along| Some(in_wgs84(on_outline(sheet, along)?))) {
            Some(found) => Extent { found, doubt: if straight { 0.0 } else { 0.002 } },
            None => Extent { found: Bounds::around(survey(sheet).map(in_wgs84))?, doubt: 0.05 },
        };
        let found = &mut extent.found;
        let mut encircles = !is_cut && found.east - found.west > 300.0;
        for pole in [-90.0, 90.0] {
            if holds_pole(sheet, pole) {
                *found = found.union(&Bounds::point((centre.0, pole)));
                encircles = true;
            }
        }
        if encircles {
            (found.west, found.east) = (-180.0, 180.0);
        }
        (found.south < found.north && found.west < found.east).then_some(extent)
    }

    /// A box that surely holds the raster. Its longitudes are not wrapped.
    pub(super) fn generous(&self) -> Bounds {
        let Bounds { west, south, east, north } = self.found;
        self.found.padded((east - west) * self.doubt, (north - south) * self.doubt)
    }

    pub(super) fn advertised(&self) -> Bounds {
        let span = self.found.east - self.found.west;
        let west =
            (self.found.west + 180.0 + ROUNDING).div_euclid(360.0) * -360.0 + self.found.west;
        let east = self.found.east + (west - self.found.west);
        let crosses = east > 180.0 + ROUNDING;
        // A global grid of points from 0 to 359 degrees lacks one cell of the whole turn.
        let (west, east) = if span >= 360.0 - ROUNDING || (crosses && span >= 359.0) {
            (-180.0, 180.0)
        } else if crosses {
            (west.max(-180.0), east - 360.0)
        } else {
            (west.max(-180.0), east.clamp(-180.0, 180.0))
        };
        Bounds { west, east, ..self.found }
    }
}

/// The place of the image's middle on its own datum, or failing that of a point near it.
pub(super) fn anchor(sheet: &Sheet) -> Option<Place> {
    let off_middle = |(u, v): Place| (u - 0.5).hypot(v - 0.5);
    let nearest = || {
        let placed = lattice(SURVEY_CELLS).filter_map(|(u, v)| Some(((u, v), sheet.place(u, v)?)));
        Some(placed.min_by(|a, b| off_middle(a.0).total_cmp(&off_middle(b.0)))?.1)
    };
    sheet.place(0.5, 0.5).or_else(nearest).or_else(|| graticule(sheet).next())
}

/// The place at a distance along the outline, on which each side has length 1.
fn on_outline(sheet: &Sheet, along: f64) -> Option<Place> {
    let along = along.rem_euclid(4.0);
    let side = |start: f64| (along - start).clamp(0.0, 1.0);
    let (x, mut y) = sheet.coordinates(side(0.0) - side(2.0), side(1.0) - side(3.0));
    if sheet.crs.is_geographic() {
        let pole = 90.0 / sheet.crs.system().unit;
        y = y.clamp(-pole, pole);
    }
    sheet.crs.unproject(x, y)
}

/// The box around the outline, or `None` if part of it is off the map.
fn outline(place: impl Fn(f64) -> Option<Place>) -> Option<Bounds> {
    let step = 1.0 / f64::from(STEPS_PER_SIDE);
    let samples: Vec<Place> = (0..4 * STEPS_PER_SIDE)
        .map(|index| place(f64::from(index) * step))
        .collect::<Option<_>>()?;
    let extreme = |measure: fn(Place) -> f64| {
        let value = |index: usize| measure(samples[index % samples.len()]);
        let mut best = f64::NEG_INFINITY;
        for index in 1..=samples.len() {
            let (before, here, after) = (value(index - 1), value(index), value(index + 1));
            best = best.max(here);
            if here >= before.max(after) && here - before.min(after) > 1e-11 {
                best = best.max(climb(|at| place(at).map(measure), index as f64 * step, step)?);
            }
        }
        Some(best)
    };
    Some(Bounds {
        west: -extreme(|place| -place.0)?,
        south: -extreme(|place| -place.1)?,
        east: extreme(|place| place.0)?,
        north: extreme(|place| place.1)?,
    })
}

/// The top of a peak that lies within `step` of `at`.
fn climb(height: impl Fn(f64) -> Option<f64>, mut at: f64, mut step: f64) -> Option<f64> {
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

/// Places all over an image that is partly off the map, and along the map's edge within it.
fn survey(sheet: &Sheet) -> impl Iterator<Item = Place> {
    let nodes: Vec<_> = lattice(SURVEY_CELLS).map(|(u, v)| ((u, v), sheet.place(u, v))).collect();
    let stride = SURVEY_CELLS as usize + 1;
    let mut places: Vec<Place> = nodes.iter().filter_map(|node| node.1).collect();
    for (index, node) in nodes.iter().enumerate() {
        let right = nodes.get(index + 1).filter(|_| (index + 1) % stride != 0);
        for neighbour in right.into_iter().chain(nodes.get(index + stride)) {
            match (node.1, neighbour.1) {
                (Some(_), None) => places.extend(map_edge(sheet, node.0, neighbour.0)),
                (None, Some(_)) => places.extend(map_edge(sheet, neighbour.0, node.0)),
                _ => {}
            }
        }
    }
    places.into_iter().chain(graticule(sheet))
}

/// The last place on the map between a point on it and a point off it.
fn map_edge(sheet: &Sheet, mut on: (f64, f64), mut off: (f64, f64)) -> Option<Place> {
    for _ in 0..14 {
        let half = (on.0.midpoint(off.0), on.1.midpoint(off.1));
        *if sheet.place(half.0, half.1).is_some() { &mut on } else { &mut off } = half;
    }
    sheet.place(on.0, on.1)
}

/// The crossings of a graticule that the image holds. They find a map much smaller than its image.
fn graticule(sheet: &Sheet) -> impl Iterator<Item = Place> {
    let west = sheet.crs.central_meridian() - 180.0;
    let crossings = lattice(18).map(move |(u, v)| (west + 360.0 * u, 180.0 * v - 90.0));
    // A repeating map has no edge along a meridian, and its longitudes follow the image's.
    crossings.filter(|&place| sheet.period.is_none() && sheet.holds(place))
}

/// Whether the image holds a pole that the map draws as one point, where all meridians meet.
fn holds_pole(sheet: &Sheet, pole: f64) -> bool {
    let middle = sheet.crs.central_meridian();
    sheet.period.is_none()
        && [0.0, -179.0, 179.0].iter().all(|east| sheet.holds((middle + east, pole)))
}
