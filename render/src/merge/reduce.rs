//! Each band's extreme, mean, standard deviation or count across a mosaic's members.

use tilery_buffer::vectorised;

use super::{Member, Selection};
use crate::RasterBuffer;

/// One band of one row of the mosaic, in every member.
struct Row<'a> {
    members: &'a [Member<'a>],
    index: usize,
    band: usize,
    values: &'a mut [f64],
}

/// What is known of a pixel's values so far.
#[derive(Clone, Copy, Default)]
struct Tally {
    count: f64,
    total: f64,
}

impl Row<'_> {
    /// Updates each pixel's state with each member's value in turn, which is NaN if it has none.
    #[inline(always)]
    fn fold<S>(&mut self, states: &mut [S], update: impl Fn(&mut S, f64)) {
        for member in self.members {
            let Some((columns, first)) = member.span(self.index) else { continue };
            let values = &mut self.values[..columns.len()];
            member.load(first, self.band, values);
            vectorised(
                #[inline(always)]
                || {
                    for (state, &value) in states[columns].iter_mut().zip(&*values) {
                        update(state, value);
                    }
                },
            );
        }
    }
}

/// Sets the values of `out`.
pub(super) fn run(selection: Selection, members: &[Member<'_>], out: &mut RasterBuffer) {
    let shape = *out.shape();
    let width = shape.width as usize;
    let (mut values, mut results) = (vec![0.0; width], vec![0.0; width]);
    let (mut tallies, mut spreads) = (vec![Tally::default(); width], Vec::new());
    for row in 0..shape.height as usize {
        for band in 0..shape.bands as usize {
            let mut stack = Row { members, index: row, band, values: &mut values };
            if matches!(selection, Selection::Highest | Selection::Lowest) {
                let sign = if selection == Selection::Highest { 1.0 } else { -1.0 };
                results.fill(f64::NAN);
                stack.fold(&mut results, |best, value| {
                    let wins = (value * sign > *best * sign) | best.is_nan();
                    *best = if wins { value } else { *best };
                });
            } else {
                tallies.fill(Tally::default());
                stack.fold(&mut tallies, |tally, value| {
                    tally.count += if value.is_nan() { 0.0 } else { 1.0 };
                    tally.total += if value.is_nan() { 0.0 } else { value };
                });
                let counts = selection == Selection::Count;
                for (result, Tally { count, total }) in results.iter_mut().zip(&tallies) {
                    *result = if counts { *count } else { total / count };
                }
            }
            if selection == Selection::Stdev {
                spreads.clear();
                spreads.extend(results.iter().map(|&mean| (mean, 0.0)));
                stack.fold(&mut spreads, |(mean, squares), value| {
                    *squares +=
                        if value.is_nan() { 0.0 } else { (value - *mean) * (value - *mean) };
                });
                for ((result, spread), tally) in results.iter_mut().zip(&spreads).zip(&tallies) {
                    *result = (spread.1 / tally.count).sqrt();
                }
            }
            out.store(row * width, band, &results);
        }
    }
}
