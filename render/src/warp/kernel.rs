//! The resampling kernels. `warp.cu` repeats this arithmetic step for step.

use std::f32::consts::PI;

/// A resampling method. The device uses the same numbering.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Resampling {
    /// The source pixel under the output pixel's centre.
    Nearest,
    /// A triangle filter.
    Bilinear,
    /// Catmull-Rom.
    Cubic,
    /// A sinc with three lobes.
    Lanczos,
    /// The area-weighted mean of the source pixels under the output pixel.
    Average,
    /// The value that covers most of the output pixel.
    Mode,
}

/// One axis of a kernel at one scale.
#[derive(Clone, Copy, Debug)]
pub(super) struct Axis {
    resampling: Resampling,
    scale: f32,
    /// The kernel's radius, in source pixels.
    pub(super) radius: f32,
    pub(super) taps: usize,
}

impl Resampling {
    /// Every method.
    pub const ALL: [Self; 6] =
        [Self::Nearest, Self::Bilinear, Self::Cubic, Self::Lanczos, Self::Average, Self::Mode];

    /// The name in requests.
    pub fn name(self) -> &'static str {
        ["nearest", "bilinear", "cubic", "lanczos", "average", "mode"][self as usize]
    }

    /// The closest method that is safe for categorical data: it yields only values that the source
    /// holds.
    pub fn for_classes(self) -> Self {
        if self.covers_area() { Self::Mode } else { Self::Nearest }
    }

    /// Whether any source pixel under an output pixel makes it visible, not only the central one.
    pub(super) fn covers_area(self) -> bool {
        matches!(self, Self::Average | Self::Mode)
    }

    /// The scales for the kernel, from the true ones. As in GDAL 3.13, interpolating kernels widen
    /// when shrinking, bilinear and cubic only from half size, and a scale close to an integer
    /// is taken for it.
    pub(super) fn kernel_scales(self, scales: [f64; 2]) -> [f32; 2] {
        let stays_narrow = self != Self::Lanczos && scales.iter().all(|&scale| scale < 2.0 - 1e-6);
        scales.map(|scale| match self {
            _ if self.covers_area() => scale.max(1e-3),
            _ if stays_narrow => 1.0,
            _ if (scale - scale.round()).abs() < 0.05 => scale.round().max(1.0),
            _ => scale.max(1.0),
        } as f32)
    }

    /// The fraction of a kernel's full weight below which its result is not used. Beside nodata,
    /// negative lobes can cancel most of the remaining weight, and dividing by the rest would draw
    /// a halo.
    pub(super) fn min_weight(self) -> f32 {
        if matches!(self, Self::Cubic | Self::Lanczos) { 0.2 } else { 1e-4 }
    }

    pub(super) fn axis(self, scale: f32) -> Axis {
        let radius = match self {
            Self::Nearest => 0.0,
            Self::Bilinear => scale,
            Self::Cubic => 2.0 * scale,
            Self::Lanczos => 3.0 * scale,
            Self::Average | Self::Mode => 0.5 * scale + 0.5,
        };
        Axis { resampling: self, scale, radius, taps: (2.0 * radius).ceil() as usize }
    }
}

impl Axis {
    /// The first tap, counted from the pixel in which the centre lies `fraction` along.
    #[inline(always)]
    pub(super) fn first_tap(&self, fraction: f32) -> f32 {
        (fraction - 0.5 - self.radius).floor() + 1.0
    }

    /// Adds to each start the offset of its first tap from `origin`, at `stride` per source pixel.
    #[inline(always)]
    pub(super) fn add_first_taps<const N: usize>(
        &self,
        (pixels, fractions): (&[u32; N], &[f32; N]),
        (origin, stride): (i64, u32),
        starts: &mut [u32; N],
    ) {
        // The first tap moves on by one at most across a pixel, which spares a conversion.
        let earliest = self.first_tap(0.0);
        let base = (earliest as i64 - origin) as u32;
        for x in 0..N {
            let is_later = self.first_tap(fractions[x]) > earliest;
            let first = pixels[x].wrapping_add(base).wrapping_add(is_later.into());
            starts[x] = starts[x].wrapping_add(first.wrapping_mul(stride));
        }
    }

    /// The weight of tap number `tap` for each of several centres.
    #[inline(always)]
    pub(super) fn weigh(&self, tap: usize, fractions: &[f32], weights: &mut [f32]) {
        let (inverse, half) = (1.0 / self.scale, 0.5 * self.scale);
        match self.resampling {
            Resampling::Bilinear => self.apply(tap, fractions, weights, |distance| {
                positive(1.0 - (distance * inverse).abs())
            }),
            Resampling::Cubic => {
                self.apply(tap, fractions, weights, |distance| cubic((distance * inverse).abs()));
            }
            Resampling::Lanczos => {
                self.apply(tap, fractions, weights, |distance| lanczos((distance * inverse).abs()));
            }
            _ => self.apply(tap, fractions, weights, |distance| overlap(distance, half)),
        }
    }

    #[inline(always)]
    fn apply(
        &self,
        tap: usize,
        fractions: &[f32],
        weights: &mut [f32],
        kernel: impl Fn(f32) -> f32,
    ) {
        for (weight, &fraction) in weights.iter_mut().zip(fractions) {
            *weight = kernel(self.first_tap(fraction) + tap as f32 + 0.5 - fraction);
        }
    }
}

#[inline(always)]
fn positive(value: f32) -> f32 {
    if value > 0.0 { value } else { 0.0 }
}

#[inline(always)]
fn overlap(distance: f32, half: f32) -> f32 {
    let (start, end) = (distance - 0.5, distance + 0.5);
    positive((if half < end { half } else { end }) - (if start < -half { -half } else { start }))
}

#[inline(always)]
fn cubic(x: f32) -> f32 {
    let (inner, outer) = ((1.5 * x - 2.5) * x * x + 1.0, ((-0.5 * x + 2.5) * x - 4.0) * x + 2.0);
    if x < 1.0 {
        inner
    } else if x < 2.0 {
        outer
    } else {
        0.0
    }
}

#[inline(always)]
fn lanczos(x: f32) -> f32 {
    let lobe = 3.0 * sin_pi(x) * sin_pi(x / 3.0) / (PI * PI * x * x);
    if x < 1e-4 {
        1.0
    } else if x < 3.0 {
        lobe
    } else {
        0.0
    }
}

/// `sin(πx)` by Taylor's series about the nearest integer.
#[inline(always)]
fn sin_pi(x: f32) -> f32 {
    let nearest = (x + 0.5).floor();
    let angle = (x - nearest) * PI;
    let square = angle * angle;
    let mut series = 1.0;
    for divisor in [110.0, 72.0, 42.0, 20.0, 6.0] {
        series = 1.0 - square * (1.0 / divisor) * series;
    }
    let is_odd = nearest - 2.0 * (0.5 * nearest).floor() != 0.0;
    if is_odd { -angle * series } else { angle * series }
}
