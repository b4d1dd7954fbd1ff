//! Searches a STAC API: builds the requests, and follows the pages of the answer.

use std::ops::Range;

use chrono::{DateTime, SecondsFormat};
use serde::{Deserialize, Serialize};
use serde_json::{Number, Value as Json, json};
use tilery_geo::Bounds;
use url::Url;

use super::assets::Object;
use super::document::{Document, Link, Parent};
use super::item::add_items;
use crate::builder::Builder;
use crate::error::{CatalogError, Result};
use crate::format::json_text;
use crate::{Catalog, Reader, resolve};

/// Items asked for in one page. Some servers fail on larger pages of large items.
const PAGE_ITEMS: usize = 100;
/// RFC 3339 has years of four digits.
const YEARS: Range<i64> = -62_135_596_800..253_402_300_799;

/// A STAC API, as its landing page describes it.
#[derive(Clone, Debug)]
pub struct Api {
    search_url: String,
    takes_post: bool,
    conforms_to: Vec<String>,
}

/// The parameters of a search that a layer's definition fixes, as STAC API names them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = StacSearch)]
pub struct Search {
    /// The ids of collections.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub collections: Vec<String>,
    /// The ids of items.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ids: Vec<String>,
    /// West, south, east and north, in degrees.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schema(value_type = Vec<f64>)]
    pub bbox: Vec<Number>,
    /// A date or a range of dates.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub datetime: Option<String>,
    /// A condition in CQL2: an object of its JSON encoding, or a string of its text encoding.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<serde_json::Value>)]
    pub filter: Option<Json>,
    /// Conditions of the query extension.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    pub query: Option<Object>,
}

/// One request to an API.
#[derive(Clone, PartialEq, Eq)]
pub struct Request {
    /// The URL, which has not been checked against `--allow`.
    pub url: String,
    /// The JSON to post. `None` for a GET request.
    pub body: Option<Object>,
}

/// The result of a search.
#[derive(Debug)]
pub struct Found {
    /// The items, latest first if [`Api::sorts`].
    pub catalog: Catalog,
    /// Whether these are all that match.
    pub is_complete: bool,
}

impl Search {
    /// The footprint that `bbox` gives, if there is one.
    pub fn bounds(&self) -> Result<Option<Bounds>> {
        let bbox: Vec<_> = self.bbox.iter().filter_map(Number::as_f64).collect();
        let bounds = (!bbox.is_empty()).then(|| super::footprint(&bbox)).transpose();
        bounds.map_err(|cause| CatalogError::Invalid(format!("\"search\": {cause}")))
    }

    /// The filter, unless it is empty.
    fn filter(&self) -> Option<&Json> {
        self.filter.as_ref().filter(|filter| **filter != json!({}) && **filter != json!(""))
    }
}

impl Api {
    /// The API of a catalog that has conformance classes and a link for searching.
    pub(crate) fn of_landing_page(page: &Parent, base: Option<&str>) -> Option<Self> {
        let links = || page.links.iter().filter(|link| link.is("search"));
        let post = links().find(|link| is_post(link));
        let link = post.or_else(|| links().next()).filter(|_| !page.conforms_to.is_empty())?;
        Some(Self {
            search_url: resolve(base, link.href.as_ref()?).ok()?.into_owned(),
            takes_post: post.is_some(),
            conforms_to: page.conforms_to.clone(),
        })
    }

    fn has_extension(&self, name: &str) -> bool {
        let ending = format!("/item-search#{name}");
        self.conforms_to.iter().any(|class| class.contains(&ending))
    }

    /// Whether the API returns the latest items first, as it is asked to.
    pub fn sorts(&self) -> bool {
        self.has_extension("sort")
    }

    /// The request for a collection's description, whose answer [`Self::extent`] reads.
    pub fn collection_request(&self, id: &str) -> Option<Request> {
        let mut url = Url::parse(&self.search_url).ok()?;
        url.path_segments_mut().ok()?.pop_if_empty().pop().extend(["collections", id]);
        Some(Request { url: url.into(), body: None })
    }

    /// The bounding box of all the items of a collection, if its description has a usable one.
    pub fn extent(collection: &[u8]) -> Option<Bounds> {
        let collection: Json = serde_json::from_str(&json_text(collection).ok()?).ok()?;
        let bbox = collection["extent"]["spatial"]["bbox"][0].as_array()?.iter();
        super::footprint(&bbox.filter_map(Json::as_f64).collect::<Vec<_>>()).ok()
    }

    /// Refuses the conditions that the API does not know, since it would ignore them.
    pub fn check(&self, search: &Search) -> Result<()> {
        let given = [("filter", search.filter().is_some()), ("query", search.query.is_some())];
        match given.iter().find(|(name, is_given)| *is_given && !self.has_extension(name)) {
            None => Ok(()),
            Some((name, _)) => Err(CatalogError::Invalid(format!(
                "the STAC API does not have the {name} extension; take \"{name}\" out of \
                 \"search\", and use the filter parameter of the layer's requests"
            ))),
        }
    }

