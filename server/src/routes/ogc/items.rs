//! OGC API - Features: a collection's features in pages, or one by its id.

use actix_web::{HttpRequest, HttpResponse};
use percent_encoding::utf8_percent_encode;
use serde_json::json;
use tilery_engine::{Accepted, Error, PageRange, Query, Style, StyleUse};
use tilery_geo::Crs;

use super::documents::{Item, Items, Link};
use super::{CRS84, JSON, Links};
use crate::http::problem::Problem;
use crate::routes::forwarded_query::{ESCAPED, ForwardedQuery};
use crate::routes::ows::{in_axis_order, is_northing_first};
use crate::routes::{Reply, State, numbers, run_blocking};

pub(super) const GEOJSON: &str = "application/geo+json";
pub(in crate::routes) const DEFAULT_LIMIT: u64 = 10;
const MAX_LIMIT: u64 = 10_000;
const PAGE_PARAMETERS: &[&str] =
    &["f", "crs", "limit", "offset", "cursor", "bbox", "bbox-crs", "datetime", "datetime_field"];
/// A bounding box may be a point or a line, and is then widened by this much of its CRS's unit.
const MIN_SIDE: f64 = 1e-8;

/// A CRS as a request names it.
struct NamedCrs {
    crs: Crs,
    uri: String,
    is_northing_first: bool,
}

impl NamedCrs {
    fn of_parameter(query: Query<'_>, parameter: &str) -> Result<Self, Error> {
        let text = query.get(parameter).unwrap_or_else(|| CRS84.into());
        let crs = Crs::parse(&text).map_err(|error| Error::parameter(parameter, error))?;
        let is_northing_first = is_northing_first(&text, &crs);
        let uri = match crs_uri(&crs) {
            _ if crs == Crs::wgs84() && !is_northing_first => CRS84.into(),
            Some(uri) if is_northing_first == crs.is_northing_first() => uri,
            _ => {
                let cause = "it must be a code, such as http://www.opengis.net/def/crs/EPSG/0/3857";
                return Err(Error::parameter(parameter, cause));
            }
        };
        Ok(Self { crs, uri, is_northing_first })
    }

    fn respond(&self, body: Vec<u8>) -> HttpResponse {
        let header = ("content-crs", format!("<{}>", self.uri));
        HttpResponse::Ok().insert_header(header).content_type(GEOJSON).body(body)
    }
}

/// The URI of a CRS that has a code.
pub(super) fn crs_uri(crs: &Crs) -> Option<String> {
    let (authority, code) = crs.authority_code()?;
    Some(format!("http://www.opengis.net/def/crs/{authority}/0/{code}"))
}

