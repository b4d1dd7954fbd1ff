//! Mode resampling on the CPU: the value that covers most of each output pixel.

use tilery_decode::{Sample, with_sample_type};

use super::Patch;
use super::kernel::Axis;
use super::reader::{OUTSIDE, Positions, Reader};
use super::seam::Seams;
use crate::RasterBuffer;

/// The maximum taps per axis. Values are compared pairwise, so a wider kernel is subsampled.
const MAX_TAPS: usize = 8;
/// Weights are integers, so that equal areas tie and the first value wins.
const FULL_WEIGHT: f32 = 64.0;

/// A source pixel under an output pixel. It may lie beyond the raster.
struct Tap {
    pixel: [i64; 2],
    area: u32,
    coverage: u8,
}

pub(super) fn run(
    reader: &Reader<'_>,
    patch: &Patch,
    seams: Option<&mut Seams<'_, '_>>,
    out: &mut RasterBuffer,
) {
    with_sample_type!(out.shape().sample, T => run_as::<T>(reader, patch, seams, out));
}

fn run_as<T: Sample>(
    reader: &Reader<'_>,
    patch: &Patch,
    mut seams: Option<&mut Seams<'_, '_>>,
    out: &mut RasterBuffer,
) {
    let (shape, layout) = (*out.shape(), &reader.warp.layout);
    let (range, fill) = (shape.missing.range::<T>(), T::from_low_bytes(shape.missing.fill));
    let axes = patch.scale.map(|scale| reader.warp.resampling.axis(scale));
    let (values, alpha) = out.parts_mut::<T>();
    let (mut positions, mut taps) = (Positions::new(), [Vec::new(), Vec::new()]);
    let (mut mode_taps, mut votes) = (Vec::new(), Vec::new());
    for y in 0..patch.height {
        reader.locate(patch, y, &mut positions);
        let fractions = [0, 1].map(|axis| positions.fractions(axis));
        for x in (0..patch.width as usize).filter(|&x| positions.pixels[0][x] != OUTSIDE) {
            for axis in 0..2 {
                let centre = (positions.pixels[axis][x], fractions[axis][x]);
                find_taps(&axes[axis], patch.scale[axis], centre, &mut taps[axis]);
            }
            let pixel = ((patch.y + y) * shape.width + patch.x) as usize + x;
            mode_taps.clear();
            for &(row, down) in &taps[1] {
                mode_taps.extend(taps[0].iter().map(|&(column, across)| {
                    let is_inside = (0..layout.size[0].into()).contains(&column)
                        && (0..layout.size[1].into()).contains(&row);
                    let coverage =
                        if is_inside { reader.coverage::<T>(column as u32, row as u32) } else { 0 };
                    Tap { pixel: [column, row], area: across * down, coverage }
                }));
            }
            alpha[pixel] = mode_taps.iter().map(|tap| tap.coverage).max().unwrap_or(0);
            for (band, &channel) in layout.channels.iter().enumerate() {
                let from_file = |&Tap { pixel: [column, row], coverage, .. }: &Tap| {
                    let sample = (coverage > 0).then(|| {
                        reader.sample::<T>(&layout.grid, channel, column as u32, row as u32)
                    });
                    Some((sample.flatten().filter(|sample| !sample.is_missing(range))?, coverage))
                };
                let mut winner = most_frequent(&mode_taps, from_file, &mut votes);
                if let Some(seams) = seams.as_mut().filter(|_| winner.is_some()) {
                    let from_any_file = |tap: &Tap| {
                        from_file(tap).or_else(|| {
                            let (value, coverage) = seams.nearest(tap.pixel, band)?;
                            Some((T::from_f64(value), coverage))
                                .filter(|(value, _)| !value.is_missing(range))
                        })
                    };
                    winner = most_frequent(&mode_taps, from_any_file, &mut votes);
                }
                values[pixel * shape.bands as usize + band] = winner.unwrap_or(fill);
            }
        }
    }
}

/// The value with the greatest weight. `read_sample` gives a tap's value and coverage, if it has
/// data.
fn most_frequent<T: Sample>(
    mode_taps: &[Tap],
    mut read_sample: impl FnMut(&Tap) -> Option<(T, u8)>,
    votes: &mut Vec<(T, u32)>,
) -> Option<T> {
    votes.clear();
    for tap in mode_taps {
        let Some((value, coverage)) = read_sample(tap) else { continue };
        let weight = tap.area * u32::from(coverage);
        match votes.iter_mut().find(|vote| vote.0 == value) {
            Some(vote) => vote.1 += weight,
            None => votes.push((value, weight)),
        }
    }
    votes.iter().reduce(|best, vote| if vote.1 > best.1 { vote } else { best }).map(|best| best.0)
}

/// The source columns or rows that count, with their weights.
fn find_taps(axis: &Axis, scale: f32, (pixel, fraction): (u32, f32), taps: &mut Vec<(i64, u32)>) {
    taps.clear();
    for tap in (0..axis.taps).step_by(axis.taps.div_ceil(MAX_TAPS)) {
        let mut overlap = [0.0];
        axis.weigh(tap, &[fraction], &mut overlap);
        let weight = (overlap[0] / scale.min(1.0) * FULL_WEIGHT + 0.5) as u32;
        let index = i64::from(pixel) + axis.first_tap(fraction) as i64 + tap as i64;
        taps.extend((weight > 0).then_some((index, weight)));
    }
}
