//! The statistics of a zone that need more than a count, a sum and extremes.

use crate::Error;
use crate::params::Query;

/// Every row has these statistics, so asking for them adds nothing.
pub(super) const ALWAYS: [&str; 5] = ["count", "sum", "mean", "min", "max"];

/// One statistic that `stats=` can add.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Statistic {
    /// The population standard deviation.
    Std,
    Variance,
    Range,
    /// The value below which this percentage of the zone lies.
    Percentile(f64),
    Majority,
    Minority,
    /// The number of distinct values.
    Unique,
}

/// What a request adds to each row.
#[derive(Clone, Debug, Default)]
pub(crate) struct ZonalOptions {
    /// Every statistic that was named, once, including those that each row has anyway.
    pub(super) listed: Vec<String>,
    /// The requested statistics, each with its name as the request spelled it.
    pub(super) named: Vec<(String, Statistic)>,
    /// Whether rows list each value's share.
    pub(super) categorical: bool,
}

impl ZonalOptions {
    /// Parses `stats` and `categorical`. The names are those of rasterstats, exactextract and TiTiler.
    pub(crate) fn from_query(query: Query<'_>) -> Result<Self, Error> {
        let categorical =
            match query.get("categorical").map(|text| text.to_ascii_lowercase()).as_deref() {
                None | Some("" | "false" | "0") => false,
                Some("true" | "1") => true,
                Some(other) => {
                    return Err(Error::parameter(
                        "categorical",
                        format_args!("\"{other}\" is not true or false"),
                    ));
                }
            };
        Self::new(&query.all("stats"), categorical)
    }

    /// Each of `lists` is a name, or several with commas between.
    pub(crate) fn new(lists: &[String], categorical: bool) -> Result<Self, Error> {
        let (mut listed, mut named) = (Vec::new(), Vec::new());
        let names =
            lists.iter().flat_map(|list| list.split([',', ' '])).filter(|name| !name.is_empty());
        for name in names.map(str::to_ascii_lowercase) {
            if listed.contains(&name) {
                continue;
            }
            listed.push(name.clone());
            if ALWAYS.contains(&&*name) {
                continue;
            }
            let percent = name.strip_prefix("percentile_").or(name.strip_prefix('p'));
            let statistic = match (&*name, percent.and_then(|percent| percent.parse().ok())) {
                ("std" | "stdev", _) => Statistic::Std,
                ("variance", _) => Statistic::Variance,
                ("range", _) => Statistic::Range,
                ("median", _) => Statistic::Percentile(50.0),
                ("majority" | "mode", _) => Statistic::Majority,
                ("minority", _) => Statistic::Minority,
                ("unique" | "variety", _) => Statistic::Unique,
                (_, Some(percent @ 0.0..=100.0)) => Statistic::Percentile(percent),
                _ => {
                    return Err(Error::parameter(
                        "stats",
                        format_args!(
                            "\"{name}\" is not one of {}, std, variance, range, median, p0 to p100, majority, minority and unique",
                            ALWAYS.join(", ")
                        ),
                    ));
                }
            };
            named.push((name, statistic));
        }
        Ok(Self { listed, named, categorical })
    }

    /// What a listed name stands for; `None` for one of [`ALWAYS`].
    pub(super) fn statistic(&self, name: &str) -> Option<Statistic> {
        self.named.iter().find(|(known, _)| known == name).map(|(_, statistic)| *statistic)
    }

    /// The names in `first`, and then the other listed ones.
    pub(super) fn names(&self, first: &[&str]) -> Vec<String> {
        let others = self.listed.iter().map(String::as_str).filter(|name| !first.contains(name));
        first.iter().copied().chain(others).map(str::to_owned).collect()
    }

    /// The listed names, or with none those that each row has.
    pub(crate) fn usual_or_listed(&self) -> Vec<String> {
        self.names(if self.listed.is_empty() { &ALWAYS } else { &[] })
    }

    /// Whether pixel values are needed, beyond the sums of [`tilery_rasterize::Zones`].
    pub(super) fn needs_values(&self) -> bool {
        self.categorical || self.named.iter().any(|(_, statistic)| *statistic != Statistic::Range)
    }

    /// Whether every distinct value must be kept to the end.
    pub(super) fn keeps_values(&self) -> bool {
        let is_moment = |statistic| {
            matches!(statistic, Statistic::Std | Statistic::Variance | Statistic::Range)
        };
        self.categorical || !self.named.iter().all(|(_, statistic)| is_moment(*statistic))
    }
}

/// One band's values within one zone.
#[derive(Clone, Debug, Default)]
pub(super) struct Distribution {
    count: f64,
    mean: f64,
    /// The weighted sum of squared deviations from the mean.
    spread: f64,
    /// Values with their pixel counts. The first `sorted` are ascending and distinct.
    values: Vec<(f64, f64)>,
    sorted: usize,
}

impl Distribution {
    /// Adds values, each with its pixel's coverage fraction, and stores them if `keep`.
    pub(super) fn add(&mut self, values: &[(f64, f64)], keep: bool) {
        for &(value, share) in values {
            self.count += share;
            let distance = value - self.mean;
            self.mean += distance * share / self.count;
            self.spread += share * distance * (value - self.mean);
        }
        if keep {
            self.values.extend_from_slice(values);
            // Merging only once the list has doubled keeps the total work near that of one sort.
            if self.values.len() > 2 * self.sorted {
                self.merge_repeats();
            }
        }
    }

    /// How many values are stored.
    pub(super) fn len(&self) -> usize {
        self.values.len()
    }

    /// Sorts the values and merges equal ones. Call it before [`Self::statistic`] and [`Self::shares`].
    pub(super) fn merge_repeats(&mut self) {
        self.values.sort_by(|a, b| a.0.total_cmp(&b.0));
        self.values.dedup_by(|next, kept| {
            let is_repeat = next.0 == kept.0;
            kept.1 += if is_repeat { next.1 } else { 0.0 };
            is_repeat
        });
        self.values.shrink_to_fit();
        self.sorted = self.values.len();
    }

    /// Each value with its fraction of the zone's valid pixels, in ascending order.
    pub(super) fn shares(&self) -> impl Iterator<Item = (f64, f64)> {
        self.values.iter().map(|&(value, count)| (value, count / self.count))
    }

    /// `range` holds the minimum and the maximum. As in exactextract, a tie for the majority goes to
    /// the largest value, and one for the minority to the smallest.
    pub(super) fn statistic(&self, statistic: Statistic, range: [f64; 2]) -> Option<f64> {
        let by_count = |a: &&(f64, f64), b: &&(f64, f64)| a.1.total_cmp(&b.1);
        let selected = match statistic {
            Statistic::Std => return Some((self.spread.max(0.0) / self.count).sqrt()),
            Statistic::Variance => return Some(self.spread.max(0.0) / self.count),
            Statistic::Range => return Some(range[1] - range[0]),
            Statistic::Unique => return Some(self.values.len() as f64),
            Statistic::Majority => self.values.iter().max_by(by_count),
            Statistic::Minority => self.values.iter().min_by(by_count),
            Statistic::Percentile(percent) => {
                let mut reached = 0.0;
                let reaches = |(_, count): &&(f64, f64)| {
                    reached += count;
                    reached >= self.count * percent / 100.0
                };
                self.values.iter().find(reaches).or(self.values.last())
            }
        };
        selected.map(|(value, _)| *value)
    }
}
