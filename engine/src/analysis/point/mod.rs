//! A layer's values, or its features, at one place.

mod hit_test;
mod records;

use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};
use tilery_decode::{Sample, SampleType};
use tilery_geo::{Bounds, Crs, Transformer, View};
use tilery_render::RasterBuffer;

use self::hit_test::HitTest;
pub use self::records::{LayerRecords, Record};
use super::features::Near;
use super::ordered::Ordered;
use crate::Error;
use crate::engine::Engine;
use crate::layer::{Layer, LayerSource};
use crate::source::RasterSource;
use crate::style::{
    CompiledStyle, Features, Format, PointMeaning, Query, RenderSource, ShownFields, Values,
    member_names, members_parameters,
};
use crate::tile::{Viewport, parse_crs};

/// A point is read as a pixel this much smaller than the source's.
const POINT_SHARE: f64 = 1.0 / 1024.0;
/// With `zoom`, features are found within this many pixels.
const CURSOR_PIXELS: f64 = 6.0;
const DEFAULT_FEATURES: f64 = 100.0;
const MAX_FEATURES: f64 = 10_000.0;
const EQUATOR_PIXEL_AT_ZOOM_0: f64 = 156_543.033_928_041;

/// What a layer has at one place.
#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct AtPoint {
    coordinates: [f64; 2],
    #[serde(flatten)]
    found: Found,
}

#[derive(Debug, Serialize, utoipa::ToSchema)]
#[serde(untagged)]
enum Found {
    /// Null where there is no data.
    Values {
        values: Vec<Value>,
        band_names: Vec<String>,
        #[serde(flatten)]
        meaning: PointMeaning,
    },
    Features {
        /// Those that hold the point, topmost first, and then the others, nearest first.
        features: Vec<Feature>,
        /// How many more there are beyond `limit`.
        more: usize,
    },
    /// For a stack, by id. A layer that is listed again gets `_2`, `_3` and so on.
    Layers {
        #[schema(value_type = HashMap<String, Found>, no_recursion)]
        layers: Ordered<Found>,
    },
}

#[derive(Debug, Serialize, utoipa::ToSchema)]
#[schema(as = FoundFeature)]
struct Feature {
    /// A number or text; null if the file gives ids to other features only.
    id: Value,
    #[schema(value_type = Object)]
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
        let format = |layer: &Layer| if layer.has_features() { Format::Mvt } else { Format::Cog };
        let at = async |compiled: Arc<CompiledStyle>| match &compiled.source {
            RenderSource::Warp(rasters, values) => {
                self.values_at(rasters, values, crs.clone(), [x, y]).await
            }
            RenderSource::Features(features, listing) => {
                let limit = query.whole("limit", 1.0..=MAX_FEATURES)?.unwrap_or(DEFAULT_FEATURES);
                let hit_test =
                    HitTest::new(&crs, [x, y], degrees, asked_metres(query, degrees.1)?)?;
                self.features_at(features, listing.fields.clone(), hit_test, limit as usize).await
            }
            _ => Err(crate::schedule::lost_work()),
        };
        let found = if let LayerSource::Stack(members) = &layer.data {
            let mut layers = Vec::new();
            let named =
                members_parameters(layer, members, query)?.into_iter().zip(member_names(members));
            for ((own, given), name) in named {
                let compiled = self.compile_one(own, &given, format(own)).await?;
                layers.push((name, at(compiled).await?));
            }
            Found::Layers { layers: Ordered(layers) }
        } else {
            at(self.compiled(layer, format(layer), query).await?).await?
        };
        Ok(AtPoint { coordinates: [x, y], found })
    }

    async fn values_at(
        &self,
        rasters: &Arc<RasterSource>,
        values: &Values,
        crs: Crs,
        [x, y]: [f64; 2],
    ) -> Result<Found, Error> {
        let (own_rasters, own_crs) = (Arc::clone(rasters), crs.clone());
        let views = self.scheduler.pools().run(move || own_rasters.views(&own_crs)).await?;
        let density = views.each.iter().filter_map(View::density).reduce(f64::max).unwrap_or(1e6);
        // A slope needs neighbours a source pixel away.
        let half = if values.needs_border() { 0.5 } else { 0.5 * POINT_SHARE } / density;
        let viewport = Viewport::new(crs, around([x, y], half), (1, 1));
        let plan = self.plan(rasters, values, &[], &viewport).await?;
        let picture = self.scheduler.read(plan).await?;
        let bands = picture.form().bands as usize;
        let found: Vec<_> = (0..bands).map(|band| first_value(&picture, band)).collect();
        Ok(Found::Values {
            meaning: values.point_meaning(rasters, &found),
            values: found,
            band_names: match values.terrain_kind() {
                Some(terrain) => vec![terrain.name().to_owned(); bands],
                None => values.names.clone(),
            },
        })
    }

    async fn features_at(
        &self,
        features: &Features,
        shown: ShownFields,
        hit_test: HitTest,
        limit: usize,
    ) -> Result<Found, Error> {
        let Near { vectors, geometry, chosen, .. } =
            self.near(features, |crs| hit_test.surroundings(crs), features.crs()).await?;
        let search = move || {
            let fields = shown.of(&vectors).fields;
            let described = |id: usize| {
                let values =
                    fields.iter().map(|field| (field.name.clone(), json!(field.value(id))));
                Feature { id: json!(vectors.ids.get(id)), properties: Ordered(values.collect()) }
            };
            let (found, more) = hit_test.features(&geometry, &vectors.crs, &chosen, limit);
            Found::Features { features: found.into_iter().map(described).collect(), more }
        };
        self.scheduler.pools().run(search).await
    }
}

fn asked_metres(query: Query<'_>, latitude: f64) -> Result<Option<f64>, Error> {
    let at_zoom = |zoom: f64| {
        CURSOR_PIXELS * EQUATOR_PIXEL_AT_ZOOM_0 * latitude.to_radians().cos() / zoom.exp2()
    };
    Ok(query.number("tolerance", 0.0..=5e6)?.or(query.number("zoom", 0.0..=30.0)?.map(at_zoom)))
}

fn around([x, y]: [f64; 2], half: f64) -> Bounds {
    Bounds { west: x - half, south: y - half, east: x + half, north: y + half }
}

/// Integers stay integers, so that 64-bit ones are exact.
fn first_value(picture: &RasterBuffer, band: usize) -> Value {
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
