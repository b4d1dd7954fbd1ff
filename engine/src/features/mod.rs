//! The one question that tiles and queries ask of vector data: which features lie in a window?
//!
//! A layer in memory, a table and an overlay of two layers all answer it, as a [`FeatureSource`].

mod overlay;
mod projected_cache;
mod table;

use std::sync::Arc;

use async_trait::async_trait;
use tilery_config::{Lease, Settings};
use tilery_geo::{Bounds, Crs};
use tilery_overlay::Cancel;
use tilery_rasterize::Geometry;
use tilery_vector::{Properties, Shapes, thinning_rank};
use tokio::sync::Semaphore;

pub(crate) use self::overlay::{
    OverlayExecutor, OverlaySide, SideFilter, SourceFeatures, VectorOverlay, buffered_bounds,
    feature_bounds,
};
use self::projected_cache::ProjectedCache;
pub(crate) use self::table::{ScanContext, ScanExtent, TableFeatures};
use crate::Error;
use crate::schedule::Scheduler;
use crate::source::{
    Batch, FeatureFilter, FeatureTable, FilterMask, Scan, ShownFields, TableDetails, VectorSource,
    Visitor,
};

/// Each thread has up to this many scans of local tables' windows in progress. Others wait, holding no memory.
const SCANS_PER_THREAD: usize = 2;

/// A source of features with one schema.
#[async_trait(?Send)]
pub trait FeatureSource: std::fmt::Debug + Send + Sync {
    /// The CRS that the features are stored in.
    fn crs(&self) -> &Crs;

    /// The stored layers near which all the features lie.
    fn footprint(&self) -> Footprint<'_>;

    /// The table that the features are read from, if they are not in memory.
    fn table(&self) -> Option<&Arc<dyn FeatureTable>> {
        None
    }

    /// Whether the features differ with the size of the query's tile, as contours do.
    fn depends_on_scale(&self) -> bool {
        false
    }

    /// The features in a window. The batch may also hold features outside it.
    async fn features(
        &self,
        services: &FeatureServices,
        query: &FeatureQuery<'_>,
    ) -> Result<FeatureBatch, Error>;
}

/// Which features are wanted, and in what form.
#[derive(Debug)]
pub struct FeatureQuery<'a> {
    /// The window's bounding box and its CRS.
    pub(crate) window: (Bounds, &'a Crs),
    /// The CRS that the geometry is wanted in.
    pub(crate) crs: &'a Crs,
    /// How far simplified outlines may move, in the units of `crs`.
    pub(crate) tolerance: f64,
    /// The fields that are wanted.
    pub(crate) fields: ShownFields,
    /// A filter that was parsed for the source's schema.
    pub(crate) filter: &'a FeatureFilter,
    /// The bounds of the vector tile that the window is for. The source may then leave out features
    /// for which the tile has no room.
    pub(crate) tile: Option<Bounds>,
}

impl FeatureQuery<'_> {
    /// The scan that answers the query, for a table with this sample.
    pub(crate) fn scan(&self, sample: &VectorSource) -> Scan {
        Scan {
            window: Some((self.window.0, self.window.1.clone())),
            needs_geometry: true,
            needs_ids: true,
            ..Scan::of_columns(self.fields.indices(sample), self.filter.clone())
        }
    }
}

/// Columns of features that include all those which a query asked for.
#[derive(Debug)]
pub struct FeatureBatch {
    /// The fields and ids.
    pub(crate) vectors: Arc<VectorSource>,
    /// The geometry in the query's CRS, with its spatial index.
    pub(crate) geometry: Arc<Geometry>,
    /// Which of the features pass the query's filter.
    pub(crate) passing: FilterMask,
    /// For an overlay, the left and right feature that each piece came from.
    pub(crate) origins: Vec<SourceFeatures>,
    /// For a table, each feature's rank for thinning.
    ranks: Vec<u8>,
    /// The rank below which the source has left out features.
    pub(crate) min_rank: u8,
    tolerance: f64,
    fields: ShownFields,
}

impl FeatureBatch {
    /// Features that were made for one query, with each one's rank for thinning.
    pub(crate) fn ranked(
        vectors: Arc<VectorSource>,
        geometry: Arc<Geometry>,
        ranks: Vec<u8>,
    ) -> Self {
        let (passing, origins, min_rank, tolerance, fields) = Default::default();
        Self { vectors, geometry, passing, origins, ranks, min_rank, tolerance, fields }
    }

