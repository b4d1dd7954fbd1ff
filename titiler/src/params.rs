//! A request's parameters, and the two ways in which TiTiler refuses them.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use serde::Serialize;
use serde_json::{Value, json};
use tilery_engine::{Error, Query};
use tilery_geo::{Crs, TileGrid};
use utoipa::ToSchema;

use crate::Titiler;

/// TiTiler's other grids.
const LACKING_GRIDS: [&str; 6] = [
    "CDB1GlobalGrid",
    "CanadianNAD83_LCC",
    "GNOSISGlobalGrid",
    "LINZAntarticaMapTilegrid",
    "NZTM2000Quad",
    "UTM31WGS84Quad",
];

/// Why a request is not met.
#[derive(Debug)]
pub enum RequestError {
    /// A parameter is missing, or not of its type.
    Invalid(Box<Issue>),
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
    place: &'static str,
    pub(crate) name: &'a str,
    index: Option<usize>,
    pub(crate) text: &'a str,
}

impl<'a> Param<'a> {
    pub(crate) fn in_path(name: &'a str, text: &'a str) -> Self {
        Self { place: "path", name, index: None, text }
    }

    fn refuse(self, kind: &str, msg: String, ctx: Option<Value>) -> RequestError {
        let loc = [self.place.into(), self.name.into()].into_iter();
        let loc = loc.chain(self.index.map(Value::from)).collect();
        let input = self.text.into();
        RequestError::Invalid(Box::new(Issue { kind: kind.into(), loc, msg, input, ctx }))
    }

    pub(crate) fn malformed(self, cause: impl std::fmt::Display) -> RequestError {
        let whole = Self { index: None, ..self };
        whole.refuse("value_error", cause.to_string(), Some(json!({"error": {}})))
    }

    pub(crate) fn unlike(self, pattern: &str) -> RequestError {
        let msg = format!("it must have the form {pattern}");
        self.refuse("string_pattern_mismatch", msg, Some(json!({"pattern": pattern})))
    }

    /// `kind` is `enum` or `literal_error`.
    pub(crate) fn not_among(self, kind: &str, options: &[&str]) -> RequestError {
        let options = options.join(", ");
        self.refuse(
            kind,
            format!("it must be one of {options}"),
            Some(json!({"expected": options})),
        )
    }

    /// It is valid for TiTiler, but not here.
    pub(crate) fn lacking(self, offered: &[&str]) -> RequestError {
        let cause = format!("\"{}\" is not supported; use {}", self.text, offered.join(", "));
        Error::parameter(self.name, cause).into()
    }

    pub(crate) fn choice(
        self,
        offered: &[&str],
        lacking: &[&str],
    ) -> Result<&'a str, RequestError> {
        match self.text {
            text if offered.contains(&text) => Ok(text),
            text if lacking.contains(&text) => Err(self.lacking(offered)),
            _ => Err(self.not_among("literal_error", offered)),
        }
    }

    /// One too large to hold is as good as the largest.
    pub(crate) fn whole(self) -> Result<i64, RequestError> {
        let number = self.text.trim().parse::<f64>().ok().filter(|own| own.fract() == 0.0);
        let refusal = || self.refuse("int_parsing", "it must be a whole number".into(), None);
        number.map(|own| own as i64).ok_or_else(refusal)
    }

    pub(crate) fn within(self, range: RangeInclusive<i64>) -> Result<u64, RequestError> {
        let (below, most) = (range.start() - 1, *range.end());
        match self.whole()? {
            number if number <= below => Err(self.not_above(below)),
            number if number > most => {
                let msg = format!("it must be at most {most}");
                Err(self.refuse("less_than_equal", msg, Some(json!({"le": most}))))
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
        let number = self.text.trim().parse().ok().filter(|own: &f64| own.is_finite());
        number.ok_or_else(|| self.refuse("float_parsing", "it must be a number".into(), None))
    }

    /// Finite numbers between commas.
    pub(crate) fn numbers(self) -> Option<Vec<f64>> {
        let items = self.text.trim_matches(['[', ']']).split(',');
        items.map(|text| Param { text, ..self }.number().ok()).collect()
    }

    pub(crate) fn switch(self) -> Result<bool, RequestError> {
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
        let (kind, loc) = (kind.into(), loc.iter().map(|&own| own.into()).collect());
        Self::Invalid(Box::new(Issue { kind, loc, msg, input: Value::Null, ctx: None }))
    }

    pub(crate) fn of_body(cause: impl std::fmt::Display) -> Self {
        Self::about(&["body"], "value_error", cause.to_string())
    }
}

/// A query, decoded. Names that TiTiler does not know are ignored, as they are there.
#[derive(Debug)]
pub struct QueryParams<'a>(Vec<(Cow<'a, str>, Cow<'a, str>)>);

impl<'a> QueryParams<'a> {
    /// Decodes a query.
    pub fn new(query: Query<'a>) -> Self {
        Self(query.pairs().collect())
    }

    /// The address of the file.
    pub fn url(&self) -> Result<&str, RequestError> {
        let missing = || RequestError::about(&["query", "url"], "missing", "it is required".into());
        self.last("url").map(|given| given.text).ok_or_else(missing)
    }

    /// Refuses a request for a document as anything but JSON.
    pub fn check_json(&self) -> Result<(), RequestError> {
        self.get("f", |given| given.choice(&["json"], &["html"])).map(drop)
    }

    pub(crate) fn all<'b>(&'b self, name: &'b str) -> impl Iterator<Item = Param<'b>> {
        let own = self.0.iter().filter(move |(own, _)| own == name).enumerate();
        own.map(move |(index, (_, text))| Param { place: "query", name, index: Some(index), text })
    }

    pub(crate) fn last<'b>(&'b self, name: &'b str) -> Option<Param<'b>> {
        self.all(name).last().map(|given| Param { index: None, ..given })
    }

    pub(crate) fn get<'b, T>(
        &'b self,
        name: &'b str,
        parse: impl FnOnce(Param<'b>) -> Result<T, RequestError>,
    ) -> Result<Option<T>, RequestError> {
        self.last(name).map(parse).transpose()
    }

    /// Those with some names, as a query of their own.
    pub(crate) fn only(&self, names: &[&str]) -> String {
        let own = self.0.iter().filter(|(name, _)| names.contains(&&**name));
        form_urlencoded::Serializer::new(String::new()).extend_pairs(own).finish()
    }
}

impl Titiler {
    /// The grid that a path names.
    pub fn grid(&self, id: &str) -> Result<&TileGrid, RequestError> {
        self.engine.grid(id).map_err(|error| match Param::in_path("tileMatrixSetId", id) {
            given if LACKING_GRIDS.contains(&id) => {
                Error::parameter(given.name, format!("{error}; --grid adds others")).into()
            }
            given => {
                let known: Vec<_> = self.engine.grids().iter().map(TileGrid::id).collect();
                given.not_among("literal_error", &known)
            }
        })
    }
}
