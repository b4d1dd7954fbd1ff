//! Reads the settings file, and keeps the line of every key for messages.

use std::fmt::Display;
use std::path::Path;

use toml::de::{DeTable, DeValue};

use crate::sources::{ConfigError, find_setter, known_setter, set};
use crate::{Settings, declared, keys};

/// The settings file's path, and where each of its lines starts.
pub(crate) struct SettingsFile<'a> {
    pub(crate) path: &'a Path,
    line_starts: Vec<usize>,
}

/// A key of a TOML table, with its value.
#[derive(Clone, Copy)]
pub(crate) struct Item<'a> {
    pub(crate) key: &'a str,
    pub(crate) line: usize,
    pub(crate) value: &'a DeValue<'a>,
}

impl SettingsFile<'_> {
    /// The folder that relative paths start from.
    pub(crate) fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(self.path)
    }

    fn line_at(&self, offset: usize) -> usize {
        self.line_starts.partition_point(|&start| start <= offset)
    }

    /// The file and a line of it, as messages name them.
    pub(crate) fn at(&self, line: usize) -> String {
        format!("{}, line {line}", self.path.display())
    }

    pub(crate) fn error(&self, line: usize, cause: impl Display) -> ConfigError {
        ConfigError(format!("{}: {cause}", self.at(line)))
    }

    /// A table's keys in the order of the file, which is that of a `Bands` layer's bands.
    pub(crate) fn items<'a>(&self, table: &'a DeTable<'a>) -> Vec<Item<'a>> {
        let mut pairs: Vec<_> = table.iter().collect();
        pairs.sort_by_key(|(key, _)| key.span().start);
        let items = pairs.into_iter().map(|(key, value)| Item {
            key: key.get_ref(),
            line: self.line_at(key.span().start),
            value: value.get_ref(),
        });
        items.collect()
    }

    /// Each `[SECTION.NAME]` table of a section, with its keys.
    pub(crate) fn tables<'a>(
        &self,
        section: Item<'a>,
    ) -> Result<Vec<(Item<'a>, Vec<Item<'a>>)>, ConfigError> {
        let not_a_table = |item: Item<'_>, name: &str| {
            let (key, section) = (item.key, section.key);
            let cause = format!("\"{key}\" must be a table; start one with [{section}.{name}]");
            self.error(item.line, cause)
        };
        let tables = section.value.as_table().ok_or_else(|| not_a_table(section, "NAME"))?;
        let mut found = Vec::new();
        for named in self.items(tables) {
            let table = named.value.as_table().ok_or_else(|| not_a_table(named, named.key))?;
            let items = self.items(table);
            // A key has a token of its own, and a layer may have an `allow`.
            let is_setting = |item: &&Item<'_>| {
                let is_own =
                    matches!((section.key, item.key), ("keys", "token") | ("layers", "allow"));
                find_setter(item.key).is_some() && !is_own
            };
            if let Some(item) = items.iter().find(is_setting) {
                let cause = format!(
                    "the setting \"{}\" lies within [{}.{}]; move it above the file's first table",
                    item.key, section.key, named.key
                );
                return Err(self.error(item.line, cause));
            }
            found.push((named, items));
        }
        Ok(found)
    }

    /// The text of a value, or of each in a list.
    pub(crate) fn texts(&self, item: Item<'_>) -> Result<Vec<String>, ConfigError> {
        let text = |value: &DeValue<'_>| {
            scalar_text(value).ok_or_else(|| {
                let (key, kind) = (item.key, value.type_str());
                let expected = "expected text, a number or a list of those";
                self.error(item.line, format!("{key} holds a TOML {kind}; {expected}"))
            })
        };
        match item.value.as_array() {
            Some(values) => values.iter().map(|value| text(value.get_ref())).collect(),
            None => Ok(vec![text(item.value)?]),
        }
    }
}

/// The text of anything but a list or a table. An integer is written in decimal.
pub(crate) fn scalar_text(value: &DeValue<'_>) -> Option<String> {
    match value {
        DeValue::String(text) => Some(text.to_string()),
        DeValue::Integer(number) => Some(
            i128::from_str_radix(number.as_str(), number.radix())
                .map_or_else(|_| number.to_string(), |number| number.to_string()),
        ),
        DeValue::Float(number) => Some(number.as_str().trim_start_matches('+').into()),
        DeValue::Boolean(switch) => Some(switch.to_string()),
        DeValue::Datetime(date) => Some(date.to_string()),
        DeValue::Array(_) | DeValue::Table(_) => None,
    }
}

pub(crate) fn read_file(settings: &mut Settings, path: &Path) -> Result<(), ConfigError> {
    let failed = |cause: &dyn Display| ConfigError(format!("{}: {cause}", path.display()));
    let bytes = std::fs::read(path).map_err(|error| failed(&error))?;
    let text = crate::decode_utf8(&bytes).map_err(|cause| failed(&cause))?;
    let breaks = text.match_indices('\n').map(|(at, _)| at + 1);
    let file = SettingsFile { path, line_starts: [0].into_iter().chain(breaks).collect() };
    // The error's own text quotes the line, which may hold a password.
    let table = DeTable::parse(&text).map_err(|error| {
        file.error(file.line_at(error.span().map_or(0, |span| span.start)), error.message())
    })?;
    let mut seen = Vec::new();
    for item in file.items(table.get_ref()) {
        match item.key {
            "layers" => settings.layers = declared::read(&file, item)?,
            "keys" => settings.keys = keys::read(&file, item)?,
            key => {
                let (line, name) = (file.at(item.line), key.replace('-', "_"));
                let (setter, origin) = (known_setter(key, &line)?, format!("{line}: {key}"));
                if seen.contains(&name) {
                    return Err(ConfigError(format!("{origin} is set twice")));
                }
                seen.push(name);
                set(settings, setter, &file.texts(item)?, file.folder(), &origin)?;
            }
        }
    }
    settings.file = Some(path.to_owned());
    Ok(())
}
