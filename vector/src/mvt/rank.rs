//! Ranks, which decide the features that a full vector tile leaves out.
//!
//! A feature's rank is the same in every tile, and a tile keeps all features from some rank up. A
//! tile's children hold subsets of its features, so their lowest rank is no higher than its own.

use tilery_geo::{Bounds, Crs};

use crate::plane::bounds_of;
use crate::{PathKind, Shapes};

/// Features up to this many degrees across are equally likely to be kept. Larger ones are likelier
/// in proportion to their size.
const SMALL_DEGREES: f64 = 0.002;
/// The gzipped bytes that the features from the lowest rank up may take. The rest of a tile is room
/// for isolated features, and for error in the estimate.
pub(super) const BUDGET: f64 = 440_000.0;
/// The minimum that a single point and any other geometry count for, in gzipped bytes.
const MIN_BYTES: [f64; 2] = [8.0, 16.0];
/// What a single point's coordinates and any other geometry's are taken to add to their attributes.
const GEOMETRY_BYTES: [f64; 2] = [5.0, 16.0];
/// A tile is divided into this many cells a side, each of which keeps its best feature.
const CELLS: usize = 32;

/// A pseudo-random number that depends only on a feature's position in its layer.
pub fn position_hash(position: u64) -> u64 {
    // The finalizer of SplitMix64.
    let mixed = position.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let mixed = (mixed ^ mixed >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    mixed ^ mixed >> 31
}

/// The rank of a feature whose `shapes` are in their stored CRS. Half of all small features reach
/// rank 3, a quarter rank 6, and so on.
pub fn thinning_rank((shapes, crs): (&Shapes, &Crs), feature: usize, position: u64) -> u8 {
    let Bounds { west, south, east, north } =
        bounds_of(&shapes.points()[shapes.point_span(feature..feature + 1)]);
    let weight =
        ((east - west).max(north - south) / (crs.degree() * SMALL_DEGREES)).clamp(1.0, 1e6);
    let odds = weight * 2_f64.powi(53) / ((position_hash(position) >> 11) + 1) as f64;
    // The exponent of the cube is three times the logarithm, with no maths library to differ.
    ((odds * odds * odds).to_bits() >> 52).saturating_sub(1023).min(254) as u8
}

/// Whether a feature is one point, which takes less room in a tile than any other geometry.
pub(crate) fn is_single_point(shapes: &Shapes, feature: usize) -> bool {
    shapes.point_span(feature..feature + 1).len() == 1
        && shapes.paths(feature).all(|(kind, _)| kind == PathKind::Points)
}

/// How many single points and how many other features have each rank.
#[derive(Clone, Debug)]
pub(crate) struct RankCounts(Vec<[usize; 2]>);

impl Default for RankCounts {
    fn default() -> Self {
        Self(vec![[0; 2]; 256])
    }
}

impl RankCounts {
    pub(crate) fn add(&mut self, rank: u8, is_single_point: bool) {
        self.0[usize::from(rank)][usize::from(!is_single_point)] += 1;
    }

    /// The number of features from a rank up.
    pub(super) fn count_from(&self, rank: u8) -> usize {
        self.0[rank.into()..].iter().flatten().sum()
    }

    /// The estimated gzipped size of the features from a rank up. It does not depend on the zoom.
    pub(super) fn bytes_from(&self, rank: u8, attribute_bytes: f64) -> f64 {
        let of_kind = |kind: usize| {
            let count: usize = self.0[rank.into()..].iter().map(|counts| counts[kind]).sum();
            count as f64 * (attribute_bytes + GEOMETRY_BYTES[kind]).max(MIN_BYTES[kind])
        };
        of_kind(0) + of_kind(1)
    }

    /// The lowest rank from which the features fit in `budget` bytes.
    pub(super) fn lowest_within(&self, budget: f64, attribute_bytes: f64) -> u8 {
        (0..u8::MAX)
            .find(|&rank| self.bytes_from(rank, attribute_bytes) <= budget)
            .unwrap_or(u8::MAX)
    }

    /// Whether this many features are too few to raise [`Self::min_rank`].
    pub(crate) fn surely_fit(count: usize) -> bool {
        count as f64 * MIN_BYTES[1] <= BUDGET
    }

    /// The rank below which no tile has room, whatever its fields.
    pub(crate) fn min_rank(&self) -> u8 {
        self.lowest_within(BUDGET, 0.0)
    }
}

/// Tallies a tile's features as they arrive, in any order, to tell which of them it cannot keep.
#[derive(Debug)]
pub struct Thinner {
    tile: Bounds,
    pub(super) counts: RankCounts,
    /// The highest rank and position in each cell of the tile, and of a ring of cells around it.
    best: Vec<Option<(u8, u64)>>,
}

impl Thinner {
    /// A tally for a tile with these bounds.
    pub fn new(tile: Bounds) -> Self {
        Self { tile, counts: RankCounts::default(), best: vec![None; (CELLS + 2) * (CELLS + 2)] }
    }

    /// Adds a feature in the tile's CRS, with the x offsets of the world copies that it may be in.
    ///
    /// Returns whether it is the best so far in its part of the tile. Those are kept whatever their
    /// rank, so that a crowd elsewhere in the tile does not empty a sparse area.
    pub fn add(
        &mut self,
        (shapes, shifts): (&Shapes, &[f64]),
        feature: usize,
        (rank, position): (u8, u64),
    ) -> bool {
        self.counts.add(rank, is_single_point(shapes, feature));
        let (x, y) = bounds_of(&shapes.points()[shapes.point_span(feature..feature + 1)]).centre();
        let index = |value: f64, start: f64, end: f64| {
            let cell = (value - start) / (end - start) * CELLS as f64 + 1.0;
            (0.0..(CELLS + 2) as f64).contains(&cell).then_some(cell as usize)
        };
        let Bounds { west, south, east, north } = self.tile;
        let mut is_best = false;
        for shift in shifts {
            if let Some((column, row)) = index(x + shift, west, east).zip(index(y, south, north)) {
                let best = &mut self.best[row * (CELLS + 2) + column];
                is_best |= *best < Some((rank, position));
                *best = (*best).max(Some((rank, position)));
            }
        }
        is_best
    }

    /// The rank below which the tile has no room, going by the features so far.
    pub fn min_rank(&self) -> u8 {
        self.counts.min_rank()
    }

    /// The positions of the features that are the best in a cell, in ascending order.
    pub(super) fn best_positions(&self) -> Vec<u64> {
        let mut positions: Vec<_> = self.best.iter().flatten().map(|best| best.1).collect();
        positions.sort_unstable();
        positions
    }
}
