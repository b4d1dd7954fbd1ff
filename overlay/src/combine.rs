//! Overlay of two layers, from features to features.

use rayon::prelude::*;
use tilery_geo::Bounds;
use tilery_vector::{Shapes, count_hidden, touches};

use crate::figures::IndexedFeatures;
use crate::frame::Frame;
use crate::grid::Grid;
use crate::ground::Ground;
use crate::kinds::{self, Kinds};
use crate::layer::Layer;
use crate::limits::Budget;
use crate::lines::{self, Paths, Share};
use crate::rect::{Rect, Rects};
use crate::{
    Cancel, Cut, Operation, Options, Outcome, OverlayBackend, OverlayError, Pieces, Predicate,
    Side, Sources, cpu, fields, join, paths,
};

/// The result features that make a task worth handing to another thread.
const FEATURES_PER_TASK: usize = 128;

/// Combines two layers, in the left one's system. The same input always gives the same result.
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
    check_shown(left, right, options)?;
    cancel.check()?;
    if left.crs != right.crs {
        cancel.take(right.shapes.bytes())?;
    }
    let frame = Frame::new((left.shapes, left.crs), (right.shapes, right.crs));
    let windows = options.within.map(|Bounds { west, south, east, north }| {
        frame.copies(Rect { least: [west, south], most: [east, north] })
    });
    let mut is_wanted = wanted(&frame, windows.as_deref(), options);
    if let Some(takes_part) = &options.left_features {
        is_wanted[0].iter_mut().zip(&**takes_part).for_each(|(wanted, passes)| *wanted &= passes);
    }
    // The grid depends on the whole layers, so a feature is the same in every box that it touches.
    let grid = Grid::covering(frame.extent);
    let layer = |side: usize| Layer::new(&frame, side, &is_wanted[side], grid, cancel);
    let layers = rayon::join(|| layer(0), || layer(1));
    let layers = [layers.0?, layers.1?];
    let ground = (options.min_area > 0.0).then(|| Ground::new(left.crs));
    let sieve = Sieve { windows, ground, min_area: options.min_area };
    let ((shapes, sources), on_device) = if options.operation == Operation::Join {
        (joined(&layers, &is_wanted[0], options, &sieve, cancel)?, false)
    } else {
        let kinds = [left, right].map(|side| Kinds::of(side.shapes.path_kinds()));
        let (pieces, on_device) = cut_polygons(&layers, kinds, options, device, cancel)?;
        let rows = rows(&layers, kinds, &pieces, options, cancel)?;
        (assemble(&rows, &pieces, &grid, &sieve, cancel)?, on_device)
    };
    if shapes.points().len() > options.most_points {
        return Err(OverlayError::too_many_points(options.most_points));
    }
    let fields = fields::of_sources([left.fields, right.fields], options, &sources, cancel)?;
    let (repaired, lease) = (layers.map(|at| at.repaired), cancel.settle(&shapes, &fields));
    Ok(Outcome { shapes, fields, sources, repaired, on_device, lease })
}

/// A whole result that holds the right layer must not lose any of it.
fn check_shown(left: Side, right: Side, options: &Options) -> Result<(), OverlayError> {
    if options.within.is_some() || !options.operation.cuts().contains(&Cut::RightOutside) {
        return Ok(());
    }
    match count_hidden(right.shapes, right.crs, left.crs) {
        0 => Ok(()),
        count => Err(OverlayError::Unsuitable(format!(
            "the result is in the left layer's coordinate system, which cannot show all of {count} \
             of the right layer's features; swap the layers, or give a bbox"
        ))),
    }
}

/// Which features of each side can matter to the results that touch a window.
fn wanted(frame: &Frame, windows: Option<&[Rect<f64>]>, options: &Options) -> [Vec<bool>; 2] {
    let is_seen = |rect: &Rect<f64>| windows.is_none_or(|all| all.iter().any(|at| at.meets(rect)));
    let seen = [0, 1].map(|side| frame.rects[side].iter().map(is_seen).collect::<Vec<_>>());
    if windows.is_none() {
        return seen;
    }
    let cuts = options.operation.cuts();
    // Anything but a shared piece also depends on neighbours that are out of sight.
    let has_neighbours = [cuts.contains(&Cut::RightOutside), cuts != [Cut::Pair]];
    [0, 1].map(|side| {
        let own = &frame.rects[side];
        if side == 1 && cuts.is_empty() && options.predicate == Predicate::Disjoint {
            return vec![true; own.len()];
        }
        if !has_neighbours[side] {
            return seen[side].clone();
        }
        let others = frame.rects[1 - side].iter().zip(&seen[1 - side]).filter(|other| *other.1);
        let others = Rects::new(others.map(|other| *other.0).collect());
        let reach = others.all.iter().copied().fold(Rect::EMPTY, Rect::union);
        let is_neighbour = |rect: &Rect<f64>| reach.meets(rect) && !others.meeting(rect).is_empty();
        let matters = |(&rect, &is_seen): (&Rect<f64>, &bool)| {
            is_seen || frame.copies(rect).iter().any(is_neighbour)
        };
        own.par_iter().zip(&seen[side]).map(matters).collect()
    })
}

