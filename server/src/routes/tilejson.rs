//! TileJSON 3.0.0.

use std::collections::BTreeMap;
use std::sync::Arc;

use actix_web::{HttpRequest, HttpResponse};
use serde::Serialize;
use tilery_engine::{Format, HeightEncoding, Layer, Query, Style, TilesetMetadata, VectorLayer};
use utoipa::ToSchema;

use super::forwarded_query::ForwardedQuery;
use super::{Reply, State, run_blocking};
use crate::http::problem::Problem;

/// The latitude at which Web Mercator ends.
const MERCATOR_LIMIT: f64 = 85.051_128_779_806_6;
const MAX_ZOOM: f64 = 30.0;
pub(super) const OWN_PARAMETERS: &[&str] = &["tile_format", "tile_scale", "minzoom", "maxzoom"];

#[derive(Serialize, ToSchema)]
pub(super) struct TileJson {
    tilejson: &'static str,
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    attribution: Option<String>,
    scheme: &'static str,
    tiles: Vec<String>,
    minzoom: u8,
    maxzoom: u8,
    bounds: [f64; 4],
    /// Longitude, latitude and zoom.
    #[schema(value_type = Vec<f64>)]
    center: (f64, f64, u8),
    /// For images, the size to show them at. MapLibre would otherwise assume 512.
    #[serde(rename = "tileSize", skip_serializing_if = "Option::is_none")]
    tile_size: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    vector_layers: Option<Vec<TileJsonLayer>>,
    /// For a cube, the times that `datetime` may pick in the address of the tiles, the oldest first.
    #[serde(skip_serializing_if = "Option::is_none")]
    datetimes: Option<Vec<String>>,
    /// The time that the tiles show.
    #[serde(skip_serializing_if = "Option::is_none")]
    datetime: Option<String>,
    #[serde(flatten)]
    heights: Option<HeightEncoding>,
}

#[derive(Serialize, ToSchema)]
struct TileJsonLayer {
    id: String,
    /// Each field's type: `Boolean`, `Number` or `String`.
    fields: BTreeMap<String, String>,
    minzoom: u8,
    maxzoom: u8,
}

/// TileJSON 3.0.0.
///
/// The style is checked, and passed on to the address of the tiles.
#[utoipa::path(
    get, path = "/layers/{id}/tilejson.json", tag = "Reading", operation_id = "tilejson",
    params(
        ("tile_format" = Option<String>, Query, pattern = "^(png|jpg|webp|tif|mvt)$", description = "`png` by default"),
        ("tile_scale" = Option<u8>, Query, minimum = 1, maximum = 2, description = "2 for `@2x` tiles"),
        ("minzoom" = Option<u8>, Query, maximum = 30), ("maxzoom" = Option<u8>, Query, maximum = 30), Style,
    ),
    responses((status = 200, description = "The document", body = TileJson)),
)]
pub(super) async fn describe(request: &HttpRequest, state: &State, layer: Arc<Layer>) -> Reply {
    let query = Query(request.query_string());
    let style = ForwardedQuery::of(query, OWN_PARAMETERS);
    let (format, extension) = tile_format(query, layer.usual_format())?;
    let is_doubled = query.integer("tile_scale", 1.0..=2.0)? == Some(2.0);
    let zoom_param =
        |name| Ok::<_, Problem>(query.integer(name, 0.0..=MAX_ZOOM)?.map(|zoom| zoom as u8));
    let (min, max) = (zoom_param("minzoom")?, zoom_param("maxzoom")?);
    let heights = layer.height_encoding(state.engine.services(), format, style.query()).await?;
    let stored_size = layer.stored_tms().and_then(|grid| grid.tile_size(0));
    let tileset = checked_tileset(state, layer, format, &style).await?;

    let maxzoom = max.unwrap_or((*tileset.zooms.end()).max(min.unwrap_or(0)));
    let minzoom = min.unwrap_or((*tileset.zooms.start()).min(maxzoom));
    if minzoom > maxzoom {
        return Err(Problem::bad_request(format!(
            "minzoom: {minzoom} is above maxzoom, {maxzoom}"
        )));
    }
    let scale = if is_doubled { "@2x" } else { "" };
    let path = format!("{}/tiles/{{z}}/{{x}}/{{y}}{scale}.{extension}", tileset.address);
    let on_map = |latitude: f64| latitude.clamp(-MERCATOR_LIMIT, MERCATOR_LIMIT);
    let ([west, south, east, north], [lon, lat]) = (tileset.bounds, tileset.centre);
    let described = |layer: VectorLayer| TileJsonLayer {
        id: layer.id,
        fields: layer
            .fields
            .into_iter()
            .map(|(name, kind)| (name, kind.tilejson_name().into()))
            .collect(),
        minzoom,
        maxzoom,
    };
    let (datetimes, datetime) = tileset.time.map(|time| (time.values, time.default)).unzip();
    Ok(HttpResponse::Ok().json(TileJson {
        datetimes,
        datetime,
        tilejson: "3.0.0",
        name: tileset.title,
        attribution: tileset.attribution.as_deref().map(without_markup),
        scheme: "xyz",
        heights,
        tiles: vec![state.base(request).to(&style.after(&path))],
        minzoom,
        maxzoom,
        bounds: [west, on_map(south), east, on_map(north)],
        center: (lon, on_map(lat), tileset.overview_zoom.clamp(minzoom, maxzoom)),
        tile_size: (format != Format::Mvt).then_some(stored_size.map_or(256, |size| size.0)),
        vector_layers: (format == Format::Mvt)
            .then(|| tileset.vector_layers.into_iter().map(described).collect()),
    }))
}

/// The format that `tile_format` names, and its extension.
pub(super) fn tile_format(query: Query<'_>, usual: Format) -> Result<(Format, String), Problem> {
    let extension = query.get("tile_format").unwrap_or_else(|| usual.extension().into());
    let format = Format::from_extension(&extension).ok_or_else(|| {
        Problem::bad_request(format!(
            "tile_format: \"{extension}\" is not one of png, jpg, webp, tif, mvt"
        ))
    })?;
    Ok((format, extension))
}

/// A layer's tileset metadata, or the error that its tiles would get in this format and style.
pub(super) async fn checked_tileset(
    state: &State,
    layer: Arc<Layer>,
    format: Format,
    style: &ForwardedQuery,
) -> Result<TilesetMetadata, Problem> {
    state.engine.check_style(&layer, format, style.query()).await?;
    let style = style.clone();
    Ok(run_blocking(move || layer.tileset(style.query())).await??)
}

/// Escapes an attribution, which map libraries insert into their page as HTML.
pub(super) fn without_markup(text: &str) -> String {
    text.replace('<', "&lt;").replace('>', "&gt;")
}
