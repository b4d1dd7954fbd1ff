//! Features to antialiased colours. `draw.cu` is the twin.
//!
//! Features are laid under one another, from the last to the first, so that a pixel that has become
//! opaque needs no more work.

mod coverage;
mod pen;

use std::sync::Arc;

use tilery_buffer::{RasterBuffer, grow, pack_triples, vectorised};
use tilery_gpu::{DevicePtr, shared_struct};

use self::coverage::{Coverage, FAR};
pub(crate) use self::pen::Pen;
use self::pen::{Brush, GROUP, Layered, Rgba, SOLID};
use crate::copies::CopyId;
use crate::device::Scene;
use crate::outlines::{AREAS, LINES, Outlines, POINTS};
use crate::plan::{PART_SIDE, Part};
use crate::window::Cell;

/// A warp draws this many pixels a side.
pub(crate) const CELL_SIDE: u32 = 16;
/// A feature of up to this many groups of pixels is first tested for being hidden.
const FEW_GROUPS: usize = 128;
/// An outline that thins out has its whole width around polygons this many times as wide as it.
const FULL_OUTLINE_WIDTHS: f32 = 30.0;

/// Which features are drawn, and perhaps in which colours.
#[derive(Debug)]
pub struct FeatureColours {
    id: CopyId,
    /// Zero for a feature that is left out.
    words: Vec<u32>,
    are_used: bool,
}

impl FeatureColours {
    /// The colour of each feature's fill or line; nothing leaves it out.
    pub fn new(colours: impl Iterator<Item = Option<Rgba>>) -> Self {
        // Black with no alpha would be zero, and any other such colour looks the same.
        let words = colours.map(|colour| colour.map_or(0, |own| u32::from_le_bytes(own).max(1)));
        Self { id: CopyId::new(), words: words.collect(), are_used: true }
    }

    /// Only whether each feature is drawn.
    pub fn choosing(chosen: impl Iterator<Item = bool>) -> Self {
        Self { id: CopyId::new(), words: chosen.map(u32::from).collect(), are_used: false }
    }

    /// A feature's colour, unless it is left out.
    pub fn get(&self, feature: usize) -> Option<Rgba> {
        Some(self.words[feature]).filter(|&word| word != 0).map(u32::to_le_bytes)
    }

    pub(crate) fn column(&self) -> (CopyId, &[u8]) {
        (self.id, bytemuck::cast_slice(&self.words))
    }
}

/// How features are drawn. Sizes are in pixels.
#[derive(Clone, Debug)]
pub struct Drawing {
    /// Without them, every feature is drawn alike.
    pub colours: Option<Arc<FeatureColours>>,
    /// The inside of polygons.
    pub area_colour: Rgba,
    /// The inside of circles.
    pub circle_colour: Rgba,
    /// The colour and width of lines.
    pub line: (Rgba, f32),
    /// The colour and width of polygons' outlines.
    pub area_outline: (Rgba, f32),
    /// Whether those thin out as polygons get small, so as not to cover them.
    pub thins_outlines: bool,
    /// The colour and width of circles' outlines.
    pub circle_outline: (Rgba, f32),
    /// The size of the circle that stands for a point.
    pub radius: f32,
    /// Of the whole picture, from 0 to 1.
    pub opacity: f32,
}

#[derive(Debug, Default)]
pub(crate) struct Buffers {
    pixels: Vec<Layered>,
    /// These two are clear between features.
    areas: Vec<i32>,
    nearest: Vec<f32>,
}

impl Drawing {
    /// The same with every size multiplied.
    pub fn scaled(&self, by: f32) -> Self {
        let mut scaled = self.clone();
        for size in [&mut scaled.line.1, &mut scaled.area_outline.1, &mut scaled.circle_outline.1] {
            *size *= by;
        }
        scaled.radius *= by;
        scaled
    }

    /// The same for polygons that are typically this many pixels across.
    pub(crate) fn for_polygons_of(&self, pixels: f32) -> Self {
        let (colour, width) = self.area_outline;
        let share = (pixels / (FULL_OUTLINE_WIDTHS * width)).min(1.0);
        Self { area_outline: (colour, width * share * share), ..self.clone() }
    }

    /// For points, lines and areas.
    fn pens(&self) -> [Pen; 3] {
        [
            Pen::new(POINTS, self.circle_colour, self.circle_outline, self.radius),
            Pen::new(LINES, [0; 4], self.line, 0.0),
            Pen::new(AREAS, self.area_colour, self.area_outline, 0.0),
        ]
    }

