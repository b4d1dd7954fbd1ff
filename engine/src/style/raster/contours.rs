//! Which contour lines a style has at each scale, and how they are drawn.

use std::sync::OnceLock;

use tilery_geo::Bounds;
use tilery_render::Rgba;

use crate::Error;
use crate::band_statistics::round_step;
use crate::cache_key::{CacheKey, KeyField};
use crate::params::Parameters;

/// Every fifth line is an index contour, which is drawn wider.
const INDEX_EVERY: i64 = 5;
const INDEX_WIDTH_RATIO: f32 = 2.0;
const DEFAULT_WIDTH: f64 = 0.7;
const DEFAULT_COLOUR: Rgba = [150, 98, 54, 220];
/// The default interval is about what the ground rises over this many pixels.
const SPACING: f64 = 12.0;
/// Natural terrain is taken to rise by a distance to this power, until it has risen by the layer's whole
/// range across the layer, or across `FULL_RISE_PIXELS` of its pixels.
const ROUGHNESS: f64 = 0.6;
const FULL_RISE_PIXELS: f64 = 6000.0;
/// The default interval gives the layer's range about this many lines or more.
const MIN_LINES: f64 = 10.0;
/// Beyond this magnification the data has no more detail, and the default interval stays.
const MAX_MAGNIFICATION: f64 = 4.0;

/// The settings of `algorithm=contours`.
#[derive(Clone, Debug)]
pub(crate) struct ContourStyle {
    /// The height between lines. By default it depends on the zoom.
    pub(crate) interval: Option<f64>,
    /// The span of the layer's heights, from which the default interval is worked out.
    pub(crate) height_range: f64,
    /// The colour of lines, unless a colour map gives each its own.
    pub(crate) colour: Rgba,
    width: f32,
    /// Worked out for the first image, since it takes a visit to every scene.
    pub(crate) extent: OnceLock<Option<LayerExtent>>,
}

/// Where the scenes of a layer lie that has one CRS.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LayerExtent {
    pub(crate) degrees: Bounds,
    /// The bounding box in the layer's CRS.
    pub(crate) bounds: Bounds,
    /// Whether all scenes lie on the first one's pixel grid.
    pub(crate) is_one_grid: bool,
}

impl ContourStyle {
    pub(super) fn parse(parameters: &Parameters, interval: Option<f64>) -> Result<Self, Error> {
        Ok(Self {
            interval,
            height_range: 1.0,
            colour: super::params::colour_parameter(parameters, "stroke_color")?
                .unwrap_or(DEFAULT_COLOUR),
            width: parameters.number("stroke_width", 0.0..=32.0)?.unwrap_or(DEFAULT_WIDTH) as f32,
            extent: OnceLock::new(),
        })
    }

    /// The interval where `scale` of the layer's pixels lie along one of the image's. The layer is
    /// `side` pixels across.
    pub(crate) fn interval_at(&self, scale: f64, side: f64) -> f64 {
        self.interval.unwrap_or_else(|| {
            let distance = SPACING * scale.max(MAX_MAGNIFICATION.recip());
            let share = (distance / side.min(FULL_RISE_PIXELS)).powf(ROUGHNESS);
            round_step(self.height_range * share.min(MIN_LINES.recip()))
        })
    }

    /// Whether the line at a multiple of the interval is an index contour.
    pub(crate) fn is_index(level: i64) -> bool {
        level % INDEX_EVERY == 0
    }

    /// The width of lines in pixels.
    pub(crate) fn width(&self, is_index: bool) -> f32 {
        if is_index { INDEX_WIDTH_RATIO * self.width } else { self.width }
    }
}

impl KeyField for ContourStyle {
    fn write(&self, key: &mut CacheKey) {
        key.field((self.interval, self.height_range)).field(self.width).bytes(&self.colour);
    }
}
