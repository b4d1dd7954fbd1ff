//! Keeps all the pieces of overlays whose tiles are in demand.
//!
//! A tile cuts only what it shows, which for a zoomed-out one is nearly everything. So once an
//! overlay's tiles have together cut half as much as there is, the whole is cut in the background, and
//! later tiles pick their pieces from that. A piece is the same either way.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use tilery_config::Lease;
use tilery_decode::CacheMetrics;
use tilery_geo::{Bounds, Crs};
use tilery_overlay::{Outcome, OverlayError};
use tilery_rasterize::Geometry;
use tilery_vector::{Field, Shapes};

use super::{SourceFeatures, VectorOverlay};
use crate::source::VectorSource;

const MAX_CACHED_BYTES: usize = 512 << 20;
/// The overlays whose tiles' work is counted at one time.
const MAX_COUNTED: u64 = 1024;
/// Every tile passes over both layers, which costs about as much as cutting 1/N of them.
const PASS_SHARE: usize = 64;
/// A buffer has about this many vertices for each of its source's.
const BUFFER_GROWTH: usize = 8;
/// About the memory that each vertex of the layers takes in a cached result.
const BYTES_PER_VERTEX: usize = 48;

/// All the pieces of an overlay, with a spatial index.
#[derive(Debug)]
pub(super) struct AllPieces {
    shapes: Arc<Shapes>,
    index: Geometry,
    fields: Vec<Field>,
    sources: Vec<SourceFeatures>,
}

impl AllPieces {
    pub(super) fn new(Outcome { shapes, fields, sources, .. }: Outcome, crs: &Crs) -> Self {
        let shapes = Arc::new(shapes);
        let index = Geometry::new(Arc::clone(&shapes), crs.period());
        // The first search builds the index.
        index.find(&Bounds { west: 0.0, south: 0.0, east: 0.0, north: 0.0 });
        Self { shapes, index, fields, sources }
    }

    fn bytes(&self) -> usize {
        let fields: usize = self.fields.iter().map(Field::bytes).sum();
        self.index.bytes() + fields + size_of_val(&self.sources[..])
    }

    /// The pieces whose bounding boxes touch a window.
    pub(super) fn near(&self, window: &Bounds, lease: Lease) -> Result<Outcome, OverlayError> {
        let pieces = self.index.find(window).0;
        let rows = pieces.iter().map(|&piece| piece as usize);
        let vertices: usize =
            rows.clone().map(|row| self.shapes.point_span(row..row + 1).len()).sum();
        // The tile makes a projected copy.
        lease.grow(2 * vertices * size_of::<tilery_vector::Point>())?;
        let gather = |Field { name, column }: &Field| Field {
            name: name.clone(),
            column: column.gather(rows.clone().map(Some)),
        };
        Ok(Outcome {
            shapes: self.shapes.gather(rows.clone()),
            fields: self.fields.iter().map(gather).collect(),
            sources: rows.clone().map(|row| self.sources[row]).collect(),
            repaired: [0; 2],
            input_vertices: 0,
            on_device: false,
            lease,
        })
    }
}

/// An LRU cache of whole overlays, and the count of the work that decides which are made.
#[derive(Debug)]
pub(super) struct PieceCache {
    results: Cache<blake3::Hash, Arc<AllPieces>>,
    /// For each overlay, the vertices that tiles have cut since it was last due.
    spent: Cache<blake3::Hash, Arc<AtomicUsize>>,
    capacity: usize,
    metrics: CacheMetrics,
}

impl PieceCache {
    pub(super) fn new(budget: usize, metrics: CacheMetrics) -> Self {
        let capacity = budget.min(MAX_CACHED_BYTES);
        let kibibytes = |_: &_, pieces: &Arc<AllPieces>| (pieces.bytes() >> 10).max(1) as u32;
        let builder = Cache::builder().max_capacity(capacity as u64 >> 10).weigher(kibibytes);
        let results = builder.eviction_policy(EvictionPolicy::lru()).build();
        let spent =
            Cache::builder().max_capacity(MAX_COUNTED).eviction_policy(EvictionPolicy::lru());
        Self { results, spent: spent.build(), capacity, metrics }
    }

    pub(super) fn get(&self, key: &blake3::Hash) -> Option<Arc<AllPieces>> {
        let pieces = self.results.get(key);
        self.metrics.count(pieces.is_some());
        pieces
    }

    /// Counts the vertices that a tile has cut. Returns whether the whole overlay is now worth making.
    pub(super) fn is_due(
        &self,
        (key, overlay): (blake3::Hash, &VectorOverlay),
        cut: usize,
    ) -> bool {
        let vertices = |side: &Arc<VectorSource>| match &side.pending {
            Some(buffer) => BUFFER_GROWTH * buffer.source.shapes.points().len(),
            None => side.shapes.points().len(),
        };
        let whole: usize = overlay.sides.iter().map(vertices).sum();
        if whole * BYTES_PER_VERTEX > self.capacity {
            return false;
        }
        let (spent, cost) = (self.spent.get_with(key, Arc::default), cut + whole / PASS_SHARE);
        spent.fetch_add(cost, Ordering::Relaxed) + cost > whole / 2
    }

    /// Ends an attempt to make a whole overlay. If it failed, the next waits for as much work again.
    pub(super) fn finish(&self, key: blake3::Hash, pieces: Option<AllPieces>) {
        if let Some(pieces) = pieces {
            self.results.insert(key, Arc::new(pieces));
        }
        self.spent.invalidate(&key);
        self.update_metrics();
    }

    pub(super) fn forget(&self) {
        self.results.invalidate_all();
        self.update_metrics();
    }

    fn update_metrics(&self) {
        self.results.run_pending_tasks();
        self.metrics.bytes.set(self.results.iter().map(|(_, pieces)| pieces.bytes() as i64).sum());
    }
}
