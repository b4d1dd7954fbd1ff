//! Zarr's data types and fill values.

use serde_json::Value;
use tilery_decode::{Nodata, SampleType};

use super::json;
use crate::number::NumberType;

/// The longest string of fixed length, in bytes.
const MAX_TEXT_BYTES: usize = 1 << 16;

/// The type of an element.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Element {
    Number(NumberType),
    /// One of `NumPy`'s dates or durations, with the CF `units` that say the same.
    Time(NumberType, String),
    /// A string of this many bytes.
    Bytes(usize),
    /// A string of this many bytes of UTF-32, and whether that is big-endian.
    Utf32(usize, bool),
    /// A string of any length.
    Text,
}

impl Element {
    /// Parses a type as `NumPy` spells it, such as `<f4`, which Zarr 2 does too.
    pub(super) fn of_numpy(name: &str) -> Option<Self> {
        let is_big_endian = name.starts_with('>');
        let mut letters = name.trim_start_matches(['<', '>', '|', '=']).chars();
        let (kind, rest) = (letters.next()?, letters.as_str());
        let len = |letter_bytes: usize| {
            rest.parse::<usize>()
                .ok()?
                .checked_mul(letter_bytes)
                .filter(|len| (1..=MAX_TEXT_BYTES).contains(len))
        };
        match kind {
            'O' | 'T' => Some(Self::Text),
            'S' => len(1).map(Self::Bytes),
            'U' => Some(Self::Utf32(len(4)?, is_big_endian)),
            'b' => Some(Self::Number(NumberType::native(SampleType::U8))),
            'M' | 'm' => {
                Self::time(kind == 'M', rest.strip_prefix("8[")?.strip_suffix(']')?, is_big_endian)
            }
            _ => NumberType::of_kind(kind, len(1)?, is_big_endian).map(Self::Number),
        }
    }

    /// Parses a `data_type` of Zarr 3, where a codec gives the byte order.
    pub(super) fn of_version_3(data_type: &Value, is_big_endian: bool) -> Option<Self> {
        let (name, configuration) = super::codecs::named(data_type)?;
        let len = || {
            Some(configuration["length_bytes"].as_u64()? as usize)
                .filter(|len| (1..=MAX_TEXT_BYTES).contains(len))
        };
        match name {
            "bool" => Self::of_numpy("b1"),
            "string" | "variable_length_utf8" | "bytes" | "variable_length_bytes" => {
                Some(Self::Text)
            }
            "null_terminated_bytes" => len().map(Self::Bytes),
            "fixed_length_utf32" => Some(Self::Utf32(len()?, is_big_endian)),
            "numpy.datetime64" | "numpy.timedelta64" if configuration["scale_factor"] == 1 => {
                Self::time(
                    name == "numpy.datetime64",
                    configuration["unit"].as_str()?,
                    is_big_endian,
                )
            }
            _ => {
                let bits =
                    ["int", "uint", "float"].iter().find_map(|kind| name.strip_prefix(kind))?;
                let bits = bits.parse::<usize>().ok().filter(|bits| bits.is_multiple_of(8))?;
                NumberType::of_kind(name.chars().next()?, bits / 8, is_big_endian).map(Self::Number)
            }
        }
    }

    fn time(is_date: bool, unit: &str, is_big_endian: bool) -> Option<Self> {
        let unit = match unit {
            "D" => "days",
            "h" => "hours",
            "m" => "minutes",
            "s" => "seconds",
            "ms" => "milliseconds",
            "us" | "μs" => "microseconds",
            "ns" => "nanoseconds",
            _ => return None,
        };
        let units = if is_date { format!("{unit} since 1970-01-01") } else { unit.into() };
        Some(Self::Time(NumberType::of_kind('i', 8, is_big_endian)?, units))
    }

    pub(super) fn number(&self) -> Option<NumberType> {
        match self {
            Self::Number(number) | Self::Time(number, _) => Some(*number),
            _ => None,
        }
    }
}

/// A `fill_value`, unless it is null or no number.
pub(super) fn fill_value(value: &Value, number: NumberType) -> Option<Nodata> {
    let fill = json::number(value).or_else(|| match value {
        Value::Bool(is_true) => Some(Nodata::Integer((*is_true).into())),
        Value::String(text) if text == "NaT" => Some(Nodata::Integer(i64::MIN.into())),
        Value::String(text) => match text.strip_prefix("0x") {
            Some(digits) => {
                let bytes = u64::from_str_radix(digits, 16).ok()?.to_le_bytes();
                NumberType { is_big_endian: false, ..number }.read(&bytes).next()
            }
            None => text.parse().ok(),
        },
        _ => None,
    })?;
    Some(if number.sample.is_float() { number.round(fill) } else { fill })
}

pub(super) fn utf32(bytes: &[u8], is_big_endian: bool) -> String {
    let code = if is_big_endian { u32::from_be_bytes } else { u32::from_le_bytes };
    let codes = bytes.as_chunks().0.iter().map(|&bytes| code(bytes)).take_while(|&code| code != 0);
    codes.map(|code| char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
}
