//! TiTiler's routes: `/cog`, `/colorMaps` and `/tileMatrixSets`.

mod capabilities;
mod documents;
mod failure;
mod images;
mod lists;
mod parameters;

use actix_web::http::{StatusCode, header};
use actix_web::{HttpRequest, HttpResponse, HttpResponseBuilder, web};
use tilery_engine::{Error, Query};
use tilery_titiler::QueryParams;

use self::failure::Failure;
use super::{READS, State, preflight};
use crate::http::problem::Problem;

const MAX_BODY: usize = 8 << 20;
const UNKNOWN: &str = "there is no such route; under /cog are tiles/{tileMatrixSetId}/{z}/{x}/{y}, \
    {tileMatrixSetId}/tilejson.json, info, info.geojson, point, statistics, preview, bbox, feature \
    and WMTSCapabilities.xml";

/// TiTiler ignores all unknown names. Here, other tools' names for these parameters are refused.
const MISNAMED: &[&str] = &["bidx", "expression", "nodata", "rescale", "colormap_name"];
/// Names that most tile requests have, which are spared the search for synonyms.
const USUAL: &[&str] = &["url", "tilesize", "access_token"];

type Answer = Result<HttpResponse, Failure>;

#[derive(utoipa::OpenApi)]
#[openapi(paths(
    capabilities::capabilities,
    documents::tilejson,
    documents::info,
    documents::info_feature,
    documents::point,
    documents::statistics,
    documents::feature_statistics,
    images::tile,
    images::preview,
    images::bbox,
    images::feature,
    lists::colour_maps,
    lists::colour_map,
    lists::grids,
    lists::grid,
))]
pub(super) struct Api;

