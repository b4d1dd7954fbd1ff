//! Zarr's metadata documents, which Python writes with bare `NaN` and `Infinity`.

use serde_json::Value;
use tilery_decode::{DecodeError, Nodata};

use crate::{Attribute, Attributes};

/// Starts the string that stands for a bare word, which no real attribute does.
const MARK: &str = "\u{0}";
const WORDS: [&str; 3] = ["NaN", "Infinity", "-Infinity"];

pub(super) fn parse(key: &str, bytes: &[u8]) -> Result<Value, DecodeError> {
    let text = tilery_config::decode_text(bytes, None).content;
    serde_json::from_str(&quote_words(&text))
        .map_err(|error| DecodeError::Damaged(format!("its \"{key}\" is no valid JSON: {error}")))
}

fn quote_words(text: &str) -> String {
    let (mut out, mut rest, mut in_string) = (String::with_capacity(text.len()), text, false);
    while let Some(next) = rest.chars().next() {
        let mut len = next.len_utf8();
        if let Some(word) = WORDS.iter().find(|word| !in_string && rest.starts_with(**word)) {
            out.extend(["\"\\u0000", word, "\""]);
            len = word.len();
        } else {
            in_string ^= next == '"';
            if next == '\\' {
                len += rest[1..].chars().next().map_or(0, char::len_utf8);
            }
            out.push_str(&rest[..len]);
        }
        rest = &rest[len..];
    }
    out
}

/// A JSON number, or one of the bare words.
pub(super) fn number(value: &Value) -> Option<Nodata> {
    match value {
        Value::Number(number) => {
            number.as_i128().map(Nodata::Integer).or_else(|| number.as_f64().map(Nodata::Float))
        }
        Value::String(text) => text.strip_prefix(MARK)?.parse().ok().map(Nodata::Float),
        _ => None,
    }
}

/// A list of non-negative integers.
pub(super) fn sizes(value: &Value) -> Option<Vec<u64>> {
    value.as_array()?.iter().map(Value::as_u64).collect()
}

/// The attributes in a JSON object.
pub(super) fn attributes(object: Value) -> Attributes {
    let attribute = |value: Value| {
        let items = value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice);
        match (items.iter().map(number).collect::<Option<Vec<_>>>(), value) {
            (Some(values), _) if !values.is_empty() => Attribute::Numbers { values, sample: None },
            (_, Value::String(text)) => Attribute::Text(text),
            (_, other) => Attribute::Json(other),
        }
    };
    let Value::Object(object) = object else { return Attributes::default() };
    Attributes(object.into_iter().map(|(name, value)| (name, attribute(value))).collect())
}
