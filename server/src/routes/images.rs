//! Tiles and bounding-box images.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use actix_web::http::StatusCode;
use actix_web::http::header::{self, HeaderName, HeaderValue};
use actix_web::{HttpRequest, HttpResponse};
use tilery_engine::{Error, Format, Image, Layer, Query, Region, Style};
use utoipa::openapi::{Content, RefOr, Response, ResponseBuilder};

use super::{LayerRef, Reply, State, numbers};
use crate::http::compression;
use crate::http::problem::Problem;

const CACHE: HeaderName = HeaderName::from_static("x-tilery-cache");
const BACKEND: HeaderName = HeaderName::from_static("x-tilery-backend");
const THINNED: HeaderName = HeaderName::from_static("x-tilery-thinned");
const SERVER_TIMING: HeaderName = HeaderName::from_static("server-timing");

/// The OpenAPI responses that all image routes share.
pub(super) struct ImageResponses;

impl utoipa::IntoResponses for ImageResponses {
    fn responses() -> BTreeMap<String, RefOr<Response>> {
        let formats = [Format::Png, Format::Jpeg, Format::WebP, Format::Cog, Format::Mvt];
        let image = Response::builder().description("The image, blank where there is no data");
        let with = |image: ResponseBuilder, format: Format| {
            image.content(format.media_type(), Content::default())
        };
        BTreeMap::from([
            ("200".into(), formats.into_iter().fold(image, with).into()),
            ("304".into(), Response::new("`If-None-Match` has the image's ETag").into()),
        ])
    }
}

/// A tile.
///
/// A tile has 256 pixels a side, or 512 with `@2x`. The default tile matrix set is `WebMercatorQuad`.
#[utoipa::path(
    get,
    path = "/layers/{id}/tiles/{z}/{x}/{y}.{format}",
    tag = "Reading",
    operation_id = "tile",
    params(Style),
    responses(ImageResponses)
)]
pub(super) async fn tile(
    request: &HttpRequest,
    state: &State,
    layer_ref: LayerRef<'_>,
    grid: Option<&str>,
    [z, x, name]: [&str; 3],
) -> Reply {
    let (stem, format) = split_format(name)?;
    let (y, scale) = match stem.split_once('@') {
        None => (stem, 1),
        Some((y, "1x")) => (y, 1),
        Some((y, "2x")) => (y, 2),
        Some((_, other)) => {
            return Err(Problem::bad_request(format!(
                "the scale is \"@{other}\"; @2x or none is expected"
            )));
        }
    };
    let region = Region::Tile { grid, coord: tile_coord([z, x, y])?, scale };
    image(request, state, layer_ref, region, format).await
}

/// Parses a tile's zoom, column and row.
pub(super) fn tile_coord([z, x, y]: [&str; 3]) -> Result<[u64; 3], Problem> {
    let index = |text: &str| match text.strip_prefix('-').map(parse_integer) {
        Some(Ok(1..)) => Err(Problem::new(
            StatusCode::NOT_FOUND,
            format!("the tile {z}/{x}/{y} is outside the grid, which counts from 0"),
        )),
        _ => parse_integer(text),
    };
    Ok([index(z)?, index(x)?, index(y)?])
}

/// An image of any bounding box.
#[utoipa::path(
    get, path = "/layers/{id}/bbox/{west},{south},{east},{north}/{width}x{height}.{format}", tag = "Reading", operation_id = "bbox",
    params(("crs" = Option<String>, Query, description = "The CRS of the coordinates; EPSG:4326 by default"), Style),
    responses(ImageResponses),
)]
pub(super) async fn bbox(
    request: &HttpRequest,
    state: &State,
    layer_ref: LayerRef<'_>,
    bounds: &str,
    name: &str,
) -> Reply {
    let (stem, format) = split_format(name)?;
    let (width, height) = stem.split_once('x').ok_or_else(|| {
        Problem::bad_request(format!("the size is \"{stem}\"; one such as 800x600 is expected"))
    })?;
    let (bounds, size) = (
        numbers(bounds, "four numbers: west,south,east,north")?,
        [parse_integer(width)?, parse_integer(height)?],
    );
    let crs = Query(request.query_string()).get("crs");
    image(request, state, layer_ref, Region::Window { crs: crs.as_deref(), bounds, size }, format)
        .await
}

