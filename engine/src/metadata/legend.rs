//! Draws the legend of a style: its colour scale or its classes.

use noto_sans_mono_bitmap::{FontWeight, RasterHeight, get_raster, get_raster_width};
use tilery_decode::{BandMeaning, Class, SampleType};
use tilery_render::{RasterBuffer, RasterShape, Rgba, Stage, apply_stages, encode_png};

use crate::Error;
use crate::analysis::{RasterStatistics, Sampling};
use crate::style::{CompiledStyle, Legend, class_of};

const MARGIN: usize = 8;
const BAR: (usize, usize) = (256, 20);
const ROW_HEIGHT: usize = 24;
const CAPTION_HEIGHT: usize = 20;
const ROWS_PER_COLUMN: usize = 32;
const MAX_LABEL_CHARACTERS: usize = 40;
const INK: Rgba = [30, 30, 30, 255];
const GLYPH_ADVANCE: usize = get_raster_width(FontWeight::Regular, RasterHeight::Size16);

/// The legend of a style, as a PNG.
pub(crate) async fn draw_legend(
    statistics: &RasterStatistics,
    compiled: &CompiledStyle,
) -> Result<Vec<u8>, Error> {
    let mut canvases = Vec::new();
    for (id, compiled) in compiled.layers().into_iter().rev() {
        if !id.is_empty() {
            let mut title =
                Canvas::new(id.len().min(MAX_LABEL_CHARACTERS) * GLYPH_ADVANCE, 2 * MARGIN);
            title.write((0, 0), id);
            canvases.push(title);
        }
        canvases.push(canvas(statistics, compiled).await?);
    }
    Ok(encode_png(&Canvas::column(&canvases).0))
}

async fn canvas(statistics: &RasterStatistics, compiled: &CompiledStyle) -> Result<Canvas, Error> {
    // A black and white scan is drawn from shades of grey, but its values are 0 and 1.
    if let Some((scan, _)) = compiled.raster_values().filter(|(all, _)| all.model.is_grey) {
        let entry = |value: u8| {
            let level = if (value == 0) == scan.bands().min_is_white { 255 } else { 0 };
            (value.to_string(), [level, level, level, 255])
        };
        return Ok(draw_classes(&[0, 1].map(entry)));
    }
    let meanings = compiled
        .raster_values()
        .map_or_else(Vec::new, |(rasters, values)| values.meanings(rasters));
    let named = meanings.first().and_then(|band| band.classes.as_deref()).unwrap_or_default();
    Ok(match &compiled.legend {
        Some(Legend::Scales(ranges, colours)) => draw_scales(ranges, colours, &meanings),
        Some(Legend::Classes(classes)) => {
            let entry = |(label, colour): &(String, Rgba)| {
                let class = label.parse().ok().and_then(|value| class_of(named, value));
                (with_name(label.clone(), class), *colour)
            };
            draw_classes(&classes.iter().map(entry).collect::<Vec<_>>())
        }
        Some(Legend::Palette(palette)) => {
            let indices = present_values(statistics, compiled)
                .await?
                .unwrap_or_else(|| (0..palette.len() as i64).collect());
            let entry = |index: i64| {
                let colour = *palette.get(usize::try_from(index).ok()?)?;
                Some((with_name(index.to_string(), class_of(named, index as f64)), colour))
            };
            let entries = indices.into_iter().filter_map(entry).take(Legend::MAX_CLASSES + 1);
            draw_classes(&entries.collect::<Vec<_>>())
        }
        Some(Legend::Table(classes)) => {
            let present = present_values(statistics, compiled).await?;
            let entry = |class: &Class| {
                let [low, high] = class.values;
                let holds = |&value: &i64| (low..=high).contains(&(value as f64));
                let occurs = present.as_ref().is_none_or(|values| values.iter().any(holds));
                let label = if low == high {
                    low.to_string()
                } else {
                    format!("{} .. {}", low as f32, high as f32)
                };
                Some((with_name(label, Some(class)), class.colour.filter(|_| occurs)?))
            };
            draw_classes(&classes.iter().filter_map(entry).collect::<Vec<_>>())
        }
        None => {
            return Err(Error::parameter("algorithm", "encoded heights have no colour scale"));
        }
    })
}

/// The distinct values of a raster's first band, if they are a few integers.
async fn present_values(
    statistics: &RasterStatistics,
    compiled: &CompiledStyle,
) -> Result<Option<Vec<i64>>, Error> {
    let Some((rasters, values)) = compiled.raster_values() else { return Ok(None) };
    let sampling = Sampling::for_stretch(Sampling::DEFAULT_SIDE);
    Ok(statistics.measure(rasters, values, sampling).await?[0].classes.clone())
}

fn with_name(label: String, class: Option<&Class>) -> String {
    match class.filter(|class| !class.name.is_empty()) {
        Some(class) => format!("{label} {}", class.name),
        None => label,
    }
}

/// A band's description and unit, shortened to the width of a bar.
fn caption(band: &BandMeaning) -> String {
    let fitting = BAR.0 / GLYPH_ADVANCE;
    let unit = if band.unit.is_empty() { String::new() } else { format!(" ({})", band.unit) };
    let name = band.name.chars().take(fitting.saturating_sub(unit.chars().count()));
    let caption =
        if band.name.is_empty() { band.unit.clone() } else { name.collect::<String>() + &unit };
    caption.chars().take(fitting).collect()
}

