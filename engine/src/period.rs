//! Dates and times: as a query spells them, and as files' names and metadata do.

use std::ops::Range;
use std::sync::LazyLock;

use chrono::{DateTime, Days, Months, NaiveDate, NaiveTime, SecondsFormat};
use regex_lite::{Captures, Regex};

/// The time that a date stands for, in seconds since 1970 in UTC: `2021-07` is all of that month, and
/// an instant is one second.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
pub(crate) struct Period {
    pub(crate) start: i64,
    /// The first second after the period.
    end: i64,
}

/// RFC 3339, shortened anywhere. A space may stand for `T`, or for a `+` that a URL did not encode.
/// TIFF writes colons in the date.
static STANDARD: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(?<y>\d{4})(?:[-:](?<m>\d\d)(?:[-:](?<d>\d\d)(?:[Tt ](?<h>\d\d):(?<n>\d\d)(?::(?<s>\d\d)(?:\.\d+)?)?(?:[Zz]|(?<sign>[-+ ])(?<zh>\d\d):?(?<zn>\d\d)?)?)?)?)?$",
    )
});

/// The dates in names, the most precise first: a day, with or without its time; a day of the year, as
/// MODIS and HLS write it; and a month.
static IN_NAMES: LazyLock<[Regex; 3]> = LazyLock::new(|| {
    let year = r"(?<y>(?:19|20)\d\d)";
    let time = r"(?:[Tt_-]?(?<h>[01]\d|2[0-3])[:-]?(?<n>[0-5]\d)[:-]?(?<s>[0-5]\d)?)?(?:\D|$)";
    [
        format!(
            r"(?:^|\D){year}(?<one>[-_./]?)(?<m>0[1-9]|1[0-2])(?<two>[-_./]?)(?<d>[0-3]\d){time}"
        ),
        format!(r"(?:\.|\bA|_A|doy){year}(?<ordinal>[0-3]\d\d){time}"),
        format!(r"(?:^|\D){year}[-_./]?(?<m>0[1-9]|1[0-2])(?:\D|$)"),
    ]
    .map(|text| pattern(&text))
});

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// Whether a day's three numbers are all joined or all apart, unless a folder parts them.
/// `2048_1024` is a column and a row.
fn is_evenly_separated(fields: &Captures<'_>) -> bool {
    let [one, two] = ["one", "two"].map(|name| fields.name(name).map_or("", |text| text.as_str()));
    one.is_empty() == two.is_empty() || one == "/" || two == "/"
}

impl From<Range<i64>> for Period {
    fn from(Range { start, end }: Range<i64>) -> Self {
        Self { start, end }
    }
}

impl From<Period> for Range<i64> {
    fn from(period: Period) -> Self {
        period.start..period.end
    }
}

