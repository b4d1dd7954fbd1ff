//! Buffered layers. A large one is buffered only where it is looked at, so that no tile waits for all of it.

use std::sync::Arc;

use moka::future::Cache;
use moka::policy::EvictionPolicy;
use tilery_geo::{Bounds, Crs};
use tilery_overlay::{Cancel, OverlayError, Side, buffer};
use tilery_rasterize::Geometry;
use tilery_vector::{GeometryType, PathKind, Shapes, project};

use super::executor::OverlayExecutor;
use crate::Error;
use crate::source::{FilterMask, PendingBuffer, VectorSource};
use crate::threads::blocking;

const MAX_KEPT_BYTES: usize = 512 << 20;
/// A layer of up to this many vertices is buffered whole at once.
const FEW_POINTS: usize = 5_000;
/// Less than any degree of latitude has.
const METRES_PER_DEGREE: f64 = 109_000.0;
/// A window grows to cells this many times its size, so that its neighbours share its features.
const WINDOWS_PER_CELL: f64 = 2.0;

/// Filtered layers, buffers, their parts and their stand-ins, by the fingerprint that each has.
#[derive(Debug)]
pub(crate) struct Buffers(Cache<blake3::Hash, Arc<VectorSource>>);

impl Buffers {
    pub(crate) fn new(budget: usize) -> Self {
        let kept = (budget.min(MAX_KEPT_BYTES) >> 10).max(256);
        let kibibytes = move |_: &_, own: &Arc<VectorSource>| {
            (own.shapes.bytes() >> 10).clamp(256, kept) as u32
        };
        let builder = Cache::builder().max_capacity(kept as u64).weigher(kibibytes);
        Self(builder.eviction_policy(EvictionPolicy::lru()).build())
    }

    /// They share their layers' fields and shapes, and would keep those of one that is gone.
    pub(crate) fn forget(&self) {
        self.0.invalidate_all();
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            let kept = self.0.clone();
            runtime.spawn(async move { kept.run_pending_tasks().await });
        }
    }
}

impl OverlayExecutor {
    /// One side of an overlay, filtered and then buffered, and which of its features pass.
    ///
    /// The others keep their positions and fields, without shapes, so ids and colours do not change.
    pub(crate) async fn prepared_side(
        &self,
        vectors: &Arc<VectorSource>,
        filter: Option<SideFilter>,
        metres: f64,
    ) -> Result<(Arc<VectorSource>, FilterMask), Error> {
        let Some(SideFilter { parameter, text }) = filter else {
            return Ok((self.buffered(vectors, metres).await?, FilterMask::default()));
        };
        let (source, how) = (Arc::clone(vectors), format!("filter {text}"));
        let chosen = blocking(move || FilterMask::passing(parameter, Some(&text), &source)).await?;
        let (source, passing) = (Arc::clone(vectors), chosen.clone());
        let key = source.derived_fingerprint(&how);
        let make = blocking(move || {
            Ok(Arc::new(source.with_shapes(source.chosen_shapes(&passing), &how)))
        });
        let filtered =
            self.buffers.0.try_get_with(key, make).await.map_err(|error| Error::clone(&error))?;
        Ok((self.buffered(&filtered, metres).await?, chosen))
    }

    /// The buffered layer, or a stand-in that [`Self::realised`] turns into it.
    async fn buffered(
        &self,
        vectors: &Arc<VectorSource>,
        metres: f64,
    ) -> Result<Arc<VectorSource>, Error> {
        if metres == 0.0 {
            Ok(Arc::clone(vectors))
        } else if vectors.shapes.points().len() <= FEW_POINTS {
            self.buffer(vectors, metres, None).await
        } else {
            self.stand_in(vectors, metres).await
        }
    }

    /// The layer that a stand-in is for, lacking perhaps the shapes that are far from a box in degrees.
    pub(crate) async fn realised(
        &self,
        vectors: &Arc<VectorSource>,
        near: Option<Bounds>,
    ) -> Result<Arc<VectorSource>, Error> {
        let Some(PendingBuffer { source, metres, reach }) = &vectors.pending else {
            return Ok(Arc::clone(vectors));
        };
        let features = near.map(|window| reach.find(&cells_around(&window)).0);
        let features = features.filter(|own| own.len() <= source.shapes.len() / 2);
        self.buffer(source, *metres, features).await
    }