    /// The geometry, simplified by up to `times` the query's tolerance.
    pub(crate) fn shapes(&self, times: u32) -> &Arc<Shapes> {
        self.geometry.shapes(self.tolerance * f64::from(times))
    }

    /// A feature's rank for thinning, which is the same in every batch.
    pub(crate) fn rank(&self, feature: usize) -> u8 {
        self.ranks.get(feature).copied().unwrap_or_else(|| {
            let number = |source: Option<u32>| source.map_or(0, |source| u64::from(source) + 1);
            let of_piece = |&[left, right]: &SourceFeatures| number(left) << 32 | number(right);
            let position = self.origins.get(feature).map_or(feature as u64, of_piece);
            thinning_rank((&self.vectors.shapes, &self.vectors.crs), feature, position)
        })
    }

    /// The fields that the query asked for.
    pub(crate) fn properties(&self) -> Properties<'_> {
        self.fields.of(&self.vectors)
    }
}

/// The stored layers that bound a [`FeatureSource`].
#[derive(Debug)]
pub struct Footprint<'a> {
    /// One layer, or the sides of an overlay.
    pub layers: &'a [Arc<VectorSource>],
    /// Whether features lie only where all the layers do, and not wherever any does.
    pub is_intersection: bool,
    /// Whether the features are cut from those layers, and so have vertices of their own.
    pub is_cut: bool,
}

/// Cancels work on other threads when the request that waits for it is dropped.
struct CancelOnDrop(Cancel);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

/// The caches and threads that feature sources share.
#[derive(Debug)]
pub struct FeatureServices {
    /// Layers in the CRSs that they were last asked for in.
    pub(crate) projected: ProjectedCache,
    /// Runs exact overlays and buffers.
    pub(crate) overlays: Arc<OverlayExecutor>,
    scheduler: Arc<Scheduler>,
    window_scans: Semaphore,
}

impl FeatureServices {
    pub(crate) fn new(settings: &Settings, scheduler: &Arc<Scheduler>) -> Self {
        let (pool, metrics) =
            (Arc::clone(&scheduler.pools().preparation), scheduler.metrics().host_geometry.clone());
        Self {
            projected: ProjectedCache::new(settings.geometry_cache, pool, metrics),
            overlays: Arc::new(OverlayExecutor::new(Arc::clone(scheduler), &settings.limits)),
            scheduler: Arc::clone(scheduler),
            window_scans: Semaphore::new(
                SCANS_PER_THREAD * scheduler.pools().scans.current_num_threads(),
            ),
        }
    }

    /// A layer's geometry in a CRS. For a buffer's placeholder, the features that are far from
    /// `near`, a bounding box in degrees, may have no geometry.
    pub async fn geometry(
        &self,
        vectors: &Arc<VectorSource>,
        crs: &Crs,
        near: Option<Bounds>,
    ) -> Result<Arc<Geometry>, Error> {
        self.projected.get(&self.overlays.resolve_placeholder(vectors, near).await?, crs).await
    }
}

/// A layer in memory. Each batch is the whole layer, with an index to find the window by.
#[derive(Debug)]
pub(crate) struct InMemoryLayer(pub(crate) Arc<VectorSource>);

#[async_trait(?Send)]
impl FeatureSource for InMemoryLayer {
    fn crs(&self) -> &Crs {
        &self.0.crs
    }

    fn footprint(&self) -> Footprint<'_> {
        Footprint { layers: std::slice::from_ref(&self.0), is_intersection: false, is_cut: false }
    }

    async fn features(
        &self,
        services: &FeatureServices,
        query: &FeatureQuery<'_>,
    ) -> Result<FeatureBatch, Error> {
        Ok(FeatureBatch {
            geometry: services.projected.get(&self.0, query.crs).await?,
            vectors: Arc::clone(&self.0),
            passing: query.filter.cached_mask(&self.0).await?,
            origins: Vec::new(),
            ranks: Vec::new(),
            min_rank: 0,
            tolerance: query.tolerance,
            fields: query.fields.clone(),
        })
    }
}

impl FeatureTable for InMemoryLayer {
    fn sample(&self) -> &Arc<VectorSource> {
        &self.0
    }

    fn details(&self) -> TableDetails {
        self.0.details()
    }

    fn lease(&self) -> Lease {
        Lease::default()
    }

    fn scan(&self, scan: &Scan, visit: &Visitor<'_>) -> Result<(), Error> {
        let (passing, positions) =
            (scan.filter.mask(&self.0), (0..self.0.shapes.len() as u64).collect());
        visit(Batch { vectors: Arc::clone(&self.0), passing, positions, ranks: Vec::new() })
    }
}
