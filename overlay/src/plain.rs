//! Intersects two features whose borders only cross plainly, which most pairs do.
//!
//! It follows one border while that is inside the other feature, and changes over at each crossing.
//! Wherever rounding could matter, and for holes in the result, it leaves the pair to `i_overlay`.
//! Crossings are rounded as in `device/exact.cuh`.

use std::cell::Cell;
use std::ops::{ControlFlow, Range};

use crate::areas::{Areas, Node, orient2d};
use crate::rect::Rect;
use crate::runs::{FAN, Runs};

/// A node further than this many steps from an edge stays on its side of it, whatever is rounded.
const NEAR: i64 = 8;
/// Long edges side by side can make the search quadratic; `i_overlay` never is.
const STEPS_PER_NODE: usize = 200;

/// The pair is not plain.
struct Doubt;
type Search = ControlFlow<Doubt>;

/// One feature's rings, each followed by its first node.
#[derive(Default)]
pub(crate) struct Border {
    nodes: Vec<Node>,
    /// Where each ring's edges start among the nodes, and whether it is a hole.
    rings: Vec<(Range<usize>, bool)>,
}

impl Border {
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

    /// The ring of an edge; nothing for the step from one ring to the next.
    fn ring_of(&self, edge: usize) -> Option<usize> {
        let ring = self.rings.partition_point(|(edges, _)| edges.end < edge);
        self.rings[ring].0.contains(&edge).then_some(ring)
    }
}

struct Crossing {
    node: Node,
    edges: [usize; 2],
    /// The border that leads into the other feature from here.
    entering: usize,
}

struct Pair<'a> {
    borders: [&'a Border; 2],
    runs: [Runs<i64>; 2],
    steps_left: Cell<usize>,
}

