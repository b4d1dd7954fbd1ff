//! Generated trips and buildings, in no order, around towns whose sizes follow Zipf's law.

use std::f64::consts::TAU;

use fastrand::Rng;
use rayon::prelude::*;
use tilery_vector::{GeometryType, PathKind, Point, Shapes};

const TOWNS: usize = 2000;
const FEATURES_PER_TASK: usize = 1 << 16;

/// The centres of the towns, the largest first.
pub(crate) struct Towns(Vec<Point>);

/// Cells of WKB, one after the other.
pub(crate) struct Cells {
    bytes: Vec<u8>,
    offsets: Vec<usize>,
}

impl Cells {
    pub(crate) fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.offsets.windows(2).map(|ends| &self.bytes[ends[0]..ends[1]])
    }
}

/// Two numbers from the standard normal distribution.
fn normal(rng: &mut Rng) -> [f64; 2] {
    let (radius, (sin, cos)) =
        ((-2.0 * (1.0 - rng.f64()).ln()).sqrt(), (TAU * rng.f64()).sin_cos());
    [radius * cos, radius * sin]
}

/// Calls `make` for each task, with its own generator and its number of features.
fn in_tasks<T: Send>(count: usize, make: impl Fn(&mut Rng, usize) -> T + Sync) -> Vec<T> {
    let tasks = (0..count.div_ceil(FEATURES_PER_TASK)).into_par_iter();
    let size = |task: usize| FEATURES_PER_TASK.min(count - task * FEATURES_PER_TASK);
    tasks.map(|task| make(&mut Rng::with_seed(task as u64), size(task))).collect()
}

impl Towns {
    /// Puts each town at the mean of a random county's vertices.
    pub(crate) fn new(counties: &Shapes) -> Self {
        let mut rng = Rng::with_seed(1);
        let centre = |_| {
            let county = rng.usize(..counties.len());
            let points = &counties.points()[counties.point_span(county..county + 1)];
            [0, 1].map(|axis| {
                points.iter().map(|point| point[axis]).sum::<f64>() / points.len() as f64
            })
        };
        Self((0..TOWNS).map(centre).collect())
    }

    fn position(&self, rng: &mut Rng) -> Point {
        let rank = (TOWNS as f64).powf(rng.f64());
        let (centre, offset) = (self.0[rank as usize - 1], normal(rng));
        let spread = 0.3 / rank.floor().sqrt().sqrt();
        [0, 1].map(|axis| centre[axis] + spread * offset[axis])
    }

    /// Points, and a fare for each.
    pub(crate) fn trips(&self, count: usize) -> (Shapes, Vec<f64>) {
        let parts = in_tasks(count, |rng, count| {
            let (mut shapes, mut fares) = (Shapes::default(), Vec::new());
            for _ in 0..count {
                shapes.push_path(PathKind::Points, [self.position(rng)]);
                shapes.end_feature(GeometryType::Point);
                fares.push(((2.5 + 0.6 * normal(rng)[0]).exp() * 100.0).round() / 100.0);
            }
            (shapes, fares)
        });
        let (shapes, fares): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
        rayon::join(|| Shapes::concatenated(&shapes), || fares.concat())
    }

    /// Polygons of 5 to 12 vertices.
    pub(crate) fn buildings(&self, count: usize) -> Vec<Cells> {
        in_tasks(count, |rng, count| {
            let (mut bytes, mut offsets) = (Vec::new(), vec![0]);
            for _ in 0..count {
                let ([x, y], vertices) = (self.position(rng), rng.u32(5..=12));
                let (radius, turn) = (5e-5 + 1.5e-4 * rng.f64(), rng.f64());
                bytes.push(1);
                bytes.extend([3, 1, vertices + 1].into_iter().flat_map(u32::to_le_bytes));
                for vertex in (0..vertices).chain([0]) {
                    let (sin, cos) =
                        (turn + TAU * f64::from(vertex) / f64::from(vertices)).sin_cos();
                    bytes.extend(
                        [x + radius * cos, y + radius * sin].map(f64::to_le_bytes).as_flattened(),
                    );
                }
                offsets.push(bytes.len());
            }
            Cells { bytes, offsets }
        })
    }
}
