//! Overlay operations and their options.

use std::sync::Arc;

use tilery_geo::Bounds;
use tilery_vector::Shapes;

use crate::Cut;

/// A way to combine two layers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    /// The intersection of each left feature with each right one.
    Intersection,
    /// The intersection, then the symmetric difference.
    Union,
    /// Each left feature minus the right layer.
    Difference,
    /// Each left feature minus the right layer, then each right one minus the left layer.
    SymmetricDifference,
    /// The intersection, then the difference.
    Identity,
    /// Each left feature clipped to the right layer as a whole.
    Clip,
    /// A spatial join: whole left features, selected by their relation to right ones.
    Join,
}

impl Operation {
    /// Every operation.
    pub const ALL: [Self; 7] = [
        Self::Intersection,
        Self::Union,
        Self::Difference,
        Self::SymmetricDifference,
        Self::Identity,
        Self::Clip,
        Self::Join,
    ];

    /// The name in URLs and on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Intersection => "intersection",
            Self::Union => "union",
            Self::Difference => "difference",
            Self::SymmetricDifference => "symmetric_difference",
            Self::Identity => "identity",
            Self::Clip => "clip",
            Self::Join => "join",
        }
    }

    /// The kinds of piece in the operation's result.
    pub fn cuts(self) -> &'static [Cut] {
        match self {
            Self::Intersection => &[Cut::Pair],
            Self::Union => &[Cut::Pair, Cut::LeftOutside, Cut::RightOutside],
            Self::Difference => &[Cut::LeftOutside],
            Self::SymmetricDifference => &[Cut::LeftOutside, Cut::RightOutside],
            Self::Identity => &[Cut::Pair, Cut::LeftOutside],
            Self::Clip => &[Cut::LeftInside],
            Self::Join => &[],
        }
    }
}

/// The spatial predicate of a join.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Predicate {
    /// The features share a point.
    Intersects,
    /// The left feature has no point outside the right one, and their interiors intersect.
    Within,
    /// The right feature is within the left one.
    Contains,
    /// The features share no point.
    Disjoint,
}

impl Predicate {
    /// Every predicate.
    pub const ALL: [Self; 4] = [Self::Intersects, Self::Within, Self::Contains, Self::Disjoint];

    /// The name in URLs and on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Intersects => "intersects",
            Self::Within => "within",
            Self::Contains => "contains",
            Self::Disjoint => "disjoint",
        }
    }
}

/// What a join returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Keep {
    /// A left feature once for each right one that it matches, with the fields of both.
    Pairs,
    /// The left features that match any right one.
    Matched,
    /// The left features that match no right one.
    Unmatched,
}

impl Keep {
    /// Every choice.
    pub const ALL: [Self; 3] = [Self::Pairs, Self::Matched, Self::Unmatched];

    /// The name in URLs and on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Pairs => "pairs",
            Self::Matched => "matched",
            Self::Unmatched => "unmatched",
        }
    }
}

/// An operation and its settings.
#[derive(Clone, Debug, PartialEq)]
pub struct Options {
    /// What to compute.
    pub operation: Operation,
    /// The predicate of a join.
    pub predicate: Predicate,
    /// What a join returns.
    pub keep: Keep,
    /// Polygon results with fewer square metres on the ground are left out.
    pub min_area: f64,
    /// Keeps only the results that touch these bounds, unclipped. In the left CRS; east may pass
    /// the antimeridian.
    pub within: Option<Bounds>,
    /// Which left features take part, if not all.
    pub left_features: Option<Arc<[bool]>>,
    /// The maximum vertices in the result. The work stops as soon as it is known to have more.
    pub max_points: usize,
}

impl Options {
    /// Options for an unfiltered result of up to a layer's size. A join gives the pairs that
    /// intersect.
    pub fn new(operation: Operation) -> Self {
        Self {
            operation,
            predicate: Predicate::Intersects,
            keep: Keep::Pairs,
            min_area: 0.0,
            within: None,
            left_features: None,
            max_points: Shapes::MAX_POINTS,
        }
    }

    /// Whether each result is one left feature, or a part of it, with nothing of the right layer.
    pub fn is_left_only(&self) -> bool {
        match self.operation {
            Operation::Difference | Operation::Clip => true,
            Operation::Join => self.keep != Keep::Pairs,
            _ => false,
        }
    }
}
