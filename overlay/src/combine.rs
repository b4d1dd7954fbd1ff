//! Overlay of two layers, from features to features.

use std::borrow::Cow;

use rayon::prelude::*;
use tilery_geo::Bounds;
use tilery_vector::{Shapes, count_hidden, touches};

use crate::geodesy::Geodesy;
use crate::grid::Grid;
use crate::indexed::PreparedFeatures;
use crate::kinds::{self, Kinds};
use crate::layer::Layer;
use crate::limits::Budget;
use crate::lines::{self, Paths, Portion};
use crate::matches::{Candidates, Relation};
use crate::plane::Plane;
use crate::rect::{Rect, RectIndex};
use crate::{
    Cancel, Cut, Operation, Options, Outcome, OverlayBackend, OverlayError, Pieces, Predicate,
    Side, Sources, cpu, fields, gaps, join, paths,
};

/// The result features that make a task worth handing to another thread.
const FEATURES_PER_TASK: usize = 128;

/// Combines two layers, in the left one's CRS. The same input always gives the same result.
///
/// `docs/overlay.md` says what each operation returns.
pub fn overlay(
    left: Side,
    right: Side,
    options: &Options,
    device: Option<&dyn OverlayBackend>,
    cancel: &Cancel,
) -> Result<Outcome, OverlayError> {
    kinds::check(left.shapes, right.shapes, options.operation)?;
    check_representable(left, right, options)?;
    cancel.check()?;
    if left.crs != right.crs {
        cancel.take(right.shapes.bytes())?;
    }
    let plane = Plane::new((left.shapes, left.crs), (right.shapes, right.crs));
    let windows = options.within.map(|Bounds { west, south, east, north }| {
        plane.copies(Rect { min: [west, south], max: [east, north] })
    });
    let mut is_wanted = wanted(&plane, windows.as_deref(), options);
    if let Some(takes_part) = &options.left_features {
        is_wanted[0].iter_mut().zip(&**takes_part).for_each(|(wanted, passes)| *wanted &= passes);
    }
    // The grid depends on the whole layers, so a feature is the same whatever bounds are requested.
    let grid = Grid::covering(plane.extent);
    let layer = |side: usize| Layer::new(&plane, side, &is_wanted[side], grid, cancel);
    let layers = rayon::join(|| layer(0), || layer(1));
    let layers = [layers.0?, layers.1?];
    let geodesy = (options.min_area > 0.0).then(|| Geodesy::new(left.crs));
    let filter = ResultFilter { windows, geodesy, min_area: options.min_area };
    let ((shapes, sources), on_device) = if options.operation == Operation::Join {
        joined(&layers, &is_wanted[0], options, &filter, device, cancel)?
    } else {
        let kinds = [left, right].map(|side| Kinds::of(side.shapes.path_kinds()));
        let (mut pieces, is_cut_on_device) = cut_polygons(&layers, kinds, options, device, cancel)?;
        gaps::drop_gaps(
            &mut pieces,
            [&layers[0].areas, &layers[1].areas],
            options.operation.cuts(),
        );
        let (rows, are_paired_on_device) = rows(&layers, kinds, &pieces, options, device, cancel)?;
        (
            assemble(&rows, &pieces, &grid, &filter, cancel)?,
            is_cut_on_device || are_paired_on_device,
        )
    };
    if shapes.points().len() > options.max_points {
        return Err(OverlayError::too_many_points(options.max_points));
    }
    let fields = fields::of_sources([left.fields, right.fields], options, &sources, cancel)?;
    let input_vertices = layers[0].vertices + layers[1].vertices;
    let (repaired, lease) = (layers.map(|at| at.repaired), cancel.settle(&shapes, &fields));
    Ok(Outcome { shapes, fields, sources, repaired, input_vertices, on_device, lease })
}

/// Refuses an unbounded overlay that keeps right features which the left CRS cannot represent.
fn check_representable(left: Side, right: Side, options: &Options) -> Result<(), OverlayError> {
    if options.within.is_some() || !options.operation.cuts().contains(&Cut::RightOutside) {
        return Ok(());
    }
    match count_hidden(right.shapes, right.crs, left.crs) {
        0 => Ok(()),
        count => Err(OverlayError::Unsuitable(format!(
            "the result is in the left layer's CRS, which cannot show all of {count} \
             of the right layer's features; swap the layers, or give a bbox"
        ))),
    }
}