/// What two features share, if they are plain. Each border need be true only within the other's box.
pub(crate) fn intersection(borders: [&Border; 2]) -> Option<Areas> {
    let mut out = Areas::default();
    if borders.iter().all(|border| !border.rings.is_empty()) {
        let nodes = borders[0].nodes.len() + borders[1].nodes.len();
        let runs = borders.map(|border| Runs::new(&border.nodes));
        let pair = Pair { borders, runs, steps_left: Cell::new(STEPS_PER_NODE * nodes) };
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
                let (nodes, last) = (&self.borders[side].nodes, crossings[next].edges[side]);
                let Range { start: again, end } = seam.unwrap_or(last + 1..last + 1);
                out.nodes.push(node);
                out.nodes.extend_from_slice(&nodes[edges[side] + 1..end]);
                out.nodes.extend_from_slice(&nodes[again..=last]);
                at = next;
            }
            doubt_if(at != start)?;
            if out.nodes.len() > before {
                out.push_ring([], false);
            }
        }
        ControlFlow::Continue(())
    }

    fn crossings(&self) -> ControlFlow<Doubt, Vec<Crossing>> {
        let (own, mut found) = (self.borders[0], Vec::new());
        for first in own.rings.iter().flat_map(|(edges, _)| {
            edges.clone().step_by(FAN).map(|first| first..edges.end.min(first + FAN))
        }) {
            let reach = padded(&own.nodes[first.start..=first.end]);
            self.visit(1, &reach, |other, [c, d]| {
                let reach = padded(&[c, d]);
                for edge in first.clone() {
                    let [a, b] = own.ends(edge);
                    if !reach.meets(&Rect::around(&[a, b])) {
                        continue;
                    }
                    doubt_if(is_near([a, b], d) || is_near([c, d], b))?;
                    let (before, after) = (orient2d(c, d, a), orient2d(c, d, b));
                    if before.signum() * after.signum() < 0
                        && orient2d(a, b, c).signum() * orient2d(a, b, d).signum() < 0
                    {
                        let node = point_between([a, b], before, after);
                        let entering = usize::from(after < 0);
                        found.push(Crossing { node, edges: [edge, other], entering });
                    }
                }
                ControlFlow::Continue(())
            })?;
        }
        ControlFlow::Continue(found)
    }

    /// Notes for each crossing the next along one border, and its ring's edges if the ring's end
    /// lies between them. Adds the rings that lie wholly inside the other feature.
    fn link(
        &self,
        side: usize,
        crossings: &[Crossing],
        following: &mut [(usize, Option<Range<usize>>)],
        out: &mut Areas,
    ) -> Search {
        let border = self.borders[side];
        let edge_of = |&crossing: &usize| crossings[crossing].edges[side];
        let mut order: Vec<_> = (0..crossings.len()).collect();
        order.sort_unstable_by_key(|at| {
            let (start, node) = (border.nodes[edge_of(at)], crossings[*at].node);
            (edge_of(at), (node[0] - start[0]).abs().max((node[1] - start[1]).abs()))
        });
        for together in order.chunk_by(|a, b| edge_of(a) == edge_of(b)) {
            let nodes = together.iter().map(|&at| crossings[at].node);
            self.check_clearance(side, edge_of(&together[0]), nodes)?;
        }
        let mut rest = &order[..];
        for (edges, is_hole) in &border.rings {
            let own;
            (own, rest) = rest.split_at(rest.partition_point(|at| edge_of(at) < edges.end));
            if let Some(&last) = own.last() {
                doubt_if(*is_hole)?;
                own.windows(2).for_each(|pair| following[pair[0]] = (pair[1], None));
                following[last] = (own[0], Some(edges.clone()));
            } else if self.encloses(1 - side, border.nodes[edges.start])? {
                doubt_if(*is_hole)?;
                out.push_ring(border.nodes[edges.clone()].iter().copied(), false);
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
        let own = self.borders[side].ends(edge);
        self.visit(side, &padded(&own), |_, [_, node]| {
            doubt_if(!own.contains(&node) && is_near(own, node))
        })?;
        crossings.try_for_each(|node| {
            let check = |other, ends| doubt_if(other != edge && is_near(ends, node));
            self.visit(side, &padded(&[node]), check)
        })
    }

    fn encloses(&self, side: usize, node: Node) -> ControlFlow<Doubt, bool> {
        let mut is_inside = false;
        self.visit(side, &Rect { least: node, most: [i64::MAX, node[1]] }, |_, [a, b]| {
            let spans = (a[1] > node[1]) != (b[1] > node[1]);
            is_inside ^= spans && (orient2d(a, b, node) > 0) == (b[1] > a[1]);
            ControlFlow::Continue(())
        })?;
        ControlFlow::Continue(is_inside)
    }

    /// Visits a border's edges whose boxes meet a window.
    #[inline]
    fn visit(
        &self,
        side: usize,
        window: &Rect<i64>,
        mut visitor: impl FnMut(usize, [Node; 2]) -> Search,
    ) -> Search {
        let (border, mut steps) = (self.borders[side], 0);
        self.runs[side].visit(0..border.nodes.len() - 1, window, |edge| {
            let ends = border.ends(edge);
            steps += 1;
            if Rect::around(&ends).meets(window) && border.ring_of(edge).is_some() {
                visitor(edge, ends)?;
            }
            ControlFlow::Continue(())
        })?;
        self.steps_left.set(self.steps_left.get().saturating_sub(steps));
        doubt_if(self.steps_left.get() == 0)
    }
}

fn doubt_if(is_doubtful: bool) -> Search {
    if is_doubtful { ControlFlow::Break(Doubt) } else { ControlFlow::Continue(()) }
}

#[inline]
fn padded(nodes: &[Node]) -> Rect<i64> {
    let Rect { least, most } = Rect::around(nodes);
    Rect { least: least.map(|own| own - NEAR), most: most.map(|own| own + NEAR) }
}

#[inline]
fn is_near([a, b]: [Node; 2], node: Node) -> bool {
    let length = (b[0] - a[0]).abs() + (b[1] - a[1]).abs();
    padded(&[a, b]).meets(&Rect { least: node, most: node })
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

    /// Each ring's nodes in order from its least, the rings sorted.
    fn rings(areas: &Areas) -> Vec<Vec<Node>> {
        let turned = |ring: &[Node]| {
            let least = (0..ring.len()).min_by_key(|&at| ring[at]).unwrap();
            [&ring[least..], &ring[..least]].concat()
        };
        let mut all: Vec<_> = areas.rings(0).map(|ring| turned(areas.ring(ring))).collect();
        all.sort();
        all
    }

    #[test]
    fn a_plain_pair_has_the_rings_that_i_overlay_finds() {
        let (mut random, mut plain, mut left) = (fastrand::Rng::with_seed(1), 0, 0);
        for round in 0..6000 {
            let (step, cells) = [(1, 1 << 49), (1 << 40, 6), (1, 2000)][round % 3];
            let sides = [0; 2].map(|_| feature(&mut random, step, cells));
            let borders = sides.each_ref().map(|areas| {
                let mut border = Border::default();
                areas.rings(0).for_each(|at| border.push(areas.ring(at), areas.are_holes[at]));
                border
            });
            let Some(found) = intersection(borders.each_ref()) else {
                left += 1;
                continue;
            };
            let mut boolean = Boolean::new();
            borders[0].rings().for_each(|ring| boolean.add_subject(ring));
            borders[1].rings().for_each(|ring| boolean.add_clip(ring));
            let (found, due) = (rings(&found), rings(&boolean.part(true)));
            let lengths = |rings: &[Vec<Node>]| rings.iter().map(Vec::len).collect::<Vec<_>>();
            assert_eq!(lengths(&found), lengths(&due), "{sides:?}");
            let mut pairs = found.concat().into_iter().zip(due.concat());
            assert!(pairs.all(|(a, b)| (a[0] - b[0]).abs() <= 1 && (a[1] - b[1]).abs() <= 1));
            plain += usize::from(!found.is_empty());
        }
        assert!(plain > 1000 && left > 1000, "{plain} plain, {left} left");
    }
}
