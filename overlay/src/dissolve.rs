//! Dissolve: the union of the features that share a value.

use std::cmp::Ordering;
use std::sync::Arc;

use rayon::prelude::*;
use tilery_vector::{Field, PathKind, Shapes, Value};

use crate::boolean::union_of;
use crate::grid::Grid;
use crate::indexed::IndexedFeatures;
use crate::kinds::{self, Kinds};
use crate::layer::Layer;
use crate::lines::Cover;
use crate::plane::Plane;
use crate::{Cancel, Outcome, OverlayError, Side};

/// Dissolves `features` by a field: one feature per value in ascending order, with null last.
///
/// Each field takes the first value in its group that is not null.
pub fn dissolve(
    side: Side,
    features: &[usize],
    field: usize,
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
    let united = groups.par_iter().with_max_len(1).map(|group| {
        cancel.check()?;
        let mut out = Shapes::default();
        let features = group.iter().map(|&feature| layer.areas.feature(feature)).collect();
        grid.push_rings(&union_of(features, cancel), 0, &mut out);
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
        on_device: false,
    })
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
