//! Listing, describing, uploading, styling and deleting layers.

use std::sync::Arc;

use actix_files::NamedFile;
use actix_web::http::{StatusCode, header};
use actix_web::{HttpRequest, HttpResponse, web};
use futures_util::StreamExt;
use futures_util::future::join;
use serde::Serialize;
use tilery_engine::{
    CatalogView, Definition, Error, IfExists, Layer, LayerDescription, LayerOptions, LayerPatch,
    Lineage, Query, Style, Upload,
};
use utoipa::ToSchema;

use super::{Reply, State, run_blocking};
use crate::http::address::Base;
use crate::http::problem::{Problem, ProblemDetails};

/// An upload is written in chunks of about this size, while the next one arrives.
const WRITE_BYTES: usize = 2 << 20;
const MAX_DOCUMENT: usize = 1 << 20;
/// The links that need the right `data`.
const DATA_LINKS: [&str; 5] = ["statistics", "source", "features", "items", "vector-tiles"];

#[derive(Serialize, ToSchema)]
pub(super) struct Link {
    rel: &'static str,
    href: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schema(required = false)]
    templated: bool,
}

impl Link {
    pub(super) fn new(rel: &'static str, href: String) -> Self {
        Self { rel, templated: href.contains('{'), href }
    }
}

#[derive(Serialize, ToSchema)]
struct LayerList {
    layers: Vec<Listed>,
}

/// A layer's description, or why it cannot be served.
#[derive(Serialize, ToSchema)]
#[schema(as = ListedLayer)]
#[serde(untagged)]
enum Listed {
    Served {
        #[serde(flatten)]
        description: Box<LayerDescription>,
        #[serde(flatten)]
        lineage: Lineage,
        links: Vec<Link>,
    },
    Broken {
        id: String,
        error: String,
        #[serde(flatten)]
        lineage: Lineage,
    },
}

impl Listed {
    /// The description, with links to what the caller may read.
    fn new(layer: &Layer, catalog: &CatalogView, base: &Base) -> Self {
        let description = Box::new(layer.describe());
        // An unsaved overlay's id may also be that of a listed layer, but its address is not.
        let lineage = catalog.lineage(description.address.trim_start_matches("/layers/"));
        let mut listed = Self::with_all_links(layer, (description, lineage), base);
        if let Self::Served { description, links, .. } = &mut listed
            && !catalog.gives_data(layer)
        {
            description.remove_values();
            links.retain(|link| !DATA_LINKS.contains(&link.rel));
        }
        listed
    }

    fn with_all_links(
        layer: &Layer,
        (description, lineage): (Box<LayerDescription>, Lineage),
        base: &Base,
    ) -> Self {
        let address = description.address.clone();
        let link = |rel, path: String| Link::new(rel, base.path_to(&path));
        let template =
            |rel, extension| link(rel, format!("{address}/tiles/{{z}}/{{x}}/{{y}}.{extension}"));
        let items = (address.strip_prefix("/layers"))
            .map(|id| link("items", format!("/ogc/collections{id}/items")));
        if layer.is_plain_table() {
            let routes = [
                ("self", ""),
                ("statistics", "/statistics"),
                ("features", "/features.geojson"),
                ("source", "/source"),
            ];
            let links = routes.map(|(rel, route)| link(rel, format!("{address}{route}")));
            return Self::Served {
                description,
                lineage,
                links: links.into_iter().chain(items).collect(),
            };
        }
        let mut links = vec![
            link("self", address.clone()),
            template("tiles", description.extension),
            link("preview", sample_tile_path(&description)),
            link("tilejson", format!("{address}/tilejson.json")),
            link("wmts", format!("{address}/WMTSCapabilities.xml")),
        ];
        if layer.stored_format().is_none() {
            links.push(link("statistics", format!("{address}/statistics")));
            links.push(link("legend", format!("{address}/legend.png")));
            links.push(link("wms", format!("{address}/wms")));
            links.push(link("style", format!("{address}/style.json")));
        }
        links.extend(
            address.strip_prefix("/layers").map(|id| link("ogc", format!("/ogc/collections{id}"))),
        );
        links.extend(layer.source_path().ok().map(|_| link("source", format!("{address}/source"))));
        if layer.has_features() {
            links.push(link("features", format!("{address}/features.geojson")));
            links.extend(items);
        }
        if layer.has_features() || description.extension == "mvt" {
            links.push(template("vector-tiles", "mvt"));
        }
        Self::Served { description, lineage, links }
    }
}

