//! The paint and layout properties of a style layer, each a constant or an expression.

use std::collections::BTreeSet;

use serde_json::{Map, Value as Json, json};
use tilery_render::Rgba;

use super::expression::{
    Colour, Context, Expression, Parser, Type, Value, convert_function, convert_tokens, is_operator,
};

/// Properties that change nothing in a still image that looks straight down, with north up.
const WITHOUT_EFFECT: [&str; 9] = [
    "-transition",
    "-translate-anchor",
    "-pitch-alignment",
    "-pitch-scale",
    "-illumination-anchor",
    "-fade-duration",
    "-avoid-edges",
    "-round-limit",
    "-miter-limit",
];

/// A type that a property may have.
pub(crate) trait PropertyType: Clone {
    /// What the property's expression must give, unless several types will do.
    const TYPE: Option<Type>;
    /// The type in words.
    const NAME: &'static str;
    /// Whether a function interpolates between its stops unless it says otherwise.
    const IS_INTERPOLATED: bool = false;
    const IS_LIST: bool = false;

    fn from_value(value: &Value<'_>) -> Option<Self>;
}

impl PropertyType for f32 {
    const TYPE: Option<Type> = Some(Type::Number);
    const NAME: &'static str = "a number";
    const IS_INTERPOLATED: bool = true;

    fn from_value(value: &Value<'_>) -> Option<Self> {
        f64::from_value(value).map(|number| number.clamp(-1e9, 1e9) as Self)
    }
}

impl PropertyType for f64 {
    const TYPE: Option<Type> = Some(Type::Number);
    const NAME: &'static str = "a number";

    fn from_value(value: &Value<'_>) -> Option<Self> {
        value.as_number().filter(|number| !number.is_nan())
    }
}

impl PropertyType for bool {
    const TYPE: Option<Type> = Some(Type::Boolean);
    const NAME: &'static str = "true or false";

    fn from_value(value: &Value<'_>) -> Option<Self> {
        value.as_boolean()
    }
}

impl PropertyType for Colour {
    const TYPE: Option<Type> = Some(Type::Colour);
    const NAME: &'static str = "a color";
    const IS_INTERPOLATED: bool = true;

    fn from_value(value: &Value<'_>) -> Option<Self> {
        value.to_colour()
    }
}

impl PropertyType for String {
    const TYPE: Option<Type> = None;
    const NAME: &'static str = "a string";

    fn from_value(value: &Value<'_>) -> Option<Self> {
        (*value != Value::Null).then(|| value.to_text().into_owned())
    }
}

impl PropertyType for [f32; 2] {
    const TYPE: Option<Type> = Some(Type::Array);
    const NAME: &'static str = "two numbers";
    const IS_INTERPOLATED: bool = true;

    fn from_value(value: &Value<'_>) -> Option<Self> {
        Vec::<f32>::from_value(value)?.try_into().ok()
    }
}

/// One value stands for a list of it.
impl<T: PropertyType> PropertyType for Vec<T> {
    const TYPE: Option<Type> = None;
    const NAME: &'static str = "a list of the property's values";
    const IS_LIST: bool = true;

    fn from_value(value: &Value<'_>) -> Option<Self> {
        match value.as_array() {
            Some(items) => items.iter().map(T::from_value).collect(),
            None => T::from_value(value).map(|only| vec![only]),
        }
    }
}

/// A property's value, for any zoom and feature.
#[derive(Clone, Debug)]
pub(crate) struct Property<T> {
    /// The constant, or else the default for when the expression fails.
    constant: T,
    pub(super) expression: Option<Expression>,
}

impl<T: PropertyType> Property<T> {
    pub(crate) fn at(&self, context: &Context<'_>) -> T {
        let evaluated =
            self.expression.as_ref().and_then(|it| T::from_value(&it.evaluate(context)?));
        evaluated.unwrap_or_else(|| self.constant.clone())
    }

    /// The values that the style writes out for the property, at any zoom and for any feature.
    pub(super) fn constants(&self) -> Vec<T> {
        match &self.expression {
            Some(expression) => {
                expression.constants().into_iter().filter_map(T::from_value).collect()
            }
            None => vec![self.constant.clone()],
        }
    }

    /// Whether features may differ in it.
    pub(super) fn varies(&self) -> bool {
        self.expression.as_ref().is_some_and(|expression| expression.inputs.feature)
    }