    /// A box in degrees that holds a window and every feature that may touch it.
    pub(crate) async fn reach_from(
        &self,
        vectors: &Arc<VectorSource>,
        window: Bounds,
    ) -> Result<Bounds, Error> {
        let boxed = match vectors.pending {
            Some(_) => Arc::clone(vectors),
            None => self.stand_in(vectors, 0.0).await?,
        };
        let Some(PendingBuffer { reach, .. }) = &boxed.pending else { return Ok(window) };
        let (features, shifts) = reach.find(&window);
        let boxes = features.iter().filter_map(|&own| box_of(&boxed.shapes, own as usize));
        let copies = boxes.flat_map(|own| shifts.iter().map(move |&shift| own.moved(shift)));
        let touching = copies.filter(|own| own.intersection(&window).is_some());
        Ok(touching.fold(window, |all, own| all.union(&own)))
    }

    async fn stand_in(
        &self,
        vectors: &Arc<VectorSource>,
        metres: f64,
    ) -> Result<Arc<VectorSource>, Error> {
        let (source, how) = (Arc::clone(vectors), format!("stand-in {metres}"));
        let key = source.derived_fingerprint(&how);
        let make = blocking(move || {
            let boxes = Arc::new(reaches(&source, metres));
            let own = source.with_shapes(Arc::clone(&boxes), &how);
            let reach = Geometry::new(boxes, Some(360.0));
            // This copy has no lease, so that a deleted layer's is free at once.
            let source = Arc::new(source.with_shapes(Arc::clone(&source.shapes), "source"));
            Ok(Arc::new(own.standing_in_for(PendingBuffer { source, metres, reach })))
        });
        self.buffers.0.try_get_with(key, make).await.map_err(|error| Error::clone(&error))
    }

    /// Features that are not listed keep their places, without shapes.
    async fn buffer(
        &self,
        vectors: &Arc<VectorSource>,
        metres: f64,
        features: Option<Vec<u32>>,
    ) -> Result<Arc<VectorSource>, Error> {
        let listed =
            features.as_ref().map(|list| blake3::hash(bytemuck::cast_slice(list)).to_hex());
        let (source, how) =
            (Arc::clone(vectors), format!("buffer {metres} {}", listed.unwrap_or_default()));
        let key = source.derived_fingerprint(&how);
        let is_large = features.is_none() && source.shapes.points().len() > FEW_POINTS;
        let work = move |cancel: &Cancel| -> Result<_, OverlayError> {
            let only = |own: Vec<u32>| source.shapes.only(own.into_iter().map(|own| own as usize));
            let shapes =
                features.map_or_else(|| Arc::clone(&source.shapes), |own| only(own).into());
            let grown = buffer(Side { shapes: &shapes, ..source.side() }, metres, cancel)?;
            Ok(source.derived(grown, &how))
        };
        let make =
            async { if is_large { self.in_turn(work).await } else { self.at_once(work).await } };
        self.buffers.0.try_get_with(key, make).await.map_err(|error| Error::clone(&error))
    }
}

fn reaches(vectors: &VectorSource, metres: f64) -> Shapes {
    let degrees = project(&vectors.shapes, &vectors.crs, &Crs::wgs84());
    let mut boxes = Shapes::default();
    for feature in 0..degrees.len() {
        let remains = metres >= 0.0 || degrees.paths(feature).any(|(kind, _)| kind.is_ring());
        let Some(own) = box_of(&degrees, feature).filter(|_| remains) else {
            boxes.end_feature(GeometryType::Null);
            continue;
        };
        let Bounds { west, south, east, north } = reach_of(own, metres);
        boxes.push_path(
            PathKind::Shell,
            [[west, south], [east, south], [east, north], [west, north]],
        );
        boxes.end_feature(GeometryType::Polygon);
    }
    boxes
}

/// A box in degrees that holds all within some metres of another.
pub(crate) fn reach_of(degrees: Bounds, metres: f64) -> Bounds {
    let margin = metres.max(0.0) / METRES_PER_DEGREE;
    let furthest = (degrees.north.max(-degrees.south) + margin).min(90.0);
    degrees.padded((margin / furthest.to_radians().cos()).min(180.0), margin)
}

pub(crate) fn box_of(shapes: &Shapes, feature: usize) -> Option<Bounds> {
    let points = &shapes.points()[shapes.point_span(feature..feature + 1)];
    Bounds::around(points.iter().map(|&point| point.into()))
}

fn cells_around(&Bounds { west, south, east, north }: &Bounds) -> Bounds {
    let size = (east - west).max(north - south).max(1e-9);
    let side = (size * WINDOWS_PER_CELL).log2().floor().exp2();
    let ([west, south], [east, north]) = (
        [west, south].map(|own| (own / side).floor() * side),
        [east, north].map(|own| (own / side).ceil() * side),
    );
    Bounds { west, south, east, north }
}

/// A filter on one side of an overlay.
#[derive(Clone, Debug)]
pub(crate) struct SideFilter {
    /// `left.filter` or `right.filter`.
    pub(crate) parameter: &'static str,
    pub(crate) text: String,
}
