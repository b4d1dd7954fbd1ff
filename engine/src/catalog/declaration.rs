//! Reads a `[layers.ID]` table of the settings file as a layer's definition, style and permissions.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use serde_json::Value;
use tilery_config::{DeclaredKey, DeclaredLayer, is_url, nearest};

use crate::Error;
use crate::layer::{Content, Definition, Record, check_id, parse_definition, read_definition};
use crate::params::Parameters;
use crate::source::LayerOptions;

/// The keys that every layer but an overlay, a join, a summary and a map chooses from.
const KEYS: [&str; 13] = [
    "type",
    "url",
    "layers",
    "bands",
    "search",
    "crs",
    "table",
    "encoding",
    "geometry",
    "title",
    "attribution",
    "style",
    "allow",
];
/// The types whose keys are checked by their own definitions.
const WITH_OTHER_KEYS: [&str; 3] = ["Overlay", "Join", "Summary"];
const TYPES: [&str; 7] = ["Source", "Mosaic", "Bands", "Stack", "Overlay", "Join", "Summary"];

/// Every declared layer by id.
pub(super) type Declarations = BTreeMap<String, Arc<Declaration>>;

/// A layer that the settings file declares.
#[derive(Debug)]
pub(super) struct Declaration {
    /// The definition, with absolute paths.
    pub(super) record: Record,
    pub(super) style: Parameters,
    /// The further paths and URL prefixes that this layer's catalog or VRT may link to.
    pub(super) allow: Vec<String>,
    table: DeclaredLayer,
}

/// Reads all the layers, or fails with one line for each that is wrong.
pub(super) fn read_all(layers: &[DeclaredLayer]) -> Result<Declarations, Error> {
    let (mut declarations, mut failures) = (Declarations::new(), Vec::new());
    for table in layers {
        match Declaration::read(table) {
            Ok(declaration) => drop(declarations.insert(table.id.clone(), Arc::new(declaration))),
            Err(failure) => failures.push(failure),
        }
    }
    refuse(failures).map(|()| declarations)
}

/// Fails with all the messages, if there are any.
pub(super) fn refuse(failures: Vec<String>) -> Result<(), Error> {
    let all = failures.into_iter().reduce(|all, next| all + "\n" + &next);
    all.map_or(Ok(()), |all| Err(Error::Unusable(all)))
}

fn at(table: &DeclaredLayer, line: usize, cause: impl Display) -> String {
    format!("{}, line {line}: the layer \"{}\": {cause}", table.file.display(), table.id)
}

/// Each key with its JSON. TOML reads `left.filter` as a table `left`, which is undone here.
fn members<'a>(keys: impl IntoIterator<Item = &'a DeclaredKey>) -> Vec<(String, &'a DeclaredKey)> {
    let flattened = keys.into_iter().flat_map(|key| match &*key.name {
        side @ ("left" | "right") if !key.keys.is_empty() => {
            key.keys.iter().map(|inner| (format!("{side}.{}", inner.name), inner)).collect()
        }
        _ => vec![(key.name.clone(), key)],
    });
    flattened.collect()
}

/// A JSON object with its members in order, after a `type` if one is given.
fn object(kind: Option<&str>, members: &[(String, &DeclaredKey)]) -> String {
    let kind = kind.map(|kind| format!("\"type\":\"{kind}\""));
    let members = members
        .iter()
        .map(|(name, key)| format!("{}:{}", Value::from(name.as_str()), key.json.reveal()));
    format!("{{{}}}", kind.into_iter().chain(members).collect::<Vec<_>>().join(","))
}

fn text_of(key: &DeclaredKey) -> Option<String> {
    serde_json::from_str(key.json.reveal()).ok()
}

impl Declaration {
    fn read(table: &DeclaredLayer) -> Result<Self, String> {
        check_id(&table.id).map_err(|error| at(table, table.line, error))?;
        let key = |name: &str| table.keys.iter().find(|key| key.name == name);
        Ok(Self {
            record: read_record(table)?,
            style: key("style").map(|key| read_style(table, key)).transpose()?.unwrap_or_default(),
            allow: key("allow").map(|key| read_allow(table, key)).transpose()?.unwrap_or_default(),
            table: table.clone(),
        })
    }

