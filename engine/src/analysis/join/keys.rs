//! The keys of a join, and the spellings that are one code.

use std::borrow::Cow;

use foldhash::HashMap;
use tilery_vector::{Field, Value};

/// Separates the parts of a key of several fields.
const SEPARATOR: &str = "\u{1f}";

/// A value as it would be typed; `None` if it is null or blank.
fn spelling(value: Value<'_>) -> Option<Cow<'_, str>> {
    match value {
        Value::Null => None,
        Value::Text(text) => Some(text).filter(|text| !text.trim().is_empty()).map(Cow::Borrowed),
        Value::Boolean(boolean) => Some(boolean.to_string().into()),
        Value::Integer(integer) => Some(integer.to_string().into()),
        // A column of codes with a gap in it becomes one of reals in pandas. Those print as integers.
        Value::Real(real) => Some((real + 0.0).to_string().into()),
    }
}

/// A spelling without what programs add to a code or take from it: spaces, leading zeros, a final
/// `.0`, and the `'01001` or `="01001"` that keeps a spreadsheet from reading it as a number.
fn code(spelling: &str) -> &str {
    let text = spelling.trim();
    let guarded = text.strip_prefix("=\"").and_then(|rest| rest.strip_suffix('"'));
    let bare = guarded.or(text.strip_prefix('\'')).unwrap_or(text);
    let digits = bare.strip_suffix(".0").unwrap_or(bare);
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return guarded.unwrap_or(text);
    }
    let zeros = digits.len() - digits.trim_start_matches('0').len();
    &digits[zeros.min(digits.len() - 1)..]
}

fn code_of_key(key: &str) -> Cow<'_, str> {
    if !key.contains(SEPARATOR) {
        return code(key).into();
    }
    key.split(SEPARATOR).map(code).collect::<Vec<_>>().join(SEPARATOR).into()
}

/// A key for a message or a report.
pub(super) fn shown(key: &str) -> String {
    const MAX_BYTES: usize = 200;
    key[..key.floor_char_boundary(MAX_BYTES)].replace(SEPARATOR, ", ")
}

/// Each row's key in some fields; `None` if any part is missing.
pub(super) fn keys<'a>(fields: &[&'a Field], rows: usize) -> Vec<Option<Cow<'a, str>>> {
    let key = |row| {
        if let [only] = fields {
            return spelling(only.value(row));
        }
        let parts: Option<Vec<_>> = fields.iter().map(|field| spelling(field.value(row))).collect();
        Some(parts?.join(SEPARATOR).into())
    };
    (0..rows).map(key).collect()
}

/// The spelling that one side of a join has for each code.
pub(super) struct Spellings<'a>(HashMap<Cow<'a, str>, Option<&'a str>>);

impl<'a> Spellings<'a> {
    pub(super) fn new(keys: impl Iterator<Item = &'a str>) -> Self {
        let mut spellings = HashMap::default();
        for key in keys {
            let known = spellings.entry(code_of_key(key)).or_insert(Some(key));
            *known = known.filter(|&known| known == key);
        }
        Self(spellings)
    }

    /// This side's spelling of a key's code. A side that has both `01` and `1` means two things, and has none.
    pub(super) fn of(&self, key: &str) -> Option<&'a str> {
        *self.0.get(&*code_of_key(key))?
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_marks_of_a_round_trip_are_taken_off() {
        for spelling in ["1001", "01001", " 0001001 ", "1001.0", "'01001", "=\"01001\""] {
            assert_eq!(code(spelling), "1001");
        }
        assert_eq!(["000", "0.0", " TX ", "=\"TX\""].map(code), ["0", "0", "TX", "TX"]);
        for kept in ["1.10", "1001.00", "01A", "1e3", "-01", "'s-Hertogenbosch", ".0", "'"] {
            assert_eq!(code(kept), kept);
        }
    }
}
