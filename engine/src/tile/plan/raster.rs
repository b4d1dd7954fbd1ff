//! Plans the values of a raster source in a viewport.

use std::sync::Arc;
use std::time::Instant;

use futures_util::{StreamExt, TryStreamExt, stream};
use tilery_decode::{Description, OverviewMethod, Pyramid, Raster, SampleType};
use tilery_geo::{Bounds, Crs, View};
use tilery_render::{
    Algorithm, Blend, BlendLayer, Combine, Output, Paint, Plan, RasterShape, Stage, Target, Terrain,
};

use super::Planner;
use crate::Error;
use crate::metrics::Backend;
use crate::source::{Dataset, RasterSource};
use crate::style::Values;
use crate::tile::viewport::Viewport;

/// The maximum size of one raster buffer's samples.
const MAX_BUFFER_BYTES: usize = 512 << 20;
/// Up to this many pixels of a few files are planned on the caller's thread, which is quicker than a
/// hand-over.
const QUICK_PIXELS: u32 = 512 * 512;
/// Up to this scale no overview is chosen, so a tile need not wait for any to be built.
const FULL_RESOLUTION_SCALE: f64 = 1.25;
/// In a mosaic of over `MANY_FILES`, a file that is drawn smaller than `THUMBNAIL_DRAWN_SIDE`
/// pixels is read from thumbnails.
const MANY_FILES: usize = 64;
const THUMBNAIL_DRAWN_SIDE: f64 = 96.0;

/// The hillshade levels that would turn relief black, and that leave its colour. Flat ground, at 181, keeps
/// nine tenths of its brightness, and the deepest shadow a third.
const RELIEF_SHADES: [f64; 2] = [-100.0, 210.0];

/// The pixels that a raster's values are warped to.
#[derive(Clone, Debug)]
pub(super) struct Canvas {
    pub(super) crs: Crs,
    pub(super) target: Target,
    /// Whether this is a cell of a mosaic's overviews, which reads each file once and any number of them.
    pub(super) is_overview: bool,
}

impl Canvas {
    pub(super) fn is_small(&self) -> bool {
        self.target.size.0 * self.target.size.1 <= QUICK_PIXELS
    }

    /// About how many of a file's pixels lie along one of the canvas.
    pub(super) fn scale(&self, view: &View) -> Option<f64> {
        Some(view.density()? * self.target.transform.a.max(-self.target.transform.e))
    }

    pub(super) fn viewport(&self) -> Viewport {
        Viewport::new(self.crs.clone(), self.target.bounds(), self.target.size)
    }
}

impl Viewport {
    /// The pixels to warp: the viewport, with `border` more on each side.
    pub(crate) fn target(&self, border: u32) -> Target {
        let mut transform = self.transform();
        (transform.c, transform.f) = transform.apply(-f64::from(border), -f64::from(border));
        Target {
            transform,
            corner: (0, 0),
            size: (self.size.0 + 2 * border, self.size.1 + 2 * border),
            period: self.crs.period(),
        }
    }

    /// The output for a georeferenced COG of `values`.
    pub(crate) fn describe(&self, rasters: &RasterSource, values: &Values) -> Output {
        Output::Cog(Box::new(Description {
            georeference: Some((self.transform(), self.crs.to_geokeys())),
            ..values.tiff_description(rasters).clone()
        }))
    }
}

impl Planner {
    /// Plans the values in a viewport, followed by `colours`.
    pub(crate) async fn plan_raster(
        &self,
        rasters: &Arc<RasterSource>,
        values: &Values,
        colours: &[Stage],
        viewport: &Viewport,
    ) -> Result<Plan, Error> {
        if let Some(style) = values.contours().filter(|_| !colours.is_empty()) {
            return Box::pin(self.plan_contours((rasters, values, style), colours, viewport)).await;
        } else if values.terrain_kind() == Some(Terrain::Relief) && !colours.is_empty() {
            return Box::pin(self.plan_relief(rasters, (values, colours), viewport)).await;
        }
        let Some(algorithm) = &values.algorithm else {
            return Box::pin(self.plan_files(rasters, (values, colours), viewport, &|_| true))
                .await;
        };
        let mut plan = Box::pin(self.plan_algorithm_input(
            rasters,
            values,
            algorithm.reads_neighbours,
            viewport,
        ))
        .await?;
        plan.stages.extend(algorithm.stages.iter().chain(colours).cloned());
        Ok(plan)
    }

    /// Plans the colours of heights, multiplied by their hillshade.
    async fn plan_relief(
        &self,
        rasters: &Arc<RasterSource>,
        (values, colours): (&Values, &[Stage]),
        viewport: &Viewport,
    ) -> Result<Plan, Error> {
        let shading = values.shading().ok_or_else(Error::task_failed)?;
        let grey = [Stage::Paint(Arc::new(Paint::stretching(vec![RELIEF_SHADES])))];
        let mut parts = Vec::new();
        for part in [(values, colours), (&shading, &grey[..])] {
            parts.push(self.plan_files(rasters, part, viewport, &|_| true).await?);
        }
        let shade = BlendLayer { blend: Blend::Multiply, inside: Some(0), ..BlendLayer::of(1) };
        Ok(Plan::of_parts(parts, Combine::Colours(vec![BlendLayer::of(0), shade])))
    }

