//! Turns a recipe and a frame into a plan. `planner.rs` has the part for rasters.

mod mosaic;
mod raster;

use std::sync::Arc;
use std::time::Instant;

use tilery_geo::{Bounds, Crs};
use tilery_rasterize::{Geometry, Method};
use tilery_render::{Coat, Combine, Plan};

pub(crate) use self::mosaic::{check_stack, footprints_under, plan_of_warps};
use super::viewport::{Frame, box_in};
use crate::Error;
use crate::engine::Engine;
use crate::schedule::{Backend, lost_work};
use crate::source::Vectors;
use crate::style::{Features, Making, Recipe};

/// Up to this many features are searched on the caller's thread, which is quicker than a hand-over.
const QUICK_FEATURES: usize = 20_000;
/// The most that the pictures of one stack or overlay may hold together.
const MOST_PART_PIXELS: usize = 128 << 20;

impl Engine {
    /// Its result is the recipe's picture, before any opacity.
    pub(crate) async fn plan_recipe(&self, recipe: &Recipe, frame: &Frame) -> Result<Plan, Error> {
        let mut plan = match &recipe.making {
            Making::Warp(rasters, values) => {
                return self.plan(rasters, values, &recipe.colours, frame).await;
            }
            Making::Rasterize(vectors, method) => self.plan_shapes(vectors, method, frame).await?,
            composite => Box::pin(self.plan_composite(composite, frame)).await?,
        };
        plan.stages.extend_from_slice(&recipe.colours);
        Ok(plan)
    }

    async fn plan_composite(&self, making: &Making, frame: &Frame) -> Result<Plan, Error> {
        let mut parts = Vec::new();
        match making {
            Making::Stack(recipes) => {
                let pixels = recipes.len() * frame.size.0 as usize * frame.size.1 as usize;
                if pixels > MOST_PART_PIXELS {
                    return Err(Error::TooLarge(format!(
                        "the stack's images have {pixels} pixels together, and the limit is {MOST_PART_PIXELS}"
                    )));
                }
                for (_, recipe) in recipes {
                    parts.push(Box::pin(self.plan_recipe(recipe, frame)).await?);
                }
                let coats = recipes.iter().enumerate().map(|(part, (_, own))| own.as_coat(part));
                Ok(Plan::of_parts(parts, Combine::Colours(coats.collect())))
            }
            Making::PerPixel(overlay, ..) => {
                for (vectors, method) in &overlay.parts {
                    parts.push(self.plan_shapes(vectors, method, frame).await?);
                }
                let stages = overlay.stage.iter().cloned().collect();
                Ok(Plan { stages, ..Plan::of_parts(parts, overlay.combine.clone()) })
            }
            Making::Pieces(exact, style) => {
                let reach = reach(frame, &style.method);
                let (features, within) = (Features::Overlay(Arc::clone(exact)), |crs: &_| {
                    box_in(&reach, &frame.crs, crs)
                });
                let near = self.near(&features, within, &frame.crs).await?;
                let method = style.method(&near.sources, &near.chosen);
                self.plan_geometry(near.geometry, &method, frame).await
            }
            Making::Warp(..)
            | Making::Rasterize(..)
            | Making::Features(..)
            | Making::Stored(..) => Err(lost_work()),
        }
    }

    pub(crate) async fn plan_shapes(
        &self,
        vectors: &Arc<Vectors>,
        method: &Method,
        frame: &Frame,
    ) -> Result<Plan, Error> {
        let geometry = if vectors.pending.is_some() {
            Box::pin(self.buffered_geometry(vectors, method, frame)).await?
        } else {
            self.geometries.get(vectors, &frame.crs).await?
        };
        self.plan_geometry(geometry, method, frame).await
    }

    async fn buffered_geometry(
        &self,
        stand_in: &Arc<Vectors>,
        method: &Method,
        frame: &Frame,
    ) -> Result<Arc<Geometry>, Error> {
        let near = box_in(&reach(frame, method), &frame.crs, &Crs::wgs84());
        self.geometries.get(&self.analyst.realised(stand_in, near).await?, &frame.crs).await
    }

    async fn plan_geometry(
        &self,
        geometry: Arc<Geometry>,
        method: &Method,
        frame: &Frame,
    ) -> Result<Plan, Error> {
        let method = match method {
            Method::Draw(drawing) if frame.scale != 1 => {
                Method::Draw(Arc::new(drawing.scaled(frame.scale as f32)))
            }
            other => other.clone(),
        };
        let (started, &Frame { lattice, corner, size, .. }) = (Instant::now(), frame);
        let is_quick = geometry.shapes(0.0).len() <= QUICK_FEATURES;
        let plan = move || Plan::of_shapes(geometry.plan(&lattice, corner, size, method));
        let plan = if is_quick { plan() } else { self.scheduler.pools().run(plan).await? };
        self.metrics.time(Backend::Cpu, "plan", started.elapsed());
        Ok(plan)
    }
}

/// The box within which geometry may show in a frame.
fn reach(frame: &Frame, method: &Method) -> Bounds {
    let pixels = if let Method::Draw(drawing) = method { drawing.margin() } else { 1.0 };
    frame.lattice.bounds(frame.corner, frame.size, f64::from(frame.scale) * pixels)
}

impl Recipe {
    pub(crate) fn as_coat(&self, part: usize) -> Coat {
        Coat { blend: self.coat.0, opacity: self.coat.1, ..Coat::of(part) }
    }
}
