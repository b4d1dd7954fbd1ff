//! The rules for layer ids.

use crate::Error;

pub(crate) const MAX_ID_LENGTH: usize = 128;

pub(crate) fn is_id_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '.' | '_' | '-')
}

pub(crate) fn check_id(id: &str) -> Result<(), Error> {
    if id.len() <= MAX_ID_LENGTH
        && id.starts_with(|first: char| first.is_ascii_alphanumeric())
        && id.chars().all(is_id_character)
    {
        return Ok(());
    }
    Err(Error::BadParameter(format!(
        "\"{id}\" is not a layer id: an id has up to {MAX_ID_LENGTH} letters, digits, dots, underscores and hyphens, and starts with a letter or digit"
    )))
}
