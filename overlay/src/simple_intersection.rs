//! A fast path for intersecting two features whose boundaries only cross properly, as most do.
//!
//! Like Weiler-Atherton clipping, it follows one boundary while that is inside the other feature,
//! and switches at each crossing. Wherever rounding could matter, and for holes in the result, it
//! leaves the pair to `i_overlay`. Crossings are rounded as in `device/exact.cuh`.

use std::cell::Cell;
use std::ops::{ControlFlow, Range};

use crate::areas::{Areas, Node, orient2d};
use crate::edge_tree::{EdgeTree, FANOUT};
use crate::rect::Rect;

/// A node further than this many steps from an edge stays on its side of it, whatever is rounded.
const NEAR: i64 = 8;
/// Long edges side by side can make the search quadratic; `i_overlay` never is.
const STEPS_PER_NODE: usize = 200;

/// The pair is degenerate or too costly, and needs the general algorithm.
struct Degenerate;
type Search = ControlFlow<Degenerate>;

/// One feature's rings, each followed by its first node.
#[derive(Default)]
pub(crate) struct Boundary {
    nodes: Vec<Node>,
    /// Where each ring's edges start among the nodes, and whether it is a hole.
    rings: Vec<(Range<usize>, bool)>,
}

impl Boundary {
    pub(crate) fn push(&mut self, ring: &[Node], is_hole: bool) {
        self.rings.push((self.nodes.len()..self.nodes.len() + ring.len(), is_hole));
        self.nodes.extend_from_slice(ring);
        self.nodes.push(ring[0]);
    }

    pub(crate) fn rings(&self) -> impl Iterator<Item = &[Node]> {
        self.rings.iter().map(|(edges, _)| &self.nodes[edges.clone()])
    }

    fn ends(&self, edge: usize) -> [Node; 2] {
        [self.nodes[edge], self.nodes[edge + 1]]
    }

    /// The ring of an edge, or `None` for the step from one ring to the next.
    fn ring_of(&self, edge: usize) -> Option<usize> {
        let ring = self.rings.partition_point(|(edges, _)| edges.end < edge);
        self.rings[ring].0.contains(&edge).then_some(ring)
    }
}

struct Crossing {
    node: Node,
    edges: [usize; 2],
    /// The boundary that leads into the other feature from here.
    entering: usize,
}

struct Pair<'a> {
    boundaries: [&'a Boundary; 2],
    trees: [EdgeTree<i64>; 2],
    steps_left: Cell<usize>,
}

/// The intersection of two features, or `None` if the fast path does not apply. Each boundary need
/// be correct only within the other's bounding box.
pub(crate) fn intersection(boundaries: [&Boundary; 2]) -> Option<Areas> {
    let mut out = Areas::default();
    if boundaries.iter().all(|boundary| !boundary.rings.is_empty()) {
        let nodes = boundaries[0].nodes.len() + boundaries[1].nodes.len();
        let trees = boundaries.map(|boundary| EdgeTree::new(&boundary.nodes));
        let pair = Pair { boundaries, trees, steps_left: Cell::new(STEPS_PER_NODE * nodes) };
        pair.add_rings(&mut out).continue_value()?;
    }
    out.end_feature();
    Some(out)
}

