//! Values or features at a point, and statistics.

use std::sync::Arc;

use actix_web::{HttpRequest, HttpResponse};
use tilery_engine::{Engine, Query, Sampling};

use super::{Reply, numbers};

const MOST_BINS: f64 = 1024.0;
const LONGEST_SIDE: f64 = 65536.0;

pub(super) async fn point(
    request: &HttpRequest,
    engine: &Arc<Engine>,
    id: &str,
    place: &str,
) -> Reply {
    let (layer, query) = (engine.layer(id).await?, Query(request.query_string()));
    let place = numbers(place, "two numbers: longitude,latitude")?;
    Ok(HttpResponse::Ok().json(engine.point(&layer, place, query).await?))
}

pub(super) async fn statistics(request: &HttpRequest, engine: &Arc<Engine>, id: &str) -> Reply {
    let (layer, query, default) =
        (engine.layer(id).await?, Query(request.query_string()), Sampling::default());
    let (side, bins) = (
        query.whole("max_size", 1.0..=LONGEST_SIDE)?,
        query.whole("histogram_bins", 1.0..=MOST_BINS)?,
    );
    let sampling = Sampling {
        longest_side: side.map_or(default.longest_side, |side| side as u32),
        bins: bins.map_or(default.bins, |bins| bins as usize),
        ..default
    };
    Ok(HttpResponse::Ok().json(engine.statistics(&layer, query, sampling).await?))
}
