//! Selects features by `datetime`, on a field of ISO 8601 dates.

use std::ops::Range;

use chrono::{DateTime, FixedOffset, NaiveDate, NaiveDateTime, NaiveTime};
use tilery_vector::{Column, Field, Value};

use super::quoted;
use crate::Error;
use crate::params::Query;
use crate::period::Period;
use crate::source::{VectorSource, parse_datetime};

const DAY: i64 = 86_400;
/// A field holds dates if its first values, up to this many, all are.
const SAMPLED_VALUES: usize = 256;
/// Of several fields of dates, one with such a name comes first.
const USUAL_NAMES: [&str; 4] = ["datetime", "time", "timestamp", "date"];

/// The features whose date lies in a period, and as OGC API demands, those that have no date.
pub(super) struct TimeFilter {
    /// The index of the field of dates.
    pub(super) field: usize,
    seconds: Range<i64>,
}

impl TimeFilter {
    /// `None` if the query has no `datetime`, or the layer no dates. The sample may have no value of a
    /// field that is `declared` to hold dates.
    pub(super) fn new(
        (sample, declared): (&VectorSource, &[usize]),
        query: Query<'_>,
    ) -> Result<Option<Self>, Error> {
        let Some(text) = query.get("datetime") else { return Ok(None) };
        let seconds = parse_datetime(&text)?.into();
        let field = if let Some(name) = query.get("datetime_field") {
            let index = sample.schema().field("datetime_field", &name)?.index;
            if !declared.contains(&index) && !may_hold_dates(&sample.fields[index]) {
                let cause = format_args!("\"{name}\" does not hold dates such as 2021-07-04");
                return Err(Error::parameter("datetime_field", cause));
            }
            Some(index)
        } else {
            let is_usual = |name: &str| USUAL_NAMES.iter().any(|it| it.eq_ignore_ascii_case(name));
            let fields = || sample.fields.iter().enumerate();
            let dated =
                fields().filter(|(index, field)| declared.contains(index) || holds_dates(field));
            // A field that is null in most features may be null throughout the sample.
            let sparse =
                || fields().find(|(_, field)| is_usual(&field.name) && may_hold_dates(field));
            dated
                .min_by_key(|(_, field)| !is_usual(&field.name))
                .or_else(sparse)
                .map(|(index, _)| index)
        };
        Ok(field.map(|field| Self { field, seconds }))
    }

    /// A filter that the features pass whatever their time zones, and that a table can apply itself.
    pub(super) fn necessary_condition(&self, sample: &VectorSource) -> String {
        let day = |second: i64| {
            let date = DateTime::from_timestamp(second, 0)?.date_naive().to_string();
            // A year of more than four digits has a sign, and so sorts wrongly.
            date.starts_with(|first: char| first.is_ascii_digit()).then_some(date)
        };
        let first = day(self.seconds.start.saturating_sub(DAY)).unwrap_or_default();
        let end = day(self.seconds.end.saturating_add(2 * DAY)).unwrap_or_else(|| "A".into());
        let name = quoted(&sample.fields[self.field].name, "`");
        // The colon is the character after the digits.
        let is_undated = format!("isnull({name}) or {name} < '0' or {name} >= ':'");
        format!("{is_undated} or ({name} >= '{first}' and {name} < '{end}')")
    }

    pub(super) fn has(&self, vectors: &VectorSource, row: usize) -> bool {
        let Value::Text(text) = vectors.fields[self.field].value(row) else { return true };
        let overlaps =
            |date: Range<i64>| date.start < self.seconds.end && self.seconds.start < date.end;
        // A blank or a word, such as `unknown`, stands for no date.
        !text.starts_with(|first: char| first.is_ascii_digit())
            || seconds_of(text).is_some_and(overlaps)
    }
}

/// The first values, if the field holds strings. Nulls, blanks and a database's infinite dates are skipped.
fn first_values(field: &Field) -> Option<impl Iterator<Item = &str>> {
    let Column::Text(texts) = &field.column else { return None };
    let values =
        texts.iter().flatten().filter(|&text| !matches!(text, "" | "infinity" | "-infinity"));
    Some(values.take(SAMPLED_VALUES))
}

fn may_hold_dates(field: &Field) -> bool {
    first_values(field).is_some_and(|mut values| values.all(is_date))
}

fn holds_dates(field: &Field) -> bool {
    may_hold_dates(field) && first_values(field).is_some_and(|mut values| values.next().is_some())
}

/// Whether a string is a day or an instant, in the one spelling that sorts by date.
fn is_date(text: &str) -> bool {
    matches!(text.as_bytes(), [_, _, _, _, b'-', _, _, b'-', _, _, ..])
        && seconds_of(text).is_some()
}

/// The seconds that a date stands for. The usual forms do without the much slower [`Period::parse`].
fn seconds_of(text: &str) -> Option<Range<i64>> {
    let from = |time: NaiveDateTime, length| {
        let start = time.and_utc().timestamp();
        start..start + length
    };
    match NaiveDate::parse_and_remainder(text, "%Y-%m-%d").ok()? {
        (day, "") => Some(from(day.and_time(NaiveTime::MIN), DAY)),
        (day, rest) => (rest.get(1..).and_then(|time| time.parse().ok()))
            .map(|time| day.and_time(time))
            .or_else(|| text.parse::<DateTime<FixedOffset>>().ok().map(|time| time.naive_utc()))
            .map(|time| from(time, 1))
            .or_else(|| Period::parse(text).map(Into::into)),
    }
}
