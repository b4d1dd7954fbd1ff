//! A quick proof that a feature's polygons are valid, which spares most features the repair.

use crate::areas::{Areas, Node, orient2d, ring_edges};
use crate::rect::Rect;

/// The maximum rings in a feature, since nesting is tested ring against ring.
const MAX_RINGS: usize = 64;
/// A feature that needs more steps for each node is left to the repair, which is never quadratic.
const STEPS_PER_NODE: usize = 200;

/// A monotone chain: part of a ring whose nodes only rise, or only fall, by x and then y.
struct Chain {
    rect: Rect<i64>,
    /// The index of the chain's lowest node in the closed rings.
    lowest: usize,
    edges: usize,
    /// 1 or -1: the index step from the lowest node to the others.
    direction: isize,
}

/// Checks features for validity, reusing its buffers from one to the next.
#[derive(Default)]
pub(crate) struct ValidityChecker {
    /// The rings, each followed by its first node.
    closed: Vec<Node>,
    /// Where each ring's first and last edge start in `closed`.
    seams: Vec<[usize; 2]>,
    chains: Vec<Chain>,
}

impl ValidityChecker {
    /// Whether no edges meet but neighbours, and the rings nest as their roles say.
    ///
    /// Rings must have three nodes or more and no node twice in a row. A valid feature whose rings
    /// touch gets `false`.
    pub(crate) fn is_certainly_valid(&mut self, rings: &Areas) -> bool {
        rings.are_holes.len() <= MAX_RINGS && self.are_apart(rings) && nest_properly(rings)
    }

    fn are_apart(&mut self, rings: &Areas) -> bool {
        self.find_chains(rings);
        self.chains.sort_unstable_by_key(|chain| chain.rect.min[0]);
        let mut steps = 0;
        for (at, chain) in self.chains.iter().enumerate() {
            let later = self.chains[at + 1..].iter();
            for other in later.take_while(|other| other.rect.min[0] <= chain.rect.max[0]) {
                steps += 1;
                if chain.rect.intersects(&other.rect) && self.chains_meet(chain, other, &mut steps)
                {
                    return false;
                }
            }
            if steps > STEPS_PER_NODE * self.closed.len() {
                return false;
            }
        }
        true
    }

    fn find_chains(&mut self, rings: &Areas) {
        self.closed.clear();
        self.seams.clear();
        self.chains.clear();
        for ring in (0..rings.are_holes.len()).map(|ring| rings.ring(ring)) {
            let mut start = self.closed.len();
            self.closed.extend_from_slice(ring);
            self.closed.push(ring[0]);
            let (nodes, last) = (&self.closed, self.closed.len() - 1);
            self.seams.push([start, last - 1]);
            while start < last {
                let rises = is_before(nodes[start], nodes[start + 1]);
                let mut end = start + 1;
                while end < last && is_before(nodes[end], nodes[end + 1]) == rises {
                    end += 1;
                }
                let (lowest, direction) = if rises { (start, 1) } else { (end, -1) };
                let rect = Rect::around(&nodes[start..=end]);
                self.chains.push(Chain { rect, lowest, edges: end - start, direction });
                start = end;
            }
        }
    }

    /// Walks two chains side by side.
    fn chains_meet(&self, a: &Chain, b: &Chain, steps: &mut usize) -> bool {
        let index_of = |chain: &Chain, at: usize| {
            chain.lowest.wrapping_add_signed(chain.direction * at as isize)
        };
        let (mut i, mut j) = (0, 0);
        while i < a.edges && j < b.edges {
            *steps += 1;
            let (edge, other) =
                ([index_of(a, i), index_of(a, i + 1)], [index_of(b, j), index_of(b, j + 1)]);
            let (p, q) = (edge.map(|at| self.closed[at]), other.map(|at| self.closed[at]));
            if Rect::around(&p).intersects(&Rect::around(&q))
                && self.edges_meet(edge[0].min(edge[1]), other[0].min(other[1]))
            {
                return true;
            }
            if is_before(p[1], q[1]) { i += 1 } else { j += 1 }
        }
        false
    }

    /// Whether two edges whose bounding boxes meet share more than neighbours must.
    fn edges_meet(&self, one: usize, other: usize) -> bool {
        let (first, second) = (one.min(other), one.max(other));
        let [a, b, c, d] = [first, first + 1, second, second + 1].map(|at| self.closed[at]);
        let doubles_back = |a, b, c| is_before(a, b) != is_before(b, c) && orient2d(a, b, c) == 0;
        if second == first + 1 {
            return doubles_back(a, b, d);
        }
        if a == d && self.seams.contains(&[first, second]) {
            return doubles_back(c, a, b);
        }
        orient2d(a, b, c).signum() * orient2d(a, b, d).signum() <= 0
            && orient2d(c, d, a).signum() * orient2d(c, d, b).signum() <= 0
    }
}

#[inline]
fn is_before(a: Node, b: Node) -> bool {
    (a[0] < b[0]) | ((a[0] == b[0]) & (a[1] < b[1]))
}

/// Whether disjoint rings nest properly: each hole directly in its exterior ring, and no exterior
/// ring in a polygon.
fn nest_properly(rings: &Areas) -> bool {
    let count = rings.are_holes.len();
    if count <= 1 {
        return true;
    }
    let rects: Vec<_> = (0..count).map(|ring| Rect::around(rings.ring(ring))).collect();
    let mut shell = 0;
    (0..count).all(|ring| {
        let around = (0..count).filter(|&other| {
            other != ring
                && rects[other].contains(&rects[ring])
                && encloses(rings.ring(other), rings.ring(ring)[0])
        });
        // Of nested rings that do not meet, the inner one starts further east.
        let parent = around.max_by_key(|&other| rects[other].min[0]);
        if rings.are_holes[ring] {
            return parent == Some(shell);
        }
        shell = ring;
        parent.is_none_or(|parent| rings.are_holes[parent])
    })
}

fn encloses(ring: &[Node], node: Node) -> bool {
    let straddling = ring_edges(ring).filter(|(a, b)| (a[1] > node[1]) != (b[1] > node[1]));
    straddling.filter(|&(a, b)| (orient2d(a, b, node) > 0) == (b[1] > a[1])).count() % 2 == 1
}
