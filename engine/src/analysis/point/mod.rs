//! Point queries: a layer's values, or its features, at one point.

mod hit_test;
mod records;

use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};
use tilery_decode::{Sample, SampleType};
use tilery_geo::{Bounds, Crs, Transformer};
use tilery_render::RasterBuffer;
use tilery_vector::Properties;

use self::hit_test::HitTest;
pub use self::records::{LayerRecords, PointRecord};
use super::ordered::Ordered;
use crate::Error;
use crate::features::{FeatureQuery, ScanExtent};
use crate::params::Query;
use crate::source::RasterSource;
use crate::style::{FeatureLayer, PointMeaning, Values};
use crate::tile::{Planner, Viewport, parse_crs};

/// A point is sampled as a pixel of this fraction of the source's pixel size.
const POINT_FRACTION: f64 = 1.0 / 1024.0;
/// With `zoom`, features are found within this many pixels.
const CURSOR_PIXELS: f64 = 6.0;
const DEFAULT_FEATURES: f64 = 100.0;
const MAX_FEATURES: f64 = 10_000.0;
const EQUATOR_PIXEL_AT_ZOOM_0: f64 = 156_543.033_928_041;

/// What a layer has at one point.
#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct AtPoint {
    coordinates: [f64; 2],
    #[serde(flatten)]
    result: PointResult,
}

#[derive(Debug, Serialize, utoipa::ToSchema)]
#[serde(untagged)]
#[schema(as = Found)]
pub(crate) enum PointResult {
    /// Each band's value, or null for nodata.
    Values {
        values: Vec<Value>,
        band_names: Vec<String>,
        #[serde(flatten)]
        meaning: PointMeaning,
    },
    Features {
        /// The features that contain the point, topmost first, and then the others, nearest first.
        features: Vec<Feature>,
        /// How many more features there are beyond `limit`.
        more: usize,
    },
    /// A stack's results by layer id. A layer that is listed again gets `_2`, `_3` and so on.
    Layers {
        #[schema(value_type = HashMap<String, PointResult>, no_recursion)]
        layers: Ordered<PointResult>,
    },
}

#[derive(Debug, Serialize, utoipa::ToSchema)]
#[schema(as = FoundFeature)]
pub(crate) struct Feature {
    /// A number or a string; null if only other features of the file have ids.
    id: Value,
    #[schema(value_type = Object)]
    properties: Ordered<Value>,
}

/// The point of a query, with the request's other parameters.
pub(crate) struct PointQuery<'a> {
    pub(super) crs: Crs,
    pub(super) point: [f64; 2],
    pub(super) degrees: (f64, f64),
    query: Query<'a>,
}

impl<'a> PointQuery<'a> {
    /// `point` is in the query's `crs`, or else in WGS 84.
    pub(crate) fn new(point @ [x, y]: [f64; 2], query: Query<'a>) -> Result<Self, Error> {
        let crs = parse_crs(query.get("crs").as_deref())?;
        let degrees = if crs == Crs::wgs84() {
            Some((x, y))
        } else {
            Transformer::new(&crs, &Crs::wgs84()).apply(x, y)
        };
        let degrees = degrees.filter(|(lon, lat)| lon.abs() <= 540.0 && lat.abs() <= 90.0);
        let degrees = degrees.ok_or_else(|| {
            let cause = format!("{x},{y} is not on Earth; the order is longitude,latitude");
            Error::parameter("point", cause)
        })?;
        Ok(Self { crs, point, degrees, query })
    }

    /// Wraps a result in the response.
    pub(crate) fn answer(&self, result: PointResult) -> AtPoint {
        AtPoint { coordinates: self.point, result }
    }

    /// The values that a `.tif` would have at the point.
    pub(crate) async fn values(
        &self,
        planner: &Planner,
        rasters: &Arc<RasterSource>,
        values: &Values,
    ) -> Result<PointResult, Error> {
        let samples = self.samples(planner, rasters, values).await?;
        let meaning = values.point_meaning(rasters, &samples);
        Ok(PointResult::Values {
            meaning,
            values: samples,
            band_names: values.result_names(rasters),
        })
    }

