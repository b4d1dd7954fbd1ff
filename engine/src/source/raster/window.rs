//! Finds the scenes that lie under a window.

use std::sync::Arc;

use futures_util::StreamExt;
use tilery_geo::{Bounds, Crs, Transformer, View};
use tilery_render::Target;
use tilery_vector::{Index, bounds_in};

use super::RasterSource;
use super::files::SceneFile;
use super::placed::{Placed, unwrapped};
use super::scene::{BandSource, Scene};
use crate::Error;

/// Resampling margins. The widest kernel has a radius of three pixels: the image's when downsampling,
/// and else the file's. A neighbour's pixels may be four times smaller, and sizes vary across a map.
const MARGIN_IN_IMAGE_PIXELS: f64 = 6.0;
const MARGIN_IN_FILE_PIXELS: f64 = 24.0;
/// Up to this many scenes are tested one by one, which is quicker than turning a window into degrees.
const MAX_UNINDEXED: usize = 32;
/// The limit on a catalog's items that one image or one analysis opens.
pub(crate) const MAX_OPENED_SCENES: usize = 1000;
/// How many scenes of a catalog or of band files are opened for a default stretch.
const DISPLAY_ITEMS: usize = 16;

const WORLD: Bounds = Bounds { west: -180.0, south: -90.0, east: 180.0, north: 90.0 };

/// A scene that may lie under an image, or within its resampling margin.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Candidate {
    /// The scene's index in the source.
    pub(crate) index: usize,
    /// About how much of the image the scene covers, from 0 to 1.
    pub(crate) share: f64,
}

impl RasterSource {
    /// Whether [`Self::candidates`] takes only microseconds, whatever the window.
    pub(crate) fn is_small(&self) -> bool {
        self.scenes.len() <= MAX_UNINDEXED
    }

    /// The scenes that an image in `crs` may need, highest priority first. It opens no file.
    pub(crate) fn candidates(
        &self,
        crs: &Crs,
        target: &Target,
        with_neighbours: bool,
    ) -> Vec<Candidate> {
        if !self.is_mosaic {
            return vec![Candidate { index: 0, share: 1.0 }];
        }
        let (area, margin) = (target.bounds(), MARGIN_IN_IMAGE_PIXELS * pixel_size(target));
        let margin = if with_neighbours { margin } else { 0.0 };
        let degrees = std::cell::LazyCell::new(|| degrees_under(&area.padded(margin, margin), crs));
        let near =
            if self.is_small() { (0..self.scenes.len()).collect() } else { self.near(&degrees) };
        let candidate = |index: usize| {
            let scene = &self.scenes[index];
            // An item's own grid is what counts, and a catalog's copy of it may be wrong.
            let share = if let Some(placed) = (!scene.is_item()).then(|| scene.placed()).flatten() {
                let view = placed.view(crs);
                reach(&view, target, with_neighbours)?;
                reach(&view, target, false).map_or(0.0, |part| size(&part) / size(&area))
            } else {
                copies(&degrees).find_map(|window| {
                    Some(size(&padded_footprint(scene).intersection(&window)?) / size(&window))
                })?
            };
            Some(Candidate { index, share: share.min(1.0) })
        };
        near.into_iter().filter_map(candidate).collect()
    }

    /// The indices of the scenes whose footprints come near a window in degrees, in rising order.
    pub(crate) fn near(&self, degrees: &Bounds) -> Vec<usize> {
        let index = self.derived.index.get_or_init(|| {
            Index::from_bounds(self.scenes.len(), |index| padded_footprint(&self.scenes[index]))
        });
        let found = index.search(&copies(degrees).collect::<Vec<_>>());
        found.into_iter().map(|index| index as usize).collect()
    }

    /// Bounding boxes in `crs` that together hold all the source's data. Their sides may be infinite.
    pub fn footprints_in(&self, crs: &Crs) -> Vec<Bounds> {
        if self.placements().is_some() {
            let views = self.scenes.iter().filter_map(|scene| Some(scene.placed()?.view(crs)));
            return views.flat_map(|view| view.footprint().to_vec()).collect();
        }
        let (wgs84, mut footprints) = (Crs::wgs84(), self.footprints());
        // A catalog shows the same tile on many dates.
        let key = |all: &Bounds| [all.west, all.south, all.east, all.north].map(f64::to_bits);
        footprints.sort_unstable_by_key(key);
        footprints.dedup();
        footprints.into_iter().filter_map(|all| bounds_in(&unwrapped(all), &wgs84, crs)).collect()
    }

