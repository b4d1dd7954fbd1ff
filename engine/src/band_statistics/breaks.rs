//! Divides values into classes, as Python's `mapclassify` does: each class includes its upper break.

use std::ops::Range;

/// Natural breaks are exact for up to this many distinct values. More are put in about as many groups.
const MAX_GROUPS: usize = 1 << 16;

/// A way to choose class breaks from the data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Scheme {
    /// Equally many values in each class.
    Quantile,
    /// Fisher-Jenks natural breaks: the least squared deviation within classes.
    Jenks,
    /// Classes of equal width.
    Equal,
}

/// A scheme, and the number of classes that is asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Classifier {
    pub(crate) scheme: Scheme,
    pub(crate) count: usize,
}

impl Scheme {
    pub(crate) const ALL: [Self; 3] = [Self::Quantile, Self::Jenks, Self::Equal];

    pub(crate) fn name(self) -> &'static str {
        ["quantile", "jenks", "equal"][self as usize]
    }
}

impl Classifier {
    /// The minimum of the finite values, and then each class's upper break. Repeated values may leave
    /// fewer classes, and no values give one.
    pub(crate) fn breaks(self, mut values: Vec<f64>) -> Vec<f64> {
        values.retain(|value| value.is_finite());
        values.sort_unstable_by(f64::total_cmp);
        let Some((&min, &max)) = values.first().zip(values.last()) else { return vec![0.0, 0.0] };
        let (inner, count) = (1..self.count, self.count as f64);
        let mut breaks: Vec<_> = match self.scheme {
            Scheme::Equal => inner.map(|at| min + (max - min) / count * at as f64).collect(),
            Scheme::Quantile => inner.map(|at| quantile(&values, at, self.count)).collect(),
            Scheme::Jenks => Groups::of(&values).natural_breaks(self.count),
        };
        breaks.retain(|&upper| upper < max);
        breaks.dedup();
        [&[min], &breaks[..], &[max]].concat()
    }
}

/// The quantile `part / whole` of sorted values, interpolated linearly as in `numpy`.
fn quantile(sorted: &[f64], part: usize, whole: usize) -> f64 {
    let position = (sorted.len() - 1) * part;
    let (below, above) = (sorted[position / whole], sorted[position.div_ceil(whole)]);
    below + (above - below) * ((position % whole) as f64 / whole as f64)
}

/// Runs of sorted values that no break divides.
struct Groups {
    /// Before each group and after the last: the count of values, and their sum less the median's.
    totals: Vec<(f64, f64)>,
    maxima: Vec<f64>,
}

impl Groups {
    fn of(sorted: &[f64]) -> Self {
        let runs = || sorted.chunk_by(|a, b| a == b);
        // A group is small both in count and in width, so that outliers keep groups of their own.
        let share = if runs().count() > MAX_GROUPS { 2.0 / MAX_GROUPS as f64 } else { 0.0 };
        let max_count = share * sorted.len() as f64;
        let max_width = share * (sorted[sorted.len() - 1] - sorted[0]);
        let (mut totals, mut maxima) = (vec![(0.0, 0.0)], Vec::new());
        let (median, mut lowest) = (sorted[sorted.len() / 2], f64::NEG_INFINITY);
        for run in runs() {
            let (count, last) = (run.len() as f64, totals[totals.len() - 1]);
            let held = last.0 - totals[totals.len().saturating_sub(2)].0;
            if run[0] - lowest <= max_width && held + count <= max_count {
                totals.pop();
                maxima.pop();
            } else {
                lowest = run[0];
            }
            totals.push((last.0 + count, last.1 + count * (run[0] - median)));
            maxima.push(run[0]);
        }
        Self { totals, maxima }
    }

    /// What a class of these groups takes off the total squared deviation.
    fn gain(&self, groups: Range<usize>) -> f64 {
        let (before, after) = (self.totals[groups.start], self.totals[groups.end]);
        (after.1 - before.1).powi(2) / (after.0 - before.0)
    }

    /// The upper breaks of all classes but the last, by dynamic programming over the number of classes.
    fn natural_breaks(&self, count: usize) -> Vec<f64> {
        let len = self.maxima.len();
        let mut best: Vec<_> = (0..=len).map(|end| (self.gain(0..end), 0)).collect();
        let mut starts = Vec::new();
        for classes in 2..=count.min(len) {
            let mut next = vec![(f64::NEG_INFINITY, classes - 1); len + 1];
            self.add_class(&best, &mut next, classes..len + 1, classes - 1..len);
            starts.push(next.iter().map(|(_, start)| *start).collect::<Vec<_>>());
            best = next;
        }
        let step_back = |end: &mut usize, starts: &Vec<usize>| {
            *end = starts[*end];
            Some(self.maxima[*end - 1])
        };
        let mut breaks: Vec<_> = starts.iter().rev().scan(len, step_back).collect();
        breaks.reverse();
        breaks
    }

    /// For each of `ends`, finds the best gain with one more class, and where that class starts. The
    /// start never falls as the end rises, so each half of the ends searches only its part of `starts`.
    fn add_class(
        &self,
        best: &[(f64, usize)],
        next: &mut [(f64, usize)],
        ends: Range<usize>,
        starts: Range<usize>,
    ) {
        if ends.is_empty() {
            return;
        }
        let end = ends.start.midpoint(ends.end - 1);
        let gains = (starts.start..starts.end.min(end))
            .map(|start| (best[start].0 + self.gain(start..end), start));
        next[end] = gains.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or(next[end]);
        let start = next[end].1;
        self.add_class(best, next, ends.start..end, starts.start..start + 1);
        self.add_class(best, next, end + 1..ends.end, start..starts.end);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn breaks(scheme: Scheme, count: usize, values: &[f64]) -> Vec<f64> {
        Classifier { scheme, count }.breaks(values.into())
    }

    #[test]
    fn few_or_equal_values_give_fewer_classes() {
        for scheme in Scheme::ALL {
            assert_eq!(breaks(scheme, 5, &[f64::NAN]), [0.0, 0.0]);
            assert_eq!(breaks(scheme, 5, &[7.0; 3]), [7.0, 7.0]);
        }
        assert_eq!(breaks(Scheme::Jenks, 5, &[2.0, 1.0, 2.0]), [1.0, 1.0, 2.0]);
    }

    #[test]
    fn grouped_values_keep_their_outliers_apart() {
        let mut values: Vec<_> = (0..200_000).map(|index| f64::from(index) / 1e5).collect();
        values.extend([1e6, 1e6 + 1.0, 3e6]);
        assert_eq!(breaks(Scheme::Jenks, 3, &values), [0.0, 1.999_99, 1e6 + 1.0, 3e6]);
    }
}
