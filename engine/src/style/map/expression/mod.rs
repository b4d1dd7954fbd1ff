//! MapLibre's expressions, parsed for the fields of one layer and evaluated feature by feature.

mod functions;
mod interpolation;
mod legacy;
mod parse;
mod value;

use std::cmp::Ordering;
use std::sync::Arc;

use tilery_vector::{Comparison, Dimension, FeatureIds, Field};

pub(crate) use self::interpolation::Interpolation;
pub(super) use self::legacy::{convert_filter, convert_function, convert_tokens};
pub(super) use self::parse::{Parser, is_operator};
pub(crate) use self::value::{Colour, Type, Value};
use super::sprite::Sprite;

/// An operator and its arguments.
#[derive(Clone, Debug)]
pub(crate) struct Expression {
    pub(super) operator: Operator,
    pub(super) arguments: Vec<Expression>,
    pub(super) inputs: Inputs,
}

/// What an expression's value depends on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Inputs {
    pub(super) feature: bool,
    /// The zoom, the elevation or the sprite.
    pub(super) context: bool,
}

/// A function of arguments that are all evaluated first.
type Function = fn(&[Value<'_>]) -> Option<Value<'static>>;

#[derive(Clone, Debug)]
pub(super) enum Operator {
    Literal(Value<'static>),
    Zoom,
    Elevation,
    /// The field with this index.
    Field(usize),
    /// The field that the argument names.
    NamedField,
    Properties,
    Id,
    GeometryType,
    /// The argument, if the sprite has an image of that name.
    Image,
    All,
    Any,
    Not,
    Coalesce,
    /// Pairs of a condition and an output, and then the fallback.
    Case,
    /// The input, the outputs, and then the fallback.
    Match(Arc<Labels>),
    /// The input, the output below the first stop, and then that of each stop.
    Step(Vec<f64>),
    /// The input, and then the output of each stop.
    Interpolate(Vec<f64>, Interpolation),
    Compare(Comparison),
    /// The first argument that has the type.
    Assert(Type),
    /// The first argument that can be converted to the type.
    Convert(Type),
    Unary(fn(f64) -> f64),
    /// Combines numbers from left to right.
    Fold(fn(f64, f64) -> f64),
    Call(Function),
}

/// The labels of a `match`, each with the index of its output among the arguments.
#[derive(Debug, Default)]
pub(super) struct Labels {
    /// The labels as they were written.
    pub(super) listed: Vec<(Value<'static>, usize)>,
    texts: foldhash::HashMap<String, usize>,
    numbers: foldhash::HashMap<u64, usize>,
}

impl Labels {
    /// Adds a label, and returns whether it is a string or a number that was not there yet.
    fn add(&mut self, label: Value<'static>, output: usize) -> bool {
        let is_new = match &label {
            Value::Text(text) => self.texts.insert(text.to_string(), output).is_none(),
            Value::Number(number) => self.numbers.insert(key_of(*number), output).is_none(),
            _ => false,
        };
        self.listed.push((label, output));
        is_new
    }

    fn output(&self, input: &Value<'_>) -> Option<usize> {
        match input {
            Value::Text(text) => self.texts.get(&**text).copied(),
            Value::Number(number) => self.numbers.get(&key_of(*number)).copied(),
            _ => None,
        }
    }
}

/// Adding zero gives 0 and -0 one key.
fn key_of(number: f64) -> u64 {
    (number + 0.0).to_bits()
}

/// One feature, as expressions see it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Feature<'a> {
    /// The layer's fields. One that was not read has no rows.
    pub(crate) fields: &'a [Field],
    pub(crate) ids: &'a FeatureIds,
    pub(crate) row: usize,
    pub(crate) dimension: Dimension,
}

impl<'a> Feature<'a> {
    fn value(&self, field: Option<&'a Field>) -> Value<'a> {
        let read = field.filter(|field| self.row < field.column.len());
        read.map_or(Value::Null, |field| field.value(self.row).into())
    }
}

/// The inputs of an expression.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Context<'a> {
    /// MapLibre's zoom, at which the world is 512 pixels wide at 0.
    pub(crate) zoom: f64,
    /// The height that a `color-relief` layer colours.
    pub(crate) elevation: f64,
    pub(crate) feature: Option<Feature<'a>>,
    pub(crate) sprite: Option<&'a Sprite>,
}

impl Context<'_> {
    pub(crate) fn at(zoom: f64) -> Self {
        Self { zoom, ..Self::default() }
    }

    /// The context of filters and layout properties, which change only at whole zooms.
    pub(crate) fn at_whole_zoom(&self) -> Self {
        Self { zoom: self.zoom.floor(), ..*self }
    }
}

impl Expression {
    /// The value, unless evaluation fails, as it does for an argument of the wrong type.
    pub(crate) fn evaluate<'a>(&'a self, context: &Context<'a>) -> Option<Value<'a>> {
        let (arguments, feature) = (&self.arguments[..], context.feature.as_ref());
        let argument = |index: usize| arguments.get(index)?.evaluate(context);
        let values = || arguments.iter().map(|argument| argument.evaluate(context));
        Some(match &self.operator {
            Operator::Literal(value) => value.borrowed(),
            Operator::Zoom => Value::Number(context.zoom),
            Operator::Elevation => Value::Number(context.elevation),
            Operator::Field(index) => {
                feature.map_or(Value::Null, |feature| feature.value(feature.fields.get(*index)))
            }
            Operator::NamedField => {
                let (name, feature) = (argument(0)?, feature?);
                let name = name.as_text()?;
                feature.value(feature.fields.iter().find(|field| field.name == name))
            }
            Operator::Properties => {
                let feature = feature?;
                let all = feature.fields.iter();
                let all = all.map(|it| (it.name.clone(), feature.value(Some(it)).into_owned()));
                Value::Object(Arc::new(all.filter(|(_, value)| *value != Value::Null).collect()))
            }
            Operator::Id => feature
                .filter(|feature| !feature.ids.is_empty())
                .map_or(Value::Null, |feature| feature.ids.get(feature.row).into()),
            Operator::GeometryType => Value::Text(
                match feature?.dimension {
                    Dimension::Points => "Point",
                    Dimension::Lines => "LineString",
                    Dimension::Polygons => "Polygon",
                }
                .into(),
            ),
            Operator::Image => {
                let name = argument(0)?;
                let exists = context.sprite.is_some_and(|it| it.get(&name.to_text()).is_some());
                if exists { name } else { Value::Null }
            }
            Operator::All | Operator::Any => {
                let decisive = matches!(self.operator, Operator::Any);
                for value in values() {
                    if value?.as_boolean()? == decisive {
                        return Some(Value::Boolean(decisive));
                    }
                }
                Value::Boolean(!decisive)
            }
            Operator::Not => Value::Boolean(!argument(0)?.as_boolean()?),
            Operator::Coalesce => {
                values().find(|value| *value != Some(Value::Null)).unwrap_or(Some(Value::Null))?
            }
            Operator::Case => {
                for [condition, output] in arguments.as_chunks().0 {
                    if condition.evaluate(context)?.as_boolean()? {
                        return output.evaluate(context);
                    }
                }
                argument(arguments.len() - 1)?
            }
            Operator::Match(labels) => {
                argument(labels.output(&argument(0)?).unwrap_or(arguments.len() - 1))?
            }
            Operator::Step(stops) => {
                let input = argument(0)?.as_number().filter(|input| !input.is_nan())?;
                argument(1 + stops.partition_point(|&stop| stop <= input))?
            }
            Operator::Interpolate(stops, interpolation) => {
                let input = argument(0)?.as_number().filter(|input| !input.is_nan())?;
                match stops.partition_point(|&stop| stop <= input) {
                    0 => argument(1)?,
                    above if above == stops.len() => argument(above)?,
                    above => {
                        let share = interpolation.share(input, [stops[above - 1], stops[above]]);
                        interpolation.mix(&argument(above)?, &argument(above + 1)?, share)?
                    }
                }
            }
            Operator::Compare(comparison) => {
                Value::Boolean(compare(*comparison, &argument(0)?, &argument(1)?)?)
            }
            Operator::Assert(wanted) => values()
                .find(|value| value.as_ref().is_none_or(|it| it.value_type() == Some(*wanted)))??,
            Operator::Convert(wanted) => {
                let converted = |value: Option<Value<'a>>| match value {
                    Some(value) => convert(value, *wanted).map(Some),
                    None => Some(None),
                };
                values().find_map(converted)??
            }
            Operator::Unary(function) => Value::Number(function(argument(0)?.as_number()?)),
            Operator::Fold(function) => {
                let mut numbers = values().map(|value| value?.as_number());
                let first = numbers.next()??;
                Value::Number(numbers.try_fold(first, |all, next| Some(function(all, next?)))?)
            }
            Operator::Call(function) => function(&values().collect::<Option<Vec<_>>>()?)?,
        })
    }

    /// Whether the expression is true. One that fails is not.
    pub(crate) fn holds(&self, context: &Context<'_>) -> bool {
        matches!(self.evaluate(context), Some(Value::Boolean(true)))
    }

    pub(super) fn literal(&self) -> Option<&Value<'static>> {
        if let Operator::Literal(value) = &self.operator { Some(value) } else { None }
    }

    /// The arguments of which the value is one, or lies between two. `None` for other operators.
    pub(super) fn outputs(&self) -> Option<Vec<&Self>> {
        let arguments = self.arguments.iter();
        Some(match self.operator {
            Operator::Coalesce => arguments.collect(),
            Operator::Case => arguments.skip(1).step_by(2).chain(self.arguments.last()).collect(),
            Operator::Match(_) | Operator::Step(_) | Operator::Interpolate(..) => {
                arguments.skip(1).collect()
            }
            _ => return None,
        })
    }

    /// The constants among the values that the expression may have.
    pub(super) fn constants(&self) -> Vec<&Value<'static>> {
        let passed_on = match &self.operator {
            Operator::Literal(value) => return vec![value],
            Operator::Image | Operator::Assert(_) => self.arguments.iter().collect(),
            _ => self.outputs().unwrap_or_default(),
        };
        passed_on.into_iter().flat_map(Self::constants).collect()
    }

    /// About how many terms one evaluation visits at most.
    pub(super) fn cost(&self) -> usize {
        let mut costs = self.arguments.iter().map(Self::cost);
        1 + match &self.operator {
            // Searching a list is quicker than evaluating as many terms.
            Operator::Literal(value) => value.as_array().map_or(0, |items| items.len() / 8),
            Operator::Match(_) | Operator::Step(_) => {
                costs.next().unwrap_or(0) + costs.max().unwrap_or(0)
            }
            Operator::Interpolate(..) => {
                let input = costs.next().unwrap_or(0);
                let (sum, max) = costs.fold((0, 0), |(sum, max), it| (sum + it, it.max(max)));
                input + sum.min(2 * max)
            }
            _ => costs.sum(),
        }
    }

    /// The greatest magnitude that any feature's number has at a zoom, if that can be told.
    pub(super) fn magnitude(&self, context: &Context<'_>) -> Option<f64> {
        if !self.inputs.feature {
            return Some(self.evaluate(context)?.as_number()?.abs());
        }
        let mut outputs = self.outputs()?.into_iter();
        outputs
            .try_fold(0.0, |greatest: f64, output| Some(greatest.max(output.magnitude(context)?)))
    }
}

fn compare(comparison: Comparison, left: &Value<'_>, right: &Value<'_>) -> Option<bool> {
    let order = match (comparison, left, right) {
        (Comparison::Equal, ..) => return Some(left == right),
        (Comparison::NotEqual, ..) => return Some(left != right),
        (_, Value::Number(left), Value::Number(right)) => left.partial_cmp(right),
        (_, Value::Text(left), Value::Text(right)) => Some(left.cmp(right)),
        _ => return None,
    };
    Some(order.is_some_and(match comparison {
        Comparison::Less => Ordering::is_lt,
        Comparison::LessOrEqual => Ordering::is_le,
        Comparison::Greater => Ordering::is_gt,
        _ => Ordering::is_ge,
    }))
}

fn convert(value: Value<'_>, wanted: Type) -> Option<Value<'_>> {
    Some(match wanted {
        Type::Number => Value::Number(value.to_number()?),
        _ if value.value_type() == Some(wanted) => value,
        Type::Boolean => Value::Boolean(value.is_truthy()),
        Type::Text => Value::Text(value.to_text().into_owned().into()),
        Type::Colour => Value::Colour(value.to_colour()?),
        Type::Array | Type::Object => return None,
    })
}
