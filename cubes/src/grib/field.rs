//! What the headers say of one field, in terms that both editions share.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;

use chrono::{DateTime, Months, NaiveDate};
use tilery_decode::DecodeError;

use super::codec::Encoding;
use super::damaged;
use super::scan::GridOrRefusal;

/// One two-dimensional field. A GRIB 1 message holds one, and a GRIB 2 message one or more.
#[derive(Debug)]
pub(super) struct Field {
    pub(super) product: Product,
    pub(super) grid: GridOrRefusal,
    /// The bytes that [`Self::encoding`] describes.
    pub(super) stored: Range<u64>,
    pub(super) encoding: Encoding,
}

/// What a field's values are, and for which time and ensemble member.
#[derive(Clone, Debug, Default)]
pub(super) struct Product {
    pub(super) quantity: Quantity,
    /// The start of the forecast or the time of the analysis, in seconds since 1970.
    pub(super) reference_time: i64,
    /// The time that the values apply to. For a statistic it is the end of its interval.
    pub(super) valid_time: i64,
    pub(super) member: Option<u32>,
    pub(super) percentile: Option<u8>,
    /// A hash of the sections that describe the field, with all that is not read from them.
    pub(super) digest: u64,
}

/// A parameter at a level, and how it was processed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Quantity {
    pub(super) parameter: Parameter,
    pub(super) surfaces: [Surface; 2],
    /// The statistic over time, by GRIB 2's code table 4.10.
    pub(super) statistic: Option<u8>,
    /// The seconds in a statistic's interval.
    pub(super) duration: i64,
    /// The type of generating process, by code table 4.3.
    pub(super) process: Option<u8>,
    /// The chemical constituent or aerosol, by code table 4.230.
    pub(super) constituent: Option<u16>,
    pub(super) derivation: Option<Derivation>,
}

/// A parameter's numbers, and what tells which tables they refer to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Parameter {
    pub(super) edition: u8,
    pub(super) centre: u16,
    pub(super) subcentre: u16,
    /// The version of GRIB 2's master tables.
    pub(super) tables_version: u8,
    /// Discipline, category and number. For GRIB 1: 0, the table's version and the number.
    pub(super) code: [u8; 3],
}

/// A level, or one bound of a layer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Surface {
    /// By GRIB 2's code table 4.5, or GRIB 1's table 3.
    pub(super) kind: u8,
    /// The bits of a float, which can be hashed.
    value: Option<u64>,
}

impl Surface {
    /// The second surface of a field that is not a layer.
    pub(super) const NONE: Self = Self { kind: 255, value: None };

    pub(super) fn new(kind: u8, value: Option<f64>) -> Self {
        Self { kind, value: value.filter(|_| kind != Self::NONE.kind).map(f64::to_bits) }
    }

    pub(super) fn value(self) -> Option<f64> {
        self.value.map(f64::from_bits)
    }
}

/// How a field was computed from others, such as the members of an ensemble.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Derivation {
    /// A mean, spread or the like, by code table 4.7.
    Summary(u8),
    /// An anomaly, or another comparison with a reference period.
    Anomaly,
    /// The probability of an event by code table 4.9, with the bits of its lower and upper limits.
    Probability(u8, [u64; 2]),
}

/// The [`Product::digest`] after one more section.
pub(super) fn digest(earlier: u64, section: &[u8]) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one((earlier, section))
}

/// The time of a year, month, day, hour, minute and second.
pub(super) fn timestamp(year: i64, parts: [u8; 5]) -> Result<i64, DecodeError> {
    let [month, day, hour, minute, second] = parts.map(u32::from);
    // An interval may end at 24:00.
    let clock = (hour <= 24 && minute < 60 && second <= 60).then_some(hour * 3600 + minute * 60);
    let date = NaiveDate::from_ymd_opt(year as i32, month, day).filter(|_| year <= 9999);
    let midnight = date.and_then(|date| date.and_hms_opt(0, 0, 0));
    let time = midnight.zip(clock).map(|(at, clock)| at.and_utc().timestamp() + i64::from(clock));
    time.map(|time| time + i64::from(second)).ok_or_else(|| {
        damaged(format_args!("{year}-{month:02}-{day:02} {hour:02}:{minute:02} is not a time"))
    })
}

/// `time` plus `count` units of GRIB 1's table 4, or GRIB 2's code table 4.4.
pub(super) fn advance(time: i64, count: i64, unit: u8, edition: u8) -> Result<i64, DecodeError> {
    /// The years 1 to 9999.
    const TIMES: Range<i64> = -62_135_596_800..253_402_300_800;
    let seconds = |length: i64| Some(time + count * length);
    let months = |length: u64| {
        let months = Months::new((count.unsigned_abs() * length).try_into().ok()?);
        let start = DateTime::from_timestamp(time, 0)?;
        let end = if count < 0 {
            start.checked_sub_months(months)
        } else {
            start.checked_add_months(months)
        };
        Some(end?.timestamp())
    };
    let advanced = match (unit, edition) {
        _ if count == 0 => Some(time),
        (0, _) => seconds(60),
        (1, _) => seconds(3600),
        (2, _) => seconds(24 * 3600),
        (3..=7, _) => months([1, 12, 120, 360, 1200][usize::from(unit - 3)]),
        (10..=12, _) => seconds((3 * 3600) << (unit - 10)),
        (13, 1) => seconds(15 * 60),
        (14, 1) => seconds(30 * 60),
        (13, 2) | (254, 1) => seconds(1),
        _ => None,
    };
    advanced
        .filter(|time| TIMES.contains(time))
        .ok_or_else(|| damaged(format_args!("a forecast time is {count} of unit {unit}")))
}
