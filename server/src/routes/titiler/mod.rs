//! TiTiler's routes: `/cog`, `/stac`, `/mosaicjson`, `/zarr`, `/colorMaps` and `/tileMatrixSets`.

mod capabilities;
mod catalogs;
mod documents;
mod failure;
mod families;
mod images;
mod lists;
mod parameters;
mod zarr;

use actix_web::http::{StatusCode, header};
use actix_web::{HttpRequest, HttpResponse, HttpResponseBuilder, web};
use tilery_config::Right;
use tilery_engine::{Error, Query};
use tilery_titiler::{Area, DatasetPart, Family, QueryParams};

use self::failure::Failure;
pub(super) use self::families::add_shared_paths;
use super::{READS, State, preflight};
use crate::http::access::Need;
use crate::http::problem::Problem;

const MAX_BODY: usize = 8 << 20;
const UNKNOWN: &str = "there is no such route; under /cog are tiles/{tileMatrixSetId}/{z}/{x}/{y}, \
    {tileMatrixSetId}/tilejson.json, info, info.geojson, point, statistics, preview, bbox, feature \
    and WMTSCapabilities.xml; under /stac also assets and asset_statistics; under /mosaicjson only tiles, \
    tilejson.json, info, info.geojson, point, their assets and WMTSCapabilities.xml; under /zarr also \
    dataset/keys, dataset/dimensions, dataset/dict and dataset/coordinates/{name}";

/// TiTiler ignores all unknown names. Here, other tools' names for these parameters are refused.
const MISNAMED: &[&str] = &["bidx", "expression", "nodata", "rescale", "colormap_name"];
/// Names that most tile requests have, which are spared the search for synonyms.
const USUAL: &[&str] = &["url", "assets", "variable", "sel", "tilesize", "access_token"];

type Answer = Result<HttpResponse, Failure>;

#[derive(utoipa::OpenApi)]
#[openapi(paths(
    capabilities::capabilities,
    catalogs::asset_keys,
    catalogs::asset_info,
    catalogs::asset_info_feature,
    catalogs::asset_statistics,
    catalogs::mosaic_definition,
    catalogs::mosaic_info,
    catalogs::mosaic_info_feature,
    catalogs::mosaic_point,
    catalogs::mosaic_assets,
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
    zarr::dataset,
    zarr::coordinate,
))]
pub(super) struct Api;

#[derive(Clone, Copy)]
pub(super) struct Route<'a>(Family, Endpoint<'a>);

#[derive(Clone, Copy)]
enum Endpoint<'a> {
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
    AssetKeys,
    AssetStatistics,
    Definition,
    AssetsIn(Area<'a>),
    Dataset(DatasetPart<'a>),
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
        let (family, found) = match *segments {
            ["cog", ref rest @ ..] => (Family::Cog, Endpoint::of_file(rest)),
            ["stac", ref rest @ ..] => (Family::Stac, Endpoint::of_item(rest)),
            ["mosaicjson", ref rest @ ..] => (Family::Mosaic, Endpoint::of_mosaic(rest)),
            ["zarr", ref rest @ ..] => (Family::Zarr, Endpoint::of_cube(rest)),
            ["colorMaps"] => (Family::Cog, Some((Endpoint::ColourMaps, "color_maps"))),
            ["colorMaps", name] => (Family::Cog, Some((Endpoint::ColourMap(name), "color_maps"))),
            ["tileMatrixSets"] => (Family::Cog, Some((Endpoint::Grids, "tile_matrix_sets"))),
            ["tileMatrixSets", id] => (Family::Cog, Some((Endpoint::Grid(id), "tile_matrix_sets"))),
            _ => return None,
        };
        let (endpoint, name) = found.unwrap_or((Endpoint::Unknown, "unknown"));
        Some((Self(family, endpoint), name))
    }

    /// A `url` may name the file of any layer, so it needs a right to all of them.
    pub(super) fn need(self) -> Need {
        match self.1 {
            Endpoint::ColourMaps
            | Endpoint::ColourMap(_)
            | Endpoint::Grids
            | Endpoint::Grid(_)
            | Endpoint::Unknown => Need::Tiles,
            Endpoint::Tile { .. }
            | Endpoint::Preview(_)
            | Endpoint::Bbox(..)
            | Endpoint::Feature(_)
            | Endpoint::TileJson(_)
            | Endpoint::Capabilities => Need::EveryLayer(Right::Tiles),
            _ => Need::EveryLayer(Right::Data),
        }
    }

    /// Whether the route takes a POST, which only reads: its body is a geometry.
    pub(super) fn takes_post(self) -> bool {
        matches!(self.1, Endpoint::Feature(_) | Endpoint::Statistics)
    }
}

