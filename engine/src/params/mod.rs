//! Rendering parameters as strings: read from a query or a saved style, merged, and parsed one by
//! one.

mod accepted;
mod foreign;
mod format;
mod names;
mod query;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde_json::Value;
use tilery_render::{Blend, Terrain};

pub use self::accepted::{Accepted, StyleUse};
pub use self::format::Format;
use self::names::{ALTERNATIVES, require_name, suggestion};
pub(crate) use self::names::{
    FOR_ALL_RENDERED, FOR_CONTOURS, FOR_CUBES, FOR_DATA, FOR_DRAWING, FOR_LABELS, FOR_OVERLAYS,
    FOR_RASTERS, FOR_SCENES, FOR_VECTORS, REPEATABLE, SIDE_FILTERS, parameter_name,
    parameter_names,
};
pub use self::query::Query;
pub(crate) use self::query::number_within;
use crate::Error;
use crate::cache_key::{CacheKey, KeyField};

/// The unparsed values of each rendering parameter. A name with no values clears a saved one.
#[derive(Clone, Debug, Default)]
pub struct Parameters(BTreeMap<&'static str, Vec<String>>);

impl Parameters {
    /// Reads a query. Clients add names such as cache busters, so only a near miss is an error.
    pub fn from_query(query: Query<'_>) -> Result<Self, Error> {
        Self::prefixed(query, "")
    }

    /// Reads the parameters whose names follow `prefix`.
    pub(crate) fn prefixed(query: Query<'_>, prefix: &str) -> Result<Self, Error> {
        let mut parameters = Self::default();
        for (name, value) in query.pairs() {
            let is_unprefixed = |name: &&str| !name.contains('.') || parameter_name(name).is_some();
            let Some(name) = name.strip_prefix(prefix).filter(is_unprefixed) else {
                continue;
            };
            match (parameter_name(name), suggestion(name)) {
                (Some(name), _) => parameters.add(name, value.into_owned())?,
                (None, Some(meant)) => {
                    return Err(Error::BadParameter(format!(
                        "there is no parameter \"{name}\"; did you mean \"{meant}\"?"
                    )));
                }
                (None, None) => {}
            }
        }
        Ok(parameters)
    }

    /// Reads a query that a person typed, where every name must be a parameter.
    pub fn from_strict_query(query: Query<'_>, style: StyleUse) -> Result<Self, Error> {
        Accepted { style, route: &[] }.check(query)?;
        let parameters = Self::from_query(query)?;
        query.pairs().try_for_each(|(name, _)| require_name(&name).map(drop)).map(|()| parameters)
    }

    /// Reads a saved style.
    pub(crate) fn from_json(json: &[u8]) -> Result<Self, Error> {
        let invalid = |cause: &dyn std::fmt::Display| {
            Error::BadParameter(format!(
                "a style is a JSON object of rendering parameters: {cause}"
            ))
        };
        let json = tilery_config::decode_utf8(json).map_err(|cause| invalid(&cause))?;
        let object: serde_json::Map<_, _> =
            serde_json::from_str(&json).map_err(|error| invalid(&error))?;
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let mut parameters = Self::default();
        for (name, value) in object.iter().filter(|(_, value)| !value.is_null()) {
            let name = require_name(name)?;
            match value.as_array() {
                // A pair of numbers is one range.
                Some(items)
                    if matches!(name, "bidx" | "variable" | "sel")
                        || (name == "rescale" && !items.iter().any(Value::is_number)) =>
                {
                    items.iter().try_for_each(|item| parameters.add(name, text(item)))?;
                }
                Some(items) if name == "bands" => {
                    parameters.add(name, items.iter().map(text).collect::<Vec<_>>().join(","))?;
                }
                _ => parameters.add(name, text(value))?,
            }
        }
        Ok(parameters)
    }

    /// Reads the JSON object in a layer's definition.
    pub(crate) fn from_value(object: &impl serde::Serialize) -> Result<Self, Error> {
        Self::from_json(&serde_json::to_vec(object).map_err(std::io::Error::other)?)
    }

    /// The parameters as a saved style. A value that spells JSON, such as a number, becomes that.
    pub(crate) fn to_json(&self) -> Value {
        let item = |text: &String, is_name: bool| {
            serde_json::from_str(text)
                .ok()
                .filter(|value: &Value| !value.is_null() && !value.is_string() && !is_name)
                .unwrap_or_else(|| text.as_str().into())
        };
        let entry = |(name, values): (&&str, &Vec<String>)| match &values[..] {
            [one] if *name != "bidx" => (
                (*name).to_owned(),
                item(
                    one,
                    name.ends_with("_color")
                        || matches!(*name, "attribute" | "datetime" | "mask" | "variable" | "label" | "label_priority")
                        // A halo of three digits or more is a colour.
                        || (*name == "label_halo" && one.len() > 2 && !one.contains('.')),
                ),
            ),
            [] => ((*name).to_owned(), "".into()),
            many => ((*name).to_owned(), many.iter().map(|text| item(text, false)).collect()),
        };
        // An empty side filter says that the layer's saved filter does not apply.
        let kept = self
            .0
            .iter()
            .filter(|(name, values)| !values.is_empty() || SIDE_FILTERS.contains(name));
        Value::Object(kept.map(entry).collect())
    }

    /// The parameters as a query string.
    pub(crate) fn to_query(&self) -> String {
        let mut query = form_urlencoded::Serializer::new(String::new());
        for (name, values) in &self.0 {
            let cleared = values.is_empty().then_some("");
            query.extend_pairs(
                values.iter().map(String::as_str).chain(cleared).map(|it| (name, it)),
            );
        }
        query.finish()
    }

    fn add(&mut self, name: &'static str, value: String) -> Result<(), Error> {
        match self.one(name) {
            // An empty value only clears the saved style's.
            _ if value.trim().is_empty() => drop(self.0.entry(name).or_default()),
            Some(earlier) if !REPEATABLE.contains(&name) && earlier != value.trim() => {
                return Err(Error::parameter(
                    name,
                    format_args!("it is given as both \"{earlier}\" and \"{value}\""),
                ));
            }
            Some(_) if !REPEATABLE.contains(&name) => {}
            _ => self.0.entry(name).or_default().push(value),
        }
        Ok(())
    }

    /// Merges these parameters with a saved style, whose values apply where these have none.
    pub(crate) fn over(&self, saved: &Self) -> Self {
        let has_value = |name: &str| self.one(name).is_some();
        // What a saved style computes or colours was chosen for its own variable.
        let is_other_variable =
            has_value("variable") && self.all("variable").ne(saved.all("variable"));
        let is_for_saved_variable = |name: &str| {
            ALTERNATIVES[0].contains(&name)
                || ((name == "rescale" || ALTERNATIVES[1].contains(&name))
                    && saved.has_any(&["variable", "expression", "bands"]))
        };
        let is_replaced = |name: &str| {
            (matches!(name, "algorithm_params" | "z_exaggeration" | "interval")
                && self.0.contains_key("algorithm")
                && self.one("algorithm") != saved.one("algorithm"))
                || (is_other_variable && is_for_saved_variable(name))
                || ALTERNATIVES
                    .iter()
                    .any(|group| group.contains(&name) && group.iter().any(|name| has_value(name)))
        };
        let kept = saved.0.iter().filter(|(name, _)| !is_replaced(name));
        let mut merged =
            Self(kept.chain(&self.0).map(|(name, values)| (*name, values.clone())).collect());
        // `sel` replaces the saved style's dimension by dimension.
        let dimension = |sel: &str| sel.split('=').next().unwrap_or_default().trim().to_owned();
        let is_free =
            |sel: &&str| self.all("sel").all(|requested| dimension(requested) != dimension(sel));
        for sel in saved.all("sel").filter(|_| has_value("sel")).filter(is_free) {
            merged.0.entry("sel").or_default().push(sel.into());
        }
        merged
    }

    /// The first parameter that is given a value although it is not `accepted`.
    pub(crate) fn first_refused(&self, accepted: impl Fn(&str) -> bool) -> Option<&'static str> {
        self.0.keys().copied().find(|name| self.one(name).is_some() && !accepted(name))
    }

    /// A copy with only the parameters that are `accepted`.
    pub(crate) fn filtered(&self, accepted: impl Fn(&str) -> bool) -> Self {
        let mut kept = self.clone();
        kept.0.retain(|name, _| accepted(name));
        kept
    }

    pub(crate) fn without(mut self, names: &[&str]) -> Self {
        self.0.retain(|name, _| !names.contains(name));
        self
    }

    /// The parameters with the values of `from` under the name `to`.
    pub(crate) fn renamed(mut self, from: &str, to: &'static str) -> Self {
        if let Some(values) = self.0.remove(from) {
            self.0.insert(to, values);
        }
        self
    }

    pub(crate) fn only(mut self, names: &[&str]) -> Self {
        self.0.retain(|name, _| names.contains(name));
        self
    }

    /// The blend mode and the opacity.
    pub(crate) fn blending(&self) -> Result<(Blend, f32), Error> {
        let blend = self.choice("blend", &Blend::NAMED, Blend::name)?.unwrap_or_default();
        Ok((blend, self.number("opacity", 0.0..=1.0)?.unwrap_or(1.0) as f32))
    }

    /// Whether `algorithm` asks for contour lines.
    pub(crate) fn has_contours(&self) -> bool {
        self.one("algorithm")
            .is_some_and(|name| name.eq_ignore_ascii_case(Terrain::Contours.name()))
    }

    /// Whether a parameter is present, even with an empty value.
    pub(crate) fn mentions(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub(crate) fn has_any(&self, names: &[&str]) -> bool {
        names.iter().any(|name| self.one(name).is_some())
    }

    pub(crate) fn number(
        &self,
        name: &str,
        range: RangeInclusive<f64>,
    ) -> Result<Option<f64>, Error> {
        self.one(name).map(|text| number_within(name, text, &range)).transpose()
    }

    /// A boolean parameter, which is false by default.
    pub(crate) fn boolean(&self, name: &str) -> Result<bool, Error> {
        let word = self.choice(name, &["false", "true", "0", "1"], |word| word)?;
        Ok(matches!(word, Some("true" | "1")))
    }

    pub(crate) fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0.get(name).into_iter().flatten().map(|text| text.trim())
    }

    /// A parameter's first value, trimmed.
    pub fn one(&self, name: &str) -> Option<&str> {
        self.all(name).next()
    }

    /// The option that a parameter names, in any case.
    pub(crate) fn choice<T: Copy>(
        &self,
        name: &str,
        options: &[T],
        spell: impl Fn(T) -> &'static str,
    ) -> Result<Option<T>, Error> {
        let Some(text) = self.one(name) else { return Ok(None) };
        options
            .iter()
            .copied()
            .find(|&option| spell(option).eq_ignore_ascii_case(text))
            .map(Some)
            .ok_or_else(|| {
                let known =
                    options.iter().map(|&option| spell(option)).collect::<Vec<_>>().join(", ");
                Error::parameter(name, format_args!("\"{text}\" is not one of {known}"))
            })
    }
}

