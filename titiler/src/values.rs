//! Values at a point, and statistics of the file or of features.

use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};
use tilery_decode::Bands;
use tilery_engine::{CompiledStyle, Error, Viewport, blocking};
use tilery_geo::{Bounds, Crs, Transformer};
use utoipa::ToSchema;

use crate::area::{Sizing, transform_bounds};
use crate::feature::{Cutline, parse_body};
use crate::image::{coordinates, crs_pair};
use crate::measure::{Measures, Summaries};
use crate::params::{Param, QueryParams, RequestError};
use crate::render_params::{Purpose, RenderParams};
use crate::zarr::band_descriptions;
use crate::{Cog, Titiler};

/// A point is read as a pixel this much smaller than the file's.
const POINT_SHARE: f64 = 1.0 / 1024.0;
/// The maximum number of subpixels that one request may rasterize to weigh its features' pixels.
const MAX_PIXEL_PARTS: u64 = 1 << 32;
const MAX_FEATURES: usize = 10_000;

/// A file's values at one point.
#[derive(Debug, Serialize, ToSchema)]
#[schema(as = CogPoint)]
pub struct PointValues {
    coordinates: [f64; 2],
    #[serde(flatten)]
    pub(crate) values: BandValues,
}

/// Each band's value, name and description.
#[derive(Debug, Serialize, ToSchema)]
#[schema(as = CogBandValues)]
pub(crate) struct BandValues {
    /// Null where there is no data.
    values: Vec<Option<f64>>,
    band_names: Vec<String>,
    band_descriptions: Vec<String>,
}

impl Titiler {
    /// The style for a point or for statistics, with the name and the description of each band.
    async fn labelled_style(
        &self,
        cog: &Cog,
        params: &QueryParams<'_>,
        (purpose, crs): (Purpose, &Crs),
    ) -> Result<(Arc<CompiledStyle>, Vec<(String, String)>), RequestError> {
        let style = self.style(cog, params, (purpose, crs)).await?;
        let names = style.raster_values().map_or(&[][..], |(_, values)| &values.names);
        let params = RenderParams::read(params, purpose, false)?;
        let labels = match &cog.assets {
            None if let Some(named) = &cog.array => {
                let mut described = Bands::default();
                described.names = band_descriptions(&named.array);
                // A variable's bands are numbered anew once `bidx` has chosen them.
                let labels = params.band_labels(&described, names).into_iter().zip(1_u32..);
                labels.map(|((_, described), number)| (format!("b{number}"), described)).collect()
            }
            None => params.band_labels(cog.rasters.bands(), names),
            Some(assets) => {
                let mut described = Bands::default();
                described.names.clone_from(&assets.descriptions);
                let names: Vec<_> =
                    (1..=described.names.len()).map(|number| format!("b{number}")).collect();
                params.band_labels(&described, &names)
            }
        };
        Ok((style, labels))
    }

    /// The values at a point, which is written as `x,y`.
    pub async fn point(
        &self,
        params: &QueryParams<'_>,
        point: &str,
    ) -> Result<PointValues, RequestError> {
        let [x, y] = coordinates(point, ["lon", "lat"])?;
        let coord_crs = params.get("coord_crs", Param::crs)?.unwrap_or_else(Crs::wgs84);
        let cog = self.open(params).await?;
        let placement = cog.rasters.placement();
        let (crs, transform, (width, height)) =
            (placement.crs(), placement.transform(), placement.size());
        let (style, labels) = self.labelled_style(&cog, params, (Purpose::Point, crs)).await?;
        let (column, row) = Transformer::new(&coord_crs, crs)
            .apply(x, y)
            .map(|(x, y)| placement.pixel(x, y))
            .filter(|(column, row)| {
                (0.0..width.into()).contains(column) && (0.0..height.into()).contains(row)
            })
            .ok_or_else(|| {
                Error::NotFound(format!("the point {x},{y} is outside the file's bounds"))
            })?;
        let (west, north) = placement.coordinates(column.floor() + 0.5, row.floor() + 0.5);
        let side = POINT_SHARE * transform.a.hypot(transform.d).min(transform.b.hypot(transform.e));
        let bounds = Bounds { west, south: north - side, east: west + side, north };
        let image =
            self.engine.tiles().pixels(&style, &Viewport::new(crs.clone(), bounds, (1, 1))).await?;
        let value = |band| {
            let mut value = [0.0];
            image.load(0, band, &mut value);
            (image.alpha()[0] == 255 && value[0].is_finite()).then_some(value[0])
        };
        let (band_names, band_descriptions) = labels.into_iter().unzip();
        let values = (0..image.shape().bands as usize).map(value).collect();
        Ok(PointValues {
            coordinates: [x, y],
            values: BandValues { values, band_names, band_descriptions },
        })
    }

