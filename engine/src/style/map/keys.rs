//! What the colours of a rule mean, read from the form of its expression.

use tilery_render::Rgba;
use tilery_vector::Comparison;

use super::document::{MapRule, MapSymbolizer};
use super::expression::{Context, Expression, Operator, Value};
use super::property::rgba;

/// Colours that change with the zoom are listed as they are at this one, if the rule shows there.
const LISTED_ZOOM: f64 = 14.0;
const RAMP_COLOURS: usize = 256;

/// One rule's part of a map's legend.
#[derive(Debug)]
pub(crate) struct RuleKey {
    pub(crate) title: String,
    pub(crate) units: Option<String>,
    pub(crate) colours: KeyColours,
    /// The colour of features that have no value.
    pub(crate) missing: Option<Rgba>,
}

#[derive(Debug)]
pub(crate) enum KeyColours {
    Single(Rgba),
    Categories(Vec<(String, Rgba)>),
    /// Ascending breaks, with the colours below, between and above them.
    Classes(Vec<f64>, Vec<Rgba>),
    /// The ends of a scale, and evenly spaced colours.
    Ramp([f64; 2], Vec<Rgba>),
    /// The legend colours of the raster layer that the rule shows.
    OfSource,
}

impl MapRule {
    /// The rule's key, unless its colours mean nothing or its `tilery:legend` is false. `fields` are
    /// those of its source.
    pub(super) fn key(&self, fields: &[String]) -> Option<RuleKey> {
        let chosen = Some(&self.metadata["tilery:legend"]).filter(|value| **value != false)?;
        let context = Context::at(LISTED_ZOOM.min(self.zooms.end - 1.0).max(self.zooms.start));
        let mut key = RuleKey {
            title: self.id.clone(),
            units: self.metadata["tilery:units"].as_str().map(str::to_owned),
            colours: KeyColours::OfSource,
            missing: None,
        };
        let (colour, opacity) = match &self.symbolizer {
            MapSymbolizer::Shapes(shapes) if shapes.pattern.is_none() => {
                let is_constant = shapes.opacity.expression.is_none();
                (Some(&shapes.colour), if is_constant { shapes.opacity.at(&context) } else { 1.0 })
            }
            MapSymbolizer::Relief(relief) => (Some(&relief.colour), 1.0),
            MapSymbolizer::Raster(_) => (None, 1.0),
            _ => return None,
        };
        if let Some(colour) = colour {
            let is_relief = matches!(self.symbolizer, MapSymbolizer::Relief(_));
            match colour.expression.as_ref().filter(|_| colour.varies() || is_relief) {
                Some(expression) => {
                    Reader { fields, context, opacity }.read(expression, &mut key)?;
                }
                None => key.colours = KeyColours::Single(rgba(colour.at(&context), opacity)),
            }
        }
        key.title = chosen.as_str().map_or(key.title, str::to_owned);
        (!matches!(key.colours, KeyColours::Single([.., 0]))).then_some(key)
    }
}

struct Reader<'a> {
    fields: &'a [String],
    context: Context<'a>,
    opacity: f32,
}