    pub(super) async fn samples(
        &self,
        planner: &Planner,
        rasters: &Arc<RasterSource>,
        values: &Values,
    ) -> Result<Vec<Value>, Error> {
        let density = rasters.density(&self.crs).unwrap_or(1e6);
        // A slope needs neighbours a source pixel away.
        let half = if values.needs_border() { 0.5 } else { 0.5 * POINT_FRACTION } / density;
        let viewport = Viewport::new(self.crs.clone(), around(self.point, half), (1, 1));
        let plan = planner.plan_raster(rasters, values, &[], &viewport).await?;
        let buffer = planner.scheduler().read(plan).await?;
        let bands = buffer.shape().bands as usize;
        Ok((0..bands).map(|band| first_value(&buffer, band)).collect())
    }

    /// The point in WGS 84 by way of a layer's CRS, or `None` if it was given in WGS 84.
    ///
    /// A datum grid may join the two CRSs, and differ by metres from the way through WGS 84.
    fn degrees_through(&self, crs: &Crs) -> Option<(f64, f64)> {
        if self.crs == Crs::wgs84() {
            return None;
        }
        let (x, y) = Transformer::new(&self.crs, crs).apply(self.point[0], self.point[1])?;
        Transformer::new(crs, &Crs::wgs84()).apply(x, y)
    }

    /// The features at or near the point.
    pub(crate) async fn features(
        &self,
        planner: &Planner,
        layer: &FeatureLayer,
    ) -> Result<PointResult, Error> {
        let limit =
            self.query.integer("limit", 1.0..=MAX_FEATURES)?.unwrap_or(DEFAULT_FEATURES) as usize;
        let hit_test = HitTest::new(
            &self.crs,
            self.point,
            self.degrees_through(layer.source.crs()).unwrap_or(self.degrees),
            tolerance_metres(self.query, self.degrees.1)?,
        )?;
        let query = FeatureQuery {
            window: hit_test.window(),
            crs: layer.source.crs(),
            tolerance: 0.0,
            fields: layer.fields.clone(),
            filter: &layer.filter,
            tile: None,
        };
        if let Some(table) = layer.source.table() {
            let (scan, fields) = (query.scan(table.sample()), layer.fields.clone());
            let search =
                planner.features().scan((table, ScanExtent::Window), move |table, context| {
                    let (best, hits, more) = hit_test.in_table((table, context), scan, limit)?;
                    Ok(described(&fields.of(&best.vectors), &hits, more))
                });
            return search.await;
        }
        let batch = layer.source.features(planner.features(), &query).await?;
        let search = move || {
            let (hits, more) =
                hit_test.features(&batch.geometry, &batch.vectors.crs, &batch.passing, limit);
            described(&batch.properties(), &hits, more)
        };
        planner.scheduler().pools().run(search).await
    }
}

fn described(
    Properties { fields, ids }: &Properties<'_>,
    hits: &[usize],
    more: usize,
) -> PointResult {
    let feature = |&row: &usize| {
        let values = fields.iter().map(|field| (field.name.clone(), json!(field.value(row))));
        Feature { id: json!(ids.get(row)), properties: Ordered(values.collect()) }
    };
    PointResult::Features { features: hits.iter().map(feature).collect(), more }
}

fn tolerance_metres(query: Query<'_>, latitude: f64) -> Result<Option<f64>, Error> {
    let at_zoom = |zoom: f64| {
        CURSOR_PIXELS * EQUATOR_PIXEL_AT_ZOOM_0 * latitude.to_radians().cos() / zoom.exp2()
    };
    Ok(query.number("tolerance", 0.0..=5e6)?.or(query.number("zoom", 0.0..=30.0)?.map(at_zoom)))
}

fn around([x, y]: [f64; 2], half: f64) -> Bounds {
    Bounds { west: x - half, south: y - half, east: x + half, north: y + half }
}

/// A band's value in the first pixel. Integers stay integers, so that 64-bit ones are exact.
fn first_value(buffer: &RasterBuffer, band: usize) -> Value {
    let mut value = [0.0];
    buffer.load(0, band, &mut value);
    match buffer.shape().sample {
        _ if buffer.alpha()[0] == 0 || value[0].is_nan() => Value::Null,
        SampleType::F32 | SampleType::F64 => value[0].into(),
        SampleType::U64 => buffer.values::<u64>()[band].into(),
        SampleType::I64 => buffer.values::<i64>()[band].into(),
        _ => i64::from_f64(value[0]).into(),
    }
}
