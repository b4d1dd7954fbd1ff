//! Compiles a raster layer's style.

use std::sync::Arc;

use tilery_render::Terrain;

use super::{Colouring, Format, Making, Mask, Parameters, Recipe, StretchNeed, Values};
use crate::catalog::Rasters;
use crate::statistics::BandStatistics;
use crate::{Engine, Error, Sampling};

const COLOUR_MAPS: [&str; 2] = ["colormap", "colormap_name"];
/// Enough to tell whether a layer is too dark, and quick to read.
const GLANCE_SIDE: u32 = 1024;

impl Engine {
    /// Rough statistics, or none if the file is damaged: they only refine a default that works without.
    pub(crate) async fn glance(
        &self,
        rasters: &Rasters,
        values: &Values,
    ) -> Result<Arc<Vec<BandStatistics>>, Error> {
        match self.measure_values(rasters, values, Sampling::for_stretch(GLANCE_SIDE)).await {
            Err(Error::Unusable(_)) => Ok(Arc::default()),
            measured => measured,
        }
    }

    /// The coarsest level usually shows that bytes are bright, which spares a remote file more reads.
    async fn brightness(
        &self,
        rasters: &Rasters,
        values: &Values,
    ) -> Result<Arc<Vec<BandStatistics>>, Error> {
        const SIDE: u32 = 256;
        const PLAINLY_BRIGHT: f64 = 64.0;
        let is_bright =
            |band: &BandStatistics| band.range().is_some_and(|own| own[1] > PLAINLY_BRIGHT);
        match self.measure_values(rasters, values, Sampling::for_stretch(SIDE)).await {
            Ok(coarse) if coarse.iter().all(is_bright) => Ok(coarse),
            Err(error @ Error::Remote(_)) => Err(error),
            _ => self.glance(rasters, values).await,
        }
    }

    /// An alpha band of 16 bits may still hold only 0 to 255.
    pub(crate) async fn find_opaque(
        &self,
        rasters: &Rasters,
        values: &mut Values,
    ) -> Result<(), Error> {
        if let Some(alpha) = values.wide_alpha(rasters) {
            let range = self.glance(rasters, &alpha).await?.first().and_then(BandStatistics::range);
            values.opaque = range.is_some_and(|[_, high]| high <= 255.0).then_some(255.0);
        }
        Ok(())
    }

    pub(super) async fn compile_raster(
        &self,
        rasters: &Arc<Rasters>,
        (given, saved): (&Parameters, &Parameters),
        (format, mask): (Format, Option<Mask>),
    ) -> Result<Recipe, Error> {
        let mut parameters = given.over(saved);
        let mut values = Values::new(&parameters, rasters, format != Format::Cog)?;
        let encodes_heights =
            matches!(values.terrain, Some((Terrain::TerrainRgb | Terrain::Terrarium, _)));
        if encodes_heights && format == Format::Jpeg {
            return Err(Error::parameter(
                "algorithm",
                "JPEG would corrupt the encoded heights; ask for .png or .webp",
            ));
        }
        // A saved style's colours were chosen for its own values.
        if given.one("algorithm").is_some_and(|algorithm| Some(algorithm) != saved.one("algorithm"))
        {
            parameters = given.over(&saved.clone().without(&[
                "rescale",
                "color_formula",
                COLOUR_MAPS[0],
                COLOUR_MAPS[1],
            ]));
        } else if values.names.len() != 1 {
            parameters = given.over(&saved.clone().without(&COLOUR_MAPS));
        }
        self.find_opaque(rasters, &mut values).await?;
        let (mut colours, mut legend, mut is_exact) = (Vec::new(), None, encodes_heights);
        if format != Format::Cog {
            let colouring = Colouring::of_raster(&parameters, &values, rasters)?;
            let is_discrete = colouring.has_classes()
                && !parameters.one("colormap").is_some_and(|json| json.starts_with('['));
            if is_discrete && parameters.one("rescale").is_none() {
                values.resampling = values.resampling.for_classes();
            }
            is_exact |= colouring.has_classes();
            let statistics = match colouring.need() {
                StretchNeed::None => Arc::default(),
                StretchNeed::Brightness => self.brightness(rasters, &values).await?,
                StretchNeed::Percentiles => {
                    self.measure_values(
                        rasters,
                        &values,
                        Sampling::for_stretch(Sampling::DEFAULT_SIDE),
                    )
                    .await?
                }
            };
            let own;
            (colours, own) = colouring.finish(&statistics, values.selection)?;
            legend = (!encodes_heights).then_some(own);
        }
        // It comes after the colours, so that a part of a raster looks as it does in the whole.
        let (values, coat) = (values.masked(mask), parameters.coat()?);
        let style = (
            coat,
            &values.sample_key,
            values.resampling,
            values.selection,
            &values.terrain,
            &colours,
            format,
        );
        let identity = Recipe::identify(&rasters.fingerprint, &style);
        let making = Making::Warp(Arc::clone(rasters), Box::new(values));
        Ok(Recipe { colours, legend, is_exact, coat, ..Recipe::new(making, identity) })
    }
}