pub(crate) fn sample_tile_path(description: &LayerDescription) -> String {
    let (z, x, y) = description.sample_tile;
    format!("{}/tiles/{z}/{x}/{y}@2x.{}", description.address, description.extension)
}

/// Every layer.
#[utoipa::path(
    get, path = "/layers", tag = "Layers", operation_id = "list_layers",
    responses((status = 200, description = "The layers' descriptions", body = LayerList)),
)]
pub(super) async fn list(catalog: CatalogView, base: Base) -> Reply {
    let layers = catalog.layers().into_iter().map(move |(id, layer)| match layer {
        Ok(layer) => Listed::new(&layer, &catalog, &base),
        Err(error) => {
            Listed::Broken { lineage: catalog.lineage(&id), id, error: error.to_string() }
        }
    });
    Ok(HttpResponse::Ok().json(run_blocking(|| LayerList { layers: layers.collect() }).await?))
}

/// A layer's description.
#[utoipa::path(
    get, path = "/layers/{id}", tag = "Reading", operation_id = "describe",
    responses((status = 200, description = "The description", body = Listed)),
)]
pub(super) async fn describe(layer: Arc<Layer>, catalog: CatalogView, base: Base) -> Reply {
    Ok(HttpResponse::Ok().json(run_blocking(move || Listed::new(&layer, &catalog, &base)).await?))
}

/// A layer's file, unchanged.
#[utoipa::path(
    get, path = "/layers/{id}/source", tag = "Layers", operation_id = "source",
    responses(
        (status = 200, description = "The file", content_type = "*/*"),
        (status = 206, description = "The part that `Range` names", content_type = "*/*"),
    ),
)]
pub(super) async fn source(request: &HttpRequest, layer: Arc<Layer>) -> Reply {
    let name = layer.source_name();
    let file = run_blocking(move || layer.open_source()).await??;
    Ok(NamedFile::from_file(file, name).map_err(Error::from)?.into_response(request))
}

/// Uploads or defines a layer.
///
/// On return the layer is durable and served. A refused body changes nothing.
#[utoipa::path(
    put, path = "/layers/{id}", tag = "Layers", operation_id = "put_layer",
    params(LayerOptions, ("If-None-Match" = Option<String>, Header, description = "`*` forbids replacing")),
    request_body(
        description = "A GeoTIFF, a vector file or a definition, recognised by its content",
        content(("application/octet-stream"), (Definition = "application/json")),
    ),
    responses(
        (status = 200, description = "The layer was replaced", body = Listed),
        (status = 201, description = "The layer was created", body = Listed),
        (status = 412, description = "The layer exists, and `If-None-Match` is `*`", body = ProblemDetails, content_type = "application/problem+json"),
    ),
)]
pub(super) async fn put(
    request: &HttpRequest,
    mut body: web::Payload,
    state: &State,
    id: &str,
) -> Reply {
    let (engine, base, query) = (&state.engine, state.base(request), Query(request.query_string()));
    let options = LayerOptions {
        crs: query.get("crs"),
        table: query.get("table"),
        encoding: query.get("encoding"),
        geometry: query.get("geometry"),
        title: query.get("title"),
        attribution: query.get("attribution"),
    };
    let catalog = state.catalog(request);
    let _permit = engine.admit_long_request()?;
    let upload = receive(request, &mut body, state, id).await?;
    let (layer, created) = catalog.put(id, upload, options, if_exists(request)).await?;
    let mut response =
        HttpResponse::build(if created { StatusCode::CREATED } else { StatusCode::OK });
    Ok(response
        .insert_header((header::LOCATION, base.path_to(&format!("/layers/{id}"))))
        .json(run_blocking(move || Listed::new(&layer, &catalog, &base)).await?))
}

fn if_exists(request: &HttpRequest) -> IfExists {
    let mut conditions = request.headers().get_all(header::IF_NONE_MATCH);
    if conditions.any(|value| value == "*") { IfExists::Refuse } else { IfExists::Replace }
}

