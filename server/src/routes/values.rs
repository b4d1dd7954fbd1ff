//! Values or features at a point, and statistics.

use actix_web::http::header;
use actix_web::{HttpRequest, HttpResponse};
use tilery_engine::{
    AtPoint, Engine, Layer, Query, Sampling, Statistics, Style, TimeSeries, ZonalRow, ZonalTable,
    ZoneRow,
};

use super::{Reply, State, numbers, run_blocking};
use crate::http::problem::Problem;

const CSV: &str = "text/csv; charset=utf-8";
const MAX_BINS: f64 = 1024.0;
const MAX_SIDE: f64 = 65536.0;

/// The values or features at a point.
#[utoipa::path(
    get, path = "/layers/{id}/point/{lon},{lat}", tag = "Reading", operation_id = "point",
    params(
        ("crs" = Option<String>, Query, description = "The CRS of the coordinates; EPSG:4326 by default"),
        ("tolerance" = Option<f64>, Query, description = "Metres within which features are found"),
        ("zoom" = Option<f64>, Query, description = "Sets the tolerance to six pixels at this zoom"),
        ("limit" = Option<u32>, Query, description = "The maximum number of features; 100 by default"),
        Style,
    ),
    responses((status = 200, description = "The values or features", body = AtPoint)),
)]
pub(super) async fn point(
    request: &HttpRequest,
    engine: &Engine,
    layer: &Layer,
    point: &str,
) -> Reply {
    let query = Query(request.query_string());
    let point = numbers(point, "two numbers: longitude,latitude")?;
    Ok(HttpResponse::Ok().json(layer.point(engine.services(), point, query).await?))
}

/// The values at a point for each date.
///
/// CSV is asked for by `format`, by an extension, or by the `Accept` header.
#[utoipa::path(
    get, path = "/layers/{id}/timeseries/{lon},{lat}", tag = "Analysis", operation_id = "timeseries",
    params(
        ("crs" = Option<String>, Query, description = "The CRS of the coordinates; EPSG:4326 by default"),
        ("format" = Option<String>, Query, pattern = "^(json|csv)$"),
        Style,
    ),
    responses((status = 200, description = "The series", content((TimeSeries = "application/json"), ("text/csv")))),
)]
pub(super) async fn timeseries(
    request: &HttpRequest,
    engine: &Engine,
    layer: &Layer,
    point: &str,
) -> Reply {
    let (point, extension) = match point.rsplit_once('.') {
        Some((point, extension @ ("csv" | "json"))) => (point, Some(extension)),
        _ => (point, None),
    };
    let is_csv = table_format(request, extension, &["json", "csv"])? == "csv";
    let point = numbers(point, "two numbers: longitude,latitude")?;
    let _permit = engine.admit_long_request()?;
    let series = layer.timeseries(engine.services(), point, Query(request.query_string())).await?;
    Ok(if is_csv {
        HttpResponse::Ok().content_type(CSV).body(series.to_csv())
    } else {
        HttpResponse::Ok().json(series)
    })
}

/// The one of `formats` that `format`, the path's extension or the `Accept` header asks for.
fn table_format(
    request: &HttpRequest,
    extension: Option<&str>,
    formats: &[&'static str],
) -> Result<&'static str, Problem> {
    let accepted = request
        .headers()
        .get(header::ACCEPT)
        .and_then(|accept| accept.to_str().ok())
        .unwrap_or_default();
    let by_header = [("text/csv", "csv"), ("application/geo+json", "geojson")]
        .into_iter()
        .find(|(media_type, name)| accepted.starts_with(media_type) && formats.contains(name));
    let named = Query(request.query_string()).get("format");
    let wanted =
        named.as_deref().or(extension).unwrap_or(by_header.map_or("json", |(_, name)| name));
    formats.iter().copied().find(|format| *format == wanted).ok_or_else(|| {
        Problem::bad_request(format!("format: \"{wanted}\" is not {}", formats.join(" or ")))
    })
}

/// The statistics of each band or field.
#[utoipa::path(
    get, path = "/layers/{id}/statistics", tag = "Reading", operation_id = "statistics",
    params(
        ("max_size" = Option<u32>, Query, description = "Reads the finest overview level whose sides are at most this many pixels"),
        ("histogram_bins" = Option<u32>, Query), Style,
    ),
    responses((status = 200, description = "By name; for a stack, by layer", body = Statistics)),
)]
pub(super) async fn statistics(request: &HttpRequest, engine: &Engine, layer: &Layer) -> Reply {
    let (query, default) = (Query(request.query_string()), Sampling::default());
    let (side, bins) = (
        query.integer("max_size", 1.0..=MAX_SIDE)?,
        query.integer("histogram_bins", 1.0..=MAX_BINS)?,
    );
    let sampling = Sampling {
        longest_side: side.map_or(default.longest_side, |side| side as u32),
        bins: bins.map_or(default.bins, |bins| bins as usize),
        ..default
    };
    let _permit = engine.admit_long_request()?;
    Ok(HttpResponse::Ok().json(layer.statistics(engine.services(), query, sampling).await?))
}

/// A row of zonal statistics: a raster's, or a vector layer's.
#[derive(serde::Serialize, utoipa::ToSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it only describes the response")]
enum AnyZonalRow<'a> {
    Pixels(Box<ZonalRow<'a>>),
    Features(Box<ZoneRow<'a>>),
}

/// The statistics of a raster's pixels, or of a vector layer's features, within each polygon.
///
/// CSV or GeoJSON is asked for by `format`, by an extension, or by the `Accept` header.
#[utoipa::path(
    get, path = "/zonal/{source}/{polygons}", tag = "Analysis", operation_id = "zonal",
    params(
        ("format" = Option<String>, Query, pattern = "^(json|csv|geojson)$"),
        ("stats" = Option<String>, Query, description = "More statistics, such as median,std,majority,p90"),
        ("categorical" = Option<bool>, Query, description = "Adds classes: each value's share of a zone"),
        Style,
    ),
    responses((status = 200, description = "The rows", content((Vec<AnyZonalRow> = "application/json"), ("text/csv"), ("application/geo+json")))),
)]
pub(super) async fn zonal(
    request: &HttpRequest,
    state: &State,
    source: &str,
    polygons: &str,
) -> Reply {
    let (engine, catalog) = (&state.engine, state.catalog(request));
    let (query, source) = (Query(request.query_string()), catalog.layer(source).await?);
    source.check_prefixes(query)?;
    let (polygons, extension) = match (catalog.layer(polygons).await, polygons.rsplit_once('.')) {
        (Err(_), Some((id, extension @ ("csv" | "json" | "geojson")))) => {
            (catalog.layer(id).await?, Some(extension))
        }
        (layer, _) => (layer?, None),
    };
    let (media_type, write): (_, fn(&ZonalTable) -> _) =
        match table_format(request, extension, &["json", "csv", "geojson"])? {
            "csv" => (CSV, |rows| Ok(rows.to_csv().into())),
            "geojson" => ("application/geo+json", ZonalTable::to_geojson),
            _ => ("application/json", ZonalTable::to_json),
        };
    let _permit = engine.admit_long_request()?;
    let rows = source.zonal(engine.services(), &polygons, query).await?;
    Ok(HttpResponse::Ok().content_type(media_type).body(run_blocking(move || write(&rows)).await??))
}
