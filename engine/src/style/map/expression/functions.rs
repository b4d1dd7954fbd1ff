//! The operators that evaluate all their arguments, and have no syntax of their own.

use std::ops::RangeInclusive;
use std::sync::Arc;

use tilery_vector::Comparison;

use super::Operator;
use super::value::{Type, Value, colour_of_channels};

/// A string that an expression builds has at most this many bytes.
const MAX_TEXT_BYTES: usize = 16 << 10;
const ANY_NUMBER: RangeInclusive<usize> = 0..=usize::MAX;
const ONE_OR_MORE: RangeInclusive<usize> = 1..=usize::MAX;

/// An operator, how many arguments it takes, and their type if they share one.
type Signature = (Operator, RangeInclusive<usize>, Option<Type>);

pub(super) fn signature(name: &str, argument_count: usize) -> Option<Signature> {
    let constant = |number| (Operator::Literal(Value::Number(number)), 0..=0, None);
    let unary = |function| (Operator::Unary(function), 1..=1, Some(Type::Number));
    let fold = |function, count| (Operator::Fold(function), count, Some(Type::Number));
    let compare = |comparison| (Operator::Compare(comparison), 2..=2, None);
    let call = |function, count| (Operator::Call(function), count, None);
    Some(match name {
        "zoom" => (Operator::Zoom, 0..=0, None),
        "elevation" => (Operator::Elevation, 0..=0, None),
        "id" => (Operator::Id, 0..=0, None),
        "geometry-type" => (Operator::GeometryType, 0..=0, None),
        "properties" => (Operator::Properties, 0..=0, None),
        "image" => (Operator::Image, 1..=1, None),
        // Images look straight down with north up, and no feature is hovered over or selected.
        "pitch" | "bearing" | "distance-from-camera" => constant(0.0),
        "feature-state" => call(|_| Some(Value::Null), 1..=1),
        "is-supported-script" => call(|_| Some(Value::Boolean(true)), 1..=1),
        "pi" => constant(std::f64::consts::PI),
        "e" => constant(std::f64::consts::E),
        "ln2" => constant(std::f64::consts::LN_2),
        "all" => (Operator::All, ANY_NUMBER, Some(Type::Boolean)),
        "any" => (Operator::Any, ANY_NUMBER, Some(Type::Boolean)),
        "!" => (Operator::Not, 1..=1, Some(Type::Boolean)),
        "==" => compare(Comparison::Equal),
        "!=" => compare(Comparison::NotEqual),
        "<" => compare(Comparison::Less),
        "<=" => compare(Comparison::LessOrEqual),
        ">" => compare(Comparison::Greater),
        ">=" => compare(Comparison::GreaterOrEqual),
        "boolean" => (Operator::Assert(Type::Boolean), ONE_OR_MORE, None),
        "number" => (Operator::Assert(Type::Number), ONE_OR_MORE, None),
        "string" => (Operator::Assert(Type::Text), ONE_OR_MORE, None),
        "object" => (Operator::Assert(Type::Object), ONE_OR_MORE, None),
        "to-boolean" => (Operator::Convert(Type::Boolean), 1..=1, None),
        "to-number" => (Operator::Convert(Type::Number), ONE_OR_MORE, None),
        "to-string" => (Operator::Convert(Type::Text), 1..=1, None),
        "to-color" => (Operator::Convert(Type::Colour), ONE_OR_MORE, None),
        "-" if argument_count == 1 => unary(|number| -number),
        "+" => fold(|left, right| left + right, ONE_OR_MORE),
        "*" => fold(|left, right| left * right, ONE_OR_MORE),
        "-" => fold(|left, right| left - right, 2..=2),
        "/" => fold(|left, right| left / right, 2..=2),
        "%" => fold(|left, right| left % right, 2..=2),
        "^" => fold(f64::powf, 2..=2),
        // As in JavaScript, and unlike `f64::min`, a NaN makes the result NaN.
        "min" => fold(|a, b| if a < b || a.is_nan() { a } else { b }, ONE_OR_MORE),
        "max" => fold(|a, b| if a > b || a.is_nan() { a } else { b }, ONE_OR_MORE),
        "abs" => unary(f64::abs),
        "ceil" => unary(f64::ceil),
        "floor" => unary(f64::floor),
        "round" => unary(f64::round),
        "sqrt" => unary(f64::sqrt),
        "ln" => unary(f64::ln),
        "log10" => unary(f64::log10),
        "log2" => unary(f64::log2),
        "sin" => unary(f64::sin),
        "cos" => unary(f64::cos),
        "tan" => unary(f64::tan),
        "asin" => unary(f64::asin),
        "acos" => unary(f64::acos),
        "atan" => unary(f64::atan),
        "rgb" => call(|channels| colour_of_channels(channels).map(Value::Colour), 3..=3),
        "rgba" => call(|channels| colour_of_channels(channels).map(Value::Colour), 4..=4),
        "to-rgba" => call(to_rgba, 1..=1),
        "typeof" => call(|value| text(value[0].value_type().map_or("null", Type::name)), 1..=1),
        "upcase" => call(|value| text(value[0].as_text()?.to_uppercase()), 1..=1),
        "downcase" => call(|value| text(value[0].as_text()?.to_lowercase()), 1..=1),
        "concat" => call(|parts| joined(parts, ""), ANY_NUMBER),
        "join" => call(|given| joined(given[0].as_array()?, given[1].as_text()?), 2..=2),
        "split" => call(split, 2..=2),
        "length" => call(|value| Some(Value::Number(length(&value[0])? as f64)), 1..=1),
        "at" => call(at, 2..=2),
        "in" => call(contains, 2..=2),
        "index-of" => call(|given| index_of(given).map(Value::Number), 2..=3),
        "slice" => call(slice, 2..=3),
        // With one argument, these two read the feature, and the parser knows its fields.
        "get" => call(|given| Some(member(given)?.cloned().unwrap_or(Value::Null)), 2..=2),
        "has" => call(|given| Some(Value::Boolean(member(given)?.is_some())), 2..=2),
        _ => return None,
    })
}

