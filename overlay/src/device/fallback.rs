//! Recomputes on the CPU the pieces that the kernels marked as uncertain.

use rayon::prelude::*;
use tilery_gpu::{Counters, Fallback, shared_struct};

use crate::limits::Budget;
use crate::rect::RectIndex;
use crate::{Areas, Cancel, Cut, OverlayError, Pieces, cpu};

shared_struct! {
    /// A piece as the kernels report it. Features are numbered through both layers, the left first.
    pub(super) struct Piece {
        cut: u32,
        subject: u32,
        /// The right feature of a pair.
        other: u32,
        first_ring: u32,
        needs_cpu: u32,
    }
}

impl Piece {
    fn is(&self, cut: Cut) -> bool {
        self.cut == cut as u32
    }

    /// The index of the subject's layer.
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

    /// Computes the piece on the CPU. `rects` indexes the other layer, and is not needed for a
    /// pair.
    fn on_cpu(&self, layers: [&Areas; 2], rects: Option<&RectIndex<i64>>) -> Areas {
        let (side, sources) = (self.layer(), self.sources(layers[0]));
        let subject = self.subject as usize - side * layers[0].len();
        let others = match (sources[1 - side], rects) {
            (None, Some(rects)) => rects.intersecting(&cpu::rect_of(layers[side], subject)),
            (other, _) => other.into_iter().collect(),
        };
        let inside = self.is(Cut::Pair) || self.is(Cut::LeftInside);
        cpu::piece((layers[side], subject), (layers[1 - side], &others), inside)
    }
}

/// The kernels' output: a feature for each piece, which is empty if the piece needs the CPU.
pub(super) struct DevicePieces {
    pub(super) areas: Areas,
    pub(super) pieces: Vec<Piece>,
}

impl DevicePieces {
    pub(super) fn finish_on_cpu(
        self,
        layers: [&Areas; 2],
        budget: &Budget,
        cancel: &Cancel,
        counters: &Counters,
    ) -> Result<Pieces, OverlayError> {
        budget.spend(self.areas.nodes.len())?;
        let uncertain: Vec<_> = self.pieces.iter().filter(|piece| piece.needs_cpu != 0).collect();
        let rects = [0, 1].map(|side| {
            let (other, features) = (layers[1 - side], (0..layers[1 - side].len()).into_par_iter());
            let index = || RectIndex::new(features.map(|at| cpu::rect_of(other, at)).collect());
            uncertain.iter().any(|piece| piece.layer() == side && !piece.is(Cut::Pair)).then(index)
        });
        let redone = uncertain.par_iter().map(|piece| {
            cancel.check()?;
            counters.fallback(Fallback::Unsettled, &"the GPU left a piece of an overlay unsettled");
            let areas = piece.on_cpu(layers, rects[piece.layer()].as_ref());
            budget.spend(areas.nodes.len()).map(|()| areas)
        });
        let redone = redone.collect::<Result<Vec<_>, _>>()?;
        Ok(self.filled_with(&redone, layers[0]))
    }

    /// Splices in one feature of `redone` for each uncertain piece, and drops the empty pieces.
    fn filled_with(self, redone: &[Areas], left: &Areas) -> Pieces {
        let Self { areas: mut computed, pieces } = self;
        let mut areas = Areas { nodes: std::mem::take(&mut computed.nodes), ..Areas::default() };
        let (mut sources, mut insertions) = (Vec::new(), Vec::new());
        let (mut redone, mut added) = (redone.iter(), 0);
        for (at, piece) in pieces.iter().enumerate() {
            let (mut from, mut rings, mut shift) = (&computed, computed.rings(at), added);
            if let Some(replacement) = (piece.needs_cpu != 0).then(|| redone.next()).flatten() {
                let position = computed.ring_offsets[rings.start];
                insertions.push((position as usize, &replacement.nodes));
                (from, rings, shift) = (replacement, replacement.rings(0), position + added);
                added += replacement.nodes.len() as u32;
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
        for (position, nodes) in insertions.into_iter().rev() {
            areas.nodes.copy_within(position..end, position + added);
            added -= nodes.len();
            areas.nodes[position + added..][..nodes.len()].copy_from_slice(nodes);
            end = position;
        }
        Pieces { areas, sources }
    }
}
