//! Draws features with antialiasing. `draw.cu` is the twin.
//!
//! Features are composited front to back, from the last to the first, so that a pixel that has
//! become opaque needs no more work.

mod coverage;
mod symbol;

use std::sync::Arc;

use tilery_buffer::{RasterBuffer, grow, pack_triples, vectorised};
use tilery_gpu::{DevicePtr, shared_struct};

use self::coverage::{Coverage, FAR};
pub(crate) use self::symbol::Symbol;
use self::symbol::{Accumulator, GROUP, OPAQUE, Rgba, Shader};
use crate::device::Scene;
use crate::device_cache::CacheId;
use crate::outlines::{AREAS, LINES, Outlines, POINTS};
use crate::plan::{PART_SIDE, Part};
use crate::window::Cell;

/// A CUDA warp draws this many pixels a side.
pub(crate) const CELL_SIDE: u32 = 16;
/// A feature of up to this many groups of pixels is first tested for being hidden.
const FEW_GROUPS: usize = 128;
/// A thinning outline has its full width on polygons at least this many times as wide as the
/// outline.
const FULL_OUTLINE_WIDTHS: f32 = 30.0;

/// Which features are drawn, and perhaps in which colours.
#[derive(Debug)]
pub struct FeatureColours {
    id: CacheId,
    /// Each feature's packed RGBA, or zero if it is left out.
    words: Vec<u32>,
    are_used: bool,
}

impl FeatureColours {
    /// Takes the colour of each feature's fill or line; `None` leaves the feature out.
    pub fn new(colours: impl Iterator<Item = Option<Rgba>>) -> Self {
        // Transparent black would be zero, so it becomes another transparent colour.
        let words = colours.map(|colour| colour.map_or(0, |rgba| u32::from_le_bytes(rgba).max(1)));
        Self { id: CacheId::new(), words: words.collect(), are_used: true }
    }

    /// Takes only whether each feature is drawn.
    pub fn from_filter(is_drawn: impl Iterator<Item = bool>) -> Self {
        Self { id: CacheId::new(), words: is_drawn.map(u32::from).collect(), are_used: false }
    }

    /// A feature's colour, unless it is left out.
    pub fn get(&self, feature: usize) -> Option<Rgba> {
        Some(self.words[feature]).filter(|&word| word != 0).map(u32::to_le_bytes)
    }

    pub(crate) fn column(&self) -> (CacheId, &[u8]) {
        (self.id, bytemuck::cast_slice(&self.words))
    }
}

/// How features are drawn. Sizes are in pixels.
#[derive(Clone, Debug)]
pub struct Drawing {
    /// Per-feature colours, or `None` to draw every feature alike.
    pub colours: Option<Arc<FeatureColours>>,
    /// The fill colour of polygons.
    pub area_colour: Rgba,
    /// The fill colour of circles.
    pub circle_colour: Rgba,
    /// The colour and width of lines.
    pub line: (Rgba, f32),
    /// The colour and width of polygons' outlines.
    pub area_outline: (Rgba, f32),
    /// Whether outlines thin out as polygons get small, so as not to cover them.
    pub thins_outlines: bool,
    /// The colour and width of circles' outlines.
    pub circle_outline: (Rgba, f32),
    /// The radius of the circle that stands for a point.
    pub radius: f32,
    /// The opacity of the whole image, from 0 to 1.
    pub opacity: f32,
}

#[derive(Debug, Default)]
pub(crate) struct Buffers {
    pixels: Vec<Accumulator>,
    /// The area and distance planes, both clear between features.
    areas: Vec<i32>,
    nearest: Vec<f32>,
}

impl Drawing {
    /// Draws only lines, each in its own colour.
    pub fn of_lines(colours: FeatureColours, width: f32) -> Self {
        let none = [0; 4];
        Self {
            colours: Some(Arc::new(colours)),
            area_colour: none,
            circle_colour: none,
            line: ([0, 0, 0, 255], width),
            area_outline: (none, 0.0),
            thins_outlines: false,
            circle_outline: (none, 0.0),
            radius: 0.0,
            opacity: 1.0,
        }
    }

