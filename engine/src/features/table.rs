//! A feature table as a source of features: its scans run off the runtime's threads, and a window's
//! batches are projected and merged into one.

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use parking_lot::Mutex;
use tilery_config::Lease;
use tilery_geo::{Bounds, Crs};
use tilery_overlay::{Cancel, OverlayError};
use tilery_rasterize::Geometry;
use tilery_vector::{Shapes, Thinner};

use super::{CancelOnDrop, FeatureBatch, FeatureQuery, FeatureServices, FeatureSource, Footprint};
use crate::Error;
use crate::source::{Batch, Derivation, FeatureTable, Scan, VectorSource};
use crate::threads::blocking;

/// Merging batches and preparing their geometry takes about this many times their memory.
const WORKING_COPIES: usize = 3;
/// Paths with fewer points than this on average gain too little from levels of detail.
const MIN_POINTS_TO_SIMPLIFY: usize = 16;

/// A [`FeatureTable`] as a [`FeatureSource`].
#[derive(Debug)]
pub struct TableFeatures {
    pub(crate) table: Arc<dyn FeatureTable>,
    /// The table's covering boxes, as polygons.
    footprint: OnceLock<Arc<VectorSource>>,
    /// The default stretch of each column that a style has asked for.
    pub(crate) stretches: Mutex<foldhash::HashMap<usize, [f64; 2]>>,
}

/// Who waits for a scan, which decides the threads that it runs on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ScanExtent {
    /// A tile or a point query.
    Window,
    /// A tile, a legend or a page of features, for which all of a table must be read first.
    Awaited,
    /// An analysis of all of a table, which gives way to tiles.
    Whole,
}

/// What a scan's work needs to stop in time, and to stay within the memory budget.
#[derive(Debug)]
pub(crate) struct ScanContext {
    pub(crate) cancel: Cancel,
    memory: Lease,
}

impl ScanContext {
    /// Counts features that are kept until the scan ends.
    pub(crate) fn hold(&self, bytes: usize) -> Result<(), Error> {
        match self.memory.grow(WORKING_COPIES * bytes).map_err(OverlayError::from) {
            Err(OverlayError::TooLarge(cause)) => {
                Err(Error::TooLarge(format!("the features here are too many: {cause}; zoom in")))
            }
            held => Ok(held?),
        }
    }
}

impl FeatureServices {
    /// Runs work that scans a table. Dropping the future cancels it.
    pub(crate) async fn scan<T: Send + 'static>(
        &self,
        (table, extent): (&Arc<dyn FeatureTable>, ScanExtent),
        work: impl FnOnce(&dyn FeatureTable, &ScanContext) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let (guard, table) = (CancelOnDrop(Cancel::default()), Arc::clone(table));
        let context = ScanContext { cancel: guard.0.clone(), memory: self.overlays.memory.lease() };
        if table.is_remote() {
            return blocking(move || work(&*table, &context)).await;
        }
        let pools = self.scheduler.pools();
        let (pool, _permit) = match extent {
            ScanExtent::Window => (&pools.scans, self.window_scans.acquire().await.ok()),
            ScanExtent::Awaited => (&pools.long_scans, None),
            ScanExtent::Whole => (&pools.analysis, None),
        };
        let pool = Arc::clone(pool);
        blocking(move || pool.install(|| work(&*table, &context))).await
    }
}

impl TableFeatures {
    pub(crate) fn new(table: Arc<dyn FeatureTable>) -> Self {
        Self { table, footprint: OnceLock::new(), stretches: Mutex::default() }
    }

