//! Finds the zones of each feature, for summaries of layers that come batch by batch.

mod grid;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;
use tilery_geo::Crs;
use tilery_vector::{Point, Shapes, project};

use self::grid::ZoneGrid;
pub(crate) use self::grid::{POSITION_BITS, SIDE_BITS};
use crate::indexed::IndexedFeatures;
use crate::join::satisfies;
use crate::plane::{World, crosses_antimeridian};
use crate::rect::Rect;
use crate::{Cancel, OverlayError, Predicate, kinds, paths, repair};

/// The features that make a task worth handing to another thread.
const FEATURES_PER_TASK: usize = 1 << 13;
/// Pairs are handed over once there are this many, so zones that overlap take no more memory.
const MAX_PAIRS: usize = 1 << 14;

/// Takes pairs of a feature and a zone that holds it. Several threads call it, in no fixed order.
type Sink<'a> = &'a (dyn Fn(&[[u32; 2]]) + Sync);

/// Polygons that are prepared for spatial joins with any number of features.
pub struct ZoneIndex {
    pub(crate) shapes: Arc<Shapes>,
    crs: Crs,
    pub(crate) predicate: Predicate,
    pub(crate) grid: ZoneGrid,
    /// The world's width, or `None` if the map does not repeat or the zones are not on it.
    pub(crate) period: Option<f64>,
    /// The repaired zones, once a batch has had more than points.
    valid: OnceLock<IndexedFeatures<'static>>,
}

impl ZoneIndex {
    /// Indexes zones for features in `crs`, which they are projected into, as a join's right side is.
    /// A feature is in the zones that it intersects or, if `is_within`, those that it is within.
    pub fn new((zones, zones_crs): (&Arc<Shapes>, &Crs), crs: &Crs, is_within: bool) -> Self {
        let world = World::central(crs);
        let is_on_globe = |shapes: &Shapes| {
            world.is_some_and(|world| world.is_near(&Rect::around(shapes.points()), crs))
        };
        let is_as_written =
            zones_crs == crs && !(is_on_globe(zones) && crosses_antimeridian(zones, crs));
        let shapes = if is_as_written { Arc::clone(zones) } else { project(zones, zones_crs, crs) };
        Self {
            crs: crs.clone(),
            predicate: if is_within { Predicate::Within } else { Predicate::Intersects },
            grid: ZoneGrid::new(Arc::clone(&shapes)),
            period: crs.period().filter(|_| is_on_globe(&shapes)),
            valid: OnceLock::new(),
            shapes,
        }
    }

    /// Repairs and indexes the zones for features other than points. Called before batches come from
    /// several threads, it spares each of them that work.
    pub fn prepare_for_shapes(&self) {
        // The work is parallel, so a task that waited for it could be given the task that runs it.
        if self.valid.get().is_none() {
            let valid = Arc::unwrap_or_clone(repair(Arc::clone(&self.shapes)));
            self.valid.set(IndexedFeatures::of(Cow::Owned(valid))).ok();
        }
    }

    /// Gives `sink` each pair of a feature and one of its zones, once. Only `wanted` features take part.
    pub fn pairs(
        &self,
        features: &Shapes,
        wanted: Option<&[bool]>,
        cancel: &Cancel,
        sink: Sink<'_>,
    ) -> Result<(), OverlayError> {
        let offsets = features.path_offsets();
        let are_lone_points = offsets.len() == features.points().len() + 1
            && features.feature_offsets().windows(2).all(|paths| paths[1] - paths[0] < 2);
        if !are_lone_points {
            self.prepare_for_shapes();
        }
        (0..features.len().div_ceil(FEATURES_PER_TASK)).into_par_iter().try_for_each(|task| {
            cancel.check()?;
            let first = task * FEATURES_PER_TASK;
            let range = first..features.len().min(first + FEATURES_PER_TASK);
            let near_borders = self.pair_points(features, range, wanted, sink);
            self.pair_exactly(features, &near_borders, cancel, sink)
        })
    }

