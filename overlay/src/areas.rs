//! Polygons on the integer grid: the input and output of both back ends.

use std::ops::Range;

use tilery_vector::concatenate;

/// A grid point. Each coordinate is at least 0 and below 2 to the power [`GRID_BITS`].
pub type Node = [i64; 2];
pub(crate) const GRID_BITS: u32 = 50;

/// The orientation predicate: twice the area of a triangle, positive if counter-clockwise.
#[inline]
pub(crate) fn orient2d(a: Node, b: Node, c: Node) -> i128 {
    i128::from(b[0] - a[0]) * i128::from(c[1] - a[1])
        - i128::from(b[1] - a[1]) * i128::from(c[0] - a[0])
}

/// The edges of a ring, the closing edge included.
pub(crate) fn ring_edges(ring: &[Node]) -> impl Iterator<Item = (Node, Node)> {
    let closing = ring.last().copied().zip(ring.first().copied());
    ring.windows(2).map(|pair| (pair[0], pair[1])).chain(closing)
}

/// Twice the area of a ring, positive if counter-clockwise.
pub(crate) fn doubled_area(ring: &[Node]) -> i128 {
    // Only an invalid ring, wound millions of times, can overflow.
    ring.windows(2).fold(0, |sum, pair| sum.wrapping_add(orient2d(ring[0], pair[0], pair[1])))
}

/// Features that are each a valid multipolygon, or empty. They may overlap one another.
///
/// A ring does not repeat its first point, and has the inside on its left. Holes follow their
/// exterior ring.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Areas {
    pub(crate) nodes: Vec<Node>,
    /// The first node of each ring, followed by the node count.
    pub(crate) ring_offsets: Vec<u32>,
    pub(crate) are_holes: Vec<bool>,
    /// The first ring of each feature, followed by the ring count.
    pub(crate) feature_offsets: Vec<u32>,
}

impl Default for Areas {
    fn default() -> Self {
        let (nodes, are_holes) = Default::default();
        Self { nodes, ring_offsets: vec![0], are_holes, feature_offsets: vec![0] }
    }
}

impl Areas {
    /// The number of vertices in all rings.
    pub fn vertex_count(&self) -> usize {
        self.nodes.len()
    }

    pub(crate) fn len(&self) -> usize {
        self.feature_offsets.len() - 1
    }

    pub(crate) fn rings(&self, feature: usize) -> Range<usize> {
        self.feature_offsets[feature] as usize..self.feature_offsets[feature + 1] as usize
    }

    pub(crate) fn ring(&self, ring: usize) -> &[Node] {
        &self.nodes[self.ring_offsets[ring] as usize..self.ring_offsets[ring + 1] as usize]
    }

    /// The node indices of a range of rings.
    pub(crate) fn node_range(&self, rings: Range<usize>) -> Range<usize> {
        self.ring_offsets[rings.start] as usize..self.ring_offsets[rings.end] as usize
    }

    /// A copy of one feature.
    pub(crate) fn feature(&self, feature: usize) -> Self {
        let mut one = Self::default();
        for ring in self.rings(feature) {
            one.push_ring(self.ring(ring).iter().copied(), self.are_holes[ring]);
        }
        one.end_feature();
        one
    }

    /// Adds a ring to the feature in progress.
    pub(crate) fn push_ring(&mut self, nodes: impl IntoIterator<Item = Node>, is_hole: bool) {
        self.nodes.extend(nodes);
        self.ring_offsets.push(self.nodes.len() as u32);
        self.are_holes.push(is_hole);
    }

    /// Makes a feature of the rings pushed since the last one.
    pub(crate) fn end_feature(&mut self) {
        self.feature_offsets.push(self.are_holes.len() as u32);
    }

    /// Keeps only the first features.
    pub(crate) fn truncate(&mut self, features: usize) {
        let rings = self.feature_offsets[features] as usize;
        self.nodes.truncate(self.ring_offsets[rings] as usize);
        self.ring_offsets.truncate(rings + 1);
        self.are_holes.truncate(rings);
        self.feature_offsets.truncate(features + 1);
    }

    /// Appends the features of `other`.
    pub(crate) fn append(&mut self, other: &Self) {
        let (nodes, rings) = (self.nodes.len() as u32, self.are_holes.len() as u32);
        self.nodes.extend_from_slice(&other.nodes);
        self.ring_offsets.extend(other.ring_offsets[1..].iter().map(|offset| offset + nodes));
        self.are_holes.extend_from_slice(&other.are_holes);
        self.feature_offsets.extend(other.feature_offsets[1..].iter().map(|offset| offset + rings));
    }

    /// The features of all the parts, in order.
    pub(crate) fn concatenated(parts: &[Self]) -> Self {
        let mut all = Self::default();
        let mut count = 0;
        for part in parts {
            let rings = all.are_holes.len() as u32;
            all.ring_offsets.extend(part.ring_offsets[1..].iter().map(|offset| offset + count));
            all.are_holes.extend_from_slice(&part.are_holes);
            all.feature_offsets.extend(part.feature_offsets[1..].iter().map(|at| at + rings));
            count += part.nodes.len() as u32;
        }
        all.nodes = concatenate(parts.iter().map(|part| &part.nodes[..]));
        all
    }
}

/// A kind of overlay piece. Pieces are sorted in this order, and within a kind by source features.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cut {
    /// The intersection of one left and one right feature.
    Pair,
    /// The intersection of a left feature with the union of the right layer.
    LeftInside,
    /// A left feature minus the right layer.
    LeftOutside,
    /// A right feature minus the left layer.
    RightOutside,
}

/// The non-empty polygon pieces of an overlay.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pieces {
    pub(crate) areas: Areas,
    /// Each piece's left and right feature.
    pub(crate) sources: Vec<[Option<u32>; 2]>,
}
