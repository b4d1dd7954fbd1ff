//! Turns a recipe and a frame into a plan. `planner.rs` has the part for rasters.

mod mosaic;
mod raster;

use std::sync::Arc;
use std::time::Instant;

use tilery_geo::{Bounds, Crs};
use tilery_rasterize::{Geometry, Method};
use tilery_render::{BlendLayer, Combine, Plan};

pub(crate) use self::mosaic::{check_stack, footprints_under, plan_of_warps};
use super::viewport::{Viewport, bounds_in};
use crate::Error;
use crate::engine::Engine;
use crate::schedule::{Backend, lost_work};
use crate::source::VectorSource;
use crate::style::{CompiledStyle, Features, RenderSource};

/// Up to this many features are searched on the caller's thread, which is quicker than a hand-over.
const QUICK_FEATURES: usize = 20_000;
/// The most that the pictures of one stack or overlay may hold together.
const MAX_PART_PIXELS: usize = 128 << 20;

impl Engine {
    /// Its result is the recipe's picture, before any opacity.
    pub(crate) async fn plan_recipe(
        &self,
        compiled: &CompiledStyle,
        viewport: &Viewport,
    ) -> Result<Plan, Error> {
        let mut plan = match &compiled.source {
            RenderSource::Warp(rasters, values) => {
                return self.plan(rasters, values, &compiled.colours, viewport).await;
            }
            RenderSource::Rasterize(vectors, method) => {
                self.plan_shapes(vectors, method, viewport).await?
            }
            composite => Box::pin(self.plan_composite(composite, viewport)).await?,
        };
        plan.stages.extend_from_slice(&compiled.colours);
        Ok(plan)
    }

    async fn plan_composite(
        &self,
        source: &RenderSource,
        viewport: &Viewport,
    ) -> Result<Plan, Error> {
        let mut parts = Vec::new();
        match source {
            RenderSource::Stack(styles) => {
                let pixels = styles.len() * viewport.size.0 as usize * viewport.size.1 as usize;
                if pixels > MAX_PART_PIXELS {
                    return Err(Error::TooLarge(format!(
                        "the stack's images have {pixels} pixels together, and the limit is {MAX_PART_PIXELS}"
                    )));
                }
                for (_, compiled) in styles {
                    parts.push(Box::pin(self.plan_recipe(compiled, viewport)).await?);
                }
                let blend_layers =
                    styles.iter().enumerate().map(|(part, (_, own))| own.blend_layer(part));
                Ok(Plan::of_parts(parts, Combine::Colours(blend_layers.collect())))
            }
            RenderSource::PerPixel(overlay, ..) => {
                for (vectors, method) in &overlay.parts {
                    parts.push(self.plan_shapes(vectors, method, viewport).await?);
                }
                let stages = overlay.stage.iter().cloned().collect();
                Ok(Plan { stages, ..Plan::of_parts(parts, overlay.combine.clone()) })
            }
            RenderSource::Pieces(exact, style) => {
                let reach = reach(viewport, &style.method);
                let (features, within) = (Features::Overlay(Arc::clone(exact)), |crs: &_| {
                    bounds_in(&reach, &viewport.crs, crs)
                });
                let near = self.near(&features, within, &viewport.crs).await?;
                let method = style.method(&near.sources, &near.chosen);
                self.plan_geometry(near.geometry, &method, viewport).await
            }
            RenderSource::Warp(..)
            | RenderSource::Rasterize(..)
            | RenderSource::Features(..)
            | RenderSource::Stored(..) => Err(lost_work()),
        }
    }

    pub(crate) async fn plan_shapes(
        &self,
        vectors: &Arc<VectorSource>,
        method: &Method,
        viewport: &Viewport,
    ) -> Result<Plan, Error> {
        let geometry = if vectors.pending.is_some() {
            Box::pin(self.buffered_geometry(vectors, method, viewport)).await?
        } else {
            self.geometries.get(vectors, &viewport.crs).await?
        };
        self.plan_geometry(geometry, method, viewport).await
    }

    async fn buffered_geometry(
        &self,
        stand_in: &Arc<VectorSource>,
        method: &Method,
        viewport: &Viewport,
    ) -> Result<Arc<Geometry>, Error> {
        let near = bounds_in(&reach(viewport, method), &viewport.crs, &Crs::wgs84());
        self.geometries.get(&self.overlays.realised(stand_in, near).await?, &viewport.crs).await
    }

    async fn plan_geometry(
        &self,
        geometry: Arc<Geometry>,
        method: &Method,
        viewport: &Viewport,
    ) -> Result<Plan, Error> {
        let method = match method {
            Method::Draw(drawing) if viewport.scale != 1 => {
                Method::Draw(Arc::new(drawing.scaled(viewport.scale as f32)))
            }
            other => other.clone(),
        };
        let (started, &Viewport { lattice, corner, size, .. }) = (Instant::now(), viewport);
        let is_quick = geometry.shapes(0.0).len() <= QUICK_FEATURES;
        let plan = move || Plan::of_shapes(geometry.plan(&lattice, corner, size, method));
        let plan = if is_quick { plan() } else { self.scheduler.pools().run(plan).await? };
        self.metrics.time(Backend::Cpu, "plan", started.elapsed());
        Ok(plan)
    }
}

/// The box within which geometry may show in a frame.
fn reach(viewport: &Viewport, method: &Method) -> Bounds {
    let pixels = if let Method::Draw(drawing) = method { drawing.margin() } else { 1.0 };
    viewport.lattice.bounds(viewport.corner, viewport.size, f64::from(viewport.scale) * pixels)
}

impl CompiledStyle {
    pub(crate) fn blend_layer(&self, part: usize) -> BlendLayer {
        BlendLayer { blend: self.blending.0, opacity: self.blending.1, ..BlendLayer::of(part) }
    }
}
