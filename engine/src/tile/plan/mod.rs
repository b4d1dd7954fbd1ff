//! Turns a compiled style and a viewport into a plan, which either back end can run.

mod composite;
mod contours;
mod labels;
mod map;
mod mosaic;
mod overviews;
mod raster;
mod scenes;
mod table;
mod vector_tile;

use std::sync::Arc;
use std::time::Instant;

use tilery_config::Settings;
use tilery_decode::Description;
use tilery_geo::{Bounds, Crs};
use tilery_rasterize::{Geometry, Method};
use tilery_render::{Combine, Output, Plan, Stage};
use tilery_vector::bounds_in;

pub(crate) use self::contours::{CONTOUR_FIELDS, ContourFeatures};
use self::labels::{LabelCaches, label_layers};
pub(crate) use self::mosaic::{check_stack, plan_of_warps};
use self::overviews::OverviewCells;
use super::viewport::Viewport;
use crate::Error;
use crate::features::{FeatureQuery, FeatureServices, FeatureSource, VectorOverlay};
use crate::metrics::Backend;
use crate::params::Format;
use crate::schedule::Scheduler;
use crate::source::{ShownFields, VectorSource};
use crate::style::{CompiledStyle, PerPixel, PieceStyle, RenderSource};

/// Up to this many features are searched on the caller's thread, which is quicker than a hand-over.
const QUICK_FEATURES: usize = 20_000;
/// The maximum number of pixels in the images of one stack together.
const MAX_PART_PIXELS: usize = 128 << 20;

/// Makes plans: it finds the blocks and the features that an image needs.
#[derive(Debug)]
pub struct Planner {
    scheduler: Arc<Scheduler>,
    features: FeatureServices,
    pub(crate) cells: OverviewCells,
    labels: LabelCaches,
}

impl Planner {
    pub(crate) fn new(settings: &Settings, scheduler: Arc<Scheduler>) -> Self {
        Self {
            features: FeatureServices::new(settings, &scheduler),
            cells: OverviewCells::default(),
            labels: LabelCaches::default(),
            scheduler,
        }
    }

    /// The scheduler that runs the plans.
    pub(crate) fn scheduler(&self) -> &Arc<Scheduler> {
        &self.scheduler
    }

    /// What sources of features need to answer queries.
    pub fn features(&self) -> &FeatureServices {
        &self.features
    }

    /// Plans the file, or the pixels for a format that only the CPU encodes.
    pub async fn plan_image(
        &self,
        style: &CompiledStyle,
        viewport: &Viewport,
        format: Format,
    ) -> Result<Plan, Error> {
        let mut plan = self.plan_style(style, viewport).await?;
        if format != Format::Cog && style.blending.1 < 1.0 {
            plan = Plan::of_parts(vec![plan], Combine::Colours(vec![style.blend_layer(0)]));
        }
        let labels = label_layers(style, viewport);
        if !labels.is_empty() {
            let stamps = Box::pin(self.plan_labels(&labels, viewport)).await?;
            plan.stages.extend((!stamps.0.is_empty()).then_some(Stage::Stamp(stamps)));
        }
        plan.output = match (format, &style.source) {
            (Format::Png, _) => Output::Png,
            (Format::Jpeg, _) => Output::Jpeg,
            (Format::Cog, RenderSource::Warp(rasters, values)) => {
                viewport.describe(rasters, values)
            }
            (Format::Cog, source) => Output::Cog(Box::new(Description {
                rgb: matches!(source, RenderSource::Stack(_) | RenderSource::Map(_)),
                ..viewport.describe_burn(&plan.last_shape())
            })),
            _ => Output::Pixels,
        };
        Ok(plan)
    }

    /// Plans a style's pixels, before any opacity.
    pub(super) async fn plan_style(
        &self,
        style: &CompiledStyle,
        viewport: &Viewport,
    ) -> Result<Plan, Error> {
        // The rarer futures are boxed, so that a plain tile does not pay for their size.
        let mut plan = match &style.source {
            RenderSource::Warp(rasters, values) => {
                return self.plan_raster(rasters, values, &style.colours, viewport).await;
            }
            RenderSource::Rasterize(vectors, method) => {
                self.plan_shapes(vectors, method, viewport).await?
            }
            RenderSource::Table(table, style) => {
                Box::pin(self.plan_table(table, style, viewport)).await?
            }
            RenderSource::Stack(layers) => Box::pin(self.plan_stack(layers, viewport)).await?,
            RenderSource::Map(map) => Box::pin(self.plan_map(map, viewport)).await?,
            RenderSource::PerPixel(overlay, ..) => {
                Box::pin(self.plan_per_pixel(overlay, viewport)).await?
            }
            RenderSource::Pieces(overlay, pieces) => {
                Box::pin(self.plan_pieces(overlay, pieces, viewport)).await?
            }
        };
        plan.stages.extend_from_slice(&style.colours);
        Ok(plan)
    }