impl Period {
    /// Parses an instant or a shortened date. A time with no zone is in UTC.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        Self::of_fields(&STANDARD.captures(text.trim())?)
    }

    /// Parses a date, or `START/END`, which includes all of `END`. An open end is `..` or empty.
    pub(crate) fn parse_range(text: &str) -> Option<Self> {
        let Some((first, last)) = text.split_once('/') else { return Self::parse(text) };
        let all = Self { start: i64::MIN, end: i64::MAX };
        let side = |text: &str| {
            if matches!(text.trim(), "" | "..") { Some(all) } else { Self::parse(text) }
        };
        Some(Self { start: side(first)?.start, end: side(last)?.end })
            .filter(|range| range.start < range.end)
    }

    /// The first date in a path, in the file's own name if it has one. A bare year counts only if the
    /// name has no other long number, since map sheets are named by such numbers too.
    pub(crate) fn in_path(path: &str) -> Option<Self> {
        let name = path.rsplit('/').next().unwrap_or(path);
        let date = |pattern: &Regex, text| {
            pattern
                .captures_iter(text)
                .filter(is_evenly_separated)
                .find_map(|found| Self::of_fields(&found))
        };
        let year = |text: &str| {
            let mut numbers = text
                .split(|letter: char| !letter.is_ascii_digit())
                .filter(|digits| digits.len() > 2);
            let only = numbers
                .next()
                .filter(|digits| digits.starts_with("19") || digits.starts_with("20"));
            only.filter(|_| numbers.next().is_none()).and_then(Self::parse)
        };
        let dated =
            IN_NAMES.iter().find_map(|pattern| date(pattern, name).or_else(|| date(pattern, path)));
        dated
            .or_else(|| year(name))
            .or_else(|| path.split('/').find_map(Self::parse).filter(|_| year(path).is_some()))
    }

    fn of_fields(fields: &Captures<'_>) -> Option<Self> {
        let number =
            |name| fields.name(name).and_then(|digits| digits.as_str().parse::<u32>().ok());
        let (year, month, day) = (number("y")? as i32, number("m"), number("d"));
        let first = match number("ordinal") {
            Some(ordinal) => NaiveDate::from_yo_opt(year, ordinal)?,
            None => NaiveDate::from_ymd_opt(year, month.unwrap_or(1), day.unwrap_or(1))?,
        };
        let seconds = |date: NaiveDate, time| date.and_time(time).and_utc().timestamp();
        if let Some((hour, minute)) = number("h").zip(number("n")) {
            let zone = i64::from(number("zh").unwrap_or(0) * 3600 + number("zn").unwrap_or(0) * 60);
            let is_west = fields.name("sign").is_some_and(|sign| sign.as_str() == "-");
            let time = NaiveTime::from_hms_opt(hour, minute, number("s").unwrap_or(0))?;
            let start = seconds(first, time) + if is_west { zone } else { -zone };
            return Some(Self { start, end: start + if number("s").is_some() { 1 } else { 60 } });
        }
        let next = match day.or(number("ordinal")) {
            Some(_) => first.checked_add_days(Days::new(1)),
            None => first.checked_add_months(Months::new(if month.is_some() { 1 } else { 12 })),
        };
        Some(Self { start: seconds(first, NaiveTime::MIN), end: seconds(next?, NaiveTime::MIN) })
    }

    /// Whether this is a month or a year.
    pub(crate) fn is_over_a_day(self) -> bool {
        self.end.saturating_sub(self.start) > 86_400
    }

    /// The seconds between two periods; 0 if they overlap.
    pub(crate) fn distance(self, other: Self) -> i64 {
        let gap =
            |before: Self, after: Self| after.start.saturating_sub(before.end).saturating_add(1);
        gap(self, other).max(gap(other, self)).max(0)
    }

    /// The period's start, in RFC 3339.
    pub(crate) fn name(self) -> String {
        DateTime::from_timestamp(self.start, 0)
            .unwrap_or_default()
            .to_rfc3339_opts(SecondsFormat::Secs, true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn products_are_dated_by_their_names() {
        for (path, expected) in [
            ("T33UUP_20210704T101031_B04_10m.jp2", "2021-07-04T10:10:31"),
            ("LC08_L2SP_192025_20210704_20210713_02_T1_SR_B4.TIF", "2021-07-04"),
            (
                "s1a-iw-grd-vv-20210704t051234-20210704t051259-038619-048e9b-001.tiff",
                "2021-07-04T05:12:34",
            ),
            ("MOD13Q1.A2021185.h18v04.061.2021202154512.tif", "2021-07-04"),
            ("HLS.S30.T33UUP.2021185T101031.v2.0.B04.tif", "2021-07-04T10:10:31"),
            ("chirps-v2.0.2021.07.04.tif", "2021-07-04"),
            ("rain_202107041230.tif", "2021-07-04T12:30"),
            ("ndvi_2021-07.tif", "2021-07"),
            ("2021/07/04/rain.tif", "2021-07-04"),
            ("2021/rain.tif", "2021"),
            ("landcover2021_v2.tif", "2021"),
        ] {
            assert_eq!(Period::in_path(path), Some(Period::parse(expected).unwrap()), "{path}");
        }
        for path in [
            "dem.tif",
            "dop_32_2018_5600.tif",
            "N47E008.tif",
            "20211304.tif",
            "120210704.tif",
            "4096.tif",
        ] {
            assert_eq!(Period::in_path(path), None, "{path}");
        }
    }

    #[test]
    fn a_range_includes_all_of_its_end() {
        let matches = |range, date| {
            Period::parse_range(range).unwrap().distance(Period::parse(date).unwrap()) == 0
        };
        assert!(matches("2020/2021-02", "2021-02-28T23:59:59.9Z"));
        assert!(!matches("2020/2021-02", "2021-03-01T00:00:00Z"));
        assert!(matches("../2021-03", "2021-04-01T01:30:00 02:00"));
        assert!(matches("2021-04/", "2021-03-31T23:30:00-01:00"));
        for text in ["2021-02-30", "2022/2021", "01/02/2021", "2021-7", "now", "2021-07-04T25:00"] {
            assert_eq!(Period::parse_range(text), None, "{text}");
        }
    }
}
