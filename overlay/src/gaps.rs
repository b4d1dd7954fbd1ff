//! Drops the slivers that rounding opens between neighbours.
//!
//! Where one polygon's vertex lies on its neighbour's edge, the grid may move the two a step or two
//! apart. What is left of a feature outside both would then have a sliver there. `seams.cuh` lets the
//! GPU step over such gaps.

use foldhash::HashSet;
use rayon::prelude::*;

use crate::areas::{Areas, Cut, Node, Pieces, doubled_area, ring_edges};

/// A ring is a sliver up to this mean width, in steps: that of the widest gap which the GPU steps
/// over, with room for the rounding of crossings.
const MAX_WIDTH: i128 = 6;

/// Removes, from the parts of features outside the other layer, each sliver that has no vertex of the
/// feature itself.
pub(crate) fn drop_gaps(pieces: &mut Pieces, layers: [&Areas; 2], cuts: &[Cut]) {
    let Pieces { areas, sources } = pieces;
    if cuts.contains(&Cut::LeftInside) {
        return;
    }
    let first = sources.partition_point(|sources| !sources.contains(&None));
    let without_gaps = |piece: usize| {
        let side = usize::from(sources[piece][0].is_none());
        let (layer, feature) = (layers[side], sources[piece][side]? as usize);
        let is_thin_shell = |ring: usize| !areas.are_holes[ring] && is_sliver(areas.ring(ring));
        areas.rings(piece).find(|&ring| is_thin_shell(ring))?;
        let own: HashSet<_> = layer.nodes[layer.node_range(layer.rings(feature))].iter().collect();
        let (mut kept, mut is_gap) = (Areas::default(), false);
        for ring in areas.rings(piece) {
            let (nodes, is_hole) = (areas.ring(ring), areas.are_holes[ring]);
            if !is_hole {
                is_gap = is_sliver(nodes) && !nodes.iter().any(|node| own.contains(node));
            }
            if !is_gap {
                kept.push_ring(nodes.iter().copied(), is_hole);
            }
        }
        kept.end_feature();
        Some(kept)
    };
    let changed: Vec<_> = (first..sources.len()).into_par_iter().map(without_gaps).collect();
    let Some(unchanged) = changed.iter().position(Option::is_some) else { return };
    let rest = changed.into_iter().zip(first..).skip(unchanged);
    let rest =
        rest.map(|(kept, piece)| (kept.unwrap_or_else(|| areas.feature(piece)), sources[piece]));
    let rest: Vec<_> = rest.filter(|(kept, _)| !kept.nodes.is_empty()).collect();
    areas.truncate(first + unchanged);
    sources.truncate(first + unchanged);
    for (kept, from) in rest {
        areas.append(&kept);
        sources.push(from);
    }
}

fn is_sliver(ring: &[Node]) -> bool {
    let length = |(a, b): (Node, Node)| i128::from((a[0] - b[0]).abs() + (a[1] - b[1]).abs());
    doubled_area(ring) <= MAX_WIDTH * ring_edges(ring).map(length).sum::<i128>()
}
