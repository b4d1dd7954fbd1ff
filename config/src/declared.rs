//! The `[layers.ID]` tables of the settings file. The engine gives them their meaning.

use std::path::{Path, PathBuf};

use toml::de::DeValue;

use crate::Sensitive;
use crate::file::{Item, SettingsFile, scalar_text};
use crate::sources::ConfigError;

/// A layer as the settings file declares it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeclaredLayer {
    /// The name of its table.
    pub id: String,
    /// The settings file.
    pub file: PathBuf,
    /// The line at which the layer's table starts.
    pub line: usize,
    /// The keys of the layer's table, in the order of the file.
    pub keys: Vec<DeclaredKey>,
}

/// One key of a declared layer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeclaredKey {
    /// The key's name.
    pub name: String,
    /// The line that the key is on.
    pub line: usize,
    /// The key's value as JSON, whose objects keep the order of the file. A URL may hold a password.
    pub json: Sensitive,
    /// The keys within it, if it is a table.
    pub keys: Vec<Self>,
}

impl DeclaredLayer {
    /// A path that the layer names, made absolute. It starts from the settings file's folder, or with `~/`.
    pub fn resolve(&self, path: &str) -> Result<PathBuf, String> {
        let folder = self.file.parent().unwrap_or(Path::new(""));
        let joined = crate::settings::local_path(path, folder)?;
        std::path::absolute(joined).map_err(|_| "a path on this machine".into())
    }
}

pub(crate) fn read(
    file: &SettingsFile<'_>,
    section: Item<'_>,
) -> Result<Vec<DeclaredLayer>, ConfigError> {
    let layers = file.tables(section)?.into_iter().map(|(table, items)| DeclaredLayer {
        id: table.key.into(),
        file: file.path.into(),
        line: table.line,
        keys: keys_of(file, items),
    });
    Ok(layers.collect())
}

fn keys_of(file: &SettingsFile<'_>, items: Vec<Item<'_>>) -> Vec<DeclaredKey> {
    let keys = items.into_iter().map(|item| DeclaredKey {
        name: item.key.into(),
        line: item.line,
        json: json_of(file, item.value).as_str().into(),
        keys: item.value.as_table().map_or_else(Vec::new, |table| keys_of(file, file.items(table))),
    });
    keys.collect()
}

/// A value as JSON. A date, `nan` and `inf` become strings, as a query would have them.
fn json_of(file: &SettingsFile<'_>, value: &DeValue<'_>) -> String {
    let quoted = |text: &str| serde_json::Value::from(text).to_string();
    let text = scalar_text(value).unwrap_or_default();
    match value {
        DeValue::Table(table) => {
            let member =
                |item: &Item<'_>| format!("{}:{}", quoted(item.key), json_of(file, item.value));
            format!("{{{}}}", file.items(table).iter().map(member).collect::<Vec<_>>().join(","))
        }
        DeValue::Array(values) => {
            let values: Vec<_> = values.iter().map(|item| json_of(file, item.get_ref())).collect();
            format!("[{}]", values.join(","))
        }
        DeValue::Boolean(_) | DeValue::Integer(_) => text,
        DeValue::Float(_) if text.parse().is_ok_and(f64::is_finite) => text,
        _ => quoted(&text),
    }
}