#[derive(Clone, Copy)]
pub(super) enum Route<'a> {
    Tile { grid: &'a str, coord: [&'a str; 3], extension: Option<&'a str> },
    Preview(Ending<'a>),
    Bbox(&'a str, Ending<'a>),
    Feature(Ending<'a>),
    TileJson(&'a str),
    Capabilities,
    Info,
    InfoFeature,
    Point(&'a str),
    Statistics,
    ColourMaps,
    ColourMap(&'a str),
    Grids,
    Grid(&'a str),
    Unknown,
}

/// The end of an image's path.
#[derive(Clone, Copy)]
pub(super) struct Ending<'a> {
    size: Option<&'a str>,
    extension: Option<&'a str>,
}

/// A request, as every handler needs it.
struct Call<'a> {
    request: &'a HttpRequest,
    state: &'a State,
    params: QueryParams<'a>,
}

impl<'a> Route<'a> {
    /// The route, and its name in metrics and logs.
    pub(super) fn find(segments: &[&'a str]) -> Option<(Self, &'static str)> {
        Some(match *segments {
            ["cog", ref rest @ ..] => Self::of_file(rest).unwrap_or((Self::Unknown, "unknown")),
            ["colorMaps"] => (Self::ColourMaps, "color_maps"),
            ["colorMaps", name] => (Self::ColourMap(name), "color_maps"),
            ["tileMatrixSets"] => (Self::Grids, "tile_matrix_sets"),
            ["tileMatrixSets", id] => (Self::Grid(id), "tile_matrix_sets"),
            _ => return None,
        })
    }

    fn of_file(segments: &[&'a str]) -> Option<(Self, &'static str)> {
        let (&last, before) = segments.split_last()?;
        let (stem, extension) = last.rsplit_once('.').map_or((last, None), |(a, b)| (a, Some(b)));
        let [plain, sized] = [None, Some(stem)].map(|size| Ending { size, extension });
        let is_sized = extension.is_some() && stem.contains('x');
        Some(match (before, last) {
            (&["tiles", grid, z, x], _) => {
                (Self::Tile { grid, coord: [z, x, stem], extension }, "cog_tile")
            }
            ([], "WMTSCapabilities.xml") => (Self::Capabilities, "cog_wmts"),
            ([], "info") => (Self::Info, "cog_info"),
            ([], "info.geojson") => (Self::InfoFeature, "cog_info"),
            ([], "statistics") => (Self::Statistics, "cog_statistics"),
            (&[grid], "tilejson.json") => (Self::TileJson(grid), "cog_tilejson"),
            (["point"], _) if last.contains(',') => (Self::Point(last), "cog_point"),
            ([], _) if stem == "preview" => (Self::Preview(plain), "cog_preview"),
            (["preview"], _) if is_sized => (Self::Preview(sized), "cog_preview"),
            (["bbox"], _) if extension.is_some() => (Self::Bbox(stem, plain), "cog_bbox"),
            (&["bbox", bounds], _) if is_sized => (Self::Bbox(bounds, sized), "cog_bbox"),
            ([], _) if stem == "feature" => (Self::Feature(plain), "cog_feature"),
            (["feature"], _) if is_sized => (Self::Feature(sized), "cog_feature"),
            _ => return None,
        })
    }

    /// Whether the route takes a POST, which only reads: its body is a geometry.
    pub(super) fn takes_post(self) -> bool {
        matches!(self, Self::Feature(_) | Self::Statistics)
    }

    fn methods(self) -> &'static str {
        match self {
            Self::Feature(_) => "OPTIONS, POST",
            Self::Statistics => "GET, HEAD, OPTIONS, POST",
            _ => READS,
        }
    }
}

pub(super) async fn answer(
    request: &HttpRequest,
    body: web::Payload,
    state: &State,
    route: Route<'_>,
) -> super::Reply {
    let call = Call { request, state, params: QueryParams::new(Query(request.query_string())) };
    call.attempt(route, body).await.map_err(Failure::into_problem)
}

impl Call<'_> {
    async fn attempt(&self, route: Route<'_>, body: web::Payload) -> Answer {
        if self.request.method() != "OPTIONS" {
            Query(self.request.query_string()).check_synonyms(MISNAMED, USUAL)?;
        }
        match (self.request.method().as_str(), route) {
            ("GET" | "HEAD", Route::Tile { grid, coord, extension }) => {
                images::tile(self, grid, coord, extension).await
            }
            // Boxed, so that tiles do not pay for the size of the other routes' futures.
            _ => Box::pin(self.other(route, body)).await,
        }
    }

    async fn other(&self, route: Route<'_>, body: web::Payload) -> Answer {
        match (self.request.method().as_str(), route) {
            (_, Route::Unknown) => Err(Problem::new(StatusCode::NOT_FOUND, UNKNOWN).into()),
            ("OPTIONS", _) => Ok(preflight(route.methods())),
            ("POST", Route::Feature(ending)) => {
                images::feature(self, &read(body).await?, ending).await
            }
            ("POST", Route::Statistics) => {
                documents::feature_statistics(self, &read(body).await?).await
            }
            ("GET" | "HEAD", Route::Preview(ending)) => images::preview(self, ending).await,
            ("GET" | "HEAD", Route::Bbox(bounds, ending)) => {
                images::bbox(self, bounds, ending).await
            }
            ("GET" | "HEAD", Route::TileJson(grid)) => documents::tilejson(self, grid).await,
            ("GET" | "HEAD", Route::Capabilities) => capabilities::capabilities(self).await,
            ("GET" | "HEAD", Route::Info) => documents::info(self).await,
            ("GET" | "HEAD", Route::InfoFeature) => documents::info_feature(self).await,
            ("GET" | "HEAD", Route::Point(coord)) => documents::point(self, coord).await,
            ("GET" | "HEAD", Route::Statistics) => documents::statistics(self).await,
            ("GET" | "HEAD", Route::ColourMaps) => lists::colour_maps(self),
            ("GET" | "HEAD", Route::ColourMap(name)) => lists::colour_map(self, name).await,
            ("GET" | "HEAD", Route::Grids) => lists::grids(self),
            ("GET" | "HEAD", Route::Grid(id)) => lists::grid(self, id),
            _ => Err(Problem::wrong_method(route.methods()).into()),
        }
    }

    /// The start of a response that clients may cache.
    fn cacheable(&self) -> HttpResponseBuilder {
        let mut response = HttpResponse::Ok();
        response.insert_header((header::CACHE_CONTROL, self.state.cache_control.clone()));
        response
    }
}

async fn read(body: web::Payload) -> Result<web::Bytes, Problem> {
    let too_large = |_| Error::TooLarge(format!("a body may have up to {} MiB", MAX_BODY >> 20));
    let bytes = body.to_bytes_limited(MAX_BODY).await.map_err(too_large)?;
    bytes.map_err(|error| {
        error
            .as_error()
            .map_or_else(|| Problem::bad_request(error.to_string()), Problem::broken_body)
    })
}
