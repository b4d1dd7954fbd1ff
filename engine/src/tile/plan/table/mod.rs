//! Plans the images of feature tables, in memory that does not grow with the number of features.

mod burn;
mod cell;
mod draw;
mod gather;

use std::sync::Arc;
use std::time::Instant;

use tilery_rasterize::{Burn, Geometry, Method};
use tilery_render::Plan;
use tilery_vector::{ImageWindow, MarkUse};

pub(super) use self::gather::{Gathered, Gathering, Item};
use super::{Planner, reach};
use crate::Error;
use crate::features::{ScanContext, ScanExtent, TableFeatures};
use crate::metrics::Backend;
use crate::source::{FeatureTable, ImageScan, Scan};
use crate::style::{FieldSymbolizer, TableStyle};
use crate::tile::viewport::Viewport;

/// What one image reads of a table.
pub(super) struct TableImage {
    pub(super) scan: Scan,
    pub(super) window: ImageWindow,
    /// The column whose value comes with each mark.
    pub(super) attribute: Option<usize>,
}

impl Planner {
    pub(super) async fn plan_table(
        &self,
        features: &TableFeatures,
        style: &TableStyle,
        viewport: &Viewport,
    ) -> Result<Plan, Error> {
        let (table, started) = (&features.table, Instant::now());
        let sized = style.symbolizer.iter().flat_map(|symbolizer| symbolizer.sizes.scales());
        let columns = sized.map(|scale| scale.column).chain(style.attribute);
        let scan = Scan {
            window: Some((reach(viewport, &style.method), viewport.crs.clone())),
            needs_geometry: true,
            ..Scan::of_columns(columns, style.filter.clone())
        };
        let read = (table, scan, style.attribute);
        let plan = match (&style.method, &style.symbolizer) {
            (Method::Burn(burn), _) => self.plan_burned(read, burn, viewport).await?,
            (_, Some(symbolizer)) => self.plan_drawn(read, symbolizer, viewport).await?,
            (_, None) => return Err(Error::task_failed()),
        };
        self.scheduler.metrics().time(Backend::Cpu, "plan", started.elapsed());
        Ok(plan)
    }

    /// Runs work that scans a table for an image. Dropping the future cancels it.
    pub(super) async fn scan_image<T: Send + 'static>(
        &self,
        table: &Arc<dyn FeatureTable>,
        TableImage { scan, window, attribute }: TableImage,
        work: impl FnOnce((&dyn FeatureTable, &ScanContext), &ImageScan<'_>) -> Result<T, Error>
        + Send
        + 'static,
    ) -> Result<T, Error> {
        let work = move |table: &dyn FeatureTable, context: &ScanContext| {
            let scan = Scan { cancel: context.cancel.clone(), ..scan };
            work((table, context), &ImageScan { scan: &scan, window: &window, attribute })
        };
        self.features.scan((table, ScanExtent::Window), work).await
    }

    async fn plan_burned(
        &self,
        (table, scan, attribute): (&Arc<dyn FeatureTable>, Scan, Option<usize>),
        burn: &Arc<Burn>,
        viewport: &Viewport,
    ) -> Result<Plan, Error> {
        let mark_use = MarkUse::Burning { all_touched: burn.all_touched };
        let window = window_of(viewport, (mark_use, 1.0, 0.0, attribute.is_none()));
        let (burn, viewport) = (Arc::clone(burn), viewport.clone());
        self.scan_image(table, TableImage { scan, window, attribute }, move |(table, _), image| {
            burn::burned(table, image, &burn, &viewport).map(Plan::of_pixels)
        })
        .await
    }

    async fn plan_drawn(
        &self,
        (table, scan, attribute): (&Arc<dyn FeatureTable>, Scan, Option<usize>),
        symbolizer: &Arc<FieldSymbolizer>,
        viewport: &Viewport,
    ) -> Result<Plan, Error> {
        let drawing = symbolizer.drawing.scaled(viewport.scale as f32);
        let sample = if drawing.thins_outlines {
            Some(self.features.projected.get(table.sample(), &viewport.crs).await?)
        } else {
            None
        };
        let (tolerance, may_merge) = (Geometry::DRAWING_TOLERANCE, !symbolizer.hides_values());
        let window =
            window_of(viewport, (MarkUse::Drawing, drawing.margin(), tolerance, may_merge));
        // A table's simplified outlines would move dashes from tile to tile.
        let takes_marks = symbolizer.sizes.is_empty() && drawing.pattern.is_none();
        let gathering = Gathering { takes_marks, is_crowded: false };
        let (symbolizer, viewport) = (Arc::clone(symbolizer), viewport.clone());
        self.scan_image(table, TableImage { scan, window, attribute }, move |source, image| {
            let gathered = Gathered::read(source, image, &*symbolizer, gathering)?;
            let (shapes, drawing) = draw::drawn(&gathered, &symbolizer, image.window, &drawing)?;
            drop(gathered);
            let mut geometry = Geometry::new(Arc::new(shapes), viewport.crs.period());
            if let Some(sample) = sample.filter(|sample| !sample.shapes(0.0).is_empty()) {
                geometry = geometry.sized_like(&sample);
            }
            let Viewport { lattice, corner, size, .. } = viewport;
            let method = Method::Draw(Arc::new(drawing));
            Ok(Plan::of_shapes(geometry.plan(&lattice, corner, size, method)))
        })
        .await
    }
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
