//! Adds a style's labels to the plan of an image.
//!
//! Labels are placed in the cells of a [`LabelGrid`], which every image at one scale shares. Each layer's
//! candidates and each cell's placed labels are cached, so most images only pick those that they show.

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use moka::future::Cache;
use moka::policy::EvictionPolicy;
use parking_lot::Mutex;
use tilery_geo::{Bounds, Crs};
use tilery_label::{
    Candidates, Cell, Gatherer, KeptLayer, LabelGrid, Nearby, PlacedCell, PlacedLabel,
};
use tilery_rasterize::RasterGrid;
use tilery_render::Stamps;
use tilery_vector::{Shapes, project};

use super::Planner;
use super::contours::VECTOR_TILE_PIXELS;
use crate::Error;
use crate::cache_key::CacheKey;
use crate::features::{FeatureQuery, ScanContext, ScanExtent};
use crate::source::{FeatureTable, Scan, ShownFields, VectorSource};
use crate::style::{CompiledStyle, LabelLayer, RenderSource};
use crate::tile::viewport::Viewport;

/// The memory of each of the two caches, and about what an empty entry takes of it.
const CACHE_BYTES: u64 = 64 << 20;
const ENTRY_BYTES: usize = 320;
/// The candidates of this many cells or layers are read at once.
const CONCURRENT_READS: usize = 4;
/// Up to this many features or candidates are handled on the caller's thread, which is quicker than a hand-over.
const FEW: usize = 16;
/// An anchor is rounded up from this fraction of a pixel. It is not a half, at which round coordinates
/// would fall one way in a tile and the other in a window.
const ROUNDING: f64 = 0.5137;

type Key = (blake3::Hash, Cell);
type CellCache<T> = Cache<Key, Arc<T>, foldhash::fast::RandomState>;

/// LRU caches of what each cell holds.
#[derive(Debug)]
pub(super) struct LabelCaches {
    candidates: CellCache<Candidates>,
    placed: CellCache<PlacedCell>,
}

impl Default for LabelCaches {
    fn default() -> Self {
        fn cache<T: Send + Sync + 'static>(bytes: fn(&T) -> usize) -> CellCache<T> {
            Cache::builder()
                .max_capacity(CACHE_BYTES)
                .eviction_policy(EvictionPolicy::lru())
                .weigher(move |_, value: &Arc<T>| {
                    (ENTRY_BYTES + bytes(value)).min(CACHE_BYTES as usize) as u32
                })
                .build_with_hasher(foldhash::fast::RandomState::default())
        }
        Self { candidates: cache(Candidates::bytes), placed: cache(PlacedCell::bytes) }
    }
}

/// The label layers of a style, of a stack's members and of a map's rules, from the bottom up.
pub(super) fn label_layers(style: &CompiledStyle, viewport: &Viewport) -> Vec<Arc<LabelLayer>> {
    let mut layers = Vec::new();
    if let RenderSource::Stack(members) = &style.source {
        layers.extend(members.iter().flat_map(|(_, member)| label_layers(member, viewport)));
    } else if let RenderSource::Map(map) = &style.source {
        layers = map.label_layers(viewport.map_zoom(), viewport.scale);
    }
    layers.extend_from_slice(&style.labels);
    layers
}

/// The labels of some layers at one scale.
struct Labelling<'a> {
    planner: &'a Planner,
    layers: &'a [Arc<LabelLayer>],
    grid: LabelGrid,
    crs: &'a Crs,
    /// The unrounded size of a pixel, from which a source such as contours derives its features.
    pixel: f64,
    /// A hash of what a label's layout and stamps depend on besides its layer: the reach of labels and
    /// the device pixel ratio.
    layout_key: blake3::Hash,
    /// A hash of those, of the CRS and of the grid.
    scale_key: blake3::Hash,
    /// A hash of those and of the layers.
    key: blake3::Hash,
}

/// A label that an image shows: its cell, its index there, and its anchor's column and row in the image.
type Shown = (Arc<PlacedCell>, usize, [i32; 2]);

impl Planner {
    /// The stamps of the labels that a viewport shows.
    pub(super) async fn plan_labels(
        &self,
        layers: &[Arc<LabelLayer>],
        viewport: &Viewport,
    ) -> Result<Stamps, Error> {
        let Some(labelling) = Labelling::new(self, layers, viewport) else {
            return Ok(Stamps::default());
        };
        let mut shown = labelling.shown(viewport).await?;
        shown.sort_by(|a, b| a.0.labels[a.1].drawing_order(&b.0.labels[b.1]));
        let is_ready = shown.iter().all(|(cell, index, _)| cell.labels[*index].has_stamps());
        let pixel_ratio = viewport.scale as f32;
        let stamps = move || {
            let stamps = shown.iter().flat_map(|(cell, index, at)| {
                cell.labels[*index].stamps(pixel_ratio).map(|stamp| (*at, Arc::clone(stamp)))
            });
            Stamps(stamps.collect())
        };
        self.run_unless(is_ready, stamps).await
    }

