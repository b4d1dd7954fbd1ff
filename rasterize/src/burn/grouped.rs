//! Counts, exact sums and extremes of a column, by group.
//!
//! Each is a sum, a minimum or a maximum of integers, so no result depends on the order of the
//! values, on how they are cut into batches, or on the number of threads.

use parking_lot::{Mutex, MutexGuard};
use tilery_vector::Value;

use super::exact_sum::{FixedPoint, LIMB_BITS, LIMB_MASK};

/// A group's words: these three, the limbs of its sum, and one more limb for carries.
const COUNT: usize = 0;
const MIN: usize = 1;
const MAX: usize = 2;
const LIMBS: usize = 3;
/// A limb has room for twice this many values before its carry must be passed on.
const VALUES_PER_CARRY: usize = 1 << 30;
/// Threads have totals of their own while those have no more than this many groups in all.
const MAX_COPIED_GROUPS: usize = 1 << 20;

/// A column of numbers.
#[derive(Clone, Copy, Debug)]
pub enum Numbers<'a> {
    /// Integers, or nulls.
    Integers(&'a [Option<i64>]),
    /// Reals. NaN and the infinities count as null.
    Reals(&'a [f64]),
}

impl Numbers<'_> {
    /// An integer that orders as a row's value does; `None` for a null.
    #[inline]
    pub fn key(self, row: usize) -> Option<i64> {
        match self {
            Self::Integers(integers) => integers[row],
            // Adding zero makes a negative zero positive.
            Self::Reals(reals) => {
                reals[row].is_finite().then(|| flip_negative((reals[row] + 0.0).to_bits() as i64))
            }
        }
    }
}

/// Converts between the bits of an `f64` and an integer with its order, in either direction.
#[inline]
fn flip_negative(bits: i64) -> i64 {
    bits ^ (bits >> 63 & i64::MAX)
}

/// The totals of one column for each of a number of groups.
#[derive(Clone, Debug)]
pub struct GroupedTotals {
    is_real: bool,
    /// The format of the sums, which widens as values need.
    format: FixedPoint,
    words: Vec<i64>,
    since_carry: usize,
}

impl GroupedTotals {
    /// Totals of no values yet, for a column of reals or else of integers.
    pub fn new(groups: usize, is_real: bool) -> Self {
        let words = [0, i64::MAX, i64::MIN, 0, 0, 0].repeat(groups);
        Self { is_real, format: FixedPoint { lowest_power: 0, count: 2 }, words, since_carry: 0 }
    }

    /// Totals that were added up elsewhere. Each group's words are its count, its least and its
    /// greatest [`Numbers::key`], `limbs` limbs of its sum, and a zero. The first limb's unit is two to
    /// `lowest_power`, which is a multiple of 32, and zero for integers.
    pub fn from_words(is_real: bool, (lowest_power, limbs): (i32, u32), words: Vec<i64>) -> Self {
        let format = FixedPoint { lowest_power, count: limbs };
        Self { is_real, format, words, since_carry: VALUES_PER_CARRY }
    }

    fn stride(&self) -> usize {
        LIMBS + self.format.count as usize + 1
    }

    fn group(&self, group: usize) -> &[i64] {
        &self.words[group * self.stride()..][..self.stride()]
    }

    /// Counts pairs of a row and a group, with no column.
    pub fn add_rows(&mut self, pairs: &[[u32; 2]]) {
        let stride = self.stride();
        pairs.iter().for_each(|&[_, group]| self.words[group as usize * stride + COUNT] += 1);
    }

    /// For each pair of a row and a group, adds the row's value to the group.
    pub fn add(&mut self, pairs: &[[u32; 2]], column: Numbers<'_>) {
        debug_assert_eq!(self.is_real, matches!(column, Numbers::Reals(_)));
        self.since_carry += pairs.len();
        if self.since_carry > VALUES_PER_CARRY {
            self.carry();
        }
        for &[row, group] in pairs {
            let Some(key) = column.key(row as usize) else { continue };
            if let Numbers::Reals(reals) = column
                && let Some(format) = self.format.widened_for(reals[row as usize])
            {
                self.widen(format);
            }
            let (format, stride) = (self.format, self.stride());
            let words = &mut self.words[group as usize * stride..][..stride];
            words[COUNT] += 1;
            (words[MIN], words[MAX]) = (words[MIN].min(key), words[MAX].max(key));
            if let Numbers::Reals(reals) = column {
                for (limb, piece) in format.pieces(reals[row as usize]) {
                    words[LIMBS + limb] += piece;
                }
            } else {
                words[LIMBS] += key & LIMB_MASK;
                words[LIMBS + 1] += key >> LIMB_BITS;
            }
        }
    }

    #[cold]
    fn widen(&mut self, format: FixedPoint) {
        let (old, first) = (self.stride(), LIMBS + format.limbs_below(self.format));
        self.format = format;
        let mut words = vec![0; self.words.len() / old * self.stride()];
        for (wide, narrow) in words.chunks_mut(self.stride()).zip(self.words.chunks(old)) {
            wide[..LIMBS].copy_from_slice(&narrow[..LIMBS]);
            wide[first..][..old - LIMBS].copy_from_slice(&narrow[LIMBS..]);
        }
        self.words = words;
    }

