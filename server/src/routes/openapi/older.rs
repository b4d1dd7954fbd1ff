//! From OpenAPI 3.1 to 3.0, for the constructs that this document uses.

use serde_json::{Map, Value, json};

use super::each_object;

pub(super) fn rewrite(document: &mut Value) {
    document["openapi"] = "3.0.3".into();
    each_object(document, &mut |schema| {
        rewrite_null(schema);
        if let Some(items) = schema.remove("prefixItems") {
            schema.insert("items".into(), json!({"anyOf": items}));
        }
        if let Some(Value::Array(examples)) = schema.remove("examples") {
            schema.extend(examples.into_iter().take(1).map(|example| ("example".into(), example)));
        }
        // In 3.0, `$ref` allows no sibling keys.
        if schema.contains_key("$ref") {
            schema.retain(|key, _| key == "$ref");
        }
    });
}

/// OpenAPI 3.0 has no null type, only the flag `nullable`.
fn rewrite_null(schema: &mut Map<String, Value>) {
    match schema.get("type").cloned() {
        Some(Value::Array(types)) => {
            let kind = types.into_iter().find(|name| name != "null");
            schema.extend(kind.map(|kind| ("type".into(), kind)));
        }
        Some(kind) if kind == "null" => {
            schema.extend([("type".into(), "string".into()), ("enum".into(), json!([null]))]);
        }
        _ => return,
    }
    schema.insert("nullable".into(), true.into());
}