    /// How many pixels beyond its geometry a feature may show.
    pub fn margin(&self) -> f64 {
        self.pens().iter().map(|pen| pen.reach).fold(1.0, f32::max).into()
    }

    pub(crate) fn run(
        &self,
        outlines: &Outlines,
        part: &Part,
        buffers: &mut Buffers,
        picture: &mut RasterBuffer,
    ) {
        let (window, whole, pens) = (&part.window, part.window.cell(), self.pens());
        let groups = whole.width().div_ceil(GROUP);
        let pixels = grow(&mut buffers.pixels, groups * whole.height());
        pixels.fill(Layered::default());
        let areas = grow(&mut buffers.areas, pixels.len() * GROUP);
        buffers.nearest.resize(buffers.nearest.len().max(areas.len()), FAR);
        let (nearest, colours) = (&mut buffers.nearest[..], self.colours.as_deref());
        vectorised(
            #[inline(always)]
            || {
                for feature in (0..part.count(outlines)).rev().map(|index| part.feature(index)) {
                    let word = colours.map_or(1, |colours| colours.words[feature]);
                    let located = window.locate(outlines, feature).filter(|_| word != 0);
                    let Some((cell, dimensions)) = located else { continue };
                    let cell = in_whole_groups(&cell, &whole);
                    let first = (cell.top - whole.top) as usize * groups
                        + (cell.left - whole.left) as usize / GROUP;
                    let (under, across) = (&mut pixels[first..], cell.width() / GROUP);
                    if across * cell.height() <= FEW_GROUPS
                        && is_solid(under, groups, (across, cell.height()))
                    {
                        continue;
                    }
                    let own = colours.is_some_and(|colours| colours.are_used).then_some(word);
                    for pen in pens.iter().filter(|pen| pen.dimension & dimensions != 0) {
                        let mut coverage = Coverage::new(cell, pen, areas, nearest);
                        window.trace(outlines, (feature, pen.dimension), &cell, &mut coverage);
                        let brush = Brush::new(pen, own);
                        coverage.drain(
                            #[inline(always)]
                            |row, group, areas, nearest| {
                                brush.lay_under(&mut under[row * groups + group], areas, nearest);
                            },
                        );
                    }
                }
                self.finish(pixels, part, picture);
            },
        );
    }

    #[inline(always)]
    fn finish(&self, pixels: &[Layered], part: &Part, picture: &mut RasterBuffer) {
        let (width, stride) = (part.window.size[0] as usize, picture.shape().width as usize);
        let (values, alpha) = picture.parts_mut::<u8>();
        let mut words = [[0; GROUP]; PART_SIDE as usize / GROUP];
        for (row, groups) in pixels.chunks_exact(width.div_ceil(GROUP)).enumerate() {
            for (words, group) in words.iter_mut().zip(groups) {
                *words = group.to_words(self.opacity);
            }
            let (start, words) = (part.first_pixel + row * stride, words.as_flattened());
            pack_triples(words, &mut values.as_chunks_mut().0[start..][..width]);
            for (alpha, word) in alpha[start..][..width].iter_mut().zip(words) {
                *alpha = (word >> 24) as u8;
            }
        }
    }

    pub(crate) fn job(&self, scene: &Scene, colours: DevicePtr) -> DrawJob {
        DrawJob {
            scene: *scene,
            colours,
            pens: self.pens(),
            uses_colours: self.colours.as_ref().is_some_and(|colours| colours.are_used).into(),
            opacity: self.opacity,
        }
    }
}

/// A cell widened to the groups that it touches.
#[inline(always)]
fn in_whole_groups(cell: &Cell, whole: &Cell) -> Cell {
    let columns = whole.columns(cell.left, cell.right);
    Cell {
        left: whole.left + (columns.start / GROUP * GROUP) as f64,
        right: whole.left + columns.end.next_multiple_of(GROUP) as f64,
        ..*cell
    }
}

#[inline(always)]
fn is_solid(pixels: &[Layered], stride: usize, (across, down): (usize, usize)) -> bool {
    let mut groups = pixels.chunks(stride).take(down).flat_map(|row| &row[..across]);
    groups.all(|group| group.alpha.iter().fold(true, |all, &alpha| all & (alpha >= SOLID)))
}

shared_struct! {
    pub(crate) struct DrawJob {
        scene: Scene,
        colours: DevicePtr,
        pens: [Pen; 3],
        uses_colours: u32,
        opacity: f32,
    }
}
