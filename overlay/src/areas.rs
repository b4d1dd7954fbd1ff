//! Polygons on the integer grid: what both back ends take and give.

use std::ops::Range;

/// A grid point. Each coordinate is from 0 to below 2 to the power [`GRID_BITS`].
pub(crate) type Node = [i64; 2];
pub(crate) const GRID_BITS: u32 = 50;

/// Features that are each a valid multipolygon, or empty. They may overlap one another.
///
/// A ring does not repeat its first point, and has the inside on its left. Holes follow their shell.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Areas {
    pub(crate) nodes: Vec<Node>,
    /// Where each ring starts among the nodes, and last their number.
    pub(crate) ring_offsets: Vec<u32>,
    pub(crate) are_holes: Vec<bool>,
    /// Where each feature starts among the rings, and last their number.
    pub(crate) feature_offsets: Vec<u32>,
}

impl Default for Areas {
    fn default() -> Self {
        let (nodes, are_holes) = Default::default();
        Self { nodes, ring_offsets: vec![0], are_holes, feature_offsets: vec![0] }
    }
}

impl Areas {
    pub(crate) fn len(&self) -> usize {
        self.feature_offsets.len() - 1
    }

    pub(crate) fn rings(&self, feature: usize) -> Range<usize> {
        self.feature_offsets[feature] as usize..self.feature_offsets[feature + 1] as usize
    }

    pub(crate) fn ring(&self, ring: usize) -> &[Node] {
        &self.nodes[self.ring_offsets[ring] as usize..self.ring_offsets[ring + 1] as usize]
    }
}

/// A kind of piece. Pieces come in this order, and within a kind by their sources.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Cut {
    /// What a left and a right feature share.
    Pair,
    /// What a left feature shares with all the right ones together.
    LeftInside,
    /// What is left of a left feature without all the right ones.
    LeftOutside,
    /// What is left of a right feature without all the left ones.
    RightOutside,
}

/// The pieces that have any area.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Pieces {
    pub(crate) areas: Areas,
    /// Each piece's left and right feature.
    pub(crate) sources: Vec<[Option<u32>; 2]>,
}
