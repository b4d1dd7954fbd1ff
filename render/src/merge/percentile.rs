//! Each band's percentile across a mosaic's members.
//!
//! A sorting network compares the same positions whatever the values are, so it sorts the stacks of a
//! whole row of pixels at once, in SIMD registers.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use tilery_buffer::vectorised;
use tilery_decode::{Sample, SampleType};

use super::Member;
use crate::RasterBuffer;

/// The samples that are sorted together: few enough that a deep stack of them stays in the first-level cache.
const RUN: usize = 128;

/// A sample type with an integer that sorts as it does.
trait Sortable: Sample {
    type Key: Ord + Copy;
    /// The key of a missing sample, which sorts after or among the highest.
    const LAST: Self::Key;

    fn key(self) -> Self::Key;
    fn value(key: Self::Key) -> f64;
}

macro_rules! sortable_integers {
    ($($type:ty),*) => {$(
        impl Sortable for $type {
            type Key = Self;
            const LAST: Self = Self::MAX;

            #[inline(always)]
            fn key(self) -> Self {
                self
            }

            #[inline(always)]
            fn value(key: Self) -> f64 {
                key.into()
            }
        }
    )*};
}

// Flipping all bits of a negative float but its sign makes them sort as the numbers do, with -0 before 0.
macro_rules! sortable_floats {
    ($($type:ty: $key:ty),*) => {$(
        impl Sortable for $type {
            type Key = $key;
            const LAST: $key = <$key>::MAX;

            #[inline(always)]
            fn key(self) -> $key {
                let bits = self.to_bits().cast_signed();
                if bits < 0 { bits ^ Self::LAST } else { bits }
            }

            #[inline(always)]
            fn value(key: $key) -> f64 {
                let bits = if key < 0 { key ^ Self::LAST } else { key };
                Self::from_bits(bits.cast_unsigned()).to_f64()
            }
        }
    )*};
}

sortable_integers!(u8, u16, i16);
sortable_floats!(f32: i32, f64: i64);

/// Sets the values of `out`, interpolating linearly between ranks as `NumPy` does.
pub(super) fn run(percent: u8, mut members: Vec<Member<'_>>, out: &mut RasterBuffer) {
    members.sort_by_key(|member| member.corner.0);
    let are_all = |sample| {
        members.iter().all(|Member { conversion, image, .. }| {
            image.shape().sample == sample && conversion.is_empty()
        })
    };
    match out.shape().sample {
        sample @ SampleType::U8 if are_all(sample) => of_stored::<u8>(percent, &members, out),
        sample @ SampleType::U16 if are_all(sample) => of_stored::<u16>(percent, &members, out),
        sample @ SampleType::I16 if are_all(sample) => of_stored::<i16>(percent, &members, out),
        sample @ SampleType::F32 if are_all(sample) => of_stored::<f32>(percent, &members, out),
        _ => of_converted(percent, &members, out),
    }
}

