//! Brings polygons and a layer's values onto one pixel grid.

use std::sync::Arc;

use tilery_geo::{Affine, Crs};
use tilery_rasterize::{Geometry, Lattice};
use tilery_render::{Plan, Warp};
use tilery_vector::Shapes;

use crate::Error;
use crate::analysis::pixel_grid::{GridWindow, PixelGrid};
use crate::engine::Engine;
use crate::schedule::{blocking, lost_work};
use crate::source::{RasterSource, VectorSource};
use crate::style::Values;
use crate::tile::{check_stack, plan_of_warps};

/// A layer's values on one grid.
pub(crate) struct Reading<'a> {
    pub(crate) rasters: &'a Arc<RasterSource>,
    pub(crate) values: &'a Values,
    pub(crate) grid: &'a PixelGrid,
    /// Whether all the layer's files are resampled to the grid. Otherwise those on it are copied.
    pub(crate) resamples: bool,
}

impl Engine {
    pub(crate) async fn plan_grid_window(
        &self,
        &Reading { rasters, values, grid, resamples }: &Reading<'_>,
        window: &GridWindow,
    ) -> Result<Plan, Error> {
        if resamples {
            return self.plan(rasters, values, &[], &grid.viewport(window)).await;
        }
        let (mut warps, mut blocks, mut bytes) = (Vec::new(), Vec::new(), 0);
        for &(index, rect) in &window.files {
            let raster = rasters.datasets[index].ready(None, self.scheduler.pools()).await?;
            let [left, top, right, bottom] = window.clip(rect);
            let from = |(x, y): (i64, i64)| ((left - x) as u32, (top - y) as u32);
            let part = (from((rect[0], rect[1])), ((right - left) as u32, (bottom - top) as u32));
            let reading = values.reading(rasters, &raster);
            if let Some(warp) =
                Warp::window(&raster, &raster.levels[0], &reading, part, &mut blocks)
            {
                bytes += warp.form().value_bytes() + warp.form().pixels();
                warps.push(warp.at(from(window.corner())));
            }
            check_stack(window.files.len(), bytes)?;
        }
        let plan =
            plan_of_warps(values.first_form(rasters, window.size()), values, (warps, blocks));
        Ok(Plan { stages: values.calculation_stage().into_iter().collect(), ..plan })
    }

    /// A layer's geometry, and the lattice on which it has the pixels that `transform` places in `crs`.
    pub(crate) async fn on_pixels(
        &self,
        vectors: &Arc<VectorSource>,
        crs: &Crs,
        transform: Affine,
    ) -> Result<(Arc<Geometry>, Lattice), Error> {
        let vectors = self.overlays.realised(vectors, None).await?;
        let geometry = self.geometries.get(&vectors, crs).await?;
        let Affine { a, b, c, d, e, f } = transform;
        if b == 0.0 && d == 0.0 && a > 0.0 && e < 0.0 {
            return Ok((geometry, Lattice { origin: (c, f), pixel: (a, -e) }));
        }
        let inverse = transform.inverse().ok_or_else(lost_work)?;
        blocking(move || {
            let (shapes, mut turned) = (geometry.shapes(0.0), Shapes::default());
            let on_grid = |&[x, y]: &[f64; 2]| {
                let (column, row) = inverse.apply(x, y);
                [column, -row].map(|position| position.clamp(-1e30, 1e30))
            };
            for feature in 0..shapes.len() {
                shapes
                    .paths(feature)
                    .for_each(|(kind, path)| turned.push_path(kind, path.iter().map(on_grid)));
                turned.end_feature(shapes.types()[feature]);
            }
            let lattice = Lattice { origin: (0.0, 0.0), pixel: (1.0, 1.0) };
            Ok((Arc::new(Geometry::new(Arc::new(turned), None)), lattice))
        })
        .await
    }
}