/// Draws one bar for each band, coloured by the style's stages with the other bands at their minimum.
/// The labels are physical values, after the band's scale and offset.
fn draw_scales(ranges: &[[f64; 2]], colours: &[Stage], meanings: &[BandMeaning]) -> Canvas {
    let captions: Vec<_> = meanings.iter().map(caption).collect();
    let caption_height = if captions.iter().all(String::is_empty) { 0 } else { CAPTION_HEIGHT };
    let pitch = caption_height + BAR.1 + ROW_HEIGHT;
    let mut canvas = Canvas::new(BAR.0, ranges.len() * pitch - 4);
    for (band, &[low, high]) in ranges.iter().enumerate() {
        let shape = RasterShape::new((BAR.0 as u32, 1), ranges.len() as u32, SampleType::F64);
        let mut ramp = RasterBuffer::new(shape);
        let (values, alpha) = ramp.parts_mut::<f64>();
        alpha.fill(255);
        for (x, pixel) in values.chunks_exact_mut(ranges.len()).enumerate() {
            pixel.iter_mut().zip(ranges).for_each(|(value, range)| *value = range[0]);
            pixel[band] = low + (high - low) * (x as f64 + 0.5) / 255.0;
        }
        let (painted, top) = (apply_stages(ramp, colours), band * pitch + caption_height);
        canvas.write((0, band * pitch), captions.get(band).map_or("", String::as_str));
        let channels = painted.shape().bands as usize;
        for x in 0..BAR.0 {
            let level = |channel: usize| {
                let mut level = [0.0];
                painted.load(x, channel % channels, &mut level);
                level[0] as u8
            };
            canvas.fill((x, top), (1, BAR.1), [level(0), level(1), level(2), painted.alpha()[x]]);
        }
        let (scale, offset) = meanings.get(band).map_or((1.0, 0.0), |band| band.scaling);
        let [low, high] = [low, high].map(|value| value * scale + offset);
        for (share, value) in [(0, low), (1, low.midpoint(high)), (2, high)] {
            let label = short_number(value, high - low);
            canvas.fill(((BAR.0 - 1) * share / 2, top + BAR.1), (1, 3), INK);
            canvas.write(
                ((BAR.0 - label.len() * GLYPH_ADVANCE) * share / 2, top + BAR.1 + 4),
                &label,
            );
        }
    }
    canvas
}

fn draw_classes(classes: &[(String, Rgba)]) -> Canvas {
    let mut classes = classes[..classes.len().min(Legend::MAX_CLASSES + 1)].to_vec();
    if let Some(beyond) = classes.get_mut(Legend::MAX_CLASSES) {
        *beyond = ("and more".into(), [0; 4]);
    }
    let lengths = classes.iter().map(|(label, _)| label.chars().count());
    let longest = lengths.max().unwrap_or(0).min(MAX_LABEL_CHARACTERS);
    let pitch = ROW_HEIGHT + 2 * MARGIN + longest * GLYPH_ADVANCE;
    let mut canvas = Canvas::new(
        classes.len().div_ceil(ROWS_PER_COLUMN) * pitch,
        classes.len().min(ROWS_PER_COLUMN) * ROW_HEIGHT,
    );
    for (index, (label, colour)) in classes.iter().enumerate() {
        let (left, top) =
            (index / ROWS_PER_COLUMN * pitch, index % ROWS_PER_COLUMN * ROW_HEIGHT + 2);
        canvas.fill((left, top), (BAR.1, BAR.1), INK);
        canvas.fill((left + 1, top + 1), (BAR.1 - 2, BAR.1 - 2), *colour);
        canvas.write((left + BAR.1 + MARGIN, top + 2), label);
    }
    canvas
}

/// Formats a value to about three significant digits of `span`, in at most ten characters.
fn short_number(value: f64, span: f64) -> String {
    let decimals = (2.0 - span.abs().log10().floor()).clamp(0.0, 12.0) as usize;
    let plain = format!("{value:.decimals$}");
    let plain =
        if decimals > 0 { plain.trim_end_matches('0').trim_end_matches('.') } else { &plain };
    if plain.len() <= 10 { plain.to_owned() } else { format!("{value:.2e}") }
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

    /// Joins canvases from top to bottom.
    fn column(canvases: &[Self]) -> Self {
        let sizes = || canvases.iter().map(|canvas| canvas.0.shape().size());
        let (width, height) = (
            sizes().map(|size| size.0 as usize).max().unwrap_or(0),
            sizes().map(|size| size.1 as usize).sum::<usize>(),
        );
        let mut all =
            Self::new(width.saturating_sub(2 * MARGIN), height.saturating_sub(2 * MARGIN));
        let rows = canvases
            .iter()
            .flat_map(|canvas| canvas.0.values::<u8>().chunks(3 * canvas.0.shape().width as usize));
        for (out, row) in all.0.parts_mut::<u8>().0.chunks_mut(3 * width).zip(rows) {
            out[..row.len()].copy_from_slice(row);
        }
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

    /// Draws a label. The font has only Latin letters; others show as a replacement character.
    fn write(&mut self, (left, top): (usize, usize), text: &str) {
        let glyph = |character| get_raster(character, FontWeight::Regular, RasterHeight::Size16);
        let glyphs = text
            .chars()
            .filter_map(|character| glyph(character).or(glyph(char::REPLACEMENT_CHARACTER)));
        for (index, glyph) in glyphs.take(MAX_LABEL_CHARACTERS).enumerate() {
            for (y, row) in glyph.rows().enumerate() {
                for (x, &alpha) in row.iter().enumerate() {
                    let corner = (left + index * GLYPH_ADVANCE + x, top + y);
                    self.fill(corner, (1, 1), [0, 0, 0, alpha]);
                }
            }
        }
    }
}
