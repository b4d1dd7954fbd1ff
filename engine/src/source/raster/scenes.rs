//! Answers the one question that planning asks of a raster source: which scenes lie under a window?
//!
//! A single file, a folder, a bucket prefix and a mosaic of layers all answer it here.

use std::sync::Arc;

use tilery_geo::Bounds;
use tilery_render::Target;

use super::dataset::Dataset;
use super::{RasterSource, Views};

/// Resampling margins. The widest kernel has a radius of three pixels: the image's when downsampling,
/// and else the file's. A neighbour's pixels may be four times smaller, and sizes vary across a map.
const MARGIN_IN_IMAGE_PIXELS: f64 = 6.0;
const MARGIN_IN_FILE_PIXELS: f64 = 24.0;

/// Which scenes an image needs.
pub(crate) struct SceneQuery<'a> {
    /// The image's pixels, in the CRS of the [`Views`] that are searched.
    pub(crate) target: &'a Target,
    /// Whether to include scenes that lie only within the resampling margin.
    pub(crate) with_neighbours: bool,
    /// Chooses scenes by their index in the source.
    pub(crate) filter: &'a dyn Fn(usize) -> bool,
}

/// A file that lies under an image, or within its resampling margin.
#[derive(Clone, Debug)]
pub(crate) struct Scene {
    /// The scene's index in the source, and in [`Views::each`].
    pub(crate) index: usize,
    /// The file that holds the scene's bands.
    pub(crate) dataset: Arc<Dataset>,
    /// The part of the image that the scene may affect, in the image's CRS.
    pub(crate) reach: Bounds,
}

impl RasterSource {
    /// The scenes that match a query, highest priority first.
    pub(crate) fn scenes(&self, views: &Views, query: &SceneQuery<'_>) -> Vec<Scene> {
        let (target, mut scenes) = (query.target, Vec::new());
        let (area, image_pixel) = (target.bounds(), target.transform.a.max(-target.transform.e));
        let margin = |file_pixel: f64| {
            let margin =
                (MARGIN_IN_IMAGE_PIXELS * image_pixel).max(MARGIN_IN_FILE_PIXELS * file_pixel);
            if query.with_neighbours { margin } else { 0.0 }
        };
        let widest = margin(views.largest_pixel);
        for shift in target.world_shifts() {
            let near = area.moved(-shift).padded(widest, widest);
            let touching = views.footprints.iter().filter(|(bounds, _)| touches(bounds, &near));
            scenes.extend(touching.filter_map(|&(bounds, index)| {
                let index = Some(index as usize).filter(|&index| (query.filter)(index))?;
                let margin = margin(views.each[index].density().map_or(0.0, f64::recip));
                let reach = bounds.moved(shift).padded(margin, margin).intersection(&area)?;
                Some(Scene { index, dataset: Arc::clone(&self.datasets[index]), reach })
            }));
        }
        scenes.sort_by_key(|scene| scene.index);
        scenes.dedup_by_key(|scene| scene.index);
        scenes
    }
}

#[inline]
fn touches(a: &Bounds, b: &Bounds) -> bool {
    a.west <= b.east && a.east >= b.west && a.south <= b.north && a.north >= b.south
}