    /// A copy with every size multiplied by `by`.
    pub fn scaled(&self, by: f32) -> Self {
        let mut scaled = self.clone();
        for size in [&mut scaled.line.1, &mut scaled.area_outline.1, &mut scaled.circle_outline.1] {
            *size *= by;
        }
        scaled.radius *= by;
        scaled
    }

    /// A copy with outlines thinned for polygons that are typically `pixels` across.
    pub(crate) fn for_polygons_of(&self, pixels: f32) -> Self {
        let (colour, width) = self.area_outline;
        let fraction = (pixels / (FULL_OUTLINE_WIDTHS * width)).min(1.0);
        Self { area_outline: (colour, width * fraction * fraction), ..self.clone() }
    }

    /// The symbols for points, lines and polygons.
    fn symbols(&self) -> [Symbol; 3] {
        [
            Symbol::new(POINTS, self.circle_colour, self.circle_outline, self.radius),
            Symbol::new(LINES, [0; 4], self.line, 0.0),
            Symbol::new(AREAS, self.area_colour, self.area_outline, 0.0),
        ]
    }

    /// How many pixels beyond its geometry a feature may show.
    pub fn margin(&self) -> f64 {
        self.symbols().iter().map(|symbol| symbol.reach).fold(1.0, f32::max).into()
    }

    pub(crate) fn run(
        &self,
        outlines: &Outlines,
        part: &Part,
        buffers: &mut Buffers,
        image: &mut RasterBuffer,
    ) {
        let (window, window_cell, symbols) = (&part.window, part.window.cell(), self.symbols());
        let groups = window_cell.width().div_ceil(GROUP);
        let pixels = grow(&mut buffers.pixels, groups * window_cell.height());
        pixels.fill(Accumulator::default());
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
                    let cell = align_to_groups(&cell, &window_cell);
                    let first = (cell.top - window_cell.top) as usize * groups
                        + (cell.left - window_cell.left) as usize / GROUP;
                    let (under, across) = (&mut pixels[first..], cell.width() / GROUP);
                    if across * cell.height() <= FEW_GROUPS
                        && is_opaque(under, groups, (across, cell.height()))
                    {
                        continue;
                    }
                    let feature_colour =
                        colours.is_some_and(|colours| colours.are_used).then_some(word);
                    for symbol in symbols.iter().filter(|symbol| symbol.dimension & dimensions != 0)
                    {
                        let mut coverage = Coverage::new(cell, symbol, areas, nearest);
                        window.trace(outlines, (feature, symbol.dimension), &cell, &mut coverage);
                        let shader = Shader::new(symbol, feature_colour);
                        coverage.drain(
                            #[inline(always)]
                            |row, group, areas, nearest| {
                                shader.composite_under(
                                    &mut under[row * groups + group],
                                    areas,
                                    nearest,
                                );
                            },
                        );
                    }
                }
                self.finish(pixels, part, image);
            },
        );
    }

    #[inline(always)]
    fn finish(&self, pixels: &[Accumulator], part: &Part, image: &mut RasterBuffer) {
        let (width, stride) = (part.window.size[0] as usize, image.shape().width as usize);
        let (values, alpha) = image.parts_mut::<u8>();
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
            symbols: self.symbols(),
            uses_colours: self.colours.as_ref().is_some_and(|colours| colours.are_used).into(),
            opacity: self.opacity,
        }
    }
}

/// A cell widened to the groups that it touches.
#[inline(always)]
fn align_to_groups(cell: &Cell, window_cell: &Cell) -> Cell {
    let columns = window_cell.columns(cell.left, cell.right);
    Cell {
        left: window_cell.left + (columns.start / GROUP * GROUP) as f64,
        right: window_cell.left + columns.end.next_multiple_of(GROUP) as f64,
        ..*cell
    }
}

#[inline(always)]
fn is_opaque(pixels: &[Accumulator], stride: usize, (across, down): (usize, usize)) -> bool {
    let mut groups = pixels.chunks(stride).take(down).flat_map(|row| &row[..across]);
    groups.all(|group| group.alpha.iter().fold(true, |all, &alpha| all & (alpha >= OPAQUE)))
}

shared_struct! {
    pub(crate) struct DrawJob {
        scene: Scene,
        colours: DevicePtr,
        symbols: [Symbol; 3],
        uses_colours: u32,
        opacity: f32,
    }
}
