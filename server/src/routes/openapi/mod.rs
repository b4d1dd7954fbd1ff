//! `/openapi.json`, gathered from the handlers' annotations and the types that they serialise.

mod older;
mod shared;

use std::sync::LazyLock;

use actix_web::http::header;
use actix_web::{HttpRequest, HttpResponse};
use serde_json::{Value, json};
use utoipa::OpenApi;

use super::{
    Reply, State, features, images, layers, ogc, run_blocking, service, tilejson, titiler, values,
    wmts,
};
use crate::http::problem::{Problem, ProblemDetails};

pub(super) const OLDER_MEDIA_TYPE: &str = "application/vnd.oai.openapi+json;version=3.0";

#[derive(OpenApi)]
#[openapi(
    info(title = "Tilery", license(name = "MIT OR Apache-2.0")),
    paths(
        current,
        older,
        features::export,
        images::tile,
        images::bbox,
        images::preview,
        super::legends::picture,
        super::legends::document,
        super::maps::style,
        super::maps::sprite,
        layers::list,
        layers::describe,
        layers::source,
        layers::put,
        layers::patch,
        layers::delete,
        layers::style,
        layers::put_style,
        layers::delete_style,
        service::index,
        service::health,
        service::ready,
        service::metrics,
        tilejson::describe,
        values::point,
        values::timeseries,
        values::statistics,
        values::zonal,
    ),
    components(schemas(ProblemDetails))
)]
struct Api;

static DOCUMENT: LazyLock<Value> = LazyLock::new(|| {
    let parts = [
        super::wms::Api::openapi(),
        wmts::Api::openapi(),
        ogc::Api::openapi(),
        super::jobs::Api::openapi(),
        titiler::Api::openapi(),
    ];
    let mut document =
        json!(parts.into_iter().fold(Api::openapi(), utoipa::openapi::OpenApi::merge_from));
    shared::complete(&mut document);
    document
});

/// This document, in OpenAPI 3.1.
#[utoipa::path(
    get, path = "/openapi.json", tag = "Server", operation_id = "openapi",
    responses((status = 200, description = "The document", body = Object)),
)]
pub(super) async fn current(request: &HttpRequest, state: &State) -> Reply {
    Ok(HttpResponse::Ok().json(for_client(request, state, |_| {}).await?))
}

/// This document in OpenAPI 3.0, which is the version that OGC API clients look for.
#[utoipa::path(
    get, path = "/ogc/api", tag = "OGC API", operation_id = "ogc_api",
    responses((
        status = 200, description = "The document", body = Object,
        content_type = "application/vnd.oai.openapi+json;version=3.0",
    )),
)]
pub(super) async fn older(request: &HttpRequest, state: &State) -> Reply {
    let document = for_client(request, state, older::rewrite).await?;
    Ok(HttpResponse::Ok().insert_header((header::CONTENT_TYPE, OLDER_MEDIA_TYPE)).json(document))
}

async fn for_client(
    request: &HttpRequest,
    state: &State,
    adapt: fn(&mut Value),
) -> Result<Value, Problem> {
    // Paths are appended to this, so it can have no token.
    let root = state.base(request).to("");
    let servers = json!([{"url": root.split('?').next()}]);
    run_blocking(move || {
        let mut document = DOCUMENT.clone();
        document["servers"] = servers;
        adapt(&mut document);
        document
    })
    .await
}

/// Calls a function on every object in a document, children first.
fn each_object(node: &mut Value, change: &mut impl FnMut(&mut serde_json::Map<String, Value>)) {
    match node {
        Value::Array(items) => items.iter_mut().for_each(|item| each_object(item, change)),
        Value::Object(members) => {
            members.values_mut().for_each(|member| each_object(member, change));
            change(members);
        }
        _ => {}
    }
}
