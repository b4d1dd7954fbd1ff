//! Cutting polygons on the CPU.

use rayon::prelude::*;

use crate::areas::{Areas, Cut, Node, Pieces};
use crate::boolean::{Boolean, are_piled, unite};
use crate::limits::Budget;
use crate::plain::{self, Border};
use crate::rect::{Rect, Rects};
use crate::runs::Runs;
use crate::{Cancel, OverlayError};

/// Features, and if many pieces will be cut from them, their boxes and a tree over their nodes.
#[derive(Clone, Copy)]
struct Source<'a> {
    areas: &'a Areas,
    rects: Option<&'a [Rect<i64>]>,
    runs: Option<&'a Runs<i64>>,
}

/// The pieces of each kind in `cuts`.
pub(crate) fn cut(
    left: &Areas,
    right: &Areas,
    cuts: &[Cut],
    most_points: usize,
    cancel: &Cancel,
) -> Result<Pieces, OverlayError> {
    let sides = [left, right];
    let runs = sides.map(|areas| Runs::new(&areas.nodes));
    let rects = sides.map(|areas| {
        Rects::new((0..areas.len()).into_par_iter().map(|at| rect_of(areas, at)).collect())
    });
    let sides = [0, 1].map(|side| Source {
        areas: sides[side],
        rects: Some(&rects[side].all),
        runs: Some(&runs[side]),
    });
    let budget = Budget::new(most_points, cancel);
    let (mut parts, mut sources) = (Vec::new(), Vec::new());
    for &kind in cuts {
        let own = usize::from(kind == Cut::RightOutside);
        let make = |feature: usize, others: &[u32]| {
            let attempt = || {
                cancel.check()?;
                let inside = matches!(kind, Cut::Pair | Cut::LeftInside);
                let piece =
                    cut_one((sides[own], feature), (sides[1 - own], others), inside, cancel);
                budget.spend(piece.nodes.len())?;
                let mut from = [None, (kind == Cut::Pair).then(|| others[0])];
                from[own] = Some(feature as u32);
                Ok((!piece.nodes.is_empty()).then_some((piece, from)))
            };
            attempt().transpose()
        };
        let near = |feature: usize| rects[1 - own].meeting(&rects[own].all[feature]);
        let features = (0..sides[own].areas.len()).into_par_iter();
        let made: Result<Vec<_>, OverlayError> = if kind == Cut::Pair {
            let pairs_of = |feature| {
                near(feature).into_par_iter().filter_map(move |other| make(feature, &[other]))
            };
            features.flat_map(pairs_of).collect()
        } else {
            features.filter_map(|feature| make(feature, &near(feature))).collect()
        };
        for (piece, from) in made? {
            parts.push(piece);
            sources.push(from);
        }
    }
    cancel.check()?;
    Ok(Pieces { areas: Areas::concatenated(&parts), sources })
}

/// The part of a feature inside all the others together, or outside them: one feature, perhaps empty.
pub(crate) fn piece(subject: (&Areas, usize), others: (&Areas, &[u32]), inside: bool) -> Areas {
    let bare = |areas| Source { areas, runs: None, rects: None };
    cut_one((bare(subject.0), subject.1), (bare(others.0), others.1), inside, &Cancel::default())
}

pub(crate) fn rect_of(areas: &Areas, feature: usize) -> Rect<i64> {
    Rect::around(&areas.nodes[areas.node_range(areas.rings(feature))])
}

/// Incomplete if cancelled.
fn cut_one(
    (subject, feature): (Source, usize),
    (clip, others): (Source, &[u32]),
    inside: bool,
    cancel: &Cancel,
) -> Areas {
    if let (&[other], true) = (others, inside) {
        return shared([(subject, feature), (clip, other as usize)]);
    }
    let own_rect = subject.rect(feature);
    let rects: Vec<_> = others.iter().map(|&other| clip.rect(other as usize)).collect();
    let (mut boolean, mut is_clipped) = (Boolean::new(), false);
    let mut add_clip = |ring: &[Node]| {
        boolean.add_clip(ring);
        is_clipped = true;
    };
    if are_piled(rects.iter().copied()) {
        let near_part = |&other: &u32| {
            let mut part = Boolean::new();
            clip.shortened(other as usize, &own_rect, |ring, _| part.add_subject(ring));
            part.union()
        };
        let united = unite(others.iter().map(near_part).collect(), cancel);
        united.rings(0).for_each(|ring| add_clip(united.ring(ring)));
    } else {
        for &other in others {
            clip.shortened(other as usize, &own_rect, |ring, _| add_clip(ring));
        }
    }
    if inside {
        let reach = rects.into_iter().fold(Rect::EMPTY, Rect::union);
        if is_clipped {
            subject.shortened(feature, &reach, |ring, _| boolean.add_subject(ring));
        }
    } else if is_clipped {
        boolean.add_feature(subject.areas, feature);
    } else {
        return subject.areas.feature(feature);
    }
    boolean.part(inside)
}

/// What two features share.
fn shared(pair: [(Source, usize); 2]) -> Areas {
    let rects = pair.map(|(source, feature)| source.rect(feature));
    let borders = [0, 1].map(|side| {
        let ((source, feature), mut border) = (pair[side], Border::default());
        source.shortened(feature, &rects[1 - side], |ring, is_hole| border.push(ring, is_hole));
        border
    });
    plain::intersection(borders.each_ref()).unwrap_or_else(|| {
        let mut boolean = Boolean::new();
        borders[0].rings().for_each(|ring| boolean.add_subject(ring));
        borders[1].rings().for_each(|ring| boolean.add_clip(ring));
        boolean.part(true)
    })
}

impl Source<'_> {
    fn rect(&self, feature: usize) -> Rect<i64> {
        self.rects.map_or_else(|| rect_of(self.areas, feature), |rects| rects[feature])
    }

    /// Gives a feature's rings with each stretch beyond one side of a window replaced by its chord.
    ///
    /// They wind as before within the window and stay in their own box, so two features that are
    /// each shortened to the other's box have the same intersection.
    fn shortened(&self, feature: usize, window: &Rect<i64>, mut take: impl FnMut(&[Node], bool)) {
        let nodes = &self.areas.nodes;
        let beyond = |at: usize| window.sides_beyond(&Rect { least: nodes[at], most: nodes[at] });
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
                    let end = self.runs.map_or(at, |runs| runs.pass(at, is_beyond));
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
            if kept.len() > 2 && Rect::around(&kept).meets(window) {
                take(&kept, self.areas.are_holes[ring]);
            }
        }
    }
}
