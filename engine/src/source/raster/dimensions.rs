//! The dimensions of a raster other than those of its map, as WMS offers them.

use super::RasterSource;
use crate::params::Parameters;

/// What a dimension measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DimensionKind {
    /// The time, which `datetime` picks.
    Time,
    /// A height, a depth or a pressure level, which `sel` picks.
    Vertical,
    /// Any other dimension, which `sel` picks.
    Other,
}

/// A dimension along which a request may choose.
#[derive(Clone, Debug)]
pub struct Dimension {
    /// What the dimension measures.
    pub kind: DimensionKind,
    /// The dimension's name in `sel`, or `time`.
    pub name: String,
    /// The units of the values; empty if they have none.
    pub units: String,
    /// The values, up to a limit: the latest times, or the first of other values. A search lists none.
    pub values: Vec<String>,
    /// The value that gives what a request gets without one. For time it may be `START/END`.
    pub default: String,
}

impl RasterSource {
    /// The dimensions of what the parameters choose, each with up to `limit` values.
    pub(crate) fn dimensions(&self, parameters: &Parameters, limit: usize) -> Vec<Dimension> {
        let time = self.times(parameters, limit).map(|(values, default)| Dimension {
            kind: DimensionKind::Time,
            name: "time".into(),
            units: "ISO8601".into(),
            values,
            default,
        });
        time.into_iter().chain(self.cube_axes(parameters, limit)).collect()
    }

    fn times(&self, parameters: &Parameters, limit: usize) -> Option<(Vec<String>, String)> {
        let given = parameters.one("datetime").map(str::to_owned);
        if self.is_cube() {
            return self.step_names(parameters, limit).or_else(|| {
                let undated = parameters.clone().without(&["datetime"]);
                Some((self.step_names(&undated, limit)?.0, given?))
            });
        }
        self.check_dates("datetime").ok()?;
        let dates = self.dates();
        let all = match dates {
            [] => "../..".into(),
            [only] => only.name(),
            [first, .., last] => format!("{}/{}", first.name(), last.name()),
        };
        let latest = &dates[dates.len().saturating_sub(limit)..];
        Some((latest.iter().map(|date| date.name()).collect(), given.unwrap_or(all)))
    }
}