/// An image of the whole layer.
#[utoipa::path(
    get, path = "/layers/{id}/preview.{format}", tag = "Reading", operation_id = "preview",
    params(
        ("max_size" = Option<u32>, Query, minimum = 1, description = "The most pixels a side; 1024 by default"),
        ("crs" = Option<String>, Query, description = "The CRS of the image; the layer's by default"),
        Style,
    ),
    responses(ImageResponses),
)]
pub(super) async fn preview(
    request: &HttpRequest,
    state: &State,
    layer: &Arc<Layer>,
    name: &str,
) -> Reply {
    let (query, started) = (Query(request.query_string()), Instant::now());
    let format = match split_format(name) {
        Ok(("preview", format)) if format != Format::Mvt => format,
        _ => {
            return Err(Problem::bad_request(format!(
                "\"{name}\" is not preview.png, .jpg, .webp or .tif"
            )));
        }
    };
    let [crs, max_size] =
        ["crs", "max_size"].map(|name| query.get(name).filter(|value| !value.is_empty()));
    let max_size = max_size.map(|text| {
        parse_integer(&text).map_err(|_| {
            Error::parameter("max_size", format_args!("\"{text}\" is not a whole number"))
        })
    });
    let wanted =
        state.engine.preview(layer, (crs.as_deref(), max_size.transpose()?), format, query).await?;
    state.catalog(request).check_image(layer, &wanted)?;
    let image = async { Ok((state.engine.tiles().image(&wanted).await?, format.media_type())) };
    respond(request, state, (wanted.key(), started), image).await
}

async fn image(
    request: &HttpRequest,
    state: &State,
    layer_ref: LayerRef<'_>,
    region: Region<'_>,
    format: Format,
) -> Reply {
    let layer = layer_ref.find(&state.catalog(request)).await?;
    of_layer(request, state, &layer, region, format, Query(request.query_string())).await
}

/// Every standard's tiles come through here, and so share the cache, ETags and headers.
pub(super) async fn of_layer(
    request: &HttpRequest,
    state: &State,
    layer: &Layer,
    region: Region<'_>,
    format: Format,
    style: Query<'_>,
) -> Reply {
    let (engine, started) = (&state.engine, Instant::now());
    let wanted = engine.request(layer, region, format, style).await?;
    state.catalog(request).check_image(layer, &wanted)?;
    let mut is_gzipped = false;
    let image = async {
        let mut image = engine.tiles().image(&wanted).await?;
        let media_type = wanted.format_of(&image).media_type();
        if format == Format::Mvt {
            is_gzipped = compression::accepts_gzip(request) && !image.bytes.is_empty();
            image.bytes =
                Box::pin(engine.tiles().transcoded(&wanted, image.bytes, is_gzipped)).await?;
        }
        Ok((image, media_type))
    };
    let mut response = respond(request, state, (wanted.key(), started), image).await?;
    if format == Format::Mvt {
        response.headers_mut().append(header::VARY, compression::BY_ENCODING);
    }
    if is_gzipped {
        response.headers_mut().insert(header::CONTENT_ENCODING, compression::GZIP);
    }
    Ok(response)
}

/// Responds with an image, whose ETag is `key`. `image` is not awaited if the answer is a 304.
pub(super) async fn respond(
    request: &HttpRequest,
    state: &State,
    (key, started): (u128, Instant),
    image: impl Future<Output = Result<(Image, &'static str), Problem>>,
) -> Reply {
    // Weak, because the back ends compress the same pixels to different bytes, and a vector
    // tile is the same with and without gzip.
    let tag = format!("W/\"{key:032x}\"");
    let mut response = HttpResponse::Ok();
    let is_known = has_tag(request, &tag[2..]);
    response
        .insert_header((header::ETAG, tag))
        .insert_header((header::CACHE_CONTROL, state.cache_control.clone()));
    if is_known {
        return Ok(response.status(StatusCode::NOT_MODIFIED).finish());
    }
    let (image, media_type) = image.await?;
    if let Some(thinned) = image.thinning.name() {
        response.insert_header((THINNED, HeaderValue::from_static(thinned)));
    }
    let (micros, (result, step)) = (
        started.elapsed().as_micros(),
        if image.was_cached { ("hit", "cache") } else { ("miss", "render") },
    );
    Ok(response
        .insert_header((header::CONTENT_TYPE, HeaderValue::from_static(media_type)))
        .insert_header((CACHE, HeaderValue::from_static(result)))
        .insert_header((BACKEND, HeaderValue::from_static(image.backend.name())))
        .insert_header((
            SERVER_TIMING,
            format!("{step};dur={}.{:03}", micros / 1000, micros % 1000),
        ))
        .body(image.bytes))
}

pub(super) fn has_tag(request: &HttpRequest, quoted: &str) -> bool {
    let listed = request
        .headers()
        .get_all(header::IF_NONE_MATCH)
        .filter_map(|value| value.to_str().ok())
        .flat_map(|value| value.split(','));
    listed.map(str::trim).any(|tag| tag == "*" || tag.trim_start_matches("W/") == quoted)
}

fn split_format(name: &str) -> Result<(&str, Format), Problem> {
    let matched = name
        .rsplit_once('.')
        .and_then(|(stem, extension)| Some((stem, Format::from_extension(extension)?)));
    matched.ok_or_else(|| {
        Problem::bad_request(format!(
            "\"{name}\" does not end in a format: .png, .jpg, .webp, .tif or, for a vector layer, .mvt"
        ))
    })
}

/// Parses digits. An overflow saturates, which is outside any tile matrix and over any limit.
fn parse_integer(text: &str) -> Result<u64, Problem> {
    if text.is_empty() || !text.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err(Problem::bad_request(format!("\"{text}\" is not a whole number")));
    }
    Ok(text.parse().unwrap_or(u64::MAX))
}
