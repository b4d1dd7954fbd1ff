//! A dated mosaic's values at one point, date by date.

use std::fmt::Write;
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use serde_json::Value;
use tilery_vector::Value as Cell;

use super::csv::push_cell;
use super::point::PointQuery;
use crate::Error;
use crate::source::RasterSource;
use crate::style::Values;
use crate::tile::Planner;

/// Dates that are read at once, so that remote blocks are fetched concurrently.
const DATES_AT_ONCE: usize = 32;

/// The values at a point, for each date that has a file there, the oldest first.
#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct TimeSeries {
    datetime: Vec<String>,
    /// For each date, each band's value, or null for nodata.
    values: Vec<Vec<Value>>,
    band_names: Vec<String>,
}

impl TimeSeries {
    /// Reads the files `picked`. Those of one date are merged as on the map.
    pub(crate) async fn read(
        planner: &Planner,
        point: &PointQuery<'_>,
        (rasters, values): (&Arc<RasterSource>, &Values),
        mut picked: Vec<usize>,
    ) -> Result<Self, Error> {
        let views = rasters.views_async(&point.crs, planner.scheduler().pools()).await?;
        picked.retain(|&index| {
            let (width, height) = rasters.datasets[index].original.placement.size();
            let pixel = views.each[index].pixel(point.point[0], point.point[1]);
            pixel.is_some_and(|(x, y)| {
                (0.0..width.into()).contains(&x) && (0.0..height.into()).contains(&y)
            })
        });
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