    /// Runs work on the render threads, unless it is quick.
    async fn run_unless<T: Send + 'static>(
        &self,
        is_quick: bool,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Error> {
        if is_quick { Ok(work()) } else { self.scheduler.pools().run(work).await }
    }
}

impl<'a> Labelling<'a> {
    fn new(
        planner: &'a Planner,
        layers: &'a [Arc<LabelLayer>],
        viewport: &'a Viewport,
    ) -> Option<Self> {
        let (Viewport { crs, lattice, bounds, .. }, ratio) = (viewport, f64::from(viewport.scale));
        let (width, height) = (lattice.pixel.0 * ratio, lattice.pixel.1 * ratio);
        let max_size = layers.iter().map(|layer| layer.max_size).fold(0.0, f32::max);
        let (grid, pixel) =
            (LabelGrid::new((width, height), crs.period(), max_size, bounds)?, width.max(height));
        let mut key = CacheKey::new(&blake3::Hash::from_bytes([0; 32]));
        let layout_key = key.field(LabelGrid::reach_of(max_size)).field(viewport.scale).finish();
        let scale_key = key.field(crs.definition()).field(&grid.key()[..]).finish();
        for layer in layers {
            key.field(layer.identity).field(layer.source.depends_on_scale().then_some(pixel));
        }
        Some(Self { planner, layers, grid, crs, pixel, layout_key, scale_key, key: key.finish() })
    }

    async fn shown(&self, viewport: &Viewport) -> Result<Vec<Shown>, Error> {
        let (RasterGrid { origin, pixel }, mut shown) = (viewport.lattice, Vec::new());
        let mut cells = Vec::new();
        for (cell, shift) in self.grid.cells_reaching(&viewport.bounds) {
            cells.push((cell, shift, self.placed(cell).await?));
        }
        for &(cell, shift, ref placed) in &cells {
            let window = viewport.bounds.moved(-shift);
            for (index, label) in placed.labels.iter().enumerate() {
                if !touch(&label.bounds, &window) {
                    continue;
                }
                let is_shown = match label.is_shown.get() {
                    Some(is_shown) => *is_shown,
                    None => Box::pin(self.settle(cell, label, &cells)).await?,
                };
                let [x, y] = label.anchor();
                let place = |pixels: f64, first: i64| {
                    ((pixels + 1.0 - ROUNDING).floor() as i64 - first) as i32
                };
                let column = place((x + shift - origin.0) / pixel.0, viewport.corner.0);
                let row = place((origin.1 - y) / pixel.1, viewport.corner.1);
                shown.extend(is_shown.then(|| (Arc::clone(placed), index, [column, row])));
            }
        }
        Ok(shown)
    }

    /// Whether a label of `cell` keeps its room against those of the cells around. Most of those are
    /// `at_hand`, which spares the cache several look-ups for each label.
    async fn settle(
        &self,
        cell: Cell,
        label: &PlacedLabel,
        at_hand: &[(Cell, f64, Arc<PlacedCell>)],
    ) -> Result<bool, Error> {
        let mut is_shown = true;
        for (other, shift) in self.grid.cells_reaching(&label.bounds) {
            if is_shown && (other, shift) != (cell, 0.0) {
                let displaces = |placed: &PlacedCell| placed.displaces(&self.grid, shift, label);
                is_shown = !match at_hand.iter().find(|entry| entry.0 == other) {
                    Some((.., placed)) => displaces(placed),
                    None => displaces(&*self.placed(other).await?),
                };
            }
        }
        Ok(*label.is_shown.get_or_init(|| is_shown))
    }

    async fn placed(&self, cell: Cell) -> Result<Arc<PlacedCell>, Error> {
        let (cache, key) = (&self.planner.labels.placed, (self.key, cell));
        match cache.get(&key).await {
            Some(placed) => Ok(placed),
            None => Box::pin(cache.try_get_with(key, self.place(cell)))
                .await
                .map_err(Arc::unwrap_or_clone),
        }
    }

    async fn place(&self, cell: Cell) -> Result<Arc<PlacedCell>, Error> {
        let mut nearby = self.nearby(cell, vec![(cell, 0.0)]).await?;
        if nearby.iter().all(|group| group.candidates.count() == 0) {
            return Ok(Arc::default());
        }
        let mut around = self.grid.cells_reaching(&self.grid.bounds(cell));
        around.retain(|&other| other != (cell, 0.0));
        nearby.extend(self.nearby(cell, around).await?);
        let (grid, count) =
            (self.grid, nearby.iter().map(|group| group.candidates.count()).sum::<usize>());
        self.planner
            .run_unless(count <= FEW, move || Arc::new(PlacedCell::new(&grid, cell, &nearby)))
            .await
    }

