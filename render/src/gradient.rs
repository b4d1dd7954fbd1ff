//! The slope of a surface in true ground units, by Horn's method. `gradient.cu` is the twin.

use tilery_geo::{Affine, Crs, ground_metres};
use tilery_gpu::{Batch, DevicePtr, GpuError, JobList, Program, shared_struct};

use crate::Picture;
use tilery_picture::vectorised;
use tilery_picture::{DevicePicture, grow};

/// Pixels between the places where ground size is measured. In most grids it changes only by row.
const STEP: (usize, usize) = (128, 16);

/// The metres that an output pixel spans, across and down, at intervals over a picture.
#[derive(Clone, Debug)]
pub struct GroundSizes {
    across: usize,
    sizes: Vec<[f64; 2]>,
}

impl GroundSizes {
    /// Measures a picture of `size` that `transform` places in `crs`.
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
            // The last places lie beyond the picture, and may be beyond the map.
            let above = index.checked_sub(across).map(|above| sizes[above]);
            sizes.push(measured.or(above).unwrap_or([f64::NAN; 2]));
        }
        Self { across, sizes }
    }
}

pub(crate) fn run(ground: &GroundSizes, from: &Picture, to: &mut Picture, buffer: &mut Vec<f64>) {
    let (stride, width) = (from.form().width as usize, to.form().width as usize);
    let heights = grow(buffer, from.form().pixels());
    let (values, alpha) = to.parts_mut::<f64>();
    vectorised(
        #[inline(always)]
        || {
            from.load(0, 0, heights);
            heights
                .iter_mut()
                .zip(from.alpha())
                .for_each(|(height, &alpha)| *height = if alpha == 0 { f64::NAN } else { *height });
            for (y, (values, alpha)) in values
                .as_chunks_mut::<2>()
                .0
                .chunks_exact_mut(width)
                .zip(alpha.chunks_exact_mut(width))
                .enumerate()
            {
                let [above, level, below] =
                    [0, 1, 2].map(|row| &heights[(y + row) * stride..][..width + 2]);
                let (sizes, down) = (
                    &ground.sizes[y / STEP.1 * ground.across..],
                    (y % STEP.1) as f64 / STEP.1 as f64,
                );
                let size_at = |column: usize| {
                    [0, 1].map(|axis| {
                        mix(sizes[column][axis], sizes[column + ground.across][axis], down)
                    })
                };
                for (column, values) in values.chunks_mut(STEP.0).enumerate() {
                    let (left, right) = (size_at(column), size_at(column + 1));
                    for (offset, value) in values.iter_mut().enumerate() {
                        let x = column * STEP.0 + offset;
                        let size = [0, 1].map(|axis| {
                            mix(left[axis], right[axis], offset as f64 / STEP.0 as f64)
                        });
                        *value = horn(
                            [above, level, below].map(|row| [row[x], row[x + 1], row[x + 2]]),
                            size,
                        );
                    }
                }
                for ((alpha, &shown), value) in
                    alpha.iter_mut().zip(&from.alpha()[(y + 1) * stride + 1..]).zip(values)
                {
                    *alpha = if value[0].is_nan() { 0 } else { shown };
                }
            }
        },
    );
}

#[inline(always)]
fn mix(from: f64, to: f64, share: f64) -> f64 {
    from + (to - from) * share
}

/// A missing neighbour takes the centre's height, as with `gdaldem -compute_edges`.
#[inline(always)]
fn horn(window: [[f64; 3]; 3], size: [f64; 2]) -> [f64; 2] {
    let centre = window[1][1];
    let [[a, b, c], [d, _, f], [g, h, i]] =
        window.map(|row| row.map(|height| if height.is_nan() { centre } else { height }));
    let east = ((c + f + f + i) - (a + d + d + g)) / (8.0 * size[0]);
    let north = ((a + b + b + c) - (g + h + h + i)) / (8.0 * size[1]);
    if (centre + east + north).is_finite() { [east, north] } else { [f64::NAN; 2] }
}

shared_struct! {
    pub(crate) struct GradientJob {
        from: DevicePicture,
        out: DevicePicture,
        sizes: DevicePtr,
        across: u64,
    }
}

pub(crate) const PROGRAM: Program = Program {
    name: "gradient",
    source: include_str!("gradient.cu"),
    headers: &[tilery_picture::HEADER],
    layouts: &[GradientJob::layout_checks],
};

pub(crate) fn add_job(
    jobs: &mut JobList<GradientJob>,
    batch: &mut Batch<'_>,
    ground: &GroundSizes,
    (from, out): (DevicePicture, DevicePicture),
) -> Result<usize, GpuError> {
    let sizes = batch.send(&ground.sizes)?;
    jobs.push(batch, GradientJob { from, out, sizes, across: ground.across as u64 })
}
