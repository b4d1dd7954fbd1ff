//! The ways that a label can lie around its anchor or along its line, and the room that each takes.

use std::f32::consts::{PI, TAU};
use std::sync::{Arc, OnceLock};

use tilery_render::{Ink, Stamp};

use super::candidates::LineSite;
use super::collision::Rectangle;
use super::turned;
use crate::text::{BASELINE, GlyphPose, Line, lines};
use crate::{Anchor, Icon, Justify, Label};

/// A line is smoothed over this many ems on each side of a letter, and tested for bends as often.
const SMOOTHING: f32 = 0.7;
/// No letter on a line is turned further than this from the direction of the whole text, in radians.
const MAX_SWERVE: f32 = 0.9;
/// Accents and swashes may stand this many ems outside the rectangles of their text.
const OVERHANG: f32 = 0.6;
const MAX_HALO: f32 = 16.0;

/// What a part of a label draws.
#[derive(Debug)]
enum Content {
    /// Nothing: the layer draws the circle.
    Marker,
    /// The label's icon, with its centre and its angle.
    Icon([f32; 2], f32),
    /// Straight lines of text: their top left corner before they are turned, their alignment from 0 to 1,
    /// and their angle.
    Block(Arc<[Line]>, [f32; 2], f32, f32),
    /// Text along a line.
    Curved(Vec<GlyphPose>),
}

/// A label's text in one position, its icon, or its marker. Positions are pixels from the anchor.
#[derive(Debug)]
pub(super) struct Part {
    content: Content,
    /// The room that it takes, padding included.
    pub(super) rectangles: Vec<Rectangle>,
    /// A rectangle around that, and around all that it draws.
    pub(super) extent: Rectangle,
    pub(super) allows_overlap: bool,
    pub(super) ignores_placement: bool,
    /// What it draws, once it has been shown.
    pub(super) stamp: OnceLock<Option<Arc<Stamp>>>,
}

/// The parts of one candidate. Those that would reach too far, or that do not fit their line, are left out.
#[derive(Debug)]
pub(super) struct Layout {
    pub(super) marker: Option<Arc<Part>>,
    pub(super) icon: Option<Arc<Part>>,
    /// The positions of the text, best first.
    pub(super) texts: Vec<Arc<Part>>,
    /// Whether the label is left out if its icon has no room, and if its text has none.
    pub(super) needs_icon: bool,
    pub(super) needs_text: bool,
}

impl Layout {
    /// Whether a label cannot be shown if another covers its anchor.
    pub(super) fn needs_anchor(label: &Label) -> bool {
        let is_centred = label.anchors.iter().all(|&anchor| anchor == Anchor::Centre)
            && [label.offset, label.translate] == [[0.0; 2]; 2];
        !label.allows_overlap && label.icon.is_none() && (is_centred || label.marker_radius > 0.0)
    }

    pub(super) fn new(label: &Label, line: Option<&LineSite>, reach: f32) -> Self {
        let line = line.filter(|_| !label.is_upright);
        let within_reach = |part: Part| {
            part.extent.0.iter().all(|side| side.abs() <= reach).then(|| Arc::new(part))
        };
        let texts: Vec<_> = match line {
            _ if label.text.trim().is_empty() || !(1.0..=reach).contains(&label.size) => Vec::new(),
            Some(line) => curved(label, line, reach).into_iter().collect(),
            None => {
                let lines = lines(label, label.max_width.min(reach / label.size).max(0.1));
                let anchors =
                    if label.anchors.is_empty() { &[Anchor::Centre] } else { &label.anchors[..] };
                anchors.iter().filter_map(|&anchor| block(label, &lines, anchor)).collect()
            }
        };
        let marker = (label.marker_radius > 0.0).then(|| {
            let circle = Rectangle::at([0.0; 2]).padded(label.marker_radius);
            let (allows_overlap, ignores_placement) =
                (label.allows_overlap, label.ignores_placement);
            Part {
                content: Content::Marker,
                rectangles: vec![circle],
                extent: circle,
                allows_overlap,
                ignores_placement,
                stamp: OnceLock::new(),
            }
        });
        Self {
            marker: marker.and_then(within_reach),
            icon: label.icon.as_ref().and_then(|icon| of_icon(icon, line)).and_then(within_reach),
            texts: texts.into_iter().filter_map(within_reach).collect(),
            needs_icon: label.icon.as_ref().is_some_and(|icon| !icon.is_optional),
            needs_text: !label.is_optional && !label.text.trim().is_empty(),
        }
    }
}

/// The bounding box of a rectangle that is turned around the anchor.
fn turned_bounds([left, top]: [f32; 2], [width, height]: [f32; 2], angle: f32) -> Rectangle {
    let corners = [[0.0, 0.0], [width, 0.0], [0.0, height], [width, height]];
    let [a, b, c, d] = corners.map(|[x, y]| Rectangle::at(turned([left + x, top + y], angle)));
    a.union(b).union(c).union(d)
}