impl Pair<'_> {
    fn add_rings(&self, out: &mut Areas) -> Search {
        let crossings = self.crossings()?;
        let mut following = [0, 1].map(|_| vec![(0, None); crossings.len()]);
        for (side, following) in following.iter_mut().enumerate() {
            self.link(side, &crossings, following, out)?;
        }
        let mut is_passed = vec![false; crossings.len()];
        for start in 0..crossings.len() {
            let (mut at, before) = (start, out.nodes.len());
            while !std::mem::replace(&mut is_passed[at], true) {
                let Crossing { node, edges, entering: side } = crossings[at];
                let (next, seam) = following[side][at].clone();
                let (nodes, last) = (&self.boundaries[side].nodes, crossings[next].edges[side]);
                let Range { start: again, end } = seam.unwrap_or(last + 1..last + 1);
                out.nodes.push(node);
                out.nodes.extend_from_slice(&nodes[edges[side] + 1..end]);
                out.nodes.extend_from_slice(&nodes[again..=last]);
                at = next;
            }
            give_up_if(at != start)?;
            if out.nodes.len() > before {
                out.push_ring([], false);
            }
        }
        ControlFlow::Continue(())
    }

    fn crossings(&self) -> ControlFlow<Degenerate, Vec<Crossing>> {
        let (subject, mut all) = (self.boundaries[0], Vec::new());
        for first in subject.rings.iter().flat_map(|(edges, _)| {
            edges.clone().step_by(FANOUT).map(|first| first..edges.end.min(first + FANOUT))
        }) {
            let window = padded(&subject.nodes[first.start..=first.end]);
            self.visit(1, &window, |other, [c, d]| {
                let window = padded(&[c, d]);
                for edge in first.clone() {
                    let [a, b] = subject.ends(edge);
                    if !window.intersects(&Rect::around(&[a, b])) {
                        continue;
                    }
                    give_up_if(is_near([a, b], d) || is_near([c, d], b))?;
                    let (before, after) = (orient2d(c, d, a), orient2d(c, d, b));
                    if before.signum() * after.signum() < 0
                        && orient2d(a, b, c).signum() * orient2d(a, b, d).signum() < 0
                    {
                        let node = point_between([a, b], before, after);
                        let entering = usize::from(after < 0);
                        all.push(Crossing { node, edges: [edge, other], entering });
                    }
                }
                ControlFlow::Continue(())
            })?;
        }
        ControlFlow::Continue(all)
    }

    /// Notes for each crossing the next along one boundary, and its ring's edges if the ring's end
    /// lies between them. Adds the rings that lie wholly inside the other feature.
    fn link(
        &self,
        side: usize,
        crossings: &[Crossing],
        following: &mut [(usize, Option<Range<usize>>)],
        out: &mut Areas,
    ) -> Search {
        let boundary = self.boundaries[side];
        let edge_of = |&crossing: &usize| crossings[crossing].edges[side];
        let mut order: Vec<_> = (0..crossings.len()).collect();
        order.sort_unstable_by_key(|at| {
            let (start, node) = (boundary.nodes[edge_of(at)], crossings[*at].node);
            (edge_of(at), (node[0] - start[0]).abs().max((node[1] - start[1]).abs()))
        });
        for together in order.chunk_by(|a, b| edge_of(a) == edge_of(b)) {
            let nodes = together.iter().map(|&at| crossings[at].node);
            self.check_clearance(side, edge_of(&together[0]), nodes)?;
        }
        let mut rest = &order[..];
        for (edges, is_hole) in &boundary.rings {
            let on_ring;
            (on_ring, rest) = rest.split_at(rest.partition_point(|at| edge_of(at) < edges.end));
            if let Some(&last) = on_ring.last() {
                give_up_if(*is_hole)?;
                on_ring.windows(2).for_each(|pair| following[pair[0]] = (pair[1], None));
                following[last] = (on_ring[0], Some(edges.clone()));
            } else if self.encloses(1 - side, boundary.nodes[edges.start])? {
                give_up_if(*is_hole)?;
                out.push_ring(boundary.nodes[edges.clone()].iter().copied(), false);
            }
        }
        ControlFlow::Continue(())
    }

    /// Rounding bends a crossed edge, which must not make it meet any other of its own feature.
    fn check_clearance(
        &self,
        side: usize,
        edge: usize,
        mut crossings: impl Iterator<Item = Node>,
    ) -> Search {
        let crossed = self.boundaries[side].ends(edge);
        self.visit(side, &padded(&crossed), |_, [_, node]| {
            give_up_if(!crossed.contains(&node) && is_near(crossed, node))
        })?;
        crossings.try_for_each(|node| {
            let check = |other, ends| give_up_if(other != edge && is_near(ends, node));
            self.visit(side, &padded(&[node]), check)
        })
    }

    fn encloses(&self, side: usize, node: Node) -> ControlFlow<Degenerate, bool> {
        let mut is_inside = false;
        self.visit(side, &Rect { min: node, max: [i64::MAX, node[1]] }, |_, [a, b]| {
            let spans = (a[1] > node[1]) != (b[1] > node[1]);
            is_inside ^= spans && (orient2d(a, b, node) > 0) == (b[1] > a[1]);
            ControlFlow::Continue(())
        })?;
        ControlFlow::Continue(is_inside)
    }

    /// Visits a boundary's edges whose bounding boxes meet a window.
    #[inline]
    fn visit(
        &self,
        side: usize,
        window: &Rect<i64>,
        mut visitor: impl FnMut(usize, [Node; 2]) -> Search,
    ) -> Search {
        let (boundary, mut steps) = (self.boundaries[side], 0);
        self.trees[side].visit(0..boundary.nodes.len() - 1, window, |edge| {
            let ends = boundary.ends(edge);
            steps += 1;
            if Rect::around(&ends).intersects(window) && boundary.ring_of(edge).is_some() {
                visitor(edge, ends)?;
            }
            ControlFlow::Continue(())
        })?;
        self.steps_left.set(self.steps_left.get().saturating_sub(steps));
        give_up_if(self.steps_left.get() == 0)
    }
}

