//! The right features that each left one may be paired with: from an R-tree, or as a back end found them.

use crate::rect::RectIndex;
use crate::{OverlayBackend, PreparedFeatures};

/// What a left feature is to a right one. `relate.cuh` uses the same numbering.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    /// They share a point.
    Intersects,
    /// The left is within the right.
    Within,
    /// The right is within the left.
    Contains,
    /// The right's polygons cover all of the left. A pair is unsettled if they may cover a part.
    Covered,
}

/// The pairs that are in a [`Relation`], and those that a back end could not settle.
#[derive(Clone, Debug)]
pub struct Matches {
    /// The first partner of each left feature, followed by the number of partners.
    offsets: Vec<u32>,
    /// Twice the right feature, plus one if the pair is unsettled. Each left feature's are in any order.
    partners: Vec<u32>,
}

impl Matches {
    pub(crate) fn new(offsets: Vec<u32>, partners: Vec<u32>) -> Self {
        Self { offsets, partners }
    }

    pub(crate) fn unsettled(&self) -> usize {
        self.partners.iter().filter(|&&partner| partner & 1 == 1).count()
    }
}

/// A right feature that a left one may be paired with.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Candidate {
    pub(crate) feature: u32,
    /// Whether the relation is known to hold. Otherwise it must be tested.
    pub(crate) is_settled: bool,
}

/// Finds the candidates of the left features of two layers.
pub(crate) struct Candidates<'a> {
    left: &'a PreparedFeatures<'a>,
    source: Source,
}

enum Source {
    Tree(RectIndex<f64>),
    Backend(Matches),
}

impl<'a> Candidates<'a> {
    pub(crate) fn new(
        [left, right]: [&'a PreparedFeatures<'a>; 2],
        relation: Relation,
        backend: Option<&dyn OverlayBackend>,
    ) -> Self {
        let backend = backend.filter(|_| left.vertex_count() > 0 && right.vertex_count() > 0);
        let matches = backend.and_then(|backend| backend.relate([left, right], relation));
        let tree = || Source::Tree(RectIndex::new(right.rects.clone()));
        Self { left, source: matches.map_or_else(tree, Source::Backend) }
    }

    pub(crate) fn are_from_backend(&self) -> bool {
        matches!(self.source, Source::Backend(_))
    }

    /// A left feature's candidates, in ascending order.
    pub(crate) fn of(&self, feature: usize) -> Vec<Candidate> {
        match &self.source {
            Source::Tree(tree) => {
                let near = tree.intersecting(&self.left.rects[feature]).into_iter();
                near.map(|feature| Candidate { feature, is_settled: false }).collect()
            }
            Source::Backend(Matches { offsets, partners }) => {
                let partners = &partners[offsets[feature] as usize..offsets[feature + 1] as usize];
                let candidate = |&partner: &u32| Candidate {
                    feature: partner >> 1,
                    is_settled: partner & 1 == 0,
                };
                let mut candidates: Vec<_> = partners.iter().map(candidate).collect();
                candidates.sort_unstable();
                candidates
            }
        }
    }
}