    /// Pairs the features for which one point decides, and returns the others.
    fn pair_points(
        &self,
        features: &Shapes,
        range: Range<usize>,
        wanted: Option<&[bool]>,
        sink: Sink<'_>,
    ) -> Vec<usize> {
        let (mut pairs, mut others) = (Vec::with_capacity(range.len()), Vec::new());
        let with_borders = self.predicate == Predicate::Intersects;
        for feature in range.filter(|&feature| wanted.is_none_or(|wanted| wanted[feature])) {
            let point = match *paths::points_of(features, feature) {
                [] => continue,
                [point] => point,
                ref points if self.is_like_a_point(points) => points[0],
                _ => {
                    others.push(feature);
                    continue;
                }
            };
            let start = pairs.len();
            self.grid.locate(point, with_borders, |zone| pairs.push([feature as u32, zone]));
            for shift in self.shifts(point[0], point[0]) {
                self.grid.locate([point[0] + shift, point[1]], with_borders, |zone| {
                    if !pairs[start..].contains(&[feature as u32, zone]) {
                        pairs.push([feature as u32, zone]);
                    }
                });
            }
            if pairs.len() >= MAX_PAIRS {
                sink(&pairs);
                pairs.clear();
            }
        }
        sink(&pairs);
        others
    }

    /// Whether a feature has no extent, or none that comes near a border.
    fn is_like_a_point(&self, points: &[Point]) -> bool {
        let rect = Rect::around(points);
        let is_narrow = self.period.is_none_or(|period| rect.max[0] - rect.min[0] < period / 2.0);
        let is_clear = |shift| self.grid.is_clear(&rect.moved(shift));
        rect.min == rect.max
            || (is_narrow && is_clear(0.0) && self.shifts(rect.min[0], rect.max[0]).all(is_clear))
    }

    /// The shifts to other copies of the world that bring a range of x among the zones.
    #[inline]
    fn shifts(&self, west: f64, east: f64) -> impl Iterator<Item = f64> {
        let (period, Rect { min, max }) = (self.period.unwrap_or(f64::NAN), self.grid.extent);
        [-period, period]
            .into_iter()
            .filter(move |shift| east + shift > min[0] && west + shift < max[0])
    }

    /// Pairs features by the predicates of a join.
    fn pair_exactly(
        &self,
        features: &Shapes,
        chosen: &[usize],
        cancel: &Cancel,
        sink: Sink<'_>,
    ) -> Result<(), OverlayError> {
        let Some(zones) = self.valid.get().filter(|_| !chosen.is_empty()) else { return Ok(()) };
        let mut shapes = Shapes::default();
        for &feature in chosen {
            shapes.push_paths(features, feature);
            shapes.end_feature(features.types()[feature]);
        }
        let mut shapes = Arc::new(shapes);
        if self.period.is_some() && crosses_antimeridian(&shapes, &self.crs) {
            shapes = project(&shapes, &self.crs, &self.crs);
        }
        // Only `within` depends on which side of a ring is filled.
        if self.predicate == Predicate::Within {
            shapes = repair(shapes);
        }
        let (mut copies, mut counts) = (Shapes::default(), Vec::new());
        for (index, rect) in paths::rects(&shapes).into_iter().enumerate() {
            let before = copies.len();
            for shift in std::iter::once(0.0).chain(self.shifts(rect.min[0], rect.max[0])) {
                for (kind, points) in shapes.paths(index) {
                    copies.push_path(kind, points.iter().map(|&[x, y]| [x + shift, y]));
                }
                kinds::end_feature(&mut copies);
            }
            counts.push(before..copies.len());
        }
        let (copies, mut pairs) = (IndexedFeatures::new(&copies), Vec::new());
        for (&feature, range) in chosen.iter().zip(counts) {
            cancel.check()?;
            let zones_of = |copy| {
                let copy = copies.get(copy);
                let near = zones.near(&copy.rect).into_iter();
                near.filter(move |&zone| satisfies(self.predicate, copy, zones.get(zone as usize)))
            };
            let mut found: Vec<_> = range.flat_map(zones_of).collect();
            found.sort_unstable();
            found.dedup();
            pairs.extend(found.into_iter().map(|zone| [feature as u32, zone]));
            if pairs.len() >= MAX_PAIRS {
                sink(&pairs);
                pairs.clear();
            }
        }
        sink(&pairs);
        Ok(())
    }
}
