//! The parameters that each route takes.

use actix_web::http::Method;
use tilery_engine::{Accepted, Error, Query, StyleUse};

use super::{LayerRoute, Route, tilejson};

/// Refuses a parameter that the route would ignore. The standards' routes check their own.
pub(super) fn check(route: Route<'_>, method: &Method, query: Query<'_>) -> Result<(), Error> {
    if query.0.is_empty() || method == Method::OPTIONS {
        return Ok(());
    }
    let (style, route): (_, &[_]) = match route {
        Route::Of(_, LayerRoute::Tile { .. } | LayerRoute::StyleJson) => (StyleUse::Whole, &[]),
        Route::Of(_, LayerRoute::Legend | LayerRoute::LegendJson) => {
            (StyleUse::Whole, &["title", "units"])
        }
        Route::Of(_, LayerRoute::Bbox { .. }) => (StyleUse::Whole, &["crs"]),
        Route::Of(_, LayerRoute::Preview(_)) => (StyleUse::Whole, &["crs", "max_size"]),
        Route::Of(_, LayerRoute::Point(_)) => {
            (StyleUse::Whole, &["crs", "tolerance", "zoom", "limit"])
        }
        Route::Of(_, LayerRoute::TimeSeries(_)) => (StyleUse::Whole, &["crs", "format"]),
        Route::Of(_, LayerRoute::TileJson) => (StyleUse::Whole, tilejson::OWN_PARAMETERS),
        Route::Of(_, LayerRoute::Statistics) => {
            (StyleUse::Statistics, &["max_size", "histogram_bins"])
        }
        Route::Of(_, LayerRoute::Features(_)) => {
            (StyleUse::Features, &["bbox", "crs", "dissolve", "offset", "limit"])
        }
        Route::Zonal { .. } => (StyleUse::Zonal, &["format", "stats", "categorical"]),
        Route::Of(_, LayerRoute::Description) if method == Method::PUT => {
            (StyleUse::Nothing, &["crs", "table", "encoding", "geometry", "title", "attribution"])
        }
        Route::Of(_, LayerRoute::Description | LayerRoute::Source)
        | Route::Layers
        | Route::Style(_) => (StyleUse::Nothing, &[]),
        Route::Jobs(_) => (StyleUse::Nothing, &["wait"]),
        _ => return Ok(()),
    };
    Accepted { style, route }.check(query)
}
