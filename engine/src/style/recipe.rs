//! A style compiled for one layer and one format.

use std::sync::Arc;

use tilery_render::{Stage, Terrain};

use super::{Colouring, Format, Legend, Parameters, Query, StretchNeed, Values};
use crate::schedule::Cost;
use crate::{BandStatistics, Engine, Error, Layer, Sampling};

const COLOUR_MAPS: [&str; 2] = ["colormap", "colormap_name"];
/// Enough to tell whether a layer is too dark, and quick to read.
const GLANCE_SIDE: u32 = 1024;

/// All that every tile of one style shares.
#[derive(Debug)]
pub(crate) struct Recipe {
    pub(crate) values: Values,
    /// From values to colours; nothing for a COG.
    pub(crate) colours: Vec<Stage>,
    pub(crate) legend: Option<Legend>,
    /// Whether lossy compression would change what the colours mean.
    pub(crate) is_exact: bool,
    /// A hash of the layer's content and of the compiled style, so that spelling cannot matter.
    pub(crate) identity: blake3::Hash,
    pub(crate) cost: Arc<Cost>,
}

impl Engine {
    pub(crate) async fn recipe(
        &self,
        layer: &Layer,
        format: Format,
        query: Query<'_>,
    ) -> Result<Arc<Recipe>, Error> {
        if let Some(recipe) = layer.recipes.get(format, query.0) {
            return Ok(recipe);
        }
        let recipe = Arc::new(Box::pin(self.compile(layer, format, query)).await?);
        layer.recipes.insert(format, query.0, Arc::clone(&recipe));
        Ok(recipe)
    }

    /// Rough statistics, or none if the file is damaged: they only refine a default that works without.
    async fn glance(
        &self,
        layer: &Layer,
        values: &Values,
    ) -> Result<Arc<Vec<BandStatistics>>, Error> {
        match self.measure_values(layer, values, Sampling::for_stretch(GLANCE_SIDE)).await {
            Err(Error::Unusable(_)) => Ok(Arc::default()),
            measured => measured,
        }
    }

    async fn compile(
        &self,
        layer: &Layer,
        format: Format,
        query: Query<'_>,
    ) -> Result<Recipe, Error> {
        let (given, rasters) = (Parameters::from_query(query)?, &layer.rasters);
        let mut parameters = given.over(&layer.style);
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
        if given
            .one("algorithm")
            .is_some_and(|algorithm| Some(algorithm) != layer.style.one("algorithm"))
        {
            parameters = given.over(&layer.style.clone().without(&[
                "rescale",
                "color_formula",
                COLOUR_MAPS[0],
                COLOUR_MAPS[1],
            ]));
        } else if values.names.len() != 1 {
            parameters = given.over(&layer.style.clone().without(&COLOUR_MAPS));
        }
        if let Some(alpha) = values.wide_alpha(rasters) {
            let range = self.glance(layer, &alpha).await?.first().and_then(BandStatistics::range);
            values.opaque = range.is_some_and(|[_, high]| high <= 255.0).then_some(255.0);
        }
        let (mut colours, mut legend, mut is_exact) = (Vec::new(), None, encodes_heights);
        if format != Format::Cog {
            let colouring = Colouring::new(&parameters, &values, rasters)?;
            let is_discrete = colouring.has_classes()
                && !parameters.one("colormap").is_some_and(|json| json.starts_with('['));
            if is_discrete && parameters.one("rescale").is_none() {
                values.resampling = values.resampling.for_classes();
            }
            is_exact |= colouring.has_classes();
            let statistics = match colouring.need() {
                StretchNeed::None => Arc::default(),
                StretchNeed::Brightness => self.glance(layer, &values).await?,
                StretchNeed::Percentiles => {
                    self.measure_values(
                        layer,
                        &values,
                        Sampling::for_stretch(Sampling::DEFAULT_SIDE),
                    )
                    .await?
                }
            };
            let own;
            (colours, own) = colouring.finish(&statistics, &values)?;
            legend = (!encodes_heights).then_some(own);
        }
        let style = (
            &values.sample_key,
            values.resampling,
            values.selection,
            &values.terrain,
            &colours,
            format,
        );
        let mut hasher = blake3::Hasher::new();
        // Another version may draw the same request differently.
        hasher
            .update(env!("CARGO_PKG_VERSION").as_bytes())
            .update(rasters.fingerprint.as_bytes())
            .update(format!("{style:?}").as_bytes());
        Ok(Recipe {
            identity: hasher.finalize(),
            values,
            colours,
            legend,
            is_exact,
            cost: Arc::default(),
        })
    }
}
