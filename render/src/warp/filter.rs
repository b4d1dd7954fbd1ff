//! Bilinear, cubic, Lanczos and average resampling on the CPU, from a window of texels.

use std::ops::Range;

use tilery_decode::{Sample, SampleType, with_sample_type};

use super::kernel::Axis;
use super::reader::{OUTSIDE, Positions, ROW, Reader};
use super::seam::Seams;
use super::texel::{LANES, Sum, Texel, fill_window, is_finite, is_usable, weight_of};
use super::window::Window;
use super::{Buffers as BothBuffers, Patch};
use crate::RasterBuffer;
use tilery_buffer::grow;
use tilery_buffer::vectorised;

/// A part of a patch whose window would be larger is split, to stay within the cache.
const MAX_TEXELS: usize = 12_000;

#[derive(Default)]
pub(super) struct Buffers<S> {
    window: Vec<Texel<S>>,
    coverage: Vec<u8>,
    weights: Vec<f32>,
}

struct Filter<'a> {
    reader: &'a Reader<'a>,
    patch: &'a Patch,
    axes: [Axis; 2],
}

pub(super) fn run(
    reader: &Reader<'_>,
    patch: &Patch,
    seams: Option<&mut Seams<'_, '_>>,
    buffers: &mut BothBuffers,
    out: &mut RasterBuffer,
) {
    let filter =
        Filter { reader, patch, axes: patch.scale.map(|scale| reader.warp.resampling.axis(scale)) };
    let (xs, ys) = (0..patch.width as usize, 0..patch.height);
    let (narrow, wide) = (&mut buffers.narrow, &mut buffers.wide);
    match out.shape().sample {
        SampleType::U8 => filter.run::<u8, _>(xs, ys, seams, narrow, out),
        SampleType::I8 => filter.run::<i8, _>(xs, ys, seams, narrow, out),
        SampleType::U16 => filter.run::<u16, _>(xs, ys, seams, narrow, out),
        SampleType::I16 => filter.run::<i16, _>(xs, ys, seams, narrow, out),
        other => with_sample_type!(other, T => filter.run::<T, _>(xs, ys, seams, wide, out)),
    }
}

