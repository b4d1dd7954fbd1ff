//! Dissolve: the union of the features that share a value.

use std::cmp::Ordering;
use std::sync::Arc;

use rayon::prelude::*;
use tilery_vector::{Field, PathKind, Shapes, Value};

use crate::areas::{Areas, Node, orient2d};
use crate::boolean::{Boolean, overlap_deeply, union_of};
use crate::grid::Grid;
use crate::indexed::IndexedFeatures;
use crate::kinds::{self, Kinds};
use crate::layer::Layer;
use crate::lines::Cover;
use crate::plane::Plane;
use crate::{Cancel, Outcome, OverlayBackend, OverlayError, Side, cpu};

/// Dissolves `features` by a field: one feature per value in ascending order, with null last.
///
/// Each field takes the first value in its group that is not null.
pub fn dissolve(
    side: Side,
    features: &[usize],
    field: usize,
    device: Option<&dyn OverlayBackend>,
    cancel: &Cancel,
) -> Result<Outcome, OverlayError> {
    let plane = Plane::new((side.shapes, side.crs), (&Arc::default(), side.crs));
    let mut is_wanted = vec![false; side.shapes.len()];
    features.iter().for_each(|&feature| is_wanted[feature] = true);
    let grid = Grid::covering(plane.extent);
    let layer = Layer::new(&plane, 0, &is_wanted, grid, cancel)?;

    let key = &side.fields[field];
    let mut sorted = features.to_vec();
    sorted.par_sort_by(|&a, &b| compare(key.value(a), key.value(b)));
    let groups: Vec<_> = sorted.chunk_by(|&a, &b| key.value(a) == key.value(b)).collect();
    let unshared = device.filter(|_| !layer.areas.nodes.is_empty()).and_then(|device| {
        let mut ring_groups = vec![0; layer.areas.are_holes.len()];
        for (group, number) in groups.iter().zip(0..) {
            group.iter().for_each(|&feature| ring_groups[layer.areas.rings(feature)].fill(number));
        }
        device.unshared_edges(&layer.areas, &ring_groups)
    });
    let united = groups.par_iter().with_max_len(1).map(|group| {
        cancel.check()?;
        let mut out = Shapes::default();
        grid.push_rings(&unite(&layer.areas, group, unshared.as_deref(), cancel), 0, &mut out);
        cancel.check()?;
        kinds::end_feature(&mut out);
        Ok(out)
    });
    let mut united: Vec<Shapes> = united.collect::<Result<_, OverlayError>>()?;
    if Kinds::of(side.shapes.path_kinds()).has_lines_or_points() {
        let shapes = layer.valid_shapes();
        united.par_iter_mut().zip(&groups).try_for_each(|(polygons, group)| {
            with_lines_and_points(polygons, &shapes, group, cancel).map(|all| *polygons = all)
        })?;
    }

    let first_values = |field: &Field| {
        let is_set = |&feature: &usize| field.value(feature) != Value::Null;
        let rows = groups.iter().map(|group| group.iter().copied().find(is_set));
        Field { name: field.name.clone(), column: field.column.gather(rows) }
    };
    let shapes = Shapes::concatenated(&united);
    let fields: Vec<_> = side.fields.iter().map(first_values).collect();
    Ok(Outcome {
        lease: cancel.settle(&shapes, &fields),
        shapes,
        fields,
        sources: groups.iter().map(|group| [Some(group[0] as u32), None]).collect(),
        repaired: [layer.repaired, 0],
        input_vertices: layer.vertices,
        on_device: unshared.is_some(),
    })
}

/// The union of a group's polygons; incomplete if cancelled.
fn unite(areas: &Areas, group: &[usize], unshared: Option<&[u32]>, cancel: &Cancel) -> Areas {
    let rects = group.iter().map(|&feature| cpu::rect_of(areas, feature));
    let unshared = unshared.filter(|_| group.len() > 1 && !overlap_deeply(rects));
    unshared.and_then(|bits| union_of_unshared(areas, group, bits)).unwrap_or_else(|| {
        union_of(group.iter().map(|&feature| areas.feature(feature)).collect(), cancel)
    })
}

