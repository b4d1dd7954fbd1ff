//! Adds what many routes share to the OpenAPI document, so that handlers need not repeat it.

use serde_json::{Map, Value, json};
use tilery_engine::Style;
use utoipa::IntoParams;

use super::each_object;
use crate::routes::ogc::DEFAULT_LIMIT;

/// A handler that answers several paths is annotated with one. Each row derives further paths:
/// the routes' tag, a part of the path, its replacement, and a suffix for the operation's id.
const VARIANTS: &[[&str; 4]] = &[
    ["Reading", "/tiles/{z}", "/tiles/{grid}/{z}", "in_grid"],
    ["Reading", "/{y}.", "/{y}@2x.", "2x"],
    ["Reading", "/layers/{id}", "/overlay/{op}/{left}/{right}", "of_overlay"],
    ["WMTS", "/wmts/1.0.0/{layer}", "/layers/{id}/wmts", "of_layer"],
    ["WMTS", "/layers/{id}", "/overlay/{op}/{left}/{right}", "of_overlay"],
    ["WMS", "/layers/{id}", "/overlay/{op}/{left}/{right}", "of_overlay"],
    ["OGC API", "/map/tiles", "/coverage/tiles", "of_values"],
    ["OGC API", "/map/tiles", "/tiles", "of_features"],
    ["TiTiler", "/{y}.{format}", "/{y}", "in_any_format"],
    ["TiTiler", "/preview.{format}", "/preview", "in_any_format"],
    ["TiTiler", "/preview.", "/preview/{width}x{height}.", "sized"],
    ["TiTiler", "/feature.{format}", "/feature", "in_any_format"],
    ["TiTiler", "/feature.", "/feature/{width}x{height}.", "sized"],
    ["TiTiler", "{maxy}.", "{maxy}/{width}x{height}.", "sized"],
    ["TiTiler", "/point/{lon},{lat}/assets", "/bbox/{minx},{miny},{maxx},{maxy}/assets", "of_bbox"],
    [
        "TiTiler",
        "/point/{lon},{lat}/assets",
        "/tiles/{tileMatrixSetId}/{z}/{x}/{y}/assets",
        "of_tile",
    ],
];

pub(super) fn complete(document: &mut Value) {
    let Value::Object(mut paths) = document["paths"].take() else { return };
    crate::routes::titiler::add_shared_paths(&mut paths);
    for [tag, part, replacement, suffix] in VARIANTS {
        let variants: Vec<_> = (paths.iter().filter(|(path, _)| path.contains(part)))
            .filter_map(|(path, item)| {
                Some((path.replace(part, replacement), variant(item, tag, suffix)?))
            })
            .collect();
        paths.extend(variants);
    }
    let style = json!(Style::into_params(|| None));
    let style = style.as_array().map_or(&[][..], Vec::as_slice);
    for (path, item) in &mut paths {
        for operation in item.as_object_mut().into_iter().flat_map(Map::values_mut) {
            complete_parameters(path, operation, style);
            complete_responses(operation);
        }
    }
    document["paths"] = paths.into();
    document["components"]["parameters"] =
        style.iter().map(|param| (name_of(param), param.clone())).collect();
    // QGIS and GDAL look here for how many features a page may have.
    let of_items = document["paths"]["/ogc/collections/{collectionId}/items"]["get"]["parameters"]
        .as_array()
        .and_then(|all| all.iter().find(|param| name_of(param) == "limit").cloned());
    document["components"]["parameters"]["limit"] = of_items.unwrap_or_default();
    document["components"]["parameters"]["limit"]["schema"]["default"] = DEFAULT_LIMIT.into();
    document["components"]["securitySchemes"] = json!({
        "bearer": {"type": "http", "scheme": "bearer", "description": "A key's token, `--token`, or for reads `--read-token`"},
        "query": {"type": "apiKey", "in": "query", "name": "access_token", "description": "For reads, a key's token or `--read-token`"},
    });
    // Whether a token is needed depends on the server's settings.
    document["security"] = json!([{}, {"bearer": []}, {"query": []}]);
    each_object(document, &mut loosen);
}