impl Filter<'_> {
    fn run<T: Sample, S: Sum>(
        &self,
        xs: Range<usize>,
        ys: Range<u32>,
        mut seams: Option<&mut Seams<'_, '_>>,
        buffers: &mut Buffers<S>,
        out: &mut RasterBuffer,
    ) {
        let Some(window) = self.window(&xs, &ys) else { return };
        if window.width * window.height > MAX_TEXELS && xs.len() * ys.len() > 1 {
            let (x, y) = (xs.start.midpoint(xs.end), ys.start.midpoint(ys.end));
            let halves = if ys.len() >= xs.len() {
                [(xs.clone(), ys.start..y), (xs, y..ys.end)]
            } else {
                [(xs.start..x, ys.clone()), (x..xs.end, ys)]
            };
            return halves
                .into_iter()
                .for_each(|(xs, ys)| self.run::<T, S>(xs, ys, seams.as_deref_mut(), buffers, out));
        }
        let layout = &self.reader.warp.layout;
        let (mut positions, mut sums) = (Positions::new(), [Texel::default(); ROW]);
        let mut convolve = |first: usize, is_blended: bool, buffers: &mut Buffers<S>| {
            for y in ys.clone() {
                self.convolve_row(window, (xs.clone(), y), &mut positions, buffers, &mut sums);
                vectorised(
                    #[inline(always)]
                    || {
                        self.finish_row::<T, S>(
                            (xs.clone(), y),
                            (first, is_blended),
                            &positions,
                            &sums,
                            out,
                        );
                    },
                );
            }
        };
        let fill = |first: usize, buffers: &mut Buffers<S>| {
            vectorised(
                #[inline(always)]
                || {
                    fill_window::<T, S>(
                        self.reader,
                        window,
                        first,
                        (&mut buffers.window, &mut buffers.coverage),
                    );
                },
            );
        };
        // Coverage is filtered as one more band, the last, so the others still see the centre's.
        let (bands, mut filled) = (layout.channels.len(), 0);
        for first in (0..bands + usize::from(layout.has_coverage())).step_by(LANES) {
            fill(first, buffers);
            convolve(first, false, buffers);
            filled = first;
        }
        let Some(seams) = seams else { return };
        for first in (0..bands).step_by(LANES) {
            if first != std::mem::replace(&mut filled, first) {
                fill(first, buffers);
            }
            let texels = &mut buffers.window[..window.width * window.height];
            if seams.blend_window::<T, S>(window, first..bands.min(first + LANES), texels) {
                convolve(first, true, buffers);
            }
        }
    }

    fn window(&self, xs: &Range<usize>, ys: &Range<u32>) -> Option<Window> {
        let (mut positions, mut bounds) = (Positions::new(), [[i32::MAX, -1]; 2]);
        vectorised(
            #[inline(always)]
            || {
                for y in ys.clone() {
                    self.reader.locate(self.patch, y, &mut positions);
                    for (bounds, pixels) in bounds.iter_mut().zip(&positions.pixels) {
                        // `OUTSIDE` is the maximum when unsigned and -1 when signed, so it affects
                        // neither bound.
                        let (low, high) = pixels[xs.clone()]
                            .iter()
                            .fold((bounds[0] as u32, bounds[1]), |(low, high), &pixel| {
                                (low.min(pixel), high.max(pixel as i32))
                            });
                        *bounds = [low as i32, high];
                    }
                }
            },
        );
        let [(left, width), (top, height)] = [0, 1].map(|axis| {
            let ([low, high], kernel) = (bounds[axis].map(i64::from), &self.axes[axis]);
            let start = low + kernel.first_tap(0.0) as i64;
            (start, (high + kernel.first_tap(1.0) as i64 + kernel.taps as i64 - start) as usize)
        });
        (bounds[0][1] >= 0).then_some(Window { left, top, width, height })
    }

    fn convolve_row<S: Sum>(
        &self,
        window: Window,
        (xs, y): (Range<usize>, u32),
        positions: &mut Positions,
        buffers: &mut Buffers<S>,
        sums: &mut [Texel<S>; ROW],
    ) {
        vectorised(
            #[inline(always)]
            || {
                self.reader.locate(self.patch, y, positions);
                let taps = [self.axes[0].taps, self.axes[1].taps];
                let weights =
                    grow(&mut buffers.weights, (taps[0] + taps[1]) * ROW).as_chunks_mut::<ROW>().0;
                let (across, down) = weights.split_at_mut(taps[0]);
                let mut starts = [0_u32; ROW];
                for (axis, weights, origin, stride) in [
                    (0, &mut *across, window.left, 1),
                    (1, &mut *down, window.top, window.width as u32),
                ] {
                    let (kernel, fractions) = (&self.axes[axis], positions.fractions(axis));
                    for (tap, weights) in weights.iter_mut().enumerate() {
                        kernel.weigh(tap, &fractions[xs.clone()], &mut weights[xs.clone()]);
                    }
                    kernel.add_first_taps(
                        (&positions.pixels[axis], &fractions),
                        (origin, stride),
                        &mut starts,
                    );
                }
                let (texels, columns) = (&buffers.window[..], &positions.pixels[0]);
                macro_rules! convolve_all {
                    ($across:expr, $down:expr) => {
                        for x in (xs.start..xs.end.min(ROW)).filter(|&x| columns[x] != OUTSIDE) {
                            sums[x] = convolve(
                                &texels[starts[x] as usize..],
                                window.width,
                                $across,
                                $down,
                                x,
                            );
                        }
                    };
                }
                match taps {
                    [2, 2] => convolve_all!(&across[..2], &down[..2]),
                    [3, 3] => convolve_all!(&across[..3], &down[..3]),
                    [4, 4] => convolve_all!(&across[..4], &down[..4]),
                    _ => convolve_all!(across, down),
                }
            },
        );
    }

    /// Divides a row's sums by their weights and stores them. With `is_blended`, only pixels that
    /// already have values may change.
    #[inline(always)]
    fn finish_row<T: Sample, S: Sum>(
        &self,
        (xs, y): (Range<usize>, u32),
        (first, is_blended): (usize, bool),
        positions: &Positions,
        sums: &[Texel<S>; ROW],
        out: &mut RasterBuffer,
    ) {
        let (shape, warp) = (*out.shape(), self.reader.warp);
        let (bands, range, fill) = (
            shape.bands as usize,
            shape.missing.range::<T>(),
            T::from_low_bytes(shape.missing.fill),
        );
        let (by_area, lanes) =
            (warp.resampling.covers_area() && !is_blended, (bands - first).min(LANES));
        let min_weight = warp.resampling.min_weight() * self.patch.scale[0] * self.patch.scale[1];
        let start = ((self.patch.y + y) * shape.width + self.patch.x) as usize;
        let (values, alpha) = out.parts_mut::<T>();
        if !warp.can_have_nodata() && !by_area {
            // Every sample is a valid integer, which leaves only the weight to check.
            let pixels = values[(start + xs.start) * bands + first..].chunks_mut(bands);
            for ((pixel, Texel(sums)), &alpha) in
                pixels.zip(&sums[xs.clone()]).zip(&alpha[start + xs.start..])
            {
                let results: [T; LANES] =
                    std::array::from_fn(|lane| round(sums[lane] / sums[lane + LANES]));
                if alpha > 0 && sums[LANES] > S::from(min_weight * weight_of(255)) {
                    match lanes {
                        1 => pixel[0] = results[0],
                        3 => pixel[..3].copy_from_slice(&results[..3]),
                        _ => pixel[..lanes].copy_from_slice(&results[..lanes]),
                    }
                }
            }
            return;
        }
        for x in xs.filter(|&x| positions.pixels[0][x] != OUTSIDE) {
            let (Texel(sums), alpha) = (&sums[x], &mut alpha[start + x]);
            if *alpha == 0 && !by_area {
                continue;
            }
            let means: [S; LANES] = std::array::from_fn(|lane| sums[lane] / sums[lane + LANES]);
            let min_here = S::from(if by_area || is_blended {
                min_weight
            } else {
                min_weight * weight_of(*alpha)
            });
            for (lane, value) in
                values[(start + x) * bands + first..][..lanes].iter_mut().enumerate()
            {
                let result = round::<T, S>(means[lane]);
                if sums[lane + LANES] > min_here
                    && is_finite(result)
                    && (by_area || is_usable(*value, range))
                {
                    *value = if result.is_missing(range) {
                        avoid_nodata(result, means[lane].to_f64(), *value)
                    } else {
                        result
                    };
                } else if *alpha == 0 {
                    *value = fill;
                }
            }
            if lanes < LANES
                && warp.layout.has_coverage()
                && !is_blended
                && sums[lanes + LANES] > S::from(min_weight)
            {
                *alpha = round::<u8, S>(means[lanes]).max(1);
            }
        }
    }
}

