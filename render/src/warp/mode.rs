//! The value that covers most of each output pixel, on the CPU.

use tilery_decode::{Sample, with_sample_type};

use super::Patch;
use super::kernel::Axis;
use super::reader::{OUTSIDE, Positions, Reader};
use crate::Picture;

/// Votes are compared pairwise, so a wider kernel takes only every so many pixels.
const MOST_TAPS: usize = 8;
/// Weights are whole numbers, so that equal areas tie and the first value wins.
const FULL_WEIGHT: f32 = 64.0;

pub(super) fn run(reader: &Reader<'_>, patch: &Patch, out: &mut Picture) {
    with_sample_type!(out.form().sample, T => run_as::<T>(reader, patch, out));
}

fn run_as<T: Sample>(reader: &Reader<'_>, patch: &Patch, out: &mut Picture) {
    let (form, layout) = (*out.form(), &reader.warp.layout);
    let (range, fill) = (form.missing.range::<T>(), T::from_low_bytes(form.missing.fill));
    let axes = patch.scale.map(|scale| reader.warp.resampling.axis(scale));
    let (values, alpha) = out.parts_mut::<T>();
    let (mut positions, mut taps) = (Positions::new(), [Vec::new(), Vec::new()]);
    let (mut voters, mut votes) = (Vec::new(), Vec::<(T, u32)>::new());
    for y in 0..patch.height {
        reader.locate(patch, y, &mut positions);
        let fractions = [0, 1].map(|axis| positions.fractions(axis));
        for x in (0..patch.width as usize).filter(|&x| positions.pixels[0][x] != OUTSIDE) {
            for axis in 0..2 {
                let centre = (positions.pixels[axis][x], fractions[axis][x]);
                find_taps(
                    &axes[axis],
                    patch.scale[axis],
                    centre,
                    layout.size[axis],
                    &mut taps[axis],
                );
            }
            let pixel = ((patch.y + y) * form.width + patch.x) as usize + x;
            voters.clear();
            alpha[pixel] = 0;
            for (&(row, down), &(column, across)) in
                taps[1].iter().flat_map(|row| taps[0].iter().map(move |column| (row, column)))
            {
                let coverage = reader.coverage::<T>(column, row);
                alpha[pixel] = alpha[pixel].max(coverage);
                voters.extend((coverage > 0).then_some((
                    column,
                    row,
                    across * down * u32::from(coverage),
                )));
            }
            for (value, &channel) in
                values[pixel * form.bands as usize..].iter_mut().zip(&layout.channels)
            {
                votes.clear();
                for &(column, row, weight) in &voters {
                    let Some(sample) = reader
                        .sample::<T>(&layout.grid, channel, column, row)
                        .filter(|sample| !sample.is_missing(range))
                    else {
                        continue;
                    };
                    match votes.iter_mut().find(|vote| vote.0 == sample) {
                        Some(vote) => vote.1 += weight,
                        None => votes.push((sample, weight)),
                    }
                }
                *value = votes
                    .iter()
                    .fold((fill, 0), |best, &vote| if vote.1 > best.1 { vote } else { best })
                    .0;
            }
        }
    }
}

/// The source columns or rows that count, with their weights.
fn find_taps(
    axis: &Axis,
    scale: f32,
    (pixel, fraction): (u32, f32),
    size: u32,
    taps: &mut Vec<(u32, u32)>,
) {
    taps.clear();
    for tap in (0..axis.taps).step_by(axis.taps.div_ceil(MOST_TAPS)) {
        let mut overlap = [0.0];
        axis.weigh(tap, &[fraction], &mut overlap);
        let weight = (overlap[0] / scale.min(1.0) * FULL_WEIGHT + 0.5) as u32;
        let place = pixel.wrapping_add_signed(axis.first_tap(fraction) as i32 + tap as i32);
        taps.extend((weight > 0 && place < size).then_some((place, weight)));
    }
}