    /// Every layer's candidates in some cells, for placing the labels of `own`.
    async fn nearby(&self, own: Cell, cells: Vec<(Cell, f64)>) -> Result<Vec<Nearby>, Error> {
        let wanted = cells
            .into_iter()
            .flat_map(|cell| (0..self.layers.len()).map(move |layer| (cell, layer)));
        let read = async |((cell, shift), index): ((Cell, f64), usize)| {
            let layer: &Arc<LabelLayer> = &self.layers[index];
            let mut key = CacheKey::new(&self.scale_key);
            key.field(layer.identity).field(layer.source.depends_on_scale().then_some(self.pixel));
            let candidates = self
                .planner
                .labels
                .candidates
                .try_get_with((key.finish(), cell), self.gather(layer, cell));
            let candidates = Box::pin(candidates).await.map_err(Arc::unwrap_or_clone)?;
            Ok(Nearby { layer: index, candidates, shift, is_own: (cell, shift) == (own, 0.0) })
        };
        stream::iter(wanted).map(read).buffered(CONCURRENT_READS).try_collect().await
    }

    /// Reads a layer's features in a cell.
    async fn gather(&self, layer: &Arc<LabelLayer>, cell: Cell) -> Result<Arc<Candidates>, Error> {
        let (grid, services, layer) = (self.grid, &self.planner.features, Arc::clone(layer));
        let (window, source) =
            (grid.padded(&grid.bounds(cell), Gatherer::MARGIN), Arc::clone(&layer.source));
        let (placement, allows_overlap) = (layer.placement, layer.allows_overlap);
        let gatherer = move || Gatherer::new(&grid, cell, placement, allows_overlap);
        if let Some(table) = source.table() {
            let (crs, columns) = (
                self.crs.clone(),
                Scan::of_columns(layer.labeller.columns(), layer.filter.clone()),
            );
            let read = move |table: &dyn FeatureTable, context: &ScanContext| {
                let (window, cancel) = (Some((window, crs.clone())), context.cancel.clone());
                let all = Mutex::new(gatherer());
                table.scan(
                    &Scan { window, cancel, needs_geometry: true, ..columns },
                    &|batch| {
                        let (shapes, mut some) =
                            (project(&batch.vectors.shapes, &batch.vectors.crs, &crs), gatherer());
                        let rows = batch.passing.among(batch.positions.iter().copied().enumerate());
                        add_features(&mut some, &layer, (&batch.vectors, &shapes, None), rows);
                        all.lock().merge(some);
                        Ok(())
                    },
                )?;
                Ok(Arc::new(all.into_inner().finish()))
            };
            return services.scan((table, ScanExtent::Window), read).await;
        }
        let side = VECTOR_TILE_PIXELS * self.pixel;
        let query = FeatureQuery {
            window: (window, self.crs),
            crs: self.crs,
            tolerance: 0.0,
            fields: ShownFields::default(),
            filter: &layer.filter,
            // Only its size matters, which gives contours their scale.
            tile: Some(Bounds { west: 0.0, south: 0.0, east: side, north: side }),
        };
        let batch = source.features(services, &query).await?;
        let is_small = batch.geometry.shapes(0.0).len() <= super::QUICK_FEATURES;
        let found = is_small.then(|| batch.geometry.find(&window).0);
        let is_quick = found.as_ref().is_some_and(|found| {
            let shapes = batch.geometry.shapes(0.0);
            let points = |&row: &u32| shapes.point_span(row as usize..row as usize + 1).len();
            found.len() <= FEW && found.iter().map(points).sum::<usize>() <= super::QUICK_FEATURES
        });
        // An overlay's pieces and contours are made anew for each query, and a large layer would only
        // churn the caches.
        let kept =
            (is_small && !source.footprint().is_cut && !source.depends_on_scale()).then(|| {
                let style = CacheKey::new(&self.layout_key).field(layer.identity).finish();
                let style = bytemuck::pod_read_unaligned(&style.as_bytes()[..16]);
                KeptLayer { geometry: batch.geometry.id(), style }
            });
        let gather = move || {
            let (found, mut all) =
                (found.unwrap_or_else(|| batch.geometry.find(&window).0), gatherer());
            let rows = found.into_iter().map(|row| (row as usize, row.into()));
            let rows = rows.filter(|(row, _)| batch.passing.has(*row));
            add_features(
                &mut all,
                &layer,
                (&batch.vectors, batch.geometry.shapes(0.0), kept),
                rows,
            );
            Arc::new(all.finish())
        };
        self.planner.run_unless(is_quick, gather).await
    }
}

/// Adds some rows, each with its place in the layer. `shapes` are the features' geometry in the grid's CRS.
fn add_features(
    gatherer: &mut Gatherer,
    LabelLayer { labeller, .. }: &LabelLayer,
    (vectors, shapes, kept): (&VectorSource, &Shapes, Option<KeptLayer>),
    rows: impl Iterator<Item = (usize, u64)>,
) {
    for (row, position) in rows {
        gatherer.add((shapes, row), kept, (labeller.priority(vectors, row), position), || {
            labeller.label(vectors, row)
        });
    }
}

fn touch(a: &Bounds, b: &Bounds) -> bool {
    (a.west < b.east) & (b.west < a.east) & (a.south < b.north) & (b.south < a.north)
}
