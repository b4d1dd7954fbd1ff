//! Boolean operations on rings, by `i_overlay`.

use i_overlay::core::fill_rule::FillRule;
use i_overlay::core::overlay::{IntOverlayOptions, Overlay, ShapeType};
use i_overlay::core::overlay_rule::OverlayRule;
use i_overlay::core::solver::Solver;
use i_overlay::i_float::int::point::IntPoint;
use rayon::prelude::*;

use crate::Cancel;
use tilery_vector::SNAPPING;

use crate::areas::{Areas, Node};
use crate::rect::{Rect, RectIndex};

/// Features that overlap deeper than this cross too often for a union in one pass.
const MAX_OVERLAP_DEPTH: usize = 24;

/// Gathers the rings of a subject and of a clip. Each result is one valid feature, perhaps empty.
pub(crate) struct Boolean(Overlay<i64>);

impl Boolean {
    pub(crate) fn new() -> Self {
        // Vertices along a straight edge still matter once the result is projected.
        let options = IntOverlayOptions { ogc: true, ..IntOverlayOptions::keep_all_points() };
        Self(Overlay::new_custom(0, options, Solver::with_precision(SNAPPING)))
    }

    pub(crate) fn add_subject(&mut self, ring: &[Node]) {
        self.add(ring, ShapeType::Subject);
    }

    pub(crate) fn add_clip(&mut self, ring: &[Node]) {
        self.add(ring, ShapeType::Clip);
    }

    /// Adds every ring of a feature to the subject.
    pub(crate) fn add_feature(&mut self, areas: &Areas, feature: usize) {
        areas.rings(feature).for_each(|ring| self.add_subject(areas.ring(ring)));
    }

    /// The subject filled by the non-zero rule.
    pub(crate) fn union(self) -> Areas {
        self.finish(OverlayRule::Subject, FillRule::NonZero)
    }

    /// The subject filled by the even-odd rule.
    pub(crate) fn even_odd(self) -> Areas {
        self.finish(OverlayRule::Subject, FillRule::EvenOdd)
    }

    /// The part of the subject that is inside the clip, or the part that is not.
    pub(crate) fn part(self, inside: bool) -> Areas {
        let rule = if inside { OverlayRule::Intersect } else { OverlayRule::Difference };
        self.finish(rule, FillRule::NonZero)
    }

    fn add(&mut self, ring: &[Node], role: ShapeType) {
        self.0.add_path_iter(ring.iter().map(|&[x, y]| IntPoint::new(x, y)), role);
    }

    fn finish(mut self, rule: OverlayRule, fill: FillRule) -> Areas {
        let polygons = self.0.overlay(rule, fill);
        let mut out = Areas::default();
        out.nodes.reserve_exact(polygons.iter().flatten().map(Vec::len).sum());
        for (at, ring) in polygons.iter().flat_map(|rings| rings.iter().enumerate()) {
            out.push_ring(ring.iter().map(|point| [point.x, point.y]), at > 0);
        }
        out.end_feature();
        out
    }
}

/// Whether many bounding boxes may contain one point. The smallest of them would intersect all the
/// others.
pub(crate) fn overlap_deeply(rects: impl ExactSizeIterator<Item = Rect<i64>>) -> bool {
    if rects.len() <= MAX_OVERLAP_DEPTH {
        return false;
    }
    let rects = RectIndex::new(rects.collect());
    let size = |rect: &Rect<i64>| (rect.max[0] - rect.min[0]).max(rect.max[1] - rect.min[1]);
    rects.all.iter().any(|smallest| {
        let is_larger = |&&other: &&u32| size(&rects.all[other as usize]) >= size(smallest);
        rects.intersecting(smallest).iter().filter(is_larger).count() > MAX_OVERLAP_DEPTH
    })
}

/// The union of single features in any order; incomplete if cancelled.
pub(crate) fn union_of(mut features: Vec<Areas>, cancel: &Cancel) -> Areas {
    if features.len() == 1 {
        return features.swap_remove(0);
    }
    if overlap_deeply(features.iter().map(|feature| Rect::around(&feature.nodes))) {
        features.sort_by_key(|feature| feature.nodes.first().copied());
        return unite(features, cancel);
    }
    let mut boolean = Boolean::new();
    features.into_iter().for_each(|feature| boolean.add_feature(&feature, 0));
    boolean.union()
}

/// The cascaded union of single features, sorted so that neighbours overlap; incomplete if
/// cancelled.
///
/// Uniting a few at a time drops inner edges before they can cross many others.
pub(crate) fn unite(mut features: Vec<Areas>, cancel: &Cancel) -> Areas {
    const AT_A_TIME: usize = 4;
    features.retain(|feature| !feature.nodes.is_empty());
    while features.len() > 1 && !cancel.is_cancelled() {
        let united = features.par_chunks(AT_A_TIME).map(|few| {
            let mut boolean = Boolean::new();
            few.iter().for_each(|feature| boolean.add_feature(feature, 0));
            boolean.union()
        });
        features = united.collect();
    }
    features.pop().unwrap_or_else(|| Boolean::new().union())
}
