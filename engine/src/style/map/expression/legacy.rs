//! Rewrites the older syntax of styles as expressions: filters, functions with stops, and tokens.

use serde_json::{Map, Value as Json, json};

use super::value::Type;

/// A function of the zoom and a property has stops at up to this many zooms.
const MAX_ZOOM_STOPS: usize = 64;

/// A filter as an expression. Each part may be in either syntax.
pub(crate) fn convert_filter(filter: &Json) -> Json {
    let Some((Json::String(operator), rest)) = filter.as_array().and_then(|all| all.split_first())
    else {
        return if *filter == json!([]) { true.into() } else { filter.clone() };
    };
    let listing = |operator: &str| -> Json {
        std::iter::once(operator.into()).chain(rest.iter().map(convert_filter)).collect()
    };
    let is_scalar = |value: &Json| !value.is_array() && !value.is_object();
    match (operator.as_str(), rest) {
        ("all" | "any", _) => listing(operator),
        ("none", _) => json!(["!", listing("any")]),
        ("has", [Json::String(key)]) if key == "$type" => true.into(),
        ("has", [Json::String(key)]) => json!(["!=", read(key), null]),
        ("!has", [Json::String(key)]) => json!(["!", convert_filter(&json!(["has", key]))]),
        // A feature's null is a missing property, which equals nothing in the older syntax.
        ("==" | "!=", [Json::String(_), Json::Null]) => (operator == "!=").into(),
        ("==" | "!=", [Json::String(key), value]) if is_scalar(value) => {
            json!([operator, read(key), value])
        }
        // Here a value of another type fails only this comparison, and not the whole filter.
        ("<" | "<=" | ">" | ">=", [Json::String(key), value]) if is_scalar(value) => {
            let kind = if value.is_string() { "string" } else { "number" };
            json!(["all", ["==", ["typeof", read(key)], kind], [operator, read(key), value]])
        }
        ("in", [Json::String(key), values @ ..]) if values.iter().all(is_scalar) => {
            one_of(key, values)
        }
        ("!in", [Json::String(key), values @ ..]) => json!(["!", one_of(key, values)]),
        _ => filter.clone(),
    }
}

fn read(key: &str) -> Json {
    match key {
        "$type" => json!(["geometry-type"]),
        "$id" => json!(["id"]),
        field => json!(["get", field]),
    }
}

fn one_of(key: &str, values: &[Json]) -> Json {
    let mut values: Vec<_> = values.iter().filter(|value| !value.is_null()).collect();
    let spelled = |value: &Json| value.as_f64().map_or(value.to_string(), |it| it.to_string());
    values.sort_by_cached_key(|value| spelled(value));
    values.dedup_by_key(|value| spelled(value));
    if values.iter().all(|value| value.is_string() || value.is_number()) {
        json!(["match", read(key), values, true, false])
    } else {
        json!(["in", read(key), ["literal", values]])
    }
}

/// A text with `{field}` tokens as an expression.
pub(crate) fn convert_tokens(text: &str) -> Json {
    let (mut parts, mut rest) = (vec![json!("concat")], text);
    while let Some((before, after)) = rest.split_once('}') {
        match before.rsplit_once('{').filter(|(_, field)| !field.is_empty()) {
            Some((plain, field)) => parts.extend([plain.into(), json!(["get", field])]),
            None => parts.push(format!("{before}}}").into()),
        }
        rest = after;
    }
    parts.push(rest.into());
    parts.into()
}

/// A function of the zoom, of a property or of both, as an expression. Where the function has no value,
/// neither has the expression. `output` converts the value of a stop.
pub(crate) fn convert_function(
    function: &Map<String, Json>,
    (wanted, is_interpolated): (Option<Type>, bool),
    output: &dyn Fn(&Json) -> Json,
) -> Result<Json, String> {
    let text = |key: &str| function.get(key).and_then(Json::as_str);
    let usual = if is_interpolated { "exponential" } else { "interval" };
    let curve = Curve {
        kind: text("type").unwrap_or(usual),
        base: function.get("base").and_then(Json::as_f64).unwrap_or(1.0),
        space: text("colorSpace").filter(|space| *space != "rgb"),
        fallback: function.get("default").map_or(Json::Null, output),
    };
    let property = text("property").map(|name| json!(["get", name]));
    if let ("identity", Some(property)) = (curve.kind, &property) {
        // A value of the wrong type gives the function's default, as a missing one does.
        let operator = match wanted {
            Some(Type::Colour) => "to-color",
            Some(Type::Number) => "number",
            _ => "coalesce",
        };
        return Ok(json!([operator, property, curve.fallback]));
    }
    let listed = function.get("stops").and_then(Json::as_array).filter(|stops| !stops.is_empty());
    let stops = listed.and_then(|stops| {
        let pair = |stop| match Json::as_array(stop)?.as_slice() {
            [input, value] => Some((input, output(value))),
            _ => None,
        };
        stops.iter().map(pair).collect::<Option<Vec<_>>>()
    });
    let stops = stops.ok_or("a function needs \"stops\", a list of [input, output] pairs")?;
    match property {
        None => curve.through(&json!(["zoom"]), stops),
        Some(property) if stops[0].0.is_object() => {
            let of_property = Curve { base: 1.0, fallback: curve.fallback.clone(), ..curve };
            let mut by_zoom = Vec::new();
            for same in stops.chunk_by(|first, second| first.0["zoom"] == second.0["zoom"]) {
                if by_zoom.len() == MAX_ZOOM_STOPS {
                    return Err(format!("a function has stops at over {MAX_ZOOM_STOPS} zooms"));
                }
                let stops = same.iter().map(|(input, value)| (&input["value"], value.clone()));
                by_zoom
                    .push((&same[0].0["zoom"], of_property.through(&property, stops.collect())?));
            }
            Curve { kind: usual, fallback: Json::Null, ..curve }.through(&json!(["zoom"]), by_zoom)
        }
        Some(property) => curve.through(&property, stops),
    }
}

struct Curve<'a> {
    kind: &'a str,
    base: f64,
    space: Option<&'a str>,
    fallback: Json,
}

impl Curve<'_> {
    fn through(&self, input: &Json, mut stops: Vec<(&Json, Json)>) -> Result<Json, String> {
        stops.dedup_by(|later, earlier| later.0 == earlier.0);
        let pairs = stops.into_iter().flat_map(|(stop, value)| [stop.clone(), value]);
        let mut items = match self.kind {
            "categorical" => {
                let mut items = vec![json!("match"), input.clone()];
                items.extend(pairs);
                if items[2].is_boolean() {
                    items[1] = json!(["to-string", input]);
                    items.iter_mut().skip(2).step_by(2).for_each(|it| *it = it.to_string().into());
                }
                items.push(self.fallback.clone());
                return Ok(items.into());
            }
            "interval" => [json!("step"), input.clone()].into_iter().chain(pairs.skip(1)).collect(),
            "exponential" => {
                let operator =
                    self.space.map_or("interpolate".into(), |it| format!("interpolate-{it}"));
                let start = [operator.into(), json!(["exponential", self.base]), input.clone()];
                start.into_iter().chain(pairs).collect::<Vec<Json>>()
            }
            other => {
                return Err(format!("a function of this form cannot have the type \"{other}\""));
            }
        };
        if !self.fallback.is_null() {
            let is_number = json!(["==", ["typeof", input], "number"]);
            items = vec!["case".into(), is_number, items.into(), self.fallback.clone()];
        }
        Ok(items.into())
    }
}
