//! Finds where a layer's labels could go in one cell, and keeps only the few that have a chance.

use std::cmp::Reverse;
use std::sync::Arc;

use tilery_geo::Bounds;
use tilery_vector::{PathKind, Point, Shapes};

use super::grid::{Cell, LabelGrid};
use super::interior::Interior;
use super::join::{Piece, Pieces};
use super::laid_out::{KeptLayer, LaidOut};
use super::track::{Track, length};
use crate::{Label, Placement};

/// The side in pixels of the squares that candidates are thinned in, and how many each keeps: where
/// labels collide, and where they may overlap.
const THINNING: [(f64, usize); 2] = [(16.0, MAX_IN_SQUARE), (4.0, 1)];
const MAX_IN_SQUARE: usize = 2;
/// The pixels between labels along a line, unless a style says.
const SPACING: f64 = 320.0;
const MIN_SPACING: f64 = 16.0;
/// Each label on a line has this many positions to try, between which a bend or another label may decide.
const TRIES: i64 = 8;
/// A text is not repeated within this fraction of its spacing, even for another feature.
const REPEAT_FRACTION: f64 = 0.7;
/// A line that is shorter than this many pixels has room for nothing.
const MIN_LENGTH: f64 = 8.0;
/// A line is looked for in up to this many copies of the world.
const MAX_COPIES: usize = 8;

/// Orders a layer's candidates. The least is placed first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank {
    priority: Reverse<i64>,
    /// A polygon's area, or a line's length.
    size: Reverse<i64>,
    /// The feature's place in its layer.
    position: u64,
    /// How many tries the site is from the best place on its line.
    detour: i64,
    /// The bits of the anchor, which tell a feature's sites apart.
    site: [u64; 2],
}

