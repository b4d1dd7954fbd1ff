//! WMTS 1.0.0, with keys and values or with paths: for all layers, or for one in a style.

mod capabilities;
mod exception;
mod openapi;
mod params;

use std::sync::Arc;

use actix_web::{HttpRequest, HttpResponse};
use tilery_engine::{CatalogView, Engine, Format, Layer, Query, Region, StyleUse, TilesetMetadata};
use tilery_geo::Affine;

pub(super) use self::capabilities::{Capabilities, LayerEntry};
pub(super) use self::openapi::Api;
use self::params::{CLIENT_KEYS, KEYS, Operation, Tile, WmtsParams};
use super::forwarded_query::ForwardedQuery;
use super::ows::{CLIENT_OPTIONS, Exception, InfoFormat, Listings, PixelInfo};
use super::tilejson::{checked_tileset, tile_format};
use super::{LayerRef, State, images, run_blocking};
use crate::http::address::Base;

const VERSION: &str = "1.0.0";
const STYLE: &str = "default";
const OWS: &str = "http://www.opengis.net/ows/1.1";
const XML: &str = "application/xml";
const DOCUMENT: &str = "WMTSCapabilities.xml";
const TILE_PATH: &str = "{Style}/{TileMatrixSet}/{TileMatrix}/{TileRow}/{TileCol}";
/// What stands for a cube's time in a URL template.
const TIME: &str = "{Time}";
/// The service lists as many zooms as the OGC register does. One layer's document stops at its
/// resolution, which is then the one that GDAL opens it at.
const REGISTERED_DEPTH: u8 = 24;

#[derive(Clone, Copy)]
pub(super) struct Route<'a> {
    /// `None` for the service of all layers.
    layer_ref: Option<LayerRef<'a>>,
    target: Target<'a>,
}

#[derive(Clone, Copy)]
enum Target<'a> {
    KeysAndValues,
    Document,
    Resource { layer: Option<&'a str>, tile: [&'a str; 5], pixel: Option<[&'a str; 2]> },
}

impl<'a> Route<'a> {
    /// The route below `/wmts`, and its name.
    pub(super) fn of_service(rest: &[&'a str]) -> Option<(Self, &'static str)> {
        let target = match *rest {
            [] => Target::KeysAndValues,
            [VERSION, DOCUMENT] | [DOCUMENT] => Target::Document,
            [VERSION, layer, ref rest @ ..] => Target::resource(Some(layer), rest)?,
            _ => return None,
        };
        Some((Self { layer_ref: None, target }, "wmts"))
    }

    /// The route below a layer's path, and its name.
    pub(super) fn under(layer_ref: LayerRef<'a>, rest: &[&'a str]) -> Option<(Self, &'static str)> {
        let target = match *rest {
            ["wmts"] => Target::KeysAndValues,
            [DOCUMENT] => Target::Document,
            ["wmts", ref rest @ ..] => Target::resource(None, rest)?,
            _ => return None,
        };
        Some((Self { layer_ref: Some(layer_ref), target }, "wmts"))
    }
}

impl<'a> Target<'a> {
    fn resource(layer: Option<&'a str>, rest: &[&'a str]) -> Option<Self> {
        let (&tile, rest) = rest.split_first_chunk()?;
        let pixel = if rest.is_empty() { None } else { Some(rest.try_into().ok()?) };
        Some(Self::Resource { layer, tile, pixel })
    }
}

pub(super) async fn answer(request: &HttpRequest, state: &State, route: Route<'_>) -> super::Reply {
    attempt(request, state, route).await.map_err(exception::report)
}

async fn attempt(
    request: &HttpRequest,
    state: &State,
    Route { layer_ref, target }: Route<'_>,
) -> Result<HttpResponse, Exception> {
    let (engine, query) = (&state.engine, Query(request.query_string()));
    let params = WmtsParams::of_query(query);
    let time = params.time().map(str::to_owned);
    let style = ForwardedQuery::of(query, KEYS.iter().chain(CLIENT_KEYS).chain(CLIENT_OPTIONS))
        .checked(StyleUse::Whole)?;
    let (params, operation) = match target {
        Target::Resource { layer, tile, pixel } => WmtsParams::of_path(
            layer,
            tile.into_iter().chain(pixel.into_iter().flatten()).collect(),
        )?,
        // Some clients send their keys to whatever address they were given.
        Target::Document if params.0.get("request").is_none() => (params, Operation::Capabilities),
        Target::Document | Target::KeysAndValues => {
            let operation = params.operation()?;
            (params, operation)
        }
    };
    let catalog = match operation {
        Operation::Capabilities | Operation::Tile(_) => state.catalog(request),
        Operation::FeatureInfo(_) => state.catalog(request).for_data(),
    };
    let layer = async || match layer_ref {
        Some(layer_ref) => Ok(layer_ref.find(&catalog).await?),
        None => (catalog.layer(params.0.needed("Layer")?).await)
            .map_err(|error| Exception::finding("Layer", error)),
    };
    let at_time = |layer: &Layer| match time.as_ref().filter(|_| layer.has_time_dimension()) {
        Some(time) => ForwardedQuery::of(style.query(), &["datetime"]).with("datetime", time),
        None => style.clone(),
    };
    match operation {
        Operation::Capabilities => {
            let sections = params.sections()?;
            if layer_ref.is_none() {
                // Styles differ from layer to layer, so this document passes none on.
                style.clone().checked(StyleUse::Nothing)?;
                return Ok(of_service(request, state, sections).await?);
            }
            let layer = layer().await?;
            let style = at_time(&layer);
            let document = of_layer(request, state, layer, &style).await?;
            let xml = run_blocking(move || document.write(&sections)).await?;
            Ok(HttpResponse::Ok().content_type(XML).body(xml))
        }
        Operation::Tile(format) => {
            let (layer, Tile { grid, zoom, column, row }) = (layer().await?, params.tile(engine)?);
            let coord = [zoom.into(), column.into(), row.into()];
            let region = Region::Tile { grid: Some(grid.id()), coord, scale: 1 };
            Ok(images::of_layer(request, state, &layer, region, format, at_time(&layer).query())
                .await?)
        }
        Operation::FeatureInfo(format) => {
            let layer = layer().await?;
            let style = at_time(&layer);
            feature_info(engine, layer, &params, style, format).await
        }
    }
}

