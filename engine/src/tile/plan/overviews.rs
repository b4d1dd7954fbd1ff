//! Plans a large mosaic's low zooms from overviews of the whole layer, and builds their cells.

use std::collections::HashSet;
use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender};
use futures_util::{StreamExt, TryStreamExt, stream};
use moka::future::Cache;
use tilery_decode::Description;
use tilery_geo::Crs;
use tilery_render::{Plan, Selection, encode_cog};

use super::Planner;
use super::raster::Canvas;
use crate::Error;
use crate::source::{
    Cell, CellLattice, Dataset, MAX_OPENED_SCENES, RasterSource, degrees_under, too_many,
};
use crate::style::{Overviews, Values};
use crate::threads::blocking;
use crate::tile::viewport::Viewport;

/// How many cells are kept open, over all layers.
const MAX_OPEN_CELLS: u64 = 4096;
/// A request waits for the cells over up to this many local items. For remote ones it waits for as many
/// as any image may read, and the overviews of up to this many are built in the background.
const MAX_AWAITED_ITEMS: usize = 100_000;
/// How many layers may wait for their overviews to be built at a request's wish.
const MAX_WANTED: usize = 16;

/// A mosaic, and which of its overviews are meant.
pub(crate) type OverviewJob = (Arc<RasterSource>, Arc<Overviews>);

/// The open cells of all layers, and the overviews that requests have wanted but not waited for.
#[derive(Debug)]
pub(crate) struct OverviewCells {
    open: Cache<String, Arc<Dataset>>,
    wanted: Sender<OverviewJob>,
    pub(crate) jobs: Receiver<OverviewJob>,
}

impl Default for OverviewCells {
    fn default() -> Self {
        let (wanted, jobs) = crossbeam_channel::bounded(MAX_WANTED);
        Self { open: Cache::new(MAX_OPEN_CELLS), wanted, jobs }
    }
}

/// The cells of one mosaic's overviews.
#[derive(Clone, Copy)]
struct Pyramid<'a> {
    rasters: &'a Arc<RasterSource>,
    overviews: &'a Arc<Overviews>,
    lattice: &'a CellLattice,
}

impl Pyramid<'_> {
    /// The start of the names of all files of the saved style, and of those of these overviews.
    fn prefixes(&self) -> (String, String) {
        let family = format!("{}-", &self.overviews.family.to_hex()[..16]);
        let own = format!("{family}{}-", &self.overviews.key.to_hex()[..16]);
        (family, own)
    }

    fn name(&self, cell: &Cell) -> String {
        format!("{}{}.tif", self.prefixes().1, &cell.key.to_hex()[..32])
    }

    /// The cell's key among the open cells of all layers.
    fn key(&self, cell: &Cell) -> String {
        format!("{}.{}", self.overviews.files.stem, self.name(cell))
    }

    /// How many scenes must still be read to build a cell. Blocks.
    fn unbuilt_scenes(&self, cell: &Cell) -> usize {
        if self.overviews.files.exists(&self.name(cell)) {
            return 0;
        }
        cell.scenes + cell.children.iter().map(|child| self.unbuilt_scenes(child)).sum::<usize>()
    }
}