#[inline(always)]
fn convolve<S: Sum>(
    texels: &[Texel<S>],
    stride: usize,
    across: &[[f32; ROW]],
    down: &[[f32; ROW]],
    x: usize,
) -> Texel<S> {
    let add = |sum: Texel<S>, texel: Texel<S>, weight: f32| {
        Texel(std::array::from_fn(|lane| sum.0[lane] + texel.0[lane] * S::from(weight)))
    };
    let mut total = Texel::default();
    for (row, down) in down.iter().enumerate() {
        let mut sum = Texel::default();
        for (&texel, across) in texels[row * stride..][..across.len()].iter().zip(across) {
            sum = add(sum, texel, across[x]);
        }
        total = add(total, sum, down[x]);
    }
    total
}

#[inline(always)]
pub(super) fn round<T: Sample, S: Sum>(mean: S) -> T {
    T::from_f64(mean.to_f64())
}

/// A result that happens to equal nodata moves one step, as in GDAL; a float keeps the centre's
/// value.
#[cold]
fn avoid_nodata<T: Sample>(result: T, mean: f64, centre: T) -> T {
    let [below, above] = [-1.0, 1.0].map(|step| T::from_f64(result.to_f64() + step));
    match () {
        () if T::TYPE.is_float() => centre,
        () if above == result || (mean < result.to_f64() && below != result) => below,
        () => above,
    }
}
