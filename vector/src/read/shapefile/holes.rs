//! The holes that have no exterior ring yet, in a k-d tree of their south-west corners.

use std::ops::Range;

use crate::Point;

/// An implicit k-d tree: the middle of each range is its node, which splits the rest by x and y in turn.
pub(super) struct Holes {
    /// Each hole's corner, and its index among the rings.
    nodes: Vec<(Point, usize)>,
    is_removed: Vec<bool>,
    /// How many holes remain under each node, so that a search skips empty subtrees.
    left: Vec<usize>,
}

fn middle(span: &Range<usize>) -> usize {
    span.start.midpoint(span.end)
}

impl Holes {
    pub(super) fn new(nodes: Vec<(Point, usize)>) -> Self {
        let count = nodes.len();
        let mut holes = Self { nodes, is_removed: vec![false; count], left: vec![0; count] };
        holes.arrange(0..count, 0);
        holes
    }

    fn arrange(&mut self, span: Range<usize>, axis: usize) {
        if span.is_empty() {
            return;
        }
        let node = middle(&span);
        self.nodes[span.clone()]
            .select_nth_unstable_by(node - span.start, |a, b| a.0[axis].total_cmp(&b.0[axis]));
        self.left[node] = span.len();
        self.arrange(span.start..node, 1 - axis);
        self.arrange(node + 1..span.end, 1 - axis);
    }

    /// The node and the ring index of each remaining hole whose corner is within the bounds.
    pub(super) fn within(&self, [low, high]: [Point; 2]) -> Vec<(usize, usize)> {
        let (mut hits, mut waiting) = (Vec::new(), vec![(0..self.nodes.len(), 0)]);
        while let Some((span, axis)) = waiting.pop() {
            let node = middle(&span);
            if span.is_empty() || self.left[node] == 0 {
                continue;
            }
            let (corner, ring) = self.nodes[node];
            let is_inside = (0..2).all(|axis| (low[axis]..=high[axis]).contains(&corner[axis]));
            hits.extend((is_inside && !self.is_removed[node]).then_some((node, ring)));
            waiting.extend((low[axis] <= corner[axis]).then_some((span.start..node, 1 - axis)));
            waiting.extend((corner[axis] <= high[axis]).then_some((node + 1..span.end, 1 - axis)));
        }
        hits
    }

    pub(super) fn remove(&mut self, removed: usize) {
        self.is_removed[removed] = true;
        let mut span = 0..self.nodes.len();
        while span.contains(&removed) {
            let node = middle(&span);
            self.left[node] -= 1;
            span = if removed < node { span.start..node } else { node + 1..span.end };
        }
    }
}
