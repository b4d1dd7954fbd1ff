//! Parses the JSON of an expression.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Map, Value as Json};
use tilery_vector::Comparison;

use super::functions::{joined, number_format, signature};
use super::value::{Type, Value};
use super::{Context, Expression, Inputs, Interpolation, Labels, Operator};

/// The limit on nesting, with each `var` written out.
const MAX_DEPTH: usize = 64;
/// The limit on the operators and values of a whole style, with each `var` written out.
const MAX_TERMS: usize = 1 << 20;
/// The limit on the terms that one style layer evaluates for one feature.
const MAX_LAYER_COST: usize = 1 << 16;

/// The operators that [`Parser::operation`] reads itself.
const WITH_SYNTAX: [&str; 17] = [
    "literal",
    "semiliteral",
    "array",
    "let",
    "var",
    "case",
    "match",
    "coalesce",
    "step",
    "interpolate",
    "interpolate-lab",
    "interpolate-hcl",
    "interpolate-oklab",
    "interpolate-oklch",
    "format",
    "number-format",
    "global-state",
];
/// MapLibre's operators that Tilery lacks.
const UNSUPPORTED: [&str; 7] = [
    "within",
    "distance",
    "collator",
    "resolved-locale",
    "heatmap-density",
    "line-progress",
    "accumulated",
];

pub(crate) fn is_operator(name: &str) -> bool {
    WITH_SYNTAX.contains(&name) || UNSUPPORTED.contains(&name) || signature(name, 0).is_some()
}

/// A variable, with the scope that it was bound in.
struct Binding<'a> {
    name: &'a str,
    value: &'a Json,
    outer: Scope<'a>,
}

#[derive(Clone, Copy, Default)]
struct Scope<'a> {
    bindings: &'a [Binding<'a>],
    outer: Option<&'a Scope<'a>>,
}

/// Parses the expressions of one style layer, and records what they read.
#[derive(Debug, Default)]
pub(crate) struct Parser<'a> {
    /// The names of the source's fields.
    pub(crate) fields: &'a [String],
    /// The style's `state`, whose defaults `global-state` gives.
    pub(crate) state: Option<&'a Json>,
    /// The indices of the fields that are read.
    pub(crate) used_fields: BTreeSet<usize>,
    /// The names that are read, but are no fields.
    pub(crate) unknown_fields: BTreeSet<String>,
    /// The options of operators that have no effect.
    pub(crate) ignored: BTreeSet<String>,
    pub(crate) reads_ids: bool,
    /// The number of terms so far, in this layer and those before it.
    pub(crate) terms: usize,
    /// The sum of [`Expression::cost`] over this layer's expressions.
    pub(crate) cost: usize,
    pub(crate) depth: usize,
}

type Parsed = Result<Expression, String>;

