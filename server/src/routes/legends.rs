//! A style's legend, as a picture and as JSON.

use actix_web::http::header;
use actix_web::{HttpRequest, HttpResponse, HttpResponseBuilder};
use tilery_engine::{Format, Layer, LegendDocument, Query, Style};

use super::{Reply, State};

/// A style's colour scale or classes, as a picture.
#[utoipa::path(
    get, path = "/layers/{id}/legend.png", tag = "Reading", operation_id = "legend",
    params(("title" = Option<String>, Query), ("units" = Option<String>, Query), Style),
    responses((status = 200, description = "The legend", content_type = "image/png")),
)]
pub(super) async fn picture(request: &HttpRequest, state: &State, layer: &Layer) -> Reply {
    let legend = layer.legend(state.engine.services(), Query(request.query_string())).await?;
    Ok(cacheable(state).content_type(Format::Png.media_type()).body(legend.png()))
}

/// A style's colour scale or classes, for a client to draw.
#[utoipa::path(
    get, path = "/layers/{id}/legend.json", tag = "Reading", operation_id = "legend_json",
    params(("title" = Option<String>, Query), ("units" = Option<String>, Query), Style),
    responses((status = 200, description = "The legend", body = LegendDocument)),
)]
pub(super) async fn document(request: &HttpRequest, state: &State, layer: &Layer) -> Reply {
    let legend = layer.legend(state.engine.services(), Query(request.query_string())).await?;
    Ok(cacheable(state).json(legend))
}

pub(super) fn cacheable(state: &State) -> HttpResponseBuilder {
    let mut response = HttpResponse::Ok();
    response.insert_header((header::CACHE_CONTROL, state.cache_control.clone()));
    response
}
