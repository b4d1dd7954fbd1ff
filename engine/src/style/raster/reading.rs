//! How a request's values are read from one file: its bands, its nodata and its overviews.

use tilery_decode::{Missing, Nodata, OverviewMethod, Raster};
use tilery_render::{Reading, Resampling};

use super::bands::band_in_file;
use super::params::AlphaUse;
use super::values::Values;
use crate::source::{Dataset, RasterSource, conversion};

impl Values {
    /// What a warp reads from the one file of the scene at `index`.
    pub(crate) fn reading(&self, rasters: &RasterSource, index: usize, raster: &Raster) -> Reading {
        let nodata = rasters.scenes[index].file().and_then(|(_, nodata)| nodata);
        self.reading_in_mosaic(rasters, &self.bands, raster, nodata)
    }

    /// How to read some of the source's bands from a file that holds them all.
    pub(crate) fn reading_in_mosaic(
        &self,
        rasters: &RasterSource,
        bands: &[u32],
        raster: &Raster,
        nodata: Option<Nodata>,
    ) -> Reading {
        let translate = |&band: &u32| band_in_file(band, rasters.bands(), &raster.bands);
        let in_file =
            if rasters.is_mosaic { bands.iter().map(translate).collect() } else { bands.to_vec() };
        let mut reading = self.reading_of(in_file, raster, nodata);
        if rasters.model.has_mixed_scales {
            let convert =
                |(&layer, &file)| conversion((&raster.bands, file), (rasters.bands(), layer));
            reading.conversion = bands.iter().zip(&reading.bands).map(convert).collect();
        }
        reading
    }

    /// How to read a file's own bands. `nodata` replaces the file's, unless the request has one.
    pub(crate) fn reading_of(
        &self,
        bands: Vec<u32>,
        raster: &Raster,
        nodata: Option<Nodata>,
    ) -> Reading {
        let nodata = self.nodata.or(nodata).or(raster.bands.nodata);
        Reading {
            resampling: self.resampling,
            opaque: self.opaque,
            ignores_alpha: self.alpha == AlphaUse::None,
            coarsening: self.coarsening,
            ..Reading::new(bands, Missing::new(raster.sample(), nodata))
        }
    }

    /// Which of the overviews that we build for a file suit the kernel.
    pub(crate) fn overview_method(&self, dataset: &Dataset, reading: &Reading) -> OverviewMethod {
        let raster = &dataset.original;
        match reading.resampling {
            // Means and modes leave out only the file's own nodata, and would let another one in.
            _ if reading.missing != Missing::new(raster.sample(), raster.bands.nodata) => {
                OverviewMethod::Sample
            }
            Resampling::Nearest if self.is_measured => OverviewMethod::Sample,
            Resampling::Nearest => dataset.usual().method,
            Resampling::Mode => OverviewMethod::Mode,
            _ => OverviewMethod::Mean,
        }
    }
}
