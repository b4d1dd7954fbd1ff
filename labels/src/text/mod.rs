//! Text to glyphs, and glyphs to bitmaps.

mod fonts;
mod glyph;
mod shape;
mod wrap;

use std::sync::{Arc, LazyLock};

use tilery_render::{Ink, Rgba, Stamp};

use self::fonts::FontStack;
pub use self::fonts::{fonts_identity, has_font, use_fonts};
pub(crate) use self::glyph::GlyphPose;
pub(crate) use self::shape::Line;
use crate::Label;
use crate::memo::Memo;

const CACHE_BYTES: usize = 32 << 20;
/// Longer text is cut short, with an ellipsis.
const MAX_CHARACTERS: usize = 160;
/// A baseline lies this many ems below the middle of its line, which centres capitals and digits.
pub(crate) const BASELINE: f32 = 0.35;

/// A text, its fonts, and the bits of its width and its letter spacing.
type Key = (String, Arc<[String]>, u32, u32);

/// A label's text as lines of glyphs, wrapped at about `max_width` ems. It is the same at every size.
pub(crate) fn lines(label: &Label, max_width: f32) -> Arc<[Line]> {
    static TEXTS: LazyLock<Memo<Key, Arc<[Line]>>> = LazyLock::new(|| Memo::new(CACHE_BYTES));
    let (text, spacing) = (tidied(&label.text), label.letter_spacing);
    TEXTS.get(
        (text.clone(), Arc::clone(&label.font), max_width.to_bits(), spacing.to_bits()),
        || {
            let fonts = FontStack::new(&label.font);
            let paragraphs =
                text.lines().map(|text| wrap::wrapped(text, &fonts, (max_width, spacing)));
            let lines: Arc<[Line]> = paragraphs.flatten().collect();
            let bytes = lines.iter().map(|line| size_of::<Line>() + size_of_val(&line.glyphs[..]));
            let bytes = text.len() + bytes.sum::<usize>();
            (lines, bytes)
        },
    )
}

/// Text with single spaces between its words, no empty lines and no other control characters.
fn tidied(text: &str) -> String {
    let mut characters = text.trim().chars();
    let mut start: String = characters.by_ref().take(MAX_CHARACTERS).collect();
    start.extend(characters.next().map(|_| '…'));
    let line = |line: &str| {
        let words = line.split(|letter: char| letter == ' ' || letter.is_control());
        words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
    };
    let lines = start.split(['\n', '\r', '\u{2028}', '\u{2029}']).map(line);
    lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n")
}

/// One line of text in the default font, for a legend.
#[derive(Debug)]
pub struct TextLine {
    lines: Arc<[Line]>,
    size: f32,
}

impl TextLine {
    /// Shapes text at a size in pixels.
    pub fn new(text: &str, size: f32) -> Self {
        let label = Label { text: text.replace(['\n', '\r'], " "), ..Label::default() };
        Self { lines: lines(&label, f32::INFINITY), size }
    }

    /// The width in pixels.
    pub fn width(&self) -> f32 {
        self.lines.first().map_or(0.0, |line| line.width * self.size)
    }

    /// The text, with its origin at the middle of its left side.
    pub fn stamp(&self, colour: Rgba) -> Stamp {
        let baseline = (BASELINE * self.size).round();
        let glyphs = self.lines.iter().take(1).flat_map(|line| &line.glyphs).map(|glyph| {
            let at = [glyph.x * self.size, baseline + glyph.y * self.size];
            GlyphPose { glyph: *glyph, at, angle: 0.0 }.piece((self.size, 0.0), 1.0)
        });
        let ink = Ink::Text { fill: colour, halo: [0; 4] };
        Stamp::new(ink, glyphs.collect(), [i32::MIN, i32::MIN, i32::MAX, i32::MAX])
    }
}
