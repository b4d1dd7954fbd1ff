//! Plans the images of feature tables, in memory that does not grow with the number of features.

mod burn;
mod cell;
mod draw;

use std::sync::Arc;
use std::time::Instant;

use tilery_rasterize::{Geometry, Method};
use tilery_render::Plan;
use tilery_vector::{ImageWindow, MarkUse};

pub(super) use self::cell::Cell;
use super::{Planner, reach, scaled};
use crate::Error;
use crate::features::{ScanContext, ScanExtent, TableFeatures};
use crate::metrics::Backend;
use crate::source::{FeatureTable, ImageScan, Scan};
use crate::style::TableStyle;
use crate::tile::viewport::Viewport;

impl Planner {
    pub(super) async fn plan_table(
        &self,
        features: &TableFeatures,
        style: &Arc<TableStyle>,
        viewport: &Viewport,
    ) -> Result<Plan, Error> {
        let (method, started) = (scaled(&style.method, viewport), Instant::now());
        let sample = match &method {
            Method::Draw(drawing) if drawing.thins_outlines => {
                Some(self.features.projected.get(features.table.sample(), &viewport.crs).await?)
            }
            _ => None,
        };
        let window = image_window(viewport, &method, style);
        let columns = style.sizes.scales().map(|scale| scale.column).chain(style.attribute);
        let scan = Scan {
            window: Some((reach(viewport, &style.method), viewport.crs.clone())),
            needs_geometry: true,
            ..Scan::of_columns(columns, style.filter.clone())
        };
        let (style, viewport) = (Arc::clone(style), viewport.clone());
        let plan = move |table: &dyn FeatureTable, context: &ScanContext| {
            let scan = Scan { cancel: context.cancel.clone(), ..scan };
            let image = ImageScan { scan: &scan, window: &window, attribute: style.attribute };
            let drawing = match &method {
                Method::Burn(burn) => {
                    return burn::burned(table, &image, burn, &viewport).map(Plan::of_pixels);
                }
                Method::Draw(drawing) => drawing,
            };
            let (shapes, drawing) = draw::gathered((table, context), &image, &style, drawing)?;
            let mut geometry = Geometry::new(Arc::new(shapes), viewport.crs.period());
            if let Some(sample) = sample.filter(|sample| !sample.shapes(0.0).is_empty()) {
                geometry = geometry.sized_like(&sample);
            }
            let Viewport { lattice, corner, size, .. } = viewport;
            Ok(Plan::of_shapes(geometry.plan(
                &lattice,
                corner,
                size,
                Method::Draw(Arc::new(drawing)),
            )))
        };
        let plan = self.features.scan((&features.table, ScanExtent::Window), plan).await?;
        self.scheduler.metrics().time(Backend::Cpu, "plan", started.elapsed());
        Ok(plan)
    }
}

fn image_window(viewport: &Viewport, method: &Method, style: &TableStyle) -> ImageWindow {
    let usage = match method {
        Method::Draw(drawing) => {
            (MarkUse::Drawing, drawing.margin(), Geometry::DRAWING_TOLERANCE, !style.hides_values())
        }
        Method::Burn(burn) => (
            MarkUse::Burning { all_touched: burn.all_touched },
            1.0,
            0.0,
            style.attribute.is_none(),
        ),
    };
    window_of(viewport, usage)
}

/// The pixels of a viewport, for a scan. The rest is as in [`ImageWindow`].
pub(super) fn window_of(
    viewport: &Viewport,
    (mark_use, margin, tolerance, may_merge): (MarkUse, f64, f64, bool),
) -> ImageWindow {
    let bounds = viewport.lattice.bounds(viewport.corner, viewport.size, 0.0);
    ImageWindow {
        crs: viewport.crs.clone(),
        origin: (bounds.west, bounds.north),
        pixel: viewport.lattice.pixel,
        size: viewport.size,
        margin,
        tolerance,
        mark_use,
        may_merge,
    }
}
