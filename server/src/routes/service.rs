//! Routes about the server itself.

use actix_web::HttpResponse;
use actix_web::http::StatusCode;
use prometheus::{TEXT_FORMAT, TextEncoder};
use serde_json::json;
use tilery_engine::Engine;

use super::Reply;
use crate::access::Writes;
use crate::problem::Problem;

pub(super) fn index(writes: Writes) -> HttpResponse {
    let links = [("layers", "/layers"), ("metrics", "/metrics")]
        .map(|(rel, href)| json!({"rel": rel, "href": href}));
    HttpResponse::Ok()
        .insert_header(("Vary", "Accept"))
        .json(json!({"title": "Tilery", "version": env!("CARGO_PKG_VERSION"), "writes": writes.name(), "links": links}))
}

pub(super) fn health() -> HttpResponse {
    HttpResponse::Ok().json(json!({"status": "ok"}))
}

/// The server listens only once its layers and back ends are open, so answering is being ready.
/// After a fault of the GPU it still is, on the CPU.
pub(super) fn ready(engine: &Engine) -> HttpResponse {
    let (gpu, fault) = (engine.gpu_name(), engine.gpu_fault());
    let status = if fault.is_some() { "degraded" } else { "ready" };
    HttpResponse::Ok().json(json!({"status": status, "gpu": gpu, "gpu_fault": fault}))
}

pub(super) async fn metrics(engine: &Engine) -> Reply {
    engine.measure().await;
    let text = TextEncoder::new().encode_to_string(&engine.metrics().registry.gather());
    Ok(HttpResponse::Ok().content_type(TEXT_FORMAT).body(
        text.map_err(|error| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?,
    ))
}
