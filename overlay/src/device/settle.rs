//! Has the CPU make the pieces that the kernels could not be certain of.

use rayon::prelude::*;
use tilery_gpu::{Counters, Fallback, shared_struct};

use crate::limits::Budget;
use crate::rect::Rects;
use crate::{Areas, Cancel, Cut, OverlayError, Pieces, cpu};

shared_struct! {
    /// Features are counted through both layers, the left first.
    pub(super) struct Piece {
        cut: u32,
        subject: u32,
        /// Only for a pair.
        other: u32,
        first_ring: u32,
        is_unsettled: u32,
    }
}

impl Piece {
    fn is(&self, cut: Cut) -> bool {
        self.cut == cut as u32
    }

    /// The layer that its subject is from.
    fn layer(&self) -> usize {
        usize::from(self.is(Cut::RightOutside))
    }

    fn sources(&self, left: &Areas) -> [Option<u32>; 2] {
        let lefts = left.len() as u32;
        if self.is(Cut::RightOutside) {
            [None, Some(self.subject - lefts)]
        } else {
            [Some(self.subject), self.is(Cut::Pair).then(|| self.other - lefts)]
        }
    }

    /// `rects` are those of the other layer, unless it is a pair.
    fn on_cpu(&self, layers: [&Areas; 2], rects: Option<&Rects<i64>>) -> Areas {
        let (own, sources) = (self.layer(), self.sources(layers[0]));
        let subject = self.subject as usize - own * layers[0].len();
        let others = match (sources[1 - own], rects) {
            (None, Some(rects)) => rects.meeting(&cpu::rect_of(layers[own], subject)),
            (other, _) => other.into_iter().collect(),
        };
        let inside = self.is(Cut::Pair) || self.is(Cut::LeftInside);
        cpu::piece((layers[own], subject), (layers[1 - own], &others), inside)
    }
}

/// What the kernels made: a feature for each piece, which is empty if it is unsettled.
pub(super) struct Draft {
    pub(super) areas: Areas,
    pub(super) pieces: Vec<Piece>,
}

impl Draft {
    pub(super) fn settle(
        self,
        layers: [&Areas; 2],
        budget: &Budget,
        cancel: &Cancel,
        counters: &Counters,
    ) -> Result<Pieces, OverlayError> {
        budget.spend(self.areas.nodes.len())?;
        let unsettled: Vec<_> =
            self.pieces.iter().filter(|piece| piece.is_unsettled != 0).collect();
        let rects = [0, 1].map(|own| {
            let (other, features) = (layers[1 - own], (0..layers[1 - own].len()).into_par_iter());
            let index = || Rects::new(features.map(|at| cpu::rect_of(other, at)).collect());
            unsettled.iter().any(|piece| piece.layer() == own && !piece.is(Cut::Pair)).then(index)
        });
        let redone = unsettled.par_iter().map(|piece| {
            cancel.check()?;
            counters.fallback(Fallback::Unsettled, &"the GPU left a piece of an overlay unsettled");
            let areas = piece.on_cpu(layers, rects[piece.layer()].as_ref());
            budget.spend(areas.nodes.len()).map(|()| areas)
        });
        let redone = redone.collect::<Result<Vec<_>, _>>()?;
        Ok(self.filled_with(&redone, layers[0]))
    }

    /// Puts one feature of `redone` in place of each unsettled piece, or nothing if it is empty.
    fn filled_with(self, redone: &[Areas], left: &Areas) -> Pieces {
        let Self { areas: mut made, pieces } = self;
        let mut areas = Areas { nodes: std::mem::take(&mut made.nodes), ..Areas::default() };
        let (mut sources, mut insertions) = (Vec::new(), Vec::new());
        let (mut redone, mut added) = (redone.iter(), 0);
        for (at, piece) in pieces.iter().enumerate() {
            let (mut from, mut rings, mut shift) = (&made, made.rings(at), added);
            if let Some(own) = (piece.is_unsettled != 0).then(|| redone.next()).flatten() {
                let place = made.ring_offsets[rings.start];
                insertions.push((place as usize, &own.nodes));
                (from, rings, shift) = (own, own.rings(0), place + added);
                added += own.nodes.len() as u32;
            }
            if !rings.is_empty() {
                let ends = &from.ring_offsets[rings.start + 1..=rings.end];
                areas.ring_offsets.extend(ends.iter().map(|end| end + shift));
                areas.are_holes.extend_from_slice(&from.are_holes[rings]);
                areas.end_feature();
                sources.push(piece.sources(left));
            }
        }
        // Moving the nodes up in place, from the last, is cheaper than touching fresh pages.
        let (mut end, mut added) = (areas.nodes.len(), added as usize);
        areas.nodes.resize(end + added, [0; 2]);
        for (place, nodes) in insertions.into_iter().rev() {
            areas.nodes.copy_within(place..end, place + added);
            added -= nodes.len();
            areas.nodes[place + added..][..nodes.len()].copy_from_slice(nodes);
            end = place;
        }
        Pieces { areas, sources }
    }
}