/// Which results to keep.
struct Sieve {
    windows: Option<Vec<Rect<f64>>>,
    ground: Option<Ground>,
    min_area: f64,
}

impl Sieve {
    fn keeps(&self, shapes: &Shapes, feature: usize) -> bool {
        let is_seen = |windows: &Vec<Rect<f64>>| {
            let own = Rect::around(paths::points_of(shapes, feature));
            windows.iter().any(|at| at.meets(&own) && touches(shapes, feature, &at.bounds()))
        };
        let area = || self.ground.as_ref()?.area(shapes, feature);
        self.windows.as_ref().is_none_or(is_seen) && area().is_none_or(|at| at >= self.min_area)
    }
}

fn joined(
    layers: &[Layer; 2],
    is_wanted: &[bool],
    options: &Options,
    sieve: &Sieve,
    cancel: &Cancel,
) -> Result<(Shapes, Vec<Sources>), OverlayError> {
    let [left, right] = layers.each_ref().map(Layer::valid_shapes);
    let is_kept = |&at: &u32| is_wanted[at as usize] && sieve.keeps(&left, at as usize);
    let kept: Vec<u32> = (0..left.len() as u32).into_par_iter().filter(is_kept).collect();
    let sources = join::join(
        [&IndexedFeatures::new(&left), &IndexedFeatures::new(&right)],
        &kept,
        options,
        cancel,
    )?;
    let parts = sources.par_chunks(FEATURES_PER_TASK).map(|run| {
        let mut out = Shapes::default();
        for feature in run.iter().filter_map(|sources| sources[0]) {
            out.push_paths(&left, feature as usize);
            out.end_feature(left.types()[feature as usize]);
        }
        out
    });
    Ok((Shapes::concatenated(&parts.collect::<Vec<_>>()), sources))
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
    let most_points = options.most_points.min(Shapes::MAX_POINTS);
    if let Some(device) = device.filter(|_| !left.nodes.is_empty() && !right.nodes.is_empty())
        && let Some(pieces) = device.cut(left, right, cuts, most_points, cancel)?
    {
        return Ok((pieces, true));
    }
    Ok((cpu::cut(left, right, cuts, most_points, cancel)?, false))
}

/// A result feature.
struct Row {
    sources: Sources,
    piece: Option<usize>,
    lines_and_points: Paths,
}

/// The result features in order: the polygon pieces, joined by those of lines and points.
fn rows(
    layers: &[Layer; 2],
    kinds: [Kinds; 2],
    pieces: &Pieces,
    options: &Options,
    cancel: &Cancel,
) -> Result<Vec<Row>, OverlayError> {
    let of_piece = |(at, &sources)| Row { sources, piece: Some(at), lines_and_points: Vec::new() };
    let mut rows: Vec<Row> = pieces.sources.iter().enumerate().map(of_piece).collect();
    if !kinds.iter().any(|kinds| kinds.has_lines_or_points()) {
        return Ok(rows);
    }
    let shapes = layers.each_ref().map(Layer::valid_shapes);
    let figures = shapes.each_ref().map(|shapes| IndexedFeatures::new(shapes));
    let budget = Budget::new(options.most_points, cancel);
    budget.spend(pieces.areas.nodes.len())?;
    // Identity only splits the left features, so the right layer's lines and points have no place.
    let is_mutual =
        options.operation != Operation::Identity && (kinds[0].polygons || kinds[0].is_empty());
    let tasks = options.operation.cuts().iter().flat_map(|cut| match cut {
        Cut::Pair => &[(0, Share::Each), (1, Share::Each)][..],
        Cut::LeftInside => &[(0, Share::Inside)],
        Cut::LeftOutside => &[(0, Share::Outside)],
        Cut::RightOutside => &[(1, Share::Outside)],
    });
    for &(side, share) in tasks.filter(|task| task.0 == 0 || is_mutual) {
        let made = lines::cut(&figures[side], &figures[1 - side], share, &budget, cancel)?;
        rows.extend(made.into_iter().map(|(from, lines_and_points)| Row {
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
    Ok(rows)
}

fn assemble(
    rows: &[Row],
    pieces: &Pieces,
    grid: &Grid,
    sieve: &Sieve,
    cancel: &Cancel,
) -> Result<(Shapes, Vec<Sources>), OverlayError> {
    let parts = rows.par_chunks(FEATURES_PER_TASK).map(|run| {
        cancel.check()?;
        let mut all = Shapes::default();
        let rings = run.iter().filter_map(|row| Some(pieces.areas.rings(row.piece?)));
        all.reserve(rings.map(|own| own.len() + pieces.areas.node_range(own).len()).sum());
        for row in run {
            row.piece.into_iter().for_each(|at| grid.push_rings(&pieces.areas, at, &mut all));
            for (kind, points) in &row.lines_and_points {
                all.push_path(*kind, points.iter().copied());
            }
            kinds::end_feature(&mut all);
        }
        let kept: Vec<usize> = (0..run.len()).filter(|&at| sieve.keeps(&all, at)).collect();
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
