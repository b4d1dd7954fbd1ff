//! MapLibre styles for clients, and the sprites that those name.

use actix_web::http::header;
use actix_web::{HttpRequest, HttpResponse};
use tilery_engine::{Format, Layer, Query, Style};

use super::tilejson::without_markup;
use super::{Reply, State};

/// A MapLibre style that draws the layer's vector tiles as its images look.
#[utoipa::path(
    get, path = "/layers/{id}/style.json", tag = "Reading", operation_id = "style_json", params(Style),
    responses((status = 200, description = "The style", body = Object)),
)]
pub(super) async fn style(request: &HttpRequest, state: &State, layer: &Layer) -> Reply {
    let (base, query) = (state.base(request), Query(request.query_string()));
    let mut style =
        layer.maplibre_style(state.engine.services(), query, &|path| base.to(path)).await?;
    let sources = style["sources"].as_object_mut().into_iter().flat_map(|all| all.values_mut());
    for credit in sources.filter_map(|source| source.get_mut("attribution")) {
        *credit = without_markup(credit.as_str().unwrap_or_default()).into();
    }
    Ok(HttpResponse::Ok().json(style))
}

/// A file of the sprite that a map's `style.json` names.
#[utoipa::path(
    get, path = "/layers/{id}/sprites/{sprite}", tag = "Layers", operation_id = "sprite",
    params(("sprite" = String, Path, description = "Such as `default.json` or `default@2x.png`")),
    responses((status = 200, description = "The index or the sheet", content((Object = "application/json"), ("image/png")))),
)]
pub(super) async fn sprite(state: &State, layer: &Layer, file: &str) -> Reply {
    let is_sheet = file.rsplit('.').next() == Some(Format::Png.extension());
    Ok(HttpResponse::Ok()
        .insert_header((header::CACHE_CONTROL, state.cache_control.clone()))
        .content_type(if is_sheet { Format::Png.media_type() } else { "application/json" })
        .body(layer.sprite_file(file).await?))
}
