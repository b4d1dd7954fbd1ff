//! Reads small samples of a raster, from which a style's defaults are chosen.

use std::sync::Arc;

use tilery_decode::{Level, Raster};
use tilery_render::RasterBuffer;

use crate::Error;
use crate::analysis::Sampling;
use crate::band_statistics::BandStatistics;
use crate::layer::source::Services;
use crate::source::{Dataset, RasterSource};
use crate::style::Values;

/// The longest side, in pixels, of the level that approximate statistics read.
pub(super) const APPROXIMATE_SIDE: u32 = 1024;
/// The side of a sampled window, in pixels.
pub(super) const WINDOW_SIDE: u32 = 256;

/// A raster source, and the means to sample it.
pub(super) struct Probe<'a> {
    pub(super) services: &'a Services,
    pub(super) rasters: &'a Arc<RasterSource>,
}

impl Probe<'_> {
    /// The index of the scene that windows are read from: the middle one of a mosaic.
    fn scene(&self) -> usize {
        self.rasters.scenes.len() / 2
    }

    /// The file that windows are read from. `None` if no one file has the bands, or it is unusable.
    pub(super) async fn dataset(&self) -> Result<Option<Arc<Dataset>>, Error> {
        let scene = self.rasters.scenes.get(self.scene());
        let Some((file, _)) = scene.and_then(|scene| scene.file()) else { return Ok(None) };
        let opened = unless_damaged(self.rasters.open(&[(self.scene(), file)]).await)?;
        let suits = |file: &Arc<Dataset>| self.rasters.model.check_file(&file.original).is_ok();
        Ok(opened.into_iter().flatten().find(suits))
    }

    /// Statistics of the finest level whose sides are at most `side` pixels long.
    pub(super) async fn statistics(
        &self,
        values: &Values,
        side: u32,
    ) -> Result<Arc<Vec<BandStatistics>>, Error> {
        self.services.statistics.measure(self.rasters, values, Sampling::for_stretch(side)).await
    }

    /// Statistics of a coarse level. Empty if the file is damaged.
    pub(super) async fn approximate_statistics(
        &self,
        values: &Values,
    ) -> Result<Arc<Vec<BandStatistics>>, Error> {
        Ok(unless_damaged(self.statistics(values, APPROXIMATE_SIDE).await)?.unwrap_or_default())
    }

    /// The pixels of a window (corner and size) of a level. `None` if it is empty or damaged.
    pub(super) async fn read(
        &self,
        values: &Values,
        (raster, level): (&Raster, &Level),
        window: ((u32, u32), (u32, u32)),
    ) -> Result<Option<RasterBuffer>, Error> {
        let level = (self.scene(), raster, level);
        let Some(plan) = values.plan_window(self.rasters, level, window) else { return Ok(None) };
        unless_damaged(self.services.scheduler().read(plan).await)
    }

    /// Statistics of up to three windows, stopping once they are `enough`.
    /// The windows are at full resolution, so they wait for no overviews and hold no averaged
    /// values.
    pub(super) async fn window_statistics(
        &self,
        values: &Values,
        enough: impl Fn(&[BandStatistics]) -> bool,
    ) -> Result<Vec<BandStatistics>, Error> {
        let pools = self.services.scheduler().pools();
        let Some(dataset) = self.dataset().await? else { return Ok(Vec::new()) };
        let Some(raster) = unless_damaged(dataset.ready(None, pools).await)? else {
            return Ok(Vec::new());
        };
        let (level, mut samples) = (&raster.levels[0], vec![Vec::new(); values.names.len()]);
        let (width, height, mut statistics) = (level.image.width, level.image.height, Vec::new());
        // Aligned windows mostly lie within one block.
        let aligned = |side: u32, quarters: u32| side / 4 * quarters / WINDOW_SIDE * WINDOW_SIDE;
        for quarters in [2, 1, 3] {
            let corner = (aligned(width, quarters), aligned(height, quarters));
            let size = (WINDOW_SIDE.min(width - corner.0), WINDOW_SIDE.min(height - corner.1));
            let Some(image) = self.read(values, (&raster, level), (corner, size)).await? else {
                continue;
            };
            let measure = move || {
                let mut window = vec![0.0; image.shape().pixels()];
                for (band, sample) in samples.iter_mut().enumerate() {
                    image.load_visible(0, band, &mut window);
                    sample.extend_from_slice(&window);
                }
                (samples.iter().map(|sample| BandStatistics::of(sample, 0)).collect(), samples)
            };
            (statistics, samples) = pools.run(measure).await?;
            if enough(&statistics) {
                break;
            }
        }
        Ok(statistics)
    }
}

/// Samples only refine a default that works without them, so damage in the file is no error here.
fn unless_damaged<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(Error::Unusable(_)) => Ok(None),
        result => result.map(Some),
    }
}