/// Flags the features of each side that can affect results which touch a window.
fn wanted(plane: &Plane, windows: Option<&[Rect<f64>]>, options: &Options) -> [Vec<bool>; 2] {
    let is_in_window =
        |rect: &Rect<f64>| windows.is_none_or(|all| all.iter().any(|at| at.intersects(rect)));
    let in_window =
        [0, 1].map(|side| plane.rects[side].iter().map(is_in_window).collect::<Vec<_>>());
    if windows.is_none() {
        return in_window;
    }
    let cuts = options.operation.cuts();
    // Every piece but a pairwise intersection also depends on neighbours outside the window.
    let has_neighbours = [cuts.contains(&Cut::RightOutside), cuts != [Cut::Pair]];
    [0, 1].map(|side| {
        let rects = &plane.rects[side];
        if side == 1 && cuts.is_empty() && options.predicate == Predicate::Disjoint {
            return vec![true; rects.len()];
        }
        if !has_neighbours[side] {
            return in_window[side].clone();
        }
        let others =
            plane.rects[1 - side].iter().zip(&in_window[1 - side]).filter(|other| *other.1);
        let others = RectIndex::new(others.map(|other| *other.0).collect());
        let extent = others.all.iter().copied().fold(Rect::EMPTY, Rect::union);
        let is_neighbour =
            |rect: &Rect<f64>| extent.intersects(rect) && !others.intersecting(rect).is_empty();
        let matters = |(&rect, &is_in_window): (&Rect<f64>, &bool)| {
            is_in_window || plane.copies(rect).iter().any(is_neighbour)
        };
        rects.par_iter().zip(&in_window[side]).map(matters).collect()
    })
}

/// Filters results by window and by minimum area.
struct ResultFilter {
    windows: Option<Vec<Rect<f64>>>,
    geodesy: Option<Geodesy>,
    min_area: f64,
}

impl ResultFilter {
    fn keeps(&self, shapes: &Shapes, feature: usize) -> bool {
        let is_in_window = |windows: &Vec<Rect<f64>>| {
            let bounds = Rect::around(paths::points_of(shapes, feature));
            windows
                .iter()
                .any(|at| at.intersects(&bounds) && touches(shapes, feature, &at.bounds()))
        };
        let area = || self.geodesy.as_ref()?.area(shapes, feature);
        self.windows.as_ref().is_none_or(is_in_window)
            && area().is_none_or(|at| at >= self.min_area)
    }
}

fn joined(
    layers: &[Layer; 2],
    is_wanted: &[bool],
    options: &Options,
    filter: &ResultFilter,
    device: Option<&dyn OverlayBackend>,
    cancel: &Cancel,
) -> Result<((Shapes, Vec<Sources>), bool), OverlayError> {
    let [left, right] = layers.each_ref().map(Layer::valid_shapes);
    let is_kept = |&at: &u32| is_wanted[at as usize] && filter.keeps(&left, at as usize);
    let kept: Vec<u32> = (0..left.len() as u32).into_par_iter().filter(is_kept).collect();
    let prepared = [&*left, &*right].map(|shapes| PreparedFeatures::new(Cow::Borrowed(shapes)));
    let (sources, on_device) = join::join(prepared.each_ref(), &kept, options, device, cancel)?;
    let parts = sources.par_chunks(FEATURES_PER_TASK).map(|run| {
        let mut out = Shapes::default();
        for feature in run.iter().filter_map(|sources| sources[0]) {
            out.push_paths(&left, feature as usize);
            out.end_feature(left.types()[feature as usize]);
        }
        out
    });
    Ok(((Shapes::concatenated(&parts.collect::<Vec<_>>()), sources), on_device))
}

/// The polygon pieces, and whether the device made them.
fn cut_polygons(
    [left, right]: &[Layer; 2],
    kinds: [Kinds; 2],
    options: &Options,
    device: Option<&dyn OverlayBackend>,
    cancel: &Cancel,
) -> Result<(Pieces, bool), OverlayError> {
    // A result has the left layer's kind of geometry.
    if !kinds[0].polygons && !kinds[0].is_empty() {
        return Ok((Pieces::default(), false));
    }
    let (left, right, cuts) = (&left.areas, &right.areas, options.operation.cuts());
    let max_points = options.max_points.min(Shapes::MAX_POINTS);
    if let Some(device) = device.filter(|_| !left.nodes.is_empty() && !right.nodes.is_empty())
        && let Some(pieces) = device.cut(left, right, cuts, max_points, cancel)?
    {
        return Ok((pieces, true));
    }
    Ok((cpu::cut(left, right, cuts, max_points, cancel)?, false))
}

