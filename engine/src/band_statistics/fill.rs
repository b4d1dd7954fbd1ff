//! Keeps fills that no nodata value declares, such as -9999 or a collar of zeros, out of the
//! default stretch.

/// A fill is one value that at least this fraction of the pixels have.
const MIN_FRACTION: f64 = 0.01;
/// A fill lies at least this far outside the rest, as a fraction of the rest's spread.
const MIN_GAP: f64 = 0.1;
/// Among a few integers, a fill lies at least this many mean steps outside: 0 is a class beside 1,
/// 2 and 3.
const MIN_STEPS: f64 = 4.0;
const MAX_FILLS: usize = 4;

/// The smallest value that at least this percentage of a sample does not exceed. Reorders the
/// sample.
pub(crate) fn percentile(sample: &mut [f64], percent: usize) -> Option<f64> {
    let rank = (sample.len() * percent).div_ceil(100).checked_sub(1)?;
    Some(*sample.select_nth_unstable_by(rank, f64::total_cmp).1)
}

/// The 2nd and 98th percentiles and the median of a sample without its fills. `range` has those
/// percentiles with the fills. `distinct` is the number of distinct values, if they are a few
/// integers.
pub(crate) fn without_fill(
    mut sample: &mut [f64],
    mut range: [f64; 2],
    distinct: Option<usize>,
) -> ([f64; 2], Option<f64>) {
    for _ in 0..MAX_FILLS {
        let trimmed = range.into_iter().find_map(|candidate| {
            let count = sample.iter().filter(|&&value| value == candidate).count();
            if (count as f64) < MIN_FRACTION * sample.len() as f64 {
                return None;
            }
            let rest = move_to_end(sample, candidate);
            let [low, high] = [percentile(rest, 2)?, percentile(rest, 98)?];
            let step = distinct.map_or(0.0, |count| (high - low) / count as f64);
            let gap = (low - candidate).max(candidate - high);
            (low < high && gap > (MIN_GAP * (high - low)).max(MIN_STEPS * step))
                .then_some((rest.len(), [low, high]))
        });
        let Some((len, inner)) = trimmed else { break };
        (sample, range) = (&mut sample[..len], inner);
    }
    (range, percentile(sample, 50))
}

/// Moves every occurrence of a value to the end, and returns the rest.
fn move_to_end(sample: &mut [f64], value: f64) -> &mut [f64] {
    let mut kept = 0;
    for index in 0..sample.len() {
        if sample[index] != value {
            sample.swap(kept, index);
            kept += 1;
        }
    }
    &mut sample[..kept]
}
