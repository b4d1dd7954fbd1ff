//! WMTS 1.0.0, with keys and values or with paths: for all layers, or for one in a style.

mod asked;
mod capabilities;
mod described;
mod exception;
mod info;
mod markup;

use std::sync::Arc;

use actix_web::{HttpRequest, HttpResponse};
use tilery_engine::{Engine, Format, Layer, Query, Region, StyleUse, TilesetMetadata};

use self::asked::{Asked, CLIENT_KEYS, KEYS, Operation, Tile};
pub(super) use self::capabilities::{Capabilities, Offer};
pub(super) use self::described::Api;
use self::exception::Exception;
use super::passed_on::PassedOn;
use super::tilejson::{checked_outline, tile_format};
use super::{State, Subject, aside, images};
use crate::http::address::Base;

const VERSION: &str = "1.0.0";
const STYLE: &str = "default";
const WMTS: &str = "http://www.opengis.net/wmts/1.0";
const OWS: &str = "http://www.opengis.net/ows/1.1";
const XML: &str = "application/xml";
const DOCUMENT: &str = "WMTSCapabilities.xml";
const TILE_PATH: &str = "{Style}/{TileMatrixSet}/{TileMatrix}/{TileRow}/{TileCol}";
/// The service lists as many zooms as the OGC register does. One layer's document stops at its
/// resolution, which is then the one that GDAL opens it at.
const REGISTERED_DEPTH: u8 = 24;

#[derive(Clone, Copy)]
pub(super) struct Route<'a> {
    /// Nothing for the service of all layers.
    subject: Option<Subject<'a>>,
    target: Target<'a>,
}

#[derive(Clone, Copy)]
enum Target<'a> {
    KeysAndValues,
    Document,
    Resource { layer: Option<&'a str>, tile: [&'a str; 5], pixel: Option<[&'a str; 2]> },
}

