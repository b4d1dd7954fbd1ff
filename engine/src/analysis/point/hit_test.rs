//! Finds the features at a point, or within some metres of it.

use std::f64::consts::TAU;
use std::sync::Arc;

use parking_lot::Mutex;
use tilery_geo::{Bounds, Crs, Transformer};
use tilery_rasterize::Geometry;
use tilery_vector::{GeometryType, Point, Shapes, bounds_in, distance, mapped_distance, project};

use crate::Error;
use crate::features::ScanContext;
use crate::source::{Batch, FeatureTable, FilterMask, Scan};

/// The default tolerance in metres for points and lines. By default a polygon must contain the point.
const DEFAULT_METRES: f64 = 10.0;
/// More than a round trip through a projection can lose.
const SLACK_METRES: f64 = 0.001;
/// How many features are projected together to measure their exact distances.
const MEASURED_AT_ONCE: usize = 4096;

#[derive(Clone, Debug)]
pub(super) struct HitTest {
    crs: Crs,
    point: [f64; 2],
    /// An azimuthal equidistant CRS centred on the point, in which distances from it are true.
    centred: Crs,
    metres: Option<f64>,
    /// The search radius for candidates, in metres.
    search: f64,
}

impl HitTest {
    pub(super) fn new(
        crs: &Crs,
        point: [f64; 2],
        (lon, lat): (f64, f64),
        metres: Option<f64>,
    ) -> Result<Self, Error> {
        let lon = (lon + 180.0).rem_euclid(360.0) - 180.0;
        let centred = Crs::parse(&format!("+proj=aeqd +lon_0={lon} +lat_0={lat} +datum=WGS84"));
        let centred = centred.map_err(|error| Error::parameter("point", error))?;
        // Projections are inaccurate in the last metres before a pole.
        let min = if lat.abs() > 89.99 { 1000.0 } else { 1.0 };
        let search = 1.01 * metres.unwrap_or(DEFAULT_METRES).max(min);
        Ok(Self { crs: crs.clone(), point, centred, metres, search })
    }

    /// A bounding box around the search radius, and its CRS.
    pub(super) fn window(&self) -> (Bounds, &Crs) {
        let half = self.search;
        (Bounds { west: -half, south: -half, east: half, north: half }, &self.centred)
    }

    /// Up to `limit` features, and how many more there are. Those that contain the point come first,
    /// then the nearest; ties go to the topmost.
    ///
    /// `geometry` is in the layer's CRS, so its edges are the file's.
    pub(super) fn features(
        &self,
        geometry: &Geometry,
        crs: &Crs,
        selected: &FilterMask,
        limit: usize,
    ) -> (Vec<usize>, usize) {
        let Some(bounds) = bounds_in(&self.window().0, &self.centred, crs) else {
            return (Vec::new(), 0);
        };
        let (shapes, (near, shifts)) = (geometry.shapes(0.0), geometry.find(&bounds));
        let [x, y] = self.point;
        let point = if self.crs == *crs {
            Some((x, y))
        } else {
            Transformer::new(&self.crs, crs).apply(x, y)
        };
        // The point and the search bounds may be on different copies of the world.
        let point = point.map(|(x, y)| [nearest_copy(crs, x, bounds.centre().0), y]);
        let scale = point.and_then(|point| LocalScale::measure(self, crs, point));
        let tolerance = self.metres.unwrap_or(DEFAULT_METRES) + SLACK_METRES;

        let (mut hits, mut candidates) = (Vec::new(), Vec::new());
        for feature in near
            .into_iter()
            .rev()
            .map(|feature| feature as usize)
            .filter(|&feature| selected.has(feature))
        {
            let holds = |shift: &f64| {
                point.is_some_and(|[x, y]| distance(shapes, feature, [x - shift, y]) == 0.0)
            };
            let is_area = || shapes.paths(feature).all(|(kind, _)| kind.is_ring());
            if shifts.iter().any(holds) {
                hits.push(feature);
            } else if self.metres.is_some() || !is_area() {
                let range = scale.as_ref().map(|scale| scale.range(shapes, feature, &shifts));
                let [min, max] = range.unwrap_or([0.0, f64::INFINITY]);
                candidates.extend((min <= tolerance).then_some((feature, min, max)));
            }
        }

        // A candidate needs no exact distance if it is surely within the tolerance and beyond `limit`.
        let wanted = limit.saturating_sub(hits.len());
        let mut farthest: Vec<f64> = candidates.iter().map(|candidate| candidate.2).collect();
        let cutoff = match wanted {
            0 => f64::NEG_INFINITY,
            _ if wanted > farthest.len() => f64::INFINITY,
            _ => *farthest.select_nth_unstable_by(wanted - 1, f64::total_cmp).1,
        };
        let uncertain =
            candidates.iter().filter(|&&(_, min, max)| min <= cutoff || max > tolerance);
        let uncertain: Vec<usize> = uncertain.map(|candidate| candidate.0).collect();
        let metres =
            uncertain.chunks(MEASURED_AT_ONCE).flat_map(|some| self.metres_to(shapes, some, crs));
        let mut measured: Vec<_> =
            metres.zip(&uncertain).filter(|(metres, _)| *metres <= tolerance).collect();
        measured.sort_by(|a, b| a.0.total_cmp(&b.0));
        hits.extend(measured.into_iter().map(|(_, &feature)| feature));
        let more = hits.len().saturating_sub(limit) + candidates.len() - uncertain.len();
        hits.truncate(limit);
        (hits, more)
    }