fn of_icon(icon: &Icon, line: Option<&LineSite>) -> Option<Part> {
    let (size, fractions, mut angle) =
        (icon.extent(), icon.anchor.fractions(), icon.rotation.to_radians());
    if let Some(line) = line {
        let half = size[0].max(2.0) / 2.0;
        angle += line.has_room(half).then(|| direction(line.offset(-half), line.offset(half)))?;
    }
    let corner = [0, 1].map(|axis| icon.offset[axis] * icon.size - size[axis] * fractions[axis]);
    let centre = turned([0, 1].map(|axis| corner[axis] + size[axis] / 2.0), angle);
    let bounds = turned_bounds(corner, size, angle);
    (size[0] > 0.0 && size[1] > 0.0).then(|| Part {
        content: Content::Icon(centre, angle),
        rectangles: vec![bounds.padded(icon.padding)],
        extent: bounds.padded(icon.padding.max(2.0)),
        allows_overlap: icon.allows_overlap,
        ignores_placement: icon.ignores_placement,
        stamp: OnceLock::new(),
    })
}

fn halo_width(label: &Label) -> f32 {
    if label.halo.0[3] == 0 { 0.0 } else { label.halo.1.clamp(0.0, MAX_HALO) }
}

/// Text that lies in some rectangles.
fn of_text(
    label: &Label,
    content: Content,
    rectangles: impl Iterator<Item = Rectangle>,
) -> Option<Part> {
    let rectangles: Vec<_> =
        rectangles.map(|it| it.moved(label.translate).padded(label.padding.max(0.0))).collect();
    let overhang = OVERHANG * label.size + halo_width(label) + 1.0;
    let extent = rectangles.iter().copied().reduce(Rectangle::union)?.padded(overhang);
    let (allows_overlap, ignores_placement) = (label.allows_overlap, label.ignores_placement);
    Some(Part {
        content,
        rectangles,
        extent,
        allows_overlap,
        ignores_placement,
        stamp: OnceLock::new(),
    })
}

fn block_width(lines: &[Line]) -> f32 {
    lines.iter().map(|line| line.width).fold(0.0, f32::max)
}

fn block(label: &Label, lines: &Arc<[Line]>, anchor: Anchor) -> Option<Part> {
    let size =
        [block_width(lines), lines.len() as f32 * label.line_height].map(|ems| ems * label.size);
    let (fractions, angle) = (anchor.fractions(), label.rotation.to_radians());
    let away = fractions.map(|fraction| 1.0 - 2.0 * fraction);
    let radial = label.radial_offset / away[0].hypot(away[1]).max(1.0);
    let corner = [0, 1].map(|axis| {
        (label.offset[axis] + away[axis] * radial) * label.size - size[axis] * fractions[axis]
    });
    let alignment = match label.justify {
        Justify::Auto => fractions[0],
        Justify::Left => 0.0,
        Justify::Centre => 0.5,
        Justify::Right => 1.0,
    };
    let content = Content::Block(Arc::clone(lines), corner, alignment, angle);
    of_text(label, content, [turned_bounds(corner, size, angle)].into_iter())
}

impl LineSite {
    /// Whether the line goes on for some pixels each way.
    fn has_room(&self, pixels: f32) -> bool {
        f64::from(pixels) <= self.along.min(self.track.length() - self.along)
    }

    /// The point that is some pixels further along the line, from the anchor.
    fn offset(&self, pixels: f32) -> [f32; 2] {
        let [from, to] =
            [0.0, pixels].map(|pixels| self.track.point(self.along + f64::from(pixels)));
        [(to[0] - from[0]) as f32, (to[1] - from[1]) as f32]
    }
}

fn direction(from: [f32; 2], to: [f32; 2]) -> f32 {
    (to[1] - from[1]).atan2(to[0] - from[0])
}

/// The angle between two directions.
fn turn(a: f32, b: f32) -> f32 {
    ((a - b + PI).rem_euclid(TAU) - PI).abs()
}

