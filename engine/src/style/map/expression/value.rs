//! The values of expressions, and the conversions between them, which follow JavaScript's.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use csscolorparser::Color;
use serde_json::Value as Json;

/// Red, green, blue and alpha from 0 to 1, not premultiplied.
pub(crate) type Colour = [f32; 4];

/// The result of an expression.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value<'a> {
    Null,
    Boolean(bool),
    Number(f64),
    Text(Cow<'a, str>),
    Colour(Colour),
    Array(Arc<[Value<'static>]>),
    Object(Arc<BTreeMap<String, Value<'static>>>),
}

/// The type of a [`Value`], apart from null.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Type {
    Boolean,
    Number,
    Text,
    Colour,
    Array,
    Object,
}

impl Type {
    /// The name in the style specification.
    pub(crate) fn name(self) -> &'static str {
        ["boolean", "number", "string", "color", "array", "object"][self as usize]
    }
}

impl<'a> From<tilery_vector::Value<'a>> for Value<'a> {
    fn from(value: tilery_vector::Value<'a>) -> Self {
        match value {
            tilery_vector::Value::Null => Self::Null,
            tilery_vector::Value::Boolean(boolean) => Self::Boolean(boolean),
            tilery_vector::Value::Integer(integer) => Self::Number(integer as f64),
            tilery_vector::Value::Real(real) => Self::Number(real),
            tilery_vector::Value::Text(text) => Self::Text(text.into()),
        }
    }
}

impl From<&Json> for Value<'static> {
    fn from(json: &Json) -> Self {
        match json {
            Json::Null => Self::Null,
            Json::Bool(boolean) => Self::Boolean(*boolean),
            Json::Number(number) => number.as_f64().map_or(Self::Null, Self::Number),
            Json::String(text) => Self::Text(text.clone().into()),
            Json::Array(items) => Self::Array(items.iter().map(Self::from).collect()),
            Json::Object(members) => {
                let members = members.iter().map(|(name, value)| (name.clone(), value.into()));
                Self::Object(Arc::new(members.collect()))
            }
        }
    }
}

impl Value<'_> {
    /// A copy that shares this value's text.
    pub(super) fn borrowed(&self) -> Value<'_> {
        if let Self::Text(text) = self { Value::Text(Cow::Borrowed(text)) } else { self.clone() }
    }

    pub(super) fn into_owned(self) -> Value<'static> {
        match self {
            Self::Null => Value::Null,
            Self::Boolean(boolean) => Value::Boolean(boolean),
            Self::Number(number) => Value::Number(number),
            Self::Text(text) => Value::Text(text.into_owned().into()),
            Self::Colour(colour) => Value::Colour(colour),
            Self::Array(items) => Value::Array(items),
            Self::Object(members) => Value::Object(members),
        }
    }

    pub(crate) fn value_type(&self) -> Option<Type> {
        Some(match self {
            Self::Null => return None,
            Self::Boolean(_) => Type::Boolean,
            Self::Number(_) => Type::Number,
            Self::Text(_) => Type::Text,
            Self::Colour(_) => Type::Colour,
            Self::Array(_) => Type::Array,
            Self::Object(_) => Type::Object,
        })
    }

    pub(crate) fn as_boolean(&self) -> Option<bool> {
        if let Self::Boolean(boolean) = self { Some(*boolean) } else { None }
    }

    pub(crate) fn as_number(&self) -> Option<f64> {
        if let Self::Number(number) = self { Some(*number) } else { None }
    }

    pub(crate) fn as_text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    pub(crate) fn as_array(&self) -> Option<&[Value<'static>]> {
        if let Self::Array(items) = self { Some(items) } else { None }
    }

    /// The result of `to-boolean`.
    pub(super) fn is_truthy(&self) -> bool {
        match self {
            Self::Null => false,
            Self::Boolean(boolean) => *boolean,
            Self::Number(number) => *number != 0.0 && !number.is_nan(),
            Self::Text(text) => !text.is_empty(),
            _ => true,
        }
    }

    /// The result of `to-number`.
    pub(super) fn to_number(&self) -> Option<f64> {
        match self {
            Self::Null => Some(0.0),
            Self::Boolean(boolean) => Some(f64::from(*boolean)),
            Self::Number(number) => Some(*number).filter(|number| !number.is_nan()),
            Self::Text(text) if text.trim().is_empty() => Some(0.0),
            Self::Text(text) => text.trim().parse().ok().filter(|number: &f64| number.is_finite()),
            _ => None,
        }
    }

    /// The result of `to-color`.
    pub(crate) fn to_colour(&self) -> Option<Colour> {
        match self {
            Self::Colour(colour) => Some(*colour),
            Self::Text(text) => Color::from_html(text).ok().map(|colour| colour.clamp().to_array()),
            Self::Array(channels) => colour_of_channels(channels),
            _ => None,
        }
    }

    /// The result of `to-string`.
    pub(crate) fn to_text(&self) -> Cow<'_, str> {
        match self {
            Self::Null => "".into(),
            Self::Text(text) => Cow::Borrowed(text),
            Self::Colour([red, green, blue, alpha]) => {
                let [red, green, blue] = [red, green, blue].map(|level| (level * 255.0).round());
                format!("rgba({red},{green},{blue},{alpha})").into()
            }
            other => other.to_json().into(),
        }
    }

    fn to_json(&self) -> String {
        let quoted = |text: &str| Json::from(text).to_string();
        match self {
            Self::Null => "null".into(),
            Self::Boolean(boolean) => boolean.to_string(),
            Self::Number(number) => number_text(*number),
            Self::Text(_) | Self::Colour(_) => quoted(&self.to_text()),
            Self::Array(items) => {
                format!("[{}]", items.iter().map(Value::to_json).collect::<Vec<_>>().join(","))
            }
            Self::Object(members) => {
                let members = members.iter().map(|(name, it)| quoted(name) + ":" + &it.to_json());
                format!("{{{}}}", members.collect::<Vec<_>>().join(","))
            }
        }
    }
}

/// A colour from red, green and blue up to 255, and perhaps alpha up to 1.
pub(super) fn colour_of_channels(channels: &[Value<'_>]) -> Option<Colour> {
    let share = |index: usize, full: f64| {
        let level = channels.get(index).map_or(Some(full), Value::as_number)?;
        (0.0..=full).contains(&level).then_some((level / full) as f32)
    };
    let colour = [share(0, 255.0)?, share(1, 255.0)?, share(2, 255.0)?, share(3, 1.0)?];
    matches!(channels.len(), 3 | 4).then_some(colour)
}

fn number_text(number: f64) -> String {
    match number.abs() {
        0.0 => "0".into(),
        f64::INFINITY => if number < 0.0 { "-Infinity" } else { "Infinity" }.into(),
        ..1e-6 => format!("{number:e}"),
        1e21.. => format!("{number:e}").replace('e', "e+"),
        _ => number.to_string(),
    }
}
