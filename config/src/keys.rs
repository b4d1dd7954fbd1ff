//! The `[keys.NAME]` tables of the settings file.

use crate::file::{Item, SettingsFile};
use crate::settings::{choice, layer_pattern, local_path, token};
use crate::sources::{ConfigError, nearest};
use crate::{Sensitive, Settings, decode_utf8};

const FIELDS: [&str; 4] = ["token", "token_file", "layers", "rights"];
/// The names under which requests without a key are counted.
const RESERVED_NAMES: [&str; 3] = ["token", "read_token", "anonymous"];

/// What a key may do with its layers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Right {
    /// Read pictures, legends and their documents.
    Tiles,
    /// Also read values, features, vector tiles, statistics and the source file.
    Data,
    /// Add, change and delete.
    Write,
}

/// A token that is good for some layers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AccessKey {
    /// The name of its table, which metrics and logs show.
    pub name: String,
    /// The token, which `token_file` may have supplied.
    pub token: Sensitive,
    /// Layer ids, or globs with `*` and `?`.
    pub layers: Vec<String>,
    /// The rights that are listed; by default [`Right::Tiles`].
    pub rights: Vec<Right>,
    /// The file and line of its table, for messages.
    pub origin: String,
}

pub(crate) fn read(
    file: &SettingsFile<'_>,
    section: Item<'_>,
) -> Result<Vec<AccessKey>, ConfigError> {
    file.tables(section)?.iter().map(|(table, items)| read_key(file, *table, items)).collect()
}

fn read_key(
    file: &SettingsFile<'_>,
    table: Item<'_>,
    items: &[Item<'_>],
) -> Result<AccessKey, ConfigError> {
    let name = table.key;
    let failed = |line, cause: &str| file.error(line, format!("the key \"{name}\": {cause}"));
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    if name.is_empty() || !name.bytes().all(is_plain) {
        return Err(failed(
            table.line,
            "a name has letters, digits, dots, underscores and hyphens",
        ));
    }
    if RESERVED_NAMES.contains(&name) {
        return Err(failed(
            table.line,
            "the metrics use this name for other requests; choose another",
        ));
    }
    let (mut tokens, mut layers, mut rights) = (Vec::new(), None, vec![Right::Tiles]);
    for &item in items {
        let (field, texts) = (item.key.replace('-', "_"), file.texts(item));
        let invalid = |found: &str, expected: String| {
            failed(item.line, &format!("{field} has {found}; expected {expected}"))
        };
        let quoting = |text: &str, expected| invalid(&format!("\"{text}\""), expected);
        match &*field {
            "token" | "token_file" => {
                let [text] = <[String; 1]>::try_from(texts?)
                    .map_err(|_| invalid("a list", "one value".into()))?;
                let text = if field == "token" {
                    text
                } else {
                    read_token(file, &text).map_err(|cause| failed(item.line, &cause))?
                };
                tokens.push(token(&text).map_err(|expected| invalid("a bad token", expected))?);
            }
            "layers" => {
                let parse =
                    |text: &String| layer_pattern(text).map_err(|expected| quoting(text, expected));
                layers = Some(texts?.iter().map(parse).collect::<Result<_, _>>()?);
            }
            "rights" => {
                let all = [("tiles", Right::Tiles), ("data", Right::Data), ("write", Right::Write)];
                let parse =
                    |text: &String| choice(text, &all).map_err(|expected| quoting(text, expected));
                rights = texts?.iter().map(parse).collect::<Result<_, _>>()?;
                if rights.is_empty() {
                    return Err(invalid("no item", "some of tiles, data, write".into()));
                }
            }
            _ => {
                let hint = match nearest(&field, FIELDS.into_iter()) {
                    Some(nearest) => format!("did you mean \"{nearest}\"?"),
                    None => format!("a key has {}", FIELDS.join(", ")),
                };
                return Err(failed(item.line, &format!("\"{}\" is unknown; {hint}", item.key)));
            }
        }
    }
    let [token] = <[Sensitive; 1]>::try_from(tokens)
        .map_err(|_| failed(table.line, "it needs either token or token_file"))?;
    let layers = layers.ok_or_else(|| {
        failed(table.line, "it needs layers, a list of ids or globs; [\"*\"] is every layer")
    })?;
    Ok(AccessKey { name: name.into(), token, layers, rights, origin: file.at(table.line) })
}

fn read_token(file: &SettingsFile<'_>, path: &str) -> Result<String, String> {
    let path = local_path(path, file.folder())
        .map_err(|expected| format!("token_file must be {expected}"))?;
    let failed = |cause: &dyn std::fmt::Display| format!("{}: {cause}", path.display());
    let bytes = std::fs::read(&path).map_err(|error| failed(&error))?;
    decode_utf8(&bytes).map(Into::into).map_err(|cause| failed(&cause))
}

/// Refuses a token that two holders share, since a request could not tell whose rights it has.
pub(crate) fn check_distinct(settings: &Settings) -> Result<(), ConfigError> {
    let others = [(&settings.token, "--token"), (&settings.read_token, "--read-token")];
    let mut holders: std::collections::HashMap<_, _> = (others.into_iter())
        .filter_map(|(token, name)| Some((token.as_ref()?.reveal(), name.to_owned())))
        .collect();
    for AccessKey { name, token, origin, .. } in &settings.keys {
        if let Some(holder) = holders.insert(token.reveal(), format!("the key \"{name}\"")) {
            return Err(ConfigError(format!(
                "{origin}: the key \"{name}\" has the same token as {holder}; give each its own"
            )));
        }
    }
    Ok(())
}
