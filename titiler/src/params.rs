//! A request's parameters, and the two ways in which TiTiler refuses them.

use std::borrow::Cow;
use std::fmt::Write;
use std::ops::RangeInclusive;

use serde::Serialize;
use serde_json::{Value, json};
use tilery_engine::{Error, Query};
use tilery_geo::{Crs, TileGrid};
use utoipa::ToSchema;

use crate::{Family, Titiler};

/// TiTiler's tile matrix sets that are not built in.
const UNSUPPORTED_GRIDS: [&str; 6] = [
    "CDB1GlobalGrid",
    "CanadianNAD83_LCC",
    "GNOSISGlobalGrid",
    "LINZAntarticaMapTilegrid",
    "NZTM2000Quad",
    "UTM31WGS84Quad",
];

/// Why a request fails.
#[derive(Debug)]
pub enum RequestError {
    /// A parameter is missing, or not of its type.
    Invalid(Box<Issue>),
    /// A mosaic has no file there, which is no error.
    NoContent,
    /// Anything else.
    Failed(Error),
}

impl From<Error> for RequestError {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// What is wrong with one parameter.
#[derive(Debug, Serialize, ToSchema)]
#[schema(as = CogIssue)]
pub struct Issue {
    /// The name that Pydantic has for this kind of fault.
    #[serde(rename = "type")]
    kind: String,
    /// `query`, `path` or `body`, the parameter's name, and the index of a repeated one.
    loc: Vec<Value>,
    msg: String,
    input: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    ctx: Option<Value>,
}

/// One parameter's text.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Param<'a> {
    /// `query` or `path`.
    location: &'static str,
    pub(crate) name: &'a str,
    index: Option<usize>,
    pub(crate) text: &'a str,
}

impl<'a> Param<'a> {
    pub(crate) fn in_path(name: &'a str, text: &'a str) -> Self {
        Self { location: "path", name, index: None, text }
    }

    fn refuse(self, kind: &str, msg: String, ctx: Option<Value>) -> RequestError {
        let loc = [self.location.into(), self.name.into()].into_iter();
        let loc = loc.chain(self.index.map(Value::from)).collect();
        let input = self.text.into();
        RequestError::Invalid(Box::new(Issue { kind: kind.into(), loc, msg, input, ctx }))
    }

    pub(crate) fn malformed(self, cause: impl std::fmt::Display) -> RequestError {
        Self { index: None, ..self }.refuse(
            "value_error",
            cause.to_string(),
            Some(json!({"error": {}})),
        )
    }

    pub(crate) fn mismatch(self, pattern: &str) -> RequestError {
        let msg = format!("it must have the form {pattern}");
        self.refuse("string_pattern_mismatch", msg, Some(json!({"pattern": pattern})))
    }

    /// Refuses a value that is none of the `options`. `kind` is `enum` or `literal_error`.
    pub(crate) fn not_among(self, kind: &str, options: &[&str]) -> RequestError {
        let options = options.join(", ");
        self.refuse(
            kind,
            format!("it must be one of {options}"),
            Some(json!({"expected": options})),
        )
    }

    /// Refuses a value that TiTiler accepts but Tilery does not.
    pub(crate) fn unsupported(self, offered: &[&str]) -> RequestError {
        let cause = format!("\"{}\" is not supported; use {}", self.text, offered.join(", "));
        Error::parameter(self.name, cause).into()
    }

    pub(crate) fn choice(
        self,
        offered: &[&str],
        unsupported: &[&str],
    ) -> Result<&'a str, RequestError> {
        match self.text {
            text if offered.contains(&text) => Ok(text),
            text if unsupported.contains(&text) => Err(self.unsupported(offered)),
            _ => Err(self.not_among("literal_error", offered)),
        }
    }

    /// Parses an integer, saturating at the limits of `i64`.
    pub(crate) fn integer(self) -> Result<i64, RequestError> {
        let number = self.text.trim().parse::<f64>().ok().filter(|number| number.fract() == 0.0);
        let refusal = || self.refuse("int_parsing", "it must be a whole number".into(), None);
        number.map(|number| number as i64).ok_or_else(refusal)
    }

    pub(crate) fn within(self, range: RangeInclusive<i64>) -> Result<u64, RequestError> {
        let (below, max) = (range.start() - 1, *range.end());
        match self.integer()? {
            number if number <= below => Err(self.not_above(below)),
            number if number > max => {
                let msg = format!("it must be at most {max}");
                Err(self.refuse("less_than_equal", msg, Some(json!({"le": max}))))
            }
            number => Ok(number as u64),
        }
    }

    pub(crate) fn not_above(self, bound: i64) -> RequestError {
        self.refuse("greater_than", format!("it must exceed {bound}"), Some(json!({"gt": bound})))
    }

    pub(crate) fn positive(self) -> Result<u64, RequestError> {
        self.within(1..=i64::MAX)
    }

    pub(crate) fn number(self) -> Result<f64, RequestError> {
        let number = self.text.trim().parse().ok().filter(|number: &f64| number.is_finite());
        number.ok_or_else(|| self.refuse("float_parsing", "it must be a number".into(), None))
    }

    /// Parses finite numbers that are separated by commas.
    pub(crate) fn numbers(self) -> Option<Vec<f64>> {
        let items = self.text.trim_matches(['[', ']']).split(',');
        items.map(|text| Param { text, ..self }.number().ok()).collect()
    }

    pub(crate) fn boolean(self) -> Result<bool, RequestError> {
        match &*self.text.to_ascii_lowercase() {
            "true" | "t" | "yes" | "y" | "on" | "1" => Ok(true),
            "false" | "f" | "no" | "n" | "off" | "0" => Ok(false),
            _ => Err(self.refuse("bool_parsing", "it must be true or false".into(), None)),
        }
    }

    pub(crate) fn crs(self) -> Result<Crs, RequestError> {
        Crs::parse(self.text).map_err(|error| self.malformed(error))
    }
}