impl Parser<'_> {
    /// Parses an expression whose value must have a type, if one is given.
    pub(crate) fn parse(&mut self, json: &Json, expected: Option<Type>) -> Parsed {
        let expression = self.term(json, expected, &Scope::default())?;
        self.cost += expression.cost();
        if self.cost > MAX_LAYER_COST {
            return Err(format!(
                "the layer's expressions may evaluate over {MAX_LAYER_COST} terms for one feature; a \
                 \"match\" evaluates only one of its branches"
            ));
        }
        Ok(expression)
    }

    fn term(&mut self, json: &Json, expected: Option<Type>, scope: &Scope<'_>) -> Parsed {
        self.count(1)?;
        if self.depth == MAX_DEPTH {
            return Err(format!("the expression is nested over {MAX_DEPTH} deep"));
        }
        self.depth += 1;
        let parsed = match json {
            Json::Array(items) => match items.split_first() {
                Some((Json::String(name), rest)) => self.operation(name, rest, expected, scope),
                _ => Err("an array in an expression is written [\"literal\", [...]]".into()),
            },
            Json::Object(_) => {
                Err("an object in an expression is written [\"literal\", {...}]".into())
            }
            scalar => self.literal(scalar),
        };
        self.depth -= 1;
        with_type(parsed?, expected)
    }

    fn count(&mut self, terms: usize) -> Result<(), String> {
        self.terms += terms;
        if self.terms > MAX_TERMS {
            return Err(format!("the style's expressions have over {MAX_TERMS} terms"));
        }
        Ok(())
    }

    fn literal(&mut self, json: &Json) -> Parsed {
        self.count(size_of_literal(json))?;
        Ok(constant(json.into()))
    }

    fn terms<'j>(
        &mut self,
        items: impl IntoIterator<Item = &'j Json>,
        expected: Option<Type>,
        scope: &Scope<'_>,
    ) -> Result<Vec<Expression>, String> {
        items.into_iter().map(|item| self.term(item, expected, scope)).collect()
    }

    fn operation(
        &mut self,
        name: &str,
        given: &[Json],
        expected: Option<Type>,
        scope: &Scope<'_>,
    ) -> Parsed {
        let count = given.len();
        let (operator, arguments) = match (name, given) {
            ("literal", [value]) => return self.literal(value),
            ("semiliteral", [Json::Array(items)]) => {
                let array = |items: &[Value<'_>]| {
                    Some(Value::Array(items.iter().map(|it| it.clone().into_owned()).collect()))
                };
                (Operator::Call(array), self.terms(items, None, scope)?)
            }
            ("array", [.., value]) => {
                (Operator::Assert(Type::Array), self.terms([value], None, scope)?)
            }
            ("get" | "has", [field]) => {
                let value = self.field(field, scope)?;
                if name == "get" {
                    return Ok(value);
                }
                (Operator::Compare(Comparison::NotEqual), vec![value, constant(Value::Null)])
            }
            ("global-state", [Json::String(key)]) => {
                let value = self.state.map_or(&Json::Null, |state| &state[key]["default"]);
                return self.literal(value);
            }
            ("let", [pairs @ .., body]) if count % 2 == 1 => {
                self.count(pairs.len() / 2)?;
                let mut bindings = Vec::new();
                for [name, value] in pairs.as_chunks().0 {
                    let name = name.as_str().ok_or("\"let\" needs a string before each value")?;
                    bindings.push(Binding { name, value, outer: *scope });
                }
                return self.term(
                    body,
                    expected,
                    &Scope { bindings: &bindings, outer: Some(scope) },
                );
            }
            ("var", [Json::String(variable)]) => {
                let scopes = std::iter::successors(Some(scope), |scope| scope.outer);
                let mut bindings = scopes.flat_map(|scope| scope.bindings.iter().rev());
                let position = bindings.clone().position(|binding| binding.name == variable);
                self.count(position.unwrap_or(0) / 16)?;
                let binding = position.and_then(|position| bindings.nth(position));
                let binding = binding.ok_or_else(|| format!("no \"let\" binds \"{variable}\""))?;
                return self.term(binding.value, expected, &binding.outer);
            }
            ("coalesce", [_, ..]) => {
                // A null must reach the operator, so the arguments are not converted one by one.
                let plain = expected.filter(|&wanted| wanted != Type::Colour);
                (Operator::Coalesce, self.terms(given, plain, scope)?)
            }
            ("case", [pairs @ .., fallback]) if count >= 3 && count % 2 == 1 => {
                let mut arguments = Vec::new();
                for [condition, output] in pairs.as_chunks().0 {
                    arguments.push(self.term(condition, Some(Type::Boolean), scope)?);
                    arguments.push(self.term(output, expected, scope)?);
                }
                arguments.push(self.term(fallback, expected, scope)?);
                (Operator::Case, arguments)
            }
            ("match", [input, pairs @ .., fallback]) if count >= 4 && count.is_multiple_of(2) => {
                self.count(pairs.iter().step_by(2).map(size_of_literal).sum())?;
                let mut arguments = self.terms([input], None, scope)?;
                let outputs = pairs.iter().skip(1).step_by(2).chain([fallback]);
                arguments.extend(self.terms(outputs, expected, scope)?);
                (Operator::Match(Arc::new(labels(pairs)?)), arguments)
            }
            ("step", [input, first, pairs @ ..]) if count.is_multiple_of(2) => {
                let mut arguments = self.terms([input], Some(Type::Number), scope)?;
                let outputs = [first].into_iter().chain(pairs.iter().skip(1).step_by(2));
                arguments.extend(self.terms(outputs, expected, scope)?);
                (Operator::Step(stops(name, pairs)?), arguments)
            }
            (_, [curve, input, pairs @ ..])
                if name.starts_with("interpolate")
                    && is_operator(name)
                    && count >= 4
                    && count.is_multiple_of(2) =>
            {
                self.count(size_of_literal(curve))?;
                let interpolation = Interpolation::parse(name, curve)?;
                let mut arguments = self.terms([input], Some(Type::Number), scope)?;
                arguments.extend(self.terms(pairs.iter().skip(1).step_by(2), expected, scope)?);
                (Operator::Interpolate(stops(name, pairs)?, interpolation), arguments)
            }
            ("format", [_, ..]) => self.format(given, scope)?,
            ("number-format", [number, Json::Object(options)]) => {
                self.number_format(number, options, scope)?
            }
            _ => self.function(name, given, scope)?,
        };
        self.reads_ids |= matches!(operator, Operator::Id);
        if matches!(operator, Operator::Properties) {
            self.used_fields.extend(0..self.fields.len());
        }
        let parsed = combined(operator, arguments);
        // Only what has been built counts, since a few terms can make a long string.
        self.count(parsed.literal().and_then(Value::as_array).map_or(0, <[_]>::len))?;
        self.count(parsed.literal().and_then(Value::as_text).map_or(0, |text| text.len() / 64))?;
        Ok(parsed)
    }

    /// The value of the field that a term names.
    fn field(&mut self, name: &Json, scope: &Scope<'_>) -> Parsed {
        let name = self.term(name, Some(Type::Text), scope)?;
        let Some(Value::Text(text)) = name.literal() else {
            self.used_fields.extend(0..self.fields.len());
            return Ok(combined(Operator::NamedField, vec![name]));
        };
        let Some(index) = self.fields.iter().position(|field| field == text) else {
            self.unknown_fields.insert(text.to_string());
            // Not a literal, since its type must not be an error: MapLibre knows no schema.
            return Ok(combined(Operator::Field(usize::MAX), Vec::new()));
        };
        self.used_fields.insert(index);
        Ok(combined(Operator::Field(index), Vec::new()))
    }

    /// The text of a `format`, in one font, size and colour.
    fn format(
        &mut self,
        given: &[Json],
        scope: &Scope<'_>,
    ) -> Result<(Operator, Vec<Expression>), String> {
        let mut sections = Vec::new();
        for item in given {
            match item {
                Json::Object(options) => {
                    self.count(1 + size_of_literal(item))?;
                    self.ignored
                        .extend(options.keys().map(|key| format!("\"{key}\" in \"format\"")));
                }
                _ if item[0] == "image" => {
                    self.count(1)?;
                    self.ignored.insert("\"image\" in \"format\"".into());
                }
                section => sections.push(self.term(section, None, scope)?),
            }
        }
        Ok((Operator::Call(|sections| joined(sections, "")), sections))
    }

    fn number_format(
        &mut self,
        number: &Json,
        options: &Map<String, Json>,
        scope: &Scope<'_>,
    ) -> Result<(Operator, Vec<Expression>), String> {
        const DIGITS: [&str; 2] = ["min-fraction-digits", "max-fraction-digits"];
        self.count(options.keys().map(|key| 1 + key.len() / 64).sum())?;
        for (key, value) in options.iter().filter(|(key, _)| !DIGITS.contains(&key.as_str())) {
            if key != "locale" || !matches!(value.as_str(), Some("en" | "en-US" | "en-GB")) {
                self.ignored.insert(format!("\"{key}\" in \"number-format\""));
            }
        }
        let digits = DIGITS.map(|key| options.get(key).unwrap_or(&Json::Null));
        let arguments = self.terms([number, digits[0], digits[1]], Some(Type::Number), scope)?;
        Ok((Operator::Call(number_format), arguments))
    }

    fn function(
        &mut self,
        name: &str,
        given: &[Json],
        scope: &Scope<'_>,
    ) -> Result<(Operator, Vec<Expression>), String> {
        let count = given.len();
        match signature(name, count) {
            Some((operator, counts, argument_type)) if counts.contains(&count) => {
                Ok((operator, self.terms(given, argument_type, scope)?))
            }
            Some((Operator::Compare(_), ..)) if count == 3 && given[2][0] == "collator" => {
                Err("the operator \"collator\" is not supported".into())
            }
            _ if UNSUPPORTED.contains(&name) => {
                Err(format!("the operator \"{name}\" is not supported"))
            }
            _ if is_operator(name) => {
                Err(format!("\"{name}\" cannot take these {count} arguments"))
            }
            _ => Err(format!("there is no operator \"{name}\"")),
        }
    }
}