/// Text along a line, unless the line is too short or too crooked there.
fn curved(label: &Label, site: &LineSite, reach: f32) -> Option<Part> {
    let one_line = Label { text: label.text.replace(['\n', '\r'], " "), ..label.clone() };
    let lines = lines(&one_line, f32::INFINITY);
    let (text, size) = (lines.first()?, label.size);
    let (half, smoothing, start) =
        (text.width * size / 2.0, SMOOTHING * size, label.offset[0] * size);
    if half > reach || !site.has_room(half + start.abs()) {
        return None;
    }
    // Text runs from left to right, whichever way the line does.
    let sign = if site.offset(half)[0] < site.offset(-half)[0] { -1.0 } else { 1.0 };
    let point = |along: f32| site.offset(sign * (start + along));
    let pose = |along: f32| {
        let [before, here, after] = [along - smoothing, along, along + smoothing].map(point);
        // Near the line's end, one side stops short and would pull the mean along the line.
        let is_whole = site.has_room((start + along).abs() + smoothing);
        let mean = [0, 1].map(|axis| (before[axis] + here[axis] + after[axis]) / 3.0);
        (if is_whole { mean } else { here }, direction(before, after))
    };
    let steps = (2.0 * half / smoothing).ceil().max(1.0);
    let samples: Vec<_> =
        (0..=steps as u32).map(|step| pose(half * (2.0 * step as f32 / steps - 1.0))).collect();
    let (first, last) = (point(-half), point(half));
    let is_folded =
        (last[0] - first[0]).hypot(last[1] - first[1]) < 2.0 * half * MAX_SWERVE.cos().sqrt();
    let bends = |near: &[([f32; 2], f32)]| {
        turn(near[0].1, near[near.len() - 1].1) > label.max_angle.to_radians()
    };
    if is_folded
        || samples.windows(samples.len().min(3)).any(bends)
        || samples.iter().any(|sample| turn(sample.1, direction(first, last)) > MAX_SWERVE)
    {
        return None;
    }
    let beside = |([x, y], angle): ([f32; 2], f32), ems: [f32; 2]| {
        let [dx, dy] = turned([ems[0] * size, (ems[1] + label.offset[1]) * size], angle);
        [x + dx, y + dy]
    };
    let glyphs = text.glyphs.iter().map(|&glyph| {
        let pose = pose(glyph.pivot * size - half);
        GlyphPose {
            glyph,
            at: beside(pose, [glyph.x - glyph.pivot, BASELINE + glyph.y]),
            angle: pose.1,
        }
    });
    let squares =
        samples.iter().map(|&pose| Rectangle::at(beside(pose, [0.0; 2])).padded(size * 0.55));
    of_text(label, Content::Curved(glyphs.collect()), squares)
}

impl Part {
    /// Whether this part must give way to one of an earlier label, whose anchor is at `offset`.
    pub(super) fn is_blocked_by(&self, other: &Self, offset: [f32; 2]) -> bool {
        let meets =
            |own: &Rectangle| other.rectangles.iter().any(|taken| taken.moved(offset).touches(own));
        !self.allows_overlap && !other.ignores_placement && self.rectangles.iter().any(meets)
    }

    /// What the part draws. `pixel_ratio` must be the same in every call.
    pub(super) fn stamp(&self, label: &Label, pixel_ratio: f32) -> Option<&Arc<Stamp>> {
        self.stamp.get_or_init(|| self.new_stamp(label, pixel_ratio).map(Arc::new)).as_ref()
    }

    fn new_stamp(&self, label: &Label, pixel_ratio: f32) -> Option<Stamp> {
        let clip = self.extent.0.map(|side| (side * pixel_ratio) as i32);
        let glyphs = match &self.content {
            Content::Marker => return None,
            &Content::Icon(centre, angle) => {
                let at = centre.map(|pixels| (pixels * pixel_ratio).round() as i32);
                let bitmap = label.icon.as_ref()?.bitmap(angle, pixel_ratio);
                return Some(Stamp::new(Ink::Image, vec![(at, bitmap)], clip));
            }
            Content::Curved(glyphs) => glyphs.clone(),
            &Content::Block(ref lines, [left, top], alignment, angle) => {
                let (width, mut glyphs) = (block_width(lines), Vec::new());
                for (row, line) in lines.iter().enumerate() {
                    let start = left + (width - line.width) * alignment * label.size;
                    let baseline =
                        top + ((row as f32 + 0.5) * label.line_height + BASELINE) * label.size;
                    // Level text is sharpest with its baseline between two rows of pixels.
                    let baseline = (baseline * pixel_ratio).round() / pixel_ratio;
                    glyphs.extend(line.glyphs.iter().map(|&glyph| {
                        let at = turned(
                            [start + glyph.x * label.size, baseline + glyph.y * label.size],
                            angle,
                        );
                        GlyphPose { glyph, at, angle }
                    }));
                }
                glyphs
            }
        };
        let pieces = glyphs.into_iter().map(|pose| {
            let at = [0, 1].map(|axis| pose.at[axis] + label.translate[axis]);
            GlyphPose { at, ..pose }.piece((label.size, halo_width(label)), pixel_ratio)
        });
        Some(Stamp::new(
            Ink::Text { fill: label.colour, halo: label.halo.0 },
            pieces.collect(),
            clip,
        ))
    }
}
