//! A packed R-tree over the boxes of features.

use rayon::prelude::*;
use tilery_geo::Bounds;

use crate::Shapes;
use crate::plane::{bounds_of, round_up};

/// The children of a node.
const FAN: usize = 16;
/// Fewer boxes than this are not worth handing to another thread.
const SHARED_BOXES: usize = 4096;

/// West, south, minus east and minus north, so that one comparison serves all four sides.
type Sides = [f32; 4];

/// Finds the features near a place. Boxes are single precision, rounded outwards.
#[derive(Clone, Debug)]
pub struct Index {
    /// The features that have paths, in the tree's order.
    features: Vec<u32>,
    /// Their boxes, then a box for every [`FAN`] of those, and so on.
    levels: Vec<Vec<Sides>>,
    feature_count: usize,
}

impl Index {
    /// Indexes every feature that has a path.
    pub fn new(shapes: &Shapes) -> Self {
        let points_of = |feature| &shapes.points()[shapes.point_span(feature..feature + 1)];
        Self::of_boxes(shapes.len(), |feature| bounds_of(points_of(feature)))
    }

    /// Indexes `count` boxes, other than those whose west is infinitely far east.
    pub fn of_boxes(count: usize, bounds: impl Fn(usize) -> Bounds + Sync) -> Self {
        let all = (0..count).into_par_iter().with_min_len(SHARED_BOXES);
        let boxes: Vec<Sides> = all.map(|at| outer(&bounds(at))).collect();
        let features = tile(&boxes);
        let ordered = features.par_iter().with_min_len(SHARED_BOXES);
        let mut levels: Vec<Vec<Sides>> = vec![ordered.map(|&at| boxes[at as usize]).collect()];
        while let Some(level) = levels.last().filter(|level| level.len() > FAN) {
            levels.push(level.chunks(FAN).map(union).collect());
        }
        Self { features, levels, feature_count: count }
    }

    /// The memory that it holds.
    pub fn bytes(&self) -> usize {
        let boxes: usize = self.levels.iter().map(Vec::capacity).sum();
        size_of::<Sides>() * boxes + size_of::<u32>() * self.features.capacity()
    }

    /// The features whose box touches any window, rising and without repeats.
    pub fn search(&self, windows: &[Bounds]) -> Vec<u32> {
        let mut found = Vec::with_capacity(FAN);
        for window in windows {
            self.visit(self.levels.len() - 1, 0, outer(window), &mut found);
        }
        // A bit set costs a pass over all features, which only many hits repay.
        if found.len() < FAN.max(self.feature_count / 512) {
            found.sort_unstable();
            found.dedup();
            return found;
        }
        let mut words = vec![0_u64; self.feature_count.div_ceil(64)];
        for feature in found.drain(..) {
            words[feature as usize / 64] |= 1 << (feature % 64);
        }
        for (at, mut word) in words.into_iter().enumerate() {
            while word != 0 {
                found.push(at as u32 * 64 + word.trailing_zeros());
                word &= word - 1;
            }
        }
        found
    }

    /// Searches the siblings that start at `first` in a level. The tree is at most seven deep.
    fn visit(&self, level: usize, first: usize, window: Sides, found: &mut Vec<u32>) {
        let opposite = [-window[2], -window[3], -window[0], -window[1]];
        for (node, &sides) in self.levels[level].iter().enumerate().skip(first).take(FAN) {
            if !all_at_most(sides, opposite) {
                continue;
            }
            if level == 0 {
                found.push(self.features[node]);
            } else if all_at_most(window, sides) {
                let span = FAN.pow(level as u32);
                let end = self.features.len().min((node + 1) * span);
                found.extend_from_slice(&self.features[node * span..end]);
            } else {
                self.visit(level - 1, node * FAN, window, found);
            }
        }
    }
}

#[inline]
fn outer(bounds: &Bounds) -> Sides {
    [-bounds.west, -bounds.south, bounds.east, bounds.north].map(|side| -round_up(side))
}

#[inline]
fn all_at_most(a: Sides, b: Sides) -> bool {
    (a[0] <= b[0]) & (a[1] <= b[1]) & (a[2] <= b[2]) & (a[3] <= b[3])
}

fn union(boxes: &[Sides]) -> Sides {
    let widen = |all: Sides, next: &Sides| std::array::from_fn(|side| all[side].min(next[side]));
    boxes.iter().fold([f32::INFINITY; 4], widen)
}

/// Orders the boxes that hold anything into columns by x, and each column by y.
///
/// Ranks, unlike the cells of a space-filling curve, are not spoilt by one far outlier.
fn tile(boxes: &[Sides]) -> Vec<u32> {
    let key = |feature: u32, axis: usize| {
        let sides = boxes[feature as usize];
        let bits = (sides[axis] - sides[axis + 2]).to_bits();
        let rising = if bits >> 31 == 0 { bits | 1 << 31 } else { !bits };
        u64::from(rising) << 32 | u64::from(feature)
    };
    let filled = (0..boxes.len() as u32).filter(|&at| boxes[at as usize][0] != f32::INFINITY);
    let mut keys: Vec<u64> = filled.map(|feature| key(feature, 0)).collect();
    // A power of two keeps the nodes from straddling columns.
    let column = (keys.len() * FAN).isqrt().next_power_of_two();
    split_into_columns(&mut keys, column);
    keys.par_chunks_mut(column).with_min_len(SHARED_BOXES.div_ceil(column)).for_each(|keys| {
        keys.iter_mut().for_each(|own| *own = key(*own as u32, 1));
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
        if middle < SHARED_BOXES {
            split_into_columns(left, column);
            split_into_columns(right, column);
        } else {
            rayon::join(|| split_into_columns(left, column), || split_into_columns(right, column));
        }
    }
}