    /// As [`Self::features`] for a table, with a batch that holds the features. Each batch of the scan
    /// gives its best ones, among which are the table's best. Blocks.
    pub(super) fn in_table(
        &self,
        (table, context): (&dyn FeatureTable, &ScanContext),
        scan: Scan,
        limit: usize,
    ) -> Result<(Batch, Vec<usize>, usize), Error> {
        let (crs, found) = (&table.sample().crs, Mutex::new((Vec::new(), 0)));
        let search =
            |batch: &Batch| self.features(&batch.vectors.geometry(crs), crs, &batch.passing, limit);
        table.scan(&Scan { cancel: context.cancel.clone(), ..scan }, &|batch| {
            // Ties go to the topmost, which the search takes to be the last.
            let mut rows: Vec<_> = batch.passing.among(0..batch.len()).collect();
            rows.sort_unstable_by_key(|&row| batch.positions[row]);
            let batch = batch.gather(&rows);
            let (hits, more) = search(&batch);
            let (best, (batches, others)) = (batch.gather(&hits), &mut *found.lock());
            *others += more;
            context.hold(best.bytes()).map(|()| batches.push(best))
        })?;
        let (batches, others) = found.into_inner();
        let best = Batch::merged(batches, table.sample(), crs)?;
        let (hits, more) = search(&best);
        Ok((best, hits, more + others))
    }

    fn metres_to(&self, shapes: &Shapes, features: &[usize], crs: &Crs) -> Vec<f64> {
        let mut copies = Shapes::default();
        for &feature in features {
            copies.push_paths(shapes, feature);
            copies.end_feature(GeometryType::GeometryCollection);
        }
        let centred = project(&Arc::new(copies), crs, &self.centred);
        (0..features.len()).map(|feature| distance(&centred, feature, [0.0; 2])).collect()
    }
}

/// `x`, shifted by whole widths of the world to lie nearest to `near`.
fn nearest_copy(crs: &Crs, x: f64, near: f64) -> f64 {
    x + crs.period().map_or(0.0, |period| ((near - x) / period).round() * period)
}

/// A linear map from a CRS to metres around a point. It estimates distances without projecting, so
/// that a click among a million points stays quick.
struct LocalScale {
    origin: Point,
    matrix: [Point; 2],
    /// The maximum relative error of an estimate within the search radius.
    error: f64,
}

impl LocalScale {
    /// `None` where the CRS is too distorted within the search radius, as around a pole.
    fn measure(hit_test: &HitTest, crs: &Crs, origin: Point) -> Option<Self> {
        const DIRECTIONS: u32 = 16;
        /// Allows for distortion between the sampled directions.
        const SAFETY: f64 = 1.5;
        const MIN_ERROR: f64 = 1e-4;
        const MAX_ERROR: f64 = 0.5;
        let transformer = Transformer::new(&hit_test.centred, crs);
        let image = |east: f64, north: f64| {
            transformer.apply(east, north).map(|(x, y)| [nearest_copy(crs, x, origin[0]), y])
        };
        let step = hit_test.search / 100.0;
        let per_metre = |east: f64, north: f64| {
            let (ahead, behind) = (image(east, north)?, image(-east, -north)?);
            Some([0, 1].map(|axis| (ahead[axis] - behind[axis]) / (2.0 * step)))
        };
        let (east, north) = (per_metre(step, 0.0)?, per_metre(0.0, step)?);
        let determinant = east[0] * north[1] - north[0] * east[1];
        let matrix = [[north[1], -north[0]], [-east[1], east[0]]];
        let matrix = matrix.map(|row| row.map(|value| value / determinant));
        let mut scale = Self { origin, matrix, error: MIN_ERROR };
        for direction in 0..DIRECTIONS {
            let (sin, cos) = (TAU * f64::from(direction) / f64::from(DIRECTIONS)).sin_cos();
            let [x, y] = scale.apply(image(hit_test.search * cos, hit_test.search * sin)?);
            let error = SAFETY * (x.hypot(y) / hit_test.search - 1.0).abs();
            scale.error = Some(error).filter(|&error| error < MAX_ERROR)?.max(scale.error);
        }
        Some(scale)
    }

    fn apply(&self, [x, y]: Point) -> Point {
        self.matrix.map(|row| row[0] * (x - self.origin[0]) + row[1] * (y - self.origin[1]))
    }

    /// Lower and upper bounds on a feature's distance in metres.
    fn range(&self, shapes: &Shapes, feature: usize, shifts: &[f64]) -> [f64; 2] {
        let of_copy =
            |shift: &f64| mapped_distance(shapes, feature, |[x, y]| self.apply([x + shift, y]));
        let estimate = shifts.iter().map(of_copy).fold(f64::INFINITY, f64::min);
        [estimate / (1.0 + self.error) - SLACK_METRES, estimate / (1.0 - self.error) + SLACK_METRES]
    }
}
