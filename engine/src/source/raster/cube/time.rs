//! Picks a cube's steps by date, in whatever calendar the cube has.

use std::ops::Range;

use tilery_cubes::Timestamp;

use super::super::picking::parse_datetime;
use crate::Error;
use crate::period::Period;

/// The times that a `datetime` stands for. Unlike a mosaic's, it may name 29 or 30 February.
pub(super) fn parse_times(text: &str) -> Result<Range<Timestamp>, Error> {
    let all = Timestamp(i64::MIN)..Timestamp(i64::MAX);
    let side =
        |text: &str| if matches!(text.trim(), "" | "..") { Some(all.clone()) } else { span(text) };
    let range = match text.split_once('/') {
        Some((first, last)) => {
            side(first).zip(side(last)).map(|(first, last)| first.start..last.end)
        }
        None => span(text),
    };
    match range.filter(|range| range.start < range.end) {
        Some(range) => Ok(range),
        None => Err(parse_datetime(text).err().unwrap_or_else(Error::task_failed)),
    }
}

/// The times of one instant or one shortened date.
pub(super) fn span(text: &str) -> Option<Range<Timestamp>> {
    let in_february = |day: i64| {
        let real = text.replacen(&format!("-02-{day}"), "-02-01", 1);
        Some((Period::parse(&real)?, day - 1))
    };
    let real = Period::parse(text).map(|period| (period, 0));
    let (period, days) = real.or_else(|| in_february(29)).or_else(|| in_february(30))?;
    let Range { start, end } = period.into();
    let first = Timestamp::from_unix(start).later_in_month(days);
    // The day after 28 February is not always in March.
    let end = if period.is_over_a_day() {
        Timestamp::from_unix(end)
    } else {
        Timestamp(first.0 + end - start)
    };
    Some(first..end)
}

/// About how many seconds a time lies after a range: 0 within it, and negative before it.
pub(super) fn distance(time: Timestamp, range: &Range<Timestamp>) -> f64 {
    let nearest = time.clamp(range.start, Timestamp(range.end.0 - 1));
    let side = (time.0 - nearest.0).signum();
    (side * ((time.to_unix() - nearest.to_unix()).abs() + 1)) as f64
}
