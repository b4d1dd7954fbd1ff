//! Encodes the layers of a vector tile within a limit on its gzipped size.
//!
//! The features are chosen by an estimate of their size that does not depend on the zoom, so that
//! zooming in only adds features. If the geometry then takes more than was estimated, coordinates are
//! rounded further, and only as a last resort are more features left out.

use super::rank::{BUDGET, Thinner, is_single_point};
use super::{MvtTile, encode_attributes, encode_rounded};
use crate::Shapes;

/// A tile is smaller than this many bytes once it is gzipped.
pub const MAX_MVT_BYTES: usize = 500_000;
/// The size of the attributes is measured on this many features, those of the highest ranks.
const MEASURED_FEATURES: usize = 2048;
/// Coordinates are rounded to at most this many cells, which is one pixel of a tile of 512.
const MAX_STEP: u32 = 8;
/// A tile of this few features is rounded to as many cells, rather than lose one.
const FEW_FEATURES: u32 = 64;

/// What was done to make a vector tile fit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Thinning {
    /// Nothing.
    #[default]
    None,
    /// Every feature is there, with coarser coordinates.
    Coordinates,
    /// Some features were left out.
    Features,
}

impl Thinning {
    /// Every value, in order.
    pub const ALL: [Self; 3] = [Self::None, Self::Coordinates, Self::Features];

    /// The value of the response's header, unless the tile is whole.
    pub fn name(self) -> Option<&'static str> {
        [None, Some("coordinates"), Some("features")][self as usize]
    }
}

/// One layer of a tile, with what is needed to thin it.
pub struct MvtLayer<'a> {
    /// The layer in full.
    pub tile: MvtTile<'a>,
    /// The [rank](super::thinning_rank) of each of the tile's features.
    pub ranks: &'a [u8],
    /// The rank below which some features have been left out already.
    pub min_rank: u8,
    /// The geometry for a tolerance that is this many times the usual one.
    pub simplified: &'a dyn Fn(u32) -> &'a Shapes,
}

/// The features that are chosen for one layer.
struct Choice<'a, 'b> {
    layer: &'a MvtLayer<'b>,
    thinner: Thinner,
    min_rank: u8,
    /// The indices into the layer's features of those that are kept whatever their rank.
    isolated: Vec<u64>,
    /// The gzipped bytes of one feature's id and attributes.
    attribute_bytes: f64,
}

