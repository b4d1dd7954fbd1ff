//! Divides a large mosaic into the cells of its overviews: a quadtree whose every cell is one file.
//!
//! The cells lie on a lattice that starts at the origin of the CRS and has pixels of a power of two,
//! and each is named by a hash of the scenes under it. So a change to the mosaic renames only the
//! cells over that change, and all others are found again.

use std::collections::{BTreeMap, HashSet};
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use tilery_decode::{OpenOptions, Raster, Source};
use tilery_geo::{Affine, Bounds, Crs, Placement};

use super::RasterSource;
use super::dataset::Dataset;
use super::placed::{Placed, unwrapped};
use super::scene::Scene;
use crate::Error;
use crate::cache_key::CacheKey;
use crate::source::{DERIVED, FileOpener};

/// A mosaic of up to this many scenes has no overviews, since any tile can read them all.
const MAX_SCENES_WITHOUT: usize = 256;
/// The side of a cell, in pixels.
const CELL: i64 = 512;
/// At the finest level a typical scene is from this many pixels wide to twice as many. A tile that is
/// finer still reads about a hundred scenes at most.
const SCENE_SIDE: f64 = 32.0;
/// The finest level has at least this many scenes for each cell, so that scattered scenes make few files.
const SCENES_PER_CELL: usize = 16;
/// How many scenes the typical one is chosen among.
const SAMPLED: usize = 33;
const MAX_LEVELS: usize = 48;

/// Left, top, right and bottom, in a level's pixels. Rows count southwards.
type PixelRect = [i64; 4];

/// The CRS and the least pixel size of a mosaic's overviews.
#[derive(Debug)]
pub(crate) struct CellLattice {
    pub(crate) crs: Crs,
    /// The side of a pixel, in units of `crs`.
    pub(crate) pixel: f64,
    /// The grid of a typical scene.
    typical: Arc<Placed>,
}

/// One file of a mosaic's overviews.
#[derive(Debug)]
pub(crate) struct Cell {
    /// A hash of where the cell is and of the scenes under it.
    pub(crate) key: blake3::Hash,
    /// The part of the cell that has scenes, in the lattice's CRS, and its size in pixels.
    pub(crate) bounds: Bounds,
    pub(crate) size: (u32, u32),
    /// The bounding box of those scenes in degrees, whose east edge may lie beyond 180.
    pub(crate) degrees: Bounds,
    /// The cells of the level below; or at the finest level, how many scenes there are.
    pub(crate) children: Vec<Arc<Cell>>,
    pub(crate) scenes: usize,
}

/// The cells of a mosaic's overviews.
#[derive(Debug)]
pub(crate) struct CellTree {
    /// The side of a pixel of the finest level. It doubles with each level.
    pub(crate) pixel: f64,
    pub(crate) levels: Vec<Vec<Arc<Cell>>>,
}

impl CellLattice {
    /// The size, in the lattice's units, of a pixel of `side` units of `crs`.
    pub(crate) fn pixel_of(&self, crs: &Crs, side: f64) -> Option<f64> {
        let density = |crs| self.typical.view(crs).density();
        Some(side * density(crs)? / density(&self.crs)?)
    }
}

/// A scene's bounds in the CRS that all scenes share, or else in degrees.
fn bounds_of(scene: &Scene, is_shared: bool) -> Bounds {
    let native = is_shared.then(|| scene.placed()).flatten();
    native.map_or_else(|| unwrapped(scene.footprint), |placed| placed.placement.bounds())
}

impl RasterSource {
    /// The lattice of the overviews, or `None` if the mosaic needs none.
    pub(crate) fn lattice(&self) -> Option<&CellLattice> {
        let is_small = self.scenes.len() <= MAX_SCENES_WITHOUT;
        if is_small || self.is_search() || self.is_cube() || self.opener.is_none() {
            return None;
        }
        let make = || {
            let mut sample: Vec<_> =
                self.scenes.iter().step_by(self.scenes.len() / SAMPLED).collect();
            let height = |scene: &Scene| scene.footprint.north - scene.footprint.south;
            sample.sort_by(|a, b| height(a).total_cmp(&height(b)));
            let typical = sample[sample.len() / 2].placed().unwrap_or(&self.model.placed);
            let crs = self.crs().cloned().unwrap_or_else(Crs::wgs84);
            let (native, (width, height)) =
                (typical.view(&crs).density()?.recip(), typical.placement.size());
            let side = native * (f64::from(width) * f64::from(height)).sqrt();
            // An overview that is as fine as the files would stand in for them at full resolution.
            let pixel = (side / SCENE_SIDE).log2().floor().max((2.0 * native).log2().ceil()).exp2();
            pixel.is_normal().then(|| CellLattice { crs, pixel, typical: Arc::clone(typical) })
        };
        self.derived.lattice.get_or_init(make).as_ref()
    }