/// The union of a group, from the edges whose bit is set. `i_overlay` begins by cancelling the others,
/// so its result is the same without them.
fn union_of_unshared(areas: &Areas, group: &[usize], bits: &[u32]) -> Option<Areas> {
    /// Each chain of edges is closed through this point off the grid. A chain starts wherever one ends,
    /// so the closing edges cancel too.
    const HUB: Node = [-1, -0x1234_5678_9abd];
    let (mut boolean, mut chain) = (Boolean::new(), vec![HUB]);
    for ring in group.iter().flat_map(|&feature| areas.rings(feature)) {
        let edges = areas.node_range(ring..ring + 1);
        for edge in edges.start..=edges.end {
            let is_kept = edge < edges.end && bits[edge / 32] >> (edge % 32) & 1 == 1;
            if is_kept || chain.len() > 1 {
                chain.push(areas.nodes[if edge < edges.end { edge } else { edges.start }]);
            }
            if let (false, &[_, first, second, ..], &[.., before, last]) =
                (is_kept, &chain[..], &chain[..])
            {
                // `i_overlay` would take a vertex in line with the hub for a spike, and remove it.
                let is_in_line = |[a, b]: [Node; 2]| a != b && orient2d(HUB, a, b) == 0;
                if [[first, second], [before, last], [first, last]].into_iter().any(is_in_line) {
                    return None;
                }
                boolean.add_subject(&chain);
                chain.truncate(1);
            }
        }
    }
    Some(boolean.union())
}

fn compare(a: Value, b: Value) -> Ordering {
    match (a, b) {
        (Value::Boolean(a), Value::Boolean(b)) => a.cmp(&b),
        (Value::Integer(a), Value::Integer(b)) => a.cmp(&b),
        (Value::Real(a), Value::Real(b)) => a.partial_cmp(&b).unwrap_or(Ordering::Equal),
        (Value::Text(a), Value::Text(b)) => a.cmp(b),
        _ => (a == Value::Null).cmp(&(b == Value::Null)),
    }
}

/// A group's dissolved polygons, plus the parts of its lines and points that nothing else covers.
fn with_lines_and_points(
    polygons: &Shapes,
    shapes: &Shapes,
    group: &[usize],
    cancel: &Cancel,
) -> Result<Shapes, OverlayError> {
    let of_kind = |wanted: PathKind| {
        let paths = group.iter().flat_map(|&feature| shapes.paths(feature));
        paths.filter(move |(kind, _)| *kind == wanted).map(|(_, points)| points)
    };
    let mut points: Vec<_> = of_kind(PathKind::Points).flatten().copied().collect();
    points.sort_by(|a, b| a.partial_cmp(b).unwrap_or(Ordering::Equal));
    points.dedup();
    // Each line becomes a feature, and loses the parts that earlier ones cover.
    let mut parts = polygons.clone();
    let lines = of_kind(PathKind::Line).map(|line| (PathKind::Line, line));
    for (kind, points) in lines.chain(points.chunks(1).map(|point| (PathKind::Points, point))) {
        parts.push_path(kind, points.iter().copied());
        kinds::end_feature(&mut parts);
    }
    let indexed = IndexedFeatures::new(&parts);
    let remainders = (1..parts.len()).into_par_iter().map(|part| {
        cancel.check()?;
        let mut cover = Cover::new(indexed.get(part));
        for earlier in indexed.near(&indexed.get(part).rect).into_iter().map(|at| at as usize) {
            if earlier == 0 {
                cover.add_polygons(indexed.get(earlier));
            } else if earlier <= part {
                cover.add_earlier(indexed.get(earlier));
            }
        }
        Ok(cover.uncovered())
    });
    let (mut out, mut points) = (Shapes::default(), Vec::new());
    out.push_paths(polygons, 0);
    for (kind, path) in remainders.collect::<Result<Vec<_>, OverlayError>>()?.into_iter().flatten()
    {
        match kind {
            PathKind::Points => points.extend(path),
            _ => out.push_path(kind, path),
        }
    }
    out.push_path(PathKind::Points, points);
    kinds::end_feature(&mut out);
    Ok(out)
}
