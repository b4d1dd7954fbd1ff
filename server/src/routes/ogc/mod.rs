//! OGC API - Tiles and Features. A collection is a layer, or a list of layers.

mod documents;
mod items;
mod tilesets;

use std::sync::Arc;

use actix_web::{HttpRequest, HttpResponse};
use tilery_engine::{
    Accepted, CatalogView, Engine, Error, Layer, Query, Style, StyleUse, TilesetMetadata,
};
use tilery_geo::{Crs, TileGrid, TileMatrixSet};

use self::documents::{
    Collection, Collections, Conformance, Extent, Landing, Link, MatrixSetEntry, MatrixSets,
    SpatialExtent,
};
pub(super) use self::items::DEFAULT_LIMIT;
use self::items::{crs_uri, of_features};
use self::tilesets::Kind;
use super::forwarded_query::ForwardedQuery;
use super::ows::Listings;
use super::tilejson::without_markup;
use super::{Reply, State, openapi, run_blocking};
use crate::http::address::Base;
use crate::http::problem::Problem;

const JSON: &str = "application/json";
const CRS84: &str = "http://www.opengis.net/def/crs/OGC/1.3/CRS84";
const CONFORMANCE: &[(&str, &[&str])] = &[
    ("ogcapi-common-1/1.0", &["core", "landing-page", "json"]),
    ("ogcapi-common-2/1.0", &["collections"]),
    ("ogcapi-features-1/1.0", &["core", "geojson", "oas30"]),
    ("ogcapi-features-2/1.0", &["crs"]),
    (
        "ogcapi-tiles-1/1.0",
        &["core", "tileset", "tilesets-list", "geodata-tilesets", "png", "jpeg", "tiff", "mvt"],
    ),
    (
        "tms/2.0",
        &["tilematrixset", "json-tilematrixset", "tilesetmetadata", "json-tilesetmetadata"],
    ),
];

#[derive(utoipa::OpenApi)]
#[openapi(paths(
    landing,
    conformance,
    matrix_sets,
    matrix_set,
    collections,
    collection,
    items::page,
    items::feature,
    tilesets::list,
    tilesets::describe,
    tilesets::tile,
))]
pub(super) struct Api;