impl Planner {
    /// Plans the merged values from overviews, or returns `None` if the canvas is finer than those.
    pub(super) async fn plan_from_overviews(
        &self,
        rasters: &Arc<RasterSource>,
        (values, overviews): (&Values, &Arc<Overviews>),
        canvas: &Canvas,
    ) -> Result<Option<Plan>, Error> {
        let Some(lattice) = rasters.lattice() else { return Ok(None) };
        let side = canvas.target.transform.a.min(-canvas.target.transform.e);
        let pixel = lattice.pixel_of(&canvas.crs, side).unwrap_or(0.0);
        if pixel < lattice.pixel {
            return Ok(None);
        }
        let (source, crs, target) = (Arc::clone(rasters), canvas.crs.clone(), canvas.target);
        let find = move || {
            let tree = source.cell_tree(source.lattice()?);
            let level = Some((pixel / tree.pixel).log2()).filter(|level| *level >= 0.0)? as usize;
            // Kernels reach a few pixels beyond the image.
            let window = degrees_under(&target.bounds().padded(8.0 * side, 8.0 * side), &crs);
            let is_near = |cell: &&Arc<Cell>| {
                let mut copies = [0.0, 360.0, -360.0].into_iter().map(|turn| window.moved(turn));
                copies.any(|window| cell.degrees.intersection(&window).is_some())
            };
            let cells = &tree.levels[level.min(tree.levels.len() - 1)];
            Some(cells.iter().filter(is_near).cloned().collect::<Vec<_>>())
        };
        let Some(cells) = self.scheduler.pools().run(find).await? else { return Ok(None) };
        let (pyramid, shape) =
            (Pyramid { rasters, overviews, lattice }, values.first_shape(rasters, target.size));
        if cells.is_empty() {
            return Ok(Some(Plan::of_scenes(shape, Vec::new(), Selection::First)));
        }
        if cells.iter().any(|cell| !self.cells.open.contains_key(&pyramid.key(cell))) {
            self.check_wait(pyramid, &cells).await?;
        }
        match self.plan_cells(pyramid, &cells, Some(values), canvas).await {
            // With no room for overviews, the scenes themselves can still be read.
            Err(Error::DiskFull(_)) => Ok(None),
            plan => Ok(Some(Plan::of_scenes(shape, vec![((0, 0), plan?)], Selection::First))),
        }
    }

    /// Refuses to wait for cells over too many of a catalog's items, and has them built if they can be.
    async fn check_wait(&self, pyramid: Pyramid<'_>, cells: &[Arc<Cell>]) -> Result<(), Error> {
        let Pyramid { rasters, overviews, .. } = pyramid;
        if !rasters.has_items() || overviews.files.is_for_command() {
            return Ok(());
        }
        let ((source, kept), cells) =
            ((Arc::clone(rasters), Arc::clone(overviews)), cells.to_vec());
        let count = move || {
            let lattice = source.lattice().ok_or_else(Error::task_failed)?;
            let pyramid = Pyramid { rasters: &source, overviews: &kept, lattice };
            Ok(cells.iter().map(|cell| pyramid.unbuilt_scenes(cell)).sum::<usize>())
        };
        let (unbuilt, is_remote) = (blocking(count).await?, rasters.origin.is_some());
        if unbuilt <= if is_remote { MAX_OPENED_SCENES } else { MAX_AWAITED_ITEMS } {
            return Ok(());
        } else if is_remote && rasters.scenes.len() > MAX_AWAITED_ITEMS {
            return Err(too_many(unbuilt, "zoom in, or choose fewer with datetime or filter"));
        }
        self.cells.wanted.try_send((Arc::clone(rasters), Arc::clone(overviews))).ok();
        Err(Error::Overloaded(format!(
            "the layer's overviews are being built, and this image awaits about {unbuilt} scenes; zoom in, or try again later"
        )))
    }

    /// Plans a style's bands, or else all, from some cells of one level. There is at least one.
    async fn plan_cells(
        &self,
        pyramid: Pyramid<'_>,
        cells: &[Arc<Cell>],
        style: Option<&Values>,
        canvas: &Canvas,
    ) -> Result<Plan, Error> {
        let opened = stream::iter(cells).map(|cell| Box::pin(self.cell(pyramid, cell)));
        let mosaic = RasterSource::new(opened.buffered(2).try_collect().await?, true, Vec::new());
        let values = pyramid.overviews.reading(&mosaic, style)?;
        Box::pin(self.plan_scenes(&mosaic, &values, canvas, &|_| true)).await
    }