    async fn plan_stack(
        &self,
        layers: &[(String, Arc<CompiledStyle>)],
        viewport: &Viewport,
    ) -> Result<Plan, Error> {
        let pixels = layers.len() * viewport.size.0 as usize * viewport.size.1 as usize;
        if pixels > MAX_PART_PIXELS {
            return Err(Error::TooLarge(format!(
                "the stack's images have {pixels} pixels together, and the limit is {MAX_PART_PIXELS}"
            )));
        }
        let mut parts = Vec::new();
        for (_, style) in layers {
            parts.push(Box::pin(self.plan_style(style, viewport)).await?);
        }
        let blending = layers.iter().enumerate().map(|(part, (_, style))| style.blend_layer(part));
        Ok(Plan::of_parts(parts, Combine::Colours(blending.collect())))
    }

    async fn plan_per_pixel(&self, overlay: &PerPixel, viewport: &Viewport) -> Result<Plan, Error> {
        let mut parts = Vec::new();
        for (vectors, method) in &overlay.parts {
            parts.push(self.plan_shapes(vectors, method, viewport).await?);
        }
        let stages = overlay.stage.iter().cloned().collect();
        Ok(Plan { stages, ..Plan::of_parts(parts, overlay.combine.clone()) })
    }

    async fn plan_pieces(
        &self,
        overlay: &VectorOverlay,
        style: &PieceStyle,
        viewport: &Viewport,
    ) -> Result<Plan, Error> {
        let (window, crs) = (reach(viewport, &style.method), &viewport.crs);
        let query = FeatureQuery {
            window: (window, crs),
            crs,
            tolerance: 0.0,
            fields: ShownFields::default(),
            filter: &style.filter,
            tile: None,
        };
        let batch = overlay.features(&self.features, &query).await?;
        let method =
            style.sizes.applied(style.method(&batch.origins, &batch.passing), &batch.vectors);
        self.plan_geometry(batch.geometry, &method, viewport).await
    }

    async fn plan_shapes(
        &self,
        vectors: &Arc<VectorSource>,
        method: &Method,
        viewport: &Viewport,
    ) -> Result<Plan, Error> {
        let geometry = if vectors.pending.is_some() {
            let near = bounds_in(&reach(viewport, method), &viewport.crs, &Crs::wgs84());
            Box::pin(self.features.geometry(vectors, &viewport.crs, near)).await?
        } else {
            self.features.projected.get(vectors, &viewport.crs).await?
        };
        self.plan_geometry(geometry, method, viewport).await
    }

    async fn plan_geometry(
        &self,
        geometry: Arc<Geometry>,
        method: &Method,
        viewport: &Viewport,
    ) -> Result<Plan, Error> {
        let method = scaled(method, viewport);
        let (started, &Viewport { lattice, corner, size, .. }) = (Instant::now(), viewport);
        let is_quick = geometry.shapes(0.0).len() <= QUICK_FEATURES;
        let plan = move || Plan::of_shapes(geometry.plan(&lattice, corner, size, method));
        let plan = if is_quick { plan() } else { self.scheduler.pools().run(plan).await? };
        self.scheduler.metrics().time(Backend::Cpu, "plan", started.elapsed());
        Ok(plan)
    }
}

/// A method with its sizes in the viewport's pixels.
fn scaled(method: &Method, viewport: &Viewport) -> Method {
    match method {
        Method::Draw(drawing) if viewport.scale != 1 => {
            Method::Draw(Arc::new(drawing.scaled(viewport.scale as f32)))
        }
        other => other.clone(),
    }
}

/// The bounds within which a geometry may show in a viewport, strokes and markers included.
fn reach(viewport: &Viewport, method: &Method) -> Bounds {
    let pixels = if let Method::Draw(drawing) = method { drawing.margin() } else { 1.0 };
    viewport.lattice.bounds(viewport.corner, viewport.size, f64::from(viewport.scale) * pixels)
}
