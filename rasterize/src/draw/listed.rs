//! Draws a list of features, each with its own colours, sizes and dashes. `draw.cu` is the twin.

use fearless_simd::{Level, Simd, dispatch};
use tilery_buffer::RasterBuffer;
use tilery_gpu::{Batch, DevicePtr, GpuError, shared_struct};
use tilery_vector::Dimension;

use super::canvas::{Buffers, Canvas};
use super::pattern::{LinePattern, Pattern, PatternedCoverage};
use super::symbol::{Rgba, Symbol};
use super::{DrawJob, Drawing};
use crate::device::Scene;
use crate::device_cache::CacheId;
use crate::outlines::{AREAS, LINES, Outlines, POINTS};
use crate::plan::Part;
use crate::window::{RasterGrid, Window};

/// The pattern of a symbol that has none.
const SOLID: u32 = u32::MAX;

/// How one feature's points, lines or polygons are drawn. Sizes are in pixels.
#[derive(Clone, Copy, Debug)]
pub struct FeatureSymbol {
    /// The feature's index in its geometry.
    pub feature: u32,
    /// Which of the feature's paths are drawn.
    pub dimension: Dimension,
    /// The colour within polygons and circles.
    pub fill: Rgba,
    /// The colour of lines and outlines.
    pub stroke: Rgba,
    /// The width of lines and outlines.
    pub width: f32,
    /// The radius of circles. A line or a ring is stroked at this distance on each side.
    pub radius: f32,
    /// An index into [`SymbolList::patterns`], or `None` for a solid stroke with round caps.
    pub pattern: Option<u16>,
}

/// The features of one image, each with its symbol.
#[derive(Clone, Debug)]
pub struct SymbolList {
    /// The symbols from the bottom up. A feature may have several.
    pub symbols: Vec<FeatureSymbol>,
    /// The dashes and caps that symbols refer to.
    pub patterns: Vec<LinePattern>,
    /// The opacity of the whole image, from 0 to 1.
    pub opacity: f32,
    /// A factor on all sizes: 2 for `@2x` tiles.
    pub scale: f32,
}

fn bit(dimension: Dimension) -> u32 {
    match dimension {
        Dimension::Points => POINTS,
        Dimension::Lines => LINES,
        Dimension::Polygons => AREAS,
    }
}

impl Drawing {
    /// The symbols of some features, which are in ascending order.
    pub(crate) fn list(&self, outlines: &Outlines, features: &[u32]) -> SymbolList {
        let (radii, widths) =
            self.sizes.as_ref().map_or((&[][..], &[][..]), |sizes| (&sizes.radii, &sizes.widths));
        let (colours, mut symbols) = (self.colours.as_deref(), Vec::with_capacity(features.len()));
        for &feature in features {
            let index = feature as usize;
            let Some(colour) = colours.map_or(Some([0; 4]), |colours| colours.get(index)) else {
                continue;
            };
            let colour = colours.is_some_and(|colours| colours.are_used).then_some(colour);
            let fraction = |sizes: &[f32]| sizes.get(index).copied().unwrap_or(1.0);
            let circle = colour.unwrap_or(self.circle_colour);
            for (dimension, fill, (stroke, width), radius) in [
                (Dimension::Polygons, colour.unwrap_or(self.area_colour), self.area_outline, 0.0),
                (Dimension::Lines, [0; 4], (colour.unwrap_or(self.line.0), self.line.1), 0.0),
                (Dimension::Points, circle, self.circle_outline, self.radius * fraction(radii)),
            ] {
                if outlines.dimensions(index) & bit(dimension) != 0 {
                    let (width, pattern) = (width * fraction(widths), self.pattern.map(|_| 0));
                    symbols.push(FeatureSymbol {
                        feature,
                        dimension,
                        fill,
                        stroke,
                        width,
                        radius,
                        pattern,
                    });
                }
            }
        }
        if !radii.is_empty() {
            let depth = |symbol: &FeatureSymbol| match symbol.dimension {
                Dimension::Points => symbol.radius,
                _ => f32::INFINITY,
            };
            symbols.sort_by(|a, b| depth(b).total_cmp(&depth(a)));
        }
        SymbolList {
            symbols,
            patterns: Vec::from_iter(self.pattern),
            opacity: self.opacity,
            scale: 1.0,
        }
    }
}

shared_struct! {
    pub(crate) struct ListedSymbol {
        feature: u32,
        pattern: u32,
        symbol: Symbol,
    }
}

impl ListedSymbol {
    /// How many pixels beyond its geometry the feature may show.
    pub(crate) fn margin(&self) -> f64 {
        self.symbol.reach.max(1.0).into()
    }

