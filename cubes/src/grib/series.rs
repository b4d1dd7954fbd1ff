//! Sorts a file's fields into series, each of which becomes a variable, and names them.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::sync::Arc;

use tilery_config::Excess;
use tilery_decode::DecodeError;

use super::field::{Derivation, Field, Quantity};
use super::levels::{LevelKind, PRESSURE_LEVELS};
use super::parameters::Naming;

const MAX_SERIES: usize = 1 << 14;
/// How many [`Series::traits`] there are. The essential ones come first: they change what the values
/// mean, so titles always give them.
const TRAITS: usize = 7;
const ESSENTIAL_TRAITS: usize = 4;

/// The fields of one parameter on one kind of level and one grid.
pub(super) struct Series<'a> {
    /// Unique, and fit to stand in an expression.
    pub(super) name: String,
    pub(super) title: String,
    pub(super) kind: Kind,
    /// In the file's order. Never empty.
    pub(super) members: Vec<Member<'a>>,
    /// What tells this series from another of its kind, whose intervals end at the same times.
    interval: String,
}

/// A field, with the values of its level's surfaces.
#[derive(Clone, Copy)]
pub(super) struct Member<'a> {
    pub(super) field: &'a Field,
    pub(super) level: [f64; 2],
}

/// What the fields of a series have in common.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Kind {
    pub(super) naming: Naming,
    pub(super) level: LevelKind,
    statistic: Option<u8>,
    pub(super) derivation: Option<Derivation>,
    constituent: Option<u16>,
    has_percentiles: bool,
    /// The grid's address, or the feature for which the fields are not read.
    grid: Result<usize, Arc<str>>,
}

/// The series of a file, in the order of their first fields.
pub(super) fn find_series(fields: &[Field]) -> Result<Vec<Series<'_>>, DecodeError> {
    let mut all: Vec<Series<'_>> = Vec::new();
    let (mut by_kind, mut by_quantity) = (HashMap::new(), HashMap::new());
    for field in fields {
        let quantity = &field.product.quantity;
        let grid = field.grid.as_ref().map(|grid| Arc::as_ptr(grid).addr()).map_err(Arc::clone);
        let key = (quantity, grid.clone(), field.product.percentile.is_some());
        // Naming searches the tables, so it is done once for all times and members.
        let &mut (index, level) = by_quantity.entry(key).or_insert_with(|| {
            let (naming, (level_kind, level)) = (quantity.naming(), quantity.level());
            let Quantity { statistic, derivation, constituent, .. } = *quantity;
            let kind = Kind {
                constituent: constituent.filter(|_| !naming.has_constituent),
                naming,
                level: level_kind,
                statistic,
                derivation,
                has_percentiles: field.product.percentile.is_some(),
                grid,
            };
            let index = by_kind.entry(kind.clone()).or_insert_with(|| {
                let (name, title, members, interval) = Default::default();
                all.push(Series { name, title, kind, members, interval });
                all.len() - 1
            });
            (*index, level)
        });
        all[index].members.push(Member { field, level });
        check_count(&all)?;
    }
    // NCEP gives precipitation since the run's start and in the last hours, and some give several
    // lengths of interval.
    let since_start = |Member { field, .. }: &Member<'_>| {
        let product = &field.product;
        let is_total = product.valid_time - product.quantity.duration == product.reference_time;
        if is_total { String::new() } else { "interval".into() }
    };
    let length = |member: &Member<'_>| match member.field.product.quantity.duration {
        seconds if seconds % 3600 == 0 => format!("{}h", seconds / 3600),
        seconds => format!("{}min", seconds / 60),
    };
    let split = all.into_iter().flat_map(|series| series.split_intervals(since_start));
    let mut all: Vec<_> = split.flat_map(|series| series.split_intervals(length)).collect();
    check_count(&all)?;
    name_all(&mut all);
    Ok(all)
}

