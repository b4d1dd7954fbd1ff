//! Filtered and buffered sides of overlays. A large layer is buffered only near the requested
//! window, so that no tile waits for all of it.

use std::sync::Arc;

use moka::future::Cache;
use moka::policy::EvictionPolicy;
use tilery_geo::{Bounds, Crs};
use tilery_overlay::{Cancel, OverlayError, Side, buffer};

use tilery_vector::{GeometryType, Shapes, project};

use super::executor::OverlayExecutor;
use crate::Error;
use crate::source::{Derivation, FilterMask, PendingBuffer, VectorSource};
use crate::threads::blocking;

const MAX_CACHED_BYTES: usize = 512 << 20;
/// A layer of up to this many vertices is buffered whole, with no placeholder.
const MAX_EAGER_VERTICES: usize = 5_000;
/// A lower bound on the length of a degree of latitude.
const METRES_PER_DEGREE: f64 = 109_000.0;
/// A window is widened to grid cells of about this many times its size, so that neighbouring
/// windows share one cached buffer.
const WINDOWS_PER_CELL: f64 = 2.0;

/// An LRU cache of filtered layers, buffers and buffers' placeholders, by fingerprint.
#[derive(Debug)]
pub(crate) struct BufferCache(Cache<blake3::Hash, Arc<VectorSource>>);

impl BufferCache {
    pub(crate) fn new(budget: usize) -> Self {
        let capacity = (budget.min(MAX_CACHED_BYTES) >> 10).max(256);
        let kibibytes = move |_: &_, vectors: &Arc<VectorSource>| {
            (vectors.shapes.bytes() >> 10).clamp(256, capacity) as u32
        };
        let builder = Cache::builder().max_capacity(capacity as u64).weigher(kibibytes);
        Self(builder.eviction_policy(EvictionPolicy::lru()).build())
    }

    async fn get_or_insert(
        &self,
        fingerprint: blake3::Hash,
        compute: impl Future<Output = Result<Arc<VectorSource>, Error>>,
    ) -> Result<Arc<VectorSource>, Error> {
        self.0.try_get_with(fingerprint, compute).await.map_err(|error| Error::clone(&error))
    }

    /// Empties the cache. Its entries share their layers' columns, and would keep a deleted layer's
    /// alive.
    pub(crate) fn forget(&self) {
        self.0.invalidate_all();
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            let cache = self.0.clone();
            runtime.spawn(async move { cache.run_pending_tasks().await });
        }
    }
}

impl OverlayExecutor {
    /// One side of an overlay, filtered and then buffered, and which of its features pass.
    ///
    /// A feature that fails keeps its position and fields but has no geometry, so ids and colours
    /// do not change.
    pub(crate) async fn prepared_side(
        &self,
        vectors: &Arc<VectorSource>,
        filter: Option<SideFilter>,
        metres: f64,
    ) -> Result<(Arc<VectorSource>, FilterMask), Error> {
        let Some(SideFilter { parameter, text }) = filter else {
            return Ok((self.buffered(vectors, metres).await?, FilterMask::default()));
        };
        let (source, filter) = (Arc::clone(vectors), text.clone());
        let passing =
            blocking(move || FilterMask::passing(parameter, Some(&filter), &source)).await?;
        let (source, mask) = (Arc::clone(vectors), passing.clone());
        let key = source.derived_fingerprint(Derivation::Filter(&text));
        let compute = blocking(move || {
            Ok(Arc::new(
                source.with_shapes(source.filtered_shapes(&mask), Derivation::Filter(&text)),
            ))
        });
        let filtered = self.buffers.get_or_insert(key, compute).await?;
        Ok((self.buffered(&filtered, metres).await?, passing))
    }

    /// The buffered layer, or a placeholder that [`Self::resolve_placeholder`] turns into it.
    async fn buffered(
        &self,
        vectors: &Arc<VectorSource>,
        metres: f64,
    ) -> Result<Arc<VectorSource>, Error> {
        if metres == 0.0 {
            Ok(Arc::clone(vectors))
        } else if vectors.shapes.points().len() <= MAX_EAGER_VERTICES {
            self.buffer(vectors, metres, None).await
        } else {
            self.placeholder(vectors, metres).await
        }
    }

    /// Computes the buffer that a placeholder stands for; any other layer is returned as it is.
    /// Features that are far from `near`, in degrees, may be left without geometry.
    pub(crate) async fn resolve_placeholder(
        &self,
        vectors: &Arc<VectorSource>,
        near: Option<Bounds>,
    ) -> Result<Arc<VectorSource>, Error> {
        let Some(PendingBuffer { source, metres, boxes }) = &vectors.pending else {
            return Ok(Arc::clone(vectors));
        };
        let features = near.map(|window| boxes.find(&cells_around(&window)).0);
        let features = features.filter(|features| features.len() <= source.shapes.len() / 2);
        self.buffer(source, *metres, features).await
    }