    /// Whether `other` opens the same source, whatever its title and style.
    pub(super) fn has_source_of(&self, other: &Self) -> bool {
        let reading = |declaration: &Self| LayerOptions {
            title: None,
            attribution: None,
            ..declaration.record.options.clone()
        };
        // Equal maps may differ in their order, which is that of a `Bands` layer's bands.
        let text = |declaration: &Self| serde_json::to_string(&declaration.record.content).ok();
        text(self) == text(other) && self.allow == other.allow && reading(self) == reading(other)
    }

    /// Whether `other` declares the same layer, on whatever lines.
    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        self.has_source_of(other)
            && self.record.options == other.record.options
            && self.style.to_json() == other.style.to_json()
    }

    /// The message for a layer that cannot be opened, with the line of the key that is at fault.
    pub(super) fn explain(&self, error: &Error) -> String {
        let (message, table) = (error.to_string(), &self.table);
        let key = |name: &str| table.keys.iter().find(|key| key.name == name);
        let is_named = |name: &str| message.contains(&format!("\"{name}\""));
        let line = if let Some(cause) = message.strip_prefix(UNSUITABLE_STYLE) {
            let style = key("style");
            let named = |(name, _): &(String, _)| cause.starts_with(&format!(": {name}:"));
            let parameter = style.and_then(|style| members(&style.keys).into_iter().find(named));
            parameter.map(|(_, key)| key).or(style)
        } else {
            let band =
                key("bands").and_then(|all| all.keys.iter().find(|band| is_named(&band.name)));
            let option =
                table.keys.iter().find(|key| message.starts_with(&format!("{}:", key.name)));
            // A member layer, a table or a field is quoted in the message.
            let value = table.keys.iter().find(|key| {
                !matches!(&*key.name, "title" | "attribution" | "style")
                    && text_of(key).is_some_and(|text| is_named(&text))
            });
            band.or(option).or(value).or(key("url")).or(key("layers"))
        };
        at(table, line.map_or(table.line, |key| key.line), in_keys(&message))
    }
}

/// How the error for a declared style that the layer cannot take begins.
pub(super) const UNSUITABLE_STYLE: &str = "its declared style does not suit it";

/// A message that names the file's keys where it named an upload's query options.
fn in_keys(message: &str) -> String {
    let options = ["crs", "table", "encoding", "geometry"];
    let message = options.into_iter().fold(message.to_owned(), |message, name| {
        message.replace(&format!("?{name}="), &format!("{name} = "))
    });
    let hint = "; allow = [...] in this layer's table allows it for this layer alone";
    if message.contains("--allow") { message + hint } else { message }
}

fn read_record(table: &DeclaredLayer) -> Result<Record, String> {
    let is_apart = |key: &DeclaredKey| matches!(&*key.name, "type" | "style" | "allow");
    let keys = members(table.keys.iter().filter(|key| !is_apart(key)));
    let key = |name: &str| table.keys.iter().find(|key| key.name == name);
    let kind = key("type").map(|key| {
        let text = text_of(key).unwrap_or_default();
        let known = TYPES.into_iter().find(|kind| kind.eq_ignore_ascii_case(text.trim()));
        known
            .ok_or_else(|| at(table, key.line, format!("type must be one of {}", TYPES.join(", "))))
    });
    let kind = kind.transpose()?;
    // A MapLibre style has a version, and no type.
    let is_map = kind.is_none() && key("version").is_some();
    let has_other_keys = kind.is_some_and(|kind| WITH_OTHER_KEYS.contains(&kind));
    for member in keys.iter().filter(|_| !is_map) {
        check_key(member, has_other_keys).map_err(|cause| at(table, member.1.line, cause))?;
    }
    let json = object(kind.or((!is_map).then_some("Source")), &keys);
    let parsed = parse_definition(&json, &LayerOptions::default());
    let mut record = parsed.map_err(|error| {
        let message = error.to_string();
        let named = keys.iter().find(|(name, _)| message.contains(&format!("field \"{name}\"")));
        at(table, named.map_or(table.line, |(_, key)| key.line), message)
    })?;
    for text in [&mut record.options.title, &mut record.options.attribution] {
        text.take_if(|text| text.trim().is_empty());
    }
    let line = key("url").or(key("bands")).map_or(table.line, |key| key.line);
    resolve_paths(&mut record, table).map_err(|cause| at(table, line, cause))?;
    match &record.content {
        Content::Source(source) if kind.is_none() && is_json_file(Path::new(&source.url)) => {
            let linked = linked_record(Path::new(&source.url), &record.options, table);
            Ok(linked.map_err(|cause| at(table, line, cause))?.unwrap_or(record))
        }
        _ => Ok(record),
    }
}

