//! Values at a point, and statistics of the file or of features.

use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};
use tilery_engine::{Error, Viewport, blocking};
use tilery_geo::{Affine, Bounds, Crs, Transformer};
use utoipa::ToSchema;

use crate::Titiler;
use crate::area::{PixelGrid, Sizing, own_bounds, transform_bounds};
use crate::image::{coordinates, systems};
use crate::measure::{Measures, Summaries};
use crate::params::{Param, QueryParams, RequestError};
use crate::render_params::Purpose;
use crate::shape::{Shape, parse_body};

/// A point is read as a pixel this much smaller than the file's.
const POINT_SHARE: f64 = 1.0 / 1024.0;
/// The most that one request may burn to weigh its features' pixels.
const MAX_PIXEL_PARTS: u64 = 1 << 32;
const MAX_FEATURES: usize = 10_000;

/// A file's values at one place.
#[derive(Debug, Serialize, ToSchema)]
#[schema(as = CogPoint)]
pub struct PointValues {
    coordinates: [f64; 2],
    /// Null where there is no data.
    values: Vec<Option<f64>>,
    band_names: Vec<String>,
    band_descriptions: Vec<String>,
}

impl Titiler {
    /// The values at a place, given as two numbers and a comma.
    pub async fn point(
        &self,
        params: &QueryParams<'_>,
        place: &str,
    ) -> Result<PointValues, RequestError> {
        let [x, y] = coordinates(place, ["lon", "lat"])?;
        let given = params.get("coord_crs", Param::crs)?.unwrap_or_else(Crs::wgs84);
        let named = self.by_url(params.url()?).await?;
        let placement = &named.rasters.first().placement;
        let (crs, transform, (width, height)) =
            (placement.crs(), placement.transform(), placement.size());
        let style = self.style(&named, params, (Purpose::Point, crs)).await?;
        let middle = own_bounds(placement).centre().0;
        let pixel = |((x, y), to_pixel): ((f64, f64), Affine)| {
            let turns = crs.period().map_or(0.0, |period| ((middle - x) / period).round() * period);
            to_pixel.apply(x + turns, y)
        };
        let (column, row) =
            (Transformer::new(&given, crs).apply(x, y).zip(transform.inverse()).map(pixel))
                .filter(|(column, row)| {
                    (0.0..width.into()).contains(column) && (0.0..height.into()).contains(row)
                })
                .ok_or_else(|| {
                    Error::NotFound(format!("the point {x},{y} is outside the file's bounds"))
                })?;
        let (west, north) = transform.apply(column.floor() + 0.5, row.floor() + 0.5);
        let side = POINT_SHARE * transform.a.hypot(transform.d).min(transform.b.hypot(transform.e));
        let bounds = Bounds { west, south: north - side, east: west + side, north };
        let picture = self.read_styled(&style, &Viewport::new(crs.clone(), bounds, (1, 1))).await?;
        let value = |band| {
            let mut value = [0.0];
            picture.load(0, band, &mut value);
            (picture.alpha()[0] == 255 && value[0].is_finite()).then_some(value[0])
        };
        let (band_names, band_descriptions) = style.bands.iter().cloned().unzip();
        let values = (0..picture.shape().bands as usize).map(value).collect();
        Ok(PointValues { coordinates: [x, y], values, band_names, band_descriptions })
    }

    /// The statistics of the file's preview.
    pub async fn statistics(&self, params: &QueryParams<'_>) -> Result<Summaries, RequestError> {
        let (measures, sizing) = (Measures::read(params)?, Sizing::PREVIEW.read(params, None)?);
        let named = self.by_url(params.url()?).await?;
        let placement = &named.rasters.first().placement;
        let style = self.style(&named, params, (Purpose::Statistics, placement.crs())).await?;
        let viewport = PixelGrid::of(named.rasters.first(), placement.crs())?.whole(sizing)?;
        let picture = self.read_styled(&style, &viewport).await?;
        Ok(blocking(move || measures.of(&picture, &style.bands, None)).await?)
    }

    /// A GeoJSON feature or collection, with `statistics` among each feature's properties.
    pub async fn feature_statistics(
        &self,
        params: &QueryParams<'_>,
        body: &[u8],
    ) -> Result<Value, RequestError> {
        let (measures, sizing) = (Measures::read(params)?, Sizing::default().read(params, None)?);
        let scale = params.get("cover_scale", |given| given.within(1..=1000))?.unwrap_or(10);
        let [given, wanted] = systems(params)?;
        let named = self.by_url(params.url()?).await?;
        let style = self.style(&named, params, (Purpose::Statistics, &wanted)).await?;
        let sheet = PixelGrid::of(named.rasters.first(), &wanted)?;
        let body = body.to_vec();
        let prepare = move || {
            let mut document = parse_body(&body)?;
            let area = |feature: &Value| {
                let shape = Shape::of_feature(feature, &given)?;
                let bounds = transform_bounds(shape.bounds, [&given, &wanted], "dst_crs")?;
                Ok::<_, RequestError>((shape, sheet.part(sheet.aligned(bounds), sizing)?))
            };
            let areas: Vec<_> =
                features(&mut document)?.iter().map(area).collect::<Result<_, _>>()?;
            Ok::<_, RequestError>((document, areas))
        };
        let (mut document, areas) = blocking(move || Ok(prepare())).await??;
        let pixels: u64 = areas.iter().map(|(_, own)| u64::from(own.size.0 * own.size.1)).sum();
        let parts = pixels * scale * scale;
        if parts > MAX_PIXEL_PARTS {
            return Err(RequestError::from(Error::TooLarge(format!(
                "the features' pixels, times cover_scale squared, are {parts}, and the limit is \
                 {MAX_PIXEL_PARTS}; lower cover_scale or max_size"
            ))));
        }
        for (feature, (shape, viewport)) in features(&mut document)?.iter_mut().zip(areas) {
            let mut picture = self.read_styled(&style, &viewport).await?;
            let (style, measures) = (Arc::clone(&style), measures.clone());
            let measure = move || {
                shape.cut(&viewport, &mut picture);
                measures.of(&picture, &style.bands, Some(&shape.coverage(&viewport, scale as u32)))
            };
            feature["properties"]["statistics"] = json!(blocking(measure).await?);
        }
        Ok(document)
    }
}

fn features(document: &mut Value) -> Result<&mut [Value], RequestError> {
    if document["type"] != "FeatureCollection" {
        return Ok(std::slice::from_mut(document));
    }
    match document["features"].as_array_mut() {
        Some(features) if features.len() > MAX_FEATURES => {
            let cause =
                format!("there are {} features, and the limit is {MAX_FEATURES}", features.len());
            Err(Error::TooLarge(cause).into())
        }
        Some(features) => Ok(features),
        None => Err(RequestError::of_body("a FeatureCollection needs a list of features")),
    }
}