    /// A window with this symbol's own margin, so that a small symbol costs only its own pixels.
    #[inline(always)]
    pub(crate) fn window(&self, window: &Window) -> Window {
        Window { margin: self.margin(), ..*window }
    }
}

/// What the listed symbols of one image share.
#[derive(Debug)]
pub(crate) struct Listed {
    /// Empty unless a symbol has a pattern.
    patterns: Vec<Pattern>,
    /// The pixels in one unit of the CRS.
    length_scale: f64,
    opacity: f32,
}

impl Listed {
    pub(crate) fn new(
        list: &SymbolList,
        outlines: &Outlines,
        grid: &RasterGrid,
    ) -> (Self, Vec<ListedSymbol>) {
        let listed = |from: &FeatureSymbol| {
            let (dimension, stroke) = (bit(from.dimension), (from.stroke, from.width * list.scale));
            let mut symbol = Symbol::new(dimension, from.fill, stroke, from.radius * list.scale);
            let pattern = from.pattern.filter(|_| dimension != POINTS && symbol.half_width > 0.0);
            symbol.reach *=
                pattern.map_or(1.0, |index| list.patterns[usize::from(index)].stretch());
            (outlines.dimensions(from.feature as usize) & dimension != 0).then(|| ListedSymbol {
                feature: from.feature,
                pattern: pattern.map_or(SOLID, u32::from),
                symbol,
            })
        };
        let symbols: Vec<_> = list.symbols.iter().filter_map(listed).collect();
        let mut patterns = Vec::new();
        if symbols.iter().any(|symbol| symbol.pattern != SOLID) {
            // Measured while planning, so that no batch on the device waits for it.
            outlines.lengths();
            patterns.extend(list.patterns.iter().map(|pattern| pattern.scaled(list.scale).0));
        }
        let length_scale = (grid.pixel.0 * grid.pixel.1).sqrt().recip();
        (Self { patterns, length_scale, opacity: list.opacity }, symbols)
    }

    /// Each point's distance along its path, if any symbol needs that.
    pub(crate) fn lengths<'a>(&self, outlines: &'a Outlines) -> Option<&'a (CacheId, Vec<f64>)> {
        (!self.patterns.is_empty()).then(|| outlines.lengths())
    }

    pub(crate) fn run(
        &self,
        outlines: &Outlines,
        (part, symbols): (&Part, &[ListedSymbol]),
        buffers: &mut Buffers,
        image: &mut RasterBuffer,
    ) {
        let mut canvas = Canvas::new(&part.window, buffers);
        dispatch!(Level::new(), simd => {
            self.draw(simd, outlines, (part, symbols), &mut canvas);
            canvas.finish(self.opacity, part, image);
        });
    }

    #[inline(always)]
    fn draw(
        &self,
        simd: impl Simd,
        outlines: &Outlines,
        (part, symbols): (&Part, &[ListedSymbol]),
        canvas: &mut Canvas<'_>,
    ) {
        let lengths = self.lengths(outlines).map_or(&[][..], |(_, lengths)| lengths);
        for listed in symbols.iter().rev() {
            let (window, symbol) = (listed.window(&part.window), &listed.symbol);
            let paths = (listed.feature as usize, symbol.dimension);
            let Some((cell, _)) = window.locate(outlines, paths.0) else { continue };
            let Some(cell) = canvas.unless_hidden(&cell) else { continue };
            canvas.draw(
                simd,
                (&cell, symbol, None),
                #[inline(always)]
                |coverage| match self.patterns.get(listed.pattern as usize) {
                    None => window.trace(outlines, paths, &cell, coverage),
                    Some(pattern) => {
                        let lengths = (lengths, self.length_scale);
                        let mut patterned =
                            PatternedCoverage::new(coverage, (symbol, pattern), lengths);
                        window.trace(outlines, paths, &cell, &mut patterned);
                    }
                },
            );
        }
    }

    pub(crate) fn job(
        &self,
        batch: &mut Batch<'_>,
        (scene, symbols): (&Scene, &[ListedSymbol]),
        lengths: DevicePtr,
    ) -> Result<ListedJob, GpuError> {
        let scene = Scene { count: symbols.len() as u32, ..*scene };
        Ok(ListedJob {
            draw: DrawJob { scene, opacity: self.opacity, ..bytemuck::Zeroable::zeroed() },
            symbols: batch.send(symbols)?,
            patterns: batch.send(&self.patterns)?,
            lengths,
            length_scale: self.length_scale,
        })
    }
}

shared_struct! {
    pub(crate) struct ListedJob {
        draw: DrawJob,
        symbols: DevicePtr,
        patterns: DevicePtr,
        lengths: DevicePtr,
        length_scale: f64,
    }
}
