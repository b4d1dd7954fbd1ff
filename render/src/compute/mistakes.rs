//! Errors for the names in an expression that stand for nothing. Each starts with the name at fault.

use tilery_vector::FieldType;

use super::operators::FUNCTIONS;
use crate::StyleError;

const MAX_LISTED_FIELDS: usize = 12;
const MAX_COMPARED_CHARACTERS: usize = 64;

/// Lists the fields, those whose names are most like `name` first.
pub(super) fn unknown_field(name: &str, fields: &[(&str, FieldType)]) -> StyleError {
    let lower: String = name.to_lowercase().chars().take(MAX_COMPARED_CHARACTERS).collect();
    let mut names: Vec<&str> = fields.iter().map(|field| field.0).collect();
    names.sort_by_cached_key(|known| strsim::osa_distance(&known.to_lowercase(), &lower));
    let unlisted = names.len().saturating_sub(MAX_LISTED_FIELDS);
    names.truncate(MAX_LISTED_FIELDS);
    let known = match (names.join(", "), unlisted) {
        (listed, _) if listed.is_empty() => "the layer has no fields".to_owned(),
        (listed, 0) => format!("the fields are {listed}"),
        (listed, more) => format!("the fields are {listed} and {more} more"),
    };
    StyleError(format!("there is no field \"{name}\"; text goes in quotes, and {known}"))
}

pub(super) fn unknown_function(name: &str) -> StyleError {
    let known = FUNCTIONS.iter().map(|function| function.0).collect::<Vec<_>>().join(", ");
    StyleError(format!("there is no function \"{name}\"; the functions are {known}"))
}