/// Checks one key's name and the type of its value, so that a mistake is reported on its own line.
fn check_key(member: &(String, &DeclaredKey), has_other_keys: bool) -> Result<(), String> {
    let (name, key) = member;
    if !has_other_keys && !KEYS.contains(&name.as_str()) {
        let is_parameter =
            Parameters::from_json(object(None, std::slice::from_ref(member)).as_bytes());
        let hint = match nearest(name, KEYS.into_iter()) {
            _ if is_parameter.is_ok() => {
                "a rendering parameter belongs in the layer's style".into()
            }
            Some(nearest) => format!("did you mean \"{nearest}\"?"),
            None if !key.keys.is_empty() => {
                "an id with a dot needs quotes: [layers.\"a.b\"]".into()
            }
            None => format!("the keys are {}, and those of other types", KEYS.join(", ")),
        };
        return Err(format!("unknown key \"{name}\"; {hint}"));
    }
    let alone = object(Some("Source"), std::slice::from_ref(member));
    serde_json::from_str::<Definition>(&alone).map(drop).map_err(|error| {
        let message = error.to_string();
        let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
        format!("{name}: {cause}")
    })
}

/// Makes a definition's local paths absolute. They start from the folder of the table's file.
fn resolve_paths(record: &mut Record, table: &DeclaredLayer) -> Result<(), String> {
    record.content.set_file(&table.file);
    for url in record.content.urls_mut() {
        *url = resolve(url, table)?;
    }
    Ok(())
}

fn resolve(url: &str, table: &DeclaredLayer) -> Result<String, String> {
    if is_url(url) {
        return Ok(url.trim().into());
    }
    let path = table.resolve(url).map_err(|expected| format!("expected a URL or {expected}"))?;
    path.into_os_string().into_string().map_err(|_| "the path is not UTF-8 text".into())
}

fn is_json_file(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"))
        && path.is_file()
}

/// The definition that a JSON file holds, such as a MapLibre style. `None` if it holds data.
fn linked_record(
    path: &Path,
    options: &LayerOptions,
    table: &DeclaredLayer,
) -> Result<Option<Record>, String> {
    let read = read_definition(path, options).map_err(|error| error.to_string());
    let Some(mut record) = read? else { return Ok(None) };
    resolve_paths(&mut record, &DeclaredLayer { file: path.into(), ..table.clone() })?;
    Ok(Some(record))
}

fn read_style(table: &DeclaredLayer, style: &DeclaredKey) -> Result<Parameters, String> {
    if !style.json.reveal().starts_with('{') {
        let cause = "style must be a table, such as style = { colormap_name = \"viridis\" }";
        return Err(at(table, style.line, cause));
    }
    let parameters = members(&style.keys);
    let read = |members: &[(String, &DeclaredKey)], line| {
        Parameters::from_json(object(None, members).as_bytes())
            .map_err(|error| at(table, line, error))
    };
    for member in &parameters {
        read(std::slice::from_ref(member), member.1.line)?;
    }
    read(&parameters, style.line)
}

fn read_allow(table: &DeclaredLayer, allow: &DeclaredKey) -> Result<Vec<String>, String> {
    let list = serde_json::from_str::<Vec<String>>(allow.json.reveal()).ok();
    let prefixes = list.or_else(|| Some(vec![text_of(allow)?]));
    let prefixes = prefixes.ok_or_else(|| "allow must be a list of folders and URLs".to_owned());
    let resolved =
        prefixes.and_then(|all| all.iter().map(|prefix| resolve(prefix, table)).collect());
    resolved.map_err(|cause| at(table, allow.line, cause))
}
