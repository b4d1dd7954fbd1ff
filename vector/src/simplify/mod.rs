//! Levels of detail in which shared borders stay shared.

mod anchors;
mod rank;

use rayon::prelude::*;

use crate::parts::{map_features, tasks};
use crate::{PathKind, Point, Shapes};
use anchors::Anchors;
use rank::Ranker;

/// The low bits of an importance that its bucket ignores, leaving eight buckets to an octave.
const BUCKET_SHIFT: u32 = 20;
const BUCKETS: usize = (f32::INFINITY.to_bits() >> BUCKET_SHIFT) as usize + 1;

/// Every vertex's importance, from which any level of detail follows in one pass.
#[derive(Clone, Debug)]
pub struct Simplifier {
    /// The smallest tolerance that drops each point.
    importance: Vec<f32>,
    /// How many points have an importance in each bucket or above it.
    counts: Vec<u32>,
}

impl Simplifier {
    /// Ranks the vertices, in O(n log n) time at worst.
    pub fn new(shapes: &Shapes) -> Self {
        let anchors = Anchors::find(shapes);
        let mut importance = vec![0.0_f32; shapes.points().len()];
        for_each_path(shapes, &mut importance, |ranker: &mut Ranker, path, importance| {
            ranker.rank(path, &anchors, importance);
        });
        let mut counts = vec![0; BUCKETS];
        importance.iter().for_each(|&value| counts[bucket(value)] += 1);
        for at in (1..BUCKETS).rev() {
            counts[at - 1] += counts[at];
        }
        Self { importance, counts }
    }

    /// The heap memory of the ranking, in bytes.
    pub fn bytes(&self) -> usize {
        4 * (self.importance.capacity() + self.counts.capacity())
    }

    /// About how many points a level keeps: at most those of a tolerance an eighth smaller.
    pub fn count(&self, tolerance: f64) -> usize {
        self.counts[bucket(tolerance as f32).clamp(1, BUCKETS - 1)] as usize
    }

    /// The simplified features, with no vertex further than `tolerance` from its simplified path.
    ///
    /// `shapes` is what [`Self::new`] was given. A ring may come to start at another vertex.
    pub fn level(&self, shapes: &Shapes, tolerance: f64) -> Shapes {
        let tolerance = if tolerance > 0.0 { tolerance.min(f64::MAX) } else { 0.0 };
        map_features(shapes, |feature, out| {
            for path in shapes.path_range(feature) {
                let (kind, mut range) = (shapes.path_kinds()[path], shapes.point_range(path));
                range.end -= usize::from(kind.is_ring() && range.len() > 1);
                let ranked = shapes.points()[range.clone()].iter().zip(&self.importance[range]);
                let kept = ranked.filter(|&(_, &importance)| f64::from(importance) > tolerance);
                out.push_path(kind, kept.map(|(&point, _)| point));
            }
        })
    }
}

fn bucket(importance: f32) -> usize {
    if importance > 0.0 { (importance.to_bits() >> BUCKET_SHIFT) as usize } else { 0 }
}

/// One path of a layer.
#[derive(Clone, Copy)]
struct Path<'a> {
    kind: PathKind,
    points: &'a [Point],
    /// The index of the path's first point in the layer.
    offset: usize,
}

impl Path<'_> {
    /// Lists the indices of the vertices, without consecutive duplicates or a ring's closing point.
    fn list_vertices(&self, list: &mut Vec<usize>) {
        let points = self.points;
        list.clear();
        list.extend((0..points.len()).filter(|&at| at == 0 || points[at] != points[at - 1]));
        if self.kind.is_ring() && list.len() > 1 {
            list.pop();
        }
    }
}

/// Visits paths in parallel, each with its slice of one value per point and a task's scratch buffer.
fn for_each_path<Value: Send, Scratch: Default>(
    shapes: &Shapes,
    mut values: &mut [Value],
    visit: impl Fn(&mut Scratch, Path, &mut [Value]) + Sync,
) {
    let mut slices = Vec::new();
    for features in tasks(shapes) {
        let (slice, rest) = values.split_at_mut(shapes.point_span(features.clone()).len());
        slices.push((features, slice));
        values = rest;
    }
    slices.into_par_iter().for_each(|(features, slice)| {
        let (mut scratch, start) = (Scratch::default(), shapes.point_span(features.clone()).start);
        for path in features.flat_map(|feature| shapes.path_range(feature)) {
            let (kind, range) = (shapes.path_kinds()[path], shapes.point_range(path));
            let values = &mut slice[range.start - start..range.end - start];
            let path = Path { kind, offset: range.start, points: &shapes.points()[range] };
            visit(&mut scratch, path, values);
        }
    });
}
