//! The dates of a mosaic's files, and the mosaics of those that a request picks.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use tilery_geo::Bounds;

use super::RasterSource;
use super::dataset::Dataset;
use crate::Error;
use crate::params::Parameters;
use crate::period::Period;

/// More sheets than this cannot all be numbered like the months of two centuries.
const MAX_SHEETS: usize = 2400;

/// When a file's data was taken, and where the file comes among the others by name.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Dated {
    pub(crate) period: Period,
    pub(crate) position: usize,
}

/// Each file's date, in the order of the source's files; or else the name of a file that has none.
pub(crate) type Timeline = Result<Vec<Dated>, Option<String>>;

impl Dataset {
    /// When the data was taken. `TIFFTAG_DATETIME` comes last, since it often says only when the file
    /// was written.
    pub(crate) fn period(&self, name: &str) -> Option<Period> {
        self.stated_period(name).or_else(|| Period::parse(self.original.bands.written.as_ref()?))
    }

    fn stated_period(&self, name: &str) -> Option<Period> {
        let acquired = self.original.bands.acquired.as_deref();
        acquired.and_then(Period::parse).or_else(|| Period::in_path(name))
    }
}

/// Whether a folder's dates are sure enough to decide which file lies on top. The time at which a
/// file was written is not. A sheet's number can look like a year or a month, so those count only
/// if some place is shown on two dates: sheets overlap at their edges alone.
pub(super) fn is_series(names: &[String], datasets: &[Arc<Dataset>]) -> bool {
    let files = names.iter().zip(datasets).map(|(name, dataset)| {
        Some((dataset.stated_period(name)?, dataset.original.placement.degrees()))
    });
    let Some(files) = files.collect::<Option<Vec<_>>>() else { return false };
    let is_shown_again = |(period, bounds): &(Period, Bounds)| {
        let (x, y) = bounds.centre();
        files.iter().any(|(other, around)| {
            let is_across = around.west > around.east || (around.west..=around.east).contains(&x);
            other != period && is_across && (around.south..=around.north).contains(&y)
        })
    };
    files.len() > MAX_SHEETS
        || files.iter().any(|(period, _)| !period.is_over_a_day())
        || files.iter().any(is_shown_again)
}

/// The timeline of files that are listed by name, each with its date if it has one.
pub(crate) fn timeline_of<'a>(files: impl Iterator<Item = (&'a str, Option<Period>)>) -> Timeline {
    let dated = |(position, (name, period)): (usize, (&str, Option<Period>))| {
        period.map(|period| Dated { period, position }).ok_or_else(|| Some(name.to_owned()))
    };
    files.enumerate().map(dated).collect()
}

impl RasterSource {
    /// The indices of the files that `datetime` picks, in the order of `sortby`. `None` if neither is
    /// given.
    pub(crate) fn pick(&self, parameters: &Parameters) -> Result<Option<Vec<usize>>, Error> {
        let (wanted, order) = (parameters.one("datetime"), parameters.one("sortby"));
        if wanted.is_none() && order.is_none() {
            return Ok(None);
        }
        let dates = self.dates(if wanted.is_some() { "datetime" } else { "sortby" })?;
        let mut picked: Vec<_> = (0..dates.len()).collect();
        if let Some(text) = wanted {
            let range = Period::parse_range(text).ok_or_else(|| {
                let forms = "2021, 2021-07, 2021-07-04, 2021-07-04T10:30:00Z, or START/END with .. for an open end";
                Error::parameter("datetime", format_args!("\"{text}\" is not like {forms}"))
            })?;
            picked.retain(|&index| dates[index].period.distance(range) == 0);
            if picked.is_empty() {
                let nearest = dates
                    .iter()
                    .map(|dated| dated.period)
                    .min_by_key(|period| period.distance(range));
                let nearest = nearest.map(Period::name).unwrap_or_default();
                return Err(Error::NotFound(format!(
                    "datetime: no scene matches {text}; the nearest is of {nearest}"
                )));
            }
        }
        match order.map(|order| order.trim_start_matches('+')) {
            None => {}
            Some("datetime") => picked.sort_by_key(|&index| dates[index].period.start),
            Some("-datetime") => picked.sort_by_key(|&index| Reverse(dates[index].period.start)),
            Some("id") => picked.sort_by_key(|&index| dates[index].position),
            Some("-id") => picked.sort_by_key(|&index| Reverse(dates[index].position)),
            Some(other) => {
                let cause = format!("\"{other}\" is not one of datetime, -datetime, id and -id");
                return Err(Error::parameter("sortby", cause));
            }
        }
        Ok(Some(picked))
    }

    /// The source with only the files that `datetime` and `sortby` pick.
    pub(crate) fn narrowed(self: &Arc<Self>, parameters: &Parameters) -> Result<Arc<Self>, Error> {
        Ok(self.pick(parameters)?.map_or_else(|| Arc::clone(self), |picked| self.subset(&picked)))
    }

    /// Each file's date, or an error which says that `what` needs them.
    pub(crate) fn dates(&self, what: &str) -> Result<&[Dated], Error> {
        self.timeline.as_deref().map_err(|undated| {
            let cause = undated.as_ref().map_or("this is one file".into(), |name| {
                format!("\"{name}\" has none in its name or its metadata")
            });
            Error::parameter(
                what,
                format_args!("it needs a mosaic whose files all have dates, and {cause}"),
            )
        })
    }

    /// Groups files by their dates, the oldest first. Within a date they keep their order.
    pub(crate) fn by_date(
        &self,
        files: impl IntoIterator<Item = usize>,
    ) -> Vec<(String, Vec<usize>)> {
        let (Ok(dates), mut groups) = (&self.timeline, BTreeMap::new()) else { return Vec::new() };
        for index in files {
            let period = dates[index].period;
            groups.entry(period.start).or_insert_with(|| (period.name(), Vec::new())).1.push(index);
        }
        groups.into_values().collect()
    }
}