    /// A bounding box in degrees that holds a window and every feature that may touch it.
    pub(crate) async fn bounds_of_touching(
        &self,
        vectors: &Arc<VectorSource>,
        window: Bounds,
    ) -> Result<Bounds, Error> {
        let boxed = match vectors.pending {
            Some(_) => Arc::clone(vectors),
            None => self.placeholder(vectors, 0.0).await?,
        };
        let Some(PendingBuffer { boxes, .. }) = &boxed.pending else { return Ok(window) };
        let (features, shifts) = boxes.find(&window);
        let boxes =
            features.iter().filter_map(|&feature| feature_bounds(&boxed.shapes, feature as usize));
        let copies = boxes.flat_map(|bounds| shifts.iter().map(move |&shift| bounds.moved(shift)));
        let touching = copies.filter(|bounds| bounds.intersection(&window).is_some());
        Ok(touching.fold(window, |all, bounds| all.union(&bounds)))
    }

    async fn placeholder(
        &self,
        vectors: &Arc<VectorSource>,
        metres: f64,
    ) -> Result<Arc<VectorSource>, Error> {
        let (source, key) =
            (Arc::clone(vectors), vectors.derived_fingerprint(Derivation::Placeholder(metres)));
        let compute = blocking(move || {
            Ok(Arc::new(source.buffer_placeholder(metres, Arc::new(buffer_boxes(&source, metres)))))
        });
        self.buffers.get_or_insert(key, compute).await
    }

    /// Buffers all features or the listed ones. The rest keep their positions, without geometry.
    async fn buffer(
        &self,
        vectors: &Arc<VectorSource>,
        metres: f64,
        features: Option<Vec<u32>>,
    ) -> Result<Arc<VectorSource>, Error> {
        let source = Arc::clone(vectors);
        let key = source.derived_fingerprint(Derivation::Buffer(metres, features.as_deref()));
        let is_large = features.is_none() && source.shapes.points().len() > MAX_EAGER_VERTICES;
        let work = move |cancel: &Cancel| -> Result<_, OverlayError> {
            let features = features.as_deref();
            let only =
                |listed: &[u32]| source.shapes.only(listed.iter().map(|&feature| feature as usize));
            let shapes =
                features.map_or_else(|| Arc::clone(&source.shapes), |listed| only(listed).into());
            let buffered = buffer(Side { shapes: &shapes, ..source.side() }, metres, cancel)?;
            Ok(Arc::new(
                source.with_shapes(Arc::new(buffered), Derivation::Buffer(metres, features)),
            ))
        };
        let compute =
            async { if is_large { self.run_queued(work).await } else { self.run_now(work).await } };
        self.buffers.get_or_insert(key, compute).await
    }
}

/// The bounding box of each feature's buffer, as a polygon in degrees.
fn buffer_boxes(vectors: &VectorSource, metres: f64) -> Shapes {
    let degrees = project(&vectors.shapes, &vectors.crs, &Crs::wgs84());
    let mut boxes = Shapes::default();
    for feature in 0..degrees.len() {
        let remains = metres >= 0.0 || degrees.paths(feature).any(|(kind, _)| kind.is_ring());
        let Some(bounds) = feature_bounds(&degrees, feature).filter(|_| remains) else {
            boxes.end_feature(GeometryType::Null);
            continue;
        };
        boxes.push_bounds(&buffered_bounds(bounds, metres), 1);
    }
    boxes
}

/// Widens a bounding box in degrees by at least `metres` on every side.
pub(crate) fn buffered_bounds(degrees: Bounds, metres: f64) -> Bounds {
    let margin = metres.max(0.0) / METRES_PER_DEGREE;
    let furthest = (degrees.north.max(-degrees.south) + margin).min(90.0);
    degrees.padded((margin / furthest.to_radians().cos()).min(180.0), margin)
}

/// A feature's bounding box, or `None` if it has no geometry.
pub(crate) fn feature_bounds(shapes: &Shapes, feature: usize) -> Option<Bounds> {
    let points = &shapes.points()[shapes.point_span(feature..feature + 1)];
    Bounds::around(points.iter().map(|&point| point.into()))
}

/// Widens a window to a grid whose cell size is a power of two.
fn cells_around(&Bounds { west, south, east, north }: &Bounds) -> Bounds {
    let size = (east - west).max(north - south).max(1e-9);
    let side = (size * WINDOWS_PER_CELL).log2().floor().exp2();
    let ([west, south], [east, north]) = (
        [west, south].map(|edge| (edge / side).floor() * side),
        [east, north].map(|edge| (edge / side).ceil() * side),
    );
    Bounds { west, south, east, north }
}

/// A filter on one side of an overlay.
#[derive(Clone, Debug)]
pub(crate) struct SideFilter {
    /// The name under which errors are reported: `left.filter` or `right.filter`.
    pub(crate) parameter: &'static str,
    pub(crate) text: String,
}
