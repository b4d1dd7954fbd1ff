//! Routes about the server itself.

use actix_web::HttpResponse;
use actix_web::http::StatusCode;
use prometheus::{TEXT_FORMAT, TextEncoder};
use serde::Serialize;
use tilery_config::Right;
use tilery_engine::Engine;
use utoipa::ToSchema;

use super::Reply;
use super::layers::Link;
use crate::http::access::{Writes, is_reader};
use crate::http::address::Base;
use crate::http::keyring::Caller;
use crate::http::problem::Problem;

#[derive(Serialize, ToSchema)]
struct Index {
    title: &'static str,
    version: &'static str,
    /// Who may write.
    writes: &'static str,
    /// Whether the server has keys, so that another token may show other layers.
    keys: bool,
    /// The name of the key whose token the request has.
    key: Option<String>,
    /// What the request's token may do with at least one layer: `tiles`, `data` and `write`.
    rights: Vec<&'static str>,
    links: Vec<Link>,
}

#[derive(Serialize, ToSchema)]
struct Health {
    status: &'static str,
}

#[derive(Serialize, ToSchema)]
struct Readiness {
    /// `ready` or `degraded`.
    status: &'static str,
    /// The name of the GPU that is in use.
    gpu: Option<String>,
    /// Why the GPU is no longer used.
    gpu_fault: Option<String>,
}

/// The viewer, or for a client that prefers JSON the server's version and its main routes.
#[utoipa::path(
    get, path = "/", tag = "Server", operation_id = "index",
    responses((status = 200, description = "The page, or links", content((Index = "application/json"), ("text/html")))),
)]
pub(super) fn index(base: &Base, caller: &Caller) -> HttpResponse {
    let (settings, scope) = (caller.settings(), caller.catalog().scope());
    let rights = [("tiles", Right::Tiles), ("data", Right::Data), ("write", Right::Write)];
    let rights =
        rights.into_iter().filter(|&(_, right)| is_reader(caller) && scope.covers_any(right));
    let links = [
        ("layers", "/layers"),
        ("metrics", "/metrics"),
        ("wms", "/wms"),
        ("wmts", "/wmts/1.0.0/WMTSCapabilities.xml"),
        ("ogc", "/ogc"),
        ("service-desc", "/openapi.json"),
    ];
    let links = links.map(|(rel, path)| Link::new(rel, base.path_to(path))).into();
    HttpResponse::Ok().insert_header(("Vary", "Accept")).json(Index {
        title: "Tilery",
        version: env!("CARGO_PKG_VERSION"),
        writes: Writes::of(settings).name(),
        keys: !settings.keys.is_empty() || !settings.public_layers.is_empty(),
        key: caller.key().map(Into::into),
        rights: rights.map(|(name, _)| name).collect(),
        links,
    })
}

/// Whether the server is alive.
#[utoipa::path(
    get, path = "/healthz", tag = "Server", operation_id = "health",
    responses((status = 200, description = "The server is alive", body = Health)),
)]
pub(super) fn health() -> HttpResponse {
    HttpResponse::Ok().json(Health { status: "ok" })
}

/// Whether the server is ready.
///
/// The server listens only once its layers and back ends are open, so any answer means ready.
/// After a GPU fault the status is `degraded`, and the CPU serves.
#[utoipa::path(
    get, path = "/readyz", tag = "Server", operation_id = "ready",
    responses((status = 200, description = "The server is ready", body = Readiness)),
)]
pub(super) fn ready(engine: &Engine) -> HttpResponse {
    let (gpu, gpu_fault) = (engine.gpu_name().map(Into::into), engine.gpu_fault().map(Into::into));
    let status = if gpu_fault.is_some() { "degraded" } else { "ready" };
    HttpResponse::Ok().json(Readiness { status, gpu, gpu_fault })
}

/// Metrics for Prometheus.
#[utoipa::path(
    get, path = "/metrics", tag = "Server", operation_id = "metrics",
    responses((status = 200, description = "The text format", content_type = "text/plain")),
)]
pub(super) async fn metrics(engine: &Engine) -> Reply {
    engine.measure().await;
    let text = TextEncoder::new().encode_to_string(&engine.metrics().registry.gather());
    Ok(HttpResponse::Ok().content_type(TEXT_FORMAT).body(
        text.map_err(|error| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?,
    ))
}