    /// The cells of the overviews. It visits every scene.
    pub(crate) fn cell_tree(&self, lattice: &CellLattice) -> &CellTree {
        self.derived.cells.get_or_init(|| {
            let is_shared = self.crs().is_some();
            let all: Vec<_> = self.scenes.iter().map(|scene| bounds_of(scene, is_shared)).collect();
            let mut pixels = std::iter::successors(Some(lattice.pixel), |pixel| Some(2.0 * pixel));
            let pixel = pixels.by_ref().take(MAX_LEVELS).find(|&pixel| are_cells_few(&all, pixel));
            let pixel = pixel.unwrap_or(f64::MAX);
            let mut drafts = BTreeMap::<_, Draft>::new();
            for (scene, bounds) in self.scenes.iter().zip(&all) {
                let rect = pixel_rect(bounds, pixel);
                for position in cells_under(rect) {
                    let new = || Draft::new(&lattice.crs, pixel, position);
                    let draft = drafts.entry(position).or_insert_with(new);
                    draft.add(scene.fingerprint, rect, unwrapped(scene.footprint));
                    draft.scenes += 1;
                }
            }
            CellTree { pixel, levels: levels_over(drafts, &lattice.crs, pixel) }
        })
    }

    /// The files of the overviews of the layer `id`, or `None` for a source that can have none.
    pub(crate) fn cell_files(&self, id: &str) -> Option<CellFiles> {
        Some(CellFiles { opener: self.opener.clone()?, stem: overview_stem(id) })
    }
}

/// The start of the names of a layer's overview files.
pub(crate) fn overview_stem(id: &str) -> String {
    blake3::hash(format!("overviews of {id}").as_bytes()).to_hex()[..32].into()
}

/// A cell that is still being added to.
struct Draft {
    key: CacheKey,
    /// The whole cell, and the part that has scenes.
    limits: PixelRect,
    extent: Option<(PixelRect, Bounds)>,
    children: Vec<Arc<Cell>>,
    scenes: usize,
}

impl Draft {
    fn new(crs: &Crs, pixel: f64, (column, row): (i64, i64)) -> Self {
        let mut key = CacheKey::new(&blake3::hash(crs.definition().as_bytes()));
        key.field(pixel).field((column as u64, row as u64));
        let limits = [column, row, column + 1, row + 1].map(|edge| edge * CELL);
        Self { key, limits, extent: None, children: Vec::new(), scenes: 0 }
    }

    fn add(&mut self, content: blake3::Hash, rect: PixelRect, degrees: Bounds) {
        self.key.field(content);
        let ([left, top, right, bottom], all) = self.extent.unwrap_or((rect, degrees));
        let rect = [left.min(rect[0]), top.min(rect[1]), right.max(rect[2]), bottom.max(rect[3])];
        self.extent = Some((rect, all.union(&degrees)));
    }

    fn finish(self, pixel: f64) -> Option<(Arc<Cell>, PixelRect)> {
        let (rect, degrees) = self.extent?;
        let clip = |edge: usize| rect[edge].clamp(self.limits[edge % 2], self.limits[edge % 2 + 2]);
        let rect @ [left, top, right, bottom] = [0, 1, 2, 3].map(clip);
        let [west, north, east, south] =
            [left, -top, right, -bottom].map(|edge| edge as f64 * pixel);
        let (bounds, size) =
            (Bounds { west, south, east, north }, ((right - left) as u32, (bottom - top) as u32));
        let (key, children, scenes) = (self.key.finish(), self.children, self.scenes);
        Some((Arc::new(Cell { key, bounds, size, degrees, children, scenes }), rect))
    }
}

/// The finest level and all above it, up to one that a single tile can read.
fn levels_over(
    mut drafts: BTreeMap<(i64, i64), Draft>,
    crs: &Crs,
    mut pixel: f64,
) -> Vec<Vec<Arc<Cell>>> {
    let mut levels = Vec::new();
    loop {
        let (mut level, mut parents) = (Vec::new(), BTreeMap::<_, Draft>::new());
        for ((column, row), draft) in drafts {
            let Some((cell, [left, top, right, bottom])) = draft.finish(pixel) else { continue };
            let position = (column >> 1, row >> 1);
            let parent =
                parents.entry(position).or_insert_with(|| Draft::new(crs, 2.0 * pixel, position));
            parent.add(
                cell.key,
                [left >> 1, top >> 1, (right + 1) >> 1, (bottom + 1) >> 1],
                cell.degrees,
            );
            parent.children.push(Arc::clone(&cell));
            level.push(cell);
        }
        let pixels: u64 =
            level.iter().map(|cell| u64::from(cell.size.0) * u64::from(cell.size.1)).sum();
        let is_last = level.len() <= 4 && pixels <= (CELL * CELL / 4) as u64;
        levels.push(level);
        if is_last || levels.len() == MAX_LEVELS {
            return levels;
        }
        (drafts, pixel) = (parents, 2.0 * pixel);
    }
}