#[derive(Clone, Copy)]
pub(super) enum Route<'a> {
    Landing,
    Definition,
    Conformance,
    MatrixSets,
    MatrixSet(&'a str),
    Collections,
    Collection(&'a str),
    Items(&'a str),
    /// A collection and a feature's id.
    Item(&'a str, &'a str),
    Tilesets(&'a str, Kind),
    Tileset(&'a str, Kind, &'a str),
    /// Collection, kind, tile matrix set, and zoom, row and column.
    Tile(&'a str, Kind, &'a str, [&'a str; 3]),
}

impl<'a> Route<'a> {
    /// The route below `/ogc`, and its name.
    pub(super) fn find(rest: &[&'a str]) -> Option<(Self, &'static str)> {
        let route = match *rest {
            [] => Self::Landing,
            ["api"] => Self::Definition,
            ["conformance"] => Self::Conformance,
            ["tileMatrixSets"] => Self::MatrixSets,
            ["tileMatrixSets", id] => Self::MatrixSet(id),
            ["collections"] => Self::Collections,
            ["collections", id] => Self::Collection(id),
            ["collections", id, "items"] => return Some((Self::Items(id), "ogc_items")),
            ["collections", id, "items", feature] => {
                return Some((Self::Item(id, feature), "ogc_items"));
            }
            ["collections", id, ref rest @ ..] => match Kind::split(rest)? {
                (kind, []) => Self::Tilesets(id, kind),
                (kind, &[grid]) => Self::Tileset(id, kind, grid),
                (kind, &[grid, zoom, row, column]) => {
                    return Some((Self::Tile(id, kind, grid, [zoom, row, column]), "ogc_tile"));
                }
                _ => return None,
            },
            _ => return None,
        };
        Some((route, "ogc"))
    }
}

/// Builds links. A link to a layer's resources carries the request's style.
struct Links {
    base: Base,
    style: ForwardedQuery,
}

impl Links {
    fn plain(&self, rel: &str, path: &str) -> Link {
        Link { rel: rel.into(), r#type: JSON, href: self.base.to(path), templated: false }
    }

    fn styled(&self, rel: &str, path: &str) -> Link {
        self.plain(rel, &self.style.after(path))
    }
}

pub(super) async fn answer(request: &HttpRequest, state: &State, route: Route<'_>) -> Reply {
    let (engine, query) = (&state.engine, Query(request.query_string()));
    let catalog = &state.catalog(request);
    let style = match route {
        Route::Collection(_) | Route::Tilesets(..) | Route::Tileset(..) | Route::Tile(..) => {
            ForwardedQuery::of(query, &["f"]).checked(StyleUse::Whole)?
        }
        // These check their own parameters.
        Route::Items(_) | Route::Item(..) => ForwardedQuery::default(),
        // Clients ask for lists in pages, and take a complete list for the last page.
        _ => ForwardedQuery::of(query, &["f", "limit"]).checked(StyleUse::Nothing)?,
    };
    let links = |style| match query.get("f").filter(|format| !["json", JSON].contains(&&**format)) {
        Some(other) => Err(Problem::bad_request(format!("f: \"{other}\" is not json"))),
        None => Ok(Links { base: state.base(request), style }),
    };
    match route {
        Route::Landing => Ok(landing(&links(style)?)),
        Route::Definition => openapi::older(request, state).await,
        Route::Conformance => links(style).map(|_| conformance()),
        Route::MatrixSets => Ok(matrix_sets(engine, &links(style)?)),
        Route::MatrixSet(id) => links(style).and_then(|_| matrix_set(engine, id)),
        Route::Collections => collections(request, state, links(ForwardedQuery::default())?).await,
        Route::Items(id) => items::page(request, state, id).await,
        Route::Item(id, feature) => items::feature(request, state, id, feature).await,
        Route::Collection(id) => collection(catalog, id, links(style)?).await,
        Route::Tilesets(id, kind) => tilesets::list(state, catalog, id, kind, links(style)?).await,
        Route::Tileset(id, kind, grid) => {
            tilesets::describe(state, catalog, id, kind, grid, links(style)?).await
        }
        Route::Tile(id, kind, grid, coord) => {
            tilesets::tile(request, state, (id, kind), (grid, coord), &style).await
        }
    }
}

/// The landing page of OGC API - Tiles and Features.
#[utoipa::path(
    get, path = "/ogc", tag = "OGC API", operation_id = "ogc_landing",
    responses((status = 200, description = "Links", body = Landing)),
)]
fn landing(links: &Links) -> HttpResponse {
    let definition = links.plain("service-desc", "/ogc/api");
    HttpResponse::Ok().json(Landing {
        title: "Tilery",
        description: "The tiles and the features of every layer",
        links: vec![
            links.plain("self", "/ogc"),
            Link { r#type: openapi::OLDER_MEDIA_TYPE, ..definition },
            // Clients know one name or the other.
            links.plain("conformance", "/ogc/conformance"),
            links.plain(&relation("conformance"), "/ogc/conformance"),
            links.plain("data", "/ogc/collections"),
            links.plain(&relation("data"), "/ogc/collections"),
            links.plain(&relation("tiling-schemes"), "/ogc/tileMatrixSets"),
        ],
    })
}

/// The conformance classes that are implemented.
#[utoipa::path(
    get, path = "/ogc/conformance", tag = "OGC API", operation_id = "ogc_conformance",
    responses((status = 200, description = "The classes' URIs", body = Conformance)),
)]
fn conformance() -> HttpResponse {
    let classes = CONFORMANCE.iter().flat_map(|(standard, classes)| {
        classes
            .iter()
            .map(move |class| format!("http://www.opengis.net/spec/{standard}/conf/{class}"))
    });
    HttpResponse::Ok().json(Conformance { conforms_to: classes.collect() })
}

/// The tile matrix sets.
#[utoipa::path(
    get, path = "/ogc/tileMatrixSets", tag = "OGC API", operation_id = "ogc_tile_matrix_sets",
    responses((status = 200, description = "A list", body = MatrixSets)),
)]
fn matrix_sets(engine: &Engine, links: &Links) -> HttpResponse {
    let entry = |grid: &TileGrid| MatrixSetEntry {
        id: grid.id().into(),
        title: grid.title().into(),
        uri: grid.uri().map(str::to_owned),
        crs: grid.crs_name(),
        links: vec![links.plain("self", &matrix_set_path(grid))],
    };
    HttpResponse::Ok().json(MatrixSets {
        tile_matrix_sets: engine.tile_matrix_sets().iter().map(entry).collect(),
        links: vec![links.plain("self", "/ogc/tileMatrixSets")],
    })
}

/// A tile matrix set's definition.
#[utoipa::path(
    get, path = "/ogc/tileMatrixSets/{tileMatrixSetId}", tag = "OGC API", operation_id = "ogc_tile_matrix_set",
    responses((status = 200, description = "The definition", body = TileMatrixSet)),
)]
fn matrix_set(engine: &Engine, id: &str) -> Reply {
    Ok(HttpResponse::Ok().json(engine.tile_matrix_set(id)?.to_ogc_json()))
}