/// About how many terms' worth of memory a literal takes, beyond one.
fn size_of_literal(json: &Json) -> usize {
    match json {
        Json::String(text) => text.len() / 64,
        Json::Array(items) => items.iter().map(|item| 1 + size_of_literal(item)).sum(),
        Json::Object(members) => {
            members.iter().map(|(name, item)| 1 + name.len() / 64 + size_of_literal(item)).sum()
        }
        _ => 0,
    }
}

fn constant(value: Value<'static>) -> Expression {
    let (arguments, inputs) = Default::default();
    Expression { operator: Operator::Literal(value), arguments, inputs }
}

/// An operator's expression, which is a literal if it depends on nothing and does not fail.
fn combined(operator: Operator, arguments: Vec<Expression>) -> Expression {
    use Operator::{Elevation, Field, GeometryType, Id, Image, NamedField, Properties, Zoom};
    let inputs = Inputs {
        feature: matches!(operator, Field(_) | NamedField | Properties | Id | GeometryType)
            || arguments.iter().any(|argument| argument.inputs.feature),
        context: matches!(operator, Zoom | Elevation | Image)
            || arguments.iter().any(|argument| argument.inputs.context),
    };
    let expression = Expression { operator, arguments, inputs };
    let folded = (inputs == Inputs::default())
        .then(|| expression.evaluate(&Context::default()).map(Value::into_owned));
    folded.flatten().map_or(expression, constant)
}