/// A result feature.
struct Row {
    sources: Sources,
    piece: Option<usize>,
    lines_and_points: Paths,
}

/// The result features in order: the polygon pieces, joined by those of lines and points. Also
/// whether the device paired those with the polygons.
fn rows(
    layers: &[Layer; 2],
    kinds: [Kinds; 2],
    pieces: &Pieces,
    options: &Options,
    device: Option<&dyn OverlayBackend>,
    cancel: &Cancel,
) -> Result<(Vec<Row>, bool), OverlayError> {
    let of_piece = |(at, &sources)| Row { sources, piece: Some(at), lines_and_points: Vec::new() };
    let mut rows: Vec<Row> = pieces.sources.iter().enumerate().map(of_piece).collect();
    if !kinds.iter().any(|kinds| kinds.has_lines_or_points()) {
        return Ok((rows, false));
    }
    let shapes = layers.each_ref().map(Layer::valid_shapes);
    let prepared = shapes.each_ref().map(|shapes| PreparedFeatures::new(Cow::Borrowed(&**shapes)));
    let budget = Budget::new(options.max_points, cancel);
    budget.spend(pieces.areas.nodes.len())?;
    // Identity only splits the left features, so the right layer's lines and points are left out.
    let is_mutual =
        options.operation != Operation::Identity && (kinds[0].polygons || kinds[0].is_empty());
    let tasks = options.operation.cuts().iter().flat_map(|cut| match cut {
        Cut::Pair => &[(0, Portion::Each), (1, Portion::Each)][..],
        Cut::LeftInside => &[(0, Portion::Inside)],
        Cut::LeftOutside => &[(0, Portion::Outside)],
        Cut::RightOutside => &[(1, Portion::Outside)],
    });
    let is_needed = |side: usize| kinds[side].has_lines_or_points() && (side == 0 || is_mutual);
    let mut candidates = [None, None];
    for &(side, portion) in tasks.filter(|task| is_needed(task.0)) {
        let pair = [&prepared[side], &prepared[1 - side]];
        let candidates = candidates[side]
            .get_or_insert_with(|| Candidates::new(pair, Relation::Covered, device));
        let cut_parts = lines::cut(pair, candidates, portion, &budget, cancel)?;
        rows.extend(cut_parts.into_iter().map(|(from, lines_and_points)| Row {
            sources: [from[side], from[1 - side]],
            piece: None,
            lines_and_points,
        }));
    }
    rows.par_sort_by_key(|row| (row.sources.map(|source| source.is_none()), row.sources));
    rows.dedup_by(|next, kept| {
        let is_same = next.sources == kept.sources;
        if is_same {
            kept.lines_and_points.append(&mut next.lines_and_points);
        }
        is_same
    });
    Ok((rows, candidates.iter().flatten().any(Candidates::are_from_backend)))
}

fn assemble(
    rows: &[Row],
    pieces: &Pieces,
    grid: &Grid,
    filter: &ResultFilter,
    cancel: &Cancel,
) -> Result<(Shapes, Vec<Sources>), OverlayError> {
    let parts = rows.par_chunks(FEATURES_PER_TASK).map(|run| {
        cancel.check()?;
        let mut all = Shapes::default();
        let rings = run.iter().filter_map(|row| Some(pieces.areas.rings(row.piece?)));
        all.reserve(rings.map(|range| range.len() + pieces.areas.node_range(range).len()).sum());
        for row in run {
            row.piece.into_iter().for_each(|at| grid.push_rings(&pieces.areas, at, &mut all));
            for (kind, points) in &row.lines_and_points {
                all.push_path(*kind, points.iter().copied());
            }
            kinds::end_feature(&mut all);
        }
        let kept: Vec<usize> = (0..run.len()).filter(|&at| filter.keeps(&all, at)).collect();
        let sources: Vec<_> = kept.iter().map(|&at| run[at].sources).collect();
        if kept.len() == run.len() {
            return Ok((all, sources));
        }
        let mut out = Shapes::default();
        for at in kept {
            out.push_paths(&all, at);
            out.end_feature(all.types()[at]);
        }
        Ok((out, sources))
    });
    let (parts, sources): (Vec<_>, Vec<_>) = parts.collect::<Result<_, OverlayError>>()?;
    Ok((Shapes::concatenated(&parts), sources.concat()))
}
