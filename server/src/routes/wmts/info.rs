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
use super::exception::Exception;
use super::markup::Markup;
use super::params::{Tile, WmtsParams};
use crate::routes::forwarded_query::ForwardedQuery;
use crate::routes::run_blocking;

/// Points and lines are found within this many pixels.
const CURSOR_PIXELS: f64 = 6.0;
const MAX_TOLERANCE: f64 = 5e6;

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
    params: &WmtsParams<'_>,
    style: ForwardedQuery,
    format: InfoFormat,
) -> Result<HttpResponse, Exception> {
    let Tile { grid, zoom, column, row } = params.tile(engine)?;
    let tile = grid.tile_bounds(zoom, column, row).zip(grid.tile_size(zoom));
    let (bounds, (width, height)) = tile.ok_or_else(|| Exception::missing("TileMatrix"))?;
    let i = params.index("I", width, "PointIJOutOfRange")?;
    let j = params.index("J", height, "PointIJOutOfRange")?;
    let pixels = Affine::north_up(bounds, width, height);
    let (x, y) = pixels.apply(f64::from(i) + 0.5, f64::from(j) + 0.5);
    let point = Transformer::new(grid.crs(), &Crs::wgs84()).apply(x, y);
    let (mut records, mut more) = (Vec::new(), 0);
    if point.is_some() {
        let pixel = ground_metres(grid.crs(), x, y, 0.0, pixels.e).unwrap_or(0.0);
        let style = style.with("crs", grid.crs().definition());
        (records, more) = find(engine, layer, [x, y], style, CURSOR_PIXELS * pixel).await?;
    }
    let mut response = HttpResponse::Ok();
    response.insert_header((header::X_CONTENT_TYPE_OPTIONS, "nosniff"));
    let text = match format {
        InfoFormat::Json => {
            let geometry = json!({"type": "Point", "coordinates": point});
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

/// The records at a point, top layer first, and how many were left out. A polygon must contain the
/// point; other features need only be within `metres` of it.
async fn find(
    engine: &Engine,
    layer: Arc<Layer>,
    point: [f64; 2],
    style: ForwardedQuery,
    metres: f64,
) -> Result<(Vec<PointRecord>, usize), Exception> {
    let within = async |metres: f64| {
        let query = style.clone().with("tolerance", &metres.min(MAX_TOLERANCE).to_string());
        Ok::<_, Exception>(
            layer.point(engine.services(), point, query.query()).await?.records(layer.id()),
        )
    };
    let mut layers = within(0.0).await?;
    let (task_layer, task_style) = (Arc::clone(&layer), style.clone());
    let vector_layers =
        run_blocking(move || task_layer.tileset(task_style.query())).await??.vector_layers;
    let may_be_near = |LayerRecords { layer: id, records, .. }: &LayerRecords| {
        records.is_empty()
            && vector_layers.iter().any(|vector| vector.id == *id && vector.dimension != Some(2))
    };
    if layers.iter().any(may_be_near) {
        for (exact, near) in layers.iter_mut().zip(within(metres).await?) {
            if may_be_near(exact) {
                *exact = near;
            }
        }
    }
    let more = layers.iter().map(|layer| layer.more).sum();
    Ok((layers.into_iter().rev().flat_map(|layer| layer.records).collect(), more))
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
