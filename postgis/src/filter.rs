//! Writes a filter's necessary condition as SQL.
//!
//! The caller evaluates the filter on the rows that come, so the SQL may admit too many, but never too few.

use tilery_vector::{Comparison, Condition, Constant, FieldType, Test};

use crate::column::Attribute;
use crate::sql::Parameters;

pub(crate) struct FilterWriter<'a> {
    pub(crate) attributes: &'a [Attribute],
    /// Whether the database's text is UTF-8, whose bytes order as code points do.
    pub(crate) is_utf8: bool,
    pub(crate) parameters: &'a mut Parameters,
}

impl FilterWriter<'_> {
    pub(crate) fn write(&mut self, condition: &Condition) -> String {
        let (parts, operator, empty) = match condition {
            Condition::All(parts) => (parts, " AND ", "TRUE"),
            Condition::Any(parts) => (parts, " OR ", "FALSE"),
            Condition::Field { index, test, result } => {
                let test =
                    self.attributes.get(*index).and_then(|field| self.test(field, test, *result));
                return test.unwrap_or_else(|| "TRUE".into());
            }
        };
        let parts: Vec<_> = parts.iter().map(|part| self.write(part)).collect();
        if parts.is_empty() { empty.into() } else { format!("({})", parts.join(operator)) }
    }

    /// `None` if the database might decide otherwise than the filter.
    fn test(&mut self, field: &Attribute, test: &Test, result: bool) -> Option<String> {
        let value = &field.value;
        // To a filter NaN is null. To PostgreSQL it is the greatest number.
        let or_nan = if field.field_type == FieldType::Real {
            format!(" OR {value} = 'NaN'")
        } else {
            String::new()
        };
        let Test::Compare(comparison, constant) = test else {
            return Some(if result {
                format!("({value} IS NULL{or_nan})")
            } else {
                format!("{value} IS NOT NULL")
            });
        };
        let is_equality = *comparison == Comparison::Equal;
        let (value, constant) = match (field.field_type, constant) {
            (FieldType::Text, Constant::Text(text)) => {
                if text.contains('\0') || !(self.is_utf8 || (is_equality && text.is_ascii())) {
                    return None;
                }
                // Equal strings are equal in any collation, and the column's own lets an index apply.
                let collation = if is_equality && result { "" } else { " COLLATE \"C\"" };
                (format!("{value}{collation}"), self.parameters.text(text))
            }
            (FieldType::Text, _) | (_, Constant::Text(_)) => return None,
            (FieldType::Integer, &Constant::Integer(integer)) => {
                (value.clone(), self.parameters.integer(integer))
            }
            (field_type, &Constant::Integer(integer)) => {
                (number(value, field_type), self.parameters.real(integer as f64))
            }
            (field_type, &Constant::Real(real)) => {
                (number(value, field_type), self.parameters.real(real))
            }
        };
        let operator = match comparison {
            Comparison::Equal => "=",
            Comparison::Less => "<",
            Comparison::LessOrEqual => "<=",
            Comparison::Greater => ">",
            Comparison::GreaterOrEqual => ">=",
            Comparison::NotEqual => return None,
        };
        let compared = format!("{value} {operator} {constant}");
        Some(if result { compared } else { format!("(({compared}) IS NOT TRUE{or_nan})") })
    }
}

fn number(value: &str, field_type: FieldType) -> String {
    if field_type == FieldType::Boolean { format!("{value}::int4") } else { value.into() }
}