    /// Plans the values, or one band for each of [`Algorithm::NEIGHBOURS`] from a viewport shifted
    /// by a pixel.
    async fn plan_algorithm_input(
        &self,
        rasters: &Arc<RasterSource>,
        values: &Values,
        with_neighbours: bool,
        viewport: &Viewport,
    ) -> Result<Plan, Error> {
        if !with_neighbours {
            return self.plan_files(rasters, (values, &[]), viewport, &|_| true).await;
        }
        let shape =
            RasterShape::new(viewport.size, Algorithm::NEIGHBOURS.len() as u32, SampleType::F64);
        if shape.value_bytes() > MAX_BUFFER_BYTES {
            let max = MAX_BUFFER_BYTES / shape.pixel_bytes();
            return Err(Error::TooLarge(format!("a hillshade may have up to {max} pixels")));
        }
        let (pixel, mut parts) = (viewport.transform(), Vec::new());
        for [east, north] in Algorithm::NEIGHBOURS {
            let (moved, rise) = (viewport.bounds.moved(east * pixel.a), -north * pixel.e);
            let bounds = Bounds { south: moved.south + rise, north: moved.north + rise, ..moved };
            let shifted = Viewport::new(viewport.crs.clone(), bounds, viewport.size);
            parts.push(self.plan_files(rasters, (values, &[]), &shifted, &|_| true).await?);
        }
        Ok(Plan::of_parts(parts, Combine::Bands))
    }

    /// Plans the values of the files that pass `filter`, followed by `colours`. It leaves out
    /// [`Values::algorithm`].
    pub(crate) async fn plan_files(
        &self,
        rasters: &Arc<RasterSource>,
        (values, colours): (&Values, &[Stage]),
        viewport: &Viewport,
        filter: &dyn Fn(usize) -> bool,
    ) -> Result<Plan, Error> {
        let target = viewport.target(values.needs_border().into());
        let shape = values.first_shape(rasters, target.size);
        let largest = shape.value_bytes().max(values.shape(rasters, viewport.size).value_bytes());
        if largest > MAX_BUFFER_BYTES {
            let (size, limit) = (largest >> 20, MAX_BUFFER_BYTES >> 20);
            return Err(Error::TooLarge(format!(
                "the image has {size} MiB of samples, and the limit is {limit} MiB; ask for fewer pixels or bands"
            )));
        }
        let (started, canvas) =
            (Instant::now(), Canvas { crs: viewport.crs.clone(), target, is_overview: false });
        let mut merged = None;
        if let Some(overviews) = &values.overviews {
            merged =
                Box::pin(self.plan_from_overviews(rasters, (values, overviews), &canvas)).await?;
        }
        let merged = match merged {
            Some(plan) => plan,
            None => self.plan_scenes(rasters, values, &canvas, filter).await?,
        };
        let gradient = values.terrain.as_ref().and_then(|product| {
            product.gradient_stage(
                &viewport.crs,
                &viewport.transform(),
                viewport.size,
                viewport.scale,
            )
        });
        let mut terrain =
            values.terrain.as_ref().map(|product| Stage::Compute(Arc::clone(&product.calculation)));
        // Heights are encoded after the polygons have cut them, so that masked pixels get the
        // nodata height too.
        let encoding = terrain.take_if(|_| values.mask.is_some() && values.encodes_heights());
        let mut stages: Vec<_> =
            [values.calculation_stage(), gradient, terrain].into_iter().flatten().collect();
        let mut after_mask = Vec::from_iter(encoding);
        if after_mask.is_empty() { &mut stages } else { &mut after_mask }
            .extend_from_slice(colours);
        self.scheduler.metrics().time(Backend::Cpu, "plan", started.elapsed());
        let plan = Plan { stages, ..merged };
        Ok(match &values.mask {
            Some(mask) => {
                let shapes =
                    Box::pin(self.plan_shapes(&mask.vectors, &mask.method, viewport)).await?;
                Plan { stages: after_mask, ..mask.over(plan, shapes) }
            }
            None => plan,
        })
    }

    /// Each file with the overviews that it needs. Those that several files lack are built side by side.
    pub(super) async fn with_overviews(
        &self,
        files: &[(Arc<Dataset>, Option<Pyramid>)],
    ) -> Result<Vec<Arc<Raster>>, Error> {
        let ready = files.iter().map(|(dataset, pyramid)| dataset.if_ready(*pyramid));
        if let Some(ready) = ready.collect() {
            return ready;
        }
        let pools = self.scheduler.pools();
        let builds: Vec<_> =
            files.iter().map(|(dataset, pyramid)| dataset.ready(*pyramid, pools)).collect();
        let at_once = pools.preparation.current_num_threads();
        Box::pin(stream::iter(builds).buffered(at_once).try_collect()).await
    }
}

/// The overviews that a file needs on a canvas. `None` at full
/// resolution.
pub(super) fn choose_pyramid(
    rasters: &RasterSource,
    dataset: &Dataset,
    method: OverviewMethod,
    (canvas, view): (&Canvas, &View),
) -> Option<Pyramid> {
    let scale = canvas.scale(view).unwrap_or(f64::MAX);
    let drawn_side =
        f64::from(dataset.original.full().width.max(dataset.original.full().height)) / scale;
    let thumbnails = !canvas.is_overview
        && rasters.scenes.len() > MANY_FILES
        && drawn_side < THUMBNAIL_DRAWN_SIDE;
    (scale > FULL_RESOLUTION_SCALE).then_some(Pyramid { method, thumbnails })
}
