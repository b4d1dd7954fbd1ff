//! CF's calendars, and times that count from an epoch.

use std::fmt;

const DAY: i64 = 86_400;
/// A time this close below a whole minute is that minute, rounded in storage.
const MINUTE_ROUNDING: f64 = 0.05;
/// The same for a whole second. Other fractions of a second are dropped.
const SECOND_ROUNDING: f64 = 0.001;
/// The first day of the Gregorian calendar.
const REFORM: Date = (1582, 10, 15);

/// A year, a month from 1 and a day from 1.
type Date = (i64, i64, i64);

/// A date and a time of day in UTC, in any calendar. It may be 30 February.
///
/// Timestamps are ordered as their labels are: they count seconds as if every month had 31 days.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(pub i64);

impl Timestamp {
    fn new((year, month, day): Date, seconds: i64) -> Self {
        Self(((year * 12 + month - 1) * 31 + day - 1) * DAY + seconds)
    }

    fn date(self) -> Date {
        let days = self.0.div_euclid(DAY);
        (days.div_euclid(12 * 31), days.div_euclid(31).rem_euclid(12) + 1, days.rem_euclid(31) + 1)
    }

    /// The time that is some seconds after the start of 1970.
    pub fn from_unix(seconds: i64) -> Self {
        let days = seconds.div_euclid(DAY) + Calendar::Gregorian.day_number((1970, 1, 1));
        Self::new(Calendar::Gregorian.date(days), seconds.rem_euclid(DAY))
    }

    /// Seconds since the start of 1970. A day that the real month lacks counts as its last.
    pub fn to_unix(self) -> i64 {
        let ((year, month, day), real) = (self.date(), Calendar::Gregorian);
        let date = (year, month, day.min(real.month_length(year, month)));
        (real.day_number(date) - real.day_number((1970, 1, 1))) * DAY + self.0.rem_euclid(DAY)
    }

    /// The same time of day, some days later in the same month.
    pub fn later_in_month(self, days: i64) -> Self {
        Self(self.0 + days * DAY)
    }

    /// Parses a date and time as a file spells it, such as WRF's `2000-01-24_12:00:00`.
    pub(super) fn parse(text: &str) -> Option<Self> {
        TimeUnits::parse(&format!("seconds since {text}"), None)?.timestamp(0.0)
    }
}

/// RFC 3339.
impl fmt::Display for Timestamp {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ((year, month, day), seconds) = (self.date(), self.0.rem_euclid(DAY));
        let (hour, minute, second) = (seconds / 3600, seconds / 60 % 60, seconds % 60);
        write!(formatter, "{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}Z")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Calendar {
    /// Julian until 1582, and Gregorian since.
    Standard,
    Gregorian,
    Julian,
    NoLeap,
    AllLeap,
    Days360,
}

impl Calendar {
    fn named(name: &str) -> Option<Self> {
        Some(match &*name.trim().to_ascii_lowercase() {
            "" | "standard" | "gregorian" | "utc" => Self::Standard,
            "proleptic_gregorian" | "tai" => Self::Gregorian,
            "julian" => Self::Julian,
            "noleap" | "no_leap" | "365_day" | "365_days" | "365" => Self::NoLeap,
            "all_leap" | "366_day" | "366_days" | "366" => Self::AllLeap,
            "360_day" | "360_days" | "360" => Self::Days360,
            _ => return None,
        })
    }

    /// The number of a year's first day. The Julian and the Gregorian calendar number days alike.
    fn year_start(self, year: i64) -> i64 {
        let multiples_before = |period: i64| (year + period - 1).div_euclid(period);
        match self {
            Self::Standard | Self::Gregorian => {
                365 * year + multiples_before(4) - multiples_before(100) + multiples_before(400)
            }
            Self::Julian => 365 * year + multiples_before(4) - 2,
            Self::NoLeap => 365 * year,
            Self::AllLeap => 366 * year,
            Self::Days360 => 360 * year,
        }
    }

    fn month_length(self, year: i64, month: i64) -> i64 {
        match month {
            _ if self == Self::Days360 => 30,
            2 => self.year_start(year + 1) - self.year_start(year) - 337,
            4 | 6 | 9 | 11 => 30,
            _ => 31,
        }
    }

    fn day_number(self, date @ (year, month, day): Date) -> i64 {
        let this = if self == Self::Standard && date < REFORM { Self::Julian } else { self };
        let months: i64 = (1..month).map(|month| this.month_length(year, month)).sum();
        this.year_start(year) + months + day - 1
    }