    /// The source that statistics read: the scenes near a window in degrees, each on the finest pixel
    /// grid of `bands`. For a default stretch it has only a sample of them.
    pub(crate) async fn on_grids(
        self: &Arc<Self>,
        bands: &[u32],
        window: Option<Bounds>,
        is_for_display: bool,
    ) -> Result<Arc<Self>, Error> {
        if !self.has_items() && !self.model.has_band_files() && self.search.is_none() {
            return Ok(Arc::clone(self));
        }
        let found = if is_for_display { None } else { self.searched(window).await? };
        let all = found.as_ref().unwrap_or(self);
        let mut indices = match window.filter(|_| all.is_mosaic) {
            Some(window) => all.near(&window),
            None => (0..all.scenes.len()).collect(),
        };
        if is_for_display {
            let (count, kept) = (indices.len(), DISPLAY_ITEMS.min(indices.len()));
            indices = (0..kept).map(|at| indices[(2 * at + 1) * count / (2 * kept)]).collect();
        } else if indices.len() > MAX_OPENED_SCENES && all.has_items() {
            return Err(too_many(indices.len(), "choose fewer with datetime or filter"));
        }
        let placing = indices.iter().map(|&index| all.grid_of(index, bands));
        let mut placing = std::pin::pin!(futures_util::stream::iter(placing).buffered(16));
        let (mut scenes, mut failure, mut indices) = (Vec::new(), None, indices.iter());
        while let Some((placed, &index)) = placing.next().await.zip(indices.next()) {
            match placed {
                Ok(placed) => scenes.extend(placed.map(|grid| all.scenes[index].on_grid(grid))),
                // One unusable item must not deprive the others of a default stretch.
                Err(error) if is_for_display && !error.is_remote() => failure = Some(error),
                Err(error) => return Err(error),
            }
        }
        failure.filter(|_| scenes.is_empty()).map_or(Ok(()), Err)?;
        Ok(Arc::new(all.with_scenes(scenes.into_iter().map(Arc::new).collect())))
    }

    /// The finest grid of some bands of a scene, or `None` if it has none of them.
    async fn grid_of(&self, index: usize, bands: &[u32]) -> Result<Option<Arc<Placed>>, Error> {
        let (scene, mut grids) = (&self.scenes[index], Vec::new());
        let mut files: Vec<SceneFile> = Vec::from_iter(scene.file().map(|(file, _)| file.clone()));
        for band in bands.iter().filter_map(|&band| scene.band(band)) {
            match band.source {
                BandSource::File(file, _) => files.push(file),
                BandSource::Layer(rasters, _) => grids.push(rasters.whole_grid()),
            }
        }
        let files: Vec<_> = files.iter().map(|file| (index, file)).collect();
        grids.extend(self.open(&files).await?.iter().map(|file| Arc::clone(&file.placed)));
        Ok(Placed::covering(&grids))
    }

    /// One pixel grid that covers all the scenes, as fine as the finest.
    pub(super) fn whole_grid(&self) -> Arc<Placed> {
        let listed =
            self.placements().map(|_| self.scenes.iter().filter_map(|scene| scene.placed()));
        let listed: Vec<_> = listed.into_iter().flatten().cloned().collect();
        Placed::covering(&listed).unwrap_or_else(|| {
            let all = self.footprints().into_iter().map(unwrapped).reduce(|a, b| a.union(&b));
            self.model.placed.extended(&Vec::from_iter(all.map(|all| (all, Crs::wgs84()))))
        })
    }
}

/// The refusal of a request for more items than [`MAX_OPENED_SCENES`].
pub(crate) fn too_many(count: usize, advice: &str) -> Error {
    Error::TooLarge(format!(
        "{count} scenes would be read, and the limit is {MAX_OPENED_SCENES}; {advice}"
    ))
}

/// The part of an image, in its CRS, that a file may affect.
pub(crate) fn reach(view: &View, target: &Target, with_neighbours: bool) -> Option<Bounds> {
    let (area, file_pixel) = (target.bounds(), view.density().map_or(0.0, f64::recip));
    let margin =
        (MARGIN_IN_IMAGE_PIXELS * pixel_size(target)).max(MARGIN_IN_FILE_PIXELS * file_pixel);
    let margin = if with_neighbours { margin } else { 0.0 };
    target.world_shifts().find_map(|shift| {
        let mut footprint = view.footprint().iter();
        footprint.find_map(|bounds| bounds.moved(shift).padded(margin, margin).intersection(&area))
    })
}

/// A bounding box in degrees that holds a window. It is the world if the CRS cannot place the window.
pub(crate) fn degrees_under(window: &Bounds, crs: &Crs) -> Bounds {
    let (wgs84, &Bounds { west, south, east, north }) = (Crs::wgs84(), window);
    let is_placed = |(x, y): (f64, f64)| {
        let there = Transformer::new(crs, &wgs84).apply(x, y);
        let back = there.and_then(|(lon, lat)| Transformer::new(&wgs84, crs).apply(lon, lat));
        back.is_some_and(|back| (back.0 - x).hypot(back.1 - y) < 1e-4 * crs.degree())
    };
    let corners = [(west, south), (west, north), (east, south), (east, north)];
    let is_trusted = crs.period().is_some() || corners.into_iter().all(is_placed);
    is_trusted.then(|| bounds_in(window, crs, &wgs84)).flatten().unwrap_or(WORLD)
}

/// A window in degrees, and its copies a turn to the east and to the west.
fn copies(degrees: &Bounds) -> impl Iterator<Item = Bounds> {
    [0.0, 360.0, -360.0].into_iter().map(|turn| degrees.moved(turn))
}

/// A footprint with room for the resampling margin, and for an outline that bulges between its vertices.
fn padded_footprint(scene: &Scene) -> Bounds {
    let degrees = unwrapped(scene.footprint);
    let pixels = scene.size.map_or(f64::MAX, |(width, height)| width.min(height).into());
    let share = 0.01 + MARGIN_IN_FILE_PIXELS / pixels;
    degrees.padded(share * (degrees.east - degrees.west), share * (degrees.north - degrees.south))
}

fn pixel_size(target: &Target) -> f64 {
    target.transform.a.max(-target.transform.e)
}

fn size(bounds: &Bounds) -> f64 {
    (bounds.east - bounds.west) * (bounds.north - bounds.south)
}
