//! A raster's values over each polygon of a layer, weighted by the exact share of each pixel.

use std::fmt::Write;
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use serde::Serialize;
use tilery_decode::{Level, Raster};
use tilery_geo::{Affine, Bounds};
use tilery_rasterize::{Geometry, Lattice, Zones};
use tilery_render::{Rendered, Stage};
use tilery_vector::{Shapes, Value};

use crate::catalog::{Rasters, Vectors};
use crate::frame::Frame;
use crate::ordered::Ordered;
use crate::schedule::{blocking, lost_work};
use crate::style::{Chosen, Parameters, Values};
use crate::{Engine, Error, Layer, Query};

const WINDOWS_PER_THREAD: usize = 4;
const MOST_WINDOWS: i64 = 1 << 22;
const MOST_ROWS: usize = 5_000_000;

/// Count, sum, least and greatest for each band of each polygon.
#[derive(Debug)]
pub struct ZonalStatistics {
    vectors: Arc<Vectors>,
    chosen: Chosen,
    bands: Vec<String>,
    totals: Vec<Option<[f64; 4]>>,
}

/// One band within one polygon.
#[derive(Debug, Serialize, utoipa::ToSchema)]
#[schema(as = ZonalRow)]
pub struct Row<'a> {
    id: usize,
    band: &'a str,
    count: f64,
    #[schema(nullable)]
    sum: f64,
    mean: Option<f64>,
    min: Option<f64>,
    max: Option<f64>,
    #[schema(value_type = Object)]
    properties: Ordered<Value<'a>>,
}

impl Engine {
    /// Reads the raster's own pixels at full resolution; a mosaic's on the grid of its first file.
    pub async fn zonal(
        &self,
        raster: &Layer,
        polygons: &Layer,
        query: Query<'_>,
    ) -> Result<ZonalStatistics, Error> {
        let (Some(rasters), Some(vectors)) =
            (raster.data.rasters(), polygons.data.vectors().cloned())
        else {
            let (left, right) = (raster.data.kind(), polygons.data.kind());
            return Err(Error::BadParameter(format!(
                "zonal statistics take a raster and polygons, not {left} and {right}"
            )));
        };
        vectors.check_polygons("a raster's zonal statistics")?;
        let parameters = Parameters::from_query(query)?;
        parameters.clone().without(&["filter"]).check_kind(&raster.data)?;
        let values = Values::for_statistics(&parameters, rasters)?;
        let (bands, rows) = (values.names.len(), values.names.len() * vectors.shapes.len());
        if rows > MOST_ROWS {
            return Err(Error::TooLarge(format!(
                "there would be {rows} rows, and the limit is {MOST_ROWS}; choose fewer bands with bidx"
            )));
        }
        let own = Arc::clone(&vectors);
        let chosen = blocking(move || Chosen::new(&parameters, &own)).await?;
        let (pools, mut totals) = (self.scheduler.pools(), vec![None; rows]);
        let first = rasters.datasets[0].ready(None, pools).await?;
        let (geometry, lattice) = self.on_pixels(&vectors, &first, &first.levels[0]).await?;
        let cost = Arc::default();
        let sum = async |(corner, size)| {
            tokio::task::yield_now().await;
            let zones =
                Arc::new(geometry.zones(&lattice, (corner, size), |feature| chosen.has(feature)));
            if zones.features().is_empty() {
                return Ok(None);
            }
            let plan = if rasters.is_mosaic {
                let frame = Frame::new(
                    first.placement.crs().clone(),
                    lattice.bounds(corner, size, 0.0),
                    size,
                );
                Some(self.plan(rasters, &values, &[], &frame).await?)
            } else {
                let place = ((corner.0 as u32, corner.1 as u32), size);
                values.plan_window(rasters, (&first, &first.levels[0]), place)
            };
            let Some(mut plan) = plan else { return Ok(None) };
            plan.stages.push(Stage::Zones(Arc::clone(&zones)));
            match self.scheduler.render(plan, &cost).await?.0 {
                Rendered::Picture(sums) => Ok(Some((zones, sums))),
                _ => Err(lost_work()),
            }
        };
        let at_once = WINDOWS_PER_THREAD * pools.foreground.current_num_threads();
        // Windows are added in order, so that the sums do not depend on which finishes first.
        let mut windows = Box::pin(
            stream::iter(windows(rasters, values.window_side().into())?).map(sum).buffered(at_once),
        );
        while let Some(window) = windows.next().await {
            let Some((zones, sums)) = window? else { continue };
            let places = (0..bands).flat_map(|band| {
                zones.features().iter().map(move |&own| own as usize * bands + band)
            });
            for (place, &own) in places.zip(sums.values::<f64>().as_chunks().0) {
                totals[place] = Some(totals[place].map_or(own, |all| Zones::merge(all, own)));
            }
        }
        drop(windows);
        Ok(ZonalStatistics { vectors, chosen, bands: values.names, totals })
    }

