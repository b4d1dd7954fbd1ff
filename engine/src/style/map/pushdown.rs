//! Turns a rule's filter into one of Tilery's, by which a table skips features before they are read.

use tilery_vector::{Comparison, Field, FieldType};

use super::expression::{Expression, Operator, Value};

/// A filter that passes at least the features for which `filter` holds, or `None` if none is known
/// that leaves any out.
pub(super) fn looser_filter(filter: &Expression, fields: &[Field]) -> Option<String> {
    let arguments = &filter.arguments[..];
    let parts = || arguments.iter().map(|argument| looser_filter(argument, fields));
    match (&filter.operator, arguments) {
        (Operator::All, _) => joined(parts().flatten(), "and"),
        (Operator::Any, _) => joined(parts().collect::<Option<Vec<_>>>()?, "or"),
        (Operator::Compare(comparison), [left, right]) => {
            let operator = match comparison {
                Comparison::Equal => "==",
                Comparison::NotEqual => return None,
                Comparison::Less => "<",
                Comparison::LessOrEqual => "<=",
                Comparison::Greater => ">",
                Comparison::GreaterOrEqual => ">=",
            };
            let field = field_of(left, fields)?;
            Some(format!("`{}` {operator} {}", field.name, constant(right.literal()?, field)?))
        }
        (Operator::Match(labels), [input, .., fallback]) if is_false(fallback) => {
            let field = field_of(input, fields)?;
            let kept = labels.listed.iter().filter(|(_, output)| !is_false(&arguments[*output]));
            let constants: Option<Vec<_>> = kept.map(|(label, _)| constant(label, field)).collect();
            let constants = constants.filter(|constants| !constants.is_empty())?;
            Some(format!("`{}` in ({})", field.name, constants.join(", ")))
        }
        _ => None,
    }
}

/// Filters joined by `and` or `or`, unless there are none.
pub(super) fn joined(filters: impl IntoIterator<Item = String>, word: &str) -> Option<String> {
    let enclosed = filters.into_iter().map(|filter| format!("({filter})"));
    enclosed.reduce(|all, next| format!("{all} {word} {next}"))
}

fn is_false(expression: &Expression) -> bool {
    expression.literal() == Some(&Value::Boolean(false))
}

fn field_of<'a>(expression: &Expression, fields: &'a [Field]) -> Option<&'a Field> {
    let Operator::Field(index) = expression.operator else { return None };
    let field = fields.get(index)?;
    // A filter's names match in any case.
    let namesakes =
        fields.iter().filter(|it| it.name.trim().eq_ignore_ascii_case(field.name.trim()));
    (namesakes.count() == 1 && !field.name.contains('`')).then_some(field)
}

/// A value as a filter spells it, if both syntaxes compare the field with it alike.
fn constant(value: &Value<'_>, field: &Field) -> Option<String> {
    match (value, field.field_type()) {
        (Value::Text(text), FieldType::Text) if !text.contains(['\'', '\\']) => {
            Some(format!("'{text}'"))
        }
        (Value::Number(number), FieldType::Integer | FieldType::Real) if number.abs() < 1e15 => {
            Some(number.to_string())
        }
        _ => None,
    }
}