impl<'a> Route<'a> {
    /// For the segments after `/wmts`. Also gives the route's name.
    pub(super) fn of_service(rest: &[&'a str]) -> Option<(Self, &'static str)> {
        let target = match *rest {
            [] => Target::KeysAndValues,
            [VERSION, DOCUMENT] | [DOCUMENT] => Target::Document,
            [VERSION, layer, ref rest @ ..] => Target::resource(Some(layer), rest)?,
            _ => return None,
        };
        Some((Self { subject: None, target }, "wmts"))
    }

    /// For the segments after a layer's address.
    pub(super) fn under(subject: Subject<'a>, rest: &[&'a str]) -> Option<(Self, &'static str)> {
        let target = match *rest {
            ["wmts"] => Target::KeysAndValues,
            [DOCUMENT] => Target::Document,
            ["wmts", ref rest @ ..] => Target::resource(None, rest)?,
            _ => return None,
        };
        Some((Self { subject: Some(subject), target }, "wmts"))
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
    attempt(request, state, route).await.map_err(Exception::into_problem)
}

async fn attempt(
    request: &HttpRequest,
    state: &State,
    Route { subject, target }: Route<'_>,
) -> Result<HttpResponse, Exception> {
    let (engine, query) = (&state.engine, Query(request.query_string()));
    let asked = Asked::of_query(query);
    let style = PassedOn::of(query, KEYS.iter().chain(CLIENT_KEYS)).checked(StyleUse::Whole)?;
    let (asked, operation) = match target {
        Target::Resource { layer, tile, pixel } => {
            Asked::of_path(layer, tile.into_iter().chain(pixel.into_iter().flatten()).collect())?
        }
        // Some clients send their keys to whatever address they were given.
        Target::Document if asked.get("request").is_none() => (asked, Operation::Capabilities),
        Target::Document | Target::KeysAndValues => {
            let operation = asked.operation()?;
            (asked, operation)
        }
    };
    let layer = async || match subject {
        Some(subject) => Ok(subject.find(engine).await?),
        None => (engine.catalog().layer(asked.needed("Layer")?).await)
            .map_err(|error| Exception::finding("Layer", error)),
    };
    match operation {
        Operation::Capabilities => {
            let sections = asked.sections()?;
            let document = if subject.is_some() {
                of_layer(request, state, layer().await?, &style).await?
            } else {
                // Styles differ from layer to layer, so this document passes none on.
                style.checked(StyleUse::Nothing)?;
                of_service(Arc::clone(engine), state.base(request), &sections).await?
            };
            let xml = aside(move || document.write(&sections)).await?;
            Ok(HttpResponse::Ok().content_type(XML).body(xml))
        }
        Operation::Tile(format) => {
            let (layer, Tile { grid, zoom, column, row }) = (layer().await?, asked.tile(engine)?);
            let place = [zoom.into(), column.into(), row.into()];
            let region = Region::Tile { grid: Some(grid.id()), place, scale: 1 };
            Ok(images::of_layer(request, state, &layer, region, format, style.query()).await?)
        }
        Operation::FeatureInfo(format) => {
            info::answer(engine, layer().await?, &asked, style, format).await
        }
    }
}

/// A layer that cannot be served is left out.
async fn of_service(
    engine: Arc<Engine>,
    base: Base,
    sections: &[&str],
) -> Result<Capabilities, Exception> {
    let layers =
        if sections.contains(&"Contents") { engine.catalog().layers() } else { Vec::new() };
    let gather = move || {
        let offered = |layer: Arc<Layer>| {
            let tileset = layer.tileset(Query("")).ok()?;
            let folder = format!("/wmts/{VERSION}/{}", tileset.id);
            let place = Place { base: &base, folder, style: &PassedOn::default() };
            Some(place.offer(&engine, &layer, tileset, None))
        };
        Capabilities {
            title: "Tilery".into(),
            offers: layers.into_iter().filter_map(|(_, layer)| offered(layer.ok()?)).collect(),
            address: base.to(&format!("/wmts/{VERSION}/{DOCUMENT}")),
            kvp_address: Some(base.to("/wmts")),
            least_depth: REGISTERED_DEPTH,
        }
    };
    Ok(aside(gather).await?)
}

async fn of_layer(
    request: &HttpRequest,
    state: &State,
    layer: Arc<Layer>,
    style: &PassedOn,
) -> Result<Capabilities, Exception> {
    let query = Query(request.query_string());
    let (format, extension) = tile_format(query, layer.usual_format())?;
    let tileset = checked_outline(state, Arc::clone(&layer), format, style).await?;
    let chosen = query.get("tile_format").map(|_| (format, extension));
    let (engine, base, style) = (Arc::clone(&state.engine), state.base(request), style.clone());
    let gather = move || {
        let own = chosen.iter().fold(style.clone(), |own, (_, name)| own.with("tile_format", name));
        let folder = format!("{}/wmts", tileset.address);
        Capabilities {
            title: tileset.title.clone(),
            address: base.to(&own.after(&format!("{}/{DOCUMENT}", tileset.address))),
            kvp_address: Some(base.to(&style.after(&folder))),
            offers: vec![
                Place { base: &base, folder, style: &style }
                    .offer(&engine, &layer, tileset, chosen),
            ],
            least_depth: 0,
        }
    };
    Ok(aside(gather).await?)
}

/// Where a layer's tiles are to be fetched.
struct Place<'a> {
    base: &'a Base,
    folder: String,
    style: &'a PassedOn,
}

impl Place<'_> {
    /// In the chosen format with its extension, or else in every format of colours.
    fn offer(
        &self,
        engine: &Engine,
        layer: &Layer,
        tileset: TilesetMetadata,
        chosen: Option<(Format, String)>,
    ) -> Offer {
        let (formats, extension) =
            match chosen.or(tileset.stored_format.map(|own| (own, own.extension().into()))) {
                Some((format, extension)) => (vec![format], extension),
                // Only encoded heights have no legend, and JPEG would corrupt them.
                None if !tileset.has_legend => (vec![Format::Png, Format::WebP], "png".into()),
                None => (vec![Format::Png, Format::Jpeg, Format::WebP], "png".into()),
            };
        let to = |path: String| self.base.to(&self.style.after(&path));
        Offer {
            coverages: layer.coverages(&tileset, engine.grids()),
            formats,
            tile_template: to(format!("{}/{TILE_PATH}.{extension}", self.folder)),
            info_template: tileset
                .stored_format
                .is_none()
                .then(|| to(format!("{}/{TILE_PATH}/{{J}}/{{I}}.json", self.folder))),
            legend: tileset.has_legend.then(|| to(format!("{}/legend.png", tileset.address))),
            tileset,
        }
    }
}

/// Without its parameters, which clients would have to escape in a query.
fn media_type(format: Format) -> &'static str {
    let whole = format.media_type();
    whole.split_once(';').map_or(whole, |(plain, _)| plain)
}
