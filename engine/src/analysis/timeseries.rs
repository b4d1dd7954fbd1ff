//! A dated mosaic's values at one point, date by date.

use std::fmt::Write;
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use serde_json::Value;
use tilery_geo::Bounds;
use tilery_vector::Value as Cell;

use super::csv::push_cell;
use super::point::PointQuery;
use crate::Error;
use crate::source::{MAX_OPENED_SCENES, RasterSource, Scene, too_many, unwrapped};
use crate::style::Values;
use crate::tile::Planner;

/// Dates that are read at once, so that remote blocks are fetched concurrently.
const DATES_AT_ONCE: usize = 32;
/// Scenes are looked for within this many degrees of the point, which is about a metre.
const NEAR: f64 = 1e-5;

/// The values at a point, for each date that has a file there, the oldest first.
#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct TimeSeries {
    datetime: Vec<String>,
    /// For each date, each band's value, or null for nodata.
    values: Vec<Vec<Value>>,
    band_names: Vec<String>,
}

impl TimeSeries {
    /// Reads the scenes under the point. Those of one date are merged as on the map.
    pub(crate) async fn read(
        planner: &Planner,
        point: &PointQuery<'_>,
        rasters: &Arc<RasterSource>,
        values: &Values,
    ) -> Result<Self, Error> {
        let (lon, lat) = point.degrees;
        let lon = (lon + 180.0).rem_euclid(360.0) - 180.0;
        let window = Bounds { west: lon, south: lat, east: lon, north: lat }.padded(NEAR, NEAR);
        let rasters = &rasters.searched(Some(window)).await?.unwrap_or_else(|| Arc::clone(rasters));
        let (all, crs, [x, y]) = (Arc::clone(rasters), point.crs.clone(), point.point);
        let is_under = move |scene: &Scene| {
            let Some(placed) = scene.placed() else {
                let Bounds { west, south, east, north } = unwrapped(scene.footprint);
                let is_across = [lon, lon + 360.0].iter().any(|lon| (west..=east).contains(lon));
                return is_across && (south..=north).contains(&lat);
            };
            let (width, height) = placed.placement.size();
            placed.view(&crs).pixel(x, y).is_some_and(|(x, y)| {
                (0.0..width.into()).contains(&x) && (0.0..height.into()).contains(&y)
            })
        };
        let find = move || {
            let near = all.near(&window).into_iter();
            near.filter(|&index| is_under(&all.scenes[index])).collect::<Vec<_>>()
        };
        let picked = planner.scheduler().pools().run(find).await?;
        if picked.len() > MAX_OPENED_SCENES && rasters.has_items() {
            return Err(too_many(picked.len(), "choose fewer with datetime or filter"));
        }
        let (datetime, groups): (_, Vec<_>) = rasters.by_date(picked).into_iter().unzip();
        let read =
            async |files: Vec<usize>| point.samples(planner, &rasters.subset(&files), values).await;
        let series = stream::iter(groups).map(read).buffered(DATES_AT_ONCE).try_collect().await?;
        Ok(Self { datetime, values: series, band_names: values.result_names(rasters) })
    }

    /// The series as CSV, with a row for each date.
    pub fn to_csv(&self) -> String {
        let mut csv = String::from("datetime");
        self.band_names.iter().for_each(|name| push_cell(&mut csv, Cell::Text(name)));
        for (datetime, values) in self.datetime.iter().zip(&self.values) {
            write!(csv, "\r\n{datetime}").ok();
            for value in values {
                csv.push(',');
                csv.extend(value.as_number().map(ToString::to_string));
            }
        }
        csv + "\r\n"
    }
}
