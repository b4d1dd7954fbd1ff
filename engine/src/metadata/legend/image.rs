//! Draws a legend.

use std::sync::Arc;

use tilery_decode::SampleType;
use tilery_label::TextLine;
use tilery_render::{RasterBuffer, RasterShape, Rgba, Stamps, encode_png};

use super::sizes::Sizes;
use super::{Entry, LegendDocument, Ramp};

const MARGIN: usize = 8;
const BAR_HEIGHT: usize = 20;
/// The length of the point that marks a clamped end of a bar.
const POINT: usize = BAR_HEIGHT / 2;
const ROW_HEIGHT: usize = 24;
const LINE_HEIGHT: usize = 18;
const ROWS_PER_COLUMN: usize = 32;
const MAX_LABEL_CHARACTERS: usize = 40;
const MAX_TITLE_LINES: usize = 4;
const MAX_MESSAGE_LINES: usize = 24;
const INK: Rgba = [30, 30, 30, 255];
const TEXT_SIZE: f32 = 13.0;
/// The height of the band in the middle of which text is written.
const TEXT_HEIGHT: usize = 16;
/// A little over the mean width of a character, for wrapping.
const CHARACTER_WIDTH: usize = 8;
const SAMPLE_LINE: usize = 32;

impl LegendDocument {
    /// The legend as a PNG.
    pub fn png(&self) -> Vec<u8> {
        encode_png(&self.canvas().0)
    }

    fn canvas(&self) -> Canvas {
        let heading = match (&*self.title, &self.units) {
            (title, None) => title.into(),
            ("", Some(units)) => units.clone(),
            (title, Some(units)) => format!("{title} ({units})"),
        };
        let more = self.has_more.then(|| Entry::labelled("and more", [0; 4]));
        let entries = self.entries.iter().flatten().chain(&more).chain(&self.missing);
        let mut canvases = vec![draw_heading(&heading)];
        canvases.extend(self.ramp.iter().filter(|_| self.entries.is_none()).map(draw_ramp));
        canvases.push(draw_entries(&entries.collect::<Vec<_>>()));
        for sizes in &self.sizes {
            canvases.extend([
                Canvas::new(0, MARGIN / 2),
                draw_heading(&sizes.title),
                draw_sizes(sizes),
            ]);
        }
        for part in &self.parts {
            canvases.extend([Canvas::new(0, MARGIN / 2), part.canvas()]);
        }
        Canvas::column(&canvases)
    }
}

/// Shapes a label, which is cut short if it is long.
fn line_of(text: &str) -> TextLine {
    match text.char_indices().nth(MAX_LABEL_CHARACTERS) {
        Some((end, _)) => TextLine::new(&format!("{}…", &text[..end]), TEXT_SIZE),
        None => TextLine::new(text, TEXT_SIZE),
    }
}

fn width_of(text: &str) -> usize {
    line_of(text).width().ceil() as usize
}

/// Draws a title, wrapped between its words.
fn draw_heading(text: &str) -> Canvas {
    draw_lines(text, MAX_LABEL_CHARACTERS, MAX_TITLE_LINES)
}

/// Draws a message in black on white, wrapped to fit an image that is `width` pixels wide.
pub(super) fn draw_paragraph(text: &str, width: usize) -> RasterBuffer {
    let columns = width.saturating_sub(2 * MARGIN) / CHARACTER_WIDTH;
    draw_lines(text, columns.min(MAX_LABEL_CHARACTERS), MAX_MESSAGE_LINES).0
}

fn draw_lines(text: &str, columns: usize, max_lines: usize) -> Canvas {
    let mut lines = Vec::<String>::new();
    for word in text.split_whitespace() {
        match lines.last_mut() {
            Some(line) if line.chars().chain(word.chars()).count() < columns => {
                line.extend([" ", word]);
            }
            _ => lines.push(word.into()),
        }
    }
    lines.truncate(max_lines);
    let width = lines.iter().map(|line| width_of(line)).max();
    let height = width.map_or(0, |_| lines.len() * LINE_HEIGHT + MARGIN / 2);
    let mut canvas = Canvas::new(width.unwrap_or(0), height);
    lines.iter().enumerate().for_each(|(row, line)| canvas.write((0, row * LINE_HEIGHT), line));
    canvas
}

fn draw_ramp(Ramp { min, max, clamped, colors, ticks }: &Ramp) -> Canvas {
    let (length, labels) = (colors.len(), ticks.iter().map(|(_, label)| width_of(label)));
    let width = (length + 2 * POINT).max(labels.max().unwrap_or(0));
    let mut canvas = Canvas::new(width, BAR_HEIGHT + ROW_HEIGHT);
    for (x, colour) in colors.iter().enumerate() {
        canvas.fill((POINT + x, 0), (1, BAR_HEIGHT), colour.0);
    }
    for step in 0..POINT {
        let ends = [(POINT - 1 - step, colors[0]), (POINT + length + step, colors[length - 1])];
        for ((x, colour), _) in ends.into_iter().zip(clamped).filter(|(_, is_clamped)| **is_clamped)
        {
            // The outline shows a point that is white.
            canvas.fill((x, step), (1, BAR_HEIGHT - 2 * step), INK);
            canvas.fill((x, step + 1), (1, BAR_HEIGHT - 2 * step - 2), colour.0);
        }
    }
    let mut taken = Vec::<[usize; 2]>::new();
    for (value, label) in ticks {
        let share = ((value - min) / (max - min)).clamp(0.0, 1.0);
        let x = POINT + (share * (length - 1) as f64).round() as usize;
        let left = x.saturating_sub(width_of(label) / 2).min(width - width_of(label));
        let [start, end] = [left, left + width_of(label) + MARGIN];
        if taken.iter().all(|&[from, to]| end <= from || to <= start) {
            canvas.fill((x, BAR_HEIGHT), (1, 3), INK);
            canvas.write((left, BAR_HEIGHT + 4), label);
            taken.push([start, end]);
        }
    }
    canvas
}

