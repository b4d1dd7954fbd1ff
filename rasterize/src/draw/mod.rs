//! Draws features with antialiasing. `draw.cu` is the twin.
//!
//! Features are composited front to back, from the last to the first, so that a pixel that has
//! become opaque needs no more work.

mod canvas;
mod coverage;
mod fill;
mod listed;
mod pattern;
mod planes;
mod symbol;

use std::sync::Arc;

use fearless_simd::{Level, Simd, dispatch};
use tilery_buffer::RasterBuffer;
use tilery_gpu::{DevicePtr, shared_struct};

pub(crate) use self::canvas::Buffers;
use self::canvas::Canvas;
pub use self::listed::{FeatureSymbol, SymbolList};
pub(crate) use self::listed::{Listed, ListedJob, ListedSymbol};
pub(crate) use self::pattern::Pattern;
pub use self::pattern::{LineCap, LinePattern};
use self::symbol::Rgba;
pub(crate) use self::symbol::Symbol;
use crate::device::Scene;
use crate::device_cache::CacheId;
use crate::outlines::{AREAS, LINES, Outlines, POINTS};
use crate::plan::Part;

/// A CUDA warp draws this many pixels a side.
pub(crate) const CELL_SIDE: u32 = 16;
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

/// Each feature's sizes, as fractions of a [`Drawing`]'s. A list is empty if all features have the full size.
#[derive(Debug, Default)]
pub struct FeatureSizes {
    /// The radii of circles. Smaller circles are drawn over larger ones.
    pub radii: Vec<f32>,
    /// The widths of lines and outlines.
    pub widths: Vec<f32>,
}

/// How features are drawn. Sizes are in pixels.
#[derive(Clone, Debug)]
pub struct Drawing {
    /// Per-feature colours, or `None` to draw every feature alike.
    pub colours: Option<Arc<FeatureColours>>,
    /// Per-feature sizes, or `None` to give every feature the sizes below.
    pub sizes: Option<Arc<FeatureSizes>>,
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
    /// The dashes and caps of lines and of polygons' outlines, or `None` for solid with round caps.
    pub pattern: Option<LinePattern>,
    /// The opacity of the whole image, from 0 to 1.
    pub opacity: f32,
}

impl Default for Drawing {
    /// Draws nothing.
    fn default() -> Self {
        let none = [0; 4];
        Self {
            colours: None,
            sizes: None,
            area_colour: none,
            circle_colour: none,
            line: (none, 0.0),
            area_outline: (none, 0.0),
            thins_outlines: false,
            circle_outline: (none, 0.0),
            radius: 0.0,
            pattern: None,
            opacity: 1.0,
        }
    }
}

impl Drawing {
    /// Draws only lines, each in its own colour.
    pub fn of_lines(colours: FeatureColours, width: f32) -> Self {
        Self { colours: Some(Arc::new(colours)), line: ([0, 0, 0, 255], width), ..Self::default() }
    }

    /// A copy with every size multiplied by `by`.
    pub fn scaled(&self, by: f32) -> Self {
        let mut scaled = self.clone();
        for size in [&mut scaled.line.1, &mut scaled.area_outline.1, &mut scaled.circle_outline.1] {
            *size *= by;
        }
        scaled.radius *= by;
        scaled.pattern = self.pattern.map(|pattern| pattern.scaled(by));
        scaled
    }

    /// How many pixels across polygons are from which thinning outlines have their full width.
    pub(crate) fn full_outline_pixels(&self) -> f32 {
        FULL_OUTLINE_WIDTHS * self.area_outline.1
    }

    /// A copy with outlines thinned for polygons that are typically `pixels` across.
    pub(crate) fn for_polygons_of(&self, pixels: f32) -> Self {
        let (colour, width) = self.area_outline;
        let fraction = (pixels / self.full_outline_pixels()).min(1.0);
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
        let stretch = self.pattern.map_or(1.0, |pattern| pattern.stretch());
        self.symbols().iter().map(|symbol| symbol.reach * stretch).fold(1.0, f32::max).into()
    }

    pub(crate) fn run(
        &self,
        outlines: &Outlines,
        part: &Part,
        buffers: &mut Buffers,
        image: &mut RasterBuffer,
    ) {
        let mut canvas = Canvas::new(&part.window, buffers);
        dispatch!(Level::new(), simd => {
            self.draw(simd, outlines, part, &mut canvas);
            canvas.finish(self.opacity, part, image);
        });
    }

    #[inline(always)]
    fn draw(&self, simd: impl Simd, outlines: &Outlines, part: &Part, canvas: &mut Canvas<'_>) {
        let (window, symbols, colours) = (&part.window, self.symbols(), self.colours.as_deref());
        for feature in (0..part.count(outlines)).rev().map(|index| part.feature(index)) {
            let word = colours.map_or(1, |colours| colours.words[feature]);
            let located = window.locate(outlines, feature).filter(|_| word != 0);
            let Some((cell, dimensions)) = located else { continue };
            let Some(cell) = canvas.unless_hidden(&cell) else { continue };
            let feature_colour = colours.is_some_and(|colours| colours.are_used).then_some(word);
            for symbol in symbols.iter().filter(|symbol| symbol.dimension & dimensions != 0) {
                canvas.draw(
                    simd,
                    (&cell, symbol, feature_colour),
                    #[inline(always)]
                    |coverage| window.trace(outlines, (feature, symbol.dimension), &cell, coverage),
                );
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

shared_struct! {
    pub(crate) struct DrawJob {
        scene: Scene,
        colours: DevicePtr,
        symbols: [Symbol; 3],
        uses_colours: u32,
        opacity: f32,
    }
}
