//! How often each value of a field occurs in each zone, for the statistics that sums cannot give.

use foldhash::HashMap;
use tilery_rasterize::Numbers;

use super::MAX_KEPT_VALUES;
use super::figures::Statistic;
use crate::Error;

/// A label takes about as much memory as this many kept values.
const VALUES_PER_LABEL: usize = 8;

/// A value of a zone as its [`Numbers::key`], or the number of a label, and how often it occurs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Frequency {
    zone: u32,
    pub(super) key: i64,
    pub(super) count: u32,
}

#[derive(Debug, Default)]
pub(super) struct Frequencies {
    /// The first `sorted` are ascending and distinct.
    entries: Vec<Frequency>,
    sorted: usize,
    /// The number that stands for each string.
    labels: HashMap<String, i64>,
}

impl Frequencies {
    /// The number that stands for a string until [`Self::finish`].
    pub(super) fn label(&mut self, text: &str) -> i64 {
        let next = self.labels.len() as i64;
        self.labels
            .get(text)
            .copied()
            .unwrap_or_else(|| *self.labels.entry(text.into()).or_insert(next))
    }

    /// Counts, for pairs of a row and a zone, the row's value. Past the limit it counts no more.
    pub(super) fn add(&mut self, pairs: &[[u32; 2]], column: Numbers<'_>) {
        if self.check().is_err() {
            return;
        }
        let entry = |&[row, zone]: &[u32; 2]| {
            Some(Frequency { zone, key: column.key(row as usize)?, count: 1 })
        };
        self.entries.extend(pairs.iter().filter_map(entry));
        // Merging only once the list has doubled keeps the total work near that of one sort.
        if self.entries.len() > 2 * self.sorted.max(1 << 16) {
            self.merge_repeats();
        }
    }

    pub(super) fn check(&self) -> Result<(), Error> {
        if self.sorted + self.labels.len() * VALUES_PER_LABEL <= MAX_KEPT_VALUES {
            return Ok(());
        }
        Err(Error::TooLarge(format!(
            "the zones hold over {MAX_KEPT_VALUES} different values, which is too many for any statistic \
             but count, sum, mean, min, max and range; choose fewer zones or features with a filter"
        )))
    }

    fn merge_repeats(&mut self) {
        self.entries.sort_unstable();
        self.entries.dedup_by(|next, kept| {
            let merged = kept
                .count
                .checked_add(next.count)
                .filter(|_| (next.zone, next.key) == (kept.zone, kept.key));
            merged.map(|count| kept.count = count).is_some()
        });
        self.sorted = self.entries.len();
    }

    /// Sorts the values. Returns the labels in order, whose indices the keys then are.
    pub(super) fn finish(&mut self) -> Vec<String> {
        let mut labels: Vec<_> = self.labels.drain().collect();
        labels.sort_unstable();
        let mut ranks = vec![0; labels.len()];
        labels.iter().zip(0..).for_each(|((_, number), rank)| ranks[*number as usize] = rank);
        if !ranks.is_empty() {
            self.entries.iter_mut().for_each(|entry| entry.key = ranks[entry.key as usize]);
        }
        self.merge_repeats();
        labels.into_iter().map(|(label, _)| label).collect()
    }

    /// A zone's values in ascending order.
    pub(super) fn of_zone(&self, zone: usize) -> &[Frequency] {
        let start =
            |zone: usize| self.entries.partition_point(|entry| (entry.zone as usize) < zone);
        &self.entries[start(zone)..start(zone + 1)]
    }
}

/// A variance, a standard deviation or a percentile of `count` values with this mean, as pandas has it.
pub(super) fn spread_or_rank(
    statistic: Statistic,
    values: impl Iterator<Item = (f64, u32)> + Clone,
    (count, mean): (f64, f64),
) -> Option<f64> {
    let Statistic::Percentile(percent) = statistic else {
        let squares: f64 =
            values.map(|(value, times)| f64::from(times) * (value - mean).powi(2)).sum();
        let variance = (count > 1.0).then(|| squares / (count - 1.0))?;
        return Some(if statistic == Statistic::Std { variance.sqrt() } else { variance });
    };
    let at = |rank: f64| {
        let mut reached = 0.0;
        values.clone().find_map(|(value, times)| {
            reached += f64::from(times);
            (reached > rank).then_some(value)
        })
    };
    let rank = (count - 1.0) * (percent / 100.0);
    let (low, high, share) = (at(rank.floor())?, at(rank.ceil())?, rank.fract());
    Some(if share == 0.5 { low.midpoint(high) } else { low + (high - low) * share })
}