/// Every layer that can be served.
#[utoipa::path(
    get, path = "/ogc/collections", tag = "OGC API", operation_id = "ogc_collections",
    responses((status = 200, description = "A list", body = Collections)),
)]
async fn collections(request: &HttpRequest, state: &State, links: Links) -> Reply {
    let catalog = state.catalog(request);
    let write = move |layers: Vec<Arc<Layer>>| {
        let all = layers.iter().filter_map(|layer| described(layer, &catalog, &links).ok());
        let document = Collections {
            collections: all.collect(),
            links: vec![links.plain("self", "/ogc/collections")],
        };
        serde_json::to_vec(&document).unwrap_or_default()
    };
    Listings::respond(request, state, ("collections".into(), JSON), write).await
}

/// A layer, with links that keep the style.
#[utoipa::path(
    get, path = "/ogc/collections/{collectionId}", tag = "OGC API", operation_id = "ogc_collection",
    params(Style),
    responses((status = 200, description = "The collection", body = Collection)),
)]
async fn collection(catalog: &CatalogView, id: &str, links: Links) -> Reply {
    let layer = catalog.layer(id).await?;
    let catalog = catalog.clone();
    let describe = move || described(&layer, &catalog, &links);
    Ok(HttpResponse::Ok().json(run_blocking(describe).await??))
}

/// A layer as a collection, which has items if it has features and the caller may read those.
fn described(layer: &Layer, catalog: &CatalogView, links: &Links) -> Result<Collection, Error> {
    let path = format!("/ogc/collections/{}", layer.id());
    let (mut collection, storage) = if layer.is_plain_table() {
        let table = Collection {
            id: layer.id().into(),
            title: layer.title().into(),
            data_type: "vector",
            item_type: "none",
            links: vec![links.plain("self", &path)],
            ..Collection::default()
        };
        (table, None)
    } else {
        let tileset = layer.tileset(links.style.query())?;
        let storage = tileset.crs.clone();
        (of_tiles(tileset, links), storage)
    };
    if (layer.has_features() || layer.is_plain_table()) && catalog.gives_data(layer) {
        let selects = Accepted { style: StyleUse::Features, route: &[] };
        let selection = links.style.retaining(|name, _| selects.takes(name));
        let items = links.plain("items", &selection.after(&format!("{path}/items")));
        collection.links.push(of_features(items));
        collection.item_type = "feature";
        let usual = [Crs::wgs84(), Crs::web_mercator()];
        let others = usual.iter().chain(storage.iter().filter(|crs| !usual.contains(crs)));
        collection.crs = [CRS84.into()].into_iter().chain(others.filter_map(crs_uri)).collect();
        collection.storage_crs = storage
            .and_then(|crs| if crs == usual[0] { Some(CRS84.into()) } else { crs_uri(&crs) });
    }
    Ok(collection)
}

fn of_tiles(tileset: TilesetMetadata, links: &Links) -> Collection {
    let (path, has_vectors) = (collection_path(&tileset), !tileset.vector_layers.is_empty());
    let has_vectors = has_vectors || tileset.stored_format == Some(tilery_engine::Format::Mvt);
    let kinds = [Kind::Map, Kind::Coverage].into_iter().chain(has_vectors.then_some(Kind::Vector));
    let kinds = kinds.filter(|kind| tileset.stored_format.is_none_or(|format| kind.holds(format)));
    let lists = kinds.map(|kind| {
        links.styled(&relation(&format!("tilesets-{}", kind.name())), &kind.path(&tileset))
    });
    Collection {
        links: std::iter::once(links.styled("self", &path)).chain(lists).collect(),
        id: tileset.id,
        title: tileset.title,
        attribution: tileset.attribution.as_deref().map(without_markup),
        // GDAL takes a bounding box whose west exceeds its east for an empty one.
        extent: Some(Extent { spatial: SpatialExtent { bbox: [tileset.bounds], crs: CRS84 } }),
        data_type: if has_vectors { "vector" } else { "map" },
        item_type: "none",
        ..Collection::default()
    }
}

fn relation(name: &str) -> String {
    format!("http://www.opengis.net/def/rel/ogc/1.0/{name}")
}

fn collection_path(tileset: &TilesetMetadata) -> String {
    format!("/ogc/collections/{}", tileset.id)
}

fn matrix_set_path(grid: &TileGrid) -> String {
    format!("/ogc/tileMatrixSets/{}", grid.id())
}
