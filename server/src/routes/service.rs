//! Routes about the server itself.

use actix_web::HttpResponse;
use actix_web::http::StatusCode;
use prometheus::{TEXT_FORMAT, TextEncoder};
use serde_json::json;
use tilery_engine::Engine;

use super::Reply;
use crate::problem::Problem;

pub(super) fn index() -> HttpResponse {
    let links = [("layers", "/layers"), ("metrics", "/metrics")]
        .map(|(rel, href)| json!({"rel": rel, "href": href}));
    HttpResponse::Ok()
        .json(json!({"title": "Tilery", "version": env!("CARGO_PKG_VERSION"), "links": links}))
}

pub(super) fn health() -> HttpResponse {
    HttpResponse::Ok().json(json!({"status": "ok"}))
}

/// The server listens only once its layers and back ends are open, so answering is being ready.
pub(super) fn ready(engine: &Engine) -> HttpResponse {
    HttpResponse::Ok().json(json!({"status": "ready", "gpu": engine.gpu_name()}))
}

pub(super) async fn metrics(engine: &Engine) -> Reply {
    engine.measure().await;
    let text = TextEncoder::new().encode_to_string(&engine.metrics().registry.gather());
    Ok(HttpResponse::Ok().content_type(TEXT_FORMAT).body(
        text.map_err(|error| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?,
    ))
}
