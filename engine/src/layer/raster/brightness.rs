//! Reads as little as it can to tell whether a picture of bytes needs a stretch.

use std::sync::Arc;

use tilery_decode::Sample;

use crate::Error;
use crate::analysis::Sampling;
use crate::band_statistics::BandStatistics;
use crate::layer::source::Services;
use crate::source::RasterSource;
use crate::style::{BYTES, DARK, DIM, Values, byte_ranges};

/// Enough to tell whether a layer is too dark, and quick to read.
const GLANCE_SIDE: u32 = 1024;

const COARSE_SIDE: u32 = 256;

const PROBE_SIDE: u32 = 256;

/// With this share of pixels above [`DARK`], a picture is far from the 2% at which it is brightened.
const BRIGHT_SHARE: f64 = 0.1;

/// One pixel in so many is looked at for that. It is prime, so that they do not line up in columns.
const BRIGHTNESS_STEP: usize = 13;

impl Services {
    /// Rough statistics, or none if the file is damaged: they only refine a default that works without.
    pub(crate) async fn approximate_statistics(
        &self,
        rasters: &Arc<RasterSource>,
        values: &Values,
    ) -> Result<Arc<Vec<BandStatistics>>, Error> {
        match self.statistics.measure(rasters, values, Sampling::for_stretch(GLANCE_SIDE)).await {
            Err(Error::Unusable(_)) => Ok(Arc::default()),
            measured => measured,
        }
    }

    /// Statistics of up to three small windows of one file, or fewer once they are `enough`.
    /// They are at full resolution, so they wait for no overviews and hold no averaged values.
    pub(crate) async fn probe(
        &self,
        rasters: &RasterSource,
        values: &Values,
        enough: impl Fn(&[BandStatistics]) -> bool,
    ) -> Result<Vec<BandStatistics>, Error> {
        let raster = match rasters.datasets[rasters.datasets.len() / 2]
            .ready(None, self.scheduler().pools())
            .await
        {
            Err(Error::Unusable(_)) => return Ok(Vec::new()),
            raster => raster?,
        };
        let (level, mut samples) = (&raster.levels[0], vec![Vec::new(); values.names.len()]);
        let (width, height, mut measured) = (level.image.width, level.image.height, Vec::new());
        // Aligned windows mostly lie within one block.
        let aligned = |side: u32, quarters: u32| side / 4 * quarters / PROBE_SIDE * PROBE_SIDE;
        for quarters in [2, 1, 3] {
            let corner = (aligned(width, quarters), aligned(height, quarters));
            let size = (PROBE_SIDE.min(width - corner.0), PROBE_SIDE.min(height - corner.1));
            let Some(plan) = values.plan_window(rasters, (&raster, level), (corner, size)) else {
                continue;
            };
            let picture = match self.scheduler().read(plan).await {
                Err(Error::Unusable(_)) => continue,
                picture => picture?,
            };
            let measure = move || {
                let mut window = vec![0.0; picture.shape().pixels()];
                for (band, sample) in samples.iter_mut().enumerate() {
                    picture.load_visible(0, band, &mut window);
                    sample.extend_from_slice(&window);
                }
                (samples.iter().map(|sample| BandStatistics::of(sample, 0)).collect(), samples)
            };
            (measured, samples) = self.scheduler().pools().run(measure).await?;
            if enough(&measured) {
                break;
            }
        }
        Ok(measured)
    }

    /// Whether the middle block of the coarsest level at hand shows that colour bytes are not dark.
    /// It does for most photographs, whose first tile so waits for one block and no statistics.
    async fn is_plainly_bright(
        &self,
        rasters: &RasterSource,
        values: &Values,
    ) -> Result<bool, Error> {
        let dataset = &rasters.datasets[rasters.datasets.len() / 2];
        let ready = dataset.if_ready(Some(dataset.usual()));
        let Some(Ok(raster)) = ready else { return Ok(false) };
        let level = &raster.levels[raster.levels.len() - 1];
        let middle = |side: u32, block: u32| {
            let start = side / 2 / block * block;
            (start, block.clamp(PROBE_SIDE, GLANCE_SIDE).min(side - start))
        };
        let (left, width) = middle(level.image.width, level.image.block_width);
        let (top, height) = middle(level.image.height, level.image.block_height);
        let window = ((left, top), (width, height));
        let Some(plan) = values.plan_window(rasters, (&raster, level), window) else {
            return Ok(false);
        };
        let picture = match self.scheduler().read(plan).await {
            Err(Error::Unusable(_)) => return Ok(false),
            picture => picture?,
        };
        let (pixels, range) =
            (picture.values::<u8>().as_chunks::<3>().0, picture.shape().missing.range::<u8>());
        // White may be an undeclared fill.
        let is_bright =
            |value: &u8| (DARK..255.0).contains(&f64::from(*value)) && !value.is_missing(range);
        let sampled = pixels.iter().zip(picture.alpha()).step_by(BRIGHTNESS_STEP);
        let bright =
            sampled.filter(|(pixel, alpha)| **alpha > 0 && pixel.iter().any(is_bright)).count();
        Ok(bright as f64 > BRIGHT_SHARE * pixels.len().div_ceil(BRIGHTNESS_STEP) as f64)
    }

    /// The statistics that [`byte_ranges`] needs; none if a quick look shows that bytes are fine as they are.
    pub(crate) async fn brightness(
        &self,
        rasters: &Arc<RasterSource>,
        values: &Values,
    ) -> Result<Arc<Vec<BandStatistics>>, Error> {
        if values.names.len() == 3 && self.is_plainly_bright(rasters, values).await? {
            return Ok(Arc::default());
        }
        let is_fine = |bands: &[BandStatistics]| {
            bands.iter().all(|band| band.range().is_some_and(|[low, high]| low < high))
                && byte_ranges(bands).iter().all(|range| *range == BYTES)
        };
        // A large photograph's first tile should not wait for overviews to be built.
        let is_bright = |bands: &[BandStatistics]| {
            bands.iter().filter_map(BandStatistics::percentiles).any(|[_, high]| high >= DIM)
        };
        if values.names.len() == 3
            && rasters.datasets[0].if_ready(Some(rasters.datasets[0].usual())).is_none()
            && is_bright(&self.probe(rasters, values, is_bright).await?)
        {
            return Ok(Arc::default());
        }
        match self.statistics.measure(rasters, values, Sampling::for_stretch(COARSE_SIDE)).await {
            Ok(coarse) if is_fine(&coarse) || (coarse.len() == 3 && is_bright(&coarse)) => {
                Ok(Arc::default())
            }
            Err(error) if error.is_remote() => Err(error),
            _ => self.approximate_statistics(rasters, values).await,
        }
    }
}
