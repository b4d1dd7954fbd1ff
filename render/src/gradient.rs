//! The slope of a surface in true ground units, by Horn's method. `gradient.cu` is the twin.

use tilery_geo::{Affine, Crs, ground_metres};
use tilery_gpu::{Batch, DevicePtr, GpuError, JobList, Program, shared_struct};

use crate::RasterBuffer;
use tilery_buffer::vectorised;
use tilery_buffer::{DeviceRasterBuffer, grow};

/// Pixels between the points where ground size is measured. In most CRSs it changes only by row.
const STEP: (usize, usize) = (128, 16);
/// Relief is not exaggerated in pixels of up to this size.
const TRUE_RELIEF_METRES: f64 = 100.0;
/// Terrain's slopes fall with about this power of the distance that they are measured over.
const EXAGGERATION_POWER: f64 = 0.55;

/// The metres that an output pixel spans, across and down, at intervals over an image.
#[derive(Clone, Debug)]
pub struct GroundSizes {
    across: usize,
    sizes: Vec<[f64; 2]>,
}

impl GroundSizes {
    /// Measures an image of `size` whose geotransform in `crs` is `transform`.
    pub fn measure(crs: &Crs, transform: &Affine, size: (u32, u32)) -> Self {
        let (across, down) =
            ((size.0 as usize - 1) / STEP.0 + 2, (size.1 as usize - 1) / STEP.1 + 2);
        let mut sizes: Vec<[f64; 2]> = Vec::with_capacity(across * down);
        for index in 0..across * down {
            let (x, y) = transform.apply(
                (index % across * STEP.0) as f64 + 0.5,
                (index / across * STEP.1) as f64 + 0.5,
            );
            // A pixel can span much of the globe, so a short step is measured and scaled up.
            let metres = |dx: f64, dy: f64| {
                ground_metres(crs, x, y, dx / 64.0, dy / 64.0).map(|metres| 64.0 * metres)
            };
            let measured = metres(transform.a, transform.d)
                .zip(metres(transform.b, transform.e))
                .map(<[f64; 2]>::from);
            // The last points lie beyond the image, and may be off the map.
            let above = index.checked_sub(across).map(|above| sizes[above]);
            sizes.push(measured.or(above).unwrap_or([f64::NAN; 2]));
        }
        Self { across, sizes }
    }

    /// Shrinks large pixels, which exaggerates relief: slopes measured over kilometres are too
    /// gentle to shade. The factor varies smoothly with ground size, so tiles join. `pixel_ratio`
    /// is 2 for `@2x`.
    pub fn exaggerated(mut self, pixel_ratio: u32) -> Self {
        for size in &mut self.sizes {
            let metres = size[1] * f64::from(pixel_ratio);
            let factor = (metres / TRUE_RELIEF_METRES).max(1.0).powf(EXAGGERATION_POWER);
            *size = size.map(|side| side / factor);
        }
        self
    }

    /// The ground size in row `y`, at one of the columns where it is measured.
    fn at(&self, column: usize, y: usize) -> [f64; 2] {
        let (above, down) =
            (y / STEP.1 * self.across + column, (y % STEP.1) as f64 / STEP.1 as f64);
        [0, 1].map(|axis| mix(self.sizes[above][axis], self.sizes[above + self.across][axis], down))
    }
}

pub(crate) fn run(
    ground: &GroundSizes,
    from: &RasterBuffer,
    to: &mut RasterBuffer,
    buffer: &mut Vec<f64>,
) {
    let (stride, width) = (from.shape().width as usize, to.shape().width as usize);
    let heights = grow(buffer, from.shape().pixels());
    from.load_visible(0, 0, heights);
    let (values, alpha) = to.parts_mut::<f64>();
    let rows = values.as_chunks_mut::<2>().0.chunks_exact_mut(width).zip(alpha.chunks_mut(width));
    for (y, (values, alpha)) in rows.enumerate() {
        let spans = values.chunks_mut(STEP.0).zip(alpha.chunks_mut(STEP.0));
        for (column, (values, alpha)) in spans.enumerate() {
            let corner = y * stride + column * STEP.0;
            let rows = [0, 1, 2].map(|row| &heights[corner + row * stride..]);
            let sizes = [column, column + 1].map(|node| ground.at(node, y));
            vectorised(
                #[inline(always)]
                || slopes(rows, sizes, &from.alpha()[corner + stride + 1..], (values, alpha)),
            );
        }
    }
}

/// Computes up to `STEP.0` pixels of one row, from the heights around them and the ground sizes at
/// each end.
#[inline(always)]
fn slopes(
    [above, level, below]: [&[f64]; 3],
    [left, right]: [[f64; 2]; 2],
    shown: &[u8],
    (values, alpha): (&mut [[f64; 2]], &mut [u8]),
) {
    let len = values.len().min(STEP.0);
    let (above, level, below) = (&above[..len + 2], &level[..len + 2], &below[..len + 2]);
    let (mut easts, mut norths) = ([0.0; STEP.0], [0.0; STEP.0]);
    for x in 0..len {
        // A missing neighbour takes the centre's height, as with `gdaldem -compute_edges`.
        let centre = level[x + 1];
        let known = |height: f64| if height.is_nan() { centre } else { height };
        let (a, b, c) = (known(above[x]), known(above[x + 1]), known(above[x + 2]));
        let (d, f) = (known(level[x]), known(level[x + 2]));
        let (g, h, i) = (known(below[x]), known(below[x + 1]), known(below[x + 2]));
        let fraction = f64::from(x as i32) / STEP.0 as f64;
        let east = ((c + f + f + i) - (a + d + d + g)) / (8.0 * mix(left[0], right[0], fraction));
        let north = ((a + b + b + c) - (g + h + h + i)) / (8.0 * mix(left[1], right[1], fraction));
        let is_known = (centre + east + north).abs() < f64::INFINITY;
        easts[x] = if is_known { east } else { f64::NAN };
        norths[x] = if is_known { north } else { f64::NAN };
    }
    let (alpha, shown) = (&mut alpha[..len], &shown[..len]);
    for x in 0..len {
        values[x] = [easts[x], norths[x]];
        alpha[x] = shown[x] & u8::from(easts[x].is_nan()).wrapping_sub(1);
    }
}

#[inline(always)]
fn mix(from: f64, to: f64, fraction: f64) -> f64 {
    from + (to - from) * fraction
}

shared_struct! {
    pub(crate) struct GradientJob {
        from: DeviceRasterBuffer,
        out: DeviceRasterBuffer,
        sizes: DevicePtr,
        across: u64,
    }
}

pub(crate) const PROGRAM: Program = Program {
    name: "gradient",
    source: include_str!("gradient.cu"),
    headers: &[tilery_buffer::HEADER],
    layouts: &[GradientJob::layout_checks],
};

pub(crate) fn add_job(
    jobs: &mut JobList<GradientJob>,
    batch: &mut Batch<'_>,
    ground: &GroundSizes,
    (from, out): (DeviceRasterBuffer, DeviceRasterBuffer),
) -> Result<usize, GpuError> {
    let sizes = batch.send(&ground.sizes)?;
    jobs.push(batch, GradientJob { from, out, sizes, across: ground.across as u64 })
}