    /// A cell's file, which is built first if it is missing. Requests for one cell share the work.
    async fn cell(&self, pyramid: Pyramid<'_>, cell: &Arc<Cell>) -> Result<Arc<Dataset>, Error> {
        let (name, key, crs) = (pyramid.name(cell), pyramid.key(cell), &pyramid.lattice.crs);
        let (files, open) = (&pyramid.overviews.files, &self.cells.open);
        // The cells of a replaced layer are removed, and those of the same scenes may come back.
        if open.get(&key).await.is_some_and(|dataset| dataset.has_changed()) {
            open.invalidate(&key).await;
        }
        let stored = |bytes: Option<Vec<u8>>| {
            let (files, name, cell, crs) =
                (files.clone(), name.clone(), Arc::clone(cell), crs.clone());
            blocking(move || {
                bytes.map(|bytes| files.write(&name, &bytes)).transpose()?;
                Ok(files.open(&name, &cell, &crs))
            })
        };
        let build = async {
            if let Some(dataset) = stored(None).await? {
                return Ok(dataset);
            }
            let file = self.draw_cell(pyramid, cell, crs).await?;
            let unreadable = || Error::Internal("an overview cannot be read back".into());
            stored(Some(file)).await?.ok_or_else(unreadable)
        };
        open.try_get_with_by_ref(&key, Box::pin(build)).await.map_err(|error| Error::clone(&error))
    }

    /// The GeoTIFF of a cell, from the scenes under it or from the level below.
    async fn draw_cell(
        &self,
        pyramid: Pyramid<'_>,
        cell: &Cell,
        crs: &Crs,
    ) -> Result<Vec<u8>, Error> {
        let viewport = Viewport::new(crs.clone(), cell.bounds, cell.size);
        let canvas = Canvas { crs: crs.clone(), target: viewport.target(0), is_overview: true };
        let plan = if cell.children.is_empty() {
            let stored = &pyramid.overviews.stored;
            Box::pin(self.plan_scenes(pyramid.rasters, stored, &canvas, &|_| true)).await?
        } else {
            Box::pin(self.plan_cells(pyramid, &cell.children, None, &canvas)).await?
        };
        // The blocks are read once, so they are not worth sending to the GPU.
        let image = self.scheduler.read(plan).await?;
        // The CRS is the lattice's, whatever the file says.
        let description = Description {
            georeference: Some((viewport.transform(), Crs::web_mercator().to_geokeys())),
            nodata: image.shape().missing.nodata(image.shape().sample),
            ..Description::default()
        };
        self.scheduler.pools().run(move || encode_cog(&description, &[&image])).await
    }

    /// Builds all the cells that are missing, one at a time while `is_wanted`, and then removes the
    /// outdated ones. Returns whether it finished. Blocks between cells.
    pub(crate) async fn build_overviews(
        &self,
        (rasters, overviews): &OverviewJob,
        is_wanted: impl Fn() -> bool,
    ) -> Result<bool, Error> {
        let Some(lattice) = rasters.lattice() else { return Ok(true) };
        let (pyramid, tree) = (Pyramid { rasters, overviews, lattice }, rasters.cell_tree(lattice));
        let (mut names, mut failure) = (HashSet::new(), None);
        for level in &tree.levels {
            for cell in level {
                let name = pyramid.name(cell);
                if !is_wanted() {
                    return Ok(false);
                } else if !overviews.files.exists(&name) {
                    // One damaged file must not deprive the rest of the layer of its overviews.
                    match self.cell(pyramid, cell).await {
                        Err(error @ Error::Unusable(_)) => failure = failure.or(Some(error)),
                        other => drop(other?),
                    }
                }
                names.insert(name);
            }
        }
        let (family, own) = pyramid.prefixes();
        overviews.files.remove_unless(|name| {
            names.contains(name) || (name.starts_with(&family) && !name.starts_with(&own))
        });
        failure.map_or(Ok(true), Err)
    }
}
