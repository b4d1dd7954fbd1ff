//! Values at a point, and statistics.

use actix_web::{HttpRequest, HttpResponse};
use serde::Serializer;
use tilery_engine::{BandStatistics, Engine, Query, Sampling};

use super::{Reply, numbers};
use crate::problem::Problem;

const MOST_BINS: u32 = 1024;
const LONGEST_SIDE: u32 = 65536;

pub(super) async fn point(request: &HttpRequest, engine: &Engine, id: &str, place: &str) -> Reply {
    let (layer, query) = (engine.layer(id)?, Query(request.query_string()));
    let place = numbers(place, "two numbers: longitude,latitude")?;
    Ok(HttpResponse::Ok()
        .json(engine.point(&layer, place, query.get("crs").as_deref(), query).await?))
}

pub(super) async fn statistics(request: &HttpRequest, engine: &Engine, id: &str) -> Reply {
    /// An object whose keys keep the bands' order.
    #[derive(serde::Serialize)]
    struct ByName(#[serde(serialize_with = "in_order")] Vec<(String, BandStatistics)>);
    fn in_order<S: Serializer>(
        bands: &[(String, BandStatistics)],
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        serializer.collect_map(bands.iter().map(|(name, band)| (name, band)))
    }
    let (layer, query, default) =
        (engine.layer(id)?, Query(request.query_string()), Sampling::default());
    let count = |name: &str, most: u32| {
        let parse = |text: String| {
            let number = text.parse().ok().filter(|number| (1..=most).contains(number));
            number.ok_or_else(|| {
                Problem::bad_request(format!(
                    "{name}: \"{text}\" is not a whole number from 1 to {most}"
                ))
            })
        };
        query.get(name).map(parse).transpose()
    };
    let sampling = Sampling {
        longest_side: count("max_size", LONGEST_SIDE)?.unwrap_or(default.longest_side),
        bins: count("histogram_bins", MOST_BINS)?.map_or(default.bins, |bins| bins as usize),
        ..default
    };
    Ok(HttpResponse::Ok().json(ByName(engine.statistics(&layer, query, sampling).await?)))
}
