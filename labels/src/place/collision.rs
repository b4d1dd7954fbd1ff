//! The room that labels have taken so far.

use std::sync::Arc;

use super::candidates::Candidate;
use super::layout::{Layout, Part};

/// Taken rectangles are indexed in squares of this many pixels.
const SQUARE: f32 = 64.0;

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
        a[0] < b[2] && b[0] < a[2] && a[1] < b[3] && b[1] < a[3]
    }

    fn squares(&self) -> impl Iterator<Item = [i32; 2]> + use<> {
        let [left, top, right, bottom] = self.0.map(|side| (side / SQUARE).floor() as i32);
        (left..=right).flat_map(move |column| (top..=bottom).map(move |row| [column, row]))
    }
}

/// A text on a line, with the layer that it is of.
type Said<'a> = (usize, &'a str);

#[derive(Default)]
pub(super) struct Occupied<'a> {
    squares: foldhash::HashMap<[i32; 2], Vec<Rectangle>>,
    /// The labels on lines, and their positions.
    on_lines: foldhash::HashMap<Said<'a>, Vec<(&'a Candidate, [f32; 2])>>,
}

impl<'a> Occupied<'a> {
    fn is_free(&self, rectangle: Rectangle) -> bool {
        let near = rectangle.squares().filter_map(|square| self.squares.get(&square));
        !near.flatten().any(|taken| taken.touches(&rectangle))
    }

    /// Takes room for a layer's candidate whose anchor is `at`, and returns the parts that are shown.
    pub(super) fn place(
        &mut self,
        (layer, candidate): (usize, &'a Candidate),
        at: [f32; 2],
        reach: f32,
    ) -> Vec<Arc<Part>> {
        let (label, said) = (&*candidate.label, (layer, &*candidate.label.text));
        let repeats = |(other, [x, y]): &(&Candidate, [f32; 2])| {
            candidate.repeats(other, [x - at[0], y - at[1]])
        };
        // Most candidates in a crowd end here, before their text is shaped.
        if (Layout::needs_anchor(label) && !self.is_free(Rectangle::at(at)))
            || self.on_lines.get(&said).is_some_and(|placed| placed.iter().any(repeats))
        {
            return Vec::new();
        }
        let layout = candidate.layout.get_or_init(|| Layout::new(candidate, reach));
        let fits = |part: &&Arc<Part>| {
            part.allows_overlap
                || part.rectangles.iter().all(|rectangle| self.is_free(rectangle.moved(at)))
        };
        let (icon, text) = (layout.icon.iter().find(fits), layout.texts.iter().find(fits));
        let needs_icon = label.icon.as_ref().is_some_and(|icon| !icon.is_optional);
        let needs_text = !label.is_optional && !label.text.trim().is_empty();
        if (icon.is_none() && (needs_icon || text.is_none()))
            || (text.is_none() && needs_text)
            || !layout.marker.iter().all(|marker| fits(&marker))
        {
            return Vec::new();
        }
        let parts: Vec<_> = layout.marker.iter().chain(icon).chain(text).cloned().collect();
        for rectangle in
            parts.iter().filter(|part| !part.ignores_placement).flat_map(|part| &part.rectangles)
        {
            let rectangle = rectangle.moved(at);
            rectangle
                .squares()
                .for_each(|square| self.squares.entry(square).or_default().push(rectangle));
        }
        if candidate.line.is_some() {
            self.on_lines.entry(said).or_default().push((candidate, at));
        }
        parts
    }
}