/// A page of a vector layer's features, in the order of their source.
///
/// The link `next` leads to the following page.
#[utoipa::path(
    get, path = "/ogc/collections/{collectionId}/items", tag = "OGC API", operation_id = "ogc_items",
    params(
        ("limit" = Option<u64>, Query, minimum = 1, maximum = 10000, description = "The most features; 10 by default"),
        ("offset" = Option<u64>, Query, description = "How many matching features to skip"),
        ("cursor" = Option<String>, Query, description = "Where the page starts, as the link `next` gives it"),
        ("bbox" = Option<String>, Query, description = "`minx,miny,maxx,maxy`: only the features that touch it"),
        ("bbox-crs" = Option<String>, Query, description = "The CRS of `bbox`, with its own axis order; CRS84 by default"),
        ("crs" = Option<String>, Query, description = "The CRS of the geometry, with its own axis order; CRS84 by default"),
        ("datetime_field" = Option<String>, Query, description = "The field that `datetime` tests; by default the first that holds dates"),
        Style,
    ),
    responses((status = 200, description = "The features", body = Items, content_type = "application/geo+json")),
)]
pub(super) async fn page(request: &HttpRequest, state: &State, id: &str) -> Reply {
    let (engine, query) = (&state.engine, Query(request.query_string()));
    check(query, PAGE_PARAMETERS)?;
    let (named, bbox) = (NamedCrs::of_parameter(query, "crs")?, bounding_box(query)?);
    let range = PageRange {
        cursor: integer(query, "cursor", 0)?.unwrap_or(0),
        offset: query.integer("offset", 0.0..=1e15)?.map_or(0, |offset| offset as usize),
        limit: integer(query, "limit", 1)?.unwrap_or(DEFAULT_LIMIT).min(MAX_LIMIT) as usize,
    };
    let layer = state.catalog(request).layer(id).await?;
    layer.check_prefixes(query)?;
    let _permit = engine.admit_long_request()?;
    let page = layer.feature_page(engine.services(), (bbox, range), query).await?;

    let (base, collection) = (state.base(request), format!("/ogc/collections/{}", layer.id()));
    let (links, path) =
        (Links { base, style: ForwardedQuery::of(query, &[]) }, format!("{collection}/items"));
    let next = page.next.map(|PageRange { cursor, offset, .. }| {
        let mut query = ForwardedQuery::of(query, &["cursor", "offset"]);
        if offset > 0 {
            query = query.with("offset", &offset.to_string());
        }
        links.plain("next", &query.with("cursor", &cursor.to_string()).after(&path))
    });
    let pages = [links.styled("self", &path)].into_iter().chain(next).map(of_features);
    let links: Vec<_> = pages.chain([links.plain("collection", &collection)]).collect();
    let write = move || {
        let matched = page.matched.map(|count| format!(r#""numberMatched":{count},"#));
        let mut body = format!(
            r#"{{"type":"FeatureCollection",{}"numberReturned":{},"links":{},"features":["#,
            matched.unwrap_or_default(),
            page.count(),
            json!(links)
        )
        .into_bytes();
        page.write((&named.crs, named.is_northing_first), &mut body)?;
        body.extend_from_slice(b"\n]}\n");
        Ok::<_, Error>((named, body))
    };
    let (named, body) = run_blocking(write).await??;
    Ok(named.respond(body))
}

/// One feature of a vector layer.
#[utoipa::path(
    get, path = "/ogc/collections/{collectionId}/items/{featureId}", tag = "OGC API", operation_id = "ogc_item",
    params(
        ("featureId" = String, Path, description = "The feature's id"),
        ("crs" = Option<String>, Query, description = "The CRS of the geometry, with its own axis order; CRS84 by default"),
        Style,
    ),
    responses((status = 200, description = "The feature", body = Item, content_type = "application/geo+json")),
)]
pub(super) async fn feature(
    request: &HttpRequest,
    state: &State,
    id: &str,
    feature: &str,
) -> Reply {
    let (engine, query) = (&state.engine, Query(request.query_string()));
    check(query, &PAGE_PARAMETERS[..2])?;
    let named = NamedCrs::of_parameter(query, "crs")?;
    let layer = state.catalog(request).layer(id).await?;
    layer.check_prefixes(query)?;
    let _permit = engine.admit_long_request()?;
    let page = layer.feature(engine.services(), feature, query).await?;

    let links = Links { base: state.base(request), style: ForwardedQuery::of(query, &[]) };
    let collection = format!("/ogc/collections/{}", layer.id());
    let path = format!("{collection}/items/{}", utf8_percent_encode(feature, ESCAPED));
    let links = [of_features(links.styled("self", &path)), links.plain("collection", &collection)];
    let write = move || {
        let mut body = Vec::new();
        page.write((&named.crs, named.is_northing_first), &mut body)?;
        // The links go inside the feature's closing brace.
        body.pop();
        body.extend_from_slice(format!(",\"links\":{}}}\n", json!(links)).as_bytes());
        Ok::<_, Error>((named, body))
    };
    let (named, body) = run_blocking(write).await??;
    Ok(named.respond(body))
}

/// Marks a link as one to GeoJSON.
pub(super) fn of_features(link: Link) -> Link {
    Link { r#type: GEOJSON, ..link }
}

/// Refuses any parameter that the route does not take, as the standard demands.
fn check(query: Query<'_>, route: &[&str]) -> Result<(), Error> {
    let accepted = Accepted { style: StyleUse::Features, route };
    accepted.check(query)?;
    // `_` is the usual cache buster.
    let is_known = |name: &str| accepted.takes(name) || matches!(name, "_" | "access_token");
    if let Some((name, _)) = query.pairs().find(|(name, _)| !is_known(name)) {
        let cause = "there is no such parameter; to select by a field, use \"filter\"";
        return Err(Error::parameter(&name, cause));
    }
    // A `+` that a client has not encoded is a space.
    let is_json =
        |it: &String| ["json", "geojson", JSON, GEOJSON].contains(&&*it.replace(' ', "+"));
    match query.get("f").filter(|format| !is_json(format)) {
        Some(other) => Err(Error::parameter("f", format_args!("\"{other}\" is not json"))),
        None => Ok(()),
    }
}

/// An integer of all 64 bits, from `min` on.
fn integer(query: Query<'_>, name: &str, min: u64) -> Result<Option<u64>, Error> {
    let parse = |text: String| {
        text.parse().ok().filter(|&number| number >= min).ok_or_else(|| {
            Error::parameter(name, format_args!("\"{text}\" is not a whole number from {min}"))
        })
    };
    query.get(name).map(parse).transpose()
}

/// `bbox` as west, south, east and north, and its CRS. Heights are dropped, since features have none.
fn bounding_box(query: Query<'_>) -> Result<Option<([f64; 4], Crs)>, Problem> {
    let named = NamedCrs::of_parameter(query, "bbox-crs")?;
    let Some(text) = query.get("bbox") else { return Ok(None) };
    let sent = match numbers(&text, "") {
        Ok([a, b, _, c, d, _]) => [a, b, c, d],
        Err(_) => numbers(&text, "a bbox: minx,miny,maxx,maxy")?,
    };
    let [west, south, east, north] = in_axis_order(sent, named.is_northing_first);
    let widened = |min: f64, max: f64| if min == max { max + MIN_SIDE } else { max };
    Ok(Some(([west, south, widened(west, east), widened(south, north)], named.crs)))
}