impl Reader<'_> {
    fn colour(&self, output: &Expression) -> Option<Rgba> {
        let value =
            Some(output).filter(|output| !output.inputs.feature)?.evaluate(&self.context)?;
        Some(rgba(value.to_colour()?, self.opacity))
    }

    /// The field that an input is, apart from conversions and fallbacks.
    fn field(&self, input: &Expression) -> Option<&String> {
        match input.operator {
            Operator::Field(index) => self.fields.get(index),
            Operator::Assert(_) | Operator::Convert(_) | Operator::Coalesce => {
                self.field(input.arguments.first()?)
            }
            _ => None,
        }
    }

    /// Fills in a key, or returns `None` if the expression has no form that a legend can show.
    fn read(&self, expression: &Expression, key: &mut RuleKey) -> Option<()> {
        let (outputs, input) = (expression.outputs()?, expression.arguments.first()?);
        if let Some(inner) = outputs.iter().find(|output| output.inputs.feature) {
            // A scale lies within a test for missing values, or within stops of the zoom.
            if matches!(expression.operator, Operator::Case) {
                let other = outputs.iter().find_map(|output| self.colour(output));
                key.missing = other.filter(|colour| colour[3] > 0);
            }
            return self.read(inner, key);
        }
        let mut colours: Vec<_> =
            outputs.iter().map(|it| self.colour(it)).collect::<Option<_>>()?;
        let listed = |mut colours: Vec<Rgba>, mut labels: Vec<String>| {
            labels.push("Other".into());
            colours.truncate(labels.len());
            KeyColours::Categories(
                labels.into_iter().zip(colours).filter(|it| it.1[3] > 0).collect(),
            )
        };
        key.colours = match &expression.operator {
            Operator::Step(stops) if stops.is_empty() => KeyColours::Single(colours.pop()?),
            Operator::Step(stops) => KeyColours::Classes(stops.clone(), colours),
            Operator::Interpolate(stops, _) if stops.len() == 1 => {
                KeyColours::Single(colours.pop()?)
            }
            Operator::Interpolate(stops, interpolation) => {
                let (low, high) = (stops[0], stops[stops.len() - 1]);
                let at = |step: usize| {
                    let value = low + (high - low) * step as f64 / (RAMP_COLOURS - 1) as f64;
                    let above =
                        stops.partition_point(|&stop| stop <= value).clamp(1, stops.len() - 1);
                    let ends =
                        [above - 1, above].map(|at| colours[at].map(|it| f32::from(it) / 255.0));
                    let share = interpolation.share(value, [stops[above - 1], stops[above]]);
                    rgba(interpolation.mix_colours(ends, share), 1.0)
                };
                KeyColours::Ramp([low, high], (0..RAMP_COLOURS).map(at).collect())
            }
            Operator::Match(labels) => {
                let branches = labels.listed.chunk_by(|first, second| first.1 == second.1);
                let spelled = |branch: &[(Value<'_>, usize)]| {
                    branch.iter().map(|(label, _)| label.to_text()).collect::<Vec<_>>().join(", ")
                };
                let mut shown: Vec<_> = branches.clone().map(|it| colours[it[0].1 - 1]).collect();
                shown.extend(colours.last());
                listed(shown, branches.map(spelled).collect())
            }
            Operator::Case => {
                let conditions = expression.arguments.as_chunks::<2>().0.iter();
                let labels = conditions.map(|[condition, _]| self.spelled(condition));
                listed(colours, labels.collect::<Option<_>>()?)
            }
            _ => return None,
        };
        if let Some(field) = self.field(input) {
            key.title.clone_from(field);
        }
        Some(())
    }

    /// A condition in words, if it only compares fields with constants.
    fn spelled(&self, condition: &Expression) -> Option<String> {
        let parts = |word: &str| {
            let parts: Option<Vec<_>> =
                condition.arguments.iter().map(|it| self.spelled(it)).collect();
            Some(parts?.join(word))
        };
        match (&condition.operator, &condition.arguments[..]) {
            (Operator::All, _) => parts(" and "),
            (Operator::Any, _) => parts(" or "),
            (Operator::Compare(comparison), [left, right]) => {
                let (field, value) = (self.field(left)?, right.literal()?);
                let sign = match (comparison, value) {
                    (Comparison::Equal, Value::Null) => return Some(format!("no {field}")),
                    (Comparison::NotEqual, Value::Null) => return Some(format!("with {field}")),
                    (Comparison::Equal, _) => "is",
                    (Comparison::NotEqual, _) => "is not",
                    (Comparison::Less, _) => "under",
                    (Comparison::LessOrEqual, _) => "up to",
                    (Comparison::Greater, _) => "over",
                    (Comparison::GreaterOrEqual, _) => "from",
                };
                Some(format!("{field} {sign} {}", value.to_text()))
            }
            _ => self.field(condition).cloned(),
        }
    }
}
