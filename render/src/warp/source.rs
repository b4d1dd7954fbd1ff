//! A raster as one request reads it, and the choice of its level.

use tilery_decode::{Level, Missing, Raster};
use tilery_geo::View;

use super::{Resampling, Target, mesh};

/// A tile follows its own density, not the layer's, only where they differ by more than this.
const DENSITY_LEEWAY: f64 = 1.5;
/// Within a target narrower than this fraction of the world, the density is taken to be uniform.
const UNIFORM_FRACTION: f64 = 1.0 / 48.0;
/// Samples across a wider target, and the largest factor by which they can refine its level.
const DENSITY_SAMPLES: u32 = 7;
const MAX_REFINEMENT: f64 = 8.0;

/// Which bands of a raster to read, and how to mask and resample them.
#[derive(Clone, Debug)]
pub struct Reading {
    /// The bands, counted from 0.
    pub bands: Vec<u32>,
    /// Which samples are missing.
    pub missing: Missing,
    /// The resampling method.
    pub resampling: Resampling,
    /// The alpha value that means opaque, if it is not the usual one for the type.
    pub opaque: Option<f32>,
    /// Whether the alpha band is data, and hides nothing.
    pub ignores_alpha: bool,
    /// How many times coarser than the output one of the file's own overviews may be.
    pub coarsening: f64,
    /// For each band, the gain and offset from stored values to a mosaic's; empty if they are the
    /// same.
    pub conversion: Vec<[f64; 2]>,
}

impl Reading {
    /// Reads `bands` as they are stored, by nearest neighbour.
    pub fn new(bands: Vec<u32>, missing: Missing) -> Self {
        Self {
            bands,
            missing,
            resampling: Resampling::Nearest,
            opaque: None,
            ignores_alpha: false,
            coarsening: 1.0,
            conversion: Vec::new(),
        }
    }
}

/// A raster as one request reads it.
#[derive(Clone, Copy, Debug)]
pub struct WarpSource<'a> {
    /// The raster.
    pub raster: &'a Raster,
    /// The raster as seen from the output's CRS.
    pub view: &'a View,
    /// The bands and how to read them.
    pub reading: &'a Reading,
    /// Whether other files may abut this one, as in a mosaic.
    pub has_neighbours: bool,
}

impl<'a> WarpSource<'a> {
    /// Chooses the coarsest level that is about as fine as the target, as GDAL does. It prefers the
    /// layer's typical density, because neighbouring tiles from two levels show a seam.
    pub(super) fn level(&self, target: &Target) -> Option<&'a Level> {
        let (rect, levels) = (*mesh::footprint(target, self.view).first()?, &self.raster.levels);
        let point = |across: f64, down: f64| {
            let [left, top, right, bottom] = rect.map(f64::from);
            (left + (right - left) * across, top + (bottom - top) * down)
        };
        let typical = self
            .view
            .density()
            .map(|density| density * target.transform.a.abs().min(target.transform.e.abs()));
        let local = self.scales(target, point(0.5, 0.5)).map(|scales| scales.sparser_axis);
        let mut scale = match (typical, local) {
            (Some(typical), Some(local)) => {
                typical.max(local / DENSITY_LEEWAY).min(local * DENSITY_LEEWAY)
            }
            (typical, local) => typical.or(local).unwrap_or(1.0),
        };
        let level_for = |scale: f64| {
            let suits = |level: &Level| {
                let coarsening = if level.is_built { 1.0 } else { self.reading.coarsening };
                level.reduction.0.min(level.reduction.1) < scale * coarsening + 0.1
            };
            levels.iter().rposition(suits).unwrap_or(0)
        };
        let width = f64::from(rect[2] - rect[0]) * target.transform.a.abs();
        if level_for(scale) > 0
            && target.period.is_none_or(|period| width > period * UNIFORM_FRACTION)
        {
            // Part of a wide view may be magnified, and the rim of a satellite's disc is so without
            // limit.
            let fraction = |index: u32| (f64::from(index) + 0.5) / f64::from(DENSITY_SAMPLES);
            let points = (0..DENSITY_SAMPLES * DENSITY_SAMPLES).map(|index| {
                point(fraction(index % DENSITY_SAMPLES), fraction(index / DENSITY_SAMPLES))
            });
            let min_scale = points.map(|point| match self.scales(target, point) {
                Some(scales) if scales.on_raster => scales.shorter_side,
                Some(_) => f64::MAX,
                None => 0.0,
            });
            let min_scale = min_scale.fold(f64::MAX, f64::min);
            scale = scale.min((min_scale * DENSITY_LEEWAY).max(scale / MAX_REFINEMENT));
        }
        levels.get(level_for(scale))
    }

    fn scales(&self, target: &Target, (x, y): (f64, f64)) -> Option<Scales> {
        let project = |x, y| {
            let (x, y) = target.apply(x, y);
            self.view.pixel(x, y)
        };
        let (origin, (width, height)) = (project(x, y)?, self.raster.placement.size());
        let derivative = |dx: f64, dy: f64| {
            let towards = |step: f64| {
                project(x + dx * step, y + dy * step)
                    .map(|to| ((to.0 - origin.0) / step, (to.1 - origin.1) / step))
            };
            // A step that crosses a jump in the projection looks huge, so both directions are
            // tried.
            let both = [1.0 / 16.0, -1.0 / 16.0].into_iter().filter_map(towards);
            both.min_by(|a, b| (a.0.abs() + a.1.abs()).total_cmp(&(b.0.abs() + b.1.abs())))
        };
        let (across, down) = (derivative(1.0, 0.0)?, derivative(0.0, 1.0)?);
        let sparser_axis = across.0.hypot(down.0).min(across.1.hypot(down.1));
        Some(Scales {
            on_raster: (0.0..width.into()).contains(&origin.0)
                && (0.0..height.into()).contains(&origin.1),
            sparser_axis,
            shorter_side: (across.0 * down.1 - across.1 * down.0).abs() / sparser_axis,
        })
    }
}

/// Source pixels per output pixel, at one point.
struct Scales {
    on_raster: bool,
    /// The scale along the source axis that has fewer pixels.
    sparser_axis: f64,
    /// The scale along the shorter side of a source pixel as it is drawn.
    shorter_side: f64,
}