    fn date(self, number: i64) -> Date {
        let is_early = self == Self::Standard && number < Self::Gregorian.day_number(REFORM);
        let this = if is_early { Self::Julian } else { self };
        let mut year = (number * 400).div_euclid(this.year_start(400) - this.year_start(0)) + 1;
        while this.year_start(year) > number {
            year -= 1;
        }
        let (mut month, mut day) = (1, number - this.year_start(year));
        while day >= this.month_length(year, month) {
            (month, day) = (month + 1, day - this.month_length(year, month));
        }
        (year, month, day + 1)
    }
}

#[derive(Clone, Copy, Debug)]
enum Unit {
    Seconds(f64),
    Months(f64),
    /// CDO's absolute times: the digits are the date, and the fraction is of a day.
    Digits,
}

/// The meaning of a time coordinate's numbers, such as `hours since 1900-01-01`.
#[derive(Clone, Copy, Debug)]
pub(super) struct TimeUnits {
    unit: Unit,
    calendar: Calendar,
    epoch: Date,
    /// Seconds from the start of the epoch's day in UTC.
    offset: f64,
}

impl TimeUnits {
    /// `None` if the units are not those of a time, or the calendar is unknown.
    pub(super) fn parse(units: &str, calendar: Option<&str>) -> Option<Self> {
        let (units, calendar) = (units.to_lowercase(), Calendar::named(calendar.unwrap_or(""))?);
        if units.starts_with("day as %y%m%d") {
            return Some(Self { unit: Unit::Digits, calendar, epoch: (0, 1, 1), offset: 0.0 });
        }
        let (unit, epoch) = units.split_once(" since ").or_else(|| units.split_once(" after "))?;
        let unit = match unit.trim() {
            "ns" | "nanosecond" | "nanoseconds" => Unit::Seconds(1e-9),
            "us" | "microsecond" | "microseconds" => Unit::Seconds(1e-6),
            "ms" | "msec" | "millisecond" | "milliseconds" => Unit::Seconds(1e-3),
            "s" | "sec" | "secs" | "second" | "seconds" => Unit::Seconds(1.0),
            "min" | "mins" | "minute" | "minutes" => Unit::Seconds(60.0),
            "h" | "hr" | "hrs" | "hour" | "hours" => Unit::Seconds(3600.0),
            "d" | "day" | "days" => Unit::Seconds(86_400.0),
            "week" | "weeks" => Unit::Seconds(604_800.0),
            // UDUNITS makes these fixed spans, but files that use them mean the calendar's.
            "month" | "months" => Unit::Months(1.0),
            "yr" | "year" | "years" | "common_year" | "common_years" => Unit::Months(12.0),
            _ => return None,
        };
        let (epoch, offset) = parse_epoch(epoch.trim())?;
        Some(Self { unit, calendar, epoch, offset })
    }

    /// The time of a number. `None` outside the years 0 to 9999, as a fill value is.
    pub(super) fn timestamp(&self, value: f64) -> Option<Timestamp> {
        let (calendar, (year, month, day)) = (self.calendar, self.epoch);
        let (date, seconds) = match self.unit {
            Unit::Seconds(size) => (self.epoch, value * size),
            Unit::Months(size) => {
                let months = Some(value * size).filter(|months| months.abs() < 1e6)?;
                let count = year * 12 + month - 1 + months.floor() as i64;
                let (year, month) = (count.div_euclid(12), count.rem_euclid(12) + 1);
                let length = calendar.month_length(year, month);
                ((year, month, day.min(length)), months.rem_euclid(1.0) * (length * DAY) as f64)
            }
            Unit::Digits => {
                let digits = Some(value).filter(|value| (0.0..1e8).contains(value))? as i64;
                let date = (digits / 10_000, digits / 100 % 100, digits % 100);
                (Some(date).filter(is_date)?, value.fract() * DAY as f64)
            }
        };
        let seconds = Some(seconds + self.offset).filter(|all| all.abs() < 1e12)?;
        let minute = ((seconds + MINUTE_ROUNDING) / 60.0).floor() * 60.0;
        let seconds = minute.max((seconds + SECOND_ROUNDING).floor()) as i64;
        let date = calendar.date(calendar.day_number(date) + seconds.div_euclid(DAY));
        (0..=9999).contains(&date.0).then(|| Timestamp::new(date, seconds.rem_euclid(DAY)))
    }
}

fn is_date(&(year, month, day): &Date) -> bool {
    year.abs() <= 99_999 && (1..=12).contains(&month) && (1..=31).contains(&day)
}

/// An epoch's date, and its seconds from that day's start in UTC. Files leave out any part from the
/// right, and leading zeros.
fn parse_epoch(text: &str) -> Option<(Date, f64)> {
    let text = text.trim_end_matches("utc").trim_end_matches("gmt").trim_end_matches(['z', ' ']);
    let (date, rest) = text.split_once([' ', 't', '_']).unwrap_or((text, ""));
    let (sign, digits) = date.strip_prefix('-').map_or((1, date), |digits| (-1, digits));
    let parts: Option<Vec<i64>> = digits.split(['-', '/']).map(|part| part.parse().ok()).collect();
    let date = match parts?[..] {
        [packed] if digits.len() == 8 => (packed / 10_000, packed / 100 % 100, packed % 100),
        [year] => (sign * year, 1, 1),
        [year, month] => (sign * year, month, 1),
        [year, month, day] => (sign * year, month, day),
        _ => return None,
    };
    let rest = rest.trim();
    let (time, zone) = rest.split_at(rest.find([' ', '+', '-']).unwrap_or(rest.len()));
    let zone = zone.trim().trim_start_matches("utc");
    let ahead = clock_seconds(zone.trim_start_matches(['+', '-']))?;
    let ahead = if zone.starts_with('-') { -ahead } else { ahead };
    Some((Some(date).filter(is_date)?, clock_seconds(time)? - ahead))
}

/// The seconds in `6`, `06:30`, `0630` or `06:30:15.5`.
fn clock_seconds(text: &str) -> Option<f64> {
    let is_packed = matches!(text.len(), 4 | 6) && text.bytes().all(|byte| byte.is_ascii_digit());
    let parts: Vec<_> = if is_packed {
        (0..text.len()).step_by(2).map(|at| &text[at..at + 2]).collect()
    } else {
        text.split_terminator(':').collect()
    };
    let seconds = |(part, size): (&str, f64)| Some(part.parse::<f64>().ok()? * size);
    parts.into_iter().zip([3600.0, 60.0, 1.0]).map(seconds).sum()
}