fn give_up_if(is_degenerate: bool) -> Search {
    if is_degenerate { ControlFlow::Break(Degenerate) } else { ControlFlow::Continue(()) }
}

#[inline]
fn padded(nodes: &[Node]) -> Rect<i64> {
    let Rect { min, max } = Rect::around(nodes);
    Rect { min: min.map(|value| value - NEAR), max: max.map(|value| value + NEAR) }
}

#[inline]
fn is_near([a, b]: [Node; 2], node: Node) -> bool {
    let length = (b[0] - a[0]).abs() + (b[1] - a[1]).abs();
    padded(&[a, b]).intersects(&Rect { min: node, max: node })
        && orient2d(a, b, node).abs() <= i128::from(NEAR * length)
}

/// The node nearest to where an edge passes a line, given its ends' offsets from that line.
fn point_between([a, b]: [Node; 2], before: i128, after: i128) -> Node {
    let (part, whole) = (before.abs(), before.abs() + after.abs());
    [0, 1].map(|axis| {
        let length = b[axis] - a[axis];
        let guess = (length as f64 * (part as f64 / whole as f64)) as i64;
        // The guess is close, so the products wrap but their difference is right.
        let rest = part.wrapping_mul(length.into()).wrapping_sub(whole.wrapping_mul(guess.into()));
        a[axis] + guess + (2 * rest + whole).div_euclid(2 * whole) as i64
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::boolean::Boolean;

    /// A valid feature from random rings, whose nodes are multiples of `step`.
    fn feature(random: &mut fastrand::Rng, step: i64, cells: i64) -> Areas {
        let mut boolean = Boolean::new();
        for _ in 0..random.usize(1..3) {
            let count = random.usize(3..7);
            let mut node = |_| [0; 2].map(|_| random.i64(0..cells) * step);
            boolean.add_subject(&(0..count).map(&mut node).collect::<Vec<_>>());
        }
        boolean.even_odd()
    }

    /// Each ring's nodes in order from its minimum, the rings sorted.
    fn rings(areas: &Areas) -> Vec<Vec<Node>> {
        let turned = |ring: &[Node]| {
            let min = (0..ring.len()).min_by_key(|&at| ring[at]).unwrap();
            [&ring[min..], &ring[..min]].concat()
        };
        let mut all: Vec<_> = areas.rings(0).map(|ring| turned(areas.ring(ring))).collect();
        all.sort();
        all
    }

    #[test]
    fn the_fast_path_gives_the_rings_that_i_overlay_finds() {
        let (mut random, mut plain, mut left) = (fastrand::Rng::with_seed(1), 0, 0);
        for round in 0..6000 {
            let (step, cells) = [(1, 1 << 49), (1 << 40, 6), (1, 2000)][round % 3];
            let sides = [0; 2].map(|_| feature(&mut random, step, cells));
            let boundaries = sides.each_ref().map(|areas| {
                let mut boundary = Boundary::default();
                areas.rings(0).for_each(|at| boundary.push(areas.ring(at), areas.are_holes[at]));
                boundary
            });
            let Some(actual) = intersection(boundaries.each_ref()) else {
                left += 1;
                continue;
            };
            let mut boolean = Boolean::new();
            boundaries[0].rings().for_each(|ring| boolean.add_subject(ring));
            boundaries[1].rings().for_each(|ring| boolean.add_clip(ring));
            let (actual, expected) = (rings(&actual), rings(&boolean.part(true)));
            let lengths = |rings: &[Vec<Node>]| rings.iter().map(Vec::len).collect::<Vec<_>>();
            assert_eq!(lengths(&actual), lengths(&expected), "{sides:?}");
            let mut pairs = actual.concat().into_iter().zip(expected.concat());
            assert!(pairs.all(|(a, b)| (a[0] - b[0]).abs() <= 1 && (a[1] - b[1]).abs() <= 1));
            plain += usize::from(!actual.is_empty());
        }
        assert!(plain > 1000 && left > 1000, "{plain} plain, {left} left");
    }
}