fn of_stored<T: Sortable>(percent: u8, members: &[Member<'_>], out: &mut RasterBuffer) {
    let bands = out.shape().bands as usize;
    by_rows::<T>(percent, members, out, |Member { image, .. }, first, keys, counts| {
        let (values, missing) =
            (&image.values::<T>()[first * bands..], image.shape().missing.range());
        let mut start = 0;
        let alpha = &image.alpha()[first..][..keys.len() / bands];
        let is_whole = alpha.iter().fold(true, |is_whole, &alpha| is_whole & (alpha > 0));
        if is_whole {
            return add_keys(values, missing, keys, counts);
        }
        for run in alpha.chunk_by(|a, b| (*a > 0) == (*b > 0)) {
            let end = start + run.len() * bands;
            if run[0] > 0 {
                add_keys(&values[start..end], missing, &mut keys[start..], &mut counts[start..]);
            }
            start = end;
        }
    });
}

fn of_converted(percent: u8, members: &[Member<'_>], out: &mut RasterBuffer) {
    let (width, bands) = (out.shape().width as usize, out.shape().bands as usize);
    let (mut of_band, mut values) = (vec![0.0; width], vec![0.0; width * bands]);
    by_rows::<f64>(percent, members, out, |member, first, keys, counts| {
        for band in 0..bands {
            member.load(first, band, &mut of_band[..keys.len() / bands]);
            let pairs = values.chunks_exact_mut(bands).zip(&of_band);
            pairs.for_each(|(pixel, &value)| pixel[band] = value);
        }
        // With its ends swapped, the range of nodata values is empty.
        add_keys(&values, (1.0, 0.0), keys, counts);
    });
}

/// Writes the keys of the samples that are not missing, and counts them.
fn add_keys<T: Sortable>(values: &[T], missing: (T, T), keys: &mut [T::Key], counts: &mut [u32]) {
    vectorised(
        #[inline(always)]
        || {
            for ((key, count), &value) in keys.iter_mut().zip(counts).zip(values) {
                let is_missing = value.is_missing(missing);
                *key = if is_missing { T::LAST } else { value.key() };
                *count += u32::from(!is_missing);
            }
        },
    );
}

/// `members` are ordered by their left edges. `add` gets one of them, its index of a pixel, and the
/// keys and counts of the interleaved samples from there to the end of its row.
fn by_rows<T: Sortable>(
    percent: u8,
    members: &[Member<'_>],
    out: &mut RasterBuffer,
    mut add: impl FnMut(&Member<'_>, usize, &mut [T::Key], &mut [u32]),
) {
    let shape = *out.shape();
    let (width, bands) = (shape.width as usize, shape.bands as usize);
    let runs = (width * bands).div_ceil(RUN);
    let (mut keys, mut counts) = (Vec::<[T::Key; RUN]>::new(), vec![0; width * bands]);
    let (mut network, mut results) = ((0, Vec::new()), vec![0.0; width]);
    for row in 0..shape.height as usize {
        keys.clear();
        counts.fill(0);
        // Members side by side share a line of keys, so the lines are as many as overlap at most.
        let mut line_ends = BinaryHeap::new();
        for member in members {
            let Some((columns, first)) = member.span(row) else { continue };
            let line = match line_ends.peek() {
                Some(&Reverse((end, line))) if end <= columns.start => {
                    line_ends.pop();
                    line
                }
                _ => {
                    keys.resize(keys.len() + runs, [T::LAST; RUN]);
                    line_ends.len()
                }
            };
            line_ends.push(Reverse((columns.end, line)));
            let samples = columns.start * bands..columns.end * bands;
            let keys = &mut keys[line * runs..].as_flattened_mut()[samples.clone()];
            add(member, first, keys, &mut counts[samples]);
        }
        if network.0 != line_ends.len() {
            network = (line_ends.len(), sorting_network(line_ends.len()));
        }
        sort(&mut keys, runs, &network.1);
        let keys = keys.as_flattened();
        for band in 0..bands {
            for (result, sample) in results.iter_mut().zip((band..).step_by(bands)) {
                let at_rank = |rank: usize| T::value(keys[rank * runs * RUN + sample]);
                *result = interpolate(percent, counts[sample] as usize, at_rank);
            }
            out.store(row * width, band, &results);
        }
    }
}

/// Sorts each column of keys, whose lines are `runs` long.
fn sort<K: Ord + Copy>(keys: &mut [[K; RUN]], runs: usize, network: &[(usize, usize)]) {
    vectorised(
        #[inline(always)]
        || {
            for run in 0..runs {
                for &(low, high) in network {
                    let (before, after) = keys.split_at_mut(high * runs + run);
                    for (low, high) in before[low * runs + run].iter_mut().zip(&mut after[0]) {
                        (*low, *high) = ((*low).min(*high), (*low).max(*high));
                    }
                }
            }
        },
    );
}

/// The pairs of positions that Batcher's merge exchange puts in order, to sort `len` values.
fn sorting_network(len: usize) -> Vec<(usize, usize)> {
    let (half, mut pairs) = (len.next_power_of_two() / 2, Vec::new());
    let halvings = |from: usize| std::iter::successors(Some(from), |n| Some(n / 2));
    for bit in halvings(half).take_while(|&bit| bit > 0) {
        let merges = halvings(half).take_while(|&span| span > bit).map(|span| (span - bit, bit));
        for (distance, wanted) in std::iter::once((bit, 0)).chain(merges) {
            let lows = (0..len - distance).filter(|low| low & bit == wanted);
            pairs.extend(lows.map(|low| (low, low + distance)));
        }
    }
    pairs
}

#[inline(always)]
fn interpolate(percent: u8, count: usize, at_rank: impl Fn(usize) -> f64) -> f64 {
    let Some(last) = count.checked_sub(1) else { return f64::NAN };
    let hundredths = last * usize::from(percent);
    let (low, fraction) = (at_rank(hundredths / 100), hundredths % 100);
    if fraction == 0 {
        return low;
    }
    let weight = f64::from(fraction as u8) * 0.01;
    low * (1.0 - weight) + at_rank(hundredths / 100 + 1) * weight
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_network_sorts_any_number_of_values() {
        for len in 0..200 {
            let column = |lane: usize| {
                (0..len).map(move |at: usize| ((at + 7) * (at + lane) * 31 % 251) as u8)
            };
            let mut keys = vec![[0; RUN]; len];
            for lane in 0..RUN {
                keys.iter_mut().zip(column(lane)).for_each(|(line, key)| line[lane] = key);
            }
            sort(&mut keys, 1, &sorting_network(len));
            for lane in 0..RUN {
                let mut expected: Vec<_> = column(lane).collect();
                expected.sort_unstable();
                assert!(keys.iter().map(|line| line[lane]).eq(expected), "{len} values");
            }
        }
    }
}