/// A copy of the path's operation that has `tag`, with `suffix` added to its id.
fn variant(item: &Value, tag: &str, suffix: &str) -> Option<Value> {
    let (method, operation) =
        item.as_object()?.iter().find(|(_, candidate)| candidate["tags"][0] == tag)?;
    let mut copy = operation.clone();
    copy["operationId"] = format!("{}_{suffix}", operation["operationId"].as_str()?).into();
    Some(json!({method: copy}))
}

fn name_of(parameter: &Value) -> &str {
    parameter["name"].as_str().unwrap_or_default()
}

/// Adds the path's variables that are not declared, and refers to the style's parameters.
fn complete_parameters(path: &str, operation: &mut Value, style: &[Value]) {
    let mut declared = operation["parameters"].as_array().cloned().unwrap_or_default();
    declared
        .retain(|param| param["in"] != "path" || path.contains(&format!("{{{}}}", name_of(param))));
    let variables = path.split('{').skip(1).filter_map(|rest| rest.split('}').next());
    let is_declared =
        |name| declared.iter().any(|param| param["in"] == "path" && param["name"] == name);
    let added = variables.filter(|&name| !is_declared(name)).map(|name| {
        let (description, schema) = variable(name);
        json!({"name": name, "in": "path", "required": true, "description": description, "schema": schema})
    });
    let referred = declared.iter().map(|param| match param {
        _ if style.contains(param) => {
            json!({"$ref": format!("#/components/parameters/{}", name_of(param))})
        }
        _ => param.clone(),
    });
    operation["parameters"] = added.chain(referred).collect();
}

fn variable(name: &str) -> (&'static str, Value) {
    let (text, count) = (json!({"type": "string"}), json!({"type": "integer", "minimum": 0}));
    match name {
        "id" | "layer" | "collectionId" => {
            ("A layer's id. To read a stack, several separated by commas, from the bottom up", text)
        }
        "left" | "right" | "source" | "polygons" => ("A layer's id", text),
        "op" => {
            ("The operation", json!({"type": "string", "enum": tilery_engine::operation_names()}))
        }
        "grid" | "tileMatrixSet" | "tileMatrixSetId" => {
            ("A tile matrix set, such as `WebMercatorQuad`", text)
        }
        "z" | "tileMatrix" => ("The zoom", count),
        "x" | "tileCol" => ("The tile's column", count),
        "y" | "tileRow" => ("The tile's row", count),
        "i" => ("The pixel's column in the tile", count),
        "j" => ("The pixel's row in the tile", count),
        "width" | "height" => ("In pixels", json!({"type": "integer", "minimum": 1})),
        "lon" | "lat" | "west" | "south" | "east" | "north" => {
            ("In `crs`", json!({"type": "number"}))
        }
        "format" => {
            let formats = json!({"type": "string", "enum": ["png", "jpg", "webp", "tif", "mvt"]});
            ("Colours, values (`tif`) or features (`mvt`)", formats)
        }
        _ => ("", text),
    }
}

/// A route may have an error format of its own, but a missing token is a problem document anywhere.
fn complete_responses(operation: &mut Value) {
    let Some(responses) = operation["responses"].as_object_mut() else { return };
    let mut error = responses.remove("4XX").unwrap_or_else(|| json!({"description": "An error"}));
    error["content"]["application/problem+json"] =
        json!({"schema": {"$ref": "#/components/schemas/ProblemDetails"}});
    responses.insert("default".into(), error);
}

/// Makes the derived schemas say what serde does.
fn loosen(schema: &mut Map<String, Value>) {
    // Keys are strings, whatever type the map has.
    schema.remove("propertyNames");
    // A value may fit several variants of an untagged enum.
    if let Some(variants) = schema.remove("oneOf") {
        schema.insert("anyOf".into(), variants);
    }
    // A flattened part that is absent is not null, but adds no members.
    for part in schema.get_mut("allOf").and_then(Value::as_array_mut).into_iter().flatten() {
        let variants = part.get_mut("anyOf").and_then(Value::as_array_mut).into_iter().flatten();
        variants
            .filter(|variant| variant["type"] == "null")
            .for_each(|variant| *variant = json!({"type": "object"}));
    }
}
