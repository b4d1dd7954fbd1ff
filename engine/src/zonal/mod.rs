//! A raster's values over each polygon of a layer, weighted by the exact share of each pixel.

mod table;

use std::sync::Arc;

use futures_util::{StreamExt, stream};
use tilery_decode::{Level, Raster};
use tilery_geo::{Affine, Bounds};
use tilery_rasterize::{Geometry, Lattice, Zones};
use tilery_render::{Rendered, Stage};
use tilery_vector::Shapes;

pub use self::table::{Row, ZonalStatistics};
use crate::catalog::{Rasters, Vectors};
use crate::frame::Frame;
use crate::schedule::{Cost, blocking, lost_work};
use crate::style::{Chosen, Parameters, Values};
use crate::{Engine, Error, Layer, Query};

const WINDOWS_PER_THREAD: usize = 4;
const MOST_WINDOWS: i64 = 1 << 22;
const MOST_ROWS: usize = 5_000_000;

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
        let values = Values::for_statistics(&parameters.with_saved_gaps(raster), rasters)?;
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
        let cost = Cost::default();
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