impl<'a> Endpoint<'a> {
    fn of_item(segments: &[&'a str]) -> Option<(Self, &'static str)> {
        let endpoint = match segments {
            ["assets"] => Self::AssetKeys,
            ["asset_statistics"] => Self::AssetStatistics,
            _ => Self::of_file(segments)?.0,
        };
        Some((endpoint, if matches!(endpoint, Self::Tile { .. }) { "stac_tile" } else { "stac" }))
    }

    fn of_cube(segments: &[&'a str]) -> Option<(Self, &'static str)> {
        let endpoint = match *segments {
            ["dataset", "keys"] => Self::Dataset(DatasetPart::Keys),
            ["dataset", "dimensions"] => Self::Dataset(DatasetPart::Dimensions),
            ["dataset", "dict"] => Self::Dataset(DatasetPart::Dict),
            ["dataset", "coordinates", name] => Self::Dataset(DatasetPart::Coordinate(name)),
            _ => Self::of_file(segments)?.0,
        };
        Some((endpoint, if matches!(endpoint, Self::Tile { .. }) { "zarr_tile" } else { "zarr" }))
    }

    fn of_mosaic(segments: &[&'a str]) -> Option<(Self, &'static str)> {
        let endpoint = match *segments {
            [] => Self::Definition,
            ["tiles", grid, z, x, y, "assets"] => {
                Self::AssetsIn(Area::Tile { grid, coord: [z, x, y] })
            }
            ["point", point, "assets"] => Self::AssetsIn(Area::Point(point)),
            ["bbox", bounds, "assets"] => Self::AssetsIn(Area::Bbox(bounds)),
            _ => match Self::of_file(segments)?.0 {
                tile @ Self::Tile { .. } => return Some((tile, "mosaicjson_tile")),
                Self::Preview(_) | Self::Bbox(..) | Self::Feature(_) | Self::Statistics => {
                    return None;
                }
                other => other,
            },
        };
        Some((endpoint, "mosaicjson"))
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
    Route(family, route): Route<'_>,
) -> super::Reply {
    let call =
        Call { request, state, params: QueryParams::new(Query(request.query_string()), family) };
    match call.attempt(route, body).await {
        Err(Failure::NoContent) => Ok(call.cacheable().status(StatusCode::NO_CONTENT).finish()),
        answer => answer.map_err(Failure::into_problem),
    }
}

impl Call<'_> {
    async fn attempt(&self, route: Endpoint<'_>, body: web::Payload) -> Answer {
        if self.request.method() != "OPTIONS" {
            Query(self.request.query_string()).check_synonyms(MISNAMED, USUAL)?;
        }
        match (self.request.method().as_str(), route) {
            ("GET" | "HEAD", Endpoint::Tile { grid, coord, extension }) => {
                images::tile(self, grid, coord, extension).await
            }
            // Boxed, so that tiles do not pay for the size of the other routes' futures.
            _ => Box::pin(self.other(route, body)).await,
        }
    }

    async fn other(&self, route: Endpoint<'_>, body: web::Payload) -> Answer {
        match (self.request.method().as_str(), route) {
            (_, Endpoint::Unknown) => Err(Problem::new(StatusCode::NOT_FOUND, UNKNOWN).into()),
            ("OPTIONS", _) => Ok(preflight(route.methods())),
            ("POST", Endpoint::Feature(ending)) => {
                images::feature(self, &read(body).await?, ending).await
            }
            ("POST", Endpoint::Statistics) => {
                documents::feature_statistics(self, &read(body).await?).await
            }
            ("GET" | "HEAD", Endpoint::Preview(ending)) => images::preview(self, ending).await,
            ("GET" | "HEAD", Endpoint::Bbox(bounds, ending)) => {
                images::bbox(self, bounds, ending).await
            }
            ("GET" | "HEAD", Endpoint::TileJson(grid)) => documents::tilejson(self, grid).await,
            ("GET" | "HEAD", Endpoint::Capabilities) => capabilities::capabilities(self).await,
            ("GET" | "HEAD", Endpoint::Info) => match self.params.family {
                Family::Cog | Family::Zarr => documents::info(self).await,
                Family::Stac => catalogs::asset_info(self).await,
                Family::Mosaic => catalogs::mosaic_info(self).await,
            },
            ("GET" | "HEAD", Endpoint::InfoFeature) => match self.params.family {
                Family::Cog | Family::Zarr => documents::info_feature(self).await,
                Family::Stac => catalogs::asset_info_feature(self).await,
                Family::Mosaic => catalogs::mosaic_info_feature(self).await,
            },
            ("GET" | "HEAD", Endpoint::AssetKeys) => catalogs::asset_keys(self).await,
            ("GET" | "HEAD", Endpoint::AssetStatistics) => catalogs::asset_statistics(self).await,
            ("GET" | "HEAD", Endpoint::Definition) => catalogs::mosaic_definition(self).await,
            ("GET" | "HEAD", Endpoint::AssetsIn(area)) => catalogs::mosaic_assets(self, area).await,
            ("GET" | "HEAD", Endpoint::Point(coord)) if self.params.family == Family::Mosaic => {
                catalogs::mosaic_point(self, coord).await
            }
            ("GET" | "HEAD", Endpoint::Point(coord)) => documents::point(self, coord).await,
            ("GET" | "HEAD", Endpoint::Statistics) => documents::statistics(self).await,
            ("GET" | "HEAD", Endpoint::Dataset(DatasetPart::Coordinate(name))) => {
                zarr::coordinate(self, name).await
            }
            ("GET" | "HEAD", Endpoint::Dataset(part)) => zarr::dataset(self, part).await,
            ("GET" | "HEAD", Endpoint::ColourMaps) => lists::colour_maps(self),
            ("GET" | "HEAD", Endpoint::ColourMap(name)) => lists::colour_map(self, name).await,
            ("GET" | "HEAD", Endpoint::Grids) => lists::grids(self),
            ("GET" | "HEAD", Endpoint::Grid(id)) => lists::grid(self, id),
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