/// The items of `a,b`, `[a, b]` or `(a, b)`.
pub(crate) fn list_items(text: &str) -> impl Iterator<Item = &str> {
    text.trim_matches(['[', ']', '(', ')']).split(',').map(str::trim)
}

impl KeyField for Parameters {
    fn write(&self, key: &mut CacheKey) {
        key.field(self.0.len() as u64);
        for (name, values) in &self.0 {
            key.field(name).field(&values.iter().map(String::as_str).collect::<Vec<_>>()[..]);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parse(query: &str) -> Result<Parameters, Error> {
        Parameters::from_query(Query(query))
    }

    #[test]
    fn a_request_overrides_the_saved_style() {
        for (request, saved, merged) in [
            (
                "rescale=0,5",
                "rescale=0,1&rescale=0,2&nodata=0",
                json!({"rescale": "0,5", "nodata": 0}),
            ),
            ("nodata=", "nodata=0", json!({})),
            ("left.filter=", "left.filter=n>1", json!({"left.filter": ""})),
            ("bidx=2", "expression=b1*2", json!({"bidx": [2]})),
            ("colormap_name=", "colormap={}", json!({"colormap": {}})),
            (
                "algorithm=slope",
                "algorithm=hillshade&z_exaggeration=3",
                json!({"algorithm": "slope"}),
            ),
            (
                "algorithm=slope",
                "algorithm=slope&z_exaggeration=3",
                json!({"algorithm": "slope", "z_exaggeration": 3}),
            ),
        ] {
            let result = parse(request).unwrap().over(&parse(saved).unwrap());
            assert_eq!(result.to_json(), merged, "{request} over {saved}");
        }
    }

    #[test]
    fn only_near_misses_and_contradictions_are_refused() {
        assert_eq!(
            parse("v=3&file=a&opacity=1&opacity=1").unwrap().to_json(),
            json!({"opacity": 1})
        );
        for (query, message) in
            [("rescael=0,1", "did you mean \"rescale\""), ("nodata=0&nodata=1", "both")]
        {
            assert!(parse(query).unwrap_err().to_string().contains(message), "{query}");
        }
    }

    #[test]
    fn a_saved_style_survives_json() {
        let saved = json!({"bidx": [3, 1], "rescale": ["0,1", "0,2"], "fill_color": "123456", "radius": 2.5});
        assert_eq!(Parameters::from_value(&saved).unwrap().to_json(), saved);
    }
}
