//! The room that labels have taken so far.

use std::sync::Arc;

use super::candidates::Candidate;
use super::layout::Part;

/// Taken rectangles are indexed in squares of this many pixels.
const SQUARE: f32 = 48.0;
const MAX_SQUARES_ACROSS: usize = 128;
/// Ends a square's list.
const END: u32 = u32::MAX;

/// Left, top, right and bottom, in pixels.
#[derive(Clone, Copy, Debug)]
pub(super) struct Rectangle(pub(super) [f32; 4]);

impl Rectangle {
    pub(super) fn at([x, y]: [f32; 2]) -> Self {
        Self([x, y, x, y])
    }

    pub(super) fn padded(self, by: f32) -> Self {
        let [left, top, right, bottom] = self.0;
        Self([left - by, top - by, right + by, bottom + by])
    }

    pub(super) fn moved(self, [x, y]: [f32; 2]) -> Self {
        let [left, top, right, bottom] = self.0;
        Self([left + x, top + y, right + x, bottom + y])
    }

    pub(super) fn union(self, Self(b): Self) -> Self {
        let a = self.0;
        Self([a[0].min(b[0]), a[1].min(b[1]), a[2].max(b[2]), a[3].max(b[3])])
    }

    pub(super) fn touches(&self, Self(b): &Self) -> bool {
        let a = self.0;
        (a[0] < b[2]) & (b[0] < a[2]) & (a[1] < b[3]) & (b[1] < a[3])
    }
}

/// A text on a line, with the layer that it is of.
type Said<'a> = (usize, &'a str);

/// A label's marker, icon and text, as far as they are shown.
pub(super) type Parts<T> = [Option<T>; 3];

pub(super) struct Occupied<'a> {
    /// The top left corner of the first square, and the number of columns and rows. The outermost
    /// squares also hold whatever lies beyond them.
    corner: [f32; 2],
    size: [usize; 2],
    /// Where each square's list starts in `taken`.
    squares: Vec<u32>,
    /// A rectangle, and the next entry of its square.
    taken: Vec<(Rectangle, u32)>,
    /// The labels on lines, and their positions.
    on_lines: foldhash::HashMap<Said<'a>, Vec<(&'a Candidate, [f32; 2])>>,
}

impl<'a> Occupied<'a> {
    /// Starts with no room taken, for labels whose anchors lie in `area`.
    pub(super) fn new(Rectangle([left, top, right, bottom]): Rectangle) -> Self {
        let size = [right - left, bottom - top]
            .map(|side| ((side / SQUARE) as usize + 1).min(MAX_SQUARES_ACROSS));
        let (squares, (taken, on_lines)) = (vec![END; size[0] * size[1]], Default::default());
        Self { corner: [left, top], size, squares, taken, on_lines }
    }

    fn squares_under(&self, Rectangle(sides): Rectangle) -> impl Iterator<Item = usize> + use<> {
        let ([left, top, right, bottom], columns) = (
            std::array::from_fn(|side| {
                let squares = (sides[side] - self.corner[side % 2]) / SQUARE;
                (squares as u32 as usize).min(self.size[side % 2] - 1)
            }),
            self.size[0],
        );
        (top..=bottom).flat_map(move |row| row * columns + left..=row * columns + right)
    }

    fn is_free(&self, rectangle: Rectangle) -> bool {
        self.squares_under(rectangle).all(|square| {
            let entry = |index: u32| self.taken.get(index as usize);
            let mut list = std::iter::successors(entry(self.squares[square]), |it| entry(it.1));
            !list.any(|(taken, _)| taken.touches(&rectangle))
        })
    }

    /// Takes room for a layer's candidate whose anchor is `at`, and returns the parts that are shown.
    pub(super) fn place(
        &mut self,
        (layer, candidate): (usize, &'a Candidate),
        at: [f32; 2],
        reach: f32,
    ) -> Option<Parts<&'a Arc<Part>>> {
        let laid_out = &*candidate.laid_out;
        let said = laid_out.line.as_ref().map(|_| (layer, &*laid_out.label.text));
        let repeats = |(other, [x, y]): &(&Candidate, [f32; 2])| {
            candidate.repeats(other, [x - at[0], y - at[1]])
        };
        // Most candidates in a crowd end here, before their text is shaped.
        if (laid_out.needs_anchor && !self.is_free(Rectangle::at(at)))
            || said
                .and_then(|said| self.on_lines.get(&said))
                .is_some_and(|placed| placed.iter().any(repeats))
        {
            return None;
        }
        let layout = laid_out.layout(reach);
        let fits = |part: &&Arc<Part>| {
            part.allows_overlap
                || part.rectangles.iter().all(|rectangle| self.is_free(rectangle.moved(at)))
        };
        let (icon, text) = (layout.icon.iter().find(fits), layout.texts.iter().find(fits));
        if (icon.is_none() && (layout.needs_icon || text.is_none()))
            || (text.is_none() && layout.needs_text)
            || !layout.marker.iter().all(|marker| fits(&marker))
        {
            return None;
        }
        let parts = [layout.marker.as_ref(), icon, text];
        for part in parts.iter().flatten().filter(|part| !part.ignores_placement) {
            for rectangle in part.rectangles.iter().map(|rectangle| rectangle.moved(at)) {
                self.squares_under(rectangle).for_each(|square| {
                    let next =
                        std::mem::replace(&mut self.squares[square], self.taken.len() as u32);
                    self.taken.push((rectangle, next));
                });
            }
        }
        if let Some(said) = said {
            self.on_lines.entry(said).or_default().push((candidate, at));
        }
        Some(parts)
    }
}