/// Checks a literal's type, and converts what must be a colour, so that no feature parses one again.
fn with_type(expression: Expression, expected: Option<Type>) -> Parsed {
    let Some(expected) = expected else { return Ok(expression) };
    let converted = match expression.literal() {
        None if expected != Type::Colour => return Ok(expression),
        None if expression.outputs().is_some()
            && !matches!(expression.operator, Operator::Coalesce) =>
        {
            return Ok(expression);
        }
        None => return Ok(combined(Operator::Convert(Type::Colour), vec![expression])),
        Some(Value::Null) => return Ok(expression),
        Some(value) if expected == Type::Colour => value.to_colour().map(Value::Colour),
        Some(value) => (value.value_type() == Some(expected)).then(|| value.clone()),
    };
    converted.map(constant).ok_or_else(|| {
        let found = expression.literal().map(Value::to_text).unwrap_or_default();
        let found: String = found.chars().take(40).collect();
        format!("\"{found}\" is not a {}", expected.name())
    })
}

/// The labels among the pairs of a `match`.
fn labels(pairs: &[Json]) -> Result<Labels, String> {
    let mut labels = Labels::default();
    for (branch, listed) in pairs.iter().step_by(2).enumerate() {
        for label in listed.as_array().map_or(std::slice::from_ref(listed), Vec::as_slice) {
            if !labels.add(label.into(), branch + 1) {
                return Err("the labels of \"match\" must be different strings or numbers".into());
            }
        }
    }
    Ok(labels)
}

/// The inputs among the pairs of a `step` or an `interpolate`.
fn stops(operator: &str, pairs: &[Json]) -> Result<Vec<f64>, String> {
    let stops: Option<Vec<_>> = pairs.iter().step_by(2).map(Json::as_f64).collect();
    let ascending = stops.filter(|stops| stops.is_sorted_by(|low, high| low < high));
    ascending.ok_or_else(|| format!("the stops of \"{operator}\" must be ascending numbers"))
}
