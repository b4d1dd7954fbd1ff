//! Turns coverage into colour, and composites a feature under those in front of it. `draw.cu` is
//! the twin.

use tilery_gpu::shared_struct;

use super::fill::FULL_AREA;
use super::planes::Group;
use crate::outlines::{AREAS, LINES, POINTS};
use crate::window::{clamped, larger, smaller};

pub(super) type Rgba = [u8; 4];

/// Pixels that the CPU takes together.
pub(super) const GROUP: usize = 8;
/// A pixel with this alpha counts as opaque.
const OPAQUE: f32 = 0.999;
/// Stands in for a divisor of zero, whose dividend is zero too.
const TINY: f32 = 1e-20;

shared_struct! {
    /// How one kind of geometry is drawn.
    pub(crate) struct Symbol {
        dimension: u32,
        fill: u32,
        stroke: u32,
        half_width: f32,
        radius: f32,
        /// The distance from an edge beyond which the stroke or circle changes no pixel; 0 if there
        /// is neither.
        reach: f32,
    }
}

impl Symbol {
    pub(super) fn new(
        dimension: u32,
        fill: Rgba,
        (stroke, width): (Rgba, f32),
        radius: f32,
    ) -> Self {
        let half_width = if stroke[3] == 0 && dimension != LINES { 0.0 } else { width / 2.0 };
        // Half a pixel for antialiasing, and a little for rounding.
        let reach = if radius + half_width > 0.0 { radius + half_width + 0.51 } else { 0.0 };
        let [fill, stroke] = [fill, stroke].map(u32::from_le_bytes);
        Self { dimension, fill, stroke, half_width, radius, reach }
    }
}

/// The accumulated colour of a group of pixels.
#[derive(Clone, Copy, Debug, Default)]
#[repr(align(32))]
pub(super) struct Accumulator {
    /// Premultiplied red, green and blue.
    colour: [[f32; GROUP]; 3],
    alpha: [f32; GROUP],
    /// The fraction of the pixel that anything covers, however translucent.
    taken: [f32; GROUP],
}

impl Accumulator {
    /// Whether nothing that is drawn under these pixels can show.
    #[inline(always)]
    pub(super) fn is_opaque(&self) -> bool {
        self.alpha.iter().fold(true, |all, &alpha| all & (alpha >= OPAQUE))
    }

    /// Each pixel's red, green, blue and alpha, from the lowest byte up.
    #[inline(always)]
    pub(super) fn words(&self, opacity: f32) -> [u32; GROUP] {
        // SAFETY: the value is from 0 to 255, never NaN. The checked cast does not vectorise.
        let byte =
            |level: f32| unsafe { clamped(level + 0.5, 0.0, 255.0).to_int_unchecked::<i32>() }
                as u32;
        let mut words = [0; GROUP];
        for (index, word) in words.iter_mut().enumerate() {
            let alpha = byte(self.alpha[index] * opacity * 255.0);
            let scale = 1.0 / larger(self.alpha[index], TINY);
            let level = |channel: usize| byte(self.colour[channel][index] * scale) << (8 * channel);
            *word = if alpha == 0 { 0 } else { level(0) | level(1) | level(2) | alpha << 24 };
        }
        words
    }
}

/// A symbol with one feature's premultiplied colours.
pub(super) struct Shader {
    symbol: Symbol,
    fill: [f32; 4],
    stroke: [f32; 4],
}

impl Shader {
    #[inline(always)]
    pub(super) fn new(symbol: &Symbol, feature_colour: Option<u32>) -> Self {
        let (fill, stroke) = match feature_colour {
            Some(feature_colour) if symbol.dimension == LINES => (symbol.fill, feature_colour),
            _ => (feature_colour.unwrap_or(symbol.fill), symbol.stroke),
        };
        let premultiplied = |colour: u32| {
            let [red, green, blue, alpha] = colour.to_le_bytes().map(f32::from);
            let alpha = alpha / 255.0;
            [red * alpha, green * alpha, blue * alpha, alpha]
        };
        Self { symbol: *symbol, fill: premultiplied(fill), stroke: premultiplied(stroke) }
    }

    /// Composites the feature under `pixels`.
    ///
    /// A polygon first takes the part of a pixel that is still empty, since it shares its borders
    /// with its neighbours. Ordinary blending would let the background through along each border.
    #[inline(always)]
    pub(super) fn composite_under(
        &self,
        pixels: &mut Accumulator,
        Group { areas, nearest }: &Group,
    ) {
        let Symbol { dimension, half_width, radius, .. } = self.symbol;
        let (has_fill, has_stroke) = (self.fill[3] > 0.0, self.stroke[3] > 0.0);
        let abuts = has_fill && dimension == AREAS;
        for index in 0..GROUP {
            let distance = nearest[index].sqrt();
            let area = smaller((areas[index] as f32).abs() * (1.0 / FULL_AREA), 1.0);
            let inside = if dimension == POINTS { band(distance, radius) } else { area };
            let inside = if has_fill { inside } else { 0.0 };
            let stroked =
                if has_stroke { band((distance - radius).abs(), half_width) } else { 0.0 };
            let filled = inside * (1.0 - stroked * self.stroke[3]);
            let cover = stroked + inside * (1.0 - stroked);
            let (alpha, taken) = (pixels.alpha[index], pixels.taken[index]);
            let free = if abuts { smaller(cover, 1.0 - taken) } else { cover * (1.0 - taken) };
            let through = larger(1.0 - alpha / larger(taken, TINY), 0.0);
            let weight = (free + (cover - free) * through) / larger(cover, TINY);
            let weight = if alpha < OPAQUE { weight } else { 0.0 };
            let added = |channel: usize| {
                (self.stroke[channel] * stroked + self.fill[channel] * filled) * weight
            };
            for channel in 0..3 {
                pixels.colour[channel][index] += added(channel);
            }
            pixels.alpha[index] += added(3);
            pixels.taken[index] += free;
        }
    }
}

/// How much of a pixel lies within `half_width` of something `distance` from its centre.
#[inline(always)]
fn band(distance: f32, half_width: f32) -> f32 {
    clamped(smaller(half_width + 0.5 - distance, 2.0 * half_width), 0.0, 1.0)
}
