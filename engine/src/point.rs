//! A layer's values, or its features, at one place.

use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};
use tilery_decode::{Sample, SampleType};
use tilery_geo::{Bounds, Crs, Transformer, View};
use tilery_render::{Output, Picture};
use tilery_vector::distance;

use crate::catalog::{Rasters, Vectors};
use crate::frame::{Frame, parse_crs};
use crate::ordered::Ordered;
use crate::style::{Chosen, Making, Values};
use crate::{Engine, Error, Format, Layer, Query};

/// A point is read as a pixel this much smaller than the source's.
const POINT_SHARE: f64 = 1.0 / 1024.0;
/// By default points and lines are found within this many metres.
const DEFAULT_METRES: f64 = 10.0;
/// With `zoom`, features are found within this many pixels.
const CURSOR_PIXELS: f64 = 6.0;
const DEFAULT_FEATURES: f64 = 100.0;
const MOST_FEATURES: f64 = 10_000.0;
const MERCATOR_PIXEL_AT_ZOOM_0: f64 = 156_543.033_928_041;
const MERCATOR_LAST_LATITUDE: f64 = 89.9998;

/// What a layer has at one place.
#[derive(Debug, Serialize)]
pub struct AtPoint {
    coordinates: [f64; 2],
    #[serde(flatten)]
    found: Found,
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
enum Found {
    /// Null where there is no data.
    Values { values: Vec<Value>, band_names: Vec<String> },
    /// The topmost first.
    Features { features: Vec<Feature> },
}

#[derive(Debug, Serialize)]
struct Feature {
    id: usize,
    properties: Ordered<Value>,
}

impl Engine {
    /// The values that a `.tif` would have at a place, given in `crs` or in WGS 84, or the features there.
    pub async fn point(
        &self,
        layer: &Layer,
        [x, y]: [f64; 2],
        query: Query<'_>,
    ) -> Result<AtPoint, Error> {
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
        let format = if layer.data.vectors().is_some() { Format::Mvt } else { Format::Cog };
        let found = match &self.recipe(layer, format, query).await?.making {
            Making::Warp(rasters, values) => self.values_at(rasters, values, crs, [x, y]).await?,
            Making::Features { vectors, chosen, .. } => {
                self.features_at(vectors, chosen.clone(), degrees, query).await?
            }
            Making::Rasterize(..) => return Err(crate::schedule::lost_work()),
        };
        Ok(AtPoint { coordinates: [x, y], found })
    }

    async fn values_at(
        &self,
        rasters: &Arc<Rasters>,
        values: &Values,
        crs: Crs,
        [x, y]: [f64; 2],
    ) -> Result<Found, Error> {
        let (own_rasters, own_crs) = (Arc::clone(rasters), crs.clone());
        let views = self.scheduler.pools().run(move || own_rasters.views(&own_crs)).await?;
        let density = views.each.iter().filter_map(View::density).reduce(f64::max).unwrap_or(1e6);
        // A slope needs neighbours a source pixel away.
        let half = if values.needs_border() { 0.5 } else { 0.5 * POINT_SHARE } / density;
        let frame = Frame::new(crs, around([x, y], half), (1, 1));
        let plan = self.plan(rasters, values, &[], &frame, Output::Picture).await?;
        let picture = self.scheduler.read(plan).await?;
        let bands = picture.form().bands as usize;
        Ok(Found::Values {
            values: (0..bands).map(|band| first_value(&picture, band)).collect(),
            band_names: match &values.terrain {
                Some((terrain, _)) => vec![terrain.name().to_owned(); bands],
                None => values.names.clone(),
            },
        })
    }

    /// It looks in Web Mercator, so that it finds what a web map shows.
    async fn features_at(
        &self,
        vectors: &Arc<Vectors>,
        chosen: Chosen,
        (lon, lat): (f64, f64),
        query: Query<'_>,
    ) -> Result<Found, Error> {
        let (mercator, lat) =
            (Crs::web_mercator(), lat.clamp(-MERCATOR_LAST_LATITUDE, MERCATOR_LAST_LATITUDE));
        let place = Transformer::new(&Crs::wgs84(), &mercator).apply(lon, lat).unwrap_or_default();
        let on_map = |metres: f64| metres / lat.to_radians().cos();
        let at_zoom = |zoom: f64| CURSOR_PIXELS * MERCATOR_PIXEL_AT_ZOOM_0 / zoom.exp2();
        let asked = (query.number("tolerance", 0.0..=1e7)?.map(on_map))
            .or(query.number("zoom", 0.0..=30.0)?.map(at_zoom));
        let limit = query.whole("limit", 1.0..=MOST_FEATURES)?.unwrap_or(DEFAULT_FEATURES) as usize;
        let (reach, for_areas) = (asked.unwrap_or(on_map(DEFAULT_METRES)), asked.unwrap_or(0.0));
        let (geometry, vectors) =
            (self.geometries.get(vectors, &mercator).await?, Arc::clone(vectors));
        let search = move || {
            let ((near, shifts), shapes) =
                (geometry.find(&around(place.into(), reach)), geometry.shapes(0.0));
            let is_there = |&feature: &usize| {
                let is_area = shapes.paths(feature).all(|(kind, _)| kind.is_ring());
                let gap = |shift: &f64| distance(shapes, feature, [place.0 - shift, place.1]);
                shifts.iter().any(|shift| gap(shift) <= if is_area { for_areas } else { reach })
            };
            let described = |id: usize| {
                let fields = vectors.fields.iter();
                let values = fields.map(|field| (field.name.clone(), json!(field.value(id))));
                Feature { id, properties: Ordered(values.collect()) }
            };
            let near = near.into_iter().rev().map(|feature| feature as usize);
            let found = near.filter(|&feature| chosen.has(feature)).filter(is_there);
            Found::Features { features: found.take(limit).map(described).collect() }
        };
        self.scheduler.pools().run(search).await
    }
}

fn around([x, y]: [f64; 2], half: f64) -> Bounds {
    Bounds { west: x - half, south: y - half, east: x + half, north: y + half }
}

/// Integers stay integers, so that 64-bit ones are exact.
fn first_value(picture: &Picture, band: usize) -> Value {
    let mut value = [0.0];
    picture.load(0, band, &mut value);
    match picture.form().sample {
        _ if picture.alpha()[0] == 0 || value[0].is_nan() => Value::Null,
        SampleType::F32 | SampleType::F64 => value[0].into(),
        SampleType::U64 => picture.values::<u64>()[band].into(),
        SampleType::I64 => picture.values::<i64>()[band].into(),
        _ => i64::from_f64(value[0]).into(),
    }
}
