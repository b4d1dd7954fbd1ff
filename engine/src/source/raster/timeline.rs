//! The dates of a mosaic's scenes.

use std::collections::BTreeMap;

use tilery_geo::Bounds;

use super::RasterSource;
use super::dataset::Dataset;
use crate::Error;
use crate::period::Period;

/// More sheets than this cannot all be numbered like the months of two centuries.
const MAX_SHEETS: usize = 2400;

impl Dataset {
    /// When the data was taken. `TIFFTAG_DATETIME` comes last, since it often says only when the file
    /// was written.
    pub(crate) fn period(&self, name: &str) -> Option<Period> {
        self.stated_period(name).or_else(|| self.written_period())
    }

    pub(super) fn stated_period(&self, name: &str) -> Option<Period> {
        let acquired = self.original.bands.acquired.as_deref();
        acquired.and_then(Period::parse).or_else(|| Period::in_path(name))
    }

    pub(super) fn written_period(&self) -> Option<Period> {
        Period::parse(self.original.bands.written.as_ref()?)
    }
}

/// Whether a folder's stated dates, each with its file's footprint, are sure enough to decide which
/// file lies on top. A sheet's number can look like a year or a month, so those count only if some
/// place is shown on two dates: sheets overlap at their edges alone.
pub(super) fn is_series(files: &[(Period, Bounds)]) -> bool {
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

impl RasterSource {
    /// Checks that the source is a mosaic whose scenes all have dates, which `what` needs.
    pub(crate) fn check_dates(&self, what: &str) -> Result<(), Error> {
        if let Some(cube) = self.cube() {
            let cause = || Error::parameter(what, "it needs dates, and this cube has no time");
            return cube.has_time().then_some(()).ok_or_else(cause);
        }
        let find = || self.scenes.iter().position(|scene| scene.period.is_none());
        let cause = match *self.derived.undated.get_or_init(find) {
            _ if self.single_file().is_some() => "this is one file".into(),
            _ if !self.is_mosaic => "this is one scene".into(),
            Some(index) => {
                let id = self.scenes[index].id.split('?').next().unwrap_or_default();
                format!("\"{id}\" has none in its name or its metadata")
            }
            None => return Ok(()),
        };
        Err(Error::parameter(
            what,
            format_args!("it needs a mosaic whose files all have dates, and {cause}"),
        ))
    }

    /// Groups scenes by their dates, the oldest first. Within a date they keep their order.
    pub(crate) fn by_date(
        &self,
        scenes: impl IntoIterator<Item = usize>,
    ) -> Vec<(String, Vec<usize>)> {
        let mut groups = BTreeMap::new();
        for index in scenes {
            let Some(period) = self.scenes[index].period else { return Vec::new() };
            // A cube's calendar may have days that no period stands for, so its steps go by their ids.
            let step = self.is_cube().then(|| &*self.scenes[index].id);
            let name = || step.map_or_else(|| period.name(), str::to_owned);
            groups
                .entry((step, period.start))
                .or_insert_with(|| (name(), Vec::new()))
                .1
                .push(index);
        }
        groups.into_values().collect()
    }

    /// The distinct dates, the oldest first, if every scene has one.
    pub(crate) fn dates(&self) -> &[Period] {
        self.derived.dates.get_or_init(|| {
            let dates: Option<Vec<_>> = self.scenes.iter().map(|scene| scene.period).collect();
            let mut dates = dates.filter(|_| !self.is_search()).unwrap_or_default();
            dates.sort_unstable();
            dates.dedup_by_key(|period| period.start);
            dates
        })
    }
}
