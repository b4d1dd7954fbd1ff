//! The parameters that each route takes.

use actix_web::http::Method;
use tilery_engine::{Accepted, Error, Query, StyleUse};

use super::{Reading, Route, tilejson};

/// Refuses a parameter that the route would ignore. The standards' routes check their own.
pub(super) fn check(route: Route<'_>, method: &Method, query: Query<'_>) -> Result<(), Error> {
    if query.0.is_empty() || method == Method::OPTIONS {
        return Ok(());
    }
    let (style, route): (_, &[_]) = match route {
        Route::Of(_, Reading::Tile { .. } | Reading::Legend) => (StyleUse::Whole, &[]),
        Route::Of(_, Reading::Bbox { .. }) => (StyleUse::Whole, &["crs"]),
        Route::Of(_, Reading::Point(_)) => {
            (StyleUse::Whole, &["crs", "tolerance", "zoom", "limit"])
        }
        Route::Of(_, Reading::TileJson) => (StyleUse::Whole, tilejson::OWN_PARAMETERS),
        Route::Of(_, Reading::Statistics) => {
            (StyleUse::Statistics, &["max_size", "histogram_bins"])
        }
        Route::Of(_, Reading::Features(_)) => {
            (StyleUse::Features, &["bbox", "crs", "dissolve", "offset", "limit"])
        }
        Route::Zonal { .. } => (StyleUse::Zonal, &["format", "stats", "categorical"]),
        Route::Of(_, Reading::Description) if method == Method::PUT => {
            (StyleUse::Nothing, &["crs", "table", "encoding", "title", "attribution"])
        }
        Route::Of(_, Reading::Description | Reading::Source) | Route::Layers | Route::Style(_) => {
            (StyleUse::Nothing, &[])
        }
        Route::Jobs(_) => (StyleUse::Nothing, &["wait"]),
        _ => return Ok(()),
    };
    Accepted { style, route }.check(query)
}