async fn feature_info(
    engine: &Engine,
    layer: Arc<Layer>,
    params: &WmtsParams<'_>,
    style: ForwardedQuery,
    format: InfoFormat,
) -> Result<HttpResponse, Exception> {
    let Tile { grid, zoom, column, row } = params.tile(engine)?;
    let tile = grid.tile_bounds(zoom, column, row).zip(grid.tile_size(zoom));
    let (bounds, (width, height)) = tile.ok_or_else(|| Exception::missing("TileMatrix"))?;
    let i = params.0.index("I", width, "PointIJOutOfRange")?;
    let j = params.0.index("J", height, "PointIJOutOfRange")?;
    let mut info = PixelInfo::new(grid.crs(), &Affine::north_up(bounds, width, height), [i, j]);
    info.add(engine, layer, style).await?;
    Ok(info.respond(format))
}

/// The capabilities of all layers that can be served.
async fn of_service(
    request: &HttpRequest,
    state: &State,
    sections: Vec<&'static str>,
) -> super::Reply {
    let (engine, catalog, base) =
        (Arc::clone(&state.engine), state.catalog(request), state.base(request));
    let variant = format!("WMTS {}", sections.join(","));
    let write = move |mut layers: Vec<Arc<Layer>>| {
        layers.retain(|_| sections.contains(&"Contents"));
        let offered = |layer: Arc<Layer>| {
            let tileset = layer.tileset(Query("")).ok()?;
            let folder = format!("/wmts/{VERSION}/{}", tileset.id);
            let urls = TileUrls {
                catalog: &catalog,
                base: &base,
                folder,
                style: &ForwardedQuery::default(),
            };
            Some(urls.offer(&engine, &layer, tileset, None))
        };
        let document = Capabilities {
            title: "Tilery".into(),
            offers: layers.into_iter().filter_map(offered).collect(),
            address: base.to(&format!("/wmts/{VERSION}/{DOCUMENT}")),
            kvp_address: Some(base.to("/wmts")),
            min_depth: REGISTERED_DEPTH,
        };
        document.write(&sections).into_bytes()
    };
    Listings::respond(request, state, (variant, XML), write).await
}

async fn of_layer(
    request: &HttpRequest,
    state: &State,
    layer: Arc<Layer>,
    style: &ForwardedQuery,
) -> Result<Capabilities, Exception> {
    let query = Query(request.query_string());
    let (format, extension) = tile_format(query, layer.usual_format())?;
    let tileset = checked_tileset(state, Arc::clone(&layer), format, style).await?;
    let chosen = query.get("tile_format").map(|_| (format, extension));
    let (engine, base, style) = (Arc::clone(&state.engine), state.base(request), style.clone());
    let catalog = state.catalog(request);
    let gather = move || {
        let params =
            chosen.iter().fold(style.clone(), |params, (_, name)| params.with("tile_format", name));
        let folder = format!("{}/wmts", tileset.address);
        Capabilities {
            title: tileset.title.clone(),
            address: base.to(&params.after(&format!("{}/{DOCUMENT}", tileset.address))),
            kvp_address: Some(base.to(&style.after(&folder))),
            offers: vec![
                TileUrls { catalog: &catalog, base: &base, folder, style: &style }
                    .offer(&engine, &layer, tileset, chosen),
            ],
            min_depth: 0,
        }
    };
    Ok(run_blocking(gather).await?)
}

/// Builds the URL templates of a layer's tiles.
struct TileUrls<'a> {
    catalog: &'a CatalogView,
    base: &'a Base,
    folder: String,
    style: &'a ForwardedQuery,
}

impl TileUrls<'_> {
    /// The layer's entry: in the chosen format, or else in every image format that suits it.
    fn offer(
        &self,
        engine: &Engine,
        layer: &Layer,
        tileset: TilesetMetadata,
        chosen: Option<(Format, String)>,
    ) -> LayerEntry {
        let (formats, extension) = match chosen
            .or(tileset.stored_format.map(|format| (format, format.extension().into())))
        {
            Some((format, extension)) => (vec![format], extension),
            // Only encoded heights have no legend, and JPEG would corrupt them.
            None if !tileset.has_legend => (vec![Format::Png, Format::WebP], "png".into()),
            None => (vec![Format::Png, Format::Jpeg, Format::WebP], "png".into()),
        };
        let to = |path: String| self.base.to(&self.style.after(&path));
        let at_time = |path: String| {
            let separator = if self.style.query().0.is_empty() { '?' } else { '&' };
            let time = tileset.time.as_ref().map(|_| format!("{separator}time={TIME}"));
            to(path) + &time.unwrap_or_default()
        };
        LayerEntry {
            coverages: layer.coverages(&tileset, engine.tile_matrix_sets()),
            formats,
            tile_template: at_time(format!("{}/{TILE_PATH}.{extension}", self.folder)),
            info_template: (tileset.stored_format.is_none() && self.catalog.gives_data(layer))
                .then(|| at_time(format!("{}/{TILE_PATH}/{{J}}/{{I}}.json", self.folder))),
            legend: tileset.has_legend.then(|| to(format!("{}/legend.png", tileset.address))),
            tileset,
        }
    }
}
