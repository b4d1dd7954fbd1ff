//! Anchors: the vertices that every level of detail keeps.
//!
//! A point is an anchor in all the paths through it or in none, so neighbours divide a shared
//! border into the same arcs.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use foldhash::quality::FixedState;
use rayon::prelude::*;

use super::{Path, for_each_path};
use crate::plane::{Chord, compare, cross};
use crate::{PathKind, Point, Shapes};

/// The link of a point that is no vertex of a line or ring, or a repeated one.
const UNLINKED: u32 = 0;

/// A flag for each point. Flags are only ever raised, so the order of threads does not matter.
pub(super) struct Anchors(Vec<AtomicBool>);

impl Anchors {
    /// Anchors the ends of lines, the junctions where paths meet or part, and a triangle of each ring.
    pub(super) fn find(shapes: &Shapes) -> Self {
        let points = shapes.points();
        let anchors = Self(points.iter().map(|_| AtomicBool::new(false)).collect());
        let mut links = vec![UNLINKED; points.len()];
        for_each_path(shapes, &mut links, |list, path, links| anchors.link(path, list, links));
        let shared = coincident_vertices(points, &links);
        let groups = || shared.par_chunk_by(|&a, &b| points[a as usize] == points[b as usize]);
        let spread = |is_junction: &(dyn Fn(&[u32]) -> bool + Sync)| {
            groups()
                .filter(|group| is_junction(group) || group.iter().any(|&at| anchors.has(at as _)))
                .for_each(|group| group.iter().for_each(|&at| anchors.add(at as usize)));
        };
        spread(&|group| group.iter().any(|&at| links[at as usize] != links[group[0] as usize]));
        for_each_path(shapes, &mut links, |list, path, _| anchors.add_triangle(path, list));
        spread(&|_| false);
        anchors
    }

    pub(super) fn has(&self, point: usize) -> bool {
        self.0[point].load(Relaxed)
    }

    fn add(&self, point: usize) {
        self.0[point].store(true, Relaxed);
    }

    /// Gives each vertex a hash of its two neighbours, whichever comes first.
    fn link(&self, path: Path, list: &mut Vec<usize>, links: &mut [u32]) {
        if path.kind == PathKind::Points {
            return;
        }
        path.list_vertices(list);
        let last = list.len() - 1;
        for (rank, &at) in list.iter().enumerate() {
            let before = path.points[list[if rank == 0 { last } else { rank - 1 }]];
            let after = path.points[list[if rank == last { 0 } else { rank + 1 }]];
            links[at] = hash(before).wrapping_add(hash(after)).max(UNLINKED + 1);
        }
        if path.kind == PathKind::Line {
            self.add(path.offset);
            self.add(path.offset + list[last]);
        }
    }

    /// Gives a ring three anchors, chosen regardless of its start and direction.
    fn add_triangle(&self, path: Path, list: &mut Vec<usize>) {
        if !path.kind.is_ring() {
            return;
        }
        path.list_vertices(list);
        let anchored: Vec<usize> =
            list.iter().copied().filter(|at| self.has(path.offset + at)).collect();
        let choose = |score: &dyn Fn(Point) -> f64| {
            let best = |among: &[usize]| {
                let scored = among.iter().map(|&at| (score(path.points[at]), at));
                scored.max_by(|a, b| {
                    a.0.total_cmp(&b.0).then_with(|| compare(path.points[b.1], path.points[a.1]))
                })
            };
            let corner = best(&anchored).filter(|&(score, _)| score > 0.0).or_else(|| best(list));
            let at = corner.map_or(0, |(_, at)| at);
            self.add(path.offset + at);
            path.points[at]
        };
        let first = choose(&|_| 1.0);
        let from_first = Chord::new(first, first);
        let second = choose(&|point| from_first.squared_distance(point));
        choose(&|point| cross(first, second, point).abs());
    }
}

fn hash(point: Point) -> u32 {
    // Adding zero turns -0.0 into 0.0.
    let [x, y] = point.map(|value| (value + 0.0).to_bits());
    (FixedState::default().hash_one((x, y)) >> 32) as u32
}

/// The vertices that may coincide with another, sorted so that coincident ones are adjacent.
fn coincident_vertices(points: &[Point], links: &[u32]) -> Vec<u32> {
    let mut keys = Vec::with_capacity(links.iter().filter(|&&link| link != UNLINKED).count());
    let linked = (0..points.len()).filter(|&at| links[at] != UNLINKED);
    keys.extend(linked.map(|at| u64::from(hash(points[at])) << 32 | at as u64));
    keys.par_sort_unstable();
    let alike = keys.par_chunk_by_mut(|a, b| a >> 32 == b >> 32).filter(|keys| keys.len() > 1);
    let by_position = alike.flat_map_iter(|keys| {
        keys.sort_unstable_by(|&a, &b| {
            compare(points[a as u32 as usize], points[b as u32 as usize])
        });
        keys.iter().map(|&key| key as u32)
    });
    by_position.collect()
}
