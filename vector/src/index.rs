//! A packed R-tree over the bounding boxes of features.

use rayon::prelude::*;
use tilery_geo::Bounds;

use crate::Shapes;
use crate::plane::{bounds_of, round_up};

/// The number of children of a node.
const NODE_SIZE: usize = 16;
/// Fewer entries than this are not worth handing to another thread.
const MIN_TASK_SIZE: usize = 4096;

/// A bounding box as west, south, minus east and minus north, so that one comparison serves all sides.
type PackedBounds = [f32; 4];

/// A spatial index. Bounding boxes are single precision, rounded outwards.
#[derive(Clone, Debug)]
pub struct Index {
    /// The features that have paths, in the tree's order.
    features: Vec<u32>,
    /// The features' bounding boxes, then one for every [`NODE_SIZE`] of those, and so on to the root.
    levels: Vec<Vec<PackedBounds>>,
    feature_count: usize,
}

impl Index {
    /// Indexes every feature that has a path.
    pub fn new(shapes: &Shapes) -> Self {
        let points_of = |feature| &shapes.points()[shapes.point_span(feature..feature + 1)];
        Self::from_bounds(shapes.len(), |feature| bounds_of(points_of(feature)))
    }

    /// Indexes `count` bounding boxes, except empty ones, whose west is positive infinity.
    pub fn from_bounds(count: usize, bounds: impl Fn(usize) -> Bounds + Sync) -> Self {
        let all = (0..count).into_par_iter().with_min_len(MIN_TASK_SIZE);
        let entries: Vec<PackedBounds> = all.map(|at| pack(&bounds(at))).collect();
        let features = str_order(&entries);
        let ordered = features.par_iter().with_min_len(MIN_TASK_SIZE);
        let mut levels: Vec<Vec<PackedBounds>> =
            vec![ordered.map(|&at| entries[at as usize]).collect()];
        while let Some(level) = levels.last().filter(|level| level.len() > NODE_SIZE) {
            levels.push(level.chunks(NODE_SIZE).map(union).collect());
        }
        Self { features, levels, feature_count: count }
    }

    /// The features that have paths, in the order of the lowest of [`Self::levels`].
    pub fn features(&self) -> &[u32] {
        &self.features
    }

    /// The tree's levels from the leaves up, with 16 children to a node. Each bounding box is west,
    /// south, minus east and minus north.
    pub fn levels(&self) -> &[Vec<[f32; 4]>] {
        &self.levels
    }

    /// The heap memory of the index, in bytes.
    pub fn bytes(&self) -> usize {
        let entries: usize = self.levels.iter().map(Vec::capacity).sum();
        size_of::<PackedBounds>() * entries + size_of::<u32>() * self.features.capacity()
    }

    /// The features whose bounding box intersects any window, ascending and without repeats.
    pub fn search(&self, windows: &[Bounds]) -> Vec<u32> {
        let mut hits = Vec::with_capacity(NODE_SIZE);
        for window in windows {
            self.visit(self.levels.len() - 1, 0, pack(window), &mut hits);
        }
        // A bit set costs a pass over all features, which only many hits repay.
        if hits.len() < NODE_SIZE.max(self.feature_count / 512) {
            hits.sort_unstable();
            hits.dedup();
            return hits;
        }
        let mut words = vec![0_u64; self.feature_count.div_ceil(64)];
        for feature in hits.drain(..) {
            words[feature as usize / 64] |= 1 << (feature % 64);
        }
        for (at, mut word) in words.into_iter().enumerate() {
            while word != 0 {
                hits.push(at as u32 * 64 + word.trailing_zeros());
                word &= word - 1;
            }
        }
        hits
    }

    /// Searches the siblings that start at `first` in a level. The tree is at most seven deep.
    fn visit(&self, level: usize, first: usize, window: PackedBounds, hits: &mut Vec<u32>) {
        let opposite = [-window[2], -window[3], -window[0], -window[1]];
        for (node, &sides) in self.levels[level].iter().enumerate().skip(first).take(NODE_SIZE) {
            if !all_at_most(sides, opposite) {
                continue;
            }
            if level == 0 {
                hits.push(self.features[node]);
            } else if all_at_most(window, sides) {
                let span = NODE_SIZE.pow(level as u32);
                let end = self.features.len().min((node + 1) * span);
                hits.extend_from_slice(&self.features[node * span..end]);
            } else {
                self.visit(level - 1, node * NODE_SIZE, window, hits);
            }
        }
    }
}

#[inline]
fn pack(bounds: &Bounds) -> PackedBounds {
    [-bounds.west, -bounds.south, bounds.east, bounds.north].map(|side| -round_up(side))
}

#[inline]
fn all_at_most(a: PackedBounds, b: PackedBounds) -> bool {
    (a[0] <= b[0]) & (a[1] <= b[1]) & (a[2] <= b[2]) & (a[3] <= b[3])
}

fn union(entries: &[PackedBounds]) -> PackedBounds {
    let widen = |all: PackedBounds, next: &PackedBounds| {
        std::array::from_fn(|side| all[side].min(next[side]))
    };
    entries.iter().fold([f32::INFINITY; 4], widen)
}

/// Sort-tile-recursive order: the non-empty bounding boxes in columns by x, and each column by y.
///
/// Ranks, unlike the cells of a space-filling curve, are not spoilt by one far outlier.
fn str_order(entries: &[PackedBounds]) -> Vec<u32> {
    let key = |feature: u32, axis: usize| {
        let sides = entries[feature as usize];
        let bits = (sides[axis] - sides[axis + 2]).to_bits();
        let sortable = if bits >> 31 == 0 { bits | 1 << 31 } else { !bits };
        u64::from(sortable) << 32 | u64::from(feature)
    };
    let filled = (0..entries.len() as u32).filter(|&at| entries[at as usize][0] != f32::INFINITY);
    let mut keys: Vec<u64> = filled.map(|feature| key(feature, 0)).collect();
    // A power of two keeps the nodes from straddling columns.
    let column = (keys.len() * NODE_SIZE).isqrt().next_power_of_two();
    split_into_columns(&mut keys, column);
    keys.par_chunks_mut(column).with_min_len(MIN_TASK_SIZE.div_ceil(column)).for_each(|keys| {
        keys.iter_mut().for_each(|entry| *entry = key(*entry as u32, 1));
        keys.sort_unstable();
    });
    keys.iter().map(|&key| key as u32).collect()
}

/// Sorts just far enough that each run of `column` keys holds the right ones.
fn split_into_columns(keys: &mut [u64], column: usize) {
    if keys.len() > column {
        let middle = keys.len().div_ceil(column) / 2 * column;
        keys.select_nth_unstable(middle);
        let (left, right) = keys.split_at_mut(middle);
        if middle < MIN_TASK_SIZE {
            split_into_columns(left, column);
            split_into_columns(right, column);
        } else {
            rayon::join(|| split_into_columns(left, column), || split_into_columns(right, column));
        }
    }
}
