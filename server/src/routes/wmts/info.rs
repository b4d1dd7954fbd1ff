//! `GetFeatureInfo`: what a layer has at one pixel of a tile.

use std::sync::Arc;

use actix_web::HttpResponse;
use actix_web::http::header;
use serde::Serialize;
use serde_json::{Value, json};
use tilery_engine::{Engine, Layer, LayerRecords, PointRecord};
use tilery_geo::{Affine, Crs, Transformer, ground_metres};
use utoipa::ToSchema;

use super::WMTS;
use super::asked::{Asked, Tile};
use super::exception::Exception;
use super::markup::Markup;
use crate::routes::aside;
use crate::routes::passed_on::PassedOn;

/// Points and lines are found within this many pixels.
const CURSOR_PIXELS: f64 = 6.0;
const WIDEST_TOLERANCE: f64 = 5e6;

#[derive(Clone, Copy)]
pub(super) enum InfoFormat {
    Json,
    Html,
    Text,
    Xml,
}

impl InfoFormat {
    pub(super) const ALL: [Self; 4] = [Self::Json, Self::Html, Self::Text, Self::Xml];

    pub(super) fn media_type(self) -> &'static str {
        ["application/json", "text/html", "text/plain", "text/xml"][self as usize]
    }

    pub(super) fn extension(self) -> &'static str {
        ["json", "html", "txt", "xml"][self as usize]
    }
}

/// GeoJSON, in which each feature's geometry is the pixel's centre.
#[derive(Serialize, ToSchema)]
pub(super) struct FeatureInfo {
    r#type: &'static str,
    features: Vec<InfoFeature>,
    /// How many more features there are than those listed.
    more: usize,
}

#[derive(Serialize, ToSchema)]
struct InfoFeature {
    r#type: &'static str,
    #[serde(flatten)]
    record: PointRecord,
    #[schema(value_type = Object)]
    geometry: Value,
}

pub(super) async fn answer(
    engine: &Engine,
    layer: Arc<Layer>,
    asked: &Asked<'_>,
    style: PassedOn,
    format: InfoFormat,
) -> Result<HttpResponse, Exception> {
    let Tile { grid, zoom, column, row } = asked.tile(engine)?;
    let tile = grid.tile_bounds(zoom, column, row).zip(grid.tile_size(zoom));
    let (bounds, (width, height)) = tile.ok_or_else(|| Exception::missing("TileMatrix"))?;
    let i = asked.index("I", width, "PointIJOutOfRange")?;
    let j = asked.index("J", height, "PointIJOutOfRange")?;
    let pixels = Affine::north_up(bounds, width, height);
    let (x, y) = pixels.apply(f64::from(i) + 0.5, f64::from(j) + 0.5);
    let place = Transformer::new(grid.crs(), &Crs::wgs84()).apply(x, y);
    let (mut records, mut more) = (Vec::new(), 0);
    if place.is_some() {
        let pixel = ground_metres(grid.crs(), x, y, 0.0, pixels.e).unwrap_or(0.0);
        let style = style.with("crs", grid.crs().definition());
        (records, more) = find(engine, layer, [x, y], style, CURSOR_PIXELS * pixel).await?;
    }
    let mut response = HttpResponse::Ok();
    response.insert_header((header::X_CONTENT_TYPE_OPTIONS, "nosniff"));
    let text = match format {
        InfoFormat::Json => {
            let geometry = json!({"type": "Point", "coordinates": place});
            let feature =
                |record| InfoFeature { r#type: "Feature", record, geometry: geometry.clone() };
            let features = records.into_iter().map(feature).collect();
            return Ok(response.json(FeatureInfo { r#type: "FeatureCollection", features, more }));
        }
        InfoFormat::Html => html(&records, more),
        InfoFormat::Text => plain(&records, more),
        InfoFormat::Xml => xml(&records, more),
    };
    Ok(response.content_type(format!("{}; charset=utf-8", format.media_type())).body(text))
}

/// The top layer's first, and how many were left out. A polygon must hold the place, and other
/// features need only be near it.
async fn find(
    engine: &Engine,
    layer: Arc<Layer>,
    place: [f64; 2],
    style: PassedOn,
    metres: f64,
) -> Result<(Vec<PointRecord>, usize), Exception> {
    let within = async |metres: f64| {
        let query = style.clone().with("tolerance", &metres.min(WIDEST_TOLERANCE).to_string());
        Ok::<_, Exception>(
            layer.point(engine.services(), place, query.query()).await?.records(layer.id()),
        )
    };
    let mut found = within(0.0).await?;
    let (own_layer, own_style) = (Arc::clone(&layer), style.clone());
    let vector_layers = aside(move || own_layer.tileset(own_style.query())).await??.vector_layers;
    let may_be_near = |LayerRecords { layer: id, records, .. }: &LayerRecords| {
        records.is_empty()
            && vector_layers.iter().any(|own| own.id == *id && own.dimension != Some(2))
    };
    if found.iter().any(may_be_near) {
        for (exact, near) in found.iter_mut().zip(within(metres).await?) {
            if may_be_near(exact) {
                *exact = near;
            }
        }
    }
    let more = found.iter().map(|layer| layer.more).sum();
    Ok((found.into_iter().rev().flat_map(|layer| layer.records).collect(), more))
}

fn rest(more: usize) -> Option<String> {
    (more > 0).then(|| format!("and {more} more"))
}

fn heading(record: &PointRecord) -> String {
    let id = record.id.as_ref().map(shown);
    id.map_or_else(|| record.layer.clone(), |id| format!("{}, feature {id}", record.layer))
}

fn shown(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

fn plain(records: &[PointRecord], more: usize) -> String {
    let mut lines = Vec::new();
    for record in records {
        lines.push(heading(record));
        lines.extend(
            record.properties().map(|(name, value)| format!("  {name} = {}", shown(value))),
        );
    }
    lines.extend(rest(more));
    // So that no value passes for a further line.
    lines.iter().map(|line| line.replace(char::is_control, " ") + "\n").collect()
}

fn html(records: &[PointRecord], more: usize) -> String {
    let table = |page: &mut Markup, record: &PointRecord| {
        page.text("caption", heading(record));
        for (name, value) in record.properties() {
            page.element("tr", |row| {
                row.text_with("th", &[("align", "left")], name);
                row.text("td", shown(value));
            });
        }
    };
    let mut page = Markup::html();
    page.element("html", |page| {
        page.element("head", |head| {
            head.empty("meta", &[("charset", "utf-8")]);
            head.text("title", "Feature information");
        });
        page.element("body", |body| {
            records.iter().for_each(|record| body.element("table", |page| table(page, record)));
            rest(more).into_iter().for_each(|rest| body.text("p", rest));
        });
    });
    page.finish()
}

fn xml(records: &[PointRecord], more: usize) -> String {
    let feature = |xml: &mut Markup, record: &PointRecord| {
        let id = record.id.as_ref().map(shown);
        let mut attributes = vec![("xmlns", ""), ("layer", &*record.layer)];
        attributes.extend(id.as_deref().map(|id| ("id", id)));
        xml.element_with("Feature", &attributes, |xml| {
            for (name, value) in record.properties() {
                xml.text_with("Property", &[("name", name)], shown(value));
            }
        });
    };
    let mut xml = Markup::xml();
    xml.element_with("FeatureInfoResponse", &[("xmlns", WMTS)], |xml| {
        xml.element("AnyContent", |xml| {
            records.iter().for_each(|record| feature(xml, record));
            if more > 0 {
                xml.text_with("More", &[("xmlns", "")], more.to_string());
            }
        });
    });
    xml.finish()
}