    /// The property at one zoom, as a function of the feature that is evaluated only once if it can be.
    pub(super) fn for_features<'a>(
        &'a self,
        context: &Context<'_>,
    ) -> impl Fn(&Context<'_>) -> T + use<'a, T> {
        let shared = (!self.varies()).then(|| self.at(context));
        move |context| shared.clone().unwrap_or_else(|| self.at(context))
    }
}

impl Property<f32> {
    /// A size in pixels that no feature's exceeds, up to `limit`.
    pub(super) fn magnitude(&self, context: &Context<'_>, limit: f32) -> f32 {
        let greatest = match self.expression.as_ref().filter(|_| self.varies()) {
            Some(expression) => expression.magnitude(context).map_or(limit, |it| it as f32),
            None => return self.at(context).abs().min(limit),
        };
        greatest.max(self.constant).min(limit)
    }
}

/// A colour's bytes, with its alpha multiplied by an opacity.
pub(crate) fn rgba([red, green, blue, alpha]: Colour, opacity: f32) -> Rgba {
    [red, green, blue, alpha * opacity.clamp(0.0, 1.0)].map(|share| (share * 255.0).round() as u8)
}

/// Reads the properties of one style layer, and keeps track of those that were not asked for.
pub(super) struct Properties<'a> {
    /// The `paint` and `layout` objects together.
    unread: Map<String, Json>,
    pub(super) parser: Parser<'a>,
    /// What is not drawn as the layer asks.
    pub(super) notes: BTreeSet<String>,
}

impl<'a> Properties<'a> {
    pub(super) fn new(layer: &Json, parser: Parser<'a>) -> Result<Self, String> {
        let mut unread = Map::new();
        for group in ["layout", "paint"] {
            match &layer[group] {
                Json::Null => {}
                Json::Object(members) => unread.extend(members.clone()),
                _ => return Err(format!("\"{group}\" must be an object")),
            }
        }
        unread.retain(|_, value| !value.is_null());
        Ok(Self { unread, parser, notes: BTreeSet::new() })
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.unread.contains_key(name)
    }

    /// Whether a property that is yet to be read is no expression and no function.
    pub(super) fn is_plain(&self, name: &str) -> bool {
        self.unread.get(name).is_none_or(|value| !value.is_array() && !value.is_object())
    }

    pub(super) fn get<T: PropertyType>(
        &mut self,
        name: &str,
        default: T,
    ) -> Result<Property<T>, String> {
        let Some(json) = self.unread.remove(name) else {
            return Ok(Property { constant: default, expression: None });
        };
        let failed = |cause: String| format!("{name}: {cause}");
        let has_tokens = matches!(name, "text-field" | "icon-image");
        let constant = |value: &Json| match value {
            Json::String(text) if has_tokens => convert_tokens(text),
            _ => json!(["literal", value]),
        };
        let json = match &json {
            Json::Object(function) => {
                convert_function(function, (T::TYPE, T::IS_INTERPOLATED), &constant)
                    .map_err(failed)?
            }
            // A list of fonts, anchors or colours starts with a string too.
            Json::Array(items)
                if items.first().and_then(Json::as_str).is_some_and(|first| {
                    !T::IS_LIST || is_operator(first) || items.iter().any(Json::is_array)
                }) =>
            {
                json.clone()
            }
            value => constant(value),
        };
        let expression = self.parser.parse(&json, T::TYPE).map_err(failed)?;
        match expression.literal().map(|value| (T::from_value(value), value)) {
            None => Ok(Property { constant: default, expression: Some(expression) }),
            Some((Some(constant), _)) => Ok(Property { constant, expression: None }),
            Some((None, Value::Null)) => Ok(Property { constant: default, expression: None }),
            Some((None, _)) => Err(failed(format!("it must be {}", T::NAME))),
        }
    }

    /// As [`Self::get`], for a property that all features of a layer share.
    pub(super) fn shared<T: PropertyType>(
        &mut self,
        name: &str,
        default: T,
    ) -> Result<Property<T>, String> {
        let property = self.get(name, default.clone())?;
        if !property.varies() {
            return Ok(property);
        }
        self.notes.insert(format!("{name} cannot differ between features, and is ignored"));
        Ok(Property { constant: default, expression: None })
    }

    /// A property whose value is one of some keywords, of which the first is the default.
    pub(super) fn keyword(
        &mut self,
        name: &str,
        options: &[&str],
    ) -> Result<Property<String>, String> {
        let property = self.get(name, options[0].to_owned())?;
        match property.constants().into_iter().find(|value| !options.contains(&&**value)) {
            Some(value) => Err(format!("{name}: \"{value}\" is not one of {}", options.join(", "))),
            None => Ok(property),
        }
    }

    /// Accepts a property that Tilery lacks without a note, if it has the value that Tilery draws.
    pub(super) fn assume(&mut self, name: &str, drawn: &Json) {
        let is_same = |value: &Json| {
            value == drawn || value.as_f64().is_some_and(|it| Some(it) == drawn.as_f64())
        };
        if self.unread.get(name).is_some_and(is_same) {
            self.unread.remove(name);
        }
    }

    /// The notes, with one for each property and option that has had no effect.
    pub(super) fn finish(mut self) -> (BTreeSet<String>, Parser<'a>) {
        let matters = |name: &&String| !WITHOUT_EFFECT.iter().any(|end| name.ends_with(end));
        let ignored = self.unread.keys().filter(matters).chain(&self.parser.ignored);
        self.notes.extend(ignored.map(|name| format!("{name} is ignored")));
        (self.notes, self.parser)
    }
}