fn text(text: impl Into<String>) -> Option<Value<'static>> {
    Some(text.into()).filter(|it| it.len() <= MAX_TEXT_BYTES).map(|it| Value::Text(it.into()))
}

fn to_rgba(colour: &[Value<'_>]) -> Option<Value<'static>> {
    let channels = colour[0].to_colour()?.into_iter().zip([255.0, 255.0, 255.0, 1.0]);
    Some(Value::Array(channels.map(|(share, full)| Value::Number((share * full).into())).collect()))
}

pub(super) fn joined(parts: &[Value<'_>], separator: &str) -> Option<Value<'static>> {
    let mut all = String::new();
    for (index, part) in parts.iter().enumerate() {
        all.extend([if index == 0 { "" } else { separator }, &*part.to_text()]);
        if all.len() > MAX_TEXT_BYTES {
            return None;
        }
    }
    text(all)
}

fn split(given: &[Value<'_>]) -> Option<Value<'static>> {
    let (whole, separator) = (given[0].as_text()?, given[1].as_text()?);
    let parts = whole.split(separator).filter(|part| !(separator.is_empty() && part.is_empty()));
    parts.map(text).collect::<Option<_>>().map(Value::Array)
}

fn length(value: &Value<'_>) -> Option<usize> {
    value.as_array().map(<[_]>::len).or_else(|| Some(value.as_text()?.chars().count()))
}

fn at(given: &[Value<'_>]) -> Option<Value<'static>> {
    let index = given[0].as_number().filter(|index| *index >= 0.0 && index.fract() == 0.0)?;
    given[1].as_array()?.get(index as usize).cloned()
}

#[expect(clippy::option_option, reason = "wrong arguments differ from a missing member")]
fn member<'a>(given: &'a [Value<'_>]) -> Option<Option<&'a Value<'static>>> {
    let Value::Object(members) = &given[1] else { return None };
    Some(members.get(given[0].as_text()?))
}

fn contains(given: &[Value<'_>]) -> Option<Value<'static>> {
    Some(Value::Boolean(given[1].is_truthy() && index_of(given)? >= 0.0))
}

/// The position of a value in an array or a string, or -1.
fn index_of(given: &[Value<'_>]) -> Option<f64> {
    let from = given.get(2).map_or(Some(0.0), Value::as_number)?;
    let found = if let Some(items) = given[1].as_array() {
        let from = position(from, items.len());
        items[from..].iter().position(|item| *item == given[0]).map(|index| from + index)
    } else {
        let whole = given[1].as_text()?;
        let needle = if given[0] == Value::Null { "null".into() } else { given[0].to_text() };
        let start = whole.char_indices().nth(from as usize).map_or(whole.len(), |(at, _)| at);
        whole[start..].find(&*needle).map(|at| whole[..start + at].chars().count())
    };
    Some(found.map_or(-1.0, |index| index as f64))
}

/// An index among `length` items, which counts from the end if it is negative.
fn position(index: f64, length: usize) -> usize {
    let index = index.trunc();
    (if index < 0.0 { length as f64 + index } else { index } as usize).min(length)
}

fn slice(given: &[Value<'_>]) -> Option<Value<'static>> {
    let length = length(&given[0])?;
    let start = position(given[1].as_number()?, length);
    let end = position(given.get(2).map_or(Some(length as f64), Value::as_number)?, length);
    let count = end.saturating_sub(start);
    match given[0].as_array() {
        Some(items) => Some(Value::Array(Arc::from(&items[start..start + count]))),
        None => text(given[0].as_text()?.chars().skip(start).take(count).collect::<String>()),
    }
}

/// `number-format` in English. The arguments are the number, and the fewest and the most decimals,
/// which may be null.
pub(super) fn number_format(given: &[Value<'_>]) -> Option<Value<'static>> {
    let number = given[0].as_number().filter(|number| number.is_finite())?;
    let digits = |index: usize| given[index].as_number().map(|digits| (digits as usize).min(20));
    let fewest = digits(1).unwrap_or(0);
    let most = digits(2).unwrap_or(3).max(fewest);
    let digits = rounded_digits(number.abs(), most);
    let (whole, fraction) = digits.split_at(digits.len() - most);
    let mut all = String::from(if number < 0.0 { "-" } else { "" });
    for (index, digit) in whole.chars().enumerate() {
        all.extend((index > 0 && (whole.len() - index) % 3 == 0).then_some(','));
        all.push(digit);
    }
    let decimals = fraction.trim_end_matches('0').len().max(fewest);
    all.extend((decimals > 0).then(|| [".", &fraction[..decimals]]).into_iter().flatten());
    text(all)
}

/// The digits of a positive number with so many decimals, without the point. As in JavaScript, it is the
/// shortest decimal form that is rounded, and halves go up.
fn rounded_digits(number: f64, decimals: usize) -> String {
    let shortest = number.to_string();
    let (whole, fraction) = shortest.split_once('.').unwrap_or((&shortest, ""));
    let kept = fraction.chars().chain(std::iter::repeat('0')).take(decimals);
    let digits: String = whole.chars().chain(kept).collect();
    if fraction.as_bytes().get(decimals).is_none_or(|&next| next < b'5') {
        return digits;
    }
    let before_nines = digits.trim_end_matches('9');
    let (first, last) = before_nines.split_at(before_nines.len().saturating_sub(1));
    let raised = last.parse::<u8>().unwrap_or(0) + 1;
    format!("{first}{raised}{}", "0".repeat(digits.len() - before_nines.len()))
}