/// Whether scenes with these bounds share cells enough, at a pixel size.
fn are_cells_few(all: &[Bounds], pixel: f64) -> bool {
    let mut cells = HashSet::new();
    let mut under = all.iter().flat_map(|bounds| cells_under(pixel_rect(bounds, pixel)));
    under.all(|position| {
        cells.insert(position);
        cells.len() <= all.len() / SCENES_PER_CELL
    })
}

/// The pixels that a bounding box touches, of which there is at least one.
fn pixel_rect(bounds: &Bounds, pixel: f64) -> PixelRect {
    let index = |edge: f64| edge.clamp(-1e15, 1e15) as i64;
    let [left, top] = [bounds.west, -bounds.north].map(|edge| index((edge / pixel).floor()));
    let [right, bottom] = [bounds.east, -bounds.south].map(|edge| index((edge / pixel).ceil()));
    [left, top, right.max(left + 1), bottom.max(top + 1)]
}

fn cells_under([left, top, right, bottom]: PixelRect) -> impl Iterator<Item = (i64, i64)> {
    let span = |first: i64, end: i64| first.div_euclid(CELL)..=(end - 1).div_euclid(CELL);
    span(top, bottom).flat_map(move |row| span(left, right).map(move |column| (column, row)))
}

/// The files of one layer's overviews, in the folder of derived files.
#[derive(Clone, Debug)]
pub(crate) struct CellFiles {
    opener: Arc<FileOpener>,
    pub(crate) stem: String,
}

impl CellFiles {
    /// Whether a command reads them, which has no background to build them in.
    pub(crate) fn is_for_command(&self) -> bool {
        self.opener.is_for_command
    }

    /// The path of the file `name`. A command writes those that the store lacks in its scratch folder.
    fn path(&self, name: &str) -> PathBuf {
        let file = format!("{}.{name}", self.stem);
        let stored = self.opener.folder.derived_stem(&file);
        match self.opener.open_files.scratch.get() {
            Some(folder) if !stored.exists() => folder.join(file),
            _ => stored,
        }
    }

    pub(crate) fn exists(&self, name: &str) -> bool {
        self.path(name).exists()
    }

    /// Writes a file, which appears whole or not at all. Blocks.
    pub(crate) fn write(&self, name: &str, bytes: &[u8]) -> Result<(), Error> {
        let path = self.path(name);
        let file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
        self.opener.folder.quota.meter(file.as_file()).write_all(bytes)?;
        file.as_file().sync_all()?;
        Ok(Source::keep_first(file, &path)?)
    }

    /// Opens a cell's file. One that is damaged is removed, to be built again. Blocks.
    pub(crate) fn open(&self, name: &str, cell: &Cell, crs: &Crs) -> Option<Arc<Dataset>> {
        let (path, (width, height)) = (self.path(name), cell.size);
        let options = OpenOptions { crs: Some(crs.clone()), ..OpenOptions::default() };
        let raster = Raster::open(&Source::new(&path).ok()?, &options).ok().filter(|raster| {
            raster.placement.size() == cell.size
                && raster.images().all(|image| image.blocks().all(|block| block.decode().is_ok()))
        });
        let Some(mut raster) = raster else {
            std::fs::remove_file(path).ok();
            return None;
        };
        // GeoTIFF's keys cannot describe every CRS.
        let transform = Affine::north_up(cell.bounds, width, height);
        raster.placement = Placement::new(crs.clone(), transform, width, height).ok()?;
        Some(Dataset::new(raster, name.as_bytes(), &self.opener.folder, &self.stem))
    }

    /// Removes the layer's files whose names are not to be kept. Blocks.
    pub(crate) fn remove_unless(&self, is_kept: impl Fn(&str) -> bool) {
        let entries =
            self.opener.folder.root.join(DERIVED).read_dir().into_iter().flatten().flatten();
        for entry in entries {
            let file = entry.file_name();
            let name =
                file.to_str().and_then(|file| file.strip_prefix(&self.stem)?.strip_prefix('.'));
            if name.is_some_and(|name| !is_kept(name)) {
                std::fs::remove_file(entry.path()).ok();
            }
        }
    }
}
