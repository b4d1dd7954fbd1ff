//! Decides which labels are shown, and where.
//!
//! Placing labels one by one in order of priority makes each depend on all before it. So a cell does that
//! only for its own candidates and those near it, and keeps its own results. Two cells then rarely disagree,
//! and where their labels do meet, the one of lower priority is dropped.

mod candidates;
mod collision;
mod grid;
mod interior;
mod join;
mod laid_out;
mod layout;
mod track;

use std::sync::{Arc, OnceLock};

use tilery_geo::Bounds;
use tilery_render::Stamp;
use tilery_vector::Point;

use self::candidates::Candidate;
pub use self::candidates::{Candidates, Gatherer};
use self::collision::{Occupied, Parts, Rectangle};
pub use self::grid::{Cell, LabelGrid};
pub use self::laid_out::KeptLayer;
use self::layout::Part;

/// About the bytes of a placed label's glyph, with its share of bitmaps.
const GLYPH_BYTES: usize = 256;

/// A vector turned by radians: clockwise if y is downwards.
pub(crate) fn turned([x, y]: [f32; 2], angle: f32) -> [f32; 2] {
    let (sin, cos) = angle.sin_cos();
    [x * cos - y * sin, x * sin + y * cos]
}

/// One layer's candidates in a cell that is being placed, or in one beside it.
#[derive(Debug)]
pub struct Nearby {
    /// The layer's place from the bottom up. A higher layer's labels are placed first.
    pub layer: usize,
    /// The candidates.
    pub candidates: Arc<Candidates>,
    /// The distance along x to the copy of the world in which their cell is near.
    pub shift: f64,
    /// Whether they are those of the cell that is being placed.
    pub is_own: bool,
}

/// A label that has room, as far as its own cell can tell.
#[derive(Debug)]
pub struct PlacedLabel {
    layer: usize,
    candidate: Candidate,
    parts: Parts<Arc<Part>>,
    /// The pixels around the anchor that the label takes up or may draw.
    extent: Rectangle,
    /// The same in the CRS.
    pub bounds: Bounds,
    /// Whether it is shown, once [`PlacedCell::displaces`] has been asked of the cells near it.
    pub is_shown: OnceLock<bool>,
}

impl PlacedLabel {
    /// The point that the label's stamps are drawn around.
    pub fn anchor(&self) -> Point {
        self.candidate.anchor
    }

    /// Orders labels from the bottom up, so that of two which may overlap the more important is on top.
    pub fn drawing_order(&self, other: &Self) -> std::cmp::Ordering {
        precedence((other.layer, &other.candidate), (self.layer, &self.candidate))
    }

    fn parts(&self) -> impl Iterator<Item = &Arc<Part>> {
        self.parts.iter().flatten()
    }

    /// Whether the stamps have been made.
    pub fn has_stamps(&self) -> bool {
        self.parts().all(|part| part.stamp.get().is_some())
    }

    /// The icon and the text. `pixel_ratio` must be the same for all labels from one set of candidates.
    pub fn stamps(&self, pixel_ratio: f32) -> impl Iterator<Item = &Arc<Stamp>> {
        self.parts().filter_map(move |part| part.stamp(&self.candidate.laid_out.label, pixel_ratio))
    }
}

/// Which of two candidates is placed first, given their layers.
fn precedence(a: (usize, &Candidate), b: (usize, &Candidate)) -> std::cmp::Ordering {
    b.0.cmp(&a.0).then_with(|| a.1.rank.cmp(&b.1.rank))
}

/// The labels that are anchored in one cell.
#[derive(Debug, Default)]
pub struct PlacedCell {
    /// The labels, in the order that they were placed in.
    pub labels: Vec<PlacedLabel>,
    /// A bounding box around all of them.
    drawn: Option<Bounds>,
}

impl PlacedCell {
    /// Places a cell's labels, given the candidates of every layer in and around it.
    pub fn new(grid: &LabelGrid, cell: Cell, nearby: &[Nearby]) -> Self {
        let (bounds, mut queue) = (grid.bounds(cell), Vec::new());
        let (near, corner) = (grid.within_reach(&bounds), [bounds.west, bounds.north]);
        for group in nearby {
            for candidate in &group.candidates.0 {
                let [x, y] = [candidate.anchor[0] + group.shift, candidate.anchor[1]];
                if (near.west..near.east).contains(&x) && (near.south..near.north).contains(&y) {
                    queue.push((group, candidate, grid.offset(corner, [x, y]).map(|it| it as f32)));
                }
            }
        }
        queue.sort_by(|a, b| {
            precedence((a.0.layer, a.1), (b.0.layer, b.1)).then(b.0.is_own.cmp(&a.0.is_own))
        });
        let [top_left, bottom_right] = [[near.west, near.north], [near.east, near.south]]
            .map(|point| Rectangle::at(grid.offset(corner, point).map(|it| it as f32)));
        let (mut occupied, mut labels) = (Occupied::new(top_left.union(bottom_right)), Vec::new());
        // What is placed after the cell's own last candidate cannot change its labels.
        queue.truncate(queue.iter().rposition(|entry| entry.0.is_own).map_or(0, |last| last + 1));
        for (group, candidate, at) in queue {
            let placed = occupied.place((group.layer, candidate), at, grid.reach());
            let Some(parts) = placed.filter(|_| group.is_own) else { continue };
            let extents = parts.iter().flatten().map(|part| part.extent);
            if let Some(extent) = extents.reduce(Rectangle::union) {
                labels.push(PlacedLabel {
                    layer: group.layer,
                    candidate: candidate.clone(),
                    parts: parts.map(Option::<&Arc<Part>>::cloned),
                    extent,
                    bounds: grid.around(candidate.anchor, extent.0),
                    is_shown: OnceLock::new(),
                });
            }
        }
        let drawn = labels.iter().map(|label| label.bounds).reduce(|a, b| a.union(&b));
        Self { labels, drawn }
    }

    /// Whether one of these labels, moved by `shift` along x, takes the room of a label of another cell.
    pub fn displaces(&self, grid: &LabelGrid, shift: f64, label: &PlacedLabel) -> bool {
        let is_on_line = label.candidate.laid_out.line.is_some();
        let window = label.bounds.moved(-shift);
        if !is_on_line && self.drawn.is_none_or(|drawn| drawn.intersection(&window).is_none()) {
            return false;
        }
        let earlier = self.labels.partition_point(|other| other.drawing_order(label).is_gt());
        self.labels[..earlier].iter().any(|other| {
            let [x, y] = other.anchor();
            let offset = grid.offset(label.anchor(), [x + shift, y]).map(|it| it as f32);
            let meet = |own: &Arc<Part>| other.parts().any(|part| own.is_blocked_by(part, offset));
            (is_on_line
                && other.layer == label.layer
                && label.candidate.repeats(&other.candidate, offset))
                || (other.extent.moved(offset).touches(&label.extent) && label.parts().any(meet))
        })
    }

    /// About the memory that the cell holds once its labels are drawn, in bytes.
    pub fn bytes(&self) -> usize {
        let bytes = |label: &PlacedLabel| {
            size_of::<PlacedLabel>()
                + label.candidate.bytes()
                + GLYPH_BYTES * label.candidate.laid_out.label.text.len()
        };
        self.labels.iter().map(bytes).sum()
    }
}