/// An integer that sorts as a number does. NaN is the least.
fn sortable(number: f64) -> i64 {
    let bits = if number.is_nan() { f64::NEG_INFINITY } else { number + 0.0 }.to_bits() as i64;
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

/// A place on a line.
#[derive(Clone, Debug)]
pub(super) struct LineSite {
    pub(super) track: Arc<Track>,
    /// The distance along the track.
    pub(super) along: f64,
    /// The pixels within which the same text is not placed again.
    repeat_distance: f32,
}

/// A label at one place where it could go.
#[derive(Clone, Debug)]
pub(super) struct Candidate {
    pub(super) rank: Rank,
    pub(super) anchor: Point,
    pub(super) laid_out: Arc<LaidOut>,
}

impl Candidate {
    /// Whether another label of the layer, at `offset` pixels, says the same too near on a line.
    pub(super) fn repeats(&self, other: &Self, offset: [f32; 2]) -> bool {
        let is_near = |line: &LineSite| offset[0].hypot(offset[1]) < line.repeat_distance;
        let is_same_feature = self.rank.position == other.rank.position;
        let LaidOut { label, line, .. } = &*self.laid_out;
        line.as_ref().is_some_and(is_near)
            && label.text == other.laid_out.label.text
            && (is_same_feature || !label.text.is_empty())
    }

    pub(super) fn bytes(&self) -> usize {
        size_of::<Self>() + self.laid_out.bytes()
    }
}

/// One layer's candidates in one cell, in order of rank.
#[derive(Debug, Default)]
pub struct Candidates(pub(super) Vec<Candidate>);

impl Candidates {
    /// The number of candidates.
    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// About the memory that they hold, in bytes.
    pub fn bytes(&self) -> usize {
        self.0.iter().map(Candidate::bytes).sum()
    }
}

/// A feature that is being added, and its label once a site has needed that.
struct Subject<F> {
    rank: Rank,
    label: std::cell::LazyCell<Option<Arc<LaidOut>>, F>,
}

/// Collects a layer's candidates in one cell, in memory that does not grow with the number of features.
/// The result does not depend on the order in which they come.
#[derive(Debug)]
pub struct Gatherer {
    grid: LabelGrid,
    cell: Cell,
    /// The cell's north-west corner.
    corner: Point,
    placement: Placement,
    thinning: (f64, usize),
    /// The best candidates in each square, in order.
    squares: foldhash::HashMap<[i32; 2], [Option<Candidate>; MAX_IN_SQUARE]>,
    pieces: Pieces,
}

impl Gatherer {
    /// Features are gathered this many pixels beyond the cell, so that a line's label can cross a side.
    pub const MARGIN: f64 = 48.0;

    /// Starts with no candidates.
    pub fn new(grid: &LabelGrid, cell: Cell, placement: Placement, allows_overlap: bool) -> Self {
        let (bounds, thinning) = (grid.bounds(cell), THINNING[usize::from(allows_overlap)]);
        let (corner, squares) = ([bounds.west, bounds.north], foldhash::HashMap::default());
        Self { grid: *grid, cell, corner, placement, thinning, squares, pieces: Pieces::default() }
    }

    /// Adds a feature, in the grid's CRS. `position` is its place in the layer, and a higher `priority` wins.
    /// `label` is called only if the feature has a chance.
    pub fn add(
        &mut self,
        (shapes, feature): (&Shapes, usize),
        kept: Option<KeptLayer>,
        (priority, position): (f64, u64),
        label: impl FnOnce() -> Option<Label>,
    ) {
        let (priority, size) = (Reverse(sortable(priority)), Reverse(0));
        let (key, geometry) = (kept.map(|kept| (kept, feature)), kept.map(|kept| kept.geometry));
        let subject = Subject {
            rank: Rank { priority, size, position, detour: 0, site: [0; 2] },
            label: std::cell::LazyCell::new(|| LaidOut::of_feature(key, label)),
        };
        let (paths, pixel) = (shapes.paths(feature), self.grid.pixel());
        let of_kind = |wanted: PathKind| {
            paths.clone().filter(move |path| path.0 == wanted).map(|path| path.1)
        };
        let lines = paths.clone().filter(|path| path.0 != PathKind::Points).map(|path| path.1);
        match self.placement {
            Placement::Line { .. } => lines.for_each(|line| self.add_piece(&subject, line)),
            Placement::LineCentre => lines.for_each(|line| _ = self.add_line(&subject, line, None)),
            _ if let Some(interior) = Interior::of((shapes, feature), geometry, pixel) => {
                self.add_site(&subject, interior.point, (interior.area, 0), None);
            }
            Placement::Auto if lines.clone().next().is_some() => {
                lines.for_each(|line| self.add_piece(&subject, line));
            }
            _ if let Some((length, point)) =
                lines.map(middle).max_by(|a, b| a.0.total_cmp(&b.0)) =>
            {
                self.add_site(&subject, point, (length, 0), None);
            }
            _ => {
                for &point in of_kind(PathKind::Points).flatten() {
                    self.add_site(&subject, point, (0.0, 0), None);
                }
            }
        }
    }

    /// The pixels from one label to the next along a line.
    fn spacing(&self) -> f64 {
        match self.placement {
            Placement::Line { spacing } => f64::from(spacing).max(MIN_SPACING),
            _ => SPACING,
        }
    }

    /// Adds the sites of a line, and keeps it for joining if it is short and near the cell.
    fn add_piece<F: FnOnce() -> Option<Arc<LaidOut>>>(
        &mut self,
        subject: &Subject<F>,
        line: &[Point],
    ) {
        let total = self.add_line(subject, line, Some(self.spacing()));
        let near = self.grid.padded(&self.grid.bounds(self.cell), Self::MARGIN);
        let is_near = |bounds: Bounds| {
            (bounds.west <= near.east && near.west <= bounds.east)
                && (bounds.south <= near.north && near.south <= bounds.north)
        };
        if total > 0.0
            && total < self.spacing()
            && Bounds::around(line.iter().map(|&point| point.into())).is_some_and(is_near)
        {
            let rank = Rank { site: line[0].map(f64::to_bits), ..subject.rank };
            self.pieces.add(line, rank, || (*subject.label).clone());
        }
    }

    /// Adds the sites of a line that is labelled every `spacing` pixels, or else at its middle. Returns its
    /// length in pixels.
    fn add_line<F: FnOnce() -> Option<Arc<LaidOut>>>(
        &mut self,
        subject: &Subject<F>,
        line: &[Point],
        spacing: Option<f64>,
    ) -> f64 {
        let (grid, corner) = (self.grid, self.corner);
        let in_pixels =
            |shift: f64| line.iter().map(move |&[x, y]| grid.offset(corner, [x + shift, y]));
        // Measured from the line's own start, so that every cell gets the same number.
        let total = length(line.iter().map(|&point| grid.offset(line[0], point)));
        if total < MIN_LENGTH || !total.is_finite() {
            return total;
        }
        let (bounds, reach) = (grid.bounds(self.cell), f64::from(grid.reach()));
        let [width, height] = grid.offset(corner, [bounds.east, bounds.south]);
        let labels = spacing.map_or(1.0, |spacing| (total / spacing).round().max(1.0));
        let step = total / labels / TRIES as f64;
        let repeat_distance = (REPEAT_FRACTION * spacing.unwrap_or(0.0)).min(reach) as f32;
        let copies = grid.period().map_or((0.0, 0..=0), |period| {
            let xs = || line.iter().map(|point| point[0]);
            let (west, east) =
                (xs().fold(f64::INFINITY, f64::min), xs().fold(f64::NEG_INFINITY, f64::max));
            let first = ((bounds.west - east) / period).ceil() as i32;
            (period, first..=((bounds.east - west) / period).floor() as i32)
        });
        for shift in copies.1.take(MAX_COPIES).map(|copy| f64::from(copy) * copies.0) {
            let near = [[-reach; 2], [width + reach, height + reach]];
            for track in Track::within(in_pixels(shift), near).into_iter().map(Arc::new) {
                let [start, end] = track.span_of_line();
                for index in (start / step).ceil() as i64..(end / step).ceil() as i64 {
                    let (along, detour) =
                        (track.distance_at(index as f64 * step), (index % TRIES - TRIES / 2).abs());
                    let ([x, y], pixel) = (track.point(along), grid.pixel());
                    let is_inside = (0.0..width).contains(&x) && (0.0..=height).contains(&y);
                    if is_inside && (spacing.is_some() || detour == 0) {
                        let site = LineSite { track: Arc::clone(&track), along, repeat_distance };
                        let anchor = [corner[0] + x * pixel[0], corner[1] - y * pixel[1]];
                        self.add_site(subject, anchor, (total, detour), Some(site));
                    }
                }
            }
        }
        total
    }

    fn add_site<F: FnOnce() -> Option<Arc<LaidOut>>>(
        &mut self,
        subject: &Subject<F>,
        point: Point,
        (size, detour): (f64, i64),
        line: Option<LineSite>,
    ) {
        let Some(anchor) = self.grid.in_cell(self.cell, point) else { return };
        let (size, site) = (Reverse(sortable(size)), anchor.map(f64::to_bits));
        let rank = Rank { size, detour, site, ..subject.rank };
        self.offer(anchor, rank, || {
            let around_point = (*subject.label).as_ref()?;
            let laid_out = match line {
                Some(_) => LaidOut::new(Arc::clone(&around_point.label), line),
                None => Arc::clone(around_point),
            };
            Some(Candidate { rank, anchor, laid_out })
        });
    }

    /// Keeps a candidate if it is among the best in its square.
    fn offer(&mut self, anchor: Point, rank: Rank, candidate: impl FnOnce() -> Option<Candidate>) {
        let (side, capacity) = self.thinning;
        let square = self.grid.offset(self.corner, anchor).map(|pixels| (pixels / side) as i32);
        let best = &mut self.squares.entry(square).or_default()[..capacity];
        let place = best.iter().flatten().filter(|other| other.rank < rank).count();
        if place < capacity
            && let Some(candidate) = candidate()
        {
            best[capacity - 1] = Some(candidate);
            best[place..].rotate_right(1);
        }
    }

    /// Adds the candidates that another gatherer has found for the same cell.
    pub fn merge(&mut self, other: Self) {
        self.pieces.merge(other.pieces);
        for candidate in other.squares.into_values().flatten().flatten() {
            self.offer(candidate.anchor, candidate.rank, || Some(candidate));
        }
    }

    /// The candidates that are left.
    pub fn finish(mut self) -> Candidates {
        for Piece { points, rank, laid_out } in std::mem::take(&mut self.pieces).joined() {
            let subject = Subject { rank, label: std::cell::LazyCell::new(|| Some(laid_out)) };
            self.add_line(&subject, &points, Some(self.spacing()));
        }
        let mut candidates: Vec<_> = self.squares.into_values().flatten().flatten().collect();
        candidates.sort_unstable_by_key(|candidate| candidate.rank);
        Candidates(candidates)
    }
}

/// A line's length, and the point half way along it.
fn middle(line: &[Point]) -> (f64, Point) {
    let total = length(line.iter().copied());
    let mut left = total / 2.0;
    for edge in line.windows(2) {
        let length = length(edge.iter().copied());
        if left < length {
            return (
                total,
                [0, 1].map(|axis| edge[0][axis] + (edge[1][axis] - edge[0][axis]) * left / length),
            );
        }
        left -= length;
    }
    (total, line[0])
}
