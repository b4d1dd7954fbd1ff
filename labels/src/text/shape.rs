//! Shapes one line of text: it is ordered by the bidirectional algorithm, cut into runs of one script and
//! one font, and each run is given to `harfrust`.

use std::ops::Range;

use harfrust::{Buffer, Direction, ShapeOptions, ShaperFont, Tag};
use unicode_bidi::{BidiClass, ParagraphBidiInfo, bidi_class};
use unicode_script::{Script, UnicodeScript};

use super::fonts::{Face, FontStack};

/// A glyph in its line. Lengths are in ems, to the right of the line's start and below its baseline.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Glyph {
    pub(super) face: &'static Face,
    pub(super) id: u32,
    pub(crate) x: f32,
    pub(crate) y: f32,
    /// The middle of its cluster. On a curve a letter and its marks turn together around that.
    pub(crate) pivot: f32,
    pub(super) advance: f32,
    /// The offset in the text of its cluster's first byte.
    pub(super) cluster: usize,
}

/// Glyphs from left to right.
#[derive(Debug, Default)]
pub(crate) struct Line {
    pub(crate) glyphs: Vec<Glyph>,
    /// The width in ems.
    pub(crate) width: f32,
}

/// Some text of one script in one font.
struct Run {
    bytes: Range<usize>,
    script: Script,
    face: &'static Face,
}

/// Shapes some bytes of a paragraph, with `spacing` more ems between letters.
pub(super) fn shaped(
    paragraph: &ParagraphBidiInfo<'_>,
    bytes: Range<usize>,
    fonts: &FontStack,
    spacing: f32,
) -> Line {
    let (mut line, mut last_spacing) = (Line::default(), 0.0);
    if bytes.is_empty() {
        return line;
    }
    let (levels, directed) = paragraph.visual_runs(bytes);
    for bytes in directed {
        let is_rtl = levels[bytes.start].is_rtl();
        let mut runs = font_runs(paragraph.text, bytes, fonts);
        if is_rtl {
            runs.reverse();
        }
        for run in runs {
            // Spacing would part letters that are joined.
            last_spacing = if is_rtl { 0.0 } else { spacing };
            line.append(paragraph.text, &run, is_rtl, last_spacing);
        }
    }
    line.width -= last_spacing;
    line
}

impl Line {
    fn append(&mut self, text: &str, run: &Run, is_rtl: bool, spacing: f32) {
        let direction = if is_rtl { Direction::RightToLeft } else { Direction::LeftToRight };
        let script =
            harfrust::Script::from_iso15924_tag(Tag::from_u32(run.script.as_iso15924_tag()));
        let (mut buffer, plan) = (Buffer::new(), run.face.plan(script, direction));
        buffer.push_str(&text[run.bytes.clone()]);
        buffer.set_pre_context(&text[..run.bytes.start]);
        buffer.set_post_context(&text[run.bytes.end..]);
        buffer.set_direction(direction);
        buffer.set_script(script);
        let options = ShapeOptions::new().plan(Some(&plan));
        if harfrust::shape(&ShaperFont::new(&run.face.font), &mut buffer, options).is_err() {
            return;
        }
        let ems = |units: i32| units as f32 / f32::from(run.face.font.units_per_em());
        let glyphs: Vec<_> = buffer.glyph_infos().iter().zip(buffer.glyph_positions()).collect();
        for cluster in glyphs.chunk_by(|a, b| a.0.cluster == b.0.cluster) {
            let width: f32 = cluster.iter().map(|(_, position)| ems(position.x_advance)).sum();
            let pivot = self.width + width / 2.0;
            for (index, (info, position)) in cluster.iter().enumerate() {
                let after = if index + 1 == cluster.len() { spacing } else { 0.0 };
                let advance = ems(position.x_advance) + after;
                self.glyphs.push(Glyph {
                    face: run.face,
                    id: info.glyph_id,
                    x: self.width + ems(position.x_offset),
                    y: -ems(position.y_offset),
                    pivot,
                    advance,
                    cluster: run.bytes.start + info.cluster as usize,
                });
                self.width += advance;
            }
        }
    }
}

/// A character's script, unless it is one that many share, such as a digit or an accent.
fn own_script(character: char) -> Option<Script> {
    Some(character.script())
        .filter(|script| !matches!(script, Script::Common | Script::Inherited | Script::Unknown))
}

/// Whether a character only changes those beside it, so that it must be shaped in their font.
pub(super) fn is_attached(character: char) -> bool {
    use BidiClass::{BN, FSI, LRE, LRI, LRO, NSM, PDF, PDI, RLE, RLI, RLO};
    matches!(bidi_class(character), NSM | BN | LRE | RLE | LRO | RLO | PDF | LRI | RLI | FSI | PDI)
        || matches!(character, '\u{200e}' | '\u{200f}' | '\u{61c}')
}

/// Cuts text of one direction into runs. A script's letters come from one font if any has them all, since
/// letters from different fonts neither join nor match.
fn font_runs(text: &str, bytes: Range<usize>, fonts: &FontStack) -> Vec<Run> {
    let mut script = text[bytes.clone()].chars().find_map(own_script).unwrap_or(Script::Common);
    let with_script = |(at, character): (usize, char)| {
        script = own_script(character).unwrap_or(script);
        (bytes.start + at, character, script)
    };
    let characters: Vec<_> = text[bytes.clone()].char_indices().map(with_script).collect();
    let mut runs = Vec::<Run>::new();
    for same_script in characters.chunk_by(|a, b| a.2 == b.2) {
        let all = same_script.iter().map(|&(_, character, _)| character);
        let letters: Vec<_> = all.filter(|&character| own_script(character).is_some()).collect();
        let shared = fonts.covering(&letters);
        for &(at, character, script) in same_script {
            let face = match runs.last() {
                Some(run) if is_attached(character) => Some(run.face),
                _ => shared
                    .filter(|face| face.has(character))
                    .or_else(|| fonts.covering(&[character])),
            };
            // The first font draws its sign for a missing glyph.
            let Some(face) = face.or(fonts.faces.first().copied()) else { continue };
            let end = at + character.len_utf8();
            match runs.last_mut() {
                Some(run) if run.face.id == face.id && run.script == script => run.bytes.end = end,
                _ => runs.push(Run { bytes: at..end, script, face }),
            }
        }
    }
    runs
}