impl RequestError {
    fn about(loc: &[&str], kind: &str, msg: String) -> Self {
        let (kind, loc) = (kind.into(), loc.iter().map(|&part| part.into()).collect());
        Self::Invalid(Box::new(Issue { kind, loc, msg, input: Value::Null, ctx: None }))
    }

    pub(crate) fn of_body(cause: impl std::fmt::Display) -> Self {
        Self::about(&["body"], "value_error", cause.to_string())
    }
}

/// A query, decoded. Names that TiTiler does not know are ignored, as they are there.
#[derive(Debug)]
pub struct QueryParams<'a> {
    pairs: Vec<(Cow<'a, str>, Cow<'a, str>)>,
    /// The routes that the request is for.
    pub family: Family,
}

impl<'a> QueryParams<'a> {
    /// Decodes a query.
    pub fn new(query: Query<'a>, family: Family) -> Self {
        Self { pairs: query.pairs().collect(), family }
    }

    /// The path or URL of the file.
    pub fn url(&self) -> Result<&str, RequestError> {
        self.required("url")
    }

    pub(crate) fn required<'b>(&'b self, name: &'b str) -> Result<&'b str, RequestError> {
        let missing = || RequestError::about(&["query", name], "missing", "it is required".into());
        self.last(name).map(|param| param.text).ok_or_else(missing)
    }

    /// The same request to `/cog`, for one file of an item or of a mosaic.
    pub(crate) fn for_file(&self, url: String) -> Self {
        let pairs = self.pairs.iter().cloned().chain([("url".into(), url.into())]);
        Self { pairs: pairs.collect(), family: Family::Cog }
    }

    /// The same request with these in place of its `bidx` and `expression`.
    pub(crate) fn with_bands(&self, bands: &[(&'static str, String)]) -> Self {
        let kept = self.pairs.iter().filter(|(name, _)| name != "bidx" && name != "expression");
        let added = bands.iter().map(|(name, text)| (Cow::from(*name), Cow::from(text.clone())));
        Self { pairs: kept.cloned().chain(added).collect(), family: self.family }
    }

    /// Refuses a request for a document as anything but JSON.
    pub fn check_json(&self) -> Result<(), RequestError> {
        self.get("f", |param| param.choice(&["json"], &["html"])).map(drop)
    }

    pub(crate) fn all<'b>(&'b self, name: &'b str) -> impl Iterator<Item = Param<'b>> {
        let pairs = self.pairs.iter().filter(move |(key, _)| key == name).enumerate();
        pairs.map(move |(index, (_, text))| Param {
            location: "query",
            name,
            index: Some(index),
            text,
        })
    }

    pub(crate) fn last<'b>(&'b self, name: &'b str) -> Option<Param<'b>> {
        self.all(name).last().map(|param| Param { index: None, ..param })
    }

    pub(crate) fn get<'b, T>(
        &'b self,
        name: &'b str,
        parse: impl FnOnce(Param<'b>) -> Result<T, RequestError>,
    ) -> Result<Option<T>, RequestError> {
        self.last(name).map(parse).transpose()
    }

    /// The parameters with these names.
    pub(crate) fn only(&self, names: &[&str]) -> Self {
        let pairs = self.pairs.iter().filter(|(name, _)| names.contains(&&**name));
        Self { pairs: pairs.cloned().collect(), family: self.family }
    }

    /// A key for a layer's style cache, from a `variant` and the parameters with these names.
    pub(crate) fn key(&self, variant: u8, names: &[&str]) -> String {
        let mut key = String::from_iter(['#', char::from(variant)]);
        for (name, text) in self.pairs.iter().filter(|(name, _)| names.contains(&&**name)) {
            // The length keeps a value from passing for further parameters.
            write!(key, "{name}={}:{text}", text.len()).ok();
        }
        key
    }
}

impl Titiler {
    /// The tile matrix set that a path names.
    pub fn grid(&self, id: &str) -> Result<&TileGrid, RequestError> {
        self.engine.tile_matrix_set(id).map_err(|error| {
            match Param::in_path("tileMatrixSetId", id) {
                param if UNSUPPORTED_GRIDS.contains(&id) => {
                    Error::parameter(param.name, format!("{error}; --grid adds others")).into()
                }
                param => {
                    let known: Vec<_> =
                        self.engine.tile_matrix_sets().iter().map(TileGrid::id).collect();
                    param.not_among("literal_error", &known)
                }
            }
        })
    }
}