    fn merge(&mut self, mut other: Self) {
        let formats = [self.format, other.format];
        let lowest_power = formats[0].lowest_power.min(formats[1].lowest_power);
        let [one, another] = formats
            .map(|format| format.count + ((format.lowest_power - lowest_power) / LIMB_BITS) as u32);
        for totals in [&mut *self, &mut other] {
            totals.widen(FixedPoint { lowest_power, count: one.max(another) });
            totals.carry();
        }
        let stride = self.stride();
        for (group, more) in self.words.chunks_mut(stride).zip(other.words.chunks(stride)) {
            group[COUNT] += more[COUNT];
            (group[MIN], group[MAX]) = (group[MIN].min(more[MIN]), group[MAX].max(more[MAX]));
            group[LIMBS..].iter_mut().zip(&more[LIMBS..]).for_each(|(limb, more)| *limb += more);
        }
    }

    fn carry(&mut self) {
        let stride = self.stride();
        for group in self.words.chunks_mut(stride) {
            for limb in LIMBS..stride - 1 {
                group[limb + 1] += group[limb] >> LIMB_BITS;
                group[limb] &= LIMB_MASK;
            }
        }
        self.since_carry = 0;
    }

    /// The number of a group's values that are not null.
    pub fn count(&self, group: usize) -> i64 {
        self.group(group)[COUNT]
    }

    /// A group's sum: an integer if its values are and it fits, or else the nearest real.
    pub fn sum(&self, group: usize) -> Value<'static> {
        let limbs = &self.group(group)[LIMBS..];
        if self.is_real {
            return Value::Real(self.format.round(limbs));
        }
        let sum =
            limbs.iter().rev().fold(0, |sum: i128, &limb| (sum << LIMB_BITS) + i128::from(limb));
        sum.try_into().map_or(Value::Real(sum as f64), Value::Integer)
    }

    /// A group's least and greatest value, which are null if it has none.
    pub fn extremes(&self, group: usize) -> [Value<'static>; 2] {
        let words = self.group(group);
        [MIN, MAX].map(|word| if words[COUNT] == 0 { Value::Null } else { self.value(words[word]) })
    }

    /// The value that has a [`Numbers::key`].
    pub fn value(&self, key: i64) -> Value<'static> {
        if self.is_real {
            Value::Real(f64::from_bits(flip_negative(key) as u64))
        } else {
            Value::Integer(key)
        }
    }
}

/// Totals that the threads of a pool add to at once, each to a copy of its own.
#[derive(Debug)]
pub struct SharedTotals(Vec<Mutex<GroupedTotals>>);

impl SharedTotals {
    /// As [`GroupedTotals::new`], for the current pool.
    pub fn new(groups: usize, is_real: bool) -> Self {
        let copies = (MAX_COPIED_GROUPS / groups.max(1)).clamp(1, rayon::current_num_threads());
        Self((0..copies).map(|_| GroupedTotals::new(groups, is_real).into()).collect())
    }

    fn for_this_thread(&self) -> MutexGuard<'_, GroupedTotals> {
        self.0[rayon::current_thread_index().unwrap_or(0) % self.0.len()].lock()
    }

    /// As [`GroupedTotals::add`], or without a column as [`GroupedTotals::add_rows`].
    pub fn add(&self, pairs: &[[u32; 2]], column: Option<Numbers<'_>>) {
        match column {
            Some(column) => self.for_this_thread().add(pairs, column),
            None => self.for_this_thread().add_rows(pairs),
        }
    }

    /// The totals of all threads.
    pub fn merged(mut self) -> GroupedTotals {
        let mut all = self.0.swap_remove(0).into_inner();
        self.0.into_iter().for_each(|copy| all.merge(copy.into_inner()));
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sums_are_exact_in_any_batches_and_across_a_carry() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..2000 {
            let scale = 2_f64.powi(random.i32(-1074..800));
            let integers: Vec<i128> = (0..random.usize(1..20))
                .map(|_| i128::from(random.i64(..) >> random.u32(11..64)) << random.u32(..60))
                .collect();
            let values: Vec<_> = integers.iter().map(|&integer| integer as f64 * scale).collect();
            let pairs: Vec<_> = (0..values.len() as u32).map(|row| [row, 1]).collect();
            let mut totals = GroupedTotals::new(3, true);
            for batch in pairs.chunks(random.usize(1..5)) {
                totals.since_carry = if random.bool() { VALUES_PER_CARRY } else { 0 };
                totals.add(batch, Numbers::Reals(&values));
            }
            let due = integers.iter().sum::<i128>() as f64 * scale;
            assert_eq!([0, 1, 2].map(|group| totals.sum(group)), [0.0, due, 0.0].map(Value::Real));
            let extremes =
                [f64::min, f64::max].map(|pick| values.iter().copied().fold(values[0], pick));
            assert_eq!(totals.extremes(1), extremes.map(Value::Real));
        }
    }

    #[test]
    fn integers_stay_integers_while_they_fit() {
        let column = [Some(i64::MAX), Some(-2), None, Some(i64::MAX), Some(i64::MIN)];
        let mut totals = GroupedTotals::new(3, false);
        totals.add(&[[0, 0], [1, 0], [2, 0], [0, 1], [3, 1], [2, 2]], Numbers::Integers(&column));
        assert_eq!([0, 1, 2].map(|group| totals.count(group)), [2, 2, 0]);
        assert_eq!(totals.sum(0), Value::Integer(i64::MAX - 2));
        assert_eq!(totals.sum(1), Value::Real(2_f64.powi(64)));
        assert_eq!(totals.extremes(2), [Value::Null; 2]);
        totals.add(&[[4, 1]], Numbers::Integers(&column));
        assert_eq!(totals.sum(1), Value::Integer(i64::MAX - 1));
    }
}