fn draw_entries(entries: &[&Entry]) -> Canvas {
    let longest = entries.iter().map(|entry| width_of(&entry.label)).max().unwrap_or(0);
    let pitch = ROW_HEIGHT + 2 * MARGIN + longest;
    let mut canvas = Canvas::new(
        entries.len().div_ceil(ROWS_PER_COLUMN) * pitch,
        entries.len().min(ROWS_PER_COLUMN) * ROW_HEIGHT,
    );
    for (index, entry) in entries.iter().enumerate() {
        let (left, top) =
            (index / ROWS_PER_COLUMN * pitch, index % ROWS_PER_COLUMN * ROW_HEIGHT + 2);
        canvas.fill((left, top), (BAR_HEIGHT, BAR_HEIGHT), INK);
        canvas.fill((left + 1, top + 1), (BAR_HEIGHT - 2, BAR_HEIGHT - 2), entry.color.0);
        canvas.write((left + BAR_HEIGHT + MARGIN, top + 2), &entry.label);
    }
    canvas
}

/// Draws each sample of a size as a circle or a line, with its value.
fn draw_sizes(sizes: &Sizes) -> Canvas {
    let is_circle = sizes.parameter == "radius";
    let across = |pixels: f32| (if is_circle { 2.0 * pixels } else { pixels }).ceil() as usize + 2;
    let heights = || sizes.samples.iter().map(|sample| across(sample.pixels).max(TEXT_HEIGHT) + 4);
    let side = if is_circle { heights().max().unwrap_or(0) } else { SAMPLE_LINE };
    let longest = sizes.samples.iter().map(|sample| width_of(&sample.label)).max().unwrap_or(0);
    let (mut canvas, mut top) = (Canvas::new(side + MARGIN + longest, heights().sum()), 0);
    for (sample, height) in sizes.samples.iter().zip(heights()) {
        for (x, y) in (0..side).flat_map(|x| (0..height).map(move |y| (x, y))) {
            let [dx, dy] =
                [(x, side), (y, height)].map(|(at, all)| at as f32 + 0.5 - all as f32 / 2.0);
            let inside = if is_circle {
                sample.pixels - dx.hypot(dy)
            } else {
                sample.pixels / 2.0 - dy.abs()
            };
            let [red, green, blue, alpha] = sizes.color.0;
            let alpha = (f32::from(alpha) * (inside + 0.5).clamp(0.0, 1.0)).round() as u8;
            canvas.fill((x, top + y), (1, 1), [red, green, blue, alpha]);
        }
        canvas.write((side + MARGIN, top + (height - TEXT_HEIGHT) / 2), &sample.label);
        top += height;
    }
    canvas
}

/// A white image with a margin. Coordinates are relative to the inside of the margin.
struct Canvas(RasterBuffer);

impl Canvas {
    fn new(width: usize, height: usize) -> Self {
        let size = ((width + 2 * MARGIN) as u32, (height + 2 * MARGIN) as u32);
        let mut image = RasterBuffer::new(RasterShape::new(size, 3, SampleType::U8));
        let (values, alpha) = image.parts_mut::<u8>();
        values.fill(255);
        alpha.fill(255);
        Self(image)
    }

    /// Joins canvases from top to bottom, with no margins between them.
    fn column(canvases: &[Self]) -> Self {
        let inner = |side: u32| side as usize - 2 * MARGIN;
        let sizes = || canvases.iter().map(|canvas| canvas.0.shape().size());
        let width = sizes().map(|size| inner(size.0)).max().unwrap_or(0);
        let mut all = Self::new(width, sizes().map(|size| inner(size.1)).sum());
        let rows = canvases.iter().flat_map(|Self(image)| {
            let (width, height) = image.shape().size();
            image.values::<u8>().chunks(3 * width as usize).skip(MARGIN).take(inner(height))
        });
        let outs = all.0.parts_mut::<u8>().0.chunks_mut(3 * (width + 2 * MARGIN)).skip(MARGIN);
        outs.zip(rows).for_each(|(out, row)| out[..row.len()].copy_from_slice(row));
        all
    }

    /// Fills a rectangle with a colour blended over white.
    fn fill(&mut self, (left, top): (usize, usize), (width, height): (usize, usize), colour: Rgba) {
        let stride = self.0.shape().width as usize;
        let shown = [0, 1, 2].map(|channel| {
            255 - (u32::from(255 - colour[channel]) * u32::from(colour[3]) / 255) as u8
        });
        let pixels = self.0.parts_mut::<u8>().0.as_chunks_mut::<3>().0;
        for y in top + MARGIN..top + MARGIN + height {
            pixels[y * stride + left + MARGIN..][..width].fill(shown);
        }
    }

    /// Draws a label.
    fn write(&mut self, (left, top): (usize, usize), text: &str) {
        let origin = [left + MARGIN, top + MARGIN + TEXT_HEIGHT / 2].map(|pixels| pixels as i32);
        Stamps(vec![(origin, Arc::new(line_of(text).stamp(INK)))]).draw(&mut self.0);
    }
}
