//! Zonal statistics of an image over polygons, by exact coverage. `zones.cu` is the twin.

use std::sync::Arc;

use tilery_buffer::{DeviceRasterBuffer, RasterBuffer, RasterShape};
use tilery_decode::SampleType;
use tilery_gpu::shared_struct;
use tilery_vector::Point;

use crate::areas::{Precision, winding};
use crate::device::Scene;
use crate::outlines::{AREAS, Outlines, Path};
use crate::plan::Part;
use crate::window::{Cell, EdgeSink, larger, smaller};

const PRECISION: Precision = Precision { steps: (1 << 24) as f64, area_per_step: (1 << 16) as f64 };
/// Each lane of a CUDA warp sums every 32nd row, and the CPU adds in the same order.
const LANES: usize = 32;
const EMPTY: [f64; 4] = [0.0, 0.0, f64::INFINITY, f64::NEG_INFINITY];

/// The features that may cover part of one image.
#[derive(Debug)]
pub struct Zones {
    pub(crate) outlines: Arc<Outlines>,
    pub(crate) part: Part,
}

impl Zones {
    /// The indices of the features, in order.
    pub fn features(&self) -> &[u32] {
        self.part.features.as_deref().unwrap_or_default()
    }

    /// The shape of the result: a row per band and a column per feature, each with count, sum,
    /// minimum and maximum.
    pub fn shape(&self, input: &RasterShape) -> RasterShape {
        RasterShape::new((self.features().len() as u32, input.bands), 4, SampleType::F64)
    }

    /// Adds one result of [`Self::run`] to another.
    pub fn merge(all: [f64; 4], other: [f64; 4]) -> [f64; 4] {
        [all[0] + other[0], all[1] + other[1], smaller(all[2], other[2]), larger(all[3], other[3])]
    }

    /// Computes the statistics on the calling thread.
    pub fn run(&self, from: &RasterBuffer, to: &mut RasterBuffer) {
        let (totals, alpha) = to.parts_mut::<f64>();
        let totals = totals.as_chunks_mut::<4>().0;
        alpha.fill(255);
        totals.fill(EMPTY);
        self.for_each_zone(from, |result, pixels| {
            let mut lanes = [EMPTY; LANES];
            pixels.for_each(|row, value, fraction| {
                let lane = &mut lanes[row % LANES];
                *lane = Self::merge(*lane, [fraction, fraction * value, value, value]);
            });
            totals[result] = lanes.into_iter().fold(EMPTY, Self::merge);
        });
    }

    /// For each result of [`Self::run`], the distinct values, each with its covered area in pixels.
    pub fn values(&self, from: &RasterBuffer) -> Vec<Vec<(f64, f64)>> {
        let mut all = vec![Vec::new(); self.shape(from.shape()).pixels()];
        self.for_each_zone(from, |result, pixels| {
            let mut values = Vec::new();
            pixels.for_each(|_, value, fraction| values.push((value, fraction)));
            values.sort_by(|a: &(f64, f64), b| a.0.total_cmp(&b.0));
            let runs = values.chunk_by(|a, b| a.0 == b.0);
            all[result] =
                runs.map(|run| (run[0].0, run.iter().map(|pixel| pixel.1).sum())).collect();
        });
        all
    }

    /// Calls `visit` for each band of each feature that reaches the image, with its index among the
    /// results.
    fn for_each_zone(&self, from: &RasterBuffer, mut visit: impl FnMut(usize, ZonePixels<'_>)) {
        let (window, window_cell) = (&self.part.window, self.part.window.cell());
        let (mut changes, mut values) = (Vec::new(), Vec::new());
        for (index, &feature) in self.features().iter().enumerate() {
            let Some((cell, _)) = window.locate(&self.outlines, feature as usize) else { continue };
            changes.clear();
            changes.resize(cell.width() * cell.height(), 0);
            values.resize(cell.width(), 0.0);
            let mut sink = Sweep { cell, changes: &mut changes, winding: 0 };
            window.trace(&self.outlines, (feature as usize, AREAS), &cell, &mut sink);
            let corner = (cell.top - window_cell.top) as usize * window_cell.width()
                + (cell.left - window_cell.left) as usize;
            for band in 0..from.shape().bands as usize {
                let pixels =
                    ZonePixels { from, band, corner, changes: &changes, values: &mut values };
                visit(band * self.features().len() + index, pixels);
            }
        }
    }
}

/// One band of an image, within the bounding box of one feature.
struct ZonePixels<'a> {
    from: &'a RasterBuffer,
    band: usize,
    /// The index of the bounding box's first pixel in the image.
    corner: usize,
    /// How much more of each pixel the feature covers than of the one to its left.
    changes: &'a [i64],
    /// Space for one row.
    values: &'a mut [f64],
}

impl ZonePixels<'_> {
    /// Calls `visit` with the row, value and covered fraction of each valid pixel.
    fn for_each(self, mut visit: impl FnMut(usize, f64, f64)) {
        for (row, changes) in self.changes.chunks_exact(self.values.len()).enumerate() {
            let first = self.corner + row * self.from.shape().width as usize;
            self.from.load_visible(first, self.band, self.values);
            let mut area = 0_i64;
            for (&change, &value) in changes.iter().zip(&*self.values) {
                area = area.wrapping_add(change);
                if area != 0 && value.is_finite() {
                    let fraction =
                        (area as f64).abs() / (PRECISION.steps * PRECISION.area_per_step);
                    visit(row, value, smaller(fraction, 1.0));
                }
            }
        }
    }
}

struct Sweep<'a> {
    cell: Cell,
    changes: &'a mut [i64],
    winding: i32,
}

impl EdgeSink for Sweep<'_> {
    fn start_path(&mut self, path: &Path) {
        self.winding = winding(path);
    }

    fn edge(&mut self, from: Point, to: Point) {
        PRECISION.sweep(&self.cell, (from, to, self.winding), |row, column, change| {
            let delta = &mut self.changes[row * self.cell.width() + column];
            *delta = delta.wrapping_add(change);
        });
    }

    fn edges_to_left(&mut self, from: f64, to: f64) {
        self.edge([self.cell.left - 1.0, from], [self.cell.left - 1.0, to]);
    }
}

shared_struct! {
    pub(crate) struct ZonesJob {
        scene: Scene,
        from: DeviceRasterBuffer,
    }
}
