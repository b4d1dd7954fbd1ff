//! Tiles, previews, bounding boxes and features.

use std::time::Instant;

use actix_web::http::StatusCode;
use actix_web::http::header::{self, HeaderName};
use tilery_config::Right;
use tilery_geo::Bounds;
use tilery_titiler::{Extent, FileType};

use super::failure::{CogError, Failure};
use super::parameters::{Algorithm, Bands, Colours, CrsPair, File, Sides, TileSize};
use super::{Answer, Call, Ending};
use crate::http::access::check_all;
use crate::routes::caller_of;
use crate::routes::images::respond;

const CONTENT_BBOX: HeaderName = HeaderName::from_static("content-bbox");
const CONTENT_CRS: HeaderName = HeaderName::from_static("content-crs");

/// A tile of a file.
///
/// `format` is png, jpeg, jpg, webp, tif or npy. Without it a tile is a JPEG, or a PNG where that would lose something.
#[utoipa::path(
    get, path = "/cog/tiles/{tileMatrixSetId}/{z}/{x}/{y}.{format}", tag = "TiTiler", operation_id = "cog_tile",
    params(
        ("tileMatrixSetId" = String, Path), ("z" = u8, Path), ("x" = u32, Path), ("y" = u32, Path),
        ("format" = String, Path), File, TileSize, Bands, Algorithm, Colours,
    ),
    responses(
        (status = 200, description = "The image", content_type = "image/*"),
        (status = "4XX", description = "404 if the tile is outside the file", body = CogError),
    ),
)]
pub(super) async fn tile(
    call: &Call<'_>,
    grid: &str,
    coord: [&str; 3],
    extension: Option<&str>,
) -> Answer {
    match image(call, Extent::Tile { grid, coord }, extension).await {
        // Maps ask for many tiles beside the data, and again at each move.
        Err(Failure::Other(problem)) if problem.status() == StatusCode::NOT_FOUND => {
            let mut response = Failure::Other(problem).into_problem().into_response();
            response.headers_mut().insert(header::CACHE_CONTROL, call.state.cache_control.clone());
            Ok(response)
        }
        answer => answer,
    }
}

/// A whole file as an image.
///
/// The path may also be `/cog/preview` or `/cog/preview/{width}x{height}.{format}`. `max_size` is 1024 by default.
#[utoipa::path(
    get, path = "/cog/preview.{format}", tag = "TiTiler", operation_id = "cog_preview",
    params(
        ("format" = String, Path), File, Sides, Bands, Algorithm, Colours,
        ("dst_crs" = Option<String>, Query, description = "By default the file's CRS"),
    ),
    responses(
        (status = 200, description = "The image", content_type = "image/*"),
        (status = "4XX", description = "The cause", body = CogError),
    ),
)]
pub(super) async fn preview(call: &Call<'_>, Ending { size, extension }: Ending<'_>) -> Answer {
    image(call, Extent::Preview { size }, extension).await
}

/// A bounding box of a file as an image.
///
/// `/{width}x{height}` may come before the extension.
#[utoipa::path(
    get, path = "/cog/bbox/{minx},{miny},{maxx},{maxy}.{format}", tag = "TiTiler", operation_id = "cog_bbox",
    params(
        ("minx" = f64, Path), ("miny" = f64, Path), ("maxx" = f64, Path), ("maxy" = f64, Path),
        ("format" = String, Path), File, Sides, CrsPair, Bands, Algorithm, Colours,
    ),
    responses(
        (status = 200, description = "The image", content_type = "image/*"),
        (status = "4XX", description = "The cause", body = CogError),
    ),
)]
pub(super) async fn bbox(
    call: &Call<'_>,
    bounds: &str,
    Ending { size, extension }: Ending<'_>,
) -> Answer {
    image(call, Extent::Bbox { bounds, size }, extension).await
}

/// The pixels of a file that a feature touches, as an image.
///
/// The path may also be `/cog/feature` or `/cog/feature/{width}x{height}.{format}`.
#[utoipa::path(
    post, path = "/cog/feature.{format}", tag = "TiTiler", operation_id = "cog_feature",
    params(("format" = String, Path), File, Sides, CrsPair, Bands, Algorithm, Colours),
    request_body(description = "A GeoJSON Feature", content = Object, content_type = "application/json"),
    responses(
        (status = 200, description = "The image", content_type = "image/*"),
        (status = "4XX", description = "The cause", body = CogError),
    ),
)]
pub(super) async fn feature(
    call: &Call<'_>,
    body: &[u8],
    Ending { size, extension }: Ending<'_>,
) -> Answer {
    image(call, Extent::Feature { body, size }, extension).await
}

async fn image(call: &Call<'_>, extent: Extent<'_>, extension: Option<&str>) -> Answer {
    let (titiler, started) = (&call.state.titiler, Instant::now());
    let request = titiler.image_request(&call.params, extent, extension).await?;
    if matches!(request.file_type, FileType::Tiff | FileType::Npy) || request.image.holds_data() {
        check_all(&caller_of(call.request)?, Right::Data)?;
    }
    let image = async {
        let image = call.state.engine.tiles().image(&request.image).await?;
        let media_type = request.file_type.media_type(&image.bytes);
        Ok((image, media_type))
    };
    let mut response =
        respond(call.request, call.state, (request.image.key(), started), image).await?;
    let Bounds { west, south, east, north } = request.image.viewport().bounds;
    let bbox = Some(format!("{west:?},{south:?},{east:?},{north:?}"));
    let crs = request.crs.as_ref().map(|uri| format!("<{uri}>"));
    for (name, text) in [(CONTENT_BBOX, bbox), (CONTENT_CRS, crs)] {
        if let Some(value) = text.and_then(|text| text.try_into().ok()) {
            response.headers_mut().insert(name, value);
        }
    }
    Ok(response)
}