    /// A layer's geometry, and the lattice on which it has a level's pixels.
    pub(crate) async fn on_pixels(
        &self,
        vectors: &Arc<Vectors>,
        raster: &Raster,
        level: &Level,
    ) -> Result<(Arc<Geometry>, Lattice), Error> {
        let (transform, (across, down)) = (raster.placement.transform(), level.reduction);
        let vectors = self.analyst.realised(vectors, None).await?;
        let geometry = self.geometries.get(&vectors, raster.placement.crs()).await?;
        if let Some(Lattice { origin, pixel }) = north_up(&transform) {
            return Ok((geometry, Lattice { origin, pixel: (pixel.0 * across, pixel.1 * down) }));
        }
        let inverse = transform.inverse().ok_or_else(lost_work)?;
        blocking(move || {
            let (shapes, mut turned) = (geometry.shapes(0.0), Shapes::default());
            let on_grid = |&[x, y]: &[f64; 2]| {
                let (column, row) = inverse.apply(x, y);
                [column, -row].map(|own| own.clamp(-1e30, 1e30))
            };
            for feature in 0..shapes.len() {
                shapes
                    .paths(feature)
                    .for_each(|(kind, path)| turned.push_path(kind, path.iter().map(on_grid)));
                turned.end_feature(shapes.types()[feature]);
            }
            Ok((
                Arc::new(Geometry::new(Arc::new(turned), None)),
                Lattice { origin: (0.0, 0.0), pixel: (across, down) },
            ))
        })
        .await
    }
}

fn north_up(&Affine { a, b, c, d, e, f }: &Affine) -> Option<Lattice> {
    (b == 0.0 && d == 0.0 && a > 0.0 && e < 0.0)
        .then_some(Lattice { origin: (c, f), pixel: (a, -e) })
}

type Window = ((i64, i64), (u32, u32));

/// Windows on the first file's pixels that cover every file.
fn windows(rasters: &Rasters, side: i64) -> Result<impl Iterator<Item = Window> + use<>, Error> {
    let placement = &rasters.first().placement;
    let [mut left, mut top, mut right, mut bottom] =
        [0, 0, placement.size().0.into(), placement.size().1.into()];
    if rasters.is_mosaic {
        let Lattice { origin, pixel } = north_up(&placement.transform()).ok_or_else(|| {
            Error::BadParameter(
                "zonal statistics need a mosaic whose first file is north-up".into(),
            )
        })?;
        for (Bounds { west, south, east, north }, _) in &rasters.views(placement.crs()).footprints {
            let [x0, x1] = [west, east].map(|x| ((x - origin.0) / pixel.0).clamp(-1e9, 1e9));
            let [y0, y1] = [north, south].map(|y| ((origin.1 - y) / pixel.1).clamp(-1e9, 1e9));
            (left, top) = (left.min(x0.floor() as i64), top.min(y0.floor() as i64));
            (right, bottom) = (right.max(x1.ceil() as i64), bottom.max(y1.ceil() as i64));
        }
        // The far side of the world is the near side again.
        right = placement
            .crs()
            .period()
            .map_or(right, |period| right.min(left + (period / pixel.0).round() as i64));
    }
    if ((right - left) / side + 1) * ((bottom - top) / side + 1) > MOST_WINDOWS {
        let (width, height) = (right - left, bottom - top);
        return Err(Error::TooLarge(format!(
            "the raster spans {width} x {height} pixels, which is too many to sum"
        )));
    }
    let window =
        move |x: i64, y: i64| ((x, y), (side.min(right - x) as u32, side.min(bottom - y) as u32));
    Ok((top..bottom)
        .step_by(side as usize)
        .flat_map(move |y| (left..right).step_by(side as usize).map(move |x| window(x, y))))
}