async fn receive(
    request: &HttpRequest,
    body: &mut web::Payload,
    state: &State,
    id: &str,
) -> Result<Upload, Problem> {
    let limit = state.settings.limits.max_upload();
    let check = |size: usize| {
        limit.check(size, format_args!("the upload has {size} bytes or more")).map_err(Error::from)
    };
    let stated = request.headers().get(header::CONTENT_LENGTH);
    let stated = stated.and_then(|size| size.to_str().ok()?.parse().ok()).unwrap_or(0);
    check(stated)?;
    let (catalog, id, if_exists) = (state.catalog(request), id.to_owned(), if_exists(request));
    let mut upload = run_blocking(move || catalog.begin_upload(&id, stated, if_exists)).await??;
    let (mut ended, mut received) = (false, 0);
    let mut next_chunks = async || {
        let (mut chunks, start) = (Vec::new(), received);
        while received - start < WRITE_BYTES && !ended {
            let chunk =
                body.next().await.transpose().map_err(|error| Problem::broken_body(&error))?;
            ended = chunk.is_none();
            received += chunk.as_ref().map_or(0, web::Bytes::len);
            chunks.extend(chunk);
            check(received)?;
        }
        Ok::<_, Problem>(chunks)
    };
    let mut chunks = next_chunks().await?;
    while !chunks.is_empty() {
        let write = run_blocking(move || upload.write(&chunks).map(|()| upload));
        let (written, next) = join(write, next_chunks()).await;
        (upload, chunks) = (written??, next?);
    }
    Ok(upload)
}

/// Changes a layer's title and attribution.
///
/// On return the change is durable. A layer of the settings file cannot be changed.
#[utoipa::path(
    patch, path = "/layers/{id}", tag = "Layers", operation_id = "patch_layer",
    request_body = LayerPatch,
    responses((status = 200, description = "The new description", body = Listed)),
)]
pub(super) async fn patch(
    request: &HttpRequest,
    body: web::Payload,
    state: &State,
    id: &str,
) -> Reply {
    let catalog = state.catalog(request);
    let layer = catalog.patch(id, &document(body, "a change").await?).await?;
    describe(layer, catalog, state.base(request)).await
}

/// Receives a small JSON body, which `what` names.
async fn document(body: web::Payload, what: &str) -> Result<web::Bytes, Problem> {
    let too_large =
        |_| Error::TooLarge(format!("{what} may have up to {} MiB", MAX_DOCUMENT >> 20));
    let json = body.to_bytes_limited(MAX_DOCUMENT).await.map_err(too_large)?;
    json.map_err(|error| Problem::bad_request(format!("the body broke off: {error}")))
}

/// Deletes a layer.
#[utoipa::path(
    delete, path = "/layers/{id}", tag = "Layers", operation_id = "delete_layer",
    responses((status = 204, description = "The layer was deleted")),
)]
pub(super) async fn delete(catalog: &CatalogView, id: &str) -> Reply {
    catalog.delete(id).await?;
    Ok(HttpResponse::NoContent().finish())
}

/// A layer's saved style.
#[utoipa::path(
    get, path = "/layers/{id}/style", tag = "Layers", operation_id = "style",
    responses((status = 200, description = "The style", body = Style)),
)]
pub(super) async fn style(catalog: &CatalogView, id: &str) -> Reply {
    Ok(HttpResponse::Ok().json(catalog.layer(id).await?.style()))
}

/// Saves the parameters that are used where a request gives none.
#[utoipa::path(
    put, path = "/layers/{id}/style", tag = "Layers", operation_id = "put_style",
    params(("If-None-Match" = Option<String>, Header, description = "`*` forbids replacing")),
    request_body = Style,
    responses((status = 200, description = "The style as it is saved", body = Style)),
)]
pub(super) async fn put_style(
    request: &HttpRequest,
    body: web::Payload,
    catalog: &CatalogView,
    id: &str,
) -> Reply {
    let json = document(body, "a style").await?;
    Ok(HttpResponse::Ok().json(catalog.set_style(id, &json, if_exists(request)).await?.style()))
}

/// Deletes a layer's saved style.
#[utoipa::path(
    delete, path = "/layers/{id}/style", tag = "Layers", operation_id = "delete_style",
    responses((status = 204, description = "The style was deleted")),
)]
pub(super) async fn delete_style(catalog: &CatalogView, id: &str) -> Reply {
    catalog.set_style(id, b"{}", IfExists::Replace).await?;
    Ok(HttpResponse::NoContent().finish())
}
