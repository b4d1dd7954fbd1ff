//! Cutting polygons on the CPU.

use rayon::prelude::*;

use crate::areas::{Areas, Cut, Node, Pieces};
use crate::boolean::{Boolean, overlap_deeply, unite};
use crate::edge_tree::EdgeTree;
use crate::limits::Budget;
use crate::rect::{Rect, RectIndex};
use crate::simple_intersection::{self, Boundary};
use crate::{Cancel, OverlayError};

/// A layer's polygons, with bounding boxes and an edge tree if many pieces will be cut from them.
#[derive(Clone, Copy)]
struct Source<'a> {
    areas: &'a Areas,
    rects: Option<&'a [Rect<i64>]>,
    tree: Option<&'a EdgeTree<i64>>,
}

/// The pieces of each kind in `cuts`.
pub(crate) fn cut(
    left: &Areas,
    right: &Areas,
    cuts: &[Cut],
    max_points: usize,
    cancel: &Cancel,
) -> Result<Pieces, OverlayError> {
    let sides = [left, right];
    let tree = sides.map(|areas| EdgeTree::new(&areas.nodes));
    let rects = sides.map(|areas| {
        RectIndex::new((0..areas.len()).into_par_iter().map(|at| rect_of(areas, at)).collect())
    });
    let sides = [0, 1].map(|side| Source {
        areas: sides[side],
        rects: Some(&rects[side].all),
        tree: Some(&tree[side]),
    });
    let budget = Budget::new(max_points, cancel);
    let (mut parts, mut sources) = (Vec::new(), Vec::new());
    for &kind in cuts {
        let subject_side = usize::from(kind == Cut::RightOutside);
        let make = |feature: usize, others: &[u32]| {
            let attempt = || {
                cancel.check()?;
                let inside = matches!(kind, Cut::Pair | Cut::LeftInside);
                let piece = cut_one(
                    (sides[subject_side], feature),
                    (sides[1 - subject_side], others),
                    inside,
                    cancel,
                );
                budget.spend(piece.nodes.len())?;
                let mut from = [None, (kind == Cut::Pair).then(|| others[0])];
                from[subject_side] = Some(feature as u32);
                Ok((!piece.nodes.is_empty()).then_some((piece, from)))
            };
            attempt().transpose()
        };
        let near = |feature: usize| {
            rects[1 - subject_side].intersecting(&rects[subject_side].all[feature])
        };
        let features = (0..sides[subject_side].areas.len()).into_par_iter();
        let pieces: Result<Vec<_>, OverlayError> = if kind == Cut::Pair {
            let pairs_of = |feature| {
                near(feature).into_par_iter().filter_map(move |other| make(feature, &[other]))
            };
            features.flat_map(pairs_of).collect()
        } else {
            features.filter_map(|feature| make(feature, &near(feature))).collect()
        };
        for (piece, from) in pieces? {
            parts.push(piece);
            sources.push(from);
        }
    }
    cancel.check()?;
    Ok(Pieces { areas: Areas::concatenated(&parts), sources })
}

/// The part of a feature inside, or outside, the union of `others`: one feature, perhaps empty.
pub(crate) fn piece(subject: (&Areas, usize), others: (&Areas, &[u32]), inside: bool) -> Areas {
    let bare = |areas| Source { areas, tree: None, rects: None };
    cut_one((bare(subject.0), subject.1), (bare(others.0), others.1), inside, &Cancel::default())
}

pub(crate) fn rect_of(areas: &Areas, feature: usize) -> Rect<i64> {
    Rect::around(&areas.nodes[areas.node_range(areas.rings(feature))])
}

/// Clips one feature by others, or subtracts them. The result is incomplete if cancelled.
fn cut_one(
    (subject, feature): (Source, usize),
    (clip, others): (Source, &[u32]),
    inside: bool,
    cancel: &Cancel,
) -> Areas {
    if let (&[other], true) = (others, inside) {
        return intersect_pair([(subject, feature), (clip, other as usize)]);
    }
    let subject_rect = subject.rect(feature);
    let rects: Vec<_> = others.iter().map(|&other| clip.rect(other as usize)).collect();
    let (mut boolean, mut is_clipped) = (Boolean::new(), false);
    let mut add_clip = |ring: &[Node]| {
        boolean.add_clip(ring);
        is_clipped = true;
    };
    if overlap_deeply(rects.iter().copied()) {
        let near_part = |&other: &u32| {
            let mut part = Boolean::new();
            clip.shortened(other as usize, &subject_rect, |ring, _| part.add_subject(ring));
            part.union()
        };
        let united = unite(others.iter().map(near_part).collect(), cancel);
        united.rings(0).for_each(|ring| add_clip(united.ring(ring)));
    } else {
        for &other in others {
            clip.shortened(other as usize, &subject_rect, |ring, _| add_clip(ring));
        }
    }
    if inside {
        let clip_extent = rects.into_iter().fold(Rect::EMPTY, Rect::union);
        if is_clipped {
            subject.shortened(feature, &clip_extent, |ring, _| boolean.add_subject(ring));
        }
    } else if is_clipped {
        boolean.add_feature(subject.areas, feature);
    } else {
        return subject.areas.feature(feature);
    }
    boolean.part(inside)
}

/// The intersection of two features.
fn intersect_pair(pair: [(Source, usize); 2]) -> Areas {
    let rects = pair.map(|(source, feature)| source.rect(feature));
    let boundaries = [0, 1].map(|side| {
        let ((source, feature), mut boundary) = (pair[side], Boundary::default());
        source.shortened(feature, &rects[1 - side], |ring, is_hole| boundary.push(ring, is_hole));
        boundary
    });
    simple_intersection::intersection(boundaries.each_ref()).unwrap_or_else(|| {
        let mut boolean = Boolean::new();
        boundaries[0].rings().for_each(|ring| boolean.add_subject(ring));
        boundaries[1].rings().for_each(|ring| boolean.add_clip(ring));
        boolean.part(true)
    })
}

impl Source<'_> {
    fn rect(&self, feature: usize) -> Rect<i64> {
        self.rects.map_or_else(|| rect_of(self.areas, feature), |rects| rects[feature])
    }

    /// Yields a feature's rings with each chain of edges beyond one side of a window replaced by
    /// its chord.
    ///
    /// Winding numbers within the window are unchanged and the rings stay in their bounding box, so
    /// two features that are each shortened to the other's bounding box keep their intersection.
    fn shortened(&self, feature: usize, window: &Rect<i64>, mut take: impl FnMut(&[Node], bool)) {
        let nodes = &self.areas.nodes;
        let beyond = |at: usize| window.sides_beyond(&Rect { min: nodes[at], max: nodes[at] });
        let mut kept = Vec::new();
        for ring in self.areas.rings(feature) {
            let range = self.areas.node_range(ring..ring + 1);
            let (mut at, last) = (range.start, range.end - 1);
            kept.clear();
            kept.push(nodes[at]);
            while at < last {
                let mut sides = beyond(at) & beyond(at + 1);
                at += 1;
                while sides != 0 && at < last {
                    let is_beyond = |run: &Rect<i64>| window.sides_beyond(run) & sides == sides;
                    let end = self.tree.map_or(at, |tree| tree.skip(at, is_beyond));
                    if end > at {
                        at = end.min(last);
                    } else if sides & beyond(at + 1) != 0 {
                        at += 1;
                        sides &= beyond(at);
                    } else {
                        break;
                    }
                }
                kept.push(nodes[at]);
            }
            if kept.len() > 2 && Rect::around(&kept).intersects(window) {
                take(&kept, self.areas.are_holes[ring]);
            }
        }
    }
}