    /// The statistics of the file's preview.
    pub async fn statistics(&self, params: &QueryParams<'_>) -> Result<Summaries, RequestError> {
        let (measures, sizing) = (Measures::read(params)?, Sizing::PREVIEW.read(params, None)?);
        let cog = self.open(params).await?;
        let placement = cog.rasters.placement();
        let (style, labels) =
            self.labelled_style(&cog, params, (Purpose::Statistics, placement.crs())).await?;
        let viewport = self.pixel_grid(&cog.rasters, placement.crs())?.whole(sizing)?;
        let image = self.engine.tiles().pixels(&style, &viewport).await?;
        Ok(blocking(move || measures.of(&image, &labels, None)).await?)
    }

    /// A GeoJSON feature or collection, with `statistics` among each feature's properties.
    pub async fn feature_statistics(
        &self,
        params: &QueryParams<'_>,
        body: &[u8],
    ) -> Result<Value, RequestError> {
        let (measures, sizing) = (Measures::read(params)?, Sizing::default().read(params, None)?);
        let scale = params.get("cover_scale", |param| param.within(1..=1000))?.unwrap_or(10);
        let [coord_crs, dst_crs] = crs_pair(params)?;
        let cog = self.open(params).await?;
        let (style, labels) =
            self.labelled_style(&cog, params, (Purpose::Statistics, &dst_crs)).await?;
        let pixel_grid = self.pixel_grid(&cog.rasters, &dst_crs)?;
        let body = body.to_vec();
        let prepare = move || {
            let mut document = parse_body(&body)?;
            let area = |feature: &Value| {
                let cutline = Cutline::of_feature(feature, &coord_crs)?;
                let bounds = transform_bounds(cutline.bounds, [&coord_crs, &dst_crs], "dst_crs")?;
                Ok::<_, RequestError>((
                    cutline,
                    pixel_grid.part(pixel_grid.aligned(bounds), sizing)?,
                ))
            };
            let areas: Vec<_> =
                features(&mut document)?.iter().map(area).collect::<Result<_, _>>()?;
            Ok::<_, RequestError>((document, areas))
        };
        let (mut document, areas) = blocking(move || Ok(prepare())).await??;
        let pixels: u64 =
            areas.iter().map(|(_, viewport)| u64::from(viewport.size.0 * viewport.size.1)).sum();
        let parts = pixels * scale * scale;
        if parts > MAX_PIXEL_PARTS {
            return Err(RequestError::from(Error::TooLarge(format!(
                "the features' pixels, times cover_scale squared, are {parts}, and the limit is \
                 {MAX_PIXEL_PARTS}; lower cover_scale or max_size"
            ))));
        }
        for (feature, (cutline, viewport)) in features(&mut document)?.iter_mut().zip(areas) {
            let mut image = self.engine.tiles().pixels(&style, &viewport).await?;
            let (labels, measures) = (labels.clone(), measures.clone());
            let measure = move || {
                cutline.cut(&viewport, &mut image);
                measures.of(&image, &labels, Some(&cutline.coverage(&viewport, scale as u32)))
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
