//! Boolean operations on rings, by `i_overlay`.

use i_overlay::core::fill_rule::FillRule;
use i_overlay::core::overlay::{IntOverlayOptions, Overlay, ShapeType};
use i_overlay::core::overlay_rule::OverlayRule;
use i_overlay::core::solver::Solver;
use i_overlay::i_float::int::point::IntPoint;

use crate::areas::{Areas, Node};

/// Gathers the rings of a subject and of a clip. Each result is one valid feature, perhaps empty.
pub(crate) struct Boolean(Overlay<i64>);

impl Boolean {
    pub(crate) fn new() -> Self {
        // Vertices along a straight edge still matter once the result is projected.
        let options = IntOverlayOptions { ogc: true, ..IntOverlayOptions::keep_all_points() };
        Self(Overlay::new_custom(0, options, Solver::default()))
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

    /// Where the subject's rings wind at all.
    pub(crate) fn union(self) -> Areas {
        self.finish(OverlayRule::Subject, FillRule::NonZero)
    }

    /// Where an odd number of the subject's rings wind.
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
