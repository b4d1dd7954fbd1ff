//! Douglas-Peucker simplification, run to the end so that it gives each vertex an importance.

use std::ops::Range;

use super::Path;
use super::anchors::Anchors;
use crate::plane::{Chord, round_up};
use crate::{PathKind, Point};

/// A stretch of an arc whose ends are already ranked.
struct Span {
    first: usize,
    last: usize,
    /// The importance of the vertex that split the span off, which no vertex within may exceed.
    ceiling: f32,
    /// How many more splits may be at the furthest vertex, before they must be near the middle.
    free_splits: u32,
}

/// Ranks vertices, reusing its buffers from path to path.
#[derive(Default)]
pub(super) struct Ranker {
    vertices: Vec<usize>,
    arc: Vec<Point>,
    spans: Vec<Span>,
}

impl Ranker {
    /// Fills in a path's importances, which start as zero.
    pub(super) fn rank(&mut self, path: Path, anchors: &Anchors, importance: &mut [f32]) {
        if path.kind == PathKind::Points {
            return importance.fill(f32::INFINITY);
        }
        let is_anchor = |at: usize| anchors.has(path.offset + at);
        let (mut vertices, end) = (std::mem::take(&mut self.vertices), path.points.len() - 1);
        path.list_vertices(&mut vertices);
        if path.kind.is_ring() {
            let first = vertices.iter().position(|&at| is_anchor(at)).unwrap_or(0);
            vertices.rotate_left(first);
            vertices.push(vertices[0]);
        }
        let mut start = 0;
        for rank in 0..vertices.len() {
            if is_anchor(vertices[rank]) {
                importance[vertices[rank]] = f32::INFINITY;
                self.rank_arc(path.points, &vertices[start..=rank], importance);
                start = rank;
            }
        }
        // A ring's closing point is counted, and a line of no length keeps both of its ends.
        if path.kind.is_ring() || vertices.len() == 1 {
            importance[end] = f32::INFINITY;
        }
        self.vertices = vertices;
    }

    /// Ranks the vertices between two anchors, with the same arithmetic in either direction.
    fn rank_arc(&mut self, points: &[Point], vertices: &[usize], importance: &mut [f32]) {
        let (arc, last) = (&mut self.arc, vertices.len() - 1);
        if last < 2 {
            return;
        }
        arc.clear();
        arc.extend(vertices.iter().map(|&at| points[at]));
        let is_reversed = arc.iter().gt(arc.iter().rev());
        if is_reversed {
            arc.reverse();
        }
        let free_splits = 2 * last.ilog2() + 8;
        self.spans.push(Span { first: 0, last, ceiling: f32::INFINITY, free_splits });
        while let Some(span) = self.spans.pop() {
            let chord = Chord::new(arc[span.first], arc[span.last]);
            let (mut split, square) = furthest(arc, span.first + 1..span.last, &chord);
            if span.free_splits == 0 {
                // Spirals and zigzags shed one vertex a split, which would take quadratic time.
                let quarter = (span.last - span.first) / 4;
                split = furthest(arc, span.first + 1 + quarter..span.last - quarter, &chord).0;
            }
            let ceiling = round_up(square.sqrt()).min(span.ceiling);
            importance[vertices[if is_reversed { last - split } else { split }]] = ceiling;
            let free_splits = span.free_splits.saturating_sub(1);
            for (first, last) in [(span.first, split), (split, span.last)] {
                if last - first > 1 && ceiling > 0.0 {
                    self.spans.push(Span { first, last, ceiling, free_splits });
                }
            }
        }
    }
}

/// The position of the point furthest from a chord, and the square of its distance.
fn furthest(arc: &[Point], among: Range<usize>, chord: &Chord) -> (usize, f64) {
    let mut best = (among.start, 0.0);
    for (at, &point) in among.clone().zip(&arc[among]) {
        let square = chord.squared_distance(point);
        if square > best.1 {
            best = (at, square);
        }
    }
    best
}