    /// Finds up to `max_items` items in a window and a time, which stand for those of `search`.
    /// `send` makes a request, and returns the body of its response.
    pub fn search<E: From<CatalogError>>(
        &self,
        search: &Search,
        (window, time): (Option<Bounds>, Option<Range<i64>>),
        (reader, max_items): (Reader<'_>, usize),
        send: impl Fn(&Request) -> Result<Vec<u8>, E>,
    ) -> Result<Found, E> {
        let mut builder = Builder::new(reader.limits, reader.lease);
        // One item more than is wanted shows whether there are more.
        let parameters = self.parameters(search, window, time, PAGE_ITEMS.min(max_items + 1));
        let (mut next, mut count) = (Some(self.first_request(search, parameters)?), 0);
        while let Some(request) = next.take_if(|_| count <= max_items) {
            let page = builder.records.admit(send(&request)?).map_err(CatalogError::from)?;
            let text = json_text(&page)?;
            let Ok(Document::Items { items, next: link, .. }) = Document::parse(&text) else {
                let cause = "the STAC API answered a search with something other than items";
                return Err(CatalogError::Invalid(cause.into()).into());
            };
            let wanted = &items[..items.len().min(max_items - count)];
            add_items(wanted, Some(&request.url), None, &mut builder)?;
            builder.records.release(page.len());
            count += items.len();
            // Some servers link to a next page until one is empty.
            next = link.filter(|_| !items.is_empty()).map(|link| request.next(link)).transpose()?;
        }
        Ok(Found { catalog: builder.finish()?, is_complete: count <= max_items })
    }

    fn parameters(
        &self,
        search: &Search,
        window: Option<Bounds>,
        time: Option<Range<i64>>,
        limit: usize,
    ) -> Object {
        let list = |ids: &[String]| (!ids.is_empty()).then(|| json!(ids));
        let language = |filter: &Json| if filter.is_string() { "cql2-text" } else { "cql2-json" };
        let parameters = [
            ("limit", Some(limit.into())),
            ("collections", list(&search.collections)),
            ("ids", list(&search.ids)),
            ("bbox", window.map(|it| json!([it.west, it.south, it.east, it.north]))),
            ("datetime", time.and_then(interval).map(Json::String)),
            ("filter", search.filter().cloned()),
            ("filter-lang", search.filter().map(|filter| language(filter).into())),
            ("query", search.query.clone().map(Json::Object)),
            (
                "sortby",
                self.sorts()
                    .then(|| json!([{"field": "properties.datetime", "direction": "desc"}])),
            ),
        ];
        parameters.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect()
    }

    fn first_request(&self, search: &Search, parameters: Object) -> Result<Request> {
        // Servers take CQL2's text encoding only in a URL.
        if self.takes_post && !search.filter().is_some_and(Json::is_string) {
            return Ok(Request { url: self.search_url.clone(), body: Some(parameters) });
        }
        let mut url = Url::parse(&self.search_url).map_err(|error| {
            CatalogError::Invalid(format!("the STAC API's search link is no URL: {error}"))
        })?;
        let plain = |value: &Json| value.as_str().map_or_else(|| value.to_string(), Into::into);
        url.query_pairs_mut().extend_pairs(parameters.iter().map(|(name, value)| match value {
            _ if name == "sortby" => (name, "-properties.datetime".into()),
            Json::Array(list) => (name, list.iter().map(plain).collect::<Vec<_>>().join(",")),
            other => (name, plain(other)),
        }));
        Ok(Request { url: url.into(), body: None })
    }
}

impl Request {
    /// The request for the page that the answer to this one links to.
    fn next(&self, link: Link) -> Result<Self> {
        let url = resolve(Some(&self.url), link.href.as_deref().unwrap_or_default());
        let url = url.map_err(CatalogError::Invalid)?.into_owned();
        let body = is_post(&link).then(|| match link.body {
            Some(body) if link.merge != Some(true) => body,
            more => self.body.clone().into_iter().chain(more).flatten().collect(),
        });
        Ok(Self { url, body })
    }
}

fn is_post(link: &Link) -> bool {
    link.method.as_ref().is_some_and(|method| method.eq_ignore_ascii_case("POST"))
}

/// A time as STAC API's interval, which includes its end. `None` if both ends are open.
fn interval(time: Range<i64>) -> Option<String> {
    let side = |seconds: i64, nanoseconds| {
        let time =
            DateTime::from_timestamp(seconds, nanoseconds).filter(|_| YEARS.contains(&seconds));
        time.map_or("..".into(), |time| time.to_rfc3339_opts(SecondsFormat::AutoSi, true))
    };
    let (start, end) = (side(time.start, 0), side(time.end.saturating_sub(1), 999_999_000));
    Some(format!("{start}/{end}")).filter(|text| text != "../..")
}
