//! `tilery schema`: the JSON Schema of the settings file, made from the flags and the definitions' types.

use std::io::Write;

use clap::{Arg, ArgAction, CommandFactory};
use serde_json::{Map, Value, json};
use tilery_engine::{Definition, Style};
use utoipa::{PartialSchema, ToSchema};

use super::Cli;
use crate::Failure;

pub(crate) fn run() -> Result<(), Failure> {
    let text = format!("{:#}", schema()).replace("#/components/schemas/", "#/$defs/");
    Ok(writeln!(std::io::stdout(), "{text}")?)
}

fn schema() -> Value {
    let mut properties = Map::new();
    let command = Cli::command();
    let of_serve =
        command.find_subcommand("serve").into_iter().flat_map(clap::Command::get_arguments);
    for flag in command.get_arguments().chain(of_serve).filter(|flag| flag.get_id() != "config") {
        let name = flag.get_id().as_str();
        properties.insert(name.replace('_', "-"), json!({"$ref": format!("#/properties/{name}")}));
        properties.insert(name.into(), setting(flag));
    }
    let tables = |description: &str, pattern: &str, table: &str| {
        json!({
            "description": description,
            "type": "object",
            "propertyNames": {"pattern": pattern},
            "additionalProperties": {"$ref": format!("#/$defs/{table}")},
        })
    };
    let id = "^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$";
    properties.insert("layers".into(), tables("The layers, by id", id, "Layer"));
    properties.insert("keys".into(), tables("The keys, by name", "^[A-Za-z0-9._-]+$", "Key"));

    let mut parts = Vec::new();
    Definition::schemas(&mut parts);
    let mut definitions: Map<_, _> =
        parts.into_iter().map(|(name, schema)| (name, json!(schema))).collect();
    let mut style = json!(Style::schema());
    style["description"] = "Rendering parameters, used where a request gives none".into();
    style["additionalProperties"] = false.into();
    // TOML reads `left.filter` as a table, unless it is quoted.
    for side in ["left", "right"] {
        style["properties"][side] = json!({"type": "object"});
    }
    let layer = layer(&definitions);
    definitions.remove("ComputedKeys");
    definitions.extend([("Layer".into(), layer), ("Style".into(), style), ("Key".into(), key())]);
    json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Tilery's settings file",
        "type": "object",
        "properties": properties,
        "additionalProperties": false,
        "$defs": definitions,
    })
}

/// One item, or a list of them.
fn one_or_many(description: &str, item: &Value) -> Value {
    json!({"description": description, "anyOf": [item, {"type": "array", "items": item}]})
}

/// A setting's schema, from its flag.
fn setting(flag: &Arg) -> Value {
    let description = flag.get_help().map(ToString::to_string).unwrap_or_default();
    let unit = flag.get_value_names().and_then(<[_]>::first).map_or("", |name| name.as_str());
    let is_choice =
        unit.contains('|') && unit.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'|'));
    let mut schema = match (flag.get_action(), unit) {
        (ArgAction::Append, _) => return one_or_many(&description, &json!({"type": "string"})),
        (ArgAction::SetTrue, _) => json!({"type": "boolean"}),
        (_, "N" | "SECONDS" | "TIMES") => json!({"type": "integer", "minimum": 0}),
        (_, "SIZE") => json!({"type": ["string", "integer"]}),
        _ if is_choice => json!({"enum": unit.split('|').collect::<Vec<_>>()}),
        _ => json!({"type": "string"}),
    };
    schema["description"] = description.into();
    schema
}

fn layer(definitions: &Map<String, Value>) -> Value {
    let definition = json!(Definition::schema());
    let parts = definition["allOf"].as_array().into_iter().flatten();
    let parts = parts.chain([&definition]).chain(definitions.get("ComputedKeys"));
    let objects = parts.filter_map(|part| part["properties"].as_object());
    let mut properties: Map<_, _> = objects.flat_map(Map::clone).collect();
    let kinds = ["Source", "Mosaic", "Bands", "Stack", "Overlay", "Join", "Summary"];
    let links = "Further folders and URL prefixes that this layer's catalog or VRT may link to";
    let any = |description: &str| json!({"description": description});
    properties.extend([
        ("type".into(), json!({"enum": kinds, "default": "Source"})),
        ("style".into(), json!({"$ref": "#/$defs/Style"})),
        ("allow".into(), one_or_many(links, &json!({"type": "string"}))),
        // These have shorter forms than the API's document shows.
        ("on".into(), any("A join's key: a field's name, a list of names, or a table of pairs")),
        ("stats".into(), one_or_many("A summary's statistics", &json!({"type": "string"}))),
        ("left".into(), any("An overlay's left layer")),
        ("right".into(), any("An overlay's right layer")),
    ]);
    let names: Vec<_> = properties.keys().cloned().collect();
    json!({
        "type": "object",
        "properties": properties,
        // A MapLibre style, and the types that take rendering parameters, have further keys.
        "if": {"anyOf": [
            {"required": ["version"]},
            {"required": ["type"], "properties": {"type": {"enum": ["Overlay", "Join", "Summary"]}}},
        ]},
        "else": {
            "propertyNames": {"enum": names},
            "anyOf": [{"required": ["url"]}, {"required": ["layers"]}, {"required": ["bands"]}],
        },
    })
}

fn key() -> Value {
    let file = json!({"type": "string", "description": "A file that holds the token"});
    let rights = json!({"enum": ["tiles", "data", "write"]});
    json!({
        "type": "object",
        "properties": {
            "token": {"type": "string", "description": "The token itself"},
            "token_file": file,
            "token-file": file,
            "layers": one_or_many("Ids, or globs with * and ?", &json!({"type": "string"})),
            "rights": one_or_many("What the key may do; by default tiles", &rights),
        },
        "required": ["layers"],
        "oneOf": [{"required": ["token"]}, {"required": ["token_file"]}, {"required": ["token-file"]}],
        "additionalProperties": false,
    })
}
