//! The routes that only `/stac` or only `/mosaicjson` has.

use std::collections::BTreeMap;

use serde_json::Value;
use tilery_titiler::{Area, Info, MosaicInfo, MosaicPoint, Summaries};
use utoipa::ToSchema;

use super::documents::GEOJSON;
use super::failure::CogError;
use super::parameters::{Assets, Bands, File, Measures, Sides};
use super::{Answer, Call};

/// A description as a GeoJSON feature, whose geometry is the bounding box.
#[derive(ToSchema)]
#[expect(dead_code, reason = "it only describes responses")]
pub(super) struct DescribedFeature {
    bbox: [f64; 4],
    geometry: Value,
    properties: BTreeMap<String, Value>,
}

/// The keys of an item's rasters.
#[utoipa::path(
    get, path = "/stac/assets", tag = "TiTiler", operation_id = "stac_assets", params(File),
    responses(
        (status = 200, description = "The keys", body = Vec<String>),
        (status = "4XX", description = "The cause", body = CogError),
    ),
)]
pub(super) async fn asset_keys(call: &Call<'_>) -> Answer {
    Ok(call.cacheable().json(call.state.titiler.asset_keys(&call.params).await?))
}

/// The descriptions of an item's assets.
#[utoipa::path(
    get, path = "/stac/info", tag = "TiTiler", operation_id = "stac_info", params(File, Assets),
    responses(
        (status = 200, description = "Each asset's description", body = BTreeMap<String, Info>),
        (status = "4XX", description = "404 if the item has no such asset", body = CogError),
    ),
)]
pub(super) async fn asset_info(call: &Call<'_>) -> Answer {
    Ok(call.cacheable().json(call.state.titiler.asset_info(&call.params).await?))
}

/// The descriptions of an item's assets as a GeoJSON feature.
#[utoipa::path(
    get, path = "/stac/info.geojson", tag = "TiTiler", operation_id = "stac_info_geojson",
    params(File, Assets, ("crs" = Option<String>, Query, description = "The geometry's CRS")),
    responses(
        (status = 200, description = "The feature", body = DescribedFeature, content_type = "application/geo+json"),
        (status = "4XX", description = "The cause", body = CogError),
    ),
)]
pub(super) async fn asset_info_feature(call: &Call<'_>) -> Answer {
    let feature = call.state.titiler.asset_info_feature(&call.params).await?;
    Ok(call.cacheable().content_type(GEOJSON).json(feature))
}

/// The statistics of each asset's preview.
#[utoipa::path(
    get, path = "/stac/asset_statistics", tag = "TiTiler", operation_id = "stac_asset_statistics",
    params(File, Assets, Sides, Measures),
    responses(
        (status = 200, description = "Each asset's statistics", body = BTreeMap<String, Summaries>),
        (status = "4XX", description = "The cause", body = CogError),
    ),
)]
pub(super) async fn asset_statistics(call: &Call<'_>) -> Answer {
    let _permit = call.state.engine.admit_long_request()?;
    Ok(call.cacheable().json(call.state.titiler.asset_statistics(&call.params).await?))
}

/// A MosaicJSON, with the format's defaults.
#[utoipa::path(
    get, path = "/mosaicjson", tag = "TiTiler", operation_id = "mosaicjson_document", params(File),
    responses(
        (status = 200, description = "The document", body = Object),
        (status = "4XX", description = "The cause", body = CogError),
    ),
)]
pub(super) async fn mosaic_definition(call: &Call<'_>) -> Answer {
    Ok(call.cacheable().json(call.state.titiler.mosaic_definition(&call.params).await?))
}

/// A MosaicJSON's description.
#[utoipa::path(
    get, path = "/mosaicjson/info", tag = "TiTiler", operation_id = "mosaicjson_info", params(File),
    responses(
        (status = 200, description = "The description", body = MosaicInfo),
        (status = "4XX", description = "The cause", body = CogError),
    ),
)]
pub(super) async fn mosaic_info(call: &Call<'_>) -> Answer {
    Ok(call.cacheable().json(call.state.titiler.mosaic_info(&call.params).await?))
}

/// A MosaicJSON's description as a GeoJSON feature.
#[utoipa::path(
    get, path = "/mosaicjson/info.geojson", tag = "TiTiler", operation_id = "mosaicjson_info_geojson",
    params(File, ("crs" = Option<String>, Query, description = "The geometry's CRS")),
    responses(
        (status = 200, description = "The feature", body = DescribedFeature, content_type = "application/geo+json"),
        (status = "4XX", description = "The cause", body = CogError),
    ),
)]
pub(super) async fn mosaic_info_feature(call: &Call<'_>) -> Answer {
    let feature = call.state.titiler.mosaic_info_feature(&call.params).await?;
    Ok(call.cacheable().content_type(GEOJSON).json(feature))
}

/// The values of each of a mosaic's files at a point.
#[utoipa::path(
    get, path = "/mosaicjson/point/{lon},{lat}", tag = "TiTiler", operation_id = "mosaicjson_point",
    params(("lon" = f64, Path), ("lat" = f64, Path), File, ("coord_crs" = Option<String>, Query), Bands),
    responses(
        (status = 200, description = "The values", body = MosaicPoint),
        (status = 204, description = "No file is listed for the point"),
        (status = "4XX", description = "The cause", body = CogError),
    ),
)]
pub(super) async fn mosaic_point(call: &Call<'_>, lon_lat: &str) -> Answer {
    Ok(call.cacheable().json(call.state.titiler.mosaic_point(&call.params, lon_lat).await?))
}

/// The files that a mosaic lists for a point, a bounding box or a tile, the topmost first.
#[utoipa::path(
    get, path = "/mosaicjson/point/{lon},{lat}/assets", tag = "TiTiler", operation_id = "mosaicjson_assets",
    params(
        ("lon" = f64, Path), ("lat" = f64, Path), ("minx" = f64, Path), ("miny" = f64, Path),
        ("maxx" = f64, Path), ("maxy" = f64, Path), File, ("coord_crs" = Option<String>, Query),
    ),
    responses(
        (status = 200, description = "The files, as the document names them", body = Vec<String>),
        (status = "4XX", description = "The cause", body = CogError),
    ),
)]
pub(super) async fn mosaic_assets(call: &Call<'_>, area: Area<'_>) -> Answer {
    Ok(call.cacheable().json(call.state.titiler.mosaic_assets(&call.params, area).await?))
}