fn check_count(all: &[Series<'_>]) -> Result<(), DecodeError> {
    if all.len() <= MAX_SERIES {
        return Ok(());
    }
    Err(Excess(format!("it has more than {MAX_SERIES} variables; split it with grib_copy")).into())
}

impl<'a> Series<'a> {
    /// Splits the series by `label`, if two of its fields differ only in their intervals' starts.
    fn split_intervals(self, label: impl Fn(&Member<'_>) -> String) -> Vec<Self> {
        let mut durations = HashMap::new();
        let is_mixed = self.members.iter().any(|Member { field, level }| {
            let product = &field.product;
            let times = (product.reference_time, product.valid_time);
            let position = (times, level.map(f64::to_bits), product.member, product.percentile);
            let duration = product.quantity.duration;
            *durations.entry(position).or_insert(duration) != duration
        });
        if !is_mixed {
            return vec![self];
        }
        let part = |members: Vec<Member<'a>>| Self {
            name: String::new(),
            title: String::new(),
            kind: self.kind.clone(),
            interval: label(&members[0]),
            members,
        };
        partition(self.members.iter().copied(), &label).into_iter().map(part).collect()
    }

    /// What may tell the series from others of its parameter, most telling first. Each is a suffix
    /// for the name and a remark for the title.
    fn traits(&self) -> [(String, String); TRAITS] {
        let Kind { naming, level, statistic, derivation, constituent, .. } = &self.kind;
        let both = |text: String| (text.clone(), text);
        let statistic = statistic.map(statistic_names).unwrap_or_default();
        let grid = self.members[0].field.grid.as_ref();
        let size = grid.map(|grid| format!("{}x{}", grid.layout.width, grid.layout.height));
        [
            derivation.map(Derivation::names).unwrap_or_default(),
            both(if self.kind.has_percentiles { "percentiles".into() } else { String::new() }),
            both(constituent.map(|code| format!("constituent {code}")).unwrap_or_default()),
            (statistic.0, if naming.has_statistic { String::new() } else { statistic.1 }),
            // Pressure levels keep the plain name, which most users expect to find there.
            both(if level.name == PRESSURE_LEVELS { String::new() } else { level.name.clone() }),
            both(self.interval.clone()),
            both(size.unwrap_or_else(|_| "unread".into())),
        ]
    }
}

/// Names each series after its parameter, and adds only the traits that tell it from another.
fn name_all(all: &mut [Series<'_>]) {
    let mut remaining: Vec<_> = all.iter().map(|series| series.traits().into_iter()).collect();
    let mut names: Vec<_> = all.iter().map(|series| series.kind.naming.name.clone()).collect();
    let mut remarks = vec![Vec::new(); all.len()];
    for rank in 0..TRAITS {
        let traits: Vec<_> = remaining.iter_mut().filter_map(Iterator::next).collect();
        for namesakes in partition(0..all.len(), |&index| names[index].clone()) {
            let first = &traits[namesakes[0]].0;
            let differ = namesakes.iter().any(|&index| traits[index].0 != *first);
            for index in namesakes {
                let (suffix, remark) = &traits[index];
                if differ && !suffix.is_empty() {
                    let suffix = suffix.replace('-', "minus").replace([' ', '.'], "_");
                    names[index] = format!("{}_{suffix}", names[index]);
                }
                if (differ || rank < ESSENTIAL_TRAITS) && !remark.is_empty() {
                    remarks[index].push(remark.clone());
                }
            }
        }
    }
    let mut taken = Names::default();
    for ((series, name), remarks) in all.iter_mut().zip(names).zip(remarks) {
        let title = &series.kind.naming.title;
        series.name = taken.unique(&name);
        series.title = if remarks.is_empty() {
            title.clone()
        } else {
            format!("{title} ({})", remarks.join(", "))
        };
    }
}

/// Hands out names that are unique in a file.
#[derive(Default)]
pub(super) struct Names {
    taken: HashSet<String>,
    /// The last number that was added to each name.
    counts: HashMap<String, usize>,
}

impl Names {
    /// `name`, or if that is taken, `name_2` and so on.
    pub(super) fn unique(&mut self, name: &str) -> String {
        let (mut unique, count) = (name.to_owned(), self.counts.entry(name.into()).or_insert(1));
        while !self.taken.insert(unique.clone()) {
            *count += 1;
            unique = format!("{name}_{count}");
        }
        unique
    }
}

/// The items that share a key, in the order in which the keys first appear.
fn partition<T, K: Eq + Hash>(
    items: impl Iterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> Vec<Vec<T>> {
    let (mut parts, mut indices) = (Vec::new(), HashMap::new());
    for item in items {
        let index = *indices.entry(key(&item)).or_insert(parts.len());
        parts.resize_with(parts.len().max(index + 1), Vec::new);
        parts[index].push(item);
    }
    parts
}

/// ecCodes' `stepType` for a statistic of code table 4.10, and its meaning.
fn statistic_names(code: u8) -> (String, String) {
    let (name, meaning) = match code {
        0 => ("avg", "average"),
        1 => ("accum", "accumulated"),
        2 => ("max", "maximum"),
        3 => ("min", "minimum"),
        4 => ("diff", "difference"),
        5 => ("rms", "root mean square"),
        6 => ("sd", "standard deviation"),
        255 => ("", ""),
        _ => return (format!("statistic{code}"), format!("statistic {code}")),
    };
    (name.into(), meaning.into())
}

impl Derivation {
    fn names(self) -> (String, String) {
        match self {
            Self::Summary(code) => {
                let name = match code {
                    0 | 1 | 6 => "mean".into(),
                    2 => "deviation".into(),
                    4 => "spread".into(),
                    8 => "minimum".into(),
                    9 => "maximum".into(),
                    10 => "variance".into(),
                    _ => format!("statistic {code}"),
                };
                (name.clone(), format!("ensemble {name}"))
            }
            Self::Anomaly => ("anomaly".into(), "anomaly against a reference period".into()),
            Self::Probability(code, limits) => {
                let [lower, upper] = limits.map(f64::from_bits);
                let event = match code {
                    0 => format!("below {lower}"),
                    1 => format!("above {upper}"),
                    2 => format!("from {lower} to {upper}"),
                    3 => format!("above {lower}"),
                    4 => format!("below {upper}"),
                    5 => format!("equal to {lower}"),
                    _ => format!("event {code}"),
                };
                (event.clone(), format!("probability: {event}"))
            }
        }
    }
}