/// Encodes the layers one after another, which is how a tile holds several.
pub fn encode_bounded_mvt(layers: &[MvtLayer<'_>]) -> (Vec<u8>, Thinning) {
    let is_small = |layer: &MvtLayer<'_>| layer.ranks.len() <= MEASURED_FEATURES;
    if layers.iter().all(|layer| is_small(layer) && layer.min_rank == 0) {
        let tile: Vec<u8> =
            layers.iter().flat_map(|layer| encode_rounded(&layer.tile, 1)).collect();
        if tile.len() as f64 <= BUDGET {
            return (tile, Thinning::None);
        }
    }
    let mut choices: Vec<_> = layers.iter().map(Choice::new).collect();
    share_budget(&mut choices);
    let mut step = 1;
    loop {
        let kept: Vec<_> = choices.iter().map(Choice::features).collect();
        let encode = |(layer, features): (&MvtLayer<'_>, &Vec<u32>)| {
            encode_rounded(
                &MvtTile { shapes: (layer.simplified)(step), features, ..layer.tile },
                step,
            )
        };
        let parts: Vec<_> = layers.iter().zip(&kept).map(encode).collect();
        let tile = parts.concat();
        let size = if tile.len() as f64 <= BUDGET { tile.len() } else { gzipped_size(&tile) };
        if size < MAX_MVT_BYTES {
            let lacks_some = |(layer, kept): (&MvtLayer<'_>, &Vec<u32>)| {
                layer.min_rank > 0 || kept.len() < layer.ranks.len()
            };
            let rounded = if step > 1 { Thinning::Coordinates } else { Thinning::None };
            let is_thinned = layers.iter().zip(&kept).any(lacks_some);
            return (tile, if is_thinned { Thinning::Features } else { rounded });
        }
        let largest = (0..parts.len()).max_by_key(|&layer| parts[layer].len()).unwrap_or(0);
        let (shapes, features) = (layers[largest].tile.shapes, &kept[largest]);
        let max_step =
            if features.len() <= FEW_FEATURES as usize { FEW_FEATURES } else { MAX_STEP };
        let has_outlines =
            features.iter().any(|&feature| !is_single_point(shapes, feature as usize));
        if has_outlines && step < max_step {
            step = max_step.min(if size > 2 * MAX_MVT_BYTES { 4 * step } else { 2 * step });
        } else {
            choices[largest].shrink(MAX_MVT_BYTES as f64 / size as f64);
        }
    }
}

/// Gives the layers equal shares of the budget. What a small layer does not need goes to the others.
fn share_budget(choices: &mut [Choice<'_, '_>]) {
    let mut by_size: Vec<_> = choices.iter_mut().collect();
    by_size.sort_by(|a, b| a.full_bytes().total_cmp(&b.full_bytes()));
    let (mut left, count) = (BUDGET, by_size.len());
    for (index, choice) in by_size.into_iter().enumerate() {
        let share = left / (count - index) as f64;
        left -= choice.full_bytes().min(share);
        let fitting = choice.thinner.counts.lowest_within(share, choice.attribute_bytes);
        choice.min_rank = choice.min_rank.max(fitting);
    }
}

impl<'a, 'b> Choice<'a, 'b> {
    fn new(layer: &'a MvtLayer<'b>) -> Self {
        let MvtTile { shapes, features, bounds, shifts, .. } = layer.tile;
        let mut thinner = Thinner::new(bounds);
        for ((&feature, &rank), index) in features.iter().zip(layer.ranks).zip(0..) {
            thinner.add((shapes, shifts), feature as usize, (rank, index));
        }
        let is_enough = |&rank: &u8| thinner.counts.count_from(rank) >= MEASURED_FEATURES;
        let lowest = (0..u8::MAX).rev().find(is_enough).unwrap_or(0);
        let ranked = layer.ranks.iter().copied().zip(features.iter().copied());
        let mut best: Vec<_> = ranked.filter(|&(rank, _)| rank >= lowest).collect();
        best.sort_unstable();
        let mut measured: Vec<_> =
            best.iter().rev().take(MEASURED_FEATURES).map(|&(_, feature)| feature).collect();
        measured.sort_unstable();
        let bytes = gzipped_size(&encode_attributes(layer.tile.properties, &measured));
        Self {
            layer,
            min_rank: layer.min_rank,
            isolated: thinner.best_positions(),
            attribute_bytes: bytes as f64 / measured.len().max(1) as f64,
            thinner,
        }
    }

    /// The estimated size of the layer with all its features.
    fn full_bytes(&self) -> f64 {
        if self.layer.min_rank > 0 {
            return f64::INFINITY;
        }
        self.thinner.counts.bytes_from(0, self.attribute_bytes)
    }

    fn features(&self) -> Vec<u32> {
        let mut is_kept: Vec<_> =
            self.layer.ranks.iter().map(|&rank| rank >= self.min_rank).collect();
        self.isolated.iter().for_each(|&index| is_kept[index as usize] = true);
        let features = self.layer.tile.features.iter().zip(is_kept);
        features.filter_map(|(&feature, is_kept)| is_kept.then_some(feature)).collect()
    }

    /// Keeps less than this fraction of the features. Each call leaves out at least one.
    fn shrink(&mut self, fraction: f64) {
        let counts = &self.thinner.counts;
        let count = counts.count_from(self.min_rank);
        if count < self.isolated.len() {
            return self.isolated.clear();
        }
        let is_few = |&rank: &u8| (counts.count_from(rank) as f64) < count as f64 * fraction;
        self.min_rank = (self.min_rank..u8::MAX).find(is_few).unwrap_or(u8::MAX);
    }
}

fn gzipped_size(tile: &[u8]) -> usize {
    // Compressing into memory does not fail.
    tilery_archive::gzip(tile).map_or(tile.len(), |packed| packed.len())
}
