//! Wraps a paragraph into lines of about equal width.

use unicode_bidi::ParagraphBidiInfo;
use unicode_script::{Script, UnicodeScript};

use super::fonts::FontStack;
use super::shape::{Line, is_attached, shaped};

/// Shapes a paragraph as the fewest lines whose mean width is within `max_width` ems. Words are not split.
pub(super) fn wrapped(
    text: &str,
    fonts: &FontStack,
    (max_width, spacing): (f32, f32),
) -> Vec<Line> {
    let paragraph = ParagraphBidiInfo::new(text, None);
    let whole = shaped(&paragraph, 0..text.len(), fonts, spacing);
    if whole.width <= max_width {
        return vec![whole];
    }
    let width_before = |end: usize| {
        let before = whole.glyphs.iter().filter(|glyph| glyph.cluster < end);
        (end, before.map(|glyph| glyph.advance).sum::<f32>())
    };
    let pairs = text.chars().zip(text.char_indices().skip(1));
    let inner =
        pairs.filter(|&(before, (_, after))| may_break(before, after)).map(|(_, (at, _))| at);
    let breaks: Vec<_> =
        [0].into_iter().chain(inner).chain([text.len()]).map(width_before).collect();
    let target = whole.width / (whole.width / max_width).ceil();
    // For each break, the least raggedness of the lines up to it, and the break before it there.
    let mut best = vec![(0.0_f32, 0)];
    for (end, &(_, right)) in breaks.iter().enumerate().skip(1) {
        let cost =
            |start: usize| (best[start].0 + (right - breaks[start].1 - target).powi(2), start);
        best.push((0..end).map(cost).min_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default());
    }
    let (mut lines, mut end) = (Vec::new(), breaks.len() - 1);
    while end > 0 {
        let start = breaks[best[end].1].0;
        let length = text[start..breaks[end].0].trim_end().len();
        lines.push(shaped(&paragraph, start..start + length, fonts, spacing));
        end = best[end].1;
    }
    lines.reverse();
    lines
}

/// Whether a line may end between two characters. Chinese and Japanese have no spaces.
fn may_break(before: char, after: char) -> bool {
    let is_ideographic = |character: char| {
        matches!(character.script(), Script::Han | Script::Hiragana | Script::Katakana)
    };
    let ends_word = matches!(before, ' ' | '\u{200b}' | '\u{3000}' | '・' | '、')
        || (matches!(before, '-' | '‐' | '–' | '/') && after.is_alphabetic());
    after != ' '
        && !is_attached(after)
        && (ends_word || (is_ideographic(before) && is_ideographic(after)))
}
