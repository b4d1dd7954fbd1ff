//! Which features are at a place, or within some metres of it.

use std::sync::Arc;

use tilery_geo::{Bounds, Crs, Transformer};
use tilery_rasterize::Geometry;
use tilery_vector::{GeometryType, Shapes, distance, project, touches};

use crate::Error;
use crate::frame::box_in;

/// By default points and lines are found within this many metres, and polygons must hold the place.
const DEFAULT_METRES: f64 = 10.0;
/// More than projecting there and back can lose.
const SLACK_METRES: f64 = 0.001;

#[derive(Clone, Debug)]
pub(crate) struct Spot {
    crs: Crs,
    place: [f64; 2],
    /// A map on which distances from the place are true.
    centred: Crs,
    metres: Option<f64>,
    /// How far to look for candidates.
    search: f64,
}

impl Spot {
    pub(crate) fn new(
        crs: &Crs,
        place: [f64; 2],
        (lon, lat): (f64, f64),
        metres: Option<f64>,
    ) -> Result<Self, Error> {
        let lon = (lon + 180.0).rem_euclid(360.0) - 180.0;
        let centred = Crs::parse(&format!("+proj=aeqd +lon_0={lon} +lat_0={lat} +datum=WGS84"));
        let centred = centred.map_err(|error| Error::parameter("point", error))?;
        // Projections lose the last metres at a pole.
        let least = if lat.abs() > 89.99 { 1000.0 } else { 1.0 };
        let search = 1.01 * metres.unwrap_or(DEFAULT_METRES).max(least);
        Ok(Self { crs: crs.clone(), place, centred, metres, search })
    }

    /// A box that holds the place and all within reach of it, unless the system cannot show them.
    pub(crate) fn surroundings(&self, crs: &Crs) -> Option<Bounds> {
        let half = self.search;
        box_in(&Bounds { west: -half, south: -half, east: half, north: half }, &self.centred, crs)
    }

    /// The topmost first. `geometry` is in the layer's own system, so its edges are the file's.
    pub(crate) fn features<'a>(
        &'a self,
        geometry: &'a Geometry,
        crs: &'a Crs,
    ) -> impl Iterator<Item = usize> + 'a {
        let (shapes, bounds) = (geometry.shapes(0.0), self.surroundings(crs));
        let (near, shifts) = bounds.map(|bounds| geometry.find(&bounds)).unwrap_or_default();
        let [x, y] = self.place;
        let place = if self.crs == *crs {
            Some((x, y))
        } else {
            Transformer::new(&self.crs, crs).apply(x, y)
        };
        // The place and its surroundings may be on different copies of the world.
        let place = place.zip(bounds).map(|((x, y), bounds)| {
            let turns = |period: f64| ((bounds.centre().0 - x) / period).round() * period;
            (x + crs.period().map_or(0.0, turns), y)
        });
        let is_there = move |&feature: &usize| {
            let holds = |shift: &f64| {
                place.is_some_and(|(x, y)| distance(shapes, feature, [x - shift, y]) == 0.0)
            };
            let nears = |shift: &f64| {
                bounds.is_some_and(|own| touches(shapes, feature, &own.moved(-shift)))
            };
            let is_area = shapes.paths(feature).all(|(kind, _)| kind.is_ring());
            let reach = self.metres.or((!is_area).then_some(DEFAULT_METRES));
            shifts.iter().any(holds)
                || reach.is_some_and(|reach| {
                    shifts.iter().any(nears)
                        && self.metres_to(shapes, feature, crs) <= reach + SLACK_METRES
                })
        };
        near.into_iter().rev().map(|feature| feature as usize).filter(is_there)
    }

    fn metres_to(&self, shapes: &Shapes, feature: usize, crs: &Crs) -> f64 {
        let mut own = Shapes::default();
        own.push_paths(shapes, feature);
        own.end_feature(GeometryType::GeometryCollection);
        distance(&project(&Arc::new(own), crs, &self.centred), 0, [0.0; 2])
    }
}
