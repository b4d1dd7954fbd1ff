//! JSON about a file.

use std::collections::BTreeMap;

use actix_web::HttpResponse;
use serde::Serialize;
use serde_json::Value;
use tilery_engine::Query;
use tilery_geo::Bounds;
use tilery_titiler::{Info, PointValues, Summaries, Tileset};
use utoipa::ToSchema;

use super::catalogs::DescribedFeature;
use super::failure::CogError;
use super::parameters::{Algorithm, Bands, Colours, CrsPair, File, Measures, Sides, TileSize};
use super::{Answer, Call};
use crate::routes::forwarded_query::ForwardedQuery;

pub(super) const GEOJSON: &str = "application/geo+json";
const TILEJSON_PARAMETERS: &[&str] = &["tileMatrixSetId", "tile_format", "minzoom", "maxzoom"];

#[derive(Serialize, ToSchema)]
struct CogTileJson {
    tilejson: &'static str,
    version: &'static str,
    scheme: &'static str,
    tiles: Vec<String>,
    minzoom: u64,
    maxzoom: u64,
    bounds: [f64; 4],
    /// Longitude, latitude and zoom.
    #[schema(value_type = Vec<f64>)]
    center: (f64, f64, u64),
    /// Named styles, which a plain file has none of.
    raster_layers: BTreeMap<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    band_descriptions: Option<Vec<[String; 2]>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    data_type: Option<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    minmax: Vec<[f64; 2]>,
}

/// A file's tiles, described for a map.
///
/// The rest of the query is passed on to the tiles, whose `tilesize` is 512 by default.
#[utoipa::path(
    get, path = "/cog/{tileMatrixSetId}/tilejson.json", tag = "TiTiler", operation_id = "cog_tilejson",
    params(
        ("tileMatrixSetId" = String, Path), File, ("tile_format" = Option<String>, Query),
        ("minzoom" = Option<u8>, Query), ("maxzoom" = Option<u8>, Query), TileSize, Bands, Algorithm, Colours,
    ),
    responses(
        (status = 200, description = "TileJSON 3.0.0", body = CogTileJson),
        (status = "4XX", description = "The cause", body = CogError),
    ),
)]
pub(super) async fn tilejson(call: &Call<'_>, grid: &str) -> Answer {
    let (titiler, query) = (&call.state.titiler, Query(call.request.query_string()));
    let Tileset { info, bounds, zooms: [minzoom, maxzoom], format } =
        titiler.tileset(&call.params, titiler.grid(grid)?).await?;
    let mut style = ForwardedQuery::of(query, TILEJSON_PARAMETERS);
    if query.get("tilesize").is_none() {
        style = style.with("tilesize", "512");
    }
    let extension = format.map(|(extension, _)| format!(".{extension}")).unwrap_or_default();
    let family = call.params.family.name();
    let path = style.after(&format!("/{family}/tiles/{grid}/{{z}}/{{x}}/{{y}}{extension}"));
    let (Bounds { west, south, east, north }, (lon, lat)) = (bounds, bounds.centre());
    let lon = if west > east { lon - 180.0_f64.copysign(lon) } else { lon };
    Ok(call.cacheable().json(CogTileJson {
        tilejson: "3.0.0",
        version: "1.0.0",
        scheme: "xyz",
        tiles: vec![call.state.base(call.request).to(&path)],
        minzoom,
        maxzoom,
        bounds: [west, south, east, north],
        center: (lon, lat, minzoom),
        raster_layers: BTreeMap::new(),
        band_descriptions: info.as_ref().map(|info| info.band_descriptions.clone()),
        data_type: info.as_ref().map(|info| info.dtype),
        minmax: info.map(|info| info.minmax).unwrap_or_default(),
    }))
}

/// A file's description.
#[utoipa::path(
    get, path = "/cog/info", tag = "TiTiler", operation_id = "cog_info", params(File),
    responses(
        (status = 200, description = "The description", body = Info),
        (status = "4XX", description = "The cause", body = CogError),
    ),
)]
pub(super) async fn info(call: &Call<'_>) -> Answer {
    Ok(call.cacheable().json(call.state.titiler.info(&call.params).await?))
}

/// A file's description as a GeoJSON feature.
#[utoipa::path(
    get, path = "/cog/info.geojson", tag = "TiTiler", operation_id = "cog_info_geojson",
    params(File, ("crs" = Option<String>, Query, description = "The geometry's CRS")),
    responses(
        (status = 200, description = "The feature", body = DescribedFeature, content_type = "application/geo+json"),
        (status = "4XX", description = "The cause", body = CogError),
    ),
)]
pub(super) async fn info_feature(call: &Call<'_>) -> Answer {
    let feature = call.state.titiler.info_feature(&call.params).await?;
    Ok(call.cacheable().content_type(GEOJSON).json(feature))
}

/// A file's values at a point.
#[utoipa::path(
    get, path = "/cog/point/{lon},{lat}", tag = "TiTiler", operation_id = "cog_point",
    params(("lon" = f64, Path), ("lat" = f64, Path), File, ("coord_crs" = Option<String>, Query), Bands),
    responses(
        (status = 200, description = "The values", body = PointValues),
        (status = "4XX", description = "404 if the point is outside the file", body = CogError),
    ),
)]
pub(super) async fn point(call: &Call<'_>, lon_lat: &str) -> Answer {
    Ok(call.cacheable().json(call.state.titiler.point(&call.params, lon_lat).await?))
}

/// The statistics of a file's preview.
#[utoipa::path(
    get, path = "/cog/statistics", tag = "TiTiler", operation_id = "cog_statistics",
    params(File, Sides, Bands, Algorithm, Measures),
    responses(
        (status = 200, description = "Each band's statistics", body = Summaries),
        (status = "4XX", description = "The cause", body = CogError),
    ),
)]
pub(super) async fn statistics(call: &Call<'_>) -> Answer {
    let _permit = call.state.engine.admit_long_request()?;
    Ok(call.cacheable().json(call.state.titiler.statistics(&call.params).await?))
}

/// A file's statistics within features.
#[utoipa::path(
    post, path = "/cog/statistics", tag = "TiTiler", operation_id = "cog_feature_statistics",
    params(
        File, Sides, CrsPair, Bands, Algorithm, Measures,
        ("cover_scale" = Option<u32>, Query, description = "A pixel is weighed in this many parts a side"),
    ),
    request_body(description = "A GeoJSON Feature or FeatureCollection", content = Object, content_type = "application/json"),
    responses(
        (status = 200, description = "The body, with `statistics` among each feature's properties", body = Object, content_type = "application/geo+json"),
        (status = "4XX", description = "The cause", body = CogError),
    ),
)]
pub(super) async fn feature_statistics(call: &Call<'_>, body: &[u8]) -> Answer {
    let _permit = call.state.engine.admit_long_request()?;
    let features = call.state.titiler.feature_statistics(&call.params, body).await?;
    Ok(HttpResponse::Ok().content_type(GEOJSON).json(features))
}
