//! `GetFeatureInfo`: what layers have at one pixel of an image.

use std::sync::Arc;

use actix_web::HttpResponse;
use actix_web::http::header;
use serde::Serialize;
use serde_json::{Value, json};
use tilery_engine::{Engine, Layer, LayerRecords, PointRecord};
use tilery_geo::{Affine, Crs, Transformer, ground_metres};
use utoipa::ToSchema;

use super::{Exception, Markup, WMTS};
use crate::routes::forwarded_query::ForwardedQuery;
use crate::routes::run_blocking;

/// Points and lines are found within this many pixels.
const CURSOR_PIXELS: f64 = 6.0;
const MAX_TOLERANCE: f64 = 5e6;

#[derive(Clone, Copy)]
pub(in crate::routes) enum InfoFormat {
    Json,
    Html,
    Text,
    Xml,
}

impl InfoFormat {
    pub(in crate::routes) const ALL: [Self; 4] = [Self::Json, Self::Html, Self::Text, Self::Xml];

    pub(in crate::routes) fn media_type(self) -> &'static str {
        ["application/json", "text/html", "text/plain", "text/xml"][self as usize]
    }

    pub(in crate::routes) fn extension(self) -> &'static str {
        ["json", "html", "txt", "xml"][self as usize]
    }
}

/// GeoJSON, in which each feature's geometry is the pixel's centre.
#[derive(Serialize, ToSchema)]
pub(in crate::routes) struct FeatureInfo {
    r#type: &'static str,
    /// Always CRS84. Without it QGIS takes the coordinates to be in the map's CRS.
    #[schema(value_type = Object)]
    crs: Value,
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

/// What has been found at one pixel.
pub(in crate::routes) struct PixelInfo {
    crs: Crs,
    centre: [f64; 2],
    /// The centre in WGS 84, unless it is off the globe.
    degrees: Option<(f64, f64)>,
    /// The pixel's height on the ground.
    metres: f64,
    records: Vec<PointRecord>,
    /// How many records were left out.
    more: usize,
    /// Whether bands go by their descriptions, where they have any, rather than by their numbers.
    pub(in crate::routes) describes_bands: bool,
}

impl PixelInfo {
    /// No records yet, for a column and a row of an image with the geotransform `pixels`.
    pub(in crate::routes) fn new(crs: &Crs, pixels: &Affine, [column, row]: [u32; 2]) -> Self {
        let (x, y) = pixels.apply(f64::from(column) + 0.5, f64::from(row) + 0.5);
        Self {
            crs: crs.clone(),
            centre: [x, y],
            degrees: (Transformer::new(crs, &Crs::wgs84()).apply(x, y))
                .filter(|(lon, lat)| lon.abs() <= 540.0 && lat.abs() <= 90.0),
            metres: ground_metres(crs, x, y, 0.0, pixels.e).unwrap_or(0.0),
            records: Vec::new(),
            more: 0,
            describes_bands: false,
        }
    }

    /// Adds a layer's records.
    pub(in crate::routes) async fn add(
        &mut self,
        engine: &Engine,
        layer: Arc<Layer>,
        style: ForwardedQuery,
    ) -> Result<(), Exception> {
        if self.degrees.is_some() {
            let (style, reach) =
                (style.with("crs", self.crs.definition()), CURSOR_PIXELS * self.metres);
            let (records, more) = find(engine, layer, self, style, reach).await?;
            self.records.extend(records);
            self.more += more;
        }
        Ok(())
    }

    pub(in crate::routes) fn respond(self, format: InfoFormat) -> HttpResponse {
        let (Self { degrees, records, more, .. }, mut response) = (self, HttpResponse::Ok());
        response.insert_header((header::X_CONTENT_TYPE_OPTIONS, "nosniff"));
        let text = match format {
            InfoFormat::Json => {
                let geometry = json!({"type": "Point", "coordinates": degrees});
                let feature =
                    |record| InfoFeature { r#type: "Feature", record, geometry: geometry.clone() };
                return response.json(FeatureInfo {
                    r#type: "FeatureCollection",
                    crs: json!({"type": "name", "properties": {"name": "urn:ogc:def:crs:OGC:1.3:CRS84"}}),
                    features: records.into_iter().map(feature).collect(),
                    more,
                });
            }
            InfoFormat::Html => html(&records, more),
            InfoFormat::Text => plain(&records, more),
            InfoFormat::Xml => xml(&records, more),
        };
        response.content_type(format!("{}; charset=utf-8", format.media_type())).body(text)
    }
}

/// The records at a pixel's centre, top layer first, and how many were left out. A polygon must contain the
/// point; other features need only be within `metres` of it.
async fn find(
    engine: &Engine,
    layer: Arc<Layer>,
    pixel: &PixelInfo,
    style: ForwardedQuery,
    metres: f64,
) -> Result<(Vec<PointRecord>, usize), Exception> {
    let within = async |metres: f64| {
        let query = style.clone().with("tolerance", &metres.min(MAX_TOLERANCE).to_string());
        let mut found = layer.point(engine.services(), pixel.centre, query.query()).await?;
        if pixel.describes_bands {
            found.describe_bands();
        }
        Ok::<_, Exception>(found.records(layer.id()))
    };
    let mut layers = within(0.0).await?;
    let (task_layer, task_style) = (Arc::clone(&layer), style.clone());
    let thin = run_blocking(move || task_layer.point_and_line_layers(task_style.query())).await??;
    let may_be_near = |LayerRecords { layer: id, records, .. }: &LayerRecords| {
        records.is_empty() && thin.contains(id)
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