impl ZonalStatistics {
    fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        let ids = self.chosen.among(0..self.vectors.shapes.len());
        ids.flat_map(move |id| {
            self.bands.iter().zip(&self.totals[id * self.bands.len()..]).map(
                move |(band, total)| {
                    let [count, sum, min, max] = total.unwrap_or_default();
                    let [mean, min, max] =
                        [sum / count, min, max].map(|own| (count > 0.0).then_some(own));
                    let fields = self
                        .vectors
                        .fields
                        .iter()
                        .map(|field| (field.name.clone(), field.value(id)));
                    Row {
                        id,
                        band,
                        count,
                        sum,
                        mean,
                        min,
                        max,
                        properties: Ordered(fields.collect()),
                    }
                },
            )
        })
    }

    /// An array with an object for each band of each polygon.
    pub fn to_json(&self) -> Result<Vec<u8>, Error> {
        let mut json = serde_json::Serializer::new(Vec::new());
        serde::Serializer::collect_seq(&mut json, self.rows()).map_err(std::io::Error::other)?;
        Ok(json.into_inner())
    }

    /// The same rows, with the fields last.
    pub fn to_csv(&self) -> String {
        const HEADS: [&str; 7] = ["id", "band", "count", "sum", "mean", "min", "max"];
        let mut csv = HEADS.join(",");
        for name in self.vectors.fields.iter().map(|field| &field.name) {
            push_cell(
                &mut csv,
                Value::Text(&if HEADS.contains(&&**name) {
                    format!("{name}_2")
                } else {
                    name.clone()
                }),
            );
        }
        for Row { id, band, count, sum, mean, min, max, properties } in self.rows() {
            write!(csv, "\r\n{id}").ok();
            let numbers = [Some(count), Some(sum), mean, min, max]
                .map(|own| own.map_or(Value::Null, Value::Real));
            let cells = [Value::Text(band)]
                .into_iter()
                .chain(numbers)
                .chain(properties.0.into_iter().map(|own| own.1));
            cells.for_each(|cell| push_cell(&mut csv, cell));
        }
        csv + "\r\n"
    }
}

fn push_cell(csv: &mut String, cell: Value<'_>) {
    match cell {
        Value::Null => write!(csv, ","),
        // Spreadsheets of some countries part cells at semicolons.
        Value::Text(text)
            if text.contains([',', ';', '\t', '"', '\r', '\n']) || is_formula(text) =>
        {
            let guard = if is_formula(text) { "'" } else { "" };
            write!(csv, ",\"{guard}{}\"", text.replace('"', "\"\""))
        }
        Value::Text(text) => write!(csv, ",{text}"),
        other => write!(csv, ",{}", serde_json::json!(other)),
    }
    .ok();
}

/// Whether a spreadsheet would run it. An apostrophe in front makes it text.
fn is_formula(text: &str) -> bool {
    text.trim_start().starts_with(['=', '+', '-', '@']) && !text.parse().is_ok_and(f64::is_finite)
}
