//! Where a raster source lies, in which CRS, and at what resolution.

use std::sync::Arc;

use tilery_geo::{Bounds, Crs, Placement, View};

use super::placed::pixel_area;
use super::{RasterSource, Scene};

/// A source of more scenes than this takes its resolution from this many: its finest, and a spread.
const SAMPLED_GRIDS: usize = 32;
/// A source of more scenes than this is not asked for the pixel grid of each.
const MAX_LISTED_GRIDS: usize = 100_000;

impl RasterSource {
    /// The finest pixel grid of the first scene.
    pub fn placement(&self) -> &Placement {
        &self.model.placed.placement
    }

    /// [`Self::placement`] as seen from a CRS. The result is cached.
    pub fn view(&self, crs: &Crs) -> Arc<View> {
        self.model.placed.view(crs)
    }

    /// Every scene's finest pixel grid, unless one is known only to its files or there are too many.
    pub(crate) fn placements(&self) -> Option<Vec<&Placement>> {
        let is_listed = self.search.is_none() && self.scenes.len() <= MAX_LISTED_GRIDS;
        let each = self.scenes.iter().map(|scene| Some(&scene.placed()?.placement));
        is_listed.then(|| each.collect())?
    }

    /// The CRS that all scenes are known to share.
    pub(crate) fn crs(&self) -> Option<&Crs> {
        let crs = self.placement().crs();
        let is_listed = self.search.is_none() && self.scenes.len() <= MAX_LISTED_GRIDS;
        let is_shared = || is_listed && self.scenes.iter().all(|scene| scene.crs() == Some(crs));
        self.derived.shares_crs.get_or_init(is_shared).then_some(crs)
    }

    /// The most pixels that a scene has for each unit of `crs`.
    pub(crate) fn density(&self, crs: &Crs) -> Option<f64> {
        let grids = self.derived.grids.get_or_init(|| {
            let area = |scene: &Scene| Some(pixel_area(scene.footprint, scene.size?));
            let sized = self.scenes.iter().filter_map(|scene| Some((area(scene)?, scene)));
            let finest = sized.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, scene)| scene);
            let spread = self.scenes.iter().step_by(self.scenes.len() / SAMPLED_GRIDS + 1);
            let grids = spread.chain(finest).filter_map(|scene| scene.placed());
            let mut grids: Vec<_> = grids.cloned().collect();
            grids.extend(grids.is_empty().then(|| Arc::clone(&self.model.placed)));
            grids
        });
        grids.iter().filter_map(|grid| grid.view(crs).density()).reduce(f64::max)
    }

    /// The bounding box of all scenes in degrees, which `narrowest` works out from their footprints.
    pub(crate) fn bounds(&self, narrowest: impl FnOnce(&[Bounds]) -> Bounds) -> Bounds {
        *self.derived.bounds.get_or_init(|| narrowest(&self.footprints()))
    }

    /// The bounding boxes, in degrees, outside which the source has no data.
    pub(crate) fn footprints(&self) -> Vec<Bounds> {
        match &self.search {
            Some(search) => vec![search.bounds()],
            None => self.scenes.iter().map(|scene| scene.footprint).collect(),
        }
    }
}