    fn boxes(&self) -> Arc<VectorSource> {
        /// With vertices along its sides, no edge of a box is taken to cross the antimeridian.
        const SIDE_STEPS: u32 = 4;
        /// The box of a point must have an area. In degrees.
        const PADDING: f64 = 1e-6;
        let mut shapes = Shapes::default();
        for bounds in self.table.covering_boxes() {
            let east = if bounds.east < bounds.west { bounds.east + 360.0 } else { bounds.east };
            let west = bounds.west - PADDING;
            let east = (east + PADDING).min(west + 360.0);
            let (south, north) =
                ((bounds.south - PADDING).max(-90.0), (bounds.north + PADDING).min(90.0));
            let steps = if (east - west).max(north - south) < 0.01 { 1 } else { SIDE_STEPS };
            shapes.push_bounds(&Bounds { west, south, east, north }, steps);
        }
        let boxes = self.table.sample().with_shapes(Arc::new(shapes), Derivation::Footprint);
        Arc::new(boxes.in_crs(Crs::wgs84()))
    }
}

#[async_trait(?Send)]
impl FeatureSource for TableFeatures {
    fn crs(&self) -> &Crs {
        &self.table.sample().crs
    }

    fn footprint(&self) -> Footprint<'_> {
        let layers = std::slice::from_ref(self.footprint.get_or_init(|| self.boxes()));
        // Boxes are projected apart from the features in them, as an overlay's inputs are.
        Footprint { layers, is_intersection: false, is_cut: true }
    }

    fn table(&self) -> Option<&Arc<dyn FeatureTable>> {
        Some(&self.table)
    }

    async fn features(
        &self,
        services: &FeatureServices,
        query: &FeatureQuery<'_>,
    ) -> Result<FeatureBatch, Error> {
        let scan = query.scan(self.table.sample());
        let (crs, window, tile) = (query.crs.clone(), query.window.0, query.tile);
        let (tolerance, fields) = (query.tolerance, query.fields.clone());
        let read = move |table: &dyn FeatureTable, context: &ScanContext| {
            let scan = Scan { cancel: context.cancel.clone(), ..scan };
            let kept = Mutex::new(Vec::new());
            let keep = |batch: Batch| {
                context.hold(batch.bytes())?;
                kept.lock().push(batch);
                Ok(())
            };
            let mut min_rank = 0;
            if let Some(tile) = tile {
                let thinner = Mutex::new(Thinner::new(tile));
                min_rank = table.scan_tile(&scan, tolerance, &|batch| {
                    keep(thinned(&batch.ranked().projected(&crs), &window, &thinner))
                })?;
                min_rank = min_rank.max(thinner.lock().min_rank());
            } else {
                table.scan(&scan, &|batch| keep(batch.only_passing().projected(&crs)))?;
            }
            let Batch { vectors, passing, ranks, .. } =
                Batch::merged(kept.into_inner(), table.sample(), &crs)?;
            let shapes = &vectors.shapes;
            let mut geometry = Geometry::new(Arc::clone(shapes), crs.period());
            if tolerance > 0.0
                && shapes.points().len() > MIN_POINTS_TO_SIMPLIFY * shapes.path_kinds().len()
            {
                geometry = geometry.prepared();
            }
            let (geometry, origins) = (Arc::new(geometry), Vec::new());
            Ok(FeatureBatch {
                vectors,
                geometry,
                passing,
                origins,
                ranks,
                min_rank,
                tolerance,
                fields,
            })
        };
        services.scan((&self.table, ScanExtent::Window), read).await
    }
}

/// The features of a projected batch that a vector tile may have room for.
fn thinned(batch: &Batch, window: &Bounds, thinner: &Mutex<Thinner>) -> Batch {
    let VectorSource { shapes, crs, .. } = &*batch.vectors;
    let (near, shifts) = Geometry::new(Arc::clone(shapes), crs.period()).find(window);
    let rows = near.into_iter().map(|row| row as usize).filter(|&row| batch.passing.has(row));
    let mut thinner = thinner.lock();
    let mut add = |row: usize| {
        (row, thinner.add((shapes, &shifts), row, (batch.ranks[row], batch.positions[row])))
    };
    let added: Vec<_> = rows.map(&mut add).collect();
    let min_rank = thinner.min_rank();
    drop(thinner);
    let kept = added.into_iter().filter(|&(row, is_best)| is_best || batch.ranks[row] >= min_rank);
    batch.gather(&kept.map(|(row, _)| row).collect::<Vec<_>>())
}
